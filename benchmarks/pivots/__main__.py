"""Time pivot selection on one core, and count the calls that an index makes to a function."""

import resource
import sys
from functools import partial

import numpy as np
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import BallTree
from threadpoolctl import threadpool_limits
from vptree import VPTree

import nearkin as nk
from benchmarks.common import datasets
from benchmarks.common.timing import (
    create_parser,
    describe_hardware,
    format_markdown_table,
    measure_best_time,
    publish_block,
)
from nearkin.pivots.distance_matrix import TILE_SIZE
from nearkin.spaces import create_space

# Exact greedy pivots of the MNIST test set, and F after 1, 3 and 10 of them.
MNIST_PIVOTS = [6407, 7360, 8777, 7150, 3454, 7141, 8779, 6752, 5610, 3845]
MNIST_OBJECTIVE = [2.7057556e10, 3.8269303e10, 5.0774755e10]
FASHION_PIVOTS = [9230, 41290, 41893, 25785, 50499, 21632, 7098, 51530, 29712, 27849]

select_pivots = partial(nk.select_pivots, count=10, threads=1)


def benchmark_large(_):
    images = datasets.load_fashion_mnist()
    seconds, pivots = measure_best_time(lambda: select_pivots(images), repeats=1)
    assert pivots.ids.tolist() == FASHION_PIVOTS
    # This case runs first, so the process's peak is its own. Linux counts in KiB, macOS in bytes.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )

    def compute_all_distances():
        tiles = [
            create_space(images[i : i + TILE_SIZE], "euclidean")
            for i in range(0, len(images), TILE_SIZE)
        ]
        for i, tile in enumerate(tiles):
            for other in tiles[i:]:
                tile.compute_distance_matrix(other)

    reference_seconds, _ = measure_best_time(compute_all_distances, repeats=1)
    million = np.random.default_rng(0).normal(size=(1_000_000, 32))
    sampled, _ = measure_best_time(lambda: select_pivots(million, candidates=5000, sample=5000))
    return format_markdown_table(
        ["10 pivots from", "seconds", "against computing every distance once", "peak memory"],
        [
            [
                "all 60,000 Fashion-MNIST images",
                f"{seconds:.1f}",
                f"{seconds / reference_seconds:.2f}x of {reference_seconds:.1f} s",
                f"{peak / 1e9:.2f} GB",
            ],
            [
                "1,000,000 × 32 Gaussian rows, `candidates=5000, sample=5000`",
                f"{sampled:.2f}",
                "",
                "",
            ],
        ],
    )


def benchmark_mnist(data_directory):
    rows = datasets.load_mnist(data_directory).astype(np.float64)
    reference_seconds, matrix = measure_best_time(lambda: pairwise_distances(rows))

    def time_selection(items, metric, method):
        seconds, pivots = measure_best_time(
            lambda: select_pivots(items, metric=metric, method=method)
        )
        assert pivots.ids.tolist() == MNIST_PIVOTS
        np.testing.assert_allclose(pivots.objective[[0, 2, 9]], MNIST_OBJECTIVE, rtol=1e-6)
        return seconds

    pixels = time_selection(rows, "euclidean", "race")
    # Moving every row alike keeps the distances, but the values are no longer bytes.
    fractions = time_selection(rows + 0.5, "euclidean", "race")
    race, paper = (
        time_selection(matrix, "precomputed", method) for method in ("race", "proposed2")
    )
    return format_markdown_table(
        ["MNIST, 10,000 rows, 10 pivots", "seconds", "ratio"],
        [
            ["scikit-learn's float64 `pairwise_distances` alone", f"{reference_seconds:.2f}", ""],
            [
                "`race` from the rows",
                f"{pixels:.2f}",
                f"{pixels / reference_seconds:.2f}x that time",
            ],
            [
                "`race` from the rows plus 0.5, so not bytes",
                f"{fractions:.2f}",
                f"{fractions / reference_seconds:.2f}x that time",
            ],
            ["`proposed2` from the matrix", f"{paper:.1f}", ""],
            [
                "`race` from the matrix",
                f"{race:.2f}",
                f"{paper / race:.0f}x faster than `proposed2`",
            ],
        ],
    )


def benchmark_count(data_directory):
    pivots = select_pivots(datasets.load_mnist(data_directory)[:3000], count=120)
    seconds = np.cumsum(pivots.seconds)[[14, 29, 59, 119]]
    header = ["pivots from 3,000 MNIST images", 15, 30, 60, 120]
    return format_markdown_table(header, [["seconds", *(f"{each:.2f}" for each in seconds)]])


def benchmark_degenerate(_, n=4200, seeds=4):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(n, 16))
    sets = {
        "95% equal rows": noise * (rng.random((n, 1)) < 0.05),
        "a tight cloud with 12 outliers": noise * np.where(np.arange(n) < 12, 100, 1e-3)[:, None],
        "a looser cloud with 12 outliers": noise * np.where(np.arange(n) < 12, 100, 1)[:, None],
        "points on a line": noise[:, :1] * noise[0],
    }
    table_rows = []
    for name, rows in sets.items():
        lazy = select_pivots(rows, method="lazy")
        race, paper = (
            measure_best_time(partial(select_pivots, rows, method=method), time_budget=6)[0]
            for method in ("race", "proposed2")
        )
        match_count = sum(
            np.allclose(select_pivots(rows, seed=seed).objective, lazy.objective, rtol=1e-9, atol=0)
            for seed in range(seeds)
        )
        table_rows.append(
            [
                name,
                f"{race:.2f}",
                f"{paper:.2f}",
                f"{race / paper:.2f}x",
                f"{match_count} of {seeds}",
            ]
        )
    header = [
        f"{n:,} rows, 10 pivots",
        "`race`, s",
        "`proposed2`, s",
        "ratio",
        "seeds that reach `lazy`'s F",
    ]
    return format_markdown_table(header, table_rows)


class CountedManhattan:
    calls = 0

    def __call__(self, a, b):
        self.calls += 1
        return np.abs(a - b).sum()


def build_nearkin(items, function):
    index = nk.Index(items, function, pivots="auto", threads=1)
    return lambda queries: index.nearest(queries, k=10).distances


def build_vptree(items, function):
    # It compares the items themselves when distances tie, which arrays refuse: pass row indices.
    def compute_distance(a, b):
        return function(items[a] if np.ndim(a) == 0 else a, items[b])

    tree = VPTree(np.arange(len(items)), compute_distance)
    return lambda queries: [[d for d, _ in tree.get_n_nearest_neighbors(q, 10)] for q in queries]


def build_ball_tree(items, function):
    tree = BallTree(items, metric=function)
    return lambda queries: tree.query(queries, k=10)[0]


def benchmark_function(data_directory):
    wines = np.loadtxt(data_directory / "tables/winequality-white.csv", delimiter=";", skiprows=1)[
        :, :11
    ]
    wines = np.random.default_rng(0).permutation((wines - wines.mean(axis=0)) / wines.std(axis=0))
    sets = {
        "Fashion-MNIST, 10,000 × 784": (
            datasets.load_fashion_mnist()[:10_000],
            datasets.load_fashion_mnist("t10k")[:200],
        ),
        "white wines, standardised, 4,698 × 11": (wines[200:], wines[:200]),
    }
    builders = {"nearkin": build_nearkin, "`vptree`": build_vptree, "BallTree": build_ball_tree}
    table_rows = []
    for name, pair in sets.items():
        items, queries = (part.astype(np.float64) for part in pair)
        expected = np.sort(pairwise_distances(queries, items, "manhattan"))[:, :10]
        nearkin_calls = None
        for tool, build in builders.items():
            manhattan = CountedManhattan()
            search = build(items, manhattan)
            build_calls = manhattan.calls
            np.testing.assert_allclose(search(queries), expected, atol=1e-9)
            query_calls = (manhattan.calls - build_calls) / len(queries)
            call_ratio = f"{nearkin_calls / query_calls:.3f}" if nearkin_calls else ""
            table_rows.append(
                [
                    "" if nearkin_calls else name,
                    tool,
                    f"{query_calls:,.0f}",
                    call_ratio,
                    f"{build_calls:,}",
                ]
            )
            nearkin_calls = nearkin_calls or query_calls
    return format_markdown_table(
        ["items", "index", "calls for a query", "nearkin's fraction", "calls to build"], table_rows
    )


CASES = {
    "large": benchmark_large,
    "mnist": benchmark_mnist,
    "count": benchmark_count,
    "degenerate": benchmark_degenerate,
    "function": benchmark_function,
}


def main():
    arguments = create_parser(__doc__, CASES).parse_args()
    for warm_up in (np.eye(50), np.eye(50) / 3):
        select_pivots(warm_up, count=12)
    select_pivots(np.random.default_rng(0).normal(size=(600, 8)))
    for name in (name for name in CASES if name in arguments.only):
        with threadpool_limits(1):
            table = CASES[name](arguments.data)
        if name != "function":
            table += f"\n\nOne core of {describe_hardware()}."
        print(table, end="\n\n", flush=True)
        if arguments.publish and name != "degenerate":
            publish_block("pivots.md", f"pivots-{name}", table)


if __name__ == "__main__":
    main()
