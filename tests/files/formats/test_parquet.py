"""Parquet columns are read as pyarrow reads them."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from nearkin import InputError
from nearkin.features.recipe import Recipe
from nearkin.files.options import ReadOptions
from nearkin.files.reading import read


@pytest.fixture
def read_columns(tmp_path):
    def write_and_read(columns, options=None, **write_options):
        pq.write_table(pa.table(columns), tmp_path / "a.parquet", **write_options)
        return read(tmp_path / "a.parquet", options).table

    return write_and_read


@pytest.mark.parametrize("decimal", [None, ","])
def test_decimals_are_not_parsed_again(read_columns, decimal):
    columns = {"mass": [Decimal("1.250"), None, Decimal("12.000")], "tags": ["1,5", "2,5", "3,5"]}
    table = read_columns(columns, ReadOptions(decimal=decimal))
    np.testing.assert_array_equal(table.get_numbers("mass"), [1.25, np.nan, 12])
    assert table.get_strings("mass") == ["1.250", "", "12.000"]
    assert table.infer_content("mass") == "number"


@pytest.mark.parametrize(("unit", "count"), [("s", 60), ("us", 6 * 10**7), ("ns", 6 * 10**10)])
def test_durations_are_seconds_in_every_unit(read_columns, unit, count):
    table = read_columns({"took": pa.array([count, None], pa.duration(unit))})
    np.testing.assert_array_equal(table.get_times("took"), [60, np.nan])
    assert table.get_strings("took") == ["0:01:00", ""]
    recipe = Recipe.fit(table.take_rows([0]), scale=False)
    assert recipe.transform({"took": ["0:02:00", "1:00:00"]}).tolist() == [[120], [3600]]


@pytest.mark.parametrize("frequency", ["M", "Q", "Y", "D", "h", "W", "W-TUE"])
def test_periods_start_when_pandas_says(tmp_path, frequency):
    periods = pd.period_range("2024-01-01", periods=3, freq=frequency)
    pd.DataFrame({"period": periods}).to_parquet(tmp_path / "a.parquet")
    cells = read(tmp_path / "a.parquet").table.get_strings("period")
    assert [pd.Period(cell).start_time for cell in cells] == list(periods.start_time)


def test_reading_and_writing_do_not_import_pandas(tmp_path):
    frame = pd.DataFrame({"month": pd.period_range("2024-01", periods=2, freq="M")})
    frame = frame.assign(text=["a", None], mass=[1.5, None], vector=[[1.0, 2.0]] * 2)
    frame.to_parquet(tmp_path / "a.parquet")
    script = """
import sys
from nearkin.files.reading import read
from nearkin.files.writing import write_table
table = read("a.parquet").table
for name in ("b.csv", "b.jsonl", "b.xlsx", "b.parquet"):
    write_table(table, name)
    copy = read(name).table
    copy.compute_fingerprints(), copy.infer_types().to_state()
    assert copy.get_strings("month") == ["2024-01", "2024-02"], name
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert pd.read_parquet(tmp_path / "b.parquet")["month"].equals(frame["month"])


def test_float16_with_byte_stream_split_is_read(read_columns):
    values = np.array([0.5, -2], np.float16)
    table = read_columns({"x": values}, use_dictionary=False, use_byte_stream_split=True)
    assert table.get_numbers("x").tolist() == [0.5, -2]


def test_lists_are_vectors_or_lists(read_columns):
    columns = {
        "bits": [[True, False], [False, False], [True, True]],
        "ids": [[2**60 + 1, 0]] * 3,
        "tags": [["a", "b"], [], None],
        "ragged": [[0.5, 1.5], [2.5], [0.5, 1.5]],
    }
    table = read_columns(columns, row_group_size=2)
    assert list(map(table.infer_content, columns)) == ["vector", "vector", "list", "vector"]
    assert table.get_vectors("bits").dtype == bool
    assert table.get_vectors("ids").tolist() == columns["ids"]
    assert table.get_lists("tags") == [["a", "b"], [], []]
    with pytest.raises(InputError, match=r"'ragged' holds vectors of 2 numbers, but row 1"):
        table.get_vectors("ragged")


def test_partition_columns_are_kept(tmp_path):
    columns = {"x": [1, 2, 3], "country": ["Côte d'Ivoire/CI", None, "NA"], "year": [2024, 7, 7]}
    pq.write_to_dataset(pa.table(columns), tmp_path / "a=b", partition_cols=["country", "year"])
    table = read(tmp_path / "a=b").table.infer_types()
    table = table.take_rows(np.argsort(table.get_numbers("x")))
    assert {name: column.to_objects() for name, column in table.columns.items()} == columns


def test_single_file_gets_no_column_from_its_path(tmp_path):
    path = tmp_path / "year=2024" / "it's [1].parquet"
    path.parent.mkdir()
    pq.write_table(pa.table({'a "b"': [2**60 + 1]}), path)
    table = read(path).table
    assert {name: table.get_strings(name) for name in table.names} == {'a "b"': [str(2**60 + 1)]}


def test_files_of_a_directory_are_in_natural_order(tmp_path):
    for number in (10, 2):
        pq.write_table(pa.table({"x": [number]}), tmp_path / f"part.{number}.parquet")
    pq.write_table(pa.table({"x": pa.nulls(0)}), tmp_path / "part.3.parquet")
    assert read(tmp_path).table.get_column("x").to_objects() == [2, 10]
