"""What a matcher has learned at one revision, in terms of the user's tables."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.errors import InputError, UnknownIdError
from nearkin.tables.table import Table
from nearkin.teach.caching import locked_cached_property
from nearkin.teach.linkage.blocking import propose_pairs
from nearkin.teach.linkage.comparisons import WHOLE_RECORD, compare_pairs
from nearkin.teach.linkage.dataset import MatchingDataset
from nearkin.teach.linkage.entities import MatchedPairs
from nearkin.teach.linkage.model import LinkageFit
from nearkin.teach.linkage.records import decode_pairs, encode_pairs
from nearkin.teach.linkage.schema import encode_records
from nearkin.validation import is_integer

NO_ENTITY = -1


class RecordMatches(NamedTuple):
    """For each new record, a known entity's id or -1, and the probability that this is right."""

    entity_ids: np.ndarray
    probabilities: np.ndarray


class PairEvidence(NamedTuple):
    """Why a pair is or is not a match. Evidence is in nats, and positive for a match.

    Attributes
    ----------
    probability : float
        The model's probability, whatever has been answered about the pair itself.
    base_evidence : float
        The log odds before any field is compared.
    field_evidence : array of shape (field_count,)
    record_evidence : float
        From the words of the whole records, wherever they occur.
    competitor_evidence : float
        At most 0: the effect of the records' other candidates, where links are exclusive.
    """

    probability: float
    base_evidence: float
    field_evidence: np.ndarray
    record_evidence: float
    competitor_evidence: float


class MatchResult:
    """A dataset and the fit to its answers. Rows are numbered end to end unless stated."""

    def __init__(self, dataset: MatchingDataset, fit: LinkageFit, revision: int) -> None:
        self.dataset = dataset
        self.fit = fit
        self.revision = revision

    @locked_cached_property
    def ids_by_label(self) -> np.ndarray:
        """The id of each entity: the lowest id of its current records, else of its retired ones."""
        entities, dataset = self.fit.entities, self.dataset
        ids = np.full(len(entities.node_labels), dataset.next_record_id)
        is_counted = ~dataset.is_retired | (entities.sizes[entities.labels] == 0)
        np.minimum.at(ids, entities.labels[is_counted], dataset.record_ids[is_counted])
        return ids

    @property
    def entity_ids(self) -> np.ndarray:
        """The entity of each row, retired ones included."""
        return self.ids_by_label[self.fit.entities.labels]

    @property
    def link_type(self) -> str:
        """For two tables: "one-to-one", "one-to-many", "many-to-one" or "many-to-many"."""
        return "-to-".join("one" if is_unique else "many" for is_unique in self.fit.is_unique)

    def get_members(self, entity_id: int) -> np.ndarray:
        """Return the current rows of an entity, ascending."""
        entities = self.fit.entities
        is_found = is_integer(entity_id) and (self.ids_by_label == entity_id) & (entities.sizes > 0)
        if not np.any(is_found):
            raise UnknownIdError(f"there is no entity with id {entity_id!r}")
        return entities.get_members(int(np.argmax(is_found)))

    def list_matches(self) -> MatchedPairs:
        """Return the matched pairs, with each row numbered in its own table."""
        left, right, probabilities = self.fit.entities.list_pairs()
        return MatchedPairs(left, right - self.dataset.second_offset, probabilities)

    def explain_pair(self, a: int, b: int) -> PairEvidence:
        fit, model = self.fit, self.fit.model
        nodes, feature_map = model.nodes.indices, model.prior.feature_map
        comparisons = compare_pairs(model.candidates.records, encode_pairs(nodes[[a]], nodes[[b]]))
        terms = feature_map.compute_features(comparisons)[0] * fit.posterior.mean[:-2]
        field_count = len(self.dataset.fields)
        evidence = np.bincount(
            feature_map.feature_fields - WHOLE_RECORD, terms[1:], field_count + 1
        )
        pair = model.find_pairs(np.array([a]), np.array([b]))
        competitor_evidence = 0.0
        if pair[0] >= 0:
            scorer = (fit if model.is_dynamic else model.prior_fit).scorer
            masses = scorer.beliefs.competitor_masses[:, pair[0]]
            competitor_evidence = -float(fit.posterior.mean[-2:] @ np.log(masses))
        probability = fit.calibration.compute_probabilities(
            np.array(terms.sum() + competitor_evidence)
        )
        return PairEvidence(
            float(probability),
            float(terms[0]),
            evidence[1:],
            float(evidence[0]),
            competitor_evidence,
        )

    def align_new_rows(self, table: Table) -> tuple[Table, int]:
        """Return `table` with the names of the table whose columns it has, and its index."""
        errors = []
        for side in reversed(range(len(self.dataset.tables))):
            try:
                return self.dataset.align_table(table, side), side
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def match_records(self, table: Table) -> RecordMatches:
        """Match each row of `table` against the entities, which do not change."""
        dataset, fit, model = self.dataset, self.fit, self.fit.model
        table, side = self.align_new_rows(table)
        if not len(table):
            return RecordMatches(np.empty(0, np.int64), np.empty(0))
        all_sides = [*range(len(dataset.tables)), side]
        records = encode_records(dataset.fields, [*dataset.tables, table], all_sides)
        known_count, new_rows = len(dataset), len(dataset) + np.arange(len(table))
        copied_rows = replace(records, first_count=None).find_representatives()[new_rows]
        # Frequencies are counted as in training: without exact copies.
        known_rows = model.nodes.rows
        records = records.select_rows(np.concatenate([known_rows, new_rows]))
        is_target = model.multiplicities > 0
        if dataset.second_offset:
            is_target &= (known_rows < dataset.second_offset) == (side == 1)
        targets = np.flatnonzero(is_target)
        searched = np.concatenate([targets, len(known_rows) + np.arange(len(table))])
        left, right = decode_pairs(
            propose_pairs(replace(records.select_rows(searched), first_count=len(targets)))
        )
        keys = encode_pairs(searched[left], searched[right])
        features = model.prior.feature_map.compute_features(compare_pairs(records, keys))
        scores = features @ fit.posterior.mean[:-2]
        if all(fit.is_unique):
            # The intercept of one-to-one links assumes that only the unlinked records compete.
            scores += np.log(
                (max(len(targets) - fit.entities.pair_count, 0) + 1) / (len(targets) + 1)
            )
        labels, probabilities = self._choose_entities(
            right - len(targets), fit.entities.labels[known_rows[targets[left]]], scores, len(table)
        )
        # A copy of a known record is in its entity, whatever the model says.
        is_copy = copied_rows < known_count
        is_copy[is_copy] = ~dataset.is_retired[copied_rows[is_copy]]
        labels[is_copy], probabilities[is_copy] = fit.entities.labels[copied_rows[is_copy]], 1
        return RecordMatches(
            np.where(labels < 0, NO_ENTITY, self.ids_by_label[labels]), probabilities
        )

    def _choose_entities(
        self, rows: np.ndarray, labels: np.ndarray, scores: np.ndarray, row_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's likeliest entity or -1, and its probability against the alternatives.

        The odds for an entity are the mean odds of the row's pairs with it.
        """
        keys, groups = np.unique(rows.astype(np.int64) << 32 | labels, return_inverse=True)
        rows, labels = decode_pairs(keys)
        scales = self.fit.calibration.scales
        pair_odds = np.exp((scores * np.where(scores > 0, scales[1], scales[0])).clip(max=500))
        odds = np.bincount(groups, pair_odds, len(keys)) / np.bincount(groups, minlength=len(keys))
        best_odds, best_labels = np.ones(row_count), np.full(row_count, -1)
        order = np.argsort(odds, kind="stable")
        order = order[odds[order] > 1]
        best_odds[rows[order]], best_labels[rows[order]] = odds[order], labels[order]
        return best_labels, best_odds / (1 + np.bincount(rows, odds, row_count))
