"""A table's rows as the page displays them."""

import base64
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from nearkin.errors import InputError
from nearkin.features.roles import EXCLUDED_ROLES, infer_role
from nearkin.tables.columns import VectorColumn
from nearkin.tables.table import Table
from nearkin.web.keyword_search import KeywordIndex
from nearkin.web.protocol import Reply

# Limits on one preview. Used columns take precedence over unused ones.
MAX_PREVIEW_COLUMNS = 100
MAX_CELL_CHARACTERS = 4000
MAX_VECTOR_DIMENSIONS = 24
# float32 represents every integer below this.
FLOAT32_INTEGER_LIMIT = 2**24
# The question card's bars exclude this quantile at each end, so that outliers do not flatten them.
OUTLIER_QUANTILE = 0.01


class RowPreviews:
    """Formats rows of `table` for the page.

    Parameters
    ----------
    table : Table
    roles : mapping of str to str
        Each column's role, as in `Recipe.roles`.
    used_columns : iterable of str
        The columns that the task compares.
    retired_count : int
        How many rows, at the end, have left the user's file. They appear only in the history.

    Attributes
    ----------
    row_count : int
        The number of rows that are not retired.
    displayed : Table
        The columns that have a textual form. An item's "cells" follow their order.
    main_text_column : str or None
        The column that is displayed as the item itself, if the items are texts.
    """

    def __init__(
        self,
        table: Table,
        roles: Mapping[str, str],
        used_columns: Iterable[str],
        retired_count: int = 0,
    ) -> None:
        self.table = table
        self.row_count = len(table) - retired_count
        self.roles = roles
        self.used_columns = tuple(used_columns)
        kinds = {name: column.kind for name, column in table.columns.items()}
        self.has_images = "images" in kinds.values()
        textual = [name for name, kind in kinds.items() if kind in ("texts", "values")]
        if textual or self.has_images:
            by_priority = sorted(textual, key=lambda name: name not in self.used_columns)
            selected = set(by_priority[:MAX_PREVIEW_COLUMNS])
            self.displayed = table.select_columns(name for name in textual if name in selected)
            self.displayed_roles = {n: roles.get(n, "ignored") for n in self.displayed.names}
        else:  # A vector's components are uninformative, so they are the last resort.
            self.displayed = _select_vector_dimensions(table)
            self.displayed_roles = dict.fromkeys(self.displayed.names, "number")
        parsers = {"number": self.displayed.get_numbers, "date": self.displayed.get_times}
        self._numbers = {
            name: parsers[role](name, allow_stray=True)
            for name, role in self.displayed_roles.items()
            if role in parsers
        }
        self.main_text_column = None if self.has_images else self._find_main_text_column()

    @cached_property
    def keyword_index(self) -> KeywordIndex:
        return KeywordIndex(self.displayed, len(self.table))

    def describe_table(self) -> Reply:
        """Return the row count, the kind of item and the columns."""
        names, main_text = self.displayed.names, self.main_text_column
        id_indices = [i for i, role in enumerate(self.displayed_roles.values()) if role == "id"]
        return {
            "rowCount": self.row_count,
            "retiredCount": len(self.table) - self.row_count,
            "kind": "image" if self.has_images else "table" if main_text is None else "text",
            "columns": [
                {
                    "name": name,
                    "isUsed": role not in EXCLUDED_ROLES,
                    "range": compute_value_range(self._numbers.get(name), OUTLIER_QUANTILE),
                }
                for name, role in self.displayed_roles.items()
            ],
            "roles": [
                {"name": name, "role": role, "isUsed": name in self.used_columns}
                for name, role in self.roles.items()
            ],
            "textColumnIndex": None if main_text is None else names.index(main_text),
            "idColumnIndex": id_indices[-1] if id_indices else None,
        }

    def get_items(self, ids: Iterable[int]) -> list[Reply]:
        """Return the preview of each row in `ids`."""
        rows, names = self.validate_ids(ids), self.displayed.names
        columns = [self.displayed.get_strings(name, rows) for name in names]
        return [
            {
                "id": row,
                "label": self.get_label(row),
                "cells": [truncate_cell(cells[index]) for cells in columns],
                "numbers": [self._get_number(name, row) for name in names],
                "image": _create_data_url(self.table.get_preview(row)),
            }
            for index, row in enumerate(rows)
        ]

    def get_label(self, row: int) -> str:
        """Return the short text that identifies `row` to the user."""
        return f"#{row}"

    def validate_ids(self, ids: Iterable[int]) -> list[int]:
        """Return `ids` as a list, or raise `InputError` if one is out of range."""
        rows = [int(row) for row in ids]
        for row in rows:
            if not 0 <= row < len(self.table):
                raise InputError(f"there is no item {row} among {len(self.table):,}")
        return rows

    def _get_number(self, name: str, row: int) -> float | None:
        value = self._numbers[name][row] if name in self._numbers else np.nan
        return float(value) if np.isfinite(value) else None

    def _find_main_text_column(self) -> str | None:
        """Return the text column of greatest median length, unless that length is 0."""
        sample = np.arange(0, len(self.table), len(self.table) // 200 + 1)
        has_vectors = "vector" in self.roles.values()  # Any text is then their caption.
        lengths = {
            name: np.median([len(cell) for cell in self.displayed.get_strings(name, sample)])
            for name, role in self.displayed_roles.items()
            if role == "text" or (has_vectors and infer_role(self.displayed, name) == "text")
        }
        longest = max(lengths, key=lengths.__getitem__, default=None)
        return longest if longest is not None and lengths[longest] > 0 else None


def format_dimension_name(dimension: int) -> str:
    return f"position {dimension}"


def compute_value_range(values: np.ndarray | None, quantile: float = 0.0) -> list[float] | None:
    """Return the `quantile` and `1 - quantile` values, or the full range if those are equal."""
    finite = np.empty(0) if values is None else values[np.isfinite(values)]
    if not len(finite):
        return None
    low, high = np.quantile(finite, [quantile, 1 - quantile], method="nearest").tolist()
    return [low, high] if low < high or not quantile else compute_value_range(finite)


def truncate_cell(cell: str) -> str:
    return cell if len(cell) <= MAX_CELL_CHARACTERS else cell[:MAX_CELL_CHARACTERS] + "…"


def _select_vector_dimensions(table: Table) -> Table:
    """Return the dimensions of widest range in the table's vector column, as columns."""
    vectors = next(c.values for c in table.columns.values() if isinstance(c, VectorColumn))
    sample = vectors[:: len(vectors) // 1000 + 1].astype(np.float64)
    dimensions = np.sort(np.argsort(-np.ptp(sample, axis=0), kind="stable")[:MAX_VECTOR_DIMENSIONS])
    # float32 prints half as many digits, which is enough to read.
    fits_float32 = vectors.dtype == np.float64 and np.abs(sample).max() < FLOAT32_INTEGER_LIMIT
    columns = vectors[:, dimensions].astype(np.float32 if fits_float32 else vectors.dtype).T
    return Table(dict(zip(map(format_dimension_name, dimensions), columns, strict=True)))


def _create_data_url(image: bytes | None) -> str | None:
    if image is None:
        return None
    subtype = "png" if image.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{subtype};base64,{base64.b64encode(image).decode()}"
