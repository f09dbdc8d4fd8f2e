"""Principal component analysis by subspace iteration, which forms no covariance matrix."""

import numpy as np


def compute_principal_axes(
    rows: np.ndarray, axis_count: int, iteration_count: int, seed: int
) -> np.ndarray:
    """Return `axis_count` approximate principal axes of centred `rows`, from a random basis."""
    basis = np.random.default_rng(seed).standard_normal((rows.shape[1], axis_count))
    return refine_principal_axes(rows, basis, iteration_count)


def refine_principal_axes(rows: np.ndarray, basis: np.ndarray, iteration_count: int) -> np.ndarray:
    """Rotate the columns of `basis` towards the principal axes of centred `rows`.

    The columns of the result are in order of decreasing variance. They are orthonormal in float64
    after any iteration, or if those of `basis` were.
    """
    for _ in range(iteration_count):
        product = rows.T @ (rows @ basis.astype(rows.dtype, copy=False))
        basis = np.linalg.qr(product.astype(np.float64, copy=False)).Q
    projected = rows @ basis
    return basis @ np.linalg.eigh(projected.T @ projected).eigenvectors[:, ::-1]
