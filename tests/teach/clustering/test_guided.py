import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

import nearkin as nk
from nearkin.teach.clustering.guided.spectral import find_largest_eigenpairs
from nearkin.teach.clustering.linear_metric import learn_components

DIGITS, DIGIT = load_digits(return_X_y=True)


def simulate_answers(lesson, truth, count, wrong=()):
    for step in range(count):
        a, b = lesson.question()
        lesson.answer(a, b, "same" if (truth[a] == truth[b]) != (step in wrong) else "different")
    return lesson


def make_hidden_groups(count=300):
    """Two groups that differ in one column, among blobs that differ far more in the others."""
    random = np.random.default_rng(0)
    truth, blob = random.integers(2, size=(2, count))
    rows = random.normal(size=(count, 4)) + 12 * blob[:, None]
    rows[:, 0] = random.normal(size=count) + 7 * truth
    return rows, truth


def test_unnatural_grouping_is_learned_and_generalizes():
    parity = DIGIT % 2
    lesson = nk.Lesson(DIGITS[:1200], 2)
    assert adjusted_rand_score(parity[:1200], lesson.labels) < 0.4
    simulate_answers(lesson, parity, 40)
    assert adjusted_rand_score(parity[:1200], lesson.labels) > 0.9
    assert adjusted_rand_score(parity[1200:], lesson.predict(DIGITS[1200:])) > 0.8
    np.testing.assert_array_equal(lesson.predict(DIGITS[:1200]), lesson.labels)

    def compute_precision(metric):
        ids = nk.Index(DIGITS[:1200], metric=metric).nearest(DIGITS[1200:], k=300).ids
        return np.mean(parity[ids] == parity[1200:, None])

    assert compute_precision(lesson.distance()) > compute_precision("euclidean") + 0.15


@pytest.mark.parametrize(("verdict", "sign"), [("same", -1), ("different", 1)])
def test_surprising_answer_moves_its_pair_in_the_stated_direction(verdict, sign):
    lesson = nk.Lesson(DIGITS[:300], 10)
    labels, start = lesson.labels, lesson.distance()
    for a in range(8):
        b = np.flatnonzero((labels == labels[a]) != (verdict == "same"))[-1 - a]
        lesson.answer(a, b, verdict)
        assert (
            np.sign(lesson.distance()(DIGITS[a], DIGITS[b]) - start(DIGITS[a], DIGITS[b])) == sign
        )
        lesson.undo()


def test_cluster_count_is_inferred():
    rows, truth = make_hidden_groups()
    lesson = simulate_answers(nk.Lesson(rows), truth, 25)
    assert len(lesson.groups) == 2
    assert adjusted_rand_score(truth, lesson.labels) > 0.98


def test_rows_outside_the_sample_are_labeled_projected_and_answerable(monkeypatch):
    monkeypatch.setattr("nearkin.teach.clustering.sample.MAX_SAMPLE_SIZE", 200)
    rows, truth = make_hidden_groups(2000)
    lesson = simulate_answers(nk.Lesson(rows, 2), truth, 20)
    for row in range(1, 10):
        lesson.answer(row, 0, "same" if truth[row] == truth[0] else "different")
    assert adjusted_rand_score(truth, lesson.labels) > 0.98
    assert abs(np.corrcoef(lesson.map()[:, 0], truth)[0, 1]) > 0.9


@pytest.mark.parametrize("wrong", [3, 8, 14])
def test_wrong_answer_is_rechecked_and_overruled(wrong):
    rows, truth = make_hidden_groups()
    lesson = simulate_answers(nk.Lesson(rows, 2), truth, 50, wrong=[wrong])
    assert lesson.outcome.overruled == [lesson.answers[wrong].id]
    assert adjusted_rand_score(truth, lesson.labels) > 0.98


def test_ids_and_map_axes_are_stable_and_changes_are_reported():
    lesson = nk.Lesson(DIGITS[:600], 10)
    for _ in range(20):
        labels, coordinates = lesson.labels, lesson.map()
        simulate_answers(lesson, DIGIT, 1)
        np.testing.assert_array_equal(lesson.changed, np.flatnonzero(labels != lesson.labels))
        assert len(lesson.changed) < 150
        # No relabelling of the groups agrees better with the previous labels than the ids do.
        overlaps = contingency_matrix(labels, lesson.labels)
        best = overlaps[linear_sum_assignment(overlaps, maximize=True)].sum()
        assert np.count_nonzero(labels == lesson.labels) >= best - 15
        assert ((coordinates * lesson.map()).sum(axis=0) > 0).all()


def test_importance_finds_the_column_and_keep_restores_it():
    rows, truth = make_hidden_groups()
    lesson = simulate_answers(nk.Lesson(dict(zip("abcd", rows.T, strict=True)), 2), truth, 40)
    labels = lesson.labels
    assert lesson.importance["a"] > 0.9
    assert lesson.settled
    assert lesson.record[-10:].mean() > 0.8
    lesson.drop("a")
    assert list(lesson.importance) == list("bcd")
    assert adjusted_rand_score(truth, lesson.labels) < 0.3
    lesson.keep("a")
    np.testing.assert_array_equal(lesson.labels, labels)


def test_two_lassos_and_one_cannot_link_define_two_groups():
    rows, truth = make_hidden_groups()
    lesson = nk.Lesson(rows, 2)
    lassos = [np.flatnonzero(truth == group)[:15] for group in (0, 1)]
    for lasso in lassos:
        lesson.together(lasso)
    lesson.answer(lassos[0][0], lassos[1][0], "different")
    assert adjusted_rand_score(truth, lesson.labels) > 0.95


def test_lasso_preserves_other_cluster_labels():
    truth = np.arange(400) % 8
    lesson = nk.Lesson(np.eye(8)[truth] * 12 + np.random.default_rng(0).normal(size=(400, 8)), 8)
    labels = lesson.labels
    for group in range(3):
        lesson.together(np.flatnonzero(truth == group))
        np.testing.assert_array_equal(lesson.labels, labels)


@pytest.mark.parametrize("method", ["guided", "lego"])
def test_components_stretch_the_separating_column(method):
    rows, truth = make_hidden_groups()
    rows[:, 1:] /= 2
    labels = np.where(np.arange(300) < 40, truth, -1)
    embedded = rows @ learn_components(rows, label_codes=labels, method=method).T

    def compute_between_share(x):
        return np.sum((x[truth == 0].mean(0) - x[truth == 1].mean(0)) ** 2) / 4 / x.var(0).sum()

    assert compute_between_share(embedded) > compute_between_share(rows) + 0.1


def test_eigenvalues_match_a_dense_solver_on_a_disconnected_graph():
    ring = sparse.csr_array((np.roll(np.eye(100), 1, 0) + np.roll(np.eye(100), -1, 0)) / 2)
    matrix = sparse.block_diag([ring] * 6, format="csr").astype(np.float32)
    values, _ = find_largest_eigenpairs(matrix, 60, seed=0)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix.toarray())[:-61:-1], atol=1e-3)


def make_topics(row_count=600, topic_count=16):
    """Unit vectors in 96 dimensions near their topic's axis, of which a fifth are mostly noise."""
    random, truth = np.random.default_rng(0), np.arange(row_count) % topic_count
    strengths = np.where(random.random(row_count) < 0.2, 1.5, 5.0)[:, None]
    rows = strengths * np.eye(topic_count, 96)[truth] + random.normal(size=(row_count, 96))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), truth


def test_answers_improve_many_topics_with_outliers():
    rows, truth = make_topics()
    lesson = nk.Lesson(rows, 16)
    initial_score = adjusted_rand_score(truth, lesson.labels)
    simulate_answers(lesson, truth, 80)
    assert len(lesson.groups) == 16
    assert adjusted_rand_score(truth, lesson.labels) > initial_score + 0.03


def test_confidence_grows_with_answers_and_is_lower_for_wrong_rows():
    lesson = nk.Lesson(DIGITS[:600], 10)
    initial_confidence = lesson.confidence.mean()
    for _ in range(25):
        row = lesson.suggest_row()
        lesson.assign_group(row, str(DIGIT[row]))
    names = lesson.outcome.group_names
    is_right = np.array([names.get(label) for label in lesson.labels]) == DIGIT[:600].astype(str)
    assert initial_confidence + 0.05 < lesson.confidence.mean() < is_right.mean() + 0.05
    assert lesson.confidence[~is_right].mean() < lesson.confidence[is_right].mean() - 0.05


def test_seed_of_a_named_group_is_not_suggested_first():
    lesson = nk.Lesson(DIGITS[:300], 3)
    for group in lesson.groups:
        lesson.rename(group.id, f"named {group.id}")
    assert lesson.confidence[lesson.suggest_row()] < np.median(lesson.confidence)
