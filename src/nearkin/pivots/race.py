"""Racing: eliminate candidates by confidence intervals on a growing sample of pairs.

This is a statistical argument, not a proof: a sample could hide the best candidate's gain.
"""

from collections.abc import Callable, Iterator

import numpy as np

from nearkin.pivots.gain_bounds import GainBounds
from nearkin.pivots.objective import Objective
from nearkin.pivots.pair_kernels import BAND_SIZE

# Standard errors on each side of an estimate. A wrong elimination needs two estimates to be off by
# twice this in total.
Z_SCORE = 5.0

# A sample's variance says nothing of rare, large gains that it missed. So an upper bound allows
# for this many pairs, or objects, with the largest possible gain in each sample's worth.
UNSEEN_PAIRS = 4.0
UNSEEN_OBJECTS = 2.0

# Shifts summed within a sample of the objects: enough that the choice of objects is the main error.
SAMPLE_SHIFTS = 2 * BAND_SIZE

# Objects against which each object's largest possible mean gain is estimated.
REFERENCE_OBJECTS = 64

# Candidates screened together. The threshold rises between batches, and excludes later ones.
SCREENING_BATCH_SIZE = 1024

# A second screening covers one shift in this many. It avoids finishing a leader that then loses.
SCREENING_SHIFT_RATIO = 32

# The best candidates of the first screening that are raced at once, to give a tight threshold.
PILOT_SIZE = 16

# A lone survivor is raced through one shift in this many, to give a tight threshold.
SURVIVOR_SHIFT_RATIO = 128


class Race:
    """Tightens the bounds on gains by sampling, for one pivot after another."""

    def __init__(self, objective: Objective, report_progress: Callable[[], None]) -> None:
        self.objective = objective
        self.distances = objective.distances
        self.report_progress = report_progress
        self.object_count = len(self.distances.objects)
        self.pair_count = self.object_count * (self.object_count - 1) / 2
        self.max_pair_gain = np.inf
        self._reference_bounds = np.zeros((1, 1))

    def screen_candidates(self, bounds: GainBounds) -> None:
        """Tighten every candidate's bounds cheaply, so that few need their whole row of pairs."""
        # A pair's bound is short by at most twice the distance from either object to a pivot.
        covering_radius = self.objective.pivot_distances.min(axis=0, initial=np.inf).max()
        self.max_pair_gain = min(self.distances.max_distance, 2 * covering_radius)
        column_count = self.distances.cached_column_count
        if column_count < self.object_count:
            if column_count > 4 * SAMPLE_SHIFTS:
                self._screen_on_objects(bounds)
        elif column_count > 4 * BAND_SIZE:
            second_depth = (
                len(self.objective.shifts) // (SCREENING_SHIFT_RATIO * BAND_SIZE) * BAND_SIZE
            )
            has_second = second_depth >= 8 * BAND_SIZE and len(self.objective.pivot_distances) >= 2
            for depth in (BAND_SIZE, second_depth) if has_second else (BAND_SIZE,):
                for batch in self._iter_batches(bounds, self._get_unseen_pair_gain(depth)):
                    self._race_on_shifts(bounds, batch, depth)

    def evaluate_batch(self, bounds: GainBounds, batch: np.ndarray, force_exact: bool) -> None:
        """Race `batch` until one candidate survives, or with `force_exact` through all pairs."""
        if len(self.objective.pivot_distances) < 2:
            bounds.set_exact(batch, self.objective.compute_gains_by_sorting(batch))
            return
        shift_count = len(self.objective.shifts)
        survivor_depth = shift_count if force_exact else shift_count // SURVIVOR_SHIFT_RATIO
        self._race_on_shifts(bounds, batch, shift_count, survivor_depth)

    def _iter_batches(self, bounds: GainBounds, unseen_gain: float) -> Iterator[np.ndarray]:
        """Yield the contenders, best first. Sampling brings no bound below `unseen_gain`."""
        order = np.argsort(-bounds.upper, kind="stable")
        order = order[~bounds.is_exact[order]]
        for start in range(0, len(order), SCREENING_BATCH_SIZE):
            batch = order[start : start + SCREENING_BATCH_SIZE]
            batch = batch[bounds.upper[batch] > max(unseen_gain, bounds.threshold)]
            if len(batch) == 0:
                return
            yield batch
            self.report_progress()

    def _screen_on_objects(self, bounds: GainBounds) -> None:
        """Estimate gains within disjoint samples of the objects, doubling the total each time."""
        sums = np.zeros((2, len(bounds.upper)))
        sample_sizes = np.zeros(len(bounds.upper), np.int64)
        max_object_gain, shifts = self._compute_max_object_gain(), range(1, SAMPLE_SHIFTS + 1)
        start, stop = 0, self.distances.cached_column_count
        while start == 0 or stop <= self.object_count * 2 // 3:
            unseen_gain = UNSEEN_OBJECTS * max_object_gain * self.pair_count
            unseen_gain *= 1 / stop - 1 / self.object_count
            for contenders in self._iter_batches(bounds, unseen_gain):
                batch = contenders[sample_sizes[contenders] == start]
                for part in self.distances.split_rows(batch, stop - start):
                    block, rows = self.distances.get_rows(part, slice(start, stop))
                    sums[:, part] += self.objective.sum_gains(
                        block, rows, shifts, SAMPLE_SHIFTS, start
                    )
                sample_sizes[batch] = stop
                gain, error = self._estimate_gains(sums[:, batch], stop, SAMPLE_SHIFTS)
                # An object counts at both ends of its pairs, which quadruples its part of the
                # variance. Sampling without replacement shrinks that part, but not the pairs' own.
                margin = Z_SCORE * error * np.sqrt(max(4 * (1 - stop / self.object_count), 1))
                bounds.intersect_intervals(batch, gain - margin, gain + margin + unseen_gain)
            if start == 0 and sample_sizes.any():
                pilot = np.argsort(-sums[0], kind="stable")[
                    : min(PILOT_SIZE, self.distances.max_batch_size)
                ]
                self.evaluate_batch(bounds, pilot[sample_sizes[pilot] > 0], force_exact=False)
            start, stop = stop, 2 * stop

    def _race_on_shifts(
        self,
        bounds: GainBounds,
        batch: np.ndarray,
        max_depth: int,
        survivor_depth: int | None = None,
    ) -> None:
        """Double the shifts up to `max_depth`, or up to `survivor_depth` for a lone survivor."""
        block, rows = self.distances.get_rows(batch)
        sums, depth = np.zeros((2, len(batch))), 0
        while len(batch):
            shifts = self.objective.shifts[depth : min(max(2 * depth, 2 * BAND_SIZE), max_depth)]
            sums += self.objective.sum_gains(block, rows, shifts)
            depth += len(shifts)
            if depth == len(self.objective.shifts):
                bounds.set_exact(batch, sums[0])
                return
            sampled_pairs = self.object_count * depth
            gain, error = self._estimate_gains(sums, sampled_pairs // BAND_SIZE, BAND_SIZE)
            margin = Z_SCORE * error * np.sqrt(1 - sampled_pairs / self.pair_count)
            upper = gain + margin + self._get_unseen_pair_gain(depth)
            bounds.intersect_intervals(batch, gain - margin, upper)
            survives = bounds.upper[batch] >= bounds.threshold
            batch, rows, sums = batch[survives], rows[survives], sums[:, survives]
            is_decided = survivor_depth is not None and len(batch) == 1 and depth >= survivor_depth
            if is_decided or depth >= max_depth:
                return

    def _estimate_gains(
        self, sums: np.ndarray, cell_count: int, cell_size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the estimated gains over all pairs, and their standard errors."""
        unit = self.distances.gain_unit
        mean = sums[0] / unit / cell_count
        variance = np.maximum(sums[1] / cell_count - mean**2, 0)
        scale = unit * self.pair_count / cell_size
        return scale * mean, scale * np.sqrt(variance / cell_count)

    def _get_unseen_pair_gain(self, depth: int) -> float:
        sample_count = self.pair_count / (self.object_count * depth)
        return UNSEEN_PAIRS * self.max_pair_gain * (sample_count - 1)

    def _compute_max_object_gain(self) -> float:
        """Return the largest mean gain over one object's pairs that any candidate could have.

        A pair gains at most d − D. The cache has d only if the candidates are the objects.
        """
        if not np.array_equal(self.distances.candidates, self.distances.objects):
            return self.max_pair_gain
        distances = self.distances.cached_columns[:, :REFERENCE_OBJECTS]
        for row in self.objective.pivot_distances[-1:]:  # Earlier steps applied the other pivots.
            differences = abs(row[:, None] - row[:REFERENCE_OBJECTS])
            self._reference_bounds = np.maximum(self._reference_bounds, differences)
        mean_gains = (distances - self._reference_bounds).mean(axis=1)
        return float(np.clip(mean_gains.max(), 0, self.max_pair_gain))
