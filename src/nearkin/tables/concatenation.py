"""Concatenate columns, keeping the type of every cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.tables.arrow import pa
from nearkin.tables.cells import CellType, format_cell
from nearkin.tables.columns import Column, TextColumn, ValueColumn, VectorColumn
from nearkin.tables.images import IMAGE_SIDE, ImageColumn, ReducedImage, build_image_column


def concat_columns(parts: Sequence[Any]) -> Column:
    """Concatenate columns. Columns of different types give a `TextColumn` of mixed cells."""
    classes = set(map(type, parts))
    if classes == {ImageColumn}:
        arrays = zip(*(part.get_arrays() for part in parts), strict=True)
        return ImageColumn(*map(np.concatenate, arrays))
    if classes == {VectorColumn} and len({part.values.shape[1] for part in parts}) == 1:
        return VectorColumn(np.concatenate([part.values for part in parts]), _concat_sources(parts))
    if classes == {ValueColumn} and _have_common_dtype(parts):
        values = np.concatenate([part.values for part in parts])
        return ValueColumn(values, _concat_nulls(parts), _concat_sources(parts))
    texts = list(map(to_text_column, parts))
    cell_types = np.concatenate([part.get_cell_types() for part in texts])
    is_uniform = len(cell_types) and (cell_types == cell_types[0]).all()
    return TextColumn(
        pa.concat_arrays([part.array for part in texts]),
        _concat_nulls(texts),
        CellType(cell_types[0]) if is_uniform else cell_types,
        _concat_sources(texts),
    )


def create_null_column(prototype: Column, length: int) -> Column:
    """Return a column of missing values that can be concatenated with `prototype`."""
    if isinstance(prototype, ImageColumn):
        null_image = ReducedImage(np.zeros(3 * IMAGE_SIDE**2, np.uint8), b"", bytes(32), 0)
        return build_image_column([null_image] * length)
    source, nulls = prototype.source, np.ones(length, bool)
    if source is not None:
        source = pa.Table.from_arrays(
            [pa.nulls(length, source.schema.types[0])], schema=source.schema
        )
    if isinstance(prototype, VectorColumn):
        return VectorColumn(
            np.full((length, prototype.values.shape[1]), np.nan, np.float32), source
        )
    if isinstance(prototype, ValueColumn):
        return ValueColumn(np.zeros(length, prototype.values.dtype), nulls, source)
    cell_type = prototype.cell_types
    return TextColumn(
        [""] * length,
        nulls,
        cell_type if isinstance(cell_type, CellType) else CellType.TEXT,
        source,
    )


def to_text_column(column: Column) -> TextColumn:
    """Return the same cells in canonical text, with their types."""
    if isinstance(column, TextColumn):
        return column
    if isinstance(column, ValueColumn):
        return column.to_text_column()
    if isinstance(column, ImageColumn):
        return TextColumn(column.to_strings(), cell_types=CellType.TEXT)
    cells = ["" if row is None else format_cell(row, CellType.JSON) for row in column.to_objects()]
    return TextColumn(cells, column.get_missing_mask(), CellType.JSON)


def _have_common_dtype(parts: Sequence[ValueColumn]) -> bool:
    """Whether `np.concatenate` keeps every value exact, and of the same cell type."""
    if len({(part.cell_type, part.has_time_zone) for part in parts}) > 1:
        return False
    if np.result_type(*{part.values.dtype for part in parts}).kind != "f":
        return True
    integers = (part.values for part in parts if part.values.dtype.kind in "iu")
    return all(np.abs(values.astype(np.float64)).max(initial=0) < 2**53 for values in integers)


def _concat_nulls(parts: Sequence[TextColumn | ValueColumn]) -> np.ndarray:
    return np.concatenate(
        [np.zeros(len(part), bool) if part.nulls is None else part.nulls for part in parts]
    )


def _concat_sources(parts: Sequence[TextColumn | ValueColumn | VectorColumn]) -> pa.Table | None:
    sources = [part.source for part in parts if part.source is not None]
    if len(sources) < len(parts):
        return None
    try:
        return pa.concat_tables(sources, promote_options="permissive")
    except pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError:
        return None
