"""Input just past each limit, at its true size, is refused within a cap on memory and time."""

import gzip
import struct
import sys
import time
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from durability.samples import VERSION_1_DIRECTORY
from durability.test_damaged_index import repack_archive
from scipy import sparse

import nearkin as nk
from nearkin.features import recipe
from nearkin.features.encoders.categorical import MAX_CATEGORY_LEVELS
from nearkin.files import limits, writing
from nearkin.files.formats import csv_parser, separator_detection
from nearkin.files.formats.rows import HEAD_ROWS
from nearkin.files.reading import read
from nearkin.files.writers import spreadsheet
from nearkin.index import state
from nearkin.search.limits import MAX_RESULTS
from nearkin.spaces import csr, strings
from nearkin.spaces.validation import MAX_DENSE_COLUMNS
from nearkin.tables.table import Table
from nearkin.teach import dataset, lesson
from nearkin.web import server
from nearkin.web.handlers.rows import MAX_PREVIEW_COUNT

# In addition to what the process uses before it receives the input.
MAX_MEMORY_BYTES, MAX_CPU_SECONDS = 2**30, 20

# tests/web checks that the server enforces these.
PAGE_LIMITS = [server.MAX_REQUEST_BYTES, MAX_PREVIEW_COUNT]

MANUAL_PATH = Path(__file__).parents[2] / "docs" / "formats-and-limits.md"


def create_zeros(*shape):
    return np.broadcast_to(np.uint8(0), shape)  # Takes no memory.


def prepare_read(name, content):
    Path(name).write_bytes(content)
    return lambda: read(Path(name))


def prepare_sparse_file(name, size, head=b""):
    with Path(name).open("wb") as file:
        file.write(head)
        file.truncate(size)
    return lambda: read(Path(name))


def prepare_array_file(*shape):
    np.lib.format.open_memmap("a.npy", "w+", np.uint8, shape)
    return lambda: read(Path("a.npy"))


def prepare_zip_with_size(name, size):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.npy", "")
        archive.infolist()[0].file_size = size
    return lambda: read(Path(name))


def prepare_image(pixels):
    header = b"IHDR" + struct.pack(">IIBBBBB", 10_000, -(-pixels // 10_000), 8, 2, 0, 0, 0)
    chunks = (
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c))
        for c in (header, b"IDAT")
    )
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    return lambda: read(Path())


def prepare_directory(count):
    """A million real files would take a minute to make, so only their listing is simulated."""
    names = [f"{number}.txt" for number in range(count)]
    sys.modules["nearkin.files.formats.directory"].os.walk = lambda top, onerror: [(top, [], names)]
    return lambda: read(Path())


def create_lesson():
    fitted_lesson = nk.Lesson(np.eye(4), 2)
    assert fitted_lesson.groups
    return fitted_lesson


def compile_kernels(index):
    index.nearest(k=1), index.pairs(0)
    return index


def prepare_nearest(count):
    index = compile_kernels(nk.Index(np.arange(20_000)))
    return lambda: index.nearest(k=-(-count // len(index)))


def prepare_pairs(count):
    index = compile_kernels(nk.Index(np.arange(3 * int(count**0.5))))
    return lambda: index.pairs(np.inf)


def prepare_rename(length):
    fitted_lesson = create_lesson()
    return lambda: fitted_lesson.rename(fitted_lesson.groups[0].id, "x" * length)


def prepare_categories(count):
    return lambda: recipe.Recipe.fit({"a": list(map(str, range(count)))}, roles={"a": "category"})


def prepare_features(count):
    codes = {"a": np.arange(count // MAX_CATEGORY_LEVELS + 1) % MAX_CATEGORY_LEVELS}
    fitted = recipe.Recipe.fit({"a": range(MAX_CATEGORY_LEVELS)}, roles={"a": "category"})
    return lambda: nk.Lesson(codes, recipe=fitted)


def prepare_cells(count):
    """Short lines count for as many cells as the first ones have."""
    return prepare_read("a.csv", (b"1," * 999 + b"1\n") * 1000 + b"1\n" * (count // 1000))


def prepare_export(columns):
    return lambda: writing.write_table(Table(columns), "a.xlsx")


# Each limit, and a function that prepares a call with an input of a given size.
LIMITS = {
    "items": (state.MAX_ITEMS, lambda n: lambda: nk.Index(create_zeros(n, 2))),
    "dense columns": (MAX_DENSE_COLUMNS, lambda n: lambda: nk.Index(create_zeros(2000, n))),
    "sparse columns": (
        csr.MAX_SPARSE_COLUMNS,
        lambda n: lambda: nk.Index(sparse.csr_array((2, n))),
    ),
    "string length": (
        strings.MAX_STRING_LENGTH,
        lambda n: lambda: nk.Index(["x" * n] * 2000, "levenshtein"),
    ),
    "neighbours": (MAX_RESULTS, prepare_nearest),
    "pairs": (MAX_RESULTS, prepare_pairs),
    "features": (recipe.MAX_FEATURE_VALUES, prepare_features),
    "categories": (MAX_CATEGORY_LEVELS, prepare_categories),
    "groups": (dataset.MAX_GROUP_COUNT, lambda n: lambda: nk.Lesson(np.eye(4), n)),
    "labels": (dataset.MAX_GROUP_COUNT, lambda n: lambda: nk.Lesson(np.eye(n), labels=range(n))),
    "group name": (lesson.MAX_NAME_LENGTH, prepare_rename),
    "lines of text": (limits.MAX_ROWS + HEAD_ROWS, lambda n: prepare_read("a.csv", b"1\n" * n)),
    "rows of JSON": (limits.MAX_ROWS, lambda n: prepare_read("a.jsonl", b"1\n" * n)),
    "rows of an array": (limits.MAX_ROWS, lambda n: prepare_array_file(n, 100)),
    "columns": (
        limits.MAX_COLUMNS,
        lambda n: prepare_read("a.csv", (b"1," * (n - 1) + b"1\n") * 3),
    ),
    "cells": (limits.MAX_CELLS, prepare_cells),
    "cell": (limits.MAX_CELL_BYTES, lambda n: prepare_read("a.csv", b"a,b\n1,2\n3," + b"x" * n)),
    "first line": (
        separator_detection.MAX_HEAD_CHARACTERS,
        lambda n: prepare_read("a.csv", b"a," + b"x" * n),
    ),
    "row": (
        csv_parser.MAX_ROW_BYTES,
        lambda n: prepare_read(
            "a.csv", (b"1," * 99 + b"1\n") * 200 + (b"x" * (n // 50) + b",") * 99
        ),
    ),
    "text": (limits.MAX_TEXT_BYTES, lambda n: prepare_sparse_file("a.csv", n)),
    "gzip": (
        limits.MAX_TEXT_BYTES,
        lambda n: prepare_read("a.csv.gz", gzip.compress(b"1\n" * 2**22) * (n // 2**23 + 1)),
    ),
    "workbook": (limits.MAX_TEXT_BYTES, lambda n: prepare_zip_with_size("a.xlsx", n)),
    "npz": (limits.MAX_TEXT_BYTES, lambda n: prepare_zip_with_size("a.npz", n)),
    "array": (limits.MAX_ARRAY_BYTES, lambda n: prepare_sparse_file("a.npy", n, b"\x93NUMPY")),
    "pixels": (limits.MAX_IMAGE_PIXELS, prepare_image),
    "files": (limits.MAX_DIRECTORY_FILES, prepare_directory),
    "sheet rows": (
        spreadsheet.MAX_SHEET_ROWS - 1,
        lambda n: prepare_export({"a": create_zeros(n)}),
    ),
    "sheet columns": (
        spreadsheet.MAX_SHEET_COLUMNS,
        lambda n: prepare_export({str(name): create_zeros(1) for name in range(n)}),
    ),
    "sheet cell": (spreadsheet.MAX_SHEET_CHARACTERS, lambda n: prepare_export({"a": ["x" * n]})),
}


def get_error_message(call):
    """Return the error of `call()`, made in a child whose memory and time are capped."""
    import resource

    from benchmarks.durability.fault_injection import run_forked

    def run_child(send):
        prepared = call()
        used_bytes = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (used_bytes + MAX_MEMORY_BYTES,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + MAX_CPU_SECONDS,) * 2)
        try:
            prepared()
        except nk.NearkinError as error:
            send(str(error))

    return "".join(run_forked(run_child)[1])


requires_memory_limit = pytest.mark.skipif(
    sys.platform != "linux", reason="only Linux enforces a cap on memory"
)
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@requires_memory_limit
@pytest.mark.parametrize("name", LIMITS)
def test_input_over_a_limit_is_refused_with_the_limit(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    limit, prepare = LIMITS[name]
    assert str(limit) in get_error_message(lambda: prepare(limit + 1)).replace(",", "")


@requires_memory_limit
def test_compressed_index_file_is_refused(tmp_path):
    path = repack_archive(
        VERSION_1_DIRECTORY / "euclidean.nk",
        tmp_path / "x.nk",
        lambda _, old: old + b" " * 10**6,
        zipfile.ZIP_DEFLATED,
    )
    assert "more than its own size" in get_error_message(lambda: lambda: nk.Index.load(path))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nk.Index(sparse.csr_array(np.full((1, 2**24), 1e150))), "too large to square"),
        (lambda: nk.Lesson([[0], [2 * dataset.MAX_FEATURE_MAGNITUDE]]), "row 1 .* beyond 1e.300"),
    ],
)
def test_values_whose_sums_overflow_are_refused(call, message):
    with pytest.raises(nk.InputError, match=message):
        call()


def test_manual_states_each_limit():
    limits_section = MANUAL_PATH.read_text(encoding="utf-8").partition("## Limits")[2]
    counts = [limit for limit, _ in LIMITS.values()] + PAGE_LIMITS
    assert [count for count in counts if f"| {count:,} " not in limits_section] == []
