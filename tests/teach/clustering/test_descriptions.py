import numpy as np

import nearkin as nk


def get_descriptions(lesson, row_count):
    descriptions = {group.id: group.description for group in lesson.groups}
    return [set(descriptions[label].split(", ")) for label in lesson.labels[:row_count]]


def test_text_groups_are_described_by_their_distinctive_words():
    topics = ["the card was declined", "the printer was jammed", "パスワードを再設定"]
    texts = [f"{topic} {day}" for day in ("today", "again", "now", "at noon") for topic in topics]
    card, printer, password = get_descriptions(nk.Lesson(texts, labels={0: 0, 1: 1, 2: 2}), 3)
    assert {"card", "declined"} <= card and {"printer", "jammed"} <= printer
    assert "パス" in password


def test_table_groups_are_described_by_their_distinctive_columns():
    random, truth = np.random.default_rng(0), np.arange(200) % 2
    table = {
        "mass": 10 * truth + random.normal(size=200),
        "noise": random.normal(size=200),
        "island": np.where(truth, "Dream", "Biscoe").tolist(),
    }
    expected = [{"low mass", "island: Biscoe"}, {"high mass", "island: Dream"}]
    assert get_descriptions(nk.Lesson(table, 2), 2) == expected


def test_array_groups_have_no_description():
    lesson = nk.Lesson([[0], [1], [8], [9]], 2)
    assert [(group.description, group.is_named) for group in lesson.groups] == [("", False)] * 2
