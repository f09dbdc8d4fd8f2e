"""The tasks that run on workers: index a partition under its global ids, search it, merge results.

Each task is pure and single-threaded, so Dask may run it anywhere, repeatedly and concurrently.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nearkin.errors import InputError, NearkinError
from nearkin.index.item_encoder import ItemEncoder
from nearkin.index.state import create_segment_set
from nearkin.index.validation import Pivots
from nearkin.numerics.selection import NO_ID
from nearkin.numerics.union_find import UnionFind
from nearkin.search.collectors import KnnCollector, RadiusCollector
from nearkin.search.connected_components import DENSE_HIT_COUNT, label_components
from nearkin.search.executor import QuerySource, SearchExecutor
from nearkin.search.segment import Hits
from nearkin.search.segment_set import SegmentSet
from nearkin.search.self_neighbors import find_self_neighbors
from nearkin.sharded.serialization import PortableQueries, decode_queries, isolate_vocabulary
from nearkin.spaces import Space

# A user's distance function need not be thread-safe.
_function_lock = threading.Lock()


class PartialResult(NamedTuple):
    """The hits of a batch of queries in some shards, with queries numbered within the batch."""

    #: None if a range query exceeded its capacity.
    hits: Hits | None
    distance_count: int
    #: The number of hits of a range query; an estimate if it exceeded its capacity.
    hit_count: float = 0


class SpanningForest(NamedTuple):
    """Edges between ids, at most one for each, with the same components as all pairs found."""

    left: np.ndarray
    right: np.ndarray
    distance_count: int


@contextmanager
def offset_row_errors(first_row: int) -> Iterator[None]:
    """Make an error's `row_index` count from the first partition, where this has `first_row`."""
    try:
        yield
    except NearkinError as error:
        raise error.with_row_offset(first_row) from error.__cause__


def build_shard(
    rows: Any, encoder: ItemEncoder, first_id: int, row_count: int, pivots: Pivots, seed: int
) -> SegmentSet:
    """Index one partition, whose ids count from `first_id`."""
    with offset_row_errors(first_id):
        space = isolate_vocabulary(encoder).encode_rows(rows, "item")
    if len(space) != row_count:
        raise InputError(
            f"the partition from row {first_id} had {row_count} rows, and now reads as "
            f"{len(space)}; a partition must be the same each time that Dask computes it"
        )
    ids = first_id + np.arange(row_count)
    with _lock_distance(space):
        space.with_ids(ids).check_metric()
        return create_segment_set(space, ids, pivots, seed, 1).add_items(space, ids)


def _lock_distance(space: Space) -> AbstractContextManager[Any]:
    return _function_lock if space.is_expensive else nullcontext()


@contextmanager
def _open_executor(shard: SegmentSet) -> Iterator[SearchExecutor]:
    with _lock_distance(shard.prototype):
        yield SearchExecutor(shard, thread_count=1)


def find_nearest(
    shard: SegmentSet, queries: PortableQueries, k: int, best: PartialResult | None
) -> PartialResult:
    """Find each query's `k` nearest in `shard`, within the k-th distance of the `best` so far."""
    thresholds = _collect_nearest([best] if best else [], len(queries), k).thresholds
    source = QuerySource.from_space(decode_queries(queries, shard))
    with _open_executor(shard) as executor:
        distances, ids = executor.find_nearest(source, min(k, shard.item_count), thresholds)
    return PartialResult(_flatten_neighbors(distances, ids), sum(executor.distance_counts))


def find_shard_neighbors(shard: SegmentSet, subset: SegmentSet, k: int) -> PartialResult:
    """Find each item's `k` nearest other items in `subset`, which is all or part of `shard`."""
    with _open_executor(subset) as executor:
        distances, ids = find_self_neighbors(shard, executor, min(k, subset.item_count))
    return PartialResult(_flatten_neighbors(distances, ids), sum(executor.distance_counts))


def merge_nearest(results: list[PartialResult], query_count: int, k: int) -> PartialResult:
    """Keep each query's `k` nearest of all `results`."""
    hits = _flatten_neighbors(*_collect_nearest(results, query_count, k).get_results())
    return PartialResult(hits, sum(result.distance_count for result in results))


def _collect_nearest(results: list[PartialResult], query_count: int, k: int) -> KnnCollector:
    collector = KnnCollector(np.full(query_count, np.inf), k)
    for hits in filter(None, (result.hits for result in results)):
        collector.add_hits(*hits)
    return collector


def _flatten_neighbors(distances: np.ndarray, ids: np.ndarray) -> Hits:
    is_hit = ids != NO_ID
    return np.arange(len(ids)).repeat(is_hit.sum(axis=1)), ids[is_hit], distances[is_hit]


def find_within(
    shard: SegmentSet,
    queries: PortableQueries,
    radii: np.ndarray,
    min_ids: np.ndarray | None,
    capacity: int,
) -> PartialResult:
    """Run range queries on `shard`; beyond `capacity` hits, only estimate their number."""
    batches, hit_count = [], 0
    source = QuerySource.from_space(decode_queries(queries, shard))
    with _open_executor(shard) as executor:
        for hits in executor.iter_within(source, radii, min_ids):
            batches.append(hits)
            hit_count += len(hits[0])
            if hit_count > capacity:
                estimate = hit_count * len(queries) / (hits[0][-1] + 1)
                return PartialResult(None, sum(executor.distance_counts), estimate)
    query, ids, distances = map(np.concatenate, zip(*batches, strict=True))
    return PartialResult((query, ids, distances), sum(executor.distance_counts), hit_count)


def merge_within(results: list[PartialResult], query_count: int, capacity: int) -> PartialResult:
    """Merge and sort the hits of `results`, unless there are more than `capacity`."""
    distance_count = sum(result.distance_count for result in results)
    hit_count = sum(result.hit_count for result in results)
    if hit_count > capacity:  # This holds whenever one of the results has no hits for that reason.
        return PartialResult(None, distance_count, hit_count)
    collector = RadiusCollector(np.full(query_count, np.inf))
    for hits in filter(None, (result.hits for result in results)):
        collector.add_hits(*hits)
    return PartialResult(collector.get_results(), distance_count, hit_count)


def connect_within_shard(shard: SegmentSet, radius: float) -> SpanningForest:
    """Connect the items of `shard` that are at most `radius` apart."""
    with _open_executor(shard) as executor:
        labels = label_components(shard, executor, radius)
    return _create_forest(shard.ids, _find_component_roots(labels), executor)


def connect_across_shards(
    shard: SegmentSet, items: PortableQueries, first_id: int, radius: float
) -> SpanningForest:
    """Connect `shard` to `items`, whose ids count from `first_id` and are below its own."""
    ids = np.append(first_id + np.arange(len(items)), shard.ids)
    components, space = UnionFind(len(ids)), decode_queries(items, shard)
    source, radii = QuerySource.from_space(space), np.full(len(items), radius)
    hit_budget = DENSE_HIT_COUNT * len(ids)
    # Under a metric one duplicate is enough, since `connect_within_shard` joins it to the rest.
    max_duplicates = 1 if space.is_metric else NO_ID
    with _open_executor(shard) as executor:
        batches = executor.iter_within(source, radii, ordered=False, max_duplicates=max_duplicates)
        for query, hit_ids, _ in batches:
            components.union_pairs(query, np.searchsorted(ids, hit_ids))
            hit_budget -= len(query)
            if hit_budget < 0:  # With dense data, labelling the union beats listing the hits.
                earlier = replace(shard, segments=()).add_items(space, ids[: len(items)])
                union = replace(shard, segments=earlier.segments + shard.segments)
                labels = label_components(union, executor, radius)
                return _create_forest(ids, _find_component_roots(labels), executor)
    return _create_forest(ids, components.parents, executor)


def _find_component_roots(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_index=True)[1][labels]


def _create_forest(
    ids: np.ndarray, parents: np.ndarray, executor: SearchExecutor
) -> SpanningForest:
    has_parent = parents != np.arange(len(ids))
    return SpanningForest(ids[has_parent], ids[parents[has_parent]], sum(executor.distance_counts))
