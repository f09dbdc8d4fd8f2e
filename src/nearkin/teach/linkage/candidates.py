"""Block, compare and weigh the records: everything that does not depend on an answer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.teach.linkage.blocking import propose_pairs, propose_transitive_pairs
from nearkin.teach.linkage.comparisons import Comparisons, compare_pairs, concatenate_comparisons
from nearkin.teach.linkage.competition import PairGraph
from nearkin.teach.linkage.fellegi_sunter import FellegiSunterModel
from nearkin.teach.linkage.records import (
    RecordSet,
    decode_pairs,
    encode_pairs,
    find_keys,
    sort_unique,
)

# Random pairs that estimate u: a fixed number, or one for this many records if that is more.
MIN_RANDOM_PAIRS = 30_000
RECORDS_PER_RANDOM_PAIR = 5
# Pairs above these log odds are followed to the partners of their records.
MIN_TRANSITIVE_LOG_ODDS = -3.0
# A second round of that runs if the first increased the number of pairs by this share.
MIN_TRANSITIVE_GROWTH = 0.1


@dataclass(frozen=True, eq=False)
class Candidates:
    """The compared pairs of `records`, sorted by key, and the model fitted to them."""

    records: RecordSet
    keys: np.ndarray
    comparisons: Comparisons
    model: FellegiSunterModel

    @cached_property
    def graph(self) -> PairGraph:
        return PairGraph(np.array(decode_pairs(self.keys)), len(self.records))


def build_candidates(records: RecordSet) -> Candidates:
    keys = propose_pairs(records)
    comparisons = compare_pairs(records, keys)
    random_keys = _sample_pairs(records)
    random_comparisons = compare_pairs(records, random_keys)

    def fit_model() -> FellegiSunterModel:
        others = random_comparisons.select_pairs(np.flatnonzero(find_keys(keys, random_keys) < 0))
        return FellegiSunterModel.fit(records, comparisons, others)

    model = fit_model()
    for _ in range(0 if records.is_linking else 2):
        log_odds = model.compute_log_odds(comparisons)
        is_likely = log_odds > MIN_TRANSITIVE_LOG_ODDS
        new_keys = propose_transitive_pairs(keys[is_likely], log_odds[is_likely], len(records))
        new_keys = new_keys[find_keys(keys, new_keys) < 0]
        keys = np.concatenate([keys, new_keys])
        order = np.argsort(keys, kind="stable")
        comparisons = concatenate_comparisons([comparisons, compare_pairs(records, new_keys)])
        keys, comparisons = keys[order], comparisons.select_pairs(order)
        if len(new_keys) < MIN_TRANSITIVE_GROWTH * len(keys):
            break
        model = fit_model()
    return Candidates(records, keys, comparisons, model)


def _sample_pairs(records: RecordSet) -> np.ndarray:
    generator = np.random.default_rng(0)
    sample_size = max(MIN_RANDOM_PAIRS, len(records) // RECORDS_PER_RANDOM_PAIR)
    left = generator.integers(0, records.first_count or len(records), sample_size)
    right = generator.integers(records.first_count or 0, len(records), sample_size)
    return sort_unique(encode_pairs(left, right)[left != right])
