"""From a file, through a lesson, to groups that can be handed on."""

import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from nearkin import Lesson

HEADER = "id,species,bill,mass"


@pytest.fixture
def birds(nearkin):
    random = np.random.default_rng(0)
    lines = [
        f"{n:03},{'abc'[n % 3]},{30 + 10 * (n % 3) + noise:.2f},{3000 + 900 * (n % 3) + n}"
        for n, noise in enumerate(random.normal(size=45))
    ]
    Path("birds.csv").write_text("\n".join([HEADER, *lines]))
    return lines


def create_answerer(count, column):
    def answer_questions(lesson):
        truth = lesson.table.get_strings(column)
        for _ in range(count):
            a, b = lesson.question()
            lesson.answer(a, b, "same" if truth[a] == truth[b] else "different")

    return answer_questions


def is_same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def test_export_adds_groups_to_the_source_rows(nearkin, mock_serve, birds):
    mock_serve(create_answerer(6, "species"))
    taught = nearkin("teach", "birds.csv", "--clusters", 3, "--ignore", "species")
    assert "number: bill, mass" in taught.err and "id (left out): id" in taught.err
    exported = nearkin("export", "birds.lesson")
    assert exported.out.startswith("id,group,group_name,confidence,map_x,map_y,item_id,species,")
    assert exported.get_column("item_id")[7] == "007"
    assert is_same_partition(exported.get_column("group"), exported.get_column("species"))
    assert "45 rows, with 6 answers" in nearkin("info", "birds.lesson").out
    assert nearkin("export", "birds.lesson", "-o", "groups.xlsx").code == 0
    row = [cell.value for cell in openpyxl.load_workbook("groups.xlsx").active[9]]
    assert (row[0], row[6], row[-1]) == (7, "007", 3907)


def test_texts_are_grouped(nearkin, mock_serve):
    topics = {"card": "my card has not arrived", "cash": "the machine kept all cash"}
    lines = [f"{text} on day {n},{topic}" for n in range(12) for topic, text in topics.items()]
    Path("tickets.csv").write_text("\n".join(["text,label", *lines]))
    mock_serve(create_answerer(4, "label"))
    assert nearkin("teach", "tickets.csv", "--columns", "text", "--clusters", 2).code == 0
    exported = nearkin("export", "tickets.lesson")
    assert is_same_partition(exported.get_column("group"), exported.get_column("label"))


def test_answers_follow_rows_when_the_file_changes(nearkin, mock_serve, birds):
    mock_serve(lambda lesson: [lesson.answer(0, 3, "same"), lesson.answer(1, 44, "different")])
    nearkin("teach", "birds.csv", "--clusters", 3)
    mock_serve()
    edited = [HEADER, "100,a,30.5,3001", "101,a,30.1,3002", *reversed(birds[:-1])]
    Path("birds.csv").write_text("\n".join(edited).replace(",", ";").replace(".", ","))
    assert "2 rows added, 1 row removed" in nearkin("teach", "birds.csv").err
    with Lesson.open("birds.lesson") as lesson:
        asked = [lesson.table.get_strings("id", [each.a, each.b]) for each in lesson.answers]
    assert asked == [["000", "003"], ["001", "044"]]
    assert len(nearkin("export", "birds.lesson").rows) == 46


def test_resuming_with_other_columns_is_rejected(nearkin, mock_serve, birds):
    nearkin("teach", "birds.csv", "--columns", "bill")
    assert "another --columns" in nearkin("teach", "birds.csv", "--columns", "mass").err
    assert nearkin("teach", "birds.csv", "--columns", "bill").code == 0
    assert "Resuming" in nearkin("teach", "birds.lesson").err


def test_labels_seed_groups_and_are_not_features(nearkin, mock_serve, birds):
    lines = birds[:6] + [re.sub(",[abc],", ",,", line) for line in birds[6:]]
    Path("birds.csv").write_text("\n".join([HEADER, *lines]))
    assert "ignored: species" in nearkin("teach", "birds.csv", "--labels", "species").err
    assert nearkin("export", "birds.lesson").get_column("group_name") == list("abc") * 15


def test_lesson_applies_to_a_new_file(nearkin, mock_serve, birds):
    mock_serve(create_answerer(4, "species"))
    nearkin("teach", "birds.csv", "--clusters", 3, "--columns", "bill,mass")
    groups = nearkin("export", "birds.lesson").get_column("group")
    Path("new.csv").write_text("Mass,bill\n4810,50.2\n3020,29.9\n")
    applied = nearkin("export", "birds.lesson", "--apply", "new.csv")
    assert applied.get_column("group") == [groups[2], groups[0]]
    nearkin("index", "birds.csv", "--lesson", "birds.lesson", "-o", "birds.nk")
    assert nearkin("search", "birds.nk", "--queries", "new.csv", "-k", 1).get_column("species") == [
        "c",
        "a",
    ]
    Path("new.csv").write_text("mass\n4810\n")
    assert "missing column 'bill'" in nearkin("export", "birds.lesson", "--apply", "new.csv").err


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_new_file_inherits_the_encoding(nearkin, mock_serve, encoding):
    text = "name,size\nJosé,1\nZoë,2\nRené,9\n"
    Path("a.csv").write_text(text, encoding="cp1252")
    Path("b.csv").write_text(text, encoding=encoding)
    nearkin("teach", "a.csv", "--encoding", "cp1252")
    applied = nearkin("export", "a.lesson", "--apply", "b.csv")
    assert applied.get_column("name") == ["José", "Zoë", "René"]


def test_output_never_replaces_a_lesson_or_its_source(nearkin, mock_serve, birds):
    nearkin("teach", "birds.csv", "--lesson", "odd.xlsx")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "is an input" in nearkin("export", "odd.xlsx", "-o", "birds.csv").err
    assert "is a lesson" in nearkin("pairs", "birds.csv", "--radius", 1, "-o", "odd.xlsx").err
    assert Path("birds.csv").read_bytes() == before[Path("birds.csv")]
    assert nearkin("info", "odd.xlsx").code == 0


def test_demo_searches_then_shows_digit_images(nearkin, mock_serve):
    shown = []
    mock_serve(lambda lesson: shown.extend([len(lesson), lesson.table.get_preview(0)[:4]]))
    skipped = re.search(r"skipped ([\d,]+) of 179,700", nearkin("demo", "--no-browser").out)
    assert int(skipped[1].replace(",", "")) > 0
    assert shown == [1797, b"\x89PNG"]


def test_every_past_source_is_protected(nearkin, mock_serve, birds):
    nearkin("teach", "birds.csv")
    Path("copy.csv").write_bytes(Path("birds.csv").read_bytes())
    nearkin("teach", "copy.csv", "--lesson", "birds.lesson")
    for name in ("copy.csv", "birds.csv"):
        assert "never overwritten" in nearkin("export", "birds.lesson", "-o", name).err


def test_resaved_file_is_exported_in_its_new_form(nearkin, mock_serve):
    Path("a.csv").write_text("name,n\ncafé,1\nthé,2\nrosé,9\n", encoding="cp1252")
    mock_serve(lambda lesson: lesson.answer(0, 2, "same"))
    nearkin("teach", "a.csv", "--encoding", "cp1252")
    Path("a.csv").write_text("n,name\n1.0,café\n2.0,thé\n9.0,rosé\n", encoding="utf-8")
    assert "a.csv has changed" in nearkin("export", "a.lesson").err
    mock_serve()
    nearkin("teach", "a.csv")
    exported = nearkin("export", "a.lesson")
    assert not exported.err
    assert list(exported.rows[0].items())[-2:] == [("n", "1.0"), ("name", "café")]
    assert exported.get_column("group")[0] == exported.get_column("group")[2]


def test_missing_markers_are_not_labels(nearkin, mock_serve):
    text = "n,kind\n1,a\n2,NA\n3,-1\n8,None\n9,?\n"
    Path("a.csv").write_text(text)
    assert (
        "2 labels on 2 of 5" in nearkin("teach", "a.csv", "--labels", "kind", "--clusters", 2).err
    )
    assert nearkin("export", "a.lesson").get_column("group_name") == ["a", "a", "a", "None", "None"]
    Path("a.csv").write_text(text.replace("NA", "b"))
    assert "only when a lesson starts" in nearkin("teach", "a.csv").err


def test_repeating_the_command_keeps_a_merge(nearkin, mock_serve, birds):
    mock_serve(lambda lesson: lesson.merge_groups([0, 1]))
    nearkin("teach", "birds.csv", "--clusters", 3)
    counts = []
    mock_serve(lambda lesson: counts.append(lesson.clusters))
    for clusters in (3, 4, 3):
        nearkin("teach", "birds.csv", "--clusters", clusters)
    assert counts == [2, 4, 3]


def test_weights_and_skipped_rows_are_kept_for_resuming(nearkin, mock_serve, birds):
    Path("birds.csv").write_text("\n".join(["a,b,c,d", HEADER, *birds]))
    started = nearkin("teach", "birds.csv", "--skip-rows", 1, "--weight", "bill=2")
    assert "weights: bill=2" in started.err
    Path("birds.csv").write_text("\n".join(["a,b,c,d", HEADER, *birds, "100,a,30.5,3001"]))
    resumed = nearkin("teach", "birds.csv")
    assert "1 row added" in resumed.err and "weights: bill=2" in resumed.err
    assert "another --weight" in nearkin("teach", "birds.csv", "--weight", "bill=3").err


def test_resuming_deletes_a_retired_row_whose_answer_was_withdrawn(nearkin, mock_serve, birds):
    mock_serve(lambda lesson: lesson.answer(0, 44, "different"))
    nearkin("teach", "birds.csv")
    Path("birds.csv").write_text("\n".join([HEADER, *birds[:-1]]))
    mock_serve(lambda lesson: lesson.withdraw(lesson.answers[0].id))
    assert "1 of those removed stay" in nearkin("teach", "birds.csv").err
    mock_serve()
    nearkin("teach", "birds.csv")
    with Lesson.open("birds.lesson") as lesson:
        assert (len(lesson), lesson.retired) == (44, 0)
