"""A segment: items that were indexed together, each distinct one once, with its ids and filter."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.runtime.jit import nonallocating_kernel
from nearkin.search.filters.base import CandidateFilter
from nearkin.search.single_query import IdMap, SingleQuerySearch
from nearkin.spaces import Space

#: Flat results: int64 queries, int64 ids and float64 distances.
type Hits = tuple[np.ndarray, np.ndarray, np.ndarray]

# Duplicates are merged only if a sample of this size has some: a few cost a search nothing.
DUPLICATE_SAMPLE_SIZE = 4096

_ALL_ALLOWED = np.empty(0, np.bool_)


class RowLayout(NamedTuple):
    """Which items each row holds. An item is known by its position in id order."""

    #: int32 (item_count,): the items row after row, ascending within a row.
    positions: np.ndarray
    #: int64 (row_count + 1,): where each row's items start; empty if every row has one.
    offsets: np.ndarray

    @property
    def first_positions(self) -> np.ndarray:
        return self.positions[self.offsets[:-1]] if len(self.offsets) else self.positions


@dataclass(frozen=True, eq=False)
class Segment:
    """Immutable, so a search needs no lock. A removal only replaces the masks."""

    #: The distinct items, in the filter's order.
    space: Space
    filter: CandidateFilter[Any]
    id_map: IdMap
    #: int64: the ids in ascending order, including those that are not allowed.
    ids: np.ndarray
    #: int32: for each of `ids`, its entry in `id_map` and its row of `space`.
    entries: np.ndarray
    rows: np.ndarray
    #: int64 (row_count,): the lowest and the highest id of each row.
    first_ids: np.ndarray
    last_ids: np.ndarray
    #: The number of allowed ids.
    item_count: int
    #: bool (row_count,): whether each row has an allowed id; None if all ids are allowed.
    allowed_rows: np.ndarray | None = None

    @classmethod
    def from_layout(
        cls, space: Space, row_filter: CandidateFilter[Any], ids: np.ndarray, layout: RowLayout
    ) -> Self:
        """Assemble a segment whose `space` is already in the filter's order."""
        positions, offsets = layout
        rows = entries = np.empty(len(ids), np.int32)
        entries[positions] = np.arange(len(ids), dtype=np.int32)
        is_consecutive = len(ids) and ids[-1] - ids[0] == len(ids) - 1
        first_ids = last_ids = row_ids = positions + ids[0] if is_consecutive else ids[positions]
        if len(offsets):
            rows = np.arange(len(space), dtype=np.int32).repeat(np.diff(offsets))[entries]
            first_ids, last_ids = row_ids[offsets[:-1]], row_ids[offsets[1:] - 1]
        id_map = IdMap(row_ids, offsets, _ALL_ALLOWED)
        return cls(space, row_filter, id_map, ids, entries, rows, first_ids, last_ids, len(ids))

    def __len__(self) -> int:
        return self.item_count

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached properties: a bound kernel cannot be pickled."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def has_duplicates(self) -> bool:
        return len(self.id_map.offsets) > 0

    @property
    def is_masked(self) -> bool:
        return len(self.id_map.allowed) > 0

    def exclude_items(self, positions: np.ndarray) -> Self:
        """Return the segment without the allowed items at these distinct positions of `ids`."""
        if not len(positions):
            return self
        allowed = self.id_map.allowed.copy() if self.is_masked else np.ones(len(self.ids), np.bool_)
        allowed[self.entries[positions]] = False
        allowed_rows = allowed
        if self.has_duplicates:  # Examine only the affected rows, not all of them.
            rows, previous = np.unique(self.rows[positions]), self.allowed_rows
            allowed_rows = (
                np.ones(len(self.space), np.bool_) if previous is None else previous.copy()
            )
            bounds = self.id_map.offsets[rows[:, None] + [0, 1]].ravel()
            allowed_rows[rows] = np.logical_or.reduceat(np.append(allowed, False), bounds)[::2]
        return self._replace_masks(allowed, allowed_rows, self.item_count - len(positions))

    def select_items(self, positions: np.ndarray) -> Self:
        """Return the segment with only the allowed items at these distinct positions of `ids`."""
        allowed_rows = allowed = np.zeros(len(self.ids), np.bool_)
        allowed[self.entries[positions]] = True
        if self.has_duplicates:
            allowed_rows = np.zeros(len(self.space), np.bool_)
            allowed_rows[self.rows[positions]] = True
        return self._replace_masks(allowed, allowed_rows, len(positions))

    def _replace_masks(
        self, allowed: np.ndarray, allowed_rows: np.ndarray | None, item_count: int
    ) -> Self:
        id_map = self.id_map._replace(allowed=allowed)
        return replace(self, id_map=id_map, allowed_rows=allowed_rows, item_count=item_count)

    def renumber_by_row(self, first_id: int) -> Self:
        """Return the segment with `id_map.ids` replaced by consecutive ids from `first_id`."""
        layout = RowLayout(np.arange(len(self.ids), dtype=np.int32), self.id_map.offsets)
        ids = np.arange(first_id, first_id + len(self.ids))
        renumbered = self.from_layout(self.space, self.filter, ids, layout)
        return renumbered._replace_masks(self.id_map.allowed, self.allowed_rows, self.item_count)

    def find_first_rows(self, min_ids: np.ndarray) -> np.ndarray:
        """Return, for each of `min_ids`, the first row that has a higher id."""
        return np.searchsorted(self._running_max_ids, min_ids, "right") if len(min_ids) else min_ids

    @cached_property
    def _running_max_ids(self) -> np.ndarray:
        return np.maximum.accumulate(self.last_ids)

    @cached_property
    def allowed_items(self) -> tuple[np.ndarray, np.ndarray]:
        """The allowed ids in ascending order, and their rows."""
        if not self.is_masked:
            return self.ids, self.rows
        is_allowed = self.id_map.allowed.take(self.entries)
        return self.ids[is_allowed], self.rows[is_allowed]

    @cached_property
    def single_query_search(self) -> SingleQuerySearch | None:
        return self.filter.bind_single_query(self.space, self.id_map)

    def iter_hits(self, row_hits: Hits, thresholds: np.ndarray, max_count: int) -> Iterator[Hits]:
        """Replace allowed rows by their allowed ids, at most `max_count` for each."""
        queries, rows, distances = row_hits
        if not self.has_duplicates:
            yield queries, self.first_ids[rows], distances
            return
        start, offsets = 0, self.id_map.offsets
        while start < len(queries):
            duplicate_count = int(offsets[rows[start] + 1] - offsets[rows[start]])
            capacity = 2 * len(queries) + min(4 * duplicate_count, max_count)
            hits = np.empty(capacity, np.int64), np.empty(capacity, np.int64), np.empty(capacity)
            start, count = _expand_rows(self.id_map, row_hits, start, thresholds, max_count, hits)
            yield hits[0][:count], hits[1][:count], hits[2][:count]


@nonallocating_kernel
def _expand_rows(
    id_map: IdMap, row_hits: Hits, start: int, thresholds: np.ndarray, max_count: int, hits: Hits
) -> tuple[int, int]:
    """Return the first of `row_hits` that did not fit into `hits`, and the number written."""
    (queries, rows, distances), (hit_queries, hit_ids, hit_distances) = row_hits, hits
    count = 0
    for pair in range(start, len(queries)):
        if distances[pair] > thresholds[queries[pair]]:
            continue
        entry, stop = id_map.offsets[rows[pair]], id_map.offsets[rows[pair] + 1]
        max_total = count + min(stop - entry, max_count)
        if max_total > len(hit_ids):
            return pair, count
        while entry < stop and count < max_total:
            hit_queries[count], hit_distances[count] = queries[pair], distances[pair]
            hit_ids[count] = id_map.ids[entry]
            count += len(id_map.allowed) == 0 or id_map.allowed[entry]
            entry += 1
    return len(queries), count


def find_duplicates(space: Space) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the first row of each distinct item, and each row's index in that list.

    The result is None if duplicates are too rare to be worth merging.
    """
    sample = space
    if len(space) > DUPLICATE_SAMPLE_SIZE:
        random = np.random.default_rng(0)
        sample = space.take_rows(random.choice(len(space), DUPLICATE_SAMPLE_SIZE, replace=False))
    hashes = sample.compute_hashes()
    if hashes is None or np.count_nonzero(np.diff(np.sort(hashes)) == 0) <= len(sample) // 1000:
        return None
    hashes = hashes if sample is space else space.compute_hashes()
    assert hashes is not None
    rows = np.arange(len(space))
    _, first_rows, groups = np.unique(hashes, return_index=True, return_inverse=True)
    originals = first_rows[groups]
    repeats = np.flatnonzero(originals != rows)
    thresholds = np.zeros(len(space))
    distances = space.compute_pair_distances(repeats, space, originals[repeats], thresholds)
    collisions = repeats[distances != 0]
    originals[collisions] = collisions
    is_distinct = originals == rows
    return np.flatnonzero(is_distinct), (is_distinct.cumsum() - 1)[originals]


def create_layout(order: np.ndarray, distinct_indices: np.ndarray | None) -> RowLayout:
    """Lay out items, given the filter's order of the distinct ones and each item's distinct one."""
    if distinct_indices is None:
        return RowLayout(order.astype(np.int32, copy=False), np.empty(0, np.int64))
    rows = np.empty(len(order), np.int64)
    rows[order] = np.arange(len(order))
    rows = rows[distinct_indices]
    # A stable argsort of the rows, several times faster than NumPy's.
    positions = np.sort(rows << 32 | np.arange(len(rows))).astype(np.int32)
    return RowLayout(positions, np.append(0, np.bincount(rows).cumsum()))
