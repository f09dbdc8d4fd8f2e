"""Find the pairs of a source, without its blank rows, and report on the choice of a radius."""

from collections.abc import Iterator
from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from nearkin.cli.conditions import select_matching_ids
from nearkin.cli.messages import print_message
from nearkin.cli.sources import Source
from nearkin.errors import InputError
from nearkin.features.radius_selection import NEIGHBOR_COUNT, suggest_radius
from nearkin.formatting import format_count
from nearkin.numerics.union_find import UnionFind
from nearkin.search.segment import Hits

if TYPE_CHECKING:
    from nearkin.cli.dask_source import DaskSource

# The report searches for the neighbours of at most this many items.
MAX_REPORT_QUERIES = 3000
# The report shows a pair at each of these quantiles of the distance to the nearest other item.
REPORT_QUANTILES = (0, 0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9)
MAX_EXAMPLE_LENGTH = 76
# Below this score, the suggested radius separates the likely duplicates poorly.
MIN_CLEAR_SCORE = 0.5


class PairSearch:
    """The self-join of the items that satisfy `conditions`. Blank items are in no pair."""

    def __init__(self, source: Source | DaskSource, conditions: list[str] | None) -> None:
        self.source, self._index = source, source.index
        #: The items that get a group, ascending.
        self.ids = all_ids = source.index.ids
        if conditions:
            self.ids = select_matching_ids(conditions, all_ids, source.get_payload(all_ids))
        blank_ids = np.intersect1d(source.find_blank_ids(), self.ids, assume_unique=True)
        if len(blank_ids):
            print_message(
                f"Left {format_count(len(blank_ids), 'row')} out of the pairs, as the compared "
                f"columns are blank; the first has id {blank_ids[0]}."
            )
        #: The items that may be in a pair.
        self.paired_ids = np.setdiff1d(self.ids, blank_ids, assume_unique=True)
        self._needs_filtering = len(self.paired_ids) < len(all_ids)
        if self._needs_filtering and isinstance(source, Source):
            self._index = copy(source.index)
            self._index.remove(np.setdiff1d(all_ids, self.paired_ids, assume_unique=True))
            self._needs_filtering = False

    def iter_pairs(self, radius: float) -> Iterator[Hits]:
        for left, right, distances in self._index.pair_batches(radius):
            if self._needs_filtering:
                is_kept = np.isin(left, self.paired_ids) & np.isin(right, self.paired_ids)
                left, right, distances = left[is_kept], right[is_kept], distances[is_kept]
            yield left, right, distances

    def label_groups(self, radius: float) -> np.ndarray:
        """Return the connected component of each of `ids`, numbered in order of appearance."""
        components = UnionFind(len(self.ids))
        if self._needs_filtering:
            for left, right, _ in self.iter_pairs(radius):
                components.union_pairs(self.ids.searchsorted(left), self.ids.searchsorted(right))
            return components.compute_labels()
        labels = self._index.groups(radius)
        if len(self.paired_ids) == len(self.ids):
            return labels
        rows = self.ids.searchsorted(self.paired_ids)
        components.union_pairs(rows, rows[np.unique(labels, return_index=True)[1][labels]])
        return components.compute_labels()

    def sample_neighbors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a sample of ids, with the distances and ids of their nearest others."""
        index, ids = self._index, self.paired_ids
        among = ids if self._needs_filtering else None
        k = min(NEIGHBOR_COUNT, len(ids) - 1)
        if len(ids) > MAX_REPORT_QUERIES:
            sample = np.sort(
                np.random.default_rng(0).choice(ids, MAX_REPORT_QUERIES, replace=False)
            )
            if (queries := self.source.get_query_rows(sample)) is not None:
                distances, neighbors = index.nearest(queries, k + 1, among=among)
                # Moves each item behind its neighbours, among which it may be missing after ties.
                others = np.argsort(neighbors == sample[:, None], axis=1, kind="stable")[:, :k]
                distances = np.take_along_axis(distances, others, axis=1)
                return sample, distances, np.take_along_axis(neighbors, others, axis=1)
        distances, neighbors = index.nearest(k=k, among=among)
        rows = index.ids.searchsorted(ids)
        return ids, distances[rows], neighbors[rows]


def format_radius_report(search: PairSearch) -> list[str]:
    """Return the distribution of nearest distances, with example pairs and a suggested radius."""
    item_count = len(search.paired_ids)
    if item_count < 2:
        raise InputError(f"pairs need at least 2 items, but there are {item_count}")
    ids, distances, neighbors = search.sample_neighbors()
    order = np.argsort(distances[:, 0], kind="stable")
    nearest_distances, suggestion = distances[order, 0], suggest_radius(distances)
    ranks = [int(quantile * len(ids)) for quantile in REPORT_QUANTILES]
    if suggestion is not None:  # The last pair inside the radius, and the first outside it.
        boundary = int(nearest_distances.searchsorted(suggestion.radius, "right"))
        ranks += [boundary - 1, min(boundary, len(ids) - 1)]
    sampled = f"a sample of {len(ids):,} of " if len(ids) < item_count else ""
    lines = [
        f"Distance to the nearest other item, for {sampled}{format_count(item_count, 'item')}:",
        f"{'radius':>10}  {'with a pair':>11}  example",
    ]
    for rank in {nearest_distances[rank]: rank for rank in sorted(ranks)}.values():
        distance, row = nearest_distances[rank], order[rank]
        share = nearest_distances.searchsorted(distance, "right") / len(ids)
        first, second = _describe_items(search.source, np.array([ids[row], neighbors[row, 0]]))
        lines += [f"{distance:>10.4g}  {share:>11.1%}  {first}", f"{'':25}{second}"]
    if suggestion is None:
        return [
            *lines,
            "No pair is much nearer than the others; choose a --radius by the examples.",
        ]
    lines.append(f"Suggested: --radius {suggestion.radius:g}")
    if suggestion.score < MIN_CLEAR_SCORE:
        lines.append(
            "No radius separates the likely duplicates well; try other --columns, or nearkin match."
        )
    return lines


def _describe_items(source: Source | DaskSource, ids: np.ndarray) -> list[str]:
    """Return each item's id with its compared cells, or else with the cells that it has."""
    descriptions = [f"{item_id}" for item_id in ids]
    if (payload := source.get_payload(ids)) is None:
        return descriptions
    names = [name for name in source.preprocessor.columns if name in payload.names] or payload.names
    rows = zip(*map(payload.get_strings, names[:MAX_EXAMPLE_LENGTH]), strict=True)
    texts = [" ".join(" | ".join(cells).split()) for cells in rows]
    ellipses = ["…" if len(text) > MAX_EXAMPLE_LENGTH else "" for text in texts]
    return [
        f"{description}: {text[:MAX_EXAMPLE_LENGTH]}{ellipsis}"
        for description, text, ellipsis in zip(descriptions, texts, ellipses, strict=True)
    ]
