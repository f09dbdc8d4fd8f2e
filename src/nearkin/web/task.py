"""What a teaching task, such as clustering or record linkage, provides to the page."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, cast

from nearkin.tables.table import Table
from nearkin.teach.answers.history import Edit
from nearkin.teach.answers.records import Record
from nearkin.web.previews import RowPreviews
from nearkin.web.protocol import HandlerTable, Message, Reply

if TYPE_CHECKING:
    from nearkin.files.options import ReadOptions
    from nearkin.teach import Lesson

# Handlers that serve every task receive it as their first argument.
type SharedHandlerTable = dict[type[Message], Callable[[PageTask, Any], Reply | None]]


class Session(Protocol):
    """The members of `Lesson` and `Matcher` that the shared handlers use."""

    @property
    def path(self) -> Path | None: ...

    @property
    def revision(self) -> int: ...

    @property
    def next_undo(self) -> Edit | None: ...

    @property
    def next_redo(self) -> Edit | None: ...

    def refresh(self) -> bool: ...

    def undo(self) -> Edit: ...

    def redo(self) -> Edit: ...

    def change(self, answer_id: int, verdict: str) -> None: ...

    def withdraw(self, answer_id: int, *more: int) -> None: ...


class AnswerHistory(NamedTuple):
    """A session's answers at one revision, oldest first, in the page's row ids."""

    answers: Sequence[Record]
    conflicts: Sequence[Sequence[Record]]
    overruled_ids: Collection[int]


class PageTask[S: Session](ABC):
    """Adapts a session to the page, which identifies rows by their index in `table`.

    Attributes
    ----------
    name : str
        The key of the task's panels in static/tasks.js.
    session : Lesson or Matcher
    previews : RowPreviews
        The displayed form of `table`.
    """

    name: ClassVar[str]

    def __init__(self, session: S) -> None:
        self.session = session
        self.previews = self.create_previews()

    @property
    @abstractmethod
    def table(self) -> Table:
        """Every row. It is the same object until the session's rows are replaced."""

    @abstractmethod
    def create_previews(self) -> RowPreviews:
        """Return the displayed form of `table`."""

    @abstractmethod
    def describe_dataset(self) -> Reply:
        """Return the task's keys of the page's `state.dataset`, at least "applyCommand"."""

    @abstractmethod
    def get_status(self) -> Reply:
        """Return "revision", "stepCount", "question" and "unusedColumns", all of one revision.

        The next question waits for this call, so it computes nothing else that is slow.
        """

    @abstractmethod
    def get_history(self) -> AnswerHistory:
        """Return the current answers and their conflicts."""

    @abstractmethod
    def store_answer(self, a: int, b: int, verdict: str) -> None:
        """Store a verdict on rows `a` and `b` of `table`."""

    @abstractmethod
    def create_export_table(
        self, view: int | None, rows: Table | None = None, form: str | None = None
    ) -> Table:
        """Return the result for `table`, or for the uploaded `rows`.

        `view` is the revision whose result the page displays, or None for the current one.
        `form` chooses among the layouts of a task that has several.
        """

    @abstractmethod
    def get_handlers(self) -> HandlerTable:
        """Return the handler of each message type that is specific to this task."""

    def get_read_options(self, path: Path, given: ReadOptions) -> ReadOptions:
        """Return the options for the upload at `path`. They must not allow reading other files."""
        from nearkin.files.export import get_lesson_read_options

        # With `expected` set, only the session's `reading` is used, which a `Matcher` has too.
        options = replace(given, expected=given.expected or self.previews.used_columns)
        return get_lesson_read_options(cast("Lesson", self.session), path, options, is_upload=True)

    def reload_rows(self) -> None:
        """Discard everything derived from the previous `table`."""
        self.previews = self.create_previews()
