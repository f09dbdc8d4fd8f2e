"""Time the refusal of files past each limit, under a memory limit."""

import gzip
import re
import resource
import subprocess
import time
import zipfile
from pathlib import Path

import duckdb
import xlsxwriter
from PIL import Image

from benchmarks.commands.process import NEARKIN
from benchmarks.common.timing import format_markdown_table
from nearkin.files import limits

MILLION = 1_000_000
MEMORY_LIMIT, TIMEOUT_SECONDS = 2 * 2**30, 20


def write_oversized_inputs():
    """Write a file past each limit, and return each name with a description."""
    Path("rows.csv").write_text("1\n" * (limits.MAX_ROWS + 1000))
    Path("columns.csv").write_text(("1," * MILLION + "1\n") * 2)
    Path("cell.csv").write_text("n,text\n1,a\n2," + "x" * 100 * MILLION + "\n")
    with Path("large.csv").open("wb") as file:
        file.truncate(10 * limits.MAX_TEXT_BYTES)
    Path("packed.csv.gz").write_bytes(gzip.compress(b"1\n" * 5 * MILLION) * 1000)
    with xlsxwriter.Workbook("far.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    with (
        zipfile.ZipFile("packed.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w", force_zip64=True) as member,
    ):
        for _ in range(limits.MAX_TEXT_BYTES // MILLION + 1):
            member.write(bytes(MILLION))
    duckdb.sql("SELECT 1 AS n FROM range(100000000)").write_parquet("rows.parquet")
    duckdb.sql("SELECT repeat('x', 100000) AS text FROM range(50000)").write_parquet("text.parquet")
    Image.new("1", (12_000, 12_000)).save("huge.png")
    return {
        "rows.csv": "CSV, 20 million rows and more",
        "columns.csv": "CSV, a million columns",
        "cell.csv": "CSV, a cell of 100 MB",
        "large.csv": "CSV of 20 GB",
        "packed.csv.gz": "gzip that unpacks to 10 GB",
        "far.xlsx": "XLSX, one cell in the far corner",
        "packed.xlsx": "XLSX that unpacks to over 2 GB",
        "rows.parquet": "Parquet, 100 million rows",
        "text.parquet": "Parquet, one text repeated to 5 GB",
        "huge.png": "PNG, 144 million pixels",
    }


def measure_refusals(data_directory):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))

    table_rows = []
    for name, description in write_oversized_inputs().items():
        started = time.perf_counter()
        command = [*NEARKIN, "index", name, "-o", "out.nk"]
        completed = subprocess.run(
            command,
            capture_output=True,
            text=True,
            preexec_fn=limit_memory,
            timeout=TIMEOUT_SECONDS,
        )
        assert completed.returncode == 1 and re.search(r"limit|over \d", completed.stderr), (
            name,
            completed.stderr,
        )
        table_rows.append((description, f"{time.perf_counter() - started:.1f}"))
    return format_markdown_table(["Refused, with memory capped at 2 GiB", "Seconds"], table_rows)
