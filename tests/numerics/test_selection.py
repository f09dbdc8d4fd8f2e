"""Selection and sorting of (key, id) pairs, compared with `sorted`."""

import numpy as np
import pytest

from nearkin.numerics.selection import NO_ID, TopKBuffer, create_key_heaps, push_keys, sort_ranges

KEY_GENERATORS = [
    lambda rng, count: rng.normal(size=count),
    lambda rng, count: rng.integers(3, size=count).astype(float),
    lambda rng, count: np.arange(count, dtype=float),
    lambda rng, count: -np.arange(count, dtype=float),
    lambda rng, count: rng.choice([-np.inf, 0.0, 5e-324, np.inf], count),
]


@pytest.mark.parametrize("generate_keys", KEY_GENERATORS)
def test_sort_ranges_sorts_only_its_ranges(generate_keys):
    rng = np.random.default_rng(0)
    counts = np.array([*range(70), 5000, 31, 2])
    starts = (counts + 1).cumsum() - counts  # One unused entry precedes each range.
    size = starts[-1] + counts[-1]
    keys, ids = generate_keys(rng, size), rng.permutation(size)
    expected = list(zip(keys, ids, strict=True))
    for start, stop in zip(starts, starts + counts, strict=True):
        expected[start:stop] = sorted(expected[start:stop])
    sort_ranges(keys, ids, starts, counts)
    assert list(zip(keys, ids, strict=True)) == expected


@pytest.mark.parametrize("generate_keys", KEY_GENERATORS)
@pytest.mark.parametrize("k", [1, 5, 16, 17, 100])
def test_top_k_buffer_keeps_least_pairs(generate_keys, k):
    rng = np.random.default_rng(k)
    radii = np.array([np.inf, 0.0, np.inf, -2.5])
    queries = rng.choice(4, 2000, p=[0.6, 0.3, 0.01, 0.09])
    keys, ids = generate_keys(rng, 2000), rng.permutation(2000)
    buffer = TopKBuffer.from_thresholds(radii.copy(), k)
    for batch in np.split(np.arange(2000), [1, 40, 41, 900]):
        buffer.push_candidates(queries[batch], ids[batch], keys[batch])
    for query, radius in enumerate(radii):
        is_eligible = (queries == query) & (keys <= radius)
        expected = sorted(zip(keys[is_eligible], ids[is_eligible], strict=True))[:k]
        slots = query * buffer.capacity + np.arange(buffer.counts[query])
        assert sorted(zip(buffer.keys[slots], buffer.ids[slots], strict=True)) == expected
        threshold = expected[-1] if len(expected) == k else (radius, NO_ID)
        assert (buffer.thresholds[query], buffer.threshold_ids[query]) == threshold


@pytest.mark.parametrize("generate_keys", KEY_GENERATORS)
@pytest.mark.parametrize("k", [1, 2, 7, 100])
def test_key_heaps_keep_least_keys(generate_keys, k):
    rng = np.random.default_rng(k)
    queries = rng.choice(3, 1000, p=[0.7, 0.25, 0.05]).astype(np.int32)
    keys, heaps = generate_keys(rng, 1000).astype(np.float32), create_key_heaps(3, k)
    push_keys(heaps, queries, keys)
    for query, heap in enumerate(heaps):
        expected = sorted([*keys[queries == query], *[np.inf] * k])[:k]
        assert (sorted(heap), heap[0]) == (expected, expected[-1])
