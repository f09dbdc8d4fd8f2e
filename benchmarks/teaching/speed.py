"""Time a lesson: starting, an answer with the next question, reading all labels, and reopening."""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import nearkin as nk
from benchmarks.common import datasets
from benchmarks.common.timing import (
    create_parser,
    describe_hardware,
    format_markdown_table,
    publish_block,
)
from benchmarks.teaching.tasks import load_embeddings, load_task

ERROR_RATE = 0.05


def load_mnist(data_directory):
    return datasets.load_mnist(data_directory), np.load(data_directory / "mnist_test.npz")["y"]


def make_blobs(row_count, group_count=10):
    random = np.random.default_rng(0)
    truth = random.integers(group_count, size=row_count)
    centers = 0.6 * random.normal(size=(group_count, 50))
    return centers[truth] + random.normal(size=(row_count, 50)), truth


# A loader of rows and classes, and the number of answers.
SESSIONS = {
    "mnist": (load_mnist, 100),
    "banking77": (lambda directory: load_embeddings(directory, "banking77", max_rows=10_000), 100),
    "100k": (lambda _: make_blobs(100_000), 100),
    "million": (lambda _: make_blobs(1_000_000), 20),
}


def measure_seconds(call):
    start_time = time.perf_counter()
    call()
    return time.perf_counter() - start_time


def answer_pair(lesson, truth, pair, random):
    is_same = (truth[pair[0]] == truth[pair[1]]) != (random.random() < ERROR_RATE)
    lesson.answer(*pair, "same" if is_same else "different")


def time_answers(lesson, truth, answer_count):
    """Return the seconds from each of `answer_count` answers to the next question."""
    random = np.random.default_rng(0)
    return [
        measure_seconds(
            lambda: (answer_pair(lesson, truth, lesson.question(), random), lesson.question())
        )
        for _ in range(answer_count)
    ]


def warm_up(rows, truth):
    """Compile the kernels and import the libraries that a lesson on `rows` uses."""
    lesson = nk.Lesson(rows[:300], 2)
    time_answers(lesson, truth, 1)
    lesson.predict(rows[300:310])
    lesson.map()


def time_session(rows, truth, answer_count, path):
    start_time = time.perf_counter()
    with nk.Lesson.create(path, rows, len(set(truth))) as lesson:
        lesson.question()
        start_seconds = time.perf_counter() - start_time
        first_map_seconds = measure_seconds(lambda: (lesson.labels, lesson.map()))
        slow_seconds = np.percentile(time_answers(lesson, truth, answer_count), 95)
        expected = lesson.question()
    start_time = time.perf_counter()
    with nk.Lesson.open(path) as lesson:
        assert lesson.question() == expected
        reopen_seconds = time.perf_counter() - start_time
        last_map_seconds = measure_seconds(lambda: (lesson.labels, lesson.map()))
    return [
        *(f"{seconds:.1f} s" for seconds in (start_seconds, first_map_seconds)),
        f"{1000 * slow_seconds:.0f} ms",
        *(f"{seconds:.1f} s" for seconds in (reopen_seconds, last_map_seconds)),
    ]


def report_sessions(data_directory):
    header = ["case", "rows × columns", "groups", "answers", "start", "then labels and map"]
    header += ["answer, 95th percentile", "reopen", "then labels and map"]
    table = []
    with tempfile.TemporaryDirectory() as directory:
        for name, (load_rows, answer_count) in SESSIONS.items():
            rows, truth = load_rows(data_directory)
            warm_up(rows, truth)
            size = [f"{len(rows):,} × {rows.shape[1]}", len(set(truth)), answer_count]
            table.append(
                [name, *size, *time_session(rows, truth, answer_count, Path(directory) / name)]
            )
    return format_markdown_table(header, table)


def time_long_lesson(rows, truth, same_share):
    """Return the median and the maximum time to the next question after 5,000 answers.

    Those are on random pairs, of which at least `same_share` are drawn from one class.
    """
    random, lesson = np.random.default_rng(0), nk.Lesson(rows, len(set(truth)))
    lesson.question()
    for row in random.integers(len(rows), size=5000):
        is_candidate = (truth == truth[row]) | (random.random() >= same_share)
        is_candidate[row] = False
        answer_pair(lesson, truth, (row, random.choice(np.flatnonzero(is_candidate))), random)
    first_seconds = measure_seconds(lesson.question)
    seconds = np.median(time_answers(lesson, truth, 9))
    return f"{1000 * seconds:.0f} ms; the first, {1000 * first_seconds:.0f} ms"


def time_many_labels(data_directory):
    """Run in a process of its own, so that the peak memory is this lesson's."""
    rows, _ = load_embeddings(data_directory, "banking77", max_rows=5000)
    warm_up(rows, np.arange(len(rows)) % 2)
    start_time = time.perf_counter()
    lesson = nk.Lesson(rows, labels={row: f"label {row}" for row in range(500)})
    assert lesson.question() and len(lesson.groups) == 500
    seconds = time.perf_counter() - start_time
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return f"{seconds:.1f} s, {peak_bytes / 1e6:.0f} MB"


def report_scale(data_directory):
    table = []
    for task in ("digits", "Stack Overflow, 20 tags"):
        rows, truth = load_task(data_directory, task)
        warm_up(rows, truth)
        for description, same_share in (("random pairs", 0.0), ("half of them same", 0.5)):
            name = f"next question after 5,000 answers: {task}; {description}"
            table.append([name, time_long_lesson(rows, truth, same_share)])
    with ProcessPoolExecutor(1) as executor:
        result = executor.submit(time_many_labels, data_directory).result()
    table.append(
        ["5,000 × 384 with 500 different labels, to the first question and groups", result]
    )
    lesson = nk.Lesson(make_blobs(100_000, 2)[0], 2)
    group_id = int(lesson.labels[0])
    seconds = measure_seconds(lambda: lesson.get_members(group_id))
    table.append(
        [
            f"`get_members` for {len(lesson.get_members(group_id)):,} rows",
            f"{1000 * seconds:.0f} ms",
        ]
    )
    return format_markdown_table(["work", "time"], table)


CASES = {"sessions": report_sessions, "scale": report_scale}


def main():
    options = create_parser(__doc__, CASES).parse_args()
    for case in options.only:
        print(report := f"{CASES[case](options.data)}\n\n{describe_hardware()}.", flush=True)
        if options.publish:
            publish_block("teaching-method.md", f"teaching-{case}", report)


if __name__ == "__main__":
    main()
