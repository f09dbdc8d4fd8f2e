"""Search among rows of bits."""

import numpy as np
import oracle
import pytest
from search.filters import discrete_checks
from spaces.generators import BIT_GENERATORS, generate_bit_clusters, generate_mixed_density_bits

import nearkin as nk

pytestmark = pytest.mark.parametrize("metric", ["hamming", "jaccard"])


@pytest.mark.parametrize("generate_bits", BIT_GENERATORS)
@pytest.mark.parametrize(("width", "count"), [(1, 90), (9, 700), (64, 40), (65, 500), (1000, 150)])
def test_search_is_exact(metric, generate_bits, width, count):
    rng = np.random.default_rng(width)
    rows = generate_bits(rng, count, width)
    oracle.check_queries(nk.Index(rows[5:], metric), rows[:8], rows[5:], metric, rng)


@pytest.mark.parametrize("pivots", [None, 3])
def test_self_joins_are_exact(metric, pivots):
    rng = np.random.default_rng(1)
    rows = generate_bit_clusters(rng, 110, 70)
    oracle.check_joins(nk.Index(rows, metric, pivots=pivots), rows, metric, rng)


@pytest.mark.parametrize("generate_bits", BIT_GENERATORS)
@pytest.mark.parametrize("width", [7, 64, 900])
def test_bound_never_exceeds_the_distance(metric, generate_bits, width):
    rows = generate_bits(np.random.default_rng(width), 1300, width)
    discrete_checks.check_bounds(rows[10:], rows[:40], metric)


@pytest.mark.parametrize("generate_bits", BIT_GENERATORS)
@pytest.mark.parametrize("width", [10, 200])
def test_single_query_has_the_results_of_a_batch(metric, generate_bits, width):
    rows = generate_bits(np.random.default_rng(3), 2000, width)
    index = nk.Index(rows[:1800], metric)
    discrete_checks.check_single_queries(index, rows[::200], lambda query: rows[200 * query])
    index.add(rows[1800:-3])
    index.add(rows[-3:])
    index.remove(range(0, 2000, 7))
    discrete_checks.check_single_queries(index, rows[:9], lambda query: rows[[query]] * 1.0)


def test_single_query_with_very_many_set_bits_is_exact(metric):
    rng = np.random.default_rng(4)
    rows = rng.random((9, 10_000)) < 0.9
    oracle.check_queries(nk.Index(rows, metric), rows[:1], rows, metric, rng)


def test_damaged_state_is_refused_or_safe(metric):
    rows = generate_mixed_density_bits(np.random.default_rng(5), 700, 20)
    discrete_checks.check_damaged_states(rows, rows[:3], metric)


@pytest.mark.parametrize("threads", [1, 3])
def test_many_candidates_and_threads_change_no_result(metric, threads):
    rows = generate_mixed_density_bits(np.random.default_rng(2), 6000, 40)
    shared = rows[:100].astype(float) @ rows.T
    unions = rows[:100].sum(axis=1)[:, None] + rows.sum(axis=1) - shared
    distances = (unions - shared) / (np.maximum(unions, 1) if metric == "jaccard" else 1)
    ids = np.argsort(distances, axis=1, kind="stable")
    index = nk.Index(rows, metric, threads=threads)
    assert np.array_equal(index.within(rows[:100], np.inf).ids, ids.ravel())
    for k in (5, 400):
        assert np.array_equal(index.nearest(rows[:100], k).ids, ids[:, :k])
