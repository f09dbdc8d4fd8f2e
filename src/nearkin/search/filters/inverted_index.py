"""The filter for sparse rows: a float32 sparse product, through an inverted index.

A row's weights are its values times `scale` (under cosine, its unit vector times √½), and its mass
is the sum of their squares (Euclidean, cosine) or magnitudes. Each column is stored in one of
three ways:

- a posting list of rows and weights;
- if it is frequent, a dense array of weights, which is read with SIMD;
- if it is frequent and also far larger than the others, such as a year among one-hot columns, a
  dense float64 array. It is compared by differences and counts in no mass, since the rounding
  margin of a product grows with the masses.

Rows are sorted by their distance from a query with which they share no column, and then by id.
"""

import math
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
from nearkin.search.filters.inverted_index_kernels import list_candidates, search_queries
from nearkin.search.filters.inverted_index_state import (
    LANE_COUNT,
    MAX_LARGE_COLUMNS,
    MAX_MASS,
    MIN_WEIGHT,
    InvertedIndexState,
    Workspace,
)
from nearkin.search.single_query import MAX_BUFFER_K, IdMap, ResultBatch, SingleQuerySearch
from nearkin.spaces import Space
from nearkin.spaces.csr import InvertedIndex, build_inverted_index, sum_ranges
from nearkin.spaces.dense_kernels import UNDERFLOW_THRESHOLD
from nearkin.spaces.packed_strings import compute_offsets
from nearkin.spaces.sets import SetSpace
from nearkin.spaces.sparse import SparseSpace
from nearkin.spaces.sparse_kernels import (
    COSINE,
    EUCLIDEAN,
    JACCARD,
    MANHATTAN,
    SizedRows,
    is_binary_metric,
)
from nearkin.storage.archive import State

# A column in this fraction of the rows is stored densely. A lower one takes more memory: up to
# 4 / fraction bytes for each entry.
MIN_DENSE_FRACTION = 1 / 12

# A frequent column is large if its values exceed the columns' lower quartile by this power of two.
MIN_LARGE_EXPONENT = 5

# A larger scale would amplify the underflow in a row's size beyond the margin.
MAX_SCALE_EXPONENT = 480

# Candidates in one batch, beyond those of one query. These fit the L2 cache.
BATCH_CANDIDATES = 2**14


class InvertedIndexFilter(CandidateFilter[InvertedIndexState]):
    kind = "inverted index"
    state_type = InvertedIndexState
    space_type = SparseSpace

    @classmethod
    def build_filter(cls, space: SparseSpace) -> tuple[Self, np.ndarray]:
        order, run_stops = _order_rows(space)
        if (order[1:] < order[:-1]).any():
            space = space.take_rows(order)
        with np.errstate(over="ignore"):
            return cls(_build_state(space, run_stops)), order

    @classmethod
    def from_state(cls, state: State, space: Space) -> Self:
        restored = super().from_state(state, space)
        if isinstance(space, SetSpace):
            return cls(_renumber_columns(restored.state, space.rows.columns))
        return restored

    @property
    def batch_size(self) -> int:
        return 4096

    def validate_state(self, space: Space) -> None:
        assert isinstance(space, SparseSpace)
        state, row_count, padded_count = self.state, len(space), _pad_count(len(space))
        slot_columns, offsets, rows = state.postings
        check_array(rows, np.uint32, (None,), range(row_count))
        check_array(state.weights, np.float32, rows.shape)
        check_array(offsets, np.int64, (None,), range(len(rows) + 1))
        check_array(slot_columns, np.int32, (None,))
        check_array(state.large_values, np.float64, (None, padded_count))
        check_array(state.dense_weights, np.float32, (None, padded_count))
        array_count = len(state.large_values) + len(state.dense_weights)
        check_array(state.dense_indices, np.int32, (len(offsets) - 1,), range(-1, array_count))
        check_array(state.masses, np.float32, (padded_count,))
        check_array(state.run_stops, np.int32, (row_count,), range(row_count + 1))
        if not (
            state.metric_code == space.metric_code
            and len(slot_columns) + 2 <= len(offsets)
            and len(state.large_values) <= MAX_LARGE_COLUMNS
            and (offsets[1:] >= offsets[:-1]).all()
            and (state.run_stops > np.arange(row_count)).all()
        ):
            raise ValueError("the stored inverted index does not match its rows")

    def iter_candidates(
        self, space: Space, queries: Space, thresholds: np.ndarray, parameters: SearchParameters
    ) -> Iterator[CandidateBatch]:
        """The estimates leave too few candidates to be worth ranking, so each bound is 0."""
        assert isinstance(space, SparseSpace) and isinstance(queries, SparseSpace)
        workspace, query = Workspace.allocate_arrays(len(space), len(queries.rows.columns)), 0
        candidates = Candidates.allocate_buffer(len(space) + BATCH_CANDIDATES)
        while query < len(queries):
            query, count = list_candidates(
                self.state, space.sized_rows, parameters.id_map, queries.sized_rows, query,
                thresholds, parameters.first_rows, parameters.k or 0, workspace, candidates,
            )  # fmt: skip
            yield CandidateBatch(candidates.take_first(count))

    def find_nearest(
        self, space: Space, id_map: IdMap, queries: Space, results: ResultBatch
    ) -> int:
        assert isinstance(space, SparseSpace) and isinstance(queries, SparseSpace)
        return self._search_rows(space.sized_rows, id_map, queries.sized_rows, results)

    def bind_single_query(self, space: Space, id_map: IdMap) -> SingleQuerySearch:
        assert isinstance(space, SparseSpace)
        items = space.sized_rows

        def search_query(
            query: SizedRows, radius: float, distances: np.ndarray, ids: np.ndarray, count: int
        ) -> tuple[int, int]:
            results = ResultBatch(
                np.array((radius,)), distances[None], ids[None], np.array((count,))
            )
            distance_count = self._search_rows(items, id_map, query, results)
            return results.counts.item(), distance_count

        return search_query

    def _search_rows(
        self, items: SizedRows, id_map: IdMap, queries: SizedRows, results: ResultBatch
    ) -> int:
        workspace = Workspace.allocate_arrays(len(items.sizes), len(queries.columns))
        k = results.ids.shape[1] if results.ids.shape[1] <= MAX_BUFFER_K else 0
        query = distance_count = 0
        while query < len(queries.sizes):
            query, count = search_queries(
                self.state, items, id_map, queries, query, k, workspace, results
            )
            distance_count += count
        return distance_count


def _renumber_columns(state: InvertedIndexState, columns: np.ndarray) -> InvertedIndexState:
    """Adapt `state` to the `columns` of stored sets, from which unused elements were dropped.

    That keeps the order of the columns, so none has changed unless the last has.
    """
    slot_columns, offsets, rows = state.postings
    last_column = slot_columns[-1] if len(slot_columns) else len(offsets) - 3
    if last_column == columns.max(initial=-1):
        return state
    slots = np.flatnonzero((np.diff(offsets) > 0) | (state.dense_indices >= 0))
    slot_columns = np.flatnonzero(np.bincount(columns)).astype(np.int32)
    if len(slots) != len(slot_columns):
        raise ValueError("the stored inverted index does not match its sets")
    return state._replace(
        postings=InvertedIndex(slot_columns, np.append(offsets[slots], [len(rows)] * 2), rows),
        dense_indices=np.append(state.dense_indices[slots], np.int32(-1)),
    )


def _order_rows(space: SparseSpace) -> tuple[np.ndarray, np.ndarray]:
    """Return the row order, and where the run of rows that tie with each one stops.

    The rows of a run are at exactly one distance from a query with which they share no column.
    """
    keys = space.sizes
    if space.metric_code in (COSINE, JACCARD):
        keys = (keys > 0).astype(np.float64)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    run_stops = np.searchsorted(keys, keys, "right").astype(np.int32)
    if not is_binary_metric(space.metric_code):  # A size that underflowed says nothing of ties.
        underflowed = np.flatnonzero(keys < UNDERFLOW_THRESHOLD)
        run_stops[underflowed] = underflowed + 1
    return order, run_stops


def _build_state(space: SparseSpace, run_stops: np.ndarray) -> InvertedIndexState:
    metric_code, row_count, row_lengths = space.metric_code, len(space), space.rows.counts
    index, entries = build_inverted_index(space.rows)
    if is_binary_metric(metric_code):
        values = np.ones(len(entries))
    else:
        values = space.rows.values.take(entries)
        if metric_code == COSINE:
            values /= space.sizes.take(index.rows)
    list_lengths = np.diff(index.offsets)
    is_dense = list_lengths >= max(MIN_DENSE_FRACTION * row_count, 1)
    large_slots, exponent = _select_large_slots(values, index.offsets, is_dense)
    scale = math.sqrt(0.5) if metric_code == COSINE else 1.0
    if metric_code in (EUCLIDEAN, MANHATTAN):
        scale = 2.0 ** min(-exponent, MAX_SCALE_EXPONENT)
    values *= scale

    large_values = np.zeros((len(large_slots), _pad_count(row_count)))
    for column_values, slot in zip(large_values, large_slots, strict=True):
        postings = slice(*index.offsets[slot : slot + 2])
        column_values[index.rows[postings]], values[postings] = values[postings], 0
    masses = np.zeros(_pad_count(row_count))
    if len(large_slots):
        terms = np.square(values) if metric_code in (EUCLIDEAN, COSINE) else np.abs(values)
        masses += np.bincount(index.rows, terms, len(masses))
    elif metric_code == COSINE:
        masses[:row_count] = 0.5
    else:
        masses[:row_count] = space.sizes * (scale * scale if metric_code == EUCLIDEAN else scale)
    if masses.max(initial=0) > MAX_MASS:
        values[masses[index.rows] > MAX_MASS] = 0
    weights = values.astype(np.float32)
    weights[np.abs(weights) < MIN_WEIGHT] = MIN_WEIGHT

    dense_slots = np.setdiff1d(np.flatnonzero(is_dense), large_slots)
    dense_weights = np.zeros((len(dense_slots), _pad_count(row_count)), np.float32)
    for column_weights, slot in zip(dense_weights, dense_slots, strict=True):
        postings = slice(*index.offsets[slot : slot + 2])
        column_weights[index.rows[postings]] = weights[postings]
    dense_indices = np.full(len(list_lengths), -1, np.int32)
    dense_indices[np.append(large_slots, dense_slots)] = np.arange(np.count_nonzero(is_dense))
    is_listed = ~is_dense.repeat(list_lengths)
    offsets = compute_offsets(np.where(is_dense, 0, list_lengths))
    clamped_masses = np.minimum(masses, MAX_MASS).astype(np.float32)
    return InvertedIndexState(
        metric_code=metric_code,
        scale=scale,
        max_row_length=int(row_lengths.max(initial=0)),
        min_mass=float(clamped_masses[:row_count].min(initial=MAX_MASS)),
        max_mass=float(clamped_masses.max(initial=0)),
        postings=InvertedIndex(index.slot_columns, offsets, index.rows[is_listed]),
        weights=weights[is_listed],
        dense_indices=dense_indices,
        large_values=large_values,
        dense_weights=dense_weights,
        masses=clamped_masses,
        run_stops=run_stops,
    )


def _select_large_slots(
    values: np.ndarray, offsets: np.ndarray, is_dense: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return the slots of the large columns, and the typical binary exponent of the others.

    Columns are compared by their mean exponent, which an outlier hardly moves.
    """
    list_lengths, exponents = np.diff(offsets), np.frexp(values)[1].astype(np.int64)
    means = sum_ranges(exponents, offsets) / np.maximum(list_lengths, 1)
    used_means = np.sort(means[list_lengths > 0])
    typical = int(used_means[(len(used_means) - 1) // 4]) if len(used_means) else 0
    slots = np.flatnonzero(is_dense & (means >= typical + MIN_LARGE_EXPONENT))
    return slots[np.argsort(-means[slots])[:MAX_LARGE_COLUMNS]], typical


def _pad_count(row_count: int) -> int:
    """Return a length that lets a vector be read from any row."""
    return -(-row_count // LANE_COUNT) * LANE_COUNT + LANE_COUNT
