"""Distance matrices by matrix product."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from vector_data import GENERATORS, generate_mixed_scales, generate_noise

from nearkin.numerics.pairwise import compute_euclidean_matrix, compute_squared_distances


@pytest.mark.parametrize("generate", [g for g in GENERATORS if g is not generate_mixed_scales])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e9), (2.0**-600, 0)])
def test_euclidean_matrix_does_not_cancel(generate, scale, offset):
    rows = generate(np.random.default_rng(0), 120, 7) + offset
    distances = compute_euclidean_matrix(rows[:70] * scale, rows[30:] * scale)
    np.testing.assert_allclose(distances / scale, cdist(rows[:70], rows[30:]), rtol=1e-10)


@pytest.mark.parametrize("width", [1, 1024, 1025, 5000])
def test_byte_matrix_is_exact_at_extremes(width):
    rows = np.random.default_rng(0).choice(np.uint8([0, 0, 0, 1, 255]), size=(20, width))
    rows[:2] = [[0], [255]]
    assert (compute_euclidean_matrix(rows, rows) == cdist(rows, rows)).all()


def test_squared_distances_are_not_negative():
    rows = generate_noise(np.random.default_rng(0), 50, 9)
    squared = compute_squared_distances(rows, rows)
    assert squared.min() == 0
    np.testing.assert_allclose(squared, cdist(rows, rows) ** 2, atol=1e-12)
