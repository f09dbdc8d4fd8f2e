"""Search under edit distance, through the q-gram tree and the partition tables."""

import numpy as np
import oracle
import pytest
from search.filters import discrete_checks
from spaces.generators import ALPHABETS, apply_edits, generate_string, generate_string_clusters

import nearkin as nk
from nearkin.search.filters import deletion_join, qgram
from nearkin.search.filters.qgram_sketch import compute_lower_bounds, compute_sketches, fit_sketcher
from nearkin.spaces.strings import StringSpace

METRIC = "levenshtein"

with_each_alphabet = pytest.mark.parametrize("alphabet", ALPHABETS.values(), ids=ALPHABETS)


@pytest.fixture(params=["partition", "tree"])
def small_radius_method(request, monkeypatch):
    if request.param == "tree":
        monkeypatch.setattr(qgram, "ROWS_PER_AMORTIZED_QUERY", 0)


@with_each_alphabet
@pytest.mark.parametrize("shape", [(1200, 0, 8), (90, 20, 70), (20, 0, 9)], ids=str)
def test_search_is_exact(alphabet, shape):
    rng = np.random.default_rng(shape)
    items = generate_string_clusters(rng, alphabet, *shape)
    queries = [items[0], apply_edits(rng, alphabet, items[1], 2), "", "zЖ🐍" + items[2], "a" * 80]
    oracle.check_queries(nk.Index(items, METRIC), queries, items, METRIC, rng)


@with_each_alphabet
@pytest.mark.usefixtures("small_radius_method")
def test_self_joins_are_exact(alphabet):
    rng = np.random.default_rng(1)
    items = generate_string_clusters(rng, alphabet, 130, 0, 7)
    oracle.check_joins(nk.Index(items, METRIC), items, METRIC, rng)


@with_each_alphabet
@pytest.mark.parametrize("max_length", [9, 90])
def test_small_radii_agree_with_an_unbounded_search_after_updates(alphabet, max_length):
    items = generate_string_clusters(np.random.default_rng(2), alphabet, 400, 0, max_length)
    index = nk.Index(items[:350], METRIC)
    index.add(items[350:])
    index.remove(range(0, 400, 9))
    remaining = [items[item_id] for item_id in index.ids]
    distances = index.within(remaining, np.inf).to_sparse().toarray()[:, index.ids]
    for radius in (0, 1, 2.5, 3):
        expected = oracle.find_pairs(distances, index.ids, radius)
        assert oracle.to_tuples(index.pairs(radius)) == expected


@pytest.mark.parametrize("alphabet", [*ALPHABETS.values(), "ACGT"], ids=[*ALPHABETS, "dna"])
@pytest.mark.parametrize("lengths", [(0, 9), (30, 70)], ids=str)
@pytest.mark.usefixtures("small_radius_method")
def test_bound_never_exceeds_the_distance(alphabet, lengths):
    rng = np.random.default_rng(3)
    items = generate_string_clusters(rng, alphabet, 1100, *lengths)
    queries = [apply_edits(rng, alphabet + "Ж", item, 1) for item in items[:30]]
    discrete_checks.check_bounds(items, queries, METRIC)
    discrete_checks.check_bounds(items, items[:30], METRIC)


def test_small_alphabet_gets_longer_grams_with_valid_bounds():
    rng = np.random.default_rng(2)
    items = generate_string_clusters(rng, "ACGT", 300, 30, 31)
    space = StringSpace.from_items(items)
    sketcher = fit_sketcher(space.strings, 0)
    assert sketcher.gram_length > 1
    left, right = np.divmod(np.arange(300 * 300), 300)
    sketches = compute_sketches(sketcher, space.strings)
    bounds = compute_lower_bounds(sketches[left], sketches[right], sketcher.gram_length)
    assert (bounds <= space.compute_pair_distances(left, space, right)).all()
    index = nk.Index(items, METRIC)
    queries = [apply_edits(rng, "ACGTN", item, count) for count, item in enumerate(items[:6])]
    oracle.check_queries(index, [*queries, "", items[0][9:]], items, METRIC, rng)
    index.within(queries, 3)
    assert index.stats.computed < 0.05 * index.stats.skipped


@with_each_alphabet
@pytest.mark.usefixtures("small_radius_method")
def test_single_query_has_the_results_of_a_batch(alphabet):
    rng = np.random.default_rng(4)
    items = generate_string_clusters(rng, alphabet, 1500, 0, 7)
    items += generate_string_clusters(rng, alphabet, 60, 30, 80)
    index = nk.Index(items[:1400], METRIC)
    queries = [*items[::150], "", items[-1], "Ж" + items[3]]
    discrete_checks.check_single_queries(index, queries, lambda query: [queries[query]])
    index.add(items[1400:-3])
    index.add(items[-3:])
    index.remove(range(0, 1500, 7))
    discrete_checks.check_single_queries(index, queries, lambda query: [queries[query]])


def test_damaged_state_is_refused_or_safe():
    items = generate_string_clusters(np.random.default_rng(5), ALPHABETS["english"], 1100, 0, 9)
    discrete_checks.check_damaged_states(items, items[:3], METRIC)


def test_pivot_table_is_exact():
    rng = np.random.default_rng(3)
    items = generate_string_clusters(rng, ALPHABETS["english"], 150, 0, 12)
    oracle.check_queries(nk.Index(items, METRIC, pivots=6), items[:6], items, METRIC, rng)


def test_long_strings_among_short_ones_are_exact():
    base = generate_string(np.random.default_rng(5), "abcdeж", 20_000)
    items = [base[:n] for n in (*range(70), *range(600, 640), 9000, 20_000)]
    queries = [base[:5], base[:620], base[:19_990]]
    distances = np.abs(np.subtract.outer([*map(len, queries)], [*map(len, items)]))
    index = nk.Index(items, METRIC)
    for radius in (2, 10, np.inf):
        expected = oracle.find_within(distances, index.ids, radius)
        assert oracle.to_tuples(index.within(queries, radius)) == expected
    for k in (3, 100):
        expected = oracle.find_nearest(distances, index.ids, k)[1]
        assert index.nearest(queries, k).ids.tolist() == expected
        assert [index.nearest([query], k).ids[0].tolist() for query in queries] == expected


@pytest.mark.parametrize("threads", [1, 3])
def test_batch_size_and_threads_change_no_result(threads):
    index = nk.Index([f"{number:05}" for number in range(100_000)], METRIC, threads=threads)
    numbers = np.random.default_rng(6).integers(100_000, size=120)
    queries = [f"{number:05}" for number in numbers]
    powers = 10 ** np.arange(5)[:, None]
    neighbors = [np.unique(n + (np.arange(10) - n // powers % 10) * powers) for n in numbers]
    expected = [[n, *ids[ids != n][:6]] for n, ids in zip(numbers, neighbors, strict=True)]
    for size in (1, 33, 120):
        parts = [index.nearest(queries[start : start + size], 7) for start in range(0, 120, size)]
        assert np.concatenate([part.ids for part in parts]).tolist() == expected
    assert len(index.within(queries, 1).ids) == 120 * 46
    # No string is more than five edits away, so this search takes several batches of candidates.
    assert len(index.within(queries[:12], 5).ids) == 12 * 100_000
    assert index.nearest(queries[:2], 300).ids[:, :7].tolist() == expected[:2]


def test_self_join_resumes_after_each_full_batch():
    """The pairs fill many batches of probes and candidates, within a length and between two."""
    items = [f"{number:03}" for number in range(1000)] + [f"{n:04}" for n in range(3000)]
    items += [chr(0x4E00 + offset) for offset in range(300)]
    index, space = nk.Index(items, METRIC), StringSpace.from_items(items)
    left, right = np.triu_indices(len(items), 1)
    distances = space.compute_pair_distances(left, space, right)
    for radius in (1, 2):
        actual, pairs = index.pairs(radius), np.flatnonzero(distances <= radius)
        assert len(pairs) > 2 * deletion_join.BATCH_CANDIDATES
        pairs = pairs[np.lexsort((distances[pairs], left[pairs]))]
        assert np.array_equal(actual, (left[pairs], right[pairs], distances[pairs]))


def test_strings_with_a_common_prefix_are_searched_without_a_partition_table():
    items = [f"https://example.com/{number:04}" for number in range(3000)]
    index = nk.Index(items, METRIC)
    hits = index.within(items[:50], 1)
    assert np.bincount(hits.query).tolist() == [1 + 2 + 3 * 9] * 50
    assert index.stats.computed < 0.1 * index.stats.skipped


def test_distinct_numbers_have_no_pairs_at_radius_zero():
    index = nk.Index([str(number) for number in range(200_000)], METRIC)
    assert len(index.pairs(0).left) == 0
    assert index.stats.computed < 100 * len(index)


def test_duplicates_are_refined_once():
    index = nk.Index(["same", "other"] * 25_000, METRIC)
    assert index.groups(1).tolist() == [0, 1] * 25_000
    assert index.nearest(["sane"], 3).ids.tolist() == [[0, 2, 4]]
    assert index.stats.computed <= 2
