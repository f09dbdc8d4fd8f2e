"""`Lesson`: learn a grouping and a distance from answers about rows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from nearkin.errors import InputError, InputTypeError
from nearkin.features.distance import Distance
from nearkin.features.model_selection import ModelOption
from nearkin.features.recipe import Recipe, to_name_list
from nearkin.formatting import format_count, format_names
from nearkin.storage.paths import PathLike
from nearkin.tables.table import Table
from nearkin.teach.answers.database import reject_existing_path
from nearkin.teach.answers.events import AnswerEvent, Event, TaskEvent
from nearkin.teach.answers.history import History
from nearkin.teach.answers.records import Assignment, Record
from nearkin.teach.answers.store import AnswerStore
from nearkin.teach.base import BaseLesson
from nearkin.teach.clustering import edits
from nearkin.teach.clustering.events import GroupLayout, RegroupEvent, ReseedEvent, StartEvent
from nearkin.teach.clustering.layouts import create_layout, create_updated_layout
from nearkin.teach.clustering.mds import Projection
from nearkin.teach.clustering.result import Group, Outcome
from nearkin.teach.clustering.sample import TrainingSample
from nearkin.teach.clustering.task import SCHEMA, ClusteringTask
from nearkin.teach.dataset import Dataset, copy_table, validate_cluster_count
from nearkin.teach.labels import group_rows_by_label
from nearkin.teach.row_updates import RowChanges, update_dataset
from nearkin.validation import is_integer

# Of a group's name, in characters. Every rename is stored, and every view of the page carries it.
MAX_NAME_LENGTH = 1000


class Lesson(BaseLesson[Dataset]):
    """A grouping of rows, and a distance between them, learned from answers.

    Changes are stored at once; learning waits for the first read after them.

    Parameters
    ----------
    rows : array, list of str, dict of columns, data frame or Table
    clusters : int, optional
        The number of groups. By default it is inferred from the answers.
    method : {"guided", "lego"}
    labels : str, sequence or dict, optional
        Known groups: a column's name, one label for each row, or a dict by row index.
    columns, ignore : list of str, optional
        The columns to use, or to exclude.
    model : str or dict
        A pretrained model for texts or images: "auto" (one for English prose and for photographs,
        where its extra is installed), "none", a Hugging Face name, a directory, or one by column.
    weights : dict, optional
        How much each column counts before any answer. The default is 1.
    recipe : Recipe, optional
        A fitted recipe, in place of `columns`, `ignore`, `model` and `weights`.
    reading : dict, optional
        JSON values that are stored with the lesson.
    seed : int
        Selects the training sample and the initial groups.
    """

    def __init__(
        self,
        rows: Any,
        clusters: int | None = None,
        *,
        method: str = "guided",
        labels: Any = None,
        columns: Iterable[str] | None = None,
        ignore: Iterable[str] = (),
        model: ModelOption = "auto",
        weights: Mapping[str, float] | None = None,
        recipe: Recipe | None = None,
        reading: dict[str, Any] | None = None,
        seed: int = 0,
    ) -> None:
        table = copy_table(rows)
        groups = {} if labels is None else group_rows_by_label(labels, table)
        start = StartEvent(
            list(enumerate(groups.values())),
            layout=GroupLayout(
                validate_cluster_count(clusters), fixed_ids=list(range(len(groups)))
            ),
            names=list(enumerate(groups)),
        )
        label_columns = [table.resolve_name(labels)] if isinstance(labels, str) else []
        if recipe is None:
            ignore = [*to_name_list(ignore), *label_columns]
            recipe = Recipe.fit(table, columns, ignore, model, weights=weights)
        elif weights is not None:
            raise InputError("weights cannot change a fitted recipe; pass them to Recipe.fit")
        if recipe.is_sparse:
            raise InputError("a lesson needs dense features; fit its recipe with sparse=False")
        recipe = recipe.drop_columns(name for name in label_columns if name in recipe.spans)
        dataset = Dataset(table, recipe, recipe.transform(table), method, seed, reading or {})
        self._store = AnswerStore(SCHEMA, dataset, [TaskEvent(SCHEMA.name), start])
        self._task = ClusteringTask(self._store)

    @classmethod
    def create(cls, path: PathLike, rows: Any, clusters: int | None = None, **options: Any) -> Self:
        """Start a lesson in the new file `path`. The other parameters are those of `Lesson`."""
        reject_existing_path(path)
        lesson = cls(rows, clusters, **options)
        lesson._store.create_file(path)
        return lesson

    @classmethod
    def open(cls, path: PathLike) -> Self:
        """Resume the lesson in the file `path`."""
        lesson = cls.__new__(cls)
        lesson._store = AnswerStore.open(SCHEMA, path)
        lesson._task = ClusteringTask(lesson._store)
        return lesson

    def close(self) -> None:
        """Store the latest groups and distance beside the answers, and release the file."""
        self._store.close(self._task.create_result_state)

    def __len__(self) -> int:
        return len(self.table)

    def __repr__(self) -> str:
        location = f", in {str(self.path)!r}" if self.path else ""
        answers = format_count(len(self._store.history.records), "answer")
        return f"<Lesson of {len(self):,} rows, clusters={self.clusters}, {answers}{location}>"

    # Edits

    def together(self, ids: Iterable[int]) -> None:
        """Answer that all the rows `ids` are the same, as one step."""
        with self._store.lock:
            rows = self._validate_rows(ids, "together")
            if len(rows) < 2:
                raise InputError(f"together needs at least 2 rows, but got {len(rows)}")
            self._record_edit(lambda _: AnswerEvent([(row, rows[0], "same") for row in rows[1:]]))

    def assign_group(
        self, rows: Iterable[int] | int, group: int | str, *, outcome: Outcome | None = None
    ) -> int:
        """Answer that `rows` belong to a group, in place of any earlier assignment of theirs.

        Parameters
        ----------
        rows : int or iterable of int
        group : int or str
            An id or a name. A new name claims the unnamed group that fits `rows` best. If every
            group has a name, it starts a further group and raises `clusters`.
        outcome : Outcome, optional
            An earlier outcome from which the id was read.

        Returns
        -------
        int
            The group's id.
        """
        group_ids = []

        def create_event(_: History) -> Event:
            indices = self._validate_rows([rows] if is_integer(rows) else rows, "assign_group")  # type: ignore[arg-type]
            if not indices:
                raise InputError("assign_group needs at least 1 row, but got none")
            target = _validate_name(group) if isinstance(group, str) else group
            if target == "":
                raise InputError("assign_group needs a group's id or name, but the name is empty")
            is_fixed = is_integer(target) and target in self._task.settings.layout.fixed_ids
            if not isinstance(target, str):  # A fixed id is valid without labelling every row.
                target = int(target) if is_fixed else self._find_group(target, outcome)
            event = edits.create_assign_event(self.outcome, indices, target)
            group_ids.append(event.group)
            return event

        self._record_edit(create_event)
        return group_ids[0]

    def merge_groups(self, groups: Iterable[int | str], *, outcome: Outcome | None = None) -> int:
        """Make one group of several, and lower `clusters` to match. No other row moves.

        The "different" answers between the groups are overruled.

        Parameters
        ----------
        groups : iterable of int or str
            Ids or names. The first named group, or else the first one, keeps its id and name.
        outcome : Outcome, optional
            An earlier outcome from which the ids were read.

        Returns
        -------
        int
            The merged group's id.
        """
        if isinstance(groups, str) or not isinstance(groups, Iterable):
            raise InputTypeError(f"merge_groups takes a list of groups, not {groups!r}")

        def create_event(_: History) -> RegroupEvent:
            group_ids = list(dict.fromkeys(self._find_group(group, outcome) for group in groups))
            if len(group_ids) < 2:
                raise InputError(f"merge_groups needs at least 2 groups, but got {len(group_ids)}")
            return edits.create_merge_event(self.outcome, group_ids)

        return self._record_regrouping(create_event)

    def split_group(self, group: int | str, *, outcome: Outcome | None = None) -> int:
        """Divide a group in two, and raise `clusters` to match. No other row moves.

        The larger half keeps the id and name. The "same" answers across the halves are overruled.

        Parameters
        ----------
        group : int or str
            An id or a name.
        outcome : Outcome, optional
            An earlier outcome from which the id was read.

        Returns
        -------
        int
            The new group's id.
        """
        return self._record_regrouping(
            lambda _: edits.create_split_event(self.outcome, self._find_group(group, outcome))
        )

    def rename(self, group: int | str, name: str, *, outcome: Outcome | None = None) -> None:
        """Name a group. No row moves.

        Parameters
        ----------
        group : int or str
            An id or the present name.
        name : str
            An empty name restores the default.
        outcome : Outcome, optional
            An earlier outcome from which the id was read.
        """
        name = _validate_name(name)
        self._record_edit(
            lambda _: edits.create_rename_event(
                self.outcome, self._find_group(group, outcome), name
            )
        )

    def drop(self, column: str) -> None:
        """Stop using a column."""
        self._set_column_used(column, False)

    def keep(self, column: str) -> None:
        """Use a dropped column again."""
        self._set_column_used(column, True)

    def _set_column_used(self, column: str, is_used: bool) -> None:
        def create_event(_: History) -> Event | None:
            if column not in self.recipe.spans:
                usable = format_names(list(self.recipe.spans))
                raise InputError(f"column {column!r} is not among those learned from: {usable}")
            dropped = set(self.dropped) - {column} if is_used else {*self.dropped, column}
            self.recipe.drop_columns(dropped)  # Raises if no column would remain.
            if dropped == set(self.dropped):
                return None
            return edits.create_column_event(self.outcome, column, is_used, tuple(sorted(dropped)))

        self._record_edit(create_event)

    def update_rows(self, rows: Any, reading: dict[str, Any] | None = None) -> RowChanges:
        """Replace the rows by a newer version. Answers follow their rows, matched by content.

        `reading`, if given, replaces the dict that is stored with the lesson.
        """
        table, changes = copy_table(rows), RowChanges()

        def create_change(history: History) -> tuple[Dataset, list[Event]]:
            nonlocal changes
            old = self._store.dataset
            is_forced = reading not in (None, old.reading)
            new, new_indices, changes = update_dataset(
                old, table, history.get_answered_rows(), is_forced
            )
            if new is old:
                return old, []
            new = replace(new, reading=old.reading if reading is None else reading)
            outcome, settings = self.outcome, self._task.settings
            learner = self._task.prepare_learner(new)
            layout = create_updated_layout(outcome, new_indices, learner)
            events = [
                history.create_rows_event(new_indices),
                ReseedEvent(settings.layouts[-1][0], layout=layout),
            ]
            upgrade = [edits.create_upgrade_event(outcome, False)] if settings.is_version1 else []
            return new, [*upgrade, *events]

        self._store.record_events(create_change)
        return changes

    @property
    def clusters(self) -> int | None:
        """The requested number of groups, or None to infer it."""
        return self._task.settings.layout.cluster_count

    @clusters.setter
    def clusters(self, count: int | None) -> None:
        count = validate_cluster_count(count)
        self._record_edit(
            lambda _: (
                None if self.clusters == count else edits.create_resize_event(self.outcome, count)
            )
        )

    def _find_group(self, group: int | str, shown: Outcome | None) -> int:
        return edits.translate_group_id(group, shown, self.outcome)

    def _record_regrouping(self, create_event: Callable[[History], RegroupEvent]) -> int:
        with self._store.lock:
            self._record_edit(create_event)
            return self._store.history.get_events(RegroupEvent)[-1].target_group

    def _record_edit(self, create_event: Callable[[History], Event | None]) -> None:
        def create_change(history: History) -> tuple[Dataset, list[Event]]:
            events = [event] if (event := create_event(history)) else []
            if events and self._task.is_version1:
                events.insert(0, edits.create_upgrade_event(self.outcome))
            return self._store.dataset, events

        self._store.record_events(create_change)

    # Stored state

    @property
    def table(self) -> Table:
        return self._store.dataset.table

    @property
    def recipe(self) -> Recipe:
        """The recipe for every column, `dropped` ones included."""
        return self._store.dataset.recipe

    @property
    def method(self) -> str:
        return self._store.dataset.method

    @property
    def reading(self) -> dict[str, Any]:
        return dict(self._store.dataset.reading)

    @property
    def retired(self) -> int:
        """The number of rows, at the end, that have left the source but have answers."""
        return self._store.dataset.retired_count

    @property
    def dropped(self) -> tuple[str, ...]:
        return self._task.settings.dropped_columns

    @property
    def assignments(self) -> list[Assignment]:
        """Every group assignment, oldest first. `withdraw` takes their ids too."""
        return list(self.outcome.assignments)

    # Learned state

    @property
    def outcome(self) -> Outcome:
        """The learned state, fixed at this revision, to read while further answers arrive."""
        return self._task.outcome

    def question(self) -> tuple[int, int] | None:
        """Return the pair most worth asking, or None when nothing is left to ask."""
        return self.outcome.question()

    def suggest_row(self) -> int | None:
        """Return the row whose group is most worth asking for, or None when every row has one."""
        return self.outcome.suggest_row()

    def get_members(self, group: int | str) -> np.ndarray:
        """Return the rows of a group, given by its id or name, the most typical first."""
        return self.outcome.get_members(group)

    def distance(self) -> Distance:
        """Return the taught distance, frozen, for `Index`. It takes rows in their raw form."""
        return self.outcome.distance()

    def refit_distance(self) -> Distance:
        """Return the taught distance in a form that contains none of the lesson's rows.

        That is `distance()` itself, except in a lesson from release 0.1.0, whose recipe or stored
        distance may contain rows. It is then learned again from the same answers.
        """
        outcome = self.outcome
        if not (distance := outcome.distance()).contains_training_rows:
            return distance
        recipe, learner = outcome.recipe, outcome.state.learner
        if recipe.contains_training_rows:
            recipe = recipe.refit(self.table)
            sample = TrainingSample(recipe.transform(self.table), learner.sample.seed, self.retired)
            learner = type(learner)(sample)
        return Distance(
            recipe, outcome.state.with_layout(create_layout(outcome), learner).embedding
        )

    def predict(self, rows: Any) -> np.ndarray:
        """Return the group of each new row."""
        return self.outcome.predict(rows)

    def map(self, axes: tuple[int, ...] = (0, 1)) -> np.ndarray:
        """Return each row's coordinates on these axes of the taught distance's classical MDS."""
        return self.outcome.map(axes)

    @property
    def labels(self) -> np.ndarray:
        """Each row's group. Ids stay with their groups, so they can have gaps."""
        return self.outcome.labels

    @property
    def confidence(self) -> np.ndarray:
        """The calibrated probability that each row is in the right group."""
        return self.outcome.confidence

    @property
    def groups(self) -> list[Group]:
        """The groups that have members, by increasing id."""
        return self.outcome.groups

    @property
    def projection(self) -> Projection:
        """Every axis of `map`, with its share of the variance."""
        return self.outcome.projection

    @property
    def conflicts(self) -> list[list[Record]]:
        """Each set of answers that cannot all be true."""
        return self.outcome.conflicts

    @property
    def importance(self) -> dict[Any, float]:
        """Each column's share of the taught distance between groups; an array's go by position."""
        return self.outcome.importance

    @property
    def changed(self) -> np.ndarray:
        """The rows that the latest edit moved to another group."""
        return self.outcome.changed

    @property
    def record(self) -> np.ndarray:
        """For each answer, the probability that earlier ones gave its verdict; NaN if unsure."""
        return self.outcome.record

    @property
    def settled(self) -> bool:
        """Whether recent answers have moved almost no rows, so that more would help little."""
        return self.outcome.settled

    @property
    def notes(self) -> list[str]:
        """Sentences on what may surprise, such as why there are fewer groups than asked for."""
        return self.outcome.notes


def _validate_name(name: str) -> str:
    if not isinstance(name, str) or len(name) > MAX_NAME_LENGTH:
        raise InputError(f"a group's name must be text of at most {MAX_NAME_LENGTH} characters")
    return str(name.strip())
