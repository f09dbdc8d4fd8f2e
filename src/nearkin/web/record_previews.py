"""The records of one or two tables as the page displays them: stacked, with a column per field."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import override

import numpy as np

from nearkin.tables.arrow import pa
from nearkin.tables.columns import TextColumn
from nearkin.tables.table import Table, normalize_name
from nearkin.teach.linkage.dataset import MatchingDataset
from nearkin.teach.linkage.schema import is_comparable, join_cells
from nearkin.web.previews import RowPreviews
from nearkin.web.protocol import Reply


class RecordPreviews(RowPreviews):
    """Previews whose first columns are the dataset's fields, followed by the unused columns.

    Attributes
    ----------
    rows : ndarray of shape (record_count,)
        The dataset's row for each page id. The page expects retired rows to come last.
    page_ids : ndarray of shape (record_count,)
        The inverse of `rows`.
    table_names : list of str
    """

    def __init__(self, dataset: MatchingDataset) -> None:
        self.dataset = dataset
        self.rows = np.argsort(dataset.is_retired, kind="stable")
        self.page_ids = np.argsort(self.rows)
        self.table_names = _get_table_names(dataset)
        table, retired_count = _stack_tables(dataset), sum(dataset.retired_counts)
        used = table.names[: len(dataset.fields)]
        # No role is "text", so every column is a line of the comparison and none is a headline.
        roles = {name: "category" if name in used else "ignored" for name in table.names}
        table = table.take_rows(self.rows) if retired_count else table
        super().__init__(table, roles, used, retired_count)

    def locate_row(self, row: int) -> tuple[int, int]:
        """Return a row of the dataset as (row within its table, table index)."""
        offset = self.dataset.second_offset
        return (row - offset, 1) if 0 < offset <= row else (row, 0)

    def get_record_items(self, rows: Iterable[int]) -> list[Reply]:
        """Return the previews of these rows of the dataset."""
        return self.get_items(self.page_ids[list(rows)].tolist())

    @override
    def get_label(self, row: int) -> str:
        index, side = self.locate_row(int(self.rows[row]))
        return f"{self.table_names[side]} #{index}" if self.dataset.second_offset else f"#{index}"


def _get_table_names(dataset: MatchingDataset) -> list[str]:
    """Return the stems of the source files if they tell the tables apart."""
    origins = dataset.reading.get("origins", [])[: len(dataset.reading.get("digests", ()))]
    stems = [PurePath(origin).name.split(".")[0] for origin in origins]
    return (
        stems
        if len(set(stems)) == len(dataset.tables)
        else ["first", "second"][: len(dataset.tables)]
    )


def _stack_tables(dataset: MatchingDataset) -> Table:
    groups = [(spec.name, spec.columns) for spec in dataset.fields]
    unused: dict[str, list[tuple[str, ...]]] = {}
    for side, table in enumerate(dataset.tables):
        used = dataset.list_used_columns(side)
        for name in table.names:
            if name not in used and is_comparable(table, name):
                unused.setdefault(name, [()] * len(dataset.tables))[side] = (name,)
    columns, keys = {}, set()
    for name, names_by_table in [*groups, *unused.items()]:
        while normalize_name(name) in keys:
            name += "′"
        keys.add(normalize_name(name))
        parts = map(join_cells, dataset.tables, names_by_table, strict=True)
        columns[name] = TextColumn(pa.concat_arrays(list(parts)))
    return Table(columns)
