import numpy as np
import pytest

from nearkin.pivots import select_index_pivots
from nearkin.spaces import create_space


@pytest.mark.parametrize("n", [0, 1, 2, 8, 9, 17, 300])
@pytest.mark.parametrize("scale", [0, 1])
@pytest.mark.parametrize("count", [None, 0, 1, 16])
def test_pivots_are_distinct_rows_of_any_set(n, scale, count):
    space = create_space(np.random.default_rng(0).normal(size=(n, 3)) * scale, "manhattan")
    rows = select_index_pivots(space, 0, 1, count)
    assert rows.dtype == np.int64
    assert len(set(rows) & set(range(n))) == len(rows)
    assert len(rows) >= min(n, 1) if count is None else len(rows) == min(n, count)


@pytest.mark.parametrize(("n", "width"), [(10, 2), (200, 12), (1500, 2), (1500, 12)])
@pytest.mark.parametrize("count", [None, 1, 20])
def test_selection_costs_no_more_calls_than_the_table(n, width, count):
    calls = []

    def compute_manhattan(a, b):
        calls.append(1)
        return abs(a - b).sum()

    space = create_space(np.random.default_rng(0).normal(size=(n, width)), compute_manhattan)
    calls.clear()
    rows = select_index_pivots(space, 0, 1, count)
    assert len(calls) <= len(rows) * n


def test_higher_dimension_selects_more_pivots():
    rng = np.random.default_rng(0)
    low_dimensional, high_dimensional = (
        create_space(rng.normal(size=(4000, d)), "euclidean") for d in (2, 10)
    )
    assert 2 * len(select_index_pivots(low_dimensional, 0, 1)) < len(
        select_index_pivots(high_dimensional, 0, 1)
    )
