"""The schema of the events that every task shares.

An event is stored as a JSON object. Its `kind` is the class's `tag`, and each other key is the
`name` of a field, so Python identifiers can change without changing the file format. A task adds
its own events by subclassing `Event`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import ClassVar, Literal, Self

from msgspec import Struct, field

from nearkin.formatting import format_count
from nearkin.teach.answers.records import Answer, Assignment, Record

type Verdict = Literal["same", "different", "unsure"]


class RecordEditor:
    """Applies one event's changes to `records`, and keeps the previous values for undo.

    A value of None in `before` or `after` means that no record has that id.
    """

    def __init__(self, records: dict[int, Record], next_id: int, step: int) -> None:
        self.records = records
        self.next_id = next_id
        self.step = step
        self.before: dict[int, Record | None] = {}
        self.after: dict[int, Record | None] = {}

    def add_answer(self, a: int, b: int, verdict: str) -> None:
        self.put_record(Answer(a, b, verdict, self.next_id, self.step))
        self.next_id += 1

    def add_assignment(self, row: int, group: int) -> None:
        self.put_record(Assignment(row, group, self.next_id, self.step))
        self.next_id += 1

    def put_record(self, record: Record) -> None:
        self.before.setdefault(record.id, self.records.get(record.id))
        self.records[record.id] = self.after[record.id] = record

    def remove_record(self, record_id: int) -> None:
        self.before.setdefault(record_id, self.records.pop(record_id))
        self.after[record_id] = None


class Event(Struct, frozen=True, tag_field="kind", omit_defaults=True, forbid_unknown_fields=True):
    """One stored change. An event that only changes settings needs no method but `describe_edit`.

    A task reads its settings from `History.get_events`, which omits undone events.
    """

    is_undoable: ClassVar[bool] = True

    def edit_records(self, editor: RecordEditor) -> None:
        """Add, change or remove answers."""

    def describe_edit(self, records: list[Record]) -> str:
        """Return a phrase that names the edit, given the records that it added or removed."""
        return "a change of settings"

    def get_setting_rows(self) -> Iterable[int]:
        """Return the rows that the event refers to other than through answers."""
        return ()

    def remap_rows(self, new_rows: Mapping[int, int]) -> Self | None:
        """Renumber `get_setting_rows`, of which those not in `new_rows` have been deleted.

        None discards the event.
        """
        return self


class RecordEvent(Event, frozen=True):
    """An event that changes answers and no setting."""


class AnswerEvent(RecordEvent, frozen=True, tag="answer"):
    """Withdraws `withdrawn_ids`, then adds `links`. `description` replaces the default phrase."""

    links: list[tuple[int, int, Verdict]] = field(name="links")
    withdrawn_ids: list[int] = field(name="withdrawn", default_factory=list)
    description: str = field(name="description", default="")

    def edit_records(self, editor: RecordEditor) -> None:
        for record_id in self.withdrawn_ids:
            editor.remove_record(record_id)
        for link in self.links:
            editor.add_answer(*link)

    def describe_edit(self, records: list[Record]) -> str:
        if self.description:
            return self.description
        match records:
            case [Answer(a, b, verdict)]:
                return f'answer "{verdict}" for rows {a} and {b}'
        row_count = len({row for record in records for row in record.rows})
        return f'answer "same" for {format_count(row_count, "row")}'


class ChangeEvent(RecordEvent, frozen=True, tag="change"):
    answer_id: int = field(name="id")
    verdict: Verdict = field(name="verdict")

    def edit_records(self, editor: RecordEditor) -> None:
        answer = editor.records[self.answer_id]
        if not isinstance(answer, Answer):
            raise ValueError(f"record {self.answer_id} has no verdict to change")
        editor.put_record(replace(answer, verdict=self.verdict, step=editor.step))

    def describe_edit(self, records: list[Record]) -> str:
        a, b = records[0].rows
        return f'change to "{self.verdict}" for rows {a} and {b}'


class WithdrawEvent(RecordEvent, frozen=True, tag="withdraw"):
    record_ids: list[int] = field(name="ids")

    def edit_records(self, editor: RecordEditor) -> None:
        for record_id in self.record_ids:
            editor.remove_record(record_id)

    def describe_edit(self, records: list[Record]) -> str:
        return f"withdrawal of {format_count(len(records), 'answer')}"


class UndoAnswerEvent(Event, frozen=True, tag="undo"):
    """Version 1's undo: reverts the latest `RecordEvent`, and skips any later settings."""


class UndoEvent(Event, frozen=True, tag="revert"):
    """Reverts the latest undoable event of any kind."""


class RedoEvent(Event, frozen=True, tag="redo"):
    """Applies the event that the latest `UndoEvent` reverted."""


class RowsEvent(Event, frozen=True, tag="rows"):
    """The dataset was replaced. `moves` has (old index, new index) for the referenced rows."""

    moves: list[tuple[int, int]] = field(name="moves")


class TaskEvent(Event, frozen=True, tag="task"):
    """The first event of a version 2 file. A file without it has the task "grouping"."""

    is_undoable: ClassVar[bool] = False

    task_name: str = field(name="name")


SHARED_EVENT_TYPES = (
    AnswerEvent,
    ChangeEvent,
    WithdrawEvent,
    UndoAnswerEvent,
    UndoEvent,
    RedoEvent,
    RowsEvent,
    TaskEvent,
)
