"""How rows of bits are accepted, refused and stored."""

import numpy as np
import oracle
import pytest
from scipy import sparse
from spaces.generators import generate_bit_clusters, generate_uniform_bits

import nearkin as nk
from nearkin.spaces import create_space, space_from_state, space_to_state

pytestmark = pytest.mark.parametrize("metric", ["hamming", "jaccard"])


@pytest.mark.parametrize(
    "convert", [np.float32, np.int64, np.asfortranarray, np.ndarray.tolist, sparse.csr_array]
)
def test_zeros_and_ones_are_bits_in_any_container(metric, convert):
    rows = generate_uniform_bits(np.random.default_rng(3), 80, 20)
    expected = oracle.to_tuples(nk.Index(rows, metric).within(rows, np.inf))
    assert oracle.to_tuples(nk.Index(convert(rows), metric).within(rows, np.inf)) == expected
    assert oracle.to_tuples(nk.Index(rows, metric).within(convert(rows), np.inf)) == expected


@pytest.mark.parametrize("value", [2, -1, 0.5, 256, np.nan])
def test_other_values_are_refused_by_row(metric, value):
    rows = np.array([[0, 1, 0], [1, 1, value]])
    with pytest.raises(nk.NearkinError, match="item row 1, column 2"):
        nk.Index(rows, metric)
    with pytest.raises(nk.NearkinError, match="query row 1, column 2"):
        nk.Index(rows[:1], metric).nearest(rows)
    with pytest.raises(nk.NearkinError, match="query row 0, column 2"):
        nk.Index(rows[:1], metric).nearest(rows[1])


@pytest.mark.parametrize("dtype", [float, bool])
def test_query_of_another_width_is_refused(metric, dtype):
    with pytest.raises(nk.NearkinError, match="has 4 values, but the items have 3"):
        nk.Index(np.eye(3), metric).nearest(np.eye(4, dtype=dtype))


def test_two_empty_rows_are_at_distance_zero(metric):
    assert nk.Index(np.zeros((2, 5), bool), metric).nearest(k=1).distances.tolist() == [[0], [0]]


def test_updates_and_saving_change_no_result(metric, tmp_path):
    rng = np.random.default_rng(4)
    rows = generate_bit_clusters(rng, 400, 77)
    index = nk.Index([], metric)
    for part in np.split(rows, [320, 395]):
        index.add(part)
    index.remove(rng.choice(400, 40, replace=False))
    index.save(tmp_path / "bits.nk")
    for copy in (index, nk.Index.load(tmp_path / "bits.nk")):
        oracle.check_queries(copy, rows[:6], rows[index.ids], metric, rng)
    index.remove(index.ids)
    index.save(tmp_path / "bits.nk")
    assert nk.Index.load(tmp_path / "bits.nk").nearest(rows[:2]).ids.shape == (2, 0)


@pytest.mark.parametrize(
    "damage",
    [
        {"width": 90},
        {"width": 0},
        {"width": 2},
        {"packed": np.ones((3, 1))},
        {"packed": np.uint8([1])},
        {"packed_input": True},
    ],
)
def test_damaged_state_is_refused(metric, damage):
    with pytest.raises(ValueError, match="do not match"):
        space_from_state(space_to_state(create_space(np.eye(3), metric)) | damage)
