"""Compute distances between sparse rows from their shared columns.

A distance is a function of the two rows' sizes a and b, and of their overlap, a sum over the shared
columns. Rows so close that the subtraction cancels are computed from their differences instead.

    metric      size    a shared column adds    distance
    Euclidean   Σx²     2xy                     √(a + b − overlap)
    Manhattan   Σ|x|    |x| + |y| − |x − y|     a + b − overlap
    cosine      ‖x‖     x/a · y/b               1 − overlap
    Hamming     count   2                       a + b − overlap
    Jaccard     count   2                       (a + b − overlap) / (a + b − overlap/2)
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from nearkin.runtime.casts import int64, uint64
from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import (
    allocate_stack_array,
    broadcast_scalar,
    count_bits,
    count_trailing_zeros,
    load_masked,
    mask_equal,
    select_max,
    select_min,
)
from nearkin.spaces.csr import CsrRows, InvertedIndex, find_slot
from nearkin.spaces.dense_kernels import UNDERFLOW_SCALE, UNDERFLOW_THRESHOLD

# Metric codes. A stored filter holds one.
EUCLIDEAN, MANHATTAN, CHEBYSHEV, COSINE, HAMMING, JACCARD = range(6)

# A distance below this fraction of a + b has lost over four bits to cancellation.
CANCELLATION_FRACTION = 1 / 16

# A row this many times longer than the other is searched by bisection instead of scanned.
BISECTION_LENGTH_RATIO = 64

# Columns compared at once.
WINDOW_SIZE = 16

_RECOMPUTE = -1.0


class SizedRows(NamedTuple):
    """The arrays of `CsrRows`, with each row's size under one metric."""

    offsets: np.ndarray  # int64 (row_count + 1,)
    columns: np.ndarray  # int32 (entry_count,)
    values: np.ndarray  # float64 (entry_count,); empty under a binary metric
    sizes: np.ndarray  # float64 (row_count,)


class RowView(NamedTuple):
    """One row of `SizedRows`: its entries are `start:stop`."""

    columns: np.ndarray
    values: np.ndarray
    start: int
    stop: int
    size: float


@inline_kernel
def is_binary_metric(metric_code: int) -> bool:
    """Whether the metric ignores values, so that rows store none."""
    return (metric_code == HAMMING) | (metric_code == JACCARD)


@inline_kernel
def view_row(rows: SizedRows, row: Any) -> RowView:
    row = uint64(row)
    start, stop = rows.offsets[row], rows.offsets[row + uint64(1)]
    return RowView(rows.columns, rows.values, start, stop, rows.sizes[row])


@nonallocating_kernel
def compute_sizes(rows: CsrRows, metric_code: int, sizes: np.ndarray) -> None:
    """Fill `sizes` under a metric that uses values."""
    for row in range(len(sizes)):
        start, stop, total = rows.offsets[row], rows.offsets[row + 1], 0.0
        for entry in range(start, stop):
            value = rows.values[uint64(entry)]
            total += value * value if metric_code in (EUCLIDEAN, COSINE) else abs(value)
        if metric_code == COSINE:
            if UNDERFLOW_THRESHOLD < total < np.inf:
                total = math.sqrt(total)
            else:
                maximum, scaled_norm = _compute_scaled_norm(rows.values, start, stop)
                total = maximum * scaled_norm
        sizes[row] = total


@register_jitable(_nrt=False, error_model="numpy")
def _compute_scaled_norm(values: np.ndarray, start: Any, stop: Any) -> tuple[float, float]:
    """Return the largest magnitude, and the norm of the values divided by it.

    Those quotients have the same bits for a row and for any exact multiple of it.
    """
    maximum = total = 0.0
    for entry in range(start, stop):
        maximum = select_max(maximum, abs(values[uint64(entry)]))
    for entry in range(start, stop):
        quotient = values[uint64(entry)] / maximum
        total += quotient * quotient
    return maximum, math.sqrt(total)


@inline_kernel
def compute_distance(left: RowView, right: RowView, metric_code: int) -> float:
    """Return the distance between two rows. It has the same bits in either order."""
    if metric_code != CHEBYSHEV:
        overlap = compute_overlap(left, right, metric_code)
        distance = _convert_overlap(overlap, left.size, right.size, metric_code)
        if distance != _RECOMPUTE:
            return distance
    return _sum_differences(left, right, metric_code)


@inline_kernel
def compute_overlap(left: RowView, right: RowView, metric_code: int) -> float:
    """Look up each column of the shorter row in a window that moves along the longer.

    The columns are matched 64 at a time, and only then are the terms of the shared ones added.
    """
    is_swapped = left.stop - left.start > right.stop - right.start
    short, long = (right, left) if is_swapped else (left, right)
    bisects = long.stop - long.start > BISECTION_LENGTH_RATIO * (short.stop - short.start)
    positions, window = (
        allocate_stack_array(64, np.int64),
        broadcast_scalar(np.int32(0), WINDOW_SIZE),
    )
    first, position, last_column, overlap = short.start, long.start, -1, 0.0
    while first < short.stop:
        shared = 0
        for index in range(uint64(select_min(short.stop - first, 64))):
            column = short.columns[uint64(first) + index]
            if column > last_column:
                position, last_column = _advance_window(long, position, column, bisects)
                window = load_masked(long.columns, position, long.stop, WINDOW_SIZE, -1)
            mask = mask_equal(window, column)
            positions[index] = position + count_trailing_zeros(mask | 1 << WINDOW_SIZE)
            shared |= int64(mask != 0) << int64(index)
        if is_binary_metric(metric_code):
            overlap, shared = overlap + 2 * count_bits(shared), 0
        while shared:
            bit, shared = count_trailing_zeros(shared), shared & shared - 1
            x, y = short.values[uint64(first + bit)], long.values[uint64(positions[uint64(bit)])]
            overlap += _compute_term(x, y, short.size, long.size, metric_code)
        first += 64
    return overlap


@inline_kernel
def _advance_window(row: RowView, position: Any, column: Any, bisects: Any) -> tuple[Any, Any]:
    """Return the start of a window that has `column` if `row` does, and its last column."""
    remaining = row.stop - position
    while bisects and remaining > WINDOW_SIZE:
        half = remaining >> 1
        position += half * (row.columns[uint64(position + half - 1)] < column)
        remaining -= half
    while position + WINDOW_SIZE < row.stop:
        last_column = int64(row.columns[uint64(position + WINDOW_SIZE - 1)])
        if last_column >= column:
            return position, last_column
        position += WINDOW_SIZE
    return position, 2**31


@inline_kernel
def _compute_term(x: float, y: float, a: float, b: float, metric_code: int) -> float:
    """Return what a shared column adds to the overlap."""
    if metric_code == COSINE:
        return (x / a) * (y / b)
    if metric_code == EUCLIDEAN:
        return 2 * (x * y)
    # |x| + |y| − |x − y|, without rounding.
    return 2 * select_max(select_max(select_min(x, y), -select_max(x, y)), 0.0)


@inline_kernel
def _convert_overlap(overlap: float, a: float, b: float, metric_code: int) -> float:
    """Return the distance, or `_RECOMPUTE` if it must be computed from differences."""
    total = 1.0 if metric_code == COSINE else a + b
    remainder = total - overlap
    if is_binary_metric(metric_code):
        is_ratio = metric_code == JACCARD and remainder != 0
        return remainder / (total - overlap / 2) if is_ratio else remainder
    is_cancelled = remainder < CANCELLATION_FRACTION * total or total < UNDERFLOW_THRESHOLD
    if is_cancelled or metric_code == CHEBYSHEV:
        return _RECOMPUTE
    if metric_code == EUCLIDEAN:
        return math.sqrt(remainder)
    return select_min(remainder, 2.0) if metric_code == COSINE else remainder


@register_jitable(_nrt=False, error_model="numpy")
def _sum_differences(left: RowView, right: RowView, metric_code: int) -> float:
    """Merge the two rows. The cosine distance is half the squared distance between unit rows."""
    i, j, total, scaled_total = left.start, right.start, 0.0, 0.0
    left_maximum = left_norm = right_maximum = right_norm = 1.0
    if metric_code == COSINE:
        left_maximum, left_norm = _compute_scaled_norm(left.values, i, left.stop)
        right_maximum, right_norm = _compute_scaled_norm(right.values, j, right.stop)
    while i < left.stop or j < right.stop:
        left_column = left.columns[uint64(i)] if i < left.stop else 2**31
        right_column = right.columns[uint64(j)] if j < right.stop else 2**31
        x = left.values[uint64(i)] if left_column <= right_column else 0.0
        y = right.values[uint64(j)] if right_column <= left_column else 0.0
        if metric_code == COSINE:
            x, y = x / left_maximum / left_norm, y / right_maximum / right_norm
        difference = abs(x - y)
        if metric_code == CHEBYSHEV:
            total = select_max(total, difference)
        else:
            total += difference if metric_code == MANHATTAN else difference * difference
            scaled_total += (difference * UNDERFLOW_SCALE) * (difference * UNDERFLOW_SCALE)
        i, j = i + (left_column <= right_column), j + (right_column <= left_column)
    if metric_code != EUCLIDEAN:
        return total / 2 if metric_code == COSINE else total
    if total < UNDERFLOW_THRESHOLD:
        return math.sqrt(scaled_total) / UNDERFLOW_SCALE
    return math.sqrt(total)


@nonallocating_kernel
def fill_pair_distances(
    left: SizedRows,
    left_rows: np.ndarray,
    right: SizedRows,
    right_rows: np.ndarray,
    metric_code: int,
    distances: np.ndarray,
) -> None:
    for pair in range(len(distances)):
        left_row, right_row = view_row(left, left_rows[pair]), view_row(right, right_rows[pair])
        distances[pair] = compute_distance(left_row, right_row, metric_code)


@nonallocating_kernel
def fill_distance_matrix(
    left: SizedRows,
    index: InvertedIndex,
    posting_values: np.ndarray,
    right_sizes: np.ndarray,
    metric_code: int,
    matrix: np.ndarray,
) -> None:
    """Turn a `matrix` of zeros into distances; a negative one needs `fill_pair_distances`."""
    for row in range(len(left.sizes)):
        a = left.sizes[row]
        for entry in range(left.offsets[row], left.offsets[row + 1]):
            slot = find_slot(index, left.columns[entry])
            for posting in range(index.offsets[slot], index.offsets[slot + 1]):
                other = index.rows[posting]
                if is_binary_metric(metric_code):
                    matrix[row, other] += 2.0
                else:
                    x, y = left.values[entry], posting_values[posting]
                    matrix[row, other] += _compute_term(x, y, a, right_sizes[other], metric_code)
        for other in range(len(right_sizes)):
            overlap = matrix[row, other]
            matrix[row, other] = _convert_overlap(overlap, a, right_sizes[other], metric_code)
