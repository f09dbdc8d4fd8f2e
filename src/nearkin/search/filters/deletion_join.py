"""The self-join for one edit, by hashing deletion variants.

Two strings are one edit apart if they are equal once one position is deleted from both, or from the
longer. For each length and position in turn, every string of that length is hashed without that
position, and matched with the others and with the whole strings that are one shorter. The hash is
linear, so it moves from one position to the next in O(1).

Most variants match nothing. Two bit maps that fit the cache exclude those without a branch, and
only the rest enter a hash table. Rows must be sorted by length.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.casts import int64, uint64
from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import count_trailing_zeros, prefetch_line, select_max, select_min
from nearkin.search.filters.base import RowPairs
from nearkin.spaces.diagonal_transition import compute_small_distance, extend_match, locate_pair
from nearkin.spaces.packed_strings import PackedStrings, locate_string, read_code_point

# A bit map has at least this many bits for each string. More give fewer false matches, but leave
# the cache sooner.
BITS_PER_STRING = 8

# Candidates verified at a time, beyond those of one string.
BATCH_CANDIDATES = 2**15

# The number of candidates by which a prefetch precedes its use.
PREFETCH_DISTANCE = 8

_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


class _Workspace(NamedTuple):
    hashes: np.ndarray  # uint32 (row_count,): of each row's current variant, at first of all of it
    seen: np.ndarray  # int64 bit map: the hashes met so far
    repeated: np.ndarray  # int64 bit map: the hashes met twice
    rows: np.ndarray  # int32: the rows whose hash is in `repeated`
    links: np.ndarray  # int32, like `rows`: the previous entry in the same bucket, or −1
    heads: np.ndarray  # int32: the last entry in each bucket
    progress: np.ndarray  # int64 (4,): the length, step and entry reached, and the entry count


def iter_pairs_within_one(items: PackedStrings) -> Iterator[RowPairs]:
    """Yield each pair of rows at a distance of at most 1 once."""
    lengths = items.lengths
    starts = np.flatnonzero(np.diff(lengths, prepend=-1, append=-1))
    has_shorter = np.diff(lengths[starts[:-1]], prepend=-2) == 1
    # For each length, longest first: where the rows one shorter start, and its own rows.
    ranges = np.column_stack(
        [starts[np.arange(len(starts) - 1) - has_shorter], starts[:-1], starts[1:]]
    )
    ranges = np.ascontiguousarray(ranges[ranges[:, 2] - ranges[:, 0] > 1][::-1])
    max_count = int((ranges[:, 2] - ranges[:, 0]).max(initial=0))
    word_count = 2 * BITS_PER_STRING * max_count // 64 + 1
    workspace = _Workspace(
        hashes=np.empty(len(lengths), np.uint32),
        seen=np.empty(word_count, np.int64),
        repeated=np.empty(word_count, np.int64),
        rows=np.empty(max_count, np.int32),
        links=np.empty(max_count, np.int32),
        heads=np.empty(4 * max_count, np.int32),
        progress=np.zeros(4, np.int64),
    )
    _hash_strings(items, workspace.hashes)
    while workspace.progress[0] < len(ranges):
        left, right, distances, _ = RowPairs.allocate_buffer(BATCH_CANDIDATES + max_count)
        candidate_count, count = _find_pairs(items, ranges, workspace, (left, right, distances))
        yield RowPairs(left[:count], right[:count], distances[:count], candidate_count)


@nonallocating_kernel
def _hash_strings(items: PackedStrings, hashes: np.ndarray) -> None:
    for row in range(len(hashes)):
        start, length, stop = locate_string(items, row)
        value = position = 0
        while position < length:
            code_point = read_code_point(items.text, start + position, length, stop)
            value, position = value + code_point * _get_coefficient(position), position + 1
        hashes[row] = value


@inline_kernel
def _get_coefficient(position: Any) -> Any:
    value = (position + 1) * _HASH_MULTIPLIER
    return (value ^ value >> 31) * _HASH_MULTIPLIER >> 32 | 1


@nonallocating_kernel
def _find_pairs(
    items: PackedStrings,
    ranges: np.ndarray,
    workspace: _Workspace,
    pairs: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> tuple[int, int]:
    """Continue from `workspace.progress` until `pairs` is full; return (candidates, results)."""
    (left_rows, right_rows, values), progress = pairs, workspace.progress
    length_index, step, entry, entry_count = progress[0], progress[1], progress[2], progress[3]
    hashes, count = workspace.hashes, 0
    while length_index < len(ranges) and count < BATCH_CANDIDATES:
        shorter_start, start = ranges[length_index, 0], ranges[length_index, 1]
        length = int64(items.lengths[start])
        if entry == entry_count:
            if step == select_max(length, 1):  # Empty strings have one variant too.
                length_index, step = length_index + 1, 0
                continue
            step, entry, stop = step + 1, 0, ranges[length_index, 2]
            entry_count = _link_variants(
                items, shorter_start, start, stop, length - step, workspace
            )
        while entry < entry_count and count < BATCH_CANDIDATES:
            row, other_entry = workspace.rows[uint64(entry)], workspace.links[uint64(entry)]
            while (other_entry >= 0) & (row >= start):
                other, index = workspace.rows[uint64(other_entry)], uint64(count)
                left_rows[index], right_rows[index], values[index] = row, other, length - step
                count += hashes[uint64(row)] == hashes[uint64(other)]
                other_entry = workspace.links[uint64(other_entry)]
            entry += 1
    progress[0], progress[1], progress[2], progress[3] = length_index, step, entry, entry_count
    kept = uint64(0)
    for candidate in range(count):
        upcoming = uint64(select_min(candidate + 2 * PREFETCH_DISTANCE, count - 1))
        prefetch_line(items.offsets, right_rows[upcoming])
        prefetch_line(items.lengths, right_rows[upcoming])
        upcoming = uint64(select_min(candidate + PREFETCH_DISTANCE, count - 1))
        prefetch_line(items.text, items.offsets[uint64(right_rows[upcoming])])
        row, other, position = left_rows[candidate], right_rows[candidate], values[candidate]
        pair = locate_pair(items, row, items, other)
        distance = compute_small_distance(pair, int64(1))
        left_rows[kept], right_rows[kept], values[kept] = row, other, distance
        # A pair may match at several positions. The first that differs, or the last, reports it.
        is_reported = position == select_min(extend_match(pair, 0, 0), pair.query_length - 1)
        kept += uint64(is_reported & (distance <= 1))
    return count, int64(kept)


@inline_kernel
def _link_variants(
    items: PackedStrings,
    shorter_start: Any,
    start: Any,
    stop: Any,
    position: Any,
    workspace: _Workspace,
) -> Any:
    """Move the deletion in rows `start:stop` down to `position`, and chain the repeated hashes.

    Return the number of entries in `workspace.rows`.
    """
    hashes, seen, repeated = workspace.hashes, workspace.seen, workspace.repeated
    shift = 26
    while shift and 1 << 32 - shift < BITS_PER_STRING * (stop - shorter_start):
        shift -= 1
    for word in range(uint64(1 << 26 - shift)):
        seen[word] = repeated[word] = 0
    length, coefficient = int64(items.lengths[start]), _get_coefficient(position)
    for row in range(uint64(start), uint64(stop if length else start)):
        first, _, last = locate_string(items, row)
        change = -read_code_point(items.text, first + position, length, last)
        if position + 1 < length:
            change += read_code_point(items.text, first + position + 1, length, last)
        hashes[row] += change * coefficient
    for row in range(uint64(shorter_start), uint64(stop)):
        bit = int64(hashes[row]) >> shift
        word, mask = uint64(bit >> 6), 1 << (bit & 63)
        repeated[word] |= seen[word] & mask
        seen[word] |= mask
    entry_count = uint64(0)
    for first_row in range(shorter_start, stop, 64):
        mask = 0
        for index in range(select_min(stop - first_row, 64)):
            bit = int64(hashes[uint64(first_row + index)]) >> shift
            mask |= (repeated[uint64(bit >> 6)] >> (bit & 63) & 1) << index
        while mask:
            workspace.rows[entry_count] = first_row + count_trailing_zeros(mask)
            entry_count, mask = entry_count + uint64(1), mask & mask - 1
    bucket_count = 4 * int64(entry_count)
    for bucket in range(uint64(bucket_count)):
        workspace.heads[bucket] = -1
    for entry in range(entry_count):
        value = int64(hashes[uint64(workspace.rows[entry])]) * _HASH_MULTIPLIER >> 33 & 0x7FFFFFFF
        bucket = uint64(value * bucket_count >> 31)
        workspace.links[entry], workspace.heads[bucket] = workspace.heads[bucket], entry
    return int64(entry_count)
