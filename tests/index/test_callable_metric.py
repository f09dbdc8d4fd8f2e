"""Arbitrary objects under a Python distance function."""

import math
import pickle
from collections import Counter

import numpy as np
import oracle
import pytest
from rapidfuzz import fuzz
from rapidfuzz.distance import JaroWinkler, Levenshtein

import nearkin as nk
from nearkin.search.filters import pivot_table
from nearkin.spaces import callable_metric


def compute_difference(a, b):
    return abs(a - b)


class CallRecorder:
    def __init__(self):
        self.calls = []

    def __call__(self, a, b):
        self.calls.append((a, b))
        return math.dist(a, b)


def generate_points(count, seed=0):
    return list(map(tuple, np.random.default_rng(seed).normal(size=(count, 3)).tolist()))


@pytest.mark.parametrize(
    ("generate_items", "metric"),
    [
        (lambda rng: rng.normal(size=(200, 3)), math.dist),
        (lambda rng: rng.integers(30, size=200).tolist(), compute_difference),
        (lambda rng: (1e9 + rng.normal(size=200)).tolist(), compute_difference),
        (lambda rng: rng.normal(size=(200, 2)).astype("f4"), lambda a, b: np.abs(a - b).sum()),
        (lambda rng: [set(rng.integers(9, size=4)) for _ in range(200)], oracle.compute_jaccard),
        (lambda rng: list("ab" * 40), lambda a, b: a != b),
        (lambda rng: [None] * 40, lambda a, b: 0),
    ],
)
@pytest.mark.parametrize("pivots", [None, "auto"])
def test_function_search_is_exact(generate_items, metric, pivots):
    rng = np.random.default_rng(0)
    items = generate_items(rng)
    oracle.check_queries(
        nk.Index(items[4:], metric, pivots=pivots), items[:8], items[4:], metric, rng
    )
    oracle.check_joins(nk.Index(items[:70], metric, pivots=pivots), items[:70], metric, rng)


def test_function_receives_only_the_users_objects():
    seen = set()
    index = nk.Index([0, 1, 5] * 20, lambda a, b: seen.update((a, b)) or float(a != b), pivots=2)
    index.nearest([5], 30)
    assert seen == {0, 1, 5}


@pytest.mark.parametrize(
    "search",
    [
        lambda index: index.nearest(generate_points(20, seed=1), 5),
        lambda index: index.within(generate_points(20, seed=1), 0.5),
        lambda index: index.nearest(k=3),
        lambda index: index.pairs(0.3),
        lambda index: index.groups(0.3),
    ],
)
def test_function_is_called_at_most_once_per_pair(search):
    recorder = CallRecorder()
    index = nk.Index(generate_points(400), recorder, pivots="auto")
    index.add(generate_points(40, seed=2))
    recorder.calls.clear()
    search(index)
    assert max(Counter(map(frozenset, recorder.calls)).values()) == 1
    assert index.stats.computed == len(recorder.calls) < index.stats.skipped


@pytest.mark.parametrize("ring_size", [1, 8])
def test_initial_candidate_ring_is_exact_and_adds_few_calls(ring_size, monkeypatch):
    rng = np.random.default_rng(0)
    items = list(map(tuple, rng.integers(0, 12, (3000, 4)).tolist()))
    index = nk.Index(items[20:], math.dist, pivots=3)
    calls = []
    monkeypatch.setattr(pivot_table, "RING_CANDIDATES_PER_NEIGHBOR", ring_size)
    for min_ratio in (10**6, 0):
        monkeypatch.setattr(pivot_table, "MIN_ITEMS_PER_RING_CANDIDATE", min_ratio)
        index.nearest(items[:20], 5)
        calls.append(index.stats.computed)
    assert calls[1] <= 1.1 * calls[0]
    oracle.check_queries(index, items[:4], items[20:], math.dist, rng)


def test_single_additions_do_not_reselect_pivots():
    calls = []
    index = nk.Index(
        list(range(500)), lambda a, b: calls.append(1) or compute_difference(a, b), pivots="auto"
    )
    calls.clear()
    for item in range(500, 564):
        index.add([item])
    assert len(calls) < 100 * 64


def test_candidates_are_refined_in_lower_bound_order():
    # On a line a pivot at one end gives every distance exactly, so nothing else need be computed.
    index = nk.Index(list(range(1000)), compute_difference, pivots=[0])
    assert index.nearest([500.2], 3).ids.tolist() == [[500, 501, 499]]
    assert index.stats.computed == 1 + 3


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, b: (a - b) ** 2, r"triangle.*item 0 \(0\).*item 2 \(5\).*item 1 \(1\)"),
        (lambda a, b: math.nan, r"returned nan for item 0 \(0\)"),
        (lambda a, b: a - b, r"returned -1.0 for item 0 \(0\) and item 1 \(1\)"),
        (lambda a, b: max(a - b, 0), r"not symmetric.*item 1 \(1\) to item 0 \(0\)"),
        (lambda a, b: 1, r"item 0 \(0\) at 1 from itself"),
        (lambda a, b: None, r"failed on item 0"),
    ],
)
def test_metric_violation_names_the_items(function, message):
    with pytest.raises(nk.MetricError, match=message):
        nk.Index([0, 1, 5], function, pivots="auto")


def compute_squared_distance(a, b):
    return ((a - b) ** 2).sum()


def test_violation_in_a_search_makes_the_index_refuse_all_later_ones(tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 200))
    index = nk.Index(rows, compute_squared_distance, pivots="auto")
    with pytest.raises(nk.MetricError, match="triangle"):
        index.nearest(rows[:1] + 0.05, 1)
    index.save(tmp_path / "x.nk")
    loaded = nk.Index.load(tmp_path / "x.nk", compute_squared_distance)
    for latched in (index, pickle.loads(pickle.dumps(index)), loaded):
        for search in (
            lambda index: index.nearest(rows[:1] + 100, 1),
            lambda index: index.nearest_within(rows[:1] + 100, 1, 0),
            lambda index: index.within(rows[:1] + 100, 0),
            lambda index: list(index.within_batches(rows[:1] + 100, 0)),
            lambda index: index.pairs(0),
            lambda index: list(index.pair_batches(0)),
            lambda index: index.groups(0),
        ):
            with pytest.raises(nk.MetricError, match="refuses further searches"):
                search(latched)
    scanning = nk.Index.load(tmp_path / "x.nk", compute_squared_distance, pivots=False)
    oracle.check_queries(scanning, rows[:2] + 0.05, rows, compute_squared_distance, rng)


def compute_dtw(a, b):
    costs = [0.0] + [math.inf] * len(b)
    for x in a:
        previous, costs = costs, [math.inf]
        for j, y in enumerate(b):
            costs.append(abs(x - y) + min(previous[j], previous[j + 1], costs[j]))
    return costs[-1]


def generate_words(rng):
    return ["".join(rng.choice(list("abc"), rng.integers(1, 8))) for _ in range(80)]


def generate_vectors(rng):
    return list(rng.integers(1, 5, size=(80, 3)) / 3)


def generate_series(rng):
    return [rng.integers(5, size=rng.integers(1, 5)).tolist() for _ in range(80)]


NON_METRICS = {
    "ratio": (generate_words, lambda a, b: 1 - fuzz.ratio(a, b) / 100),
    "normalized edit distance": (generate_words, Levenshtein.normalized_distance),
    "Jaro-Winkler": (generate_words, JaroWinkler.distance),
    "DTW": (generate_series, compute_dtw),
    "cosine": (generate_vectors, lambda a, b: 1 - a @ b / math.hypot(*a) / math.hypot(*b)),
    "negative": (generate_vectors, lambda a, b: -(a @ b)),
    "asymmetric": (generate_words, lambda a, b: len(set(a) - set(b)) + len(b) / 8),
    "infinite": (generate_words, lambda a, b: math.inf if len(a) != len(b) else float(a != b)),
}


@pytest.mark.parametrize("name", NON_METRICS)
def test_default_scan_is_exact_for_a_non_metric(name):
    rng = np.random.default_rng(0)
    generate_items, function = NON_METRICS[name]
    items = generate_items(rng)
    index = nk.Index(items[:70], function)
    index.add(items[70:])
    index.remove([0])
    oracle.check_queries(index, items[:6], items[1:], function, rng)
    oracle.check_joins(index, items[1:], function, rng)


def test_scan_calls_the_function_only_in_searches():
    recorder = CallRecorder()
    index = pickle.loads(pickle.dumps(nk.Index(generate_points(100), recorder)))
    assert recorder.calls == []
    assert index.nearest(generate_points(3, seed=1), 2).stats == (300, 0)


@pytest.mark.parametrize(("pivots", "expected_count"), [(None, 1), ("auto", 0)])
def test_slow_scan_mentions_pivots_once(pivots, expected_count, monkeypatch, caplog):
    index = nk.Index(list(range(200)), compute_difference, pivots=pivots)
    monkeypatch.setattr(callable_metric, "SLOW_SCAN_SECONDS", 0.0)
    for query in range(3):
        index.nearest([query], 1)
    assert caplog.text.count('pivots="auto"') == expected_count


@pytest.mark.parametrize("pivots", ["auto", 3, [0, 7]])
def test_load_can_add_pivots(pivots, tmp_path):
    items, rng = generate_points(300), np.random.default_rng(0)
    nk.Index(items, math.dist).save(tmp_path / "x.nk")
    assert nk.Index.load(tmp_path / "x.nk", math.dist).nearest(items[:1], 1).stats.skipped == 0
    index = nk.Index.load(tmp_path / "x.nk", math.dist, pivots=pivots)
    assert index.nearest(items[:1], 1).stats.skipped > 200
    oracle.check_queries(index, items[:3], items, math.dist, rng)
    with pytest.raises(nk.MetricError, match="triangle"):
        nk.Index.load(tmp_path / "x.nk", lambda a, b: math.dist(a, b) ** 2, pivots=pivots)


@pytest.mark.parametrize("pivots", ["auto", [0, 7]])
def test_pivot_table_is_stored(pivots, tmp_path):
    index = nk.Index(generate_points(300), CallRecorder(), pivots=pivots)
    index.save(tmp_path / "x.nk")
    recorder = CallRecorder()
    nk.Index.load(tmp_path / "x.nk", recorder)
    assert len(recorder.calls) <= 32
    index.preprocessor.metric.calls.clear()
    assert pickle.loads(pickle.dumps(index)).preprocessor.metric.calls == []


def test_load_with_another_function_rebuilds_the_pivot_table(tmp_path):
    items, rng = generate_points(300), np.random.default_rng(0)
    nk.Index(items, math.dist, pivots=4).save(tmp_path / "x.nk")
    index = nk.Index.load(tmp_path / "x.nk", oracle.compute_manhattan)
    oracle.check_queries(index, items[:3], items, oracle.compute_manhattan, rng)


class Searcher:
    """Holds an index whose function is its own method, so that its pickle is cyclic."""

    def __init__(self):
        self.scale = 2
        self.index = nk.Index(list(range(100)), self.compute_distance, pivots=2)

    def compute_distance(self, a, b):
        return self.scale * abs(a - b)


def test_index_unpickles_inside_the_owner_of_its_function():
    searcher = pickle.loads(pickle.dumps(Searcher()))
    assert searcher.index.nearest([10.5], 1).distances.tolist() == [[1]]


@pytest.mark.parametrize("pivots", [None, "auto"])
def test_function_error_names_both_items_and_keeps_the_index_usable(pivots):
    index = nk.Index(list(range(100)), compute_difference, pivots=pivots)
    with pytest.raises(nk.MetricError, match=r"query 1 \('x'\) and item \d+") as caught:
        index.nearest([3, "x"], 1)
    assert isinstance(caught.value.__cause__, TypeError)
    with pytest.raises(nk.MetricError, match=r"item 101 \('y'\)"):
        index.add([7, "y"])
    assert len(index) == 100
    assert index.nearest([3], 1).ids.tolist() == [[3]]


def test_bare_string_query_is_refused():
    with pytest.raises(nk.InputTypeError, match="put it in a list"):
        nk.Index(["cat", "cart"], oracle.compute_levenshtein).nearest("cat")
