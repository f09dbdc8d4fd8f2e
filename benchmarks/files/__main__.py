"""Time reading and writing a million rows beside DuckDB, and a table of 10,000 columns."""

import argparse
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.common.timing import (
    describe_hardware,
    format_markdown_table,
    measure_best_time,
    publish_block,
)
from nearkin.files.reading import read
from nearkin.files.writing import write_table
from nearkin.tables.table import Table

ROW_COUNT = 1_000_000
WIDE_SHAPE = (500, 10_000)
DUCKDB_FORMATS = {"csv": "csv", "jsonl": "json", "parquet": "parquet"}


def read_values(path):
    """Read a file and parse its numbers, which a CSV otherwise defers until they are used."""
    table = read(path).table
    return [table.get_numbers(name) for name in table.names[1:]]


def measure_long_table():
    generator = np.random.default_rng(0)
    table = Table(
        {
            "name": [f"item {number} of stock" for number in generator.permutation(ROW_COUNT)],
            "count": generator.integers(10**6, size=ROW_COUNT),
            **{name: generator.normal(size=ROW_COUNT).round(5) for name in "xyz"},
        }
    )
    write_table(table, "source.parquet")
    table = read("source.parquet").table
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("CREATE TABLE source AS FROM 'source.parquet'")
    rows = []
    for extension, format_name in DUCKDB_FORMATS.items():
        path = f"rows.{extension}"
        cases = {
            "write": (
                partial(write_table, table, path),
                f"COPY source TO 'peer.{extension}' (FORMAT {format_name})",
            ),
            "read": (partial(read_values, path), f"CREATE OR REPLACE TABLE copy AS FROM '{path}'"),
        }
        for action, (call, query) in cases.items():
            seconds = measure_best_time(call)[0]
            peer_seconds = measure_best_time(partial(connection.execute, query))[0]
            times = (f"{seconds:.2f}", f"{peer_seconds:.2f}", f"{seconds / peer_seconds:.1f}")
            rows.append([f"{action} `.{extension}`", *times])
        if connection.execute("FROM source EXCEPT ALL FROM copy LIMIT 1").fetchone():
            raise AssertionError(f"DuckDB reads other values from our {path}")
    header = ["A million rows of a name and 4 numbers", "nearkin, s", "DuckDB, s", "Time ratio"]
    return format_markdown_table(header, rows)


def measure_wide_table():
    values = np.random.default_rng(0).normal(size=WIDE_SHAPE).round(4)
    write_table(Table({f"x{index}": column for index, column in enumerate(values.T)}), "wide.csv")
    query = "".join(Path("wide.csv").read_text().splitlines(keepends=True)[:11])
    Path("queries.csv").write_text(query)
    rows = []
    for arguments in (
        "index wide.csv -o wide.nk",
        "search wide.csv --queries queries.csv -o hits.parquet",
    ):
        command = [sys.executable, "-m", "nearkin", *arguments.split()]
        run = partial(subprocess.run, command, check=True, capture_output=True)
        rows.append([f"`nearkin {arguments}`", f"{measure_best_time(run, repeats=2)[0]:.1f}"])
    return format_markdown_table(["500 rows of 10,000 numbers, and 10 queries", "Seconds"], rows)


CASES = {"long": measure_long_table, "wide": measure_wide_table}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--publish", action="store_true", help="write the results into docs/")
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    arguments = parser.parse_args()
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            result = f"{CASES[name]()}\n\n{describe_hardware()}."
        print(result, end="\n\n", flush=True)
        if arguments.publish:
            publish_block("files.md", f"files-{name}", result)


if __name__ == "__main__":
    main()
