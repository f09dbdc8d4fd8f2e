import itertools
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import nearkin as nk
from nearkin.features.recipe import Recipe

parametrize_methods = pytest.mark.parametrize("method", ["guided", "lego"])


def make_blobs(count=120, groups=3, seed=0):
    truth = np.arange(count) % groups
    return np.eye(groups, 6)[truth] * 8 + np.random.default_rng(seed).normal(size=(count, 6)), truth


def add_answers(lesson, *links):
    for link in links:
        lesson.answer(*link)
    return lesson


def assert_same_state(one, other):
    assert one.answers == other.answers
    assert one.question() == other.question()
    for name in ("labels", "confidence", "record", "changed"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
    np.testing.assert_array_equal(one.map(), other.map())
    np.testing.assert_array_equal(one.outcome.embedded, other.outcome.embedded)


@parametrize_methods
def test_newest_conflicting_answer_holds_until_withdrawn(method):
    links = (0, 1, "same"), (1, 2, "same"), (0, 2, "different")
    lesson = add_answers(nk.Lesson(make_blobs()[0], 3, method=method), *links)
    assert lesson.conflicts == [lesson.answers]
    assert lesson.labels[0] != lesson.labels[2]
    assert "conflict" in lesson.notes[0]
    lesson.withdraw(lesson.answers[2].id)
    assert lesson.conflicts == []
    assert len(set(lesson.labels[:3])) == 1


@parametrize_methods
def test_answers_override_cluster_count_with_a_note(method):
    rows = [[0], [1], [8], [9]]
    fewer = add_answers(nk.Lesson(rows, 3, method=method), (0, 1, "same"), (2, 3, "same"))
    assert [group.size for group in fewer.groups] == [2, 2]
    assert "2 groups, not 3: your answers join" in fewer.notes[0]
    cannot_links = [(a, b, "different") for a, b in itertools.combinations(range(3), 2)]
    more = add_answers(nk.Lesson(rows, 2, method=method), *cannot_links)
    assert len(set(more.labels[:3])) == 3
    assert "3 groups, not 2" in more.notes[0]


@parametrize_methods
def test_duplicate_rows_share_a_label_unless_cannot_linked(method):
    rows = np.repeat(make_blobs(30)[0], 3, axis=0)
    lesson = add_answers(nk.Lesson(rows, 3, method=method), (1, 4, "same"))
    assert len(set(lesson.labels[:6])) == 1
    lesson.answer(30, 31, "different")
    assert lesson.labels[30] == lesson.labels[32] != lesson.labels[31]
    assert lesson.distance()(rows[30], rows[31]) == 0
    assert "cannot separate them" in lesson.notes[0]


@parametrize_methods
@pytest.mark.parametrize("verdict", ["same", "different"])
def test_single_verdict_gives_a_usable_distance(method, verdict):
    rows, _ = make_blobs()
    step = 3 if verdict == "same" else 1
    lesson = add_answers(
        nk.Lesson(rows, 3, method=method), *[(i, i + step, verdict) for i in range(12)]
    )
    assert len(lesson.groups) == 3
    assert nk.Index(rows, metric=lesson.distance()).nearest(k=1).distances.min() > 0


@parametrize_methods
@pytest.mark.parametrize("clusters", [None, 1, 2, 5])
@pytest.mark.parametrize("verdict", ["same", "different", "unsure"])
def test_questions_are_unique_and_finite(method, clusters, verdict):
    lesson = nk.Lesson([[0.0], [1.0], [5.0]], clusters, method=method)
    asked = []
    while pair := lesson.question():
        assert set(pair) not in asked
        asked.append(set(pair))
        lesson.answer(*pair, verdict)
    assert len(asked) >= 2
    assert lesson.settled


@parametrize_methods
def test_undo_restores_the_state(method):
    rows, _ = make_blobs()
    lesson = add_answers(nk.Lesson(rows, 3, method=method), (0, 1, "same"))
    lesson.map()
    lesson.undo()
    lesson.answer(0, 1, "different")
    assert_same_state(lesson, add_answers(nk.Lesson(rows, 3, method=method), (0, 1, "different")))


def test_state_is_independent_of_intermediate_reads(monkeypatch):
    monkeypatch.setattr("nearkin.teach.clustering.sample.MAX_SAMPLE_SIZE", 80)
    rows, truth = make_blobs(200)
    observed = nk.Lesson(rows, 3)
    for step in range(20):
        a, b = (step, 199 - step) if step % 3 else observed.question()
        observed.answer(a, b, "same" if (truth[a] == truth[b]) != (step == 5) else "different")
        observed.map(), observed.labels
    observed.answer(1, 198, "same")
    assert observed.conflicts
    unread = add_answers(nk.Lesson(rows, 3), *[(x.a, x.b, x.verdict) for x in observed.answers])
    assert_same_state(observed, unread)


def test_together_change_and_withdraw_are_single_steps():
    lesson = add_answers(nk.Lesson(make_blobs()[0], 3), (0, 1, "different"))
    before = lesson.answers
    lesson.together([2, 3, 4, 5])
    assert len(set(lesson.labels[2:6])) == 1
    lesson.change(before[0].id, "same")
    assert lesson.labels[0] == lesson.labels[1]
    lesson.withdraw(*[answer.id for answer in lesson.answers])
    assert lesson.answers == []
    for _ in range(3):
        lesson.undo()
    assert lesson.answers == before


def is_colorable(count, links, groups):
    return any(
        len(set(labels)) == groups
        and all((labels[a] == labels[b]) == (verdict == "same") for a, b, verdict in links)
        for labels in itertools.product(range(groups), repeat=count)
    )


row = st.integers(0, 6)
link = st.tuples(row, row, st.sampled_from(["same", "different", "different"]))


@parametrize_methods
@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.lists(link.filter(lambda x: x[0] != x[1]), max_size=16), st.integers(1, 4))
def test_held_answers_are_satisfied_with_the_requested_count_if_colorable(method, links, clusters):
    lesson = add_answers(nk.Lesson(make_blobs(7)[0], clusters, method=method), *links)
    labels, overruled = lesson.labels, lesson.outcome.overruled
    held = [(x.a, x.b, x.verdict) for x in lesson.answers if x.id not in overruled]
    assert all((labels[a] == labels[b]) == (verdict == "same") for a, b, verdict in held)
    assert len(links) - 1 not in overruled
    assert len(lesson.conflicts) == len(overruled)
    for conflict in lesson.conflicts:
        assert [answer.verdict for answer in conflict].count("different") == 1
    assert (len(set(labels)) == clusters) == is_colorable(7, held, clusters)


@parametrize_methods
@pytest.mark.parametrize("clusters", [None, 3])
@pytest.mark.parametrize(
    "rows",
    [
        [[0], [1]],
        np.ones((20, 3)),
        np.repeat([[0, 0], [1, 1]], 30, axis=0),
        make_blobs()[0] * 1e200,
        make_blobs()[0] * 1e-200,
        make_blobs()[0] + 1e12,
        make_blobs()[0] * [1e9, 1, 1e-9, 0, 1, 1],
        np.vstack([make_blobs()[0], np.full(6, 1e15)]),
        np.tile(make_blobs()[0][:, :1], 70),
        np.random.default_rng(0).integers(256, size=(9, 300), dtype=np.uint8),
    ],
)
def test_extreme_features_give_finite_results(method, clusters, rows):
    lesson = nk.Lesson(rows, clusters, method=method)
    for verdict in ["different", "same", "different", "same"]:
        lesson.answer(*(lesson.question() or (0, 1)), verdict)
        values = lesson.map(), lesson.confidence, lesson.record, lesson.distance().embed(rows)
        assert all(np.isfinite(each).all() for each in values)
        assert sum(lesson.importance.values()) == pytest.approx(1)
        assert sum(group.size for group in lesson.groups) == len(rows)


@parametrize_methods
def test_labels_seed_named_groups_and_are_not_features(method):
    rows, truth = make_blobs()
    kinds = [["ant", "bee", "cat"][group] if i < 9 else "" for i, group in enumerate(truth)]
    table = {"x": rows[:, 0], "y": rows[:, 1], "z": rows[:, 2], "kind": kinds}
    lesson = nk.Lesson(table, labels="kind", method=method)
    assert lesson.recipe.roles["kind"] == "ignored"
    assert not lesson.can_undo
    names = {group.id: group.name for group in lesson.groups}
    assert [names[label] for label in lesson.labels] == ["ant", "bee", "cat"] * 40
    for labels in (np.where(np.arange(120) < 9, truth, -1), dict(enumerate(truth[:9]))):
        assert adjusted_rand_score(truth, nk.Lesson(rows, labels=labels, method=method).labels) == 1


def test_lesson_copies_its_rows():
    rows, truth = make_blobs()
    lesson = nk.Lesson(rows, 3)
    rows[:] = 0
    assert adjusted_rand_score(truth, lesson.labels) == 1


def test_outcome_is_readable_during_later_answers():
    rows, _ = make_blobs()
    lesson = nk.Lesson(rows, 3)
    maps, readers = {}, []
    for step in range(6):
        lesson.answer(step, step + 3, "same")
        read = lambda outcome: maps.update({len(outcome.answers): outcome.map()})  # noqa: E731
        readers.append(threading.Thread(target=read, args=[lesson.outcome]))
        readers[-1].start()
        lesson.question()
    for reader in readers:
        reader.join()
    reference = nk.Lesson(rows, 3)
    for step in range(6):
        reference.answer(step, step + 3, "same")
        np.testing.assert_array_equal(maps[step + 1], reference.map())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.answer(0, 120, "same"), "no row 120"),
        (lambda x: x.answer(-1, 1, "same"), "no row -1"),
        (lambda x: x.answer(0.5, 1, "same"), "by its number"),
        (lambda x: x.answer(4, 4, "same"), "both are row 4"),
        (lambda x: x.answer(0, 1, "yes"), "not 'yes'"),
        (lambda x: x.together([1, 1]), "at least 2"),
        (lambda x: x.withdraw(7), "no answer with id 7"),
        (lambda x: x.undo(), "nothing to undo"),
        (lambda x: x.rename(9, "nine"), "no group 9"),
        (lambda x: x.redo(), "nothing to redo"),
        (lambda x: x.assign_group([], "a"), "at least 1 row"),
        (lambda x: x.assign_group([0], 9), "no group 9"),
        (lambda x: x.assign_group([0], " "), "name is empty"),
        (lambda x: x.assign_group([120], "a"), "no row 120"),
        (lambda x: x.merge_groups([1, 1]), "at least 2 groups"),
        (lambda x: x.merge_groups(1), "list of groups"),
        (lambda x: x.split_group("absent"), "no group 'absent'"),
        (lambda x: x.get_members(True), "no group True"),
        (lambda x: x.drop("height"), "'height'"),
        (lambda x: x.map((0, 9)), "axes 0 to 2"),
        (lambda x: x.predict(np.zeros((1, 5))), "5"),
        (lambda x: setattr(x, "clusters", 0), "at least 1"),
        (lambda x: x.together(3), "list of rows"),
        (lambda x: setattr(x, "clusters", 10**6), "limit"),
        (lambda x: nk.Lesson([[1.0]]), "at least 2 rows"),
        (lambda x: nk.Lesson([[1.0], [np.inf]]), "row 1"),
        (lambda x: nk.Lesson([[1], [2]], method="best"), "'best'"),
        (lambda x: nk.Lesson([[1], [2]], labels=[1]), "1 labels for 2 rows"),
    ],
)
def test_invalid_input_is_rejected_without_a_change(call, message):
    lesson = nk.Lesson(make_blobs()[0], 3)
    revision = lesson.revision
    with pytest.raises(nk.NearkinError, match=message):
        call(lesson)
    assert lesson.revision == revision


@parametrize_methods
@pytest.mark.parametrize("column", ["x", "y"])
def test_weights_decide_the_initial_groups(method, column):
    random = np.random.default_rng(0)
    truth = dict(zip("xy", random.integers(2, size=(2, 200)), strict=True))
    table = {name: 5 * values + random.normal(size=200) for name, values in truth.items()}
    lesson = nk.Lesson(table, 2, method=method, weights={column: 25})
    assert adjusted_rand_score(truth[column], lesson.labels) > 0.9


def test_masked_values_are_never_used_as_numbers():
    rows = np.ma.masked_equal([[0.0, 1], [1, -9999], [8, 9], [9, 8]], -9999)
    for form in (rows, list(rows)):
        with pytest.raises(nk.InputError, match="row 1"):
            nk.Lesson(form, 2)


def test_sparse_recipe_is_rejected():
    texts = ["my card has not arrived", "the printer is out of paper", "please reset the password"]
    with pytest.raises(nk.InputError, match="sparse=False"):
        nk.Lesson(texts, recipe=Recipe.fit(texts, sparse=True))
