"""A saved recipe keeps nothing of a row that its index lacks."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from nearkin import Index, InputError, Lesson
from nearkin.features.distance import Distance
from nearkin.features.encoders.ngram_counts import count_ngrams
from nearkin.features.recipe import Recipe

VERSION1_DIRECTORY = Path(__file__).parents[1] / "durability" / "version1"
WORDS = ["card", "lost", "refund", "late", "parcel", "broken", "please", "where", "order", "fee"]


def create_rows(row_count):
    rng = np.random.default_rng(0)
    return {
        "note": [" ".join(rng.choice(WORDS, 5)) for _ in range(row_count)],
        "ward": ["surgery", "maternity"] * (row_count // 2),
    }


@pytest.mark.parametrize("columns", [["ward"], ["note", "ward"]])
@pytest.mark.parametrize("use_pickle", [False, True])
def test_removed_rows_leave_no_category_value_or_ngram(tmp_path, columns, use_pickle):
    rows = create_rows(40)
    rows["note"][:2] = ["zygmunt qwixby lost", "zygmunt qwixby late"]
    rows["ward"][:2] = ["oncology"] * 2
    rows = {name: rows[name] for name in columns} | {"age": [row % 9 for row in range(40)]}
    index = Index(rows, "features")
    encoders = index.distance.recipe.encoders
    private = [b"oncology", encoders["ward"].digests[1].encode()]
    hashes = count_ngrams(["zygmunt qwixby"], for_search=True).indices
    if "note" in columns:
        assert np.isin(hashes, encoders["note"].ngrams).all()
    index.remove([0, 1])
    queries = {name: cells[2:] for name, cells in rows.items()}
    expected = index.nearest(queries, 5)

    index.save(tmp_path / "rows.nk")
    content = pickle.dumps(index) if use_pickle else (tmp_path / "rows.nk").read_bytes()
    loaded = pickle.loads(content) if use_pickle else Index.load(tmp_path / "rows.nk")
    assert not any(value in content for value in private)
    if "note" in columns:
        assert not np.isin(hashes, loaded.distance.recipe.encoders["note"].ngrams).any()
    np.testing.assert_array_equal(loaded.nearest(queries, 5), expected)


@pytest.mark.parametrize("columns", [["ward"], ["note", "ward"]])
@pytest.mark.parametrize("has_given_recipe", [False, True])
def test_saving_changes_no_search_result(tmp_path, columns, has_given_recipe):
    rows = create_rows(40)
    rows["note"][:2] = ["zygmunt qwixby lost", "zygmunt qwixby late"]
    rows["ward"][:2] = ["oncology"] * 2
    rows = {name: rows[name] for name in columns} | {"age": [row % 9 for row in range(40)]}
    distance = Distance(Recipe.fit(rows, sparse=True))
    if has_given_recipe:
        index = Index({name: cells[2:] for name, cells in rows.items()}, distance)
        index.remove([5])
        assert all(index.distance.recipe.encoders["ward"].digests)
    else:
        index = Index(rows, "features")
        index.remove([1, 0])
    expected = index.nearest(rows, 5)

    index.save(tmp_path / "rows.nk")
    for copy in (
        index,
        pickle.loads(pickle.dumps(index)),
        Index.load(tmp_path / "rows.nk", distance),
    ):
        np.testing.assert_array_equal(copy.nearest(rows, 5), expected)


@pytest.mark.parametrize("row_count", [10, 100, 1000])
def test_taught_index_holds_no_category_value_or_rare_ngram_of_its_lesson(tmp_path, row_count):
    rows = create_rows(row_count)
    rows["note"][3], rows["ward"][3] = "zygmunt qwixby lost", "oncology"
    distance = Lesson(rows, clusters=2).distance()
    Index({"note": ["a", "b"], "ward": ["c", "d"]}, distance).save(tmp_path / "dummy.nk")
    assert b"oncology" not in (tmp_path / "dummy.nk").read_bytes()
    stored = Index.load(tmp_path / "dummy.nk").distance
    hashes = np.setdiff1d(count_ngrams(["zygmunt qwixby"]).indices, count_ngrams(WORDS).indices)
    assert not np.isin(hashes, stored.recipe.encoders["note"].ngrams).any()
    np.testing.assert_array_equal(stored.embed(rows), distance.embed(rows))


def test_stored_ngram_weights_do_not_span_the_fitted_texts():
    """At full rank each text lies in the span of the weights, where a sparse solver finds it."""
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(150)]
    texts = [" ".join(rng.choice(words, 8)) for _ in range(100)]
    encoder = Recipe.fit(texts).encoders["text"]
    counts = count_ngrams(texts)[:, encoder.ngrams].toarray()
    idf = 1 + np.log(101 / (1 + (counts > 0).sum(axis=0)))
    basis = np.linalg.qr(encoder.weights / idf[:, None]).Q
    tfidf = counts * idf
    explained = ((tfidf @ basis) ** 2).sum(axis=1) / (tfidf**2).sum(axis=1)
    assert explained.max() < 0.8


def test_version1_taught_distance_is_not_saved_with_a_new_index(tmp_path):
    stored = Index.load(VERSION1_DIRECTORY / "taught.nk")
    assert stored.distance.contains_training_rows
    copied = Distance.from_state(stored.distance.to_state())
    index = Index(stored.display(stored.ids), copied)
    np.testing.assert_allclose(index.nearest(k=3).distances, stored.nearest(k=3).distances)
    for store in (lambda: index.save(tmp_path / "new.nk"), lambda: pickle.dumps(index)):
        with pytest.raises(InputError, match="contains its lesson's rows"):
            store()
    assert not list(tmp_path.iterdir())
    stored.save(tmp_path / "same.nk")
    assert len(Index.load(tmp_path / "same.nk")) == len(stored)
