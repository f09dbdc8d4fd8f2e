"""The interface of a clustering method: a `Learner` on a sample, and its `Fit` to some answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from nearkin.features.embedding import Embedding
from nearkin.teach.answers.constraints import (
    Constraints,
    get_group_node,
    link_duplicate_rows,
    resolve_conflicts,
)
from nearkin.teach.caching import single_threaded_property
from nearkin.teach.clustering.graph_coloring import assign_colors
from nearkin.teach.clustering.sample import TrainingSample
from nearkin.teach.clustering.settings import FitInputs

# The number of groups to start with when the user gives none.
DEFAULT_GROUP_COUNT = 8


class Learner(ABC):
    """Caches whatever does not depend on the answers."""

    def __init__(self, sample: TrainingSample) -> None:
        self.sample = sample

    @abstractmethod
    def fit_answers(self, inputs: FitInputs, get_earlier_fit: Callable[[], Any] | None) -> Fit:
        """Learn from `inputs`. `get_earlier_fit` returns the fit to a prefix of them."""


class ConstrainedRows(NamedTuple):
    """The rows that have constraints, and the likeliest columns that satisfy the held ones."""

    rows: np.ndarray
    columns: np.ndarray


class Fit(ABC):
    """A model of every row's group. Its arrays have one *column* for each of `group_ids`.

    Attributes
    ----------
    constraints : Constraints
        Their record ids are indices into `inputs.links`.
    resolution : Resolution
        The constraints that hold. Its graph also links the `linked_duplicates`.
    linked_duplicates, separated_duplicates : list of (row, row)
        Pairs of equal rows that are kept together, and those that an answer separates.
    fixed_ids : set of int
        The groups that the user has named, edited or assigned a row to.
    seed_rows : dict
        The layout's seeds that no answer contradicts, by group id.
    """

    group_ids: list[int]

    def __init__(self, sample: TrainingSample, inputs: FitInputs) -> None:
        self.sample = sample
        self.inputs = inputs
        self.constraints = constraints = Constraints.from_links(inputs.links)
        nodes = np.concatenate([constraints.a, constraints.b])
        self.duplicates = sample.find_duplicates(nodes[nodes >= 0])
        assigned_ids = map(get_group_node, np.unique(nodes[nodes < 0]).tolist())
        self.fixed_ids = {*inputs.seeding.layout.fixed_ids, *assigned_ids}

    def resolve_constraints(self, get_plausibility: Callable[[], np.ndarray] | None = None) -> None:
        self.resolution = resolve_conflicts(self.constraints, get_plausibility)
        self.linked_duplicates, self.separated_duplicates = link_duplicate_rows(
            self.resolution.graph, self.duplicates
        )
        self.seed_rows = self._select_seed_rows()

    @abstractmethod
    def predict_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the probability of each group for stored rows, by their indices."""

    @abstractmethod
    def predict_features(self, features: np.ndarray) -> np.ndarray:
        """Return the probability of each group for new rows."""

    @abstractmethod
    def calibrate_confidence(self, probabilities: np.ndarray) -> np.ndarray:
        """Map the model's probability of a row's group to the expected frequency of being right."""

    @abstractmethod
    def learn_embedding(self) -> Embedding: ...

    @abstractmethod
    def get_cluster_features(self, rows: np.ndarray) -> np.ndarray:
        """Return the representation of `rows` in which a group is split."""

    @abstractmethod
    def get_current_seeds(self) -> dict[int, list[int]]:
        """Return seeds, by group id, from which a later fit finds the same groups."""

    def get_visible_id(self, group_id: int) -> int:
        """Return the one of `group_ids` as which a group of `get_current_seeds` is shown."""
        return group_id

    @abstractmethod
    def iter_pair_candidates(self) -> Iterator[tuple[int, int]]:
        """Yield pairs to ask about, best first; `next_pair` skips those that were asked."""

    @abstractmethod
    def iter_row_candidates(self) -> Iterator[int]:
        """Yield rows whose group to ask for, best first; `next_row` skips those with one."""

    @single_threaded_property
    def constrained_rows(self) -> ConstrainedRows:
        graph, column_count = self.resolution.graph, len(self.group_ids)
        sizes = list(map(len, graph.members.values()))
        rows = np.fromiter(chain.from_iterable(graph.members.values()), np.int64)
        component = np.repeat(np.arange(len(sizes)), sizes)
        is_free = np.repeat([root >= 0 for root in graph.members], sizes).astype(bool)
        scores = np.zeros((len(sizes), column_count))
        np.add.at(scores, component[is_free], np.log(self.predict_rows(rows[is_free]) + 1e-12))
        fixed_columns = {
            node: column
            for column, group_id in enumerate(self.group_ids)
            if graph.members.get(node := get_group_node(group_id))
        }
        scores_by_root = {
            root: each
            for root, each in zip(graph.members, scores, strict=True)
            if graph.members[root]
        }
        adjacency = {root: graph.cannot_links[root] for root in scores_by_root}
        colors = assign_colors(adjacency, scores_by_root, column_count, fixed_columns)
        columns = np.array([colors.get(root, -1) for root in graph.members], np.int64)
        return ConstrainedRows(rows, columns[component])

    @single_threaded_property
    def next_pair(self) -> tuple[int, int] | None:
        first_equal = self.sample.first_equal_row
        pairs = np.array([link[:2] for link in self.inputs.links], np.int64).reshape(-1, 2)
        is_assignment = pairs[:, 1] < 0
        assigned = set(first_equal[pairs[is_assignment, 0]].tolist())
        asked = set(map(tuple, np.sort(first_equal[pairs[~is_assignment]], axis=1).tolist()))
        for a, b in self.iter_pair_candidates():
            low, high = sorted((int(first_equal[a]), int(first_equal[b])))
            is_known = low == high or (low, high) in asked or {low, high} <= assigned
            if not is_known and max(a, b) < self.sample.active_count:
                return int(a), int(b)
        return None

    @single_threaded_property
    def next_row(self) -> int | None:
        roots, sample = self.resolution.graph.root, self.sample
        for row in chain(self.iter_row_candidates(), sample.distinct_rows[len(sample.rows) :]):
            if roots.get(int(row), 0) >= 0 and row < sample.active_count:
                return int(row)
        return None

    def _select_seed_rows(self) -> dict[int, list[int]]:
        """Give each must-link component to at most one fixed group: the first that it may join."""
        layout, graph = self.inputs.seeding.layout, self.resolution.graph
        candidates, backups = dict(layout.seed_rows), dict(layout.backup_rows)
        owners: dict[int, int] = {}  # By root.
        owned_roots = {group_id: [get_group_node(group_id)] for group_id in self.fixed_ids}

        def claim_row(row: int, group_id: int) -> bool:
            root = graph.root.get(row, row)
            links = (graph.get_implied_link(root, other) for other in owned_roots[group_id])
            if False in links or owners.setdefault(root, group_id) != group_id:
                return False
            owned_roots[group_id].append(root)
            return True

        selected = {group_id: rows[:1] for group_id, rows in candidates.items()}
        for group_id in sorted(self.fixed_ids):
            selected[group_id] = [x for x in candidates.get(group_id, ()) if claim_row(x, group_id)]
        for group_id in sorted(self.fixed_ids):
            if not selected[group_id] and not graph.members.get(get_group_node(group_id)):
                usable = (row for row in backups.get(group_id, ()) if claim_row(row, group_id))
                selected[group_id] = [] if (row := next(usable, None)) is None else [row]
        return {group_id: rows for group_id, rows in selected.items() if rows}


def iter_unused_ids(*used_ids: Any) -> Iterator[int]:
    """Yield, in increasing order, the group ids that are in none of the containers `used_ids`."""
    return (each for each in count() if not any(each in ids for ids in used_ids))


def softmax(scores: np.ndarray) -> np.ndarray:
    # The floor keeps products of probabilities clear of subnormal numbers, which are very slow.
    exponentials = np.exp(np.maximum(scores - scores.max(axis=-1, keepdims=True), -25))
    exponentials /= exponentials.sum(axis=-1, keepdims=True)
    return exponentials
