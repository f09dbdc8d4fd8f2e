"""`scatter_rows` equals NumPy's indexed assignment, with either kind of store."""

import numpy as np
import pytest

from nearkin.numerics import scatter


@pytest.mark.parametrize("min_streamed_bytes", [0, 2**40])
@pytest.mark.parametrize("row_size", [1, 256, 257, 300, 1536])
@pytest.mark.parametrize("misalignment", [0, 5])
def test_scatter_matches_indexed_assignment(
    row_size, misalignment, min_streamed_bytes, monkeypatch
):
    monkeypatch.setattr(scatter, "MIN_STREAMED_ARRAY_BYTES", min_streamed_bytes)
    rng = np.random.default_rng(0)
    rows, positions = (
        rng.integers(256, size=(30, row_size), dtype=np.uint8),
        rng.permutation(50)[:30],
    )
    actual = np.zeros(50 * row_size + misalignment, np.uint8)[misalignment:].reshape(50, row_size)
    expected = actual.copy()
    expected[positions] = rows
    scatter.scatter_rows(actual, positions, rows)
    np.testing.assert_array_equal(actual, expected)
