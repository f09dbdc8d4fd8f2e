"""Refines the ensemble's prediction by each row's neighbours: mean field in a Potts model.

The result is more accurate but overconfident, so it gives the labels and chooses no question.
"""

from copy import copy

import numpy as np

from nearkin.teach.clustering.guided.ensemble import (
    balance_probabilities,
    combine_scores,
    rescale_probabilities,
)
from nearkin.teach.clustering.guided.knn_graph import Interpolation
from nearkin.teach.clustering.guided.posterior import GuidedPosterior

SMOOTHING_ITERATIONS = 4
LABELED_VOTE_WEIGHT = 2.0  # Of an answered row among a row's neighbours.
MIN_VOTE = 0.02  # Bounds how strongly a row's neighbours can rule a group out.


class SmoothedModel:
    """Adds w·log(mean probability among the neighbours) to the scores, and refits the centroids.

    Attributes
    ----------
    posterior : ndarray of shape (len(fit.rows), column_count)
    """

    def __init__(self, fit: GuidedPosterior) -> None:
        self.posterior, self._size_factors = fit.posterior, fit.size_factors
        self._ensemble, self._weights = copy(fit.ensemble), fit.weights
        self._offsets: np.ndarray | None = None
        settings, features, size = fit.settings, fit.features, len(fit.sample.rows)
        scores, beliefs = fit.scores, fit.posterior[fit.labeled]
        for _ in range(SMOOTHING_ITERATIONS if settings.smoothing_weight else 0):
            if features.directions.size:
                self._ensemble.fit_centroids(features.directions, self.posterior)
                scores = self._ensemble.compute_scores(*features[:2], fit.ensemble.graph_scores)
            votes = np.array(self.posterior[:size], order="C")
            votes[fit.labeled[fit.labeled < size]] *= LABELED_VOTE_WEIGHT
            self._offsets = np.zeros_like(self.posterior)
            mean_votes = fit.graph.transition @ votes
            self._offsets[:size] = settings.smoothing_weight * np.log(mean_votes + MIN_VOTE)
            self.posterior, self._size_factors = balance_probabilities(
                combine_scores(scores, fit.weights, self._offsets), settings.balance
            )
            self.posterior[fit.labeled] = beliefs

    def predict_interpolated(self, interpolation: Interpolation) -> np.ndarray:
        """Return the probability of each column for rows outside the sample."""
        graph_scores = interpolation.interpolate_values(self._ensemble.graph_scores)
        scores = self._ensemble.compute_scores(*interpolation[:2], graph_scores)
        offsets = None if self._offsets is None else interpolation.interpolate_values(self._offsets)
        probabilities = combine_scores(scores, self._weights, offsets)
        return rescale_probabilities(probabilities, self._size_factors)
