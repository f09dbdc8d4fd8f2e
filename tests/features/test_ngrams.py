"""Character n-gram features: unreduced for search, and reduced for teaching."""

import numpy as np
import pytest

from nearkin import Index
from nearkin.features.encoders import ngram_counts
from nearkin.features.encoders.ngram_counts import count_ngrams
from nearkin.features.recipe import Recipe

NAMES = ["Harbor Mill Bakery", "Golden Lotus Kitchen", "Old Town Cycle Repair"]


def compute_distance(a, b):
    return Index([*NAMES, a], "features").distance(a, b)


def test_hashes_of_stored_recipes_are_stable():
    expected = [292777, 373515, 2377390, 3298807, 3960104, 4160344]
    assert count_ngrams(["ab"]).indices.tolist() == expected
    # " ab", "ab " and " ab ", of which none spans two words.
    search_hashes = count_ngrams(["ab"], for_search=True).indices.tolist()
    assert len(search_hashes) == 3
    assert set(search_hashes) < {value & ~1 for value in expected}


def test_sparse_features_equal_a_direct_computation():
    texts = ["red wool scarf", "red wool hat", "blue steel kettle"]
    ngrams = [[f" {t} "[i : i + n] for n in (3, 4) for i in range(len(t) + 3 - n)] for t in texts]
    vocabulary = sorted(set().union(*ngrams))
    counts = np.array([[row.count(ngram) for ngram in vocabulary] for row in ngrams])
    idf = 1 + np.log((1 + len(texts)) / (1 + (counts > 0).sum(axis=0)))
    factors = [0.7 if " " in ngram[1:-1] else 1 for ngram in vocabulary]
    expected = (counts > 0) * (1 + np.log(counts.clip(1))) * idf**1.5 * factors
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    actual = Recipe.fit(texts, sparse=True).transform(texts)
    np.testing.assert_allclose((actual @ actual.T).toarray(), expected @ expected.T, atol=1e-3)


@pytest.mark.parametrize("sparse", [False, True])
def test_unseen_ngrams_count(sparse):
    features = Recipe.fit(NAMES, sparse=sparse).transform([NAMES[0], f"{NAMES[0]} Kyoto"])
    assert 0.1 < np.sqrt(((features[[0]] - features[[1]]) ** 2).sum()) < 1


@pytest.mark.parametrize("sparse", [False, True])
def test_features_do_not_depend_on_the_batch_or_the_order_of_fitting(sparse, monkeypatch):
    texts = [f"item {n * n} of lot {n % 7} " * (n % 4) for n in range(60)]
    expected = Recipe.fit(texts, sparse=sparse).transform(texts)
    monkeypatch.setattr(ngram_counts, "BATCH_CHARACTERS", 50)
    actual = Recipe.fit(texts[::-1], sparse=sparse).transform(texts)
    assert (actual != expected).sum() == 0


@pytest.mark.parametrize(
    ("a", "b"), [("Panasonic KX-TS108W", "panasonic kxts108w."), ("Lee,Ann", "Lee (Ann)")]
)
def test_punctuation_is_ignored(a, b):
    assert compute_distance(a, b) == 0


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("disk 1.5 TB", "disk 15 TB"),
        ("C++ primer", "C# primer"),
        ("dog bites man", "man bites dog"),
    ],
)
def test_decimals_symbols_and_word_order_count(a, b):
    assert 0.1 < compute_distance(a, b) < 1.3


def test_two_character_words_match_in_cjk_text():
    assert compute_distance("私は東京に住む", "あの東京の大学") < compute_distance(
        "私は東京に住む", "あの大阪の大学"
    )


def test_blank_text_is_as_far_as_an_unrelated_one():
    assert compute_distance("", NAMES[0]) == pytest.approx(2**0.5)
    assert compute_distance("", "  ") == 0


def test_rare_ngrams_count_beside_other_columns():
    rows = {"name": [f"acme turbo blender model {n * 7919 % 10007}" for n in range(500)]}
    rows["price"] = [n % 2 for n in range(500)]
    queries = {
        "name": [name.replace("acme turbo ", "") for name in rows["name"]],
        "price": rows["price"],
    }
    assert Index(rows, "features").nearest(queries, 1).ids[:, 0].tolist() == list(range(500))
