"""Checks that the filters for strings, bits and sparse rows share."""

import numpy as np

from nearkin.search.filters.base import SearchParameters
from nearkin.search.filters.registry import build_filter
from nearkin.search.single_query import RANGE_BUFFER_CAPACITY, IdMap
from nearkin.spaces import create_space


def build_segment(items, metric):
    """Return the filter of `items`, and their space in its order."""
    space = create_space(items, metric)
    row_filter, order = build_filter(space, 0, 1)
    return row_filter, space.take_rows(order.astype(np.int64))


def compute_matrix(queries, space):
    rows, other_rows = np.divmod(np.arange(len(queries) * len(space)), len(space))
    return queries.compute_pair_distances(rows, space, other_rows).reshape(len(queries), -1)


def check_bounds(items, queries, metric):
    """Assert that no row is excluded by a threshold equal to its distance, or yielded twice."""
    row_filter, space = build_segment(items, metric)
    queries = space.convert_items(queries)
    distances = compute_matrix(queries, space)
    id_map = IdMap(np.arange(len(space)), np.empty(0, np.int64), np.empty(0, bool))
    sorted_distances = np.sort(distances)
    for rank in (0, 1, 2, 5, 20, len(space) // 2, len(space) - 1):
        thresholds = sorted_distances[:, rank].copy()
        yield_counts = np.zeros(distances.shape, int)
        for batch in row_filter.iter_candidates(
            space, queries, thresholds, SearchParameters(id_map)
        ):
            query_rows, rows, bounds = batch.candidates
            np.add.at(yield_counts, (query_rows, rows), 1)
            assert (bounds <= batch.widen_thresholds(distances[query_rows, rows])).all()
        assert yield_counts[distances <= thresholds[:, None]].all()
        assert yield_counts.max() == 1


def check_single_queries(index, queries, get_single_query):
    """Assert that the single-query kernel gives the bits and ids of the same query in a batch."""
    _, ids, distances = index.within(queries, np.inf)
    ids, distances = ids.reshape(-1, len(index)), distances.reshape(-1, len(index))
    segment_set = index._state.segment_set
    for query in range(len(ids)):
        single_query = get_single_query(query)
        for k in (1, 7, 40):
            actual_distances, actual_ids, _ = segment_set.find_nearest_one(single_query, k)
            assert actual_ids[0].tolist() == ids[query, :k].tolist()
            assert actual_distances[0].tolist() == distances[query, :k].tolist()
            radius = float(distances[query, k - 1])
            hit_count = np.count_nonzero(distances[query] <= radius)
            if hit_count < RANGE_BUFFER_CAPACITY:
                _, actual_ids, actual_distances, _ = segment_set.find_within_one(
                    single_query, radius
                )
                assert actual_ids.tolist() == ids[query, :hit_count].tolist()
                assert actual_distances.tolist() == distances[query, :hit_count].tolist()
            for limit in (radius, 2.0):
                _, actual_ids, _, _ = segment_set.find_within_one(single_query, limit, 5)
                assert actual_ids.tolist() == ids[query, distances[query] <= limit][:5].tolist()


def iter_damaged_states(state):
    """Yield copies of a filter's stored `state`, each with one field truncated or overwritten."""
    for key, value in state.items():
        if isinstance(value, dict):
            replacements = list(iter_damaged_states(value))
        elif isinstance(value, np.ndarray):
            replacements = [value[:-1], value[::-1].copy(), value.astype(np.float16).clip(0, 1)]
            fills = (
                (0, -1, 2**14, 2**31 - 1) if value.dtype.kind in "iu" else (0, -0.0, np.nan, np.inf)
            )
            replacements += [np.full(value.shape, fill).astype(value.dtype) for fill in fills]
        else:
            replacements = [type(value)(fill) for fill in (0, -1, 2**40)]
        yield from (state | {key: replacement} for replacement in replacements)


def check_damaged_states(items, queries, metric):
    """Assert that a stored state is restored, and a damaged one refused or safe to search."""
    row_filter, space = build_segment(items, metric)
    queries, filter_type = space.convert_items(queries), type(row_filter)
    id_map = IdMap(np.arange(len(space)), np.empty(0, np.int64), np.empty(0, bool))
    assert filter_type.from_state(row_filter.to_state(), space) is not None
    refused_count = 0
    with np.errstate(all="ignore"):
        states = list(iter_damaged_states(row_filter.to_state()))
    for state in states:
        try:
            damaged = filter_type.from_state(state, space)
        except ValueError:
            refused_count += 1
            continue
        for k, threshold in ((None, 3.5), (None, 0.4), (3, 50.0)):
            thresholds, parameters = np.full(len(queries), threshold), SearchParameters(id_map, k)
            for batch in damaged.iter_candidates(space, queries, thresholds, parameters):
                rows = batch.candidates.rows
                assert ((rows >= 0) & (rows < len(space))).all()
    assert refused_count > len(states) / 3
