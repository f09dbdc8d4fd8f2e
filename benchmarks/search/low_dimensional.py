"""Comparisons for vectors of few columns and for geographic coordinates, against k-d trees."""

from functools import partial

import numpy as np
from pykdtree import kdtree
from scipy.spatial import KDTree
from sklearn.neighbors import BallTree

import nearkin as nk
from benchmarks.common import datasets
from benchmarks.common.comparison import Comparison
from benchmarks.common.timing import measure_best_time
from benchmarks.search.vectors import (
    K,
    build_index,
    generate_random,
    load_photograph,
    split_queries,
)
from nearkin.spaces.haversine import EARTH_RADIUS_KM

SINGLE_QUERY_COUNT = 5000
PAIRS_PER_ROW = 5

TREE_TYPES = {"pykdtree": kdtree.KDTree, "SciPy": KDTree}


def have_same_distances(ours, theirs):
    return np.allclose(ours[0], np.reshape(theirs[0], ours[0].shape), rtol=1e-9, atol=1e-15)


def build_indexes(items):
    """Return our index, the peers' trees, and all build times."""
    (index, builds), trees = build_index(items), {}
    for name, tree_type in TREE_TYPES.items():
        builds[name], trees[name] = measure_best_time(partial(tree_type, items), repeats=1)
    return index, trees, builds


def compare_batches(name, items, queries, k_values=(K,)):
    index, trees, builds = build_indexes(items)
    for k in k_values:
        yield Comparison(
            f"{name}, {len(queries):,} queries, {k} nearest",
            partial(index.nearest, queries, k),
            {peer: partial(tree.query, queries, k) for peer, tree in trees.items()},
            have_same_distances,
            builds if k == k_values[0] else {},
        )


def compare_build(name, items):
    yield Comparison(
        f"{name}, build",
        lambda: nk.Index(items, threads=1),
        {"pykdtree": partial(kdtree.KDTree, items)},
        lambda index, tree: have_same_distances(
            index.nearest(items[:100], K), tree.query(items[:100], K)
        ),
    )


def compare_single_queries(name, rows):
    items, queries = split_queries(rows, SINGLE_QUERY_COUNT)
    (index, trees, _), singles = build_indexes(items), list(queries[:, None])

    def run_queries(search):
        return [search(query, K)[0] for query in singles]

    yield Comparison(
        f"{name}, one query, {K} nearest",
        partial(run_queries, index.nearest),
        {peer: partial(run_queries, tree.query) for peer, tree in trees.items()},
        lambda ours, theirs: have_same_distances([np.array(ours)], [theirs]),
        call_count=len(singles),
    )


def compare_self_join(name, rows):
    distances = KDTree(rows).query(rows[:: len(rows) // 1000], [2 * PAIRS_PER_ROW + 1])[0]
    radius = float(np.quantile(distances, 0.25)) * 1.0001  # No pair of a lattice lies on it.

    def have_same_pairs(ours, theirs):
        keys = (left << 32 | right for left, right in (ours[:2], theirs.T))
        return np.array_equal(*map(np.sort, keys))

    yield Comparison(
        f"{name}, build and all pairs",
        lambda: nk.Index(rows, threads=1).pairs(radius),
        {"SciPy": lambda: KDTree(rows).query_pairs(radius, output_type="ndarray")},
        have_same_pairs,
        note=f"{len(nk.Index(rows).pairs(radius).left) / len(rows):.0f} a row",
    )


def compare_haversine(name, rows):
    items, queries = split_queries(rows)
    index, builds = build_index(items, "haversine")
    build_tree = partial(BallTree, np.radians(items), metric="haversine")
    builds["BallTree"], tree = measure_best_time(build_tree, repeats=1)
    yield Comparison(
        f"{name}, haversine, {K} nearest",
        lambda: index.nearest(queries, K),
        {"BallTree": lambda: [tree.query(np.radians(queries), K)[0] * EARTH_RADIUS_KM]},
        have_same_distances,
        builds,
    )


def compare_all_operations(name, generate_rows, width):
    """Compare on `generate_rows(row_count, width)` at the size that suits each operation."""
    rows = generate_rows(205_000, width)
    yield from compare_single_queries(f"{name}, 200,000 × {width}", rows)
    items, queries = split_queries(generate_rows(1_050_000, width), 50_000)
    yield from compare_build(f"{name}, 1,000,000 × {width}", items)
    yield from compare_batches(f"{name}, 1,000,000 × {width}", items, queries, (1, K))
    yield from compare_self_join(f"{name}, 500,000 × {width}", items[:500_000])


def generate_clusters(row_count, width):
    """Return 300 Gaussian clusters whose sizes and spreads differ by orders of magnitude."""
    rng = np.random.default_rng(3)
    labels = rng.choice(300, row_count, p=rng.dirichlet(np.full(300, 0.5)))
    centers, spreads = rng.random((300, width)), 10 ** rng.uniform(-2.5, -1, (300, 1))
    return centers[labels] + spreads[labels] * rng.normal(size=(row_count, width))


def generate_globe_points(row_count):
    rows = generate_random("uniform", row_count, 2)
    return np.column_stack([np.degrees(np.arcsin(2 * rows[:, 0] - 1)), 360 * rows[:, 1] - 180])


def load_cities(data_directory):
    path = data_directory / "world_cities.csv"
    return np.column_stack([datasets.load_column(path, n) for n in ("lat", "lon")]).astype(float)


def compare_wines(data_directory):
    path = data_directory / "tables" / "winequality-white.csv"
    rows = np.loadtxt(path, delimiter=";", skiprows=1)
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    return compare_batches("white wines, 12 standardised columns", *split_queries(rows))


def compare_vehicles(data_directory):
    rows = np.load(data_directory / "tasks" / "vehicle.npz")["X"].astype(float)
    return compare_batches("Statlog vehicles, 18 columns", *split_queries(rows, 200))


def compare_colors(name):
    rows = load_photograph(name).reshape(-1, 3)
    return compare_batches(f"pixel colours of {name}.jpg", *split_queries(rows, 50_000))


def compare_planar_cities(data_directory):
    name, rows = "34,006 cities as points in a plane", load_cities(data_directory)
    yield from compare_single_queries(name, rows)
    yield from compare_self_join(name, rows)


generate_uniform = partial(generate_random, "uniform")

CASES = {
    "uniform-2d": lambda _: compare_all_operations("uniform", generate_uniform, 2),
    "uniform-3d": lambda _: compare_all_operations("uniform", generate_uniform, 3),
    "uniform-5d": lambda _: compare_self_join("uniform, 200,000 × 5", generate_uniform(200_000, 5)),
    "wines": compare_wines,
    "colors": lambda _: compare_colors("china"),
    "cities": lambda data: compare_haversine("34,006 cities", load_cities(data)),
}

UNTUNED = {
    "clusters-2d": lambda _: compare_all_operations("clusters", generate_clusters, 2),
    "clusters-3d": lambda _: compare_all_operations("clusters", generate_clusters, 3),
    "planar-cities": compare_planar_cities,
    "other-colors": lambda _: compare_colors("flower"),
    "vehicles": compare_vehicles,
    "globe": lambda _: compare_haversine("200,000 random points", generate_globe_points(201_000)),
}
