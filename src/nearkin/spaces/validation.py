"""Validate a user's rows of numbers, and copy them into the narrowest type that holds them."""

from typing import Any

import numpy as np

from nearkin.errors import InputError, InputTypeError, TooLargeError
from nearkin.numerics.containers import to_numpy, unwrap_arrays
from nearkin.storage.archive import require_valid

# The squares of larger values, summed over a row, could overflow float64.
MAX_MAGNITUDE = 1e150

# Wider dense rows indicate a mistake, such as a transposed array.
MAX_DENSE_COLUMNS = 2**20

# Rows are converted this many values at a time, so that temporary arrays stay in cache.
CHUNK_VALUES = 2**17

# Narrowest first. Each further type would compile the kernels once more.
_STORED_DTYPES = (np.uint8, np.int8, np.int16, np.float32, np.float64)


def split_rows(row_count: int, width: int) -> list[slice]:
    """Split `row_count` rows of `width` values into chunks that fit in cache."""
    step = max(CHUNK_VALUES // max(width, 1), 64)
    return [slice(start, start + step) for start in range(0, row_count, step)]


def validate_rows(items: Any, role: str, width: int | None = None, dtype: Any = None) -> np.ndarray:
    """Return a C-contiguous 2-D copy of `items`, all finite.

    Parameters
    ----------
    items : array-like
    role : {"item", "query"}
        How error messages refer to a row.
    width : int, optional
        The required number of columns.
    dtype : data type, optional
        The type to use if it holds every value exactly, so that queries need no kernel of their
        own. Otherwise the type is uint8 if that is exact, since searches are bound by memory
        traffic, or else the narrowest stored type that the input's type casts to.
    """
    rows = _reshape_rows(_to_numeric_array(items, role), role, width)
    result = None if dtype is None else _cast_exactly(rows, dtype)
    if result is None and len(rows):
        result = _cast_exactly(rows, np.uint8)
    if result is None:
        dtype = next((t for t in _STORED_DTYPES if np.can_cast(rows.dtype, t)), np.float64)
        with np.errstate(over="ignore"):
            result = np.array(rows, dtype=dtype, order="C")
    if result.dtype.kind == "f" and len(result):
        _check_finite(result, role)
    return result


def validate_stored_rows(values: np.ndarray) -> np.ndarray:
    """Check the type and shape of rows that `validate_rows` once returned, without reading them."""
    require_valid(values.dtype in _STORED_DTYPES and values.ndim == 2, "the stored rows")
    require_valid(0 < values.shape[1] <= MAX_DENSE_COLUMNS, "the stored rows")
    return np.require(values, requirements=["C", "W", "A", "E"])


def _to_numeric_array(items: Any, role: str) -> np.ndarray:
    try:
        rows = to_numpy(items)
    except ValueError:
        entries = np.asarray(items) if hasattr(items, "__array__") else unwrap_arrays(items)
        lengths = [0 if entry is None else np.asarray(entry, object).size for entry in entries]
        row = next((row for row, length in enumerate(lengths) if length != lengths[0]), None)
        if row is None:
            raise InputTypeError(f"each {role} must be a flat row of numbers") from None
        raise InputError(
            f"{role} row {{row}} has {lengths[row]} values, but earlier rows have {lengths[0]}",
            row_index=row,
        ) from None
    if rows.dtype.kind in "biuf" and rows.ndim:
        return rows
    if rows.dtype.kind == "O" and rows.ndim == 2:
        for row, values in enumerate(rows):
            if any(isinstance(value, str | bytes) or value is None for value in values):
                raise InputError(
                    f"{role} row {{row}} holds a value that is not a number", row_index=row
                )
        try:
            return rows.astype(float)
        except TypeError, ValueError, OverflowError:
            pass
    hint = '; for text, use metric="levenshtein"' if rows.dtype.kind == "U" else ""
    raise InputTypeError(
        f"this metric needs each {role} to be a row of real numbers, but got "
        f"{type(items).__name__} of {rows.dtype}{hint}"
    )


def _reshape_rows(rows: np.ndarray, role: str, width: int | None) -> np.ndarray:
    if rows.ndim == 1:
        # A flat list is one row where rows are known to be wider, and otherwise one column.
        rows = rows[None] if len(rows) and width not in (None, 1) else rows.reshape(-1, width or 1)
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise InputError(
            f"{role} rows must form a 2-D array with at least one column, not shape {rows.shape}"
        )
    if width is not None and rows.shape[1] != width:
        raise InputError(
            f"{role} row {{row}} has {rows.shape[1]} values, but the items have {width}",
            row_index=0,
        )
    if rows.shape[1] > MAX_DENSE_COLUMNS:
        raise TooLargeError(
            f"rows have {rows.shape[1]:,} columns; the limit for dense rows is "
            f"{MAX_DENSE_COLUMNS:,}"
        )
    return rows


def _cast_exactly(rows: np.ndarray, dtype: Any) -> np.ndarray | None:
    """Return a copy of type `dtype`, or None if that would change a value."""
    if np.can_cast(rows.dtype, dtype):
        return np.array(rows, dtype=dtype, order="C")
    result = np.empty(rows.shape, dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        for chunk in split_rows(*rows.shape):
            result[chunk] = rows[chunk]
            if not (result[chunk] == rows[chunk]).all():
                return None
    return result


def _check_finite(rows: np.ndarray, role: str) -> None:
    if float(rows.min()) >= -MAX_MAGNITUDE and float(rows.max()) <= MAX_MAGNITUDE:
        return
    row, column = np.argwhere(~(np.abs(rows) <= np.float64(MAX_MAGNITUDE)))[0]
    value = rows[row, column]
    if np.isfinite(value):
        cause = f"{value} is too large to square (the limit is {MAX_MAGNITUDE:g})"
    else:
        cause = f"{'NaN' if np.isnan(value) else 'infinity'} is not a finite number"
    raise InputError(f"{role} row {{row}}, column {column}: {cause}", row_index=row)
