"""Sparse rows under each metric that supports them. They are never made dense."""

import sys
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from nearkin.errors import InputError
from nearkin.spaces import sparse_kernels
from nearkin.spaces.base import Space
from nearkin.spaces.csr import (
    CsrRows,
    build_inverted_index,
    is_sparse,
    read_csr_state,
    validate_sparse,
)
from nearkin.spaces.dense import CosineSpace
from nearkin.spaces.sparse_kernels import SizedRows, is_binary_metric
from nearkin.storage.archive import State

# Two rows' sizes and their overlap must add up without overflow.
MAX_ROW_SIZE = 1e307


class SparseSpace(Space):
    """CSR rows with their `sizes`, which `sparse_kernels` defines for each metric."""

    metric_code: ClassVar[int]

    def __init__(self, rows: CsrRows, sizes: np.ndarray, columns: Any) -> None:
        self.rows, self.sizes = rows, sizes
        #: The number of columns; for sets, the column of each element.
        self.columns = columns

    @classmethod
    def from_items(cls, items: Any, role: str = "item", width: int | None = None) -> Self:
        return cls._from_rows(*validate_sparse(items, role, width), role)

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls._from_rows(read_csr_state(state, state["width"]), state["width"], "item")

    @classmethod
    def _from_rows(cls, rows: CsrRows, width: int, role: str) -> Self:
        if is_binary_metric(cls.metric_code):
            sizes = rows.counts.astype(np.float64)
            cls._check_rows(rows, sizes, role)
            return cls(CsrRows(rows.offsets, rows.columns, np.empty(0)), sizes, width)
        sizes = np.empty(len(rows.offsets) - 1)
        sparse_kernels.compute_sizes(rows, cls.metric_code, sizes)
        cls._check_rows(rows, sizes, role)
        return cls(rows, sizes, width)

    @classmethod
    def _check_rows(cls, rows: CsrRows, sizes: np.ndarray, role: str) -> None:
        """Raise `InputError` for a row that has no distance under the metric."""
        if len(sizes) and sizes[row := sizes.argmax()] > MAX_ROW_SIZE:
            raise InputError(f"{role} row {{row}} is too large to square", row_index=row)

    def to_state(self) -> State:
        return {"width": self.columns, **self.rows.to_state()}

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def is_cheap(self) -> bool:
        return True

    @property
    def sized_rows(self) -> SizedRows:
        return SizedRows(*self.rows, self.sizes)

    def convert_items(self, items: Any, role: str = "query") -> Self:
        return self.from_items(items, role, self.columns)

    def parse_single_query(self, queries: Any) -> SizedRows | None:
        if isinstance(queries, list | tuple) or not is_sparse(queries):
            return None
        is_single = queries.ndim == 1 or queries.shape[0] == 1
        return self.convert_items(queries).sized_rows if is_single else None

    def take_rows(self, rows: np.ndarray) -> Self:
        return type(self)(self.rows.take_rows(rows), self.sizes.take(rows), self.columns)

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        sizes = np.concatenate([part.sizes for part in parts])
        return cls(CsrRows.from_parts([part.rows for part in parts]), sizes, parts[0].columns)

    def compute_hashes(self) -> np.ndarray:
        return self.rows.compute_hashes()

    def compute_pair_distances(
        self,
        rows: np.ndarray,
        other: Self,
        other_rows: np.ndarray,
        thresholds: np.ndarray | None = None,
    ) -> np.ndarray:
        distances = np.empty(len(rows))
        sparse_kernels.fill_pair_distances(
            self.sized_rows, rows, other.sized_rows, other_rows, self.metric_code, distances
        )
        return distances

    def compute_distance_matrix(self, other: Self) -> np.ndarray:
        index, entries = build_inverted_index(other.rows)
        values = other.rows.values.take(entries) if len(other.rows.values) else other.rows.values
        matrix = np.zeros((len(self), len(other)))
        sparse_kernels.fill_distance_matrix(
            self.sized_rows, index, values, other.sizes, self.metric_code, matrix
        )
        cancelled = np.flatnonzero(matrix < 0)
        rows, other_rows = np.divmod(cancelled, max(len(other), 1))
        matrix.ravel()[cancelled] = self.compute_pair_distances(rows, other, other_rows)
        return self.to_metric_scale(matrix)


class SparseEuclideanSpace(SparseSpace):
    metric, metric_code = "euclidean", sparse_kernels.EUCLIDEAN


class SparseManhattanSpace(SparseSpace):
    metric, metric_code = "manhattan", sparse_kernels.MANHATTAN


class SparseChebyshevSpace(SparseSpace):
    metric, metric_code = "chebyshev", sparse_kernels.CHEBYSHEV


class SparseCosineSpace(SparseSpace):
    metric, metric_code = "cosine", sparse_kernels.COSINE

    @classmethod
    def _check_rows(cls, rows: CsrRows, sizes: np.ndarray, role: str) -> None:
        if len(sizes) and sizes[row := sizes.argmin()] < sys.float_info.min:
            raise InputError(
                f"{role} row {{row}} is a zero vector, which has no cosine", row_index=row
            )

    to_metric_scale = CosineSpace.to_metric_scale


class SparseHammingSpace(SparseSpace):
    metric, metric_code = "hamming", sparse_kernels.HAMMING

    @classmethod
    def _check_rows(cls, rows: CsrRows, sizes: np.ndarray, role: str) -> None:
        if (is_invalid := rows.values != 1).any():
            entry = is_invalid.argmax()
            cause = f"{rows.values[entry]:g} is not 0 or 1, as hamming needs"
            raise rows.create_entry_error(entry, role, cause)


class SparseJaccardSpace(SparseSpace):
    """Each row stands for the set of its non-zero columns."""

    metric, metric_code = "jaccard", sparse_kernels.JACCARD
