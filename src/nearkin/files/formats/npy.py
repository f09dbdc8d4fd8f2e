"""Read NumPy's .npy and .npz files, without pickle."""

import math
from pathlib import Path

import numpy as np

from nearkin.errors import InputError
from nearkin.files import limits
from nearkin.files.formats.sheet_selection import describe_sheet_choice, resolve_sheet
from nearkin.files.options import ReadOptions, ReadResult
from nearkin.tables.columns import VectorColumn
from nearkin.tables.table import Table, as_table

ARRAY_EXTENSIONS = (".npy", ".npz")


def read_array(path: Path, options: ReadOptions) -> ReadResult:
    array, notes = _load_array(path, options.sheet)
    if array.ndim == 0:
        raise InputError(f"{path} holds one value, not rows")
    limits.check_limit(len(array), limits.MAX_ROWS, "rows", path)
    if array.ndim > 2:
        notes.append(f"each item of shape {array.shape[1:]} is read as one row")
        array = array.reshape(len(array), math.prod(array.shape[1:]))
    is_native = array.dtype.isnative and array.dtype.itemsize <= 8
    if array.ndim == 2 and array.dtype.kind in "biuf" and is_native:  # It needs no copy.
        return ReadResult(Table({"vector": VectorColumn(array)}, named=False), notes)
    return ReadResult(as_table(array), notes)


def _load_array(path: Path, requested: str | None) -> tuple[np.ndarray, list[str]]:
    with path.open("rb") as file:
        magic = file.read(6)
    if magic.startswith(b"PK"):
        limits.check_unpacked_size(path)
        with np.load(path, allow_pickle=False) as arrays:
            name = resolve_sheet(arrays.files, requested or arrays.files[0], path)
            return arrays[name], describe_sheet_choice(arrays.files, name)
    if magic != b"\x93NUMPY":
        raise InputError(f"{path} is not a NumPy array file")
    limits.check_limit(path.stat().st_size, limits.MAX_ARRAY_BYTES, "bytes", path)
    # Mapping reads nothing, and raises if the header claims more than the file holds.
    row_count = len(np.atleast_1d(np.load(path, mmap_mode="r")))
    limits.check_limit(row_count, limits.MAX_ROWS, "rows", path)
    return np.load(path, allow_pickle=False), []
