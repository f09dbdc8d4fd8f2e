"""Find each pair of items within a radius once, as (left id, right id, distance).

Until pairs are sorted, an item is known by its int32 position in `SegmentSet.ids`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nearkin.errors import TooLargeError
from nearkin.numerics.selection import sort_ranges
from nearkin.runtime.jit import nonallocating_kernel
from nearkin.search.collectors import scatter_hits
from nearkin.search.executor import QuerySource, SearchExecutor
from nearkin.search.filters.base import RowPairs
from nearkin.search.limits import ResultSizeGuard
from nearkin.search.segment import Hits, Segment
from nearkin.search.segment_set import SegmentSet, find_positions

#: int32 positions of both items, in either orientation, and float64 distances.
type PositionPairs = tuple[np.ndarray, np.ndarray, np.ndarray]

# Pairs that a stream may hold and sort, at 40 bytes each. With more, it queries in id order, which
# needs no sorting but bounds every pair from both sides.
MAX_SORTED_PAIRS = 2**24

# Pairs in each batch that is cut from those.
BATCH_PAIRS = 2**20


def find_pairs(
    items: SegmentSet, executor: SearchExecutor, radius: float, max_size: int | None = None
) -> Hits:
    """Return the pairs with left < right, in order of left, distance and right."""
    iter_hits = partial(iter_higher_ids, items, executor, radius)
    guard = ResultSizeGuard(iter_hits, items.item_count, "pair_batches", max_size)
    counts, parts = np.zeros(items.item_count, np.int64), []
    for pairs in _iter_unsorted_pairs(items, executor, radius, guard.add_results):
        _orient_pairs(pairs, counts)
        parts.append(pairs)
    cursors = counts.cumsum() - counts
    right, distances = np.empty(guard.size, np.int64), np.empty(guard.size)
    while parts:
        scatter_hits(parts.pop(), cursors, right, distances)
    sort_ranges(distances, right, cursors - counts, counts)
    if len(right) and items.ids[-1] >= items.item_count:  # Otherwise positions are ids.
        right = items.ids.take(right)
    return items.ids.repeat(counts), right, distances


def iter_pair_batches(items: SegmentSet, executor: SearchExecutor, radius: float) -> Iterator[Hits]:
    """Return the same pairs as `find_pairs`, a range of left items at a time."""
    try:
        hits = find_pairs(items, executor, radius, MAX_SORTED_PAIRS)
    except TooLargeError:
        batches = iter_higher_ids(items, executor, radius, ordered=True)
        return ((items.ids[left], right, distances) for left, right, distances in batches)
    boundaries = np.unique(np.searchsorted(hits[0], hits[0][BATCH_PAIRS::BATCH_PAIRS], "right"))
    return zip(*(np.split(column, boundaries) for column in hits), strict=True)


def iter_higher_ids(
    items: SegmentSet,
    executor: SearchExecutor,
    radius: float,
    positions: np.ndarray | None = None,
    *,
    ordered: bool = False,
) -> Iterator[Hits]:
    """Yield (position, higher id, distance) for every item, or for those at `positions`."""
    queries, radii = _create_item_queries(items), np.full(items.item_count, radius)
    return executor.iter_within(queries, radii, items.ids, positions, ordered=ordered)


def _create_item_queries(items: SegmentSet) -> QuerySource:
    return QuerySource(items.item_count, lambda rows: items.get_items(items.ids[rows]))


def _iter_unsorted_pairs(
    items: SegmentSet, executor: SearchExecutor, radius: float, count_pairs: Callable[[int], None]
) -> Iterator[PositionPairs]:
    """Yield every pair once, having passed the size of each batch to `count_pairs`.

    The oldest segments use their filter's own self-join, for as long as they have one.
    """
    rest = items
    while rest.segments:
        segment = rest.segments[0]
        if (row_pairs := segment.filter.iter_pairs(segment.space, radius)) is None:
            break
        rest = replace(rest, segments=rest.segments[1:])
        yield from _map_row_pairs(items, segment, row_pairs, executor, count_pairs)
        queries = _create_item_queries(rest)
        searcher = executor.with_segments(replace(rest, segments=(segment,)))
        radii, first_position = np.full(queries.size, radius), items.item_count - queries.size
        for query_rows, ids, distances in searcher.iter_within(queries, radii, ordered=False):
            count_pairs(len(ids))
            yield _to_int32(find_positions(items.ids, ids), first_position + query_rows, distances)
    # The general self-join queries in row order, so that each item searches only later blocks.
    renumbered, positions = rest.renumber_by_row()
    positions += items.item_count - rest.item_count
    query_positions, searcher = positions[renumbered.ids], executor.with_segments(renumbered)
    for query_rows, ids, distances in iter_higher_ids(renumbered, searcher, radius):
        count_pairs(len(ids))
        yield _to_int32(query_positions[query_rows], positions[ids], distances)


def _to_int32(first: np.ndarray, second: np.ndarray, distances: np.ndarray) -> PositionPairs:
    return first.astype(np.int32), second.astype(np.int32), distances


def _map_row_pairs(
    items: SegmentSet,
    segment: Segment,
    row_pairs: Iterator[RowPairs],
    executor: SearchExecutor,
    count_pairs: Callable[[int], None],
) -> Iterator[PositionPairs]:
    """Turn pairs of a segment's rows into pairs of its allowed items."""
    ids, offsets, allowed = segment.id_map
    if segment.is_masked:
        ends = np.append(0, allowed.cumsum())
        ids, offsets = ids[allowed], ends[offsets] if len(offsets) else ends
    positions, sizes = find_positions(items.ids, ids).astype(np.int32), np.diff(offsets)

    def expand_rows(left: np.ndarray, right: np.ndarray, distances: np.ndarray) -> PositionPairs:
        if not len(offsets):
            count_pairs(len(distances))
            return positions.take(left), positions.take(right), distances
        products = sizes[left] * (sizes[right] - (left == right))
        count_pairs(pair_count := int((products >> (left == right)).sum()))
        pairs = RowPairs.allocate_buffer(pair_count)[:3]
        _expand_duplicates((left, right, distances), positions, offsets, pairs)
        return pairs

    if len(repeated := np.flatnonzero(sizes > 1).astype(np.int32)):
        yield expand_rows(repeated, repeated, np.zeros(len(repeated)))
    for left, right, distances, distance_count in row_pairs:
        executor.distance_counts.append(max(distance_count, len(distances)))
        yield expand_rows(left, right, distances)


@nonallocating_kernel
def _expand_duplicates(
    row_pairs: PositionPairs, positions: np.ndarray, offsets: np.ndarray, pairs: PositionPairs
) -> None:
    """Pair each item of the left row with each of the right; once, if they are the same row."""
    (left_rows, right_rows, row_distances), (first, second, distances) = row_pairs, pairs
    count = 0
    for pair in range(len(left_rows)):
        left, right = left_rows[pair], right_rows[pair]
        for a in range(offsets[left], offsets[left + 1]):
            for b in range(a + 1 if left == right else offsets[right], offsets[right + 1]):
                first[count], second[count] = positions[a], positions[b]
                distances[count] = row_distances[pair]
                count += 1


@nonallocating_kernel
def _orient_pairs(pairs: PositionPairs, counts: np.ndarray) -> None:
    """Put the lower position of each pair first, and count the pairs that each position leads."""
    first, second, _ = pairs
    for pair in range(len(first)):
        first[pair], second[pair] = min(first[pair], second[pair]), max(first[pair], second[pair])
        counts[np.uint64(first[pair])] += 1
