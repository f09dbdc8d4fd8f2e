"""Exact values of the dense distance functions, where rounding could show."""

import math

import numpy as np
import oracle
import pytest
from vector_data import GENERATORS, generate_noise

import nearkin as nk
from nearkin.spaces.inner_product import InnerProductSpace
from nearkin.spaces.mahalanobis import MahalanobisSpace
from nearkin.spaces.minkowski import MinkowskiSpace


def compute_all_distances(space):
    rows, other_rows = np.indices((len(space), len(space))).reshape(2, -1)
    return space.compute_pair_distances(rows, space, other_rows).reshape(len(space), -1)


@pytest.mark.parametrize("width", [6, 200])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e140])
def test_cosine_of_disjoint_rows_is_one_in_id_order(width, scale):
    rows = generate_noise(np.random.default_rng(0), 100, width) * scale
    rows[0, width // 2 :] = rows[1:, : width // 2] = 0
    distances, ids = nk.Index(rows[1:], "cosine").nearest(rows[:1], 20)
    assert (distances.tolist(), ids.tolist()) == ([[1.0] * 20], [list(range(20))])


def test_cosine_of_orthogonal_integer_rows_is_one():
    rows = np.random.default_rng(0).integers(-4, 5, (300, 3))
    rows = rows[rows.any(axis=1)]
    query, ids, distances = nk.Index(rows, "cosine").within(rows, 2)
    assert np.array_equal(distances == 1, np.vecdot(rows[query], rows[ids]) == 0)


@pytest.mark.parametrize("width", [1, 3, 40, 3000])
@pytest.mark.parametrize("factor", [3, 0.1, 1e-170, 7e100])
def test_cosine_of_parallel_rows_is_zero(width, factor):
    rows = generate_noise(np.random.default_rng(width), 100, width)
    query, ids, _ = nk.Index(rows, "cosine").within(rows * factor, 0)
    assert np.count_nonzero(query == ids) == len(rows)


def test_cosine_resolves_small_angles():
    distances, ids = nk.Index([[1, 2e-12], [1, 1e-12]], "cosine").nearest([[1, 0]], 2)
    assert ids.tolist() == [[1, 0]]
    np.testing.assert_allclose(distances, [[0.5e-24, 2e-24]], rtol=1e-12)


@pytest.mark.parametrize("generate", GENERATORS)
@pytest.mark.parametrize("p", [1.2, 3, 16, 17, 300.5])
def test_minkowski_matches_oracle(generate, p):
    for width in (3, 37):
        rows = generate(np.random.default_rng(0), 15, width)
        expected = [[oracle.compute_minkowski(a, b, p) for b in rows] for a in rows]
        distances = compute_all_distances(MinkowskiSpace.from_items(rows, p=p))
        np.testing.assert_allclose(distances, expected, rtol=1e-12)


def test_minkowski_ties_of_integer_rows_are_exact():
    space = MinkowskiSpace.from_items([[0, 0, 0], [3, 4, 5], [0, 6, 0]], p=3)
    distances = compute_all_distances(space)
    assert distances[0, 1] == distances[0, 2]


@pytest.mark.parametrize("p", [None, 0.5, -1, math.nan, "3", True])
def test_invalid_minkowski_p_is_refused(p):
    with pytest.raises(nk.MetricError, match="at least 1"):
        MinkowskiSpace.from_items([[1.0]], p=p)


@pytest.mark.parametrize("width", [3, 37])
def test_inner_product_of_integer_rows_is_exact(width):
    rows = np.random.default_rng(0).integers(-3, 4, (30, width))
    distances = compute_all_distances(InnerProductSpace.from_items(rows))
    assert np.array_equal(distances, -(rows @ rows.T))
    assert not np.signbit(distances[distances == 0]).any()


@pytest.mark.parametrize("width", [3, 37])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1.7e15), (2.0**-700, 0)])
def test_mahalanobis_of_integer_rows_is_exact(width, scale, offset):
    rng = np.random.default_rng(0)
    factor, rows = rng.integers(-2, 3, (width, width)), rng.integers(10, size=(30, width))
    matrix, differences = factor @ factor.T, rows[:, None] - rows
    expected = np.sqrt(np.vecdot(differences @ matrix, differences)) * scale
    space = MahalanobisSpace.from_items(rows * scale + offset, matrix=matrix)
    np.testing.assert_allclose(compute_all_distances(space), expected, rtol=1e-11 * (scale < 1))


def test_mahalanobis_refuses_row_that_would_overflow():
    with pytest.raises(nk.InputError, match=r"item row 1, column 0: 1e\+100 is too large"):
        MahalanobisSpace.from_items([[0, 0], [1e100, 0]], matrix=np.diag([1e200, 1]))
