"""Input past a limit is refused before it is unpacked."""

import gzip
import struct
import zlib

import numpy as np
import openpyxl
import polars as pl
import pytest

from nearkin import InputError, TooLargeError
from nearkin.files import limits
from nearkin.files.reading import read

FRAME = pl.DataFrame({"name": ["a" * 300] * 200, "x": range(200), "y": range(200)})
WRITERS = {
    "csv": FRAME.write_csv,
    "parquet": FRAME.write_parquet,
    "jsonl": FRAME.write_ndjson,
    "xlsx": FRAME.write_excel,
    "csv.gz": lambda path: path.write_bytes(gzip.compress(FRAME.write_csv().encode())),
}


@pytest.mark.parametrize("extension", WRITERS)
@pytest.mark.parametrize(
    ("limit", "value"),
    [
        ("MAX_ROWS", 199),
        ("MAX_COLUMNS", 2),
        ("MAX_CELLS", 599),
        ("MAX_CELL_BYTES", 299),
        ("MAX_TEXT_BYTES", 10_000),
    ],
)
def test_every_format_enforces_every_limit(tmp_path, monkeypatch, extension, limit, value):
    path = tmp_path / f"a.{extension}"
    WRITERS[extension](path)
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(TooLargeError, match=rf"a\.{extension}.*the limit is {value:,}"):
        read(path)


def test_distant_sheet_cell_is_refused_before_allocation(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(tmp_path / "a.xlsx")
    with pytest.raises(TooLargeError, match="XFD1048576"):
        read(tmp_path / "a.xlsx")


@pytest.mark.parametrize("side", [11_000, 100_000])
def test_huge_image_is_refused_by_its_header(tmp_path, side):
    def build_chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = build_chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + build_chunk(b"IDAT"))
    with pytest.raises(TooLargeError, match=r"a\.png.*pixels"):
        read(tmp_path)


def test_truncated_array_is_refused(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path / "a.npy")
