"""The objective F, and the marginal gain of a candidate pivot.

F(P) = Σ over pairs n < m of D(x_n, x_m; P), with D = max over p in P of |d(x_n, p) − d(x_m, p)|
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from nearkin.pivots.distance_matrix import DistanceMatrix
from nearkin.pivots.pair_kernels import (
    BAND_SIZE,
    LANE_COUNT,
    PREFIX_BAND_SIZE,
    PairRange,
    sum_pair_gains,
    sum_prefix_bounds,
    update_cached_bounds,
)
from nearkin.runtime.threads import map_in_threads

# Values of F within this fraction of the best are tied, since sums round differently by method.
TIE_TOLERANCE = 1e-9

# The minimum number of candidates that share a tile's bounds. It amortises computing them.
MIN_GROUP_SIZE = 64

# Pairs in one task, a few hundredths of a second: Ctrl-C and other threads wait that long.
TASK_PAIRS = 2**28

# With more pivots than this, reading a pair's bound from memory is faster than recomputing it.
MAX_UNCACHED_PIVOTS = 12

# 512 MiB of float64, or every pair of 11,585 objects. Later shifts are recomputed.
MAX_CACHED_BOUNDS = 2**26

_NO_CACHED_BOUNDS = np.empty((0, 0))


class Objective:
    """F for the pivots selected so far."""

    def __init__(self, distances: DistanceMatrix, thread_count: int) -> None:
        self.distances = distances
        self.thread_count = thread_count
        object_count = len(distances.objects)
        self.shifts = range(1, object_count // 2 + 1)
        self.pivot_distances = np.empty((0, object_count))
        #: The sum of the pivots' gains. It is an estimate of F unless `is_exact`.
        self.value = 0.0
        self.is_exact = True
        self._values: list[float] = []
        self._cached_bounds = _NO_CACHED_BOUNDS
        cached_count = min(len(self.shifts), MAX_CACHED_BOUNDS // max(object_count, 1))
        self._applied_counts = np.zeros(cached_count, np.int64)

    def add_pivot(self, candidate: int, gain: float, is_exact: bool) -> None:
        self.pivot_distances = np.vstack([self.pivot_distances, self.distances.get_row(candidate)])
        self.value += gain
        self.is_exact &= is_exact
        self._values.append(self.value)

    def get_tie_threshold(self, gain: float) -> float:
        """Return the lowest gain that ties with `gain`."""
        return gain * (1 - TIE_TOLERANCE) - TIE_TOLERANCE * self.value

    def compute_prefix_values(self) -> np.ndarray:
        """Return the exact F after each pivot. If a gain was estimated, this visits every pair."""
        if self.is_exact:
            return np.array(self._values)
        cyclic_distances = np.tile(self.pivot_distances, 2)
        step = PREFIX_BAND_SIZE * max(
            1, TASK_PAIRS // PREFIX_BAND_SIZE // self.pivot_distances.size
        )

        def sum_shifts(start: int) -> np.ndarray:
            stop = min(start + step, self.shifts.stop)
            return sum_prefix_bounds(cyclic_distances, len(self.distances.objects), start, stop)

        return np.sum(self._map_tasks(sum_shifts, list(self.shifts[::step])), axis=(0, 2))

    def compute_gains_by_pairs(self, candidates: np.ndarray) -> np.ndarray:
        """Return each candidate's gain, in O(N²) for each."""
        return self.sum_gains(*self.distances.get_rows(candidates), self.shifts)[0]

    def compute_gains_by_sorting(self, candidates: np.ndarray) -> np.ndarray:
        """Return each candidate's gain as the first or second pivot, in O(N log N) for each.

        F({p1}) = G(a), and F({p1, p2}) = ½ (G(a + b) + G(a − b)).
        """
        block, rows = self.distances.get_rows(candidates)

        def compute_values(group: np.ndarray) -> np.ndarray:
            a = block[group]
            if len(self.pivot_distances) == 0:
                return _sum_differences(a)
            (b,) = self.pivot_distances
            return (_sum_differences(a + b) + _sum_differences(a - b)) / 2

        size = max(1, TASK_PAIRS // 1024 // block.shape[1])
        groups = [rows[start : start + size] for start in range(0, len(rows), size)]
        return np.concatenate(self._map_tasks(compute_values, groups)) - self.value

    def sum_gains(
        self,
        block: np.ndarray,
        rows: np.ndarray,
        shifts: range,
        cell_size: int = BAND_SIZE,
        first_object: int = 0,
    ) -> np.ndarray:
        """Return `sum_pair_gains` over `shifts` of the objects that are the columns of `block`."""
        unit = self.distances.gain_unit
        pivot_count, object_count = len(self.pivot_distances), block.shape[1]
        pivot_distances = np.ascontiguousarray(
            self.pivot_distances[:, first_object : first_object + object_count]
        )
        cached_stop = (
            self._update_cache(shifts) if object_count == self.pivot_distances.shape[1] else 0
        )
        group_size = max(MIN_GROUP_SIZE, 4 * pivot_count)
        cell_pairs = (min(len(rows), group_size) + pivot_count) * object_count * cell_size
        step = cell_size * max(1, TASK_PAIRS // cell_pairs)

        def run_task(task: tuple[int, int]) -> np.ndarray:
            first_row, start = task
            stop = min(start + step, shifts.stop)
            if stop <= cached_stop:
                pairs = PairRange(start, stop, cell_size, pivot_distances[:0], self._cached_bounds)
            else:
                pairs = PairRange(start, stop, cell_size, pivot_distances, _NO_CACHED_BOUNDS)
            group = rows[first_row : first_row + group_size]
            return sum_pair_gains(block, group, pairs, unit)

        tasks = list(product(range(0, len(rows), group_size), shifts[::step]))
        sums = np.zeros((2, len(rows)))
        for (first_row, _), task_sums in zip(tasks, self._map_tasks(run_task, tasks), strict=True):
            sums[:, first_row : first_row + group_size] += task_sums
        return sums

    def _update_cache(self, shifts: range) -> int:
        """Bring the cached bounds of `shifts` up to date; return the first shift that is not."""
        pivot_count, object_count = self.pivot_distances.shape
        if pivot_count <= MAX_UNCACHED_PIVOTS:
            return 0
        if self._cached_bounds is _NO_CACHED_BOUNDS:  # Pages are allocated as they are written.
            self._cached_bounds = np.zeros((len(self._applied_counts), object_count + LANE_COUNT))
        applied_counts = self._applied_counts[: shifts.stop - 1]
        update_cached_bounds(self._cached_bounds, applied_counts, self.pivot_distances)
        return len(applied_counts) + 1

    def _map_tasks[T](
        self, function: Callable[[T], np.ndarray], tasks: list[T]
    ) -> list[np.ndarray]:
        return list(map_in_threads(function, tasks, min(self.thread_count, len(tasks)) or 1))


def _sum_differences(a: np.ndarray) -> np.ndarray:
    """G(a) = Σ over n < m of |a_n − a_m| = Σ (2i − N + 1) · a_(i) for each row; sorts `a`."""
    a.sort(axis=1)
    n = a.shape[1]
    return a @ np.arange(1.0 - n, n, 2)
