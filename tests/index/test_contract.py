"""The documented guarantees of `Index` on small edge cases, and its errors for invalid input."""

import math
import os
import pickle
import subprocess
import sys
import tracemalloc
from pathlib import Path
from shutil import copytree, ignore_patterns

import numpy as np
import oracle
import pandas as pd
import pytest

import nearkin as nk
from nearkin.search import executor
from nearkin.spaces import create_space


def test_returned_distance_as_radius_finds_the_item():
    index = nk.Index([[1, 1, 1], [5, 5, 5]])
    radius = index.nearest([[0, 0, 0]], 1).distances[0, 0]
    assert index.within([[0, 0, 0]], radius).ids.tolist() == [0]


def test_radius_is_inclusive():
    result = nk.Index([[0, 0], [3, 4]]).within([[0, 0]], 5)
    assert oracle.to_tuples(result) == [(0, 0, 0), (0, 1, 5)]


@pytest.mark.parametrize(
    ("rows", "distance"),
    [
        (np.float32([[4096], [4096.5]]), 0.5),
        (np.float64([[1e9], [1e9 + 1]]), 1),
        (np.uint8([[10], [20]]), 10),
        (np.float64([[1e-300], [3e-300]]), 3e-300 - 1e-300),
    ],
)
def test_no_dtype_loses_precision(rows, distance):
    assert nk.Index(rows).nearest(k=1).distances.tolist() == [[distance], [distance]]


def test_ties_resolve_to_the_lowest_id():
    assert nk.Index([[1], [-1], [1], [-1], [0]]).nearest([[0]], 3).ids.tolist() == [[4, 0, 1]]


def test_self_search_excludes_by_id_and_keeps_duplicates():
    assert nk.Index([[7], [7], [9]]).nearest(k=1).ids.tolist() == [[1], [0], [0]]


def test_k_above_item_count_gives_fewer_columns():
    assert nk.Index([[0], [1]]).nearest([[0]], 3).ids.shape == (1, 2)


def test_empty_index_and_empty_queries_give_empty_results():
    index = nk.Index([[0, 0], [1, 1]])
    assert index.nearest([], 1).ids.shape == (0, 1)
    assert len(index.within(np.empty((0, 2)), 1).ids) == 0
    index.remove([0, 1])
    assert index.nearest([[0, 0]], 3).ids.shape == (1, 0)
    assert index.nearest(k=3).ids.shape == (0, 0)
    assert len(index.within([[0, 0]], 1).ids) == len(index.pairs(1).left) == 0
    assert len(index.groups(1)) == 0


def test_index_can_start_empty():
    index = nk.Index([])
    assert index.add([[0, 0, 1], [0, 0, 3]]).tolist() == [0, 1]
    assert index.nearest([0, 0, 0], 1).distances.tolist() == [[1]]


def test_index_copies_its_input():
    rows = np.arange(400.0).reshape(200, 2)
    index = nk.Index(rows)
    rows[:] = 0
    assert index.nearest([[10, 11]], 1).ids.tolist() == [[5]]


def test_frame_columns_are_matched_by_name():
    index = nk.Index(pd.DataFrame({"x": [0.5, 10.5], "y": [7.5, 0.5]}))
    result = index.nearest(pd.DataFrame({"y": [0.5], "x": [7.5]}), 1)
    assert (result.ids.tolist(), result.distances.tolist()) == ([[1]], [[3]])


def test_among_accepts_ids_or_a_mask():
    index = nk.Index(np.arange(6.0))
    for among in ([5, 3, 3], {3, 5}, np.array([0, 0, 0, 1, 0, 1], bool)):
        assert index.nearest([0], 9, among=among).ids.tolist() == [[3, 5]]
    assert index.nearest(k=1, among=[3, 5]).ids.ravel().tolist() == [3, 3, 3, 5, 3, 3]


@pytest.mark.parametrize("convert", [list, np.array, np.uint8, pd.Series])
@pytest.mark.parametrize("mask", [[0, 0, 0, 1, 1, 1], [1] * 6, [0] * 6])
def test_integer_mask_is_refused_instead_of_read_as_ids(mask, convert):
    index = nk.Index(np.arange(6.0))
    for call in (
        lambda: index.nearest([0], among=convert(mask)),
        lambda: index.within([0], 9, among=convert(mask)),
        lambda: index.remove(convert(mask)),
    ):
        with pytest.raises(nk.InputError, match="could be a mask"):
            call()
    assert len(index) == 6


def test_ids_0_and_1_are_not_taken_for_a_mask():
    assert nk.Index([[0], [5]]).nearest([[9]], among=[1, 0]).ids.tolist() == [[1, 0]]
    assert nk.Index([[0]]).nearest([[9]], among=[0]).ids.tolist() == [[0]]


def test_each_result_carries_its_own_stats():
    index = nk.Index(np.arange(20.0))
    results = [
        index.nearest([[0], [1], [2]], 20),
        index.within([[0]], math.inf),
        index.nearest_within([[0], [1]], 20, math.inf),
        *index.within_batches([[0]] * 4, math.inf),
    ]
    assert [result.stats for result in results] == [(60, 0), (20, 0), (40, 0), (80, 0)]
    assert index.stats == (80, 0)
    assert index.pairs(math.inf).stats.computed == 190
    assert pickle.loads(pickle.dumps(results[0])).stats == (60, 0)


@pytest.mark.parametrize("scale", [1e-310, 5e-324, 1e140])
def test_pivots_work_at_extreme_magnitudes(scale):
    rng = np.random.default_rng(0)
    rows = rng.integers(50, size=(200, 3)) * scale
    expected = nk.Index(rows).nearest(rows[:9], 5)
    np.testing.assert_array_equal(nk.Index(rows, pivots=6).nearest(rows[:9], 5), expected)


def test_nearest_within_applies_k_and_radius():
    result = nk.Index(np.arange(200.0)).nearest_within([0, 100, 900], 2, [5, 0, 1])
    assert oracle.to_tuples(result) == [(0, 0, 0), (0, 1, 1), (1, 100, 0)]


def test_results_convert_to_sparse_matrices_and_frames():
    index = nk.Index([[0], [0], [5], [7]])
    index.remove([2])
    graph = index.nearest(k=2).to_sparse()
    assert graph.shape == (4, 4)
    assert (graph.indptr.tolist(), graph.data.tolist()) == ([0, 2, 4, 4, 6], [0, 7, 0, 7, 7, 7])
    assert index.within([[7]], 0).to_frame().to_dict("list") == {
        "query": [0],
        "id": [3],
        "distance": [0],
    }
    assert list(index.pairs(0).to_frame()) == ["left", "right", "distance"]
    assert repr(index) == "Index(3 items, metric='euclidean')"
    assert repr(index.pairs(0)) == "Pairs(1: left=[0], right=[1], distances=[0.])"


ROWS = [[0, 0], [1, 1], [2, 2]]


@pytest.mark.parametrize(
    ("call", "error_type", "message"),
    [
        (lambda: nk.Index([[0], [1], [math.nan]]), ValueError, "item row 2.*NaN"),
        (lambda: nk.Index(ROWS).nearest([[0, 0], [0, math.inf]]), ValueError, "query row 1.*inf"),
        (lambda: nk.Index(np.ma.masked_equal(ROWS, 1)), ValueError, "row 1"),
        (lambda: nk.Index([[0], [1e200]]), ValueError, "row 1.*too large"),
        (lambda: nk.Index([[0, 1], [2]]), ValueError, "row 1 has 1 values"),
        (lambda: nk.Index([[0, 1], [2, None]]), ValueError, "row 1"),
        (lambda: nk.Index([[1j]]), TypeError, "real numbers"),
        (lambda: nk.Index(["a", "b"]), TypeError, "levenshtein"),
        (lambda: nk.Index(np.zeros((2, 2**20 + 1), "u1")), MemoryError, "columns"),
        (lambda: nk.Index([[1, 1], [0, 0]], "cosine"), ValueError, "row 1 is a zero vector"),
        (lambda: nk.Index([[0, 0], [139, 35]], "haversine"), ValueError, "row 1.*latitude"),
        (lambda: nk.Index(ROWS, "sqeuclidean"), ValueError, "unknown metric.*manhattan"),
        (lambda: nk.Index(ROWS, pivots=[3]), IndexError, "pivot id 3"),
        (lambda: nk.Index(ROWS, pivots="many"), ValueError, "pivots must be"),
        (lambda: nk.Index(ROWS, p=3), ValueError, "p applies only to.*minkowski"),
        (lambda: nk.Index(ROWS, "minkowski", p=0.5), ValueError, "p must be at least 1"),
        (lambda: nk.Index(ROWS, "minkowski", p=math.nan), ValueError, "p must be at least 1"),
        (lambda: nk.Index(ROWS, "minkowski", p="3"), TypeError, "p must be a number"),
        (lambda: nk.Index(ROWS, packed=True), ValueError, "packed=True applies only to"),
        (lambda: nk.Index(ROWS, threads=0), ValueError, "threads"),
        (lambda: nk.Index(ROWS, seed=None), TypeError, "seed must be a whole number"),
        (lambda: nk.Index(ROWS, seed=-1), ValueError, "seed must be at least 0"),
        (lambda: nk.Index(ROWS, notes="mine"), TypeError, "notes must be a dict"),
        (lambda: nk.Index(ROWS, recipe="mine"), TypeError, "recipe must be a Recipe"),
        (lambda: nk.Index(ROWS, np.eye(2)), ValueError, "mahalanobis"),
        (lambda: nk.Index([[1, 2], [3, [4, 5]]]), TypeError, "flat row"),
        (lambda: nk.Index(ROWS).remove([[0], [1, 2]]), TypeError, "ids must be a flat list"),
        (lambda: nk.Index(ROWS).nearest(among=[[0], [1, 2]]), TypeError, "among must be a flat"),
        (lambda: nk.Index(ROWS).within(ROWS, [[0], [1, 2]]), TypeError, "radius must be a flat"),
        (lambda: nk.Index(ROWS).nearest([[0, 0, 0]]), ValueError, "3 values.*have 2"),
        (lambda: nk.Index(ROWS).nearest(ROWS, 0), ValueError, "k must be at least 1"),
        (lambda: nk.Index(ROWS).nearest(ROWS, 1.5), TypeError, "k must be a whole number"),
        (lambda: nk.Index(ROWS).within(ROWS, [1, -1, 1]), ValueError, "-1 for query row 1"),
        (lambda: nk.Index(ROWS).within(ROWS, [1, 1]), ValueError, "each of the 3 queries"),
        (lambda: nk.Index(ROWS).pairs(math.nan), ValueError, "radius"),
        (lambda: nk.Index(ROWS).nearest(ROWS, among=[3]), IndexError, "id 3 is out of range"),
        (lambda: nk.Index(ROWS).nearest(ROWS, among=[True]), ValueError, "mask"),
        (lambda: nk.Index(ROWS).remove([-1]), IndexError, "id -1"),
    ],
)
def test_invalid_input_error_names_cause_and_location(call, error_type, message):
    with pytest.raises(error_type, match=message) as caught:
        call()
    assert isinstance(caught.value, nk.NearkinError)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_queries_take_the_item_dtype_only_if_exact(metric, dtype):
    items = create_space(np.array([[0.5, 1], [2, 3]], dtype), metric)
    for queries in ([[1, 2]], [[0.25, 300]], np.ones((3, 2), np.uint8), []):
        assert items.convert_items(queries).values.dtype == dtype
    assert items.convert_items([[0.1, 1e100]]).values.tolist() == [[0.1, 1e100]]
    with pytest.raises(nk.InputError, match="infinity"):
        items.convert_items([[1, math.inf]])


def test_duplicates_are_grouped_in_bounded_memory():
    index = nk.Index(np.zeros((50_000, 2)))
    index.groups(1)
    tracemalloc.start()
    labels = index.groups(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not labels.any()
    assert peak < 10_000_000
    assert index.nearest(k=2).ids[[0, 1, -1]].tolist() == [[1, 2], [0, 2], [0, 1]]
    with pytest.raises(nk.TooLargeError, match=r"about 1,250,000,000 .*pair_batches"):
        index.pairs(1)
    assert 0 < len(next(index.pair_batches(1)).left) <= executor.MAX_BATCH_RESULTS


def test_batches_are_bounded_and_complete(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(600, 2))
    index = nk.Index(rows)
    expected = index.within(rows, 0.5)
    monkeypatch.setattr(executor, "MAX_BATCH_RESULTS", 500)
    batches = list(map(oracle.to_tuples, index.within_batches(rows, 0.5)))
    assert max(map(len, batches)) <= 500
    assert [hit for batch in batches for hit in batch] == oracle.to_tuples(expected)


def test_oversized_knn_result_is_refused_before_searching(monkeypatch):
    monkeypatch.setattr("nearkin.search.limits.MAX_RESULTS", 5)
    with pytest.raises(nk.TooLargeError, match="6 distances"):
        nk.Index(ROWS).nearest(k=2)


def test_search_works_without_a_writable_cache_directory(tmp_path):
    # Root can write anywhere, so a regular file blocks the path of each cache directory.
    package = copytree(
        Path(nk.__file__).parent, tmp_path / "nearkin", ignore=ignore_patterns("__pycache__")
    )
    for directory in {path.parent for path in package.rglob("*.py")}:
        (directory / "__pycache__").touch()
    home = tmp_path / "home"
    home.touch()
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment |= {"HOME": str(home), "LOCALAPPDATA": str(home), "PYTHONPATH": str(tmp_path)}
    program = "import nearkin as nk; print(nk.__file__, nk.Index([[0], [3]]).pairs(3).distances)"
    process = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True
    )
    assert process.stdout.strip() == f"{package / '__init__.py'} [3.]"
    assert process.stderr.count("compiling") == 1


def test_coordinate_columns_are_matched_by_name_for_array_items():
    index = nk.Index([[48.9, 2.4], [2.4, 48.9]], "haversine")
    result = index.nearest(pd.DataFrame({"lon": [2.4], "lat": [48.9]}), 1)
    assert (result.ids.tolist(), result.distances.tolist()) == ([[0]], [[0]])
