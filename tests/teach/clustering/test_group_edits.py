"""Assigning, merging, splitting and naming groups; their stable ids; undo and redo."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import nearkin as nk

pytestmark = pytest.mark.parametrize("method", ["guided", "lego"])


def make_blobs(row_count=300, group_count=5, spread=1.0, seed=0):
    truth = np.arange(row_count) % group_count
    noise = np.random.default_rng(seed).normal(size=(row_count, 6))
    return np.eye(group_count, 6)[truth] * 8 + spread * noise, truth


def answer_questions(lesson, truth, count):
    for _ in range(count):
        a, b = lesson.question()
        lesson.answer(a, b, "same" if truth[a] == truth[b] else "different")


def read_state(lesson):
    arrays = lesson.labels, lesson.confidence, lesson.map(), lesson.outcome.embedded
    return (
        *(array.tolist() for array in arrays),
        *(lesson.answers, lesson.assignments, lesson.groups, lesson.clusters, lesson.dropped),
        *(lesson.question(), lesson.suggest_row(), lesson.outcome.overruled),
    )


def get_row_names(lesson):
    names = {group.id: group.name for group in lesson.groups}
    return [names[label] for label in lesson.labels]


def test_suggested_rows_name_every_group_and_end(method):
    rows, truth = make_blobs(20)
    lesson = nk.Lesson(rows, 5, method=method)
    for count in range(1, 21):
        row = lesson.suggest_row()
        lesson.assign_group(row, "abcde"[truth[row]])
        if count == 5:
            assert get_row_names(lesson) == list("abcde") * 4
    assert (lesson.suggest_row(), lesson.question(), lesson.clusters) == (None, None, 5)


def test_new_name_claims_the_best_unnamed_group_or_starts_one(method):
    lesson = nk.Lesson(make_blobs(group_count=2)[0], 2, method=method)
    labels = lesson.labels
    assert lesson.assign_group([1, 3], "odd") == labels[1]
    assert lesson.assign_group([0], "even") == labels[0]
    np.testing.assert_array_equal(lesson.labels, labels)
    assert lesson.assign_group([8], "third") == 2
    assert (lesson.clusters, get_row_names(lesson)[8]) == (3, "third")
    lesson.undo()
    assert (lesson.clusters, len(lesson.groups)) == (2, 2)


def test_moving_one_row_keeps_both_groups(method):
    lesson = nk.Lesson(make_blobs()[0], 5, method=method)
    labels = lesson.labels
    row = lesson.get_members(labels[0])[-1]
    lesson.assign_group([row], labels[1])
    assert (lesson.labels[row], lesson.confidence[row]) == (labels[1], 1)
    assert row in lesson.changed and len(lesson.changed) <= 3
    lesson.assign_group([row], labels[2])
    assert [(each.row, each.group) for each in lesson.assignments] == [(row, labels[2])]
    lesson.withdraw(lesson.assignments[0].id)
    np.testing.assert_array_equal(lesson.labels, labels)


def test_pair_answers_and_assignments_constrain_each_other(method):
    lesson = nk.Lesson(make_blobs()[0], 5, method=method)
    first, second = lesson.assign_group([0], "a"), lesson.assign_group([1], "b")
    lesson.answer(2, 0, "same")
    lesson.answer(5, 0, "different")
    assert lesson.labels[2] == first != lesson.labels[5]
    lesson.assign_group([2], "b")
    assert lesson.labels[:3].tolist() == [first, second, second]
    assert lesson.outcome.overruled == [lesson.answers[0].id]
    assert [type(each).__name__ for each in lesson.conflicts[0]] == [
        "Assignment",
        "Answer",
        "Assignment",
    ]


@pytest.mark.parametrize("clusters", [5, None])
@pytest.mark.parametrize("answer_count", [0, 25])
def test_merge_moves_exactly_the_merged_rows(method, clusters, answer_count):
    rows, truth = make_blobs(spread=2.5)
    lesson = nk.Lesson(rows, clusters, method=method)
    answer_questions(lesson, truth, answer_count)
    for remaining_count in (4, 3):
        labels, (target, source) = lesson.labels, [group.id for group in lesson.groups[:2]]
        answer = lesson.answer(
            *(lesson.get_members(key)[0] for key in (target, source)), "different"
        )
        labels = lesson.labels
        assert lesson.merge_groups([target, source]) == target
        np.testing.assert_array_equal(lesson.labels, np.where(labels == source, target, labels))
        np.testing.assert_array_equal(lesson.changed, np.flatnonzero(labels == source))
        assert answer.id in lesson.outcome.overruled
        assert lesson.clusters == (clusters and remaining_count)


def test_merge_keeps_the_name_and_assignments_through_later_answers(method):
    rows, truth = make_blobs()
    lesson = nk.Lesson(rows, 5, method=method)
    unnamed, named = int(lesson.labels[0]), lesson.assign_group([1], "kept")
    lesson.assign_group([0], unnamed)
    assert lesson.merge_groups([unnamed, "kept"]) == named
    assert {assignment.group for assignment in lesson.assignments} == {named}
    merged_truth = truth.clip(1)
    answer_questions(lesson, merged_truth, 5)
    assert adjusted_rand_score(merged_truth, lesson.labels) > 0.97
    assert get_row_names(lesson)[:2] == ["kept", "kept"]


@pytest.mark.parametrize("is_linked", [False, True])
def test_split_moves_only_rows_of_its_group(method, is_linked):
    rows, truth = make_blobs()
    rows[truth == 4, 0] += 8  # Blob 4 is then nearest to blob 0.
    rows[:, 1:4] += 12 * np.eye(5)[truth, 1:4]
    lesson = nk.Lesson(rows, 4, method=method)
    lesson.answer(0, 4, "same")
    largest = max(lesson.groups, key=lambda group: group.size)
    lesson.rename(largest.id, "kept")
    if is_linked:
        lesson.together(lesson.get_members(largest.id))
    labels = lesson.labels
    new_id = lesson.split_group("kept")
    assert (lesson.clusters, len(lesson.groups)) == (5, 5)
    assert set(labels[lesson.changed]) == {largest.id}
    assert set(lesson.labels[lesson.changed]) == {new_id}
    assert adjusted_rand_score(truth, lesson.labels) > 0.97
    answer_questions(lesson, truth, 3)
    assert adjusted_rand_score(truth, lesson.labels) > 0.97


def test_group_of_equal_rows_cannot_be_split(method):
    lesson = nk.Lesson([[0], [0], [9], [8]], 2, method=method)
    with pytest.raises(nk.InputError, match="do not differ"):
        lesson.split_group(lesson.labels[0])


def test_every_edit_is_one_stored_step_of_undo_and_redo(method, tmp_path):
    rows, _ = make_blobs(100, spread=2)
    table = dict(zip("abcdef", rows.T, strict=True))
    with nk.Lesson.create(tmp_path / "x.lesson", table, 5, method=method) as lesson:
        edits = {
            'answer "different" for rows 0 and 1': lambda: lesson.answer(0, 1, "different"),
            'rename to "first"': lambda: lesson.rename(lesson.labels[0], "first"),
            "assignment of 2 rows": lambda: lesson.assign_group([2, 7], "second"),
            "merge of 2 groups": lambda: lesson.merge_groups(lesson.labels[:2]),
            "split of group": lambda: lesson.split_group("first"),
            "number of groups to 7": lambda: setattr(lesson, "clusters", 7),
            "number of groups to 3": lambda: setattr(lesson, "clusters", 3),
            'removal of column "f"': lambda: lesson.drop("f"),
            "withdrawal of 1 answer": lambda: lesson.withdraw(lesson.assignments[0].id),
        }
        states = [read_state(lesson)]
        for apply_edit in edits.values():
            apply_edit()
            states.append(read_state(lesson))
        for description, state in zip(reversed(edits), states[-2::-1], strict=True):
            assert description in lesson.undo().description
            assert read_state(lesson) == state
        assert not lesson.can_undo
    with nk.Lesson.open(lesson.path) as lesson:
        for description, state in zip(edits, states[1:], strict=True):
            assert description in lesson.redo().description
            assert read_state(lesson) == state
        lesson.undo()
        lesson.answer(3, 4, "unsure")
        assert lesson.next_redo is None


def test_rename_moves_no_row_and_survives_a_must_link_across_groups(method):
    lesson = nk.Lesson(make_blobs()[0], 5, method=method)
    labels = lesson.labels
    for row, name in enumerate("abcde"):
        lesson.rename(labels[row], name)
        assert len(lesson.changed) == 0
    lesson.answer(*(lesson.get_members(name)[0] for name in "ab"), "same")
    assert np.mean(np.array(get_row_names(lesson)) == list("abcde") * 60) > 0.95


def test_ids_survive_appended_rows_new_counts_and_reopening(method, tmp_path):
    rows, truth = make_blobs(630)
    with nk.Lesson.create(tmp_path / "x.lesson", rows[:600], 5, method=method) as lesson:
        answer_questions(lesson, truth, 6)
        lesson.rename(lesson.labels[0], "first")
        labels = lesson.labels
        lesson.update_rows(rows)
        np.testing.assert_array_equal(lesson.labels[:600], labels)
        labels = lesson.labels
        lesson.clusters = 6
        assert set(lesson.labels[lesson.changed]) == {5}
        lesson.clusters = 5
        np.testing.assert_array_equal(lesson.labels, labels)
    with nk.Lesson.open(lesson.path) as lesson:
        lesson.answer(0, 5, "same")
        np.testing.assert_array_equal(lesson.labels, labels)
        assert get_row_names(lesson)[0] == "first"


def test_members_are_complete_and_most_typical_first(method):
    rows, _ = make_blobs()
    lesson = nk.Lesson(rows, 5, method=method)
    for group in lesson.groups:
        members = lesson.get_members(group.id)
        assert sorted(members) == np.flatnonzero(lesson.labels == group.id).tolist()
        assert tuple(members[:6]) == group.typical
        distances = np.linalg.norm(rows[members] - rows[members].mean(axis=0), axis=1)
        assert distances[:10].max() < distances[-10:].min()


def test_only_cannot_links_produce_a_note_about_matching(method):
    lesson = nk.Lesson(make_blobs()[0], method=method)
    for row in range(100):
        lesson.answer(row, row + 100, "different")
    assert "fit no grouping" in lesson.notes[0] and "nearkin match" in lesson.notes[0]
