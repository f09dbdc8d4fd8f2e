"""The bound of each dense and pivot filter never exceeds the distance."""

import math

import numpy as np
import pytest
from filter_checks import check_lower_bounds
from vector_data import GENERATORS, generate_coordinates, generate_low_rank, generate_noise

from nearkin.search.filters.registry import build_filter
from nearkin.search.filters.sketch import Margin
from nearkin.spaces import create_space

QUERY_COUNT = 12


def build_and_check(rows, metric, rng, pivots=None, change_filter=None, **parameters):
    space = create_space(rows[QUERY_COUNT // 2 :], metric, **parameters)
    row_filter, order = build_filter(space, seed=0, thread_count=1, pivots=pivots)
    if change_filter:
        row_filter = change_filter(row_filter)
    queries = space.convert_items(rows[:QUERY_COUNT])
    check_lower_bounds(row_filter, space.take_rows(order.astype(np.int64)), queries, rng)
    return row_filter.kind


@pytest.mark.parametrize("generate", GENERATORS)
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
@pytest.mark.parametrize("width", [2, 16, 17, 150])
def test_vector_bound_never_exceeds_distance(generate, metric, width):
    rng = np.random.default_rng(width)
    assert build_and_check(generate(rng, 150, width), metric, rng) != "brute_force"


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_wide_noise_bound_never_exceeds_distance(metric):
    rng = np.random.default_rng(0)
    assert build_and_check(generate_noise(rng, 300, 901), metric, rng) != "brute_force"


@pytest.mark.parametrize("spread", [1e-9, 0.01, 1])
def test_haversine_bound_never_exceeds_distance(spread):
    rng = np.random.default_rng(1)
    assert (
        build_and_check(generate_coordinates(rng, 200, spread), "haversine", rng) == "vector_tree"
    )


@pytest.mark.parametrize("generate", GENERATORS)
@pytest.mark.parametrize("metric", ["manhattan", "cosine"])
@pytest.mark.parametrize("pivots", [1, 20])
def test_pivot_bound_never_exceeds_distance(generate, metric, pivots):
    rng = np.random.default_rng(pivots)
    assert build_and_check(generate(rng, 120, 4), metric, rng, pivots) == "pivot_table"


def test_function_pivot_bound_never_exceeds_distance():
    rng = np.random.default_rng(2)
    kind = build_and_check(generate_low_rank(rng, 120, 4), math.dist, rng, 3)
    assert kind == "function_pivot_table"


def test_brute_force_yields_every_pair():
    rng = np.random.default_rng(3)
    assert build_and_check(generate_noise(rng, 40, 3), "euclidean", rng) == "brute_force"


def test_check_detects_missing_margin():
    def remove_margin(row_filter):
        margin = Margin(0.0, row_filter.state.margin.scale, 1e-30, 1.0, 0.0, True)
        return type(row_filter)(row_filter.state._replace(margin=margin))

    rng = np.random.default_rng(4)
    with pytest.raises(AssertionError):
        build_and_check(generate_noise(rng, 150, 2), "euclidean", rng, change_filter=remove_margin)
