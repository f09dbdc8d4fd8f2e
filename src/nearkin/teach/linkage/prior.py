"""The classifier's features and its Gaussian prior, which is the model used before any answer.

A pair's score is linear in its features:

- a constant;
- each short field's Fellegi-Sunter weight, and its similarity;
- each token overlap of the text fields and of the whole record. Texts repeat each other (a title
  and its description), so they share one budget of evidence instead of adding up;
- whether the two records are copies of each other.

The parameters are the feature weights followed by the two exclusivities (see `competition`).
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

from nearkin.teach.linkage.candidates import Candidates
from nearkin.teach.linkage.comparisons import (
    EQUAL,
    MISSING,
    WHOLE_RECORD,
    Comparisons,
    list_similarity_fields,
    map_batches,
)
from nearkin.teach.linkage.competition import PairGraph
from nearkin.teach.linkage.fellegi_sunter import FellegiSunterModel
from nearkin.teach.linkage.fields import MISSING_CODE, FieldType
from nearkin.teach.linkage.mixture import estimate_link_count, estimate_threshold
from nearkin.teach.linkage.records import RecordSet

# Nats between texts that share nothing and texts that are equal.
TEXT_EVIDENCE = 20.0
# Short fields beside texts are partly repeated in them, and count for this share.
SHORT_FIELD_DISCOUNT = 0.6
# Added to the deviation of a similarity, so that a nearly constant one gets no large weight.
SIMILARITY_NOISE = 0.1
MAX_SAMPLE_PAIRS = 60_000
# With fewer fields, a Fellegi-Sunter model cannot be identified from unlabelled pairs. The
# threshold then comes from the texts' own scores.
MIN_IDENTIFIED_FIELD_COUNT = 3
# With fewer candidate pairs, the number of matches is too uncertain to set the intercept alone.
INTERCEPT_PRIOR_PAIRS = 300
# Records of two tables are copies if they differ nowhere, and agree on fields with this share of
# the information. Copies match even where a table is too small or too plain to show that.
MIN_COPY_INFORMATION_SHARE = 0.75
COPY_LOG_ODDS = 4.0

# Prior standard deviations.
INTERCEPT_DEVIATION = 3.0
SCALE_DEVIATION = 0.25  # Of a factor on the whole score.
FIELD_WEIGHT_DEVIATION = 0.3  # Of the factor on a Fellegi-Sunter weight.
FIELD_SIMILARITY_DEVIATION = 3.0  # Of a slope shared by one field's similarities.
SIMILARITY_DEVIATION = 1.5
EXCLUSIVITY_DEVIATION = 0.22

# Pairs within this many nats of the threshold are ambiguous, and those above it confident.
AMBIGUITY_MARGIN = 3.0
# Confident pairs share a record this often at most, if they do so only by being near misses.
MAX_SPURIOUS_REPEAT_SHARE = 0.45
# One table whose entities are mostly pairs. Below 1, three equal records still form an entity.
PAIRED_EXCLUSIVITY = 0.5


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Turns comparisons into features of shape (pair_count, feature_count)."""

    model: FellegiSunterModel
    short_fields: np.ndarray  # Indices of the fields that are not texts.
    neutral_similarities: np.ndarray  # Subtracted from each similarity; a missing one becomes 0.
    feature_fields: np.ndarray  # The field of each feature after the constant.
    information_shares: np.ndarray  # Of each field, among those in two tables; 0 for one table.

    def compute_features(self, comparisons: Comparisons) -> np.ndarray:
        features = np.ones((1 + len(self.feature_fields), comparisons.levels.shape[1]), np.float32)
        is_equal = comparisons.levels == EQUAL
        features[-1] = (is_equal | (comparisons.levels == MISSING)).all(axis=0)
        features[-1] *= self.information_shares @ is_equal >= MIN_COPY_INFORMATION_SHARE
        weights, similarities = np.split(features[1:-1], [len(self.short_fields)])
        weights[:] = self.model.compute_weights(comparisons)[self.short_fields]
        np.subtract(comparisons.similarities, self.neutral_similarities[:, None], out=similarities)
        similarities[np.isnan(similarities)] = 0
        return np.ascontiguousarray(features.T)


@dataclass(frozen=True, eq=False)
class Prior:
    feature_map: FeatureMap
    features: np.ndarray  # Of the candidate pairs.
    mean: np.ndarray  # Shape (feature_count + 2,).
    covariance: np.ndarray

    @classmethod
    def from_candidates(cls, candidates: Candidates, one_to_one: bool | None) -> Self:
        """Estimate the prior from the candidates alone. `one_to_one` is None to infer it."""
        records, graph = candidates.records, candidates.graph
        log_odds = candidates.model.compute_log_odds(candidates.comparisons)
        is_text = np.array([field.type is FieldType.TEXT for field in records.fields] + [True])
        short_fields = np.flatnonzero(~is_text)
        similarity_fields = list_similarity_fields(records)
        feature_map = FeatureMap(
            candidates.model,
            short_fields,
            _find_neutral_similarities(candidates, log_odds),
            np.concatenate([short_fields, similarity_fields, [WHOLE_RECORD]]),
            _compute_information_shares(records),
        )
        features = map_batches(feature_map.compute_features, candidates.comparisons)
        weights = np.zeros(features.shape[1])
        weights[1 : 1 + len(short_fields)] = SHORT_FIELD_DISCOUNT if records.has_text else 1
        text_columns = 1 + len(short_fields) + np.flatnonzero(is_text[similarity_fields])
        if records.has_text:
            weights[text_columns] = _weigh_texts(graph, features[:, text_columns])
        scores = features @ weights.astype(np.float32)

        # With this intercept, texts match from half of their evidence.
        neutral = feature_map.neutral_similarities[is_text[similarity_fields]]
        default_intercept = float(weights[text_columns] @ neutral) - TEXT_EVIDENCE / 2
        if records.has_text and len(records.fields) < MIN_IDENTIFIED_FIELD_COUNT:
            log_odds = scores + default_intercept - estimate_threshold(scores + default_intercept)
        is_copy = features[:, -1] > 0
        log_odds[is_copy] = log_odds[is_copy].clip(min=COPY_LOG_ODDS)
        if one_to_one is None:
            exclusivities = _estimate_exclusivities(candidates, scores, log_odds)
        else:
            exclusivities = np.full(2, float(one_to_one))
        if records.has_text:
            intercept = _find_intercept(candidates, scores, log_odds, exclusivities)
            shrinkage = 1 / (1 + (len(scores) / INTERCEPT_PRIOR_PAIRS) ** 2)
            weights[0] = intercept + shrinkage * (default_intercept - intercept)
        else:
            weights[0] = candidates.model.prior_log_odds - candidates.model.threshold
        if is_copy.any():
            weights[-1] = max(COPY_LOG_ODDS - weights[0] - np.quantile(scores[is_copy], 0.1), 0)
        covariance = np.zeros((len(weights) + 2, len(weights) + 2))
        covariance[:-2, :-2] = _build_covariance(
            feature_map, features, weights, scores + weights[0]
        )
        if one_to_one is None and records.is_linking:
            covariance[-2:, -2:] = EXCLUSIVITY_DEVIATION**2 * np.eye(2)
        elif one_to_one is None and exclusivities.any():  # In one table, both ends are alike.
            covariance[-2:, -2:] = EXCLUSIVITY_DEVIATION**2
        return cls(feature_map, features, np.append(weights, exclusivities), covariance)


def _compute_information_shares(records: RecordSet) -> np.ndarray:
    if records.first_count is None:  # Copies within one table are merged before any comparison.
        return np.zeros(len(records.fields), np.float32)
    entropies = [
        (field.entropy + 1e-3)
        * all(
            (codes != MISSING_CODE).any() for codes in np.split(field.codes, [records.first_count])
        )
        for field in records.fields
    ]
    return np.array(entropies, np.float32) / max(sum(entropies), 1e-9)


def _find_neutral_similarities(candidates: Candidates, log_odds: np.ndarray) -> np.ndarray:
    """Return each similarity's midpoint between the records' best pairs and all candidates."""
    is_best = log_odds >= candidates.graph.compute_maxima(log_odds)[candidates.graph.endpoints]
    sample = slice(None, None, len(log_odds) // MAX_SAMPLE_PAIRS + 1)
    similarities = candidates.comparisons.similarities[:, sample].astype(np.float32)
    is_present, similarities = ~np.isnan(similarities), np.nan_to_num(similarities)
    weights = np.array([is_best.all(axis=0)[sample], np.ones(similarities.shape[1])]).T
    return ((similarities @ weights + 0.5) / (is_present @ weights + 1)).mean(axis=1, dtype="f4")


def _weigh_texts(graph: PairGraph, similarities: np.ndarray) -> np.ndarray:
    """Share `TEXT_EVIDENCE` by how steadily each similarity prefers a best pair to its runner-up.

    This is a diagonal linear discriminant, trained on the ranking that the last weights gave.
    """
    weights = np.full(similarities.shape[1], TEXT_EVIDENCE / similarities.shape[1])
    records = np.arange(0, graph.record_count, len(similarities) // MAX_SAMPLE_PAIRS + 1)
    incidence = graph.incidence[records]
    pairs, counts = incidence.indices % max(len(similarities), 1), np.diff(incidence.indptr)
    owners, starts = np.arange(len(records)).repeat(counts), incidence.indptr[:-1][counts > 1]
    for _ in range(2):
        scores = similarities @ weights.astype(np.float32)
        ranked = pairs[np.lexsort((-scores[pairs], owners))]
        best, runners_up = ranked[starts], ranked[starts + 1]
        is_mutual = scores[best] >= graph.compute_maxima(scores)[graph.endpoints[:, best]].max(
            axis=0, initial=-np.inf
        )
        differences = (similarities[best] - similarities[runners_up])[is_mutual]
        if len(differences) < 2 or not (differences.mean(axis=0) > 0).any():
            break
        weights = differences.mean(axis=0).clip(min=0) / (
            differences.var(axis=0) + SIMILARITY_NOISE**2
        )
        weights *= TEXT_EVIDENCE / weights.sum()
    return weights


def _estimate_exclusivities(
    candidates: Candidates, scores: np.ndarray, log_odds: np.ndarray
) -> np.ndarray:
    """Return κ for each endpoint: 0 if records there clearly have several partners."""
    graph = candidates.graph
    confident = np.flatnonzero(log_odds > AMBIGUITY_MARGIN)
    ambiguous_count = (abs(log_odds) <= AMBIGUITY_MARGIN).sum()
    confident = np.argsort(-scores)[: len(confident)] if candidates.records.has_text else confident
    endpoints = graph.endpoints[:, confident]
    if not candidates.records.is_linking:
        endpoints = endpoints.reshape(1, -1).repeat(2, axis=0)
    repeat_counts = np.array(
        [len(rows) - np.count_nonzero(np.bincount(rows)) for rows in endpoints]
    )
    # Non-matches thin out as the score rises, so fewer of them are confident than ambiguous.
    has_repeats = repeat_counts > min(
        ambiguous_count, MAX_SPURIOUS_REPEAT_SHARE * endpoints.shape[1]
    )
    return np.where(has_repeats, 0.0, 1.0 if candidates.records.is_linking else PAIRED_EXCLUSIVITY)


def _find_intercept(
    candidates: Candidates, scores: np.ndarray, log_odds: np.ndarray, exclusivities: np.ndarray
) -> float:
    """Return the intercept at which `scores` give the estimated number of matches."""
    records, graph = candidates.records, candidates.graph
    if not len(scores):
        return 0.0
    match_count = expit(graph.propagate_beliefs(log_odds, exclusivities).log_odds).sum()
    if records.first_count is not None and exclusivities.all():
        table_sizes = (records.first_count, len(records) - records.first_count)
        match_count = estimate_link_count(graph, scores, table_sizes)
    low, high = -float(scores.max()) - 5, -float(np.median(scores)) + 5
    for _ in range(8):
        middle = (low + high) / 2
        count = expit(graph.propagate_beliefs(scores + middle, exclusivities, 4).log_odds).sum()
        low, high = (middle, high) if count < match_count else (low, middle)
    return (low + high) / 2


def _build_covariance(
    feature_map: FeatureMap,
    features: np.ndarray,
    weights: np.ndarray,
    scores: np.ndarray,
) -> np.ndarray:
    """Return the covariance as a sum of independent directions in which the weights may move."""
    feature_count, short_count = len(weights), len(feature_map.short_fields)
    identity = np.eye(feature_count)
    similarity_fields = feature_map.feature_fields[short_count:-1]
    similarity_axes = identity[1 + short_count : -1]
    slopes = np.array(
        [
            SCALE_DEVIATION * weights,
            weights[-1] / 2 * identity[-1],
            *(FIELD_WEIGHT_DEVIATION * identity[1 : 1 + short_count]),
            *(SIMILARITY_DEVIATION * similarity_axes),
            *(
                FIELD_SIMILARITY_DEVIATION
                * similarity_axes[similarity_fields == field].mean(axis=0)
                for field in np.unique(similarity_fields)
                if (similarity_fields == field).sum() > 1
            ),
        ]
    )
    # A change of slope pivots on the pairs at the decision boundary, and so does not move it.
    sample = slice(None, None, len(scores) // MAX_SAMPLE_PAIRS + 1)
    curvatures = expit(scores[sample]) * expit(-scores[sample]) + 1e-12
    pivot = curvatures @ features[sample] / (curvatures.sum() + 1e-12)
    slopes[:, 0] = -slopes[:, 1:] @ pivot[1:]
    covariance = slopes.T @ slopes
    covariance[0, 0] += INTERCEPT_DEVIATION**2
    return covariance
