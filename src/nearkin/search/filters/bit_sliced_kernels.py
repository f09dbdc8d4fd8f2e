"""The kernels of the bit-sliced filter; `bit_sliced` describes the method."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.casts import int64, uint64
from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import (
    allocate_stack_array,
    broadcast_scalar,
    count_bits,
    count_lane_bits,
    count_trailing_zeros,
    extract_lane,
    load_vector,
    mask_equal,
    select_min,
    store_vector,
)
from nearkin.search.filters.base import Candidates
from nearkin.search.single_query import IdMap, get_threshold, push_row, sort_partial_results
from nearkin.spaces.binary import convert_bit_counts

# The 64-bit words in a slice, and so the rows in a block.
SLICE_WORDS = 8
BLOCK_ROWS = 64 * SLICE_WORDS

# Columns added at a time. A query's last group is padded with a column of zeros.
COLUMN_GROUP_SIZE = 8

# A single query with more set bits than this takes the batch path.
MAX_SINGLE_QUERY_BITS = 8192

_DIGIT_WORDS = 32 * SLICE_WORDS
_ALL_WORDS = 2**SLICE_WORDS - 1


class BitSlicedState(NamedTuple):
    is_normalized: bool
    #: int64 (block_count, (64 × word_count + 1) × SLICE_WORDS); the last slice is zero.
    slices: np.ndarray
    sizes: np.ndarray  # int32 (row_count,): the number of set bits, ascending
    block_order: np.ndarray  # int64 (block_count,): the order in which blocks are searched


class QueryColumns(NamedTuple):
    """The set columns of query q are `columns[offsets[q] : offsets[q + 1]]`."""

    offsets: np.ndarray  # int64 (query_count + 1,): multiples of COLUMN_GROUP_SIZE
    columns: np.ndarray  # uint32: where each column's slice starts in a block
    sizes: np.ndarray  # int64 (query_count,)
    first_rows: np.ndarray  # as in `SearchParameters`


@nonallocating_kernel
def fill_slices(words: np.ndarray, order: np.ndarray, slices: np.ndarray) -> None:
    """Transpose the rows `words[order]` into zeroed `slices`."""
    for row in range(len(order)):
        for word in range(words.shape[1]):
            bits = int64(words[order[row], word])
            while bits:
                start = (64 * word + count_trailing_zeros(bits)) * SLICE_WORDS
                slices[row // BLOCK_ROWS, start + row // 64 % SLICE_WORDS] |= 1 << row % 64
                bits &= bits - 1


@nonallocating_kernel
def fill_query_columns(words: np.ndarray, queries: QueryColumns) -> None:
    for query in range(len(words)):
        _list_columns(words, query, queries.columns, queries.offsets[query])


@nonallocating_kernel
def list_candidates(
    state: BitSlicedState,
    allowed: np.ndarray,
    blocks: np.ndarray,
    queries: QueryColumns,
    max_bounds: np.ndarray,
    k: int,
    candidates: Candidates,
) -> tuple[int, int]:
    """Search `blocks` while `candidates` has room; return the numbers of blocks and candidates.

    `allowed` has a slice for each block, or is empty. `k` is 0 for a range query.
    """
    digits, count = allocate_stack_array(_DIGIT_WORDS, np.int64), 0
    is_normalized, first_rows = state.is_normalized, queries.first_rows
    for done in range(len(blocks)):
        if count + len(queries.sizes) * BLOCK_ROWS >= len(candidates.rows):
            return done, count
        block = blocks[done]
        first, rows = block * BLOCK_ROWS, _mask_existing_rows(state, block, digits)
        if len(allowed):
            rows = rows & load_vector(allowed, block * SLICE_WORDS, SLICE_WORDS)
        for query in range(len(queries.sizes)):
            if len(first_rows) and first + BLOCK_ROWS <= first_rows[query]:
                continue
            size, start, stop = (
                queries.sizes[query],
                queries.offsets[query],
                queries.offsets[query + 1],
            )
            query_columns = _Query(queries.columns, start, stop, size)
            near, digit_count, max_bound = _select_rows(
                state, block, rows, query_columns, max_bounds[query], k, digits
            )
            max_bounds[query], words = max_bound, mask_equal(near, 0) ^ _ALL_WORDS
            while words:
                word = count_trailing_zeros(words)
                bits, words = extract_lane(near, word), words & words - 1
                while bits:
                    bit, bits = count_trailing_zeros(bits), bits & bits - 1
                    row, index = first + 64 * word + bit, uint64(count)
                    shared_count = _read_count(digits, digit_count, word, bit)
                    bound = _compute_bound(size + state.sizes[row], shared_count, is_normalized)
                    candidates.queries[index], candidates.rows[index] = query, row
                    candidates.lower_bounds[index] = bound
                    count += bound <= max_bound
    return len(blocks), count


@nonallocating_kernel
def search_single_query(
    state: BitSlicedState,
    id_map: IdMap,
    query_words: np.ndarray,
    radius: float,
    distances: np.ndarray,
    ids: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """Implement `SingleQuerySearch`."""
    size, distance_count = int64(0), 0
    for word in range(query_words.shape[1]):
        size += count_bits(query_words[0, word])
    if size > MAX_SINGLE_QUERY_BITS:
        return -1, 0
    digits = allocate_stack_array(_DIGIT_WORDS, np.int64)
    columns, zero = allocate_stack_array(MAX_SINGLE_QUERY_BITS, np.uint32), int64(0)
    query = _Query(columns, zero, _list_columns(query_words, zero, columns, zero), size)
    k = zero if len(id_map.allowed) else len(distances)  # Ranking would count removed rows.
    for block in state.block_order:
        max_bound = get_threshold(distances, count, radius)
        if state.is_normalized:
            max_bound = widen_jaccard_threshold(select_min(max_bound, 1.0))
        rows = _mask_existing_rows(state, block, digits)
        near, digit_count, _ = _select_rows(state, block, rows, query, max_bound, k, digits)
        words = mask_equal(near, 0) ^ _ALL_WORDS
        while words:
            word = count_trailing_zeros(words)
            bits, words = extract_lane(near, word), words & words - 1
            while bits:
                bit, bits = count_trailing_zeros(bits), bits & bits - 1
                row = block * BLOCK_ROWS + 64 * word + bit
                shared_count = _read_count(digits, digit_count, word, bit)
                union_count = size + state.sizes[row] - shared_count
                differing_count = union_count - shared_count
                distance = convert_bit_counts(differing_count, union_count, state.is_normalized)
                distance_count += 1
                if distance <= get_threshold(distances, count, radius):
                    count = push_row(id_map, row, distance, distances, ids, count)
    sort_partial_results(distances, ids, count)
    return count, distance_count


class _Query(NamedTuple):
    """One query, whose columns are `columns[start:stop]`."""

    columns: np.ndarray
    start: int
    stop: int
    size: int


@inline_kernel
def _list_columns(words: np.ndarray, query: Any, columns: np.ndarray, start: Any) -> Any:
    """Write the query's set columns from `start`, pad the last group, and return where it ends."""
    stop = start
    for word in range(words.shape[1]):
        bits = int64(words[query, word])
        while bits:
            columns[uint64(stop)] = (64 * word + count_trailing_zeros(bits)) * SLICE_WORDS
            stop, bits = stop + 1, bits & bits - 1
    while stop % COLUMN_GROUP_SIZE:
        columns[uint64(stop)] = 64 * words.shape[1] * SLICE_WORDS
        stop += 1
    return stop


@inline_kernel
def _mask_existing_rows(state: BitSlicedState, block: Any, scratch: np.ndarray) -> Any:
    """Return the slice that marks the rows of `block`, which may be the last and partial."""
    row_count = len(state.sizes) - block * BLOCK_ROWS
    if row_count >= BLOCK_ROWS:
        return broadcast_scalar(int64(-1), SLICE_WORDS)
    for word in range(SLICE_WORDS):
        bit_count = row_count - 64 * word
        scratch[word] = -1 if bit_count >= 64 else (1 << bit_count) - 1 if bit_count > 0 else 0
    return load_vector(scratch, 0, SLICE_WORDS)


@inline_kernel
def _select_rows(
    state: BitSlicedState,
    block: Any,
    rows: Any,
    query: _Query,
    max_bound: float,
    k: Any,
    digits: np.ndarray,
) -> tuple[Any, Any, float]:
    """Mark those of `rows` that may be within `max_bound`, and among the `k` nearest of them.

    Return the marks, the number of `digits` that hold their counts, and the tightened bound.
    """
    first, size, is_normalized = block * BLOCK_ROWS, query.size, state.is_normalized
    min_size = state.sizes[uint64(first)]
    max_size = state.sizes[uint64(select_min(first + BLOCK_ROWS, len(state.sizes)) - 1)]
    min_shared, digit_count = _compute_min_shared(size + min_size, max_bound, is_normalized), 3
    if min_shared > select_min(size, max_size):
        return rows ^ rows, digit_count, max_bound
    while size >> digit_count:
        digit_count += 1
    _add_slices(state.slices, block, query, digits, digit_count)
    near = _mask_counts_at_least(digits, digit_count, min_shared) & rows
    if k and mask_equal(near, 0) != _ALL_WORDS and k < _count_marks(near):
        kth_count = _select_kth_count(digits, digit_count, near, k)
        max_bound = select_min(max_bound, _compute_bound(size + max_size, kth_count, is_normalized))
        min_shared = _compute_min_shared(size + min_size, max_bound, is_normalized)
        near = near & _mask_counts_at_least(digits, digit_count, min_shared)
    return near, digit_count, max_bound


@inline_kernel
def widen_jaccard_threshold(threshold: Any) -> Any:
    """Put distances of at most 1 on the scale of the bounds.

    A bound is rounded to float32 once, and its threshold a few times in float64.
    """
    return threshold / (2 - threshold) * (1 + 2.0**-23)


@inline_kernel
def _compute_bound(total_size: Any, shared_count: Any, is_normalized: bool) -> float:
    return (total_size - 2 * shared_count) / (total_size if is_normalized and total_size else 1)


@inline_kernel
def _compute_min_shared(total_size: Any, max_bound: float, is_normalized: bool) -> int:
    """Return how many bits two rows with `total_size` set bits must share to be in `max_bound`."""
    shared = (total_size - (max_bound * total_size if is_normalized else max_bound)) / 2
    return math.ceil(shared - 1e-6) if shared > 0 else 0  # Rounding must not raise an integer.


@inline_kernel
def _add_bits(a: Any, b: Any, c: Any) -> Any:
    """A full adder in every position: return the sum and the carry."""
    return a ^ b ^ c, (a & b) | (c & (a ^ b))


@inline_kernel
def _add_slices(
    slices: np.ndarray, block: Any, query: _Query, digits: np.ndarray, digit_count: Any
) -> None:
    """Sum a block's slices for the query's columns, with a Harley–Seal tree of adders."""
    first, columns = block * slices.shape[1], query.columns
    ones = twos = fours = broadcast_scalar(int64(0), SLICE_WORDS)
    for digit in range(3, digit_count):
        store_vector(digits, digit * SLICE_WORDS, ones)
    for group in range(uint64(query.start), uint64(query.stop), uint64(COLUMN_GROUP_SIZE)):
        pending_two = pending_four = carry = ones
        for pair in range(COLUMN_GROUP_SIZE // 2):
            left = load_vector(slices, first + columns[group + uint64(2 * pair)], SLICE_WORDS)
            right = load_vector(slices, first + columns[group + uint64(2 * pair + 1)], SLICE_WORDS)
            ones, carry = _add_bits(ones, left, right)
            if pair % 2 == 0:
                pending_two = carry
                continue
            twos, carry = _add_bits(twos, pending_two, carry)
            if pair == 1:
                pending_four = carry
        fours, carry = _add_bits(fours, pending_four, carry)
        for digit in range(3, digit_count):
            previous = load_vector(digits, digit * SLICE_WORDS, SLICE_WORDS)
            store_vector(digits, digit * SLICE_WORDS, previous ^ carry)
            carry = carry & previous
    store_vector(digits, 0, ones)
    store_vector(digits, SLICE_WORDS, twos)
    store_vector(digits, 2 * SLICE_WORDS, fours)


@inline_kernel
def _read_count(digits: np.ndarray, digit_count: Any, word: Any, bit: Any) -> Any:
    count = 0
    for digit in range(digit_count):
        count |= (digits[uint64(digit * SLICE_WORDS + word)] >> bit & 1) << digit
    return count


@inline_kernel
def _mask_counts_at_least(digits: np.ndarray, digit_count: Any, minimum: Any) -> Any:
    """Mark the counts from which `minimum` is subtracted without a borrow."""
    marks = broadcast_scalar(int64(-1), SLICE_WORDS)
    for digit in range(digit_count):
        complement = broadcast_scalar((minimum >> digit & 1) - 1, SLICE_WORDS)
        values = load_vector(digits, digit * SLICE_WORDS, SLICE_WORDS)
        marks = _add_bits(values, marks, complement)[1]
    return marks


@inline_kernel
def _select_kth_count(digits: np.ndarray, digit_count: Any, marks: Any, k: Any) -> Any:
    """Return the `k`-th highest of the marked counts, a digit at a time."""
    value = 0
    for digit in range(digit_count - 1, -1, -1):
        higher = marks & load_vector(digits, digit * SLICE_WORDS, SLICE_WORDS)
        higher_count = _count_marks(higher)
        is_set = higher_count >= k
        value |= is_set << digit
        marks, k = (higher, k) if is_set else (marks ^ higher, k - higher_count)
    return value


@inline_kernel
def _count_marks(marks: Any) -> Any:
    counts, total = count_lane_bits(marks), 0
    for word in range(SLICE_WORDS):
        total += extract_lane(counts, word)
    return total
