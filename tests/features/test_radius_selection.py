"""The radius that is suggested for duplicates."""

import numpy as np
import pytest

from nearkin import Index
from nearkin.features.radius_selection import NEIGHBOR_COUNT, suggest_radius


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
@pytest.mark.parametrize("duplicate_count", [10, 400])
def test_suggested_radius_finds_the_planted_pairs(scale, duplicate_count):
    rng = np.random.default_rng(0)
    originals = rng.normal(size=(400, 40))
    copies = originals[:duplicate_count] + 0.3 * rng.normal(size=(duplicate_count, 40))
    index = Index(np.vstack([originals, copies]) * scale)
    suggestion = suggest_radius(index.nearest(k=NEIGHBOR_COUNT).distances)
    left, right, _ = index.pairs(suggestion.radius)
    assert (right - left).tolist() == [400] * duplicate_count


def test_evenly_spaced_neighbors_give_no_suggestion():
    assert suggest_radius(np.linspace(1, 1.2, NEIGHBOR_COUNT)[None]) is None
    assert suggest_radius(np.array([[3.0, 4, 4, 5]])) is None


def test_exact_duplicates_give_radius_zero():
    assert suggest_radius(np.array([[0.0, 5, 5], [0, 5, 6], [5, 5, 6]])).radius == 0
