"""A matching lesson's tables, fields and record ids, and their update to new editions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearkin.errors import InputError
from nearkin.formatting import format_names
from nearkin.storage.archive import State, require_valid
from nearkin.tables.table import Table, normalize_name
from nearkin.teach.caching import locked_cached_property
from nearkin.teach.linkage.alignment import ColumnProfile
from nearkin.teach.linkage.records import RecordSet
from nearkin.teach.linkage.schema import FieldSpec, encode_records, is_comparable
from nearkin.teach.row_matching import match_rows
from nearkin.teach.row_updates import RowChanges

TABLE_NOUNS = ("first table", "second table")


@dataclass(frozen=True, eq=False)
class MatchingDataset:
    """One or two tables. Answers number their rows end to end.

    Attributes
    ----------
    tables : tuple of Table
    retired_counts : tuple of int
        For each table, the number of rows at its end that have left the source and are kept for
        their answers.
    fields : tuple of FieldSpec
    record_ids : int64 array of shape (row_count,)
        A serial number that stays with a record when its table is sorted or extended. An entity's
        id is the lowest among its records.
    next_record_id : int
    reading : dict
        JSON that the caller keeps with the lesson.
    """

    tables: tuple[Table, ...]
    retired_counts: tuple[int, ...]
    fields: tuple[FieldSpec, ...]
    record_ids: np.ndarray
    next_record_id: int
    reading: dict[str, Any]

    @classmethod
    def from_tables(
        cls, tables: Sequence[Table], fields: Sequence[FieldSpec], reading: dict[str, Any]
    ) -> Self:
        row_count = sum(map(len, tables))
        retired_counts = (0,) * len(tables)
        return cls(
            tuple(tables), retired_counts, tuple(fields), np.arange(row_count), row_count, reading
        )

    def __len__(self) -> int:
        return sum(map(len, self.tables))

    @property
    def second_offset(self) -> int:
        """What is added to a row of the second table to number it end to end; 0 for one table."""
        return len(self.tables[0]) if len(self.tables) == 2 else 0

    @locked_cached_property
    def is_retired(self) -> np.ndarray:
        parts = zip(self.tables, self.retired_counts, strict=True)
        return np.concatenate([np.arange(len(t)) >= len(t) - count for t, count in parts])

    @locked_cached_property
    def current_tables(self) -> tuple[Table, ...]:
        """The tables without their retired rows."""
        parts = zip(self.tables, self.retired_counts, strict=True)
        return tuple(t.take_rows(slice(len(t) - count)) if count else t for t, count in parts)

    @locked_cached_property
    def records(self) -> RecordSet:
        return encode_records(self.fields, self.tables)

    def list_used_columns(self, side: int) -> list[str]:
        return [name for spec in self.fields for name in spec.columns[side]]

    def align_table(self, table: Table, side: int, subject: str = "the rows") -> Table:
        """Return `table` with the fields' names; raise an error on `subject` if one is missing."""
        own = self.tables[side]
        if not (table.named and own.named) and len(table.names) == len(own.names):
            return table.with_columns(dict(zip(own.names, table.columns.values(), strict=True)))
        keys = set(map(normalize_name, table.names))
        used = self.list_used_columns(side)
        if missing := [name for name in used if normalize_name(name) not in keys]:
            raise InputError(
                f"{subject} lack {format_names(missing)}, which records are matched on; their "
                f"columns are {format_names(table.names)}"
            )
        renamed = {table.resolve_name(name): name for name in used}
        return table.with_columns({renamed.get(n, n): c for n, c in table.columns.items()})

    def to_state(self) -> State:
        return {
            "tables": [table.to_state() for table in self.tables],
            "retired": list(self.retired_counts),
            "fields": [spec.to_state() for spec in self.fields],
            "record_ids": self.record_ids,
            "next_record_id": self.next_record_id,
            "reading": self.reading,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        tables = tuple(map(Table.from_state, state["tables"]))
        retired_counts, record_ids = tuple(state["retired"]), state["record_ids"]
        require_valid(len(tables) in (1, 2) and len(retired_counts) == len(tables), "tables")
        for table, count in zip(tables, retired_counts, strict=True):
            require_valid(type(count) is int and 0 <= count < len(table), "rows")
        fields = tuple(FieldSpec.from_state(spec, tables) for spec in state["fields"])
        require_valid(bool(fields), "fields")
        require_valid(isinstance(record_ids, np.ndarray) and record_ids.dtype == np.int64, "ids")
        require_valid(record_ids.shape == (sum(map(len, tables)),), "ids")
        next_id = state["next_record_id"]
        require_valid(
            type(next_id) is int and 0 <= record_ids.min() <= record_ids.max() < next_id, "ids"
        )
        require_valid(isinstance(state["reading"], dict), "settings")
        return cls(tables, retired_counts, fields, record_ids, next_id, state["reading"])


def validate_tables(tables: Sequence[Table]) -> None:
    if len(tables) == 1 and len(tables[0]) < 2:
        raise InputError(f"finding duplicates needs at least 2 rows, but got {len(tables[0])}")
    for table, noun in zip(tables, TABLE_NOUNS, strict=False):
        if not len(table):
            raise InputError(f"the {noun} has no rows")


def update_tables(
    old: MatchingDataset, tables: Sequence[Table], answered_rows: Collection[int]
) -> tuple[MatchingDataset, np.ndarray, RowChanges]:
    """Return the dataset for new `tables`, each old row's new index or -1, and what changed."""
    is_answered = np.zeros(len(old), bool)
    is_answered[list(answered_rows)] = True
    offsets = [old.second_offset] if old.second_offset else []
    new_tables: list[Table] = []
    retired_counts, index_parts = [], []
    counts = dict.fromkeys(("added", "removed", "edited", "moved", "retired"), 0)
    have_columns_changed = False
    for side, is_needed in enumerate(np.split(is_answered, offsets)):
        subject = f"the rows of the {TABLE_NOUNS[side]}" if len(tables) == 2 else "the rows"
        before, after = old.tables[side], old.align_table(tables[side], side, subject)
        roles = {
            name: "id"
            for name in before.names
            if is_comparable(before, name)
            and ColumnProfile(old.current_tables[side], name).is_row_id
        }
        indices, edited_count = match_rows(before, after, roles)
        current_count = len(before) - old.retired_counts[side]
        kept = indices[:current_count][indices[:current_count] >= 0]
        retired_rows = np.flatnonzero(is_needed & (indices < 0))
        counts["added"] += len(after) - len(kept)
        counts["removed"] += current_count - len(kept)
        counts["edited"] += edited_count
        counts["moved"] += int(np.count_nonzero(kept != np.sort(kept)))
        counts["retired"] += int(np.count_nonzero(retired_rows < current_count))
        have_columns_changed |= set(before.names) != set(after.names)
        indices[retired_rows] = len(after) + np.arange(len(retired_rows))
        if len(retired_rows):
            shared = [name for name in before.names if name in after.columns]
            after = Table.concat_rows(
                [after, before.select_columns(shared).take_rows(retired_rows)]
            )
        index_parts.append(np.where(indices < 0, -1, indices + sum(map(len, new_tables))))
        new_tables.append(after)
        retired_counts.append(len(retired_rows))
    new_indices = np.concatenate(index_parts)
    record_ids = np.full(sum(map(len, new_tables)), -1)
    record_ids[new_indices[new_indices >= 0]] = old.record_ids[new_indices >= 0]
    added_count = int(np.count_nonzero(record_ids < 0))
    record_ids[record_ids < 0] = old.next_record_id + np.arange(added_count)
    new = replace(
        old,
        tables=tuple(new_tables),
        retired_counts=tuple(retired_counts),
        record_ids=record_ids,
        next_record_id=old.next_record_id + added_count,
    )
    return new, new_indices, RowChanges(**counts, columns=have_columns_changed)


def inherit_entity_ids(
    new: MatchingDataset, new_indices: np.ndarray, old_entity_ids: np.ndarray
) -> MatchingDataset:
    """Give the id of an entity whose lowest record is gone to another of its records."""
    old_rows = np.flatnonzero(new_indices >= 0)
    rows = new_indices[old_rows]
    # Current rows come first, so that one of them carries the id.
    order = np.lexsort((new.record_ids[rows], new.is_retired[rows]))
    entity_ids, first = np.unique(old_entity_ids[old_rows[order]], return_index=True)
    successors = rows[order[first]]
    record_ids = new.record_ids.copy()
    holders = np.flatnonzero(np.isin(record_ids, entity_ids))
    record_ids[holders] = record_ids[successors[np.searchsorted(entity_ids, record_ids[holders])]]
    record_ids[successors] = entity_ids
    return replace(new, record_ids=record_ids)
