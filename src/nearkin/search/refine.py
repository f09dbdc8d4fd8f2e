"""The refinement loop: compute the true distances of a filter's candidates, and collect them.

It is exact because only a lower bound excludes a row, and only against a threshold that true
distances have already justified. Candidates are refined in waves, lowest bound first, so that early
distances exclude later candidates.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import ClassVar, NamedTuple

import numpy as np

from nearkin.numerics.selection import create_key_heaps, push_keys
from nearkin.runtime.jit import nonallocating_kernel
from nearkin.runtime.threads import limit_blas_threads
from nearkin.search.collectors import Collector
from nearkin.search.filters.base import CandidateBatch, Candidates, SearchParameters
from nearkin.search.filters.registry import MAX_UNFILTERED_FUNCTION_ITEMS, MAX_UNFILTERED_ITEMS
from nearkin.search.segment import Hits, Segment
from nearkin.spaces import Space
from nearkin.spaces.callable_metric import CallableSpace

# Fewer queries than this are not worth a thread, nor the cost of limiting BLAS to one.
MIN_BATCH_SIZE = 32

# For a function, each wave adds this fraction to what a query has refined so far. A smaller value
# wastes fewer calls after the last one needed, and ranks the candidates more often.
FUNCTION_WAVE_GROWTH = 0.125

# Distances between items that one search caches for a function, at 100 bytes each.
MAX_CACHED_DISTANCES = 2**23

_ALL_ALLOWED = np.empty(0, np.bool_)


class BatchRefinement:
    """The strategy for compiled distances: at most two waves, on any number of threads."""

    is_thread_safe: ClassVar[bool] = True
    #: A segment of up to this many items is scanned.
    max_unfiltered_items: ClassVar[int] = MAX_UNFILTERED_ITEMS
    #: Indexing an item costs about as much as skipping this many masked ones.
    build_cost: ClassVar[float] = 1000
    #: Ranking a batch of candidates costs about as much as refining this many.
    ranking_cost: ClassVar[int] = 96

    def search_segments(
        self, segments: Sequence[Segment], queries: Space, collector: Collector
    ) -> int:
        """Give `collector` each query's results, and return the number of distances computed."""
        with limit_blas_threads() if len(queries) >= MIN_BATCH_SIZE else nullcontext():
            return sum(self._search_segment(segment, queries, collector) for segment in segments)

    def _search_segment(self, segment: Segment, queries: Space, collector: Collector) -> int:
        first_rows = segment.find_first_rows(collector.min_ids)
        parameters = SearchParameters(segment.id_map, collector.k, segment.allowed_rows, first_rows)
        row_filter = segment.filter
        batches = row_filter.iter_candidates(
            segment.space, queries, collector.thresholds, parameters
        )
        refined_count = self._refine_batches(batches, segment, queries, collector)
        return refined_count + row_filter.distances_per_query * len(queries)

    def _refine_batches(
        self,
        batches: Iterable[CandidateBatch],
        segment: Segment,
        queries: Space,
        collector: Collector,
    ) -> int:
        """Refine and collect candidates, and return the number of distances computed."""
        distance_count = 0
        for batch in batches:
            distance_count += batch.distance_count
            if batch.distances is not None:
                _collect_rows(_drop_masked_rows(batch, segment), segment, collector)
                continue
            for query_rows, rows in self._iter_waves(batch, segment, collector):
                distances = queries.compute_pair_distances(
                    query_rows, segment.space, rows, collector.thresholds
                )
                if batch.verify_distances is not None:
                    batch.verify_distances(query_rows, rows, distances)
                _collect_rows((query_rows, rows, distances), segment, collector)
                distance_count += len(distances)
        return distance_count

    def _iter_waves(
        self, batch: CandidateBatch, segment: Segment, collector: Collector
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield (queries, rows) to refine, dropping those that the latest thresholds exclude."""
        pending = batch.candidates
        allowed_rows = _ALL_ALLOWED if segment.allowed_rows is None else segment.allowed_rows
        rules = _IdRules(
            allowed_rows,
            segment.first_ids,
            segment.last_ids,
            collector.threshold_ids,
            collector.min_ids,
        )
        for wave_size in self._iter_wave_sizes(segment, collector.k):
            count = len(pending.queries)
            if count == 0:
                return
            cutoffs = thresholds = batch.widen_thresholds(collector.thresholds)
            if wave_size is not None and count > max(wave_size, self.ranking_cost):
                cutoffs = _find_wave_cutoffs(pending, allowed_rows, wave_size, len(thresholds))
            wave = np.empty(count, np.int64), np.empty(count, np.int64)
            wave_count, pending_count = _split_wave(pending, cutoffs, thresholds, rules, wave)
            pending = pending.take_first(pending_count)
            if wave_count:
                yield wave[0][:wave_count], wave[1][:wave_count]

    def _iter_wave_sizes(self, segment: Segment, k: int | None) -> Iterator[int | None]:
        """Yield the number of candidates for each query in each wave; None for all the rest."""
        # Collecting a row costs O(duplicate_count), so refine the best k first even if it is cheap.
        if k is not None and (segment.has_duplicates or not segment.space.is_cheap):
            yield k
        yield None


class FunctionRefinement(BatchRefinement):
    """The strategy for a Python function, whose every call is worth avoiding.

    Candidates are refined best first in small waves, and no pair is computed twice.
    """

    is_thread_safe = False
    max_unfiltered_items = MAX_UNFILTERED_FUNCTION_ITEMS
    build_cost = np.inf
    ranking_cost = 0

    def __init__(self) -> None:
        self.cache: dict[int, float] = {}

    def search_segments(
        self, segments: Sequence[Segment], queries: Space, collector: Collector
    ) -> int:
        assert isinstance(queries, CallableSpace)
        if not queries.is_metric:  # A scan computes each ordered pair once, and needs no cache.
            return sum(self._search_segment(segment, queries, collector) for segment in segments)
        if queries.role != "item" or len(self.cache) > MAX_CACHED_DISTANCES:
            self.cache = {}
        cached_count = len(self.cache)
        for segment in segments:
            self._search_segment(segment, queries.with_cache(self.cache), collector)
        return len(self.cache) - cached_count

    def _iter_wave_sizes(self, segment: Segment, k: int | None) -> Iterator[int | None]:
        if k is None or not segment.space.is_metric:
            yield None
            return
        wave_size = refined_count = k
        while True:
            yield wave_size
            wave_size = max(int(refined_count * FUNCTION_WAVE_GROWTH), 1)
            refined_count += wave_size


def get_refinement_type(space: Space) -> type[BatchRefinement]:
    return FunctionRefinement if isinstance(space, CallableSpace) else BatchRefinement


def _drop_masked_rows(batch: CandidateBatch, segment: Segment) -> Hits:
    (queries, rows, _), distances = batch.candidates, batch.distances
    assert distances is not None
    kept = slice(None) if segment.allowed_rows is None else segment.allowed_rows[rows]
    return queries[kept].astype(np.int64), rows[kept].astype(np.int64), distances[kept]


def _collect_rows(row_hits: Hits, segment: Segment, collector: Collector) -> None:
    for hits in segment.iter_hits(row_hits, collector.thresholds, collector.max_duplicates):
        collector.add_hits(*hits)


def _find_wave_cutoffs(
    pending: Candidates, allowed_rows: np.ndarray, wave_size: int, query_count: int
) -> np.ndarray:
    """Return each query's `wave_size`-th lowest bound; infinity if it has fewer candidates."""
    kept = allowed_rows[pending.rows] if len(allowed_rows) else slice(None)
    heaps = create_key_heaps(query_count, wave_size)
    push_keys(heaps, pending.queries[kept], pending.lower_bounds[kept])
    return heaps[:, 0].astype(np.float64)


class _IdRules(NamedTuple):
    """What excludes a candidate other than its bound; see `Segment` and `Collector`."""

    allowed_rows: np.ndarray
    first_ids: np.ndarray
    last_ids: np.ndarray
    threshold_ids: np.ndarray
    min_ids: np.ndarray


@nonallocating_kernel
def _split_wave(
    pending: Candidates,
    cutoffs: np.ndarray,
    thresholds: np.ndarray,
    rules: _IdRules,
    wave: tuple[np.ndarray, np.ndarray],
) -> tuple[int, int]:
    """Move candidates up to their cutoff to `wave`, and compact the rest; return both counts."""
    (queries, rows, bounds), (wave_queries, wave_rows) = pending, wave
    wave_count = pending_count = 0
    for candidate in range(len(queries)):
        query, row = np.uint64(queries[candidate]), np.uint64(rows[candidate])
        bound = bounds[candidate]
        is_viable = bound <= thresholds[query]
        if bound == thresholds[query]:  # At best a tie, which only a lower id can win.
            is_viable = rules.first_ids[row] <= rules.threshold_ids[query]
        if len(rules.allowed_rows):
            is_viable &= rules.allowed_rows[row]
        if len(rules.min_ids):
            is_viable &= rules.last_ids[row] > rules.min_ids[query]
        is_in_wave = bound <= cutoffs[query]
        wave_queries[wave_count], wave_rows[wave_count] = query, row
        wave_count += is_viable & is_in_wave
        queries[pending_count], rows[pending_count], bounds[pending_count] = query, row, bound
        pending_count += is_viable & (not is_in_wave)
    return wave_count, pending_count
