"""`Matcher`: find the duplicates in one table, or link two, from a few answers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from msgspec import field

from nearkin.errors import InputError, InputTypeError, UnknownIdError
from nearkin.formatting import format_count
from nearkin.storage.paths import PathLike
from nearkin.tables.table import Table, as_table
from nearkin.teach.answers.database import reject_existing_path
from nearkin.teach.answers.events import AnswerEvent, Event, TaskEvent
from nearkin.teach.answers.history import History
from nearkin.teach.answers.records import Answer
from nearkin.teach.answers.store import AnswerStore, TaskSchema
from nearkin.teach.base import BaseLesson, validate_verdict
from nearkin.teach.dataset import copy_table
from nearkin.teach.linkage.alignment import ColumnMap, infer_fields
from nearkin.teach.linkage.dataset import (
    TABLE_NOUNS,
    MatchingDataset,
    inherit_entity_ids,
    update_tables,
    validate_tables,
)
from nearkin.teach.linkage.edits import plan_join, plan_split
from nearkin.teach.linkage.entities import MatchedPairs
from nearkin.teach.linkage.model import LinkageModel
from nearkin.teach.linkage.quality import Quality
from nearkin.teach.linkage.result import MatchResult, RecordMatches
from nearkin.teach.linkage.schema import FieldSpec
from nearkin.teach.row_updates import RowChanges
from nearkin.validation import is_integer


class OneToOneEvent(Event, frozen=True, tag="one_to_one"):
    """Forces links to be one-to-one or not; None leaves it to be learned."""

    is_undoable: ClassVar[bool] = False

    value: bool | None = field(name="value")


SCHEMA = TaskSchema("matching", (OneToOneEvent,), MatchingDataset.from_state)


class Matcher(BaseLesson[MatchingDataset]):
    """Finds the records that describe one entity, in one table or across two.

    It gives a result without any answer, and `question` picks the pairs whose answers improve it
    most. Each change is stored at once; learning happens on the first read after it.

    Parameters
    ----------
    records : table-like
        A pandas, Polars or Arrow frame, a dict of columns, or a list of dicts or strings.
    other : table-like, optional
        A second table. Only pairs across the two tables are then matched.
    columns : iterable of str, optional
        The columns to compare. By default, all but row ids, vectors and images.
    ignore : iterable of str
        Columns to leave out.
    column_map : dict or iterable of pairs, optional
        Pairs a column of `records` with one of `other`; a repeated name joins several into one
        field. The remaining columns are paired by name and content.
    one_to_one : bool, optional
        Whether a record links to at most one of the other table. By default, this is learned.
    reading : dict, optional
        JSON to keep with the lesson.

    Examples
    --------
    >>> matcher = Matcher(customers, invoices)  # doctest: +SKIP
    >>> a, b = matcher.question()  # doctest: +SKIP
    >>> matcher.answer(a, b, "same")  # doctest: +SKIP
    >>> left, right, probabilities = matcher.get_matches()  # doctest: +SKIP
    """

    def __init__(
        self,
        records: Any,
        other: Any = None,
        *,
        columns: Iterable[str] | None = None,
        ignore: Iterable[str] = (),
        column_map: ColumnMap | None = None,
        one_to_one: bool | None = None,
        reading: dict[str, Any] | None = None,
    ) -> None:
        tables = _copy_tables(records, other)
        fields = infer_fields(tables, columns, ignore, column_map or ())
        events = [TaskEvent(SCHEMA.name), _create_one_to_one_event(one_to_one, len(tables))]
        dataset = MatchingDataset.from_tables(tables, fields, reading or {})
        self._attach_store(AnswerStore(SCHEMA, dataset, events))

    def _attach_store(self, store: AnswerStore[MatchingDataset]) -> None:
        self._store = store
        self._result: MatchResult | None = None

    @classmethod
    def create(cls, path: PathLike, records: Any, other: Any = None, **options: Any) -> Self:
        """Start a matcher that is kept in the new file `path`, with `Matcher`'s options."""
        reject_existing_path(path)
        matcher = cls(records, other, **options)
        matcher._store.create_file(path)
        return matcher

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """Resume the matcher in the `.lesson` file `path`."""
        matcher = cls.__new__(cls)
        matcher._attach_store(AnswerStore.open(SCHEMA, path))
        return matcher

    def __len__(self) -> int:
        return sum(map(len, self.tables))

    def __repr__(self) -> str:
        sizes = " and ".join(f"{len(table):,}" for table in self.tables)
        location = f", in {str(self.path)!r}" if self.path else ""
        return (
            f"<Matcher of {sizes} records, {format_count(len(self.answers), 'answer')}{location}>"
        )

    # Changes

    def answer(self, a: int, b: int, verdict: str) -> Answer:
        """Store a verdict on a pair of records.

        Parameters
        ----------
        a, b : int
            Row indices. With two tables, `a` is a row of the first and `b` a row of the second.
        verdict : {"same", "different", "unsure"}

        Returns
        -------
        Answer
        """
        with self._store.lock:
            offset = self._store.dataset.second_offset
            rows = self._validate_table_row(a, 0), self._validate_table_row(b, -1) + offset
            if rows[0] == rows[1]:
                raise InputError(f"an answer needs two rows, but both are row {a}")
            description = f'answer "{validate_verdict(verdict)}" for rows {a} and {b}'
            link = (*rows, validate_verdict(verdict))
            self._record_edit(lambda _: AnswerEvent([link], [], description if offset else ""))
            history = self._store.history
            return Answer(int(a), int(b), link[2], history.next_id - 1, history.revision)

    def split_record(self, row: int, table: int = 0) -> None:
        """State, as one step, that a record differs from all the others of its entity.

        Parameters
        ----------
        row : int
        table : {0, 1}
            The table that `row` is in.
        """
        with self._store.lock:
            if not is_integer(table) or not 0 <= table < len(self.tables):
                raise InputError(
                    f"table must be below {len(self.tables)} and not negative, not {table!r}"
                )
            index = self._validate_table_row(row, table) + table * self._store.dataset.second_offset
            self._record_edit(
                lambda _: AnswerEvent(*plan_split(self.result, index), f"split of row {row}")
            )

    def join_entities(self, first_id: int, second_id: int) -> None:
        """State, as one step, that two entities are one, withdrawing answers to the contrary."""
        if first_id == second_id:
            raise InputError(f"a join needs two entities, but both are entity {first_id}")
        self._join_records([first_id, second_id], f"join of entities {first_id} and {second_id}")

    def confirm_entity(self, entity_id: int) -> None:
        """State, as one step, that all the records of an entity are the same."""
        self._join_records([entity_id], f"confirmation of entity {entity_id}")

    def _join_records(self, entity_ids: list[int], description: str) -> None:
        self._record_edit(lambda _: AnswerEvent(*plan_join(self.result, entity_ids), description))

    def update_rows(
        self, records: Any, other: Any = None, *, reading: dict[str, Any] | None = None
    ) -> RowChanges:
        """Move to a sorted, edited, extended or shortened edition of the tables.

        Answers and entity ids stay with their records, which are recognised by content.

        Parameters
        ----------
        records, other : table-like
            As many tables as the matcher has.
        reading : dict, optional
            Replaces the JSON that is kept with the lesson.

        Returns
        -------
        RowChanges
        """
        tables, changes = _copy_tables(records, other), RowChanges()
        if len(tables) != len(self.tables):
            raise InputError(
                f"this lesson matches {format_count(len(self.tables), 'table')}, not {len(tables)}"
            )

        def create_change(history: History) -> tuple[MatchingDataset, Sequence[Event]]:
            nonlocal changes
            old = self._store.dataset
            new, new_indices, changes = update_tables(old, tables, history.get_answered_rows())
            if not changes and reading in (None, old.reading):
                return old, []
            if changes.removed:
                new = inherit_entity_ids(new, new_indices, self.result.entity_ids)
            new = replace(new, reading=old.reading if reading is None else reading)
            return new, [history.create_rows_event(new_indices)]

        self._store.record_events(create_change)
        return changes

    def select_columns(
        self,
        columns: Iterable[str] | None = None,
        ignore: Iterable[str] = (),
        column_map: ColumnMap | None = None,
    ) -> None:
        """Choose the compared columns again, as for `Matcher`, and keep the answers."""

        def create_change(history: History) -> tuple[MatchingDataset, Sequence[Event]]:
            old = self._store.dataset
            fields = tuple(infer_fields(old.current_tables, columns, ignore, column_map or ()))
            if fields == old.fields:
                return old, []
            return replace(old, fields=fields), [history.create_rows_event(np.arange(len(old)))]

        self._store.record_events(create_change)

    @property
    def one_to_one(self) -> bool | None:
        """Whether links are forced to be one-to-one or not to be; None if that is learned."""
        events = self._store.history.get_events(OneToOneEvent)
        return events[-1].value if events else None

    @one_to_one.setter
    def one_to_one(self, value: bool | None) -> None:
        event = _create_one_to_one_event(value, len(self.tables))
        self._record_edit(lambda _: None if self.one_to_one == value else event)

    def _validate_table_row(self, row: int, side: int) -> int:
        tables = self._store.dataset.tables
        if not is_integer(row):
            raise InputTypeError(f"a row is given by its number, not by {row!r}")
        if not 0 <= row < len(tables[side]):
            location = f" in the {TABLE_NOUNS[side]}" if len(tables) == 2 else ""
            last_row = len(tables[side]) - 1
            raise UnknownIdError(f"there is no row {row}{location}; the rows are 0 to {last_row}")
        return int(row)

    # Contents

    @property
    def tables(self) -> tuple[Table, ...]:
        """The one or two tables."""
        return self._store.dataset.current_tables

    @property
    def fields(self) -> tuple[FieldSpec, ...]:
        """What is compared: each field's `name`, `type` and `columns` in each table."""
        return self._store.dataset.fields

    @property
    def reading(self) -> dict[str, Any]:
        return dict(self._store.dataset.reading)

    @property
    def answers(self) -> list[Answer]:
        """Every answer, oldest first, with rows numbered as for `answer`.

        A row number beyond its table is a record that `update_rows` removed.
        """
        with self._store.lock:
            return self._renumber_answers(self._store.history.get_answers())

    def _renumber_answers(self, answers: Iterable[Answer]) -> list[Answer]:
        offset = self._store.dataset.second_offset
        return [replace(answer, b=answer.b - offset) for answer in answers]

    # Results

    @property
    def result(self) -> MatchResult:
        """What has been learned, fixed at this revision."""
        with self._store.lock:
            dataset, history, previous = self._store.dataset, self._store.history, self._result
            if previous is None or previous.revision != history.revision:
                model = previous.fit.model if previous and previous.dataset is dataset else None
                if model is None or model.one_to_one != self.one_to_one:
                    model = LinkageModel(dataset.records, dataset.is_retired, self.one_to_one)
                fit = model.fit_answers(history.get_answers())
                previous = self._result = MatchResult(dataset, fit, history.revision)
            return previous

    def question(self) -> tuple[int, int] | None:
        """Return the pair most worth asking about, numbered as for `answer`, or None."""
        result = self.result
        pair = result.fit.question
        return pair and (pair[0], pair[1] - result.dataset.second_offset)

    def get_matches(self) -> MatchedPairs:
        """Return the matched pairs.

        Returns
        -------
        left, right : ndarray of int
            With one table, each pair within an entity, with `left` < `right`. With two, the pairs
            across them, each row numbered in its own table.
        probabilities : ndarray of float
        """
        return self.result.list_matches()

    def get_entity_ids(self) -> np.ndarray:
        """Return each record's entity id, the first table's records followed by the second's.

        An id stays with its entity through `update_rows`. Ids are not consecutive.
        """
        result = self.result
        return result.entity_ids[~result.dataset.is_retired]

    def get_confidences(self) -> np.ndarray:
        """Return the probability that each record is in the right entity, ordered like the ids."""
        result = self.result
        return result.fit.entities.confidences[~result.dataset.is_retired]

    def match_records(self, new_rows: Any) -> RecordMatches:
        """Match new records against the known entities, which do not change.

        Parameters
        ----------
        new_rows : table-like
            With two tables, rows with the columns of one are matched against the other. If both
            have the same columns, they are matched against the first.

        Returns
        -------
        entity_ids : ndarray of int
            -1 for a record of no known entity.
        probabilities : ndarray of float
            The probability that each id, -1 included, is right.
        """
        return self.result.match_records(as_table(new_rows))

    def estimate_quality(self) -> Quality:
        """Return the expected pairwise precision and recall, with 95% intervals."""
        return self.result.fit.quality

    @property
    def conflicts(self) -> list[list[Answer]]:
        """Each set of answers that cannot all be true."""
        fit = self.result.fit
        by_id = {answer.id: answer for answer in self._renumber_answers(fit.answers)}
        return [[by_id[key] for key in ids] for ids in fit.resolution.find_conflicts()]


def _copy_tables(records: Any, other: Any) -> list[Table]:
    tables = [copy_table(records)] if other is None else [copy_table(records), copy_table(other)]
    validate_tables(tables)
    return tables


def _create_one_to_one_event(value: bool | None, table_count: int) -> OneToOneEvent:
    if value is not None and not isinstance(value, bool | np.bool_):
        raise InputTypeError(f"one_to_one must be True, False or None, not {value!r}")
    if value and table_count == 1:
        raise InputError("one-to-one links need two tables, but there is only one")
    return OneToOneEvent(None if value is None else bool(value))
