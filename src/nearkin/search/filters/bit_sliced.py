"""The filter for rows of bits: count the bits shared with a query, for 512 rows at once.

A block stores each column as a slice: a vector with one bit for each of its rows. Adding the slices
of the query's set columns gives every row's count c, as one slice for each binary digit. Rows with
a and b set bits differ in h = a + b − 2c positions. The Jaccard distance 2h / (a + b + h) increases
with h / (a + b), which is the scale of its bounds. Rows are sorted by b.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np

from nearkin.search.filters.base import (
    CandidateBatch,
    CandidateFilter,
    Candidates,
    SearchParameters,
    check_array,
)
from nearkin.search.filters.bit_sliced_kernels import (
    BLOCK_ROWS,
    COLUMN_GROUP_SIZE,
    SLICE_WORDS,
    BitSlicedState,
    QueryColumns,
    fill_query_columns,
    fill_slices,
    list_candidates,
    search_single_query,
    widen_jaccard_threshold,
)
from nearkin.search.single_query import IdMap, SingleQuerySearch, bind_search
from nearkin.spaces import Space
from nearkin.spaces.binary import BinarySpace

# Each pass ends this many times further into the blocks. Slower growth computes fewer distances,
# and returns to the collector more often.
PASS_GROWTH = 4

# Candidates in one batch, beyond those of one block.
BATCH_CANDIDATES = 2**16

# The column lists of a batch of queries, which should stay in the L2 cache while blocks pass.
BATCH_COLUMNS = 2**17


class BitSlicedFilter(CandidateFilter[BitSlicedState]):
    kind = "bit sliced"
    state_type = BitSlicedState
    space_type = BinarySpace

    @classmethod
    def build_filter(cls, space: BinarySpace, seed: int) -> tuple[Self, np.ndarray]:
        sizes, shape = space.count_set_bits(), _get_slices_shape(space)
        order = np.argsort(sizes, kind="stable")
        # A slice that spanned two cache lines would take two loads.
        buffer = np.zeros(shape[0] * shape[1] + SLICE_WORDS, np.int64)
        slices = buffer[-buffer.ctypes.data // 8 % SLICE_WORDS :][: shape[0] * shape[1]]
        slices = slices.reshape(shape)
        fill_slices(space.words, order, slices)
        # In order of size, each block could beat all before it, and thresholds would exclude none.
        block_order = np.random.default_rng(seed).permutation(shape[0])
        sizes = sizes[order].astype(np.int32)
        return cls(BitSlicedState(space.is_normalized, slices, sizes, block_order)), order

    @property
    def batch_size(self) -> int:
        median_size = int(self.state.sizes[len(self.state.sizes) // 2])
        return min(max(BATCH_COLUMNS // (median_size + 1), 64), 1024)

    def validate_state(self, space: Space) -> None:
        assert isinstance(space, BinarySpace)
        shape = _get_slices_shape(space)
        check_array(self.state.slices, np.int64, shape)
        check_array(self.state.sizes, np.int32, (len(space),), range(space.width + 1))
        check_array(self.state.block_order, np.int64, shape[:1], range(shape[0]))
        if self.state.is_normalized != space.is_normalized:
            raise ValueError("the stored bit slices are for another metric")

    def iter_candidates(
        self, space: Space, queries: Space, thresholds: np.ndarray, parameters: SearchParameters
    ) -> Iterator[CandidateBatch]:
        assert isinstance(queries, BinarySpace)
        state, k = self.state, parameters.k or 0
        allowed = np.empty(0, np.int64)
        if parameters.allowed_rows is not None:
            allowed = np.zeros(len(state.slices) * SLICE_WORDS, "<i8")
            packed = np.packbits(parameters.allowed_rows, bitorder="little")
            allowed.view(np.uint8)[: len(packed)] = packed
        sizes = queries.count_set_bits()
        offsets = np.append(0, (sizes + -sizes % COLUMN_GROUP_SIZE).cumsum())
        columns = QueryColumns(
            offsets, np.empty(offsets[-1], np.uint32), sizes, parameters.first_rows
        )
        fill_query_columns(queries.words, columns)
        start, block_count = 0, len(state.block_order)
        stop = PASS_GROWTH if k else block_count
        while start < block_count:
            blocks = state.block_order[start : stop if 2 * stop < block_count else block_count]
            candidates = Candidates.allocate_buffer(len(sizes) * BLOCK_ROWS + BATCH_CANDIDATES)
            bounds = self._widen_thresholds(thresholds).copy()
            done, count = list_candidates(state, allowed, blocks, columns, bounds, k, candidates)
            start += done
            stop *= PASS_GROWTH if start >= stop else 1
            yield CandidateBatch(candidates.take_first(count), self._widen_thresholds)

    def bind_single_query(self, space: Space, id_map: IdMap) -> SingleQuerySearch:
        example = np.empty((1, 1), np.uint64)
        return bind_search(search_single_query, self.state, id_map, example_query=example)

    def _widen_thresholds(self, thresholds: np.ndarray) -> np.ndarray:
        if not self.state.is_normalized:
            return thresholds
        return widen_jaccard_threshold(np.minimum(thresholds, 1))


def _get_slices_shape(space: BinarySpace) -> tuple[int, int]:
    return -(-len(space) // BLOCK_ROWS), (64 * space.words.shape[1] + 1) * SLICE_WORDS
