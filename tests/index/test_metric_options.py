"""`p`, `packed` and the metrics that are not a norm, through `Index`."""

import math
import pickle
from functools import partial

import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import sparse

import nearkin as nk

ROWS = np.random.default_rng(0).integers(-4, 5, size=(120, 4)).astype(np.float64)
BITS = np.random.default_rng(0).random((120, 40)) < 0.3


@pytest.mark.parametrize("p", [None, 1, 1.5, 2, np.int64(3), math.inf])
def test_minkowski_matches_the_oracle(p):
    index = nk.Index(ROWS, "minkowski", p=p)
    assert (index.metric, index.metric_parameters) == ("minkowski", {"p": p or 2})
    metric = "chebyshev" if p == math.inf else partial(oracle.compute_minkowski, p=p or 2)
    oracle.check_queries(index, ROWS[:3] + 0.5, ROWS, metric, np.random.default_rng(0))


def test_sparse_rows_need_a_metric_with_a_sparse_space():
    rows = sparse.csr_array(ROWS)
    expected = nk.Index(ROWS, "manhattan").nearest(k=2)
    np.testing.assert_array_equal(nk.Index(rows, "minkowski", p=1).nearest(k=2), expected)
    with pytest.raises(nk.InputTypeError, match=r"minkowski with p=3.* needs dense rows"):
        nk.Index(rows, "minkowski", p=3)


def test_inner_product_takes_a_negative_radius_and_no_pivots(tmp_path):
    index = nk.Index([[1, 0], [3, 1], [0, 2]], "inner_product")
    for queries in ([[2, 1]], [[2, 1], [0, 0]]):
        assert oracle.to_tuples(index.within(queries, -2)) == [(0, 1, -7), (0, 0, -2), (0, 2, -2)]
        with pytest.raises(nk.InputError, match="radius must be a number"):
            index.within(queries, math.nan)
    assert oracle.to_tuples(index.pairs(-2.5)) == [(0, 1, -3)]
    assert index.groups(-2.5).tolist() == [0, 0, 1]
    index.save(tmp_path / "x.nk")
    for build in (
        lambda: nk.Index(ROWS, "inner_product", pivots=2),
        lambda: nk.Index.load(tmp_path / "x.nk", pivots="auto"),
    ):
        with pytest.raises(nk.MetricError, match="inner_product is not a metric"):
            build()


@pytest.mark.parametrize("metric", ["tanimoto", "jaccard", "hamming"])
@pytest.mark.parametrize("convert", [np.asarray, np.ndarray.tolist, pd.DataFrame])
def test_packed_rows_match_unpacked_rows(metric, convert):
    packed, unpacked = convert(np.packbits(BITS, axis=1)), nk.Index(BITS, metric)
    index = nk.Index(packed[:100], metric, packed=True)
    index.add(packed[100:])
    assert repr(index) == f"Index(120 items, metric='{metric}', packed=True)"
    for count in (1, 9):
        expected = unpacked.nearest(BITS[:count], 5)
        np.testing.assert_array_equal(index.nearest(packed[:count], 5), expected)


@pytest.mark.parametrize("items", [BITS, sparse.csr_array(BITS), [set(row) for row in ROWS]])
def test_tanimoto_is_jaccard(items):
    index = nk.Index(items, "tanimoto")
    assert index.metric == "tanimoto"
    np.testing.assert_array_equal(index.nearest(k=3), nk.Index(items, "jaccard").nearest(k=3))


@pytest.mark.parametrize(
    ("metric", "options", "rows"),
    [
        ("minkowski", {"p": 3}, ROWS),
        ("inner_product", {}, ROWS),
        ("tanimoto", {"packed": True}, np.packbits(BITS, axis=1)),
    ],
)
def test_empty_index_keeps_its_options(metric, options, rows, tmp_path):
    nk.Index([], metric, **options).save(tmp_path / "x.nk")
    index = pickle.loads(pickle.dumps(nk.Index.load(tmp_path / "x.nk", metric)))
    index.add(rows)
    expected = nk.Index(rows, metric, **options).nearest(rows[:4], 3)
    np.testing.assert_array_equal(index.nearest(rows[:4], 3), expected)


@pytest.mark.parametrize("query", [ROWS[:1], ROWS[0], ROWS[0].tolist(), ROWS[:1].astype("f4")])
@pytest.mark.parametrize("radius", [2, 2.0, np.float32(2), np.array(2), [2]])
def test_single_query_matches_a_batch(query, radius):
    index = nk.Index(ROWS)
    index.remove([7])
    for search in (
        partial(index.nearest, k=np.int64(3)),
        partial(index.within, radius=radius),
        partial(index.nearest_within, k=3, radius=radius),
    ):
        single, batch = search(query), search(ROWS[:1], among=index.ids)
        assert (type(single), single.shape) == (type(batch), batch.shape)
        assert single.stats.computed >= single.ids.size
        for actual, expected in zip(single, batch, strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("radius", [-1, -0.5, math.nan, True, "1"])
def test_single_query_refuses_an_invalid_radius(radius):
    with pytest.raises(nk.NearkinError, match="radius must be"):
        nk.Index(ROWS).within(ROWS[:1], radius)
