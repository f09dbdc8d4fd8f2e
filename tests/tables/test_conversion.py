"""Every container of rows gives the same table."""

import datetime as dt
import io
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from nearkin import InputError, InputTypeError
from nearkin.storage.archive import write_archive
from nearkin.tables.frames import get_row_mapping, unwrap_array
from nearkin.tables.table import as_table, extract_single_column, is_tabular

COLUMNS = {"name": ["Ann", None, "Zoë"], "size": [1.5, None, 3.0], "big": [2**60 + 1, None, 7]}
CONTAINERS = {
    "dict": COLUMNS,
    "records": pa.table(COLUMNS).to_pylist(),
    "pandas": pd.DataFrame(COLUMNS | {"big": pd.array(COLUMNS["big"], "Int64")}),
    "pandas objects": pd.DataFrame(COLUMNS, dtype=object),
    "pandas categories": pd.DataFrame(COLUMNS, dtype=object).astype({"name": "category"}),
    "rows of a frame": [row for _, row in pd.DataFrame(COLUMNS, dtype=object).iterrows()],
    "polars": pl.DataFrame(COLUMNS),
    "arrow": pa.table(COLUMNS),
    "record batch": pa.record_batch(COLUMNS),
    "dict of pandas arrays": {name: pd.array(cells) for name, cells in COLUMNS.items()},
    "dict of series": pl.DataFrame(COLUMNS).to_dict(),
    "dict of arrow arrays": {name: pa.array(cells) for name, cells in COLUMNS.items()},
}
VECTORS = [[1.0, 2.0], [3.0, 4.0]]


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_cells(container):
    assert is_tabular(CONTAINERS[container])
    table = as_table(CONTAINERS[container])
    assert {name: column.to_objects() for name, column in table.columns.items()} == COLUMNS
    assert table.get_strings("big") == [str(2**60 + 1), "", "7"]
    np.testing.assert_array_equal(
        table.compute_fingerprints(), as_table(COLUMNS).compute_fingerprints()
    )


def test_containers_without_column_names_are_not_tabular():
    containers = [np.eye(2), ["a"], [[1]], [], sparse.dok_array((2, 2)), pd.Series([1]), object()]
    assert not any(map(is_tabular, containers))


def test_duplicate_and_numeric_column_names_are_kept():
    assert as_table(pd.DataFrame([[1, 2, 3]], columns=["a", "a", 0])).names == ["a", "a_2", "0"]


def test_table_shares_no_memory_with_its_input():
    values, frame = np.arange(4.0), pd.DataFrame({"x": np.arange(4.0)})
    tables, vectors = [as_table({"x": values}), as_table(frame)], as_table(values.reshape(2, 2))
    values[:], frame.iloc[:, 0] = 9, 9
    assert [table.get_numbers("x").tolist() for table in tables] == [[0, 1, 2, 3]] * 2
    assert vectors.get_strings("vector") == ["0, 1", "2, 3"]


@pytest.mark.parametrize(
    "cells",
    [
        [2**64 - 1, None],
        [10**30, 1],
        [2**60 + 1, 0.5],
        [Decimal("0.1234567890123456789012"), None],
        [1, "1", True, None, 1.5],
        [dt.date(2024, 1, 2), dt.datetime(2024, 1, 2, 3)],
        [dt.datetime(2024, 1, 2, tzinfo=dt.UTC), None],
        [dt.time(1, 2), None],
        [dt.timedelta(seconds=-90.5), None],
        [[2**60 + 1, 0.5], [1, 2]],
        [["a"], {"b": 1}],
        ["\ud800", None],
    ],
)
@pytest.mark.parametrize("wrap", [list, lambda cells: pd.Series(cells, dtype=object)])
def test_python_objects_keep_type_and_value(cells, wrap):
    assert repr(as_table({"x": wrap(cells)}).get_column("x").to_objects()) == repr(cells)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(VECTORS),
        pd.Series(list(np.array(VECTORS))),
        pl.Series(VECTORS),
        pl.Series(np.array(VECTORS)),
        pa.array(VECTORS),
        pa.array([[9.0, 9.0], *VECTORS], pa.list_(pa.float32(), 2))[1:],
        pa.chunked_array([VECTORS[:1], VECTORS[1:]]),
    ],
)
def test_column_of_equal_lists_is_vectors(column):
    assert as_table(column).get_vectors("vector").tolist() == VECTORS
    assert np.asarray(unwrap_array(column)).tolist() == VECTORS


@pytest.mark.parametrize("wrap", [lambda rows: rows, list, lambda rows: {"vector": rows}])
def test_masked_values_are_missing(wrap):
    masked = np.ma.masked_equal([[1, -9999], [3, 4]], -9999)
    np.testing.assert_array_equal(
        as_table(wrap(masked)).get_vectors("vector"), [[1, np.nan], [3, 4]]
    )
    column = as_table({"x": masked[:, 1]}).get_column("x")
    assert column.to_objects() == [None, 4] and -9999 not in column.values


@pytest.mark.parametrize("wrap", [lambda rows: rows, list])
def test_unwrapping_refuses_masked_values(wrap):
    with pytest.raises(InputError, match="row 1 has a masked value"):
        unwrap_array(wrap(np.ma.masked_equal([[3, 4], [1, -9999]], -9999)))


def test_tensors_are_vectors():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(VECTORS, dtype=torch.bfloat16, requires_grad=True)
    for rows in (tensor, list(tensor), {"vector": tensor}, {"vector": list(tensor)}):
        assert as_table(rows).get_vectors("vector").tolist() == VECTORS


def test_single_column_and_single_row_are_extracted():
    assert extract_single_column(pl.DataFrame({"a": ["x", None]})) == ["x", None]
    with pytest.raises(InputError, match="one column"):
        extract_single_column(COLUMNS)
    assert get_row_mapping(CONTAINERS["pandas objects"].iloc[0]) == CONTAINERS["records"][0]
    assert [get_row_mapping(row) for row in (pd.Series([1]), pl.Series([1]), [1])] == [None] * 3


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ("abc", InputTypeError, "not one string"),
        ([[1, 2], [3]], InputError, "row 1 has 1 values"),
        ([[], "a"], InputError, "row 1 is 'a'"),
        ({"a": [1, 2], "b": [1]}, InputError, "same number of rows"),
        (np.zeros((2, 2, 2)), InputError, "2-D"),
        (np.zeros((2, 2), complex), InputTypeError, "complex"),
        (sparse.dok_array((2, 2)), InputTypeError, "sparse"),
        (pl.LazyFrame({"a": [1]}), InputTypeError, "collect"),
    ],
)
def test_malformed_rows_are_refused(rows, error, message):
    with pytest.raises(error, match=message):
        as_table(rows)


def test_plain_containers_load_no_heavy_library():
    script = (
        "import sys, nearkin.features.recipe, nearkin.tables.table as t;"
        "t.as_table([[1.0, 2.0]]), t.as_table(['a']).get_strings('text'); print(*sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert not {"sklearn", "pandas", "pyarrow", "narwhals"} & set(output.split())


@pytest.mark.parametrize(
    "cells",
    [
        [dt.timedelta(days=10**9 - 1), dt.timedelta(hours=1)],
        np.array([86_400 * (10**9 - 1), 3600], "m8[s]"),
        pa.array([86_400_000 * (10**9 - 1), 3_600_000], pa.duration("ms")),
    ],
)
def test_durations_beyond_int64_microseconds_keep_their_value(cells):
    table = as_table({"took": cells})
    assert table.get_strings("took") == [f"{24 * (10**9 - 1)}:00:00", "1:00:00"]
    assert table.get_numbers("took").tolist() == pytest.approx([86_400 * (10**9 - 1), 3600])


ENCODED = pa.array(["secret", "x"]).dictionary_encode()


@pytest.mark.parametrize(
    "cells",
    [
        ENCODED,
        pa.ListArray.from_arrays([0, 1, 2], ENCODED),
        pa.FixedSizeListArray.from_arrays(ENCODED, 1),
        pa.StructArray.from_arrays([ENCODED], ["a"]),
        pa.MapArray.from_arrays([0, 1, 2], pa.array(["k", "k"]), ENCODED),
        pa.array([["secret"], ["x"]], pa.list_view(pa.string())),
        pl.Series([["secret"], ["x"]], dtype=pl.List(pl.Categorical)),
    ],
)
def test_encoded_values_of_other_rows_are_not_stored(cells):
    table = as_table({"c": cells})
    file = io.BytesIO()
    write_archive(file, table.take_rows([1]).to_state())
    assert b"secret" not in file.getvalue()
    assert "secret" in table.get_strings("c")[0] and "x" in table.get_strings("c")[1]
