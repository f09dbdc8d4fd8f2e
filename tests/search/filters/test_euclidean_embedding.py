"""The distances that are searched through another norm: inner product, Mahalanobis, Minkowski."""

import numpy as np
import pytest
from filter_checks import check_lower_bounds
from vector_data import GENERATORS, generate_low_rank, generate_noise

from nearkin.search.executor import QuerySource, SearchExecutor
from nearkin.search.segment_set import SegmentSet
from nearkin.search.serialization import get_item_order, segment_from_state, segment_to_state
from nearkin.spaces.inner_product import InnerProductSpace
from nearkin.spaces.mahalanobis import MahalanobisSpace
from nearkin.spaces.minkowski import MinkowskiSpace


def create_mahalanobis(rank_fraction, max_unit_exponent):
    def create_space(rows):
        rng, width = np.random.default_rng(0), rows.shape[1]
        factor = generate_noise(rng, width, max(int(width * rank_fraction), 1))
        factor *= 10.0 ** rng.integers(-max_unit_exponent, 1, (width, 1))
        factor[0] *= rank_fraction >= 1
        return MahalanobisSpace.from_items(rows, matrix=factor @ factor.T)

    return create_space


SPACE_FACTORIES = {
    "inner_product": InnerProductSpace.from_items,
    "mahalanobis": create_mahalanobis(2, 0),
    "mahalanobis_mixed_units": create_mahalanobis(1, 12),
    "mahalanobis_singular": create_mahalanobis(0.4, 0),
    **{
        f"minkowski_{p}": lambda rows, p=p: MinkowskiSpace.from_items(rows, p=p)
        for p in (1.2, 1.5, 3, 7)
    },
}


def build_items(space):
    empty = SegmentSet(space.take_rows(np.empty(0, np.int64)), seed=0, thread_count=1)
    return empty.add_items(space, np.arange(len(space)))


def find_nearest(items, queries, k):
    executor = SearchExecutor(items, 1)
    radii = np.full(len(queries), np.inf)
    return *executor.find_nearest(QuerySource.from_space(queries), k, radii), executor


def check_space(space, queries, rng):
    items = build_items(space)
    (segment,) = items.segments
    check_lower_bounds(segment.filter, segment.space, queries, rng)
    query_rows, rows = np.indices((len(queries), len(space))).reshape(2, -1)
    expected = queries.compute_pair_distances(query_rows, space, rows).reshape(len(queries), -1)
    distances, ids, _ = find_nearest(items, queries, 5)
    assert np.array_equal(ids, np.argsort(expected, kind="stable")[:, :5])
    assert np.array_equal(distances, np.sort(expected)[:, :5])
    single_results = [items.find_nearest_one(query, 5)[:2] for query in queries.values]
    assert np.array_equal(np.concatenate(single_results, axis=1), [distances, ids])


@pytest.mark.parametrize("name", SPACE_FACTORIES)
@pytest.mark.parametrize("generate", GENERATORS)
@pytest.mark.parametrize("width", [3, 30])
def test_bound_never_exceeds_distance(name, generate, width):
    rng = np.random.default_rng(width)
    rows = generate(rng, 150, width)
    space = SPACE_FACTORIES[name](rows[5:])
    check_space(space, space.convert_items(rows[:10]), rng)


@pytest.mark.parametrize("name", SPACE_FACTORIES)
@pytest.mark.parametrize(("scale", "offset"), [(0, 0), (1e-315, 0), (1e-170, 0), (1, 1.7e15)])
def test_bound_holds_at_extreme_scales(name, scale, offset):
    rng = np.random.default_rng(0)
    rows = generate_noise(rng, 150, 3) * scale + offset
    other_scales = generate_noise(rng, 4, 3) * np.array([[0], [1e-320], [1], [1e140]])
    space = SPACE_FACTORIES[name](rows)
    check_space(space, space.convert_items(np.vstack([rows[:4], other_scales])), rng)


@pytest.mark.parametrize("name", SPACE_FACTORIES)
@pytest.mark.parametrize("width", [3, 30])
def test_restored_filter_excludes_most_rows(name, width, monkeypatch):
    space = SPACE_FACTORIES[name](generate_low_rank(np.random.default_rng(0), 3000, width))
    items, queries = build_items(space), space.take_rows(np.arange(10))
    state = segment_to_state(items.segments[0])
    monkeypatch.delattr(SegmentSet, "build_segment")
    segment = segment_from_state(state, space.take_rows(get_item_order(state)), items.ids, items)
    restored = SegmentSet(items.prototype, 0, 1, None, (segment,), items.next_id)
    _, ids, executor = find_nearest(restored, queries, 5)
    assert np.array_equal(ids, find_nearest(items, queries, 5)[1])
    assert sum(executor.distance_counts) < 10 * 200
