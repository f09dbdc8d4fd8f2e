"""Time the operations of an index and of a lesson at several sizes, on one core."""

import argparse
import tempfile
from contextlib import chdir

import numpy as np
from threadpoolctl import threadpool_limits

import nearkin as nk
from benchmarks.common import synthetic
from benchmarks.common.comparison import format_seconds
from benchmarks.common.timing import (
    describe_hardware,
    format_markdown_table,
    measure_best_time,
    publish_block,
)
from nearkin.files.export import export_lesson

SIZES = (1000, 100_000, 1_000_000)

# Each case first runs unreported at this size, which loads its modules and kernels.
WARM_UP_SIZE = 300

QUERY_COUNT, SINGLE_QUERY_COUNT, ANSWER_COUNT = 1000, 20, 10

# A self-join is skipped if a sample of queries predicts more seconds than this.
MAX_JOIN_SECONDS = 10.0

MAX_FUNCTION_ITEMS = 100_000


def time_call(call, repeats=3):
    return measure_best_time(call, repeats, time_budget=0.15)


def time_index(item_type, size):
    """Return the seconds of each operation; None for one that is skipped."""
    generate, options = synthetic.ITEM_TYPES[item_type]
    items, queries = generate(size), generate(QUERY_COUNT, seed=1)
    singles = [queries[row : row + 1] for row in range(SINGLE_QUERY_COUNT)]
    seconds = {}
    seconds["build"], index = time_call(lambda: nk.Index(items, threads=1, **options))
    seconds["1,000 nearest"], nearest = time_call(lambda: index.nearest(queries))
    total, _ = time_call(lambda: [index.nearest(query) for query in singles])
    seconds["1 nearest"] = total / len(singles)
    # One query in five has a neighbour within this radius, as in a search for near duplicates.
    radius = float(np.quantile(nearest.distances[:, 0], 0.2, method="lower"))
    radius = max(radius, 1.0) if item_type == "names" else radius
    seconds["1,000 within"], _ = time_call(lambda: index.within(queries, radius))
    join_is_quick = seconds["1,000 within"] / QUERY_COUNT * size <= MAX_JOIN_SECONDS
    seconds["pairs"] = time_call(lambda: index.pairs(radius))[0] if join_is_quick else None
    seconds["save"], _ = time_call(lambda: index.save("index.nk"))
    load_options = options if item_type == "function" else {}
    seconds["load"], _ = time_call(lambda: nk.Index.load("index.nk", **load_options))
    total, _ = time_call(
        lambda: [(index.remove(index.add(query)), index.nearest(query)) for query in singles], 1
    )
    seconds["add, remove, 1 nearest"] = total / len(singles)
    return seconds


def time_lesson(size):
    columns, labels = synthetic.generate_customers(size)

    def start_lesson():
        lesson = nk.Lesson.create(f"{size}.lesson", columns, 5, ignore=["name"])
        lesson.question()
        return lesson

    def answer_questions():
        for _ in range(ANSWER_COUNT):
            a, b = lesson.question()
            lesson.answer(a, b, "same" if labels[a] == labels[b] else "different")
        lesson.question()

    def reopen_lesson():
        with nk.Lesson.open(f"{size}.lesson") as reopened:
            return reopened.question(), reopened.labels

    seconds = {}
    seconds["first question"], lesson = time_call(start_lesson, 1)
    seconds["next question"] = time_call(answer_questions, 1)[0] / ANSWER_COUNT
    seconds["all labels"], _ = time_call(lambda: lesson.labels, 1)
    seconds["map"], _ = time_call(lesson.map, 1)
    seconds["taught index"], _ = time_call(lambda: nk.Index(columns, lesson.distance(), threads=1))
    seconds["export CSV"], _ = time_call(lambda: export_lesson(lesson, "groups.csv"))
    lesson.close()
    seconds["reopen"], _ = time_call(reopen_lesson)
    return seconds


def iter_results(case, sizes):
    for size in (WARM_UP_SIZE, *sizes):
        if case == "function" and size > MAX_FUNCTION_ITEMS:
            continue
        with tempfile.TemporaryDirectory() as directory, chdir(directory), threadpool_limits(1):
            seconds = time_lesson(size) if case == "lesson" else time_index(case, size)
        if size != WARM_UP_SIZE:
            yield size, seconds


def main():
    blocks = {"index": list(synthetic.ITEM_TYPES), "lesson": ["lesson"]}
    cases = [case for block in blocks.values() for case in block]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--publish", action="store_true", help="write the results into docs/")
    arguments = parser.parse_args()
    for block, block_cases in blocks.items():
        rows = []
        for case in filter(arguments.only.__contains__, block_cases):
            for size, seconds in iter_results(case, arguments.sizes):
                cells = ["" if each is None else format_seconds(each) for each in seconds.values()]
                rows.append([case, f"{size:,}", *cells])
                print(*rows[-1], sep=" | ", flush=True)
        if arguments.publish and set(block_cases) <= set(arguments.only):
            table = format_markdown_table(["items", "count", *seconds], rows)
            publish_block(
                "timings.md", f"timings-{block}", f"{table}\n\nOne core of {describe_hardware()}."
            )


if __name__ == "__main__":
    main()
