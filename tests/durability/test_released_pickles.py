"""Pickles written by release 0.1.0 load in every later release. Never regenerate them."""

import json
import lzma
import pickle
import pickletools
from pathlib import Path

import joblib
import numpy as np
import oracle
import pytest
from durability import samples
from scipy import sparse
from user_objects import Reading

import nearkin as nk

DIRECTORY = Path(__file__).parent / "pickles"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
QUERY_IDS = range(100, 103)


def list_files(is_pipeline):
    names = sorted(path.name for path in DIRECTORY.iterdir())
    cases = [name for name in EXPECTED if name.startswith("pipeline") == is_pipeline]
    return [name for name in names if name.partition(".")[0] in cases]


def create_queries(kind):
    if kind == "function":
        return [Reading(i * i % 97 / 97 * 24) for i in QUERY_IDS]
    queries = samples.KINDS[kind].create_rows(QUERY_IDS)
    if kind == "sparse-cosine":  # Its last column is offset, so that no row is a zero vector.
        return sparse.csr_array(queries + (np.arange(21) == 20) * 0.125)
    return queries


def list_nearkin_names(value):
    strings = (argument for _, argument, _ in pickletools.genops(pickle.dumps(value)))
    return {string for string in strings if isinstance(string, str) and "nearkin" in string}


@pytest.mark.parametrize("name", list_files(is_pipeline=False))
def test_index_keeps_its_content(name):
    kind = name.partition(".")[0]
    expected, queries = dict(EXPECTED[kind]), create_queries(kind)
    expected_distances, expected_threads = expected.pop("distances"), expected.pop("threads")
    migrated = nk.load_pickle(DIRECTORY / name)
    assert type(migrated) is nk.Index
    for index in (migrated, pickle.loads(pickle.dumps(migrated))):
        content = samples.describe_index(index, queries)
        # Text and pixel features are float32, which processors may round differently.
        tolerance = 1e-5 if kind in ("taught", "pixels") else 1e-12
        np.testing.assert_allclose(content.pop("distances"), expected_distances, tolerance, 1e-13)
        assert (content, index.threads) == (expected, expected_threads)
    display = samples.create_table(QUERY_IDS) if kind in samples.KINDS_WITH_DISPLAY else None
    assert migrated.add(queries, display=display).tolist() == [96, 97, 98]


@pytest.mark.parametrize("name", list_files(is_pipeline=True))
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pipeline_keeps_its_predictions(name, tmp_path):
    expected = EXPECTED[name.partition(".")[0]]
    migrated = nk.load_pickle(DIRECTORY / name)
    joblib.dump(migrated, tmp_path / "new.joblib")
    reloaded = [load(tmp_path / "new.joblib") for load in (joblib.load, nk.load_pickle)]
    for pipeline in (migrated, *reloaded):
        graph = pipeline[:-1].transform(expected["queries"])
        assert graph.indices.tolist() == expected["ids"]
        np.testing.assert_allclose(graph.data, expected["distances"], rtol=1e-12)
        assert pipeline.predict(expected["queries"]).tolist() == expected["predictions"]
        assert pipeline.get_params()["neighborstransformer__n_neighbors"] == 5


def test_indexes_with_each_filter_are_searched_exactly():
    for metric, (items, index) in nk.load_pickle(DIRECTORY / "filters.pickle.xz").items():
        oracle.check_queries(index, items[:3], items, metric, np.random.default_rng(0))


def test_empty_index_accepts_items_of_any_dimension():
    index = nk.load_pickle(DIRECTORY / "empty.pickle.xz")
    assert index.add([[1, 2, 3]]).tolist() == [0]


def test_display_rows_of_each_representation_are_kept():
    from_csv = nk.load_pickle(DIRECTORY / "csv-display.pickle.xz")
    assert from_csv.display([299, 0]).get_strings("name") == ["item299", "item0"]
    assert from_csv.nearest({"y": [4], "x": [2]}, 1).ids.tolist() == [[2]]
    from_spans = nk.load_pickle(DIRECTORY / "spans-display.pickle.xz")
    assert from_spans.display([0, 1]).get_strings("name") == ["ab", "c"]
    with_images = nk.load_pickle(DIRECTORY / "picture-display.pickle.xz")
    assert with_images.display([4]).get_preview(0).startswith((b"\x89PNG", b"\xff\xd8"))


def test_distances_recipes_and_results_are_migrated():
    distance = nk.load_pickle(DIRECTORY / "distance.pickle.xz")
    assert distance([0, 0, 0], [1, 1, 1]) == pytest.approx(15**0.5)
    assert nk.load_pickle(DIRECTORY / "recipe-sentences.pickle.xz").feature_count == 4
    nearest, within = nk.load_pickle(DIRECTORY / "results.pickle.xz")
    assert nearest.to_sparse().shape == within.to_sparse().shape == (2, 80)


@pytest.mark.parametrize("kind", samples.KINDS)
def test_new_pickle_names_no_internal_module(kind):
    assert list_nearkin_names(samples.load_fixture(kind)) == {"nearkin"}


def test_unreadable_file_is_refused_by_name(tmp_path):
    path = tmp_path / "a.pickle"
    with pytest.raises(nk.FileError, match=r"cannot read .*a\.pickle"):
        nk.load_pickle(path)
    compressed = (DIRECTORY / "cosine.pickle.xz").read_bytes()
    for content in (b"", b"x,y\n1,2\n", compressed[:500], lzma.decompress(compressed)[:900]):
        path.write_bytes(content)
        with pytest.raises(nk.FormatError, match=r"a\.pickle is cut off"):
            nk.load_pickle(path)
