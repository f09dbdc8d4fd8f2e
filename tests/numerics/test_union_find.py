"""Union-find, compared with SciPy's connected components."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from nearkin.numerics.union_find import UnionFind


@pytest.mark.parametrize("edge_count", [0, 100, 400, 3000])
def test_labels_match_scipy(edge_count):
    left, right = np.random.default_rng(edge_count).integers(500, size=(2, edge_count))
    components = UnionFind(500)
    for batch in np.array_split(np.arange(edge_count), 3):
        components.union_pairs(left[batch], right[batch])
    graph = sparse.coo_array((np.ones(edge_count), (left, right)), shape=(500, 500))
    assert np.array_equal(components.compute_labels(), connected_components(graph)[1])
