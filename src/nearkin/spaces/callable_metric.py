"""Arbitrary Python objects under a distance function that the user supplies."""

import logging
import math
import reprlib
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import Any, Self

import numpy as np

from nearkin.errors import MetricError
from nearkin.numerics.containers import unwrap_arrays
from nearkin.spaces.base import Space, require_sequence
from nearkin.storage.archive import State

type DistanceFunction = Callable[[Any, Any], float]

# The metric axioms are tested on every ordered pair of this many items.
METRIC_CHECK_SAMPLE_SIZE = 16

# A function's own rounding may violate an axiom by this fraction of the distances involved. It
# allows for float32 arithmetic, and pivot bounds are widened by the same fraction.
METRIC_TOLERANCE = 1e-5

# Once an index has spent this long in scans, it logs how to search with pivots.
SLOW_SCAN_SECONDS = 1.0

# Calls between two readings of the clock.
_TIMED_CALL_COUNT = 64

_logger = logging.getLogger(__name__)


class MetricViolationError(MetricError):
    """A function that was declared a metric returned distances that no metric can have."""


class _ScanTimer:
    """The time that all spaces of one index have spent in scans."""

    total_seconds = 0.0

    def add_seconds(self, seconds: float) -> None:
        previous_total, self.total_seconds = self.total_seconds, self.total_seconds + seconds
        if previous_total <= SLOW_SCAN_SECONDS < self.total_seconds:
            _logger.warning(
                "nearkin: this search calls the distance function on every item. If the function "
                'is a true metric, pass pivots="auto" to skip most of those calls.'
            )


@dataclass(frozen=True, eq=False, repr=False)
class CallableSpace(Space):
    """Objects, held by reference, and the function that compares them.

    Attributes
    ----------
    objects : list
    function : callable
    ids : ndarray of int64, shape (len(objects),)
        The id of each item, or the row of each query, for error messages and cache keys.
    role : {"item", "query"}
    is_metric : bool
        Whether the user declared the function a metric. If not, nothing is assumed of it: it may
        be asymmetric, negative or infinite.
    cache : dict or None
        The distances that the current search has computed, keyed by a pair of ids.
    """

    objects: list[Any]
    function: DistanceFunction
    ids: np.ndarray
    role: str = "item"
    is_metric: bool = True
    cache: dict[int, float] | None = None
    scan_timer: _ScanTimer = field(default_factory=_ScanTimer)

    metric = "function"
    is_expensive = True

    @classmethod
    def from_items(
        cls, items: Any, role: str = "item", function: Any = None, is_metric: bool = True
    ) -> Self:
        objects = _list_objects(items, role)
        return cls(objects, function, np.arange(len(objects)), role, is_metric)

    @classmethod
    def from_state(cls, state: State) -> Self:
        ids = np.arange(len(state["objects"]))
        return cls(state["objects"], state["function"], ids, "item", state["is_metric"])

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        objects = [item for part in parts for item in part.objects]
        return replace(parts[0], objects=objects, ids=np.concatenate([part.ids for part in parts]))

    def to_state(self) -> State:
        return {"objects": self.objects, "function": self.function, "is_metric": self.is_metric}

    def __len__(self) -> int:
        return len(self.objects)

    def convert_items(self, items: Any, role: str = "query") -> Self:
        objects = _list_objects(items, role)
        return replace(self, objects=objects, ids=np.arange(len(objects)), role=role, cache=None)

    def take_rows(self, rows: np.ndarray) -> Self:
        objects = [self.objects[row] for row in rows.tolist()]
        return replace(self, objects=objects, ids=self.ids[rows])

    def with_ids(self, ids: np.ndarray) -> Self:
        return replace(self, ids=ids, role="item", cache=None)

    def with_cache(self, cache: dict[int, float]) -> Self:
        """Return the same objects, whose distances are looked up in `cache` and added to it."""
        return replace(self, cache=cache)

    def describe_row(self, row: int) -> str:
        """Return how an error message refers to the object at `row`."""
        return f"{self.role} {self.ids[row]} ({reprlib.repr(self.objects[row])})"

    def compute_pair_distances(
        self,
        rows: np.ndarray,
        other: Self,
        other_rows: np.ndarray,
        thresholds: np.ndarray | None = None,
    ) -> np.ndarray:
        cache = self.cache
        if cache is None:
            return np.array(self._call_function(rows, other, other_rows))
        ids, other_ids = self.ids[rows], other.ids[other_rows]
        # Two items are compared lower id first, since the other order may round differently.
        is_swapped = (ids > other_ids) & (self.role == other.role)
        keys = np.where(is_swapped, (other_ids << 32) + ids, (ids << 32) + other_ids).tolist()
        uncached = {key: pair for pair, key in enumerate(keys) if key not in cache}
        uncached_pairs = np.fromiter(uncached.values(), np.int64, len(uncached))
        for left, left_rows, right, right_rows, pairs in (
            (self, rows, other, other_rows, uncached_pairs[~is_swapped[uncached_pairs]]),
            (other, other_rows, self, rows, uncached_pairs[is_swapped[uncached_pairs]]),
        ):
            distances = left._call_function(left_rows[pairs], right, right_rows[pairs])
            cache.update(zip(map(keys.__getitem__, pairs.tolist()), distances, strict=True))
        return np.array([cache[key] for key in keys])

    def _call_function(self, rows: np.ndarray, other: Self, other_rows: np.ndarray) -> list[float]:
        function, objects, other_objects = self.function, self.objects, other.objects
        minimum, maximum = (0.0, sys.float_info.max) if self.is_metric else (-math.inf, math.inf)
        distances = []
        pairs = zip(rows.tolist(), other_rows.tolist(), strict=True)
        for batch in batched(pairs, _TIMED_CALL_COUNT, strict=False):
            start_time = time.perf_counter()
            for row, other_row in batch:
                try:
                    distance = float(function(objects[row], other_objects[other_row]))
                except Exception as error:
                    raise MetricError(
                        f"the distance function failed on {self.describe_row(row)} and "
                        f"{other.describe_row(other_row)}: {type(error).__name__}: {error}"
                    ) from error
                if not minimum <= distance <= maximum:
                    pair = f"{self.describe_row(row)} and {other.describe_row(other_row)}"
                    if math.isnan(distance):
                        raise MetricError(f"the distance function returned nan for {pair}")
                    raise create_metric_error(f"it returned {distance} for {pair}")
                distances.append(distance)
            if not self.is_metric:
                self.scan_timer.add_seconds(time.perf_counter() - start_time)
        return distances

    def check_comparable(self, other: Self) -> None:
        self.compute_distance_matrix(other)

    def check_metric(self) -> None:
        """Raise `MetricViolationError` if a sample violates an axiom. Passing proves nothing."""
        if not self.is_metric:
            return
        size = min(len(self), METRIC_CHECK_SAMPLE_SIZE)
        sample = self.take_rows(np.sort(np.random.default_rng(0).choice(len(self), size, False)))
        matrix, describe = sample.compute_distance_matrix(sample), sample.describe_row
        tolerance = METRIC_TOLERANCE * matrix.max(initial=0)
        if len(violations := np.argwhere(matrix.diagonal() > tolerance)):
            (a,) = violations[0]
            raise create_metric_error(f"it puts {describe(a)} at {matrix[a, a]:g} from itself")
        if len(violations := np.argwhere(matrix - matrix.T > tolerance)):
            a, b = violations[0]
            raise create_metric_error(
                f"it is not symmetric: from {describe(a)} to {describe(b)} is {matrix[a, b]:g}, "
                f"but the reverse is {matrix[b, a]:g}"
            )
        path_lengths = matrix[:, :, None] + matrix
        if len(violations := np.argwhere(matrix[:, None] > path_lengths * (1 + METRIC_TOLERANCE))):
            a, b, c = violations[0]
            raise create_triangle_error(
                describe(a), describe(b), describe(c), matrix[a, c], path_lengths[a, b, c]
            )


def _list_objects(items: Any, role: str) -> list[Any]:
    """Return the entries of `items`, with an array's rows copied and its masked values as NaN."""
    if hasattr(items, "__array__"):
        items = np.array(unwrap_arrays(items))[()]  # A 0-d array becomes the scalar that it is.
    require_sequence(items, "entry", role)
    return [unwrap_arrays(item) if isinstance(item, np.ma.MaskedArray) else item for item in items]


def create_metric_error(reason: str) -> MetricViolationError:
    """Return the error for a function that violates a metric axiom."""
    return MetricViolationError(
        f"the distance function is not a metric, which pivots require: {reason}. Without pivots, "
        "an index scans its items, which is exact for any function"
    )


def create_triangle_error(
    start: str, via: str, end: str, distance: float, path_length: float
) -> MetricViolationError:
    """Return the error for d(start, end) = `distance` > d(start, via) + d(via, end)."""
    return create_metric_error(
        f"it violates the triangle inequality: from {start} to {end} is {distance:g}, but only "
        f"{path_length:g} via {via}. If it is a squared distance, return its square root"
    )
