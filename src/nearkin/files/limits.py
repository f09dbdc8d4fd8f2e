"""The limits on input size. Each is checked before the work that it guards."""

import zipfile
from pathlib import Path

from nearkin.errors import TooLargeError
from nearkin.tables.arrow import get_string_buffers
from nearkin.tables.columns import TextColumn

MAX_ROWS = 20_000_000
MAX_COLUMNS = 16_384
MAX_CELLS = 200_000_000
MAX_CELL_BYTES = 1_000_000
# A text file, or what a workbook, Parquet, .npz or .gz file unpacks to.
MAX_TEXT_BYTES = 2_000_000_000
MAX_ARRAY_BYTES = 16_000_000_000
MAX_IMAGE_PIXELS = 120_000_000
MAX_DIRECTORY_FILES = 1_000_000


def check_limit(count: int, limit: int, unit: str, location: object) -> None:
    if count > limit:
        raise TooLargeError(f"{location} has {count:,} {unit}; the limit is {limit:,}")


def check_shape(row_count: int, column_count: int, location: object) -> None:
    check_limit(column_count, MAX_COLUMNS, "columns", location)
    check_limit(row_count, MAX_ROWS, "rows", location)
    check_limit(row_count * column_count, MAX_CELLS, "cells", location)


def check_unpacked_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    check_limit(size, MAX_TEXT_BYTES, "bytes once unpacked", path)


def check_cell_sizes(column: TextColumn, name: str, location: object) -> None:
    if len(get_string_buffers(column.array)[1]) > MAX_CELL_BYTES:
        lengths = column.get_byte_lengths()
        cell = f"row {lengths.argmax()} of column {name!r} in {location}"
        check_limit(int(lengths.max()), MAX_CELL_BYTES, "bytes", cell)
