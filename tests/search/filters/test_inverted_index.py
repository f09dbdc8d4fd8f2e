"""Search among sparse rows and sets."""

import numpy as np
import oracle
import pytest
from scipy import sparse
from search.filters import discrete_checks
from spaces import generators
from spaces.generators import SPARSE_GENERATORS, SPARSE_METRICS, generate_valid_rows

import nearkin as nk

FILTERED_METRICS = [metric for metric in SPARSE_METRICS if metric != "chebyshev"]


@pytest.mark.parametrize("metric", SPARSE_METRICS)
@pytest.mark.parametrize("generate_rows", SPARSE_GENERATORS)
def test_search_is_exact(metric, generate_rows):
    rng = np.random.default_rng(SPARSE_GENERATORS.index(generate_rows))
    for count in (18, 250):
        rows = generate_valid_rows(metric, generate_rows, rng, count)
        index = nk.Index(sparse.csr_array(rows[4:]), metric)
        oracle.check_queries(index, rows[:8], rows[4:], metric, rng)


@pytest.mark.parametrize("metric", SPARSE_METRICS)
@pytest.mark.parametrize("generate_rows", [generators.generate_ratings, generators.generate_tfidf])
def test_self_joins_are_exact(metric, generate_rows):
    rng = np.random.default_rng(1)
    rows = generate_valid_rows(metric, generate_rows, rng, 70)
    oracle.check_joins(nk.Index(sparse.csr_array(rows), metric), rows, metric, rng)


@pytest.mark.parametrize("metric", FILTERED_METRICS)
@pytest.mark.parametrize("generate_rows", SPARSE_GENERATORS)
def test_bound_never_exceeds_the_distance(metric, generate_rows):
    rows = sparse.csr_array(
        generate_valid_rows(metric, generate_rows, np.random.default_rng(2), 600)
    )
    discrete_checks.check_bounds(rows[30:], rows[:100], metric)


@pytest.mark.parametrize("metric", FILTERED_METRICS)
@pytest.mark.parametrize("generate_rows", SPARSE_GENERATORS)
def test_every_k_agrees_with_an_unbounded_search_over_several_tiles(metric, generate_rows):
    rng = np.random.default_rng(2)
    rows = sparse.csr_array(generate_valid_rows(metric, generate_rows, rng, 9000))
    index = nk.Index(rows[10:], metric, threads=2)
    index.remove(rng.choice(len(index), rng.choice([0, 900]), replace=False))
    _, ids, distances = (part.reshape(20, -1) for part in index.within(rows[:20], np.inf))
    for k in (1, 4, 17, 33, 300):
        assert np.array_equal(index.nearest(rows[:20], k).ids, ids[:, :k])
        radii = distances[:, k - 1]
        assert np.array_equal(index.within(rows[:20], radii).ids, ids[distances <= radii[:, None]])


@pytest.mark.parametrize("metric", FILTERED_METRICS)
@pytest.mark.parametrize("generate_rows", SPARSE_GENERATORS)
def test_single_query_has_the_results_of_a_batch(metric, generate_rows):
    rows = sparse.csr_array(
        generate_valid_rows(metric, generate_rows, np.random.default_rng(3), 600)
    )
    index = nk.Index(rows[:520], metric)
    index.add(rows[520:-3])
    index.add(rows[-3:])
    index.remove(range(0, 600, 7))
    discrete_checks.check_single_queries(index, rows[:8], lambda query: rows[[query]])


@pytest.mark.parametrize("metric", ["euclidean", "jaccard"])
def test_damaged_state_is_refused_or_safe(metric):
    rng = np.random.default_rng(4)
    parts = generators.generate_large_columns(rng, 300), generators.generate_tfidf(rng, 300)
    for rows in (np.hstack(parts), generators.generate_ratings(rng, 300)):
        rows = sparse.csr_array(rows)
        discrete_checks.check_damaged_states(rows, rows[:3], metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("offset", [2000, 1_700_000_000])
def test_large_column_beside_one_hot_columns_leaves_few_candidates(metric, offset):
    rng = np.random.default_rng(5)
    one_hot = [np.eye(40)[rng.integers(40, size=5000)] for _ in range(4)]
    rows = sparse.csr_array(np.column_stack([*one_hot, offset + rng.integers(30, size=5000)]))
    index = nk.Index(rows, metric)
    index.nearest(rows[:20], 5)
    assert index.stats.computed < 0.05 * index.stats.skipped


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard"])
def test_pivot_table_is_exact(metric):
    rng = np.random.default_rng(4)
    rows = generate_valid_rows(metric, generators.generate_tfidf, rng, 120)
    index = nk.Index(sparse.csr_array(rows), metric, pivots=4)
    oracle.check_queries(index, rows[:6], rows, metric, rng)


@pytest.mark.parametrize("metric", ["cosine", "jaccard", "hamming", "manhattan"])
def test_disjoint_rows_tie_in_id_order_without_all_being_refined(metric):
    index = nk.Index(sparse.eye_array(5000, 5001), metric)
    query = sparse.csr_array(([1.0], ([0], [5000])), shape=(1, 5001))
    distances, ids = index.nearest(query, 3)
    assert ids.tolist() == [[0, 1, 2]]
    assert distances.tolist() == [[1 if metric in ("cosine", "jaccard") else 2] * 3]
    index.remove([1])
    assert index.nearest(query, 3).ids.tolist() == [[0, 2, 3]]
    assert index.stats.computed < 10


def test_removed_first_duplicate_wins_no_tie():
    index = nk.Index([{number % 100} for number in range(200)], "jaccard")
    index.remove(range(5))
    assert index.nearest([{"new"}], 3).ids.tolist() == [[5, 6, 7]]


@pytest.mark.parametrize("generate_rows", SPARSE_GENERATORS[1:5])
def test_search_among_sets_is_exact(generate_rows):
    rng = np.random.default_rng(7)
    sets = generators.convert_to_sets(generate_rows(rng, 260))
    queries = [*sets[:8], set(), {"unseen"}, sets[9] | {"unseen", None}, frozenset(sets[10])]
    index = nk.Index(sets[4:], "jaccard")
    oracle.check_queries(index, queries, sets[4:], "jaccard", rng)
    discrete_checks.check_single_queries(index, queries, lambda query: [queries[query]])
    oracle.check_joins(nk.Index(iter(sets[:110]), "jaccard"), sets[:110], "jaccard", rng)
