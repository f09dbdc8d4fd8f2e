"""Read one sheet of a workbook, keeping the type of every cell."""

import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.errors import InputError
from nearkin.files import limits
from nearkin.files.formats.header_detection import detect_layout
from nearkin.files.formats.row_selection import build_table, select_data_rows
from nearkin.files.formats.rows import HEAD_ROWS, Row
from nearkin.files.formats.sheet_selection import describe_sheet_choice, resolve_sheet
from nearkin.files.formats.spreadsheet_dates import (
    convert_date_serials,
    has_date_serials,
    read_epoch,
    restore_early_dates,
)
from nearkin.files.formats.spreadsheet_limits import check_workbook_size
from nearkin.files.options import ReadOptions, ReadResult
from nearkin.tables.cells import format_cell, get_cell_type
from nearkin.tables.conversion import convert_objects
from nearkin.tables.notation import Notation

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# A sheet of one column and at most this many rows is a cover page, if another sheet is a table.
MAX_COVER_ROWS = 10


def read_workbook(path: Path, options: ReadOptions) -> ReadResult:
    with _open_workbook(path) as workbook:
        names = _list_worksheets(workbook, include_hidden=True)
        if options.sheet is not None:
            name = resolve_sheet(names, options.sheet, path)
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        elif (first_table := next(_iter_table_sheets(workbook), None)) is not None:
            sheet = first_table
        else:
            raise InputError(f"{path} is empty")
        limits.check_shape(sheet.height, sheet.width, path)
        grid = _read_cells(sheet, path)
    restore_early_dates(grid, sheet.start[1] if sheet.start else 0, path, sheet.name)
    skipped_count = options.skip_rows or 0
    grid = grid[skipped_count:]
    line_numbers = np.arange(len(grid)) + skipped_count + 1
    first_filled = next((i for i, row in enumerate(grid) if not _is_blank(row)), 0)
    grid, line_numbers = grid[first_filled:], line_numbers[first_filled:]
    layout = detect_layout(list(map(_format_row, grid[:HEAD_ROWS])), line_numbers, options)
    key_cells = layout.get_key_cells()
    rows, notes = select_data_rows(
        layout,
        np.flatnonzero(list(map(_is_blank, grid))),
        np.flatnonzero([any(row[i] == name for i, name in key_cells) for row in grid]),
        lambda row: _format_row(grid[row]),
        line_numbers,
    )
    notes = describe_sheet_choice(names, sheet.name) + notes
    body, columns = [grid[row] for row in rows.tolist()], []
    for index in range(sheet.width):
        cells = _restore_integers([row[index] for row in body])
        heading = "".join((layout.names or [])[index : index + 1])
        if has_date_serials(heading, cells):
            cells = convert_date_serials(cells, read_epoch(path))
            notes.append(f"read the day numbers in column {heading or index + 1!r} as dates")
        columns.append(convert_objects(cells))
    notation = Notation(options.decimal, options.dates)
    return build_table(layout, columns, line_numbers[rows], notes, notation)


def list_table_sheets(path: Path) -> list[str]:
    """Return the names of the visible sheets that hold a table."""
    with _open_workbook(path) as workbook:
        return [sheet.name for sheet in _iter_table_sheets(workbook)]


@contextmanager
def _open_workbook(path: Path) -> Iterator[CalamineWorkbook]:
    from python_calamine import CalamineWorkbook

    if zipfile.is_zipfile(path):
        check_workbook_size(path)
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        yield workbook


def _list_worksheets(workbook: CalamineWorkbook, include_hidden: bool) -> list[str]:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    return [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
        and (include_hidden or sheet.visible == SheetVisibleEnum.Visible)
    ]


def _iter_table_sheets(workbook: CalamineWorkbook) -> Iterator[CalamineSheet]:
    """Yield the visible sheets that hold a table; if none does, those that hold anything."""
    cover_sheets, has_table = [], False
    for name in _list_worksheets(workbook, include_hidden=False):
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        if sheet.height > MAX_COVER_ROWS or (sheet.height > 1 and sheet.width > 1):
            has_table = True
            yield sheet
        elif sheet.height:
            cover_sheets.append(sheet)
    yield from () if has_table else cover_sheets


def _read_cells(sheet: CalamineSheet, path: Path) -> list[list[Any]]:
    """Return the rows from the sheet's first on, with None for an empty cell."""
    from python_calamine import CellError

    rows: list[list[Any]] = []
    try:
        with _silence_standard_error():
            if sheet.height:
                rows.extend(sheet.iter_rows(preserve_errors=True, empty_as_none=True))
    except BaseException as error:  # A Rust panic is not an Exception.
        if not isinstance(error, OverflowError) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"row {len(rows) + 1} of sheet {sheet.name!r} in {path} has a number that is formatted "
            "as a date or time, but is out of range for one; correct the cell or its format"
        ) from None
    return [
        [cell.value if type(cell) is CellError else cell for cell in row]
        if CellError in map(type, row)
        else row
        for row in rows
    ]


@contextmanager
def _silence_standard_error() -> Iterator[None]:
    """Rust prints a panic's backtrace to descriptor 2 before Python can catch the panic."""
    try:
        original = os.dup(2)
    except OSError:
        yield
        return
    try:
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def _is_blank(row: list[Any]) -> bool:
    return all(cell is None or (type(cell) is str and not cell.strip()) for cell in row)


def _format_row(row: list[Any]) -> Row:
    cells = (_restore_integers([cell])[0] for cell in row)
    return ["" if cell is None else format_cell(cell, get_cell_type(type(cell))) for cell in cells]


def _restore_integers(cells: list[Any]) -> list[Any]:
    """A sheet stores every number as a float."""
    return [
        int(cell) if type(cell) is float and cell.is_integer() and abs(cell) < 2**53 else cell
        for cell in cells
    ]
