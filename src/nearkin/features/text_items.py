"""Convert text columns to the items of the string and set metrics."""

import json
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from nearkin.errors import InputError
from nearkin.formatting import format_names
from nearkin.storage.archive import State, require_valid
from nearkin.tables.table import Table, normalize_name
from nearkin.tables.text_normalization import fold_text, strip_invisible

#: "strings" for edit distance, "words" and "lists" for sets, and "bits" for text such as 0101.
type ItemFormat = Literal["strings", "words", "lists", "bits"]

#: The format in which each metric takes plain text.
ITEM_FORMATS: dict[str, ItemFormat] = {
    "levenshtein": "strings",
    "jaccard": "words",
    "hamming": "bits",
    "tanimoto": "bits",
}


@dataclass(frozen=True)
class TextItems:
    """The `columns` whose cells form an item, and its format. With no names, all columns do."""

    columns: tuple[str, ...]
    item_format: ItemFormat

    def convert_table(self, table: Table) -> Any:
        """Return an item for each row. A table of one column is used whatever its name."""
        names = list(self.columns) if self.columns and len(table.names) > 1 else table.names
        if len(names) == 1 and normalize_name(names[0]) not in map(normalize_name, table.names):
            raise InputError(
                f"missing column {names[0]!r}; these rows have {format_names(table.names)}. "
                "Rename the column to compare, or give a table of one column"
            )
        if self.item_format == "lists":
            columns = [_read_sets(table, name) for name in names]
            return [set().union(*cells) for cells in zip(*columns, strict=True)]
        cells = [strip_invisible(table.get_strings(name)) for name in names]
        strings = cells[0] if len(cells) == 1 else list(map(" ".join, zip(*cells, strict=True)))
        if self.item_format == "words":
            return [set(fold_text(string).split()) for string in strings]
        return _parse_bit_strings(strings) if self.item_format == "bits" else strings

    def to_state(self) -> State:
        return {"columns": list(self.columns), "format": self.item_format}

    @classmethod
    def from_state(cls, state: State) -> Self:
        columns, item_format = state["columns"], state["format"]
        require_valid(is_name_list(columns), "text columns")
        require_valid(item_format in ("strings", "words", "lists", "bits"), "text formats")
        return cls(tuple(columns), item_format)


def is_name_list(names: object) -> bool:
    return isinstance(names, list) and bool(names) and all(isinstance(n, str) for n in names)


def _read_sets(table: Table, name: str) -> list[set[Any]]:
    """Return the elements of each list cell. A plain text, such as a query, is split at commas."""
    if table.infer_content(name) in ("list", "vector"):
        return [set(map(_to_hashable, cell or ())) for cell in table.get_lists(name)]
    cells = (cell.strip("[]").split(",") for cell in table.get_strings(name))
    return [{_parse_element(part.strip()) for part in parts if part.strip()} for parts in cells]


def _parse_element(text: str) -> Any:
    try:
        return _to_hashable(json.loads(text))
    except ValueError:
        return text


def _to_hashable(element: Any) -> Any:
    return json.dumps(element, sort_keys=True) if isinstance(element, list | dict) else element


def _parse_bit_strings(strings: list[str]) -> np.ndarray:
    for row, string in enumerate(strings):
        if string.strip("01") or len(string) != len(strings[0]):
            raise InputError(
                "this metric needs strings of 0 and 1 of equal length, but row {row} is "
                f"{string[:40]!r}; the metric levenshtein takes any string",
                row_index=row,
            )
    return np.frombuffer("".join(strings).encode(), np.uint8).reshape(len(strings), -1) == ord("1")
