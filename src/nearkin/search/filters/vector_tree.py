"""The filter for vectors of up to 16 coordinates, and for L1 and L∞ vectors of any width.

A box tree over coarse sketches selects blocks, and fine float32 sketches select their rows.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from nearkin.runtime.threads import raise_if_cancelled
from nearkin.search.filters.base import (
    CandidateBatch,
    CandidateFilter,
    RowPairs,
    SearchParameters,
    check_array,
)
from nearkin.search.filters.box_tree import (
    build_box_tree,
    find_home_blocks,
    iter_block_visits,
    to_block_layout,
    validate_tree,
)
from nearkin.search.filters.column_sketch import (
    compute_sketches,
    fit_column_sketcher,
    validate_sketcher,
)
from nearkin.search.filters.median_split import BLOCK_SIZE
from nearkin.search.filters.sketch import (
    bound_blocks,
    compute_batch_size,
    create_float32_margin,
    sample_coordinates,
    widen_thresholds,
)
from nearkin.search.filters.vector_tree_kernels import (
    VectorTreeState,
    join_blocks,
    search_batch,
    search_one,
)
from nearkin.search.single_query import IdMap, ResultBatch, SingleQuerySearch, bind_search
from nearkin.spaces.dense import VectorSpace

# Up to this many coordinates, a compiled loop over the queries beats batches of candidates, which
# share each block among their queries.
MAX_LOOPED_WIDTH = 8

# One call of the self-join kernel ends after this many pairs or left blocks. Smaller batches stay
# in cache and keep Ctrl-C prompt; larger ones make fewer calls.
JOIN_BATCH_PAIRS, JOIN_BATCH_BLOCKS = 2**17, 1024


class VectorTreeFilter(CandidateFilter[VectorTreeState]):
    kind, state_type, space_type = "vector_tree", VectorTreeState, VectorSpace

    @classmethod
    def build_filter(cls, space: VectorSpace, seed: int) -> tuple[Self, np.ndarray]:
        sketcher = fit_column_sketcher(sample_coordinates(space, seed), space.norm)
        coarse, fine, _ = compute_sketches(sketcher, space)
        tree, order, blocks = build_box_tree(coarse, space.norm)
        if fine is not coarse:
            blocks = to_block_layout(fine, order)
        margin = create_float32_margin(
            space.roundoff, sketcher.frame, sketcher.relative_error, fine.shape[1], space.norm
        )
        return cls(VectorTreeState(sketcher, tree, blocks, margin)), order

    @property
    def batch_size(self) -> int:
        return compute_batch_size(self.state.blocks)

    def validate_state(self, space: Any) -> None:
        sketcher, tree, blocks, _ = self.state
        validate_sketcher(sketcher, space.coordinate_count)
        validate_tree(tree, len(space), sketcher.coarse_width)
        check_array(blocks, np.float32, (len(tree.split_axes), sketcher.fine_width, BLOCK_SIZE))

    def iter_candidates(
        self, space: Any, queries: Any, thresholds: np.ndarray, parameters: SearchParameters
    ) -> Iterator[CandidateBatch]:
        sketcher, tree, blocks, margin = self.state
        coarse, fine, magnitudes = compute_sketches(sketcher, queries)
        widen = partial(widen_thresholds, margin, queries, magnitudes)
        for visits in iter_block_visits(tree, coarse, parameters, partial(widen, thresholds)):
            yield CandidateBatch(bound_blocks(tree, blocks, fine, visits, widen(thresholds)), widen)

    def order_queries(self, queries: Any) -> np.ndarray | None:
        """In few dimensions the time goes to cache misses, and close queries share their blocks."""
        if not queries.is_cheap or len(queries) <= self.batch_size:
            return None
        tree = self.state.tree
        home_blocks = find_home_blocks(tree, compute_sketches(self.state.sketcher, queries).coarse)
        keys = (home_blocks >> max(tree.height - 16, 0)).astype(np.uint16)
        return np.argsort(keys, kind="stable")  # A radix sort.

    def bind_single_query(self, space: Any, id_map: IdMap) -> SingleQuerySearch:
        query = np.empty((1, space.width))
        return bind_search(search_one, self.state, space.kernel_rows, id_map, example_query=query)

    def find_nearest(
        self, space: Any, id_map: IdMap, queries: Any, results: ResultBatch
    ) -> int | None:
        if self.state.sketcher.fine_width > MAX_LOOPED_WIDTH:
            return None
        next_query = total = 0
        while next_query < len(queries):
            raise_if_cancelled()
            next_query, distance_count = search_batch(
                self.state, space.kernel_rows, id_map, queries.kernel_rows, next_query, results
            )
            total += distance_count
        return total

    def iter_pairs(self, space: Any, radius: float) -> Iterator[RowPairs] | None:
        if self.state.sketcher.fine_width > MAX_LOOPED_WIDTH:
            return None
        return self._iter_block_pairs(space, radius)

    def _iter_block_pairs(self, space: Any, radius: float) -> Iterator[RowPairs]:
        cursor, block_count = np.zeros(2, np.int64), len(self.state.blocks)
        while cursor[0] < block_count:
            pairs = RowPairs.allocate_buffer(JOIN_BATCH_PAIRS)
            stop_block = min(cursor[0] + JOIN_BATCH_BLOCKS, block_count)
            count, distance_count = join_blocks(
                self.state, space.kernel_rows, radius, cursor, stop_block, pairs
            )
            left, right, distances, _ = pairs
            yield RowPairs(left[:count], right[:count], distances[:count], distance_count)
