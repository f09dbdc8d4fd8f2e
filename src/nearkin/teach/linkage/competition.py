"""Let the candidate pairs of a record compete for it, by belief propagation over matchings.

For a pair (a, b) with score s, where each endpoint has an exclusivity κ in [0, 1]:

    log_odds(a, b) = s − κ_a log(1 + Σ_{c≠b} μ_{c→a}) − κ_b log(1 + Σ_{c≠a} μ_{c→b})
    μ_{c→a} = exp(s(a, c)) / (1 + Σ_{d≠a} μ_{d→c})^κ_c

κ = 1 gives the marginals of a one-to-one matching, and κ = 0 leaves the pairs independent.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.numerics.union_find import UnionFind

ITERATION_COUNT = 8
# Bounds the messages, so that subtracting one from a record's total leaves significant digits.
MAX_SCORE = 28.0


class Beliefs(NamedTuple):
    """The result of propagation. Row 0 of a 2-D array is the left endpoint and row 1 the right.

    Attributes
    ----------
    log_odds : array of shape (pair_count,)
    messages : array of shape (2, pair_count)
        μ from the pair to each of its endpoints.
    competitor_masses : array of shape (2, pair_count)
        1 + the other pairs' messages to each endpoint.
    """

    log_odds: np.ndarray
    messages: np.ndarray
    competitor_masses: np.ndarray


@dataclass(frozen=True, eq=False)
class PairGraph:
    """Candidate pairs as edges. `endpoints` is an int32 array of shape (2, pair_count)."""

    endpoints: np.ndarray
    record_count: int

    @cached_property
    def incidence(self) -> sparse.csr_array:
        """For each record, its entries in a flattened array of shape (2, pair_count)."""
        size = self.endpoints.size
        entries = (np.ones(size, np.int8), self.endpoints.ravel(), np.arange(size + 1))
        return sparse.csc_array(entries, shape=(self.record_count, size)).tocsr()

    def find_components(self) -> np.ndarray:
        """Return for each record the lowest record of its connected component."""
        union_find = UnionFind(self.record_count)
        union_find.union_pairs(*self.endpoints.astype(np.int64, order="C"))
        return union_find.find_roots(np.arange(self.record_count))

    def compute_maxima(self, values: np.ndarray, initial: float = -np.inf) -> np.ndarray:
        """Return for each record the maximum of `values` over its pairs."""
        maxima = np.full(self.record_count, initial, values.dtype)
        for rows in self.endpoints:
            np.maximum.at(maxima, rows, values)
        return maxima

    def propagate_beliefs(
        self, scores: np.ndarray, exclusivities: np.ndarray, iteration_count: int = ITERATION_COUNT
    ) -> Beliefs:
        """Return the beliefs, given κ for the left and for the right endpoints."""
        # Compressing, not clipping, large scores keeps their order.
        knee = MAX_SCORE / 2
        scores = np.where(scores > knee, knee + knee * np.tanh(scores / knee - 1), scores)
        odds = np.exp(scores, dtype=np.float64)
        messages, masses = np.array([odds, odds]), np.ones(self.endpoints.shape)
        totals = np.array([np.bincount(rows, odds, self.record_count) for rows in self.endpoints])
        for _ in range(iteration_count if exclusivities.any() else 1):
            for side, other in ((0, 1), (1, 0)):
                competitors = (totals[0] + totals[1]).take(self.endpoints[side]) - messages[side]
                masses[side] = 1 + competitors.clip(min=0)
                messages[other] = odds / masses[side] ** float(exclusivities[side])
                totals[other] = np.bincount(
                    self.endpoints[other], messages[other], self.record_count
                )
        return Beliefs(scores - exclusivities @ np.log(masses), messages, masses)

    def average_competitors(
        self, beliefs: Beliefs, features: np.ndarray, pairs: np.ndarray, side: int
    ) -> np.ndarray:
        """Return the gradient of log(`competitor_masses[side, pairs]`) in the feature weights.

        It is the mean of the competitors' features, each weighted by its share of the mass.
        """
        pair_count = self.endpoints.shape[1]
        competitors = self.incidence[self.endpoints[side, pairs]]
        owners = np.arange(len(pairs)).repeat(np.diff(competitors.indptr))
        competitor_pairs = competitors.indices % pair_count
        shares = beliefs.messages.ravel()[competitors.indices] * (competitor_pairs != pairs[owners])
        shares /= beliefs.competitor_masses[side, pairs][owners]
        entries = (shares.astype(np.float32), competitor_pairs, competitors.indptr)
        return sparse.csr_array(entries, shape=(len(pairs), pair_count)) @ features
