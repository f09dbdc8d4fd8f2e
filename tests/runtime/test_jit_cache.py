"""A cached kernel is reused when it is valid, and only then."""

import errno
import importlib
import sys
from pathlib import Path

import numba
import pytest

from nearkin.runtime import jit_cache

SOURCES = {
    "__init__.py": "",
    "constants.py": "SCALE = 2\nOFFSET = 1000",
    "interval.py": """
from typing import NamedTuple, Protocol
from nearkin.runtime.jit import register_kernel_methods
from .constants import OFFSET
@register_kernel_methods
class Offset(Protocol):
    def get_test_offset(self): ...
class Interval(NamedTuple):
    low: float; high: float
    def get_test_offset(self): return OFFSET
""",
    "inner.py": """
from nearkin.runtime.jit import fast_kernel
@fast_kernel
def add_one(x): return x + 1
""",
    "inline.py": """
from nearkin.runtime.jit import inline_kernel
@inline_kernel
def add_constant(x): return x + 100
""",
    "outer.py": """
from nearkin.runtime.jit import fast_kernel
from . import inline
from .constants import SCALE
from .inner import add_one
from .interval import Interval
@fast_kernel
def compute_total(interval):
    return inline.add_constant(add_one(interval.high) * SCALE) + interval.get_test_offset()
""",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "cached").mkdir()
    for name, source in SOURCES.items():
        (tmp_path / "cached" / name).write_text(source)
    return tmp_path / "cached"


def run_after_import(high=10):
    """Import the package as a new process would; return its result, and whether it compiled."""
    jit_cache._hash_source.cache_clear()
    try:
        outer = importlib.import_module("cached.outer")
        result = outer.compute_total(outer.Interval(low=0 * high, high=high))
        return result, not outer.compute_total.stats.cache_hits
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "cached"]:
            del sys.modules[name]


def list_entries(package):
    return sorted(package.rglob("outer.compute_total*"), key=lambda path: path.stat().st_mtime_ns)


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("constants.py", "SCALE = 2", "SCALE = 3", 1133),
        ("constants.py", "1000", "2000", 2122),
        ("inner.py", "x + 1", "x + 2", 1124),
        ("inline.py", "100", "200", 1222),
        ("interval.py", "low: float; high", "high: float; low", 1122),
        ("interval.py", "return OFFSET", "return -OFFSET", -878),
    ],
)
def test_changed_dependency_invalidates_kernel(package, name, old, new, expected):
    assert [run_after_import(), run_after_import()] == [(1122, True), (1122, False)]
    (package / name).write_text(SOURCES[name].replace(old, new))
    assert [run_after_import(), run_after_import()] == [(expected, True), (expected, False)]


def test_swapped_and_truncated_entries_are_not_loaded(package):
    run_after_import(10), run_after_import(0.5)
    integer_entry, float_entry = list_entries(package)
    float_entry.write_bytes(integer_entry.read_bytes())
    integer_entry.write_bytes(integer_entry.read_bytes()[:-10])
    assert [run_after_import(10), run_after_import(0.5)] == [(1122, True), (1103, True)]


def test_kernel_runs_on_full_disk(package, monkeypatch):
    def raise_disk_full(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", raise_disk_full)
    assert [run_after_import(), run_after_import()] == [(1122, True), (1122, True)]
    assert list_entries(package) == []
