"""Show how an ambiguous upload reads under each choice, in the cells where the choices differ."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import numpy as np

from nearkin.errors import NearkinError
from nearkin.tables.ambiguity import AmbiguousInputError
from nearkin.tables.table import Table
from nearkin.web.protocol import Reply

if TYPE_CHECKING:
    from nearkin.files.options import ReadResult

PREVIEW_ROW_COUNT = 3
PREVIEW_COLUMN_COUNT = 4
MAX_PREVIEW_CELL_LENGTH = 80
# Each preview reads the whole file, so further choices are offered without one.
MAX_PREVIEWED_CHOICES = 12


def create_choice_previews(
    error: AmbiguousInputError, read_upload: Callable[..., ReadResult]
) -> list[Reply]:
    """Return each choice's "value", with "columns", "rows" and "rowCount" if it can be read.

    `read_upload(**options)` reads the file with further options.
    """
    readings: dict[int, list[list[str]]] = {}
    for index, value in enumerate(error.choices[:MAX_PREVIEWED_CHOICES]):
        with suppress(NearkinError):  # It is reported if the user picks this choice.
            table = read_upload(**{error.option: value}).table
            readings[index] = [
                [name, *_interpret_cells(table, name, error.option)] for name in table.names
            ]
    # Other sheets or headers are different tables, which are previewed from their start.
    is_aligned = len({(len(columns), len(columns[0])) for columns in readings.values()}) == 1
    differs = None
    if is_aligned and error.option in ("encoding", "decimal", "dates"):
        cells = np.array(list(readings.values()), dtype=object)
        differs = (cells != cells[0]).any(axis=0)
    return [
        {"value": value} | (_crop_reading(readings[index], differs) if index in readings else {})
        for index, value in enumerate(error.choices)
    ]


def _interpret_cells(table: Table, name: str, option: str) -> list[str]:
    """Return a column's cells, with numbers or dates unambiguous if `option` affects them."""
    with suppress(NearkinError, OverflowError):  # The column is of another type.
        if option == "decimal" and table.infer_content(name) == "number":
            values = table.get_numbers(name, allow_stray=True).tolist()
            return [f"{value:.15g}" if np.isfinite(value) else "" for value in values]
        if option == "dates" and table.infer_content(name) == "date":
            values = table.get_times(name, allow_stray=True).tolist()
            return [_format_date(value) if np.isfinite(value) else "" for value in values]
    return table.get_strings(name)


def _format_date(seconds: float) -> str:
    date = datetime(1970, 1, 1) + timedelta(seconds=seconds)
    return f"{date.day} {date:%B %Y}"


def _crop_reading(columns: list[list[str]], differs: np.ndarray | None) -> Reply:
    """Select the first columns and rows, preferring those marked in `differs`.

    `columns` and `differs` have shape (columns, 1 + rows), with the name first.
    """
    if differs is None:
        differs = np.zeros((len(columns), len(columns[0])), bool)
    column_indices = np.sort(np.argsort(~differs.any(axis=1), kind="stable")[:PREVIEW_COLUMN_COUNT])
    is_equal_row = ~differs[column_indices, 1:].any(axis=0)
    row_indices = np.sort(np.argsort(is_equal_row, kind="stable")[:PREVIEW_ROW_COUNT]) + 1
    names, *rows = (
        [columns[column][row][:MAX_PREVIEW_CELL_LENGTH] for column in column_indices]
        for row in (0, *row_indices)
    )
    return {"columns": names, "rows": rows, "rowCount": len(columns[0]) - 1}
