import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import nearkin as nk
from nearkin.estimators import PairwiseMetricLearner, mark_pairs
from nearkin.estimators.pair_targets import decode_pairs

rng = np.random.default_rng(0)
Y = rng.integers(3, size=300)
# One column tells the groups apart, and seven louder ones are noise.
X = np.column_stack([Y + rng.normal(0, 0.1, 300), rng.normal(0, 2, (300, 7))])
PARTIAL = np.where(np.arange(300) < 60, Y, -1)
PAIRS = np.array([rng.choice(300, 2, replace=False) for _ in range(300)])
IS_SAME = Y[PAIRS[:, 0]] == Y[PAIRS[:, 1]]
PAIR_TARGET = mark_pairs(X, PAIRS[IS_SAME], PAIRS[~IS_SAME])


def compute_accuracy(points):
    return np.mean(Y[nk.Index(points).nearest(k=1).ids[:, 0]] == Y)


@pytest.mark.parametrize("method", ["guided", "lego"])
def test_check_estimator_passes(method, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Or one check skips itself.
    results = check_estimator(PairwiseMetricLearner(method))
    assert {result["status"] for result in results} == {"passed"}


@pytest.mark.parametrize("method, gain", [("guided", 0.3), ("lego", 0.15)])
@pytest.mark.parametrize("y", [PARTIAL, PAIR_TARGET], ids=["labels", "pairs"])
def test_supervision_improves_neighbor_accuracy(y, method, gain):
    learner = PairwiseMetricLearner(method).fit(X, y)
    np.testing.assert_array_equal(learner.transform(X), X @ learner.components_.T)
    assert compute_accuracy(learner.transform(X)) > compute_accuracy(X) + gain
    assert learner.score(X, Y) == compute_accuracy(learner.transform(X))


def test_label_types_and_missing_markers_are_equivalent():
    expected = PairwiseMetricLearner().fit(X, PARTIAL).components_
    names = [None if label < 0 else "xyz"[label] for label in PARTIAL]
    for y in (names, pd.Series(names, dtype="string"), np.where(PARTIAL < 0, np.nan, PARTIAL)):
        np.testing.assert_array_equal(PairwiseMetricLearner().fit(X, y).components_, expected)


def test_pair_targets_follow_their_rows_into_a_fold():
    fold = np.random.default_rng(1).permutation(300)[:200]
    pairs, same = decode_pairs(PAIR_TARGET[fold], 200)
    inside = np.isin(PAIRS, fold).all(axis=1)
    assert sorted(np.sort(fold[pairs]).tolist()) == sorted(np.sort(PAIRS[inside]).tolist())
    assert same.tolist() == (Y[fold[pairs[:, 0]]] == Y[fold[pairs[:, 1]]]).tolist()


@pytest.mark.parametrize("y", [PARTIAL, PAIR_TARGET], ids=["labels", "pairs"])
def test_grid_search_scores_held_out_targets(y):
    pipeline = make_pipeline(StandardScaler(), PairwiseMetricLearner(n_clusters=3))
    grid = {"pairwisemetriclearner__method": ["guided", "lego"]}
    folds = KFold(3, shuffle=True, random_state=0)
    assert GridSearchCV(pipeline, grid, cv=folds, error_score="raise").fit(X, y).best_score_ > 0.8


def test_pairs_combine_with_classifier_labels():
    pipeline = make_pipeline(PairwiseMetricLearner(), KNeighborsClassifier())
    pipeline.fit(X[:200], Y[:200], pairwisemetriclearner__pairs=PAIR_TARGET[:200])
    assert pipeline.score(X[200:], Y[200:]) > 0.9
    alone = PairwiseMetricLearner().fit(X[:200], PARTIAL[:200]).components_
    both = PairwiseMetricLearner().fit(X[:200], PARTIAL[:200], pairs=PAIR_TARGET[:200]).components_
    assert not np.array_equal(alone, both)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: mark_pairs(X, same=[(0, 300)]), r"\(0, 300\) is out of range"),
        (lambda: mark_pairs(X, different=[(4, 4)]), "same row twice"),
        (lambda: mark_pairs(X, same=(0, 1)), "must list pairs"),
        (lambda: PairwiseMetricLearner().fit(X, pairs=PAIRS), "mark_pairs"),
        (lambda: PairwiseMetricLearner().fit(X, PAIRS), "mark_pairs"),
        (lambda: PairwiseMetricLearner().fit(X[:50], PAIR_TARGET), "marked on 300 rows"),
        (lambda: PairwiseMetricLearner().fit(X, np.full(300, -1)), "nothing to learn from"),
        (lambda: PairwiseMetricLearner().fit([[0], [np.nan]], [0, 1]), "row 1"),
        (lambda: PairwiseMetricLearner("nca").fit(X, Y), "nca"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises(nk.NearkinError, match=message):
        call()
