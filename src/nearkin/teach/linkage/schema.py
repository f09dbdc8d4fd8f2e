"""Which columns feed each field, and the encoding of tables into a `RecordSet` accordingly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

import numpy as np

from nearkin.runtime.threads import map_in_threads, resolve_thread_count
from nearkin.storage.archive import State, require_valid
from nearkin.tables.ambiguity import AmbiguousInputError
from nearkin.tables.arrow import (
    arrow_to_strings,
    create_scalar,
    join_strings,
    pa,
    pc,
    strings_to_arrow,
)
from nearkin.tables.columns import TextColumn, ValueColumn
from nearkin.tables.date_parsing import parse_date
from nearkin.tables.parsing import parse_numbers
from nearkin.tables.table import Table
from nearkin.teach.linkage.fields import Field, FieldType, encode_numbers, encode_strings
from nearkin.teach.linkage.records import RecordSet

EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class FieldSpec:
    """One field.

    Attributes
    ----------
    type : FieldType
    columns : tuple of tuple of str
        For each table, the columns whose cells are joined into the field; possibly none.
    """

    type: FieldType
    columns: tuple[tuple[str, ...], ...]

    @property
    def name(self) -> str:
        """A label such as "name" or "first + last = name"."""
        return " = ".join(dict.fromkeys(" + ".join(names) for names in self.columns if names))

    def to_state(self) -> State:
        return {"type": self.type.value, "columns": [list(names) for names in self.columns]}

    @classmethod
    def from_state(cls, state: State, tables: Sequence[Table]) -> Self:
        columns = tuple(tuple(names) for names in state["columns"])
        require_valid(len(columns) == len(tables) and any(columns), "fields")
        for table, names in zip(tables, columns, strict=True):
            require_valid(all(is_comparable(table, name) for name in names), "fields")
        return cls(FieldType(state["type"]), columns)


def is_comparable(table: Table, name: str) -> bool:
    """Return whether `name` is a column of single values, not of vectors or images."""
    return isinstance(table.columns.get(name), TextColumn | ValueColumn)


def get_cells(table: Table, name: str) -> pa.Array:
    """Return a column as a `large_string` array, with "" for a missing value."""
    column = table.get_column(name)
    if isinstance(column, ValueColumn):
        return column.to_text_column().array
    return column.array if isinstance(column, TextColumn) else _create_blank_cells(len(table))


def join_cells(table: Table, names: Sequence[str]) -> pa.Array:
    """Return the cells of any number of columns, joined by spaces."""
    columns = [get_cells(table, name) for name in names] or [_create_blank_cells(len(table))]
    if len(columns) == 1:
        return columns[0]
    return pc.ascii_trim(join_strings(*columns, separator=" "), " ")


def encode_records(
    specs: Sequence[FieldSpec], tables: Sequence[Table], sides: Sequence[int] | None = None
) -> RecordSet:
    """Encode `tables` end to end. `sides[i]` indexes the `columns` that `tables[i]` has."""
    sides = range(len(tables)) if sides is None else sides
    first_count = len(tables[0]) if len(specs[0].columns) == 2 else None

    def encode_field(spec: FieldSpec) -> Field:
        parts = [(table, spec.columns[side]) for table, side in zip(tables, sides, strict=True)]
        if spec.type is FieldType.NUMBER:
            field = encode_numbers(
                spec.name, np.concatenate([get_numbers(*part) for part in parts])
            )
        else:
            field = encode_strings(spec.name, _get_canonical_cells(parts), spec.type)
        return replace(field, first_count=first_count)

    fields = list(map_in_threads(encode_field, specs, resolve_thread_count(None)))
    has_text = any(spec.type is FieldType.TEXT or not all(spec.columns) for spec in specs)
    return RecordSet(fields, first_count, has_text)


def get_numbers(table: Table, names: Sequence[str]) -> np.ndarray:
    """Return the one column in `names` as float64, with NaN where it has no number."""
    if not names:
        return np.full(len(table), np.nan)
    column = table.get_column(names[0])
    if not isinstance(column, TextColumn):
        return table.get_numbers(names[0])
    # A cell such as "12 GBP" or "on request" is a missing value, however many there are.
    try:
        decimal = table.get_notation(names[0]).decimal
    except (
        AmbiguousInputError
    ):  # Only the order of numbers counts, and "1,234" keeps it either way.
        decimal = None
    return parse_numbers(column, decimal or ".").values


def _create_blank_cells(count: int) -> pa.Array:
    return pa.repeat(create_scalar(""), count)


def _get_canonical_cells(parts: Sequence[tuple[Table, Sequence[str]]]) -> pa.Array:
    """Concatenate each table's cells, with dates and integers in one spelling."""
    spellings = [_list_spellings(table, names) for table, names in parts]
    # Where day and month could be either way round, the order that agrees with the others wins.
    reference = next((options[0] for options in spellings if len(options) == 1), spellings[0][0])
    return pa.concat_arrays(
        [
            max(options, key=lambda cells: pc.is_in(cells, reference).true_count)
            if len(options) > 1
            else options[0]
            for options in spellings
        ]
    )


def _list_spellings(table: Table, names: Sequence[str]) -> list[pa.Array]:
    """Return the canonical cells: one array, or one for each order of ambiguous dates."""
    cells = join_cells(table, names)
    if len(names) != 1:
        return [cells]
    match table.infer_content(names[0]):
        case "number":  # A spreadsheet drops leading zeros, and a data frame appends ".0".
            return [pc.replace_substring_regex(cells, r"^\s*0*(\d+)(\.0*)?\s*$", r"\1")]
        case "date":
            try:
                orders = [table.get_notation(names[0]).dates or "dmy"]
            except AmbiguousInputError:
                orders = ["dmy", "mdy"]
            return [_format_dates(cells, order) for order in orders]
    return [cells]


def _format_dates(cells: pa.Array, order: str) -> pa.Array:
    """Rewrite dates as ISO 8601. A cell that is not a date, such as a mistyped one, stays."""

    def format_date(cell: str) -> str:
        seconds = parse_date(cell, order)
        if seconds is None:
            return cell
        return (EPOCH + timedelta(seconds=seconds)).isoformat(" ").removesuffix(" 00:00:00")

    encoded = cells.dictionary_encode()
    is_other = pc.invert(pc.match_substring_regex(encoded.dictionary, r"^\d{4}-[^ T]*$"))
    formatted = list(map(format_date, arrow_to_strings(encoded.dictionary.filter(is_other))))
    values = pc.replace_with_mask(encoded.dictionary, is_other, strings_to_arrow(formatted))
    return values.take(encoded.indices)
