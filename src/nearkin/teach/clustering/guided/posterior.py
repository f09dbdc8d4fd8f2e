"""Infers each row's probability of each tracked group from the answers."""

from collections.abc import Callable, Sequence

import numpy as np

from nearkin.teach.clustering.base import Fit
from nearkin.teach.clustering.guided import ensemble
from nearkin.teach.clustering.guided.belief_propagation import propagate_beliefs
from nearkin.teach.clustering.guided.cluster_tracker import MAX_EXHAUSTIVE_GROUPS, ClusterTracker
from nearkin.teach.clustering.guided.ensemble import (
    Ensemble,
    RowFeatures,
    balance_probabilities,
    combine_scores,
    fit_model_weights,
)
from nearkin.teach.clustering.guided.seed_selection import SeedSelector
from nearkin.teach.clustering.settings import FitInputs

FOLD_COUNT = 3  # Each answered row is predicted by models that did not see it; a fold costs a fit.
MIN_ROWS_FOR_TWO_FOLDS = 1000  # Half of so many answered rows predict the others as well.
FOLD_SAMPLE_SIZE = 2000  # Unanswered rows in those fits.

# Of assigned rows outside the sample, at most this many are learned from. All keep their groups.
MAX_EXTRA_ASSIGNED_ROWS = 2000

# This share of a prediction is spread evenly, so that an answer can outweigh it. It grows with each
# group beyond MAX_EXHAUSTIVE_GROUPS, to keep one group's part of it from vanishing.
UNIFORM_SHARE = 0.01
UNIFORM_SHARE_PER_GROUP, MAX_UNIFORM_SHARE = 0.005, 0.2

# The assumed share of wrong answers. It rises from the minimum with each conflict.
MIN_ERROR_RATE, MAX_ERROR_RATE = 0.02, 0.1

type GetFit = Callable[[], GuidedPosterior] | None


class GuidedPosterior(Fit):
    """Works on `rows`: the sample, followed by the answered rows outside it.

    The tracker may find more groups than were requested. Each has a column in `posterior`.

    Attributes
    ----------
    members : dict
        The answered rows and seeds of each tracked group, by id, in column order.
    labeled : ndarray
        The sorted indices in `rows` of the answered rows and seeds.
    priors : ndarray of shape (len(labeled), column_count)
        Their probabilities without their own answers.
    posterior : ndarray of shape (len(rows), column_count)
    """

    def __init__(self, selector: SeedSelector, inputs: FitInputs, get_earlier_fit: GetFit) -> None:
        super().__init__(selector.graph.sample, inputs)
        self.graph, self.selector = selector.graph, selector
        is_wide = self.sample.is_high_dimensional
        self.settings = ensemble.HIGH_DIMENSIONAL if is_wide else ensemble.LOW_DIMENSIONAL
        self.resolve_constraints(lambda: self._estimate_plausibility(get_earlier_fit))
        self.tracker = ClusterTracker(self, self.selector)
        self.members = self.tracker.get_members()
        self._collect_features()
        self._infer_labeled_rows()

        self.ensemble = Ensemble(self.features, self.labeled, self._beliefs, self.settings)
        if self.settings.prior_weights[1]:
            self._update_posterior()
            self.ensemble.refit_quadratic_model(self.features.coordinates, self.posterior)
        self._update_posterior()

    def get_indices(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Return the index in `self.rows` of each of `rows`, or −1 if it is not there."""
        rows, size = np.asarray(rows, np.int64), len(self.sample.rows)
        indices = self.sample.distinct_index[rows]
        indices = np.where(indices < size, indices, -1)
        if len(extra_rows := self.rows[size:]):
            positions = np.searchsorted(extra_rows, rows).clip(max=len(extra_rows) - 1)
            indices = np.where(extra_rows[positions] == rows, size + positions, indices)
        return indices

    def get_representative(self, group_id: int) -> int:
        """Return the row that represents a tracked group: its anchor, or its first member."""
        anchor = self.tracker.anchors[group_id]
        return anchor if anchor >= 0 else self.members[group_id][0]

    def _collect_features(self) -> None:
        constraints, sample, graph = self.constraints, self.sample, self.graph
        is_pair = constraints.b >= 0
        seeds = [*map(self.get_representative, self.members)]
        seeds += [row for rows in self.seed_rows.values() for row in rows]
        listed = np.array([*seeds, *np.ravel(self.duplicates)], np.int64)
        assigned = np.setdiff1d(constraints.a[~is_pair], sample.rows)
        assigned = assigned[np.argsort(sample.distinct_index[assigned])[:MAX_EXTRA_ASSIGNED_ROWS]]
        rows = np.concatenate([constraints.a[is_pair], constraints.b[is_pair], listed, assigned])
        extra_rows = np.setdiff1d(rows, sample.rows)
        self.rows = np.concatenate([sample.rows, extra_rows])
        self.features = RowFeatures(
            graph.coordinates, graph.directions, self.selector.kernel_features
        )
        if len(extra_rows):
            extra = graph.interpolate_rows(extra_rows)
            kernel_features = extra.interpolate_values(self.features.kernel_features)
            parts = zip(self.features, (*extra[:2], kernel_features), strict=True)
            self.features = RowFeatures(*map(np.vstack, parts))

    def _estimate_plausibility(self, get_earlier_fit: GetFit) -> np.ndarray:
        """Rate each constraint by an earlier fit's prediction, and by how alike its rows are."""
        constraints = self.constraints
        is_pair = constraints.b >= 0
        a, b = constraints.a[is_pair], constraints.b[is_pair]
        rows, indices = np.unique(np.stack([a, b]), return_inverse=True)
        features = self.selector.get_features(rows)
        similarity = np.vecdot(*features[indices]).clip(0, 1)
        same = 0.5
        if get_earlier_fit:
            same = np.vecdot(*get_earlier_fit().predict_held_out(rows)[indices]).clip(0, 1)
        plausibility = np.ones(len(constraints))  # An assignment outranks any pair answer.
        plausibility[is_pair] = 0.01 + 0.4 * np.where(
            constraints.is_must_link[is_pair], same * (1 + 1.4 * similarity), 1 - same
        )
        return plausibility

    def _infer_labeled_rows(self) -> None:
        """Fit the models' weights, and infer the group of each answered row."""
        constraints, column_count = self.constraints, len(self.members)
        columns = np.full(len(self.rows) + 1, -1)  # The last entry absorbs index −1.
        sizes = list(map(len, self.members.values()))
        member_indices = self.get_indices([row for rows in self.members.values() for row in rows])
        columns[member_indices] = np.repeat(np.arange(column_count), sizes)
        columns = columns[:-1]
        representatives = self.get_indices(list(map(self.get_representative, self.members)))

        is_pair = constraints.b >= 0
        duplicates = np.array(self.linked_duplicates, np.int64).reshape(-1, 2)
        pairs = np.column_stack([constraints.a[is_pair], constraints.b[is_pair]])
        pairs = self.get_indices(np.vstack([pairs, duplicates]).ravel())
        is_must_link = np.append(constraints.is_must_link[is_pair], np.ones(len(duplicates), bool))
        self.labeled = np.union1d(np.flatnonzero(columns >= 0), pairs)
        tested = np.setdiff1d(self.labeled, representatives)

        scores = self._compute_held_out_scores(tested, columns)
        has_group = columns[tested] >= 0
        assigned_share = np.count_nonzero(~is_pair) / max(len(constraints), 1)
        self.weights = fit_model_weights(
            scores[:, has_group], columns[tested][has_group], self.settings, assigned_share
        )
        predicted = combine_scores(list(scores), self.weights)
        self.priors = np.full((len(self.labeled), column_count), 1e-9, np.float32)
        self.priors[np.searchsorted(self.labeled, representatives), np.arange(column_count)] = 1
        extra_count = max(column_count - MAX_EXHAUSTIVE_GROUPS, 0)
        share = min(UNIFORM_SHARE + UNIFORM_SHARE_PER_GROUP * extra_count, MAX_UNIFORM_SHARE)
        predicted = (1 - share) * predicted + share / column_count
        self.priors[np.searchsorted(self.labeled, tested)] = predicted

        # An assigned row or a fixed group's seed is in its group, whatever the models expect.
        evidence = self.priors.copy()
        seeds = [row for key in self.fixed_ids for row in self.seed_rows.get(key, ())]
        certain = self.get_indices([*constraints.a[~is_pair & self.resolution.is_held], *seeds])
        certain = certain[(certain >= 0) & (columns[certain] >= 0)]
        evidence[np.searchsorted(self.labeled, certain)] = 1e-9
        evidence[np.searchsorted(self.labeled, certain), columns[certain]] = 1

        overruled_share = np.count_nonzero(~self.resolution.is_held) / (len(constraints) + 30)
        self.error_rate = min(MIN_ERROR_RATE + overruled_share, MAX_ERROR_RATE)
        pairs = np.searchsorted(self.labeled, pairs).reshape(-1, 2)
        self._beliefs = propagate_beliefs(evidence, pairs, is_must_link, self.error_rate)

    def _compute_held_out_scores(self, tested: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Score each of the rows `tested` by models that were not given its group."""
        column_count, model_count = len(self.members), np.count_nonzero(self.settings.prior_weights)
        pool = np.union1d(np.arange(min(FOLD_SAMPLE_SIZE, len(self.sample.rows))), self.labeled)
        features = self.features if len(pool) == len(self.rows) else self.features.take_rows(pool)
        fold_count = FOLD_COUNT if len(tested) < MIN_ROWS_FOR_TWO_FOLDS else 2
        folds = np.empty(len(tested), np.int64)
        folds[np.argsort(columns[tested], kind="stable")] = np.arange(len(tested)) % fold_count
        scores = np.empty((model_count, len(tested), column_count), np.float32)
        for fold in np.unique(folds):
            held_out = tested[folds == fold]
            training = np.setdiff1d(np.flatnonzero(columns >= 0), held_out)
            targets = np.eye(column_count, dtype=np.float32)[columns[training]]
            models = Ensemble(features, np.searchsorted(pool, training), targets, self.settings)
            indices = np.searchsorted(pool, held_out)
            scores[:, folds == fold] = models.compute_scores(
                features.coordinates[indices],
                features.directions[indices],
                models.graph_scores[indices],
            )
        return scores

    def _update_posterior(self) -> None:
        self.scores = self.ensemble.compute_scores(*self.features[:2], self.ensemble.graph_scores)
        self.posterior, self.size_factors = balance_probabilities(
            combine_scores(self.scores, self.weights), self.settings.balance
        )
        self.posterior[self.labeled] = self._beliefs

    def predict_held_out(self, rows: np.ndarray) -> np.ndarray:
        """Return the probability of each tracked group that rows have without their own answers."""
        indices = self.get_indices(rows)
        probabilities = self.posterior[indices]
        if (is_outside := indices < 0).any():
            interpolation = self.graph.interpolate_rows(rows[is_outside])
            probabilities[is_outside] = interpolation.interpolate_values(self.posterior)
        is_labeled = np.isin(indices, self.labeled)
        probabilities[is_labeled] = self.priors[np.searchsorted(self.labeled, indices[is_labeled])]
        return probabilities
