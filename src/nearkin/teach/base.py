"""The calls that `Lesson` and `Matcher` share: answering, undo and redo, and the file."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self, cast

from nearkin.errors import InputError, InputTypeError, UnknownIdError
from nearkin.teach.answers.events import (
    AnswerEvent,
    ChangeEvent,
    Event,
    RedoEvent,
    UndoEvent,
    Verdict,
    WithdrawEvent,
)
from nearkin.teach.answers.history import Edit, History
from nearkin.teach.answers.records import VERDICTS, Answer
from nearkin.teach.answers.store import AnswerStore, StorableDataset
from nearkin.validation import is_integer


class BaseLesson[D: StorableDataset]:
    """The public interface of an `AnswerStore`. A subclass sets `_store`."""

    _store: AnswerStore[D]

    def close(self) -> None:
        """Release the file. Every change has been stored already."""
        self._store.close()

    def refresh(self) -> bool:
        """Load the changes that other processes have stored, and return whether there were any."""
        return self._store.refresh()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def answer(self, a: int, b: int, verdict: str) -> Answer:
        """Store a verdict on a pair of rows.

        Parameters
        ----------
        a, b : int
            Indices of two different rows.
        verdict : {"same", "different", "unsure"}

        Returns
        -------
        Answer
        """
        with self._store.lock:
            link = (self._validate_row(a), self._validate_row(b), validate_verdict(verdict))
            if a == b:
                raise InputError(f"an answer needs two rows, but both are row {a}")
            self._record_edit(lambda _: AnswerEvent([link]))
            history = self._store.history
            return Answer(*link, id=history.next_id - 1, step=history.revision)

    def change(self, answer_id: int, verdict: str) -> None:
        """Give an earlier answer another verdict. It then counts as the newest answer.

        Parameters
        ----------
        answer_id : int
            The `id` of one of `answers`.
        verdict : {"same", "different", "unsure"}
        """

        def create_event(history: History) -> Event:
            record_id = _validate_record_id(answer_id, history)
            if not isinstance(history.records[record_id], Answer):
                raise InputError(
                    f"answer_id {answer_id} is a group assignment and has no verdict; "
                    "assign the row to another group, or withdraw the assignment"
                )
            return ChangeEvent(record_id, validate_verdict(verdict))

        self._record_edit(create_event)

    def withdraw(self, answer_id: int, *more: int) -> None:
        """Remove one or more answers, given by their ids, as one step."""
        self._record_edit(
            lambda history: WithdrawEvent(
                sorted({_validate_record_id(each, history) for each in (answer_id, *more)})
            )
        )

    def undo(self) -> Edit:
        """Revert the latest edit of any kind, and return which one it was."""
        return self._move_in_history(UndoEvent(), lambda: self.next_undo, "undo")

    def redo(self) -> Edit:
        """Apply the edit that `undo` last reverted, and return it. Any new edit ends redo."""
        return self._move_in_history(RedoEvent(), lambda: self.next_redo, "redo")

    def _move_in_history(
        self, event: Event, get_edit: Callable[[], Edit | None], verb: str
    ) -> Edit:
        edits = []

        def create_event(_: History) -> Event:
            if (edit := get_edit()) is None:
                raise InputError(f"there is nothing to {verb}")
            edits.append(edit)
            return event

        self._record_edit(create_event)
        return edits[0]

    @property
    def next_undo(self) -> Edit | None:
        """The edit that `undo` would revert."""
        with self._store.lock:
            step = self._store.history.undo_step
            return step.describe_edit() if step else None

    @property
    def next_redo(self) -> Edit | None:
        """The edit that `redo` would apply."""
        with self._store.lock:
            step = self._store.history.redo_step
            return step.describe_edit() if step else None

    @property
    def can_undo(self) -> bool:
        with self._store.lock:
            return self._store.history.undo_step is not None

    @property
    def can_redo(self) -> bool:
        with self._store.lock:
            return self._store.history.redo_step is not None

    @property
    def path(self) -> Path | None:
        """The `.lesson` file, or None if there is none."""
        return self._store.path

    @property
    def revision(self) -> int:
        """A number that increases with each stored change."""
        return self._store.history.revision

    @property
    def answers(self) -> list[Answer]:
        """Every pair answer, oldest first."""
        with self._store.lock:
            return list(self._store.history.get_answers())

    def show(self, **options: Any) -> Any:
        """Open the page. The options are `port`, `browser` and `block`."""
        from nearkin import web

        return web.serve(self, **options)

    def _repr_mimebundle_(self, **options: Any) -> Any:
        from nearkin import web

        return web.create_mime_bundle(self, **options)

    def _record_edit(self, create_event: Callable[[History], Event | None]) -> None:
        self._store.record_event(create_event)

    def _validate_row(self, row: int) -> int:
        if not is_integer(row):
            raise InputTypeError(f"a row is given by its number, not by {row!r}")
        index, row_count = int(row), len(self._store.dataset)
        if not 0 <= index < row_count:
            raise UnknownIdError(f"there is no row {row}; the rows are 0 to {row_count - 1}")
        return index

    def _validate_rows(self, rows: Iterable[int], function_name: str) -> list[int]:
        """Return the distinct `rows` in order."""
        if not isinstance(rows, Iterable):
            raise InputTypeError(f"{function_name} takes a list of rows, not {rows!r}")
        return list(dict.fromkeys(map(self._validate_row, rows)))


def validate_verdict(verdict: object) -> Verdict:
    if not isinstance(verdict, str) or verdict not in VERDICTS:
        raise InputError(f"a verdict is 'same', 'different' or 'unsure', not {verdict!r}")
    return cast(Verdict, str(verdict))


def _validate_record_id(record_id: int, history: History) -> int:
    if not is_integer(record_id) or record_id not in history.records:
        raise UnknownIdError(f"there is no answer with id {record_id!r}")
    return int(record_id)
