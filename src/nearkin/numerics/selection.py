"""Select and sort (key, id) pairs in place. The ids in a range differ, so no two pairs tie.

Partitioning is branchless: a branch on the data would be mispredicted half of the time.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numba.extending import register_jitable

from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import (
    allocate_stack_array,
    count_bits,
    count_trailing_zeros,
    extract_lane,
    load_vector,
    mask_less_equal,
)

# Ranges up to this length fit in registers, and are sorted there.
MAX_REGISTER_SORT = 32

#: An id above every real one.
NO_ID = int(np.iinfo(np.int64).max)


@inline_kernel
def _is_before(key: float, item_id: int, other_key: float, other_id: int) -> bool:
    return (key < other_key) | ((key == other_key) & (item_id < other_id))


@register_jitable(_nrt=False)
def _partition_range(keys: np.ndarray, ids: np.ndarray, start: int, stop: int) -> int:
    """Partition a range around a pseudo-random pivot, and return the pivot's final index."""
    last, one = np.uint64(stop - 1), np.uint64(1)  # Unsigned indices skip the wraparound test.
    fraction = ((start * 40503 + stop + np.int64(ids[last])) * 2654435761 >> 8) & 0xFFFFFF
    pivot_index = np.uint64(start + (fraction * (stop - start) >> 24))
    pivot_key, pivot_id = keys[pivot_index], ids[pivot_index]
    keys[pivot_index], ids[pivot_index] = keys[last], ids[last]
    boundary = index = np.uint64(start)
    while index < last:
        key, item_id = keys[index], ids[index]
        keys[index], ids[index] = keys[boundary], ids[boundary]
        keys[boundary], ids[boundary] = key, item_id
        boundary += np.uint64(_is_before(key, item_id, pivot_key, pivot_id))
        index += one
    keys[last], ids[last] = keys[boundary], ids[boundary]
    keys[boundary], ids[boundary] = pivot_key, pivot_id
    return np.int64(boundary)  # type: ignore[return-value]


@register_jitable(_nrt=False)
def _sort_short_range(keys: np.ndarray, ids: np.ndarray, start: int, stop: int) -> None:
    """Rank each key by counting the greater ones; insertion sort then has only ties to order."""
    if start + MAX_REGISTER_SORT <= len(keys):
        key_vector = load_vector(keys, start, MAX_REGISTER_SORT)
        id_vector = load_vector(ids, start, MAX_REGISTER_SORT)
        valid_lanes = free_ranks = (1 << (stop - start)) - 1
        for lane in range(stop - start - 1, -1, -1):
            key = extract_lane(key_vector, lane)
            rank = count_bits(valid_lanes & ~mask_less_equal(key_vector, key))
            rank += count_trailing_zeros(free_ranks >> rank)
            free_ranks ^= 1 << rank
            keys[stop - 1 - rank], ids[stop - 1 - rank] = key, extract_lane(id_vector, lane)
    for index in range(start + 1, stop):
        key, item_id = keys[index], ids[index]
        if key <= keys[index - 1]:
            while index > start and _is_before(key, item_id, keys[index - 1], ids[index - 1]):
                keys[index], ids[index] = keys[index - 1], ids[index - 1]
                index -= 1
            keys[index], ids[index] = key, item_id


class TopKBuffer(NamedTuple):
    """For each query, the `k` least (key, id) pairs pushed so far, in no order.

    Pairs accumulate until a query's slots are full, and one selection then reduces them to `k`,
    which is cheaper than a heap.
    """

    #: (query_count,): the pair that a new one must precede. Both are updated in place.
    thresholds: np.ndarray
    threshold_ids: np.ndarray
    #: (query_count * capacity,): each query's slots, of which the first `counts[query]` are used.
    keys: np.ndarray
    ids: np.ndarray
    counts: np.ndarray
    k: int
    capacity: int

    @classmethod
    def from_thresholds(cls, thresholds: np.ndarray, k: int) -> Self:
        """Return an empty buffer that accepts keys up to `thresholds`, and lowers that array."""
        query_count, capacity = len(thresholds), max(2 * k, MAX_REGISTER_SORT)
        return cls(
            thresholds,
            np.full(query_count, NO_ID),
            np.empty(query_count * capacity),
            np.empty(query_count * capacity, np.int64),
            np.zeros(query_count, np.int64),
            k,
            capacity,
        )

    def push_candidates(self, queries: np.ndarray, ids: np.ndarray, keys: np.ndarray) -> None:
        """Add the pair (`keys[i]`, `ids[i]`) to query `queries[i]`, for each i."""
        _push_candidates(self, queries, ids, keys)


@nonallocating_kernel
def _push_candidates(
    buffer: TopKBuffer, queries: np.ndarray, ids: np.ndarray, keys: np.ndarray
) -> None:
    counts, k, capacity = buffer.counts, buffer.k, buffer.capacity
    thresholds, threshold_ids = buffer.thresholds, buffer.threshold_ids
    # One step for each pair, then one for each query, to bring its threshold up to date.
    for step in range(len(queries) + len(counts)):
        if step < len(queries):
            query = np.uint64(queries[step])
            slot = np.uint64(queries[step] * capacity + counts[query])
            buffer.keys[slot], buffer.ids[slot] = keys[step], ids[step]
            counts[query] += _is_before(
                keys[step], ids[step], thresholds[query], threshold_ids[query]
            )
            needs_selection = counts[query] == capacity
        else:
            query = np.uint64(step - len(queries))
            is_unset = threshold_ids[query] == NO_ID
            needs_selection = counts[query] > k or (counts[query] == k and is_unset)
        if needs_selection:
            start: Any = np.int64(query) * capacity
            last, stop = start + k - 1, start + counts[query]
            while stop - start > MAX_REGISTER_SORT:  # Quickselect.
                pivot_index = _partition_range(buffer.keys, buffer.ids, start, stop)
                if pivot_index >= last:
                    stop = pivot_index
                if pivot_index <= last:
                    start = pivot_index + 1
            _sort_short_range(buffer.keys, buffer.ids, start, stop)
            counts[query] = k
            thresholds[query], threshold_ids[query] = buffer.keys[last], buffer.ids[last]


@nonallocating_kernel
def sort_ranges(keys: np.ndarray, ids: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> None:
    """Sort the `counts[i]` pairs from `starts[i]` by (key, id), for each i."""
    stack = allocate_stack_array(128, np.int64)
    for range_index in range(len(starts)):
        start, stop, depth = starts[range_index], starts[range_index] + counts[range_index], 0
        while True:
            index = start + 1
            while index < stop and _is_before(
                keys[index - 1], ids[index - 1], keys[index], ids[index]
            ):
                index += 1
            if index < stop and stop - start > MAX_REGISTER_SORT:
                middle = _partition_range(keys, ids, start, stop)
                if middle - start < stop - middle:  # Deferring the longer side bounds the depth.
                    stack[depth], stack[depth + 1], stop = middle + 1, stop, middle
                else:
                    stack[depth], stack[depth + 1], start = start, middle, middle + 1
                depth += 2
                continue
            if index < stop:
                _sort_short_range(keys, ids, start, stop)
            if depth == 0:
                break
            depth -= 2
            start, stop = stack[depth], stack[depth + 1]


def create_key_heaps(query_count: int, k: int) -> np.ndarray:
    """Return a max-heap of `k` float32 keys for each query, for `push_keys`."""
    return np.full((query_count, k), np.inf, np.float32)


@nonallocating_kernel
def push_keys(heaps: np.ndarray, queries: np.ndarray, keys: np.ndarray) -> None:
    """Keep each query's least keys, so that `heaps[query, 0]` is its k-th least or infinity."""
    k, one = np.uint64(heaps.shape[1]), np.uint64(1)
    for index in range(len(keys)):
        query, key = np.uint64(queries[index]), keys[index]
        if key < heaps[query, 0]:
            parent, child = np.uint64(0), one
            while child < k:
                sibling = min(child + one, k - one)
                child += np.uint64(heaps[query, sibling] > heaps[query, child])
                if heaps[query, child] <= key:
                    break
                heaps[query, parent] = heaps[query, child]
                parent, child = child, child + child + one
            heaps[query, parent] = key
