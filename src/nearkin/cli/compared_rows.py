"""Read a data file with its distance, and select the columns that are compared or displayed."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from nearkin.cli.inputs import read_rows, resolve_column_options, split_names
from nearkin.cli.messages import (
    describe_metric,
    format_weights,
    print_message,
    print_notes,
    print_roles,
)
from nearkin.cli.options import ColumnOptions, InputOptions, MetricOptions
from nearkin.errors import InputError
from nearkin.features.coordinates import find_coordinate_columns
from nearkin.features.distance import Distance
from nearkin.features.preprocessing import Preprocessor
from nearkin.files.options import ReadResult
from nearkin.tables.columns import Column, TextColumn
from nearkin.tables.table import Table


def read_compared_rows(
    path: Path,
    metric_options: MetricOptions,
    column_options: ColumnOptions,
    input_options: InputOptions,
    read: Callable[..., ReadResult] = read_rows,
    is_for_storage: bool = False,
) -> tuple[Table, Preprocessor]:
    """Read a data file, fit the preprocessing of its distance, and print both."""
    if metric_options.lesson is not None:
        if (
            replace(metric_options, lesson=None) != MetricOptions()
            or column_options != ColumnOptions()
        ):
            raise InputError("--lesson sets the distance and columns; leave the other choices out")
        distance = _load_lesson_distance(metric_options.lesson, is_for_storage)
        preprocessor = Preprocessor("euclidean", distance=distance)
        table = read(path, input_options, preprocessor.columns).table
        print_roles({name: preprocessor.roles[name] for name in preprocessor.columns})
        print_notes(distance.recipe.get_parsing_notes(table))
        print_message(f"Distance: as taught in {metric_options.lesson}.")
        return table, preprocessor
    result = read(path, input_options, split_names(column_options.columns))
    table, metric = result.table, metric_options.metric
    selection = resolve_column_options(result, column_options)
    preprocessor = selection.fit_preprocessor(metric, p=metric_options.p)
    unused = {name: "ignored" for name in table.names if name not in preprocessor.roles}
    print_roles(preprocessor.roles | unused)
    print_notes(format_weights(selection.weights or {}))
    print_notes(preprocessor.column_recipe.notes if preprocessor.column_recipe else [])
    hint = "" if metric else " (--metric picks another)"
    print_message(
        f"Distance: {describe_metric(preprocessor, metric_options.get_parameters())}{hint}."
    )
    is_inferred_otherwise = not metric and preprocessor.metric != "haversine"
    if is_inferred_otherwise and find_coordinate_columns(
        table.select_columns(preprocessor.columns)
    ):
        print_message("  For km between the coordinates, give --metric haversine.")
    return table, preprocessor


def _load_lesson_distance(path: Path, is_for_storage: bool) -> Distance:
    from nearkin.teach import Lesson

    with Lesson.open(path) as lesson:
        if is_for_storage and lesson.distance().contains_training_rows:
            print_message(
                f"The distance in {path} is from nearkin 0.1 and contains the lesson's rows; "
                "fitting it again without them."
            )
            return lesson.refit_distance()
        return lesson.distance()


def select_compared_columns(payload: Table | None, preprocessor: Preprocessor) -> Table | None:
    """Return the compared columns of display rows, or None if those do not hold them all."""
    names = preprocessor.columns
    if not (payload and names and set(names) <= set(payload.names)):
        return None
    has_images = any(preprocessor.roles[name] == "image" for name in names)
    return None if has_images else payload.select_columns(names)


def find_blank_rows(payload: Table | None, preprocessor: Preprocessor) -> np.ndarray:
    rows = select_compared_columns(payload, preprocessor)
    return np.empty(0, np.int64) if rows is None else preprocessor.find_blank_rows(rows)


def select_display_columns(table: Table) -> Table | None:
    """Return the columns that are written beside results, or None if there are none."""
    columns: dict[str, Column] = {}
    for name, column in table.columns.items():
        if column.kind in ("texts", "values"):
            columns[name] = column
        elif column.kind == "images" and any(paths := column.to_strings()):
            columns[name] = TextColumn(paths)
    return table.with_columns(columns) if columns else None
