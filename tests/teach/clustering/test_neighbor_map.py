import numpy as np
import pytest

import nearkin as nk
from nearkin.teach.clustering import neighbor_map
from nearkin.teach.clustering.neighbor_map import MIN_ROW_COUNT, compute_neighbor_map

LABELS = np.repeat(np.arange(20), 15)


def create_clusters(seed=0):
    """Return 20 equidistant clusters, which no two linear axes separate."""
    return np.eye(20)[LABELS] + np.random.default_rng(seed).normal(0, 0.08, (len(LABELS), 20))


def compute_purity(coordinates):
    ids = nk.Index(coordinates.astype(np.float64)).nearest(k=5).ids
    return (LABELS[ids] == LABELS[:, None]).mean()


@pytest.fixture(scope="module")
def first_map():
    vectors = create_clusters()
    return compute_neighbor_map(vectors, vectors[:, :2])


def test_map_separates_clusters_that_linear_axes_mix(first_map):
    assert compute_purity(create_clusters()[:, :2]) < 0.3
    assert compute_purity(first_map.coordinates) > 0.98


def test_map_is_reused_while_neighborhoods_hold(first_map):
    vectors = create_clusters() * 3
    assert compute_neighbor_map(vectors, vectors[:, :2], first_map) is first_map


def test_updated_map_keeps_clusters_in_place(first_map):
    vectors = create_clusters(seed=1)
    updated = compute_neighbor_map(vectors, -vectors[:, 2:4], first_map)
    shifts = np.linalg.norm(updated.coordinates - first_map.coordinates, axis=1)
    assert updated is not first_map and compute_purity(updated.coordinates) > 0.98
    assert np.median(shifts) < 0.05 * np.ptp(first_map.coordinates)


def test_rows_outside_sample_are_interpolated_into_their_cluster(monkeypatch):
    monkeypatch.setattr(neighbor_map, "MAX_SAMPLE_SIZE", 180)
    vectors = create_clusters()
    assert compute_purity(compute_neighbor_map(vectors, vectors[:, :2]).coordinates) > 0.95


@pytest.mark.parametrize("scale", [0.0, 1e120])
def test_degenerate_rows_give_finite_coordinates(scale):
    vectors = scale * np.repeat(np.eye(3), MIN_ROW_COUNT // 3, axis=0)
    assert np.isfinite(compute_neighbor_map(vectors, vectors[:, :2]).coordinates).all()
