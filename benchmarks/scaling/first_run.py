"""Time the first search with an empty kernel cache, and list what a later process compiles."""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common.comparison import format_seconds
from benchmarks.common.synthetic import ITEM_TYPES
from benchmarks.common.timing import describe_hardware, format_markdown_table, publish_block

# Prints the time at which the first search ended, then the kernels that any operation compiled.
SCRIPT = """
import pickle, sys, time
import nearkin as nk
from numba.core import event

with open(sys.argv[1], "rb") as file, event.install_recorder("numba:compile") as recorder:
    options, cases = pickle.load(file)
    nk.Index(cases[0][0], **options).nearest(cases[0][1])
    print(time.time())
    for items, queries in cases:
        index = nk.Index(items, **options)
        radius = index.nearest(queries, 1).distances.min(initial=1)
        for batch in (queries, queries[:1], queries[:0]):
            index.nearest(batch), index.within(batch, radius)
        index.nearest(queries, among=index.ids[::2])
        if len(index) < 5000:
            index.nearest(k=2), index.pairs(radius), index.groups(radius)
        index.add(queries)
        index.remove(index.add(queries)[:1])
        index.save(sys.argv[2])
        nk.Index.load(sys.argv[2], options["metric"], pivots=options.get("pivots")).nearest(queries)
    kernels = [compilation.data["dispatcher"] for _, compilation in recorder.buffer]
    print(*{kernel.__name__ for kernel in kernels if kernel.stats.cache_path})
"""


def iter_input_variants(generate):
    """Yield (items, queries) in the other sizes, layouts and dtypes that users pass."""
    items, queries = generate(8000, seed=2), generate(40, seed=3)
    for size in (2000, 0, 1, 50, 8000):
        yield items[:size], queries
    if isinstance(items, np.ndarray):
        items, read_only = items[:500], items[:500].copy()
        read_only.flags.writeable = False
        yield read_only, read_only[:5]
        yield np.asfortranarray(items), queries[::2]
        yield items, queries.tolist()
        yield items, queries.astype(np.float32)
        yield items, np.ones(queries.shape, np.int64)
        yield items, queries.astype(np.float64)


def run_process(options, cases, cache_directory):
    """Return a new process's seconds to its first result, and the kernels that it compiled."""
    cases_path = Path(cache_directory, "cases")
    cases_path.write_bytes(pickle.dumps((options, list(cases))))
    command = [sys.executable, "-c", SCRIPT, cases_path, Path(cache_directory, "index.nk")]
    environment = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
    start_time = time.time()
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    if process.returncode:
        raise SystemExit(process.stderr)
    end_time, *kernels = process.stdout.split()
    return float(end_time) - start_time, kernels


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(ITEM_TYPES), default=list(ITEM_TYPES))
    parser.add_argument("--publish", action="store_true", help="write the results into docs/")
    arguments, rows = parser.parse_args(), []
    for item_type in arguments.only:
        generate, options = ITEM_TYPES[item_type]
        with tempfile.TemporaryDirectory() as cache:
            cold, _ = run_process(options, [(generate(2000), generate(100, seed=1))], cache)
            warm, kernels = run_process(options, iter_input_variants(generate), cache)
        compiled = ", ".join(f"`{kernel}`" for kernel in sorted(kernels)) or "none"
        rows.append([item_type, format_seconds(cold), format_seconds(warm), compiled])
        print(*rows[-1], sep=" | ", flush=True)
    if arguments.publish and set(ITEM_TYPES) <= set(arguments.only):
        header = ["items", "first process", "later process", "kernels compiled later"]
        table = format_markdown_table(header, rows)
        publish_block("timings.md", "timings-first", f"{table}\n\nOn {describe_hardware()}.")


if __name__ == "__main__":
    main()
