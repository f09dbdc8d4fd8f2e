"""Kernels that sum over all pairs of objects, in the order of cyclic shifts.

Shift s holds the pairs (i, i + s mod N), and shifts 1 … ⌊N/2⌋ hold every pair. A shift is two
contiguous slices of a row of distances, so it vectorises, and every object appears in it.
"""

from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import fast_kernel
from nearkin.runtime.simd import (
    broadcast_scalar,
    extract_lane,
    load_vector,
    prefetch_line,
    select_max,
    store_vector,
)

# Shifts processed in one pass over a row. More would share more loads, but exhaust the registers.
BAND_SIZE = 8

# Objects in one vector, and float64 values in a cache line.
LANE_COUNT = 8

# Shifts that `sum_prefix_bounds` keeps in registers.
PREFIX_BAND_SIZE = 4 * LANE_COUNT

# Objects in a tile. The bounds of one band of a tile fit the first-level cache.
TILE_SIZE = 512


class PairRange(NamedTuple):
    """The pairs of the shifts `start` … `stop` − 1, with their lower bounds D(x_i, x_j; P)."""

    start: int
    stop: int
    #: Shifts in a cell, a multiple of `BAND_SIZE`. A cell is one object's pairs in those shifts.
    cell_size: int
    #: float64 (pivot_count, N): the distances to the pivots that `cached_bounds` does not cover.
    pivot_distances: np.ndarray
    #: float64 (shift_count, N + LANE_COUNT): row s − 1 has the bounds of shift s. May be empty.
    cached_bounds: np.ndarray


@fast_kernel
def sum_pair_gains(
    block: np.ndarray, rows: np.ndarray, pairs: PairRange, gain_unit: float
) -> np.ndarray:
    """Sum max(0, |a_i − a_j| − D(x_i, x_j; P)) over `pairs`, with a = `block[row]` for each row.

    Returns (2, len(rows)): the sums, and the sums of each cell's squared gain in units of
    `gain_unit`.
    """
    n, cell_size = block.shape[1], pairs.cell_size
    sums = np.zeros((2, len(rows)))
    bounds = np.empty(cell_size * TILE_SIZE + LANE_COUNT)
    bounds = bounds[-np.int64(bounds.ctypes.data // 8) % LANE_COUNT :]  # Align to a cache line.
    left_buffer = np.empty(TILE_SIZE + LANE_COUNT)
    right_buffer = np.empty(TILE_SIZE + cell_size + LANE_COUNT)
    unit = 1 / gain_unit
    for start in range(0, n, TILE_SIZE):
        size = min(TILE_SIZE, n - start)
        left_size, right_size = size + LANE_COUNT, size + cell_size + LANE_COUNT
        for shift in range(pairs.start, pairs.stop, cell_size):
            _initialize_bounds(bounds, pairs, n, start, size, shift)
            for pivot in range(len(pairs.pivot_distances)):
                distances = pairs.pivot_distances[pivot]
                left = _get_cyclic_slice(distances, start, left_size, left_buffer)
                right = _get_cyclic_slice(distances, start + shift, right_size, right_buffer)
                for i in range(0, size, LANE_COUNT):
                    b = load_vector(left, i, LANE_COUNT)
                    for band in range(0, cell_size, BAND_SIZE):
                        for s in range(BAND_SIZE):
                            offset = i * cell_size + (band + s) * LANE_COUNT
                            difference = abs(b - load_vector(right, i + band + s, LANE_COUNT))
                            bound = load_vector(bounds, offset, LANE_COUNT)
                            store_vector(bounds, offset, select_max(difference, bound))
            for index in range(len(rows)):
                distances = block[rows[index]]
                left = _get_cyclic_slice(distances, start, left_size, left_buffer)
                right = _get_cyclic_slice(distances, start + shift, right_size, right_buffer)
                next_offset = rows[min(index + 1, len(rows) - 1)] * n + (start + shift) % n
                total = squares = broadcast_scalar(0.0, LANE_COUNT)
                for i in range(0, size, LANE_COUNT):
                    prefetch_line(block, next_offset + i)
                    a, gain = load_vector(left, i, LANE_COUNT), broadcast_scalar(0.0, LANE_COUNT)
                    for band in range(0, cell_size, BAND_SIZE):
                        for s in range(BAND_SIZE):
                            offset = i * cell_size + (band + s) * LANE_COUNT
                            difference = abs(a - load_vector(right, i + band + s, LANE_COUNT))
                            bound = load_vector(bounds, offset, LANE_COUNT)
                            gain = gain + select_max(difference - bound, 0.0)
                    total = total + gain
                    squares = squares + (gain * unit) * (gain * unit)
                for lane in range(LANE_COUNT):
                    sums[0, index] += extract_lane(total, lane)
                    sums[1, index] += extract_lane(squares, lane)
    return sums


@fast_kernel
def sum_prefix_bounds(cyclic_distances: np.ndarray, n: int, start: int, stop: int) -> np.ndarray:
    """Sum D(x_i, x_j; P) over the shifts `start` … `stop` − 1, for every prefix P of the pivots.

    `cyclic_distances` (pivot_count, 2N) repeats each pivot's distances, so that no shift wraps.
    Returns (pivot_count, LANE_COUNT) partial sums.
    """
    pivot_count, band_size = len(cyclic_distances), PREFIX_BAND_SIZE
    totals = np.zeros((pivot_count, LANE_COUNT))
    # The lanes of four vectors are consecutive shifts. The shift N/2 is left to the scalar loop.
    vector_stop = start + (min(stop, (n + 1) // 2) - start) // band_size * band_size
    for shift in range(start, vector_stop, band_size):
        for i in range(n):
            a = b = c = d = broadcast_scalar(0.0, LANE_COUNT)
            for pivot in range(pivot_count):
                left, j = cyclic_distances[pivot, i], pivot * 2 * n + i + shift
                a = select_max(abs(load_vector(cyclic_distances, j, LANE_COUNT) - left), a)
                j += LANE_COUNT
                b = select_max(abs(load_vector(cyclic_distances, j, LANE_COUNT) - left), b)
                j += LANE_COUNT
                c = select_max(abs(load_vector(cyclic_distances, j, LANE_COUNT) - left), c)
                j += LANE_COUNT
                d = select_max(abs(load_vector(cyclic_distances, j, LANE_COUNT) - left), d)
                total = load_vector(totals, pivot * LANE_COUNT, LANE_COUNT)
                store_vector(totals, pivot * LANE_COUNT, total + ((a + b) + (c + d)))
    for shift in range(vector_stop, stop):
        for i in range(_count_shift_pairs(shift, n)):
            bound = 0.0
            for pivot in range(pivot_count):
                difference = cyclic_distances[pivot, i] - cyclic_distances[pivot, i + shift]
                bound = max(abs(difference), bound)
                totals[pivot, i % LANE_COUNT] += bound
    return totals


@fast_kernel
def update_cached_bounds(
    cached_bounds: np.ndarray, applied_counts: np.ndarray, pivot_distances: np.ndarray
) -> None:
    """Apply to each shift the pivots from `applied_counts[shift − 1]` on, and record that."""
    pivot_count, n = pivot_distances.shape
    for index in range(len(applied_counts)):
        shift, bounds = index + 1, cached_bounds[index]
        for pivot in range(applied_counts[index], pivot_count):
            left, right = pivot_distances[pivot], pivot_distances[pivot, shift:]
            for i in range(n - shift):
                bounds[i] = select_max(abs(left[i] - right[i]), bounds[i])
            wrapped_bounds, right = bounds[n - shift :], pivot_distances[pivot, n - shift :]
            for i in range(shift):
                wrapped_bounds[i] = select_max(abs(left[i] - right[i]), wrapped_bounds[i])
        applied_counts[index] = pivot_count


@fast_kernel
def _count_shift_pairs(shift: int, n: int) -> int:
    """The shift N/2 lists each of its pairs twice, so only its first half counts."""
    return n // 2 if 2 * shift == n else n


@fast_kernel
def _initialize_bounds(
    bounds: np.ndarray, pairs: PairRange, n: int, start: int, size: int, shift: int
) -> None:
    """Fill a tile's bounds from the cache, or with 0. A pair that must not count gets ∞."""
    cached = pairs.cached_bounds
    for s in range(pairs.cell_size):
        is_in_range = shift + s < pairs.stop
        valid_count = min(size, _count_shift_pairs(shift + s, n) - start) if is_in_range else 0
        for i in range(0, size, LANE_COUNT):
            offset, bound = i * pairs.cell_size + s * LANE_COUNT, broadcast_scalar(0.0, LANE_COUNT)
            if is_in_range and len(cached):
                source = (shift + s - 1) * cached.shape[1] + start + i
                bound = load_vector(cached, source, LANE_COUNT)
            store_vector(bounds, offset, bound)
            for lane in range(max(valid_count - i, 0), LANE_COUNT):
                bounds[offset + lane] = np.inf


@fast_kernel
def _get_cyclic_slice(row: np.ndarray, start: int, size: int, buffer: np.ndarray) -> np.ndarray:
    """Return `size` values of `row` from `start` on, copied into `buffer` if they wrap around."""
    index = start % len(row)
    if index + size <= len(row):
        return row[index:]
    for i in range(size):
        buffer[i] = row[index]
        index = index + 1 if index + 1 < len(row) else 0
    return buffer[0:]
