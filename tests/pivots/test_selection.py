import signal
import threading
import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import nearkin as nk
from nearkin.pivots import METHODS, distance_matrix, objective

ROWS = np.random.default_rng(1).normal(size=(90, 4))
MATRIX = cdist(ROWS, ROWS)


def assert_pivots_equal(pivots, expected):
    ids, values = expected
    assert pivots.ids.tolist() == list(ids)
    np.testing.assert_allclose(pivots.objective, values, rtol=1e-9)


@pytest.mark.parametrize("n", [13, 64, 151])
def test_methods_match_oracle(oracle, make_rows, n):
    rows = make_rows(n)
    expected = oracle(cdist(rows, rows), 7)
    for method in METHODS:
        assert_pivots_equal(nk.select_pivots(rows, 7, method=method), expected)


@pytest.mark.parametrize("n", range(1, 20))
def test_count_equal_to_item_count(oracle, n):
    for method in METHODS:
        assert_pivots_equal(nk.select_pivots(ROWS[:n], n, method=method), oracle(MATRIX[:n, :n], n))


@pytest.mark.parametrize("n", [511, 512, 513, 1030, 1041])
def test_each_pair_counts_once_across_tiles(oracle, n):
    rows = np.random.default_rng(n).normal(size=(n, 5))
    expected = oracle(cdist(rows, rows), 4, candidates=range(6))
    for method in ("naive", "race"):
        assert_pivots_equal(nk.select_pivots(rows, 4, method=method, candidates=range(6)), expected)


@pytest.mark.parametrize("n", [200, 533])
@pytest.mark.parametrize("cached_shifts", [0, 20, 1000])
def test_cached_pair_bounds_match_oracle(oracle, n, cached_shifts, monkeypatch):
    monkeypatch.setattr(objective, "MAX_CACHED_BOUNDS", n * cached_shifts)
    monkeypatch.setattr(objective, "MAX_UNCACHED_PIVOTS", 4)
    rows = np.random.default_rng(n).normal(size=(n, 12))
    expected = oracle(cdist(rows, rows), 14, candidates=range(20))
    for method in ("lazy", "race"):
        pivots = nk.select_pivots(rows, 14, method=method, candidates=range(20))
        assert_pivots_equal(pivots, expected)


def test_race_matches_exact_evaluation(make_rows, monkeypatch):
    seed = 1
    rows = make_rows(900, seed)
    exact = nk.select_pivots(rows, 6, method="proposed2")
    assert_pivots_equal(nk.select_pivots(rows, 6, seed=seed), (exact.ids, exact.objective))
    monkeypatch.setattr(distance_matrix, "MAX_CACHED_DISTANCES", 900 * 280)
    assert_pivots_equal(nk.select_pivots(rows, 6, seed=seed), (exact.ids, exact.objective))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("budget", [1, 2000])
def test_cache_limit_preserves_result(oracle, method, budget, monkeypatch):
    monkeypatch.setattr(distance_matrix, "MAX_CACHED_DISTANCES", budget)
    assert_pivots_equal(nk.select_pivots(ROWS, 4, method=method), oracle(MATRIX, 4))
    assert_pivots_equal(
        nk.select_pivots(MATRIX, 4, "precomputed", method=method), oracle(MATRIX, 4)
    )


def test_memory_is_bounded_above_cache_limit(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(4000, 6))
    whole = nk.select_pivots(rows, 5)
    monkeypatch.setattr(distance_matrix, "MAX_CACHED_DISTANCES", 2**21)
    tracemalloc.start()
    blocked = nk.select_pivots(rows, 5, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_pivots_equal(blocked, (whole.ids, whole.objective))
    assert peak < 4000**2 * 8 / 4


def test_thread_count_preserves_bits():
    rows = np.random.default_rng(0).normal(size=(1500, 6))
    one, three = (nk.select_pivots(rows, 5, threads=threads) for threads in (1, 3))
    assert one.ids.tolist() == three.ids.tolist()
    assert one.objective.tolist() == three.objective.tolist()


@pytest.mark.parametrize("scale", [1e-200, 1e-30, 1e140])
def test_scale_invariance(oracle, scale):
    ids, values = oracle(MATRIX, 5)
    assert_pivots_equal(nk.select_pivots(ROWS * scale, 5), (ids, np.multiply(values, scale)))


def test_cosine_uses_chord_distance(oracle):
    unit = ROWS / np.linalg.norm(ROWS, axis=1, keepdims=True)
    assert_pivots_equal(nk.select_pivots(ROWS, 5, "cosine"), oracle(cdist(unit, unit), 5))


@pytest.mark.parametrize("method", METHODS)
def test_named_callable_and_precomputed_metrics_agree(oracle, method):
    matrix = cdist(ROWS, ROWS, "cityblock")
    for items, metric in [
        (ROWS, "manhattan"),
        (ROWS, lambda a, b: abs(a - b).sum()),
        (matrix, "precomputed"),
        (np.asfortranarray(matrix), "precomputed"),
        (matrix.tolist(), "precomputed"),
    ]:
        assert_pivots_equal(nk.select_pivots(items, 5, metric, method=method), oracle(matrix, 5))


def test_uint8_matrix_neither_overflows_nor_is_modified(oracle):
    points = np.random.default_rng(0).integers(80, size=(60, 3))
    matrix = cdist(points, points, "cityblock")
    given = matrix.astype(np.uint8)
    assert_pivots_equal(nk.select_pivots(given, 5, "precomputed"), oracle(matrix, 5))
    assert (given == matrix).all()


def test_callable_metric_runs_on_calling_thread():
    callers = set()

    def compute_difference(a, b):
        callers.add(threading.current_thread())
        return abs(a - b)

    nk.select_pivots(range(100), 3, compute_difference, threads=4)
    assert callers == {threading.current_thread()}


def test_candidates_and_sample_may_be_ids(oracle):
    candidates, sample = [80, 3, 41, 7, 7, 66, 20], range(10, 70)
    pivots = nk.select_pivots(ROWS, 4, candidates=candidates, sample=sample)
    assert_pivots_equal(pivots, oracle(MATRIX, 4, set(candidates), sample))


def test_seed_determines_samples():
    def select_with_seed(seed):
        return nk.select_pivots(ROWS, 5, candidates=20, sample=30, seed=seed).ids.tolist()

    assert select_with_seed(1) == select_with_seed(1) != select_with_seed(2)


def test_sampling_bounds_metric_calls():
    calls = []
    nk.select_pivots(
        range(10**5),
        5,
        lambda a, b: calls.append(1) or abs(a - b) ** 0.5,
        candidates=40,
        sample=100,
    )
    assert 40 * 100 <= len(calls) <= 40 * 100 + 16**2


@pytest.mark.parametrize(
    ("limits", "saw_all"),
    [
        ({}, True),
        ({"candidates": 1000, "sample": 90}, True),
        ({"candidates": 89}, False),
        ({"sample": 89}, False),
    ],
)
def test_saw_all_flag(limits, saw_all):
    pivots = nk.select_pivots(ROWS, 3, **limits)
    assert pivots.saw_all is saw_all
    assert len(pivots) == len(pivots.objective) == len(pivots.seconds) == 3


def test_empty_input():
    assert len(nk.select_pivots(np.empty((0, 3)), 0)) == 0


@pytest.mark.parametrize("threads", [1, 2])
def test_keyboard_interrupt_stops_all_threads(threads, request):
    # A shell starts background jobs with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    rows = np.random.default_rng(0).normal(size=(5000, 8))
    nk.select_pivots(rows[:50], 3, method="naive")
    before = threading.active_count()
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        nk.select_pivots(rows, 100, method="naive", threads=threads)  # Minutes of work.
    timer.join()
    assert threading.active_count() == before


def replace_cell(row, column, value):
    matrix = MATRIX.copy()
    matrix[row, column] = value
    return matrix


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (ROWS, r"square, not of shape \(90, 4\)"),
        ([[0, 1], [1]], "differ in length"),
        ([["0"]], "real numbers"),
        (replace_cell(70, 2, np.nan), "nan at row 70, column 2"),
        (np.ma.masked_equal(replace_cell(70, 2, 99), 99), "nan at row 70, column 2"),
        (replace_cell(70, 2, np.inf), "inf at row 70, column 2"),
        (replace_cell(70, 2, -1), "-1.0 at row 70, column 2"),
        (replace_cell(70, 70, 1), "item 70 at 1 from itself"),
        (np.triu(MATRIX), "matrix is not a metric.*: it is not symmetric"),
        (MATRIX**2, "triangle inequality"),
        (MATRIX * 1e306, "too large to sum"),
    ],
)
def test_invalid_matrix_raises(matrix, message):
    with pytest.raises(nk.NearkinError, match=message):
        nk.select_pivots(matrix, 2, "precomputed")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 91}, "91 pivots from 90 items"),
        ({"count": -1}, "number of pivots"),
        ({"count": 2.5}, "number of pivots"),
        ({"candidates": 2}, "3 pivots from 2 candidates"),
        ({"candidates": [1, 2, 90]}, "id 90"),
        ({"candidates": [0.5, 1.0]}, "list of ids"),
        ({"sample": 1}, "sample must be"),
        ({"sample": 0.5}, "sample must be"),
        ({"sample": [4, 4]}, "at least 2 distinct"),
        ({"method": "fast"}, "unknown method 'fast'"),
        ({"metric": "taxi"}, "unknown metric 'taxi'"),
        ({"metric": lambda a, b: ((a - b) ** 2).sum()}, "triangle inequality"),
        ({"metric": "inner_product"}, "triangle inequality"),
        ({"p": 3}, "p applies only"),
        ({"seed": -1}, "seed"),
        ({"threads": 0}, "threads"),
    ],
)
def test_invalid_argument_raises(options, message):
    with pytest.raises(nk.NearkinError, match=message):
        nk.select_pivots(ROWS, **{"count": 3, **options})


def test_metric_parameters_match_oracle(oracle):
    expected = oracle(cdist(ROWS, ROWS, "minkowski", p=3), 4)
    assert_pivots_equal(nk.select_pivots(ROWS, 4, "minkowski", p=3), expected)
    bits = np.random.default_rng(0).random((60, 40)) < 0.4
    pivots = nk.select_pivots(np.packbits(bits, axis=1), 4, "tanimoto", packed=True)
    assert_pivots_equal(pivots, oracle(cdist(bits, bits, "jaccard"), 4))


def test_mahalanobis_matches_oracle(oracle):
    weights = np.diag([9.0, 1.0, 0.25, 4.0])
    expected = oracle(cdist(ROWS, ROWS, "mahalanobis", VI=weights), 5)
    assert_pivots_equal(nk.select_pivots(ROWS, 5, nk.mahalanobis(weights)), expected)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_matches_dense(metric):
    rows = np.where(abs(ROWS).max(axis=1, keepdims=True) < 2 * abs(ROWS), ROWS, 0)
    dense = nk.select_pivots(rows, 5, metric)
    assert_pivots_equal(nk.select_pivots(csr_array(rows), 5, metric), (dense.ids, dense.objective))


def test_levenshtein_ties(oracle):
    words = ["a" * length for length in np.random.default_rng(0).integers(9, size=50)]
    matrix = np.array([[abs(len(a) - len(b)) for a in words] for b in words], float)
    for method in METHODS:
        assert_pivots_equal(
            nk.select_pivots(words, 4, "levenshtein", method=method), oracle(matrix, 4)
        )
