"""Files and pickles keep the filters, hold nothing of a removed item, and detect any damage."""

import copy
import json
import pickle
import zipfile

import joblib
import numpy as np
import oracle
import pyarrow as pa
import pytest
from durability.damage import corrupt_bytes, iter_corrupt_states, sample_cases
from durability.test_damaged_index import repack_archive
from scipy import sparse

import nearkin as nk
from nearkin.search import segment_set
from nearkin.storage.archive import read_archive, write_archive


def generate_words(rng, count):
    return ["".join(rng.choice(list("abcdé猫"), rng.integers(3, 9))) for _ in range(count)]


def generate_sparse(rng, count):
    return sparse.csr_array(
        rng.normal(size=(count, 30)) * (rng.random((count, 30)) < 0.3) + np.eye(1, 30)
    )


def generate_embeddings(rng, count):
    return (rng.normal(size=(count, 40)) / np.arange(1, 41)).astype(np.float32)


# For each case: the metric, its options, and a generator of items.
CASES = {
    "tree": ("euclidean", {}, lambda rng, count: rng.normal(size=(count, 3))),
    "duplicates": ("manhattan", {}, lambda rng, count: rng.integers(6, size=(count, 3))),
    "embeddings": ("cosine", {}, generate_embeddings),
    "haversine": ("haversine", {}, lambda rng, count: rng.uniform(-80, 80, (count, 2))),
    "inner product": ("inner_product", {}, generate_embeddings),
    "minkowski": ("minkowski", {"p": 3}, lambda rng, count: rng.normal(size=(count, 5))),
    "minkowski inf": ("minkowski", {"p": np.inf}, lambda rng, count: rng.normal(size=(count, 5))),
    "packed": (
        "tanimoto",
        {"packed": True},
        lambda rng, n: rng.integers(256, size=(n, 9), dtype="u1"),
    ),
    "bits": ("hamming", {}, lambda rng, count: rng.random((count, 70)) < 0.3),
    "strings": ("levenshtein", {}, generate_words),
    "sparse": ("cosine", {}, generate_sparse),
    "sets": (
        "jaccard",
        {},
        lambda rng, count: list(map(set, rng.integers(900, size=(count, 6)).tolist())),
    ),
    "pivot count": ("euclidean", {"pivots": 3}, lambda rng, count: rng.normal(size=(count, 3))),
    "pivot ids": ("levenshtein", {"pivots": [0, 7]}, generate_words),
    "mahalanobis": (nk.mahalanobis([[2, 1], [1, 2]]), {}, lambda rng, n: rng.normal(size=(n, 2))),
}

for_each_case = pytest.mark.parametrize("case", CASES)


def build_index(case):
    """Return an index of two segments, and some queries."""
    metric, options, generate_items = CASES[case]
    rng = np.random.default_rng(0)
    index = nk.Index(generate_items(rng, 500), metric, **options)
    index.add(generate_items(rng, 70))
    return index, generate_items(rng, 9)


def describe_index(index, queries):
    results = index.nearest(queries, 5), index.nearest(queries[:1], 3), index.nearest(k=2)
    arrays = [array.tolist() for result in results for array in result]
    return index.metric, index.metric_parameters, index.ids.tolist(), arrays


def forbid_building(monkeypatch):
    monkeypatch.setattr(segment_set, "build_filter", lambda *_: pytest.fail("a filter was built"))


@for_each_case
def test_loading_builds_nothing(case, tmp_path, monkeypatch):
    index, queries = build_index(case)
    index.remove([3, 510])
    expected = describe_index(index, queries)
    index.save(tmp_path / "x.nk")
    joblib.dump(index, tmp_path / "x.joblib")
    forbid_building(monkeypatch)
    copies = [
        nk.Index.load(tmp_path / "x.nk"),
        pickle.loads(pickle.dumps(index)),
        joblib.load(tmp_path / "x.joblib", mmap_mode="r"),
        copy.deepcopy(index),
    ]
    monkeypatch.undo()
    for restored in copies:
        assert describe_index(restored, queries) == expected
        assert restored.add(queries)[0] == 570


def test_editing_builds_only_the_new_rows(tmp_path, monkeypatch):
    index, queries = build_index("tree")
    index.save(tmp_path / "x.nk")
    built_sizes, build_filter = [], segment_set.build_filter

    def record_size(space, *arguments):
        built_sizes.append(len(space))
        return build_filter(space, *arguments)

    monkeypatch.setattr(segment_set, "build_filter", record_size)
    with nk.Index.editing(tmp_path / "x.nk") as edited:
        edited.add(queries)
    assert built_sizes == [len(queries)]


def test_items_in_the_zip_are_in_id_order(tmp_path):
    rows = np.random.default_rng(0).integers(9, size=(50_000, 3)) / 2
    index = nk.Index(rows[:49_900])
    index.add(rows[49_900:])
    index.remove([5])
    index.save(tmp_path / "x.nk")
    with zipfile.ZipFile(tmp_path / "x.nk") as archive:
        assert archive.testzip() is None
        manifest = json.loads(archive.read("manifest.json"))
        values = np.load(archive.open(manifest["items"]["values"]["$array"]))
        ids = np.load(archive.open(manifest["ids"]["$array"]))
    assert manifest["version"] == 2
    np.testing.assert_array_equal(values, rows[ids])
    loaded = nk.Index.load(tmp_path / "x.nk")
    np.testing.assert_array_equal(loaded.nearest(rows[:50], 99), index.nearest(rows[:50], 99))


def test_overwriting_the_file_changes_no_loaded_index(tmp_path):
    index, queries = build_index("embeddings")
    index.save(tmp_path / "x.nk")
    loaded = nk.Index.load(tmp_path / "x.nk")
    (tmp_path / "x.nk").write_bytes(b"")
    assert describe_index(loaded, queries) == describe_index(index, queries)


def test_filter_of_another_version_is_rebuilt():
    index, queries = build_index("duplicates")
    tree = index.__getstate__()
    tree["segments"][0]["filter"].update(version=-1, state=None)
    restored = nk.Index.__new__(nk.Index)
    restored.__setstate__(tree)
    assert describe_index(restored, queries) == describe_index(index, queries)


@pytest.mark.parametrize("case", ["duplicates", "embeddings", "strings", "sparse"])
def test_corrupt_bytes_are_refused_or_harmless(case, tmp_path):
    (index, queries), path, rng = build_index(case), tmp_path / "x.nk", np.random.default_rng(0)
    index.save(path)
    content, expected, refusal_count = path.read_bytes(), index.nearest(queries, 5), 0
    for _ in range(40):
        path.write_bytes(corrupt_bytes(content, rng))
        try:
            loaded = nk.Index.load(path)
        except nk.FormatError:
            refusal_count += 1
        else:
            np.testing.assert_array_equal(loaded.nearest(queries, 5), expected)
    assert refusal_count > 20


@pytest.mark.parametrize("case", ["duplicates", "embeddings", "packed", "pivot ids"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_invalid_values_under_a_valid_digest_raise_only_our_errors(case, tmp_path):
    (index, queries), path, rng = build_index(case), tmp_path / "x.nk", np.random.default_rng(0)
    index.save(path)
    with path.open("rb") as file:
        tree, outcomes = read_archive(file, case), set()
    for change, changed_tree in sample_cases(iter_corrupt_states(tree, rng), 40, rng):
        with path.open("wb") as file:
            write_archive(file, changed_tree, add_digest=True)
        try:
            loaded = nk.Index.load(path)
            loaded.nearest(queries, 3), loaded.within(queries[:1], 1)
            outcomes.add("searched")
        except nk.NearkinError:
            outcomes.add("refused")
        except Exception as error:
            error.add_note(change)
            raise
    assert outcomes == {"searched", "refused"}


def test_member_rewritten_with_a_valid_crc_is_refused(tmp_path):
    build_index("embeddings")[0].save(tmp_path / "x.nk")
    source, target = tmp_path / "x.nk", tmp_path / "changed.nk"
    assert len(nk.Index.load(repack_archive(source, target, lambda _, content: content))) == 570
    with zipfile.ZipFile(source) as archive:
        names = archive.namelist()
    for changed_name in names:

        def change_member(name, content, changed_name=changed_name):
            if name == changed_name == "manifest.json":
                return content.replace(b'"next_id": 570', b'"next_id": 571')
            return content[:-1] + bytes([content[-1] ^ 1]) if name == changed_name else content

        with pytest.raises(nk.FormatError, match="damaged"):
            nk.Index.load(repack_archive(source, target, change_member))


def serialize_both_ways(index, path):
    index.save(path)
    return path.read_bytes(), pickle.dumps(index)


@pytest.mark.parametrize(("case", "removed_id"), [*((case, 0) for case in CASES), ("pivot ids", 3)])
def test_stored_bytes_do_not_depend_on_a_removed_item(case, removed_id, tmp_path):
    """So nothing of it remains: not in the items, a filter, a pivot table or the display rows."""
    metric, options, generate_items = CASES[case]
    contents = []
    for seed in (1, 2):
        items = generate_items(np.random.default_rng(0), 300)
        secret = generate_items(np.random.default_rng(seed), 1)
        if sparse.issparse(items):
            items = sparse.vstack([items[:removed_id], secret, items[removed_id + 1 :]])
        else:
            items[removed_id] = secret[0]
        names = [f"secret {seed}" if row == removed_id else f"row {row}" for row in range(300)]
        index = nk.Index(items, metric, **options, display={"name": names})
        index.remove([removed_id])
        contents.append(serialize_both_ways(index, tmp_path / f"{seed}.nk"))
    assert contents[0] == contents[1]


@pytest.mark.parametrize("pivots", [None, "auto", [0, 5]])
@pytest.mark.parametrize("metric", ["levenshtein", oracle.compute_levenshtein, "jaccard"])
def test_removed_text_is_not_stored(metric, pivots, tmp_path):
    words = ["confidential", *map(str, range(100))]
    items = [{word} for word in words] if metric == "jaccard" else words
    index = nk.Index(items, metric, pivots=pivots, display={"word": words})
    index.add(items[1:3], display={"word": words[1:3]})
    index.remove([0])
    for content in serialize_both_ways(index, tmp_path / "x.nk"):
        assert b"confidential" not in content
    assert nk.Index.load(tmp_path / "x.nk", metric).nearest(items[43:44], 1).ids.tolist() == [[43]]


@pytest.mark.parametrize(
    "create_column",
    [
        lambda cells: pa.array(cells).dictionary_encode(),
        lambda cells: pa.array(cells, pa.string_view()),
        lambda cells: pa.array([[cell] for cell in cells]),
        lambda cells: pa.array([{"key": cell.encode()} for cell in cells]),
    ],
    ids=["dictionary", "view", "list", "struct"],
)
def test_removed_typed_display_cell_is_not_stored(create_column, tmp_path):
    cells = ["confidential diagnosis", *["a common diagnosis"] * 99]
    index = nk.Index(np.arange(100.0), display=pa.table({"cell": create_column(cells)}))
    index.remove([0])
    for content in serialize_both_ways(index, tmp_path / "x.nk"):
        assert b"confidential" not in content and b"common" in content


def test_sets_of_arbitrary_objects_can_be_pickled():
    index = pickle.loads(pickle.dumps(nk.Index([{range(1)}, {range(2)}], "jaccard")))
    assert index.nearest([{range(2)}], 1).ids.tolist() == [[1]]
