"""Keeps a dataset and its history consistent with the file and with other processes that use it."""

import json
import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path
from typing import Any, Protocol, Self

import msgspec

from nearkin.errors import FileError, FormatError, InputError
from nearkin.storage.archive import State, require_valid, translate_state_errors
from nearkin.storage.paths import PathLike
from nearkin.teach.answers.database import (
    DATASET_PART,
    RESULT_PART,
    JournalPosition,
    LessonDatabase,
)
from nearkin.teach.answers.events import SHARED_EVENT_TYPES, Event, RowsEvent, TaskEvent
from nearkin.teach.answers.history import History

DEFAULT_TASK_NAME = "grouping"

# For the error on opening a file with the class of another task.
TASK_OPENERS = {
    "grouping": "Lesson.open or `nearkin teach`",
    "matching": "Matcher.open or `nearkin match`",
}


class StorableDataset(Protocol):
    def __len__(self) -> int:
        """Return the number of rows that answers may refer to."""

    def to_state(self) -> State: ...


@dataclass(frozen=True)
class TaskSchema[D: StorableDataset]:
    """What the store needs to read one task's files.

    Attributes
    ----------
    name : str
        The task's name in the file.
    event_types : tuple of type
        The task's own subclasses of `Event`.
    load_dataset : callable
        The inverse of the dataset's `to_state`.
    validate_settings : callable, optional
        Raises ValueError if the task's events, as read from a file, do not fit the dataset.
    """

    name: str
    event_types: tuple[type[Event], ...]
    load_dataset: Callable[[State], D]
    validate_settings: Callable[[History, D], None] | None = None

    @cached_property
    def _event_union(self) -> Any:
        return reduce(operator.or_, (*SHARED_EVENT_TYPES, *self.event_types))

    def decode_event(self, text: str) -> Event:
        try:
            return msgspec.convert(json.loads(text), self._event_union)
        except msgspec.ValidationError as error:
            raise ValueError(f"an event is not valid: {error}") from error


class AnswerStore[D: StorableDataset]:
    """A dataset and its `History`, in memory or backed by a file.

    Hold `lock` to read `history` and `dataset` consistently. Learning should run outside it.
    """

    def __init__(self, schema: TaskSchema[D], dataset: D, events: Iterable[Event] = ()) -> None:
        self.lock = threading.RLock()
        self.schema = schema
        self.dataset = dataset
        self.history = History()
        self.database: LessonDatabase | None = None
        #: What `close` last stored for this dataset. The task decides whether it is current.
        self.stored_result: State | None = None
        self._position = JournalPosition()
        self._initial_events = [*events]
        for event in self._initial_events:
            self.history.apply_event(event)

    @classmethod
    def open(cls, schema: TaskSchema[D], path: PathLike) -> Self:
        with ExitStack() as cleanup:
            database = cleanup.enter_context(closing(LessonDatabase.open(path)))
            with database.begin_read():
                texts, position = database.read_events(JournalPosition())
                if (task_name := _get_task_name(texts, database.path)) != schema.name:
                    opener = TASK_OPENERS.get(task_name, "a newer version of nearkin")
                    raise FormatError(f"{path} is a {task_name} lesson; open it with {opener}")
                store = cls(schema, _read_dataset(schema, database))
                store.database = database
                store._apply_stored_events(database, texts, position, has_dataset=True)
                store.stored_result = database.read_part(RESULT_PART)
            cleanup.pop_all()
        return store

    def create_file(self, path: PathLike) -> None:
        """Write a store that has only its initial events to a new file, and keep using the file."""
        texts = [encode_event(event) for event in self._initial_events]
        self.database = LessonDatabase.create(path, self.dataset.to_state(), texts)
        self._position = reduce(JournalPosition.advance_past, texts, JournalPosition())

    @property
    def path(self) -> Path | None:
        return self.database.path if self.database else None

    def refresh(self) -> bool:
        """Apply the events that other processes have stored, and return whether there were any."""
        with self.lock:
            revision = self.history.revision
            if self.database:
                with self.database.begin_read():
                    self._read_new_events(self.database)
            return self.history.revision != revision

    def record_event(self, create_event: Callable[[History], Event | None]) -> None:
        """Store and apply the event that `create_event` returns for the latest history, if any.

        `create_event` runs while other writers are excluded, and must reject invalid input.
        """
        self.record_events(
            lambda history: (self.dataset, [event] if (event := create_event(history)) else [])
        )

    def record_events(self, create_change: Callable[[History], tuple[D, Sequence[Event]]]) -> None:
        """Store and apply a dataset and events in one transaction; with no event, do nothing.

        A new dataset needs the event from `History.create_rows_event` among the events. It deletes
        the stored result, which may hold features of the rows that are gone.
        """
        with self.lock:
            database, dataset_version = self.database, self.history.dataset_version
            position = self._position
            with database.begin_write() if database else nullcontext():
                if database:
                    self._read_new_events(database)
                if self.history.dataset_version != dataset_version:
                    raise InputError(
                        "another process has replaced this lesson's rows, so row numbers have "
                        "changed and nothing was stored; look at the rows again and retry"
                    )
                dataset, events = create_change(self.history)
                if not events:
                    return
                if database:
                    position = database.append_events(self._position, map(encode_event, events))
                    if dataset is not self.dataset:
                        database.write_part(DATASET_PART, dataset.to_state())
                        database.delete_part(RESULT_PART)
            if dataset is not self.dataset:
                self.dataset, self.stored_result = dataset, None
            self._position = position
            for event in events:
                self.history.apply_event(event)

    def close(self, create_result: Callable[[], State | None] | None = None) -> None:
        """Release the file, after storing what `create_result` returns, unless that is None."""
        with self.lock:
            if self.database is None:
                return
            # Every answer is stored already, so a read-only or full disk loses nothing here.
            with closing(self.database), suppress(FileError):
                if create_result and (result := create_result()):
                    with self.database.begin_write():
                        if not self.database.read_events(self._position)[0]:
                            self.database.write_part(RESULT_PART, result)
                    self.stored_result = result

    def _read_new_events(self, database: LessonDatabase) -> None:
        texts, position = database.read_events(self._position)
        if texts:
            self._apply_stored_events(database, texts, position, has_dataset=False)

    def _apply_stored_events(
        self,
        database: LessonDatabase,
        texts: list[str],
        position: JournalPosition,
        has_dataset: bool,
    ) -> None:
        with translate_state_errors(f"lesson {database.path}"):
            events = [self.schema.decode_event(text) for text in texts]
            if not has_dataset and any(isinstance(event, RowsEvent) for event in events):
                self.dataset, self.stored_result = _read_dataset(self.schema, database), None
            for event in events:
                self.history.apply_event(event)
            self.history.validate_rows(len(self.dataset))
            if self.schema.validate_settings:
                self.schema.validate_settings(self.history, self.dataset)
        self._position = position


def encode_event(event: Event) -> str:
    # The standard library's encoder escapes lone surrogates in names, which msgspec's rejects.
    return json.dumps(msgspec.to_builtins(event))


def read_task_name(path: PathLike) -> str:
    """Return the task of a `.lesson` file, "grouping" or "matching", without reading its rows."""
    with closing(LessonDatabase.open(path)) as database, database.begin_read():
        return _get_task_name(database.read_events(JournalPosition())[0], database.path)


def _get_task_name(event_texts: list[str], path: Path) -> str:
    with translate_state_errors(f"lesson {path}"):
        match json.loads(event_texts[0]) if event_texts else None:
            case {"kind": TaskEvent.__struct_config__.tag, "name": str(task_name)}:
                return task_name
    return DEFAULT_TASK_NAME


def _read_dataset[D: StorableDataset](schema: TaskSchema[D], database: LessonDatabase) -> D:
    with translate_state_errors(f"lesson {database.path}"):
        state = database.read_part(DATASET_PART)
        require_valid(state is not None, "rows")
        return schema.load_dataset(state or {})
