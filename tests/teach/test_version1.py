"""Lessons written by release 0.1.0 open with the content that it reported for them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nearkin as nk

FIXTURE_DIRECTORY = Path(__file__).parent / "version1"
FIXTURE_NAMES = sorted(path.stem for path in FIXTURE_DIRECTORY.glob("*.lesson"))


def list_answers(lesson):
    return [[answer.id, answer.a, answer.b, answer.verdict] for answer in lesson.answers]


@pytest.fixture(params=FIXTURE_NAMES)
def fixture(request, tmp_path):
    source = FIXTURE_DIRECTORY / f"{request.param}.lesson"
    expected = json.loads(source.with_suffix(".json").read_text(encoding="utf-8"))
    with nk.Lesson.open(shutil.copy(source, tmp_path)) as lesson:
        yield lesson, expected


def test_fixtures_are_present():
    assert len(FIXTURE_NAMES) == 20


def test_rows_answers_and_settings_are_unchanged(fixture):
    lesson, expected = fixture
    assert list_answers(lesson) == expected["answers"]
    assert (len(lesson), lesson.retired) == (expected["row_count"], expected["retired"])
    assert (lesson.clusters, lesson.method) == (expected["clusters"], expected["method"])
    assert (list(lesson.dropped), lesson.reading) == (expected["dropped"], expected["reading"])
    assert lesson.recipe.roles == expected["roles"]
    assert {name: lesson.table.get_strings(name) for name in expected["cells"]} == expected["cells"]


def test_groups_distance_and_map_are_unchanged(fixture):
    lesson, expected = fixture
    names = {group.id: group.name for group in lesson.groups}
    for row, name in expected["row_names"].items():
        assert names[lesson.labels[int(row)]] == name
    if "labels" in expected:  # The file stores a result.
        assert lesson.labels.tolist() == expected["labels"]
        np.testing.assert_allclose(lesson.confidence, expected["confidence"], atol=1e-6)
        np.testing.assert_allclose(lesson.map(), expected["map"], atol=1e-4)
        embedded = lesson.outcome.embedded
        distances = np.linalg.norm(embedded - embedded[0], axis=1)
        np.testing.assert_allclose(distances, expected["distances"], atol=1e-6)


def test_answers_can_be_undone_and_added(fixture):
    lesson, expected = fixture
    states = [expected["answers"]]
    while lesson.can_undo:
        lesson.undo()
        if list_answers(lesson) != states[-1]:
            states.append(list_answers(lesson))
    assert states[1:] == expected["answers_after_each_undo"]
    lesson.answer(*lesson.question(), "same")
    with nk.Lesson.open(lesson.path) as reopened:
        assert reopened.answers == lesson.answers
        np.testing.assert_array_equal(reopened.labels, lesson.labels)


def test_first_edit_keeps_ids_and_names_and_can_be_undone(fixture):
    lesson, _ = fixture
    labels, names = lesson.labels, lesson.outcome.group_names
    lesson.answer(0, 3, "unsure")
    assert lesson.outcome.group_names == names
    assert np.mean(lesson.labels == labels) >= 0.75
    lesson.undo()
    np.testing.assert_array_equal(lesson.labels, labels)


def test_refitted_distance_can_be_saved_with_an_index(fixture, tmp_path):
    lesson, expected = fixture
    if "labels" in expected and lesson.method == "guided":
        assert lesson.distance().contains_training_rows
    index = nk.Index(lesson.table.take_rows([0, 1]), metric=lesson.refit_distance())
    index.save(tmp_path / "new.nk")
    assert len(nk.Index.load(tmp_path / "new.nk")) == 2
