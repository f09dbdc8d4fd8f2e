"""The distance functions of dense vectors. All search paths call them, and so give equal bits."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from nearkin.runtime.jit import inline_kernel, nonallocating_kernel, register_kernel_methods
from nearkin.runtime.simd import (
    broadcast_scalar,
    extract_lane,
    load_vector,
    prefetch_line,
    select_max,
    to_float64,
)
from nearkin.spaces.norms import L2, LINF, accumulate_norm
from nearkin.spaces.validation import MAX_MAGNITUDE

# Sums run in this many fixed lanes, so a pair gives the same bits for every dtype and processor.
LANE_COUNT = 16

# The first cache lines of a row are prefetched this many pairs ahead.
PREFETCH_DISTANCE, MAX_PREFETCHED_LINES, CACHE_LINE_BYTES = 8, 32, 64

# A sum of squares below the threshold may have underflowed, and is recomputed at a larger scale.
UNDERFLOW_THRESHOLD = 1e-280
UNDERFLOW_SCALE = 2.0**600

# A squared chord this close to 2 is recomputed, so that orthogonal rows are exactly 1 apart.
ORTHOGONAL_TOLERANCE = 1e-10

# The squared differences of this many bytes sum to less than 2³¹.
MAX_INT32_COLUMNS = 2**15

_INLINE_OPTIONS: Any = {"_nrt": False, "forceinline": True}


class Point(NamedTuple):
    """One row of a C-contiguous 2-D array."""

    values: np.ndarray
    row: int
    #: A factor that the metric precomputes for the row, such as the reciprocal of its length.
    scale: float


@register_kernel_methods
class KernelRows(Protocol):
    """The items of a dense space as kernels take them: a named tuple with these methods."""

    @property
    def values(self) -> np.ndarray: ...

    def create_point(self, values: np.ndarray, row: int) -> Point:
        """Prepare a row of another array, such as a query. If invalid, its scale is not finite."""

    def get_point(self, row: int) -> Point:
        """Return one of the items as a point."""

    def compute_distance(self, point: Point, row: int) -> float:
        """Return the true distance from a point to an item."""

    def get_coordinate(self, point: Point, axis: int) -> float:
        """Return a coordinate in a space where a norm is a lower bound of the distance."""

    def to_norm_scale(self, point: Point, distance: float) -> float:
        """Return the largest value of that norm from `point` to an item at this distance."""


@inline_kernel
def get_value(values: np.ndarray, row: int, column: int) -> Any:
    """Return `values[row, column]` as float64. Unsigned indices skip the wraparound test."""
    return np.float64(values[np.uint64(row), np.uint64(column)])


@inline_kernel
def is_valid_query(point: Point) -> bool:
    """Return whether `validate_rows` and the space would accept this point."""
    is_valid = abs(point.scale) < np.inf
    for column in range(point.values.shape[1]):
        is_valid &= abs(get_value(point.values, point.row, column)) <= MAX_MAGNITUDE
    return is_valid


class NormRows(NamedTuple):
    """Rows under the L1, L2 or L∞ norm of their difference."""

    values: np.ndarray
    norm: int

    def create_point(self, values: np.ndarray, row: int) -> Point:
        return Point(values, row, 1.0)

    def get_point(self, row: int) -> Point:
        return Point(self.values, row, 1.0)

    def compute_distance(self, point: Point, row: int) -> float:
        other = Point(self.values, row, 1.0)
        total = sum_unscaled_differences(point, other, self.norm)
        if self.norm != L2:
            return total
        if total < UNDERFLOW_THRESHOLD:
            return _compute_tiny_euclidean(point, other)
        return math.sqrt(total)

    def get_coordinate(self, point: Point, axis: int) -> float:
        return get_value(point.values, point.row, axis)

    def to_norm_scale(self, point: Point, distance: float) -> float:
        return distance


class CosineRows(NamedTuple):
    """Rows under 1 − cos(a, b) = ½ |a/|a| − b/|b||², which does not cancel at small angles."""

    values: np.ndarray
    #: float64 (row_count,): the reciprocal of each row's length.
    scales: np.ndarray

    def create_point(self, values: np.ndarray, row: int) -> Point:
        length = compute_length(Point(values, row, 1.0))
        return Point(values, row, 1 / length if length >= 2.0**-1022 else np.inf)

    def get_point(self, row: int) -> Point:
        return Point(self.values, row, self.scales[np.uint64(row)])

    def compute_distance(self, point: Point, row: int) -> float:
        other = self.get_point(row)
        squared_chord = sum_differences(point, other, point.scale, other.scale, L2)
        if abs(squared_chord - 2) < ORTHOGONAL_TOLERANCE:
            return 1 - _compute_cosine(point, other)
        if squared_chord <= compute_parallel_chord(self.values.shape[1]) ** 2:
            return 0.0
        return min(squared_chord / 2, 2.0)

    def get_coordinate(self, point: Point, axis: int) -> float:
        return get_value(point.values, point.row, axis) * point.scale

    def to_norm_scale(self, point: Point, distance: float) -> float:
        return math.sqrt(2 * min(distance, 4.0))


@register_jitable(_nrt=False, error_model="numpy", fastmath=False)
def compute_length(point: Point) -> float:
    """Return the Euclidean length of a point, without underflow."""
    squared = sum_differences(point, point, 1.0, 0.0, L2)
    if squared >= UNDERFLOW_THRESHOLD:
        return math.sqrt(squared)
    return math.sqrt(sum_differences(point, point, UNDERFLOW_SCALE, 0.0, L2)) / UNDERFLOW_SCALE


@inline_kernel
def compute_parallel_chord(width: int) -> float:
    """Return the longest chord that rounding can leave between the unit vectors of parallel rows.

    Each squared length rounds once for each step of its sum, and each coordinate a few times more.
    """
    return (width // LANE_COUNT + min(width, 2 * LANE_COUNT) + 12) * 2.0**-53


@register_jitable(_nrt=False, error_model="numpy", fastmath=False)
def _compute_cosine(a: Point, b: Point) -> float:
    """Return the cosine from the inner product, which is exactly 0 for orthogonal integer rows."""
    # Scaling by powers of two prevents underflow, and does not round.
    a_fraction, b_fraction = math.frexp(a.scale)[0], math.frexp(b.scale)[0]
    a_power, b_power, total = a.scale / a_fraction, b.scale / b_fraction, 0.0
    for column in range(a.values.shape[1]):
        x, y = get_value(a.values, a.row, column), get_value(b.values, b.row, column)
        total += (x * a_power) * (y * b_power)
    return total * (a_fraction * b_fraction)


@inline_kernel
def sum_differences(a: Point, b: Point, a_scale: float, b_scale: float, norm: int) -> float:
    """Return the norm of `a_scale`·a − `b_scale`·b; squared for L2."""
    width = a.values.shape[1]
    vector_width = width - width % LANE_COUNT
    total = 0.0
    if vector_width:
        totals = broadcast_scalar(0.0, LANE_COUNT)
        for column in range(0, vector_width, LANE_COUNT):
            x = to_float64(load_vector(a.values, a.row * width + column, LANE_COUNT))
            y = to_float64(load_vector(b.values, b.row * width + column, LANE_COUNT))
            totals = accumulate_norm(totals, x * a_scale - y * b_scale, norm)
        for lane in range(LANE_COUNT):
            partial = extract_lane(totals, lane)
            total = select_max(total, partial) if norm == LINF else total + partial
    for column in range(vector_width, width):
        u, v = get_value(a.values, a.row, column), get_value(b.values, b.row, column)
        total = accumulate_norm(total, u * a_scale - v * b_scale, norm)
    return total


def sum_unscaled_differences(a: Point, b: Point, norm: int) -> float:
    """Return `sum_differences` with scales of 1, in integers if both points are bytes."""
    if a.values.dtype == b.values.dtype == np.uint8:
        return _sum_byte_differences(a, b, norm)
    return sum_differences(a, b, 1.0, 1.0, norm)


@overload(sum_unscaled_differences, jit_options=_INLINE_OPTIONS)
def _select_summation(a, b, norm):  # type: ignore[no-untyped-def]
    """Make that choice at compile time."""
    if a[0].dtype == b[0].dtype == types.uint8:
        return lambda a, b, norm: _sum_byte_differences(a, b, norm)
    return lambda a, b, norm: sum_differences(a, b, 1.0, 1.0, norm)


@inline_kernel
def _sum_byte_differences(a: Point, b: Point, norm: int) -> float:
    """Every partial sum is an exact integer, so the bits are those of `sum_differences`."""
    x, y = a.values[np.uint64(a.row)], b.values[np.uint64(b.row)]
    total: Any = 0
    for start in range(0, len(x), MAX_INT32_COLUMNS):
        columns = range(np.uint64(start), np.uint64(min(start + MAX_INT32_COLUMNS, len(x))))
        partial = np.int32(0)  # The casts keep each loop in int32, so that it vectorises.
        if norm == L2:
            for column in columns:
                difference = np.int32(np.int32(x[column]) - np.int32(y[column]))
                partial = np.int32(partial + np.int32(difference * difference))
        elif norm == LINF:
            for column in columns:
                difference = np.int32(np.int32(x[column]) - np.int32(y[column]))
                partial = max(partial, np.int32(abs(difference)))
        else:
            for column in columns:
                difference = np.int32(np.int32(x[column]) - np.int32(y[column]))
                partial = np.int32(partial + np.int32(abs(difference)))
        total = max(total, partial) if norm == LINF else total + partial
    return float(total)


@register_jitable(_nrt=False, fastmath=False)
def _compute_tiny_euclidean(a: Point, b: Point) -> float:
    total = 0.0
    for column in range(a.values.shape[1]):
        difference = get_value(a.values, a.row, column) - get_value(b.values, b.row, column)
        total += (difference * UNDERFLOW_SCALE) ** 2
    return math.sqrt(total) / UNDERFLOW_SCALE


@inline_kernel
def prefetch_row(values: np.ndarray, row: int) -> None:
    """Prefetch the first cache lines of `values[row]`."""
    width, line_length = values.shape[1], CACHE_LINE_BYTES // values.itemsize
    for line in range(min(width // line_length + 1, MAX_PREFETCHED_LINES)):
        prefetch_line(values, row * width + line * line_length)


@nonallocating_kernel
def fill_pair_distances(
    left: KernelRows,
    left_rows: np.ndarray,
    right: KernelRows,
    right_rows: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Set `distances[i]` to the distance from `left[left_rows[i]]` to `right[right_rows[i]]`."""
    if len(distances) == 0:
        return
    point, is_wide = left.get_point(left_rows[0]), right.values.shape[1] >= LANE_COUNT
    for pair in range(-PREFETCH_DISTANCE, len(distances)):
        if is_wide and pair + PREFETCH_DISTANCE < len(distances):
            prefetch_row(right.values, right_rows[pair + PREFETCH_DISTANCE])
        if pair >= 0:
            if left_rows[pair] != point.row:
                point = left.get_point(left_rows[pair])
            distances[pair] = right.compute_distance(point, right_rows[pair])


@nonallocating_kernel
def fill_coordinates(rows: KernelRows, first_row: int, coordinates: np.ndarray) -> None:
    """Write the coordinates of the rows from `first_row` on."""
    for offset in range(len(coordinates)):
        point = rows.get_point(first_row + offset)
        for axis in range(coordinates.shape[1]):
            coordinates[offset, axis] = rows.get_coordinate(point, axis)


@nonallocating_kernel
def fill_scales(rows: KernelRows, scales: np.ndarray) -> None:
    """Write the `Point.scale` of each row."""
    for row in range(len(scales)):
        scales[row] = rows.create_point(rows.values, row).scale
