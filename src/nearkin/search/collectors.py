"""Collect each query's results in (distance, id) order, and track its distance threshold."""

from abc import ABC, abstractmethod

import numpy as np

from nearkin.numerics.selection import NO_ID, TopKBuffer, sort_ranges
from nearkin.runtime.jit import nonallocating_kernel
from nearkin.search.segment import Hits

_NO_MIN_IDS = np.empty(0, np.int64)


class Collector(ABC):
    #: The number of results that each query keeps, or None for all within its threshold.
    k: int | None = None

    #: The most ids of one row that a query needs.
    max_duplicates: int

    #: float64: no distance above its query's threshold is a result. Thresholds only decrease.
    thresholds: np.ndarray

    #: int64: nor is a distance equal to the threshold, if its id is above this.
    threshold_ids: np.ndarray

    #: int64, or empty: only ids above this are results, so that a self-join finds each pair once.
    min_ids: np.ndarray = _NO_MIN_IDS

    @abstractmethod
    def add_hits(self, queries: np.ndarray, ids: np.ndarray, distances: np.ndarray) -> None:
        """Add true distances, in any order. No (query, id) pair may be added twice."""


class KnnCollector(Collector):
    """Keeps each query's `k` first results within its radius."""

    def __init__(self, radii: np.ndarray, k: int) -> None:
        self.k = self.max_duplicates = k
        self.buffer = TopKBuffer.from_thresholds(np.array(radii, np.float64), k)
        self.thresholds, self.threshold_ids = self.buffer.thresholds, self.buffer.threshold_ids

    def add_hits(self, queries: np.ndarray, ids: np.ndarray, distances: np.ndarray) -> None:
        self.buffer.push_candidates(queries, ids, distances)

    def get_results(self) -> tuple[np.ndarray, np.ndarray]:
        """Return (query_count, k) distances and ids, padded with infinity and `NO_ID`."""
        _, _, keys, ids, counts, k, capacity = self.buffer
        sort_ranges(keys, ids, np.arange(len(counts)) * capacity, counts)
        distances, ids = keys.reshape(-1, capacity)[:, :k], ids.reshape(-1, capacity)[:, :k]
        pad_results(distances, ids, counts)
        return distances, ids


def pad_results(distances: np.ndarray, ids: np.ndarray, counts: np.ndarray) -> None:
    """Fill row i of both arrays with infinity and `NO_ID` from column `counts[i]` on."""
    if counts.sum() < ids.size:
        is_unused = np.arange(ids.shape[1]) >= counts[:, None]
        distances[is_unused], ids[is_unused] = np.inf, NO_ID


class CapacityExceededError(Exception):
    """A batch of range queries has more results than its collector's capacity."""


class RadiusCollector(Collector):
    """Keeps every result within each query's radius, up to `capacity` in all."""

    def __init__(
        self,
        radii: np.ndarray,
        min_ids: np.ndarray | None = None,
        capacity: int = NO_ID,
        max_duplicates: int = NO_ID,
    ) -> None:
        self.thresholds = np.array(radii, np.float64)
        self.threshold_ids = np.full(len(radii), NO_ID)
        self.min_ids = _NO_MIN_IDS if min_ids is None else min_ids
        self.capacity, self.max_duplicates = capacity, max_duplicates
        self.parts = [allocate_hits(0)]

    def add_hits(self, queries: np.ndarray, ids: np.ndarray, distances: np.ndarray) -> None:
        kept = allocate_hits(len(queries))
        count = _filter_hits((queries, ids, distances), self.thresholds, self.min_ids, kept)
        # The copies release the unused capacity.
        self.parts.append((kept[0][:count].copy(), kept[1][:count].copy(), kept[2][:count].copy()))
        self.capacity -= count
        if self.capacity < 0:
            raise CapacityExceededError

    def get_unsorted_results(self) -> Hits:
        queries, ids, distances = map(np.concatenate, zip(*self.parts, strict=True))
        return queries, ids, distances

    def get_results(self) -> Hits:
        """Return the hits in order of query, distance and id."""
        return sort_hits(*self.get_unsorted_results(), len(self.thresholds))


def allocate_hits(capacity: int) -> Hits:
    return np.empty(capacity, np.int64), np.empty(capacity, np.int64), np.empty(capacity)


def sort_hits(
    queries: np.ndarray, ids: np.ndarray, distances: np.ndarray, query_count: int
) -> Hits:
    """Sort flat hits by query, distance and id."""
    counts = np.bincount(queries, minlength=query_count)
    starts = counts.cumsum() - counts
    sorted_ids, sorted_distances = np.empty_like(ids), np.empty_like(distances)
    scatter_hits((queries, ids, distances), starts.copy(), sorted_ids, sorted_distances)
    sort_ranges(sorted_distances, sorted_ids, starts, counts)
    return np.arange(query_count).repeat(counts), sorted_ids, sorted_distances


@nonallocating_kernel
def _filter_hits(hits: Hits, thresholds: np.ndarray, min_ids: np.ndarray, kept: Hits) -> int:
    (queries, ids, distances), (kept_queries, kept_ids, kept_distances) = hits, kept
    count = np.uint64(0)
    for hit in range(len(queries)):
        query = np.uint64(queries[hit])
        kept_queries[count], kept_ids[count] = query, ids[hit]
        kept_distances[count] = distances[hit]
        is_above = ids[hit] > min_ids[query] if len(min_ids) else True
        count += np.uint64(is_above & (distances[hit] <= thresholds[query]))
    return np.int64(count)  # type: ignore[return-value]


@nonallocating_kernel
def scatter_hits(
    hits: Hits, cursors: np.ndarray, sorted_ids: np.ndarray, sorted_distances: np.ndarray
) -> None:
    """Write each hit at its query's cursor, and advance that: one pass of a counting sort."""
    queries, ids, distances = hits
    for hit in range(len(queries)):
        query = np.uint64(queries[hit])
        slot = np.uint64(cursors[query])
        sorted_ids[slot], sorted_distances[slot] = ids[hit], distances[hit]
        cursors[query] += 1
