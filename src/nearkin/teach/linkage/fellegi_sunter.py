"""The Fellegi-Sunter model: weigh each field's agreement, fitted to the records without labels.

A field at agreement level l adds log(m_l / u_l) to a pair's log odds, where m_l and u_l are the
probabilities of that level among matches and among non-matches. Agreeing on a value of frequency f
multiplies u_l by f^β / E[f^β], so that a rare value counts for more.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from nearkin.teach.linkage.comparisons import (
    DIFFERENT,
    EQUAL,
    LEVEL_COUNT,
    MISSING,
    STRING_SWAPPED,
    Comparisons,
    map_batches,
)
from nearkin.teach.linkage.fields import FieldType
from nearkin.teach.linkage.mixture import estimate_threshold
from nearkin.teach.linkage.records import RecordSet

# Dirichlet priors on m, by level, and their weight in pairs.
STRING_PRIOR = (0, 0.06, 0.02, 0.02, 0.02, 0.04, 0.04, 0.1, 0.7)
GRADED_PRIOR = (0, 0.03, 0.03, 0.04, 0.06, 0.09, 0.12, 0.18, 0.45)
PRIOR_STRENGTH = 10
# Typical u for strings and texts. In a table of few pairs, one near-equal pair would otherwise look
# like a common coincidence. They count as much as the data at `U_PRIOR_PAIRS` pairs.
STRING_U_PRIOR = (1, 0.93, 0.04, 0.01, 0.003, 0.003, 0.003, 0.002, 0.009)
TEXT_U_PRIOR = (1, 0.75, 0.17, 0.05, 0.015, 0.006, 0.003, 0.002, 0.004)
U_PRIOR_PAIRS = 500
# β for a near-equal string; it is 1 for equal values.
NEAR_FREQUENCY_EXPONENT = 0.7
INITIAL_MATCHES_PER_RECORD = 0.05
# Only pairs this far above the threshold train m. Otherwise EM drifts from matches to pairs that
# are merely related, which explain the correlations between fields better.
TRAINING_MARGIN = 3.0
ITERATION_COUNT = 8
MAX_TRAINING_PAIRS = 60_000
# Added to the count of each level in the random sample, which may be too small to contain it.
RANDOM_PSEUDOCOUNT = 0.3


@dataclass(frozen=True, eq=False)
class FellegiSunterModel:
    """Arrays have shape (field_count, LEVEL_COUNT)."""

    log_m: np.ndarray
    log_u: np.ndarray  # Divided by E[f^β].
    frequency_exponents: np.ndarray
    prior_log_odds: float
    threshold: float = 0.0  # See `estimate_threshold`.

    def compute_weights(self, comparisons: Comparisons) -> np.ndarray:
        """Return each field's log likelihood ratio, with shape (field_count, pair_count)."""
        weights = np.empty(comparisons.levels.shape, np.float32)
        for field, levels in enumerate(comparisons.levels):
            levels = levels.astype(np.intp)
            log_u = (
                self.frequency_exponents[field].take(levels) * comparisons.log_frequencies[field]
            )
            log_u += self.log_u[field].take(levels)
            weights[field] = self.log_m[field].take(levels) - log_u.clip(max=0)
        return weights

    def compute_log_odds(self, comparisons: Comparisons) -> np.ndarray:
        """Return each pair's log odds of being a match, relative to `threshold`."""
        offset = np.float32(self.prior_log_odds - self.threshold)
        return map_batches(
            lambda batch: self.compute_weights(batch).sum(axis=0) + offset, comparisons
        )

    @classmethod
    def fit(cls, records: RecordSet, candidates: Comparisons, others: Comparisons) -> Self:
        """Fit by EM over all pairs: the `candidates`, and a random sample of the `others`."""
        candidate_count = candidates.levels.shape[1]
        stride = max(1, -(-candidate_count // MAX_TRAINING_PAIRS))
        sample = candidates.select_pairs(np.arange(0, candidate_count, stride))
        levels = sample.levels.astype(np.intp)
        other_weight = (records.pair_count - candidate_count) / max(others.levels.shape[1], 1)
        other_counts = (_count_levels(others.levels) + RANDOM_PSEUDOCOUNT) * other_weight
        all_counts = _count_levels(levels) * stride + other_counts + 0.5

        is_string = np.array([[field.type is FieldType.STRING] for field in records.fields])
        prior_counts = PRIOR_STRENGTH * np.where(is_string, STRING_PRIOR, GRADED_PRIOR)
        is_near = is_string & (np.arange(LEVEL_COUNT) >= STRING_SWAPPED)
        exponents = (NEAR_FREQUENCY_EXPONENT * is_near).astype(np.float32)
        exponents[:, EQUAL] = 1
        powers = np.exp(sample.log_frequencies * np.take_along_axis(exponents, levels, axis=1))
        prior_powers = np.ones(exponents.shape)
        for index, field in enumerate(records.fields):
            for exponent in set(exponents[index].tolist()) - {0} if len(field.keys) else ():
                mean_power = np.average(field.frequencies**exponent, weights=field.counts)
                prior_powers[index, exponents[index] == exponent] = mean_power

        prior_log_u = np.log(np.where(is_string, STRING_U_PRIOR, TEXT_U_PRIOR), dtype=np.float32)
        has_prior = np.array([[field.type is not FieldType.NUMBER] for field in records.fields])
        u_prior_weight = U_PRIOR_PAIRS / (U_PRIOR_PAIRS + records.pair_count)
        # How often cells are equal depends on the number of values, so it has no typical rate.
        u_prior_weights = np.float32(u_prior_weight) * (
            has_prior & (np.arange(LEVEL_COUNT) < EQUAL)
        )

        match_weights = np.zeros(levels.shape[1])
        match_count = min(INITIAL_MATCHES_PER_RECORD * len(records), records.pair_count / 2) + 0.5
        for _ in range(ITERATION_COUNT):
            match_counts = _count_levels(levels, match_weights)
            power_sums = _count_levels(levels, match_weights * powers)
            prior_weight = PRIOR_STRENGTH / 2
            mean_powers = (power_sums + prior_weight * prior_powers) / (match_counts + prior_weight)
            log_m = _compute_log_shares(match_counts + prior_counts)
            log_u = _compute_log_shares((all_counts - match_counts).clip(min=0.5))
            log_u += u_prior_weights * (prior_log_u - log_u)
            # A disagreement is never evidence for a match.
            log_m[:, DIFFERENT] = np.minimum(log_m[:, DIFFERENT], log_u[:, DIFFERENT])
            log_u -= np.log(mean_powers, dtype=np.float32)
            prior_log_odds = float(np.log(match_count / max(records.pair_count - match_count, 1)))
            scores = cls(log_m, log_u, exponents, prior_log_odds).compute_log_odds(sample)
            threshold = estimate_threshold(scores)
            match_weights = stride * expit(scores - threshold - TRAINING_MARGIN)
            match_count = stride * expit(scores - threshold).sum() + 0.5
        return cls(log_m, log_u, exponents, prior_log_odds, threshold)


def _count_levels(levels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    weights = np.broadcast_to(1.0 if weights is None else weights, levels.shape)
    return np.array([np.bincount(*row, LEVEL_COUNT) for row in zip(levels, weights, strict=True)])


def _compute_log_shares(counts: np.ndarray) -> np.ndarray:
    """Return the log share of each level among the non-missing ones, and 0 for `MISSING`."""
    log_shares = np.zeros(counts.shape, np.float32)
    present = counts[:, MISSING + 1 :]
    log_shares[:, MISSING + 1 :] = np.log(present / present.sum(axis=1, keepdims=True))
    return log_shares
