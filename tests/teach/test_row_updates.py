import numpy as np
import pytest

import nearkin as nk


def make_people(count=40):
    sizes = np.random.default_rng(0).normal(size=(count, 4)).round(3)
    return [
        {"id": f"P{i:03}", **dict(zip("abcd", row, strict=True))} for i, row in enumerate(sizes)
    ]


def get_answered_ids(lesson):
    return [(*lesson.table.get_strings("id", [x.a, x.b]), x.verdict) for x in lesson.answers]


@pytest.fixture
def lesson(tmp_path):
    with nk.Lesson.create(tmp_path / "people.lesson", make_people(), 3) as lesson:
        for link in [(0, 1, "same"), (2, 3, "different"), (4, 39, "same")]:
            lesson.answer(*link)
        yield lesson


def test_equal_rows_store_nothing(lesson):
    revision = lesson.revision
    assert not lesson.update_rows([dict(reversed(row.items())) for row in make_people()])
    assert lesson.revision == revision


def test_sorting_preserves_answers_groups_and_names(lesson):
    lesson.rename(int(lesson.labels[0]), "first")
    before, labels, groups = get_answered_ids(lesson), lesson.labels, lesson.groups
    assert str(lesson.update_rows(make_people()[::-1])) == "40 rows moved"
    assert get_answered_ids(lesson) == before
    np.testing.assert_array_equal(lesson.labels, labels[::-1])
    assert [(g.name, g.size) for g in lesson.groups] == [(g.name, g.size) for g in groups]


def test_answers_survive_edits_additions_and_removals(lesson):
    before = get_answered_ids(lesson)
    rows = make_people(60)
    rows[0] |= {"a": 9.0, "b": 9.0, "c": 9.0}
    del rows[39], rows[10], rows[2]
    changes = lesson.update_rows(rows[::-1])
    assert (changes.added, changes.removed, changes.edited, changes.retired) == (20, 3, 1, 2)
    with nk.Lesson.open(lesson.path) as reopened:
        assert get_answered_ids(reopened) == before
        assert (len(reopened), reopened.retired) == (59, 2)
        assert not reopened.update_rows(rows[::-1])
        reopened.update_rows(make_people())
        assert (len(reopened), reopened.retired) == (40, 0)
        assert get_answered_ids(reopened) == before


def test_renumbered_ids_do_not_move_answers():
    rows = [row | {"id": i} for i, row in enumerate(make_people(41))]
    lesson = nk.Lesson(rows[:40], 3)
    lesson.answer(39, 1, "same")
    lesson.update_rows([row | {"id": i} for i, row in enumerate([rows[40], *rows[38::-1]])])
    answer = lesson.answers[0]
    assert lesson.table.get_numbers("a")[[answer.a, answer.b]].tolist() == [
        rows[39]["a"],
        rows[1]["a"],
    ]


def test_one_edited_cell_is_matched_without_an_id():
    rows = [{name: row[name] for name in "abcd"} for row in make_people()]
    lesson = nk.Lesson(rows, 3)
    lesson.answer(0, 1, "same")
    rows[0]["c"] = 5.0
    assert lesson.update_rows(rows[::-1]).edited == 1
    assert (lesson.answers[0].a, lesson.answers[0].b) == (39, 38)


def test_duplicate_rows_keep_their_own_answers():
    lesson = nk.Lesson(["red fox", "blue whale", "red fox", "green frog"], 2)
    lesson.answer(0, 2, "different")
    lesson.update_rows(["green frog", "red fox", "red fox", "blue whale", "red fox"])
    assert (lesson.answers[0].a, lesson.answers[0].b) == (1, 2)


def test_missing_column_is_rejected_without_a_change(lesson):
    with pytest.raises(nk.InputError, match="'d'"):
        lesson.update_rows([{name: row[name] for name in "abc"} for row in make_people()])
    assert len(lesson.answers) == 3


def test_answer_with_stale_row_numbers_is_rejected(lesson):
    with nk.Lesson.open(lesson.path) as other:
        other.update_rows(make_people()[::-1])
    with pytest.raises(nk.InputError, match="row numbers have changed"):
        lesson.answer(5, 6, "same")
    assert len(lesson.answers) == 3
    assert lesson.table.get_strings("id", [0]) == ["P039"]


def test_answers_follow_rows_when_two_columns_are_rewritten():
    columns = dict(zip("abcde", np.random.default_rng(0).normal(size=(5, 40)), strict=True))
    lesson = nk.Lesson(columns, clusters=2)
    lesson.answer(0, 1, "same")
    edited = {name: cells[::-1] * (1000 if name in "de" else 1) for name, cells in columns.items()}
    assert lesson.update_rows(edited).edited == 40
    assert (lesson.answers[0].a, lesson.answers[0].b, lesson.retired) == (39, 38, 0)


def make_staff():
    random = np.random.default_rng(0)
    first_names = ["Ann", "Bob", "Chen", "Dara", "Eli", "Femi", "Gus", "Hana"]
    last_names = ["Lee", "Ray", "Novak", "Okafor", "Smith"]
    return [
        {
            "id": 100 + index,
            "name": f"{first_names[index % 8]} {last_names[index // 8]}",
            "office": ["Oslo", "Lima", "Pune"][index % 3],
            "grade": int(random.integers(1, 9)),
            "hours": int(random.integers(20, 41)),
            "salary": int(random.integers(30_000, 90_000)),
        }
        for index in range(40)
    ]


@pytest.mark.parametrize("columns", [slice(None), slice(1, None)], ids=["with id", "without id"])
@pytest.mark.parametrize("replaced_row", [0, 7, 39])
def test_replaced_person_does_not_inherit_answers(columns, replaced_row):
    staff = make_staff()
    successor = staff[replaced_row] | {"id": 140, "name": "Zoltan Whitaker"}
    old_rows, new_rows = (
        [dict(list(row.items())[columns]) for row in rows]
        for rows in (staff, [*staff[:replaced_row], *staff[replaced_row + 1 :], successor])
    )
    lesson = nk.Lesson(old_rows, 3)
    lesson.answer(replaced_row, 20, "same")
    changes = lesson.update_rows(new_rows)
    assert (changes.removed, changes.added, changes.edited) == (1, 1, 0)
    assert lesson.table.get_strings("name", [lesson.answers[0].a]) == [staff[replaced_row]["name"]]


def test_corrected_name_keeps_its_answers():
    rows = [dict(list(row.items())[1:]) for row in make_staff()]
    lesson = nk.Lesson(rows, 3)
    lesson.answer(0, 20, "same")
    rows[0]["name"] = "Anne Lee"
    assert str(lesson.update_rows(rows)) == "1 row edited"


@pytest.mark.parametrize("first_id", [1, 5001])
def test_edited_tickets_keep_their_answers_when_others_are_appended(first_id):
    tickets = [
        {"id": first_id + index, "text": f"my card number {index * 37} has not arrived yet"}
        for index in range(205)
    ]
    lesson = nk.Lesson(tickets[:200], 2)
    lesson.answer(18, 36, "same")
    for ticket in tickets[:198:18]:
        ticket["text"] = f"update {ticket['id']}: the printer is out of paper"
    assert str(lesson.update_rows(tickets)) == "5 rows added, 11 rows edited"
    assert (lesson.answers[0].a, lesson.answers[0].b, lesson.retired) == (18, 36, 0)


@pytest.mark.parametrize("is_withdrawn_first", [True, False])
def test_row_without_current_answers_leaves_the_file(tmp_path, is_withdrawn_first):
    rows = make_staff()
    rows[5] |= {"name": "Quillon Secretname", "office": "Secretville"}
    remaining = [*rows[:5], *rows[6:]]
    with nk.Lesson.create(tmp_path / "staff.lesson", rows, 3) as lesson:
        lesson.answer(0, 1, "same")
        lesson.rename(int(lesson.labels[5]), "named")
        answer = lesson.answer(5, 6, "different")
        if not is_withdrawn_first:
            assert lesson.update_rows(remaining).retired == 1
        lesson.withdraw(answer.id)
        lesson.update_rows(remaining)
        assert (len(lesson), lesson.retired) == (39, 0)
        assert lesson.next_undo.kind == "rename"
    assert b"secret" not in lesson.path.read_bytes().lower()
    with nk.Lesson.open(lesson.path) as reopened:
        assert [(answer.a, answer.b) for answer in reopened.answers] == [(0, 1)]
        assert "named" in [group.name for group in reopened.groups]


def test_retired_rows_are_not_members_or_asked_about(lesson):
    lesson.update_rows(make_people()[5:])
    assert lesson.retired == 5
    members = np.concatenate([lesson.get_members(group.id) for group in lesson.groups])
    assert sorted(members) == list(range(35))
    assert sum(group.size for group in lesson.groups) == 35
    for _ in range(10):
        assert max(*lesson.question(), lesson.suggest_row()) < 35
        lesson.answer(*lesson.question(), "different")
