"""Convert arrays, lists, dicts and frames to named columns."""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from itertools import chain, count
from numbers import Integral
from typing import Any

import numpy as np

from nearkin.errors import InputError, InputTypeError
from nearkin.numerics.containers import to_numpy
from nearkin.tables.arrow import numpy_to_arrow, pa
from nearkin.tables.arrow_conversion import convert_arrow_column
from nearkin.tables.cells import CellType, count_microseconds, format_cell, get_cell_type
from nearkin.tables.columns import Column, TextColumn, ValueColumn, VectorColumn
from nearkin.tables.frames import get_row_mapping, is_frame, unwrap_cells, unwrap_frame


def has_column_names(rows: Any) -> bool:
    """Whether `rows` is a frame, a dict of columns, a structured array, or a list of named rows."""
    if isinstance(rows, list | tuple):
        first = rows[0] if rows else None
        return isinstance(first, Mapping) or get_row_mapping(first) is not None
    if isinstance(rows, np.ndarray):
        return rows.dtype.names is not None
    return not _is_sparse(rows) and (isinstance(rows, Mapping) or is_frame(rows))


def convert_rows(rows: Any) -> dict[str, Column]:
    """Return the columns of `rows` by name. They share no memory that the caller can change."""
    if not has_column_names(rows):
        return _convert_unnamed_rows(rows)
    columns: list[tuple[Any, Any]]
    if isinstance(rows, list | tuple):
        if not isinstance(rows[0], Mapping):
            rows = [get_row_mapping(row) or row for row in rows]
        for index, row in enumerate(rows):
            if not isinstance(row, Mapping):
                raise InputTypeError(f"row 0 has column names, but row {index} is {row!r:.40}")
        keys = dict.fromkeys(chain.from_iterable(rows))
        columns = [(key, [row.get(key) for row in rows]) for key in keys]
    elif isinstance(rows, Mapping):
        columns = list(rows.items())
        if any(isinstance(cells, str) or not isinstance(cells, Sized) for _, cells in columns):
            columns = [(name, [cell]) for name, cell in columns]  # One row.
    elif isinstance(rows, np.ndarray):
        columns = [(name, rows[name]) for name in rows.dtype.names or ()]
    else:
        columns = unwrap_frame(rows)
    names = deduplicate_names(name for name, _ in columns)
    return {name: convert_cells(cells) for name, (_, cells) in zip(names, columns, strict=True)}


def deduplicate_names(names: Iterable[Any]) -> list[str]:
    """Number the second and later columns of one name: a, a_2."""
    originals = list(map(str, names))
    taken, result = set(originals), []
    suffixes: dict[str, Iterator[int]] = {}
    for name in originals:
        if name in suffixes:
            name = next(f"{name}_{n}" for n in suffixes[name] if f"{name}_{n}" not in taken)
            taken.add(name)
        suffixes[name] = count(2)
        result.append(name)
    return result


def convert_cells(cells: Any) -> Column:
    """Convert one column, given as a sequence, an array, a series or a tensor."""
    if not isinstance(cells, Column):
        cells = unwrap_cells(cells)
    if isinstance(cells, Column):
        return cells
    if isinstance(cells, np.ndarray):
        if cells.ndim == 2 and cells.dtype.kind in "biuf":
            values = to_numpy(cells)
            return VectorColumn(np.array(values, _get_native_dtype(values), order="C"))
        if cells.ndim == 1 and cells.dtype.kind in "biufMm":
            nulls = np.ma.getmaskarray(cells).copy() if np.ma.is_masked(cells) else None
            values = np.array(cells, _get_native_dtype(cells))
            if nulls is not None:
                values[nulls] = np.zeros((), values.dtype)
            return ValueColumn(values, nulls)
        cells = cells.tolist()
    return convert_objects(list(cells))


def convert_objects(cells: list[Any]) -> Column:
    """Convert Python objects. None and NaN are missing values; mixed types keep their types."""
    python_types = set(map(type, cells))
    if any(found.__module__ == "torch" for found in python_types):
        return convert_objects([unwrap_cells(cell)[()] for cell in cells])
    if python_types <= {str}:
        return TextColumn(cells, cell_types=CellType.TEXT)
    nulls, present = None, cells
    if not python_types <= {int, bool, float}:
        nulls = np.fromiter(map(_is_missing, cells), bool, len(cells))
    elif python_types == {float}:
        return ValueColumn(np.array(cells))
    elif float in python_types:
        nulls = np.fromiter((cell != cell for cell in cells), bool, len(cells))
    if nulls is not None and nulls.any():
        present = [cells[row] for row in np.flatnonzero(~nulls).tolist()]
        python_types = set(map(type, present))
    else:
        nulls = None
    cell_type_of = {python_type: get_cell_type(python_type) for python_type in python_types}
    cell_types = set(cell_type_of.values())
    if len(cell_types) == 1:
        values = _stack_objects(present, python_types, next(iter(cell_types)))
        if values is not None:
            return _wrap_values(values, nulls, is_time_of_day=CellType.TIME in cell_types)
    codes = [cell_type_of[type(cell)] for cell in present]
    strings = _insert_nulls(
        np.array(list(map(format_cell, present, codes, strict=True)), object), nulls, ""
    )
    if len(cell_types) > 1:
        return TextColumn(
            strings, nulls, _insert_nulls(np.array(codes, np.uint8), nulls, CellType.TEXT)
        )
    return TextColumn(strings, nulls, next(iter(cell_types), CellType.TEXT))


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating | dt.datetime | np.datetime64 | np.timedelta64):
        return bool(cell != cell)
    return cell is None or cell is np.ma.masked or type(cell).__name__ == "NAType"


def _stack_objects(cells: list[Any], python_types: set[type], cell_type: CellType) -> Any:
    """Return cells of one type as an ndarray, or None if no dtype holds them all exactly."""
    match cell_type:
        case CellType.BOOLEAN:
            return np.array(cells, bool)
        case CellType.NUMBER if all(issubclass(found, Integral) for found in python_types):
            for dtype in (np.int64, np.uint64):
                with suppress(OverflowError):
                    return np.array(
                        list(map(int, cells)) if python_types != {int} else cells, dtype
                    )
        case CellType.NUMBER if all(issubclass(t, int | float | np.number) for t in python_types):
            if all(abs(int(cell)) <= 2**53 for cell in cells if isinstance(cell, int | np.integer)):
                return np.array(cells, np.float64)
        case CellType.DATE if python_types == {dt.date}:
            return np.array(cells, "M8[D]")
        case CellType.DATE | CellType.TIME if any(
            isinstance(cell, dt.datetime | dt.time) and cell.tzinfo for cell in cells
        ):
            return None
        case CellType.DATE if dt.date not in python_types:
            return np.array(cells, "M8[us]")
        case CellType.TIME:
            days = np.array([dt.datetime.combine(dt.date.min, cell) for cell in cells], "M8[us]")
            return days - np.datetime64(dt.date.min)
        case CellType.DURATION:
            microseconds = list(map(count_microseconds, cells))
            with suppress(OverflowError):  # NumPy's own conversion would wrap around.
                return np.array(microseconds, np.int64).view("m8[us]")
        case CellType.JSON if all(map(_is_row, cells)) and len(set(map(len, cells))) == 1:
            return _stack_vectors(cells) if len(cells[0]) else None
    return None


def _wrap_values(values: np.ndarray, nulls: np.ndarray | None, is_time_of_day: bool) -> Column:
    if values.ndim == 2:
        if nulls is None:
            return VectorColumn(values)
        floats = values.astype(np.result_type(values, np.float32))
        return VectorColumn(_insert_nulls(floats, nulls, np.nan))
    values = _insert_nulls(values, nulls, np.zeros((), values.dtype))
    if is_time_of_day:
        return convert_arrow_column(numpy_to_arrow(values, nulls).view(pa.time64("us")))
    return ValueColumn(values, nulls)


def _insert_nulls(present: np.ndarray, nulls: np.ndarray | None, fill_value: Any) -> np.ndarray:
    """Spread the values that are present over the rows that are not null."""
    if nulls is None:
        return present
    values = np.full((len(nulls), *present.shape[1:]), fill_value, present.dtype)
    values[~nulls] = present
    return values


def _stack_vectors(rows: Sequence[Any]) -> np.ndarray | None:
    """Return rows of equal length as a 2-D array, or None unless they hold only numbers."""
    if any(isinstance(cell, str) for cell in rows[0]):
        return None
    try:
        values = np.array(to_numpy(rows), order="C")
    except ValueError:  # Nested to different depths.
        return None
    if values.dtype == object and not any(isinstance(cell, str) for cell in values.flat):
        with suppress(TypeError, ValueError, OverflowError):
            values = values.astype(np.float64)
    if values.dtype.kind == "c":
        raise InputTypeError("rows must hold real numbers, not complex ones")
    if values.dtype.kind not in "biuf" or values.ndim != 2:
        return None
    if values.dtype == np.float64 and np.abs(values).max(initial=0) >= 2**53:
        cells = (cell for row in rows if not isinstance(row, np.ndarray) for cell in row)
        if any(isinstance(cell, int) and float(cell) != cell for cell in cells):
            return None
    return values


def _convert_unnamed_rows(rows: Any) -> dict[str, Column]:
    if _is_sparse(rows):
        raise InputTypeError("a sparse matrix cannot be used as a table; call .toarray() on it")
    rows = unwrap_cells(rows)
    if not isinstance(rows, Column | np.ndarray | list | tuple):
        if not isinstance(rows, Iterable):
            raise InputTypeError(f"expected rows, such as an array or a frame, not {rows!r:.40}")
        return convert_rows(list(rows))
    if isinstance(rows, np.ndarray) and rows.ndim not in (1, 2):
        raise InputError(f"expected a 2-D array with one row an item, not shape {rows.shape}")
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "biuf":
        return {"vector": convert_cells(rows)}
    if not isinstance(rows, Column) and _is_row(next((r for r in rows if r is not None), None)):
        return _convert_row_sequences(list(rows))
    column = convert_cells(rows)
    if isinstance(column, ValueColumn) and column.values.dtype.kind != "M":
        is_exact = column.values.dtype in (np.int64, np.uint64) and column.nulls is None
        return {
            "vector": VectorColumn((column.values if is_exact else column.to_numbers())[:, None])
        }
    return {"vector" if isinstance(column, VectorColumn) else "text": column}


def _convert_row_sequences(rows: list[Any]) -> dict[str, Column]:
    for index, row in enumerate(rows):
        if not _is_row(row):
            raise InputError(f"row {index} is {row!r:.40}, but other rows are lists of values")
        if len(row) != len(rows[0]):
            raise InputError(f"row {index} has {len(row)} values but row 0 has {len(rows[0])}")
    if (values := _stack_vectors(rows)) is not None:
        return {"vector": VectorColumn(values)}
    columns = enumerate(zip(*rows, strict=True), 1)
    return {f"column{number}": convert_objects(list(cells)) for number, cells in columns}


def _is_row(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def _is_sparse(rows: Any) -> bool:
    return type(rows).__module__.startswith("scipy.sparse")


def _get_native_dtype(values: np.ndarray) -> np.dtype:
    """Return the nearest dtype that Arrow has too."""
    dtype = values.dtype.newbyteorder("=")
    if dtype.kind in "Mm":
        unit, _ = np.datetime_data(dtype)
        if dtype.kind == "M" and unit in ("Y", "M", "W", "D"):
            return np.dtype("M8[D]")
        return np.dtype(f"{dtype.kind}8[{unit if unit in ('ms', 'us', 'ns') else 's'}]")
    return np.dtype(np.float64) if dtype.itemsize > 8 else dtype
