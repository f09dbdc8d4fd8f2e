"""Every container of the same rows gives the same results, and no masked value is ever used."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import nearkin as nk
from nearkin.estimators import NeighborsTransformer

# The names look like those of ids, and the values of "row" count the rows.
COLUMNS = {"page": [1, 1] * 15, "file": [0, 3] * 15, "has_url": [0, 4] * 15, "row": list(range(30))}
ROWS = np.array(list(COLUMNS.values()), np.float64).T

TABLE_TYPES = {
    "pandas": pd.DataFrame,
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow table": pa.table,
    "arrow batch": pa.record_batch,
    "dict": dict,
    "list of dicts": lambda columns: pd.DataFrame(columns).to_dict("records"),
    "structured array": lambda columns: pd.DataFrame(columns).to_records(index=False),
}


def create_tensor(rows, dtype="float32", **options):
    torch = pytest.importorskip("torch")
    return torch.tensor(rows, dtype=getattr(torch, dtype), **options)


VECTOR_TYPES = {
    "pandas lists": lambda rows: pd.Series(rows.tolist(), index=range(len(rows), 0, -1)),
    "pandas arrays": lambda rows: pd.Series(list(rows)),
    "pandas arrow": lambda rows: pd.Series(rows.tolist(), dtype=pd.ArrowDtype(pa.list_(pa.int8()))),
    "polars lists": lambda rows: pl.Series(rows.tolist()),
    "polars arrays": pl.Series,
    "arrow lists": lambda rows: pa.array(rows.tolist()),
    "arrow chunks": lambda rows: pa.chunked_array([rows[:1].tolist(), rows[1:].tolist()]),
    "arrow fixed": lambda rows: pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1]),
    "float16": lambda rows: rows.astype(np.float16),
    "bfloat16": lambda rows: rows.astype(pytest.importorskip("ml_dtypes").bfloat16),
    "unmasked": np.ma.array,
    "tensor": create_tensor,
    "bfloat16 tensor": lambda rows: create_tensor(rows, "bfloat16"),
    "tensor with gradient": lambda rows: create_tensor(rows, requires_grad=True),
    "list of tensors": lambda rows: list(create_tensor(rows, "bfloat16", requires_grad=True)),
}


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("name", TABLE_TYPES)
def test_named_metric_uses_every_numeric_column(name, metric):
    table = TABLE_TYPES[name](COLUMNS)
    reordered = TABLE_TYPES[name](dict(reversed(COLUMNS.items())))
    expected = nk.Index(ROWS, metric).nearest(ROWS, 4)
    np.testing.assert_array_equal(nk.Index(table, metric).nearest(reordered, 4), expected)


def test_columns_named_like_ids_count():
    frame = pd.DataFrame({"page": [1, 1], "file": [0, 3], "has_url": [0, 4]})
    assert nk.Index(frame).nearest(k=1).distances.tolist() == [[5], [5]]


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_function_gets_a_frames_columns_in_the_order_of_the_items(create_frame, tmp_path):
    nk.Index(create_frame({"x": [0.5, 10.5], "y": [7.5, 0.5]}), math.dist).save(tmp_path / "x.nk")
    index = nk.Index.load(tmp_path / "x.nk", math.dist)
    queries = create_frame({"y": [0.5], "other": [1.0], "x": [7.5]})
    assert index.nearest(queries, 1).distances.tolist() == [[3]]
    with pytest.raises(nk.InputError, match="missing column 'x'"):
        index.nearest(create_frame({"y": [0.5], "z": [7.5]}))


def test_index_that_starts_empty_matches_columns_by_name():
    index = nk.Index([])
    index.add(pd.DataFrame({"x": [0.5, 10.5], "y": [7.5, 0.5]}))
    assert index.nearest(pd.DataFrame({"y": [0.5], "x": [7.5]}), 1).distances.tolist() == [[3]]


@pytest.mark.parametrize("name", VECTOR_TYPES)
def test_container_of_vectors_is_read_as_rows(name):
    rows = VECTOR_TYPES[name](ROWS)
    for metric in ("euclidean", nk.mahalanobis(np.diag([1, 2, 3, 4]))):
        expected = nk.Index(ROWS, metric).nearest(ROWS, 4)
        np.testing.assert_array_equal(nk.Index(rows, metric).nearest(rows, 4), expected)
    transformer = NeighborsTransformer(4).fit(rows)
    np.testing.assert_array_equal(transformer.kneighbors(rows), nk.Index(ROWS).nearest(ROWS, 4))


@pytest.mark.parametrize("convert", [pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("bad_row", [[1.0], None, [1.0, None]])
def test_invalid_row_in_a_column_of_lists_is_named(convert, bad_row):
    with pytest.raises(nk.InputError, match="row 2"):
        nk.Index(convert([[0.0, 1.0], [2.0, 3.0], bad_row]))


@pytest.mark.parametrize(
    "convert", [lambda rows: rows, list, tuple, lambda rows: pd.Series(list(rows))]
)
@pytest.mark.parametrize(
    "metric", ["euclidean", "haversine", "hamming", math.dist, nk.mahalanobis(np.eye(2))], ids=str
)
def test_masked_value_is_refused(metric, convert):
    masked = convert(np.ma.array([[0, 1], [1, 1]], mask=[[0, 0], [0, 1]]))
    index = nk.Index([[0, 0], [1, 0]], metric)
    for call in (
        lambda: nk.Index(masked, metric).nearest(k=1),
        lambda: index.nearest(masked),
        lambda: index.within(convert(np.ma.array([[1, 1]], mask=[[0, 1]])), 5),
        lambda: index.add(masked),
    ):
        with pytest.raises(nk.NearkinError, match=r"(row|item|query) [013]"):
            call()


def test_masked_query_of_a_sparse_index_is_refused():
    with pytest.raises(nk.InputError, match="row 0"):
        nk.Index(sparse.eye_array(2)).nearest(np.ma.masked_equal([[0, -9999]], -9999))


def test_masked_radius_or_subset_is_refused():
    index, mask = nk.Index([[0], [1], [2]]), [False, True, False]
    with pytest.raises(nk.InputError, match="query row 1"):
        index.within([[0]] * 3, np.ma.array([1, 1, 1], mask=mask))
    for among in ([True, True, False], [0, 2, 1]):
        with pytest.raises(nk.InputTypeError, match="among"):
            index.nearest([[0]], among=np.ma.array(among, mask=mask))
