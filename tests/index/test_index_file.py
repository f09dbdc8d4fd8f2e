"""`.nk` files: their content, and the files and arguments that are refused."""

import io
import pickle
import sqlite3
import zipfile

import numpy as np
import pytest

import nearkin as nk
from nearkin.index import serialization


@pytest.fixture
def path(tmp_path):
    nk.Index([[0.5], [1.5], [4.5]]).save(tmp_path / "x.nk")
    return tmp_path / "x.nk"


def test_display_rows_and_notes_are_saved(tmp_path):
    index = nk.Index([[0], [1]], display={"name": ["a", "b"]}, notes={"from": "x.csv"})
    index.add([[2]], display={"name": ["c"]})
    index.remove([0])
    index.save(tmp_path / "x.nk")
    loaded = nk.Index.load(tmp_path / "x.nk")
    assert loaded.display([2, 1, 2]).get_strings("name") == ["c", "b", "c"]
    assert loaded.notes == {"from": "x.csv"}


def test_display_rows_keep_request_order_after_additions():
    index = nk.Index(np.zeros((40, 1)), display={"price": ["2,5"] + ["1.500"] * 39})
    for row in range(40, 61):
        index.add([[row]], display={"Price": [f"{row}.000"], "note": [f"n{row}"]})
    rows = index.display([60, 3, 41, 60, 57])
    assert rows.get_strings("note") == ["n60", "", "n41", "n60", "n57"]
    assert rows.get_numbers("price").tolist() == [60_000, 1500, 41_000, 60_000, 57_000]
    assert index.display([]).names == ["price", "note"]


@pytest.mark.parametrize("path", [None, 3, io.BytesIO(), "a\0.nk"])
def test_non_path_argument_is_refused(path):
    for function in (
        nk.Index([[0]]).save,
        nk.Index.load,
        nk.Lesson.open,
        lambda path: nk.Lesson.create(path, [[0], [1]]),
    ):
        with pytest.raises(nk.InputTypeError, match="the path of a file"):
            function(path)


def test_plain_objects_round_trip(tmp_path):
    objects = [None, 1, 2.5, "x\0", b"y", (1, [2]), {3}, frozenset([4]), {"$array": (5,)}]
    seen = []
    nk.Index(objects, lambda a, b: a is not b).save(tmp_path / "x.nk")
    nk.Index.load(tmp_path / "x.nk", lambda a, b: seen.append(repr(b)) or 0).nearest([0])
    assert set(seen) == set(map(repr, objects))
    with pytest.raises(nk.MetricError, match="pass it again"):
        nk.Index.load(tmp_path / "x.nk")


def test_unsupported_object_is_refused_and_old_file_kept(path):
    before = path.read_bytes()
    with pytest.raises(nk.InputTypeError, match="pickle the index"):
        nk.Index([range(1)], lambda a, b: 0).save(path)
    assert path.read_bytes() == before


def test_save_refuses_to_overwrite_a_concurrent_change(path):
    first, second = nk.Index.load(path), nk.Index.load(path)
    for _ in range(2):
        second.add([[9]])
        second.save(path)
    with pytest.raises(nk.FileError, match="has changed since"):
        first.save(path)
    first.save(path.with_name("copy.nk"))
    with pytest.raises(nk.FileError, match="has changed since"):
        first.save(path)
    assert len(nk.Index.load(path)) == 5


def test_save_replaces_only_an_index_or_an_empty_file(tmp_path, path):
    index = nk.Index([[7]])
    with nk.Lesson.create(tmp_path / "work.lesson", [[0], [1], [5]]) as lesson:
        lesson.answer(0, 1, "same")
    (tmp_path / "data.nk").write_text("a,b\n1,2\n")
    (tmp_path / "short").write_text("P")
    np.savez(tmp_path / "arrays.npz", [1])
    with zipfile.ZipFile(tmp_path / "extension.zip", "w") as archive:
        archive.writestr("manifest.json", '{"name": "an extension"}')
    (tmp_path / "link.nk").symlink_to(tmp_path / "work.lesson")
    for name in ("work.lesson", "data.nk", "short", "arrays.npz", "extension.zip", "link.nk"):
        content = (tmp_path / name).read_bytes()
        with pytest.raises(nk.FileError, match=f"{name} exists and is not a nearkin index"):
            index.save(tmp_path / name)
        assert (tmp_path / name).read_bytes() == content
    (tmp_path / "empty").touch()
    (tmp_path / "truncated.nk").write_bytes(path.read_bytes()[:100])
    for name in ("empty", "truncated.nk", "x.nk"):
        index.save(tmp_path / name)
        assert len(nk.Index.load(tmp_path / name)) == 1


def test_copy_of_a_private_file_is_private(path):
    path.chmod(0o600)
    nk.Index.load(path).save(path.with_name("copy.nk"))
    nk.Index([[0]]).save(path.with_name("derived.nk"), sources=[path])
    assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}


def test_editing_saves_only_on_success(path):
    with nk.Index.editing(path) as index:
        index.remove([0])
    with pytest.raises(nk.UnknownIdError), nk.Index.editing(path) as index:
        index.remove([1])
        index.remove([0])
    assert nk.Index.load(path).ids.tolist() == [1, 2]


def test_newer_truncated_and_foreign_files_have_distinct_errors(path, monkeypatch):
    def assert_refused(message):
        with pytest.raises(nk.FormatError, match=message):
            nk.Index.load(path)
        path.unlink()

    path.write_bytes(path.read_bytes()[:-30])
    assert_refused("cut off")
    with monkeypatch.context() as patched:
        patched.setattr(serialization, "VERSION", 99)
        nk.Index([[0]]).save(path)
    assert_refused("newer nearkin")
    path.write_text("a,b\n1,2\n")
    assert_refused("not a nearkin index")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("sheet.xml", "")
    assert_refused("not a nearkin index")
    database = sqlite3.connect(path)
    database.execute("create table t (x)")
    database.close()
    assert_refused("lesson")
    with pytest.raises(nk.FileError, match="cannot read"):
        nk.Index.load(path)


def test_mahalanobis_distance_is_saved(tmp_path):
    nk.Index([[0, 0], [1, 1]], nk.mahalanobis(np.diag([9, 16]))).save(tmp_path / "x.nk")
    assert nk.Index.load(tmp_path / "x.nk").nearest([[0, 0]], 2).distances.tolist() == [[0, 5]]


def test_removed_category_value_is_not_stored(tmp_path):
    rows = {"size": list(range(30)), "diagnosis": ["confidential", *["flu", "cold"] * 14, "flu"]}
    index = nk.Index(rows, "features", display=rows)
    distance = index.distance
    index.remove([0])
    index.save(tmp_path / "x.nk")
    assert b"confidential" not in (tmp_path / "x.nk").read_bytes() + pickle.dumps(index)
    loaded = nk.Index.load(tmp_path / "x.nk", distance)
    np.testing.assert_array_equal(loaded.nearest(rows), index.nearest(rows))


def test_load_with_another_distance_is_refused(tmp_path, path):
    rows = {"size": [1.0, 2.0, 8.0, 9.0], "name": ["ant", "ants", "whale", "whales"]}
    lesson = nk.Lesson(rows, 2, method="lego")
    earlier = lesson.distance()
    nk.Index(rows, earlier).save(tmp_path / "taught.nk")
    assert len(nk.Index.load(tmp_path / "taught.nk", earlier)) == 4
    lesson.answer(0, 3, "same")
    later = lesson.distance()
    for file, metric in (("taught.nk", later), ("taught.nk", "euclidean"), (path, later)):
        with pytest.raises(nk.MetricError, match="holds its own metric"):
            nk.Index.load(tmp_path / file, metric)
