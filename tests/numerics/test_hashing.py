"""Row hashes."""

import numpy as np
import pytest

from nearkin.numerics.hashing import hash_rows, mix_bits


def test_mix_bits_matches_splitmix64():
    # The first output of SplitMix64 from the state 0.
    assert mix_bits(np.array([0x9E3779B97F4A7C15], np.uint64))[0] == 0xE220A8397B1DCDAF


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 3, 8])
def test_hashes_are_equal_only_for_equal_rows(dtype, width):
    rows = np.random.default_rng(0).integers(4, size=(20_000, width)).astype(dtype)
    hashes = hash_rows(rows)
    distinct_count = len(np.unique(rows, axis=0))
    assert len(np.unique(hashes)) == distinct_count
    assert (
        len(np.unique(np.column_stack([rows.astype(np.uint64), hashes]), axis=0)) == distinct_count
    )


def test_hash_by_value_ignores_dtype_and_sign_of_zero():
    rows = np.array([[0.0, 1.5], [-0.0, 1.5]])
    hashes = [hash_rows(rows.astype(dtype), by_value=True) for dtype in (np.float32, np.float64)]
    assert len(np.unique(hashes)) == 1
