"""Parse whole text columns as numbers, dates or lists, and infer which of those they hold.

Arrow converts the cells that are written as programs write them. Each distinct remaining cell goes
through the parsers for human spellings. Results are cached on the column.
"""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from nearkin.tables.arrow import (
    arrow_to_numpy,
    get_string_buffers,
    get_string_bytes,
    match_strings,
    pa,
    pc,
    take_cells,
)
from nearkin.tables.cells import CellType
from nearkin.tables.columns import Column, TextColumn, ValueColumn, VectorColumn
from nearkin.tables.date_parsing import is_date, parse_date
from nearkin.tables.notation import sample_strings
from nearkin.tables.number_parsing import is_missing_marker, is_number, parse_number
from nearkin.tables.units import split_unit

type Content = Literal["number", "date", "boolean", "vector", "list", "image", "text"]

# Among numbers, this many distinct words are mistakes to report; more make a column of codes.
MAX_STRAY_WORDS = 5

_BOOLEANS = {"true": 1.0, "false": 0.0}
_ISO_TIMESTAMP = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?$"
_TIME_START = r"^\s*(-?\d+ days?,? \+?)?-?\d+:\d\d"
# A leading plus or zero, more digits than a float holds, or a code such as 1E5.
_SIGNIFICANT_SPELLING = r"^ *(\+|-?0\d|-?\d{16}|\d+[eE]\d)"
_NUMPY_VECTOR = re.compile(r"\[[-+.\deE\s]+\]")


class ParsedCells(NamedTuple):
    """float64 values, NaN where missing or stray; and the rows that could not be parsed."""

    values: np.ndarray
    stray_rows: np.ndarray


def infer_content(column: Column) -> Content:
    """Return what a column holds: by its cells' types if it has any, else by their text."""
    if isinstance(column, ValueColumn):
        if column.cell_type in (CellType.DATE, CellType.TIME):
            return "date"
        return "boolean" if column.cell_type == CellType.BOOLEAN else "number"
    if not isinstance(column, TextColumn):
        return "vector" if isinstance(column, VectorColumn) else "image"
    if "content" not in column.parse_cache:
        column.parse_cache["content"] = _infer_text_content(column)
    return column.parse_cache["content"]


def parse_numbers(column: TextColumn, decimal: str) -> ParsedCells:
    """Parse every cell with the mark `decimal`. A cell that was a number keeps its value."""
    if decimal == "." and column.parsed_numbers is not None:
        return ParsedCells(column.parsed_numbers, np.empty(0, np.int64))
    if ("numbers", decimal) not in column.parse_cache:
        is_typed = (column.get_cell_types() == CellType.NUMBER) & (column.get_byte_lengths() > 0)
        plain = rf"^[-+]?(\d+[{decimal}]?\d*|[{decimal}]\d+)([eE][-+]?\d{{1,2}})?$"
        rows = np.flatnonzero(is_typed | match_strings(column.array, plain))
        cells = pc.replace_substring(take_cells(column.array, rows), ",", ".")
        values = arrow_to_numpy(cells.cast(pa.float64()))
        column.parse_cache["numbers", decimal] = _parse_remaining_cells(
            column, rows, values, lambda cell: parse_number(cell, decimal)
        )
    return column.parse_cache["numbers", decimal]


def parse_booleans(column: TextColumn) -> ParsedCells:
    return _parse_remaining_cells(
        column, np.empty(0, np.int64), np.empty(0), lambda cell: _BOOLEANS.get(cell.strip().lower())
    )


def parse_dates(column: TextColumn, order: str, minutes_first: bool) -> ParsedCells:
    """Parse every cell as `parse_date` does."""
    if len(column) == 1:  # For a single query, compiling Arrow's patterns would dominate.
        parse = partial(parse_date, order=order, minutes_first=minutes_first)
        return _parse_remaining_cells(column, np.empty(0, np.int64), np.empty(0), parse)
    if ("dates", order, minutes_first) not in column.parse_cache:
        rows = np.flatnonzero(match_strings(column.array, _ISO_TIMESTAMP))
        try:
            timestamps = take_cells(column.array, rows).cast(pa.timestamp("us"))
            values = arrow_to_numpy(timestamps).view(np.int64) / 1e6
        except pa.ArrowInvalid:  # Such as February 30.
            rows, values = rows[:0], np.empty(0)
        parsed = _parse_remaining_cells(
            column, rows, values, lambda cell: parse_date(cell, order, minutes_first)
        )
        if len(rows) < len(column):
            parsed = _reject_mixed_times(column, parsed)
        column.parse_cache["dates", order, minutes_first] = parsed
    return column.parse_cache["dates", order, minutes_first]


def holds_times(column: TextColumn) -> bool:
    """Whether a column holds times or durations, which as seconds are numbers too."""
    is_date_like = infer_content(column) == "date"
    return is_date_like and all(re.match(_TIME_START, cell) for cell in sample_strings(column))


def list_non_iso_cells(column: TextColumn) -> list[str]:
    """Return the distinct cells that are not ISO 8601 dates, and so may depend on a notation."""
    if len(column) == 1:
        return column.to_strings()
    if "non_iso" not in column.parse_cache:
        rows = np.flatnonzero(~match_strings(column.array, r"^\d{4}-\d\d-\d\d"))
        column.parse_cache["non_iso"] = column.take_rows(rows).factorize_strings()[0]
    return column.parse_cache["non_iso"]


def parse_list(cell: str) -> list[Any] | None:
    """Parse a list as JSON, Python or NumPy prints it, or a set; return None for any other cell."""
    cell = cell.strip()
    if not (cell.startswith(("[", "{'")) and cell.endswith(("]", "}"))):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if _NUMPY_VECTOR.fullmatch(cell):
            return list(map(float, cell[1:-1].split()))
        with warnings.catch_warnings(action="ignore"):  # For escapes such as '\d'.
            value = ast.literal_eval(cell)
        value = sorted(value, key=str) if isinstance(value, set) else value
        if isinstance(value, list) and all(isinstance(v, str | int | float | None) for v in value):
            return value
    return None


def is_numeric_list(items: list[Any]) -> bool:
    return set(map(type, items)) <= {int, float, bool}


def convert_bare_numbers(column: TextColumn, get_numbers: Callable[[], np.ndarray]) -> Column:
    """Return untyped text as numbers, unless that would lose a unit or a spelling such as 007."""
    if infer_content(column) != "number":
        return column
    numbers = get_numbers()
    is_missing = np.isnan(numbers)
    cells = column.array
    if is_missing.any():
        cells = take_cells(cells, np.flatnonzero(~is_missing))
    signs = get_string_bytes(cells).translate(None, b"0123456789-")
    if signs.translate(None, b".,+eE ") or _has_significant_spelling(cells, signs):
        return column
    if not signs.strip() and np.nanmax(np.abs(numbers)) < 2**53:
        numbers = np.where(is_missing, 0, numbers).astype(np.int64)
    return ValueColumn(numbers, is_missing)


def _reject_mixed_times(column: TextColumn, parsed: ParsedCells) -> ParsedCells:
    """A time alone is no moment in 1970: among dates it is stray, as a date is among times."""
    is_parsed = ~np.isnan(parsed.values)
    is_time = match_strings(column.array, _TIME_START)
    minority = min(is_parsed & is_time, is_parsed & ~is_time, key=np.count_nonzero)
    stray_rows = np.union1d(parsed.stray_rows, np.flatnonzero(minority))
    return ParsedCells(np.where(minority, np.nan, parsed.values), stray_rows)


def _has_significant_spelling(cells: pa.Array, signs: bytes) -> bool:
    """`signs` are the cells' characters other than digits and minus signs."""
    offsets, data = get_string_buffers(cells)
    if signs.strip(b".,") or np.diff(offsets).max() >= 16:
        return bool(match_strings(cells, _SIGNIFICANT_SPELLING).any())
    # Only a leading zero is left to find, and compiling the pattern would take longer.
    starts = offsets[:-1] + (data[offsets[:-1]] == ord("-"))
    starts = starts[starts + 1 < offsets[1:]]
    return bool(((data[starts] == ord("0")) & (data[starts + 1] >= ord("0"))).any())


def _infer_text_content(column: TextColumn) -> Content:
    if column.parsed_numbers is not None and not np.isnan(column.parsed_numbers).all():
        return "number"
    cells = sample_strings(column)
    if not cells:
        return "text"
    if _is_boolean(cells[0]) and all(map(_is_boolean, column.factorize_strings()[0])):
        return "boolean"
    if parse_list(cells[0]) is not None:
        lists = [items for items in map(parse_list, cells) if items is not None]
        if len(lists) == len(cells):
            return _classify_lists(lists)
    counts = Counter(cells)
    candidates: tuple[tuple[Content, Callable[[str], bool]], ...]
    candidates = (("number", is_number), ("date", is_date))
    for content, is_valid in candidates:
        strays = [count for cell, count in counts.items() if not is_valid(cell)]
        are_few = len(strays) <= MAX_STRAY_WORDS or 10 * sum(strays) <= len(cells)
        if are_few and 2 * sum(strays) <= len(cells):
            return content
    return "text" if split_unit(column)[1] is None else "number"


def _is_boolean(cell: str) -> bool:
    return cell.strip().lower() in _BOOLEANS or is_missing_marker(cell)


def _classify_lists(lists: list[list[Any]]) -> Content:
    """Lists of fractions are vectors even if a length differs, which is then reported."""
    if not all(map(is_numeric_list, lists)):
        return "list"
    ((length, count),) = Counter(map(len, lists)).most_common(1)
    has_fractions = any(float in map(type, items) for items in lists)
    is_regular = count == len(lists) or (has_fractions and 2 * count >= len(lists))
    return "vector" if length > 1 and is_regular else "list"


def _parse_remaining_cells(
    column: TextColumn,
    parsed_rows: np.ndarray,
    parsed_values: np.ndarray,
    parse: Callable[[str], float | None],
) -> ParsedCells:
    values = np.full(len(column), np.nan)
    values[parsed_rows] = parsed_values
    is_remaining = np.ones(len(column), bool)
    is_remaining[parsed_rows] = False
    rows = np.flatnonzero(is_remaining)
    cells, codes = column.take_rows(rows).factorize_strings()
    results = list(map(parse, cells))
    values[rows] = np.array(results, np.float64)[codes]
    is_stray = [
        result is None and not is_missing_marker(cell)
        for cell, result in zip(cells, results, strict=True)
    ]
    return ParsedCells(values, rows[np.array(is_stray, bool)[codes]])
