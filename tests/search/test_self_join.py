"""Self-joins skip earlier blocks, so these tests use more items than the oracle can check.

They are compared with `within`, which skips none, and which the oracle checks at these sizes.
"""

import math

import numpy as np
import oracle
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import nearkin as nk
from nearkin.search import self_join

ITEM_COUNT = 2600


def generate_words(rng):
    lengths = rng.integers(4, 9, ITEM_COUNT)
    return np.array(["".join(rng.choice(list("abcdeé"), length)) for length in lengths])


def generate_sparse_rows(rng):
    shape = ITEM_COUNT, 40
    return sparse.csr_array(rng.normal(size=shape) * (rng.random(shape) < 0.3))


CASES = [
    ("euclidean", lambda rng: rng.normal(size=(ITEM_COUNT, 2))),
    ("chebyshev", lambda rng: rng.normal(size=(ITEM_COUNT, 5))),
    ("euclidean", lambda rng: rng.normal(size=(ITEM_COUNT, 600))),
    ("cosine", lambda rng: rng.normal(size=(ITEM_COUNT, 4)) @ rng.normal(size=(4, 70))),
    ("manhattan", lambda rng: rng.normal(size=(ITEM_COUNT, 20))),
    ("haversine", lambda rng: rng.uniform(-90, 90, size=(ITEM_COUNT, 2))),
    ("levenshtein", generate_words),
    ("hamming", lambda rng: rng.random((ITEM_COUNT, 40)) < 0.3),
    ("jaccard", lambda rng: rng.random((ITEM_COUNT, 40)) < 0.3),
    *((name, generate_sparse_rows) for name in ("euclidean", "manhattan", "cosine", "jaccard")),
    (math.dist, lambda rng: rng.normal(size=(ITEM_COUNT, 2))),
]


@pytest.mark.parametrize(("metric", "generate"), CASES)
@pytest.mark.parametrize("is_updated", [False, True])
def test_self_join_matches_range_queries(metric, generate, is_updated):
    rng = np.random.default_rng(0)
    items, options = generate(rng), {"pivots": 4} if callable(metric) else {}
    if is_updated:  # Duplicates, three segments and removed ids.
        items = items[rng.integers(ITEM_COUNT, size=ITEM_COUNT)]
        index = nk.Index(items[:-300], metric, **options)
        index.add(items[-300:-20])
        index.add(items[-20:])
        index.remove(rng.choice(ITEM_COUNT, 200, replace=False))
    else:
        index = nk.Index(items, metric, **options)
    ids = index.ids
    radius = np.median(index.nearest(items[:50], 4).distances[:, -1])
    hits = index.within(items[ids], radius)
    expected = [(ids[q], item, d) for q, item, d in oracle.to_tuples(hits) if ids[q] < item]
    assert oracle.to_tuples(index.pairs(radius)) == expected != []
    edges = sparse.coo_array((np.ones(len(hits.ids)), (hits.query, ids.searchsorted(hits.ids))))
    assert index.groups(radius).tolist() == connected_components(edges)[1].tolist()


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("max_pairs", [1500, 5000, 12_000, 10**6])
@pytest.mark.parametrize("max_blocks", [1, 2, 7])
def test_block_join_resumes_after_either_limit(is_masked, max_pairs, max_blocks, monkeypatch):
    monkeypatch.setattr("nearkin.search.filters.vector_tree.JOIN_BATCH_PAIRS", max_pairs)
    monkeypatch.setattr("nearkin.search.filters.vector_tree.JOIN_BATCH_BLOCKS", max_blocks)
    rows = np.random.default_rng(0).random((1100, 2))
    index = nk.Index(rows)
    index.remove(np.arange(0, 1100 * is_masked, 9))
    query, ids, distances = index.within(rows[index.ids], 0.3)
    is_later = index.ids[query] < ids
    expected = index.ids[query][is_later], ids[is_later], distances[is_later]
    assert all(map(np.array_equal, index.pairs(0.3), expected, strict=True))


@pytest.mark.parametrize("max_sorted_pairs", [100, 10**6])
def test_pair_batches_hold_whole_items_in_order(max_sorted_pairs, monkeypatch):
    monkeypatch.setattr(self_join, "MAX_SORTED_PAIRS", max_sorted_pairs)
    monkeypatch.setattr(self_join, "BATCH_PAIRS", 300)
    monkeypatch.setattr("nearkin.search.executor.MAX_BATCH_RESULTS", 500)
    index = nk.Index(np.random.default_rng(0).normal(size=(600, 2)))
    index.remove([0, 5])
    batches, expected = list(index.pair_batches(0.5)), index.pairs(0.5)
    assert max(len(batch.left) for batch in batches) <= 500
    assert sum(len(set(batch.left)) for batch in batches) == len(set(expected.left))
    pairs = [pair for batch in batches for pair in oracle.to_tuples(batch)]
    assert pairs == oracle.to_tuples(expected)


@pytest.mark.parametrize("pivots", [None, 2])
def test_function_receives_lower_id_first(pivots):
    values = np.random.default_rng(0).random(300).tolist()

    def compute_asymmetric(a, b):
        return abs(a - b) * (1 + 1e-9 * (a < b))

    distances = oracle.compute_distance_matrix(values, values, compute_asymmetric)
    pairs = nk.Index(values, compute_asymmetric, pivots=pivots).pairs(0.01)
    assert oracle.to_tuples(pairs) == oracle.find_pairs(distances, np.arange(300), 0.01)
