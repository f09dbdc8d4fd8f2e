"""The resolved entities: their members, how sure each record is, and the pairs that they imply."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from nearkin.errors import TooLargeError
from nearkin.teach.linkage.competition import PairGraph
from nearkin.teach.linkage.quality import PairHistograms, build_histogram
from nearkin.teach.linkage.records import decode_pairs, encode_pairs, find_keys
from nearkin.teach.linkage.resolution import compute_linkage

# An entity of 20,000 records has this many pairs, which take 5 GB.
MAX_PAIR_COUNT = 200_000_000
# A matched pair below this probability was found only through the other records of its entity.
WEAK_PROBABILITY = 0.1
MIN_COMPETITOR_PROBABILITY = 0.02
# Keeps odds finite for answered pairs.
MAX_PROBABILITY = 1 - 1e-7


class MatchedPairs(NamedTuple):
    """Pairs of rows in one entity, sorted by (`left`, `right`), and their match probabilities."""

    left: np.ndarray
    right: np.ndarray
    probabilities: np.ndarray


class Competitor(NamedTuple):
    """A record of an entity, a record of another entity, and their match probability."""

    own_row: int
    other_row: int
    probability: float


@dataclass(frozen=True, eq=False)
class Entities:
    """A clustering of nodes. A node is a record together with its exact copies.

    Attributes
    ----------
    graph, keys, probabilities
        The compared pairs of nodes, sorted by key. An answered pair has probability 0 or 1.
    node_labels : int array of shape (node_count,)
        The entity of each node, as the index of one of its nodes.
    node_components : int array of shape (node_count,)
        Equal for nodes that *same* answers connect.
    nodes : int array of shape (record_count,)
        The node of each record.
    is_retired : bool array of shape (record_count,)
        Records that are kept only for their answers, and are in no result.
    first_count : int or None
        The number of records from the first of two tables.
    """

    graph: PairGraph
    keys: np.ndarray
    probabilities: np.ndarray
    node_labels: np.ndarray
    node_components: np.ndarray
    nodes: np.ndarray
    is_retired: np.ndarray
    first_count: int | None
    is_one_to_one: bool

    @cached_property
    def labels(self) -> np.ndarray:
        """The entity of each record, in [0, node_count)."""
        return self.node_labels[self.nodes]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The number of records with each label."""
        return np.bincount(self.labels[~self.is_retired], minlength=len(self.node_labels))

    @property
    def count(self) -> int:
        """The number of entities, lone records included."""
        return int(np.count_nonzero(self.sizes))

    @cached_property
    def _rows_by_label(self) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(~self.is_retired)
        rows = rows[np.argsort(self.labels[rows], kind="stable")]
        return rows, np.append(0, self.sizes.cumsum())

    def get_members(self, label: int) -> np.ndarray:
        """Return the rows of one entity, ascending."""
        rows, offsets = self._rows_by_label
        return rows[offsets[label] : offsets[label + 1]]

    @cached_property
    def _is_internal(self) -> np.ndarray:
        left, right = self.node_labels[self.graph.endpoints]
        return left == right

    @cached_property
    def _supports(self) -> np.ndarray:
        """For each node, the probability that it belongs with the other nodes of its entity.

        Its mean pair probability ignores that evidence accumulates, and its best one ignores
        chaining, so the probability of an error is the geometric mean of theirs.
        """
        internal = PairGraph(self.graph.endpoints[:, self._is_internal], len(self.node_labels))
        probabilities, rows = self.probabilities[self._is_internal], internal.endpoints.ravel()
        totals = np.bincount(rows, np.tile(probabilities, 2), internal.record_count)
        counts = np.bincount(rows, minlength=internal.record_count)
        means = totals / counts.clip(min=1)
        errors = (1 - means).clip(min=0) * (1 - internal.compute_maxima(probabilities, 0))
        supports = np.where(counts > 0, 1 - np.sqrt(errors), 1)
        # An entity whose nodes are all connected by answers is certain.
        is_open = np.zeros(len(self.node_labels), bool)
        is_open[
            self.node_labels[self.node_components != self.node_components[self.node_labels]]
        ] = True
        return np.where(is_open[self.node_labels], supports, 1)

    @cached_property
    def _competitors(self) -> tuple[np.ndarray, np.ndarray]:
        """For each node, its best partner in the likeliest other entity or -1, and the linkage."""
        is_kept = ~self._is_internal & (self.probabilities > MIN_COMPETITOR_PROBABILITY / 10)
        endpoints = self.graph.endpoints[:, is_kept]
        own, others = endpoints.ravel(), endpoints[::-1].ravel()
        probabilities, labels = np.tile(self.probabilities[is_kept], 2), self.node_labels[others]
        order = np.lexsort((-probabilities, labels, own))
        _, starts, counts = np.unique(
            own[order].astype(np.int64) << 32 | labels[order], return_index=True, return_counts=True
        )
        best = order[starts]
        totals = np.bincount(np.arange(len(starts)).repeat(counts), probabilities[order])
        partner_counts = self._count_pairs(own[best], labels[best])
        linkages = compute_linkage(totals, probabilities[best], partner_counts, partner_counts, 1)
        partners, maxima = np.full(len(self.node_labels), -1), np.zeros(len(self.node_labels))
        ascending = np.argsort(linkages, kind="stable")  # The last assignment to a node stays.
        nodes = own[best[ascending]]
        partners[nodes], maxima[nodes] = others[best[ascending]], linkages[ascending]
        return partners, maxima

    def _count_pairs(self, nodes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return how many nodes of each entity in `labels` each of `nodes` can be paired with."""
        counts = np.bincount(self.node_labels)[labels]
        if self.first_count is None:
            return counts
        first_labels = self.node_labels[: self.first_count]
        first_counts = np.bincount(first_labels, minlength=len(self.node_labels))[labels]
        return np.where(nodes < self.first_count, counts - first_counts, first_counts)

    @cached_property
    def confidences(self) -> np.ndarray:
        """The probability that each record is in the right entity."""
        support, competitor = self._supports, self._competitors[1].clip(max=MAX_PROBABILITY)
        if not self.is_one_to_one:  # Exclusive links have competed already.
            # The alternatives are this entity, the competitor's entity and none.
            support = support * (1 - competitor) / (1 - support * competitor)
        is_alone = np.bincount(self.node_labels)[self.node_labels] == 1
        return np.where(is_alone, 1 - competitor, support)[self.nodes]

    @cached_property
    def review_order(self) -> np.ndarray:
        """The labels of all entities, by the confidence of their least sure record."""
        rows, offsets = self._rows_by_label
        labels = np.flatnonzero(self.sizes)
        lowest = np.minimum.reduceat(self.confidences[rows], offsets[labels])
        return labels[np.lexsort((rows[offsets[labels]], -self.sizes[labels], lowest.round(4)))]

    def find_competitor(self, label: int) -> Competitor | None:
        """Return the likeliest pair between entity `label` and another, unless it is negligible."""
        partners, probabilities = self._competitors
        rows = self.get_members(label)
        row = rows[probabilities[self.nodes[rows]].argmax()]
        node = self.nodes[row]
        if probabilities[node] < MIN_COMPETITOR_PROBABILITY:
            return None
        others = self.get_members(self.node_labels[partners[node]])
        others = others[self.nodes[others] == partners[node]]
        return (
            Competitor(int(row), int(others[0]), float(probabilities[node]))
            if len(others)
            else None
        )

    def is_confirmed(self, label: int) -> bool:
        """Return whether answers, or equality, connect all the records of an entity."""
        components = self.node_components[self.nodes[self.get_members(label)]]
        return bool((components == components[0]).all())

    @cached_property
    def pair_count(self) -> int:
        """The number of matched pairs."""
        return int(self._count_partners()[0].sum())

    def _count_partners(self) -> tuple[np.ndarray, np.ndarray]:
        """Return, in `_rows_by_label` order, each row's number of later partners and the first."""
        rows, offsets = self._rows_by_label
        labels = self.labels[rows]
        ends = offsets[labels + 1]
        if self.first_count is None:
            starts = np.arange(1, len(rows) + 1)
            return ends - starts, starts
        is_first = rows < self.first_count
        starts = offsets[labels] + np.bincount(labels[is_first], minlength=len(offsets))[labels]
        return np.where(is_first, ends - starts, 0), starts

    def list_pairs(self) -> MatchedPairs:
        """Return every matched pair, with the rows of two tables numbered end to end."""
        if self.pair_count > MAX_PAIR_COUNT:
            raise TooLargeError(
                f"the entities hold {self.pair_count:,} pairs, more than the limit of "
                f"{MAX_PAIR_COUNT:,}; use the entity ids instead"
            )
        rows = self._rows_by_label[0]
        order = np.argsort(rows)
        counts, starts = (array[order] for array in self._count_partners())
        left = rows[order].repeat(counts)
        right = rows[np.arange(len(left)) + (starts - counts.cumsum() + counts).repeat(counts)]
        a, b = self.nodes[left], self.nodes[right]
        indices = find_keys(self.keys, encode_pairs(a, b))
        own = np.append(self.probabilities, 0)[indices]
        return MatchedPairs(left, right, self._combine_evidence(a, b, own))

    def _combine_evidence(self, a: np.ndarray, b: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Return the probability of pairs of nodes in one entity, given their `own` as a pair."""
        probabilities = np.maximum(own, np.minimum(self._supports[a], self._supports[b]))
        return np.where(self.node_components[a] == self.node_components[b], 1.0, probabilities)

    @cached_property
    def histograms(self) -> PairHistograms:
        """The probabilities of the matched pairs, and of the compared but unmatched ones."""
        multiplicities = np.bincount(self.nodes[~self.is_retired], minlength=len(self.node_labels))
        weights = multiplicities[self.graph.endpoints].prod(axis=0)
        is_internal = self._is_internal
        a, b = self.graph.endpoints[:, is_internal]
        probabilities = self._combine_evidence(a, b, self.probabilities[is_internal])
        matched = build_histogram(probabilities, weights[is_internal]).astype(np.float64)
        # Pairs that were never compared are taken to be like those that were.
        copy_count = multiplicities @ (multiplicities - 1) // 2
        if matched.any():
            matched *= (self.pair_count - copy_count) / matched.sum()
        matched[-1] += self.pair_count - matched.sum()
        strong_count = weights[is_internal] @ (self.probabilities[is_internal] > WEAK_PROBABILITY)
        weak_share = (self.pair_count - copy_count - strong_count) / max(self.pair_count, 1)
        linkages, pair_counts = self._link_entities()
        unmatched = build_histogram(linkages, pair_counts)
        entity_pairs = np.bincount(self.labels[self._rows_by_label[0]], self._count_partners()[0])
        return PairHistograms(
            matched.clip(min=0),
            unmatched,
            build_histogram(linkages, np.square(pair_counts, dtype=float)) / unmatched.clip(min=1),
            max(float(weak_share), 0),
            float(entity_pairs @ entity_pairs / max(self.pair_count, 1) ** 2),
        )

    def _link_entities(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the linkage of each two entities with a compared pair, and their pair count."""
        is_external = ~self._is_internal
        if self.is_one_to_one:  # Each record of the smaller table misses at most one link.
            side = int(2 * (self.first_count or 0) > len(self.nodes))
            totals = np.bincount(
                self.graph.endpoints[side, is_external], self.probabilities[is_external]
            )
            return totals.clip(max=1), np.ones(len(totals))
        keys = encode_pairs(*self.node_labels[self.graph.endpoints[:, is_external]])
        keys, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
        probabilities, best = self.probabilities[is_external], np.zeros(len(keys), np.float32)
        np.maximum.at(best, groups, probabilities)
        a, b = decode_pairs(keys)
        sizes = self.sizes
        pair_counts = sizes[a] * sizes[b]
        if self.first_count is not None:
            is_first = ~self.is_retired & (np.arange(len(self.nodes)) < self.first_count)
            first = np.bincount(self.labels[is_first], minlength=len(sizes))
            pair_counts = first[a] * (sizes - first)[b] + first[b] * (sizes - first)[a]
        node_counts = np.bincount(self.node_labels)
        small_sizes = np.minimum(node_counts[a], node_counts[b])
        linkages = compute_linkage(
            np.bincount(groups, probabilities, len(keys)),
            best,
            counts,
            np.minimum(pair_counts, node_counts[a] * node_counts[b]),
            small_sizes,
        )
        # Several records that each lean one way are stronger evidence than one.
        return expit(logit(linkages.clip(0, 1)) * np.sqrt(small_sizes.clip(max=4))), pair_counts
