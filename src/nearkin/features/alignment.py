"""Match later rows to the columns that a recipe was fitted on."""

from numbers import Real
from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.formatting import format_count, format_names
from nearkin.tables.columns import Column, ValueColumn, VectorColumn
from nearkin.tables.frames import get_row_mapping
from nearkin.tables.table import Table, normalize_name


def is_labelled_row(rows: Any, names: list[str]) -> bool:
    """Whether `rows` is one row of a pandas frame, labelled by the columns `names`."""
    if (row := get_row_mapping(rows)) is None:
        return False
    match_count = len(set(map(normalize_name, row)).intersection(map(normalize_name, names)))
    # A column of texts with string labels may have a few labels that are also column names.
    return 2 * match_count >= len(row) > 0 or match_count == len(names) > 1


def is_flat_numbers(rows: Any) -> bool:
    is_flat = isinstance(rows, list | tuple) or getattr(rows, "ndim", 0) == 1
    return is_flat and isinstance(next(iter(rows), None), Real)


def align_columns(table: Table, roles: dict[str, str]) -> Table:
    """Return `table` with a column for each name in `roles`. Unnamed columns match by position."""
    names = list(roles)
    present = set(map(normalize_name, table.names))
    missing = [name for name in names if normalize_name(name) not in present]
    if not missing:
        return table
    columns: list[Column] = list(table.columns.values())
    if len(names) == 1 and (role := roles[names[0]]) in ("vector", "image"):
        candidates = [name for name in table.names if table.infer_content(name) == role]
        if len(candidates) == 1:
            return table.with_columns({names[0]: table.columns[candidates[0]]})
        if role == "vector" and not candidates:
            numbers = np.column_stack([table.get_numbers(name) for name in table.names])
            return table.with_columns({names[0]: VectorColumn(numbers)})
    if table.named:
        noun = "column" if len(missing) == 1 else "columns"
        raise InputError(
            f"missing {noun} {format_names(missing)}; these rows have {format_names(table.names)}"
        )
    if len(columns) == 1 and isinstance(columns[0], VectorColumn):
        columns = [ValueColumn(values) for values in columns[0].values.T]
    if len(columns) != len(names):
        raise InputError(
            f"expected {format_count(len(names), 'value')} in each row ({format_names(names)}), "
            f"but got {len(columns)}"
        )
    return table.with_columns(dict(zip(names, columns, strict=True)))
