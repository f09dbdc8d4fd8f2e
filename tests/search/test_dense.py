"""Dense vectors of every dtype, layout, scale and distribution, compared with the oracle."""

from functools import partial

import numpy as np
import oracle
import pytest
from vector_data import (
    GENERATORS,
    generate_collinear,
    generate_coordinates,
    generate_duplicates,
    generate_lattice,
    generate_low_rank,
    generate_noise,
    generate_outliers,
)

import nearkin as nk
from nearkin.search.filters.vector_tree_kernels import MAX_DISTANCES_PER_CALL

METRICS = ["euclidean", "manhattan", "chebyshev", "cosine"]


def check_search(rows, metric, rng, **options):
    items, queries = rows[5:], rows[:8]
    oracle.check_queries(nk.Index(items, metric, **options), queries, items, metric, rng)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("generate", GENERATORS)
def test_search_is_exact_on_any_distribution(metric, generate):
    rng = np.random.default_rng(GENERATORS.index(generate))
    for width, row_count in ((1, 70), (3, 1100), (16, 300), (45, 400), (300, 150)):
        check_search(generate(rng, row_count, width), metric, rng)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-200, 0), (1e-30, 0), (1e140, 0), (1, 1e9), (1e-4, 1e9), (1, 1e15)]
)
def test_search_is_exact_at_any_scale_and_offset(metric, scale, offset):
    rng = np.random.default_rng(1)
    for width in (2, 40):
        check_search(generate_low_rank(rng, 300, width) * scale + offset, metric, rng)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i4", "u8", "f2", ">f8", "?"])
def test_every_dtype_gives_float64_distances(dtype):
    rng = np.random.default_rng(2)
    rows = generate_low_rank(rng, 200, 21).clip(-4, 4) * 30
    rows = rows > 0 if dtype == "?" else rows + 120 if "u" in dtype else rows
    check_search(rows.astype(dtype), "euclidean", rng)


@pytest.mark.parametrize("metric", METRICS[:3])
@pytest.mark.parametrize("width", [5, 100, 70_000])
def test_byte_distances_do_not_overflow(metric, width):
    rng = np.random.default_rng(3)
    rows = np.vstack([np.zeros(width), np.full(width, 255), rng.integers(256, size=(3, width))])
    check_search(np.tile(rows, (2, 1)).astype(np.uint8), metric, rng)


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, lambda rows: rows[::-1, ::2], lambda rows: rows.tolist()]
)
def test_memory_layout_does_not_change_results(convert):
    rng = np.random.default_rng(3)
    check_search(convert(generate_noise(rng, 200, 40)), "euclidean", rng)


@pytest.mark.parametrize("metric", METRICS)
def test_distant_queries_are_exact(metric):
    rng = np.random.default_rng(4)
    scales = 10.0 ** np.array([-300, -19, -12, 0, 30, 140])[:, None]
    for width in (2, 40):
        items = generate_low_rank(rng, 300, width) * 1e-20
        queries = generate_noise(rng, 6, width) * scales
        oracle.check_queries(nk.Index(items, metric), queries, items, metric, rng)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("generate", [generate_noise, generate_lattice, generate_duplicates])
def test_self_joins_are_exact(metric, generate):
    rng = np.random.default_rng(5)
    for width in (4, 20):
        items = generate(rng, 130, width)
        oracle.check_joins(nk.Index(items, metric, threads=1), items, metric, rng)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("pivots", [1, 20, [3, 0, 7]])
def test_pivot_table_is_exact(metric, pivots):
    rng = np.random.default_rng(6)
    for generate in (generate_low_rank, generate_lattice, generate_outliers, generate_collinear):
        check_search(generate(rng, 150, 4), metric, rng, pivots=pivots)


@pytest.mark.parametrize("spread", [1e-7, 0.01, 1])
def test_haversine_is_exact_across_poles_and_antimeridian(spread):
    rng = np.random.default_rng(7)
    rows = generate_coordinates(rng, 300, spread)
    check_search(rows, "haversine", rng)
    oracle.check_joins(nk.Index(rows[:120], "haversine"), rows[:120], "haversine", rng)


def test_mahalanobis_matches_quadratic_form():
    rng = np.random.default_rng(8)
    factor = generate_noise(rng, 6, 6)
    matrix = factor @ factor.T

    def compute_expected(a, b):
        return np.sqrt((a - b) @ matrix @ (a - b))

    rows = generate_noise(rng, 200, 6)
    index = nk.Index(rows, nk.mahalanobis(matrix))
    oracle.check_queries(index, rows[:6], rows, compute_expected, rng)


@pytest.mark.parametrize("width", [2, 40])
@pytest.mark.parametrize("threads", [1, 3])
def test_batch_size_and_threads_do_not_change_results(width, threads):
    items = np.random.default_rng(9).integers(300, size=(40_000, width)).astype(float)
    queries = items[:70] + 0.5
    index = nk.Index(items, threads=threads)
    distances = np.array([np.sqrt(((items - query) ** 2).sum(axis=1)) for query in queries])
    expected = np.argsort(distances, axis=1, kind="stable")[:, :7]
    for size in (1, 33, 70):
        ids = [index.nearest(queries[start : start + size], 7).ids for start in range(0, 70, size)]
        assert np.array_equal(np.concatenate(ids), expected)


def test_large_k_is_exact():
    rng = np.random.default_rng(10)
    items, queries = generate_lattice(rng, 900, 6), generate_noise(rng, 3, 6)
    index = nk.Index(items)
    distances = oracle.get_reported_distances(index, queries, items, "euclidean")
    for k in (256, 257, 900):
        expected = oracle.find_nearest(distances, index.ids, k)[1]
        assert index.nearest(queries, k).ids.tolist() == expected
        assert index.nearest(queries[:1], k).ids.tolist() == expected[:1]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_wide_noise_is_exact(metric):
    rng = np.random.default_rng(11)
    rows = generate_noise(rng, 400, 901) + 1e6 * (metric == "euclidean")
    index = nk.Index(rows[5:], metric)
    for queries in (rows[:9], rows[:2]):
        oracle.check_queries(index, queries, rows[5:], metric, rng)


def test_single_query_finds_items_in_opposite_cluster():
    # Their quantised sketches differ by more than the integer type holds.
    rng = np.random.default_rng(13)
    items = generate_noise(rng, 200, 40) * 0.01 + rng.choice([-1, 1], (200, 1))
    oracle.check_queries(nk.Index(items), items[:1], items, "euclidean", rng)
    assert len(nk.Index(items).within(items[:1], 12.8).ids) == 200


def test_reordered_batch_returns_results_in_query_order():
    items = np.arange(500.0)[:, None]
    queries = np.random.default_rng(12).uniform(0, 499, size=(20_000, 1))
    assert np.array_equal(nk.Index(items).nearest(queries, 1).ids, queries.round())


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("width", [3, 50])
def test_filter_excludes_most_rows(metric, width):
    rows = generate_low_rank(np.random.default_rng(10), 5000, width)
    index = nk.Index(rows, metric)
    index.nearest(rows[:20], 5)
    assert 20 * 5 <= index.stats.computed < 20 * 100


def test_compiled_batch_resumes_after_many_distances():
    # Beside the distant rows, float32 cannot tell the others apart, so all of them are refined.
    rng = np.random.default_rng(14)
    items = np.vstack([rng.random((2000, 2)), 1e12 * rng.random((3000, 2))])
    index = nk.Index(items, threads=1)
    ids = index.nearest(np.tile(items[:2000], (2, 1)), 1).ids
    assert index.stats.computed > MAX_DISTANCES_PER_CALL
    assert np.array_equal(ids.ravel(), np.arange(4000) % 2000)


@pytest.mark.parametrize("metric", ["inner_product", "minkowski"])
@pytest.mark.parametrize("width", [3, 30])
def test_inner_product_and_minkowski_are_exact_after_updates(metric, width):
    rng = np.random.default_rng(15)
    rows = generate_lattice(rng, 160, width) - 2
    is_minkowski = metric == "minkowski"
    reference = partial(oracle.compute_minkowski, p=3) if is_minkowski else metric
    index = nk.Index(rows[:150], metric, **({"p": 3} if is_minkowski else {}))
    index.add(rows[150:])
    index.remove(np.arange(0, 160, 9))
    for queries in (rows[:6], rows[:1]):
        oracle.check_queries(index, queries, rows[index.ids], reference, rng)
    oracle.check_joins(index, rows[index.ids], reference, rng)
