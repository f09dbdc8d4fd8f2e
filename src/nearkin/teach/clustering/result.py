"""A lesson at one revision, as its user reads it. It is immutable, so any thread may read it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearkin.errors import InputError, UnknownIdError
from nearkin.features.distance import Distance
from nearkin.features.embedding import Embedding
from nearkin.runtime.threads import limit_blas_threads
from nearkin.teach.answers.constraints import get_group_node
from nearkin.teach.answers.history import HistorySnapshot
from nearkin.teach.answers.records import Answer, Assignment, Link, Record
from nearkin.teach.caching import locked_cached_property, single_threaded_property
from nearkin.teach.clustering.base import Fit
from nearkin.teach.clustering.events import GroupLayout, RenameEvent
from nearkin.teach.clustering.fit_cache import BATCH_SIZE
from nearkin.teach.clustering.mds import Projection
from nearkin.teach.clustering.notes import list_notes
from nearkin.teach.clustering.sample import center_rows
from nearkin.teach.clustering.settings import Settings
from nearkin.teach.clustering.state_resolver import StateResolver
from nearkin.teach.dataset import validate_features
from nearkin.validation import is_integer

TYPICAL_COUNT = 6  # Members in `Group.typical`.
MAX_CENTROID_ROWS = 500  # Members whose mean typicality is measured from.
RANKING_BATCH_SIZE = 512  # Members measured at a time, so that they stay in cache.

# A lesson is settled when at least this many answers have moved under this share of the rows.
SETTLED_ANSWER_COUNT = 15
SETTLED_SHARE = 0.01


@dataclass(frozen=True)
class Group:
    """One group at one revision. Retired rows are not among its members.

    Attributes
    ----------
    id : int
    name : str
        The user's name, or else "Group" and the id.
    size : int
    typical : tuple of int
        The first rows of `get_members`.
    is_named : bool
    description : str
        The words, values or columns that distinguish the group; empty for arrays and pictures.
    """

    id: int
    name: str
    size: int
    typical: tuple[int, ...]
    is_named: bool = False
    description: str = ""


class Outcome:
    """Each value is computed when it is first read. `Lesson` documents those that it shares."""

    def __init__(
        self, resolver: StateResolver, snapshot: HistorySnapshot, settings: Settings, revision: int
    ) -> None:
        self.resolver, self.snapshot, self.settings = resolver, snapshot, settings
        self.revision = revision
        self.clusters = settings.layout.cluster_count
        self._feature_set = resolver.get_feature_set(settings.dropped_columns)
        self.recipe = self._feature_set.recipe
        self.state = resolver.get_state(snapshot)
        self._members: dict[int, np.ndarray] = {}

    # Answers and questions

    @locked_cached_property
    def answers(self) -> tuple[Answer, ...]:
        return tuple(each for each in self.snapshot.records if isinstance(each, Answer))

    @locked_cached_property
    def assignments(self) -> tuple[Assignment, ...]:
        return tuple(each for each in self.snapshot.records if isinstance(each, Assignment))

    @property
    def input_key(self) -> Hashable:
        """Equal for two outcomes of one lesson only if their groups and distance are equal."""
        version, dropped = self.resolver.dataset_version, self.settings.dropped_columns
        return version, dropped, self.state.inputs, bool(self.state.regrouping)

    def question(self) -> tuple[int, int] | None:
        return self.state.fit.next_pair

    def suggest_row(self) -> int | None:
        if not any(isinstance(step.event, RenameEvent) for step in self.snapshot.steps[-1:]):
            return self.state.fit.next_row
        # Unlike `state`, this fit knows which groups the latest renames have fixed.
        inputs = self.settings.create_fit_inputs(self.snapshot.records)
        return self._feature_set.fit_cache.get_state(inputs).fit.next_row

    def precompute_answer(self, a: int, b: int, verdict: str) -> None:
        """Learn now what an answer would lead to, so that its next question is immediate."""
        _ = self._get_fit_after((a, b, verdict)).next_pair

    def precompute_assignment(self, row: int, group_id: int) -> None:
        """Like `precompute_answer`, for assigning an unassigned row to a named group."""
        if group_id in self.settings.layout.fixed_ids:
            _ = self._get_fit_after((row, get_group_node(group_id), "same")).next_row

    def _get_fit_after(self, link: Link) -> Fit:
        inputs = self.settings.create_fit_inputs(self.snapshot.records)
        return self._feature_set.fit_cache.get_state(
            replace(inputs, links=(*inputs.links, link))
        ).fit

    @locked_cached_property
    def conflicts(self) -> list[list[Record]]:
        records = self.snapshot.records
        return [[records[i] for i in each] for each in self.state.fit.resolution.find_conflicts()]

    @property
    def overruled(self) -> list[int]:
        """The ids of the answers that a newer answer, a merge or a split contradicts."""
        records = self.snapshot.records
        ids = [records[index].id for index in self.state.fit.resolution.overruled_ids]
        return ids + [record.id for record in records if self.settings.is_overruled(record)]

    @property
    def record(self) -> np.ndarray:
        is_pair = [isinstance(record, Answer) for record in self.snapshot.records]
        return self.state.record[np.array(is_pair, bool)]

    @single_threaded_property
    def settled(self) -> bool:
        if self.question() is None:
            return True
        decided_counts = np.cumsum([0] + [link[2] != "unsure" for link in self.state.inputs.links])
        earlier = self.state.checkpoint
        while earlier:
            if (
                decided_counts[-1] - decided_counts[len(earlier.inputs.links)]
                >= SETTLED_ANSWER_COUNT
            ):
                return bool(
                    np.mean(earlier.sample_labels != self.state.sample_labels) < SETTLED_SHARE
                )
            earlier = earlier.checkpoint
        return False

    @locked_cached_property
    def notes(self) -> list[str]:
        return list_notes(self.state.fit, len(self.group_sizes))

    # Groups

    @property
    def labels(self) -> np.ndarray:
        return self.state.grouping.labels

    @property
    def confidence(self) -> np.ndarray:
        return self.state.grouping.confidence

    @property
    def changed(self) -> np.ndarray:
        steps = self.snapshot.steps
        indices = (i for i in reversed(range(len(steps))) if steps[i].event.is_undoable)
        if (index := next(indices, None)) is None:
            return np.empty(0, np.int64)
        previous = self.resolver.get_state(self.snapshot.revert_step(index))
        return np.flatnonzero(self.labels != previous.grouping.labels)

    @locked_cached_property
    def group_names(self) -> dict[int, str]:
        """The user's name for each named group id."""
        names = {int(self.labels[row]): name for row, name in self.settings.row_names.items()}
        return {key: name for key, name in (names | self.settings.names).items() if name}

    @locked_cached_property
    def group_sizes(self) -> dict[int, int]:
        """The number of members of each group that has any, by increasing id."""
        ids, sizes = np.unique(self.labels[: self.state.sample.active_count], return_counts=True)
        return dict(zip(ids.tolist(), sizes.tolist(), strict=True))

    @locked_cached_property
    def groups(self) -> list[Group]:
        descriptions, names = (
            self._feature_set.describer.describe_groups(self.labels),
            self.group_names,
        )
        return [
            Group(
                group_id,
                names.get(group_id, f"Group {group_id}"),
                size,
                tuple(self.get_members(group_id)[:TYPICAL_COUNT].tolist()),
                group_id in names,
                descriptions.get(group_id, ""),
            )
            for group_id, size in self.group_sizes.items()
        ]

    def find_group(self, group: int | str) -> int:
        """Return the id of a group with members, given its id or its name."""
        if isinstance(group, str):
            named = (key for key, name in self.group_names.items() if name == group.strip())
            if (
                group_id := next((key for key in named if key in self.group_sizes), None)
            ) is not None:
                return group_id
        elif is_integer(group) and group in self.group_sizes:
            return int(group)
        ids = ", ".join(map(str, self.group_sizes))
        raise UnknownIdError(f"there is no group {group!r}; the groups are {ids}")

    def get_members(self, group: int | str) -> np.ndarray:
        group_id = self.find_group(group)
        if group_id not in self._members:
            self._members[group_id] = self._rank_members(group_id)
        return self._members[group_id]

    def _rank_members(self, group_id: int) -> np.ndarray:
        """Order by the distance from the group's mean, divided by the squared confidence."""
        sample = self.state.sample
        rows = np.flatnonzero(self.labels[: sample.active_count] == group_id)
        rows = rows[np.argsort(sample.distinct_index[rows], kind="stable")]  # Not the file's order.
        subset = sample.features[rows[:MAX_CENTROID_ROWS]]
        mean, _, scale = center_rows(subset)
        distances = np.empty(len(rows))
        with np.errstate(over="ignore"):
            for start in range(0, len(rows), RANKING_BATCH_SIZE):
                batch = slice(start, start + RANKING_BATCH_SIZE)
                offsets = sample.features[rows[batch]]
                offsets -= mean.astype(offsets.dtype)
                offsets /= offsets.dtype.type(scale)
                distances[batch] = np.einsum("ij,ij->i", offsets, offsets)
        scores = np.sqrt(distances) / (self.confidence[rows] ** 2 + 1e-9)
        ranked = rows[np.argsort(scores, kind="stable")]
        ranked.flags.writeable = False
        return ranked

    def predict_group_probabilities(
        self, rows: Sequence[int] | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return group ids, and the model's probability of each for some stored `rows`."""
        fit = self.state.fit
        with limit_blas_threads():
            return np.array(fit.group_ids), fit.predict_rows(np.asarray(rows, np.int64))

    def predict(self, rows: Any) -> np.ndarray:
        return self._classify_features(validate_features(self.recipe.transform(rows)))[0]

    def project_rows(self, rows: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return new rows' groups, the confidence in each, and their first two map coordinates."""
        features = validate_features(self.recipe.transform(rows))
        return *self._classify_features(features), self.state.project_features(features)[:, :2]

    def _classify_features(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        equal_rows = self.state.sample.find_equal_rows(features)
        labels, confidence = self.labels[equal_rows], self.confidence[equal_rows]
        new_rows = np.flatnonzero(equal_rows < 0)
        with limit_blas_threads():
            for start in range(0, len(new_rows), BATCH_SIZE):
                batch, fit = new_rows[start : start + BATCH_SIZE], self._prediction_fit
                group_ids = np.array(fit.group_ids)
                probabilities = fit.predict_features(features[batch]) * np.isin(
                    group_ids, self.labels
                )
                labels[batch] = group_ids[probabilities.argmax(axis=1)]
                confidence[batch] = fit.calibrate_confidence(probabilities.max(axis=1))
        return labels, confidence

    @single_threaded_property
    def _prediction_fit(self) -> Fit:
        """The fit whose ids are those of `labels`, which another learner may have stored."""
        if not (self.state.is_restored and self.settings.is_version1):
            return self.state.fit
        seed_rows = [
            (key, self.get_members(key)[:TYPICAL_COUNT].tolist()) for key in self.group_sizes
        ]
        return self.state.with_layout(GroupLayout(None, seed_rows, [], list(self.group_sizes))).fit

    # The distance and the map

    def distance(self) -> Distance:
        return Distance(self.recipe, self.state.embedding)

    @property
    def embedding(self) -> Embedding:
        """The map from `features` to the space in which the taught distance is Euclidean."""
        return self.state.embedding

    @property
    def features(self) -> np.ndarray:
        """The stored features of the columns in use."""
        return self.state.sample.features

    @property
    def embedded(self) -> np.ndarray:
        """`distance().embed(table)`, without encoding the rows again."""
        return self.state.embedding(self.features)

    @property
    def projection(self) -> Projection:
        return self.state.projection

    def map(self, axes: Sequence[int] | int = (0, 1)) -> np.ndarray:
        coordinates, selected = self.projection.coordinates, np.atleast_1d(axes)
        axis_count = coordinates.shape[1]
        if selected.dtype.kind not in "iu" or not np.isin(selected, range(axis_count)).all():
            raise InputError(f"the map has axes 0 to {axis_count - 1}, not {axes!r}")
        return coordinates[:, selected]

    @single_threaded_property
    def importance(self) -> dict[Any, float]:
        sample, embedding = self.state.sample, self.state.embedding
        rows, labels = sample.features[sample.rows], self.labels[sample.rows]
        ids, sizes = np.unique(labels, return_counts=True)
        means = np.array([(rows[labels == key] - embedding.centre).mean(axis=0) for key in ids])
        # The squared distance between the groups' means, split exactly into one term a feature.
        terms = sizes @ (means * (means @ embedding.matrix @ embedding.matrix.T))
        spans: dict[Any, Any] = self.recipe.spans
        if [self.recipe.roles[name] for name in spans] == ["vector"]:
            spans = {column: column for column in range(len(terms))}
        shares = np.array([terms[span].sum() for span in spans.values()]).clip(0)
        shares = shares if len(ids) > 1 and shares.any() else np.ones(len(shares))
        return dict(zip(spans, (shares / shares.sum()).tolist(), strict=True))
