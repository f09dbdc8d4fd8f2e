"""`nearkin match`, and `export` and `info` on its lessons."""

from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from record_data import (
    answer_questions,
    generate_linked_people,
    generate_people,
    generate_products,
    list_pairs,
    write_rows,
)

import nearkin as nk


@pytest.fixture
def people(tmp_path):
    rows, entities = generate_people(noise=0.05)
    write_rows(tmp_path / "people.csv", rows)
    return rows, entities


def get_pairs(result):
    return {(int(row["left"]), int(row["right"])) for row in result.rows}


def test_one_file_journey(nearkin, mock_serve, people):
    rows, entities = people
    write_rows(Path("people.csv"), rows[:240])
    a, b = min(list_pairs(entities[:240]))

    def answer_on_page(matcher):
        answer_questions(matcher, entities, 5)
        matcher.answer(a, b, "different")

    mock_serve(answer_on_page)
    assert "compared: first, last, born, city, phone" in nearkin("match", "people.csv").err
    exported = nearkin("export", "people.lesson").rows
    assert [{name: row[name] for name in rows[0]} for row in exported] == rows[:240]
    ids = [row["entity"] for row in exported]
    assert ids[a] != ids[b]
    assert len(list_pairs(ids) ^ list_pairs(entities[:240])) <= 3

    write_rows(Path("next.csv"), rows[240:])
    applied = nearkin("export", "people.lesson", "--apply", "next.csv").get_column("entity")
    for entity_id, entity in zip(applied, entities[240:], strict=True):
        assert entity_id in ({ids[row] for row in range(240) if entities[row] == entity} or {""})

    write_rows(Path("people.csv"), rows[::-1])
    assert "has changed" in nearkin("export", "people.lesson").err
    resumed = nearkin("match", "people.csv", "-o", "-")
    assert f"{len(rows) - 240} rows added" in resumed.err
    assert "Resuming with 6 answers" in resumed.err
    new_ids = resumed.get_column("entity")[::-1]
    assert new_ids[a] != new_ids[b]
    # A third record of the entity that the answer split may go to either part.
    assert all(new_ids[row] == ids[row] for row in range(240) if entities[row] != entities[a])
    info = nearkin("info", "people.lesson").out
    assert f"a matching lesson of {len(rows)} records, with 6 answers" in info
    assert "expected precision" in info


def test_two_file_journey(nearkin, mock_serve):
    first, second, entities = generate_products()
    write_rows(Path("shop.csv"), first)
    pd.DataFrame(second[:100]).to_excel("supplier.xlsx", index=False)
    mock_serve(lambda matcher: answer_questions(matcher, entities, 5))
    started = nearkin("match", "shop.csv", "supplier.xlsx")
    assert "compared: name = title, price = cost" in started.err
    assert "links: one-to-one" in started.err
    pairs = nearkin("match", "shop.csv", "supplier.xlsx", "-o", "-")
    assert "Resuming with 5 answers" in pairs.err
    assert get_pairs(pairs) == list_pairs(entities[:220], 120)
    for row in pairs.rows:
        assert row["left_name"] == first[int(row["left"])]["name"]
        assert row["right_title"] == second[int(row["right"])]["title"]
    records = nearkin("export", "shop-supplier.lesson", "--form", "rows")
    assert Counter(records.get_column("table")) == {"1": 120, "2": 100}
    write_rows(Path("next.csv"), second[100:])
    applied = nearkin("export", "shop-supplier.lesson", "--apply", "next.csv")
    assert applied.get_column("entity") == [records.rows[e]["entity"] for e in entities[220:]]


def test_output_without_a_lesson_equals_python_and_leaves_no_file(nearkin, people):
    assert nearkin("match", "people.csv", "-o", "out.parquet").code == 0
    expected = nk.Matcher(people[0]).get_entity_ids()
    assert pd.read_parquet("out.parquet")["entity"].tolist() == expected.tolist()
    assert not list(Path().glob("*.lesson"))
    nearkin("match", "people.csv", "-o", "out.csv", "--lesson", "kept.lesson")
    assert get_pairs(nearkin("match", "kept.lesson", "--form", "pairs")) == list_pairs(expected)


def test_entity_form_takes_the_most_common_value_of_each_column(nearkin, people):
    record = {
        "first": "Ada",
        "last": "Lovelace",
        "born": "1815-12-10",
        "city": "",
        "phone": "555-0101",
    }
    variants = [record | {"last": "Lovelase"}, record | {"phone": ""}, record | {"city": "London"}]
    write_rows(Path("people.csv"), people[0] + variants)
    *_, last = nearkin("match", "people.csv", "--form", "entities").rows
    assert {name: last[name] for name in record} == record | {"city": "London"}
    assert last["entity_size"] == "3"


def test_options_change_a_lesson_and_keep_its_answers(nearkin, mock_serve):
    first, second, entities = generate_linked_people(second_sizes=(1, 3))
    files = write_rows(Path("a.csv"), first), write_rows(Path("b.csv"), second)
    mock_serve(lambda matcher: matcher.answer(0, 0, "different"))
    assert "links: one-to-many" in nearkin("match", *files).err
    result = nearkin(
        "match", *files, "--one-to-one", "--map", "first=last", "--ignore", "city", "-o", "-"
    )
    assert "first = last" in result.err
    assert max(Counter(result.get_column("left")).values()) == 1
    assert get_pairs(result) <= list_pairs(entities, len(first))
    info = nearkin("info", "a-b.lesson").out
    assert all(text in info for text in ("1 answer ", "first = last", "one-to-one"))


def test_encoding_applies_only_to_the_file_that_needs_it(nearkin):
    rows = [{"name": name, "no": "x"} for name in ("José Müller", "Zoë Ångström", "Ann Lee")]
    write_rows(Path("a.csv"), rows, "cp1252")
    write_rows(Path("b.csv"), rows)
    result = nearkin("match", "a.csv", "b.csv", "--encoding", "cp1252", "--header", "-o", "-")
    assert (
        result.get_column("left_name")
        == result.get_column("right_name")
        == [r["name"] for r in rows]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["people.csv", "-o", "people.csv"], "is an input"),
        (["people.csv", "--lesson", "a.csv", "-o", "a.csv"], "both name a.csv"),
        (["people.csv", "--one-to-one"], "two tables"),
        (["people.csv", "people.csv", "--map", "first"], "LEFT=RIGHT"),
        (["people.csv", "people.csv", "--map", "first=nope"], "no column 'nope'"),
        (["people.csv", "missing.csv"], "missing.csv"),
    ],
)
def test_invalid_arguments_leave_no_lesson(nearkin, mock_serve, people, arguments, message):
    result = nearkin("match", *arguments)
    assert result.code == 1
    assert message in result.err
    assert not list(Path().glob("*.lesson"))


def test_lessons_of_the_other_task_are_refused(nearkin, mock_serve, people):
    nearkin("match", "people.csv")
    assert "nearkin match" in nearkin("teach", "people.csv").err
    assert (
        "matches 1 file, not 2"
        in nearkin("match", "people.csv", "people.csv", "--lesson", "people.lesson").err
    )
    assert "is an input" in nearkin("export", "people.lesson", "-o", "people.csv").err
    assert "leave out --lesson" in nearkin("match", "people.lesson", "--lesson", "b.lesson").err
    nk.Lesson.create("groups.lesson", {"x": [1.0, 2.0, 3.0]}, 2).close()
    assert "nearkin teach" in nearkin("match", "people.csv", "--lesson", "groups.lesson").err
    assert "matching lesson" in nearkin("export", "groups.lesson", "--form", "pairs").err
