"""Select the data rows below a header: not blank rows, repeated headers, notes or totals."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from nearkin.errors import InputError
from nearkin.files.formats.header_detection import Layout
from nearkin.files.formats.header_vocabulary import is_note
from nearkin.files.formats.rows import Row, get_extent, is_value
from nearkin.files.options import ReadResult
from nearkin.formatting import format_count
from nearkin.tables.columns import Column
from nearkin.tables.conversion import deduplicate_names
from nearkin.tables.notation import Notation, sample_strings
from nearkin.tables.number_parsing import is_number
from nearkin.tables.table import Table

# Notes below a table are sought among this many last rows.
MAX_FOOTER_ROWS = 40

_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|合計", re.IGNORECASE)
# A label for totals is sought in this many first columns.
_TOTAL_LABEL_COLUMNS = 64


def select_data_rows(
    layout: Layout,
    blank_rows: np.ndarray,
    header_candidates: np.ndarray,
    get_row: Callable[[int], Row],
    line_numbers: np.ndarray,
) -> tuple[np.ndarray, list[str]]:
    """Return the indices of the data rows, and notes on the others.

    Parameters
    ----------
    layout : Layout
    blank_rows : ndarray of int
    header_candidates : ndarray of int
        Rows that may repeat the header: those with one of `layout.get_key_cells()`.
    get_row : callable
        Returns the cells of a row as text.
    line_numbers : ndarray of int
        One for each row of the grid.
    """
    is_blank = np.zeros(len(line_numbers), bool)
    is_blank[blank_rows] = True
    is_data = ~is_blank
    is_data[: layout.start] = False
    headers = list(map(_strip_row, layout.header_rows))
    candidates = header_candidates[is_data[header_candidates]].tolist()
    repeats = [row for row in candidates if _strip_row(get_row(row)) in headers]
    is_data[repeats] = False
    rows, notes = np.flatnonzero(is_data), []
    if repeats:
        count = format_count(len(repeats), "repeat")
        notes.append(f"skipped {count} of the header, the first on line {line_numbers[repeats[0]]}")
    if footer_length := _count_footer_rows(rows, is_blank, get_row, layout.width):
        count, first = format_count(footer_length, "line"), rows[-footer_length]
        text = next(filter(None, _strip_row(get_row(first))), "")
        notes.append(
            f"skipped {count} of notes below the table, from line {line_numbers[first]}: "
            f"{text[:40]!r}"
        )
        rows = rows[:-footer_length]
    return rows, notes


def build_table(
    layout: Layout,
    columns: Sequence[Column],
    line_numbers: np.ndarray,
    notes: list[str],
    notation: Notation,
) -> ReadResult:
    """Name the columns, and leave out the unnamed empty ones and a last row of totals."""
    header = layout.names or []
    template = "column{}" if layout.names is None else "unnamed {}"
    named_columns = []
    for index, column in enumerate(columns):
        name = header[index] if index < len(header) else ""
        if name or sample_strings(column) or any(map(str.strip, column.to_strings())):
            named_columns.append((name or template.format(index + 1), column))
    names = deduplicate_names(name for name, _ in named_columns)
    table = Table(
        dict(zip(names, (column for _, column in named_columns), strict=True)),
        named=layout.names is not None,
        notation=notation,
        line_numbers=line_numbers,
    )
    notes = layout.notes + notes
    if _ends_in_totals(table):
        table = table.take_rows(slice(0, -1))
        notes.append("skipped the last row, which holds totals")
    return ReadResult(table, notes)


def _strip_row(row: Row) -> Row:
    # Files that were concatenated each bring their byte-order mark.
    return [cell.strip().removeprefix("\ufeff").strip('"') for cell in row[: get_extent(row)]]


def _count_footer_rows(
    rows: np.ndarray, is_blank: np.ndarray, get_row: Callable[[int], Row], width: int
) -> int:
    """Count the last rows that are notes: the longest run that starts as a footer does."""
    count, has_prose = 0, False
    is_double_spaced = len(rows) > 4 and is_blank[rows[1:MAX_FOOTER_ROWS] - 1].all()
    for length, row in enumerate(rows[:0:-1][:MAX_FOOTER_ROWS].tolist(), 1):
        cells = get_row(row)
        filled = [cell for cell in cells if cell.strip()] or [""]
        # Prose that was split at its commas has a space after each.
        is_single_text = len(filled) == 1 or all(cell.startswith(" ") for cell in filled[1:])
        is_single_text = is_single_text and width > 1 and bool(cells[0].strip())
        is_single_text = is_single_text and (len(filled) == 1 or len(cells) != width)
        is_record = len(cells) == width and any(is_value(c) and c[0] != " " for c in filled[1:])
        is_labelled = is_note(filled[0]) and (filled[0].rstrip().endswith(":") or not is_record)
        if not (is_labelled or (is_single_text and not is_value(filled[0]))):
            break
        is_footnote = filled[0].startswith(("*", "†"))
        has_prose = has_prose or is_footnote or len(filled[0].split()) > 3 or len(cells) == 1
        is_separated = is_blank[row - 1] and (is_labelled or not is_double_spaced)
        if (is_separated and (is_labelled or has_prose)) or (is_labelled and is_single_text):
            count = length
    return count


def _ends_in_totals(table: Table) -> bool:
    if len(table) < 3:
        return False
    labels = (table.get_strings(n, [len(table) - 1])[0] for n in table.names[:_TOTAL_LABEL_COLUMNS])
    if not any(_TOTAL.fullmatch(label.strip()) for label in labels):
        return False
    for name in table.names:
        if is_number(table.get_strings(name, [len(table) - 1])[0]):
            try:
                numbers = table.get_numbers(name, allow_stray=True)
            except InputError:
                continue
            if np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=1e-3):
                return True
    return False
