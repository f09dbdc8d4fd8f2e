"""Grouping as a task on the answer store: gives each revision its `Outcome`."""

from nearkin.storage.archive import State, require_valid
from nearkin.teach.answers.history import History
from nearkin.teach.answers.records import Assignment
from nearkin.teach.answers.store import DEFAULT_TASK_NAME, AnswerStore, TaskSchema
from nearkin.teach.clustering.base import Learner
from nearkin.teach.clustering.events import EVENT_TYPES, GroupEvent, RegroupEvent, RenameEvent
from nearkin.teach.clustering.result import Outcome
from nearkin.teach.clustering.settings import Settings
from nearkin.teach.clustering.state_resolver import MAX_GROUP_ID, StateResolver
from nearkin.teach.dataset import Dataset, validate_cluster_count


def _validate_settings(history: History, dataset: Dataset) -> None:
    settings = Settings.from_steps(history.steps)
    require_valid(set(settings.dropped_columns) < set(dataset.recipe.spans), "dropped columns")
    group_ids = [each.group for each in history.records.values() if isinstance(each, Assignment)]
    for _, layout in settings.layouts:
        validate_cluster_count(layout.cluster_count)
        group_ids += [*layout.fixed_ids, *dict(layout.seed_rows), *dict(layout.backup_rows)]
    for event in history.get_events(GroupEvent):
        require_valid(event.names or not isinstance(event, RenameEvent), "names")
        if isinstance(event, RegroupEvent):
            require_valid(event.source_groups, "groups")
            group_ids += [event.target_group, *event.source_groups]
    require_valid(all(0 <= group_id <= MAX_GROUP_ID for group_id in group_ids), "group ids")


SCHEMA = TaskSchema(DEFAULT_TASK_NAME, EVENT_TYPES, Dataset.from_state, _validate_settings)


class ClusteringTask:
    """Caches the latest settings and outcome. Creating an outcome learns nothing yet."""

    def __init__(self, store: AnswerStore[Dataset]) -> None:
        self.store = store
        self._settings: tuple[int, Settings] | None = None
        self._outcome: Outcome | None = None
        self._resolver: StateResolver | None = None
        self._has_shown_groups = False

    @property
    def settings(self) -> Settings:
        with self.store.lock:
            history = self.store.history
            if self._settings is None or self._settings[0] != history.revision:
                self._settings = history.revision, Settings.from_steps(history.steps)
            return self._settings[1]

    @property
    def is_version1(self) -> bool:
        """Whether no version 2 edit has been made. This is quicker than reading `settings`."""
        return not any(isinstance(step.event, GroupEvent) for step in self.store.history.steps)

    @property
    def outcome(self) -> Outcome:
        with self.store.lock:
            store, history = self.store, self.store.history
            if self._outcome is None or self._outcome.revision != history.revision:
                if self._resolver is None or self._resolver.dataset is not store.dataset:
                    self._resolver = StateResolver(
                        store.dataset, history.dataset_version, store.stored_result
                    )
                if self._outcome and self._outcome.state.has_grouping:
                    self._has_shown_groups = True
                snapshot = history.create_snapshot()
                self._outcome = Outcome(self._resolver, snapshot, self.settings, history.revision)
            return self._outcome

    def prepare_learner(self, dataset: Dataset) -> Learner:
        """Return the learner for the store's next dataset. Later outcomes reuse its graph."""
        self._resolver = StateResolver(dataset, self.store.history.dataset_version + 1, None)
        return self._resolver.get_feature_set(self.settings.dropped_columns).fit_cache.learner

    def create_result_state(self) -> State | None:
        """Return the result to store, or None if it is stored already or was never read."""
        if self._outcome is None:
            return None
        outcome = self.outcome
        if outcome.state.is_restored or not (self._has_shown_groups or outcome.state.has_grouping):
            return None
        return outcome.resolver.create_result_state(outcome.snapshot)
