"""A recipe gives each column a role, and turns any later rows into the same features."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from nearkin import FormatError, Index, InputError, InputTypeError, TooLargeError
from nearkin.features import recipe as recipes
from nearkin.features.recipe import Recipe
from nearkin.storage.archive import read_archive, write_archive
from nearkin.tables.table import Table

ROW_COUNT = 40
WORDS = ["card", "lost", "refund", "late", "parcel", "broken", "my", "please", "where"]


@pytest.fixture(scope="module")
def mixed_table():
    rng = np.random.default_rng(0)
    return Table(
        {
            "line": rng.permutation(ROW_COUNT) + 100,
            "CustomerID": rng.integers(0, 9, ROW_COUNT),
            "zip": [f"0{n}" for n in rng.integers(1000, 1005, ROW_COUNT)],
            "ticket": [f"T-{n * 7}" for n in range(ROW_COUNT)],
            "mass": ["NA", *(f"{x:.2f}".replace(".", ",") for x in rng.random(ROW_COUNT - 1) * 9)],
            "region": rng.choice(["NA", "EU"], ROW_COUNT),
            "day": [f"2024-01-{day:02}" for day in rng.integers(1, 29, ROW_COUNT)],
            "note": [" ".join(rng.choice(WORDS, 6)) for _ in range(ROW_COUNT)],
            "same": ["x"] * ROW_COUNT,
        }
    )


@pytest.fixture(scope="module")
def recipe(mixed_table):
    return Recipe.fit(mixed_table)


def test_role_inference_on_mixed_table(recipe):
    assert recipe.roles == dict.fromkeys(["line", "CustomerID", "zip", "ticket"], "id") | {
        "mass": "number",
        "region": "category",
        "day": "date",
        "note": "text",
        "same": "ignored",
    }


def test_row_features_are_independent_of_batch_and_serialization(mixed_table, recipe):
    file = io.BytesIO()
    write_archive(file, recipe.to_state())
    restored, features = (
        Recipe.from_state(read_archive(file, "recipe")),
        recipe.transform(mixed_table),
    )
    for row in range(ROW_COUNT):
        alone = {
            name.upper(): mixed_table.get_strings(name, [row])
            for name in reversed(mixed_table.names)
        }
        np.testing.assert_array_equal(restored.transform(alone)[0], features[row])


def test_numbers_are_standardized_with_missing_indicator():
    features = Recipe.fit({"x": [1, 3, None]}).transform({"x": [1, 3, None, 2]})
    np.testing.assert_allclose(features, [[-1, 0], [1, 0], [0, 0.5], [0, 0]], atol=1e-15)


def test_huge_numbers_do_not_overflow():
    rows = {"x": [1e308, -1e308]}
    assert Recipe.fit(rows).transform(rows).tolist() == [[1], [-1]]


def test_category_normalization_and_unseen_levels():
    recipe = Recipe.fit({"kind": ["red", "NA", "red", "NA"], "x": [1, 2, 3, 4]}).drop_columns("x")
    features = recipe.transform({"kind": [" Red.", "ｒｅｄ", "NA", "", "green"]})
    assert features.tolist() == [[0, 1], [0, 1], [1, 0], [0, 0], [0, 0]]


def test_transform_reuses_fitted_decimal_mark():
    recipe = Recipe.fit({"x": ["0,5", "1.000"]}, scale=False)
    assert recipe.transform({"x": ["1.234"]}).tolist() == [[1234]]
    assert recipe.transform({"x": ["1.234", "0.5"]}).tolist() == [[1.234], [0.5]]


def test_non_numeric_cell_is_refused_without_category_role():
    rows = {"size": ["1", "2", "1", "2", "4+"], "x": [1, 2, 3, 4, 6]}
    with pytest.raises(InputError, match=r"'size'.*row 4 has '4\+'"):
        Recipe.fit(rows)
    assert Recipe.fit(rows, roles={"size": "category"}).feature_count == 4


def test_unscaled_recipe_preserves_numbers():
    rows = {"id": [f"a{n}" for n in range(30)], "x": range(30), "name": ["a"] * 30, "y": [5] * 30}
    recipe = Recipe.fit(rows, scale=False)
    assert recipe.transform({"y": [2], "x": [1e9 + 1]}).tolist() == [[1e9 + 1, 2]]
    assert recipe.transform([[3, 4]]).tolist() == [[3, 4]]
    with pytest.raises(InputError, match="row 1 of column 'y' has no value"):
        recipe.transform({"x": [1, 2], "y": [1, None]})


def test_unscaled_recipe_keeps_booleans_and_large_integers():
    rows = {"row": [1, 2], "time": [10**17, 10**18], "ok": [True, False]}
    assert Recipe.fit(rows, scale=False).transform(rows).tolist() == [[1, 1e17, 1], [2, 1e18, 0]]


def test_array_is_used_unchanged():
    rows = np.array([[4096, 1], [4096.5, 2]], np.float32)
    features = Recipe.fit(rows).transform(rows)
    assert features.dtype == np.float32
    np.testing.assert_array_equal(features, rows)


def test_vector_column_excludes_other_columns():
    recipe = Recipe.fit({"title": ["a", "b"], "embedding": [[0.0, 1.0], [2.0, 3.0]]})
    assert recipe.roles == {"embedding": "vector", "title": "ignored"}
    assert recipe.transform(np.ones((1, 2))).tolist() == [[1, 1]]


def test_explicit_columns_override_id_inference(mixed_table):
    assert list(Recipe.fit(mixed_table, columns=[" Mass", "line"]).spans) == ["mass", "line"]
    assert "mass" not in Recipe.fit(mixed_table, ignore=["MASS", "note"]).spans


def test_missing_column_error_names_the_column(mixed_table, recipe):
    with pytest.raises(InputError, match="missing column 'day'"):
        recipe.transform(mixed_table.select_columns(["mass", "region", "note"]))
    with pytest.raises(InputError, match="no column 'weight'"):
        Recipe.fit(mixed_table, columns=["weight"])


def test_texts_with_shared_ngrams_are_nearest():
    texts = ["my card is lost", "I lost my card", "refund the parcel", "parcel refund please"]
    recipe = Recipe.fit(texts)
    features = recipe.transform(texts)
    assert np.argsort(-features @ features.T)[:, 1].tolist() == [1, 0, 3, 2]
    np.testing.assert_array_equal(recipe.transform(["MY  card is lost"])[0], features[0])
    assert np.isfinite(recipe.transform(["", "日本"])).all()


def test_feature_count_limit(monkeypatch, mixed_table, recipe):
    monkeypatch.setattr(recipes, "MAX_FEATURE_VALUES", 100)
    with pytest.raises(TooLargeError, match="fewer columns"):
        recipe.transform(mixed_table)


def test_corrupt_state_raises_format_error(recipe):
    state = recipe.to_state()
    state["encoders"][-1]["grams"] = state["encoders"][-1]["grams"] - 2**30
    with pytest.raises(FormatError, match="damaged"):
        Recipe.from_state(state)


def test_times_of_day_are_dates():
    rows = {"start": ["9:00", "10:30:00", "12:00 pm"], "n": [1, 5, 2]}
    recipe = Recipe.fit(rows)
    assert recipe.roles["start"] == "date"
    assert recipe.transform(rows)[:, 0] == pytest.approx([-(1.5**0.5), 0, 1.5**0.5])


def test_single_frame_row_is_aligned_by_name():
    frame = pd.DataFrame({"x": [0.0, 1, 5], "y": [5.0, 1, 0]})
    swapped = frame.iloc[2][["y", "x"]]
    assert Index(frame).nearest(swapped, k=1).ids.tolist() == [[2]]
    recipe = Recipe.fit(frame)
    for row in (swapped, [5, 0], np.array([5.0, 0])):
        assert recipe.transform(row).tolist() == recipe.transform(frame)[2:].tolist()


def test_lazy_frame_is_refused():
    with pytest.raises(InputTypeError, match="collect"):
        Recipe.fit(pl.LazyFrame({"x": [1, 2]}))


def test_date_and_number_columns_are_not_interchangeable():
    dates, numbers = {"when": np.array(["2020-01-01", "2021-01-01"], "M8[D]")}, {"when": [43831, 9]}
    for fitted, later in ((dates, numbers), (numbers, dates)):
        with pytest.raises(InputError, match="'when' should hold"):
            Recipe.fit(fitted).transform(later)


def test_integer_categories_match_float_spelling():
    recipe = Recipe.fit({"class": ["1", "2"]}, roles={"class": "category"})
    assert recipe.transform({"class": ["2.0", "1.0"]}).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("sparse", [False, True])
def test_weight_multiplies_the_squared_distance_of_its_column(mixed_table, sparse):
    weights = {"mass": 4, "note": 0.25, "region": 2, "day": 1}
    plain = Recipe.fit(mixed_table, sparse=sparse)
    weighted = Recipe.from_state(Recipe.fit(mixed_table, weights=weights, sparse=sparse).to_state())
    assert weighted.weights == weights
    expected, actual = plain.transform(mixed_table), weighted.transform(mixed_table)
    for name, span in plain.spans.items():
        squares = [(features[:, span] ** 2).sum() for features in (actual, expected)]
        assert squares[0] == pytest.approx(weights[name] * squares[1])


def test_zero_weight_excludes_a_column(mixed_table):
    assert Recipe.fit(mixed_table, weights={"MASS": 0}).roles["mass"] == "ignored"


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"mass": -1}, "weight of column 'mass'"),
        ({"mass": float("nan")}, "weight of column 'mass'"),
        ({"mass": "2"}, "weight of column 'mass'"),
        ({"height": 2}, "no column 'height'"),
        ({"zip": 2}, "'zip' has a weight, but is not compared"),
    ],
)
def test_invalid_weights_are_refused(mixed_table, weights, message):
    with pytest.raises(InputError, match=message):
        Recipe.fit(mixed_table, weights=weights)


def test_refit_keeps_roles_and_weights_and_forgets_absent_levels():
    rows = {"kind": ["a", "b", "c"] * 2, "x": [1, 2, 3, 4, 5, 7]}
    recipe = Recipe.fit(rows, weights={"x": 4}).refit(Table({"kind": ["a", "b"], "x": [0, 2]}))
    assert recipe.transform({"kind": ["b"], "x": [2]}).tolist() == [[0, 1, 2]]


def test_rare_stray_cell_is_missing_and_noted_but_refused_by_a_named_metric():
    rows = {"price": ["xx" if row == 7 else f"{row % 13}.5" for row in range(2000)]}
    recipe = Recipe.fit(rows)
    assert recipe.transform(rows)[7].tolist() == [0, 0.5]
    assert len(recipe.notes) == 1
    assert "row 7" in recipe.notes[0]
    with pytest.raises(InputError, match="row 7"):
        Index(rows)
