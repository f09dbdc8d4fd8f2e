import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import pdist, squareform

import nearkin as nk
from nearkin.teach.clustering.lego import LEARNING_RATE, apply_lego_update


@pytest.mark.parametrize("target", [0.05, 1.0, 20.0])
def test_update_minimizes_its_objective(target):
    random = np.random.default_rng(0)
    factor, z = np.eye(3) + 0.2 * random.normal(size=(3, 3)), random.normal(size=3)
    inverse = np.linalg.inv(factor.T @ factor)

    def compute_objective(entries):
        new = entries.reshape(3, 3).T @ entries.reshape(3, 3)
        divergence = np.trace(new @ inverse) - np.linalg.slogdet(new @ inverse)[1] - 3
        return divergence + LEARNING_RATE * (z @ new @ z - target) ** 2 / 2

    best = minimize(compute_objective, factor.ravel(), jac="3-point", tol=1e-10).x.reshape(3, 3)
    updated = apply_lego_update(factor, z, target)
    np.testing.assert_allclose(updated.T @ updated, best.T @ best, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("gap", [0, 1e-200, 1e-160, 1e-100, 1e-12, 3e-5])
def test_update_is_negligible_for_nearly_equal_rows(gap):
    stepped = apply_lego_update(np.eye(2), np.array([gap, 0.0]), 1.0)
    np.testing.assert_allclose(stepped, np.eye(2), atol=1e-8)


@pytest.mark.parametrize("method", ["lego", "guided"])
def test_map_equals_classical_mds_of_the_distance_matrix(method):
    rows = np.random.default_rng(1).normal(size=(50, 5)) * [5, 3, 2, 1, 1]
    rows[40:] = rows[0]
    lesson = nk.Lesson(rows, 3, method=method)
    lesson.answer(0, 1, "same")
    lesson.answer(2, 3, "different")
    centring = np.eye(50) - 1 / 50
    squared = squareform(pdist(lesson.distance().embed(rows))) ** 2
    values, vectors = np.linalg.eigh(-centring @ squared @ centring / 2)
    expected = (vectors * np.sqrt(values.clip(0)))[:, :-4:-1]
    coordinates = lesson.map((0, 1, 2))
    np.testing.assert_allclose(
        coordinates * np.sign((coordinates * expected).sum(axis=0)), expected, atol=1e-8
    )
    np.testing.assert_allclose(lesson.projection.shares, values[:-4:-1] / values.sum())


def test_must_link_shrinks_and_cannot_link_grows_a_distance():
    rows = np.random.default_rng(2).normal(size=(60, 4))
    lesson = nk.Lesson(rows, 3, method="lego")
    a, b = lesson.question()
    assert lesson.labels[a] != lesson.labels[b]
    assert np.linalg.norm(rows[a] - rows[b]) < np.median(pdist(rows))
    start = lesson.distance()
    lesson.answer(a, b, "different")
    assert lesson.distance()(rows[a], rows[b]) > start(rows[a], rows[b])
    lesson.undo()
    lesson.answer(0, 1, "same")
    assert lesson.distance()(rows[0], rows[1]) < start(rows[0], rows[1])
