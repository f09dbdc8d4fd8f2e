"""Chooses the rows that represent groups about which the answers say nothing yet."""

from collections.abc import Sequence

import numpy as np

from nearkin.numerics.pairwise import compute_squared_distances
from nearkin.teach.clustering.guided.knn_graph import KnnGraph
from nearkin.teach.clustering.kmeans import find_unmatched_centers, fit_kmeans

# Eigenvectors in the kernel: the first value that gives each group three, or else the last.
EIGENVECTOR_COUNTS = (100, 176, 256)

# Rows of a group that are averaged to locate it.
MAX_CENTER_ROWS = 200

# A row whose coherence is above this quantile is in the core of a cluster.
CORE_QUANTILE = 0.5


class SeedSelector:
    """k-means on the kernel features, at the requested number of groups and at about twice that.

    Attributes
    ----------
    kernel_features : ndarray of shape (sample_size, dimension)
    initial_rows : list of int
        The row nearest to each of `group_count` centres.
    reserve_rows : ndarray
        The row nearest to each centre of the finer clustering.
    """

    def __init__(self, graph: KnnGraph, group_count: int) -> None:
        self.graph = graph
        sample, size = graph.sample, len(graph.sample.rows)
        eigenvector_count = min(
            next((n for n in EIGENVECTOR_COUNTS if n >= 3 * group_count), EIGENVECTOR_COUNTS[-1]),
            max(size // 3, min(group_count + 1, size)),
        )
        self.kernel_features = features = graph.get_kernel_features(eigenvector_count)

        restart_count = int(np.clip(100 // group_count, 1, 8))
        centers = fit_kmeans(features, min(group_count, size), sample.seed, restart_count)
        nearest = compute_squared_distances(centers, features).argmin(axis=1)
        nearest, center_indices = np.unique(nearest, return_index=True)
        self.initial_rows: list[int] = sample.rows[nearest].tolist()
        self._centers = centers[center_indices]

        fine_centers = fit_kmeans(features, min(2 * group_count + 2, size), sample.seed, 1)
        self._fine_distances = compute_squared_distances(features, fine_centers)
        self._fine_sizes = np.bincount(
            self._fine_distances.argmin(axis=1), minlength=len(fine_centers)
        )
        self.reserve_rows = sample.rows[self._fine_distances.argmin(axis=0)]
        self._is_core = graph.coherence >= np.quantile(graph.coherence, CORE_QUANTILE)

    def get_features(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return the kernel features of any stored rows."""
        indices = self.graph.sample.distinct_index[rows]
        if (indices < len(self.kernel_features)).all():
            return self.kernel_features[indices]
        interpolation = self.graph.interpolate_rows(np.asarray(rows, np.int64))
        return interpolation.interpolate_values(self.kernel_features)

    def count_nearest_centers(self, rows: list[int]) -> np.ndarray:
        """Return, for each of `initial_rows`, how many of `rows` start in its group."""
        features = self.get_features(rows[:MAX_CENTER_ROWS])
        nearest = compute_squared_distances(features, self._centers).argmin(axis=1)
        return np.bincount(nearest, minlength=len(self._centers))

    def select_missing_rows(self, groups: list[list[int]]) -> list[int]:
        """Return the `initial_rows` that remain when each existing group claims a near one."""
        means = [self.get_features(rows[:MAX_CENTER_ROWS]).mean(axis=0) for rows in groups]
        unmatched = find_unmatched_centers(self._centers, np.array(means))
        return [self.initial_rows[index] for index in unmatched]

    def compute_reserve_gains(self, covered_rows: list[int]) -> np.ndarray:
        """Return each reserve's cluster size times its squared distance from the nearest row."""
        indices = self.graph.sample.distinct_index[covered_rows]
        distances = self._fine_distances[indices[indices < len(self._fine_distances)]]
        return self._fine_sizes * distances.min(axis=0, initial=4.0)

    def is_core_row(self, row: int) -> bool:
        index = self.graph.sample.distinct_index[row]
        return bool(index < len(self._is_core) and self._is_core[index])
