"""The leading eigenvectors of a normalised graph adjacency matrix."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Regularises 1/(1 − e). A smaller value lets an answer spread further along the graph.
SPECTRAL_OFFSET = 0.05

FILTER_ROUNDS = 4


def compute_spectral_features(adjacency: csr_array, dimension: int, seed: int) -> np.ndarray:
    """Return V/(1 − e + SPECTRAL_OFFSET), for the largest eigenpairs (e, V) of D^−½ W D^−½."""
    from scipy import sparse

    scale = sparse.diags_array(adjacency.sum(axis=1) ** -0.5)
    values, vectors = find_largest_eigenpairs((scale @ adjacency @ scale).tocsr(), dimension, seed)
    return vectors / (1 - values + SPECTRAL_OFFSET)


def find_largest_eigenpairs(
    matrix: csr_array, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Subspace iteration with a Chebyshev filter, for a symmetric matrix with spectrum in [−1, 1].

    ARPACK is several times slower here, and misses repeats of the eigenvalue 1, of which a graph
    has one for each connected component.
    """
    size = matrix.shape[0]
    block_size = count + count // 4 + 8
    if size <= 4 * block_size:
        values, vectors = np.linalg.eigh(matrix.toarray().astype(np.float64))
        return values[::-1][:count], vectors[:, ::-1][:, :count]
    vectors = np.random.default_rng(seed).standard_normal((size, block_size), np.float32)
    cutoff = 0.2
    for _ in range(FILTER_ROUNDS):
        # The polynomial stays within ±1 on [−1, cutoff], and grows at most 1,000-fold up to 1.
        midpoint, radius = (cutoff - 1) / 2, (cutoff + 1) / 2
        degree = int(np.clip(7.6 / np.arccosh((1 - midpoint) / radius), 2, 25))
        previous, vectors = vectors, (matrix @ vectors - midpoint * vectors) / radius
        for _ in range(degree - 1):
            shifted = matrix @ vectors - midpoint * vectors
            previous, vectors = vectors, shifted * (2 / radius) - previous
        basis = vectors.astype(np.float64)
        norms, rotation = np.linalg.eigh(basis.T @ basis)
        basis = (basis @ (rotation / np.sqrt(norms.clip(1e-14 * norms[-1])))).astype(np.float32)
        values, rotation = np.linalg.eigh(basis.T @ (matrix @ basis))
        vectors, cutoff = basis @ rotation, float(np.clip(values[0], -0.5, 0.99))
    return values[::-1][:count], vectors[:, ::-1][:, :count]
