"""A stored segment is restored without a build, and an invalid one is refused."""

import copy
import math

import numpy as np
import pytest
from vector_data import generate_duplicates, generate_low_rank, generate_noise

from nearkin.search.executor import QuerySource, SearchExecutor
from nearkin.search.segment_set import SegmentSet
from nearkin.search.serialization import get_item_order, segment_from_state, segment_to_state
from nearkin.spaces import create_space

CASES = [
    ("euclidean", generate_duplicates, 3, None),
    ("euclidean", generate_low_rank, 3, None),
    ("manhattan", generate_noise, 40, None),
    ("cosine", generate_low_rank, 40, None),
    ("euclidean", generate_noise, 901, None),
    ("chebyshev", generate_noise, 3, 4),
    (math.dist, generate_noise, 3, 4),
]


def build_items(metric, generate, width, pivots):
    rows = generate(np.random.default_rng(0), 300, width)
    space = create_space(rows, metric)
    empty = SegmentSet(space.take_rows(np.empty(0, np.int64)), 0, 1, pivots)
    return space, empty.add_items(space, 3 * np.arange(300))


def restore_items(state, space, items):
    segment = segment_from_state(state, space.take_rows(get_item_order(state)), items.ids, items)
    return SegmentSet(items.prototype, 0, 1, items.pivots, (segment,), items.next_id)


def search_items(items, space):
    queries = QuerySource.from_space(space.take_rows(np.arange(10)))
    return np.array(SearchExecutor(items, 1).find_nearest(queries, 5, np.full(10, np.inf)))


def iter_arrays(state):
    for key, value in state.items():
        if isinstance(value, dict):
            yield from iter_arrays(value)
        elif isinstance(value, np.ndarray):
            yield state, key


@pytest.mark.parametrize("case", CASES)
def test_restored_segment_builds_nothing(case, monkeypatch):
    space, items = build_items(*case)
    state = copy.deepcopy(segment_to_state(items.segments[0]))
    monkeypatch.delattr(SegmentSet, "build_segment")
    restored = restore_items(state, space, items)
    assert np.array_equal(search_items(restored, space), search_items(items, space))


@pytest.mark.parametrize("change", [{"version": 0}, {"kind": "unknown"}])
def test_filter_of_other_version_is_rebuilt(change):
    space, items = build_items(*CASES[0])
    state = segment_to_state(items.segments[0])
    state["filter"] |= change | {"state": {}}
    restored = restore_items(state, space, items)
    assert np.array_equal(search_items(restored, space), search_items(items, space))


@pytest.mark.parametrize("case", CASES)
def test_array_of_wrong_shape_or_dtype_is_refused(case):
    space, items = build_items(*case)
    state = segment_to_state(items.segments[0])
    for parent, key in list(iter_arrays(state)):
        array = parent[key]
        for invalid in [array.astype(bool), array[None]] + [array[:-1]] * (array.size > 0):
            parent[key] = invalid
            with pytest.raises(ValueError, match="stored"):
                restore_items(state, space, items)
        parent[key] = array


@pytest.mark.parametrize("case", [CASES[0], CASES[2], CASES[5]])
def test_index_out_of_range_is_refused(case):
    space, items = build_items(*case)
    state = copy.deepcopy(segment_to_state(items.segments[0]))
    for parent, key in iter_arrays(state):
        array = parent[key]
        if array.dtype.kind == "i" and array.size:
            value, array[-1] = array[-1], 10**6
            with pytest.raises(ValueError, match="stored"):
                restore_items(state, space, items)
            array[-1] = value


def test_purged_segment_holds_no_removed_row():
    _, items = build_items(*CASES[1])
    items = items.remove_ids(items.ids[:3])
    with pytest.raises(ValueError, match="purged"):
        segment_to_state(items.segments[0])
    (segment,) = items.purge_removed().segments
    assert segment_to_state(segment)["item_count"] == len(segment.space) == 297
