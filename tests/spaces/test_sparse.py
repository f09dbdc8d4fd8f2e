"""How sparse rows are accepted, refused, compared and stored."""

import pickle
import subprocess
import sys

import numpy as np
import oracle
import pytest
from scipy import sparse
from spaces import generators
from spaces.generators import SPARSE_METRICS, WEIGHTED_METRICS, generate_valid_rows

import nearkin as nk
from nearkin.spaces import create_space, space_from_state, space_to_state


@pytest.mark.parametrize("metric", SPARSE_METRICS)
@pytest.mark.parametrize(
    "generate_rows",
    [
        generators.generate_ratings,
        generators.generate_near_duplicates,
        generators.generate_large_columns,
        generators.generate_mixed_scales,
    ],
)
def test_distance_matrix_has_the_bits_of_pair_distances(metric, generate_rows):
    rows = generate_valid_rows(metric, generate_rows, np.random.default_rng(3), 60)
    space = create_space(sparse.csr_array(rows), metric)
    left, right = np.divmod(np.arange(20 * 60), 60)
    distances = space.compute_pair_distances(left, space, right)
    matrix = space.take_rows(np.arange(20)).compute_distance_matrix(space)
    assert np.array_equal(matrix.ravel(), space.to_metric_scale(distances))
    assert np.array_equal(distances, space.compute_pair_distances(right, space, left))


@pytest.mark.parametrize("sparse_format", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("interface", ["array", "matrix"])
def test_every_sparse_format_gives_the_same_result(sparse_format, interface):
    rows = generators.generate_ratings(np.random.default_rng(5), 30)
    matrix = getattr(sparse, f"{sparse_format}_{interface}")(rows)
    expected = oracle.to_tuples(nk.Index(rows).within(rows, 3))
    assert oracle.to_tuples(nk.Index(matrix).within(matrix, 3)) == expected


def test_duplicate_unsorted_and_zero_entries_follow_scipy():
    values, columns = [2.0, 1, 1, 0, 5, -5, 1, 3], [2, 0, 2, 1, 1, 1, 0, 2]
    matrix = sparse.csr_array((values, columns, [0, 4, 8]), shape=(2, 3))
    query = sparse.csr_array((values[:4], columns[:4], [0, 4]), shape=(1, 3))
    for metric in (*WEIGHTED_METRICS, "jaccard"):
        assert nk.Index(matrix, metric).nearest([1, 0, 3], 2).distances.tolist() == [[0, 0]]
        assert nk.Index(matrix, metric).nearest(query, 2).distances.tolist() == [[0, 0]]
    assert (matrix.data.tolist(), matrix.indices.tolist()) == (values, columns)


def test_sparse_row_or_list_of_rows_is_a_query():
    matrix = sparse.csr_array(np.eye(4))
    index = nk.Index(matrix)
    assert index.nearest(sparse.coo_array(np.eye(4)[2]), 1).ids.tolist() == [[2]]
    assert index.nearest(sparse.csr_array(np.eye(4)[2]), 1).ids.tolist() == [[2]]
    assert index.nearest([matrix[[3]], matrix[[1]]], 1).ids.tolist() == [[3], [1]]
    assert index.nearest([], 1).ids.shape == (0, 1)


def test_index_copies_its_rows():
    matrix = sparse.csr_array(np.eye(3))
    index = nk.Index(matrix)
    matrix.data[:], matrix.indices[:] = 9, 0
    assert index.nearest([0, 1, 0], 1).distances.tolist() == [[0]]


def test_widest_rows_are_never_made_dense():
    width = 2**31 - 1
    columns = width - 1 - 10**7 * np.arange(101)
    matrix = sparse.csr_array((np.arange(1.0, 102), columns, np.arange(102)), shape=(101, width))
    distances, ids = nk.Index(matrix[:100], "manhattan").nearest(matrix[[0, 50, 100]], 2)
    assert ids.tolist() == [[0, 1], [50, 0], [0, 1]]
    assert distances.tolist() == [[0, 3], [0, 52], [102, 103]]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [(np.float32([[4096], [4096.5]]), 0.5), ([[1e9], [1e9 + 1]], 1), (np.uint8([[10], [20]]), 10)],
)
def test_close_values_lose_no_digits(rows, expected):
    index = nk.Index(sparse.csr_array(np.asarray(rows)))
    assert index.nearest(k=1).distances.tolist() == [[expected], [expected]]


def test_small_angle_loses_no_digits():
    index = nk.Index(sparse.csr_array([[1, 0], [1, 1e-12]]), "cosine")
    assert index.nearest(k=1).distances[0, 0] == pytest.approx(0.5e-24, rel=1e-12, abs=0)


def test_cosine_distance_to_an_exact_multiple_is_zero():
    rows = np.random.default_rng(6).integers(1, 1000, (200, 9))
    distances, ids = nk.Index(sparse.csr_array(rows), "cosine").nearest(3 * rows, 1)
    assert (ids.ravel().tolist(), distances.max()) == (list(range(200)), 0)


@pytest.mark.parametrize(
    ("row", "metric", "message"),
    [
        ([0, np.nan], "euclidean", "row 2, column 1: NaN"),
        ([0, -np.inf], "jaccard", "row 2, column 1: -inf is not"),
        ([1e200, 0], "manhattan", "row 2, column 0: 1e.200 is not"),
        ([0, 0], "cosine", "row 2 is a zero vector"),
        ([0, 2], "hamming", "row 2, column 1: 2 is not 0 or 1"),
    ],
)
def test_invalid_row_is_named(row, metric, message):
    rows = sparse.csr_array(np.array([[1.0, 0], [0, 1], row]))
    with pytest.raises(nk.NearkinError, match=f"item {message}"):
        nk.Index(rows, metric)
    with pytest.raises(nk.NearkinError, match=f"query {message}"):
        nk.Index(rows[:2], metric).nearest(rows)
    with pytest.raises(nk.NearkinError, match=f"query {message}".replace("row 2", "row 0")):
        nk.Index(rows[:2], metric).nearest(rows[[2]])


def test_invalid_matrix_is_refused():
    corrupt = sparse.csr_array(np.eye(2))
    corrupt.indices[0] = 7
    with pytest.raises(nk.TooLargeError, match="the limit is"):
        nk.Index(sparse.csr_array((2, 2**40)))
    for matrix, message in (
        (corrupt, "do not form"),
        (sparse.csr_array(np.eye(2) * 1j), "real numbers"),
        (sparse.csr_array((2, 3)), "has 3 values, but the items have 2"),
    ):
        with pytest.raises(nk.NearkinError, match=message):
            nk.Index(sparse.csr_array(np.eye(2))).nearest(matrix)


@pytest.mark.parametrize("metric", [*SPARSE_METRICS, "sets"])
def test_updates_saving_and_pickling_change_no_result(metric, tmp_path):
    rng = np.random.default_rng(6)
    convert, convert_for_oracle = sparse.csr_array, np.array
    if metric == "sets":
        metric, convert = "jaccard", generators.convert_to_sets
        convert_for_oracle = convert
    rows = generate_valid_rows(metric, generators.generate_tfidf, rng, 300)
    index = nk.Index(convert(rows[:0]), metric)
    for part in np.split(rows, [220, 290]):
        index.add(convert(part))
    index.remove(rng.choice(300, 30, replace=False))
    index.save(tmp_path / "rows.nk")
    queries, items = convert_for_oracle(rows[::40]), convert_for_oracle(rows[index.ids])
    expected = oracle.get_reported_distances(index, queries, items, metric)
    for copy in (index, nk.Index.load(tmp_path / "rows.nk"), pickle.loads(pickle.dumps(index))):
        distances, ids = copy.nearest(convert(rows[::40]), 7)
        assert (distances.tolist(), ids.tolist()) == oracle.find_nearest(expected, index.ids, 7)


@pytest.mark.parametrize("items", [sparse.csr_array(np.eye(3)), [{"a"}, {"b"}, {"c"}]])
@pytest.mark.parametrize(
    "damage",
    [
        {"columns": np.int32([0, 1, 3])},
        {"columns": np.int32([0, -1, 2])},
        {"columns": np.int32([0, 1])},
        {"starts": np.array([0, 9, 2, 3])},
        {"starts": np.array([0, 9, 0, 0])},
        {"starts": np.array([-1, 1, 2, 3])},
        {"starts": np.array([], np.int64)},
        {"values": np.ones(2)},
    ],
)
def test_damaged_rows_are_refused(items, damage):
    with pytest.raises(ValueError):
        space_from_state(space_to_state(create_space(items, "jaccard")) | damage)


@pytest.mark.parametrize("width", [-1, 2, 2**70])
def test_damaged_width_is_refused(width):
    state = space_to_state(create_space(sparse.eye_array(3), "cosine"))
    with pytest.raises(ValueError):
        space_from_state(state | {"width": width})


def test_importing_the_spaces_imports_no_scipy_sparse():
    program = "import sys, nearkin.spaces; sys.exit('scipy.sparse' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
