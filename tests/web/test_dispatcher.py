"""The protocol and its handlers, without a browser."""

import re
from typing import get_args

import numpy as np
import pytest
from web import samples

import nearkin as nk
from nearkin.web.assets import read_assets
from nearkin.web.dispatcher import MessageDispatcher
from nearkin.web.handlers.transfer import ExportFormat


def test_handler_table_matches_messages_that_page_sends(lesson):
    sources = [text for name, text in read_assets().items() if not name.startswith("linkage/")]
    sent_types = set(re.findall(r'(?<!"input", \{ )\btype: "(\w+)"', "".join(sources)))
    handlers = MessageDispatcher(lesson).handlers
    assert sent_types == {message_type.__struct_config__.tag for message_type in handlers}


@pytest.mark.parametrize(
    ("type", "fields", "expected"),
    [
        ("get_items", {"ids": [90]}, "no item 90"),
        ("get_items", {"ids": [-1]}, ">= 0 - at `$.ids[0]`"),
        ("get_items", {"ids": ["a.png"]}, "got `str`"),
        ("get_items", {"ids": [0] * 201}, "at most 200"),
        ("get_items", {"ids": 3}, "Expected `array`"),
        ("get_items", {}, "missing required field `ids`"),
        ("get_items", {"ids": [], "other": 1}, "unknown field `other`"),
        ("search_neighbors", {"view": 0, "item": 0, "radius": -1}, "radius"),
        ("search_neighbors", {"view": 0, "text": "heavy"}, "not compared by any text"),
        ("get_column_colors", {"columnIndex": 5}, "no column 5"),
        ("export_rows", {"format": "../x"}, "`$.format`"),
        ("undo", {}, "missing required field `revision`"),
        ("close", {}, "Invalid value 'close'"),
    ],
)
def test_invalid_message_gets_error_with_cause(lesson, connect_client, type, fields, expected):
    assert expected in connect_client(lesson)(type, **fields)["error"]


def test_stale_command_is_rejected_with_current_status(tmp_path, connect_client):
    with nk.Lesson.create(tmp_path / "a.lesson", samples.create_birds()[0], 3) as lesson:
        send, stale_revision = connect_client(lesson), lesson.revision
        with nk.Lesson.open(lesson.path) as other:
            other.answer(0, 3, "same")
        reply = send("undo", revision=stale_revision)
        assert "changed elsewhere" in reply["error"]
        assert reply["status"]["stepCount"] == len(lesson.answers) == 1


def test_prefetching_does_not_change_questions(lesson, connect_client):
    reference, send = nk.Lesson(lesson.table, 3), connect_client(lesson)
    for verdict in ("different", "same", "unsure"):
        assert send("prefetch_questions") == {}
        for each in (lesson, reference):
            each.answer(*each.question(), verdict)
    assert lesson.answers == reference.answers and lesson.question() == reference.question()


def test_command_for_replaced_rows_is_rejected(lesson, connect_client):
    send = connect_client(lesson)
    version = send("get_dataset")["dataset"]["tableVersion"]
    lesson.update_rows(lesson.table.take_rows(np.arange(90)[::-1]))
    reply = send("answer", a=0, b=3, verdict="same", revision=lesson.revision, tableVersion=version)
    assert "outdated" in reply
    assert lesson.answers == []


@pytest.mark.parametrize(
    "create_sample", [samples.create_birds, samples.create_tickets, samples.create_images]
)
def test_searches_equal_brute_force_under_taught_distance(create_sample, connect_client):
    lesson = nk.Lesson(create_sample()[0], 3)
    lesson.answer(0, 1, "same")
    send, view = connect_client(lesson), lesson.revision
    vectors = lesson.distance().embed(lesson.table).astype(float)
    distances = np.linalg.norm(vectors[:, None] - vectors, axis=2) + np.diag([np.inf] * 90)
    order = np.argsort(distances[5], kind="stable")

    nearest = send("search_neighbors", view=view, item=5)
    assert nearest["ids"].tolist() == order[:10].tolist()
    # A pair's own distance, used as the radius, finds that pair.
    radius = send("get_distance", view=view, a=5, b=int(order[19]))["distance"]
    within = send("search_neighbors", view=view, item=5, radius=radius)
    assert within["ids"].tolist() == order[:20].tolist()
    assert 21 <= within["computedCount"] <= 90
    duplicates = send("search_duplicates", view=view)
    pairs = np.sort([duplicates["ids"], duplicates["duplicateIds"]], axis=0).T
    expected = np.unique(np.sort([np.arange(90), distances.argmin(axis=1)], axis=0).T, axis=0)
    assert sorted(pairs.tolist()) == expected.tolist()
    assert (np.diff(duplicates["distances"]) >= 0).all()


def test_bare_array_is_displayed_by_varying_dimensions(connect_client):
    rows = np.zeros((5, 40))
    rows[:, 39] = [1 / 3, 2, 3, 4, 5]
    send = connect_client(nk.Lesson(rows, 2))
    assert send("get_dataset")["dataset"]["columns"][-1]["name"] == "position 39"
    assert send("get_items", ids=[0])["items"][0]["cells"][-1] == "0.33333334"
    assert dict(send("get_column_shares", view=0)["shares"])["position 39"] == 1


@pytest.mark.parametrize(
    "rows",
    [[[0.0], [1.0]], [[2.0, 2.0]] * 4, ["", "a", "a"], {"day": ["2024-01-02", "", "2024-03-01"]}],
)
def test_degenerate_lesson_answers_every_query(rows, connect_client):
    lesson = nk.Lesson(rows)
    send, view = connect_client(lesson), lesson.revision
    replies = [send(type) for type in ("get_dataset", "get_status", "get_view")]
    replies += [send("search_neighbors", view=view, item=0), send("search_duplicates", view=view)]
    replies += [send("get_column_colors", columnIndex=0), send("get_history")]
    replies += [send("search_keywords", text="#1"), send("get_column_shares", view=view)]
    replies += [send("get_members", view=view, group=lesson.groups[0].id)]
    replies += [send("export_rows", format=format) for format in get_args(ExportFormat)]
    assert [reply["error"] for reply in replies if "error" in reply] == []
    assert replies[2]["labels"].tolist() == lesson.labels.tolist()


def test_column_colors_separate_missing_values(lesson, connect_client):
    send = connect_client(lesson)
    weight, ring = (send("get_column_colors", columnIndex=index) for index in (1, 4))
    assert np.flatnonzero(np.isnan(weight["values"])).tolist() == [7]
    assert (np.nanmin(weight["values"]), np.nanmax(weight["values"])) == (0, 1)
    assert [ring["names"][code] for code in ring["codes"][:4]] == ["red", "blue", "blue", None]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["MALE", "MALE", "NA", "n/a", "?"], ["MALE", None]),
        (["EU", "EU", "EU", "NA", "NA"], ["EU", "NA"]),
        (["mild", "mild", "mild", "None", "None"], ["mild", "None"]),
    ],
)
def test_missing_markers_are_not_colored_as_categories(cells, expected, connect_client):
    send = connect_client(nk.Lesson({"value": cells, "size": [1.5, 2, 3, 4, 9]}, 2))
    assert send("get_column_colors", columnIndex=0)["names"] == expected
