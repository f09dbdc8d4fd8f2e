"""Maps the model's probability of a row's group to the frequency with which it is right.

The model assumes that its groups are the user's, and with few answers they often are not. So

    logit(confidence) = INTERCEPT + (SLOPE + SLOPE_PER_EVIDENCE·e)·logit(p)
                        + EVIDENCE_WEIGHT·e + HOMOPHILY_WEIGHT·logit(h),

where p is the model's probability, e = log(1 + answered rows per group), and h is the share of the
graph's edges that stay within a group. The coefficients are a logistic regression over simulated
lessons on the thirteen tuning tasks.
"""

import numpy as np

from nearkin.teach.clustering.guided.posterior import GuidedPosterior

INTERCEPT = -1.99
SLOPE, SLOPE_PER_EVIDENCE = 0.29, 0.11
EVIDENCE_WEIGHT = 0.57
HOMOPHILY_WEIGHT = 0.41

# The ranges that the regression saw.
MAX_ROWS_PER_GROUP = 35
MAX_PROBABILITY = 1 - 1e-4
MAX_HOMOPHILY = 0.99

# Cannot-links alone confirm no group, so at most this many answered rows count for each member.
MAX_ANSWERED_PER_MEMBER = 3


def calibrate_confidence(fit: GuidedPosterior, probabilities: np.ndarray) -> np.ndarray:
    group_count, neighbors = len(fit.members), fit.graph.neighbors
    if group_count == 1 or not neighbors.size:
        return probabilities
    member_count = sum(map(len, fit.members.values())) - group_count
    answered_count = min(len(fit.labeled) - group_count, MAX_ANSWERED_PER_MEMBER * member_count)
    evidence = np.log1p(min(answered_count / group_count, MAX_ROWS_PER_GROUP))
    columns = fit.posterior[: len(neighbors)].argmax(axis=1)
    homophily = np.mean(columns[neighbors] == columns[:, None])
    log_odds = (SLOPE + SLOPE_PER_EVIDENCE * evidence) * _to_log_odds(
        probabilities, MAX_PROBABILITY
    )
    log_odds += INTERCEPT + EVIDENCE_WEIGHT * evidence
    log_odds += HOMOPHILY_WEIGHT * _to_log_odds(homophily, MAX_HOMOPHILY)
    return 1 / (1 + np.exp(-log_odds))


def _to_log_odds(probabilities: np.ndarray | np.floating, limit: float) -> np.ndarray:
    clipped = np.clip(probabilities, 1 - limit, limit, dtype=np.float64)
    return np.log(clipped / (1 - clipped))
