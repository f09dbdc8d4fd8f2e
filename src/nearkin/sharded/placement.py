"""Assign shards to workers, and keep each shard's tasks on its worker.

By default Dask balances task counts and not row counts, and copies a whole shard to avoid a short
wait. These assignments are only preferences: the tasks of a lost worker run on any other.
"""

from collections import Counter
from collections.abc import Sequence

from distributed import Client, Future

#: The addresses of the workers that hold, or should hold, each future.
type Placement = dict[Future, list[str]]


def get_placement(client: Client, futures: Sequence[Future]) -> Placement:
    """Return the workers that currently hold each future."""
    workers_by_key = client.who_has(futures) if futures else {}
    return {future: sorted(workers_by_key.get(future.key, ())) for future in futures}


def balance_partitions(client: Client, row_counts: dict[Future, int]) -> Placement:
    """Keep each partition on its worker if that has capacity; else choose the least loaded."""
    thread_counts, placement = client.nthreads(), get_placement(client, list(row_counts))
    if not thread_counts:
        return placement
    rows_per_thread = sum(row_counts.values()) / sum(thread_counts.values())
    capacities = {worker: rows_per_thread * count for worker, count in thread_counts.items()}
    for partition in sorted(row_counts, key=row_counts.__getitem__, reverse=True):
        row_count = row_counts[partition]
        candidates = [w for w in placement[partition] if capacities.get(w, 0) > row_count / 2]
        worker = max(candidates or capacities, key=capacities.__getitem__)
        placement[partition] = [worker]
        capacities[worker] -= row_count
    return placement


def interleave_shards(shards: Sequence[Future], placement: Placement) -> list[Future]:
    """Order shards round-robin by worker, so that consecutive ones are on different workers."""
    shard_counts: Counter[tuple[str, ...]] = Counter()
    sort_keys = {}
    for shard in shards:
        worker = tuple(placement.get(shard, ())[:1])
        sort_keys[shard] = shard_counts[worker], worker
        shard_counts[worker] += 1
    return sorted(shards, key=sort_keys.__getitem__)
