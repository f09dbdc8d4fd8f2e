"""Results are written whole or not at all, and a user's text stays text."""

import csv
import datetime
import json
import stat

import numpy as np
import openpyxl
import polars as pl
import pytest

from nearkin import InputError, TooLargeError
from nearkin.files.reading import read
from nearkin.files.writers import batches
from nearkin.files.writing import write_batches, write_table
from nearkin.tables.columns import TextColumn
from nearkin.tables.table import Table

EXTENSIONS = [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"]
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@x", "\t=1", " =1", "{=1}", "<r><t>x</t></r>", "http://a"]
TABLE = Table(
    {"=text": FORMULAS, "number": TextColumn(["-1.5"] * 9), "code": ["007"] * 8 + ["1" * 20]}
)


def read_csv_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_csv_escapes_formulas_but_not_numbers(tmp_path):
    write_table(TABLE, tmp_path / "a.csv")
    texts, numbers, codes = zip(*read_csv_rows(tmp_path / "a.csv"), strict=True)
    assert list(texts) == ["'=text", *(f"'{text}" for text in FORMULAS[:6]), *FORMULAS[6:]]
    assert (numbers[1], codes[1], codes[-1]) == ("-1.5", "007", "1" * 20)


@pytest.mark.parametrize("cell", ["-1+1", "-1.5*A1", "-1\n+1", "-1\0x"])
def test_formula_among_negative_numbers_is_escaped(cell, tmp_path):
    write_table(Table({"t": ["-1.5", cell, "-2"]}), tmp_path / "a.csv")
    assert read_csv_rows(tmp_path / "a.csv")[1:] == [["-1.5"], [f"'{cell}"], ["-2"]]


def test_csv_keeps_line_breaks_inside_their_cell(tmp_path):
    texts = ["a\r=1", "b\nc", 'd"e,f']
    write_table(Table({"t": texts}), tmp_path / "a.csv")
    assert read_csv_rows(tmp_path / "a.csv")[1:] == [[text] for text in texts]


def test_workbook_has_text_cells_for_text(tmp_path):
    write_table(TABLE, tmp_path / "a.xlsx")
    texts, numbers, codes = openpyxl.load_workbook(tmp_path / "a.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in texts] == [
        (t, "s") for t in ["=text", *FORMULAS]
    ]
    assert (numbers[1].value, codes[1].value, codes[-1].value) == (-1.5, "007", "1" * 20)


def test_parquet_and_json_lines_are_exact(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 2)
    columns = {
        "text": [None, None, "=1", "", "é\0"],
        "whole": [2**60 + 1, None, 0, -1, 5],
        "real": [0.1 + 0.2, None, 1e-300, -1.5, 2.0],
        "ok": [True, None, False, True, True],
        "vector": [[0.1, 1 / 3]] * 5,
    }
    days = [datetime.date(2024, 1, 2), None] + [datetime.date(1960, 1, 1)] * 3
    table = Table(columns | {"day": np.array(days, "M8[D]")})
    write_table(table, tmp_path / "a.parquet")
    write_table(table, tmp_path / "a.jsonl")
    assert pl.read_parquet(tmp_path / "a.parquet").to_dict(as_series=False) == columns | {
        "day": days
    }
    rows = [json.loads(line) for line in (tmp_path / "a.jsonl").read_bytes().splitlines()]
    assert {name: [row[name] for row in rows] for name in columns} == columns
    assert rows[0]["day"] == "2024-01-02"


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.float32, np.float64])
def test_vectors_keep_their_order_and_digits_across_batches(dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CELLS", 30_000)
    vectors = np.random.default_rng(0).uniform(0, 9, (700, 500)).clip(1) - 1
    vectors = np.asfortranarray(vectors.astype(dtype))
    write_table(
        Table({"v": vectors, "id": np.arange(700), "w": vectors[::-1, :2]}), tmp_path / "a.parquet"
    )
    frame = pl.read_parquet(tmp_path / "a.parquet")
    assert frame["v"].to_list() == vectors.tolist()
    assert frame["w"].to_list() == vectors[::-1, :2].tolist()
    assert frame["id"].to_list() == list(range(700))


@pytest.mark.parametrize("extension", [".parquet", ".jsonl"])
def test_missing_vector_is_written_as_null(extension, tmp_path):
    path = tmp_path / f"a{extension}"
    write_table(Table({"v": np.array([[1, 2], [np.nan, np.nan], [3, 4]])}), path)
    frame = pl.read_parquet(path) if extension == ".parquet" else pl.read_ndjson(path)
    assert frame["v"].to_list() == [[1, 2], None, [3, 4]]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_interrupted_write_preserves_old_file(tmp_path, extension):
    def iter_tables():
        yield TABLE
        raise KeyboardInterrupt

    path = tmp_path / f"a{extension}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_batches(iter_tables(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_full_disk_raises_and_preserves_old_file(tmp_path, extension):
    resource = pytest.importorskip("resource")
    path = tmp_path / f"a{extension}"
    path.write_text("old")
    table = Table({"x": np.random.default_rng(0).random(20_000)})
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=r"cannot write .*too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, before[1]))
        try:
            write_table(table, path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_oversized_sheet_is_refused_not_truncated(tmp_path):
    for table in (Table({"t": ["x" * 40_000]}), Table({"n": np.arange(2**20)})):
        with pytest.raises(TooLargeError, match=r"write \.csv"):
            write_table(table, tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


def test_unknown_extension_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.parquet"):
        write_table(TABLE, tmp_path / "a.doc")


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_output_is_no_more_readable_than_its_source(tmp_path, extension):
    source = tmp_path / "source"
    source.touch(0o600)
    write_table(TABLE, tmp_path / f"a{extension}", sources=[source])
    assert stat.S_IMODE((tmp_path / f"a{extension}").stat().st_mode) == 0o600


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_lone_surrogate_is_replaced(tmp_path, extension):
    write_table(Table({"text": ["a\ud800", "é"], "n": [1, 2]}), tmp_path / f"a{extension}")
    assert read(tmp_path / f"a{extension}").table.get_strings("text") == ["a?", "é"]


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_table_without_rows_is_written(tmp_path, extension):
    table = Table({"t": ["a"], "x": [0.5], "d": [datetime.date.min], "v": [[1.0, 2.0]]})
    write_table(table.take_rows([]), tmp_path / f"a{extension}")
    with pytest.raises(InputError, match=r"no rows|is empty"):
        read(tmp_path / f"a{extension}")
