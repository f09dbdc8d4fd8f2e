"""The clustering task: its status, its questions, and the table of its handlers."""

import shlex
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, override

import numpy as np

from nearkin.tables.table import Table
from nearkin.teach import Lesson, Outcome
from nearkin.teach.answers.records import Record
from nearkin.teach.clustering.neighbor_map import MIN_ROW_COUNT
from nearkin.web.handlers import groups, search, view
from nearkin.web.map_worker import NeighborMapWorker
from nearkin.web.previews import RowPreviews
from nearkin.web.protocol import HandlerTable, Query, Reply
from nearkin.web.snapshot import Snapshot, SnapshotCache
from nearkin.web.task import AnswerHistory, PageTask

# Groups that the "which group?" card offers on number keys.
CANDIDATE_GROUP_COUNT = 5
# Candidates whose answer is fitted in advance. Each costs one fit per question.
PREFETCHED_GROUP_COUNT = 2


class PrefetchQuestions(Query, tag="prefetch_questions"):
    """Fit the likely answers to the displayed question, so that the next one is cached."""

    kind: Literal["pair", "group"] = "pair"


class ClusteringPageTask(PageTask[Lesson]):
    name = "clustering"

    def __init__(self, session: Lesson) -> None:
        super().__init__(session)
        self._reset_caches()

    @property
    @override
    def table(self) -> Table:
        return self.session.table

    @override
    def create_previews(self) -> RowPreviews:
        recipe = self.session.recipe
        return RowPreviews(self.table, recipe.roles, recipe.encoders, self.session.retired)

    @override
    def reload_rows(self) -> None:
        super().reload_rows()
        self._reset_caches()

    @override
    def describe_dataset(self) -> Reply:
        path, previews = self.session.path, self.previews
        return {
            "acceptsTextQueries": "text" in map(previews.roles.get, previews.used_columns),
            "encodingNotes": list(self.session.recipe.notes),
            "columnWeights": dict(self.session.recipe.weights),
            "hasNeighborMap": previews.row_count >= MIN_ROW_COUNT,
            "applyCommand": "lesson.predict(new_rows)"
            if path is None
            else f"nearkin export {shlex.quote(str(path))} --apply NEW.csv",
        }

    @override
    def get_status(self) -> Reply:
        outcome = self.session.outcome  # One revision, even if a notebook cell changes the lesson.
        pair, row = outcome.question(), outcome.suggest_row()
        row_question = None
        if row is not None:
            item = self.previews.get_items([row])[0]
            row_question = {"item": item, "groups": _rank_groups(outcome, row)}
        return {
            "revision": outcome.revision,
            "stepCount": len({record.step for record in _list_records(outcome)} - {0}),
            "question": pair and self.previews.get_items(pair),
            "rowQuestion": row_question,
            "unusedColumns": list(self.session.dropped),
            "groupCount": outcome.clusters,
            "groupNames": dict(outcome.group_names),
        }

    @override
    def get_history(self) -> AnswerHistory:
        outcome = self.session.outcome
        return AnswerHistory(_list_records(outcome), outcome.conflicts, outcome.overruled)

    @override
    def store_answer(self, a: int, b: int, verdict: str) -> None:
        self.session.answer(a, b, verdict)

    @override
    def create_export_table(
        self, view: int | None, rows: Table | None = None, form: str | None = None
    ) -> Table:
        from nearkin.files.export import build_lesson_table

        outcome, current = self._snapshots.get_snapshot(view).outcome, self.session.outcome
        table = build_lesson_table(self.session, rows, outcome)
        if outcome.revision == current.revision:
            return table
        # The page displays current names even on the groups of an earlier revision.
        labels = table.get_numbers("group").astype(int).tolist()
        names = [current.group_names.get(label) or f"Group {label}" for label in labels]
        return table.with_columns({**table.columns, "group_name": names})

    @override
    def get_handlers(self) -> HandlerTable:
        return {
            PrefetchQuestions: self._prefetch_questions,
            view.GetView: self._get_view,
            view.GetNeighborMap: self._get_neighbor_map,
            view.GetMembers: self._bind_snapshot(view.get_members),
            view.GetColumnShares: self._bind_snapshot(view.get_column_shares),
            search.SearchNeighbors: self._bind_snapshot(search.search_neighbors),
            search.SearchDuplicates: self._bind_snapshot(search.search_duplicates),
            search.GetDistance: self._bind_snapshot(search.get_distance),
            groups.AssignGroup: self._bind_outcome(groups.assign_group),
            groups.RenameGroup: self._bind_outcome(groups.rename_group),
            groups.MergeGroups: self._bind_outcome(groups.merge_groups),
            groups.SplitGroup: self._bind_outcome(groups.split_group),
            groups.LinkRows: partial(groups.link_rows, self.session),
            groups.SetGroupCount: partial(groups.set_group_count, self.session),
            groups.SetColumnUsed: partial(groups.set_column_used, self.session),
        }

    def _reset_caches(self) -> None:
        self._snapshots = SnapshotCache(self.session, self.previews)
        self._map_worker = NeighborMapWorker()

    def _bind_snapshot(self, handler: Callable[[Snapshot, Any], Reply]) -> Callable[[Any], Reply]:
        """Pass `handler` the snapshot of the message's `view`."""
        return lambda message: handler(self._snapshots.get_snapshot(message.view), message)

    def _bind_outcome(
        self, handler: Callable[[Lesson, Outcome | None, Any], Reply | None]
    ) -> Callable[[Any], Reply | None]:
        """Pass `handler` the lesson, and the outcome of the message's `view` if it is cached."""

        def call_handler(message: Any) -> Reply | None:
            snapshot = self._snapshots.find_snapshot(message.view)
            return handler(self.session, snapshot.outcome if snapshot else None, message)

        return call_handler

    def _get_view(self, message: view.GetView) -> Reply:
        previous = self._snapshots.find_snapshot(message.previous_view)
        return view.create_view(self._snapshots.get_snapshot(), previous)

    def _get_neighbor_map(self, message: view.GetNeighborMap) -> Reply:
        snapshot = self._snapshots.get_snapshot(message.view)
        return self._map_worker.poll_map(snapshot, message.known_version, message.may_start)

    def _prefetch_questions(self, message: PrefetchQuestions) -> None:
        outcome = self.session.outcome
        fits = []
        if message.kind == "pair" and (pair := outcome.question()):
            fits = [partial(outcome.precompute_answer, *pair, v) for v in ("same", "different")]
        elif message.kind == "group" and (row := outcome.suggest_row()) is not None:
            likeliest = _rank_groups(outcome, row)[:PREFETCHED_GROUP_COUNT]
            fits = [partial(outcome.precompute_assignment, row, group) for group in likeliest]
        for run_fit in fits:
            if self.session.revision == outcome.revision:
                run_fit()


def _list_records(outcome: Outcome) -> list[Record]:
    return [*outcome.answers, *outcome.assignments]


def _rank_groups(outcome: Outcome, row: int) -> list[int]:
    """Return the ids of the likeliest groups of `row`, by decreasing probability."""
    ids, probabilities = outcome.predict_group_probabilities([row])
    order = np.argsort(-probabilities[0], kind="stable")[:CANDIDATE_GROUP_COUNT]
    return np.asarray(ids)[order].tolist()
