"""Join results to the user's own columns, and export a lesson."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.errors import NearkinError
from nearkin.files.formats.sheet_selection import create_sheet_error, find_sheet
from nearkin.files.formats.spreadsheet import WORKBOOK_EXTENSIONS, list_table_sheets
from nearkin.files.formats.text_encoding import get_inherited_encoding
from nearkin.files.options import ReadOptions
from nearkin.files.writing import write_table
from nearkin.tables.table import Table, as_table, normalize_name

if TYPE_CHECKING:
    from nearkin.teach import Lesson
    from nearkin.teach.clustering.result import Outcome
    from nearkin.teach.matcher import Matcher

# Put before the name of a user's column that a result column has taken.
CONFLICT_PREFIX = "item_"


def join_results(results: Mapping[str, Any], tables: Mapping[str, Table | None]) -> Table:
    """Return the columns of `results`, and then those of each table.

    Parameters
    ----------
    results : mapping of str to column
    tables : mapping of str to Table or None
        Each key is a prefix for that table's column names. A name that is already taken, in any
        case, gets `CONFLICT_PREFIX` too.
    """
    columns = dict(results)
    taken_keys = set(map(normalize_name, columns))
    present = {prefix: table for prefix, table in tables.items() if table is not None}
    for prefix, table in present.items():
        for name, column in table.columns.items():
            while (key := normalize_name(prefix + name)) in taken_keys:
                name = CONFLICT_PREFIX + name
            taken_keys.add(key)
            columns[prefix + name] = column
    if len(present) != 1:
        return Table(columns)
    return next(iter(present.values())).with_columns(columns)


def build_lesson_table(lesson: Lesson, rows: Any = None, outcome: Outcome | None = None) -> Table:
    """Return the lesson's rows, or new `rows`, with their group, confidence and map position.

    `outcome` is an earlier ``lesson.outcome``, for a caller that still shows that one.
    """
    # One revision throughout, even if an answer comes in meanwhile.
    outcome = lesson.outcome if outcome is None else outcome
    if rows is None:
        # Rows that have left the user's file are kept only for the sake of their answers.
        present = slice(0, len(lesson) - lesson.retired)
        table = lesson.table.take_rows(present) if lesson.retired else lesson.table
        labels, confidence = outcome.labels[present], outcome.confidence[present]
        coordinates = outcome.map((0, 1))[present]
    else:
        table = as_table(rows)
        labels, confidence, coordinates = outcome.project_rows(table)
    group_names = {group.id: group.name for group in outcome.groups}
    results = {
        "id": np.arange(len(table)),
        "group": labels,
        "group_name": [group_names.get(label) or "" for label in labels.tolist()],
        "confidence": np.round(confidence.astype(np.float64), 4),
        "map_x": coordinates[:, 0].astype(np.float32),
        "map_y": coordinates[:, 1].astype(np.float32),
    }
    return join_results(results, {"": table})


def export_lesson(lesson: Lesson, path: str | os.PathLike[str]) -> None:
    """Write a lesson's rows with their group, confidence and map position.

    Parameters
    ----------
    lesson : Lesson
    path : str or path
        Its extension names the format: .csv, .tsv, .xlsx, .parquet or .jsonl.
    """
    write_table(build_lesson_table(lesson), path, sources=[lesson.path])


def get_lesson_read_options(
    lesson: Lesson | Matcher,
    path: Path,
    given: ReadOptions | None = None,
    *,
    is_upload: bool = False,
) -> ReadOptions:
    """Return the options for reading new rows of a lesson from `path`.

    Parameters
    ----------
    lesson : Lesson or Matcher
        Supplies the encoding and the sheet that `given` leaves open.
    path : Path
    given : ReadOptions, optional
    is_upload : bool
        Whether the file came through the page. It then causes no local file to be read, and a
        workbook with several tables, none of them the taught sheet, raises `AmbiguousInputError`.
    """
    given, taught = given or ReadOptions(), lesson.reading.get("options", {})
    options = replace(
        given,
        encoding=given.encoding or get_inherited_encoding(taught.get("encoding"), path),
        read_images=given.read_images and not is_upload,
    )
    if options.sheet is not None or path.suffix.lower() not in WORKBOOK_EXTENSIONS:
        return options
    try:
        names = list_table_sheets(path)
    except NearkinError:
        raise
    except Exception:  # `read` reports what is wrong with the file.
        return options
    taught_sheet = taught.get("sheet")
    sheet = None if taught_sheet is None else find_sheet(names, taught_sheet)
    if sheet is None and len(names) > 1 and (is_upload or taught_sheet is not None):
        raise create_sheet_error("the workbook has several sheets", names)
    return replace(options, sheet=sheet)
