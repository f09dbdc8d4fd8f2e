"""The method of Okabe and Yamada: LEGO (Jain, Kulis, Dhillon and Grauman), then k-means."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nearkin.features.embedding import Embedding
from nearkin.numerics.pairwise import compute_squared_distances
from nearkin.teach.answers.constraints import get_group_node
from nearkin.teach.caching import single_threaded_property
from nearkin.teach.clustering.base import (
    DEFAULT_GROUP_COUNT,
    Fit,
    Learner,
    iter_unused_ids,
    softmax,
)
from nearkin.teach.clustering.kmeans import (
    find_unmatched_centers,
    fit_kmeans,
    run_lloyd,
)
from nearkin.teach.clustering.sample import TrainingSample, center_rows, fit_storable_axes
from nearkin.teach.clustering.settings import FitInputs

# η, for rows whose median squared distance is 1: how far one answer moves the distance.
LEARNING_RATE = 3.0

# Target squared distances, as percentiles of the initial ones. A higher one for cannot-links
# separates groups further, at the cost of each row's nearest neighbours.
MUST_LINK_PERCENTILE = 1
CANNOT_LINK_PERCENTILE = 50

# More features are reduced to this many, since an update costs the square of it.
MAX_FEATURE_COUNT = 256

# Turns squared distances to the centres, relative to their mean minimum, into log odds.
INVERSE_TEMPERATURE = 4.0


def apply_lego_update(
    factor: np.ndarray, z: np.ndarray, y: float, rate: float = LEARNING_RATE
) -> np.ndarray:
    """Return L′ for which A′ = L′ᵀL′ minimises LogDet(A′, A) + ½η(zᵀA′z − y)², where A = LᵀL.

    With w = Lz, ŷ = wᵀw and a = ηyŷ − 1, the new squared distance is
    ȳ = (a + √(a² + 4ηŷ²)) / (2ηŷ), and L′ = L + (√(ȳ/ŷ) − 1)/ŷ · w wᵀ L.
    """
    w = factor @ z
    y_hat = float(w @ w)
    if y_hat < np.finfo(float).tiny:  # No linear map can separate equal rows.
        return factor
    a = rate * y * y_hat - 1
    root = math.sqrt(a * a + 4 * rate * y_hat * y_hat)
    # The two forms of ȳ/ŷ are equal, but the second cancels for a close pair.
    ratio = 2 / (root - a) if a < 0 else (a + root) / (2 * rate * y_hat * y_hat)
    return factor + np.outer((math.sqrt(ratio) - 1) / y_hat * w, w @ factor)


class _InitialMetric(NamedTuple):
    scaling: Embedding  # To rows whose median squared distance is 1.
    rows: np.ndarray  # The scaled sample.
    must_link_target: float
    cannot_link_target: float


class LegoLearner(Learner):
    def __init__(self, sample: TrainingSample) -> None:
        super().__init__(sample)
        self._centers: dict[int, np.ndarray] = {}

    def fit_answers(self, inputs: FitInputs, get_earlier_fit: Callable[[], Any] | None) -> LegoFit:
        return LegoFit(self, inputs)

    @single_threaded_property
    def initial_metric(self) -> _InitialMetric:
        features = self.sample.features[self.sample.rows]
        mean, rows, scale = center_rows(features)
        if rows.shape[1] <= MAX_FEATURE_COUNT:
            axes = np.eye(rows.shape[1])
        else:
            axes = fit_storable_axes(rows, MAX_FEATURE_COUNT, self.sample.seed)
        subset = rows[:500] @ axes
        squared = compute_squared_distances(subset, subset)[np.triu_indices(len(subset), 1)]
        squared = squared[squared > 0] if squared.any() else np.ones(1)
        median = np.median(squared)
        targets = np.percentile(squared, [MUST_LINK_PERCENTILE, CANNOT_LINK_PERCENTILE]) / median
        scaling = Embedding.from_matrix(axes / (scale * np.sqrt(median)), mean)
        return _InitialMetric(scaling, scaling(features), *targets)

    def get_initial_centers(self, cluster_count: int) -> np.ndarray:
        if cluster_count not in self._centers:
            rows = self.initial_metric.rows
            count = min(cluster_count, len(rows))
            self._centers[cluster_count] = fit_kmeans(rows, count, self.sample.seed, 5)
        return self._centers[cluster_count]

    def scale_rows(self, rows: Any) -> np.ndarray:
        return self.initial_metric.scaling(self.sample.features[rows])


class LegoFit(Fit):
    def __init__(self, learner: LegoLearner, inputs: FitInputs) -> None:
        super().__init__(learner.sample, inputs)
        self.learner = learner
        self.resolve_constraints()
        self.factor = self._learn_factor()
        self._rows = learner.initial_metric.rows @ self.factor.T
        # Starting Lloyd's iterations from the same centres at every revision keeps the ids.
        centers = self._select_initial_centers()
        self.group_ids = sorted(centers)
        initial = np.array([centers[group_id] for group_id in self.group_ids])
        self.centers = run_lloyd(self._rows, initial @ self.factor.T)
        self._squared_distances = compute_squared_distances(self._rows, self.centers)
        self._mean_inertia = self._squared_distances.min(axis=1).mean() + 1e-9

    def _learn_factor(self) -> np.ndarray:
        metric = self.learner.initial_metric
        edges = list(self._iter_row_constraints())
        scaled = self.learner.scale_rows([row for a, b, _ in edges for row in (a, b)])
        factor = np.eye(metric.scaling.output_dimension)
        for z, (_, _, is_must_link) in zip(scaled[::2] - scaled[1::2], edges, strict=True):
            squared = np.sum((factor @ z) ** 2)
            target = metric.must_link_target if is_must_link else metric.cannot_link_target
            if squared > target if is_must_link else squared < target:
                factor = apply_lego_update(factor, z, target)
        return factor

    def _iter_row_constraints(self) -> Iterator[tuple[int, int, bool]]:
        """Yield the held constraints as pairs of rows.

        An assignment becomes at most two: a must-link to the first row of its group, and a
        cannot-link to the latest row of another group.
        """
        first_rows: dict[int, int] = {}
        latest_row = latest_node = other_row = -1
        for index in np.flatnonzero(self.resolution.is_held):
            a, b, is_must_link = self.constraints.edges[index]
            if b >= 0:
                yield a, b, is_must_link
                continue
            other_row = other_row if b == latest_node else latest_row
            latest_row, latest_node = a, b
            if first_rows.setdefault(b, a) != a:
                yield a, first_rows[b], True
            if other_row >= 0:
                yield a, other_row, False

    def _select_initial_centers(self) -> dict[int, np.ndarray]:
        assigned = self.resolution.graph.members
        centers = {}
        for group_id in self.seed_rows.keys() | self.fixed_ids:
            rows = self.seed_rows.get(group_id, []) + assigned.get(get_group_node(group_id), [])
            if rows:
                centers[group_id] = self.learner.scale_rows(rows).mean(axis=0)
        own_count = len(centers) if self.inputs.seeding.has_all_groups else 0
        count = self.inputs.cluster_count or own_count or DEFAULT_GROUP_COUNT
        if len(centers) >= count:
            # Groups beyond the requested count are dropped, unless they are fixed.
            order = sorted(centers, key=lambda group_id: (group_id not in self.fixed_ids, group_id))
            kept_count = max(count, len(self.fixed_ids & centers.keys()))
            return {group_id: centers[group_id] for group_id in order[:kept_count]}
        fresh = self.learner.get_initial_centers(count)
        fresh = fresh[find_unmatched_centers(fresh, np.array(list(centers.values())))]
        return centers | dict(zip(iter_unused_ids(centers, self.fixed_ids), fresh, strict=False))

    def learn_embedding(self) -> Embedding:
        scaling = self.learner.initial_metric.scaling
        return Embedding.from_matrix(scaling.matrix @ self.factor.T, scaling.centre)

    def predict_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.predict_features(self.sample.features[rows])

    def predict_features(self, features: np.ndarray) -> np.ndarray:
        squared = compute_squared_distances(self.learn_embedding()(features), self.centers)
        return self._to_probabilities(squared)

    def _to_probabilities(self, squared_distances: np.ndarray) -> np.ndarray:
        return softmax(-INVERSE_TEMPERATURE * squared_distances / self._mean_inertia)

    def calibrate_confidence(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities

    def get_cluster_features(self, rows: np.ndarray) -> np.ndarray:
        return self.learner.scale_rows(rows) @ self.factor.T

    def get_current_seeds(self) -> dict[int, list[int]]:
        nearest_rows = self.sample.rows[self._squared_distances.argmin(axis=0)].tolist()
        return {key: [row] for key, row in zip(self.group_ids, nearest_rows, strict=True)}

    def iter_pair_candidates(self) -> Iterator[tuple[int, int]]:
        """Yield close pairs that may differ: a row near a boundary, and its nearest across it."""
        rows, graph = self.sample.rows, self.resolution.graph
        probabilities = self._to_probabilities(self._squared_distances)
        labels = probabilities.argmax(axis=1)
        is_answered = np.isin(rows, [row for a, b, _ in self.inputs.links for row in (a, b)])
        for i in np.lexsort((probabilities.max(axis=1), is_answered)):
            distances = compute_squared_distances(self._rows, self._rows[[i]])[:, 0]
            for j in np.lexsort((distances, labels == labels[i])):
                if graph.get_implied_link(rows[i], rows[j]) is None:
                    yield rows[i], rows[j]

    def iter_row_candidates(self) -> Iterator[int]:
        """Yield the row nearest to each centre, then the least confident rows."""
        for group_id, rows in self.get_current_seeds().items():
            if not self.resolution.graph.members.get(get_group_node(group_id)):
                yield from rows
        confidence = self._to_probabilities(self._squared_distances).max(axis=1)
        yield from self.sample.rows[np.argsort(confidence, kind="stable")].tolist()
