"""Several cheap semi-supervised models of each row's group, and the weights that combine them.

Arrays of rows × groups are column-major, where NumPy reduces them several times faster.
"""

from typing import NamedTuple

import numpy as np

from nearkin.teach.clustering.base import softmax
from nearkin.teach.clustering.guided.gaussians import (
    LinearModel,
    QuadraticModel,
    fit_diagonal_model,
    fit_linear_model,
)
from nearkin.teach.clustering.guided.knn_graph import normalize_rows


class EnsembleSettings(NamedTuple):
    """The constants that differ between few features and many.

    Attributes
    ----------
    prior_weights : tuple of float
        Of the graph, quadratic, diagonal, linear and centroid models. A model with 0 is not fitted.
    weight_penalty : float
        How much held-out evidence it takes to move the weights from the prior.
    label_noise : float
        σ² of the graph model: smaller follows each answered row more closely.
    graph_scale : float
        Turns the graph model's regression into log odds.
    balance : float
        From 0 to 1, how far the groups' sizes are pulled towards equal.
    smoothing_weight : float
        Of a row's neighbours in its label; see `smoothing`.
    """

    prior_weights: tuple[float, ...]
    weight_penalty: float
    label_noise: float
    graph_scale: float
    balance: float
    smoothing_weight: float


LOW_DIMENSIONAL = EnsembleSettings((0.4, 0.3, 0.25, 0.25, 0), 5.0, 0.05, 8.0, 0.0, 1.0)
HIGH_DIMENSIONAL = EnsembleSettings((0.35, 0, 0, 0, 0.65), 60.0, 0.1, 9.0, 0.65, 1.0)

# The weight penalty falls by this share if all answers are assignments. A pair answer labels a row
# mostly when the ensemble has guessed its group, so it is weaker evidence about the models.
ASSIGNMENT_PENALTY_DISCOUNT = 0.75

MIN_MODEL_WEIGHT = 0.02  # A few answers cannot switch a model off.
MAX_LINEAR_LOG_ODDS = 3.0  # A Gaussian is overconfident; beyond this its log odds grow as a log.
UNLABELED_WEIGHT = 0.3  # In the linear model, of all other rows together beside the answered ones.

# In the graph model, a group counts as at most this many rows plus ten groups of median size, so
# that a lasso does not outweigh every other answer.
MAX_EXTRA_GROUP_WEIGHT = 20

CENTROID_SCALE = 18.0  # Turns the cosine with a centroid into log odds.
CENTROID_LABEL_WEIGHT = 5.0  # Of an answered row in its centroid, beside an unanswered one.


class RowFeatures(NamedTuple):
    """The representations of `knn_graph` for some rows."""

    coordinates: np.ndarray
    directions: np.ndarray
    kernel_features: np.ndarray

    def take_rows(self, indices: np.ndarray) -> RowFeatures:
        return RowFeatures(*(values[indices] for values in self))


class Ensemble:
    """Fitted to all of `features`, of which the rows `labeled` have the soft labels `targets`.

    Attributes
    ----------
    graph_coefficients : ndarray of shape (kernel_dimension, group_count)
    graph_scores : ndarray of shape (row_count, group_count)
    """

    def __init__(
        self,
        features: RowFeatures,
        labeled: np.ndarray,
        targets: np.ndarray,
        settings: EnsembleSettings,
    ) -> None:
        self._settings, self._labeled, self._targets = settings, labeled, targets
        self._fit_graph_model(features.kernel_features)
        _, quadratic, diagonal, linear, centroid = settings.prior_weights
        coordinates = features.coordinates
        probabilities = self._clamp_labels(softmax(self.graph_scores))

        self._quadratic = QuadraticModel(coordinates, probabilities) if quadratic else None
        self._linear_models: list[LinearModel] = []
        if diagonal:
            updated = probabilities
            for _ in range(3):
                model = fit_diagonal_model(coordinates, updated)
                updated = self._clamp_labels(softmax(model.compute_scores(coordinates)))
            self._linear_models.append(model)
        if linear:
            weight = np.float32(min(1.0, UNLABELED_WEIGHT * len(labeled) / len(coordinates)))
            weighted = self._clamp_labels(probabilities * weight)
            self._linear_models.append(fit_linear_model(coordinates, weighted))
        self._centroids: np.ndarray | None = None
        if centroid:
            self._run_centroid_iterations(features.directions, probabilities)

    def refit_quadratic_model(self, coordinates: np.ndarray, probabilities: np.ndarray) -> None:
        """Fit the Gaussians to the ensemble's prediction, which is better than the graph's."""
        sharpened = probabilities**2
        sharpened /= sharpened.sum(axis=1, keepdims=True)
        self._quadratic = QuadraticModel(coordinates, sharpened)

    def fit_centroids(self, directions: np.ndarray, probabilities: np.ndarray) -> None:
        """The M-step of a spherical mixture, with each row weighted by its squared probability.

        A centroid rests on many unanswered rows, so one atypical answered row barely moves it.
        """
        weights = probabilities**2
        weights[self._labeled] = CENTROID_LABEL_WEIGHT * self._targets
        self._centroids = CENTROID_SCALE * normalize_rows(weights.T @ directions)

    def compute_scores(
        self, coordinates: np.ndarray, directions: np.ndarray, graph_scores: np.ndarray
    ) -> list[np.ndarray]:
        """Return each fitted model's log odds, as rows × groups."""
        scores = [np.asfortranarray(graph_scores)]
        for model in filter(None, [self._quadratic, *self._linear_models]):
            log_odds = model.compute_scores(coordinates)
            deficits = log_odds.max(axis=1, keepdims=True) - log_odds
            scores.append(-MAX_LINEAR_LOG_ODDS * np.log1p(deficits / MAX_LINEAR_LOG_ODDS))
        if self._centroids is not None:
            scores.append((self._centroids @ directions.T).T)
        return scores

    def compute_covariance(self) -> np.ndarray:
        """Return the posterior covariance C = (FᵀF/σ² + I)⁻¹ of the graph model's coefficients."""
        design = self._design
        identity = np.eye(design.shape[1], dtype=np.float32)
        if len(design) < design.shape[1]:
            return identity - design.T @ np.linalg.solve(self._gram, design).astype(np.float32)
        return self._settings.label_noise * np.linalg.inv(self._gram).astype(np.float32)

    def _clamp_labels(self, probabilities: np.ndarray) -> np.ndarray:
        probabilities[self._labeled] = self._targets
        return probabilities

    def _fit_graph_model(self, kernel_features: np.ndarray) -> None:
        """Bayesian linear regression, in its dual form while that is the smaller system."""
        targets, sizes = self._targets, self._targets.sum(axis=0)
        max_weight = MAX_EXTRA_GROUP_WEIGHT + 10 * np.median(sizes)
        weights = np.minimum(1, max_weight / (targets @ sizes)).astype(np.float32)
        self._design = design = kernel_features[self._labeled] * np.sqrt(weights)[:, None]
        residuals = np.sqrt(weights)[:, None] * (targets - np.average(targets, 0, weights))
        is_dual = len(design) < design.shape[1]
        self._gram = (design @ design.T if is_dual else design.T @ design).astype(np.float64)
        self._gram[np.diag_indices(len(self._gram))] += self._settings.label_noise
        if is_dual:
            coefficients = design.T @ np.linalg.solve(self._gram, residuals).astype(np.float32)
        else:
            coefficients = np.linalg.solve(self._gram, design.T @ residuals).astype(np.float32)
        self.graph_coefficients = self._settings.graph_scale * coefficients
        self.graph_scores = (self.graph_coefficients.T @ kernel_features.T).T

    def _run_centroid_iterations(self, directions: np.ndarray, probabilities: np.ndarray) -> None:
        """Two EM steps. Many more would let the centroids drift to the densest regions."""
        graph_weight, *_, centroid_weight = self._settings.prior_weights
        balance = self._settings.balance
        self.fit_centroids(directions, balance_probabilities(probabilities, balance)[0])
        scores = [self.graph_scores, (self._centroids @ directions.T).T]
        probabilities = combine_scores(scores, np.array([graph_weight, centroid_weight]))
        self.fit_centroids(directions, balance_probabilities(probabilities, balance)[0])


def combine_scores(
    scores: list[np.ndarray], weights: np.ndarray, offsets: np.ndarray | None = None
) -> np.ndarray:
    """Return the softmax of the weighted sum of `scores`, plus `offsets`."""
    total = float(weights[0]) * scores[0]
    for weight, each in zip(weights[1:], scores[1:], strict=True):
        total += float(weight) * each
    return softmax(total if offsets is None else total + offsets)


def balance_probabilities(
    probabilities: np.ndarray, balance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Pull the groups' total probabilities towards equal, and return the result and the factors.

    These are Sinkhorn iterations with a relaxed marginal. Without them, a diffuse group absorbs the
    ambiguous rows of all the others.
    """
    row_count, group_count = probabilities.shape
    factors = np.ones(group_count, np.float32)
    if not balance:
        return probabilities, factors
    for _ in range(5):
        totals = (1 / (probabilities @ factors)) @ probabilities
        factors = (totals * (group_count / row_count)) ** -balance
    return rescale_probabilities(probabilities, factors), factors


def rescale_probabilities(probabilities: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Multiply each group's probability by its factor, and normalise each row, in place."""
    probabilities *= factors
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def fit_model_weights(
    scores: np.ndarray, true_columns: np.ndarray, settings: EnsembleSettings, assigned_share: float
) -> np.ndarray:
    """Minimise the log loss of held-out `scores` (models × rows × groups) + penalty·|w − w0|²."""
    prior = np.array([weight for weight in settings.prior_weights if weight])
    weights = prior
    penalty = 2 * settings.weight_penalty * (1 - ASSIGNMENT_PENALTY_DISCOUNT * assigned_share)
    scores = scores - scores[:, np.arange(len(true_columns)), true_columns, None]
    for _ in range(6):  # Newton's method, with short steps so that it cannot overshoot.
        weighted = scores * softmax(np.tensordot(weights.astype(np.float32), scores, 1))
        means = weighted.sum(axis=2, dtype=np.float64)
        gradient = means.sum(axis=1) + penalty * (weights - prior)
        hessian = np.tensordot(weighted, scores, ((1, 2), (1, 2))) - means @ means.T
        hessian += penalty * np.eye(len(weights))
        free = np.flatnonzero((weights > MIN_MODEL_WEIGHT) | (gradient < 0))
        step = np.zeros(len(weights))
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        weights = np.maximum(weights - step / max(1, np.abs(step).max() / 0.2), MIN_MODEL_WEIGHT)
    return weights
