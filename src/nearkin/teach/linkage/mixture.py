"""Find where matches begin in a distribution of scores, without any labels.

Correlated fields inflate the scores of related non-matches, such as two shops in one street. Their
scores still decay about exponentially, while those of matches form a mode. Both functions fit that
two-component mixture by expectation-maximisation (an empirical null, as in local false discovery
rates).
"""

import numpy as np
from scipy.special import expit, ndtr

from nearkin.teach.linkage.competition import PairGraph

# Below this score, blocking has dropped too many non-matches for their density to be seen.
MIN_FITTED_SCORE = -6.0
MIN_MATCH_MEAN = 3.0
# The scale of the null's tail is 1 for exact log odds, and larger for correlated fields.
MAX_NULL_SCALE = 3.0
MATCH_DEVIATION_PRIOR = 5.0
MIN_FITTED_COUNT = 20
BIN_WIDTH = 0.5
# Keeps the link model from collapsing onto the pairs that are exactly equal.
MIN_LINK_DEVIATION = 2.0
LINK_ITERATION_COUNT = 10
SQRT_TWO_PI = np.sqrt(2 * np.pi)


def estimate_threshold(scores: np.ndarray) -> float:
    """Return the score, at least 0, from which matches outnumber non-matches.

    `scores` are log odds under conditional independence.
    """
    excesses = scores[scores > MIN_FITTED_SCORE] - MIN_FITTED_SCORE
    if len(excesses) < MIN_FITTED_COUNT:
        return 0.0
    counts = np.bincount((excesses / BIN_WIDTH).astype(np.int64))
    centers = (np.arange(len(counts)) + 0.5) * BIN_WIDTH
    min_mean = MIN_MATCH_MEAN - MIN_FITTED_SCORE
    probabilities = expit(centers - min_mean)
    for _ in range(60):
        match_counts, null_counts = counts * probabilities, counts * (1 - probabilities)
        match_count, null_count = match_counts.sum() + 1e-3, null_counts.sum() + 1e-3
        mean = max(match_counts @ centers / match_count, min_mean)
        squared_error = match_counts @ (centers - mean) ** 2 + MATCH_DEVIATION_PRIOR**2
        deviation = np.sqrt(squared_error / (match_count + 1))
        scale = np.clip(null_counts @ centers / null_count, 1, MAX_NULL_SCALE)
        residuals = (centers - mean) / deviation
        # A score far above the matches' mean is a match, though the null has the heavier tail.
        log_odds = (
            np.log(match_count / (deviation * SQRT_TWO_PI * ndtr(mean / deviation)))
            - np.where(residuals < 2, residuals**2 / 2, 0)
            - (np.log(null_count / scale) - centers / scale)
        )
        probabilities = expit(log_odds)
    is_match = np.append(log_odds[:-1] + residuals[:-1].clip(min=0) ** 2 / 2 > 0, True)
    return max(0.0, float(centers[is_match.argmax()]) + MIN_FITTED_SCORE)


def estimate_link_count(
    graph: PairGraph, scores: np.ndarray, table_sizes: tuple[int, int]
) -> float:
    """Return the expected number of one-to-one links, given any increasing `scores`.

    With M links between tables of n and m records, the prior odds of a link between two records
    that are still free are M / ((n − M)(m − M)). So weak scores suffice when few are free.
    """
    first_count, second_count = table_sizes
    one_to_one = np.ones(2)
    min_score = np.median(scores)
    probabilities = expit(graph.propagate_beliefs(scores - min_score, one_to_one).log_odds)
    for _ in range(LINK_ITERATION_COUNT):
        link_count = min(probabilities.sum(), first_count, second_count) + 1e-3
        mean = probabilities @ scores / link_count
        deviation = np.sqrt(probabilities @ (scores - mean) ** 2 / link_count)
        null_weights = (1 - probabilities) * (scores > min_score)
        null_count = null_weights.sum() + 1
        scale = (null_weights @ (scores - min_score) + 1) / null_count
        deviation = max(deviation, MIN_LINK_DEVIATION)
        free_pair_count = (first_count - link_count + 1) * (second_count - link_count + 1)
        log_odds = (
            np.log(link_count / free_pair_count / (deviation * SQRT_TWO_PI))
            - ((scores - mean).clip(max=0) / deviation) ** 2 / 2
            - np.log(null_count / (first_count * second_count) / scale)
            + (scores - min_score) / scale
        )
        probabilities = expit(graph.propagate_beliefs(log_odds, one_to_one, 4).log_odds)
    return float(probabilities.sum())
