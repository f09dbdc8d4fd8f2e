"""Connected components of the radius graph."""

import math

import numpy as np
import oracle
import pytest
from scipy.spatial.distance import cdist

import nearkin as nk
from nearkin.search import connected_components, executor


@pytest.mark.parametrize("seed", range(18))
def test_components_do_not_depend_on_tuning(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(connected_components, "DENSE_HIT_COUNT", int(rng.integers(1, 6)))
    monkeypatch.setattr(connected_components, "SMALL_COMPONENT_SIZE", int(rng.choice([1, 8, 40])))
    monkeypatch.setattr(connected_components, "MAX_EDGES_PER_ITEM", float(rng.choice([0, 0.05, 8])))
    monkeypatch.setattr(executor, "MAX_BATCH_RESULTS", 500)
    centers = rng.uniform(0, 40, (25, 2))
    rows = (centers[rng.integers(25, size=700)] + rng.normal(size=(700, 2))).round(seed % 2)
    index = nk.Index(rows[:600], math.dist, pivots=3) if seed % 9 == 5 else nk.Index(rows[:600])
    index.add(rows[600:])
    index.remove(rng.choice(700, 50 * (seed % 3), replace=False))
    distances = cdist(rows[index.ids], rows[index.ids])
    for radius in (0.55, 1.05, 2.05, 4.05):
        assert index.groups(radius).tolist() == oracle.find_components(distances, radius)


@pytest.mark.parametrize("cluster_count", [1, 5])
def test_dense_clusters_need_few_distances(cluster_count):
    labels = np.arange(30_000) % cluster_count
    index = nk.Index(np.random.default_rng(0).normal(size=(30_000, 3)) + 100 * labels[:, None])
    assert np.array_equal(index.groups(3), labels)
    assert index.stats.computed < 100 * len(index)
