"""Search an inverted index: keep the rows whose estimate leaves them possible, and refine them.

A cutoff is the highest estimate that a result can have. It starts at the query's threshold, widened
by the rounding margin, and falls to the widened k-th lowest estimate.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.casts import int64, uint64
from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import (
    allocate_stack_array,
    broadcast_scalar,
    count_bits,
    count_trailing_zeros,
    extract_lane,
    load_vector,
    mask_equal,
    mask_less_equal,
    prefetch_line,
    reduce_unsigned_min,
    select_max,
    select_min,
    store_vector,
    view_as_int32,
)
from nearkin.search.filters.base import Candidates
from nearkin.search.filters.inverted_index_state import (
    LANE_COUNT,
    MAX_LARGE_COLUMNS,
    MAX_MASS,
    MIN_WEIGHT,
    InvertedIndexState,
    Workspace,
)
from nearkin.search.filters.sparse_estimates import (
    SCANNED_ROWS_PER_POSTING,
    QueryTerms,
    accumulate_postings,
    collect_all_rows,
    collect_short_lists,
    collect_touched_rows,
    compute_estimate,
    list_terms,
    needs_full_scan,
    skip_frequent_terms,
)
from nearkin.search.single_query import (
    IdMap,
    ResultBatch,
    get_threshold,
    push_row,
    sort_partial_results,
)
from nearkin.spaces.sparse_kernels import (
    EUCLIDEAN,
    HAMMING,
    JACCARD,
    MANHATTAN,
    RowView,
    SizedRows,
    compute_distance,
    compute_overlap,
    view_row,
)

# The candidates are pruned when they exceed twice their last number and k by this many.
PRUNING_INTERVAL = 44

# Postings and rows that a kernel reads before it returns to Python, where Ctrl-C is seen.
MAX_WORK_PER_CALL = 2**26

# This covers underflow, and weights raised to `MIN_WEIGHT` in a product. In a sum they count in
# full, which the relative error of this much extra mass covers.
ABSOLUTE_ERROR, MANHATTAN_EXTRA_MASS = 2.0**-64, 2.0**24 * MIN_WEIGHT


class _Request(NamedTuple):
    threshold: float
    #: 0 for every row within the threshold.
    k: int
    first_row: int


@nonallocating_kernel
def list_candidates(
    state: InvertedIndexState,
    items: SizedRows,
    id_map: IdMap,
    queries: SizedRows,
    first_query: int,
    thresholds: np.ndarray,
    first_rows: np.ndarray,
    k: int,
    workspace: Workspace,
    candidates: Candidates,
) -> tuple[int, int]:
    """List each query's candidates while all rows would fit; return the next query and count."""
    query, count, total_work = first_query, 0, 0
    max_count = len(candidates.rows) - len(items.sizes)
    while query < len(queries.sizes) and count <= max_count and total_work < MAX_WORK_PER_CALL:
        request = _Request(thresholds[query], k, first_rows[query] if len(first_rows) else 0)
        row_count, work = _select_rows(
            state, items, id_map, view_row(queries, query), request, workspace
        )
        for candidate in range(row_count):
            index = uint64(count + candidate)
            candidates.queries[index], candidates.rows[index] = query, workspace.rows[candidate]
            candidates.lower_bounds[index] = 0
        query, count, total_work = query + 1, count + row_count, total_work + work
    return query, count


@nonallocating_kernel
def search_queries(
    state: InvertedIndexState,
    items: SizedRows,
    id_map: IdMap,
    queries: SizedRows,
    first_query: int,
    k: int,
    workspace: Workspace,
    results: ResultBatch,
) -> tuple[int, int]:
    """Filter and refine for a bounded time; return the next query and the number of distances."""
    query, distance_count, total_work = first_query, 0, 0
    while query < len(queries.sizes) and total_work < MAX_WORK_PER_CALL:
        distances, ids, radius = results.distances[query], results.ids[query], results.radii[query]
        count, query_row = results.counts[query], view_row(queries, query)
        request = _Request(get_threshold(distances, count, radius), k, int64(0))
        row_count, work = _select_rows(state, items, id_map, query_row, request, workspace)
        for candidate in range(uint64(row_count)):
            row = workspace.rows[candidate]
            start = view_row(items, row).start
            prefetch_line(items.columns, start)
            prefetch_line(items.values, start)
            prefetch_line(items.values, start + 8)
            prefetch_line(items.sizes, row)
            prefetch_line(id_map.ids, id_map.offsets[uint64(row)] if len(id_map.offsets) else row)
        for candidate in range(uint64(row_count)):
            row = workspace.rows[candidate]
            distance = compute_distance(query_row, view_row(items, row), state.metric_code)
            if distance <= get_threshold(distances, count, radius):
                count = push_row(id_map, row, distance, distances, ids, count)
        sort_partial_results(distances, ids, count)
        results.counts[query] = count
        total_work += work + row_count * (query_row.stop - query_row.start)
        query, distance_count = query + 1, distance_count + row_count
    return query, distance_count


@inline_kernel
def _select_rows(
    state: InvertedIndexState,
    items: SizedRows,
    id_map: IdMap,
    query: RowView,
    request: _Request,
    workspace: Workspace,
) -> tuple[int, int]:
    """Put the query's candidates in `workspace.rows`; return their number and the work done."""
    large_values = allocate_stack_array(MAX_LARGE_COLUMNS, np.float64)
    terms = list_terms(state, query, request.first_row, workspace, large_values)
    metric_code, row_count, threshold = state.metric_code, len(items.sizes), request.threshold
    if metric_code in (EUCLIDEAN, MANHATTAN):
        threshold *= state.scale
        threshold *= threshold if metric_code == EUCLIDEAN else 1.0
    cutoff = _widen_estimate(threshold, terms, metric_code)
    if request.k == 0:
        terms = skip_frequent_terms(state, terms, cutoff, workspace)
    accumulate_postings(state, terms, workspace)
    k, first_row = request.k if terms.skipped_overlap == 0 else 0, request.first_row
    count, posting_count, is_full = int64(0), terms.posting_count, needs_full_scan(state, terms)
    if k and not is_full:
        count, posting_count = collect_short_lists(state, terms, workspace)
    is_scanned = is_full | (posting_count * SCANNED_ROWS_PER_POSTING > row_count - first_row)
    position, stop = (first_row, row_count) if is_scanned else (0, terms.term_count)
    pruned_count = int64(0)
    while True:
        if count > pruned_count:
            count, cutoff = _prune_rows(state, terms, id_map, k, cutoff, workspace, count)
        if position >= stop:
            break
        pruned_count, max_count = count, 2 * count + 2 * k + PRUNING_INTERVAL
        if is_scanned:
            position, count = collect_all_rows(
                state, terms, large_values, cutoff, first_row, position, workspace, count, max_count
            )
        else:
            position, count = collect_touched_rows(
                state, terms, cutoff, position, workspace, count, max_count
            )
    if not is_full and terms.skipped_overlap == 0:
        count = _add_disjoint_rows(
            state, items, id_map, query, terms, request, cutoff, workspace, count
        )
    return count, terms.posting_count + is_scanned * (terms.dense_count + 8) * row_count // 8


@inline_kernel
def _prune_rows(
    state: InvertedIndexState,
    terms: QueryTerms,
    id_map: IdMap,
    k: Any,
    cutoff: float,
    workspace: Workspace,
    count: Any,
) -> tuple[Any, float]:
    """Lower `cutoff`, and drop the candidates that are above it or not allowed."""
    rows, estimates = workspace.rows, workspace.estimates
    if len(id_map.allowed):
        kept = uint64(0)
        for candidate in range(uint64(count)):
            row = rows[candidate]
            rows[kept], estimates[kept] = row, estimates[candidate]
            kept += uint64(_is_allowed(id_map, row))
        count = int64(kept)
    if k == 0:
        return count, cutoff
    # Rank, drop, and rank again if the rest fit one vector, for which the ranking is exact.
    while True:
        store_vector(estimates, count, broadcast_scalar(np.float32(np.inf), LANE_COUNT))
        is_sorted = count <= LANE_COUNT
        if is_sorted:
            _sort_rows(workspace, count)
        if count >= k:
            estimate = (
                estimates[uint64(k - 1)] if is_sorted else _bound_kth_estimate(estimates, count, k)
            )
            cutoff = _tighten_cutoff(cutoff, estimate, terms, state.metric_code)
        # An infinite estimate marks a repeated row, unless a large column overflowed.
        limit = cutoff if len(state.large_values) else select_min(cutoff, 4 * MAX_MASS)
        if is_sorted:
            mask = mask_less_equal(load_vector(estimates, 0, LANE_COUNT), limit)
            return count_bits(mask & (1 << count) - 1), cutoff
        kept = uint64(0)
        for start in range(0, count, LANE_COUNT):
            mask = mask_less_equal(load_vector(estimates, start, LANE_COUNT), limit)
            mask &= (1 << select_min(count - start, LANE_COUNT)) - 1
            while mask:
                candidate, mask = uint64(start + count_trailing_zeros(mask)), mask & mask - 1
                rows[kept], estimates[kept] = rows[candidate], estimates[candidate]
                kept += uint64(1)
        count = int64(kept)
        if count > LANE_COUNT:
            return count, cutoff


@inline_kernel
def _sort_rows(workspace: Workspace, count: Any) -> None:
    """Sort at most one vector of candidates by estimate, without a branch."""
    estimates = load_vector(workspace.estimates, 0, LANE_COUNT)
    rows, free = load_vector(workspace.rows, 0, LANE_COUNT), -1
    for candidate in range(count - 1, -1, -1):
        estimate = extract_lane(estimates, candidate)
        rank = count_bits(~mask_less_equal(estimates, estimate) & (1 << count) - 1)
        rank += count_trailing_zeros(free >> rank)
        rank = rank if rank < count else count_trailing_zeros(free)  # Only a damaged file has NaN.
        index, free = uint64(count - 1 - rank), free ^ 1 << rank
        workspace.rows[index], workspace.estimates[index] = extract_lane(rows, candidate), estimate


@inline_kernel
def _bound_kth_estimate(estimates: np.ndarray, count: Any, k: Any) -> Any:
    """Return a value that `k` estimates do not exceed.

    Each lane keeps the lowest estimate that passes through it, and the lanes are ranked by
    counting; a heap would mispredict a branch at every step. A large `k` is divided among stripes.
    """
    bound, stripe_count = np.float32(0), (k + LANE_COUNT // 2 - 1) // (LANE_COUNT // 2)
    for stripe in range(stripe_count):
        minima = broadcast_scalar(np.float32(np.inf), LANE_COUNT)
        start = stripe * LANE_COUNT
        while start < count:
            minima = select_min(minima, load_vector(estimates, start, LANE_COUNT))
            start += stripe_count * LANE_COUNT
        keys = select_max(view_as_int32(minima), 0)
        lower_counts = broadcast_scalar(np.int32(0), LANE_COUNT)
        for lane in range(LANE_COUNT):
            lower_counts += broadcast_scalar(extract_lane(keys, lane), LANE_COUNT) - keys >> 31
        # The highest of the lanes that have fewer than this stripe's share of k below them.
        is_too_high = lower_counts + (2**31 - (k + stripe) // stripe_count) >> 31
        key = ~reduce_unsigned_min((keys & (is_too_high - 1)) ^ -1)
        bound = select_max(bound, extract_lane(minima, count_trailing_zeros(mask_equal(keys, key))))
    return bound


@inline_kernel
def _add_disjoint_rows(
    state: InvertedIndexState,
    items: SizedRows,
    id_map: IdMap,
    query: RowView,
    terms: QueryTerms,
    request: _Request,
    cutoff: float,
    workspace: Workspace,
    count: Any,
) -> Any:
    """Append the rows that share no column with the query, nearest first, up to the cutoff.

    The rows of a run tie exactly and ascend by id, so `k` of them stand for the rest.
    """
    row, first_count, tied_count = request.first_row, count, 0
    while row < len(items.sizes) and count < len(items.sizes):
        total_mass = np.float32(terms.mass) + state.masses[uint64(row)]
        estimate = compute_estimate(total_mass, np.float32(0), state.metric_code)
        if estimate > cutoff:
            break
        if _is_allowed(id_map, row) and (
            terms.posting_count == 0 or compute_overlap(query, view_row(items, row), _SHARED) == 0
        ):
            workspace.rows[uint64(count)] = row
            count += 1
            tied_count += _is_first_id_allowed(id_map, row) & (terms.relative_error < np.inf)
            if count - first_count == request.k:
                cutoff = _tighten_cutoff(cutoff, estimate, terms, state.metric_code)
        run_stop = state.run_stops[uint64(row)]
        if row + 1 == run_stop or 0 < request.k == tied_count:
            row, tied_count = int64(run_stop), 0
        else:
            row += 1
    return count


_SHARED = int64(HAMMING)


@inline_kernel
def _is_allowed(id_map: IdMap, row: Any) -> bool:
    if len(id_map.allowed) == 0:
        return True
    if len(id_map.offsets) == 0:
        return id_map.allowed[uint64(row)]
    entry, stop = id_map.offsets[uint64(row)], id_map.offsets[uint64(row + 1)]
    while entry < stop and not id_map.allowed[uint64(entry)]:
        entry += 1
    return entry < stop


@inline_kernel
def _is_first_id_allowed(id_map: IdMap, row: Any) -> bool:
    entry = id_map.offsets[uint64(row)] if len(id_map.offsets) else row
    return len(id_map.allowed) == 0 or id_map.allowed[uint64(entry)]


@inline_kernel
def _widen_estimate(value: float, terms: QueryTerms, metric_code: int) -> float:
    """Return the highest distance that has this estimate, or estimate that has this distance.

    They differ by at most error·(a + b), and the triangle inequality gives b ≤ 2·(a + distance).
    The last factor also covers rounding the result to float32.
    """
    error, mass = terms.relative_error, 0.0 if metric_code == JACCARD else terms.mass
    mass += MANHATTAN_EXTRA_MASS if metric_code == MANHATTAN else 0.0
    value = (select_max(value, 0.0) + 3 * mass * error + ABSOLUTE_ERROR) * (1 + 4 * error)
    return value if value < MAX_MASS / 8 else np.inf


@inline_kernel
def _tighten_cutoff(cutoff: float, estimate: float, terms: QueryTerms, metric_code: int) -> float:
    """Lower `cutoff` to the highest estimate of a row that can precede one with `estimate`."""
    distance = _widen_estimate(np.float64(estimate), terms, metric_code)
    return select_min(cutoff, _widen_estimate(distance, terms, metric_code))
