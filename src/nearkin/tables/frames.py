"""Recognise and unwrap the containers of other libraries: frames, series and tensors.

This is the only module that knows them. Frames and series go through Narwhals, and from there to
Arrow. Neither is imported for lists, dicts and NumPy arrays.
"""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.errors import InputError, InputTypeError
from nearkin.numerics.containers import to_numpy, unwrap_arrays
from nearkin.tables.arrow import pa
from nearkin.tables.arrow_conversion import convert_arrow_column
from nearkin.tables.columns import TextColumn, ValueColumn, VectorColumn

if TYPE_CHECKING:
    import narwhals as nw

type UnwrappedCells = TextColumn | ValueColumn | VectorColumn | list[Any]

_OWN_PACKAGES = {"builtins", "numpy", "scipy", "nearkin"}


def is_frame(value: object) -> bool:
    """Whether `value` is a data frame, eager or lazy, of any library that Narwhals supports."""
    if (wrapped := _to_narwhals(value)) is None:
        return False
    import narwhals as nw

    return not isinstance(wrapped, nw.Series)


def unwrap_frame(frame: Any) -> list[tuple[Any, UnwrappedCells]]:
    """Return each column's name and cells. Cells that Arrow cannot hold are Python objects."""
    import narwhals as nw

    if nw.dependencies.is_pyarrow_table(frame):  # Its fields may name extension types.
        pairs = zip(frame.schema, frame.columns, strict=True)
        return [(field.name, convert_arrow_column(cells, field)) for field, cells in pairs]
    wrapped = _to_narwhals(frame)
    if not isinstance(wrapped, nw.DataFrame):
        raise InputTypeError("a lazy frame has no rows yet; call .collect() or .compute() on it")
    is_pandas = nw.dependencies.is_pandas_like_dataframe(frame)
    names = list(frame.columns) if is_pandas else wrapped.columns
    return list(zip(names, map(_unwrap_series, wrapped.iter_columns()), strict=True))


def unwrap_cells(cells: Any) -> Any:
    """Return a series or Arrow array as a column or a list, and a tensor as an ndarray.

    bfloat16 becomes float32. Masked arrays, frames and all other values are returned unchanged.
    """
    if isinstance(cells, np.ndarray):
        return to_numpy(cells) if cells.dtype.isbuiltin == 2 else cells
    if (wrapped := _to_narwhals(cells)) is not None:
        return cells if is_frame(cells) else _unwrap_series(wrapped)
    is_array_like = hasattr(type(cells), "__array__") and not isinstance(cells, np.generic)
    return to_numpy(cells) if is_array_like else cells


def unwrap_array(items: Any) -> Any:
    """Return a series, Arrow array or tensor as an ndarray, or as a list of Python objects.

    A column of equal-length lists of numbers becomes a 2-D array. Frames, sparse matrices and
    other values are returned unchanged.

    Raises
    ------
    InputError
        If a value is masked, since the number under a mask is not data.
    """
    if type(items) is np.ndarray and items.dtype.kind in "biuf":
        return items
    items = unwrap_cells(items)
    if isinstance(items, VectorColumn):
        return items.values
    if isinstance(items, ValueColumn) and items.values.dtype.kind in "biuf":
        if items.nulls is None:
            return items.values
        return items.to_numbers() if items.values.dtype.kind == "f" else items.to_objects()
    if isinstance(items, TextColumn | ValueColumn):
        return items.to_objects()
    if isinstance(items, np.ma.MaskedArray):
        _refuse_masked_rows(np.atleast_1d(np.ma.getmaskarray(items)).nonzero()[0])
        return items.data
    if isinstance(items, list | tuple):
        if (unwrapped := unwrap_arrays(items)) is not items:
            _refuse_masked_rows(np.flatnonzero(list(map(np.ma.is_masked, items))))
        return unwrapped
    return items


def get_row_mapping(row: object) -> Mapping[str, Any] | None:
    """Return a pandas Series with string labels, as one row of a frame has, as a dict."""
    if (series := _to_narwhals(row)) is None:
        return None
    import narwhals as nw

    labels = nw.maybe_get_index(series) if isinstance(series, nw.Series) else None
    if labels is None or not len(labels) or not all(isinstance(label, str) for label in labels):
        return None
    return dict(zip(labels, _list_objects(series), strict=True))


def _to_narwhals(value: Any) -> Any:
    """Return the Narwhals frame or series for `value`, or None."""
    if type(value).__module__.partition(".")[0] in _OWN_PACKAGES:
        return None
    import narwhals as nw

    if nw.dependencies.is_pandas_like_dataframe(value):
        if not value.columns.is_unique:  # Narwhals refuses duplicate names.
            value = value.set_axis(range(value.shape[1]), axis=1)
    elif nw.dependencies.is_pandas_like_index(value):
        value = value.to_series()
    elif (pd := nw.dependencies.get_pandas()) and isinstance(
        value, pd.api.extensions.ExtensionArray
    ):
        value = pd.Series(value)
    elif "pyarrow" in sys.modules and isinstance(value, pa.Array):
        value = pa.chunked_array([value])
    elif "pyarrow" in sys.modules and isinstance(value, pa.RecordBatch):
        value = pa.Table.from_batches([value])
    wrapped = nw.from_native(value, pass_through=True, allow_series=True)
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.LazyFrame | nw.Series) else None


def _unwrap_series(series: nw.Series[Any]) -> UnwrappedCells:
    import narwhals as nw

    if series.dtype not in (nw.Object, nw.Int128):
        try:
            return convert_arrow_column(series.to_arrow())
        except pa.ArrowException, UnicodeError, OverflowError, TypeError:
            pass  # A sparse or complex dtype, or an object column of more than strings.
    return _list_objects(series)


def _list_objects(series: nw.Series[Any]) -> list[Any]:
    pairs = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return [None if is_null else cell for cell, is_null in pairs]


def _refuse_masked_rows(rows: np.ndarray) -> None:
    if len(rows):
        raise InputError(
            "row {row} has a masked value; fill it or leave the row out", row_index=int(rows[0])
        )
