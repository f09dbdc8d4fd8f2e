"""Search a PCA filter for one query in one compiled call, nearest block first."""

import numpy as np

from nearkin.runtime.jit import fast_kernel, inline_kernel, nonallocating_kernel, strict_kernel
from nearkin.runtime.simd import (
    allocate_stack_array,
    broadcast_scalar,
    count_trailing_zeros,
    load_vector,
    mask_less_equal,
    multiply_add_bytes,
    prefetch_line,
    store_vector,
)
from nearkin.search.filters.median_split import BLOCK_SIZE
from nearkin.search.filters.pca_kernels import PcaState, bound_heads
from nearkin.search.filters.pca_sketch import (
    Buffers,
    Sketches,
    allocate_sketches,
    split_point,
)
from nearkin.search.filters.quantization import (
    PAIR_BYTES,
    quantize_rows,
    subtract_remainder,
    subtract_stage,
)
from nearkin.search.filters.sketch import widen_threshold
from nearkin.search.filters.tree_traversal import STACK_SIZE, find_next_block, to_key_limit
from nearkin.search.single_query import (
    IdMap,
    ResultBatch,
    get_threshold,
    push_row,
    sort_partial_results,
)
from nearkin.spaces.dense_kernels import KernelRows, is_valid_query, prefetch_row


@strict_kernel
def search_one(
    state: PcaState,
    rows: KernelRows,
    id_map: IdMap,
    query: np.ndarray,
    radius: float,
    distances: np.ndarray,
    ids: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """A `SingleQuerySearch` for a query of shape (1, width)."""
    workspace = allocate_sketches(state.sketcher, 1)
    return _search_query(state, rows, id_map, query, radius, distances, ids, count, workspace)


@strict_kernel
def search_batch(
    state: PcaState, rows: KernelRows, id_map: IdMap, queries: KernelRows, results: ResultBatch
) -> int:
    """Search for each of `queries`, and return the number of distances computed."""
    radii, distances, ids, counts = results
    workspace, total = allocate_sketches(state.sketcher, 1), 0
    query = np.empty((1, queries.values.shape[1]))
    for row in range(len(counts)):
        for column in range(query.shape[1]):
            query[0, column] = queries.values[row, column]
        counts[row], distance_count = _search_query(
            state, rows, id_map, query, radii[row], distances[row], ids[row], counts[row], workspace
        )
        total += distance_count
    return total


@nonallocating_kernel
def _search_query(
    state: PcaState,
    rows: KernelRows,
    id_map: IdMap,
    query: np.ndarray,
    radius: float,
    distances: np.ndarray,
    ids: np.ndarray,
    count: int,
    workspace: tuple[Sketches, Buffers],
) -> tuple[int, int]:
    """The methods of `rows` return arrays without reference counts, so this must not allocate."""
    point, (sketches, buffers) = rows.create_point(query, 0), workspace
    if not is_valid_query(point):
        return -1, 0
    sketcher, tree, pair_count = state.sketcher, state.tree, state.codes.shape[2]
    split_point(sketcher, rows, point, sketches, buffers, 0)
    _project_direction(sketcher.stage_axes, buffers.directions, buffers.projections)
    quantize_rows(
        buffers.projections, buffers.lengths, sketcher.slack, sketches.codes, sketches.terms
    )
    pairs, terms = sketches.codes.view(np.int16), sketches.terms[0]
    threshold, magnitude = get_threshold(distances, count, radius), sketches.magnitudes[0]
    limit = widen_threshold(state.margin, rows.to_norm_scale(point, threshold), magnitude)
    stack, level = allocate_stack_array(STACK_SIZE, np.int32), len(tree.level_offsets)
    bounds = allocate_stack_array(BLOCK_SIZE, np.float32)
    is_masked = len(id_map.allowed) > 0 and len(id_map.offsets) == 0
    coarse, distance_count = sketches.coarse[0], 0
    block, level = find_next_block(tree, coarse, stack, level, to_key_limit(limit))
    while block >= 0:
        next_block, level = find_next_block(tree, coarse, stack, level, to_key_limit(limit))
        _prefetch_block(state, max(next_block, 0))
        totals, mask = bound_heads(state, block, sketches.heads, 0, limit)
        for stage in range(sketcher.stage_count):
            if mask == 0:
                break
            block_stage, products = (
                block * sketcher.stage_count + stage,
                broadcast_scalar(np.int16(0), BLOCK_SIZE),
            )
            for pair in range(pair_count):
                codes = load_vector(
                    state.codes, (block_stage * pair_count + pair) * PAIR_BYTES, PAIR_BYTES
                )
                products += multiply_add_bytes(
                    codes, pairs.flat[np.uint64(stage * pair_count + pair)]
                )
            totals = subtract_stage(totals, products, state.terms, block_stage, terms, stage)
            bound = subtract_remainder(totals, state.terms, block_stage, terms, stage)
            mask &= mask_less_equal(bound, limit)
            store_vector(bounds, 0, bound)
        while mask:
            lane = count_trailing_zeros(mask)
            row = block * BLOCK_SIZE + lane
            mask &= mask - 1
            if mask:
                prefetch_row(rows.values, block * BLOCK_SIZE + count_trailing_zeros(mask))
            if bounds[lane] > limit or (is_masked and not id_map.allowed[row]):
                continue
            distance = rows.compute_distance(point, row)
            distance_count += 1
            if distance <= threshold:
                count = push_row(id_map, row, distance, distances, ids, count)
                threshold = get_threshold(distances, count, radius)
                limit = widen_threshold(
                    state.margin, rows.to_norm_scale(point, threshold), magnitude
                )
        block = next_block
    sort_partial_results(distances, ids, count)
    return count, distance_count


@inline_kernel
def _prefetch_block(state: PcaState, block: int) -> None:
    """Prefetch what a block's bound reads first: its float32 head, or else its first stage."""
    if state.sketcher.head_width:
        for offset in range(0, state.heads.shape[1] * BLOCK_SIZE, 16):
            prefetch_line(state.heads, block * state.heads.shape[1] * BLOCK_SIZE + offset)
    else:
        _, stage_count, pair_count, _ = state.codes.shape
        for pair in range(pair_count):
            prefetch_line(state.codes, (block * stage_count * pair_count + pair) * PAIR_BYTES)


@fast_kernel
def _project_direction(axes: np.ndarray, direction: np.ndarray, projection: np.ndarray) -> None:
    for axis in range(len(axes)):
        total = np.float32(0)
        for column in range(axes.shape[1]):
            total += axes[axis, column] * direction[0, column]
        projection[0, axis] = total
