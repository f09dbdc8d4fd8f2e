"""Bound blocks of 32 rows by their PCA sketches, for a batch of queries."""

from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import (
    allocate_stack_array,
    broadcast_scalar,
    count_trailing_zeros,
    extract_lane,
    load_vector,
    mask_less_equal,
    multiply_add,
    multiply_add_bytes,
    store_vector,
)
from nearkin.search.filters.base import Candidates
from nearkin.search.filters.box_tree import BoxTree, Visits
from nearkin.search.filters.median_split import BLOCK_SIZE
from nearkin.search.filters.pca_screen import Screen
from nearkin.search.filters.pca_sketch import (
    HEAD_WIDTH,
    PcaSketcher,
)
from nearkin.search.filters.quantization import (
    PAIR_BYTES,
    subtract_remainder,
    subtract_stage,
)
from nearkin.search.filters.sketch import Margin

# Queries that pass through a block's stages together. Their partial bounds fit the L1 cache.
GROUP_SIZE = 64
_GROUP_LANES, _ACTIVE_CAPACITY = GROUP_SIZE * BLOCK_SIZE, GROUP_SIZE + 3


class PcaState(NamedTuple):
    sketcher: PcaSketcher
    tree: BoxTree
    #: float32 (block_count, head_width + 1, 32): the head and the residual's length.
    heads: np.ndarray
    #: uint8 (block_count, stage_count, stage_width / 2, 64): two codes of each row side by side.
    codes: np.ndarray
    #: float32 (block_count, stage_count, 2, 32): each stage's scale, and the length after it.
    terms: np.ndarray
    margin: Margin
    screen: Screen


class QueryBatch(NamedTuple):
    heads: np.ndarray  # float32 (n, head_width + 1)
    #: int32 (stage_count, n, stage_width / 2): see `to_query_pairs`.
    pairs: np.ndarray
    terms: np.ndarray  # float32 (stage_count, n, 3)


class _Group(NamedTuple):
    """Up to `GROUP_SIZE` visits to one block, called members."""

    queries: np.ndarray
    masks: np.ndarray  # The rows that are within the member's limit by their heads.
    totals: np.ndarray  # float32 (member, 32): the bounds so far, before the remainders.
    is_active: np.ndarray  # Whether any row was within the limit at the latest stage.
    active: np.ndarray  # The members for which that holds.


@inline_kernel
def bound_heads(
    state: PcaState, block: int, heads: np.ndarray, query: int, limit: Any
) -> tuple[Any, int]:
    """Return |h_q − h_x|² + R_q² + R_x² less the slack, and the rows within `limit` by (h, R)."""
    width = heads.shape[1]
    lengths = load_vector(state.heads, ((block + 1) * width - 1) * BLOCK_SIZE, BLOCK_SIZE)
    length = heads[query, np.uint64(width - 1)]
    mask = (1 << min(state.tree.row_count - block * BLOCK_SIZE, BLOCK_SIZE)) - 1
    bounds = (lengths - length) * (lengths - length)
    if width > 1:  # Otherwise the first stage excludes whatever R alone would.
        other_bounds = broadcast_scalar(np.float32(0), BLOCK_SIZE)  # Two sums hide the latency.
        for column in range(HEAD_WIDTH):
            values = load_vector(state.heads, (block * width + column) * BLOCK_SIZE, BLOCK_SIZE)
            difference = values - heads[query, column]
            bounds, other_bounds = multiply_add(difference, difference, other_bounds), bounds
        bounds = bounds + other_bounds
        mask &= mask_less_equal(bounds, limit)
    return multiply_add(lengths, length * np.float32(2 - 2 * state.sketcher.slack), bounds), mask


@nonallocating_kernel
def bound_visits(
    state: PcaState,
    batch: QueryBatch,
    visits: Visits,
    limits: np.ndarray,
    candidates: Candidates,
    count: int,
) -> int:
    """Append the rows within each query's float32 limit to `candidates`; return the new count."""
    group = _Group(
        allocate_stack_array(GROUP_SIZE, np.uint64),
        allocate_stack_array(GROUP_SIZE, np.int64),
        allocate_stack_array(_GROUP_LANES, np.float32),
        allocate_stack_array(GROUP_SIZE, np.uint8),
        allocate_stack_array(_ACTIVE_CAPACITY, np.uint64),
    )
    stage_count, start = len(batch.pairs), 0
    while start < len(visits.queries):
        block, size = np.int64(visits.nodes[start]), 1
        max_size = min(GROUP_SIZE, len(visits.queries) - start)
        if visits.nodes[start + max_size - 1] == block:
            size = max_size
        while size < max_size and visits.nodes[np.uint64(start + size)] == block:
            size += 1
        for member in range(size):
            query = np.uint64(visits.queries[np.uint64(start + member)])
            totals, mask = bound_heads(state, block, batch.heads, query, limits[query])
            store_vector(group.totals, member * BLOCK_SIZE, totals)
            group.queries[member], group.masks[member], group.active[member] = query, mask, member
            group.is_active[member] = mask != 0
        start += size
        for stage in range(stage_count):
            size = _drop_excluded(group, size)
            if size == 0:
                break
            _bound_stage(state, batch, group, size, block, stage, limits)
        for index in range(_drop_excluded(group, size)):
            count = _append_rows(
                state, batch, group, group.active[index], block, limits, candidates, count
            )
    return count


@inline_kernel
def _drop_excluded(group: _Group, size: int) -> int:
    """Compact `group.active`. A separate pass keeps late store addresses out of the main loops."""
    remaining = np.uint64(0)
    for index in range(size):
        member = group.active[index]
        group.active[remaining] = member
        remaining += np.uint64(group.is_active[member])
    return np.int64(remaining)  # type: ignore[return-value]


@inline_kernel
def _bound_stage(
    state: PcaState,
    batch: QueryBatch,
    group: _Group,
    size: int,
    block: int,
    stage: int,
    limits: np.ndarray,
) -> None:
    """Apply one stage to the active members, four at a time so that they share each load."""
    stage_count, _, pair_count = batch.pairs.shape
    block_stage, terms, pairs = block * stage_count + stage, batch.terms[stage], batch.pairs[stage]
    for index in range(3):  # Padding repeats a member, whose results are then not used.
        group.active[np.uint64(size + index)] = group.active[0]
    for first in range(0, size, 4):
        members = group.active[np.uint64(first) :]
        a, b = group.queries[members[0]], group.queries[members[1]]
        c, d = group.queries[members[2]], group.queries[members[3]]
        with_a = with_b = with_c = with_d = broadcast_scalar(np.int16(0), BLOCK_SIZE)
        for pair in range(pair_count):
            start = (block_stage * pair_count + pair) * PAIR_BYTES
            codes = load_vector(state.codes, start, PAIR_BYTES)
            with_a += multiply_add_bytes(codes, pairs[a, pair])
            with_b += multiply_add_bytes(codes, pairs[b, pair])
            with_c += multiply_add_bytes(codes, pairs[c, pair])
            with_d += multiply_add_bytes(codes, pairs[d, pair])
        for index in range(4):
            if first + index < size:
                member = members[index]
                totals = load_vector(group.totals, member * np.uint64(BLOCK_SIZE), BLOCK_SIZE)
                totals = subtract_stage(totals, with_a, state.terms, block_stage, terms, a)
                bounds = subtract_remainder(totals, state.terms, block_stage, terms, a)
                store_vector(group.totals, member * np.uint64(BLOCK_SIZE), totals)
                group.is_active[member] = mask_less_equal(bounds, limits[a]) != 0
            a, b, c, with_a, with_b, with_c = b, c, d, with_b, with_c, with_d


@inline_kernel
def _append_rows(
    state: PcaState,
    batch: QueryBatch,
    group: _Group,
    member: int,
    block: int,
    limits: np.ndarray,
    candidates: Candidates,
    count: int,
) -> int:
    """Append the rows of a member that passed every stage; return the new count."""
    query, mask, stage_count = group.queries[member], group.masks[member], len(batch.terms)
    totals = load_vector(group.totals, member * np.uint64(BLOCK_SIZE), BLOCK_SIZE)
    block_stage = (block + 1) * stage_count - 1
    bounds = subtract_remainder(totals, state.terms, block_stage, batch.terms[-1], query)
    mask &= mask_less_equal(bounds, limits[query])
    while mask:
        lane, slot = count_trailing_zeros(mask), np.uint64(count)
        candidates.queries[slot], candidates.rows[slot] = query, block * BLOCK_SIZE + lane
        candidates.lower_bounds[slot] = max(extract_lane(bounds, lane), np.float32(0))
        count += 1
        mask &= mask - 1
    return count
