"""A stored table opens with the same content, also from format version 1."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from nearkin import FormatError
from nearkin.storage.archive import read_archive, write_archive
from nearkin.tables.notation import Notation
from nearkin.tables.table import Table, as_table

FIXTURES = Path(__file__).parent / "fixtures"


def test_version_1_table_opens_with_same_content():
    with (FIXTURES / "table-version1.zip").open("rb") as file:
        table = Table.from_state(read_archive(file, "table"))
    expected = json.loads((FIXTURES / "table-version1.json").read_text())
    assert {name: table.get_strings(name) for name in table.names} == expected["texts"]
    fingerprints = {name: table.compute_fingerprints([name]).tolist() for name in table.names}
    assert fingerprints == expected["fingerprints"]
    assert table.notation == Notation(",", "mdy")
    assert table.get_numbers("amount")[[0, 2, 3]].tolist() == [1234.5, 7, 0.25]
    assert table.get_preview(3).startswith(b"\x89PNG")


def test_any_string_survives_storage():
    texts = ["a\0", "", "\0\0", "👩‍💻", "\ud800", "line\nbreak"] * 4
    file = io.BytesIO()
    write_archive(file, as_table(texts).to_state())
    table = Table.from_state(read_archive(file, "table"))
    assert table.get_strings("text", [4, 0]) == ["\ud800", "a\0"]
    assert table.get_strings("text") == texts


@pytest.mark.parametrize("row_count", [0, 3])
def test_text_columns_share_two_archive_members(row_count):
    cells = {f"c{n}": [f"é{n}", "", "x" * n][:row_count] for n in range(50)}
    file = io.BytesIO()
    write_archive(file, as_table(cells).to_state())
    assert len(zipfile.ZipFile(file).namelist()) == 3  # With the manifest.
    table = Table.from_state(read_archive(file, "table"))
    assert {name: table.get_strings(name) for name in table.names} == cells


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("offsets", np.array([0, 9, 5])),
        ("offsets", np.array([0, 3, 8])),  # Inside the two bytes of é.
        ("data", None),
        ("cell_types", 99),
        ("cell_types", np.zeros(1, np.uint8)),
        ("source", np.arange(40, dtype=np.uint8)),
    ],
)
def test_damaged_column_is_refused(key, value):
    state = as_table(pa.table({"tags": [["é"], []]})).to_state()
    (state["texts"] if key in state["texts"] else state["columns"][0])[key] = value
    with pytest.raises(FormatError, match="damaged"):
        Table.from_state(state)
