"""Short runs of `benchmarks.durability.fault_injection`, and the files that writers leave."""

import errno
import os
import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest

import nearkin as nk
from nearkin.storage import file_lock
from nearkin.storage.atomic_write import replace_atomically

faults = pytest.importorskip(
    "benchmarks.durability.fault_injection", reason="needs fork and resource limits"
)
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.mark.parametrize(
    "name", ["answering", "creating a lesson", "saving an index", "exporting .xlsx"]
)
def test_killed_writer_loses_nothing_and_leaves_no_files(name, tmp_path):
    counts = faults.inject_kills(faults.JOBS[name](tmp_path), 4)
    assert (counts["trials"], counts["lost"], counts["temporary_files"]) == (4, 0, 0)


@pytest.mark.parametrize("name", ["answering", "creating a lesson", "saving an index"])
def test_full_disk_raises_and_keeps_the_old_file(name, tmp_path):
    counts = faults.inject_full_disk(faults.JOBS[name](tmp_path), 4)
    assert counts["interrupted"] and not counts["lost"] and not counts["temporary_files"]


@pytest.mark.parametrize(
    "run_writers", [faults.run_concurrent_answers, faults.run_concurrent_additions]
)
def test_concurrent_processes_lose_no_change(run_writers, tmp_path):
    counts = run_writers(tmp_path, 10)
    assert (counts["trials"], counts["lost"], counts["temporary_files"]) == (20, 0, 0)


def test_kill_injection_detects_a_non_atomic_writer(tmp_path, monkeypatch):
    @contextmanager
    def write_directly(path, **_):
        yield path

    monkeypatch.setattr("nearkin.index.index_file.replace_atomically", write_directly)
    assert faults.inject_kills(faults.JOBS["saving an index"](tmp_path), 100)["lost"] == 1


def test_concurrent_editing_threads_are_serialized(tmp_path):
    def add_items():
        for _ in range(10):
            with nk.Index.editing(tmp_path / "x.nk") as index:
                index.add([[1.5]])

    nk.Index([[0.5]]).save(tmp_path / "x.nk")
    threads = [threading.Thread(target=add_items) for _ in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert len(nk.Index.load(tmp_path / "x.nk")) == 41
    assert list(tmp_path.iterdir()) == [tmp_path / "x.nk"]


def test_stale_journal_is_not_applied_to_a_new_lesson(tmp_path):
    path, journal = tmp_path / "x.lesson", tmp_path / "x.lesson-journal"
    nk.Lesson.create(path, [[0], [1]]).close()
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA synchronous = OFF")  # The journal is then valid from its start.
        database.execute("DELETE FROM parts")
        journal_bytes = journal.read_bytes()
    journal.write_bytes(journal_bytes)
    path.unlink()
    with nk.Lesson.create(path, [[0], [1], [2]]), nk.Lesson.open(path) as lesson:
        assert len(lesson) == 3


def test_save_preserves_symlink_and_permissions(tmp_path):
    target, link = tmp_path / ("🙂" * 62 + ".nk"), tmp_path / "link.nk"
    nk.Index([[0]]).save(target)
    target.chmod(0o640)
    link.symlink_to(target)
    with nk.Index.editing(link) as index:
        index.add([[1]])
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640
    assert len(nk.Index.load(target)) == 2


def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "directory").mkdir()
    for name, cause in [
        ("pipe", "regular file"),
        ("directory", "directory"),
        ("no/x.nk", "No such"),
    ]:
        with pytest.raises(nk.FileError, match=f"cannot write .*{name}: .*{cause}"):
            nk.Index([[0]]).save(tmp_path / name)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["directory", "pipe"]


def test_write_is_atomic_without_file_locks(tmp_path, monkeypatch):
    def fail_to_lock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(file_lock.fcntl, "flock", fail_to_lock)
    with replace_atomically(tmp_path / "x.nk") as temporary_path:
        temporary_path.write_text("slow")
        other = threading.Thread(target=nk.Index([[0]]).save, args=[tmp_path / "x.nk"])
        other.start()
        other.join()
        assert len(nk.Index.load(tmp_path / "x.nk")) == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]
