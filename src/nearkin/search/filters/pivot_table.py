"""The pivot filter, for any metric: max over pivots p of |d(q, p) − d(x, p)| ≤ d(q, x).

An item's sketch is its distances to the pivots, compared under L∞.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.numerics.selection import create_key_heaps, push_keys
from nearkin.runtime.progress import track_progress
from nearkin.runtime.threads import map_in_threads
from nearkin.search.filters.base import (
    MAX_CANDIDATES,
    CandidateBatch,
    CandidateFilter,
    Candidates,
    SearchParameters,
    check_array,
    tuple_from_state,
)
from nearkin.search.filters.box_tree import (
    MAX_BOX_WIDTH,
    BoxTree,
    Shell,
    TreeQueries,
    build_box_tree,
    find_home_blocks,
    iter_block_visits,
    iter_shell_visits,
    to_block_layout,
    validate_tree,
)
from nearkin.search.filters.median_split import BLOCK_SIZE
from nearkin.search.filters.sketch import (
    Frame,
    Margin,
    bound_blocks,
    compute_batch_size,
    create_float32_margin,
    fit_frame,
    widen_thresholds,
)
from nearkin.spaces import Space
from nearkin.spaces.callable_metric import METRIC_TOLERANCE, CallableSpace, create_triangle_error
from nearkin.spaces.norms import LINF
from nearkin.storage.archive import State

# Candidates for each requested neighbour in the first ring of a best-first search. A smaller ring
# is quicker to rank, and more often needs a second.
RING_CANDIDATES_PER_NEIGHBOR = 8

# A ring pays only if the segment is this many times its size.
MIN_ITEMS_PER_RING_CANDIDATE = 32

# Rows of the table computed at a time. Fewer keep Ctrl-C prompt under a slow metric.
TABLE_CHUNK_ROWS = 256


def compute_pivot_table(space: Space, pivots: Space, thread_count: int = 1) -> np.ndarray:
    """Return each item's distance to each pivot, on the scale of the triangle inequality."""

    def compute_chunk(start: int) -> np.ndarray:
        rows = np.arange(start, min(start + TABLE_CHUNK_ROWS, len(space)))
        columns = np.tile(np.arange(len(pivots)), len(rows))
        distances = space.compute_pair_distances(rows.repeat(len(pivots)), pivots, columns)
        return space.to_metric_scale(distances).reshape(len(rows), len(pivots))

    chunks, starts = [], range(0, len(space), TABLE_CHUNK_ROWS)
    with track_progress("Computing distances to the pivots", len(space)) as advance_progress:
        for chunk in map_in_threads(compute_chunk, starts, thread_count):
            chunks.append(chunk)
            advance_progress(len(chunk))
    return np.concatenate(chunks)


class PivotState(NamedTuple):
    #: int64 (pivot_count,): the rows that are the pivots; empty if they were given as items.
    pivot_rows: np.ndarray
    #: float64 (row_count, pivot_count): each row's distances to the pivots.
    table: np.ndarray
    frame: Frame
    #: Over the first 16 columns of the table.
    tree: BoxTree
    #: float32 (block_count, pivot_count, 32): the table in the frame.
    blocks: np.ndarray
    margin: Margin


def _compute_sketches(frame: Frame, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the coarse and the fine sketch of each row of `table`."""
    fine = frame.normalize_points(table.copy()).astype(np.float32)
    return np.ascontiguousarray(fine[:, :MAX_BOX_WIDTH]), fine


class PivotFilter(CandidateFilter[PivotState]):
    kind, state_type = "pivot_table", PivotState

    def __init__(self, state: PivotState, pivots: Space) -> None:
        super().__init__(state)
        self.pivots = pivots

    @classmethod
    def build_filter(
        cls, space: Space, pivots: Space | np.ndarray, thread_count: int
    ) -> tuple[Self, np.ndarray]:
        """Build the table for `pivots`, given as items or as rows of `space`."""
        pivot_rows = np.empty(0, np.int64) if isinstance(pivots, Space) else pivots
        pivots = pivots if isinstance(pivots, Space) else space.take_rows(pivots)
        table = compute_pivot_table(space, pivots, thread_count)
        frame = fit_frame(table)
        coarse, fine = _compute_sketches(frame, table)
        tree, order, _ = build_box_tree(coarse, LINF)
        margin = create_float32_margin(0.0, frame, METRIC_TOLERANCE, len(pivots), LINF)
        blocks = to_block_layout(fine, order)
        state = PivotState(order.argsort()[pivot_rows], table[order], frame, tree, blocks, margin)
        return cls(state, pivots), order

    @classmethod
    def from_state(cls, state: State, space: Space, pivots: object = None) -> Self:
        """Restore the filter. Pivots that were given as items must be passed again."""
        fields = tuple_from_state(PivotState, state)
        check_array(fields.pivot_rows, np.int64, (None,), range(len(space)))
        if len(fields.pivot_rows) or not isinstance(pivots, Space):
            pivots = space.take_rows(fields.pivot_rows)
        restored = cls(fields, pivots)
        restored.validate_state(space)
        return restored

    def validate_state(self, space: Space) -> None:
        _, table, frame, tree, blocks, _ = self.state
        pivot_count = len(self.pivots)
        check_array(table, np.float64, (len(space), pivot_count))
        check_array(frame.center, np.float64, (pivot_count,))
        validate_tree(tree, len(space), min(pivot_count, MAX_BOX_WIDTH))
        check_array(blocks, np.float32, (len(tree.split_axes), pivot_count, BLOCK_SIZE))

    @property
    def batch_size(self) -> int:
        return max(compute_batch_size(self.state.blocks), 1)

    @property
    def distances_per_query(self) -> int:
        return len(self.pivots)

    def iter_candidates(
        self, space: Space, queries: Space, thresholds: np.ndarray, parameters: SearchParameters
    ) -> Iterator[CandidateBatch]:
        _, _, frame, tree, blocks, _ = self.state
        table = compute_pivot_table(queries, self.pivots)
        coarse, fine = _compute_sketches(frame, table)
        widen = self._bind_margin(queries, table)
        for visits in iter_block_visits(tree, coarse, parameters, partial(widen, thresholds)):
            yield CandidateBatch(bound_blocks(tree, blocks, fine, visits, widen(thresholds)), widen)

    def _bind_margin(self, queries: Space, table: np.ndarray) -> partial[np.ndarray]:
        center, scale = self.state.frame
        # A metric rounds in proportion to the distances themselves, not to their centred values.
        magnitudes = np.minimum(np.maximum(table, center).max(axis=1), 1e25 / scale) * scale
        return partial(widen_thresholds, self.state.margin, queries, magnitudes)


class FunctionPivotFilter(PivotFilter):
    """The pivot filter for a Python function, whose every call is worth avoiding.

    Each query's candidates arrive in one batch, so that they can be refined in order of their
    bounds. To avoid ranking every row, a first ring takes the bounds up to a cutoff estimated from
    the query's home blocks. By the second, the thresholds let the tree exclude nearly all the rest.
    """

    kind, space_type = "function_pivot_table", CallableSpace

    @property
    def batch_size(self) -> int:
        return max(MAX_CANDIDATES // (self.state.tree.row_count + BLOCK_SIZE), 1)

    def iter_candidates(
        self, space: Space, queries: Space, thresholds: np.ndarray, parameters: SearchParameters
    ) -> Iterator[CandidateBatch]:
        _, _, frame, tree, blocks, _ = self.state
        table = compute_pivot_table(queries, self.pivots)
        coarse, fine = _compute_sketches(frame, table)
        tree_queries = TreeQueries(coarse, find_home_blocks(tree, coarse), parameters.first_rows)
        widen = self._bind_margin(queries, table)
        verify = partial(self._verify_triangles, space, queries, table)

        def iter_below(cutoffs: np.ndarray, shell: Shell) -> Iterator[Candidates]:
            limits = np.minimum(widen(thresholds), cutoffs)
            for visits in iter_shell_visits(tree, tree_queries, shell, limits):
                yield bound_blocks(tree, blocks, fine, visits, limits)

        unlimited, whole_tree = np.full(len(queries), np.inf), Shell(tree.height)
        ring_size = RING_CANDIDATES_PER_NEIGHBOR * (parameters.k or 0)
        cutoffs = unlimited
        if ring_size and len(space) > MIN_ITEMS_PER_RING_CANDIDATE * ring_size:
            heaps = create_key_heaps(len(queries), ring_size)
            home_shell = Shell((2 * ring_size // BLOCK_SIZE).bit_length())
            for candidates in iter_below(unlimited, home_shell):
                push_keys(heaps, candidates.queries, candidates.lower_bounds)
            cutoffs = heaps[:, 0]
        for candidates in iter_below(cutoffs, whole_tree):
            yield CandidateBatch(candidates, widen, verify)
        if (cutoffs < np.inf).any():
            for candidates in iter_below(unlimited, whole_tree):
                is_outside = candidates.lower_bounds > cutoffs[candidates.queries]
                outside = Candidates(*(column[is_outside] for column in candidates))
                yield CandidateBatch(outside, widen, verify)

    def _verify_triangles(
        self,
        space: Any,
        queries: Any,
        query_table: np.ndarray,
        query_rows: np.ndarray,
        rows: np.ndarray,
        distances: np.ndarray,
    ) -> None:
        """Each refined pair closes a triangle with each pivot, which tests the function."""
        from_query, from_item = query_table[query_rows], self.state.table[rows]
        direct = np.maximum(from_query, from_item)
        indirect = np.minimum(from_query, from_item) + distances[:, None]
        violations = np.argwhere(direct > indirect * (1 + METRIC_TOLERANCE))
        if len(violations):
            pair, pivot = violations[0]
            ends = [queries.describe_row(query_rows[pair]), space.describe_row(rows[pair])]
            start, via = ends if from_query[pair, pivot] > from_item[pair, pivot] else ends[::-1]
            pivots: Any = self.pivots
            raise create_triangle_error(
                start, via, pivots.describe_row(pivot), direct[pair, pivot], indirect[pair, pivot]
            )
