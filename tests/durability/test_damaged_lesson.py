"""A `.lesson` whose checksums hold but whose values are invalid is rejected, or works fully."""

import json
import sys
from contextlib import closing

import numpy as np
import pytest
from durability import samples
from durability.damage import corrupt_bytes, iter_corrupt_states, sample_cases
from durability.test_damaged_index import read_fixture_tree, write_tree

import nearkin as nk
from nearkin.teach.answers.database import JournalPosition, LessonDatabase


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A lesson with every kind of event and of part."""
    path = tmp_path_factory.mktemp("lesson") / "x.lesson"
    rows, recipe = samples.create_table(range(14)), samples.load_fixture("taught").distance.recipe
    with nk.Lesson.create(path, rows, 2, labels={0: "a", 1: "b"}, recipe=recipe) as lesson:
        lesson.update_rows(samples.create_table(range(15)))
        lesson.change(lesson.answer(2, 4, "different").id, "same")
        lesson.withdraw(lesson.answer(5, 6, "same").id)
        lesson.undo()
        lesson.drop("count")
        lesson.rename(int(lesson.labels[0]), "first")
        lesson.assign_group([7, 8], "third")
        lesson.merge_groups(["b", "third"])
        lesson.split_group("b")
        lesson.clusters = 4
        lesson.undo()
        lesson.redo()
        lesson.map()
    return path


def read_parts(path):
    with closing(LessonDatabase.open(path)) as database, database.begin_read():
        return {name: database.read_part(name) for name in ("rows", "outcome")} | {
            "events": list(map(json.loads, database.read_events(JournalPosition())[0]))
        }


def rewrite_tree(parts, path):
    path.unlink(missing_ok=True)
    with (
        closing(
            LessonDatabase.create(path, parts["rows"], map(json.dumps, parts["events"]))
        ) as database,
        database.begin_write(),
    ):
        database.write_part("outcome", parts["outcome"])
    return path


def read_contents(path):
    with nk.Lesson.open(path) as lesson:
        embedded = lesson.distance().embed(samples.create_queries("taught")).tolist()
        return lesson.answers, lesson.labels.tolist(), lesson.groups, embedded


def check_lesson_is_consistent(parts, path):
    """Return whether the lesson could be used, having checked that all it shows is consistent."""
    try:
        with nk.Lesson.open(rewrite_tree(parts, path)) as lesson:
            for _ in range(2):
                labels, rows = lesson.labels, range(len(lesson))
                assert sum(group.size for group in lesson.groups) == len(labels) - lesson.retired
                assert all(isinstance(group.name, str) for group in lesson.groups)
                assert all(x.a != x.b and x.a in rows and x.b in rows for x in lesson.answers)
                assert ((lesson.confidence >= 0) & (lesson.confidence <= 1)).all()
                assert np.isfinite(lesson.map()).all()
                assert lesson.retired in rows and isinstance(lesson.reading, dict)
                assert set(lesson.predict(samples.create_queries("taught"))) <= set(labels)
                lesson.answer(*(lesson.question() or (7, 8)), "same")
    except nk.NearkinError:
        return False
    return True


def iter_mutations(original, part, random):
    intact = read_parts(original)
    if part == "events":
        events = intact[part]
        for number, event in enumerate(events):
            for change, mutated in [("dropped", None), *iter_corrupt_states(event, random)]:
                if "array(" not in change:
                    others = [
                        *events[:number],
                        *([mutated] if mutated else []),
                        *events[number + 1 :],
                    ]
                    yield f"{event['kind']}: {change}", intact | {part: others}
    else:
        for change, mutated in iter_corrupt_states(intact[part], random):
            yield change, intact | {part: mutated}


@pytest.mark.parametrize("part", ["rows", "outcome", "events"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_invalid_values_are_rejected_or_give_a_consistent_lesson(original, part, tmp_path):
    random, opened = np.random.default_rng(0), []
    for change, mutated in sample_cases(iter_mutations(original, part, random), 60, random):
        try:
            opened.append(check_lesson_is_consistent(mutated, tmp_path / "x.lesson"))
        except Exception as error:
            error.add_note(change)
            raise
    assert any(opened) and not all(opened)


def test_deleted_or_repeated_bytes_are_rejected_or_harmless(original, tmp_path):
    intact, expected, random = (
        original.read_bytes(),
        read_contents(original),
        np.random.default_rng(0),
    )
    rejected_count = 0
    for _ in range(150):
        (tmp_path / "x.lesson").write_bytes(corrupt_bytes(intact, random))
        try:
            assert read_contents(tmp_path / "x.lesson") == expected
        except nk.FormatError:
            rejected_count += 1
    assert rejected_count > 50


@pytest.mark.parametrize("revision", [None, "0" * 40])
def test_opening_neither_downloads_nor_runs_the_stored_model(
    original, tmp_path, monkeypatch, revision
):
    for library in ("fastembed", "huggingface_hub"):  # Any use of either now raises.
        monkeypatch.setitem(sys.modules, library, None)

    def set_model_encoder(recipe):
        width = recipe["encoders"][-1]["weights"].shape[1]
        model = {"model": "some/model", "revision": revision, "probe": np.ones(width, np.float32)}
        recipe["encoders"][-1] = {"column": "note", "method": "sentences", **model}

    index, lesson = read_fixture_tree("taught"), read_parts(original)
    set_model_encoder(index["distance"]["recipe"])
    set_model_encoder(lesson["rows"]["recipe"])
    loaded = nk.Index.load(write_tree(index, tmp_path / "x.nk"))
    assert loaded.nearest(k=1).ids.shape == (12, 1)
    with pytest.raises(nk.MissingExtraError if revision else nk.FileError):
        loaded.nearest(samples.create_queries("taught"))
    with nk.Lesson.open(rewrite_tree(lesson, tmp_path / "x.lesson")) as opened:
        assert opened.map().shape == (15, 2)
    lesson["rows"]["features"] = None
    with pytest.raises(nk.FormatError, match="damaged"):
        nk.Lesson.open(rewrite_tree(lesson, tmp_path / "x.lesson"))
