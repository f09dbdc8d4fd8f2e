"""Time the command from the shell, and beside a script that calls the library directly."""

import sys
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.commands.process import NEARKIN, parse_csv, run_nearkin, run_process
from benchmarks.common import datasets
from benchmarks.common.timing import format_markdown_table, measure_best_time

MILLION = 1_000_000


def measure_warm_time(line):
    run_nearkin(line)  # Compiles the kernels, if they are not cached.
    return measure_best_time(lambda: run_nearkin(line), 3)[0]


def measure_startup(data_directory):
    words = datasets.load_words()
    Path("names.txt").write_text("\n".join(words[::6][:100_000]), encoding="utf-8")
    Path("more.txt").write_text("\n".join(words[1::6][:10]), encoding="utf-8")
    run_nearkin("index names.txt -o names.nk")
    vectors = np.random.default_rng(0).standard_normal((200_001, 384), np.float32)
    np.save("vectors.npy", vectors[1:])
    np.save("more.npy", vectors[:1])
    run_nearkin("index vectors.npy -o vectors.nk")
    commands = {
        "`nearkin --help`": "--help",
        "One query on a saved index of 100,000 names": "search names.nk Jonatan",
        "Adding 10 names to that index": "add names.nk more.txt",
        "Adding a row to an index of 200,000 × 384": "add vectors.nk more.npy",
        "Building that index": "index vectors.npy -o vectors.nk",
    }
    table_rows = [(label, f"{measure_warm_time(line):.2f}") for label, line in commands.items()]
    return format_markdown_table(["From the shell", "Seconds"], table_rows)


# What a programmer would write instead: a typed read with no checks, and bare ids printed.
PREAMBLE = """
import numpy as np, nearkin as nk
def read_table(path):
    import duckdb
    return duckdb.read_csv(path).fetchnumpy()
def stack_numbers(columns):
    return np.column_stack([columns[name] for name in "abcd"])
def read_lines(path):
    return open(path, encoding="utf-8").read().splitlines()
def print_ids(result):
    print("id", *result.ids.ravel(), sep="\\n")
"""
JOBS = {
    "`search`, CSV of a name and 4 numbers": (
        "search rows.csv --queries queries.csv --metric euclidean",
        "index = nk.Index(stack_numbers(read_table('rows.csv'))); "
        "print_ids(index.nearest(stack_numbers(read_table('queries.csv')), 10))",
    ),
    "`index`, the same CSV": (
        "index rows.csv --metric euclidean -o rows.nk",
        "rows = read_table('rows.csv'); "
        "nk.Index(stack_numbers(rows), display=rows).save('rows.nk')",
    ),
    "`search`, `.npy` of 32 numbers": (
        "search rows.npy --queries queries.npy",
        "print_ids(nk.Index(np.load('rows.npy')).nearest(np.load('queries.npy'), 10))",
    ),
    "`search`, list of names": (
        "search rows.txt --queries queries.txt",
        "index = nk.Index(read_lines('rows.txt'), 'levenshtein'); "
        "print_ids(index.nearest(read_lines('queries.txt'), 10))",
    ),
}


def write_large_inputs():
    rng, words = np.random.default_rng(0), np.array(datasets.load_words(), object)
    for name, count in (("rows", MILLION), ("queries", 100)):
        names = rng.choice(words, count) + " " + rng.choice(words, count)
        columns = {"name": names, **{c: (rng.random(count) * 100).round(4) for c in "abcd"}}
        duckdb.register("generated", columns)
        duckdb.table("generated").write_csv(f"{name}.csv")
        Path(f"{name}.txt").write_text("\n".join(names), encoding="utf-8")
        np.save(f"{name}.npy", rng.standard_normal((count, 32), np.float32))


def measure_overhead(data_directory):
    write_large_inputs()
    table_rows = []
    for job, (line, script) in JOBS.items():
        calls = ([*NEARKIN, *line.split()], [sys.executable, "-c", PREAMBLE + script])
        command_ids, script_ids = (
            [row["id"] for row in parse_csv(run_process(call))] for call in calls
        )
        assert command_ids == script_ids, f"{job}: the command and the library disagree"
        # Interleaved, so that background load slows both.
        times = [
            [measure_best_time(lambda c=call: run_process(c), 1)[0] for call in calls]
            for _ in range(3)
        ]
        command, library = np.min(times, axis=0)
        table_rows.append(
            (job, f"{command:.2f}", f"{library:.2f}", f"{command / library - 1:+.0%}")
        )
    return format_markdown_table(["A million rows", "Command, s", "Script, s", "Added"], table_rows)
