"""Active learning: rank pairs by how much an answer would lower the expected log loss.

An answer helps in two ways, both counted in nats over all pairs:

- it narrows the classifier's posterior, which moves every pair near the decision boundary;
- it settles whether two tight clusters are one entity, which decides every pair between them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import entr, expit

from nearkin.teach.linkage.classifier import Linearization, PairScorer, Posterior
from nearkin.teach.linkage.records import encode_pairs

# Pairs further than this from the boundary are sampled only if too few are nearer.
MAX_POOL_LOG_ODDS = 8.0
MIN_POOL_SIZE = 200
# Boundary questions cannot show that a confident prediction is wrong. So after the first
# `AUDIT_START` answers, one in `AUDIT_PERIOD` checks a pair that the model is fairly sure of.
AUDIT_START = 20
AUDIT_PERIOD = 4
# An answer says most about the scale of the log odds where their calibrated value is this.
AUDIT_LOG_ODDS = 2.4


class QuestionPool(NamedTuple):
    """Pairs that may be asked about. Each array has one entry for each.

    Attributes
    ----------
    pairs : int array
        Indices into the candidate pairs.
    impacts : float array
        The number of record pairs that the answer decides.
    weights : float array
        The number of record pairs that the entry stands for in the loss.
    groups : int64 array
        Equal for pairs between the same two clusters; -1 within a cluster.
    """

    pairs: np.ndarray
    linearization: Linearization
    impacts: np.ndarray
    weights: np.ndarray
    groups: np.ndarray


def build_pool(
    scorer: PairScorer,
    closed_pairs: np.ndarray,
    clusters: np.ndarray,
    multiplicities: np.ndarray,
    max_size: int,
) -> QuestionPool:
    """Sample the pairs near the boundary, with one typical pair for each two `clusters`.

    `closed_pairs` are left out. `multiplicities` counts the records that each node stands for.
    """
    log_odds = scorer.log_odds
    distances = abs(log_odds)
    distances[closed_pairs] = np.inf
    rank = min(MIN_POOL_SIZE, len(distances) - 1)
    limit = np.partition(distances, rank)[rank] if len(distances) else 0
    pairs = np.flatnonzero((distances <= max(limit, MAX_POOL_LOG_ODDS)) & np.isfinite(distances))
    a, b = clusters[scorer.graph.endpoints[:, pairs]]
    groups = np.where(a == b, -1 - pairs, encode_pairs(a, b))
    order = np.lexsort((log_odds[pairs], groups))
    _, starts, counts = np.unique(groups[order], return_index=True, return_counts=True)
    medians = order[starts + counts // 2]
    sizes = np.bincount(clusters[: len(multiplicities)], multiplicities, len(clusters))
    pair_sizes = multiplicities[scorer.graph.endpoints[:, pairs[medians]]].prod(axis=0)
    impacts = np.where(groups[medians] < 0, pair_sizes, sizes[a[medians]] * sizes[b[medians]])
    weights = (pair_sizes * counts).astype(np.float64)
    if len(medians) > max_size:
        # Priority sampling keeps the uncertain and the consequential pairs, and unbiased weights.
        importances = impacts * expit(-distances[pairs[medians]] / 2)
        priorities = importances / np.random.default_rng(0).random(len(medians))
        ranking = np.argpartition(-priorities, max_size)
        kept = np.sort(ranking[:max_size])
        weights = weights[kept] * (priorities[ranking[max_size]] / importances[kept]).clip(min=1)
        medians, impacts = medians[kept], impacts[kept]
    selected = pairs[medians]
    return QuestionPool(
        selected, scorer.linearize_pairs(selected), impacts, weights, groups[medians].clip(min=-1)
    )


def estimate_gains(pool: QuestionPool, posterior: Posterior) -> np.ndarray:
    """Return the expected reduction of the log loss from asking each pair of `pool`."""
    gradients = pool.linearization.gradients
    effects = gradients @ posterior.covariance
    variances = np.einsum("ij,ij->i", effects, gradients)
    log_odds = pool.linearization.predict_log_odds(posterior.mean)
    probabilities = expit(log_odds)
    curvatures = probabilities * (1 - probabilities)
    loss_hessian = (gradients.T * (pool.weights * curvatures)) @ gradients
    variance_reductions = np.einsum("ij,ij->i", effects @ loss_hessian, effects)
    model_gains = variance_reductions / 2 * curvatures / (1 + curvatures * variances)
    direct_gains = pool.impacts * (entr(probabilities) + entr(1 - probabilities))
    return model_gains + direct_gains


def rank_questions(
    pool: QuestionPool, posterior: Posterior, scales: np.ndarray, answer_count: int
) -> np.ndarray:
    """Return the indices into `pool`, the next question first.

    `scales` calibrate the negative and the positive log odds; see `quality.Calibration`.
    """
    audit_count, phase = divmod(answer_count - AUDIT_START, AUDIT_PERIOD)
    if audit_count < 0 or phase:
        return np.argsort(-estimate_gains(pool, posterior), kind="stable")
    # Two audits in three check a predicted match.
    target = -AUDIT_LOG_ODDS / scales[0] if audit_count % 3 == 2 else AUDIT_LOG_ODDS / scales[1]
    log_odds = pool.linearization.predict_log_odds(posterior.mean)
    return np.argsort(abs(log_odds - target), kind="stable")
