"""The compiled single-query path gives the same bits as the batch path."""

import numpy as np
import pytest
from vector_data import GENERATORS, generate_coordinates, generate_lattice, generate_noise

from nearkin.search.executor import QuerySource, SearchExecutor
from nearkin.search.segment_set import SegmentSet
from nearkin.search.single_query import MAX_BUFFER_K, RANGE_BUFFER_CAPACITY
from nearkin.spaces import create_space


def create_items(rows, metric, sizes=None):
    space = create_space(rows, metric)
    items = SegmentSet(space.take_rows(np.empty(0, np.int64)), seed=0, thread_count=1)
    for ids in np.split(np.arange(len(rows)), np.cumsum(sizes or [])):
        items = items.add_items(space.take_rows(ids), ids)
    return items


def check_against_batch(items, queries):
    """The reference is a range query with no limit, which refines every row in the batch path."""
    source = QuerySource.from_space(items.prototype.convert_items(queries))
    (hits,) = SearchExecutor(items, 1).iter_within(source, np.full(len(queries), np.inf))
    all_ids, all_distances = (column.reshape(len(queries), -1) for column in hits[1:])
    for query, expected_ids, expected in zip(queries, all_ids, all_distances, strict=True):
        for k in (1, 7, 40):
            distances, ids, _ = items.find_nearest_one(query, k)
            assert distances.tolist() == [expected[:k].tolist()]
            assert ids.tolist() == [expected_ids[:k].tolist()]
            radius = expected[min(k, len(expected) - 1)]
            for max_count in (None, 5):
                _, ids, distances, _ = items.find_within_one(query, radius, max_count)
                assert distances.tolist() == expected[expected <= radius][:max_count].tolist()
                assert ids.tolist() == expected_ids[expected <= radius][:max_count].tolist()


@pytest.mark.parametrize("generate", GENERATORS)
@pytest.mark.parametrize(
    ("metric", "width"),
    [
        ("euclidean", 2),
        ("euclidean", 16),
        ("cosine", 5),
        ("cosine", 150),
        ("manhattan", 150),
        ("chebyshev", 20),
    ],
)
def test_single_query_matches_batch_after_add_and_remove(generate, metric, width):
    rng = np.random.default_rng(width)
    rows = generate(rng, 1500, width)
    items = create_items(rows[3:], metric, sizes=[1250, 240])
    check_against_batch(items, rows[:6])
    check_against_batch(items.remove_ids(rng.choice(items.ids, 300, replace=False)), rows[:6])


def test_single_coordinate_matches_batch():
    rows = generate_coordinates(np.random.default_rng(0), 1200, 0.3)
    check_against_batch(create_items(rows[3:], "haversine", sizes=[1190]), rows[:6])


@pytest.mark.parametrize(
    "convert",
    [
        lambda row: row[None],
        lambda row: row.tolist(),
        lambda row: [tuple(row.tolist())],
        lambda row: [row],
        lambda row: row.astype(np.int32),
        lambda row: row.astype(">f8"),
        lambda row: row.repeat(2)[::2],
        lambda row: np.frombuffer(row.tobytes()),
    ],
)
def test_every_form_of_one_row_is_compiled_search(convert):
    rows = generate_lattice(np.random.default_rng(0), 200, 6)
    distances, ids, _ = create_items(rows, "euclidean").find_nearest_one(convert(rows[0]), 1)
    assert (distances.tolist(), ids.tolist()) == ([[0.0]], [[0]])


@pytest.mark.parametrize("row_count", [10, 200])
@pytest.mark.parametrize(
    ("metric", "query"),
    [
        ("euclidean", [np.nan, 0.0]),
        ("euclidean", [0.0, -np.inf]),
        ("euclidean", [1e151, 0.0]),
        ("euclidean", [1.0, 2.0, 3.0]),
        ("euclidean", [[1.0, 2.0], [3.0, 4.0]]),
        ("euclidean", [1.0, None]),
        ("euclidean", [10**400, 1]),
        ("euclidean", np.array(["1", "2"])),
        ("euclidean", np.array([1j, 2])),
        ("euclidean", np.ma.array([1.0, 2.0], mask=[True, False])),
        ("cosine", [0.0, 0.0]),
        ("haversine", [91.0, 0.0]),
        ("haversine", [0.0, 361.0]),
    ],
)
def test_invalid_query_is_left_to_batch_path(metric, query, row_count):
    items = create_items(generate_noise(np.random.default_rng(0), row_count, 2), metric)
    assert items.find_nearest_one(query, 3) is None
    assert items.find_within_one(query, 1.0) is None


def test_result_beyond_buffer_is_left_to_batch_path():
    rows = generate_noise(np.random.default_rng(0), RANGE_BUFFER_CAPACITY + 1, 2)
    items = create_items(rows, "euclidean")
    assert items.find_nearest_one(rows[0], MAX_BUFFER_K + 1) is None
    assert items.find_within_one(rows[0], np.inf) is None
    distances = items.remove_ids(np.arange(2)).find_within_one(rows[0], np.inf)[2]
    assert len(distances) == RANGE_BUFFER_CAPACITY - 1
    assert (np.diff(distances) >= 0).all()
