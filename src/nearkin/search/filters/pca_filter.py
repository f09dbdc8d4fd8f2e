"""The filter for Euclidean vectors of more than 16 coordinates.

A box tree over the leading principal coordinates selects blocks, and int8 stages select their rows.
`PcaState` lists the arrays.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from nearkin.runtime.threads import map_in_threads
from nearkin.search.filters.base import (
    MAX_CANDIDATES,
    CandidateBatch,
    CandidateFilter,
    Candidates,
    SearchParameters,
    check_array,
)
from nearkin.search.filters.box_tree import (
    MAX_BOX_WIDTH,
    build_box_tree,
    iter_block_visits,
    to_block_layout,
    validate_tree,
)
from nearkin.search.filters.median_split import BLOCK_SIZE
from nearkin.search.filters.pca_kernels import PcaState, QueryBatch, bound_visits
from nearkin.search.filters.pca_screen import (
    MAX_SCREEN_AXES,
    build_screen,
    prepare_queries,
    screen_visits,
    validate_screen,
)
from nearkin.search.filters.pca_single_query import search_batch, search_one
from nearkin.search.filters.pca_sketch import (
    AXIS_GROUP,
    HEAD_WIDTH,
    PcaSketcher,
    Sketches,
    allocate_sketches,
    fit_pca_sketcher,
)
from nearkin.search.filters.quantization import (
    ITEM_TERM_COUNT,
    MAX_STAGE_WIDTH,
    PAIR_BYTES,
    to_code_blocks,
    to_query_pairs,
    to_term_blocks,
)
from nearkin.search.filters.sketch import FLOAT64_EPSILON, create_float32_margin, widen_thresholds
from nearkin.search.single_query import IdMap, ResultBatch, SingleQuerySearch, bind_search
from nearkin.spaces.dense import VectorSpace
from nearkin.spaces.norms import L2

# Values sketched in one task: enough rows for an efficient matrix product.
CHUNK_VALUES = 2**18


# In a segment of up to this many values, a loop over single queries is faster than batches.
MAX_LOOPED_VALUES = 2**16

# Candidates accumulate up to this many a query, which amortises the fixed cost of refining a batch.
MIN_CANDIDATES_PER_QUERY = 8


class PcaFilter(CandidateFilter[PcaState]):
    kind, state_type, space_type = "pca_sketch", PcaState, VectorSpace

    @classmethod
    def build_filter(
        cls, space: VectorSpace, seed: int, thread_count: int
    ) -> tuple[Self, np.ndarray]:
        sketcher = fit_pca_sketcher(space, seed)
        sketches = _compute_all_sketches(sketcher, space, thread_count)
        tree, order, heads = build_box_tree(sketches.coarse, L2)
        if sketcher.head_width != HEAD_WIDTH:
            heads = to_block_layout(sketches.heads, order)
        codes, terms = to_code_blocks(sketches.codes, order), to_term_blocks(sketches.terms, order)
        # Each projection is a sum of `coordinate_count` rounded products.
        error = 4 * len(sketcher.head_axes) * space.coordinate_count * FLOAT64_EPSILON
        operation_count = MAX_BOX_WIDTH + 2 * sketcher.stage_count + 4
        margin = create_float32_margin(space.roundoff, sketcher.frame, error, operation_count, L2)
        screen = build_screen(sketches.screen, order, margin)
        return cls(PcaState(sketcher, tree, heads, codes, terms, margin, screen)), order

    @property
    def batch_size(self) -> int:
        """The queries' codes should stay in the L2 cache while blocks stream past."""
        sketcher = self.state.sketcher
        return max(min(2**19 // (sketcher.stage_count * sketcher.stage_width), 4096), 64)

    def validate_state(self, space: Any) -> None:
        sketcher, tree, heads, codes, terms, _, screen = self.state
        width, stage_count = space.coordinate_count, sketcher.stage_count
        code_count = stage_count * sketcher.stage_width
        check_array(sketcher.stage_axes, np.float32, (None, width))
        if not (
            sketcher.head_width in (0, HEAD_WIDTH)
            and sketcher.screen_width
            in (0, *range(HEAD_WIDTH + 1, MAX_SCREEN_AXES + 2, AXIS_GROUP))
            and stage_count > 0
            and sketcher.stage_width in range(2, MAX_STAGE_WIDTH + 1, 2)
            and (
                len(sketcher.stage_axes) == code_count
                or (not len(sketcher.stage_axes) and code_count >= width)
            )
        ):
            raise ValueError(
                f"the stored sketch has {stage_count} stages of {sketcher.stage_width}"
            )
        check_array(sketcher.frame.center, np.float64, (width,))
        axis_count = max(sketcher.screen_width - 1, HEAD_WIDTH)
        check_array(sketcher.head_axes, np.float64, (axis_count, width))
        validate_tree(tree, len(space), MAX_BOX_WIDTH)
        block_count = len(tree.split_axes)
        check_array(heads, np.float32, (block_count, sketcher.head_width + 1, BLOCK_SIZE))
        check_array(
            codes, np.uint8, (block_count, stage_count, sketcher.stage_width // 2, PAIR_BYTES)
        )
        check_array(terms, np.float32, (block_count, stage_count, ITEM_TERM_COUNT, BLOCK_SIZE))
        validate_screen(screen, block_count, sketcher.screen_width)

    def iter_candidates(
        self, space: Any, queries: Any, thresholds: np.ndarray, parameters: SearchParameters
    ) -> Iterator[CandidateBatch]:
        state = self.state
        sketches = state.sketcher.compute_sketches(queries)
        pairs = to_query_pairs(sketches.codes.swapaxes(0, 1))
        batch = QueryBatch(sketches.heads, pairs, sketches.terms.swapaxes(0, 1).copy())
        widen = partial(widen_thresholds, state.margin, queries, sketches.magnitudes)
        screen = state.screen
        screen_queries = prepare_queries(screen, sketches.screen) if len(screen.codes) else None
        min_count = MIN_CANDIDATES_PER_QUERY * len(queries)
        limits, screen_limits = np.empty(len(queries), np.float32), np.empty(0)
        candidates, count, is_stale = (
            Candidates.allocate_buffer(min(MAX_CANDIDATES, len(queries) * len(space)) + min_count),
            0,
            True,
        )
        for visits in iter_block_visits(
            state.tree, sketches.coarse, parameters, partial(widen, thresholds)
        ):
            if is_stale:
                with np.errstate(over="ignore"):
                    limits[:] = widen(thresholds)
                screen_limits = widen_thresholds(
                    screen.margin, queries, sketches.magnitudes, thresholds
                )
            if screen_queries is not None:
                visits = screen_visits(screen, screen_queries, visits, screen_limits)
            count = bound_visits(state, batch, visits, limits, candidates, count)
            if is_stale := count >= min_count:
                yield CandidateBatch(candidates.take_first(count), widen)
                count = 0
        if count:
            yield CandidateBatch(candidates.take_first(count), widen)

    def bind_single_query(self, space: Any, id_map: IdMap) -> SingleQuerySearch:
        query = np.empty((1, space.width))
        return bind_search(search_one, self.state, space.kernel_rows, id_map, example_query=query)

    def find_nearest(
        self, space: Any, id_map: IdMap, queries: Any, results: ResultBatch
    ) -> int | None:
        if space.values.size > MAX_LOOPED_VALUES:
            return None
        return search_batch(self.state, space.kernel_rows, id_map, queries.kernel_rows, results)


def _compute_all_sketches(sketcher: PcaSketcher, space: VectorSpace, thread_count: int) -> Sketches:
    sketches = allocate_sketches(sketcher, len(space))[0]  # The untouched buffers use no memory.
    step = max(CHUNK_VALUES // space.width, 256)
    chunks = [slice(start, start + step) for start in range(0, len(space), step)]
    parts = map_in_threads(partial(sketcher.compute_sketches, space), chunks, thread_count)
    for chunk, part in zip(chunks, parts, strict=True):
        for array, values in zip(sketches, part, strict=True):
            array[chunk] = values
    return sketches
