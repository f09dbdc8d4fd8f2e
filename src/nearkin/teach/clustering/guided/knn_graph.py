"""The k-nearest-neighbour graph of the sample, and the representations that the models use.

Each representation has one float32 row for each sampled row:

- `coordinates`: the standardised leading coordinates, for the Gaussian and linear models.
- `directions`: unit vectors, partly whitened and averaged over neighbours, for the centroid model.
  Only high-dimensional features have them; otherwise the array has no columns.
- `get_kernel_features`: unit vectors whose inner products are the graph model's kernel.

A row outside the sample is interpolated from its nearest sampled rows.
"""

from typing import NamedTuple

import numpy as np

from nearkin.index import Index
from nearkin.teach.clustering.guided.spectral import compute_spectral_features
from nearkin.teach.clustering.sample import TrainingSample

NEIGHBOR_COUNT = 15  # More make the graph stabler, but blur narrow boundaries between groups.
INTERPOLATION_COUNT = 5  # Sampled rows from which any other row is interpolated.
MAX_GAUSSIAN_DIMENSION = 50  # Of reduced features; a Gaussian for each group costs its square.

# Each principal axis is divided by this power of its variance; 0.5 would whiten fully. Whitening
# keeps a few broad topics from hiding the narrow directions that identify a group.
WHITENING_POWER = 0.33

# In the kernel of high-dimensional features, the weight of the smoothed features beside the
# eigenvectors. They relate rows that are similar but are not connected in the graph.
SMOOTHED_WEIGHT = 0.7


class Interpolation(NamedTuple):
    """Rows' own representations, and each row as a weighted mean of sampled rows."""

    coordinates: np.ndarray
    directions: np.ndarray
    neighbors: np.ndarray
    weights: np.ndarray

    def interpolate_values(self, values: np.ndarray) -> np.ndarray:
        """Interpolate `values`, which has one row for each sampled row."""
        return np.einsum("ij,ijk->ik", self.weights, values[self.neighbors])


class KnnGraph:
    """The graph of a sample.

    Attributes
    ----------
    reduced : ndarray of shape (sample_size, dimension)
    neighbors : ndarray of shape (sample_size, NEIGHBOR_COUNT)
    transition : csr_array of shape (sample_size, sample_size)
        Averages a value over each row's neighbours.
    coherence : ndarray of shape (sample_size,)
        The length of the mean direction of a row's neighbourhood: near 1 in the core of a cluster,
        and small for an outlier, whose neighbours have little in common.
    """

    def __init__(self, sample: TrainingSample) -> None:
        from scipy import sparse

        self.sample = sample
        self.reduced = sample.reduce_features(sample.features[sample.rows])
        size, dimension = self.reduced.shape
        self._index = Index(self.reduced)
        distances, self.neighbors = self._index.nearest(k=NEIGHBOR_COUNT)
        if size > 1:
            starts = np.arange(size + 1) * self.neighbors.shape[1]
            entries = (_compute_edge_weights(distances).ravel(), self.neighbors.ravel(), starts)
            directed = sparse.csr_array(entries, shape=(size, size))
        else:
            directed = sparse.eye_array(1, dtype=np.float32, format="csr")
        self._adjacency = directed + directed.T
        self.transition = sparse.diags_array(1 / self._adjacency.sum(axis=1)) @ self._adjacency

        unit_rows = normalize_rows(self.reduced)
        one_hop = self.transition @ unit_rows
        two_hops = self.transition @ one_hop
        self.coherence = np.linalg.norm(two_hops, axis=1)
        is_wide = sample.is_high_dimensional
        self._smoothed = normalize_rows(unit_rows + one_hop + two_hops)[:, : dimension * is_wide]
        self._kernel_features: dict[int, np.ndarray] = {}

        deviations = self.reduced.std(axis=0)
        deviations[deviations <= 1e-6 * deviations.max()] = np.inf
        self._deviations = deviations[:MAX_GAUSSIAN_DIMENSION] if is_wide else deviations
        self._whitening = deviations[: dimension if is_wide else 0] ** (-2 * WHITENING_POWER)
        self._whitened = self._whiten_rows(self.reduced)
        self.coordinates = self._standardize_rows(self.reduced)
        self.directions = normalize_rows(self._whitened + self.transition @ self._whitened)

        # Rows outside the sample are interpolated when they are first needed.
        distinct_count, neighbor_count = len(sample.distinct_rows), min(INTERPOLATION_COUNT, size)
        self._is_cached = np.arange(distinct_count) < size
        self._cache = Interpolation(
            np.zeros((distinct_count, self.coordinates.shape[1]), np.float32),
            np.zeros((distinct_count, self.directions.shape[1]), np.float32),
            np.zeros((distinct_count, neighbor_count), np.int32),
            np.zeros((distinct_count, neighbor_count), np.float32),
        )
        self._cache.coordinates[:size] = self.coordinates
        self._cache.directions[:size] = self.directions
        self._cache.neighbors[:size, 0], self._cache.weights[:size, 0] = np.arange(size), 1

    def get_kernel_features(self, eigenvector_count: int) -> np.ndarray:
        if eigenvector_count not in self._kernel_features:
            spectral = compute_spectral_features(
                self._adjacency, eigenvector_count, self.sample.seed
            )
            features = normalize_rows(spectral)
            if self._smoothed.size:
                features = normalize_rows(np.hstack([features, SMOOTHED_WEIGHT * self._smoothed]))
            self._kernel_features[eigenvector_count] = features
        return self._kernel_features[eigenvector_count]

    def interpolate_rows(self, rows: np.ndarray) -> Interpolation:
        indices = self.sample.distinct_index[rows]
        is_new = ~self._is_cached[indices]
        if is_new.any():
            computed = self.interpolate_features(self.sample.features[rows[is_new]])
            for cached, values in zip(self._cache, computed, strict=True):
                cached[indices[is_new]] = values
            self._is_cached[indices[is_new]] = True  # Last, since another thread may be reading.
        return Interpolation(*(values[indices] for values in self._cache))

    def interpolate_features(self, features: np.ndarray) -> Interpolation:
        reduced = self.sample.reduce_features(features)
        distances, neighbors = self._index.nearest(reduced, k=INTERPOLATION_COUNT)
        weights = _compute_edge_weights(distances)
        weights /= weights.sum(axis=1, keepdims=True)
        own = Interpolation(
            self._standardize_rows(reduced), self._whiten_rows(reduced), neighbors, weights
        )
        directions = normalize_rows(own.directions + own.interpolate_values(self._whitened))
        return own._replace(directions=directions)

    def _standardize_rows(self, reduced: np.ndarray) -> np.ndarray:
        return reduced[:, : len(self._deviations)] / self._deviations

    def _whiten_rows(self, reduced: np.ndarray) -> np.ndarray:
        return normalize_rows(reduced[:, : len(self._whitening)] * self._whitening)


def normalize_rows(rows: np.ndarray) -> np.ndarray:
    return (rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-30)).astype(np.float32)


def _compute_edge_weights(distances: np.ndarray) -> np.ndarray:
    """exp(−2(D_j − D_1)/(D_k − D_1)) on squared distances D, so each row has its own scale."""
    excess = distances**2 - distances[:, :1] ** 2
    return np.exp(-2 * excess / (excess[:, -1:] + 1e-30)).astype(np.float32)
