"""Bayesian logistic regression on the answered pairs, by Laplace's approximation.

Competition makes a pair's log odds nonlinear in the parameters, so the fit works on their
linearisation (Gauss-Newton). Each answer is wrong with probability `ERROR_RATE`, which bounds
the influence of one that contradicts the others.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from nearkin.teach.linkage.competition import MAX_SCORE, Beliefs, PairGraph
from nearkin.teach.linkage.prior import Prior

ERROR_RATE = 0.03
# A user who corrects a confident match has picked an exception, which says little about the rest.
# So the mode that takes surprises at face value must win by more than one answer can give.
OVERTURN_MARGIN = -np.log(ERROR_RATE)
MAX_NEWTON_STEPS = 30
# Of any answered pair's log odds, in one step.
MAX_STEP_SIZE = 2.0
TOLERANCE = 0.01


class TrainingSet(NamedTuple):
    """Answers about candidate pairs: their indices, verdicts and weights."""

    pairs: np.ndarray
    is_same: np.ndarray
    weights: np.ndarray


class Posterior(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray


class Linearization(NamedTuple):
    """Some pairs' log odds near `origin`: `log_odds + gradients @ (parameters - origin)`."""

    origin: np.ndarray
    log_odds: np.ndarray
    gradients: np.ndarray

    def predict_log_odds(self, parameters: np.ndarray) -> np.ndarray:
        return self.log_odds + self.gradients @ (parameters - self.origin)

    def select_pairs(self, indices: np.ndarray) -> Linearization:
        return Linearization(self.origin, self.log_odds[indices], self.gradients[indices])


class PairScorer:
    """The log odds of all candidate pairs under one parameter vector, given the answers.

    An answered pair wins or leaves the competition for its records. Its own log odds stay those
    that the model predicts for it. `excluded_pairs` cannot match unless they are answered.
    """

    def __init__(
        self,
        graph: PairGraph,
        features: np.ndarray,
        parameters: np.ndarray,
        answers: TrainingSet,
        excluded_pairs: np.ndarray,
    ) -> None:
        self.graph, self.features, self.parameters = graph, features, parameters
        self.exclusivities = parameters[-2:].clip(0, 1)
        scores = features @ parameters[:-2].astype(np.float32)
        clamped = scores.copy()
        clamped[excluded_pairs] = -MAX_SCORE
        clamped[answers.pairs] = np.where(answers.is_same, 2 * MAX_SCORE, -MAX_SCORE)
        self.beliefs: Beliefs = graph.propagate_beliefs(clamped, self.exclusivities)
        self.log_odds = self.beliefs.log_odds
        penalties = self.exclusivities @ np.log(self.beliefs.competitor_masses[:, answers.pairs])
        self.log_odds[answers.pairs] = scores[answers.pairs] - penalties

    def linearize_pairs(self, pairs: np.ndarray) -> Linearization:
        gradients = self.features[pairs].astype(np.float64)
        for side in np.flatnonzero(self.exclusivities).tolist():
            competitors = self.graph.average_competitors(self.beliefs, self.features, pairs, side)
            gradients -= self.exclusivities[side] * competitors
        gradients = np.hstack([gradients, -np.log(self.beliefs.competitor_masses[:, pairs]).T])
        origin = np.append(self.parameters[:-2], self.exclusivities)
        return Linearization(origin, self.log_odds[pairs], gradients)


def fit_posterior(prior: Prior, answered: Linearization, answers: TrainingSet) -> Posterior:
    """Return the posterior, with the exclusivities within [0, 1]."""
    posterior = _find_mode(Posterior(prior.mean, prior.covariance), answered, answers)
    for index in (-2, -1):
        mean, covariance = posterior
        excess = mean[index] - mean[index].clip(0, 1)
        if excess:
            shift = covariance[index] * excess / covariance[index, index]
            posterior = Posterior(mean - shift, covariance)
    posterior.mean[-2:] = posterior.mean[-2:].clip(0, 1).round(6)
    return posterior


def _find_mode(prior: Posterior, answered: Linearization, answers: TrainingSet) -> Posterior:
    # In whitened coordinates z, the parameters are prior.mean + factor @ z and z ~ N(0, I).
    variances, axes = np.linalg.eigh(prior.covariance)
    factor = axes * np.sqrt(variances.clip(min=1e-20))
    signs = np.where(answers.is_same, 1.0, -1.0)
    design = signs[:, None] * (answered.gradients @ factor)
    prior_margins = signs * answered.predict_log_odds(prior.mean)
    identity = np.eye(len(factor))

    def run_newton(whitened: np.ndarray, error_rate: float) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the log posterior at the mode nearest `whitened`, the mode and its Hessian."""
        for _ in range(MAX_NEWTON_STEPS):
            fits = expit(prior_margins + design @ whitened)
            likelihoods = (1 - error_rate) * fits + error_rate * (1 - fits)
            reliabilities = (1 - error_rate) * fits / likelihoods
            gradient = design.T @ (answers.weights * (reliabilities - fits)) - whitened
            hessian = identity + (design.T * (answers.weights * fits * (1 - fits))) @ design
            step = np.linalg.solve(hessian, gradient)
            step_size = abs(design @ step).max(initial=0)
            whitened = whitened + step / max(1, step_size / MAX_STEP_SIZE)
            if step_size < TOLERANCE:
                break
        return answers.weights @ np.log(likelihoods) - whitened @ whitened / 2, whitened, hessian

    # Either a surprising answer is wrong, or the prior is. Each explanation has its own mode.
    origin = np.zeros(len(factor))
    near, far = (run_newton(start, ERROR_RATE) for start in (origin, run_newton(origin, 1e-300)[1]))
    _, mode, hessian = far if far[0] > near[0] + OVERTURN_MARGIN else near
    return Posterior(prior.mean + factor @ mode, factor @ np.linalg.solve(hessian, factor.T))


def predict_left_out(
    posterior: Posterior, answered: Linearization, answers: TrainingSet
) -> np.ndarray:
    """Return each answered pair's log odds had it not been answered, by one Newton step."""
    log_odds = answered.predict_log_odds(posterior.mean)
    variances = np.einsum("ij,ij->i", answered.gradients @ posterior.covariance, answered.gradients)
    signs = np.where(answers.is_same, 1.0, -1.0)
    fits = expit(signs * log_odds)
    reliabilities = (1 - ERROR_RATE) * fits / ((1 - ERROR_RATE) * fits + ERROR_RATE * (1 - fits))
    leverages = answers.weights * fits * (1 - fits) * variances
    return log_odds - signs * answers.weights * (reliabilities - fits) * variances / (1 - leverages)
