"""The default method: track groups of answered rows, predict the rest, and choose questions."""

from collections.abc import Iterator

import numpy as np

from nearkin.features.embedding import Embedding
from nearkin.teach.caching import single_threaded_property
from nearkin.teach.clustering.base import DEFAULT_GROUP_COUNT, Learner
from nearkin.teach.clustering.guided.calibration import calibrate_confidence
from nearkin.teach.clustering.guided.group_affinity import GroupAffinity
from nearkin.teach.clustering.guided.knn_graph import KnnGraph
from nearkin.teach.clustering.guided.metric_learning import learn_embedding
from nearkin.teach.clustering.guided.posterior import GetFit, GuidedPosterior
from nearkin.teach.clustering.guided.query_strategy import QueryStrategy
from nearkin.teach.clustering.guided.seed_selection import SeedSelector
from nearkin.teach.clustering.guided.smoothing import SmoothedModel
from nearkin.teach.clustering.sample import TrainingSample
from nearkin.teach.clustering.settings import FitInputs


class GuidedLearner(Learner):
    def __init__(self, sample: TrainingSample) -> None:
        super().__init__(sample)
        self._selectors: dict[int, SeedSelector] = {}

    def fit_answers(self, inputs: FitInputs, get_earlier_fit: GetFit) -> GuidedFit:
        return GuidedFit(self.get_selector(inputs.cluster_count), inputs, get_earlier_fit)

    @single_threaded_property
    def graph(self) -> KnnGraph:
        return KnnGraph(self.sample)

    def get_selector(self, cluster_count: int | None) -> SeedSelector:
        count = cluster_count or min(DEFAULT_GROUP_COUNT, len(self.sample.rows) // 4 + 2)
        if count not in self._selectors:
            self._selectors[count] = SeedSelector(self.graph, count)
        return self._selectors[count]


class GuidedFit(GuidedPosterior):
    """Shows the tracked groups as `group_ids`, combining some if there are more than requested."""

    def __init__(self, selector: SeedSelector, inputs: FitInputs, get_earlier_fit: GetFit) -> None:
        super().__init__(selector, inputs, get_earlier_fit)
        self.affinity = GroupAffinity(self)
        self.group_ids, self._visible_columns = self.affinity.combine_excess_groups()

    @single_threaded_property
    def smoothed(self) -> SmoothedModel:
        return SmoothedModel(self)

    def predict_rows(self, rows: np.ndarray) -> np.ndarray:
        return self._sum_visible_columns(self._predict_columns(rows))

    def predict_features(self, features: np.ndarray) -> np.ndarray:
        interpolation = self.graph.interpolate_features(features)
        return self._sum_visible_columns(self.smoothed.predict_interpolated(interpolation))

    def _sum_visible_columns(self, probabilities: np.ndarray) -> np.ndarray:
        if len(self.group_ids) == len(self.members):
            return probabilities
        return probabilities @ np.eye(len(self.group_ids), dtype=np.float32)[self._visible_columns]

    def _predict_columns(self, rows: np.ndarray) -> np.ndarray:
        indices = self.get_indices(rows)
        probabilities = self.smoothed.posterior[indices]
        if (is_outside := indices < 0).any():
            interpolation = self.graph.interpolate_rows(rows[is_outside])
            probabilities[is_outside] = self.smoothed.predict_interpolated(interpolation)
        return probabilities

    def calibrate_confidence(self, probabilities: np.ndarray) -> np.ndarray:
        return calibrate_confidence(self, probabilities)

    def get_cluster_features(self, rows: np.ndarray) -> np.ndarray:
        return self.selector.get_features(rows)

    def get_current_seeds(self) -> dict[int, list[int]]:
        return {
            group_id: [anchor] if anchor >= 0 else self.seed_rows.get(group_id, [])
            for group_id, anchor in self.tracker.anchors.items()
        }

    def get_visible_id(self, group_id: int) -> int:
        return self.group_ids[self._visible_columns[list(self.members).index(group_id)]]

    def learn_embedding(self) -> Embedding:
        sample = self.sample
        probabilities = self._sum_visible_columns(self.smoothed.posterior).copy()
        rows, columns = self.constrained_rows
        indices = self.get_indices(rows)
        one_hot = columns[indices >= 0, None] == np.arange(len(self.group_ids))
        probabilities[indices[indices >= 0]] = one_hot
        if sample.storable_reduction is sample.reduction:
            extra_features = sample.features[self.rows[len(sample.rows) :]]
            reduced = np.vstack([self.graph.reduced, sample.reduce_features(extra_features)])
        else:
            reduced = sample.reduce_features(sample.features[self.rows], is_storable=True)
        is_distinct = sample.first_equal_row[self.rows] == self.rows
        is_labeled = np.isin(np.arange(len(self.rows)), self.labeled)
        # A merge or split says as much about the distance as an answer does.
        seed_count = sum(len(rows) - 1 for rows in self.seed_rows.values())
        return learn_embedding(
            sample.storable_reduction,
            reduced[is_distinct],
            probabilities[is_distinct],
            is_labeled[is_distinct],
            len(self.constraints) + seed_count,
        )

    def iter_pair_candidates(self) -> Iterator[tuple[int, int]]:
        return QueryStrategy(self, self.affinity).iter_pairs()

    def iter_row_candidates(self) -> Iterator[int]:
        return QueryStrategy(self, self.affinity).iter_rows()
