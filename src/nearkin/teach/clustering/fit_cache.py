"""What follows from one `FitInputs`: the fit, each row's group, the map and the record."""

import threading
from collections import deque
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from nearkin.features.embedding import Embedding
from nearkin.teach.answers.constraints import get_group_node
from nearkin.teach.caching import single_threaded_property
from nearkin.teach.clustering.base import Fit, Learner, iter_unused_ids
from nearkin.teach.clustering.events import GroupLayout
from nearkin.teach.clustering.mds import MapAxes, Projection, compute_axes
from nearkin.teach.clustering.settings import FitInputs, Seeding

BATCH_SIZE = 8192  # Rows labelled or projected at a time.
RECENT_STATE_COUNT = 10  # States kept alive, so that undoing needs no learning.
MIN_MAP_AXES, MAX_MAP_AXES = 3, 8  # Within these limits, the map has an axis for each group.

# Answers in conflict are rated by the fit at a checkpoint of at most this many answers. Later ones
# would rate them little better, and would each have to be fitted before the first question.
MAX_REFERENCE_ANSWERS = 96


@dataclass(frozen=True)
class Grouping:
    labels: np.ndarray
    confidence: np.ndarray

    def __post_init__(self) -> None:
        self.labels.flags.writeable = self.confidence.flags.writeable = False


class Regrouping(NamedTuple):
    """A merge or split that follows `parent`. It moves no row but those of `source_groups`."""

    parent: FitState
    source_groups: tuple[int, ...]
    target_group: int
    is_split: bool


class FitCache:
    """Returns the same `FitState` for the same inputs, for as long as anything refers to it."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self._states: WeakValueDictionary[tuple, FitState] = WeakValueDictionary()
        self._recent_states: deque[FitState] = deque(maxlen=RECENT_STATE_COUNT)
        self._lock = threading.Lock()

    def get_state(self, inputs: FitInputs, regrouping: Regrouping | None = None) -> FitState:
        with self._lock:
            self._recent_states.append(state := self._find_state(inputs, regrouping))
            return state

    def _find_state(self, inputs: FitInputs, regrouping: Regrouping | None = None) -> FitState:
        state = self._states.get((inputs, regrouping))
        if state is None:
            checkpoint = None
            if answer_count := len(inputs.links) - inputs.initial_link_count:
                link_count = inputs.initial_link_count + _get_checkpoint_before(answer_count)
                checkpoint = self._find_state(inputs.get_prefix(link_count))
            state = FitState(self.learner, inputs, checkpoint, regrouping)
            self._states[inputs, regrouping] = state
        return state


def _get_checkpoint_before(answer_count: int) -> int:
    """Return the last of 0, 1, 2, 3, 4, 6, 8, 12, 16, 24, … that is below `answer_count`."""
    low_bit_count = max((answer_count - 1).bit_length() - 2, 0)
    return (answer_count - 1) >> low_bit_count << low_bit_count


class FitState:
    """Computes each value when it is first read.

    The map's orientation and the record need an earlier state. They use `checkpoint`, and not
    whichever state was read last, so that they too are a function of the answers alone.
    """

    def __init__(
        self,
        learner: Learner,
        inputs: FitInputs,
        checkpoint: FitState | None = None,
        regrouping: Regrouping | None = None,
    ) -> None:
        self.learner = learner
        self.sample = learner.sample
        self.inputs = inputs
        self.checkpoint = checkpoint
        self.regrouping = regrouping
        #: Whether `grouping` and `embedding` come from a file, and perhaps from another learner.
        self.is_restored = False
        self._stored_directions: np.ndarray | None = None
        self.has_grouping = self.has_axes = False

    def with_layout(self, layout: GroupLayout, learner: Learner | None = None) -> FitState:
        """Return an uncached state for the same answers, followed by `layout`."""
        seeding = Seeding(-1, len(self.inputs.links), layout)
        return FitState(learner or self.learner, replace(self.inputs, seeding=seeding))

    def restore_result(
        self, grouping: Grouping, embedding: Embedding, directions: np.ndarray | None
    ) -> None:
        """Show a stored result. With the map's `directions`, no checkpoint has to be fitted."""
        self.grouping, self.embedding = grouping, embedding
        self.is_restored, self._stored_directions = True, directions

    @single_threaded_property
    def fit(self) -> Fit:
        reference, max_link_count = (
            self.checkpoint,
            self.inputs.initial_link_count + MAX_REFERENCE_ANSWERS,
        )
        while reference and len(reference.inputs.links) > max_link_count:
            reference = reference.checkpoint
        return self.learner.fit_answers(self.inputs, (lambda: reference.fit) if reference else None)

    @single_threaded_property
    def embedding(self) -> Embedding:
        return self.fit.learn_embedding()

    @single_threaded_property
    def grouping(self) -> Grouping:
        """Every row's likeliest group, subject to the constraints that hold."""
        grouping = self._predict_grouping()
        if self.regrouping:
            grouping = self._apply_regrouping(self.regrouping, grouping)
        self.has_grouping = True
        return grouping

    def _predict_grouping(self) -> Grouping:
        fit, sample = self.fit, self.sample
        columns = np.empty(len(sample.features), np.int64)
        confidence = np.empty(len(sample.features))
        for start in range(0, len(sample.distinct_rows), BATCH_SIZE):
            rows = sample.distinct_rows[start : start + BATCH_SIZE]
            probabilities = fit.predict_rows(rows)
            columns[rows], confidence[rows] = probabilities.argmax(1), probabilities.max(1)

        constrained, constrained_columns = fit.constrained_rows
        columns[constrained] = constrained_columns
        for start in range(0, len(constrained), BATCH_SIZE):
            rows = constrained[start : start + BATCH_SIZE]
            is_chosen = columns[rows, None] == np.arange(len(fit.group_ids))
            confidence[rows] = (fit.predict_rows(rows) * is_chosen).sum(axis=1)
        self._fill_empty_groups(columns, confidence)

        source_rows = sample.first_equal_row.copy()
        source_rows[constrained] = constrained
        columns, confidence = columns[source_rows], confidence[source_rows]
        confidence = fit.calibrate_confidence(confidence.clip(0, 1))
        for root, members in fit.resolution.graph.members.items():
            if root < 0:
                confidence[members] = 1
        unused_ids = iter_unused_ids(fit.get_current_seeds(), fit.fixed_ids)
        extra_ids = [next(unused_ids) for _ in range(len(fit.group_ids), columns.max() + 1)]
        return Grouping(np.array(fit.group_ids + extra_ids)[columns], confidence)

    def _fill_empty_groups(self, columns: np.ndarray, confidence: np.ndarray) -> None:
        """Move the least confident components into any requested groups that have no row."""
        graph, requested = self.fit.resolution.graph, self.inputs.cluster_count or 0
        free_rows = np.setdiff1d(self.sample.rows, list(graph.root))
        roots = np.array([root for root in graph.members if root >= 0], np.int64)
        movable = np.concatenate([free_rows, roots])
        sizes = np.bincount(columns[movable], minlength=max(requested, len(self.fit.group_ids)))
        for column, group_id in enumerate(self.fit.group_ids):
            sizes[column] += bool(graph.members.get(get_group_node(group_id)))
        for column in np.flatnonzero(sizes == 0).tolist():
            candidates = movable[sizes[columns[movable]] > 1]
            if np.count_nonzero(sizes) >= requested or not len(candidates):
                return
            root = int(candidates[confidence[candidates].argmin()])
            sizes[[columns[root], column]] += (-1, 1)
            rows = graph.members.get(root, [root])
            columns[rows], confidence[rows] = column, 1 - confidence[root]

    def _apply_regrouping(self, regrouping: Regrouping, predicted: Grouping) -> Grouping:
        previous, target = regrouping.parent.grouping, regrouping.target_group
        labels = previous.labels.copy()
        rows = np.flatnonzero(np.isin(labels, regrouping.source_groups))
        if regrouping.is_split:
            rows = rows[self._is_in_split_target(rows, regrouping, predicted)]
        labels[rows] = target
        is_agreed = labels == predicted.labels
        return Grouping(labels, np.where(is_agreed, predicted.confidence, 1 - predicted.confidence))

    def _is_in_split_target(
        self, rows: np.ndarray, regrouping: Regrouping, predicted: Grouping
    ) -> np.ndarray:
        fit, halves = self.fit, (*regrouping.source_groups, regrouping.target_group)
        is_moved = predicted.labels[rows] == regrouping.target_group
        # A free row that the new fit gives to a third group goes to the likelier half.
        is_open = ~np.isin(predicted.labels[rows], halves) & ~np.isin(
            self.sample.first_equal_row[rows],
            self.sample.first_equal_row[fit.constrained_rows.rows],
        )
        if set(halves) <= set(fit.group_ids):
            probabilities = fit.predict_rows(rows[is_open])
            source, target = (probabilities[:, fit.group_ids.index(each)] for each in halves)
            is_moved[is_open] = target > source
        return is_moved

    @single_threaded_property
    def axes(self) -> MapAxes:
        sample, stored = self.sample, self._stored_directions
        embedded = self.embedding(sample.features[sample.drawn_rows], exact=False)
        copy_counts = sample.copy_counts[: len(embedded)]
        if stored is not None:
            axes = compute_axes(embedded, copy_counts, stored.shape[1], None)
            axes = axes.flip_axes((axes.directions * stored).sum(axis=0))
        else:
            count = int(np.clip(len(self.fit.group_ids), MIN_MAP_AXES, MAX_MAP_AXES))
            previous = self.checkpoint.axes if self.checkpoint else None
            axes = compute_axes(embedded, copy_counts, count, previous)
        self.has_axes = True
        return axes

    def project_features(self, features: np.ndarray) -> np.ndarray:
        coordinates = np.empty((len(features), len(self.axes.shares)))
        for start in range(0, len(features), BATCH_SIZE):
            batch = slice(start, start + BATCH_SIZE)
            coordinates[batch] = self.axes.project_rows(
                self.embedding(features[batch], exact=False)
            )
        return coordinates

    @single_threaded_property
    def projection(self) -> Projection:
        sample = self.sample
        if len(sample.drawn_rows) == len(sample.distinct_rows):
            coordinates = self.axes.coordinates[sample.distinct_index]
        else:
            coordinates = self.project_features(sample.features)
        coordinates.flags.writeable = False
        return Projection(coordinates, self.axes.shares)

    @single_threaded_property
    def record(self) -> np.ndarray:
        """For each link, the probability that a checkpoint gave its verdict, or NaN."""
        record = np.full(len(self.inputs.links), np.nan)
        if self.checkpoint:
            start, constraints = len(self.checkpoint.inputs.links), self.fit.constraints
            record[:start] = self.checkpoint.record
            is_new = (constraints.record_ids >= start) & (constraints.b >= 0)
            if is_new.any():
                predict_rows = self.checkpoint.fit.predict_rows
                same = np.vecdot(
                    *(predict_rows(rows[is_new]) for rows in (constraints.a, constraints.b))
                )
                same = np.where(constraints.is_must_link[is_new], same, 1 - same)
                record[constraints.record_ids[is_new]] = same.clip(0, 1)
        return record

    @single_threaded_property
    def sample_labels(self) -> np.ndarray:
        """The likeliest group of each sampled row, which is quick for any number of rows."""
        return np.array(self.fit.group_ids)[self.fit.predict_rows(self.sample.rows).argmax(axis=1)]
