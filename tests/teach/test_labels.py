"""`Lesson` and the estimator read labels by one rule."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearkin as nk
from nearkin.estimators import PairwiseMetricLearner

ROWS = np.random.default_rng(0).normal(size=(6, 2))

LABEL_FORMS = {
    "integers": [0, -1, -1, 1, -1, -1],
    "floats": np.array([0.0, np.nan, -1.0, 1.0, np.nan, np.nan]),
    "strings": ["0", "-1", "", "1", "NA", "?"],
    "decimal strings": ["0.0", "-1.0", " ", "1.0", "n/a", "nan"],
    "objects": [0, None, pd.NA, "1", pd.NaT, np.nan],
    "masked array": np.ma.masked_equal([0, -9999, -9999, 1, -9999, -9999], -9999),
    "masked values in a list": [0, np.ma.masked, -1, 1, -1, -1],
    "pandas": pd.Series([0, None, None, 1, None, None], dtype="Int64"),
    "polars": pl.Series([0, None, None, 1, None, None]),
}


def list_named_rows(lesson):
    names = lesson.outcome.group_names
    return [(assignment.row, names[assignment.group]) for assignment in lesson.assignments]


@pytest.mark.parametrize("labels", LABEL_FORMS.values(), ids=LABEL_FORMS)
def test_lesson_and_estimator_skip_the_same_values(labels):
    assert list_named_rows(nk.Lesson(ROWS, labels=labels)) == [(0, "0"), (3, "1")]
    expected = PairwiseMetricLearner().fit(ROWS, LABEL_FORMS["integers"]).components_
    np.testing.assert_array_equal(PairwiseMetricLearner().fit(ROWS, labels).components_, expected)


@pytest.mark.parametrize("form", ["integers", "floats", "strings", "decimal strings"])
def test_label_column_follows_the_same_rule(form):
    lesson = nk.Lesson({"x": ROWS[:, 0], "known": LABEL_FORMS[form]}, labels="known")
    assert list_named_rows(lesson) == [(0, "0"), (3, "1")]


def test_words_for_absence_are_labels():
    lesson = nk.Lesson(ROWS, labels={0: "None", 1: "missing", 2: None})
    assert list_named_rows(lesson) == [(0, "None"), (1, "missing")]


def test_each_label_is_one_assignment():
    rows = np.random.default_rng(0).normal(size=(300, 4))
    lesson = nk.Lesson(rows, labels={row: f"g{row}" for row in range(100)})
    assert (len(lesson.assignments), lesson.answers, lesson.can_undo) == (100, [], False)
    assert lesson.labels[:100].tolist() == list(range(100))


@pytest.mark.parametrize("method", ["guided", "lego"])
def test_no_question_is_about_two_labeled_rows(method):
    truth = np.arange(90) % 3
    rows = np.eye(3)[truth] * 3 + np.random.default_rng(0).normal(size=(90, 3))
    lesson = nk.Lesson(rows, labels=np.where(np.arange(90) < 30, truth, -1), method=method)
    for _ in range(12):
        a, b = lesson.question()
        assert max(a, b) >= 30
        lesson.answer(a, b, "same" if truth[a] == truth[b] else "different")
