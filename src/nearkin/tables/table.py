"""A table: named columns of cells, with the types and spellings that the user gave them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin.errors import InputError, InputTypeError, MissingExtraError, UnknownIdError
from nearkin.formatting import format_count, format_names
from nearkin.numerics.hashing import mix_bits
from nearkin.storage.archive import State, translate_state_errors
from nearkin.tables.arrow_conversion import attach_arrow_source
from nearkin.tables.cells import CellType
from nearkin.tables.columns import Column, TextColumn, VectorColumn
from nearkin.tables.concatenation import concat_columns, create_null_column, to_text_column
from nearkin.tables.conversion import convert_rows, has_column_names
from nearkin.tables.fingerprints import hash_cells
from nearkin.tables.images import ImageColumn
from nearkin.tables.interpretation import ColumnParser
from nearkin.tables.notation import Notation, infer_table_notation
from nearkin.tables.parsing import Content, convert_bare_numbers, infer_content
from nearkin.tables.serialization import restore_columns, serialize_columns
from nearkin.tables.text_normalization import normalize_name

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "Table",
    "as_table",
    "extract_single_column",
    "import_pandas",
    "is_tabular",
    "normalize_name",
]


class Table:
    """Immutable named columns of equal length.

    Parameters
    ----------
    columns : mapping of str to column
        Each column is a sequence, an array, a series or one of this package's column classes.
    named : bool
        False if the names were generated, as for an array or a file with no header. Such rows are
        matched to other columns by position.
    notation : Notation, optional
        What the user and the reader said about how numbers and dates are written.
    line_numbers : ndarray of int, optional
        Each row's line in its file, for messages. It is not stored.
    """

    def __init__(
        self,
        columns: Mapping[str, Any],
        *,
        named: bool = True,
        notation: Notation | None = None,
        line_numbers: np.ndarray | None = None,
    ) -> None:
        self.columns: dict[str, Column] = convert_rows(columns)
        self.named = named
        self.notation = notation or Notation()
        self.line_numbers = line_numbers
        lengths = {len(column): name for name, column in self.columns.items()}
        if len(lengths) > 1:
            sizes = " and ".join(f"{name!r} has {length}" for length, name in lengths.items())
            raise InputError(f"columns must have the same number of rows, but {sizes}")
        self._row_count = next(iter(lengths), 0)
        #: The length of the table from which these rows were taken.
        self.origin_row_count = self._row_count

    def __len__(self) -> int:
        return self._row_count

    def __repr__(self) -> str:
        return f"<Table of {len(self)} rows: {format_names(self.names)}>"

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @cached_property
    def inferred_notation(self) -> Notation:
        """The decimal mark and date order that the cells themselves require."""
        return infer_table_notation(self.columns.values())

    @cached_property
    def _names_by_key(self) -> dict[str, str]:
        """Each name by its normalised form, unless two names share that."""
        keys = list(map(normalize_name, self.columns))
        counts = Counter(keys)
        return {key: name for key, name in zip(keys, self.columns, strict=True) if counts[key] == 1}

    def resolve_name(self, name: object) -> str:
        """Return the column that `name` refers to, whatever its case and spacing."""
        if isinstance(name, str) and name in self.columns:
            return name
        if (resolved := self._names_by_key.get(normalize_name(name))) is None:
            raise InputError(
                f"there is no column {name!r}; the columns are {format_names(self.names)}"
            )
        return resolved

    def get_column(self, name: str) -> Column:
        return self.columns[self.resolve_name(name)]

    def locate_row(self, row: int) -> str:
        """Return "line 17" for a row that came from a line of a file, and else "row 15"."""
        return f"row {row}" if self.line_numbers is None else f"line {self.line_numbers[row]}"

    def with_columns(self, columns: Mapping[str, Any]) -> Table:
        """Return a table of these columns, with this table's notation."""
        table = Table(columns, named=self.named, notation=self.notation).with_notation_of(self)
        table.line_numbers = self.line_numbers if len(table) == len(self) else None
        return table

    def with_notation_of(self, origin: Table) -> Table:
        """Return these rows of `origin`, which alone may be too few to show what 1,234 means."""
        table = copy(self)
        table.inferred_notation = origin.inferred_notation
        table.origin_row_count = max(origin.origin_row_count, len(self))
        return table

    def select_columns(self, names: Iterable[str]) -> Table:
        return self.with_columns({self.resolve_name(name): self.get_column(name) for name in names})

    def take_rows(self, ids: ArrayLike | slice) -> Table:
        """Return the rows given by indices, a boolean mask or a slice."""
        rows = self._validate_rows(ids)
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        table = self.with_columns({n: column.take_rows(rows) for n, column in self.columns.items()})
        table.line_numbers = None if self.line_numbers is None else self.line_numbers[rows]
        return table

    @classmethod
    def concat_rows(cls, parts: Sequence[Table]) -> Table:
        """Concatenate tables, matching columns by name; a column that one lacks gets nulls."""
        if len(parts) < 2:
            return parts[0] if parts else cls({})
        marks = [part._get_decimal_mark() for part in parts]
        first_mark = next(filter(None, marks), None)
        keyed_parts = [
            (part if mark in (None, first_mark) else part._fix_cell_types())._key_columns()
            for part, mark in zip(parts, marks, strict=True)
        ]
        prototypes: dict[str, tuple[str, Column]] = {}
        for keyed in keyed_parts:
            prototypes |= {key: entry for key, entry in keyed.items() if key not in prototypes}
        columns = {
            name: concat_columns(
                [
                    keyed[key][1] if key in keyed else create_null_column(prototype, len(part))
                    for part, keyed in zip(parts, keyed_parts, strict=True)
                ]
            )
            for key, (name, prototype) in prototypes.items()
        }
        return cls(columns, named=parts[0].named, notation=parts[0].notation)

    def infer_content(self, name: str) -> Content:
        """Return "number", "date", "boolean", "vector", "list", "image" or "text".

        Dates include months and times of day; a typed duration is a number of seconds. A few stray
        cells do not make a column text; they are reported when it is parsed.
        """
        return infer_content(self.get_column(name))

    def get_strings(self, name: str, ids: ArrayLike | slice | None = None) -> list[str]:
        """Return cells as they were typed, with "" for a null."""
        column = self.get_column(name)
        return (column if ids is None else column.take_rows(self._validate_rows(ids))).to_strings()

    def get_numbers(
        self, name: str, default: Notation | None = None, *, allow_stray: bool = False
    ) -> np.ndarray:
        """Return a column as float64, with NaN for a missing value and 0 or 1 for a boolean.

        Parameters
        ----------
        name : str
        default : Notation, optional
            The result of `get_notation` on earlier rows. It settles what these rows leave open.
        allow_stray : bool
            Whether rare cells that are not numbers are missing values. Otherwise they are errors.
        """
        return self._create_parser(name, default).parse_values(False, allow_stray)

    def get_times(
        self, name: str, default: Notation | None = None, *, allow_stray: bool = False
    ) -> np.ndarray:
        """Return dates as seconds since 1970, and times and durations as seconds.

        The parameters are those of `get_numbers`.
        """
        return self._create_parser(name, default).parse_values(True, allow_stray)

    def get_vectors(self, name: str) -> np.ndarray:
        """Return a column of vectors, or of text such as "[1.0, 0.0]", as a 2-D array."""
        return self._create_parser(name).parse_vectors()

    def get_lists(self, name: str) -> list[list[Any]]:
        """Return a column of lists, or of text such as '["a", "b"]', with [] where missing."""
        return self._create_parser(name).parse_lists()

    def get_notation(self, name: str) -> Notation:
        """Return the notation in which a column is parsed, as the `default` for later rows."""
        return self._create_parser(name).resolve_notation()

    def get_parsing_notes(self, name: str, default: Notation | None = None) -> list[str]:
        """Return the guesses that parsing a column of numbers or dates makes, for the user."""
        return self._create_parser(name, default).describe_guesses()

    def get_preview(self, row: int) -> bytes | None:
        """Return the PNG or JPEG preview of a row, if the table has images."""
        images = next((c for c in self.columns.values() if isinstance(c, ImageColumn)), None)
        return None if images is None else images.previews[self._validate_rows(row)[0]] or None

    def compute_fingerprints(self, names: Iterable[str] | None = None) -> np.ndarray:
        """Return a uint64 for each row that depends only on its content.

        The order of columns, spacing, and the spelling of a number or date do not count.
        """
        fingerprints = np.zeros(len(self), np.uint64)
        for name in sorted(self.names if names is None else names, key=normalize_name):
            hashes = hash_cells(self.get_column(name), self.notation, self.inferred_notation)
            fingerprints = mix_bits(fingerprints + hashes)
        return fingerprints

    def infer_types(self) -> Table:
        """Fix each column's type for an export, so that it does not depend on the rows taken.

        Untyped text, as from CSV, becomes numbers if every cell is a bare number. Typed cells
        never change.
        """
        columns = dict(self.columns)
        for name, column in self.columns.items():
            if not isinstance(column, TextColumn) or column.source is not None:
                continue
            cell_types = column.cell_types
            if cell_types is CellType.UNTYPED or (
                isinstance(cell_types, np.ndarray)
                and np.unique(cell_types).tolist() == [CellType.UNTYPED, CellType.NUMBER]
            ):
                with suppress(InputError):
                    columns[name] = convert_bare_numbers(column, partial(self.get_numbers, name))
            elif cell_types is not CellType.TEXT:
                columns[name] = attach_arrow_source(column)
        return self.with_columns(columns)

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas frame with the types of `infer_types`. Images are given as paths."""
        pd = import_pandas()
        frame: dict[str, Any] = {}
        for name, column in self.infer_types().columns.items():
            if isinstance(column, ImageColumn):
                frame |= {name: column.to_strings()} if any(column.references) else {}
            elif isinstance(column, VectorColumn):
                frame[name] = list(column.values)
            elif isinstance(column, TextColumn) and self.columns[name] is not column:
                frame[name] = pd.Series(column.to_objects(), dtype=object)
            elif column.source is not None:
                frame[name] = column.source.column(0).to_pandas()
            elif isinstance(column, TextColumn):
                frame[name] = pd.Series(column.to_objects())
            elif column.nulls is not None and column.values.dtype.kind in "biu":
                frame[name] = pd.Series(column.values).convert_dtypes().mask(column.nulls)
            else:
                frame[name] = pd.Series(column.values).mask(column.get_missing_mask())
        return pd.DataFrame(frame)

    def to_state(self) -> State:
        return {
            **serialize_columns(self.columns),
            "named": self.named,
            "notation": self.notation.to_state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        with translate_state_errors("table"):
            notation = Notation.from_state(state["notation"])
            return cls(restore_columns(state), named=bool(state["named"]), notation=notation)

    def _create_parser(self, name: str, default: Notation | None = None) -> ColumnParser:
        return ColumnParser(self, self.resolve_name(name), default or Notation())

    def _validate_rows(self, ids: ArrayLike | slice) -> np.ndarray:
        if isinstance(ids, slice):
            return np.arange(*ids.indices(len(self)))
        rows = np.asarray(ids).reshape(-1)
        if rows.dtype == bool and len(rows) == len(self):
            return np.flatnonzero(rows)
        rows = rows.astype(np.int64, copy=False)
        out_of_range = rows[(rows < 0) | (rows >= len(self))]
        if len(out_of_range):
            raise UnknownIdError(f"there is no row {out_of_range[0]} among {len(self)} rows")
        return rows

    def _get_decimal_mark(self) -> str | None:
        """Return the mark in which the table's untyped text is likely written, if it has any."""
        if not any(map(_is_untyped, self.columns.values())):
            return None
        by_separator = "," if self.notation.separator == ";" else None
        return self.notation.decimal or self.inferred_notation.decimal or by_separator

    def _fix_cell_types(self) -> Table:
        """Leave no untyped cell, which another table's decimal mark could turn into a number."""
        columns = self.infer_types().columns
        for name, column in columns.items():
            if isinstance(column, TextColumn) and _is_untyped(column):
                columns[name] = TextColumn(column.array, column.nulls, CellType.TEXT)
        return self.with_columns(columns)

    def _key_columns(self) -> dict[str, tuple[str, Column]]:
        keyed: dict[str, tuple[str, Column]] = {}
        for name, column in self.columns.items():
            key = normalize_name(name)
            keyed[f"\0{name}" if key in keyed else key] = (name, column)
        return keyed


def as_table(rows: Any) -> Table:
    """Convert a frame, a dict of columns, an array, or a list of strings, rows or dicts."""
    if isinstance(rows, Table):
        return rows
    if isinstance(rows, str | bytes):
        raise InputTypeError(f"expected a list of rows, not one string; try [{rows[:40]!r}]")
    return Table(convert_rows(rows), named=has_column_names(rows))


def is_tabular(rows: object) -> bool:
    """Whether `rows` is a table, a frame, a dict of columns or a list of dicts."""
    return isinstance(rows, Table) or has_column_names(rows)


def extract_single_column(rows: Any) -> list[Any]:
    """Return the cells of a table's only column as Python objects, with None for a null."""
    table = as_table(rows)
    if len(table.columns) != 1:
        raise InputError(
            f"expected one column of text, not {format_count(len(table.columns), 'column')}: "
            f"{format_names(table.names)}; choose one"
        )
    return to_text_column(table.columns[table.names[0]]).to_objects()


def _is_untyped(column: Column) -> bool:
    return isinstance(column, TextColumn) and CellType.UNTYPED in column.get_cell_types()


def import_pandas() -> ModuleType:
    try:
        import pandas
    except ImportError as error:
        raise MissingExtraError("to_frame needs pandas: install nearkin[frames]") from error
    return pandas
