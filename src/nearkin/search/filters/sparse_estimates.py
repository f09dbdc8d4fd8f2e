"""Estimate a query's distances to the rows of an inverted index, in float32.

With masses a and b, the estimate a + b − overlap is the scaled distance (squared, if Euclidean) but
for rounding. Under Jaccard it is divided by a + b − overlap/2.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.casts import int64, uint64
from nearkin.runtime.jit import inline_kernel
from nearkin.runtime.simd import (
    broadcast_scalar,
    count_trailing_zeros,
    load_vector,
    mask_less_equal,
    prefetch_line,
    select_max,
    select_min,
    store_vector,
    view_as_int32,
)
from nearkin.search.filters.inverted_index_state import (
    LANE_COUNT,
    MAX_MASS,
    MIN_WEIGHT,
    InvertedIndexState,
    Workspace,
)
from nearkin.spaces.csr import find_slot
from nearkin.spaces.sparse_kernels import (
    COSINE,
    EUCLIDEAN,
    JACCARD,
    MANHATTAN,
    RowView,
    is_binary_metric,
)

# A range query skips its most frequent columns, up to this fraction of the mass that is safe to
# skip. More reads fewer postings, and leaves more rows to refine; skipped mass loosens the bound on
# a product more than that on a sum.
SKIPPED_FRACTION_OF_PRODUCTS, SKIPPED_FRACTION_OF_SUMS = 0.5, 0.9

# It skips them only if that leaves at most this fraction of the cost.
MAX_REMAINING_COST = 0.3

# A posting costs as much as this many rows of a dense column, and of the final scan.
DENSE_ROWS_PER_POSTING, SCANNED_ROWS_PER_POSTING = 12, 24

# Beyond this, a query is too close in mass to the rows that were clamped to `MAX_MASS`.
MAX_QUERY_MASS = MAX_MASS / 2**10

# A posting list is short up to this length, or to the query's mean. Only so many postings count.
MIN_SHORT_LIST_LENGTH, MAX_SHORT_LIST_POSTINGS = 128, 2048

# Rows whose sums stay in the L1 cache while the dense columns are added to them.
TILE_ROWS = 2**11

_NEGATIVE_ZERO_BITS = -(2**31)
_DENSE = -1


class QueryTerms(NamedTuple):
    """A query, beside the `ranges` and `weights` of its terms in the workspace."""

    term_count: int
    posting_count: int
    dense_count: int
    mass: float
    #: Estimates are off by at most this times a + b. It is infinite if they would overflow.
    relative_error: float
    #: The most that skipped columns add to the overlap of a row within the threshold.
    skipped_overlap: float


@inline_kernel
def list_terms(
    state: InvertedIndexState,
    query: RowView,
    first_row: Any,
    workspace: Workspace,
    large_values: np.ndarray,
) -> QueryTerms:
    """Fill the terms of `workspace`, and the query's `large_values`."""
    metric_code, large_count = state.metric_code, len(state.large_values)
    is_product = (metric_code == EUCLIDEAN) | (metric_code == COSINE)
    term_count = posting_count = dense_count = 0
    mass = large_sum = 0.0
    for index in range(large_count):
        large_values[index] = 0
    for entry in range(query.start, query.stop):
        weight = 1.0 if is_binary_metric(metric_code) else query.values[uint64(entry)]
        weight = (weight / query.size if metric_code == COSINE else weight) * state.scale
        slot = uint64(find_slot(state.postings, query.columns[uint64(entry)]))
        dense_index = int64(state.dense_indices[slot])
        if 0 <= dense_index < large_count:
            large_values[uint64(dense_index)], large_sum = weight, large_sum + abs(weight)
            continue
        mass += weight * weight if is_product else abs(weight)
        start, stop = state.postings.offsets[slot], state.postings.offsets[slot + uint64(1)]
        if first_row:
            start = _find_first_posting(state.postings.rows, start, stop, first_row)
        posting_count += stop - start
        prefetch_line(state.postings.rows, start)
        prefetch_line(state.weights, start)
        if dense_index >= 0:
            start, stop = dense_index - large_count, _DENSE
            dense_count += 1
        weight = weight if abs(weight) > MIN_WEIGHT else MIN_WEIGHT
        term = uint64(term_count)
        workspace.ranges[term, 0], workspace.ranges[term, 1] = start, stop
        workspace.weights[term] = weight if metric_code == MANHATTAN else 2 * weight
        term_count += 1
    length = query.stop - query.start
    # No overlap exceeds a + b. The weights, their product and each addition round once in float32,
    # and each term of a true distance a few times in float64, amplified by cancellation.
    error = (length + large_count + 8) * 2.0**-23 + (length + state.max_row_length) * 2.0**-46
    if is_binary_metric(metric_code):  # Counts are exact in float32; only a quotient rounds.
        mass = query.size
        error = 2.0**-22 if mass + state.max_mass < 2**23 else np.inf
    if not (mass < MAX_QUERY_MASS and large_sum < np.inf and error <= 0.25):
        term_count = posting_count = dense_count = 0
        mass, error = 0.0, np.inf
    return QueryTerms(term_count, posting_count, dense_count, mass, error, 0.0)


@inline_kernel
def _find_first_posting(rows: np.ndarray, start: Any, stop: Any, first_row: Any) -> Any:
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if rows[uint64(middle)] < first_row else (start, middle)
    return start


@inline_kernel
def skip_frequent_terms(
    state: InvertedIndexState, terms: QueryTerms, cutoff: float, workspace: Workspace
) -> QueryTerms:
    """Apply prefix filtering: a row within a small `cutoff` must share one of the rarer columns.

    A row that shares only columns of total mass u is at least a − u away; that is 1 − u/a under
    Jaccard, and 1 − √(u/a) under cosine.
    """
    metric_code, mass, row_count = state.metric_code, terms.mass, len(state.run_stops)
    is_product = (metric_code == EUCLIDEAN) | (metric_code == COSINE)
    budget = mass - cutoff
    if metric_code in (COSINE, JACCARD):
        budget = mass * (1 - cutoff) * (abs(1 - cutoff) if is_product else 1.0)
    budget *= SKIPPED_FRACTION_OF_PRODUCTS if is_product else SKIPPED_FRACTION_OF_SUMS
    if not budget > 0 or len(state.large_values):
        return terms
    # Bisect for the shortest list length above which all lists fit the budget.
    low, high, skipped_mass, posting_count = 0, row_count, 0.0, -1
    while high - low > high >> 3:
        middle, total, count = (low + high) >> 1, 0.0, 0
        for term in range(uint64(terms.term_count)):
            start, stop = workspace.ranges[term, 0], workspace.ranges[term, 1]
            weight = abs(workspace.weights[term]) * (1.0 if metric_code == MANHATTAN else 0.5)
            is_skipped = (stop == _DENSE) | (stop - start > middle)
            total += is_skipped * (weight * weight if is_product else weight)
            count += (not is_skipped) * (stop - start)
        if total < budget:
            high, skipped_mass, posting_count = middle, total, count
        else:
            low = middle + 1
    cost = terms.posting_count + terms.dense_count * row_count // DENSE_ROWS_PER_POSTING
    cost += (terms.dense_count > 0) * row_count // DENSE_ROWS_PER_POSTING
    if not 0 <= posting_count < MAX_REMAINING_COST * cost:
        return terms
    kept = uint64(0)
    for term in range(uint64(terms.term_count)):
        start, stop = workspace.ranges[term, 0], workspace.ranges[term, 1]
        workspace.ranges[kept, 0], workspace.ranges[kept, 1] = start, stop
        workspace.weights[kept] = workspace.weights[term]
        kept += uint64((stop != _DENSE) & (stop - start <= high))
    overlap = 2 * skipped_mass
    if is_product:  # By Cauchy–Schwarz, for a row whose norm the triangle inequality limits.
        max_norm = select_min(math.sqrt(mass) + math.sqrt(cutoff), math.sqrt(state.max_mass))
        overlap = 2 * math.sqrt(skipped_mass) * max_norm
    overlap = overlap * (1 + 2.0**-20) + MIN_WEIGHT
    return QueryTerms(int64(kept), posting_count, 0, mass, terms.relative_error, overlap)


@inline_kernel
def accumulate_postings(state: InvertedIndexState, terms: QueryTerms, workspace: Workspace) -> None:
    """Add the overlap in the listed columns to `workspace.sums`."""
    sums, rows, weights = workspace.sums, state.postings.rows, state.weights
    for term in range(uint64(terms.term_count)):
        start, stop = workspace.ranges[term, 0], workspace.ranges[term, 1]
        weight = workspace.weights[term]
        for posting in range(uint64(start), uint64(select_max(start, stop))):
            sums[rows[posting]] += _combine_weights(weight, weights[posting], state)


@inline_kernel
def collect_short_lists(
    state: InvertedIndexState, terms: QueryTerms, workspace: Workspace
) -> tuple[Any, Any]:
    """Read and reset the sums of the rows in the shorter posting lists, and append them all.

    These rows tend to be the nearest, so they give a low cutoff for the rest. A repeated row gets
    an infinite estimate: a branch here would be mispredicted too often. Return the number of
    candidates, and of the postings that remain.
    """
    sums, rows, estimates, count = workspace.sums, workspace.rows, workspace.estimates, uint64(0)
    max_length = select_max(terms.posting_count // (terms.term_count + 1), MIN_SHORT_LIST_LENGTH)
    for term in range(uint64(terms.term_count)):
        start, stop = workspace.ranges[term, 0], workspace.ranges[term, 1]
        capacity = select_min(len(state.run_stops), MAX_SHORT_LIST_POSTINGS) - int64(count)
        stop = stop if stop - start <= select_min(max_length, capacity) else start
        for posting in range(uint64(start), uint64(stop)):
            row = state.postings.rows[posting]
            rows[count], estimates[count], sums[row] = row, sums[row], -0.0
            count += uint64(1)
        workspace.ranges[term, 0] = stop
    if state.min_mass == state.max_mass:  # This loop reads no mass, and is vectorised.
        for candidate in range(count):
            mass = np.float32(state.min_mass)
            estimates[candidate] = _convert_touched_sum(state, terms, mass, estimates[candidate])
    else:
        for candidate in range(count):
            mass = state.masses[np.uint32(rows[candidate])]
            estimates[candidate] = _convert_touched_sum(state, terms, mass, estimates[candidate])
    return int64(count), terms.posting_count - int64(count)


@inline_kernel
def _convert_touched_sum(
    state: InvertedIndexState, terms: QueryTerms, mass: Any, total: Any
) -> Any:
    estimate = compute_estimate(np.float32(terms.mass) + mass, total, state.metric_code)
    return select_max(estimate, np.float32(-np.inf if _is_touched(total) else np.inf))


@inline_kernel
def collect_touched_rows(
    state: InvertedIndexState,
    terms: QueryTerms,
    cutoff: float,
    term: Any,
    workspace: Workspace,
    count: Any,
    max_count: Any,
) -> tuple[Any, Any]:
    """Read and reset the sum of each posting's row, and append the rows within `cutoff`.

    Begin at `term` and stop at `max_count`; return the next term and the count.
    """
    sums, (mass_factor, max_excess) = workspace.sums, _linearize_cutoff(state, terms, cutoff)
    row_mask = _get_mass_row_mask(state)
    while term < terms.term_count:
        start, stop = workspace.ranges[uint64(term), 0], workspace.ranges[uint64(term), 1]
        for posting in range(uint64(start), uint64(stop)):
            row = state.postings.rows[posting]
            total, mass, sums[row] = sums[row], state.masses[row & row_mask], -0.0
            if mass_factor * mass - total <= max_excess and _is_touched(total):
                count = _append_row(state, terms, row, total, workspace, count)
                if count >= max_count:
                    workspace.ranges[uint64(term), 0] = posting + uint64(1)
                    return term, count
        term += 1
    return term, count


@inline_kernel
def needs_full_scan(state: InvertedIndexState, terms: QueryTerms) -> bool:
    """Whether a row's estimate depends on more than the posting lists."""
    return (terms.dense_count > 0) | (len(state.large_values) > 0)


@inline_kernel
def collect_all_rows(
    state: InvertedIndexState,
    terms: QueryTerms,
    large_values: np.ndarray,
    cutoff: float,
    first_row: Any,
    start: Any,
    workspace: Workspace,
    count: Any,
    max_count: Any,
) -> tuple[Any, Any]:
    """Like `collect_touched_rows`, by scanning from row `start`; return the next row and the count.

    The dense and large columns are added a tile at a time, counting from `first_row`.
    """
    sums, (mass_factor, max_excess) = workspace.sums, _linearize_cutoff(state, terms, cutoff)
    row_count, is_full = len(state.run_stops), needs_full_scan(state, terms)
    row_mask = _get_mass_row_mask(state)
    while start < row_count and count < max_count:
        if (start - first_row) & TILE_ROWS - 1 == 0:
            stop = select_min(start + TILE_ROWS, row_count)
            _accumulate_dense_columns(state, terms, large_values, start, stop, workspace)
        masses = load_vector(state.masses, start & row_mask, LANE_COUNT)
        excesses = masses * mass_factor - load_vector(sums, start, LANE_COUNT)
        mask = mask_less_equal(excesses, max_excess)
        while mask:
            row, mask = start + count_trailing_zeros(mask), mask & mask - 1
            total = sums[uint64(row)]
            if row < row_count and (is_full or _is_touched(total)):
                count = _append_row(state, terms, row, total, workspace, count)
        store_vector(sums, start, broadcast_scalar(np.float32(-0.0), LANE_COUNT))
        start += LANE_COUNT
    return start, count


@inline_kernel
def _accumulate_dense_columns(
    state: InvertedIndexState,
    terms: QueryTerms,
    large_values: np.ndarray,
    start: Any,
    stop: Any,
    workspace: Workspace,
) -> None:
    """Add the dense columns to the sums of rows `start:stop`, and subtract the large ones."""
    sums = workspace.sums
    for term in range(uint64(terms.term_count if terms.dense_count else 0)):
        if workspace.ranges[term, 1] == _DENSE:
            first = workspace.ranges[term, 0] * len(state.masses)
            weight, row = broadcast_scalar(workspace.weights[term], LANE_COUNT), start
            while row < stop:
                weights = load_vector(state.dense_weights, first + row, LANE_COUNT)
                overlaps = _combine_weights(weight, weights, state)
                store_vector(sums, row, load_vector(sums, row, LANE_COUNT) + overlaps)
                row += LANE_COUNT
    for index in range(uint64(len(state.large_values))):
        value = large_values[index]
        for row in range(uint64(start), uint64(stop)):
            difference = np.float32(abs(state.large_values[index, row] - value))
            sums[row] -= difference if state.metric_code == MANHATTAN else difference * difference


@inline_kernel
def _linearize_cutoff(
    state: InvertedIndexState, terms: QueryTerms, cutoff: float
) -> tuple[Any, Any]:
    """Return f and x such that an estimate is within `cutoff` if f·b − sum ≤ x."""
    factor = 1.0
    if state.metric_code == JACCARD:  # The extra term covers the rounding of this form.
        cutoff = select_min(cutoff, 1.0)
        factor, cutoff = (1 - cutoff) / (1 - cutoff / 2) - 2.0**-20, 0.0
    return np.float32(factor), np.float32(cutoff + terms.skipped_overlap - factor * terms.mass)


@inline_kernel
def _get_mass_row_mask(state: InvertedIndexState) -> Any:
    """Return a mask for indices into `masses`. Equal masses are all read from the first rows."""
    return np.uint32(
        0 if state.min_mass == state.max_mass and len(state.run_stops) >= LANE_COUNT else 2**32 - 1
    )


@inline_kernel
def _is_touched(total: Any) -> bool:
    return view_as_int32(total) != _NEGATIVE_ZERO_BITS


@inline_kernel
def _append_row(
    state: InvertedIndexState,
    terms: QueryTerms,
    row: Any,
    total: Any,
    workspace: Workspace,
    count: Any,
) -> Any:
    total_mass = np.float32(terms.mass) + state.masses[uint64(row)]
    overlap = total + np.float32(terms.skipped_overlap)
    workspace.rows[uint64(count)] = row
    workspace.estimates[uint64(count)] = compute_estimate(total_mass, overlap, state.metric_code)
    return count + 1


@inline_kernel
def _combine_weights(query_weight: Any, weight: Any, state: InvertedIndexState) -> Any:
    """Return what a shared column adds to the overlap, for numbers or vectors."""
    if state.metric_code == MANHATTAN:
        return abs(query_weight) + abs(weight) - abs(query_weight - weight)
    return query_weight * weight


@inline_kernel
def compute_estimate(total_mass: Any, overlap: Any, metric_code: int) -> Any:
    if metric_code == JACCARD:
        union = select_max(total_mass - overlap * np.float32(0.5), np.float32(0.5))
        return (total_mass - overlap) / union
    return total_mass - overlap
