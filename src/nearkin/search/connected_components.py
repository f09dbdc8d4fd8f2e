"""Label the connected components of the radius graph, without listing a dense region's edges.

A query with many hits is merged with them all, and the queries of those hits are then deferred. So
an edge can be missed only between two deferred items, and it matters only if they are still in
different components. Those edges are found by searching one half of the components for the other.
"""

from collections.abc import Iterator

import numpy as np

from nearkin.numerics.union_find import UnionFind
from nearkin.search.executor import QuerySource, SearchExecutor
from nearkin.search.segment_set import SegmentSet, find_positions
from nearkin.search.self_join import iter_higher_ids
from nearkin.search.self_neighbors import iter_distinct_queries

# Hits that make a query dense. Fewer cost less to list than a second search for the item would.
DENSE_HIT_COUNT = 64

# Each round has 2^SAMPLE_GROWTH times the queries of the last, so an item is hit about that many
# times before it is deferred. Slower growth takes more rounds.
SAMPLE_GROWTH = 3

# Components of about this many items have so few pairs that listing them beats halving again.
SMALL_COMPONENT_SIZE = 256

# Edges for each item, after which two halves have merged enough to be worth choosing again.
MAX_EDGES_PER_ITEM = 8


def label_components(
    segment_set: SegmentSet, executor: SearchExecutor, radius: float
) -> np.ndarray:
    """Label each item by its connected component, counting from 0 in id order."""
    components = UnionFind(segment_set.item_count)
    if not segment_set.prototype.is_metric:  # An edge is d(lower id, higher id), and only that.
        for left, right_ids, _ in iter_higher_ids(segment_set, executor, radius):
            components.union_pairs(left, find_positions(segment_set.ids, right_ids))
        return components.compute_labels()
    renumbered, positions = segment_set.renumber_by_row()
    search = _ComponentSearch(renumbered.ids, executor, radius)
    pending = [search.search_samples(renumbered)]
    while pending:
        pending += search.search_deferred(pending.pop())
    positions = positions[renumbered.ids]
    components.union_pairs(positions, positions[search.components.parents])
    return components.compute_labels()


class _ComponentSearch:
    """An item is known here by its position in the ascending `ids`."""

    def __init__(self, ids: np.ndarray, executor: SearchExecutor, radius: float) -> None:
        self.ids, self.executor, self.radius = ids, executor, radius
        self.components = UnionFind(len(ids))

    def search_samples(self, items: SegmentSet) -> SegmentSet:
        """Query ever denser samples of the items, and return those that were deferred."""
        sources = list(self._iter_query_sources(items))
        is_queried, is_covered = np.zeros((2, items.item_count), np.bool_)
        for level in range(items.item_count.bit_length() // SAMPLE_GROWTH, -1, -1):
            # If all remaining items are queried, each pair of them is needed from one side only.
            is_one_sided = level == 0 and not (is_covered & ~is_queried).any()
            for queries, positions in sources:
                rows = np.arange(0, queries.size, 1 << level * SAMPLE_GROWTH)
                rows = rows[~(is_queried | is_covered)[positions[rows]]]
                is_queried[positions[rows]] = True
                for hit_queries, hits in self._iter_edges(
                    items, queries, positions, is_one_sided, rows
                ):
                    if level and len(hits) > DENSE_HIT_COUNT:
                        hit_queries = hit_queries - hit_queries.min()
                        is_dense = np.bincount(hit_queries)[hit_queries] > DENSE_HIT_COUNT
                        is_covered[hits[is_dense]] = True
        return items.select_ids(self.ids[is_covered & ~is_queried], 0)

    def search_deferred(self, items: SegmentSet) -> list[SegmentSet]:
        """Find edges among these items, and return the subsets that may still hide some."""
        roots = self.components.find_roots(find_positions(self.ids, items.ids))
        _, labels, sizes = np.unique(roots, return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            return []
        if sizes @ sizes <= SMALL_COMPONENT_SIZE * items.item_count:
            items = items.select_ids(items.ids, items.item_count)
            for queries, positions in self._iter_query_sources(items):
                for _ in self._iter_edges(items, queries, positions, is_one_sided=True):
                    pass
            return []
        is_first_half = labels <= np.abs(sizes.cumsum()[:-1] - items.item_count / 2).argmin()
        halves = sorted((items.ids[is_first_half], items.ids[~is_first_half]), key=len)
        smaller, larger = (items.select_ids(ids, len(halves[0])) for ids in halves)
        edge_count = 0
        for queries, positions in self._iter_query_sources(smaller):
            for _, hits in self._iter_edges(larger, queries, positions, is_one_sided=False):
                edge_count += len(hits)
                if edge_count > MAX_EDGES_PER_ITEM * items.item_count:
                    return [items]
        return [smaller, larger]

    def _iter_query_sources(self, items: SegmentSet) -> Iterator[tuple[QuerySource, np.ndarray]]:
        """Merge duplicates, and yield each segment's distinct items with their first positions."""
        for id_range, queries, query_rows in iter_distinct_queries(items):
            positions = find_positions(self.ids, items.ids[id_range])
            first_positions = np.full(queries.size, len(self.ids))
            np.minimum.at(first_positions, query_rows, positions)
            self.components.union_pairs(positions, first_positions[query_rows])
            yield queries, first_positions

    def _iter_edges(
        self,
        items: SegmentSet,
        queries: QuerySource,
        positions: np.ndarray,
        is_one_sided: bool,
        rows: np.ndarray | None = None,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Merge each query with its hits in `items`, and yield batches of (query, hit position)."""
        radii = np.full(queries.size, self.radius)
        min_ids = self.ids[positions] if is_one_sided else None
        for hit_queries, ids, _ in self.executor.with_segments(items).iter_within(
            queries, radii, min_ids, rows, ordered=False, max_duplicates=1
        ):
            hits = find_positions(self.ids, ids)
            self.components.union_pairs(positions[hit_queries], hits)
            yield hit_queries, hits
