"""The metric and the preprocessing that `Index` gives a table's columns."""

import pickle

import numpy as np
import pandas as pd
import pytest

from nearkin import Index, InputError, Lesson, MetricError, mahalanobis

OSLO_TO_STOCKHOLM = 416
LONGITUDES, LATITUDES = [10.75, 18.07], [59.91, 59.33]


def get_first_distance(index):
    return index.nearest(k=1).distances[0, 0]


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, dict, lambda c: pd.DataFrame(c).to_dict("records")]
)
def test_named_metric_uses_every_number(convert):
    columns = {"page": [1, 1], "file": [0, 3], "has_url": [0, 4], "id": [0, 12], "note": ["a", "b"]}
    assert get_first_distance(Index(convert(columns))) == 13
    assert Index([[1, 0, 0, 0]]).nearest(convert(columns), 1).distances.tolist() == [[0], [13]]


@pytest.mark.parametrize(
    "names",
    [("X", "Y"), ("lon1", "lat1"), ("longitud", "latitud"), ("経度", "緯度"), ("lng", "north")],
)
@pytest.mark.parametrize("order", [1, -1])
def test_coordinate_order_follows_understood_names(names, order):
    rows = dict(list(zip(names, (LONGITUDES, LATITUDES), strict=True))[::order])
    assert get_first_distance(Index(rows, "haversine")) == pytest.approx(OSLO_TO_STOCKHOLM, abs=1)


def test_unknown_coordinate_names_are_refused_unless_values_settle_the_order():
    with pytest.raises(InputError, match="which of 'a', 'b' is the latitude"):
        Index({"a": LONGITUDES, "b": LATITUDES}, "haversine")
    index = Index({"a": [151.2, 151.2], "b": [-33.0, -34.0]}, "haversine")
    assert get_first_distance(index) == pytest.approx(111.2, abs=0.1)


@pytest.mark.parametrize("convert", [bool, str])
@pytest.mark.parametrize(("metric", "expected"), [("hamming", 2), ("jaccard", 2 / 3)])
def test_boolean_columns_are_bits(convert, metric, expected):
    bits = {"a": [True, True], "b": [True, False], "c": [False, True], "d": [False, False]}
    rows = {"label": ["x", "y"]} | {name: list(map(convert, cells)) for name, cells in bits.items()}
    assert get_first_distance(Index(rows, metric)) == pytest.approx(expected)


@pytest.mark.parametrize(
    "cells",
    [
        ['["a","b"]', '["b", "a"]', '["a","c","d"]'],
        [["a", "b"], ["b", "a"], ["a", "c", "d"]],
        ["[4, 7]", "[7, 4]", "[4, 8, 9]"],
    ],
)
def test_lists_are_sets_under_jaccard(cells):
    index = pickle.loads(pickle.dumps(Index({"tags": cells}, "jaccard")))
    assert index.nearest({"tags": cells[:1]}, 3).distances.tolist() == [[0, 0, 0.75]]


def test_equal_length_lists_of_ids_are_sets_under_jaccard():
    assert get_first_distance(Index({"items": [[4, 7], [7, 4]]}, "jaccard")) == 0


def test_vectors_written_as_text_are_vectors():
    index = Index({"embedding": ["[1.0, 0.0]", "[4.0, 4.0]"]}, "auto")
    assert (index.metric, get_first_distance(index)) == ("euclidean", 5)


@pytest.mark.parametrize("character", ["\u00a0", "\u202f", " \u200b", "\u200e "])
def test_invisible_characters_are_not_edits(character):
    index = Index({"name": ["Ann Lee", f"Ann{character}Lee"]}, "levenshtein")
    assert get_first_distance(index) == 0
    assert index.nearest([f"Ann{character}Lee"], 2).distances.tolist() == [[0, 0]]


def test_auto_gives_names_edit_distance_and_titles_ngrams():
    assert Index(["Ann Lee", "", "", "Bo Ray"], "auto").metric == "levenshtein"
    titles = [
        "a short history of the bicycle and its makers",
        "",
        "",
        "on the origin of all species",
    ]
    assert Index(titles, "auto").distance.recipe.is_sparse
    products = [
        "tax pro",
        "tax pro 2007",
        "photo suite 9",
        "photo suite 9 upgrade for mac os x",
    ] * 2
    assert Index([*products, "home design studio deluxe 12 dvd"], "auto").distance is not None


def test_cosine_on_text_is_half_the_squared_feature_distance():
    texts = ["red wool scarf", "red woollen scarf", "steel kettle", ""]
    cosine = Index(texts, "cosine").nearest(["wool scarf"], 4)
    features = Index(texts, "features").nearest(["wool scarf"], 4)
    assert cosine.ids[0, :2].tolist() == features.ids[0, :2].tolist() == [0, 1]
    np.testing.assert_allclose(cosine.distances, features.distances**2 / 2, atol=1e-6)


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("euclidean", (2 * 3**2 + 4**2) ** 0.5),
        ("manhattan", 2 * 3 + 4),
        ("chebyshev", 2 * 3),
    ],
)
def test_weight_multiplies_its_term_of_a_named_metric(metric, expected):
    index = Index({"x": [0, 3], "y": [0, 4]}, metric, weights={"x": 2})
    assert get_first_distance(index) == pytest.approx(expected)
    assert index.nearest([[3, 4]], 1).distances.tolist() == [[0]]


def test_weights_are_refused_where_they_have_no_meaning():
    with pytest.raises(InputError, match="takes no weights"):
        Index({"lat": LATITUDES, "lon": LONGITUDES}, "haversine", weights={"lat": 2})


def test_taught_distance_has_the_bits_of_the_index():
    rows = np.random.default_rng(0).normal(size=(150, 20))
    lesson = Lesson(rows, clusters=3)
    for row in range(0, 20, 2):
        lesson.answer(row, row + 1, "same" if row % 4 else "different")
    distance = lesson.distance()
    distances, ids = Index(rows, distance).nearest(k=1)
    assert [distance(rows[row], rows[other]) for row, (other,) in enumerate(ids)] == [
        *distances[:, 0]
    ]


def test_sparse_feature_distance_has_the_bits_of_the_index():
    rows = [{"title": f"widget {n * n} of series {n % 3}", "price": n % 7} for n in range(30)]
    index = Index(rows, "features")
    distances, ids = index.nearest(k=1)
    actual = [index.distance(rows[row], rows[other]) for row, (other,) in enumerate(ids)]
    assert actual == distances[:, 0].tolist()


def test_masked_mahalanobis_matrix_is_refused():
    with pytest.raises(MetricError, match=r"row 1 .* masked"):
        mahalanobis(np.ma.array(np.eye(2), mask=[[0, 0], [0, 1]]))


@pytest.mark.parametrize("offset", [0, 1_700_000_000_000_000])
def test_mahalanobis_subtracts_first_in_the_index_and_for_one_pair(offset):
    matrix = np.array([[2, 1, 0], [1, 2, 0], [0, 0, 1]])
    rows = np.random.default_rng(0).integers(0, 12, (500, 3)) + np.array([offset, 0, 0])
    expected = np.sqrt(np.einsum("ij,jk,ik->i", rows - rows[0], matrix, rows - rows[0]))
    distance = mahalanobis(matrix)
    _, ids, distances = pickle.loads(pickle.dumps(Index(rows, distance))).within(rows[:1], 3)
    assert ids.tolist() == [row for row in expected.argsort(kind="stable") if expected[row] <= 3]
    assert distances.tolist() == expected[ids].tolist() == [distance(rows[0], rows[i]) for i in ids]


def test_named_metric_uses_numbers_beside_a_vector_column():
    rows = {"label": ["a", "b"], "embedding": [[0.0, 0.0], [3.0, 0.0]], "page": [1, 5]}
    assert Index(rows).nearest(k=1).distances.tolist() == [[5.0], [5.0]]
    assert Index(rows, "manhattan").nearest(rows, k=2).distances.tolist() == [[0, 7], [0, 7]]


def test_named_metric_refuses_a_numeric_id_beside_a_vector_column():
    rows = {"item_id": [7, 90], "embedding": [[0.0, 0.0], [3.0, 0.0]]}
    with pytest.raises(InputError, match="'item_id' looks like an id"):
        Index(rows)
    assert get_first_distance(Index(rows, "auto")) == 3
