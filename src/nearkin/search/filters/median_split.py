"""Order sketches into blocks by recursive median splits, as in a k-d tree.

The two sides of a split have exact sizes, but the few rows closest to the median may fall on either
side. Searches test true bounding boxes, so that affects no result.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import (
    broadcast_scalar,
    count_bits,
    load_vector,
    mask_less_equal,
    select_max,
    select_min,
    store_vector,
)

# Rows in a block, and children of a node in the box tree.
BLOCK_BITS = 5
BLOCK_SIZE = 1 << BLOCK_BITS

# Rows sampled to choose the axis of a split: more give tighter boxes and a slower build.
AXIS_SAMPLE_SIZE = 32

# One row in this many may fall on the wrong side of a split.
ROWS_PER_MISPLACED_ROW = 256

# The search for a median interpolates for a few steps, which suffices on smooth data, then bisects.
INTERPOLATION_STEPS, MAX_MEDIAN_STEPS = 6, 64


class _Scratch(NamedTuple):
    keys: np.ndarray  # float32 (row_count + BLOCK_SIZE,)
    upper_rows: np.ndarray  # uint32 (row_count // 2 + 1,)


def split_sketches(sketches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the int32 order of float32 `sketches`, and the axis and value of each split."""
    row_count = len(sketches)
    block_count = -(-row_count // BLOCK_SIZE)
    order = np.arange(row_count, dtype=np.uint32)  # Unsigned indices skip the wraparound test.
    split_axes, split_values = np.zeros(block_count, np.int32), np.zeros(block_count, np.float32)
    scratch = _Scratch(
        np.empty(row_count + BLOCK_SIZE, np.float32), np.empty(row_count // 2 + 1, np.uint32)
    )
    _split_all(sketches, order, scratch, split_axes, split_values)
    return order.view(np.int32), split_axes, split_values


@nonallocating_kernel
def _split_all(
    sketches: np.ndarray,
    order: np.ndarray,
    scratch: _Scratch,
    split_axes: np.ndarray,
    split_values: np.ndarray,
) -> None:
    """Split each aligned range of 2^h blocks in half, depth first so that its rows stay cached."""
    for first_block in range(0, len(split_axes), 2):
        half_size = (first_block & -first_block or 2**31) // 2
        while half_size:
            middle_block = first_block + half_size
            if middle_block < len(split_axes):
                rows = order[first_block * BLOCK_SIZE : (middle_block + half_size) * BLOCK_SIZE]
                axis = _choose_axis(sketches, rows)
                value = _partition_rows(sketches, axis, rows, half_size * BLOCK_SIZE, scratch)
                split_axes[middle_block], split_values[middle_block] = axis, value
            half_size //= 2


@inline_kernel
def _choose_axis(sketches: np.ndarray, rows: np.ndarray) -> int:
    """Return the axis with the largest variance in a sample of `rows`."""
    step = max(len(rows) // AXIS_SAMPLE_SIZE, 1)
    sample_size = len(rows) // step
    best_axis, best_scatter = 0, -1.0
    for axis in range(sketches.shape[1]):
        origin, total, squares = sketches[rows[0], axis], 0.0, 0.0
        for index in range(sample_size):
            value = np.float64(sketches[rows[np.uint64(index * step)], axis] - origin)
            total, squares = total + value, squares + value * value
        scatter = squares - total * total / sample_size
        if scatter > best_scatter:
            best_axis, best_scatter = axis, scatter
    return best_axis


@inline_kernel
def _partition_rows(
    sketches: np.ndarray, axis: int, rows: np.ndarray, lower_size: int, scratch: _Scratch
) -> Any:
    """Move the `lower_size` rows that are lowest on `axis` to the front; return the boundary.

    The partition is stable, so that each later pass reads the sketches in ascending order.
    """
    keys, upper_rows = scratch
    low = high = sketches[rows[0], axis]
    for index in range(len(rows)):
        keys[index] = key = sketches[rows[index], np.uint64(axis)]
        low, high = select_min(low, key), select_max(high, key)
    store_vector(keys, len(rows), broadcast_scalar(np.float32(np.inf), BLOCK_SIZE))
    low, high, below_count = _bracket_rank(keys, len(rows), lower_size, low, high)
    undecided_quota = lower_size - below_count
    lower_count = upper_count = np.uint64(0)
    for index in range(len(rows)):
        key, row = keys[index], rows[index]
        is_lower = key < low
        if is_lower != (key <= high):  # Rare, so well predicted.
            is_lower = undecided_quota > 0
            undecided_quota -= 1
        rows[lower_count] = upper_rows[upper_count] = row
        lower_count += np.uint64(is_lower)
        upper_count += np.uint64(not is_lower)
    for index in range(len(rows) - lower_size):
        rows[np.uint64(lower_size + index)] = upper_rows[index]
    return high


@inline_kernel
def _bracket_rank(keys: np.ndarray, size: int, rank: int, low: Any, high: Any) -> Any:
    """Narrow [`low`, `high`] around the key of this rank; also return the count below `low`."""
    below_count, through_count = 0, size
    for step in range(MAX_MEDIAN_STEPS):
        undecided_count = through_count - below_count
        if through_count == rank or low >= high or undecided_count * ROWS_PER_MISPLACED_ROW < size:
            break
        fraction = (rank - below_count + 0.5) / undecided_count
        fraction = fraction if step < INTERPOLATION_STEPS else 0.5
        guess = np.float32(low + (np.float64(high) - low) * fraction)
        guess = guess if guess < high else low
        count = 0
        for start in range(0, size, BLOCK_SIZE):
            count += count_bits(mask_less_equal(load_vector(keys, start, BLOCK_SIZE), guess))
        if count >= rank:
            high, through_count = guess, count
        else:
            low, below_count = np.nextafter(guess, high), count
    return low, high, below_count
