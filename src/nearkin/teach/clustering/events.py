"""The schema of the grouping task's events. `answers.events` explains the notation."""

from collections.abc import Iterable, Mapping
from dataclasses import replace as replace_record
from typing import ClassVar, Self

from msgspec import Struct, field
from msgspec.structs import replace

from nearkin.formatting import format_count
from nearkin.teach.answers.events import Event, RecordEditor
from nearkin.teach.answers.records import Assignment, Record

type RowsByGroup = list[tuple[int, list[int]]]


class GroupLayout(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Ties group ids to rows, so that ids survive whatever an edit makes the learner relearn.

    Attributes
    ----------
    cluster_count : int or None
        The requested number of groups.
    seed_rows : list of (id, rows)
        Rows that are presumed to be in each group until an answer contradicts it.
    backup_rows : list of (id, rows)
        For fixed groups: rows of which one is used if the group has no other row left.
    fixed_ids : list of int
        The groups that the user has named or edited. No pair answer merges two of them.
    """

    cluster_count: int | None = field(name="count")
    seed_rows: RowsByGroup = field(name="seeds", default_factory=list)
    backup_rows: RowsByGroup = field(name="backups", default_factory=list)
    fixed_ids: list[int] = field(name="fixed", default_factory=list)

    def remap_rows(self, new_rows: Mapping[int, int]) -> Self:
        seed_rows, backup_rows = (
            [(group, [new_rows[row] for row in rows if row in new_rows]) for group, rows in each]
            for each in (self.seed_rows, self.backup_rows)
        )
        return replace(self, seed_rows=seed_rows, backup_rows=backup_rows)


class GroupEvent(Event, frozen=True, kw_only=True):
    """An event that may replace the layout, and set or (with "") clear the names of groups."""

    layout: GroupLayout | None = field(name="layout", default=None)
    names: list[tuple[int, str]] = field(name="names", default_factory=list)

    def get_setting_rows(self) -> Iterable[int]:
        entries = self.layout.seed_rows + self.layout.backup_rows if self.layout else []
        return [row for _, rows in entries for row in rows]

    def remap_rows(self, new_rows: Mapping[int, int]) -> Self:
        return replace(self, layout=self.layout and self.layout.remap_rows(new_rows))


class StartEvent(GroupEvent, frozen=True, tag="start"):
    """The initial number of groups, and the assignments and names that `labels=` gave."""

    is_undoable: ClassVar[bool] = False

    assigned_rows: RowsByGroup = field(name="assigned", default_factory=list)

    def edit_records(self, editor: RecordEditor) -> None:
        for group, rows in self.assigned_rows:
            for row in rows:
                editor.add_assignment(row, group)


class AssignEvent(GroupEvent, frozen=True, tag="assign"):
    """Assigns `rows` to `group`, in place of their earlier assignments `replaced_ids`."""

    rows: list[int] = field(name="rows")
    group: int = field(name="group")
    replaced_ids: list[int] = field(name="replaced", default_factory=list)

    def edit_records(self, editor: RecordEditor) -> None:
        for record_id in self.replaced_ids:
            editor.remove_record(record_id)
        for row in self.rows:
            editor.add_assignment(row, self.group)

    def describe_edit(self, records: list[Record]) -> str:
        rows = list({row for record in records for row in record.rows})
        subject = f"row {rows[0]}" if len(rows) == 1 else format_count(len(rows), "row")
        return f"assignment of {subject} to group {self.group}"


class RenameEvent(GroupEvent, frozen=True, tag="rename"):
    def describe_edit(self, records: list[Record]) -> str:
        group, name = self.names[-1]
        return f'rename to "{name}"' if name else f"removal of the name of group {group}"


class ResizeEvent(GroupEvent, frozen=True, tag="resize"):
    def describe_edit(self, records: list[Record]) -> str:
        count = self.layout and self.layout.cluster_count
        return f"change of the number of groups to {count or 'automatic'}"


class RegroupEvent(GroupEvent, frozen=True, kw_only=True):
    """Moves rows of `source_groups` to `target_group`.

    The assignments `moved_ids` move with them. The pair answers `overruled_ids` contradict the
    edit, and are ignored until they are changed.
    """

    source_groups: list[int] = field(name="sources")
    target_group: int = field(name="target")
    moved_ids: list[int] = field(name="moved", default_factory=list)
    overruled_ids: list[int] = field(name="overruled", default_factory=list)

    def edit_records(self, editor: RecordEditor) -> None:
        for record_id in self.moved_ids:
            record = editor.records[record_id]
            if not isinstance(record, Assignment):
                raise ValueError(f"record {record_id} is not an assignment")
            editor.put_record(replace_record(record, group=self.target_group))


class MergeEvent(RegroupEvent, frozen=True, tag="merge"):
    def describe_edit(self, records: list[Record]) -> str:
        return f"merge of {len(self.source_groups) + 1} groups"


class SplitEvent(RegroupEvent, frozen=True, tag="split"):
    def describe_edit(self, records: list[Record]) -> str:
        return f"split of group {self.source_groups[0]}"


class ColumnEvent(GroupEvent, frozen=True, tag="column"):
    column: str = field(name="column")
    is_used: bool = field(name="used")

    def describe_edit(self, records: list[Record]) -> str:
        return f'{"restoration" if self.is_used else "removal"} of column "{self.column}"'


class ReseedEvent(GroupEvent, frozen=True, tag="reseed"):
    """Carries the ids over to new rows. It is ignored once `base_revision` is undone."""

    is_undoable: ClassVar[bool] = False

    base_revision: int = field(name="base")


class UpgradeEvent(GroupEvent, frozen=True, tag="upgrade"):
    """Precedes the first version 2 edit of a version 1 file, and ties its names to group ids.

    `base_revision` is the step that it follows.
    """

    is_undoable: ClassVar[bool] = False

    base_revision: int = field(name="base")


class Version1Event(Event, frozen=True):
    """A setting that only release 0.1.0 writes. It could not be undone then, and cannot now."""

    is_undoable: ClassVar[bool] = False


class PairLabelsEvent(Version1Event, frozen=True, tag="labels"):
    """`labels=` as (name, rows) for each label, expanded into pair answers."""

    groups: list[tuple[str, list[int]]] = field(name="groups")

    def edit_records(self, editor: RecordEditor) -> None:
        first_rows: list[int] = []
        for _, (first_row, *other_rows) in self.groups:
            for earlier_row in first_rows:
                editor.add_answer(first_row, earlier_row, "different")
            for row in other_rows:
                editor.add_answer(row, first_row, "same")
            first_rows.append(first_row)

    def get_setting_rows(self) -> Iterable[int]:
        return [rows[0] for _, rows in self.groups]

    def remap_rows(self, new_rows: Mapping[int, int]) -> Self:
        groups = [(name, [new_rows[rows[0]]]) for name, rows in self.groups if rows[0] in new_rows]
        return replace(self, groups=groups)


class RowNameEvent(Version1Event, frozen=True, tag="name"):
    """The name belongs to whichever group contains `row`."""

    row: int = field(name="row")
    name: str = field(name="name")

    def get_setting_rows(self) -> Iterable[int]:
        return (self.row,)

    def remap_rows(self, new_rows: Mapping[int, int]) -> Self | None:
        return replace(self, row=new_rows[self.row]) if self.row in new_rows else None


class ClusterCountEvent(Version1Event, frozen=True, tag="clusters"):
    cluster_count: int | None = field(name="count")


class DroppedColumnsEvent(Version1Event, frozen=True, tag="columns"):
    dropped_columns: list[str] = field(name="dropped")


EVENT_TYPES = (
    *(StartEvent, AssignEvent, RenameEvent, ResizeEvent, MergeEvent, SplitEvent, ColumnEvent),
    *(ReseedEvent, UpgradeEvent),
    *(PairLabelsEvent, RowNameEvent, ClusterCountEvent, DroppedColumnsEvent),
)
