"""Inject kills, full disks and concurrent writers, and count lost writes. Needs `fork`."""

import argparse
import io
import itertools
import multiprocessing
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path

import nearkin as nk
from benchmarks.common.timing import describe_hardware, format_markdown_table, publish_block
from benchmarks.durability.jobs import JOBS, create_rows
from nearkin.cli.app import run_command

SMALL_DISK_BYTES = 8 * 2**20
MESSAGE_TIMEOUT_SECONDS = 120


def run_forked(run_child):
    """Start `run_child(send)` in a forked process; return the process and its messages."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=run_child, args=[sender.send], daemon=True)
    child.start()
    sender.close()

    def iter_messages():
        with receiver, suppress(EOFError):
            while receiver.poll(MESSAGE_TIMEOUT_SECONDS):
                yield receiver.recv()
            child.kill()
        child.join()

    return child, iter_messages()


def has_content(job, step):
    try:
        return job.has_content(step)
    except nk.NearkinError:
        return False


def list_temporary_files(job):
    return [path.name for path in job.path.parent.iterdir() if path != job.path]


def time_write(job, step):
    started = time.perf_counter()
    list(job.iter_writes([step]))
    return time.perf_counter() - started


def inject_kills(job, count, seed=0):
    """SIGKILL a process that writes without pause, at a random moment, `count` times."""
    rng, counts, step = random.Random(seed), Counter(), 0
    seconds = time_write(job, step)

    def run_child(send):
        for completed_step, _ in enumerate(job.iter_writes(itertools.count(step + 1)), step + 1):
            send(completed_step)

    for _ in range(count):
        child, messages = run_forked(run_child)
        first = next(messages)
        time.sleep(rng.uniform(0, 3 * seconds))
        child.kill()
        acknowledged = max([first, *messages])
        counts["trials"] += 1
        counts["interrupted"] += any(
            name.endswith((".part", "-journal")) for name in list_temporary_files(job)
        )
        matching_steps = [
            last for last in (acknowledged, acknowledged + 1) if has_content(job, last)
        ]
        if not matching_steps:
            return counts + Counter(lost=1)
        step = matching_steps[0] + 1
        seconds = time_write(job, step)
        counts["temporary_files"] += len(list_temporary_files(job))
    return counts


@contextmanager
def limit_file_size(job, free_bytes):
    """Let this process write no file larger than `free_bytes`."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def fill_disk(job, free_bytes):
    """Fill the job's disk, except for `free_bytes`."""
    path, disk = job.path.parent.with_name("filler"), os.statvfs(job.path.parent)
    path.write_bytes(bytes(max(disk.f_bavail * disk.f_frsize - free_bytes, 0)))
    try:
        yield
    finally:
        path.unlink()


def inject_full_disk(job, count, limit_space=limit_file_size):
    """Write with free space for a growing fraction of the file, from none to nearly all."""
    counts, step = Counter(), 0
    time_write(job, step)
    size = job.path.stat().st_size

    def run_child(send):
        with limit_space(job, size * trial // count):
            try:
                time_write(job, step + 1)
                send(None)
            except nk.FileError as error:
                send(str(error))

    for trial in range(count):  # noqa: B007  # `run_child` reads it.
        outcome = list(run_forked(run_child)[1])
        step += outcome == [None]
        counts["trials"] += 1
        counts["interrupted"] += outcome != [None]
        is_clear = outcome == [None] or any(job.path.name in message for message in outcome)
        counts["lost"] += not (is_clear and has_content(job, step))
        counts["temporary_files"] += len(list_temporary_files(job))
    return counts


def run_concurrent_writers(make_change, read_changes, directory, count):
    """Have two processes make `count` changes each. `read_changes()` lists (writer, step)."""

    def start_writer(number):
        def run_child(send):
            for step in range(count):
                make_change(number, step)
                send((number, step))

        return run_forked(run_child)[1]

    before = set(directory.iterdir())
    acknowledged = Counter(itertools.chain(*map(start_writer, (0, 1))))
    changes = read_changes()
    return Counter(
        trials=acknowledged.total(),
        interrupted=sum(a[0] != b[0] for a, b in itertools.pairwise(changes)),
        lost=(acknowledged - Counter(changes)).total() + (Counter(changes) - acknowledged).total(),
        temporary_files=len(set(directory.iterdir()) - before),
    )


def run_concurrent_answers(directory, count):
    path = directory / "x.lesson"
    nk.Lesson.create(path, create_rows(count + 2, 0)).close()
    lessons = {}

    def make_change(writer, step):
        lessons[writer] = lessons.get(writer) or nk.Lesson.open(path)
        lessons[writer].answer(writer, step + 2, "unsure")
        time.sleep(0.002)  # SQLite keeps no queue: without a pause, one would finish first.

    def read_changes():
        with nk.Lesson.open(path) as lesson:
            return [(answer.a, answer.b - 2) for answer in lesson.answers]

    return run_concurrent_writers(make_change, read_changes, directory, count)


def run_concurrent_additions(directory, count):
    path = directory / "x.nk"

    def run_cli(*arguments):
        with redirect_stderr(io.StringIO()) as stderr:
            if run_command(list(map(str, arguments))):
                raise RuntimeError(stderr.getvalue())

    def read_changes():
        index = nk.Index.load(path)
        display = index.display(index.ids[1:])
        return [
            tuple(map(int, name.split("and"))) for name in display.get_strings(display.names[0])
        ]

    for writer, step in itertools.product((0, 1, 2), range(count)):
        (directory / f"{writer}-{step}.txt").write_text(f"{writer}and{step}\n")
    run_cli("index", directory / "2-0.txt", "--metric", "levenshtein", "-o", path)
    return run_concurrent_writers(
        lambda writer, step: run_cli("add", path, directory / f"{writer}-{step}.txt"),
        read_changes,
        directory,
        count,
    )


@contextmanager
def mount_small_disk(directory):
    """Yield `directory` as a small tmpfs, or None where this user may not mount one."""
    mount = ["mount", "-t", "tmpfs", "-o", f"size={SMALL_DISK_BYTES}", "tmpfs", directory]
    if subprocess.run(mount, capture_output=True).returncode:
        yield None
        return
    try:
        yield directory
    finally:
        subprocess.run(["umount", directory], check=True)


def run_trials(root, count):
    def create_directory(parent=root):
        return Path(tempfile.mkdtemp(dir=parent))

    for name, job in JOBS.items():
        yield f"killed while {name}", inject_kills(job(create_directory()), count)
    limited = (inject_full_disk(job(create_directory()), 10) for job in JOBS.values())
    yield "each of those under a limit on file size", sum(limited, Counter())
    with mount_small_disk(create_directory()) as disk:
        if disk:
            filled = (
                inject_full_disk(job(create_directory(disk)), 10, fill_disk)
                for job in JOBS.values()
            )
            yield "each of those on a full disk (tmpfs)", sum(filled, Counter())
    yield "two processes answer one lesson", run_concurrent_answers(create_directory(), 200)
    yield (
        "two processes run `nearkin add` on one index",
        run_concurrent_additions(create_directory(), 50),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=60, help="for each job")
    parser.add_argument("--data", help="unused; every benchmark accepts it")
    parser.add_argument("--publish", action="store_true", help="write the counts into docs/")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        tempfile.tempdir = root  # Killed writers cannot clear their own temporary directories.
        results = dict(run_trials(root, arguments.kills))
    table = format_markdown_table(
        ["fault", "trials", "interrupted", "lost or damaged", "files left over"],
        [
            [name, *(counts[key] for key in ("trials", "interrupted", "lost", "temporary_files"))]
            for name, counts in results.items()
        ],
    )
    print(table)
    if arguments.publish:
        publish_block("formats-and-limits.md", "faults", f"{table}\n\n{describe_hardware()}.")
    sys.exit(any(counts["lost"] or counts["temporary_files"] for counts in results.values()))


if __name__ == "__main__":
    main()
