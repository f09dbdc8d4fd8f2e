"""Dense rows of numbers under the Euclidean, Manhattan, Chebyshev and cosine distances."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from nearkin.errors import InputError
from nearkin.numerics.hashing import hash_rows
from nearkin.numerics.pairwise import compute_euclidean_matrix
from nearkin.spaces.base import Space
from nearkin.spaces.dense_kernels import (
    LANE_COUNT,
    CosineRows,
    KernelRows,
    NormRows,
    compute_parallel_chord,
    fill_coordinates,
    fill_pair_distances,
    fill_scales,
)
from nearkin.spaces.norms import L1, L2, LINF
from nearkin.spaces.validation import validate_rows, validate_stored_rows
from nearkin.storage.archive import State, require_valid

_FLOAT64 = np.dtype(np.float64)


class VectorSpace(Space):
    """Rows whose distance is bounded below by a norm of the difference of their coordinates."""

    norm: int

    row_keys: ClassVar[tuple[str, ...]] = ("values",)

    def __init__(self, values: np.ndarray) -> None:
        #: (row_count, width), C-contiguous.
        self.values = values

    @classmethod
    def from_items(
        cls, items: Any, role: str = "item", width: int | None = None, dtype: Any = None
    ) -> Self:
        return cls(validate_rows(items, role, width, dtype))

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(validate_stored_rows(state["values"]))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @property
    def parameters(self) -> State:
        """The metric's parameters, as keyword arguments of the constructor and `from_items`."""
        return {}

    @property
    def coordinate_count(self) -> int:
        return self.width

    @property
    def roundoff(self) -> float:
        """How far rounding can put the norm above the distance, on the norm's scale."""
        return 0.0

    @property
    def kernel_rows(self) -> KernelRows:
        """The items as kernels take them."""
        return NormRows(self.values, self.norm)

    @property
    def is_cheap(self) -> bool:
        return self.width < LANE_COUNT

    def convert_items(self, items: Any, role: str = "query") -> Self:
        dense = items.toarray() if hasattr(items, "toarray") else items
        return self.from_items(dense, role, self.width, self.values.dtype, **self.parameters)

    def parse_single_query(self, queries: Any) -> np.ndarray | None:
        """Return one row of numbers as a float64 array of shape (1, width)."""
        if type(queries) is not np.ndarray:
            if type(queries) not in (list, tuple) or len(queries) not in (1, self.width):
                return None
            row = queries[0] if len(queries) == 1 else queries
            if type(row) is not np.ndarray and not (
                type(row) in (list, tuple) and set(map(type, row)) <= {int, float}
            ):
                return None
            queries = np.asarray(row)[None]
        shape = self._query_shape
        if queries.shape != shape:
            if queries.shape != shape[1:]:
                return None
            queries = queries[None]
        if queries.dtype is _FLOAT64 and queries.flags.carray:
            return queries
        is_exact = queries.dtype.kind in "biuf" and queries.dtype.itemsize <= 8
        return queries.astype(np.float64, order="C") if is_exact else None

    @cached_property
    def _query_shape(self) -> tuple[int, int]:
        return 1, self.width

    def take_rows(self, rows: np.ndarray) -> Self:
        return type(self)(self.values.take(rows, axis=0), **self.parameters)

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.values for part in parts]), **parts[0].parameters)

    def to_state(self) -> State:
        return {"values": self.values, **self.parameters}

    def compute_hashes(self) -> np.ndarray | None:
        return hash_rows(self.values)

    def compute_coordinates(self, rows: slice = slice(None)) -> np.ndarray:
        """Return a new float64 array with the coordinates of the consecutive `rows`."""
        start, stop, _ = rows.indices(len(self))
        coordinates = np.empty((stop - start, self.coordinate_count))
        fill_coordinates(self.kernel_rows, start, coordinates)
        return coordinates

    def compute_pair_distances(
        self,
        rows: np.ndarray,
        other: Self,
        other_rows: np.ndarray,
        thresholds: np.ndarray | None = None,
    ) -> np.ndarray:
        distances = np.empty(len(rows))
        fill_pair_distances(self.kernel_rows, rows, other.kernel_rows, other_rows, distances)
        return distances


class EuclideanSpace(VectorSpace):
    metric, norm = "euclidean", L2

    def compute_distance_matrix(self, other: Self) -> np.ndarray:
        return compute_euclidean_matrix(self.values, other.values)


class ManhattanSpace(VectorSpace):
    metric, norm = "manhattan", L1


class ChebyshevSpace(VectorSpace):
    metric, norm = "chebyshev", LINF


class CosineSpace(VectorSpace):
    """1 − cos, which is half the squared chord between unit vectors; the chord is the metric."""

    metric, norm = "cosine", L2
    row_keys = ("values", "scales")

    @property
    def roundoff(self) -> float:
        return compute_parallel_chord(self.width)

    def __init__(self, values: np.ndarray, scales: np.ndarray) -> None:
        super().__init__(values)
        self.scales = scales

    @classmethod
    def from_items(
        cls, items: Any, role: str = "item", width: int | None = None, dtype: Any = None
    ) -> Self:
        values = validate_rows(items, role, width, dtype)
        space = cls(values, np.empty(len(values)))
        fill_scales(space.kernel_rows, space.scales)
        if len(zero_rows := np.flatnonzero(space.scales == np.inf)):
            raise InputError(
                f"{role} row {{row}} is a zero vector, which has no cosine", row_index=zero_rows[0]
            )
        return space

    @classmethod
    def from_state(cls, state: State) -> Self:
        values, scales = validate_stored_rows(state["values"]), state["scales"]
        require_valid(scales.dtype == np.float64 and scales.shape == values.shape[:1], "scales")
        return cls(values, scales)

    def to_state(self) -> State:
        return {"values": self.values, "scales": self.scales}

    @property
    def kernel_rows(self) -> CosineRows:
        return CosineRows(self.values, self.scales)

    def take_rows(self, rows: np.ndarray) -> Self:
        return type(self)(self.values.take(rows, axis=0), self.scales[rows])

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        values, scales = zip(*((part.values, part.scales) for part in parts), strict=True)
        return cls(np.concatenate(values), np.concatenate(scales))

    def compute_distance_matrix(self, other: Self) -> np.ndarray:
        return compute_euclidean_matrix(self.compute_coordinates(), other.compute_coordinates())

    def to_metric_scale(self, distances: np.ndarray) -> np.ndarray:
        return np.sqrt(2 * np.minimum(distances, 4.0))
