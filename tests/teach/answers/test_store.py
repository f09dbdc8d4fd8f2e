import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import nearkin as nk

ROWS = np.random.default_rng(0).normal(size=(60, 3))
FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"

ANSWER_SCRIPT = """
import sys, nearkin as nk
lesson, row = nk.Lesson.open(sys.argv[1]), int(sys.argv[2])
for step in range(int(sys.argv[3])):
    print(lesson.answer(row, 2 + step % 58, "unsure").id, flush=True)
"""


def start_answer_process(path, row, count):
    command = [sys.executable, "-c", ANSWER_SCRIPT, str(path), str(row), str(count)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def read_contents(path):
    with nk.Lesson.open(path) as lesson:
        embedded = lesson.distance().embed(ROWS).tolist()
        return lesson.answers, lesson.labels.tolist(), lesson.groups, embedded


@pytest.fixture
def path(tmp_path):
    with nk.Lesson.create(tmp_path / "a ?#%20.lesson", ROWS, 3) as lesson:
        lesson.answer(0, 1, "same")
        lesson.answer(1, 2, "different")
        lesson.rename(int(lesson.labels[0]), "first")
    return lesson.path


def test_reopening_without_closing_gives_the_same_state(path):
    with nk.Lesson.open(path) as lesson:
        lesson.clusters = 4
        for _ in range(8):
            lesson.answer(*lesson.question(), "different")
            lesson.map()
        lesson.undo()
        with nk.Lesson.open(path) as reopened:
            assert (reopened.answers, reopened.groups) == (lesson.answers, lesson.groups)
            assert reopened.question() == lesson.question()
            np.testing.assert_array_equal(reopened.map(), lesson.map())


def test_stored_result_is_shown_under_another_learner(path, monkeypatch):
    expected = read_contents(path)
    monkeypatch.setattr("nearkin.teach.clustering.guided.knn_graph.NEIGHBOR_COUNT", 3)
    assert read_contents(path) == expected


def test_stored_map_is_restored_without_learning(path, monkeypatch):
    with nk.Lesson.open(path) as lesson:
        for _ in range(6):
            lesson.answer(*lesson.question(), "different")
        coordinates, groups = lesson.projection.coordinates, lesson.groups
    monkeypatch.delattr("nearkin.teach.clustering.guided.learner.GuidedFit")
    with nk.Lesson.open(path) as lesson:
        np.testing.assert_array_equal(lesson.projection.coordinates, coordinates)
        assert lesson.groups == groups


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_lesson_is_one_file_readable_only_by_its_owner(path):
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(path.parent.iterdir()) == [path]


def test_create_rejects_an_existing_path(path):
    before = path.read_bytes()
    with pytest.raises(nk.FileError, match="exists"):
        nk.Lesson.create(path, ROWS)
    assert path.read_bytes() == before


def test_stale_journal_is_not_applied_to_a_new_lesson(path):
    journal = Path(f"{path}-journal")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA cache_size = 1")  # Spills, as a commit does before it ends.
        database.execute("UPDATE parts SET bytes = zeroblob(200000)")
        stale_journal = journal.read_bytes()
    journal.write_bytes(stale_journal)
    path.unlink()
    nk.Lesson.create(path, ROWS + 1, 2).close()
    assert len(read_contents(path)[2]) == 2


def test_concurrent_processes_lose_no_answer(path):
    processes = [start_answer_process(path, row, 40) for row in (0, 1)]
    ids = [int(id) for process in processes for id in process.communicate()[0].split()]
    assert sorted(ids) == [answer.id for answer in read_contents(path)[0][2:]] == list(range(2, 82))


def test_acknowledged_answers_survive_a_kill(path):
    for delay in (0.003, 0.02, 0.05):
        process = start_answer_process(path, 0, 10**6)
        acknowledged = process.stdout.readline()
        time.sleep(delay)
        process.kill()
        acknowledged += process.stdout.read()
        process.communicate()
        with nk.Lesson.open(path) as lesson:
            assert set(map(int, acknowledged.split())) <= {answer.id for answer in lesson.answers}


def test_full_disk_is_reported_without_a_change(path):
    before = read_contents(path)
    with nk.Lesson.open(path) as lesson:
        database = lesson._store.database.connection
        database.execute("PRAGMA max_page_count = 1")
        with pytest.raises(nk.FileError, match="disk is full"):
            lesson.update_rows(np.random.default_rng(1).normal(size=(9000, 3)))
        assert (lesson.answers, len(lesson)) == (before[0], 60)
        assert read_contents(path) == before
        database.execute("PRAGMA max_page_count = 100000")
        lesson.answer(5, 6, "same")
    assert len(read_contents(path)[0]) == 3


def test_closed_lesson_rejects_answers(path):
    with nk.Lesson.open(path) as lesson:
        pass
    with pytest.raises(nk.FileError, match="closed"):
        lesson.answer(5, 6, "same")
    assert len(lesson.answers) == 2


def test_truncated_file_is_reported(path):
    original = path.read_bytes()
    for length in [16, 50, 100, *range(1000, len(original), 1500), len(original) - 1]:
        path.write_bytes(original[:length])
        with pytest.raises(nk.FormatError, match="cut off"):
            nk.Lesson.open(path)


def test_corrupt_file_is_rejected_or_read_correctly(path):
    original, expected = path.read_bytes(), read_contents(path)
    random = np.random.default_rng(0)
    used = np.flatnonzero(np.frombuffer(original, np.uint8))
    rejected_count = 0
    for offset in [
        *range(120),
        *random.choice(used[used < 5 * 4096], 250),
        *random.choice(used, 80),
    ]:
        corrupted = bytearray(original)
        corrupted[offset] ^= int(random.integers(1, 256))
        path.write_bytes(corrupted)
        try:
            assert read_contents(path) == expected
        except nk.FormatError:
            rejected_count += 1
    assert rejected_count > 200


def test_newer_and_foreign_files_get_specific_errors(path, tmp_path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 3")
    with closing(sqlite3.connect(tmp_path / "other.db")) as database:
        database.execute("CREATE TABLE events (x)")
    nk.Index(ROWS).save(tmp_path / "rows.nk")
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n" * 100)
    (tmp_path / "empty").touch()
    for name, message in [
        (path.name, "newer version"),
        ("other.db", "not a nearkin lesson"),
        ("rows.csv", "not a nearkin lesson"),
        ("rows.nk", "Index.load"),
        ("empty", "is empty"),
        ("absent", "no such file"),
    ]:
        with pytest.raises(nk.NearkinError, match=message):
            nk.Lesson.open(tmp_path / name)


def test_file_with_a_trigger_is_rejected(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TRIGGER t AFTER INSERT ON events BEGIN DELETE FROM parts; END")
    with pytest.raises(nk.FormatError, match="not a lesson's"):
        nk.Lesson.open(path)


def test_version1_file_with_mixed_columns_opens_unchanged(tmp_path):
    expected = json.loads((FIXTURE_DIRECTORY / "version1.json").read_text(encoding="utf-8"))
    with nk.Lesson.open(shutil.copy(FIXTURE_DIRECTORY / "version1.lesson", tmp_path)) as lesson:
        assert [[x.a, x.b, x.verdict] for x in lesson.answers] == expected["answers"]
        assert lesson.labels.tolist() == expected["labels"]
        assert [group.name for group in lesson.groups] == expected["names"]
        assert lesson.table.get_strings("note") == expected["notes"]
        assert (lesson.clusters, lesson.dropped, lesson.retired) == (3, ("age",), 1)
        embedded = lesson.distance().embed(lesson.table)
        np.testing.assert_allclose(
            np.linalg.norm(embedded - embedded[0], axis=1), expected["distances"], rtol=1e-5
        )
        lesson.undo()
        assert lesson.question() is not None
