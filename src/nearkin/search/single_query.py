"""What the single-query kernels share: the map from rows to ids, and the result buffer.

The result buffer is two arrays of equal capacity, `distances` (float64) and `ids` (int64), with
`count` entries in use. It is passed from segment to segment. Entries are appended until it is
full; from then on it is sorted by (distance, id), and a new entry displaces the last. A k-nearest
query has capacity k. A range query has `RANGE_BUFFER_CAPACITY`.

A kernel has this form::

    threshold = get_threshold(distances, count, radius)
    for each row whose lower bound is within the widened threshold:
        distance = ...  # the space's own distance function
        if distance <= threshold:
            count = push_row(id_map, row, distance, distances, ids, count)
            threshold = get_threshold(distances, count, radius)
    sort_partial_results(distances, ids, count)
    return count, distance_count
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from nearkin.runtime.jit import bind_kernel, inline_kernel

# The largest k for a result buffer. Beyond it, insertion is slower than the collectors' selection.
MAX_BUFFER_K = 256

# A range query with this many hits is repeated on the batch path, whose overhead is then small.
RANGE_BUFFER_CAPACITY = 2048

#: `search(query, radius, distances, ids, count) -> (count, distance_count)`, where `query` is what
#: `Space.parse_single_query` returned. A negative count declines the query, which then takes the
#: batch path; that path raises the error for an invalid one.
type SingleQuerySearch = Callable[[Any, float, np.ndarray, np.ndarray, int], tuple[int, int]]

_NO_IDS = np.empty(0, np.int64)


class IdMap(NamedTuple):
    """The ids of a segment's rows. A row has several if the segment holds duplicates."""

    #: int64 (item_count,): the ids row after row, ascending within a row.
    ids: np.ndarray
    #: int64 (row_count + 1,): where each row's ids start; empty if every row has one id.
    offsets: np.ndarray
    #: bool (item_count,): whether each entry of `ids` may be a result; empty if all may.
    allowed: np.ndarray


class ResultBatch(NamedTuple):
    """A result buffer for each query of a batch: `distances[q]`, `ids[q]` and `counts[q]`."""

    radii: np.ndarray  # float64 (query_count,)
    distances: np.ndarray  # float64 (query_count, k)
    ids: np.ndarray  # int64 (query_count, k)
    counts: np.ndarray  # int64 (query_count,)


def bind_search(kernel: Any, *constant_args: Any, example_query: Any) -> SingleQuerySearch:
    """Bind `kernel(*constant_args, query, radius, distances, ids, count)` to one segment.

    Every query must have the type of `example_query`: nothing checks it.
    """
    return bind_kernel(kernel, constant_args, (example_query, 0.0, np.empty(0), _NO_IDS, 0))


@inline_kernel
def get_threshold(distances: np.ndarray, count: int, radius: float) -> float:
    """Return the largest distance that can still be a result."""
    return radius if count < len(distances) else distances[count - 1]


@inline_kernel
def push_row(
    id_map: IdMap, row: int, distance: float, distances: np.ndarray, ids: np.ndarray, count: int
) -> int:
    """Add the allowed ids of `row`, whose `distance` is within the threshold; return the count."""
    start, stop = np.int64(row), np.int64(row) + 1
    if len(id_map.offsets):
        start, stop = id_map.offsets[start], id_map.offsets[stop]
    capacity = len(distances)
    for entry in range(start, stop):
        if len(id_map.allowed) and not id_map.allowed[entry]:
            continue
        item_id, last = id_map.ids[entry], np.uint64(capacity - 1)
        if count < capacity:
            distances[np.uint64(count)], ids[np.uint64(count)] = distance, item_id
            count += 1
            if count == capacity:
                _sort_results(distances, ids, count)
        elif distance < distances[last] or (distance == distances[last] and item_id < ids[last]):
            _insert_result(distances, ids, last, np.uint64(1), distance, item_id)
        else:
            break
    return count


@inline_kernel
def sort_partial_results(distances: np.ndarray, ids: np.ndarray, count: int) -> None:
    """Sort a buffer that did not fill. A full one is already sorted."""
    if count < len(distances):
        _sort_results(distances, ids, count)


@inline_kernel
def _insert_result(
    distances: np.ndarray, ids: np.ndarray, index: Any, gap: Any, distance: float, item_id: int
) -> None:
    """Overwrite entry `index`, and move the new entry down in steps of `gap` to its position."""
    while index >= gap:  # Both are unsigned, which skips the wraparound test.
        previous = index - gap
        if distances[previous] <= distance and (
            distances[previous] < distance or ids[previous] < item_id
        ):
            break
        distances[index], ids[index], index = distances[previous], ids[previous], previous
    distances[index], ids[index] = distance, item_id


@register_jitable(_nrt=False)
def _sort_results(distances: np.ndarray, ids: np.ndarray, count: int) -> None:
    """Shell sort: little code to compile, and an insertion sort for up to 16 entries."""
    gap = count // 8 | 1 if count > 16 else 1
    while gap:
        for index in range(gap, count):
            last = np.uint64(index)
            _insert_result(distances, ids, last, np.uint64(gap), distances[last], ids[last])
        gap = gap // 3 | 1 if gap > 1 else 0
