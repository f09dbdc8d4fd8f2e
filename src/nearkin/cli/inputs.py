"""Read a command's input file, report what was read, and resolve the column options."""

import csv
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from nearkin.cli.messages import print_message, print_notes
from nearkin.cli.options import ColumnOptions, InputOptions
from nearkin.errors import InputError
from nearkin.features.metric_selection import ColumnSelection
from nearkin.features.preprocessing import Preprocessor
from nearkin.files.formats.text_encoding import (
    STANDARD_INPUT,
    describe_path,
    get_inherited_encoding,
)
from nearkin.files.options import ReadOptions, ReadResult
from nearkin.files.reading import attach_previews, read
from nearkin.formatting import format_count
from nearkin.tables.table import Table, normalize_name


def read_rows(
    path: Path, options: InputOptions, expected_columns: list[str] | None = None
) -> ReadResult:
    """Read `path` and print a summary. `expected_columns` helps to detect the header."""
    read_options = ReadOptions(
        encoding=options.encoding,
        separator=options.separator,
        header=options.header,
        sheet=options.sheet,
        decimal=options.decimal,
        dates=options.dates,
        image_directory=options.image_directory,
    )
    expected = tuple(expected_columns or ())
    result = read(path, replace(read_options, expected=expected, skip_rows=options.skip_rows))
    if options.previews is not None:
        result = attach_previews(result, read(options.previews, read_options))
    rows, columns = len(result.table), len(result.table.names)
    print_message(
        f"Read {describe_path(path)}: {format_count(rows, 'row')}, "
        f"{format_count(columns, 'column')}."
    )
    print_notes(result.notes)
    return result


def read_later_rows(path: Path, options: InputOptions, preprocessor: Preprocessor) -> Table:
    """Read rows for a distance that is already fitted, and print the cells that it will skip."""
    table = read_rows(path, options, preprocessor.columns).table
    if recipe := preprocessor.column_recipe:
        print_notes(recipe.get_parsing_notes(table))
    return table


def split_names(values: list[str] | None, table: Table | None = None) -> list[str]:
    """Split each A,B at its commas, unless the whole value names a column of `table`."""
    known = set(map(normalize_name, table.names)) if table else set()
    names: list[str] = []
    for value in values or ():
        names += [value] if normalize_name(value) in known else next(csv.reader([value]), [])
    return [name for name in names if name.strip()]


def resolve_column_options(
    result: ReadResult, options: ColumnOptions, label_column: str | None = None
) -> ColumnSelection:
    """Resolve `options` against the table that was read. `label_column` is never compared."""
    table = result.table
    roles = {
        name: role.strip().lower()
        for name, role in _parse_assignments(options.role, table, "--role", "zip=category").items()
    }
    columns = [table.resolve_name(name) for name in split_names(options.columns, table)] or None
    ignore = split_names(options.ignore, table) + ([label_column] if label_column else [])
    if columns is None:
        ignore += [name for name in result.captions if name not in roles]
    weights = {
        name: _parse_weight(name, weight)
        for name, weight in _parse_assignments(options.weight, table, "--weight", "price=2").items()
    }
    return ColumnSelection(table, columns, ignore, roles, options.model, weights or None)


def _parse_weight(name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"the weight of column {name!r} must be a number, not {text!r}") from None


def _parse_assignments(
    entries: list[str] | None, table: Table, option: str, example: str
) -> dict[str, str]:
    """Parse COLUMN=VALUE entries into values by column name."""
    values = {}
    for entry in entries or ():
        name, _, value = entry.rpartition("=")
        if not name:
            raise InputError(f"{option} takes COLUMN=VALUE, such as {example}, not {entry!r}")
        values[table.resolve_name(name)] = value
    return values


def get_relative_sources(stored_path: Path, *inputs: Path | None) -> list[str]:
    """Return `inputs` relative to `stored_path`, which records them so that none is overwritten."""
    directory = stored_path.resolve().parent
    paths = [path.resolve() for path in inputs if path and path != STANDARD_INPUT]
    return [
        os.path.relpath(path, directory) if path.anchor == directory.anchor else str(path)
        for path in paths
    ]


def resolve_source_paths(stored_path: Path, notes: dict[str, Any]) -> list[Path]:
    """Return `stored_path`, then the input files that its `notes` record."""
    directory = stored_path.resolve().parent
    return [stored_path, *(directory / name for name in notes.get("origins", ()))]


def read_lesson_sources(lesson_path: Path | None) -> list[Path]:
    """Return `lesson_path` and the files that the lesson has read; nothing for None."""
    if lesson_path is None:
        return []
    from nearkin.teach import Lesson

    with Lesson.open(lesson_path) as lesson:
        return resolve_source_paths(lesson_path, lesson.reading)


def inherit_input_options(options: InputOptions, path: Path) -> InputOptions:
    """Adapt `options`, which were given for another file, to `path`."""
    return replace(options, encoding=get_inherited_encoding(options.encoding, path))
