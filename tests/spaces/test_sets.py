"""How Python sets are accepted, refused and stored."""

import numpy as np
import oracle
import pytest

import nearkin as nk


def test_two_empty_sets_are_at_distance_zero(tmp_path):
    nk.Index([set(), set()], "jaccard").save(tmp_path / "empty.nk")
    assert nk.Index.load(tmp_path / "empty.nk").nearest(k=1).distances.tolist() == [[0], [0]]
    index = nk.Index([*({number} for number in range(100)), set()], "jaccard")
    assert oracle.to_tuples(index.within([set()], 0.9)) == [(0, 100, 0)]


def test_elements_keep_their_type_in_a_file(tmp_path):
    sets = [{1}, {"1"}, {b"1"}, {(1,)}, {frozenset({1})}, {1.5}, {None}, {2**70}, {np.int64(2)}]
    nk.Index(sets, "jaccard").save(tmp_path / "sets.nk")
    hits = nk.Index.load(tmp_path / "sets.nk").within(sets, 0.5)
    assert oracle.to_tuples(hits) == [(row, row, 0) for row in range(len(sets))]


def test_file_keeps_no_element_of_a_removed_set_or_a_query(tmp_path):
    index = nk.Index([{"kept", "secret"}, *({"kept", number} for number in range(99))], "jaccard")
    index.nearest([{"queried"}])
    index.remove([0])
    index.save(tmp_path / "sets.nk")
    contents = (tmp_path / "sets.nk").read_bytes()
    assert b"kept" in contents
    assert b"secret" not in contents
    assert b"queried" not in contents
    assert nk.Index.load(tmp_path / "sets.nk").nearest([{"kept", 7}], 1).ids.tolist() == [[8]]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ({"a", "b"}, "one set for each item"),
        ([{"a"}, ["b"]], "row 1 is of type list"),
        ([["a", "b"], ["c"]], "row 0 is of type list"),
        (["ab", "c"], "row 0 is of type str"),
        ([{"a"}, {float("nan")}], "row 1 holds NaN"),
    ],
)
def test_anything_but_a_list_of_sets_is_refused(items, message):
    with pytest.raises(nk.NearkinError, match=message):
        nk.Index(items, "jaccard")
