"""Time a call, describe the machine, and write a result into the docs."""

import argparse
import platform
import re
import time
from pathlib import Path

from llvmlite.binding import get_host_cpu_features
from numba import config
from threadpoolctl import threadpool_info

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"

# LLVM's names for the SIMD instruction sets that matter to the kernels, widest first.
INSTRUCTION_SETS = {"+avx512bw": "AVX-512", "+avx2": "AVX2", "+neon": "NEON"}


def create_parser(description, cases=()):
    """Return a parser with the options of every benchmark on public data."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the directory of data sets")
    parser.add_argument("--publish", action="store_true", help="write the results into docs/")
    if cases:
        parser.add_argument("--only", nargs="+", choices=list(cases), default=list(cases))
    return parser


def measure_best_time(call, repeats=3, time_budget=10.0):
    """Return (minimum seconds, result). Repetition stops after `time_budget` seconds."""
    times = []
    while len(times) < repeats and sum(times) < time_budget:
        start_time = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start_time)
    return min(times), result


def describe_hardware():
    """Name the processor, the instruction set that kernels are compiled for, Python and BLAS."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    features = config.CPU_FEATURES
    features = (get_host_cpu_features().flatten() if features is None else features).split(",")
    simd = next((name for flag, name in INSTRUCTION_SETS.items() if flag in features), "no SIMD")
    blas_kernels = {pool.get("architecture") for pool in threadpool_info()} - {None}
    return (
        f"{model[1] if model else platform.processor()} with {simd}, {platform.system()}, "
        f"Python {platform.python_version()}, BLAS kernels {', '.join(sorted(blas_kernels))}"
    )


def format_markdown_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish_block(page, name, markdown):
    """Replace the text between `<!-- name -->` and `<!-- /name -->` in a docs page."""
    path = DOCS_DIRECTORY / page
    before, rest = path.read_text(encoding="utf-8").split(f"<!-- {name} -->")
    _, after = rest.split(f"<!-- /{name} -->")
    block = f"<!-- {name} -->\n{markdown.strip()}\n<!-- /{name} -->"
    path.write_text(before + block + after, encoding="utf-8")
