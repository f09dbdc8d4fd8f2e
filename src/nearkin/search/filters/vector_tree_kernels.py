"""Whole searches of a vector tree in one compiled call: k nearest neighbours and the self-join."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import (
    allocate_stack_array,
    broadcast_scalar,
    count_trailing_zeros,
    load_vector,
    mask_less_equal,
    prefetch_line,
    select_max,
    select_min,
)
from nearkin.search.filters.base import RowPairs
from nearkin.search.filters.box_tree import (
    MAX_BOX_WIDTH,
    BoxTree,
    bound_children,
    mask_children_from,
)
from nearkin.search.filters.column_sketch import MAX_FINE_WIDTH, ColumnSketcher, fill_sketch
from nearkin.search.filters.median_split import BLOCK_BITS, BLOCK_SIZE
from nearkin.search.filters.sketch import Margin, bound_block, widen_threshold
from nearkin.search.filters.tree_traversal import (
    LANE_MASK,
    STACK_SIZE,
    find_least_key,
    find_next_block,
    to_key_limit,
    to_keys,
)
from nearkin.search.single_query import (
    IdMap,
    ResultBatch,
    get_threshold,
    push_row,
    sort_partial_results,
)
from nearkin.spaces.dense_kernels import KernelRows, Point, is_valid_query
from nearkin.spaces.norms import accumulate_norm

# A kernel returns to Python after this many distances, which keeps Ctrl-C prompt.
MAX_DISTANCES_PER_CALL = 2**22


class VectorTreeState(NamedTuple):
    sketcher: ColumnSketcher
    tree: BoxTree
    #: float32 (block_count, fine_width, 32): the fine sketches.
    blocks: np.ndarray
    margin: Margin


@nonallocating_kernel
def search_one(
    state: VectorTreeState,
    rows: KernelRows,
    id_map: IdMap,
    query: np.ndarray,
    radius: float,
    distances: np.ndarray,
    ids: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """A `SingleQuerySearch` for a float64 query of shape (1, width)."""
    point = rows.create_point(query, 0)
    if not is_valid_query(point):
        return -1, 0
    return _search_point(state, rows, id_map, point, radius, distances, ids, count)


@nonallocating_kernel
def search_batch(
    state: VectorTreeState,
    rows: KernelRows,
    id_map: IdMap,
    queries: KernelRows,
    first_query: int,
    results: ResultBatch,
) -> tuple[int, int]:
    """Search from `first_query` on; return the next query and the number of distances computed."""
    radii, distances, ids, counts = results
    total = 0
    for query in range(first_query, len(counts)):
        point, radius = queries.get_point(query), radii[query]
        counts[query], distance_count = _search_point(
            state, rows, id_map, point, radius, distances[query], ids[query], counts[query]
        )
        total += distance_count
        if total > MAX_DISTANCES_PER_CALL:
            return query + 1, total
    return len(counts), total


@inline_kernel
def _search_point(
    state: VectorTreeState,
    rows: KernelRows,
    id_map: IdMap,
    point: Point,
    radius: float,
    distances: np.ndarray,
    ids: np.ndarray,
    count: int,
) -> tuple[int, int]:
    sketcher, tree, blocks, margin = state
    coarse = allocate_stack_array(MAX_BOX_WIDTH, np.float32)
    fine = allocate_stack_array(MAX_FINE_WIDTH, np.float32)
    magnitude = fill_sketch(sketcher, rows, point, coarse, fine)
    threshold = get_threshold(distances, count, radius)
    limit = widen_threshold(margin, rows.to_norm_scale(point, threshold), magnitude)
    key_limit = to_key_limit(limit)
    stack, level = allocate_stack_array(STACK_SIZE, np.int32), len(tree.level_offsets)
    is_masked = len(id_map.allowed) > 0 and len(id_map.offsets) == 0
    distance_count = 0
    while True:
        block, level = find_next_block(tree, coarse, stack, level, key_limit)
        if block < 0:
            break
        keys = to_keys(bound_block(blocks, block, fine, tree.norm, limit))
        key = find_least_key(keys, 0)
        while key <= key_limit:
            row = block * BLOCK_SIZE + (key & LANE_MASK)
            key = find_least_key(keys, key + 1)
            if row >= tree.row_count or (is_masked and not id_map.allowed[np.uint64(row)]):
                continue
            prefetch_line(id_map.ids, row)
            distance = rows.compute_distance(point, row)
            distance_count += 1
            if distance <= threshold:
                count = push_row(id_map, row, distance, distances, ids, count)
                if count == len(distances):
                    threshold = get_threshold(distances, count, radius)
                    limit = widen_threshold(margin, rows.to_norm_scale(point, threshold), magnitude)
                    key_limit = to_key_limit(limit)
    sort_partial_results(distances, ids, count)
    return count, distance_count


@nonallocating_kernel
def join_blocks(
    state: VectorTreeState,
    rows: KernelRows,
    radius: float,
    cursor: np.ndarray,
    stop_block: int,
    pairs: RowPairs,
) -> tuple[int, int]:
    """Join each block before `stop_block` with itself and the later blocks, until `pairs` is full.

    `cursor` holds the next left and right block, and is advanced. The sketches must not be
    grouped. Returns the number of pairs and the number of distances computed.
    """
    _, tree, blocks, margin = state
    lower = allocate_stack_array(MAX_BOX_WIDTH, np.float32)
    upper = allocate_stack_array(MAX_BOX_WIDTH, np.float32)
    masks, nodes = allocate_stack_array(8, np.int64), allocate_stack_array(8, np.int64)
    level_count, count, distance_count = len(tree.level_offsets) - 1, 0, 0
    capacity, norm_radius = len(pairs.distances), rows.to_norm_scale(rows.get_point(0), radius)
    for left in range(cursor[0], stop_block):
        first_right = cursor[1] if left == cursor[0] else left
        magnitude = 0.0  # The L1 norm of the box's furthest corner bounds every norm of its rows.
        for axis in range(blocks.shape[1]):
            lower[axis] = tree.boxes[left >> BLOCK_BITS, axis, 0, left & LANE_MASK]
            upper[axis] = tree.boxes[left >> BLOCK_BITS, axis, 1, left & LANE_MASK]
            magnitude += max(abs(lower[axis]), abs(upper[axis]))
        limit = np.float32(widen_threshold(margin, norm_radius, 1.001 * magnitude))
        level, node = level_count, 0
        while True:  # Each iteration enters `node`, a child of `level`, and finds the next one.
            if level > 0:
                level -= 1
                shift, first_child = level * BLOCK_BITS, node * BLOCK_SIZE
                mask = mask_less_equal(bound_children(tree, level, node, lower, upper), limit)
                mask &= mask_children_from((first_right >> shift) - first_child)
                mask &= ~mask_children_from((len(blocks) - 1 >> shift) + 1 - first_child)
                masks[level], nodes[level] = mask, node
            elif count + BLOCK_SIZE**2 > capacity or distance_count > MAX_DISTANCES_PER_CALL:
                cursor[0], cursor[1] = left, node
                return count, distance_count
            else:
                stop = _list_candidates(state, left, node, limit, pairs, count)
                distance_count += stop - count
                count = _refine_pairs(rows, radius, pairs, count, stop)
            while level < level_count and masks[level] == 0:
                level += 1
            if level == level_count:
                break
            node = nodes[level] * BLOCK_SIZE + count_trailing_zeros(masks[level])
            masks[level] &= masks[level] - 1
    cursor[0] = cursor[1] = stop_block
    return count, distance_count


@inline_kernel
def _list_candidates(
    state: VectorTreeState, left: int, right: int, limit: float, pairs: RowPairs, count: int
) -> int:
    """Append the row pairs of two blocks whose bound is within `limit`; return the new count."""
    _, tree, blocks, _ = state
    width, norm = blocks.shape[1], tree.norm
    to_box = broadcast_scalar(np.float32(0), BLOCK_SIZE)  # From each left row to the right box.
    for axis in range(width):
        values = load_vector(blocks, (left * width + axis) * BLOCK_SIZE, BLOCK_SIZE)
        box = tree.boxes[np.uint64(right >> BLOCK_BITS), axis, :, np.uint64(right & LANE_MASK)]
        nearest = select_min(select_max(values, box[0]), box[1])
        to_box = accumulate_norm(to_box, values - nearest, norm)
    left_lanes = mask_less_equal(to_box, limit)
    valid_lanes = ~mask_children_from(tree.row_count - right * BLOCK_SIZE)
    while left_lanes:
        lane = count_trailing_zeros(left_lanes)
        left_lanes &= left_lanes - 1
        sketch = blocks[np.uint64(left), :, np.uint64(lane)]
        mask = mask_less_equal(bound_block(blocks, right, sketch, norm, limit), limit) & valid_lanes
        mask &= -2 << lane if left == right else -1
        while mask:
            pairs.left_rows[np.uint64(count)] = left * BLOCK_SIZE + lane
            pairs.right_rows[np.uint64(count)] = right * BLOCK_SIZE + count_trailing_zeros(mask)
            count += 1
            mask &= mask - 1
    return count


@inline_kernel
def _refine_pairs(rows: KernelRows, radius: float, pairs: RowPairs, start: int, stop: int) -> int:
    """Refine a range of `pairs`, compact those within `radius`, and return the range's end."""
    left_rows, right_rows, distances, _ = pairs
    end = np.uint64(start)
    for pair in range(np.uint64(start), np.uint64(stop)):
        left: Any = np.int64(left_rows[pair])
        right: Any = np.int64(right_rows[pair])
        distance = rows.compute_distance(rows.get_point(left), right)
        left_rows[end], right_rows[end], distances[end] = left, right, distance
        end += np.uint64(distance <= radius)
    return np.int64(end)  # type: ignore[return-value]
