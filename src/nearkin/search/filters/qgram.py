"""The filter for edit distance: a q-gram tree, and partition tables for a radius of at most 2.

Rows are sorted by length, and then by the leading bits of their sketches. `qgram_sketch` and
`qgram_tree` list the arrays of the state.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from nearkin.search.filters import partition
from nearkin.search.filters.base import (
    CandidateBatch,
    CandidateFilter,
    Candidates,
    RowPairs,
    SearchParameters,
    check_array,
)
from nearkin.search.filters.deletion_join import iter_pairs_within_one
from nearkin.search.filters.median_split import BLOCK_SIZE
from nearkin.search.filters.partition import PartitionTable
from nearkin.search.filters.qgram_sketch import (
    BUCKET_COUNT,
    MAX_GRAM_LENGTH,
    MAX_WORD_COUNT,
    QgramSketcher,
    compute_sketches,
    fit_sketcher,
)
from nearkin.search.filters.qgram_tree import (
    FIRST_RING_EDITS,
    MIN_RING_GROWTH,
    QgramTree,
    Ring,
    compute_levels,
    list_candidates,
    search_queries,
)
from nearkin.search.single_query import (
    MAX_BUFFER_K,
    IdMap,
    ResultBatch,
    SingleQuerySearch,
    bind_search,
)
from nearkin.spaces import Space
from nearkin.spaces.diagonal_transition import MAX_SMALL_DISTANCE
from nearkin.spaces.levenshtein import LaneWorkspace
from nearkin.spaces.packed_strings import PackedStrings
from nearkin.spaces.strings import MAX_LANE_LENGTH, MAX_STRING_LENGTH, StringSpace

# Candidates in one batch, beyond those of one query.
BATCH_CANDIDATES = 2**15

# A partition table is built once there has been a query at its radius for every so many rows: by
# then, searching the tree has cost about as much as the table.
ROWS_PER_AMORTIZED_QUERY = 2048

# Up to this mean length, a self-join at radius 1 hashes deletion variants instead of partitions.
MAX_DELETION_LENGTH = 32


class QgramState(NamedTuple):
    sketcher: QgramSketcher
    tree: QgramTree


class QgramFilter(CandidateFilter[QgramState]):
    kind = "qgram"
    state_type = QgramState
    space_type = StringSpace

    def __init__(self, state: QgramState) -> None:
        super().__init__(state)
        # By radius. Threads may build a table twice or miss a count, which changes no result.
        self._tables: dict[int, PartitionTable | None] = {}
        self._query_counts = [0] * (MAX_SMALL_DISTANCE + 1)

    @classmethod
    def build_filter(cls, space: StringSpace, seed: int) -> tuple[Self, np.ndarray]:
        sketcher = fit_sketcher(space.strings, seed)
        sketches = compute_sketches(sketcher, space.strings)
        order = _order_rows(sketches)
        tree = QgramTree.from_sketches(sketches, order, sketcher.gram_length)
        return cls(QgramState(sketcher, tree)), order

    def validate_state(self, space: Space) -> None:
        assert isinstance(space, StringSpace)
        sketcher, tree = self.state
        levels, lengths = compute_levels(len(space)), space.strings.lengths
        if not (
            1 <= sketcher.gram_length == tree.gram_length <= MAX_GRAM_LENGTH
            and 1 <= sketcher.word_count <= MAX_WORD_COUNT
            and (lengths[1:] >= lengths[:-1]).all()
        ):
            raise ValueError("the stored q-gram filter does not match its strings")
        bit_range = range(-1, 32 * sketcher.word_count)
        check_array(sketcher.feature_bits, np.int16, (None,), bit_range)
        offset_range = range(len(sketcher.feature_bits) + 1)
        check_array(sketcher.feature_offsets, np.int32, (BUCKET_COUNT + 1,), offset_range)
        check_array(tree.levels, np.int64, levels.shape)
        if not np.array_equal(tree.levels, levels):
            raise ValueError("the stored q-gram tree has the wrong levels")
        check_array(tree.boxes, np.int32, (levels[-1, 1] + 1, 1 + sketcher.word_count, BLOCK_SIZE))

    def iter_candidates(
        self, space: Space, queries: Space, thresholds: np.ndarray, parameters: SearchParameters
    ) -> Iterator[CandidateBatch]:
        assert isinstance(space, StringSpace) and isinstance(queries, StringSpace)
        table = self._select_table(space, thresholds.max(initial=0), len(queries))
        if table is None:
            yield from self._iter_tree_candidates(queries.strings, thresholds, parameters)
            return
        for matches, distance_count in partition.iter_matches(
            table, space.strings, queries.strings
        ):
            candidates = Candidates(
                matches.queries, matches.rows, matches.values.astype(np.float32)
            )
            distances = matches.values.astype(np.float64)
            yield CandidateBatch(candidates, distances=distances, distance_count=distance_count)

    def iter_pairs(self, space: Space, radius: float) -> Iterator[RowPairs] | None:
        assert isinstance(space, StringSpace)
        if 1 <= radius < 2 and len(space.strings.text) <= MAX_DELETION_LENGTH * len(space):
            return iter_pairs_within_one(space.strings)
        table = self._select_table(space, radius, len(space))
        if table is None:
            return None
        return (
            RowPairs(matches.rows, matches.queries, matches.values.astype(np.float64), count)
            for matches, count in partition.iter_matches(table, space.strings, None)
        )

    def find_nearest(
        self, space: Space, id_map: IdMap, queries: Space, results: ResultBatch
    ) -> int | None:
        assert isinstance(space, StringSpace) and isinstance(queries, StringSpace)
        return self._search_tree(space, id_map, queries.strings, queries.max_length, results)

    def bind_single_query(self, space: Space, id_map: IdMap) -> SingleQuerySearch:
        assert isinstance(space, StringSpace)

        @cache
        def bind_table(radius: int) -> SingleQuerySearch:
            constant_args = self._tables[radius], space.strings, id_map
            example = PackedStrings.from_string("")
            return bind_search(partition.search_single_query, *constant_args, example_query=example)

        def search_query(
            query: PackedStrings, radius: float, distances: np.ndarray, ids: np.ndarray, count: int
        ) -> tuple[int, int]:
            if (table := self._select_table(space, radius, 1)) is not None:
                return bind_table(table.radius)(query, radius, distances, ids, count)
            results = ResultBatch(
                np.array((radius,)), distances[None], ids[None], np.array((count,))
            )
            distance_count = self._search_tree(space, id_map, query, query.lengths.item(), results)
            return (-1, 0) if distance_count is None else (results.counts.item(), distance_count)

        return search_query

    def _select_table(
        self, space: StringSpace, radius: float, query_count: int
    ) -> PartitionTable | None:
        """Return the partition table for `radius`, or None if the tree is to be searched."""
        if not 0 <= radius < MAX_SMALL_DISTANCE + 1:
            return None
        radius = int(radius)
        if radius not in self._tables:
            self._query_counts[radius] += query_count
            if self._query_counts[radius] * ROWS_PER_AMORTIZED_QUERY < len(space):
                return None
            self._tables[radius] = partition.build_partition_table(space.strings, radius)
        return self._tables[radius]

    def _search_tree(
        self,
        space: StringSpace,
        id_map: IdMap,
        queries: PackedStrings,
        max_length: int,
        results: ResultBatch,
    ) -> int | None:
        if max_length > MAX_LANE_LENGTH:
            return None
        sketcher, tree = self.state
        sketches, queue = compute_sketches(sketcher, queries), tree.allocate_queue()
        workspace = LaneWorkspace.allocate_arrays(max_length)
        uses_rings = results.ids.shape[1] <= MAX_BUFFER_K
        query = distance_count = 0
        while query < len(sketches):
            query, count = search_queries(
                tree, space.strings, id_map, queries, sketches,
                query, uses_rings, queue, workspace, results,
            )  # fmt: skip
            distance_count += count
        return distance_count

    def _iter_tree_candidates(
        self, queries: PackedStrings, thresholds: np.ndarray, parameters: SearchParameters
    ) -> Iterator[CandidateBatch]:
        sketcher, tree = self.state
        sketches, queue = compute_sketches(sketcher, queries), tree.allocate_queue()
        row_count, gram_length = int(tree.levels[0, 2]), tree.gram_length
        buffer = Candidates.allocate_buffer(
            min(row_count + BATCH_CANDIDATES, row_count * len(sketches))
        )

        def widen_thresholds(thresholds: np.ndarray) -> np.ndarray:
            return np.floor(np.minimum(thresholds, MAX_STRING_LENGTH)) * gram_length

        inner_bounds, widths = np.full(len(sketches), -1.0), np.full(len(sketches), gram_length)
        outer_bounds = inner_bounds + 1 + FIRST_RING_EDITS * gram_length
        if parameters.k is None:
            outer_bounds[:] = np.inf
        counts = np.zeros(len(sketches), np.int64)
        while (inner_bounds < (limits := widen_thresholds(thresholds))).any():
            ring, query = Ring(inner_bounds, np.minimum(outer_bounds, limits)), 0
            previous_counts = counts.copy()
            while query < len(sketches):
                query, count = list_candidates(
                    tree, sketches, query, ring, parameters.first_rows, queue, buffer
                )
                candidates = buffer.take_first(count)
                if parameters.k is not None:
                    counts += np.bincount(candidates.queries, minlength=len(counts))
                yield CandidateBatch(candidates, widen_thresholds)
            widths[counts <= MIN_RING_GROWTH * previous_counts] *= 2
            inner_bounds, outer_bounds = ring.outer_bounds, outer_bounds + widths


def _order_rows(sketches: np.ndarray) -> np.ndarray:
    """Sort by length, then by the leading bits in Gray-code order, where neighbours differ least.

    The row is the low part of the key, since sorting values is faster than `argsort`.
    """
    lengths, row_bits = sketches[:, 0], len(sketches).bit_length()
    length_bits = int(lengths.max(initial=1)).bit_length()
    words = sketches.view(np.uint32)
    keys = words[:, 1].astype(np.uint64) << 32
    keys |= words[:, 2]
    for shift in (1, 2, 4, 8, 16, 32):
        keys ^= keys >> shift
    keys >>= length_bits + row_bits
    keys <<= row_bits
    keys |= lengths.astype(np.uint64) << 64 - length_bits
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    keys &= (1 << row_bits) - 1
    return keys.view(np.int64)
