"""Finds the `FitState` that a history shows, and stores or restores its result."""

import hashlib
import threading
from typing import NamedTuple

import numpy as np

from nearkin.features.embedding import Embedding
from nearkin.features.recipe import Recipe
from nearkin.storage.archive import State, require_valid, translate_state_errors
from nearkin.teach.answers.history import HistorySnapshot
from nearkin.teach.clustering.base import Learner
from nearkin.teach.clustering.descriptions import GroupDescriber
from nearkin.teach.clustering.events import RegroupEvent, RenameEvent, SplitEvent, UpgradeEvent
from nearkin.teach.clustering.fit_cache import (
    MAX_MAP_AXES,
    FitCache,
    FitState,
    Grouping,
    Regrouping,
)
from nearkin.teach.clustering.guided.learner import GuidedLearner
from nearkin.teach.clustering.lego import LegoLearner
from nearkin.teach.clustering.sample import TrainingSample
from nearkin.teach.clustering.settings import FitInputs, Settings
from nearkin.teach.dataset import Dataset

LEARNERS: dict[str, type[Learner]] = {"guided": GuidedLearner, "lego": LegoLearner}

# Unused ids are reused, so real ids stay far below this. It bounds those read from a file.
MAX_GROUP_ID = 2**31 - 1

# The labels after a merge or split are derived from those before it, by recursion. After this many
# in a row with no answer between them, they are predicted afresh.
MAX_REGROUPING_DEPTH = 60

# Sets of dropped columns whose graphs are kept: the current one, and the one that undo restores.
CACHED_FEATURE_SETS = 2


class FeatureSet(NamedTuple):
    """What is learned from one choice of columns."""

    recipe: Recipe
    fit_cache: FitCache
    describer: GroupDescriber


class StateResolver:
    """Serves every revision of one dataset, to any thread."""

    def __init__(self, dataset: Dataset, dataset_version: int, stored_result: State | None) -> None:
        self.dataset = dataset
        self.dataset_version = dataset_version
        self._stored_result = stored_result
        self._feature_sets: dict[tuple[str, ...], FeatureSet] = {}
        self._lock = threading.Lock()

    def get_feature_set(self, dropped_columns: tuple[str, ...]) -> FeatureSet:
        with self._lock:
            feature_set = self._feature_sets.pop(dropped_columns, None)
            if feature_set is None:
                dataset = self.dataset
                recipe, features = dataset.drop_columns(dropped_columns)
                sample = TrainingSample(features, dataset.seed, dataset.retired_count)
                fit_cache = FitCache(LEARNERS[dataset.method](sample))
                describer = GroupDescriber(dataset.table, recipe, sample)
                feature_set = FeatureSet(recipe, fit_cache, describer)
            self._feature_sets[dropped_columns] = feature_set
            if len(self._feature_sets) > CACHED_FEATURE_SETS:
                del self._feature_sets[next(iter(self._feature_sets))]
            return feature_set

    def get_state(self, snapshot: HistorySnapshot, depth: int = 0) -> FitState:
        """Return the state that `snapshot` shows. Nothing is learned until it is read."""
        snapshot = _omit_trailing_renames(snapshot)
        settings = Settings.from_steps(snapshot.steps)
        inputs = settings.create_fit_inputs(snapshot.records)
        event, regrouping = snapshot.steps[-1].event if snapshot.steps else None, None
        if isinstance(event, RegroupEvent) and depth < MAX_REGROUPING_DEPTH:
            parent = self.get_state(snapshot.revert_step(-1), depth + 1)
            sources, is_split = tuple(event.source_groups), isinstance(event, SplitEvent)
            regrouping = Regrouping(parent, sources, event.target_group, is_split)
        fit_cache = self.get_feature_set(settings.dropped_columns).fit_cache
        state = fit_cache.get_state(inputs, regrouping)
        stored = self._stored_result
        if stored is None or state.is_restored:
            return state
        if str(stored.get("basis")) == self._compute_digest(settings, inputs, bool(regrouping)):
            _restore_result(state, stored)
        return state

    def create_result_state(self, snapshot: HistorySnapshot) -> State:
        """Return the groups, the distance and, if it was computed, the map's axes."""
        state = self.get_state(snapshot)
        settings = Settings.from_steps(_omit_trailing_renames(snapshot).steps)
        result = {
            "basis": self._compute_digest(settings, state.inputs, bool(state.regrouping)),
            "labels": state.grouping.labels,
            "confidence": state.grouping.confidence,
            "embedding": state.embedding.to_state(),
        }
        return result | ({"axes": state.axes.directions} if state.has_axes else {})

    def _compute_digest(self, settings: Settings, inputs: FitInputs, is_regrouped: bool) -> str:
        """Return a digest of everything that the groups and the distance depend on."""
        values: tuple[object, ...] = (
            list(inputs.links),
            inputs.cluster_count,
            settings.dropped_columns,
            self.dataset_version,
        )
        if not settings.is_version1:
            values += (inputs.seeding.revision, inputs.seeding.link_count, is_regrouped)
        return hashlib.sha256(ascii(values).encode()).hexdigest()


def _omit_trailing_renames(snapshot: HistorySnapshot) -> HistorySnapshot:
    """Names move no row, so the layouts stored with them take effect only with the next edit."""
    steps, count = snapshot.steps, len(snapshot.steps)
    while count > 1:
        event = steps[count - 1].event
        base_revision = steps[count - 2].revision
        is_upgrade = isinstance(event, UpgradeEvent) and event.base_revision == base_revision
        if not (is_upgrade or isinstance(event, RenameEvent)):
            break
        count -= 1
    return snapshot._replace(steps=steps[:count])


def _restore_result(state: FitState, stored: State) -> None:
    row_count, feature_count = state.sample.features.shape
    with translate_state_errors("grouping"):
        labels, confidence = stored["labels"], stored["confidence"]
        require_valid(isinstance(labels, np.ndarray) and labels.shape == (row_count,), "labels")
        require_valid(isinstance(confidence, np.ndarray), "confidence")
        labels, confidence = labels.astype(np.int64), confidence.astype(float)
        require_valid(((labels >= 0) & (labels <= MAX_GROUP_ID)).all(), "labels")
        require_valid(confidence.shape == labels.shape, "confidence")
        require_valid(((confidence >= 0) & (confidence <= 1)).all(), "confidence")
        embedding = Embedding.from_state(stored["embedding"])
        require_valid(len(embedding.centre) == feature_count, "distance")
        directions = None
        if "axes" in stored:
            directions = np.asarray(stored["axes"], float)
            dimension, axis_count = directions.shape
            require_valid(dimension == embedding.output_dimension, "axes")
            require_valid(2 <= axis_count <= MAX_MAP_AXES, "axes")
    state.restore_result(Grouping(labels, confidence), embedding, directions)
