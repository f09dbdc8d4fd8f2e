import numpy as np
import pytest

from nearkin.features.embedding import Embedding
from nearkin.teach.clustering.column_shares import MAX_PERMUTED_COLUMNS, compute_column_shares


@pytest.mark.parametrize("column_count", [3, MAX_PERMUTED_COLUMNS + 1])
def test_shares_of_linear_distance_are_weighted_variances(column_count):
    features = np.random.default_rng(0).normal(size=(2000, column_count))
    features[:, 0] *= 2
    weights = np.zeros(column_count)
    weights[:2] = 1
    spans = {column: slice(column, column + 1) for column in range(column_count)}
    shares = compute_column_shares(features, Embedding.from_matrix(np.diag(weights)), spans)
    assert [shares[column] for column in range(3)] == pytest.approx([0.8, 0.2, 0], abs=0.03)
