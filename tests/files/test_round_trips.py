"""A typed cell survives reading, storage and export, in every format that can hold it."""

import csv
import datetime as dt
import io
import json
import uuid
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from nearkin.files.reading import read
from nearkin.files.writing import write_batches, write_table
from nearkin.storage.archive import read_archive, write_archive
from nearkin.tables.table import Table, as_table

MOMENT = dt.datetime(2024, 7, 2, 3, 4, 5)
# Each type, a value, and that value in XLSX, JSON Lines and CSV.
ARROW_CELLS = {
    "text": (pa.string(), "1.10", "1.10", "1.10", "1.10"),
    "marker": (pa.string(), "n/a", "n/a", "n/a", "n/a"),
    "int8": (pa.int8(), -3, -3, -3, "-3"),
    "int64": (pa.int64(), 2**60 + 1, str(2**60 + 1), 2**60 + 1, str(2**60 + 1)),
    "uint64": (pa.uint64(), 2**64 - 1, str(2**64 - 1), 2**64 - 1, str(2**64 - 1)),
    "float16": (pa.float16(), 0.5, 0.5, 0.5, "0.5"),
    "float32": (pa.float32(), 2.0, 2, 2.0, "2.0"),
    "float64": (pa.float64(), 0.1 + 0.2, 0.1 + 0.2, 0.1 + 0.2, repr(0.1 + 0.2)),
    "infinity": (pa.float64(), -np.inf, "-inf", "-inf", "-inf"),
    "decimal": (pa.decimal128(9, 3), Decimal("-1.250"), -1.25, -1.25, "-1.250"),
    "zero": (pa.decimal128(20, 10), Decimal(0), 0, 0.0, "0.0000000000"),
    "long": (pa.decimal128(30), Decimal(10**25 + 1), str(10**25 + 1), 10**25 + 1, str(10**25 + 1)),
    "bool": (pa.bool_(), False, False, False, "False"),
    "date": (pa.date32(), MOMENT.date(), dt.datetime(2024, 7, 2), "2024-07-02", "2024-07-02"),
    "old": (pa.date32(), dt.date(1850, 1, 2), "1850-01-02", "1850-01-02", "1850-01-02"),
    "timestamp": (pa.timestamp("ns"), MOMENT, MOMENT, str(MOMENT), str(MOMENT)),
    "zoned": (pa.timestamp("us", "Europe/Oslo"), MOMENT, *["2024-07-02 05:04:05+02:00"] * 3),
    "time": (pa.time64("us"), MOMENT.time(), MOMENT.time(), "03:04:05", "03:04:05"),
    "duration": (pa.duration("ms"), *[dt.timedelta(hours=26)] * 2, "26:00:00", "26:00:00"),
    "tags": (pa.list_(pa.string()), ["a", "é"], '["a", "é"]', ["a", "é"], '["a", "é"]'),
    "struct": (pa.struct({"x": pa.int8()}), {"x": 1}, '{"x": 1}', {"x": 1}, '{"x": 1}'),
    "binary": (pa.binary(), b"a\xff", *["a\\xff"] * 3),
    "uuid": (pa.uuid(), uuid.UUID(int=1), *[str(uuid.UUID(int=1))] * 3),
    "bits": (pa.list_(pa.bool_()), [True, False], None, [True, False], None),
    "ids": (pa.list_(pa.int64()), [2**60 + 1, None], None, [2**60 + 1, None], None),
}
ARROW_TABLE = pa.table(
    {name: pa.array([value, None, value], kind) for name, (kind, value, *_) in ARROW_CELLS.items()}
).append_column("row", pa.array([0, 1, 2]))

SHEET_COLUMNS = {
    "text": ["1.10", "1,2", "n/a", "007"],
    "number": [1.25, 3, None, 0.1 + 0.7],
    "measured": [1.25, "n/a", 3, 4],
    "flag": [True, False, None, True],
    "day": [dt.datetime(2024, 1, 2), MOMENT, None, MOMENT],
    "time": [MOMENT.time(), dt.timedelta(hours=30), None, dt.time(23, 59)],
    "mixed": [1.5, "1.5", True, MOMENT],
}


def store_and_load(table):
    file = io.BytesIO()
    write_archive(file, table.to_state())
    return Table.from_state(read_archive(file, "table"))


def export_in_batches(table, path):
    """Go through everything that a lesson or an index does to its rows before they are written."""
    table = store_and_load(
        Table.concat_rows([table.take_rows([0]), table.take_rows(slice(1, None))])
    )
    table = table.infer_types()
    write_batches([table.take_rows([row]) for row in range(len(table))], path)
    return path


def read_sheet_columns(path):
    columns = openpyxl.load_workbook(path).active.iter_cols(values_only=True)
    return {name: list(cells) for name, *cells in columns}


def read_json_columns(path):
    rows = list(map(json.loads, path.read_bytes().splitlines()))
    return {name: [row[name] for row in rows] for name in rows[0]}


def read_csv_columns(path):
    with path.open(encoding="utf-8", newline="") as file:
        return {name: list(cells) for name, *cells in zip(*csv.reader(file), strict=True)}


@pytest.fixture
def parquet_table(tmp_path):
    pq.write_table(ARROW_TABLE, tmp_path / "source.parquet")
    return read(tmp_path / "source.parquet").table


@pytest.fixture
def sheet_table(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "source.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        formats = {dt.datetime: "d.m.yyyy hh:mm", dt.time: "hh:mm:ss", dt.timedelta: "[h]:mm"}
        for column, (name, cells) in enumerate(SHEET_COLUMNS.items()):
            for row, cell in enumerate([name, *cells]):
                cell_format = workbook.add_format(
                    {"num_format": formats.get(type(cell), "General")}
                )
                sheet.write(row, column, cell, cell_format)
    return read(tmp_path / "source.xlsx").table


def test_parquet_to_parquet_keeps_types_and_values(parquet_table, tmp_path):
    written = pq.read_table(export_in_batches(parquet_table, tmp_path / "a.parquet"))
    assert written.equals(pq.read_table(tmp_path / "source.parquet"))


@pytest.mark.parametrize(
    ("extension", "read_columns", "position", "null"),
    [
        ("xlsx", read_sheet_columns, 2, None),
        ("jsonl", read_json_columns, 3, None),
        ("csv", read_csv_columns, 4, ""),
    ],
)
def test_parquet_to_other_formats(parquet_table, tmp_path, extension, read_columns, position, null):
    written = read_columns(export_in_batches(parquet_table, tmp_path / f"a.{extension}"))
    del written["row"]
    values = {name: entry[position] for name, entry in ARROW_CELLS.items()}
    assert written == {name: [v, null, v] for name, v in values.items() if v is not None}
    assert type(written["bool"][0]) is type(values["bool"])


def test_sheet_to_sheet_keeps_types_and_values(sheet_table, tmp_path):
    written = read_sheet_columns(export_in_batches(sheet_table, tmp_path / "a.xlsx"))
    assert repr(written) == repr(SHEET_COLUMNS)


def test_sheet_to_json_lines_keeps_types(sheet_table, tmp_path):
    written = read_json_columns(export_in_batches(sheet_table, tmp_path / "a.jsonl"))
    assert repr(written["mixed"]) == repr([1.5, "1.5", True, str(MOMENT)])
    assert all(written[name] == SHEET_COLUMNS[name] for name in ("text", "measured", "flag"))


def test_sheet_to_parquet_uses_one_type_a_column(sheet_table, tmp_path):
    written = pq.read_table(export_in_batches(sheet_table, tmp_path / "a.parquet")).to_pydict()
    assert all(written[name] == SHEET_COLUMNS[name] for name in ("text", "number", "flag", "day"))
    assert written["measured"] == [1.25, None, 3, 4]
    assert written["mixed"] == ["1.5", "1.5", "True", str(MOMENT)]


def test_json_lines_to_json_lines_keeps_every_value(read_content, tmp_path):
    columns = {
        "id": [10**25 + 1, 7],
        "wide": [2**60 + 1, 0.5],
        "version": ["1.10", "2"],
        "mixed": ["1", 1],
        "parts": [[{"a": 1}], []],
        "tags": [["a"], None],
    }
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    table = read_content("\n".join(map(json.dumps, rows)), "source.jsonl").table
    assert read_json_columns(export_in_batches(table, tmp_path / "a.jsonl")) == columns
    written = pq.read_table(export_in_batches(table, tmp_path / "a.parquet")).to_pydict()
    assert (written["tags"], written["version"]) == (columns["tags"], columns["version"])


@pytest.mark.parametrize("library", ["arrow", "pandas", "polars"])
def test_frame_to_parquet_keeps_values(tmp_path, library):
    source = ARROW_TABLE.drop_columns("uuid")
    frames = {
        "arrow": lambda: source,
        "pandas": lambda: source.to_pandas(types_mapper=pd.ArrowDtype),
        "polars": lambda: pl.from_arrow(source),
    }
    write_table(as_table(frames[library]()), tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet").to_pydict() == source.to_pydict()


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ("n;x\nb;1,705\nc;0,5\n", [1.44, 1.705, 0.5]),
        ("n;x\nb;1,705\n", ["1.44", "1,705"]),
        ('{"n": "b", "x": 1.705}', [1.44, 1.705]),
    ],
)
def test_added_rows_keep_their_own_decimal_mark(read_content, tmp_path, added, expected):
    first = read_content("n,x\na,1.44\n").table
    second = read_content(added, "b.jsonl" if "{" in added else "b.csv").table
    write_table(store_and_load(Table.concat_rows([first, second])), tmp_path / "a.jsonl")
    assert read_json_columns(tmp_path / "a.jsonl")["x"] == expected


def test_csv_columns_of_bare_numbers_are_exported_as_numbers(read_content, tmp_path):
    content = (
        "n;x;id;long;cost;well;zero\n1;1,5;007;-12345678901234567;$5;1E5;0\nNA;2;8;2;$6;2E3;-0,5\n"
    )
    write_table(read_content(content).table, tmp_path / "a.jsonl")
    assert repr(read_json_columns(tmp_path / "a.jsonl")) == repr(
        {
            "n": [1, None],
            "x": [1.5, 2.0],
            "id": ["007", "8"],
            "long": ["-12345678901234567", "2"],
            "cost": ["$5", "$6"],
            "well": ["1E5", "2E3"],
            "zero": [0.0, -0.5],
        }
    )
