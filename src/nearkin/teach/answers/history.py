"""The state that a sequence of events yields: the current answers, and the undo and redo stacks."""

from bisect import insort
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from nearkin.storage.archive import require_valid
from nearkin.teach.answers.events import (
    Event,
    RecordEditor,
    RecordEvent,
    RedoEvent,
    RowsEvent,
    UndoAnswerEvent,
    UndoEvent,
)
from nearkin.teach.answers.records import Answer, Record


class Edit(NamedTuple):
    """An edit that can be undone or redone.

    Attributes
    ----------
    kind : str
        The `kind` of its stored event, such as "answer" or "merge".
    description : str
        A phrase for the user, such as 'rename to "Refunds"'.
    """

    kind: str
    description: str


@dataclass(frozen=True, slots=True)
class Step:
    """An applied event, with the records that it changed. None means that no record has the id."""

    revision: int
    event: Event
    before: dict[int, Record | None]
    after: dict[int, Record | None]

    @property
    def records(self) -> list[Record]:
        """Each record that the step changed: its new value, or the old one if it was removed."""
        return [record for key in self.after if (record := self.after[key] or self.before[key])]

    def describe_edit(self) -> Edit:
        return Edit(str(self.event.__struct_config__.tag), self.event.describe_edit(self.records))

    def remap_rows(self, new_rows: Mapping[int, int]) -> Step | None:
        """Renumber the rows, and omit the records of deleted rows. None if nothing remains."""
        kept_ids = [
            record.id for record in self.records if all(row in new_rows for row in record.rows)
        ]
        event = self.event.remap_rows(new_rows)
        if event is None or (isinstance(event, RecordEvent) and not kept_ids):
            return None
        before, after = (
            {key: (record := side[key]) and record.remap_rows(new_rows) for key in kept_ids}
            for side in (self.before, self.after)
        )
        return Step(self.revision, event, before, after)


class HistorySnapshot(NamedTuple):
    """An immutable copy of the steps that are in effect, and of the records that they yield."""

    steps: tuple[Step, ...]
    records: tuple[Record, ...]  # Oldest first.

    def revert_step(self, index: int) -> Self:
        """Return the snapshot without `steps[index]`, whose records no later step may change."""
        step = self.steps[index]
        records = self.records
        if step.before:
            records = sort_records({record.id: record for record in records} | step.before)
        return self._replace(steps=tuple(x for x in self.steps if x is not step), records=records)


class History:
    """Folds events into the current answers.

    Attributes
    ----------
    revision : int
        The number of events applied, undo and redo included.
    dataset_version : int
        How many times the dataset has been replaced.
    records : dict
        The current `Answer` and `Assignment` objects by id.
    steps : list of Step
        The events that are in effect, oldest first.
    """

    def __init__(self) -> None:
        self.revision = 0
        self.dataset_version = 0
        self.records: dict[int, Record] = {}
        self.next_id = 0
        self.steps: list[Step] = []
        self._undone_steps: list[Step] = []

    def apply_event(self, event: Event) -> None:
        match event:
            case UndoAnswerEvent():
                self._revert_step([s for s in self.steps if isinstance(s.event, RecordEvent)][-1])
            case UndoEvent():
                step = self.undo_step
                if step is None:
                    raise ValueError("an undo event has no step to revert")
                self._revert_step(step)
                self._undone_steps.append(step)
            case RedoEvent():
                step = self._undone_steps.pop()
                _update_records(self.records, step.after)
                insort(self.steps, step, key=attrgetter("revision"))
            case RowsEvent(moves):
                self._remap_rows(dict(moves))
            case _:
                self._append_step(event)
        self.revision += 1

    @property
    def undo_step(self) -> Step | None:
        """The step that an `UndoEvent` would revert."""
        return next((step for step in reversed(self.steps) if step.event.is_undoable), None)

    @property
    def redo_step(self) -> Step | None:
        """The step that a `RedoEvent` would apply."""
        return self._undone_steps[-1] if self._undone_steps else None

    def get_records(self) -> tuple[Record, ...]:
        """Return the records, oldest first. A changed answer dates from its change."""
        return sort_records(self.records)

    def create_snapshot(self) -> HistorySnapshot:
        return HistorySnapshot(tuple(self.steps), self.get_records())

    def get_answers(self) -> tuple[Answer, ...]:
        """Return the pair answers, oldest first."""
        return tuple(record for record in self.get_records() if isinstance(record, Answer))

    def get_events[E: Event](self, event_type: type[E]) -> list[E]:
        """Return the events of `event_type` that are in effect, oldest first."""
        return [step.event for step in self.steps if isinstance(step.event, event_type)]

    def get_answered_rows(self) -> set[int]:
        """Return the rows of the current records, which a new dataset must keep."""
        return {row for record in self.records.values() for row in record.rows}

    def get_referenced_rows(self) -> set[int]:
        """Return the rows of all records and settings, those that undo would restore included."""
        rows = self.get_answered_rows()
        for step in (*self.steps, *self._undone_steps):
            rows.update(step.event.get_setting_rows())
            rows.update(row for record in step.records for row in record.rows)
        return rows

    def create_rows_event(self, new_indices: np.ndarray) -> RowsEvent:
        """Return the event for a new dataset, given each old row's new index, or −1 if deleted."""
        rows = sorted(self.get_referenced_rows())
        return RowsEvent([(row, int(new_indices[row])) for row in rows if new_indices[row] >= 0])

    def validate_rows(self, row_count: int) -> None:
        """Raise ValueError if a history that was read from a file does not fit the dataset."""
        require_valid(all(0 <= row < row_count for row in self.get_referenced_rows()), "rows")
        records = (record for step in self.steps + self._undone_steps for record in step.records)
        require_valid(all(len(set(each.rows)) == len(each.rows) for each in records), "answers")

    def _append_step(self, event: Event) -> None:
        revision = self.revision + 1
        editor = RecordEditor(self.records, self.next_id, revision if event.is_undoable else 0)
        event.edit_records(editor)
        require_valid(editor.after or not isinstance(event, RecordEvent), "answers")
        self.next_id = editor.next_id
        self.steps.append(Step(revision, event, editor.before, editor.after))
        if event.is_undoable:
            self._undone_steps.clear()

    def _revert_step(self, step: Step) -> None:
        _update_records(self.records, step.before)
        self.steps = [other for other in self.steps if other is not step]

    def _remap_rows(self, new_rows: Mapping[int, int]) -> None:
        self.records = {key: record.remap_rows(new_rows) for key, record in self.records.items()}
        self.steps = [moved for step in self.steps if (moved := step.remap_rows(new_rows))]
        self._undone_steps.clear()
        self.dataset_version += 1


def sort_records(records: Mapping[int, Record | None]) -> tuple[Record, ...]:
    """Return the values that are not None, oldest first."""
    return tuple(sorted(filter(None, records.values()), key=attrgetter("step", "id")))


def _update_records(records: dict[int, Record], changes: Mapping[int, Record | None]) -> None:
    for record_id, record in changes.items():
        if record is None:
            del records[record_id]
        else:
            records[record_id] = record
