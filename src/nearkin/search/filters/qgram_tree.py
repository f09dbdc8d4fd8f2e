"""A 32-ary tree of bounding boxes over q-gram sketches, and the kernels that search it.

A node's box is the minimum and maximum length of its rows, and the AND and OR of their bits. For a
query sketch a and a row sketch b that is longer by g, the bound, in features, is

    max(popcount(a & ~b) + max(g, 0), popcount(b & ~a) + max(−g, 0), q·|g|) ≤ q·d(a, b).

A k-nearest search visits the rows in rings of increasing bound.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numba.extending import register_jitable

from nearkin.runtime.casts import int64, uint64
from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import (
    allocate_stack_array,
    broadcast_scalar,
    count_lane_bits,
    count_trailing_zeros,
    load_vector,
    mask_less_equal,
    prefetch_line,
    select_max,
    select_min,
    store_vector,
)
from nearkin.search.filters.base import Candidates
from nearkin.search.filters.box_tree import to_block_layout
from nearkin.search.filters.median_split import BLOCK_BITS, BLOCK_SIZE
from nearkin.search.single_query import (
    IdMap,
    ResultBatch,
    get_threshold,
    push_row,
    sort_partial_results,
)
from nearkin.spaces.levenshtein import (
    LANE_COUNT,
    MAX_STEPS_PER_CALL,
    LaneWorkspace,
    compute_lane_distances,
    encode_query,
)
from nearkin.spaces.packed_strings import PackedStrings
from nearkin.spaces.strings import MAX_STRING_LENGTH

# The first ring holds the rows whose bound allows this many edits.
FIRST_RING_EDITS = 1

# A ring that does not multiply the number of candidates by this doubles the width of the next.
MIN_RING_GROWTH = 2

# Nodes bounded before their children are listed, so that bounding needs no branch.
NODES_PER_STEP = 32

# The number of nodes by which a prefetch precedes its use.
PREFETCH_DISTANCE = 3

_PREFETCHED_LINES = 6  # The lengths and two words, which is all of a block for short strings.
_CHILDREN_PER_STEP = NODES_PER_STEP * BLOCK_SIZE


class QgramTree(NamedTuple):
    """Level 0 holds the rows' sketches. Each block of one level is a node of the next."""

    gram_length: int
    #: int32 (block_count, 1 + word_count, BLOCK_SIZE): minima and maxima, level after level.
    boxes: np.ndarray
    #: int64 (level_count, 3): the first block of minima and of maxima, and the number of nodes.
    levels: np.ndarray

    @classmethod
    def from_sketches(cls, sketches: np.ndarray, order: np.ndarray, gram_length: int) -> Self:
        """Build the tree over the rows `sketches[order]`."""
        minima = maxima = to_block_layout(sketches, order)
        blocks = [minima]
        while len(minima) > 1:
            lower = np.bitwise_and.reduce(minima, axis=2)
            upper = np.bitwise_or.reduce(maxima, axis=2)
            lower[:, 0], upper[:, 0] = minima[:, 0, 0], maxima[:, 0, -1]  # Lengths ascend.
            minima, maxima = to_block_layout(lower), to_block_layout(upper)
            blocks += minima, maxima
        return cls(gram_length, np.concatenate(blocks), compute_levels(len(order)))

    def allocate_queue(self) -> np.ndarray:
        """Return scratch space that can list every block."""
        return np.empty(len(self.boxes) + 1, np.int32)


class Ring(NamedTuple):
    """For each query, the bounds above `inner_bounds` and up to `outer_bounds`."""

    inner_bounds: np.ndarray  # float64 (query_count,)
    outer_bounds: np.ndarray  # float64 (query_count,)


def compute_levels(row_count: int) -> np.ndarray:
    """Return `QgramTree.levels` for this many rows."""
    levels, block_count = [(0, 0, row_count)], -(-row_count // BLOCK_SIZE)
    start = block_count
    while block_count > 1:
        node_count, block_count = block_count, -(-block_count // BLOCK_SIZE)
        levels.append((start, start + block_count, node_count))
        start += 2 * block_count
    return np.array(levels, np.int64)


@nonallocating_kernel
def list_candidates(
    tree: QgramTree,
    sketches: np.ndarray,
    first_query: int,
    ring: Ring,
    first_rows: np.ndarray,
    queue: np.ndarray,
    candidates: Candidates,
) -> tuple[int, int]:
    """List each query's rows in `ring` while all rows would fit; return (next query, count)."""
    query, count = first_query, int64(0)
    while query < len(sketches) and count + tree.levels[0, 2] <= len(candidates.rows):
        inner, outer = int64(ring.inner_bounds[query]), int64(ring.outer_bounds[query])
        first_row = first_rows[query] if len(first_rows) else int64(0)
        window = _Window(query, inner, outer, first_row)
        start, stop = _find_leaf_blocks(tree, sketches, window, queue)
        first_candidate, bounds = count, candidates.lower_bounds
        count = _expand_nodes(
            tree, sketches, window, int64(0), queue, start, stop, candidates.rows, bounds, count
        )
        for candidate in range(first_candidate, count):
            candidates.queries[uint64(candidate)] = query
        query += 1
    return query, count


@nonallocating_kernel
def search_queries(
    tree: QgramTree,
    items: PackedStrings,
    id_map: IdMap,
    queries: PackedStrings,
    sketches: np.ndarray,
    first_query: int,
    uses_rings: bool,
    queue: np.ndarray,
    workspace: LaneWorkspace,
    results: ResultBatch,
) -> tuple[int, int]:
    """Filter and refine for a bounded time; return the next query and the number of distances."""
    rows = allocate_stack_array(_CHILDREN_PER_STEP, np.int32)
    bounds = allocate_stack_array(_CHILDREN_PER_STEP, np.float32)
    gram_length, zero = tree.gram_length, int64(0)
    query, distance_count, step_count = first_query, 0, 0
    while query < len(sketches) and step_count < MAX_STEPS_PER_CALL:
        distances, ids, radius = results.distances[query], results.ids[query], results.radii[query]
        count, length = results.counts[query], int64(queries.lengths[query])
        symbol_count = encode_query(queries, query, workspace)
        threshold = _get_edit_threshold(distances, count, radius)
        inner, width, first_distance_count = int64(-1), gram_length, distance_count
        outer = gram_length * (FIRST_RING_EDITS if uses_rings else threshold)
        while inner < threshold * gram_length:
            previous_count, previous_threshold = distance_count - first_distance_count, threshold
            window = _Window(query, inner, select_min(outer, threshold * gram_length), zero)
            start, stop = _find_leaf_blocks(tree, sketches, window, queue)
            step_count += stop * tree.boxes.shape[1]
            row_count = candidate = lane_count = zero
            while start < stop or candidate < row_count or lane_count:
                if candidate == row_count and start < stop:
                    step_stop = select_min(start + NODES_PER_STEP, stop)
                    window = _Window(query, inner, select_min(outer, threshold * gram_length), zero)
                    row_count = _expand_nodes(
                        tree, sketches, window, zero, queue, start, step_stop, rows, bounds, zero
                    )
                    start, candidate = step_stop, zero
                    for index in range(uint64(row_count)):
                        prefetch_line(
                            id_map.offsets if len(id_map.offsets) else id_map.ids, rows[index]
                        )
                        prefetch_line(items.offsets, rows[index])
                        prefetch_line(items.lengths, rows[index])
                # A row whose bound leaves at best a tie needs an id below that of the last result.
                last_id = ids[count - 1] if count == len(ids) else 2**63 - 1
                while candidate < row_count and lane_count < LANE_COUNT:
                    row, bound = rows[uint64(candidate)], bounds[uint64(candidate)]
                    is_possible = _can_precede(id_map, row, last_id)
                    workspace.rows[uint64(lane_count)] = row
                    is_kept = bound <= (threshold - 1 + is_possible) * gram_length
                    lane_count += is_kept & _is_allowed(id_map, row)
                    candidate += 1
                if lane_count == 0 or (lane_count < LANE_COUNT and start < stop):
                    continue
                step_count += compute_lane_distances(
                    items, lane_count, length, symbol_count, threshold, workspace
                )
                mask = mask_less_equal(load_vector(workspace.distances, 0, LANE_COUNT), threshold)
                mask &= (1 << lane_count) - 1
                while mask:
                    lane, mask = uint64(count_trailing_zeros(mask)), mask & mask - 1
                    if workspace.distances[lane] <= threshold:
                        distance = np.float64(workspace.distances[lane])
                        count = push_row(
                            id_map, workspace.rows[lane], distance, distances, ids, count
                        )
                        threshold = _get_edit_threshold(distances, count, radius)
                distance_count, lane_count = distance_count + lane_count, zero
            total_count = distance_count - first_distance_count
            if total_count <= MIN_RING_GROWTH * previous_count:
                width *= 2
            inner, outer = outer, outer + width
            if threshold == previous_threshold and count == len(ids) and total_count > LANE_COUNT:
                outer = threshold * gram_length  # The order of the rest will hardly matter.
        sort_partial_results(distances, ids, count)
        results.counts[query] = count
        query += 1
    return query, distance_count


class _Window(NamedTuple):
    """One query's ring, and the first row that can be its result."""

    query: int
    inner_bound: int
    outer_bound: int
    first_row: int


@inline_kernel
def _get_edit_threshold(distances: np.ndarray, count: Any, radius: float) -> Any:
    return int64(select_min(get_threshold(distances, count, radius), MAX_STRING_LENGTH))


@inline_kernel
def _can_precede(id_map: IdMap, row: Any, last_id: Any) -> Any:
    entry = id_map.offsets[uint64(row)] if len(id_map.offsets) else int64(row)
    return id_map.ids[uint64(entry)] < last_id


@inline_kernel
def _is_allowed(id_map: IdMap, row: Any) -> Any:
    """Whether `row` may have an allowed id. `push_row` decides for a row with duplicates."""
    return len(id_map.allowed) == 0 or len(id_map.offsets) > 0 or id_map.allowed[uint64(row)]


@inline_kernel
def _find_leaf_blocks(
    tree: QgramTree, sketches: np.ndarray, window: _Window, queue: np.ndarray
) -> tuple[Any, Any]:
    """Search breadth first, and return the range of `queue` that lists the blocks of rows."""
    queue[0], start = 0, int64(0)
    stop = int64(window.inner_bound < window.outer_bound)
    disc = _Window(window.query, int64(-1), window.outer_bound, window.first_row)
    no_bounds = allocate_stack_array(0, np.float32)
    for level in range(len(tree.levels) - 1, 0, -1):
        count = _expand_nodes(
            tree, sketches, disc, level, queue, start, stop, queue, no_bounds, stop
        )
        start, stop = stop, count
    return start, stop


@register_jitable(_nrt=False)
def _expand_nodes(
    tree: QgramTree,
    sketches: np.ndarray,
    window: _Window,
    level: Any,
    queue: np.ndarray,
    start: Any,
    stop: Any,
    children: np.ndarray,
    child_bounds: np.ndarray,
    count: Any,
) -> Any:
    """Append the children of `queue[start:stop]` that lie in `window`; return the new `count`."""
    held_bounds = allocate_stack_array(_CHILDREN_PER_STEP, np.int32)
    held_masks = allocate_stack_array(NODES_PER_STEP, np.int64)
    held_blocks = allocate_stack_array(NODES_PER_STEP, np.int64)
    boxes, width, query = tree.boxes, tree.boxes.shape[1], uint64(window.query)
    first_minimum, first_maximum = tree.levels[level, 0], tree.levels[level, 1]
    first_child, child_count = window.first_row >> level * BLOCK_BITS, tree.levels[level, 2]
    length = broadcast_scalar(sketches[query, 0], BLOCK_SIZE)
    while start < stop:
        held_count = 0
        while start < stop and held_count < NODES_PER_STEP:
            block = int64(queue[uint64(start)])
            upcoming = (
                first_minimum + queue[uint64(select_min(start + PREFETCH_DISTANCE, stop - 1))]
            )
            for line in range(_PREFETCHED_LINES):
                prefetch_line(boxes, upcoming * width * BLOCK_SIZE + 16 * line)
            minimum = (first_minimum + block) * width * BLOCK_SIZE
            maximum = (first_maximum + block) * width * BLOCK_SIZE
            removed = select_max(load_vector(boxes, minimum, BLOCK_SIZE) - length, 0)
            added = select_max(length - load_vector(boxes, maximum, BLOCK_SIZE), 0)
            bounds = (removed + added) * tree.gram_length
            for word in range(1, width):
                bits, offset = sketches[query, uint64(word)], word * BLOCK_SIZE
                union = load_vector(boxes, maximum + offset, BLOCK_SIZE)
                removed += count_lane_bits((union ^ -1) & bits)
                added += count_lane_bits(load_vector(boxes, minimum + offset, BLOCK_SIZE) & ~bits)
            bounds = select_max(bounds, select_max(removed, added))
            mask = mask_less_equal(bounds, window.outer_bound)
            mask &= ~mask_less_equal(bounds, window.inner_bound)
            store_vector(held_bounds, held_count * BLOCK_SIZE, bounds)
            held_masks[uint64(held_count)], held_blocks[uint64(held_count)] = mask, block
            held_count, start = held_count + (mask != 0), start + 1
        for held in range(held_count):
            first = held_blocks[held] * BLOCK_SIZE
            mask = held_masks[held] & (1 << select_min(child_count - first, BLOCK_SIZE)) - 1
            mask &= -1 << select_min(select_max(first_child - first, 0), BLOCK_SIZE)
            while mask:
                child = count_trailing_zeros(mask)
                children[uint64(count)] = first + child
                if level == 0:
                    child_bounds[uint64(count)] = held_bounds[uint64(held * BLOCK_SIZE + child)]
                count, mask = count + 1, mask & mask - 1
    return count
