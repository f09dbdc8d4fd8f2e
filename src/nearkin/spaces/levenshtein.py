"""Compute Levenshtein distances with Myers' bit-parallel algorithm (1999).

The columns of the dynamic-programming table are the characters of the query, and its rows those of
an item. A word holds one bit for each of several consecutive rows. `compute_lane_distances` runs
one item in each SIMD lane; `compute_long_distance` runs one pair in interruptible slices. Both
compute only Ukkonen's band (1985): the diagonals that a path within the threshold can visit.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numba.extending import register_jitable

from nearkin.runtime.casts import int64, uint64
from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import (
    VECTOR_BYTES,
    broadcast_scalar,
    count_bits,
    count_lane_bits,
    load_vector,
    mask_equal,
    prefetch_line,
    select_max,
    select_min,
    store_vector,
)
from nearkin.runtime.threads import raise_if_cancelled
from nearkin.spaces.packed_strings import MAX_PLANES, PackedStrings, locate_string, read_code_point

# Items computed together: two native vectors. More would hide the latency of a column better, but
# their carries would not fit the L1 cache.
LANE_COUNT = max(VECTOR_BYTES // 2, 16)

# Table rows in one lane's word.
WORD_BITS = 32

# Columns of words that a kernel computes before it returns to Python, where Ctrl-C is seen. This
# takes about a tenth of a second.
MAX_STEPS_PER_CALL = 2**24

# An unknown distance is first tried under this threshold, which then grows by this factor.
FIRST_TRIAL_THRESHOLD, TRIAL_GROWTH = 128, 4

_SYMBOL_CACHE_SIZE = 1024
_LANE_PAIR_COUNT, _LANE_PAIR_BYTES = LANE_COUNT // 2, 2 * WORD_BITS


class LaneWorkspace(NamedTuple):
    """Scratch arrays for one query at a time. A symbol numbers a distinct character of it."""

    symbols: np.ndarray  # int32 (max_length,): the query, as symbols
    alphabet: np.ndarray  # int32 (max_length + cache size,): code points, then the symbol cache
    window: np.ndarray  # uint8 (plane, lane, WORD_BITS): the items' characters in the current word
    matches: np.ndarray  # int32 (symbol, lane): where in the window each symbol occurs
    match_pairs: np.ndarray  # int64 view of `matches`
    carries: np.ndarray  # int32 (column, 2, lane): horizontal deltas of the row above the word
    rows: np.ndarray  # int32 (lane,): the input
    distances: np.ndarray  # int32 (lane,): the output

    @classmethod
    def allocate_arrays(cls, max_length: int) -> Self:
        """Return a workspace for queries of up to `max_length` characters."""
        size = max_length * LANE_COUNT
        buffer = np.empty(3 * size + (MAX_PLANES * WORD_BITS // 4 + 3) * LANE_COUNT, np.int32)
        buffer = buffer[-buffer.ctypes.data // 4 % 16 :]  # A vector must not span two cache lines.
        matches, lanes = buffer[:size], buffer[3 * size :]
        return cls(
            np.empty(max_length, np.int32),
            np.empty(max_length + _SYMBOL_CACHE_SIZE, np.int32),
            lanes[2 * LANE_COUNT :].view(np.uint8),
            matches,
            matches.view(np.int64),
            buffer[size : 3 * size],
            lanes[:LANE_COUNT],
            lanes[LANE_COUNT : 2 * LANE_COUNT],
        )


@inline_kernel
def encode_query(queries: PackedStrings, query: Any, workspace: LaneWorkspace) -> int:
    """Fill `symbols` and `alphabet`, and return the number of symbols.

    The cache from code point to symbol is never cleared: an entry counts only if `alphabet`
    confirms it. A character whose entry was evicted gets a second symbol, which is harmless.
    """
    start, length, stop = locate_string(queries, query)
    alphabet, symbol_count = workspace.alphabet, 0
    for column in range(length):
        code_point = read_code_point(queries.text, start + column, length, stop)
        cache_index = uint64(len(workspace.symbols) + (code_point & _SYMBOL_CACHE_SIZE - 1))
        symbol = int64(alphabet[cache_index])
        if not 0 <= symbol < symbol_count or alphabet[uint64(symbol)] != code_point:
            symbol, symbol_count = symbol_count, symbol_count + 1
            alphabet[cache_index], alphabet[uint64(symbol)] = symbol, code_point
        workspace.symbols[uint64(column)] = symbol
    return symbol_count


@register_jitable(_nrt=False)
def compute_lane_distances(
    items: PackedStrings,
    item_count: Any,
    query_length: Any,
    symbol_count: Any,
    threshold: Any,
    workspace: LaneWorkspace,
) -> int:
    """Fill `workspace.distances` from the encoded query to the first `item_count` of its `rows`.

    A distance above the integer `threshold` is overestimated. Return the number of steps taken.
    """
    min_length, max_length, plane_bits = int64(2**31), int64(0), 0
    for lane in range(item_count):
        start, length, stop = locate_string(items, workspace.rows[uint64(lane)])
        prefetch_line(items.text, start)
        plane_bits |= (stop - start > length) | (stop - start > 2 * length) << 1
        min_length, max_length = select_min(min_length, length), select_max(max_length, length)
    plane_count = 1 + (plane_bits & 1) + (plane_bits >> 1)
    left_width, _ = _compute_band(query_length - max_length, threshold)
    _, right_width = _compute_band(query_length - min_length, threshold)
    zeros, carries = broadcast_scalar(np.int32(0), LANE_COUNT), workspace.carries
    distances, column_stop, step_count = zeros + query_length, int64(0), 0
    for top in range(0, max_length, WORD_BITS):
        _load_window(items, item_count, plane_count, top, workspace)
        _match_symbols(item_count, plane_count, symbol_count, workspace)
        # Outside the band, each cell is taken to be one more than its neighbour inside.
        while column_stop < select_min(top + WORD_BITS + right_width, query_length):
            store_vector(carries, 2 * column_stop * LANE_COUNT, zeros)
            store_vector(carries, (2 * column_stop + 1) * LANE_COUNT, zeros)
            column_stop += 1
        column_start = select_min(select_max(top - left_width, 0), column_stop)
        positive, negative = zeros ^ -1, zeros
        for column in range(column_start, column_stop):
            index = 2 * column * LANE_COUNT
            symbol = workspace.symbols[uint64(column)]
            positive, negative, not_rising, falling = _advance_column(
                load_vector(workspace.matches, symbol * LANE_COUNT, LANE_COUNT),
                positive,
                negative,
                load_vector(carries, index, LANE_COUNT),
                load_vector(carries, index + LANE_COUNT, LANE_COUNT),
            )
            store_vector(carries, index, not_rising >> WORD_BITS - 1)
            store_vector(carries, index + LANE_COUNT, falling >> WORD_BITS - 1)
        row_mask = load_vector(workspace.distances, 0, LANE_COUNT)
        distances += count_lane_bits(positive & row_mask) - count_lane_bits(negative & row_mask)
        step_count += column_stop - column_start + symbol_count
    store_vector(workspace.distances, 0, distances)
    return step_count


@inline_kernel
def _compute_band(length_difference: Any, threshold: Any) -> tuple[Any, Any]:
    """Return how far left and right of the main diagonal a path within `threshold` can go.

    Visiting diagonal d costs at least |d| + |length_difference − d|.
    """
    left_width = select_max(threshold - length_difference >> 1, 0)
    return left_width, select_max(threshold + length_difference >> 1, 0)


@inline_kernel
def _advance_column(
    matches: Any, positive: Any, negative: Any, not_rising_above: Any, falling_above: Any
) -> tuple[Any, Any, Any, Any]:
    """Apply Myers' recurrence to one word of the next column.

    `positive` and `negative` (Pv, Mv) mark the cells that are one more and one less than the cell
    above. `not_rising` and `falling` (~Ph, Mh) compare each cell with its left neighbour; the
    arguments hold that bit for the row above the word.
    """
    vertical = matches | negative
    matches = matches | falling_above
    # Myers' Xh is (total ^ positive) | matches. Substituting it shortens the dependency chain.
    total = (matches & positive) + positive
    not_rising = (total | (positive | matches)) & (negative ^ -1)
    falling = (positive & (total ^ -1)) | (matches & positive)
    shifted = not_rising << 1 | not_rising_above
    positive = (falling << 1 | falling_above) | (shifted & (vertical ^ -1))
    return positive, vertical & (shifted ^ -1), not_rising, falling


@inline_kernel
def _load_window(
    items: PackedStrings, item_count: Any, plane_count: Any, top: Any, workspace: LaneWorkspace
) -> None:
    """Copy each item's characters from `top` on, and put the mask of its rows in `distances`."""
    for plane in range(plane_count):
        for lane in range(item_count):
            start, length, stop = locate_string(items, workspace.rows[uint64(lane)])
            row_count = select_min(select_max(length - top, 0), WORD_BITS)
            workspace.distances[uint64(lane)] = (1 << row_count) - 1
            index = start + plane * length + top
            characters = broadcast_scalar(np.uint8(0), WORD_BITS)
            if index < stop:
                characters = load_vector(items.text, index, WORD_BITS)
            store_vector(workspace.window, (plane * LANE_COUNT + lane) * WORD_BITS, characters)


@inline_kernel
def _match_symbols(
    item_count: Any, plane_count: Any, symbol_count: Any, workspace: LaneWorkspace
) -> None:
    """Fill `matches`, two lanes at a time."""
    window, match_pairs = workspace.window, workspace.match_pairs
    for symbol in range(symbol_count):
        code_point, first = workspace.alphabet[uint64(symbol)], symbol * _LANE_PAIR_COUNT
        if code_point >> 8 * plane_count:
            store_vector(match_pairs, first, broadcast_scalar(int64(0), _LANE_PAIR_COUNT))
            continue
        for pair in range(item_count + 1 >> 1):
            characters = load_vector(window, pair * _LANE_PAIR_BYTES, _LANE_PAIR_BYTES)
            match_pairs[uint64(first + pair)] = mask_equal(characters, code_point)
        for plane in range(1, plane_count):
            for pair in range(item_count + 1 >> 1):
                index = (plane * _LANE_PAIR_COUNT + pair) * _LANE_PAIR_BYTES
                characters = load_vector(window, index, _LANE_PAIR_BYTES)
                match_pairs[uint64(first + pair)] &= mask_equal(characters, code_point >> 8 * plane)


@nonallocating_kernel
def compute_pair_slice(
    queries: PackedStrings,
    query_rows: np.ndarray,
    items: PackedStrings,
    item_rows: np.ndarray,
    thresholds: np.ndarray,
    workspace: LaneWorkspace,
    first_pair: int,
    distances: np.ndarray,
) -> int:
    """Compute distances from `first_pair` on, for a bounded time; return the next pair.

    Consecutive pairs of one query share lanes. `thresholds` has a finite value for each query.
    """
    pair, step_count, symbol_count = first_pair, 0, int64(0)
    while pair < len(distances) and step_count < MAX_STEPS_PER_CALL:
        query, count = query_rows[pair], int64(0)
        if pair == first_pair or query != query_rows[pair - 1]:
            symbol_count = encode_query(queries, query, workspace)
        lane_limit = select_min(len(distances) - pair, LANE_COUNT)
        while count < lane_limit and query_rows[uint64(pair + count)] == query:
            workspace.rows[uint64(count)] = item_rows[uint64(pair + count)]
            count += 1
        length, threshold = int64(queries.lengths[query]), int64(thresholds[query])
        step_count += compute_lane_distances(
            items, count, length, symbol_count, threshold, workspace
        )
        for lane in range(count):
            distances[uint64(pair + lane)] = workspace.distances[uint64(lane)]
        pair += count
    return pair


def compute_long_distance(
    queries: PackedStrings, query: int, items: PackedStrings, row: int, threshold: int
) -> int:
    """Return the distance of one pair, or an overestimate if it is above `threshold`.

    The time is proportional to the length times the smaller of the distance and `threshold`.
    """
    column_count, row_count = int(queries.lengths[query]), int(items.lengths[row])
    byte_count = queries.offsets[query + 1] - queries.offsets[query]
    byte_count += items.offsets[row + 1] - items.offsets[row]
    matches = np.zeros(0x100 if byte_count == column_count + row_count else 0x110000, np.int64)
    trial_threshold = abs(column_count - row_count) + FIRST_TRIAL_THRESHOLD
    while True:
        trial_threshold = min(trial_threshold, threshold)
        carries, top, distance = np.zeros(column_count, np.uint8), 0, column_count
        while top < row_count:
            raise_if_cancelled()
            top, change = _advance_rows(
                queries, query, items, row, top, trial_threshold, matches, carries
            )
            distance += change
        if distance <= trial_threshold or trial_threshold == threshold:
            return distance
        # An overestimate is the cost of some path, so no wider band is needed.
        trial_threshold = min(trial_threshold * TRIAL_GROWTH, distance)


@nonallocating_kernel
def _advance_rows(
    queries: PackedStrings,
    query: int,
    items: PackedStrings,
    row: int,
    top: int,
    threshold: int,
    matches: np.ndarray,
    carries: np.ndarray,
) -> tuple[int, int]:
    """Compute 64 table rows at a time from `top`; return the next and the last column's change.

    `matches` is zero, and indexed by code point. `carries` has two bits for each column.
    """
    start, length, stop = locate_string(queries, query)
    item_start, item_length, item_stop = locate_string(items, row)
    left_width, right_width = _compute_band(length - item_length, threshold)
    change = step_count = 0
    while top < item_length and step_count < MAX_STEPS_PER_CALL:
        first, bit_count = item_start + top, select_min(item_length - top, 64)
        for bit in range(bit_count):
            matches[read_code_point(items.text, first + bit, item_length, item_stop)] |= 1 << bit
        column_start = select_max(top - left_width, 0)
        column_stop = select_min(top + 64 + right_width, length)
        positive, negative = -1, 0
        for column in range(column_start, column_stop):
            carry = int64(carries[uint64(column)])
            word = matches[uint64(read_code_point(queries.text, start + column, length, stop))]
            positive, negative, not_rising, falling = _advance_column(
                word, positive, negative, carry & 1, carry >> 1
            )
            carries[uint64(column)] = (not_rising < 0) | (falling < 0) << 1
        for bit in range(bit_count):
            matches[read_code_point(items.text, first + bit, item_length, item_stop)] = 0
        change += count_bits(positive << 64 - bit_count) - count_bits(negative << 64 - bit_count)
        top, step_count = top + 64, step_count + 64 + select_max(column_stop - column_start, 0)
    return top, change
