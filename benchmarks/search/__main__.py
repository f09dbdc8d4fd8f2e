"""Compare `Index` with the fastest exact peer for each kind of data, on one core.

Each module has `CASES`, and `UNTUNED` for data that nothing was tuned on. Both map a name to a
function from the data directory to comparisons. `--publish` replaces the rows that were run.
"""

import os
from importlib import import_module

from threadpoolctl import threadpool_limits

from benchmarks.common import comparison
from benchmarks.common.timing import (
    DOCS_DIRECTORY,
    create_parser,
    describe_hardware,
    format_markdown_table,
    publish_block,
)

PAGE = "benchmarks.md"
MODULE_NAMES = ("vectors", "low_dimensional", "strings", "sets")


def load_blocks():
    """Return the cases of each table on the page."""
    blocks = {}
    for name in MODULE_NAMES:
        module, block = import_module(f"benchmarks.search.{name}"), f"search-{name}"
        blocks[block], blocks[f"{block}-untuned"] = module.CASES, module.UNTUNED
    return blocks


def read_published_rows(block):
    page = (DOCS_DIRECTORY / PAGE).read_text(encoding="utf-8")
    lines = page.split(f"<!-- {block} -->")[1].split(f"<!-- /{block} -->")[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if "**" in line]


def publish_rows(block, rows, is_complete):
    rows = rows if is_complete else read_published_rows(block) + rows
    rows_by_work = {row[0].partition(" (")[0]: row for row in rows}  # A note may hold figures.
    table = format_markdown_table(comparison.HEADER, rows_by_work.values())
    publish_block(PAGE, block, f"{table}\n\nMeasured on {describe_hardware()}.")


def main():
    os.environ["RAYON_NUM_THREADS"] = "1"  # For symscan, which threadpoolctl does not control.
    blocks = load_blocks()
    case_names = [name for cases in blocks.values() for name in cases]
    arguments = create_parser(__doc__, case_names).parse_args()
    for block, cases in blocks.items():
        rows = []
        for name in [name for name in cases if name in arguments.only]:
            with threadpool_limits(1):
                for case in cases[name](arguments.data):
                    rows.append(comparison.run_comparison(case))
                    print(" | ".join(rows[-1]), flush=True)
        if arguments.publish and rows:
            publish_rows(block, rows, set(cases) <= set(arguments.only))


if __name__ == "__main__":
    main()
