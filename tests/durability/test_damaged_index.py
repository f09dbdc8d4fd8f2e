"""A damaged `.nk` file gives a clear error or the right results, and never runs any code."""

import io
import pickle
import zipfile
from itertools import pairwise

import numpy as np
import oracle
import pytest
from durability import samples
from durability.damage import corrupt_bytes, iter_corrupt_states, replace_value, sample_cases

import nearkin as nk
from nearkin.index.object_codec import decode_items
from nearkin.spaces.registry import SPACE_TYPES
from nearkin.storage.archive import read_archive, write_archive

for_each_kind = pytest.mark.parametrize("kind", samples.KINDS)


def read_fixture_tree(kind):
    with (samples.VERSION_1_DIRECTORY / f"{kind}.nk").open("rb") as file:
        return read_archive(file, kind)


def write_tree(tree, path):
    with path.open("wb") as file:
        write_archive(file, tree)
    return path


def read_items(items):
    """Read the items as the manual describes them, with no validation."""
    if items["kind"] == "function":
        return decode_items(items)["objects"]
    if "text" in items:
        cells = (bytes(items["text"][a:b]) for a, b in pairwise(items["offsets"]))
        return [cell.decode("utf-8", "surrogatepass") for cell in cells]
    if "packed" in items:
        return np.unpackbits(items["packed"], axis=1)
    if "starts" not in items:
        return items["values"]
    spans = [slice(*span) for span in pairwise(items["starts"])]
    if "elements" in items:
        return [set(items["columns"][span]) for span in spans]
    used_columns, columns = np.unique(items["columns"], return_inverse=True)
    values = items["values"] if len(items["values"]) else np.ones(len(columns))
    rows = np.zeros((len(spans), len(used_columns) + 1))
    for row, span in zip(rows, spans, strict=True):
        np.add.at(row, columns[span], values[span])
    return rows


def check_modified_tree(kind, tree, path):
    """Return whether the file opens; if so, compare it with a scan of the items that it holds."""
    try:
        index = samples.load_fixture(kind, write_tree(tree, path))
        distances, ids = index.nearest(k=3)
    except nk.NearkinError:
        return False
    items = read_items(tree["items"])
    metric = samples.KINDS[kind].function if index.metric == "function" else index.metric
    matrix = oracle.compute_distance_matrix(items, items, metric)
    assert index.ids.tolist() == list(tree["ids"])
    for expected in (
        oracle.find_nearest(matrix, index.ids, 3, index.ids)[0],
        np.take_along_axis(matrix, np.searchsorted(index.ids, ids), 1),
    ):
        absolute_tolerance = oracle.ABSOLUTE_TOLERANCES.get(metric, 0)
        np.testing.assert_allclose(
            distances, expected, oracle.RELATIVE_TOLERANCE, absolute_tolerance
        )
    try:
        queries = samples.create_queries(kind)
        assert np.isfinite(samples.describe_index(index, queries)["distances"]).all()
        index.add(queries, display=index.display(index.ids[:3]))
        assert len(index.ids) == len(index) and (np.diff([-1, *index.ids]) > 0).all()
    except nk.NearkinError:  # The queries may not fit the modified items.
        pass
    return True


def repack_archive(source, target, change_member, compression=zipfile.ZIP_STORED):
    """Copy a ZIP with valid CRCs, passing each member through `change_member(name, content)`."""
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(target, "w", compression) as archive:
        for name in original.namelist():
            archive.writestr(name, change_member(name, original.read(name)))
    return target


@pytest.mark.parametrize("kind", ["euclidean", "function", "taught"])
def test_truncated_file_is_refused(kind, tmp_path):
    content = (samples.VERSION_1_DIRECTORY / f"{kind}.nk").read_bytes()
    random_sizes = np.random.default_rng(0).integers(len(content), size=25)
    for size in [0, 1, len(content) - 1, *random_sizes]:
        (tmp_path / "x.nk").write_bytes(content[:size])
        with pytest.raises(nk.FormatError, match=r"x\.nk is cut off"):
            samples.load_fixture(kind, tmp_path / "x.nk")


@for_each_kind
def test_corrupt_bytes_are_refused_or_harmless(kind, tmp_path):
    content = (samples.VERSION_1_DIRECTORY / f"{kind}.nk").read_bytes()
    rng, queries, refusal_count = np.random.default_rng(0), samples.create_queries(kind), 0
    expected = samples.describe_index(samples.load_fixture(kind), queries)
    for _ in range(30):
        (tmp_path / "x.nk").write_bytes(corrupt_bytes(content, rng))
        try:
            index = samples.load_fixture(kind, tmp_path / "x.nk")
        except nk.FormatError as error:
            refusal_count += "x.nk" in str(error)
        else:
            assert samples.describe_index(index, queries) == expected
    assert refusal_count > 15


def test_flipped_bit_in_large_array_is_refused(tmp_path):
    nk.Index(np.random.default_rng(0).random((50_000, 2))).save(tmp_path / "x.nk")
    content = bytearray((tmp_path / "x.nk").read_bytes())
    content[500_000] ^= 1
    (tmp_path / "x.nk").write_bytes(content)
    with pytest.raises(nk.FormatError, match="CRC"):
        nk.Index.load(tmp_path / "x.nk")


@for_each_kind
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_invalid_values_are_refused_or_searched_exactly(kind, tmp_path):
    rng, outcomes = np.random.default_rng(0), set()
    for change, tree in sample_cases(iter_corrupt_states(read_fixture_tree(kind), rng), 50, rng):
        try:
            outcomes.add(check_modified_tree(kind, tree, tmp_path / "x.nk"))
        except Exception as error:
            error.add_note(change)
            raise
    assert outcomes == {True, False}


@for_each_kind
def test_wrong_space_kind_is_refused_or_searched_exactly(kind, tmp_path):
    trees = (
        replace_value(read_fixture_tree(kind), ("items", "kind"), name) for name in SPACE_TYPES
    )
    assert {check_modified_tree(kind, tree, tmp_path / "x.nk") for tree in trees} == {True, False}


def test_pickle_in_array_member_is_not_executed(tmp_path):
    class CreatesFile:
        def __reduce__(self):
            return (tmp_path / "executed").touch, ()

    object_array = io.BytesIO()
    np.lib.format.write_array(object_array, np.array([CreatesFile()]), version=(2, 0))
    for payload in (object_array.getvalue(), pickle.dumps(CreatesFile())):
        path = repack_archive(
            samples.VERSION_1_DIRECTORY / "euclidean.nk",
            tmp_path / "x.nk",
            lambda name, content, payload=payload: payload if ".npy" in name else content,
        )
        with pytest.raises(nk.FormatError):
            nk.Index.load(path)
    assert not (tmp_path / "executed").exists()


def test_deeply_nested_manifest_is_refused(tmp_path):
    source = samples.VERSION_1_DIRECTORY / "euclidean.nk"
    with pytest.raises(nk.FormatError, match="damaged"):
        nk.Index.load(repack_archive(source, tmp_path / "x.nk", lambda *_: b"[" * 10**6))


@pytest.mark.parametrize("notes", [{"$array": "0.npy"}, {"a": {1, 2}}, {"a": np.array([None])}])
def test_notes_that_would_not_load_are_not_saved(tmp_path, notes):
    with pytest.raises(nk.InputTypeError, match="cannot store"):
        nk.Index([[0]], notes=notes).save(tmp_path / "x.nk")
    assert list(tmp_path.iterdir()) == []
