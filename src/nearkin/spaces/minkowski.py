"""Dense rows under the Minkowski distance (Σ|xᵢ − yᵢ|ᵖ)^(1/p), for a finite p ≥ 1.

The filters use the L1, L2 or L∞ norm, whichever is closest. In w dimensions, by Hölder's
inequality, ‖x‖_q ≤ ‖x‖_p·w^max(1/q − 1/p, 0).
"""

import math
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
from numba.extending import register_jitable

from nearkin.errors import MetricError
from nearkin.runtime.simd import broadcast_scalar, extract_lane, load_vector, to_float64
from nearkin.spaces.dense import VectorSpace
from nearkin.spaces.dense_kernels import LANE_COUNT, UNDERFLOW_THRESHOLD, Point, get_value
from nearkin.spaces.norms import L1, L2, LINF
from nearkin.spaces.validation import validate_rows, validate_stored_rows
from nearkin.storage.archive import State

# Up to this integer p, repeated multiplication replaces `pow`, which is 20 times slower.
MAX_MULTIPLIED_POWER = 16


class MinkowskiRows(NamedTuple):
    values: np.ndarray
    p: float
    #: The largest ratio of the filter's norm to the distance.
    norm_ratio: float

    def create_point(self, values: np.ndarray, row: int) -> Point:
        return Point(values, row, 1.0)

    def get_point(self, row: int) -> Point:
        return Point(self.values, row, 1.0)

    def compute_distance(self, point: Point, row: int) -> float:
        other = Point(self.values, row, 1.0)
        if self.p <= MAX_MULTIPLIED_POWER and self.p == math.floor(self.p):
            total = _sum_integer_powers(point, other, int(self.p))
        else:
            total = _sum_powers(point, other, self.p, 1.0)
        if UNDERFLOW_THRESHOLD <= total < np.inf:
            return total ** (1 / self.p)
        largest = 0.0
        for column in range(self.values.shape[1]):
            x, y = get_value(point.values, point.row, column), get_value(self.values, row, column)
            largest = max(largest, abs(x - y))
        if largest == 0:
            return 0.0
        return largest * _sum_powers(point, other, self.p, largest) ** (1 / self.p)

    def get_coordinate(self, point: Point, axis: int) -> float:
        return get_value(point.values, point.row, axis)

    def to_norm_scale(self, point: Point, distance: float) -> float:
        return distance * self.norm_ratio


@register_jitable(_nrt=False, error_model="numpy", fastmath=False)
def _sum_powers(a: Point, b: Point, p: float, unit: float) -> float:
    total = 0.0
    for column in range(a.values.shape[1]):
        difference = get_value(a.values, a.row, column) - get_value(b.values, b.row, column)
        if difference:
            total += (abs(difference) / unit) ** p
    return total


@register_jitable(_nrt=False, error_model="numpy", fastmath=False)
def _sum_integer_powers(a: Point, b: Point, p: int) -> float:
    width = a.values.shape[1]
    vector_width = width - width % LANE_COUNT
    totals, total = broadcast_scalar(0.0, LANE_COUNT), 0.0
    for column in range(0, vector_width, LANE_COUNT):
        x = to_float64(load_vector(a.values, a.row * width + column, LANE_COUNT))
        y = to_float64(load_vector(b.values, b.row * width + column, LANE_COUNT))
        powers = differences = abs(x - y)
        for _ in range(p - 1):
            powers = powers * differences
        totals += powers
    for lane in range(LANE_COUNT if vector_width else 0):
        total += extract_lane(totals, lane)
    for column in range(vector_width, width):
        power = difference = abs(
            get_value(a.values, a.row, column) - get_value(b.values, b.row, column)
        )
        for _ in range(p - 1):
            power *= difference
        total += power
    return total


class MinkowskiSpace(VectorSpace):
    metric = "minkowski"
    roundoff = 1e-320  # A subnormal distance has few digits.

    p: float
    norm_ratio: float

    def __init__(self, values: np.ndarray, p: Any) -> None:
        if isinstance(p, bool) or not isinstance(p, Real) or not 1 <= float(p) < math.inf:
            raise MetricError(f"minkowski needs a number p of at least 1, not p={p!r}")
        super().__init__(values)
        self.p = float(p)
        # At p = 4/3 and p = 4, the worst cases of the two neighbouring norms are equal.
        self.norm, exponent = (L1, 1) if p < 4 / 3 else (L2, 0.5) if p <= 4 else (LINF, 0)
        self.norm_ratio = float(self.width ** max(exponent - 1 / self.p, 0))

    @classmethod
    def from_items(
        cls,
        items: Any,
        role: str = "item",
        width: int | None = None,
        dtype: Any = None,
        *,
        p: Any = None,
    ) -> Self:
        return cls(validate_rows(items, role, width, dtype), p)

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(validate_stored_rows(state["values"]), state["p"])

    @property
    def parameters(self) -> State:
        return {"p": self.p}

    @property
    def kernel_rows(self) -> MinkowskiRows:
        return MinkowskiRows(self.values, self.p, self.norm_ratio)

    @property
    def is_cheap(self) -> bool:
        return False

    def to_metric_scale(self, distances: np.ndarray) -> np.ndarray:
        return distances * self.norm_ratio

    def compute_distance_matrix(self, other: Self) -> np.ndarray:
        """The distance is itself a metric, so pivot selection reports it unscaled."""
        return super().compute_distance_matrix(other) / self.norm_ratio
