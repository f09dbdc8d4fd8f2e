"""Calibrate the classifier's log odds on the answers, and estimate precision and recall."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, softmax

from nearkin.teach.linkage.classifier import ERROR_RATE, TrainingSet

# The factor on the log odds has a log-normal prior with median 1, evaluated on this grid.
SCALE_GRID = np.geomspace(0.05, 4, 60)
LOG_SCALE_DEVIATION = 0.5
# Of the log of the expected error counts, for what two calibration factors cannot correct.
MISSPECIFICATION_DEVIATION = 0.15
DRAW_COUNT = 1000
INTERVAL_QUANTILES = (0.025, 0.975)
HISTOGRAM_EDGES = np.linspace(-30, 30, 241)
# Errors that no probability shows, as a mean share of the matches: true pairs that blocking or the
# model dismissed, and false ones that the model is sure of. Answers without such a surprise make
# them less likely, as in the rule of succession.
UNSEEN_ERROR_PRIOR_COUNT = 20


class Quality(NamedTuple):
    """The expected pairwise quality of the matches, with 95% credible intervals.

    Attributes
    ----------
    precision : float
        The expected share of the matched pairs that are true matches.
    recall : float
        The expected share of the true matches that are matched.
    precision_interval, recall_interval : tuple of float
        Lower and upper bounds, rounded outwards to two decimals.
    can_stop : bool
        Whether further answers are expected to change little.
    """

    precision: float
    recall: float
    precision_interval: tuple[float, float]
    recall_interval: tuple[float, float]
    can_stop: bool


@dataclass(frozen=True, eq=False)
class Calibration:
    """The posterior of two factors, one on negative and one on positive log odds.

    Attributes
    ----------
    grid_probabilities : array of shape (2, len(SCALE_GRID))
    """

    grid_probabilities: np.ndarray

    @classmethod
    def fit(cls, left_out_log_odds: np.ndarray, answers: TrainingSet) -> Self:
        margins = np.where(answers.is_same, left_out_log_odds, -left_out_log_odds)
        fits = ERROR_RATE + (1 - 2 * ERROR_RATE) * expit(SCALE_GRID[:, None] * margins)
        is_positive = left_out_log_odds > 0
        log_likelihoods = np.array([~is_positive, is_positive]) * answers.weights @ np.log(fits).T
        log_prior = -((np.log(SCALE_GRID) / LOG_SCALE_DEVIATION) ** 2) / 2
        return cls(softmax(log_likelihoods + log_prior, axis=1))

    @property
    def scales(self) -> np.ndarray:
        """The geometric mean of each factor, but at most 1: answers rarely justify more."""
        return np.exp(self.grid_probabilities @ np.log(SCALE_GRID)).clip(max=1)

    def compute_probabilities(self, log_odds: np.ndarray) -> np.ndarray:
        negative, positive = self.scales
        return expit(log_odds * np.where(log_odds > 0, positive, negative)).astype(np.float32)


class PairHistograms(NamedTuple):
    """Numbers of record pairs by calibrated log odds, between `HISTOGRAM_EDGES`.

    Attributes
    ----------
    matched, unmatched : arrays of shape (len(HISTOGRAM_EDGES) - 1,)
    batch_sizes : array of the same shape
        How many of a bin's `unmatched` pairs are true or false together, on average.
    weak_share : float
        The share of the matched pairs that only transitivity found. As in Good-Turing estimation,
        it is the order of magnitude of the share that nothing found.
    concentration : float
        The probability that two matched pairs are in one entity. With few large entities, one
        error is a large share of the pairs.
    """

    matched: np.ndarray
    unmatched: np.ndarray
    batch_sizes: np.ndarray
    weak_share: float
    concentration: float


def build_histogram(probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the total of `weights` in each bin of the log odds of `probabilities`."""
    bins = np.searchsorted(expit(HISTOGRAM_EDGES[1:-1]), probabilities)
    return np.bincount(bins, weights, len(HISTOGRAM_EDGES) - 1)


def estimate_quality(
    histograms: PairHistograms,
    calibration: Calibration,
    boundary_deviation: float,
    answer_count: int,
    can_stop: bool,
) -> Quality:
    """Simulate the true state of the pairs, under draws of everything that is uncertain.

    `boundary_deviation` is the posterior standard deviation of the log odds near 0.
    """
    generator = np.random.default_rng(0)
    centers = (HISTOGRAM_EDGES[1:] + HISTOGRAM_EDGES[:-1]) / 2
    negative, positive = (
        generator.choice(SCALE_GRID, (DRAW_COUNT, 1), p=probabilities) / scale
        for probabilities, scale in zip(
            calibration.grid_probabilities, calibration.scales, strict=True
        )
    )
    shifts = generator.normal(0, boundary_deviation, (DRAW_COUNT, 1))
    probabilities = expit(centers * np.where(centers > 0, positive, negative) + shifts)
    probabilities[:, [0, -1]] = 0, 1  # Answered pairs.
    matched_count = round(histograms.matched.sum())
    false_counts = generator.poisson((1 - probabilities) @ histograms.matched)
    batch_sizes = histograms.batch_sizes.clip(min=1)
    missed_counts = (
        generator.poisson(probabilities * histograms.unmatched / batch_sizes) @ batch_sizes
    )
    factors = generator.lognormal(0, MISSPECIFICATION_DEVIATION, (2, DRAW_COUNT))
    false_counts, missed_counts = np.array([false_counts, missed_counts]) * factors
    trial_count = 1 / (1 / (UNSEEN_ERROR_PRIOR_COUNT + answer_count) + histograms.concentration)
    unseen_false, unseen_missed = generator.beta(0.5, trial_count, (2, DRAW_COUNT))
    unseen_missed += (1 - unseen_missed) * generator.random(DRAW_COUNT) * histograms.weak_share
    correct_counts = (matched_count - false_counts).clip(min=0) * (1 - unseen_false)
    precisions = correct_counts / matched_count if matched_count else np.ones(DRAW_COUNT)
    recalls = (
        (1 - unseen_missed) * (correct_counts + 1e-9) / (correct_counts + missed_counts + 1e-9)
    )
    return Quality(
        float(precisions.mean()),
        float(recalls.mean()),
        _compute_interval(precisions),
        _compute_interval(recalls),
        can_stop,
    )


def _compute_interval(draws: np.ndarray) -> tuple[float, float]:
    low, high = 100 * np.quantile(draws, INTERVAL_QUANTILES)
    return float(np.floor(low)) / 100, float(np.ceil(high)) / 100
