"""Validate sparse rows, and hold them in canonical CSR form: sorted, distinct, non-zero columns."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.errors import InputError, InputTypeError, TooLargeError
from nearkin.numerics.hashing import mix_bits
from nearkin.runtime.casts import int64, uint64
from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.spaces.packed_strings import compute_offsets
from nearkin.spaces.validation import MAX_MAGNITUDE, validate_rows
from nearkin.storage.archive import State

MAX_SPARSE_COLUMNS = 2**31 - 1


class CsrRows(NamedTuple):
    """The entries of row i are `offsets[i] : offsets[i + 1]`."""

    offsets: np.ndarray  # int64 (row_count + 1,)
    columns: np.ndarray  # int32 (entry_count,)
    values: np.ndarray  # float64 (entry_count,); empty if every value is 1

    @classmethod
    def from_counts(cls, counts: np.ndarray, columns: np.ndarray, values: Any = ()) -> Self:
        columns, values = np.asarray(columns, np.int32), np.asarray(values, np.float64)
        return cls(compute_offsets(counts), columns, values)

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        fields = ((part.counts, part.columns, part.values) for part in parts)
        return cls.from_counts(*map(np.concatenate, zip(*fields, strict=True)))

    @property
    def counts(self) -> np.ndarray:
        """The number of entries in each row."""
        return self.offsets[1:] - self.offsets[:-1]

    def take_rows(self, rows: np.ndarray) -> Self:
        if len(rows) and (np.diff(rows) == 1).all():  # A batch of queries needs no gather.
            offsets = self.offsets[rows[0] : rows[-1] + 2]
            span = slice(offsets[0], offsets[-1])
            return type(self)(
                offsets - offsets[0], self.columns[span].copy(), self.values[span].copy()
            )
        starts = self.offsets[:-1].take(rows)
        counts = self.offsets[1:].take(rows) - starts
        entries = (starts - counts.cumsum() + counts).repeat(counts)
        entries += np.arange(len(entries))
        values = self.values.take(entries) if len(self.values) else ()
        return self.from_counts(counts, self.columns.take(entries), values)

    def compute_hashes(self) -> np.ndarray:
        entry_hashes = mix_bits(self.columns.astype(np.uint64) + 1)
        if len(self.values):
            entry_hashes = mix_bits(entry_hashes ^ self.values.view(np.uint64))
        return sum_ranges(entry_hashes, self.offsets)

    def create_entry_error(self, entry: np.intp, role: str, cause: str) -> InputError:
        """Return an error that names the row and column of `entry`."""
        row = np.searchsorted(self.offsets, entry, "right") - 1
        message = f"{role} row {{row}}, column {self.columns[entry]}: {cause}"
        return InputError(message, row_index=row)

    def to_state(self) -> State:
        return {"starts": self.offsets, "columns": self.columns, "values": self.values}


def sum_ranges(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the sum of each `values[offsets[i] : offsets[i + 1]]`."""
    sums, is_filled = np.zeros(len(offsets) - 1, values.dtype), offsets[1:] > offsets[:-1]
    sums[is_filled] = np.add.reduceat(values, offsets[:-1][is_filled])
    return sums


class InvertedIndex(NamedTuple):
    """The rows that have the column in slot s are `rows[offsets[s] : offsets[s + 1]]`, ascending.

    The last slot is empty, and stands for every column that no row has.
    """

    slot_columns: np.ndarray  # int32: the ascending used columns; empty if slots are columns
    offsets: np.ndarray  # int64 (slot_count + 1,)
    rows: np.ndarray  # uint32 (posting_count,)


def build_inverted_index(rows: CsrRows) -> tuple[InvertedIndex, np.ndarray]:
    """Return the inverted index of `rows`, and the entry that each posting stands for."""
    slot_columns, slots = np.empty(0, np.int32), rows.columns
    if slots.max(initial=0) > len(slots):  # Only used columns get a slot, found by binary search.
        slot_columns, slots = np.unique(slots, return_inverse=True)
    offsets = compute_offsets(np.append(np.bincount(slots), 0))
    index = InvertedIndex(slot_columns, offsets, np.empty(len(slots), np.uint32))
    entries, slots = np.empty(len(slots), np.int64), slots.astype(np.int32, copy=False)
    _scatter_postings(rows.offsets, slots, offsets.copy(), index.rows, entries)
    return index, entries


@inline_kernel
def find_slot(index: InvertedIndex, column: Any) -> Any:
    """Return the slot of `column`."""
    empty_slot, size, slot = len(index.offsets) - 2, len(index.slot_columns), 0
    if size == 0:
        return int64(column) if column < empty_slot else empty_slot
    while size > 1:
        half = size >> 1
        slot += half * (index.slot_columns[uint64(slot + half)] <= column)
        size -= half
    return slot if index.slot_columns[uint64(slot)] == column else empty_slot


@nonallocating_kernel
def _scatter_postings(
    offsets: np.ndarray,
    slots: np.ndarray,
    cursors: np.ndarray,
    rows: np.ndarray,
    entries: np.ndarray,
) -> None:
    for row in range(len(offsets) - 1):
        for entry in range(offsets[row], offsets[row + 1]):
            posting = cursors[slots[entry]]
            rows[posting], entries[posting] = row, entry
            cursors[slots[entry]] += 1


def is_sparse(items: Any) -> bool:
    """Whether `items` is a SciPy sparse matrix, or a list of sparse rows."""
    sparse = sys.modules.get("scipy.sparse")  # No sparse matrix exists before it is imported.
    first = items[0] if isinstance(items, list | tuple) and items else items
    return sparse is not None and sparse.issparse(first)


def validate_sparse(items: Any, role: str, width: int | None = None) -> tuple[CsrRows, int]:
    """Return a canonical, finite copy of sparse or dense `items`, and their number of columns."""
    if is_sparse(items) and (rows := _copy_if_canonical(items, width)) is not None:
        return rows, items.shape[-1]
    matrix = _to_csr_array(items, role, width)
    if matrix.dtype.kind not in "biuf":
        raise InputTypeError(f"each {role} must be a row of real numbers, not of {matrix.dtype}")
    if width not in (None, matrix.shape[1]):
        raise InputError(
            f"{role} row {{row}} has {matrix.shape[1]} values, but the items have {width}",
            row_index=0,
        )
    if matrix.shape[1] > MAX_SPARSE_COLUMNS:
        raise TooLargeError(
            f"rows have {matrix.shape[1]:,} columns; the limit is {MAX_SPARSE_COLUMNS:,}"
        )
    matrix.sum_duplicates()
    with np.errstate(over="ignore"):
        matrix = matrix.astype(np.float64, copy=False)
    matrix.eliminate_zeros()
    rows = CsrRows.from_counts(np.diff(matrix.indptr), matrix.indices, matrix.data)
    is_valid = np.abs(rows.values) <= MAX_MAGNITUDE
    if not is_valid.all():
        entry = is_valid.argmin()
        value = "NaN" if np.isnan(rows.values[entry]) else rows.values[entry]
        cause = f"{value} is not a finite number within ±{MAX_MAGNITUDE:g}"
        raise rows.create_entry_error(entry, role, cause)
    return rows, matrix.shape[1]


def read_csr_state(state: State, width: int) -> CsrRows:
    """Return the rows that `CsrRows.to_state` stored, with their values, after validating them."""
    if not 0 <= width <= MAX_SPARSE_COLUMNS:
        raise ValueError("its width is out of range")
    offsets, columns, values = state["starts"], state["columns"], state["values"]
    rows = CsrRows(offsets, columns, values if len(values) else np.ones(len(columns)))
    layouts = [(array.dtype, array.ndim) for array in rows]
    if layouts != [(np.int64, 1), (np.int32, 1), (np.float64, 1)] or not _is_canonical(rows, width):
        raise ValueError("its sparse rows are not in canonical form")
    return rows


def _copy_if_canonical(matrix: Any, width: int | None) -> CsrRows | None:
    """Skip SciPy's conversions, whose overhead exceeds the time to search for one row."""
    if getattr(matrix, "format", None) != "csr" or not np.can_cast(matrix.dtype, np.float64):
        return None
    column_count, columns = matrix.shape[-1], matrix.indices.astype(np.int32)
    if width not in (None, column_count) or column_count > MAX_SPARSE_COLUMNS:
        return None
    if matrix.indices.dtype != np.int32 and (columns != matrix.indices).any():
        return None
    rows = CsrRows(matrix.indptr.astype(np.int64), columns, matrix.data.astype(np.float64))
    return rows if _is_canonical(rows, column_count) else None


@nonallocating_kernel
def _is_canonical(rows: CsrRows, width: int) -> bool:
    offsets, columns, values = rows
    if len(offsets) == 0 or offsets[0] or not offsets[-1] == len(columns) == len(values):
        return False
    is_valid = True
    for row in range(len(offsets) - 1):
        if not offsets[row] <= offsets[row + 1] <= len(columns):
            return False
        previous_column = -1
        for entry in range(uint64(offsets[row]), uint64(offsets[row + 1])):
            column, magnitude = columns[entry], abs(values[entry])
            is_valid &= (previous_column < column) & (column < width)
            is_valid &= (magnitude > 0) & (magnitude <= MAX_MAGNITUDE)
            previous_column = column
    return is_valid


def _to_csr_array(items: Any, role: str, width: int | None) -> Any:
    from scipy import sparse

    if not is_sparse(items):
        return sparse.csr_array(validate_rows(items, role, width))
    try:
        if isinstance(items, list | tuple):
            items = sparse.vstack([row.reshape(1, -1) if row.ndim == 1 else row for row in items])
        matrix = items.copy()
        if matrix.format in ("csr", "csc", "bsr"):  # SciPy's own loops trust the index arrays too.
            matrix.check_format(full_check=True)
            if (np.diff(matrix.indptr) < 0).any():
                raise ValueError("indptr must not decrease")
        return sparse.csr_array(matrix.reshape(1, -1) if matrix.ndim == 1 else matrix)
    except (ValueError, AttributeError) as error:
        raise InputError(f"the {role} rows do not form a 2-D sparse matrix ({error})") from error
