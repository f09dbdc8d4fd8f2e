"""Time ShardedIndex on one and on two one-thread workers, and watch the client's memory."""

import logging
import threading
from contextlib import contextmanager
from typing import NamedTuple

import dask
import numpy as np
import psutil
from distributed import Client

import nearkin as nk
from benchmarks.common.comparison import format_seconds
from benchmarks.common.timing import (
    create_parser,
    describe_hardware,
    format_markdown_table,
    measure_best_time,
    publish_block,
)
from nearkin.sharded import ShardedIndex

DIMENSION, CLUSTER_COUNT, SHARD_COUNT, K = 32, 1000, 10, 10
QUERY_SEED = 10**6
BILLION = 10**9


class Trial(NamedTuple):
    item_count: int
    worker_count: int
    build_seconds: float
    search_seconds: float
    client_bytes: int
    shard_bytes: float
    result: object


def generate_vectors(seed, count):
    """Draw from one mixture of Gaussians. Every shard holds some of every cluster."""
    scales = (1 / np.arange(1, DIMENSION + 1) ** 0.5).astype(np.float32)
    centres = np.random.default_rng(0).standard_normal((CLUSTER_COUNT, DIMENSION), np.float32)
    rng = np.random.default_rng([1, seed])
    noise = rng.standard_normal((count, DIMENSION), np.float32)
    return (centres[rng.integers(CLUSTER_COUNT, size=count)] + noise / 2) * scales


@contextmanager
def start_cluster(worker_count):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    local |= {"scheduler_kwargs": {"dashboard": False}, "silence_logs": logging.ERROR}
    with Client(n_workers=worker_count, threads_per_worker=1, **local) as client:
        # Has the workers import and compile, outside the timings.
        small = [dask.delayed(generate_vectors)(seed, 20_000) for seed in range(4 * worker_count)]
        ShardedIndex(small, client=client).nearest(generate_vectors(QUERY_SEED, 1000), K)
        yield client


@contextmanager
def track_peak_memory():
    """Yield a list whose one entry is the most memory that this process has held so far."""
    peak, done = [0], threading.Event()

    def poll_memory():
        while not done.wait(0.02):
            peak[0] = max(peak[0], psutil.Process().memory_info().rss)

    watcher = threading.Thread(target=poll_memory)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def run_trial(client, item_count, queries):
    parts = [
        dask.delayed(generate_vectors)(seed, item_count // SHARD_COUNT)
        for seed in range(SHARD_COUNT)
    ]
    with track_peak_memory() as peak:
        build_seconds, index = measure_best_time(
            lambda: ShardedIndex(parts, client=client), repeats=1
        )
        shard_bytes = client.nbytes()["build_shard"] / SHARD_COUNT
        search_seconds, result = measure_best_time(
            lambda: index.nearest(queries, K), repeats=2, time_budget=15
        )
    return Trial(
        item_count,
        len(client.nthreads()),
        build_seconds,
        search_seconds,
        peak[0],
        shard_bytes,
        result,
    )


def time_single_index(item_count, queries):
    rows = np.vstack(
        [generate_vectors(seed, item_count // SHARD_COUNT) for seed in range(SHARD_COUNT)]
    )
    nk.Index(rows[:20_000], threads=1).nearest(queries[:1000], K)
    build_seconds, index = measure_best_time(lambda: nk.Index(rows, threads=1), repeats=1)
    return build_seconds, *measure_best_time(lambda: index.nearest(queries, K), repeats=1)


def format_report(trials, single_times, queries):
    *_, two_workers, one_worker = trials
    rows = [
        [
            f"{t.item_count:,}",
            t.worker_count,
            *map(format_seconds, t[2:4]),
            f"{t.client_bytes / 1e6:.0f} MB",
        ]
        for t in trials
    ]
    rows.append(
        [
            f"{one_worker.item_count:,}",
            "none: one `Index`, one thread",
            *map(format_seconds, single_times),
            "",
        ]
    )
    header = ["items", "workers", "building", f"{queries:,} queries", "client's peak memory"]
    ratio = one_worker.search_seconds / two_workers.search_seconds
    shards = BILLION // (one_worker.item_count // SHARD_COUNT)
    build_seconds, search_seconds = (
        one_worker.build_seconds / SHARD_COUNT,
        one_worker.search_seconds / SHARD_COUNT / queries * 1000,
    )
    costs = [
        [
            "memory",
            f"{one_worker.shard_bytes / 1e6:.0f} MB",
            f"{one_worker.shard_bytes * shards / 1e9:.0f} GB",
        ],
        [
            "building, core time",
            format_seconds(build_seconds),
            f"{build_seconds * shards / 60:.0f} min",
        ],
        [
            "1,000 queries, core time",
            format_seconds(search_seconds),
            f"{search_seconds * shards:.0f} s",
        ],
    ]
    sizes = (
        f"one shard of {one_worker.item_count // SHARD_COUNT:,}",
        f"a billion items, in {shards:,} shards",
    )
    return "\n\n".join(
        [
            format_markdown_table(header, rows),
            f"Two workers search **{ratio:.2f}** times as fast as one. {describe_hardware()}.",
            format_markdown_table(
                ["", f"measured: {sizes[0]}", f"**estimate**: {sizes[1]}"], costs
            ),
        ]
    )


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--items", dest="item_count", type=int, default=2_000_000)
    parser.add_argument("--queries", type=int, default=20_000)
    arguments = parser.parse_args()
    item_count, queries = arguments.item_count, generate_vectors(QUERY_SEED, arguments.queries)
    with start_cluster(2) as client:
        trials = [
            run_trial(client, count, queries)
            for count in (item_count // 25, item_count // 5, item_count)
        ]
    with start_cluster(1) as client:
        trials.append(run_trial(client, item_count, queries))
    *single_times, expected = time_single_index(item_count, queries)
    if not all(np.array_equal(t.result, expected) for t in trials[-2:]):
        raise SystemExit("the shards and one index give different answers")
    print(text := format_report(trials, single_times, len(queries)))
    if arguments.publish:
        publish_block("integrations.md", "sharded", text)


if __name__ == "__main__":
    main()
