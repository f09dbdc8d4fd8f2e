"""Interpret one column of a table: settle its notation, parse it, and report stray cells."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from nearkin.errors import InputError
from nearkin.formatting import format_count
from nearkin.tables.ambiguity import AmbiguousInputError
from nearkin.tables.arrow import get_string_bytes, match_strings, take_cells
from nearkin.tables.columns import Column, TextColumn, ValueColumn, VectorColumn
from nearkin.tables.date_parsing import infer_minutes_first
from nearkin.tables.notation import (
    Notation,
    find_ambiguous_number,
    infer_decimal_mark,
    resolve_date_order,
    resolve_decimal_mark,
    select_text_cells,
)
from nearkin.tables.number_parsing import is_missing_marker, parse_number
from nearkin.tables.parsing import (
    ParsedCells,
    holds_times,
    infer_content,
    is_numeric_list,
    list_non_iso_cells,
    parse_booleans,
    parse_dates,
    parse_list,
    parse_numbers,
)
from nearkin.tables.units import split_unit

# Stray cells are rare up to this share of the rows. More may mean something, such as "<0.5".
MAX_STRAY_SHARE = 0.02
# In at least this many rows, a single stray cell is rare too.
MIN_ROWS_FOR_STRAY = 20
# An impossible date, such as 1848-85-28 or 0000-00-00, means nothing else, so more are tolerated.
MAX_IMPOSSIBLE_DATE_SHARE = 0.2

_DATE_SHAPE = r"^\s*\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}\b"


class TableContext(Protocol):
    """What a `ColumnParser` needs from the column's table."""

    columns: dict[str, Column]
    notation: Notation
    origin_row_count: int
    line_numbers: np.ndarray | None

    @property
    def inferred_notation(self) -> Notation: ...

    def locate_row(self, row: int) -> str: ...


@dataclass(frozen=True)
class ColumnParser:
    """Parses the column `name` of `table`; `default` is the notation of earlier rows."""

    table: TableContext
    name: str
    default: Notation

    @property
    def column(self) -> Column:
        return self.table.columns[self.name]

    def parse_values(self, as_dates: bool, allow_stray: bool) -> np.ndarray:
        column = self.column
        if isinstance(column, ValueColumn):
            return column.to_numbers()
        if not isinstance(column, TextColumn):
            raise InputError(f"column {self.name!r} holds {column.kind}, not single values")
        values, stray_rows = self._parse_text(column, as_dates)
        if len(stray_rows) and not (allow_stray and self._are_rare(stray_rows)):
            others = format_count(len(stray_rows) - 1, "more cell")
            raise self._create_cell_error(
                "dates" if as_dates else "numbers",
                stray_rows[0],
                f"{f' and {others} cannot be parsed' if len(stray_rows) > 1 else ''}; "
                "correct that, or ignore the column or give it another role",
            )
        return values.copy()

    def parse_lists(self) -> list[list[Any]]:
        column = self.column
        if isinstance(column, VectorColumn):
            return [row or [] for row in column.to_objects()]
        if not isinstance(column, TextColumn):
            raise InputError(f"column {self.name!r} holds {column.kind}, not lists")
        lists = []
        for row, cell in enumerate(column.to_strings()):
            items = parse_list(cell)
            if items is None and not is_missing_marker(cell):
                raise self._create_cell_error("lists", row)
            lists.append(items or [])
        return lists

    def parse_vectors(self) -> np.ndarray:
        column = self.column
        if isinstance(column, VectorColumn):
            return column.values
        if not isinstance(column, TextColumn):
            raise InputError(f"column {self.name!r} holds {column.kind}, not vectors")
        if "vectors" not in column.parse_cache:
            lists = self.parse_lists()
            width = int(np.bincount([len(items) for items in lists if items] or [0]).argmax())
            for row, items in enumerate(lists):
                if len(items) != width or not width or not is_numeric_list(items):
                    content = f"vectors of {format_count(width, 'number')}"
                    raise self._create_cell_error(content, row)
            vectors = np.array(lists).reshape(len(lists), width)
            column.parse_cache["vectors"] = (
                vectors.astype(float) if vectors.dtype == object else vectors
            )
        return column.parse_cache["vectors"]

    def resolve_notation(self) -> Notation:
        declared, column = self.table.notation, self.column
        notation = declared.with_defaults(self.table.inferred_notation)
        if not isinstance(column, TextColumn):
            return notation
        if infer_content(column) == "date":
            order, minutes_first = self._resolve_date_notation(column)
            return replace(notation, dates=order, minutes_first=minutes_first)
        column, unit = split_unit(column)
        notation = replace(notation, unit=unit)
        if not (notation.decimal or infer_decimal_mark(column) or find_ambiguous_number(column)):
            return notation
        decimal = self._resolve_decimal_mark(column)
        grouping_mark = b"," if decimal == "." else b"."
        has_grouping = grouping_mark in get_string_bytes(select_text_cells(column).array)
        return replace(notation, decimal=decimal, has_grouping=has_grouping)

    def describe_guesses(self) -> list[str]:
        column, content, notes = self.column, infer_content(self.column), []
        if not isinstance(column, TextColumn) or content not in ("number", "date"):
            return []
        with suppress(AmbiguousInputError):  # Parsing the column raises it.
            stray_rows = self._parse_text(column, content == "date").stray_rows
            if len(stray_rows) and self._are_rare(stray_rows):
                notes.append(
                    f"column {self.name!r}: {format_count(len(stray_rows), 'cell')} that cannot be "
                    f"parsed as a {content} taken as missing; {self._describe_cell(stray_rows[0])}"
                )
            if content == "date" and self._resolve_date_notation(column)[1]:
                notes.append(f"column {self.name!r}: times such as 12:34 are minutes and seconds")
            elif content == "number":
                numbers, unit = split_unit(column)
                notes += [f"column {self.name!r}: numbers in {unit!r}"] if unit else []
                notes += self._describe_inferred_grouping(numbers)
        return notes

    def _describe_inferred_grouping(self, column: TextColumn) -> list[str]:
        """State that 1.250 is read as 1250 on evidence from outside the column."""
        if self.table.notation.decimal or infer_decimal_mark(column):
            return []
        example, decimal = find_ambiguous_number(column), self._resolve_decimal_mark(column)
        if example is None or decimal in example:
            return []
        return [
            f"column {self.name!r}: {example!r} is {parse_number(example, decimal):g}, since other "
            f"numbers have the decimal mark {decimal!r} (--decimal if not)"
        ]

    def _parse_text(self, column: TextColumn, as_dates: bool) -> ParsedCells:
        if as_dates:
            order, minutes_first = self._resolve_date_notation(column)
            return parse_dates(column, order or "dmy", minutes_first)
        numbers, unit = split_unit(column)
        if self.default.unit not in (None, unit) and unit is not None:
            raise InputError(
                f"column {self.name!r} is in {unit!r}, but was in {self.default.unit!r} before"
            )
        parsed = parse_numbers(numbers, self._resolve_decimal_mark(numbers))
        if len(parsed.stray_rows) and infer_content(column) == "boolean":
            return parse_booleans(column)
        if len(parsed.stray_rows) and holds_times(column):
            return self._parse_text(column, as_dates=True)
        return parsed

    def _resolve_decimal_mark(self, column: TextColumn) -> str:
        table = self.table
        # The table's other columns are sampled only if this one does not settle it.
        if mark := table.notation.decimal or infer_decimal_mark(column):
            return mark
        if find_ambiguous_number(column) is None:
            return "."
        return resolve_decimal_mark(
            column, self.name, table.notation, table.inferred_notation, self.default
        )

    def _resolve_date_notation(self, column: TextColumn) -> tuple[str | None, bool]:
        table, cells = self.table, list_non_iso_cells(column)
        order = resolve_date_order(
            cells, self.name, table.notation, table.inferred_notation, self.default
        )
        minutes_first = infer_minutes_first(cells)
        return order, self.default.minutes_first if minutes_first is None else minutes_first

    def _are_rare(self, stray_rows: np.ndarray) -> bool:
        row_count = self.table.origin_row_count
        limit = max(MAX_STRAY_SHARE * row_count, 1 if row_count >= MIN_ROWS_FOR_STRAY else 0)
        if len(stray_rows) <= limit:
            return True
        column = self.column
        if not isinstance(column, TextColumn) or infer_content(column) != "date":
            return False
        is_impossible = match_strings(take_cells(column.array, stray_rows), _DATE_SHAPE)
        are_few = len(stray_rows) <= MAX_IMPOSSIBLE_DATE_SHARE * row_count
        return are_few and int((~is_impossible).sum()) <= limit

    def _describe_cell(self, row: int, location: str | None = None) -> str:
        (cell,) = self.column.take_rows(np.array([row])).to_strings()
        return f"{location or self.table.locate_row(row)} has {cell[:40]!r}"

    def _create_cell_error(self, content: str, row: int, advice: str = "") -> InputError:
        has_lines = self.table.line_numbers is not None
        cell = self._describe_cell(row, None if has_lines else "row {row}")
        message = f"column {self.name!r} holds {content}, but {cell}{advice}"
        return InputError(message, row_index=None if has_lines else row)
