"""Find each item's nearest other items. The duplicates of an item share one query."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from nearkin.search.executor import QuerySource, SearchExecutor
from nearkin.search.segment_set import SegmentSet
from nearkin.spaces import Space
from nearkin.spaces.validation import split_rows


def find_self_neighbors(
    segment_set: SegmentSet, executor: SearchExecutor, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `k` nearest others of each item, from its `k + 1` nearest of all."""
    shape = segment_set.item_count, k
    distances, ids = np.empty(shape), np.empty(shape, np.int64)
    for items, queries, query_rows in iter_distinct_queries(segment_set) if k else ():
        radii = np.full(queries.size, np.inf)
        found_distances, found_ids = executor.find_nearest(queries, k + 1, radii)
        for chunk in split_rows(len(query_rows), k):
            chunk_ids = found_ids.take(query_rows[chunk], axis=0)
            chunk_distances = found_distances.take(query_rows[chunk], axis=0)
            is_other = chunk_ids != segment_set.ids[items][chunk, None]
            # Behind k duplicates with lower ids, or outside `among`, an item does not find itself.
            is_other[:, -1] &= ~is_other.all(axis=1)
            ids[items][chunk] = chunk_ids[is_other].reshape(-1, k)
            distances[items][chunk] = chunk_distances[is_other].reshape(-1, k)
    return distances, ids


def iter_distinct_queries(
    segment_set: SegmentSet,
) -> Iterator[tuple[slice, QuerySource, np.ndarray]]:
    """Yield each segment's range of `ids`, its distinct items as queries, and each id's query.

    The queries are in row order, so that consecutive ones read the same memory.
    """
    start = 0
    for segment in segment_set.segments:
        rows, query_rows = np.arange(len(segment.space)), segment.allowed_items[1]
        if (is_allowed := segment.allowed_rows) is not None:
            rows, query_rows = rows[is_allowed], (is_allowed.cumsum() - 1)[query_rows]
        queries = QuerySource(len(rows), partial(_take_queries, segment.space, rows))
        yield slice(start, start + len(query_rows)), queries, query_rows
        start += len(query_rows)


def _take_queries(space: Space, rows: np.ndarray, query_rows: np.ndarray) -> Space:
    return space.take_rows(rows[query_rows])
