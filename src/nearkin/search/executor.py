"""Run a search's queries through the refinement loop in batches, on threads, in bounded memory."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from nearkin.numerics.selection import NO_ID
from nearkin.runtime.progress import track_progress
from nearkin.runtime.threads import map_in_threads
from nearkin.search.collectors import (
    CapacityExceededError,
    Collector,
    KnnCollector,
    RadiusCollector,
    pad_results,
)
from nearkin.search.refine import MIN_BATCH_SIZE, get_refinement_type
from nearkin.search.segment import Hits, Segment
from nearkin.search.segment_set import SegmentSet
from nearkin.search.single_query import MAX_BUFFER_K, ResultBatch
from nearkin.spaces import Space

# Results that one batch may hold; a batch with more is split.
MAX_BATCH_RESULTS = 2**21


class QuerySource(NamedTuple):
    """Queries that are fetched a batch at a time, so that a self-join never copies all items."""

    size: int
    take_rows: Callable[[np.ndarray], Space]
    #: All of the queries, if they are already in one space.
    space: Space | None = None

    @classmethod
    def from_space(cls, space: Space) -> Self:
        return cls(len(space), space.take_rows if len(space) > 1 else lambda _: space, space)


class SearchExecutor:
    """One search of a segment set, which counts the distances that it computes."""

    def __init__(self, segment_set: SegmentSet, thread_count: int) -> None:
        self.segments = segment_set.segments
        self.refinement = get_refinement_type(segment_set.prototype)()
        self.thread_count = thread_count if self.refinement.is_thread_safe else 1
        #: One entry for each batch: appending is atomic, where adding to a total is not.
        self.distance_counts: list[int] = []

    def with_segments(self, segment_set: SegmentSet) -> Self:
        """Return an executor for other segments, with the same counts and distance cache."""
        executor = copy(self)
        executor.segments = segment_set.segments
        return executor

    def find_nearest(
        self, queries: QuerySource, k: int, radii: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the (query_count, k) distances and ids of the nearest items within `radii`.

        A row with fewer results is padded with infinity and `NO_ID`.
        """

        def search_batch(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            return rows, *self._find_batch_nearest(queries.take_rows(rows), k, radii[rows])

        if k and queries.size == 1:  # The overhead of batching would dominate.
            return search_batch(np.zeros(1, np.int64))[1:]
        distances, ids = np.empty((queries.size, k)), np.empty((queries.size, k), np.int64)
        if k:
            size = min(self._compute_batch_size(queries.size), max(MAX_BATCH_RESULTS // 4 // k, 1))
            order = self.segments[0].filter.order_queries(queries.space) if queries.space else None
            order = np.arange(queries.size) if order is None else order
            with track_progress("Searching", queries.size) as advance_progress:
                for rows, *results in self._map_batches(search_batch, order, size):
                    distances[rows], ids[rows] = results
                    advance_progress(len(rows))
        return distances, ids

    def iter_within(
        self,
        queries: QuerySource,
        radii: np.ndarray,
        min_ids: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        *,
        ordered: bool = True,
        max_duplicates: int = NO_ID,
    ) -> Iterator[Hits]:
        """Yield the hits of all queries, or of those at `rows`, in batches.

        A query finds only ids above its entry of `min_ids`, and at most `max_duplicates` of one
        item. Each batch is sorted if `ordered`.
        """

        def search_batch(rows: np.ndarray) -> tuple[np.ndarray, Hits | None]:
            capacity = MAX_BATCH_RESULTS if len(rows) > 1 else NO_ID
            batch_min_ids = None if min_ids is None else min_ids[rows]
            collector = RadiusCollector(radii[rows], batch_min_ids, capacity, max_duplicates)
            try:
                self._refine_segments(self.segments, queries.take_rows(rows), collector)
            except CapacityExceededError:
                return rows, None
            hits = collector.get_results() if ordered else collector.get_unsorted_results()
            return rows, (rows[hits[0]], hits[1], hits[2])

        def iter_batches(rows: np.ndarray, batch_size: int) -> Iterator[Hits]:
            for batch_rows, hits in self._map_batches(search_batch, rows, batch_size):
                if hits is None:
                    yield from iter_batches(batch_rows, max(len(batch_rows) // 16, 1))
                else:
                    advance_progress(len(batch_rows))
                    yield hits

        rows = np.arange(queries.size) if rows is None else rows
        with track_progress("Searching", len(rows)) as advance_progress:
            yield from iter_batches(rows, self._compute_batch_size(len(rows)))

    def _compute_batch_size(self, query_count: int) -> int:
        """Return a size that gives every thread the same number of batches."""
        max_size = min((s.filter.batch_size for s in self.segments), default=MAX_BATCH_RESULTS)
        batch_count = -(-query_count // (max_size * self.thread_count)) * self.thread_count
        return max(-(-query_count // max(batch_count, 1)), min(MIN_BATCH_SIZE, max_size))

    def _map_batches[Result](
        self, search_batch: Callable[[np.ndarray], Result], rows: np.ndarray, batch_size: int
    ) -> Iterator[Result]:
        batches = (rows[start : start + batch_size] for start in range(0, len(rows), batch_size))
        thread_count = self.thread_count if len(rows) > batch_size else 1
        return map_in_threads(search_batch, batches, thread_count)

    def _find_batch_nearest(
        self, queries: Space, k: int, radii: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Use each filter's compiled loop if it has one, and refine candidates for the rest."""
        shape = len(queries), k if k <= MAX_BUFFER_K else 0
        counts = np.zeros(len(queries), np.int64)
        results = ResultBatch(radii, np.empty(shape), np.empty(shape, np.int64), counts)
        remaining = [s for s in self.segments if not self._search_compiled(s, queries, results)]
        if not remaining and k <= MAX_BUFFER_K:
            pad_results(results.distances, results.ids, counts)
            return results.distances, results.ids
        collector = KnnCollector(radii, k)
        if len(remaining) < len(self.segments):
            is_used = np.arange(k) < counts[:, None]
            hit_queries = np.arange(len(queries)).repeat(counts)
            collector.add_hits(hit_queries, results.ids[is_used], results.distances[is_used])
        self._refine_segments(remaining, queries, collector)
        return collector.get_results()

    def _search_compiled(self, segment: Segment, queries: Space, results: ResultBatch) -> bool:
        """Add the segment's neighbours to `results`; return whether its filter could."""
        if not results.ids.size:
            return False
        count = segment.filter.find_nearest(segment.space, segment.id_map, queries, results)
        self.distance_counts.append(count or 0)
        return count is not None

    def _refine_segments(
        self, segments: Sequence[Segment], queries: Space, collector: Collector
    ) -> None:
        self.distance_counts.append(self.refinement.search_segments(segments, queries, collector))
