"""Write an XLSX workbook. A value that no cell type holds exactly is written as text."""

import datetime as dt
import io
import math
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import clear_frames
from typing import Any

from nearkin.errors import TooLargeError
from nearkin.files.writers.batches import Batch, iter_batches
from nearkin.tables.cells import format_cell, get_cell_type
from nearkin.tables.table import Table

MAX_SHEET_ROWS, MAX_SHEET_COLUMNS, MAX_SHEET_CHARACTERS = 1_048_576, 16_384, 32_767
# A spreadsheet shows 15 digits of a number, and would change the rest of a longer id when edited.
MAX_SHEET_INTEGER = 10**15 - 1

# Before this day, spreadsheets disagree on serial numbers.
_MIN_SHEET_DATE = dt.date(1900, 3, 1)
_NUMBER_FORMATS = {
    dt.date: "yyyy-mm-dd",
    dt.datetime: "yyyy-mm-dd hh:mm:ss",
    dt.time: "hh:mm:ss",
    dt.timedelta: "[h]:mm:ss",
}


class _ExactFloat(float):
    """XlsxWriter formats a number with 16 digits, and some floats need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self).upper().removesuffix(".0")


def write_workbook(tables: Iterable[Table], path: Path) -> None:
    import xlsxwriter

    batches = _collect_batches(tables)
    archive = io.BytesIO()  # After a failed write, XlsxWriter would leave its file open.
    try:
        with TemporaryDirectory(prefix="nearkin-") as directory:
            settings = {"constant_memory": True, "tmpdir": directory, "use_zip64": True}
            with xlsxwriter.Workbook(archive, settings) as workbook:
                _write_sheet(workbook, batches)
    except xlsxwriter.exceptions.FileCreateError as error:
        clear_frames(error.args[0].__traceback__)  # Lets the archive close while it still can.
        raise error.args[0] from None
    path.write_bytes(archive.getbuffer())


def _collect_batches(tables: Iterable[Table]) -> list[Batch]:
    """Count all rows before any is written, so that a refusal is quick."""
    batches, row_count = [], 0
    for batch in iter_batches(tables, with_vectors=False):
        batches.append(batch)
        row_count += len(next(iter(batch.values()), ()))
        if row_count >= MAX_SHEET_ROWS or len(batch) > MAX_SHEET_COLUMNS:
            raise TooLargeError(
                f"a sheet holds {MAX_SHEET_ROWS - 1:,} rows of {MAX_SHEET_COLUMNS:,} columns; "
                "write .csv or .parquet"
            )
    return batches


def _write_sheet(workbook: Any, batches: list[Batch]) -> None:
    sheet = workbook.add_worksheet()
    sheet.freeze_panes(1, 0)
    formats = {
        cell_type: workbook.add_format({"num_format": number_format})
        for cell_type, number_format in _NUMBER_FORMATS.items()
    }
    for column, name in enumerate(batches[0]):
        _write_text(sheet, 0, column, name)
    columns_by_batch = ([column.to_objects() for column in batch.values()] for batch in batches)
    rows = (cells for columns in columns_by_batch for cells in zip(*columns, strict=True))
    widened = set()
    for row, cells in enumerate(rows, 1):
        for column, cell in enumerate(cells):
            if cell is None or cell == "":
                continue
            if isinstance(cell, bool):
                sheet.write_boolean(row, column, cell)
            elif isinstance(cell, float) and math.isfinite(cell):
                sheet.write_number(row, column, _ExactFloat(cell))
            elif isinstance(cell, int) and abs(cell) <= MAX_SHEET_INTEGER:
                sheet.write_number(row, column, cell)
            elif type(cell) in formats and _is_sheet_time(cell):
                sheet.write_datetime(row, column, cell, formats[type(cell)])
                if column not in widened:  # A date in too narrow a column is shown as ####.
                    sheet.set_column(column, column, len(_NUMBER_FORMATS[type(cell)]) + 1)
                    widened.add(column)
            else:
                text = (
                    cell if isinstance(cell, str) else format_cell(cell, get_cell_type(type(cell)))
                )
                _write_text(sheet, row, column, text)


def _is_sheet_time(cell: dt.date | dt.time | dt.timedelta) -> bool:
    if isinstance(cell, dt.datetime | dt.time) and cell.tzinfo is not None:
        return False
    return not isinstance(cell, dt.date) or cell.toordinal() >= _MIN_SHEET_DATE.toordinal()


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text) > MAX_SHEET_CHARACTERS:
        raise TooLargeError(
            f"row {row - 1} has a text of {len(text):,} characters, and a sheet's cell holds "
            f"{MAX_SHEET_CHARACTERS:,}; write .csv or .parquet"
        )
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would copy this into the sheet as XML; in pieces it is escaped.
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text)
