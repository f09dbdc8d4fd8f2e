"""`ShardedIndex`: the searches of an `Index`, over partitions that stay on Dask's workers."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from distributed import Client, Future
from numpy.typing import ArrayLike

from nearkin.errors import InputError, InputTypeError, UnknownIdError
from nearkin.features.preprocessing import Preprocessor
from nearkin.index.index import Metric
from nearkin.index.item_encoder import ItemEncoder, Rows
from nearkin.index.results import (
    EMPTY_SUMMARY,
    Nearest,
    Pairs,
    SearchSummary,
    Stats,
    Within,
    compute_stats,
)
from nearkin.index.validation import (
    clip_neighbor_count,
    resolve_subset_ids,
    validate_pivots,
    validate_radii,
    validate_radius,
)
from nearkin.index.violations import ViolationLatch
from nearkin.numerics.union_find import UnionFind
from nearkin.runtime.progress import track_progress
from nearkin.search.limits import concatenate_hits
from nearkin.search.segment import Hits
from nearkin.search.segment_set import SegmentSet
from nearkin.sharded import worker
from nearkin.sharded.partitions import (
    HEAD_ROW_COUNT,
    count_rows,
    fit_encoder,
    send_value,
    submit_partitions,
    take_head,
)
from nearkin.sharded.placement import balance_partitions, get_placement, interleave_shards
from nearkin.sharded.scheduler import MAX_BATCH_QUERIES, RangeBatch, SearchScheduler
from nearkin.sharded.serialization import PortableQueries, encode_queries, export_items
from nearkin.validation import validate_count

_CLIENT_HINT = (
    "connect to one with `client = dask.distributed.Client(ADDRESS)`, or start one on this "
    'machine with `client = dask.distributed.Client(host="127.0.0.1", dashboard_address=None)`'
)


class ShardedIndex:
    """An exact index distributed over a Dask cluster. Results equal those of one `Index`.

    The search methods take the parameters, and return the results, of those of `Index`.

    Parameters
    ----------
    partitions : Dask array, frame or bag, or list of batches
        Each partition becomes a shard. A batch is in memory, delayed or a future. Ids count rows
        through the partitions, in order.
    metric : str, callable or Distance, default="euclidean"
        As for `Index`.
    client : distributed.Client, optional
        The default is the current client. No cluster is ever started.
    p : float, default=2
    packed : bool, default=False
        As for `Index`.
    pivots : "auto" or int, optional
        As for `Index`, for each shard. For a function, this declares that it is a metric.
    seed : int, default=0
        As for `Index`.
    """

    def __init__(
        self,
        partitions: Any,
        metric: Metric = "euclidean",
        *,
        client: Client | None = None,
        p: float | None = None,
        packed: bool = False,
        pivots: Literal["auto", False] | int | None = None,
        seed: int = 0,
    ) -> None:
        self.client = _resolve_client(client)
        self._last_summary = EMPTY_SUMMARY
        self._latch = ViolationLatch()
        setting = validate_pivots(pivots)
        if isinstance(setting, np.ndarray):
            raise InputTypeError(
                'each shard has its own pivots, so pivots must be "auto" or a count'
            )
        seed = validate_count(seed, "seed", minimum=0)
        submit = SearchScheduler(self.client, {}, self._latch).submit_task
        parts = submit_partitions(partitions, self.client)
        row_counts = self.client.gather([submit(count_rows, part) for part in parts])
        starts = np.cumsum([0, *row_counts]).tolist()
        nonempty = np.flatnonzero(row_counts).tolist()

        remote_metric = send_value(metric, self.client)
        head_indices = [i for i in nonempty if starts[i] < HEAD_ROW_COUNT] or [0]
        heads = [submit(take_head, parts[i], remote_metric) for i in head_indices]
        encoder = submit(
            fit_encoder, heads, remote_metric, p, packed, setting is not None, starts[-1]
        )
        self._encoder: ItemEncoder = encoder.result()

        placement = balance_partitions(self.client, {parts[i]: row_counts[i] for i in nonempty})
        submit = SearchScheduler(self.client, placement, self._latch).submit_task
        self._shards = [
            submit(worker.build_shard, parts[i], encoder, starts[i], row_counts[i], setting, seed)
            for i in nonempty
        ]
        #: The first id of each shard, and then the number of items.
        self._starts = np.array([*(starts[i] for i in nonempty), starts[-1]])
        del parts, placement, submit  # Dask then frees each partition once its shard is built.
        with track_progress("Indexing", len(self._shards)) as advance:
            for shard in self._shards:
                if (error := shard.exception()) is not None:  # Waits, and transfers nothing.
                    raise error
                advance(1)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __repr__(self) -> str:
        metric = self.preprocessor.distance or self.metric
        return f"ShardedIndex({len(self):,} items, {len(self._shards):,} shards, {metric=})"

    @property
    def ids(self) -> np.ndarray:
        """The ids of the items: their rows, counted through all the partitions."""
        return np.arange(len(self))

    @property
    def metric(self) -> str:
        """The name of the metric, or "function"."""
        return self._encoder.metric_name

    @property
    def metric_parameters(self) -> dict[str, Any]:
        """The `p` or `packed` argument, if the metric has one."""
        return dict(self._encoder.metric_parameters)

    @property
    def preprocessor(self) -> Preprocessor:
        """The conversion from raw rows to the items that the metric compares."""
        return self._encoder.preprocessor

    @property
    def _is_metric(self) -> bool:
        prototype = self._encoder.prototype
        return prototype is None or prototype.is_metric

    @property
    def stats(self) -> Stats:
        """The statistics of the latest search on any thread. Each result has its own `stats`."""
        return compute_stats(self._last_summary)

    def nearest(
        self, queries: Rows | None = None, k: int = 10, *, among: ArrayLike | None = None
    ) -> Nearest:
        """Find the `k` nearest items of each query; with no queries, of each item."""
        k = validate_count(k, "k")
        encoded = None if queries is None else encode_queries(self._encoder, queries)
        return self._find_nearest(encoded, k, among)

    def nearest_within(
        self, queries: Rows, k: int, radius: ArrayLike, *, among: ArrayLike | None = None
    ) -> Within:
        """Find the `k` nearest items of each query, omitting those beyond `radius`."""
        k, encoded = validate_count(k, "k"), encode_queries(self._encoder, queries)
        radii = validate_radii(radius, len(encoded), self._is_metric)
        nearest = self._find_nearest(encoded, k, among)
        is_hit = nearest.distances <= radii[:, None]
        result = Within(is_hit.nonzero()[0], nearest.ids[is_hit], nearest.distances[is_hit])
        return result.with_summary(nearest._summary)

    def within(self, queries: Rows, radius: ArrayLike, *, among: ArrayLike | None = None) -> Within:
        """Find every item at most `radius` from each query."""
        encoded, scheduler = encode_queries(self._encoder, queries), self._create_scheduler()
        radii = validate_radii(radius, len(encoded), self._is_metric)
        shards, item_count = self._select_subset(scheduler, among, len(encoded))
        iter_hits = partial(_iter_within, scheduler, shards if item_count else [], encoded, radii)
        result = Within(*concatenate_hits(iter_hits, len(encoded), "within_batches"))
        return result.with_summary(self._summarize_search(scheduler, len(encoded), item_count))

    def within_batches(
        self, queries: Rows, radius: ArrayLike, *, among: ArrayLike | None = None
    ) -> Iterator[Within]:
        """Yield the result of `within` for consecutive ranges of the queries, in bounded memory."""
        encoded, scheduler = encode_queries(self._encoder, queries), self._create_scheduler()
        radii = validate_radii(radius, len(encoded), self._is_metric)
        shards, item_count = self._select_subset(scheduler, among, len(encoded))
        summarize = partial(self._summarize_search, scheduler, len(encoded), item_count)
        for hits in _iter_within(scheduler, shards if item_count else [], encoded, radii):
            yield Within(*hits).with_summary(summarize())
        summarize()

    def pairs(self, radius: float) -> Pairs:
        """Find every pair of items at most `radius` apart, once."""
        scheduler = self._create_scheduler()
        iter_hits = partial(self._iter_pairs, scheduler, validate_radius(radius, self._is_metric))
        result = Pairs(*concatenate_hits(iter_hits, len(self), "pair_batches"))
        return result.with_summary(self._summarize_join(scheduler))

    def pair_batches(self, radius: float) -> Iterator[Pairs]:
        """Yield the result of `pairs` for consecutive ranges of the items, in bounded memory."""
        scheduler = self._create_scheduler()
        for hits in self._iter_pairs(scheduler, validate_radius(radius, self._is_metric)):
            yield Pairs(*hits).with_summary(self._summarize_join(scheduler))
        self._summarize_join(scheduler)

    def groups(self, radius: float) -> np.ndarray:
        """Label the connected components of `pairs(radius)`, without listing the pairs."""
        radius, scheduler = validate_radius(radius, self._is_metric), self._create_scheduler()
        submit, shards = scheduler.submit_task, self._shards

        def iter_tasks() -> Iterator[tuple[None, Future]]:
            for index, shard in enumerate(shards):
                yield None, submit(worker.connect_within_shard, shard, radius)
                arguments = submit(export_items, shard), self._starts[index], radius
                for later_shard in shards[index + 1 :]:
                    yield None, submit(worker.connect_across_shards, later_shard, *arguments)

        components = UnionFind(len(self))
        with track_progress("Searching", len(shards) * (len(shards) + 1) // 2) as advance:
            for _, forest in scheduler.iter_results(iter_tasks()):
                components.union_pairs(forest.left, forest.right)
                advance(1)
        self._summarize_join(scheduler)
        return components.compute_labels()

    def _find_nearest(
        self, queries: PortableQueries | None, k: int, among: ArrayLike | None
    ) -> Nearest:
        scheduler = self._create_scheduler()
        query_count = len(self) if queries is None else len(queries)
        shards, item_count = self._select_subset(scheduler, among, query_count)
        k = clip_neighbor_count(k, query_count, item_count, queries is None)

        def iter_item_tasks() -> Iterator[tuple[np.ndarray, Future]]:
            for index, (start, stop) in enumerate(pairwise(self._starts)):
                shard, (subset, *others) = self._shards[index], _rotate_list(shards, index)
                best = scheduler.submit_task(worker.find_shard_neighbors, shard, subset, k)
                items, rows = scheduler.submit_task(export_items, shard), np.arange(start, stop)
                yield rows, scheduler.submit_nearest(items, len(rows), k, others, best)

        def iter_query_tasks(queries: PortableQueries) -> Iterator[tuple[np.ndarray, Future]]:
            # Batches start on different workers, so that none idles until thresholds arrive.
            interleaved = interleave_shards(shards, scheduler.placement)
            batches = scheduler.split_queries(queries, np.arange(query_count), k)
            for index, rows in enumerate(batches):
                order = _rotate_list(interleaved, index % len(interleaved))
                batch = scheduler.send_queries(queries, rows)
                yield rows, scheduler.submit_nearest(batch, len(rows), k, order)

        distances, ids = np.empty((query_count, k)), np.empty((query_count, k), np.int64)
        tasks = iter_item_tasks() if queries is None else iter_query_tasks(queries)
        with track_progress("Searching", query_count) as advance:
            for rows, (hits, *_) in scheduler.iter_results(tasks if k else ()):
                ids[rows], distances[rows] = hits[1].reshape(-1, k), hits[2].reshape(-1, k)
                advance(len(rows))
        summary = self._summarize_search(scheduler, query_count, item_count)
        return Nearest(distances, ids).with_summary(summary)

    def _iter_pairs(
        self, scheduler: SearchScheduler, radius: float, rows: np.ndarray | None = None
    ) -> Iterator[Hits]:
        def iter_batches() -> Iterator[RangeBatch]:
            for index, (start, stop) in enumerate(pairwise(self._starts)):
                ids = np.arange(start, stop) if rows is None else self._split_by_shard(rows)[index]
                fetch = partial(scheduler.submit_task, export_items, self._shards[index])
                for offset in range(0, len(ids), MAX_BATCH_QUERIES):
                    batch_ids = ids[offset : offset + MAX_BATCH_QUERIES]
                    yield RangeBatch(batch_ids, fetch, self._shards[index:])

        batches = scheduler.iter_within(
            iter_batches(), lambda ids: np.full(len(ids), radius), is_self_join=True
        )
        return _track_batches(batches, len(self) if rows is None else len(rows))

    def _select_subset(
        self, scheduler: SearchScheduler, among: ArrayLike | None, query_count: int
    ) -> tuple[list[Future], int]:
        """Return each shard restricted to `among`, and the number of items in them all."""
        if among is None:
            return self._shards, len(self)
        ids = np.unique(resolve_subset_ids(among, range(len(self)), len(self)))
        if len(unknown_ids := ids[(ids < 0) | (ids >= len(self))]):
            raise UnknownIdError(
                f"id {unknown_ids[0]} is out of range: there are {len(self)} items"
            )
        subsets = [
            scheduler.submit_task(SegmentSet.select_ids, shard, shard_ids, query_count)
            for shard, shard_ids in zip(self._shards, self._split_by_shard(ids), strict=False)
        ]
        return subsets, len(ids)

    def _create_scheduler(self) -> SearchScheduler:
        return SearchScheduler(self.client, get_placement(self.client, self._shards), self._latch)

    def _split_by_shard(self, ids: np.ndarray) -> list[np.ndarray]:
        return np.split(ids, np.searchsorted(ids, self._starts[1:-1]))

    def _summarize_search(
        self, scheduler: SearchScheduler, query_count: int, item_count: int
    ) -> SearchSummary:
        counts = scheduler.distance_count, query_count * item_count
        self._last_summary = summary = (query_count, len(self), *counts)
        return summary

    def _summarize_join(self, scheduler: SearchScheduler) -> SearchSummary:
        counts = scheduler.distance_count, len(self) * (len(self) - 1) // 2
        self._last_summary = summary = (len(self), len(self), *counts)
        return summary


def _resolve_client(client: Client | None) -> Client:
    if client is None:
        try:
            return Client.current()
        except ValueError:
            raise InputError(f"ShardedIndex needs a Dask cluster: {_CLIENT_HINT}") from None
    if not isinstance(client, Client):
        raise InputTypeError(f"client must be a cluster's Client, not {client!r}: {_CLIENT_HINT}")
    return client


def _rotate_list(shards: list[Future], start: int) -> list[Future]:
    return shards[start:] + shards[:start]


def _iter_within(
    scheduler: SearchScheduler,
    shards: list[Future],
    queries: PortableQueries,
    radii: np.ndarray,
    rows: np.ndarray | None = None,
) -> Iterator[Hits]:
    rows = np.arange(len(queries)) if rows is None else rows
    fetch = partial(scheduler.send_queries, queries)
    parts = scheduler.split_queries(queries, rows) if shards else []
    batches = (RangeBatch(part, fetch, shards) for part in parts)
    return _track_batches(scheduler.iter_within(batches, radii.take, is_self_join=False), len(rows))


def _track_batches(batches: Iterable[tuple[int, Hits]], query_count: int) -> Iterator[Hits]:
    with track_progress("Searching", query_count) as advance:
        for batch_size, hits in batches:
            advance(batch_size)
            yield hits
