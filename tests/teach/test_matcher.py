"""`Matcher` through its public calls: results, answers, new records and the file."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from record_data import (
    answer_questions,
    compute_f1,
    generate_linked_people,
    generate_people,
    generate_products,
    get_matched_pairs,
    list_pairs,
)

import nearkin as nk
from nearkin.teach.linkage.dataset import MatchingDataset


@pytest.fixture(scope="module")
def people():
    return generate_people()


@pytest.fixture(scope="module")
def linked_people():
    return generate_linked_people()


def find_entity(matcher, size):
    """Return the id and rows of the first entity with `size` records."""
    ids = matcher.get_entity_ids()
    entity_id = next(each for each in ids.tolist() if (ids == each).sum() == size)
    return entity_id, np.flatnonzero(ids == entity_id).tolist()


def test_finds_duplicates_without_answers(people):
    rows, entities = people
    matcher = nk.Matcher(rows)
    left, right, probabilities = matcher.get_matches()
    assert compute_f1(matcher, entities) > 0.95
    assert get_matched_pairs(matcher) == list_pairs(matcher.get_entity_ids())
    assert list(zip(left, right, strict=True)) == sorted(get_matched_pairs(matcher))
    assert ((probabilities > 0) & (probabilities <= 1)).all()


def test_links_two_tables_with_rows_numbered_in_each(linked_people):
    first, second, entities = linked_people
    matcher = nk.Matcher(first, second)
    assert compute_f1(matcher, entities) > 0.95
    assert get_matched_pairs(matcher) == list_pairs(matcher.get_entity_ids(), len(first))
    a, b = matcher.question()
    answer = matcher.answer(a, b, "same")
    assert matcher.answers == [answer]
    assert (answer.a, answer.b) == (a, b)
    assert (a, b) in get_matched_pairs(matcher)


def test_links_products_with_different_names_and_styles():
    first, second, entities = generate_products()
    matcher = nk.Matcher(first, second)
    assert [spec.name for spec in matcher.fields] == ["name = title", "price = cost"]
    assert compute_f1(matcher, entities) > 0.95


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame])
def test_frames_give_the_same_entities(people, convert):
    expected = nk.Matcher(people[0]).get_entity_ids()
    assert nk.Matcher(convert(people[0])).get_entity_ids().tolist() == expected.tolist()


def test_table_without_duplicates_has_no_matches():
    assert get_matched_pairs(nk.Matcher(generate_people(400, sizes=[1])[0])) == set()


def test_few_duplicates_are_found_among_many_records():
    rows, entities = generate_people(600, sizes=[2] + [1] * 99, noise=0.05)
    assert get_matched_pairs(nk.Matcher(rows)) == list_pairs(entities)


def test_large_entities_are_complete_and_do_not_chain():
    rows, entities = generate_people(30, sizes=[60, 25, 2], noise=0.15)
    assert compute_f1(nk.Matcher(rows), entities) > 0.97


def test_thousands_of_copies_form_one_entity(people):
    rows = people[0] + [people[0][0]] * 3000
    ids = nk.Matcher(rows).get_entity_ids()
    assert set(ids[len(people[0]) :]) == {ids[0]}


def test_blank_records_match_nothing(people):
    blank = dict.fromkeys(people[0][0], "")
    ids = nk.Matcher([*people[0], blank, blank, dict.fromkeys(blank, "N/A")]).get_entity_ids()
    assert [(ids == each).sum() for each in ids[-3:]] == [1, 1, 1]


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ([["Ann Lee", "Bob Ray"]], set()),
        ([["Ann Lee", "ANN  LEE"]], {(0, 1)}),
        ([["Zoë O'Neil", "Bob Ray", "Zoe ONeil", "a\ud800"]], {(0, 2)}),
        ([["Ann Lee"], ["Bob Ray", "Ann Lee", "Cy Young"]], {(0, 1)}),
        ([["Acme Corp", "Initech", "Globex", "ACME Corporation", "Intitech"]], {(0, 3), (1, 4)}),
        (
            [
                [
                    "Sony Cyber-shot DSC-W300 camera",
                    "Apple iPod nano 8GB green",
                    "Canon A590 camera",
                ],
                [
                    "Apple 8GB Green iPod Nano",
                    "Apple MacBook Pro laptop",
                    "Weber Genesis gas grill",
                ],
            ],
            {(1, 0)},
        ),
        ([{"n": [1.5, 2.5, 1.5]}], {(0, 2)}),
    ],
)
def test_tiny_tables(tables, expected):
    matcher = nk.Matcher(*tables)
    assert get_matched_pairs(matcher) == expected
    while pair := matcher.question():
        matcher.answer(*pair, "same" if pair in expected else "different")
    assert get_matched_pairs(matcher) == expected
    assert matcher.estimate_quality().can_stop


def test_answers_improve_a_noisy_table_and_survive_errors():
    rows, entities = generate_people(200, noise=0.25, seed=1)
    matcher, noisy_matcher = nk.Matcher(rows), nk.Matcher(rows)
    before = compute_f1(matcher, entities)
    answer_questions(matcher, entities, 40)
    answer_questions(noisy_matcher, entities, 40, wrong_indices={0, 17})
    assert 1 - compute_f1(matcher, entities) < (1 - before) / 2
    assert compute_f1(noisy_matcher, entities) > before
    assert len({(answer.a, answer.b) for answer in matcher.answers}) == 40


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_linking", [False, True])
def test_arbitrary_answers_hold_unless_overruled(people, linked_people, is_linking, seed):
    tables = linked_people[:2] if is_linking else people[:1]
    matcher, generator = nk.Matcher(*tables), np.random.default_rng(seed)
    offset, matches = len(tables[0]) * is_linking, sorted(get_matched_pairs(matcher))[:25]
    for _ in range(60):
        a, b = (matches[generator.integers(25)][side] for side in (0, 1))
        a, b = (a, b) if generator.random() < 0.5 else matches[generator.integers(25)]
        if is_linking or a != b:
            matcher.answer(a, b, generator.choice(["same", "different", "different"]))
    ids, overruled = matcher.get_entity_ids(), matcher.result.fit.resolution.overruled_ids
    assert len(overruled) == len(matcher.conflicts)
    for answer in matcher.answers:
        is_held = (ids[answer.a] == ids[answer.b + offset]) == (answer.verdict == "same")
        assert is_held == (answer.id not in overruled)


def test_exception_to_a_confident_match_leaves_the_others(people):
    matcher = nk.Matcher(people[0])
    before = get_matched_pairs(matcher)
    ids, (left, right, probabilities) = matcher.get_entity_ids(), matcher.get_matches()
    for index in np.flatnonzero(probabilities > 0.999)[:30]:
        matcher.answer(left[index], right[index], "different")
        changed = before ^ get_matched_pairs(matcher)
        assert sum(ids[a] != ids[left[index]] for a, _ in changed) <= 2
        matcher.undo()


def test_answer_separates_exact_copies(people):
    count = len(people[0])
    matcher = nk.Matcher(people[0] + [people[0][0]] * 2)
    matcher.answer(0, count, "different")
    ids = matcher.get_entity_ids()
    assert ids[0] == ids[count + 1] != ids[count]


def test_unsure_pair_is_not_asked_again(people):
    matcher = nk.Matcher(people[0])
    before, pair = get_matched_pairs(matcher), matcher.question()
    matcher.answer(*pair, "unsure")
    assert matcher.question() != pair
    assert get_matched_pairs(matcher) == before


def test_change_withdraw_undo_and_redo(people):
    matcher = nk.Matcher(people[0])
    before = get_matched_pairs(matcher)
    pair = min(before)
    answer = matcher.answer(*pair, "same")
    matcher.change(answer.id, "different")
    assert pair not in get_matched_pairs(matcher)
    matcher.undo()
    assert pair in get_matched_pairs(matcher)
    matcher.redo()
    assert pair not in get_matched_pairs(matcher)
    matcher.withdraw(answer.id)
    assert get_matched_pairs(matcher) == before


def test_split_and_join_are_single_steps(people):
    matcher = nk.Matcher(people[0])
    entity_id, rows = find_entity(matcher, 3)
    matcher.confirm_entity(entity_id)
    assert matcher.get_confidences()[rows].min() > 0.999
    matcher.split_record(rows[2])
    ids = matcher.get_entity_ids()
    assert ids[rows[0]] == ids[rows[1]] != ids[rows[2]]
    matcher.join_entities(ids[rows[0]], ids[rows[2]])
    assert set(matcher.get_entity_ids()[rows]) == {entity_id}
    assert matcher.conflicts == []
    matcher.undo()
    assert matcher.get_entity_ids().tolist() == ids.tolist()


def test_every_answer_of_a_join_overrules_older_answers():
    matcher = nk.Matcher({"name": ["Ann Lee", "Cyrus Young", "Dana Fox", "Zed Quill", "Bob Ray"]})
    matcher.answer(0, 1, "same")
    matcher.answer(0, 2, "same")
    matcher.answer(1, 4, "same")
    matcher.answer(4, 3, "different")
    matcher.answer(4, 2, "different")
    ids = matcher.get_entity_ids()
    is_joined = np.isin(ids, ids[[2, 3]])
    matcher.join_entities(*ids[[2, 3]])
    assert len(set(matcher.get_entity_ids()[is_joined])) == 1


def test_join_merges_unrelated_entities_across_two_tables(linked_people):
    first, second, _ = linked_people
    matcher = nk.Matcher(first, second, one_to_one=True)
    (a, b), (c, d) = sorted(get_matched_pairs(matcher))[:2]
    matcher.join_entities(*matcher.get_entity_ids()[[a, c]])
    assert {(a, b), (a, d), (c, b), (c, d)} <= get_matched_pairs(matcher)
    matcher.split_record(d, table=1)
    assert {pair for pair in get_matched_pairs(matcher) if pair[0] in (a, c)} == {(a, b), (c, b)}


def test_learns_that_links_are_one_to_many():
    first, second, entities = generate_linked_people(second_sizes=(0, 1, 4, 30))
    matcher = nk.Matcher(first, second)
    assert matcher.result.link_type == "one-to-many"
    assert compute_f1(matcher, entities) > 0.95
    assert nk.Matcher(second, first).result.link_type == "many-to-one"
    matcher.one_to_one = True
    left, right, _ = matcher.get_matches()
    assert len(set(left)) == len(set(right)) == len(left) > 100


def test_equal_records_on_both_sides_pair_off(linked_people):
    first, second, _ = linked_people
    copies = [generate_people(1, seed=9, noise=0)[0][0]] * 3
    left, right, _ = nk.Matcher(copies + first, copies + second, one_to_one=True).get_matches()
    assert sorted(left[:3]) == sorted(right[:3]) == [0, 1, 2]


def test_quality_intervals_hold_the_truth():
    rows, entities = generate_people(400, noise=0.2, seed=2)
    matcher = nk.Matcher(rows)
    assert not matcher.estimate_quality().can_stop
    answer_questions(matcher, entities, 60)
    found, expected = get_matched_pairs(matcher), list_pairs(entities)
    quality = matcher.estimate_quality()
    for (low, high), pairs in (
        (quality.precision_interval, found),
        (quality.recall_interval, expected),
    ):
        assert low <= len(found & expected) / len(pairs) <= high <= low + 0.2


def test_match_records_finds_known_entities():
    rows, entities = generate_people(300, sizes=(1, 2, 3), noise=0.05)
    matcher = nk.Matcher(rows[100:])
    known_ids = matcher.get_entity_ids()
    id_by_entity = dict(zip(entities[100:].tolist(), known_ids.tolist(), strict=True))
    expected = [id_by_entity.get(entity, -1) for entity in entities[:100].tolist()]
    entity_ids, probabilities = matcher.match_records(rows[:100])
    assert -1 in expected
    assert np.mean(entity_ids == expected) >= 0.97
    assert np.median(probabilities) > 0.9
    assert matcher.match_records(rows[100:]).entity_ids.tolist() == known_ids.tolist()
    assert matcher.match_records(rows[:1]).entity_ids.tolist() == expected[:1]


def test_match_records_takes_the_columns_of_either_table():
    first, second, entities = generate_products()
    matcher = nk.Matcher(first[:110], second[20:])
    ids = matcher.get_entity_ids()
    expected = [ids[entity] if entity < 110 else -1 for entity in entities[120:140]]
    assert np.mean(matcher.match_records(second[:20]).entity_ids == expected) >= 0.9
    assert matcher.match_records(first[:5]).entity_ids.tolist() == ids[:5].tolist()
    with pytest.raises(nk.InputError, match="lack 'title', 'cost'"):
        matcher.match_records([{"other": "x"}])


def test_file_resumes_with_the_same_state(tmp_path, linked_people):
    first, second, entities = linked_people
    with nk.Matcher.create(tmp_path / "a.lesson", first, second, one_to_one=True) as matcher:
        answer_questions(matcher, entities, 5)
        with nk.Matcher.open(tmp_path / "a.lesson") as reopened:
            assert reopened.answers == matcher.answers
            assert reopened.one_to_one is True
            assert reopened.question() == matcher.question()
            assert reopened.get_entity_ids().tolist() == matcher.get_entity_ids().tolist()
            reopened.undo()
        assert matcher.refresh()
        assert len(matcher.answers) == 4
    with pytest.raises(nk.FileError, match="exists"):
        nk.Matcher.create(tmp_path / "a.lesson", first)
    with pytest.raises(nk.FormatError, match=r"Matcher\.open"):
        nk.Lesson.open(tmp_path / "a.lesson")


@pytest.mark.parametrize(
    "changes",
    [
        {"retired": [10**6]},
        {"record_ids": np.arange(3)},
        {"next_record_id": 0},
        {"fields": []},
        {"fields": [{"type": "string", "columns": [["absent"]]}]},
        {"fields": [{"type": "other", "columns": [["last"]]}]},
    ],
)
def test_inconsistent_file_is_refused(tmp_path, monkeypatch, people, changes):
    to_state = MatchingDataset.to_state
    monkeypatch.setattr(MatchingDataset, "to_state", lambda self: to_state(self) | changes)
    nk.Matcher.create(tmp_path / "a.lesson", people[0]).close()
    with pytest.raises(nk.FormatError, match="damaged"):
        nk.Matcher.open(tmp_path / "a.lesson")


def test_answers_and_ids_follow_sorted_and_extended_rows(tmp_path, people):
    rows = [{"row": index} | row for index, row in enumerate(people[0])]
    with nk.Matcher.create(tmp_path / "a.lesson", rows[:230]) as matcher:
        a, b = min(get_matched_pairs(matcher))
        matcher.answer(a, b, "different")
        before = matcher.get_entity_ids()
        changes = matcher.update_rows([row | {"row": i} for i, row in enumerate(rows[::-1])])
    assert (changes.added, changes.removed) == (len(rows) - 230, 0)
    with nk.Matcher.open(tmp_path / "a.lesson") as matcher:
        after = matcher.get_entity_ids()[::-1]
    assert after[a] != after[b]
    assert np.mean(after[:230] == before) > 0.98


def test_entity_keeps_its_id_when_its_first_record_is_removed(people):
    matcher = nk.Matcher(people[0])
    entity_id, (removed, *kept) = find_entity(matcher, 3)
    matcher.update_rows(people[0][:removed] + people[0][removed + 1 :])
    assert matcher.get_entity_ids()[np.subtract(kept, 1)].tolist() == [entity_id] * 2


def test_removed_answered_record_is_in_no_result(linked_people):
    first, second, _ = linked_people
    matcher = nk.Matcher(first, second)
    before = get_matched_pairs(matcher)
    a, b = max(before)
    matcher.answer(a, b, "same")
    assert matcher.update_rows(first[:a], second).retired == 1
    assert get_matched_pairs(matcher) == before - {(a, b)}
    assert len(matcher.get_entity_ids()) == len(matcher) == a + len(second)
    assert [(answer.a, answer.b) for answer in matcher.answers] == [(a, b)]
    matcher.update_rows(first, second)
    assert get_matched_pairs(matcher) == before


def test_select_columns_keeps_answers(people):
    matcher = nk.Matcher(people[0])
    answer = matcher.answer(0, 1, "same")
    matcher.select_columns(ignore=["City"])
    assert [spec.name for spec in matcher.fields] == ["first", "last", "born", "phone"]
    assert matcher.answers == [answer]


def test_large_table_uses_a_fixed_question_pool(monkeypatch):
    monkeypatch.setattr("nearkin.teach.linkage.model.MAX_DYNAMIC_SIZE", 0)
    monkeypatch.setattr("nearkin.teach.linkage.model.STATIC_POOL_SIZE", 100)
    monkeypatch.setattr("nearkin.teach.linkage.blocking.MAX_TOKEN_SEARCH_RECORDS", 0)
    rows, entities = generate_people(200, noise=0.25, seed=1)
    matcher = nk.Matcher(rows)
    before = compute_f1(matcher, entities)
    answer_questions(matcher, entities, 40)
    assert 1 - compute_f1(matcher, entities) < 0.5 * (1 - before)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda rows: nk.Matcher(rows[:1]), nk.InputError, "at least 2 rows"),
        (lambda rows: nk.Matcher(rows, {"last": []}), nk.InputError, "second table has no rows"),
        (lambda rows: nk.Matcher({"a": ["", ""]}), nk.InputError, "no column"),
        (lambda rows: nk.Matcher(rows, ignore=["x"]), nk.InputError, "no column 'x'"),
        (lambda rows: nk.Matcher(rows, one_to_one=True), nk.InputError, "two tables"),
        (lambda rows: nk.Matcher(rows, rows, one_to_one="yes"), nk.InputTypeError, "one_to_one"),
        (lambda rows: nk.Matcher(rows).answer(3, 3, "same"), nk.InputError, "two rows"),
        (lambda rows: nk.Matcher(rows).answer(0, 1, "yes"), nk.InputError, "verdict"),
        (lambda rows: nk.Matcher(rows, rows[:5]).answer(7, 5, "same"), nk.UnknownIdError, "second"),
        (lambda rows: nk.Matcher(rows).join_entities(0, -4), nk.UnknownIdError, "no entity"),
        (lambda rows: nk.Matcher(rows).split_record(0, table=1), nk.InputError, "table must"),
        (lambda rows: nk.Matcher(rows).update_rows(rows, rows), nk.InputError, "1 table"),
        (lambda rows: nk.Matcher(rows).update_rows({"first": ["a", "b"]}), nk.InputError, "lack"),
        (
            lambda rows: nk.Matcher(rows, rows).update_rows(rows, {"first": ["a"]}),
            nk.InputError,
            "rows of the second table lack",
        ),
    ],
)
def test_invalid_input_is_named(people, call, error, message):
    with pytest.raises(error, match=message):
        call(people[0])
