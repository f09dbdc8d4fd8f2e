"""An index's items as a few segments, merged and rebuilt as additions and removals accumulate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearkin.errors import UnknownIdError
from nearkin.search.filters.registry import Pivots, build_filter
from nearkin.search.refine import get_refinement_type
from nearkin.search.segment import Segment, create_layout, find_duplicates
from nearkin.search.single_query import MAX_BUFFER_K, RANGE_BUFFER_CAPACITY, SingleQuerySearch
from nearkin.spaces import Space

# A segment is merged into the one before it on reaching this fraction of its size. A larger value
# leaves more segments to search; a smaller one rebuilds each item more often.
MERGE_FRACTION = 0.25

# A segment is rebuilt when this fraction of its items has been removed.
MAX_REMOVED_FRACTION = 0.3


def find_positions(sorted_ids: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Return the position of each of `ids` in `sorted_ids`; arbitrary for one that is absent."""
    if len(sorted_ids) and sorted_ids[-1] - sorted_ids[0] == len(sorted_ids) - 1:
        return ids - sorted_ids[0]
    return np.searchsorted(sorted_ids, ids)


@dataclass(frozen=True, eq=False)
class SegmentSet:
    """Immutable: each change returns a new set, which shares the segments that it can."""

    #: A space of no items, which knows the metric and the form of a query.
    prototype: Space
    seed: int
    thread_count: int
    pivots: Pivots = None
    #: Oldest first, so their ids ascend.
    segments: tuple[Segment, ...] = ()
    next_id: int = 0

    @cached_property
    def item_count(self) -> int:
        return sum(map(len, self.segments))

    @cached_property
    def ids(self) -> np.ndarray:
        """The ids of the items, ascending."""
        parts = [segment.allowed_items[0] for segment in self.segments]
        ids = np.concatenate([np.empty(0, np.int64), *parts])
        ids.flags.writeable = False
        return ids

    def find_nearest_one(self, raw_query: Any, k: int) -> tuple[np.ndarray, np.ndarray, int] | None:
        """Search for one query with one compiled call for each segment.

        Returns the distances and ids, both of shape (1, min(k, item_count)), and the number of
        distances computed. None means that the query, valid or not, needs the batch path.
        """
        if k > self.item_count:
            k = self.item_count
        if not 0 < k <= MAX_BUFFER_K:
            return None
        distances, ids = np.empty(k), np.empty(k, np.int64)
        count, distance_count = self._search_one(raw_query, math.inf, distances, ids)
        return None if count < 0 else (distances[None], ids[None], distance_count)

    def find_within_one(
        self, raw_query: Any, radius: float, k: int | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, int] | None:
        """Like `find_nearest_one`, for all items within a valid `radius`, or the first `k`.

        Returns flat hits, and the number of distances computed.
        """
        if k is not None and not 0 < k <= MAX_BUFFER_K:
            return None
        capacity = k or RANGE_BUFFER_CAPACITY
        distances, ids = np.empty(capacity), np.empty(capacity, np.int64)
        count, distance_count = self._search_one(raw_query, radius, distances, ids)
        if count < 0 or (k is None and count == capacity):
            return None
        # The copies release the unused capacity.
        hits = np.zeros(count, np.int64), ids[:count].copy(), distances[:count].copy()
        return *hits, distance_count

    def _search_one(
        self, raw_query: Any, radius: float, distances: np.ndarray, ids: np.ndarray
    ) -> tuple[int, int]:
        query = self.prototype.parse_single_query(raw_query)
        if query is None or not (searches := self._single_query_searches):
            return -1, 0
        count = total = 0
        for search in searches:
            count, distance_count = search(query, radius, distances, ids, count)
            if count < 0:
                break
            total += distance_count
        return count, total

    @cached_property
    def _single_query_searches(self) -> list[SingleQuerySearch]:
        """One for each segment; empty unless every segment has one."""
        searches = [s.single_query_search for s in self.segments if s.single_query_search]
        return searches if len(searches) == len(self.segments) else []

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached properties: a bound kernel cannot be pickled."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def add_items(self, space: Space, ids: np.ndarray) -> Self:
        """Return the set with these items, whose ascending `ids` are above all present ones."""
        if not len(space):
            return self
        kept, size = list(self.segments), len(space)
        merged: list[Segment] = []
        min_size = get_refinement_type(space).max_unfiltered_items
        while kept and (len(kept[-1]) < min_size or size >= MERGE_FRACTION * len(kept[-1])):
            size += len(kept[-1])
            merged.insert(0, kept.pop())
        segment = self._merge_segments(merged, (space.with_ids(ids), ids))
        return replace(self, segments=(*kept, segment), next_id=int(ids[-1]) + 1)

    def remove_ids(self, ids: np.ndarray) -> Self:
        """Return the set without these items."""
        segments = [
            segment.exclude_items(positions) for segment, positions in self._locate_ids(ids)
        ]
        return replace(self, segments=tuple(filter(len, segments))).purge_removed(
            MAX_REMOVED_FRACTION
        )

    def purge_removed(self, min_removed_fraction: float = 0.0) -> Self:
        """Return the set with each segment rebuilt that has lost items, and at least so many."""

        def needs_rebuild(segment: Segment) -> bool:
            max_item_count = (1 - min_removed_fraction) * len(segment.ids)
            return segment.is_masked and len(segment) <= max_item_count

        segments = (self._merge_segments([s]) if needs_rebuild(s) else s for s in self.segments)
        return replace(self, segments=tuple(segments))

    def select_ids(self, ids: np.ndarray, query_count: int) -> Self:
        """Return only these items, in a new segment if `query_count` queries would repay that."""
        located = [(segment, found) for segment, found in self._locate_ids(ids) if len(found)]
        item_count = sum(len(found) for _, found in located)
        masked_count = sum(len(segment.ids) for segment, _ in located) - item_count
        build_cost = get_refinement_type(self.prototype).build_cost
        if located and query_count * masked_count > build_cost * item_count:
            parts = [(s.space.take_rows(s.rows[found]), s.ids[found]) for s, found in located]
            return replace(self, segments=(self._merge_segments([], *parts),))
        return replace(self, segments=tuple(s.select_items(found) for s, found in located))

    def renumber_by_row(self) -> tuple[Self, np.ndarray]:
        """Return the items under ids that ascend with their rows, and each one's position in `ids`.

        A search for higher ids can then skip whole blocks.
        """
        segments, old_ids = [], [np.empty(0, np.int64)]
        for segment in self.segments:
            segments.append(segment.renumber_by_row(sum(map(len, old_ids))))
            old_ids.append(segment.id_map.ids)
        positions = find_positions(self.ids, np.concatenate(old_ids))
        return replace(self, segments=tuple(segments)), positions

    def get_items(self, ids: np.ndarray) -> Space:
        """Return the items with these ascending ids."""
        located = self._locate_sorted(ids)
        parts = [s.space.take_rows(s.rows[positions]) for s, positions in located if len(positions)]
        return parts[0] if len(parts) == 1 else self.prototype.from_parts(parts or [self.prototype])

    def check_ids(self, ids: np.ndarray) -> None:
        """Raise `UnknownIdError` for the lowest of `ids` that is not in the set."""
        self._locate_sorted(np.sort(ids))

    def build_segment(self, space: Space, ids: np.ndarray) -> Segment:
        """Index these items, given in the order of their ascending `ids`."""
        distinct_indices = None
        if (duplicates := find_duplicates(space)) is not None:
            distinct_rows, distinct_indices = duplicates
            space = space.take_rows(distinct_rows)
        row_filter, order = build_filter(space, self.seed, self.thread_count, self.pivots)
        if (order[1:] < order[:-1]).any():
            space = space.take_rows(order.astype(np.int64))
        return Segment.from_layout(space, row_filter, ids, create_layout(order, distinct_indices))

    def _merge_segments(
        self, segments: Sequence[Segment], *new_items: tuple[Space, np.ndarray]
    ) -> Segment:
        parts = [(s.space.take_rows(s.allowed_items[1]), s.allowed_items[0]) for s in segments]
        spaces, ids = zip(*parts, *new_items, strict=True)
        space = spaces[0] if len(spaces) == 1 else spaces[0].from_parts(spaces)
        return self.build_segment(space, np.concatenate(ids))

    def _locate_ids(self, ids: np.ndarray) -> list[tuple[Segment, np.ndarray]]:
        ids = np.sort(ids)
        return self._locate_sorted(ids[np.diff(ids, prepend=ids[:1] - 1) != 0])

    def _locate_sorted(self, ids: np.ndarray) -> list[tuple[Segment, np.ndarray]]:
        """Return each segment with the positions in its `ids` of the ascending `ids` it holds."""
        if len(ids) and not self.segments:
            raise self._create_unknown_id_error(ids[0])
        parts = np.split(ids, np.searchsorted(ids, [s.ids[0] for s in self.segments[1:]]))
        located = []
        for segment, part in zip(self.segments, parts, strict=False):
            positions = find_positions(segment.ids, part).clip(0, len(segment.ids) - 1)
            is_present = segment.ids[positions] == part
            if segment.is_masked:
                is_present &= segment.id_map.allowed[segment.entries[positions]]
            if not is_present.all():
                raise self._create_unknown_id_error(part[is_present.argmin()])
            located.append((segment, positions))
        return located

    def _create_unknown_id_error(self, item_id: int) -> UnknownIdError:
        if 0 <= item_id < self.next_id:
            return UnknownIdError(f"id {item_id} was removed")
        valid = f"ids run from 0 to {self.next_id - 1}" if self.next_id else "there are no items"
        return UnknownIdError(f"id {item_id} is out of range: {valid}")
