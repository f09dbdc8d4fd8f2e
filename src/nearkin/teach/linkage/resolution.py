"""Entity resolution: cluster records by average linkage on pair probabilities, under constraints.

Two clusters merge when the mean probability of the compared pairs between them exceeds a threshold,
so one ambiguous record cannot chain two entities. The threshold descends in steps, which
approximates merging the best pair of clusters first at the cost of a few scans of the edges.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from nearkin.runtime.jit import fast_kernel
from nearkin.teach.linkage.competition import PairGraph

MERGE_THRESHOLDS = (0.97, 0.85, 0.7, 0.55, 0.45)
# Blocking proposes at least this many pairs between a record and its own entity, if that is large
# enough. A shortfall counts as pairs of probability 0.
EXPECTED_PAIRS_PER_RECORD = 4
BEST_PAIR_WEIGHT = 0.5
# The odds that two clusters are one entity are multiplied by this for a *same* answer across them.
MUST_LINK_ODDS = 30.0
# Codes in place of a probability.
CANNOT_LINK, MUST_LINK = -1.0, 2.0


class Edges(NamedTuple):
    """An undirected graph. Entry e of the adjacency lists is edge `entries[e] % edge_count`."""

    endpoints: np.ndarray  # int32, shape (2, edge_count)
    values: np.ndarray  # float32 probabilities, `CANNOT_LINK` or `MUST_LINK`
    offsets: np.ndarray  # int64, shape (record_count + 1,)
    entries: np.ndarray  # int64, shape (2 * edge_count,)


class Clusters(NamedTuple):
    """Disjoint sets, each labelled by one member and stored as a circular list."""

    labels: np.ndarray  # int32, shape (record_count,)
    next_members: np.ndarray  # int32, shape (record_count,)
    sizes: np.ndarray  # int64, shape (record_count, 2): by label, the members from each table


class MergeRules(NamedTuple):
    is_linking: bool
    # The most members that an entity may have from each table, unless answers say otherwise.
    max_first_size: int
    max_second_size: int


def resolve_entities(
    graph: PairGraph,
    probabilities: np.ndarray,
    must_links: np.ndarray,
    cannot_links: np.ndarray,
    first_count: int | None,
    is_unique: Sequence[bool] = (False, False),
    thresholds: Sequence[float] = MERGE_THRESHOLDS,
) -> np.ndarray:
    """Return a cluster label for each record, which satisfies every link.

    Parameters
    ----------
    must_links, cannot_links : arrays of shape (2, link_count)
        Pairs of records. They must be consistent.
    is_unique : pair of bool
        Whether an entity has at most one record of the first table, and of the second.
    """
    record_count = graph.record_count
    links = np.concatenate([must_links, cannot_links], axis=1).astype(np.int32)
    link_values = np.repeat([MUST_LINK, CANNOT_LINK], [must_links.shape[1], cannot_links.shape[1]])
    values = np.concatenate([probabilities, link_values], dtype=np.float32)
    full_graph = PairGraph(np.concatenate([graph.endpoints, links], axis=1), record_count)
    offsets, entries = full_graph.incidence.indptr, full_graph.incidence.indices
    edges = Edges(full_graph.endpoints, values, offsets.astype(np.int64), entries.astype(np.int64))
    order = np.flatnonzero(values > min(thresholds))
    # *Same* answers come last, once the clusters that they connect have formed.
    order = order[
        np.argsort(-np.where(values[order] == MUST_LINK, 0, values[order]), kind="stable")
    ]
    max_sizes = (1 if unique else record_count for unique in is_unique)
    rules = MergeRules(first_count is not None, *max_sizes)

    def merge_clusters(labels: np.ndarray) -> np.ndarray:
        clusters = _create_clusters(labels, first_count)
        for threshold in thresholds:
            _merge_above(edges, order, clusters, rules, threshold, np.zeros(len(values), bool))
        return clusters.labels

    labels = merge_clusters(np.arange(record_count, dtype=np.int32))
    is_violated = labels[must_links[0]] != labels[must_links[1]]
    if not is_violated.any():
        return labels
    # The clusters of a violated answer do not resemble each other, so only its records move: they
    # start together, and the clusters around them form again.
    is_dissolved = np.isin(labels, labels[must_links[:, is_violated]])
    rows = np.arange(record_count)
    joined = np.concatenate([must_links, [rows, np.where(is_dissolved, rows, labels)]], axis=1)
    return merge_clusters(PairGraph(joined, record_count).find_components().astype(np.int32))


def _create_clusters(labels: np.ndarray, first_count: int | None) -> Clusters:
    order = np.argsort(labels, kind="stable").astype(np.int32)
    starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
    successors = np.roll(order, -1)
    successors[np.append(starts[1:], len(order)) - 1] = order[starts]
    next_members = np.empty_like(order)
    next_members[order] = successors
    parts = np.split(labels, [first_count or len(labels)])
    sizes = np.stack([np.bincount(part, minlength=len(labels)) for part in parts], axis=1)
    return Clusters(labels, next_members, sizes)


@register_jitable
def compute_linkage(total: Any, best: Any, count: Any, pair_count: Any, small_size: Any) -> Any:
    """Return the probability that two clusters are one entity. Takes scalars or arrays.

    Of the `pair_count` pairs between them, `count` were compared, with these `total` and `best`
    probabilities. The mean is the estimate for two large clusters. A lone record needs to resemble
    only some members, so the best pair counts too, the less the larger `small_size` is.
    """
    expected_count = np.minimum(pair_count, EXPECTED_PAIRS_PER_RECORD * small_size)
    mean = total / np.maximum(np.maximum(count, expected_count), 1)
    return mean + (best - mean) * BEST_PAIR_WEIGHT / small_size


@fast_kernel
def _merge_above(
    edges: Edges,
    order: np.ndarray,
    clusters: Clusters,
    rules: MergeRules,
    threshold: float,
    is_visited: np.ndarray,
) -> None:
    """Follow the edges in `order`, merging the clusters whose linkage exceeds `threshold`."""
    labels, next_members, sizes = clusters
    edge_count = len(edges.values)
    for edge in order:
        if is_visited[edge] or edges.values[edge] <= threshold:
            continue
        small, large = labels[edges.endpoints[0, edge]], labels[edges.endpoints[1, edge]]
        if sizes[small, 0] + sizes[small, 1] > sizes[large, 0] + sizes[large, 1]:
            small, large = large, small
        first_size, second_size = (
            sizes[small, 0] + sizes[large, 0],
            sizes[small, 1] + sizes[large, 1],
        )
        if small == large:
            continue
        if first_size > rules.max_first_size and min(sizes[small, 0], sizes[large, 0]) > 0:
            continue
        if second_size > rules.max_second_size and min(sizes[small, 1], sizes[large, 1]) > 0:
            continue
        total, count, odds_factor, member = 0.0, 0, 1.0, small
        best, is_forbidden = 0.0, False
        while True:
            for entry in edges.entries[edges.offsets[member] : edges.offsets[member + 1]]:
                side = int(entry >= edge_count)
                between = entry - side * edge_count
                if labels[edges.endpoints[1 - side, between]] == large:
                    is_visited[between] = True
                    value = edges.values[between]
                    is_forbidden |= value == CANNOT_LINK
                    if value == MUST_LINK:
                        odds_factor = min(odds_factor * MUST_LINK_ODDS, 1e12)
                    elif value != CANNOT_LINK:
                        total += value
                        best = max(best, value)
                        count += 1
            member = next_members[member]
            if member == small:
                break
        if rules.is_linking:
            pair_count = sizes[small, 0] * sizes[large, 1] + sizes[small, 1] * sizes[large, 0]
        else:
            pair_count = sizes[small, 0] * sizes[large, 0]
        small_size = sizes[small, 0] + sizes[small, 1]
        linkage = compute_linkage(total, best, count, pair_count, small_size)
        if is_forbidden or linkage * odds_factor * (1 - threshold) <= (1 - linkage) * threshold:
            continue
        while labels[member] == small:
            labels[member] = large
            member = next_members[member]
        next_members[small], next_members[large] = next_members[large], next_members[small]
        sizes[large, 0], sizes[large, 1] = first_size, second_size
