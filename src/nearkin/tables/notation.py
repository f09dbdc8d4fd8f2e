"""Infer how a column writes its numbers and dates, and refuse where that is ambiguous."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Self

import numpy as np

from nearkin.errors import InputError
from nearkin.storage.archive import State, require_valid
from nearkin.tables.ambiguity import AmbiguousInputError
from nearkin.tables.arrow import arrow_to_strings, get_string_bytes, match_strings, take_cells
from nearkin.tables.cells import CellType
from nearkin.tables.columns import Column, TextColumn
from nearkin.tables.date_parsing import DATE_ORDERS, infer_date_order, is_ambiguous_date
from nearkin.tables.number_parsing import (
    is_ambiguous_number,
    is_missing_marker,
    is_number,
    parse_number,
)

# A column's content is inferred from this many cells; parsing still checks every cell.
SAMPLE_SIZE = 400
# A decimal mark is settled once this many more cells require it than require the other.
DECISIVE_LEAD = 20
# A table's notation is inferred from at most this many text columns, which bounds the time.
MAX_EVIDENCE_COLUMNS = 200

# Multiples of the golden ratio spread evenly, and do not align with any period in the rows.
_SAMPLE_QUANTILES = np.sort(np.arange(SAMPLE_SIZE) * ((5**0.5 - 1) / 2) % 1)
_FIRST_CHUNK_SIZE = 32
_THREE_DECIMALS = r"-?[1-9]\d{0,2}[.,]\d{3}"
_UNAMBIGUOUS_POINT = re.compile(rf"(?!{_THREE_DECIMALS}$)-?\d*\.\d+")
_DECIMAL_BY_SEPARATOR = {";": ",", ",": "."}


@dataclass(frozen=True)
class Notation:
    """How numbers and dates are written; None where that is not known.

    Attributes
    ----------
    decimal : {".", ",", None}
    dates : {"dmy", "mdy", None}
    separator : str or None
        The field separator of a delimited source, which makes one decimal mark more plausible.
    has_grouping : bool
        Whether the other mark is known to group thousands. Without that, rows that wrote 1.44 are
        no reason to read 1,705 in other rows as 1705.
    minutes_first : bool
        Whether 45:10 is minutes and seconds.
    unit : str or None
        The unit after every number of a column, as in "34.6 mm".
    """

    decimal: str | None = None
    dates: str | None = None
    separator: str | None = None
    has_grouping: bool = False
    minutes_first: bool = False
    unit: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.dates not in (None, *DATE_ORDERS):
            raise InputError(f"dates must be 'dmy' or 'mdy', not {self.dates!r}")

    def with_defaults(self, defaults: Notation | None) -> Notation:
        """Fill the fields that are None from `defaults`."""
        defaults = defaults or self
        return Notation(
            self.decimal or defaults.decimal,
            self.dates or defaults.dates,
            self.separator or defaults.separator,
            self.has_grouping if self.decimal else defaults.has_grouping,
            self.minutes_first or defaults.minutes_first,
            self.unit or defaults.unit,
        )

    def to_state(self) -> State:
        return {
            "decimal": self.decimal,
            "dates": self.dates,
            "separator": self.separator,
            "has_grouping": self.has_grouping,
            "minutes_first": self.minutes_first,
            "unit": self.unit,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Restore a notation; version 1 stored only `decimal` and `dates`."""
        decimal, dates, separator = state["decimal"], state["dates"], state.get("separator")
        unit = state.get("unit")
        require_valid(isinstance(separator, str | None) and isinstance(unit, str | None), "symbols")
        has_grouping, minutes_first = state.get("has_grouping"), state.get("minutes_first")
        return cls(decimal, dates, separator, bool(has_grouping), bool(minutes_first), unit)


def sample_strings(column: Column) -> list[str]:
    """Return up to `SAMPLE_SIZE` cells from all along a column, without missing values."""
    cache = column.parse_cache if isinstance(column, TextColumn) else {}
    if "sample" not in cache:
        is_long = len(column) > SAMPLE_SIZE
        cells = (
            column.take_rows(_get_sample_rows(len(column))) if is_long else column
        ).to_strings()
        cells = [cell for cell in cells if cell[-1:].isdecimal() or not is_missing_marker(cell)]
        if is_long and len(cells) < SAMPLE_SIZE // 10:
            distinct = dict.fromkeys(column.to_strings())
            cells = list(islice((c for c in distinct if not is_missing_marker(c)), SAMPLE_SIZE))
        cache["sample"] = cells
    return cache["sample"]


def select_text_cells(column: TextColumn) -> TextColumn:
    """Return the cells that were text in the source; only those have a notation."""
    if not isinstance(column.cell_types, np.ndarray) and column.cell_types <= CellType.TEXT:
        return column
    return column.take_rows(np.flatnonzero(column.get_cell_types() <= CellType.TEXT))


def infer_table_notation(columns: Iterable[Column]) -> Notation:
    """Return the decimal mark and date order that samples of `columns` require, if they agree."""
    marks, orders = set(), set()
    texts = (select_text_cells(column) for column in columns if isinstance(column, TextColumn))
    for column in islice(filter(len, texts), MAX_EVIDENCE_COLUMNS):
        cells = sample_strings(column)
        if 2 * sum(map(is_number, cells[:20])) > len(cells[:20]):
            marks.add(_vote_on_decimal_mark(cells))
        else:
            orders.add(infer_date_order(cells))
    marks, orders = marks - {None}, orders - {None}
    decimal, dates = (found.pop() if len(found) == 1 else None for found in (marks, orders))
    return Notation(decimal, dates)


def infer_decimal_mark(column: TextColumn) -> str | None:
    """Return the decimal mark that most of a column's decisive cells require, or None."""
    if "decimal" not in column.parse_cache:
        texts = select_text_cells(column)
        head = arrow_to_strings(texts.array[:_FIRST_CHUNK_SIZE])
        if any(map(_UNAMBIGUOUS_POINT.fullmatch, head)) and texts.parsed_numbers is not None:
            mark: str | None = "."
        else:
            mark = _vote_on_decimal_mark(_iter_marked_cells(texts, f"^{_THREE_DECIMALS}$"))
        column.parse_cache["decimal"] = mark
    return column.parse_cache["decimal"]


def find_ambiguous_number(column: TextColumn) -> str | None:
    """Return a cell whose value depends on the decimal mark, if there is one."""
    if "ambiguous" not in column.parse_cache:
        cells = _iter_marked_cells(select_text_cells(column))
        column.parse_cache["ambiguous"] = next(filter(is_ambiguous_number, cells), None)
    return column.parse_cache["ambiguous"]


def resolve_decimal_mark(
    column: TextColumn, name: str, declared: Notation, inferred: Notation, default: Notation
) -> str:
    """Return the decimal mark for a column, or raise `AmbiguousInputError`.

    Parameters
    ----------
    declared : Notation
        What the user and the reader said about the table. It overrules the column's own cells.
    inferred : Notation
        What the table's other columns require.
    default : Notation
        The notation of the rows on which a recipe was fitted.
    """
    if mark := declared.decimal or infer_decimal_mark(column):
        return mark
    if (example := find_ambiguous_number(column)) is None:
        return "."
    mark_in_cell = "," if "," in example else "."
    plausible = _DECIMAL_BY_SEPARATOR.get(declared.separator or "")
    if inferred.decimal:
        if inferred.decimal == mark_in_cell or plausible in (None, inferred.decimal):
            return inferred.decimal
    elif default.decimal and (
        (default.decimal == mark_in_cell or default.has_grouping)
        and (plausible in (None, default.decimal) or default.separator == declared.separator)
    ):
        return default.decimal
    elif mark_in_cell == "." and not _may_group_by_points(column, declared, default):
        return "."
    reason = (
        f"column {name!r} has numbers such as {example!r}, which may have decimals or thousands"
    )
    hint = "name the decimal mark with --decimal , or --decimal ."
    raise AmbiguousInputError(f"{reason}; {hint}", reason, "decimal", (".", ","))


def resolve_date_order(
    cells: list[str], name: str, declared: Notation, inferred: Notation, default: Notation
) -> str | None:
    """Return the order of day and month, None if it does not matter, or raise an error."""
    order = declared.dates or infer_date_order(cells) or inferred.dates or default.dates
    if order is None and (example := next(filter(is_ambiguous_date, cells), None)):
        reason = (
            f"column {name!r} has dates such as {example!r}, where the day or the month may "
            "come first"
        )
        hint = "say which with --dates dmy or --dates mdy"
        raise AmbiguousInputError(f"{reason}; {hint}", reason, "dates", DATE_ORDERS)
    return order


@lru_cache(maxsize=8)
def _get_sample_rows(row_count: int) -> np.ndarray:
    return np.unique((_SAMPLE_QUANTILES * row_count).astype(int))


def _may_group_by_points(column: TextColumn, declared: Notation, default: Notation) -> bool:
    """Whether 1.234 may mean 1234 here. Elsewhere, programs write the point as a decimal mark."""
    if declared.separator in (";", "\t", "|"):
        return True
    if default.decimal == "," and declared.separator != ",":
        return True
    # A program that writes 12.000 for twelve also writes 987.000, not 987.
    cells = select_text_cells(column).array
    patterns = (r"^-?\d{2,3}$", r"^-?\d{1,3}\.\d\d0$")
    return all(match_strings(cells, pattern).any() for pattern in patterns)


def _vote_on_decimal_mark(cells: Iterable[str]) -> str | None:
    point_lead = 0
    for cell in cells:
        if "." in cell or "," in cell:
            point_lead += parse_number(cell, ".") is not None
            point_lead -= parse_number(cell, ",") is not None
            if abs(point_lead) > DECISIVE_LEAD:
                break
    return None if point_lead == 0 else "." if point_lead > 0 else ","


def _iter_marked_cells(column: TextColumn, excluded_pattern: str | None = None) -> Iterator[str]:
    """Yield the cells with a point or a comma, in growing chunks, since callers stop early."""
    content = get_string_bytes(column.array)
    if b"." not in content and b"," not in content:
        return
    start, size = 0, _FIRST_CHUNK_SIZE
    while start < len(column):
        chunk = column.array[start : start + size]
        is_marked = match_strings(chunk, "[.,]")
        if excluded_pattern is not None:
            is_marked &= ~match_strings(chunk, excluded_pattern)
        yield from arrow_to_strings(take_cells(chunk, np.flatnonzero(is_marked)))
        start, size = start + size, 32 * size
