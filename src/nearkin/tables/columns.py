"""The immutable columns of a table: text, scalar values, vectors and images.

A column holds its cells in a form that is convenient to compute with. Where that form cannot
reproduce the source's Arrow type (a decimal, a time zone, a period, a nested type), the column also
keeps ``source``, a one-column Arrow table, which only exports use.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nearkin.tables.arrow import (
    arrow_to_numpy,
    arrow_to_strings,
    get_string_buffers,
    merge_chunks,
    numpy_to_arrow,
    pa,
    pc,
    strings_to_arrow,
    take_cells,
    with_nulls,
)
from nearkin.tables.cells import CellType, count_microseconds, format_duration, restore_cell
from nearkin.tables.images import ImageColumn

# A vector is displayed as this many of its leading numbers.
DISPLAYED_VECTOR_LENGTH = 8

# Arrow's cast formats an error for every cell that fails, so the first cells are checked before it.
_PROBED_CELL_COUNT = 8
_PLAIN_NUMBER_CHARACTERS = re.compile(rb"[-+.\deE]*")


class TextColumn:
    """Cells as text, held as Python strings or as an Arrow array; each is built on first use.

    Parameters
    ----------
    cells : sequence of str, or pyarrow large_string array
        The text of each cell, with "" for a null.
    nulls : ndarray of bool, optional
        True for the empty cells that were null in the source.
    cell_types : CellType, or ndarray of uint8
        What each cell was in the source. A cell of any type but UNTYPED or TEXT is in canonical
        form, and is never parsed with the table's decimal mark or date order.
    source : pyarrow.Table, optional
    """

    kind = "texts"

    def __init__(
        self,
        cells: Sequence[str] | pa.Array,
        nulls: np.ndarray | None = None,
        cell_types: CellType | np.ndarray = CellType.UNTYPED,
        source: pa.Table | None = None,
    ) -> None:
        self._length = len(cells)
        self._strings = list(cells) if isinstance(cells, Sequence | np.ndarray) else None
        self._array = cells if self._strings is None else None
        self.nulls = _drop_empty_mask(nulls)
        self.cell_types = cell_types
        self.source = source
        #: Results of parsing this column, by `nearkin.tables.parsing`.
        self.parse_cache: dict[object, Any] = {}

    def __len__(self) -> int:
        return self._length

    def __reduce__(self) -> tuple[Any, ...]:
        return TextColumn, (self.array, self.nulls, self.cell_types, self.source)

    @property
    def array(self) -> pa.Array:
        """The cells as a large_string array without nulls."""
        if self._array is None:
            self._array = strings_to_arrow(self.to_strings())
        return self._array

    def to_strings(self) -> list[str]:
        if self._strings is None:
            self._strings = arrow_to_strings(self._array)
        return self._strings.copy()

    def to_objects(self) -> list[Any]:
        """Return each cell as the Python object that it was, with None for a null."""
        cells: list[Any] = self.to_strings()
        cell_types = self.get_cell_types()
        for row in np.flatnonzero(cell_types > CellType.TEXT).tolist():
            cells[row] = restore_cell(cells[row], cell_types[row])
        return _set_none(cells, self.nulls)

    def get_cell_types(self) -> np.ndarray:
        return np.broadcast_to(np.asarray(self.cell_types, np.uint8), len(self))

    def get_byte_lengths(self) -> np.ndarray:
        return np.diff(get_string_buffers(self.array)[0])

    def take_rows(self, rows: np.ndarray) -> TextColumn:
        if self._array is None and self._strings is not None:
            cells = list(map(self._strings.__getitem__, rows.tolist()))
        else:
            cells = take_cells(self._array, rows)
        cell_types = self.cell_types
        if isinstance(cell_types, np.ndarray):
            cell_types = cell_types[rows]
        return TextColumn(
            cells, _take_optional(self.nulls, rows), cell_types, _take_optional(self.source, rows)
        )

    def factorize_strings(self) -> tuple[list[str], np.ndarray]:
        """Return the distinct cells in order of appearance, and each row's index among them."""
        if self._strings is None:
            encoded = pc.dictionary_encode(self._array)
            codes = arrow_to_numpy(encoded.indices).astype(np.int64)
            return arrow_to_strings(encoded.dictionary), codes
        code_of = {cell: code for code, cell in enumerate(dict.fromkeys(self._strings))}
        return list(code_of), np.fromiter(map(code_of.get, self._strings), np.int64, len(self))

    @cached_property
    def parsed_numbers(self) -> np.ndarray | None:
        """The cells as float64, if each is empty or a number as a program writes it; else None."""
        offsets, data = get_string_buffers(self.array)
        head = data[: offsets[min(_PROBED_CELL_COUNT, len(self))]]
        if not _PLAIN_NUMBER_CHARACTERS.fullmatch(head.data):
            return None
        is_empty = _drop_empty_mask(offsets[1:] == offsets[:-1])
        strings = self.array if is_empty is None else with_nulls(self.array, is_empty)
        try:
            numbers = arrow_to_numpy(strings.cast(pa.float64()))
        except pa.ArrowInvalid:
            return None
        if is_empty is not None:
            numbers = np.where(is_empty, np.nan, numbers)
        return None if np.isinf(numbers).any() else numbers


class ValueColumn:
    """Numbers, booleans, dates or durations of one type.

    Parameters
    ----------
    values : ndarray of shape (row_count,)
        Of dtype kind b, i, u, f, M or m. A time of day is the duration since midnight, and a time
        with a zone is in UTC; `source` tells those apart.
    nulls : ndarray of bool, optional
    source : pyarrow.Table, optional
    """

    kind = "values"

    def __init__(
        self, values: np.ndarray, nulls: np.ndarray | None = None, source: pa.Table | None = None
    ) -> None:
        self.values = values
        self.nulls = _drop_empty_mask(nulls)
        self.source = source

    def __len__(self) -> int:
        return len(self.values)

    @property
    def cell_type(self) -> CellType:
        if self.source is not None and pa.types.is_time(self.source.schema.types[0]):
            return CellType.TIME
        by_kind = {"b": CellType.BOOLEAN, "M": CellType.DATE, "m": CellType.DURATION}
        return by_kind.get(self.values.dtype.kind, CellType.NUMBER)

    @property
    def has_time_zone(self) -> bool:
        if self.source is None or self.values.dtype.kind != "M":
            return False
        source_type = self.source.schema.types[0]
        return pa.types.is_timestamp(source_type) and source_type.tz is not None

    def take_rows(self, rows: np.ndarray) -> ValueColumn:
        return ValueColumn(
            self.values[rows], _take_optional(self.nulls, rows), _take_optional(self.source, rows)
        )

    def get_missing_mask(self) -> np.ndarray:
        """Return True for each null, NaN and NaT."""
        is_nan = self.values != self.values
        return is_nan if self.nulls is None else is_nan | self.nulls

    def to_numbers(self) -> np.ndarray:
        """Return float64 with NaN for a missing value; times are in seconds, dates since 1970."""
        values = self.values
        if values.dtype.kind in "Mm":
            ticks, tick_microseconds = self._get_ticks()
            values = ticks * float(tick_microseconds) / 1e6
        return np.where(self.get_missing_mask(), np.nan, values.astype(np.float64))

    def to_strings(self) -> list[str]:
        """Return each cell's canonical text, with "" for a missing value."""
        values, is_missing = self.values, self.get_missing_mask()
        if values.dtype.kind == "M":
            strings = self._format_dates(is_missing)
        elif values.dtype.kind == "m":
            ticks, tick_microseconds = self._get_ticks()
            strings = [format_duration(tick * tick_microseconds) for tick in ticks.tolist()]
            if self.cell_type == CellType.TIME:
                strings = [text if text[2] == ":" else f"0{text}" for text in strings]
        elif values.dtype.kind == "f" and values.dtype != np.float64:
            strings = values.astype(str).tolist()
        else:
            strings = list(map(str, values.tolist()))
        for row in np.flatnonzero(is_missing).tolist():
            strings[row] = ""
        return strings

    def to_objects(self) -> list[Any]:
        """Return each cell as a Python object, with None for a missing value."""
        if self.values.dtype.kind in "Mm":
            return self.to_text_column().to_objects()
        return _set_none(self.values.tolist(), self.get_missing_mask())

    def to_text_column(self) -> TextColumn:
        return TextColumn(self.to_strings(), self.get_missing_mask(), self.cell_type)

    def to_arrow(self) -> pa.Array:
        """Return the values as an Arrow array, with a null for each missing value."""
        return numpy_to_arrow(self.values, _drop_empty_mask(self.get_missing_mask()))

    def _get_ticks(self) -> tuple[np.ndarray, int]:
        """Return times as int64 counts of a unit, and the microseconds in that unit.

        Converting a coarser unit to microseconds could overflow.
        """
        ticks, (unit, _) = self.values.view(np.int64), np.datetime_data(self.values.dtype)
        if unit == "ns":
            return ticks // 1000, 1
        return ticks, count_microseconds(np.ones(1, f"m8[{unit}]")[0])

    def _format_dates(self, is_missing: np.ndarray) -> list[str]:
        """Return ISO 8601 text in the coarsest of days, seconds and the column's own unit."""
        values, suffix = self.values, np.array("")
        if self.has_time_zone and self.source is not None:
            values = arrow_to_numpy(pc.local_timestamp(merge_chunks(self.source.column(0))))
            offsets = np.where(is_missing, 0, (values - self.values).astype("m8[m]").view(np.int64))
            distinct, codes = np.unique(offsets, return_inverse=True)
            suffix = np.array(list(map(_format_utc_offset, distinct.tolist())), str)[codes]
        for unit in ("s",) if self.has_time_zone else ("D", "s"):
            if ((values.astype(f"M8[{unit}]") == values) | is_missing).all():
                values = values.astype(f"M8[{unit}]")
                break
        return [text.replace("T", " ") for text in (values.astype(str) + suffix).tolist()]


class VectorColumn:
    """One vector in each cell, such as an embedding. A missing vector is a row of NaN.

    Parameters
    ----------
    values : ndarray of shape (row_count, width)
    source : pyarrow.Table, optional
    """

    kind = "vectors"

    def __init__(self, values: np.ndarray, source: pa.Table | None = None) -> None:
        self.values = values
        self.source = source

    def __len__(self) -> int:
        return len(self.values)

    def take_rows(self, rows: np.ndarray) -> VectorColumn:
        return VectorColumn(self.values[rows], _take_optional(self.source, rows))

    def get_missing_mask(self) -> np.ndarray:
        """Return True for each vector of NaN alone."""
        return (self.values != self.values).all(axis=1)

    def to_strings(self) -> list[str]:
        """Return the leading numbers of each vector, for display."""
        ellipsis = ", …" if self.values.shape[1] > DISPLAYED_VECTOR_LENGTH else ""
        rows = self.values[:, :DISPLAYED_VECTOR_LENGTH].tolist()
        return [", ".join(f"{number:.6g}" for number in row) + ellipsis for row in rows]

    def to_objects(self) -> list[Any]:
        """Return each vector as a list, with None for a missing one."""
        if self.source is not None:
            return self.source.column(0).to_pylist()
        return _set_none(self.values.tolist(), self.get_missing_mask())


Column = TextColumn | ValueColumn | VectorColumn | ImageColumn


def _format_utc_offset(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def _drop_empty_mask(mask: np.ndarray | None) -> np.ndarray | None:
    return mask if mask is not None and mask.any() else None


def _set_none(cells: list[Any], mask: np.ndarray | None) -> list[Any]:
    for row in () if mask is None else np.flatnonzero(mask).tolist():
        cells[row] = None
    return cells


def _take_optional(cells: np.ndarray | pa.Table | None, rows: np.ndarray) -> Any:
    if cells is None:
        return None
    return cells[rows] if isinstance(cells, np.ndarray) else take_cells(cells, rows)
