"""Describe rows of text cells: which are filled, and which columns hold numbers or dates."""

import re

from nearkin.files.formats.header_vocabulary import is_qualified_number
from nearkin.tables.date_parsing import is_date
from nearkin.tables.number_parsing import is_missing_marker, is_number

type Row = list[str]

# A table's layout is sought among this many rows, and inferred from this many columns.
HEAD_ROWS, HEAD_COLUMNS = 120, 64


def is_comment(row: Row) -> bool:
    if not row or re.match(r"(#+|//)(\s|$)", row[0]) is None:
        return False
    return not (row[0].strip() == "#" and any(map(str.strip, row[1:])))  # "#" can name a column.


def is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def get_extent(row: Row) -> int:
    """Return the number of cells up to the last filled one."""
    return next((len(row) - i for i, cell in enumerate(reversed(row)) if cell.strip()), 0)


def get_column_cells(rows: list[Row], column: int) -> Row:
    """Return a column's cells, stripped, without missing-value markers."""
    cells = (row[column].strip() for row in rows if column < len(row))
    return [cell for cell in cells if not is_missing_marker(cell)]


def count_filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def count_censored(cells: Row) -> int:
    """Count the cells such as "<0.5"."""
    return sum(cell.lstrip()[:1] in "<>≤≥" and is_qualified_number(cell) for cell in cells)


def find_typed_columns(rows: list[Row]) -> list[int]:
    """Return the columns that hold mostly numbers or dates."""
    typed = []
    for column in range(min(max(map(len, rows), default=0), HEAD_COLUMNS)):
        cells = get_column_cells(rows, column)
        value_count = sum(map(is_value, cells))
        if value_count and 2 * (value_count + count_censored(cells)) > len(cells):
            typed.append(column)
    return typed
