"""Schedule the tasks of one search across the shards, and stream their results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, Future

from nearkin.index.violations import ViolationLatch
from nearkin.numerics.selection import NO_ID
from nearkin.search.executor import MAX_BATCH_RESULTS
from nearkin.search.refine import MIN_BATCH_SIZE
from nearkin.search.segment import Hits
from nearkin.sharded import worker
from nearkin.sharded.partitions import send_value
from nearkin.sharded.placement import Placement
from nearkin.sharded.serialization import PortableQueries, estimate_size

# Larger batches make fewer tasks, but balance the load less evenly. Dask warns about a task of
# more than 10 MB.
MAX_BATCH_QUERIES = 2**14
MAX_BATCH_BYTES = 2**22

# Results that one task merges. More make a shallower tree, and need more of a worker's memory.
MERGE_FAN_IN = 8


class RangeBatch(NamedTuple):
    """A batch of range queries."""

    #: The numbers of the queries; in a self-join, the ids of the items.
    rows: np.ndarray
    #: Returns a future of the queries with the given numbers.
    fetch_queries: Callable[[np.ndarray], Future]
    shards: Sequence[Future]


class SearchScheduler:
    """Submits the tasks of one search, and counts the distances that they compute."""

    def __init__(self, client: Client, placement: Placement, latch: ViolationLatch) -> None:
        self.client, self.placement, self.latch = client, placement, latch
        self.thread_count = max(sum(client.nthreads().values()), 1)
        self.distance_count = 0

    def submit_task(self, task: Callable[..., Any], *arguments: Any) -> Future:
        """Submit a task, preferably to the worker that `placement` gives its first argument."""
        workers = self.placement.get(arguments[0]) if isinstance(arguments[0], Future) else None
        options = {"workers": workers, "allow_other_workers": True} if workers else {}
        return self.client.submit(task, *arguments, pure=False, **options)

    def iter_results[Key](self, tasks: Iterable[tuple[Key, Future]]) -> Iterator[tuple[Key, Any]]:
        """Yield each task's result in order, submitting only enough to keep the workers busy."""
        pending: deque[tuple[Key, Future]] = deque()

        def pop_result() -> tuple[Key, Any]:
            key, future = pending.popleft()
            result = future.result()
            self.distance_count += result.distance_count
            return key, result

        with self.latch.guard_search():
            for task in tasks:
                pending.append(task)
                if len(pending) > 2 * self.thread_count:
                    yield pop_result()
            while pending:
                yield pop_result()

    def split_queries(
        self, queries: PortableQueries, rows: np.ndarray, k: int = 1
    ) -> list[np.ndarray]:
        """Split `rows` into equal batches, the same number for each worker thread."""
        if not len(rows):
            return []
        overhead = estimate_size(queries.take_rows(rows[:0]))  # Such as a distance function.
        query_bytes = max((estimate_size(queries) - overhead) / len(queries), 1)
        limits = MAX_BATCH_QUERIES, int(MAX_BATCH_BYTES / query_bytes), MAX_BATCH_RESULTS // k
        min_count = -(-len(rows) // max(min(limits), 1))
        even_count = -(-min_count // self.thread_count) * self.thread_count
        return np.array_split(rows, max(min_count, min(even_count, len(rows) // MIN_BATCH_SIZE)))

    def send_queries(self, queries: PortableQueries, rows: np.ndarray) -> Future:
        """Put the queries at `rows` on the cluster."""
        return send_value(queries.take_rows(rows), self.client)

    def submit_nearest(
        self,
        queries: Future,
        query_count: int,
        k: int,
        shards: Sequence[Future],
        best: Future | None = None,
    ) -> Future:
        """Search `shards` in rounds that double in size, each under the earlier rounds' thresholds.

        At least half of the shards before it then prune each shard, in O(log(shards)) rounds.
        """
        searched_count = 0
        while round_shards := shards[searched_count : 2 * searched_count + 1]:
            results = [best] if best else []
            results += [
                self.submit_task(worker.find_nearest, shard, queries, k, best)
                for shard in round_shards
            ]
            best = self._submit_merge(worker.merge_nearest, results, query_count, k)
            searched_count += len(round_shards)
        assert best is not None
        return best

    def iter_within(
        self,
        batches: Iterable[RangeBatch],
        get_radii: Callable[[np.ndarray], np.ndarray],
        is_self_join: bool,
    ) -> Iterator[tuple[int, Hits]]:
        """Yield the size and the hits of each batch. One with too many hits is split and retried.

        In a self-join the queries are the items, and each finds only the items with higher ids.
        """

        def submit_batch(batch: RangeBatch) -> tuple[RangeBatch, Future]:
            rows = batch.rows
            capacity = MAX_BATCH_RESULTS if len(rows) > 1 else NO_ID
            min_ids = rows if is_self_join else None
            arguments = batch.fetch_queries(rows), get_radii(rows), min_ids, capacity
            results = [self.submit_task(worker.find_within, s, *arguments) for s in batch.shards]
            return batch, self._submit_merge(worker.merge_within, results, len(rows), capacity)

        for batch, (hits, _, hit_count) in self.iter_results(map(submit_batch, batches)):
            if hits is None:
                # Each part is half full on average, so that few of them overflow again.
                part_count = min(len(batch.rows), int(2 * hit_count / MAX_BATCH_RESULTS))
                parts = (batch._replace(rows=r) for r in np.array_split(batch.rows, part_count))
                yield from self.iter_within(parts, get_radii, is_self_join)
            else:
                yield len(batch.rows), (batch.rows[hits[0]], *hits[1:])

    def _submit_merge(
        self, merge: Callable[..., Any], results: list[Future], *arguments: int
    ) -> Future:
        while len(results) > 1:
            results = [
                self.submit_task(merge, results[start : start + MERGE_FAN_IN], *arguments)
                for start in range(0, len(results), MERGE_FAN_IN)
            ]
        return results[0]
