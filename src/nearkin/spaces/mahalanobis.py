"""Dense rows under the Mahalanobis distance √((u − v)ᵀA(u − v)), which subtracts first.

The filter sees rows multiplied by a factor of A. That product rounds in proportion to the rows, not
to their difference, so it serves only as a lower bound.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numba.extending import register_jitable

from nearkin.errors import InputError
from nearkin.runtime.jit import inline_kernel
from nearkin.runtime.simd import broadcast_scalar, extract_lane, load_vector, to_float64
from nearkin.spaces.dense import EuclideanSpace
from nearkin.spaces.dense_kernels import LANE_COUNT, UNDERFLOW_THRESHOLD, Point, get_value
from nearkin.spaces.embeddable import EmbeddableSpace, EmbeddingFrame
from nearkin.spaces.validation import MAX_MAGNITUDE, validate_rows, validate_stored_rows
from nearkin.storage.archive import State, require_valid

_EPSILON = float(np.finfo(np.float64).eps)


class QuadraticForm:
    """A positive semi-definite matrix A, with its factorisation. Spaces share one instance.

    With s = √diag(A), a difference δ becomes z = δ∘s and A becomes Â = A / ssᵀ. At that unit
    diagonal, columns in very different units are factored equally well.
    """

    def __init__(self, matrix: np.ndarray) -> None:
        matrix = np.array(matrix, np.float64)
        #: Exactly symmetric, whatever rounding left in the upper triangle.
        self.matrix = np.where(np.tri(len(matrix), dtype=np.bool_), matrix, matrix.T).copy()
        #: s; 0 only for a column that A ignores.
        self.units = np.sqrt(np.abs(self.matrix.diagonal()))
        self.units[(self.units == 0) & self.matrix.any(axis=0)] = 1

    @cached_property
    def factorization(self) -> tuple[np.ndarray, float]:
        """F and e, such that |F z_u − F z_v| ≤ d(u, v) + e·(|z_u| + |z_v|), all as computed."""
        width, divisors = len(self.matrix), np.where(self.units > 0, self.units, 1)
        normalized = self.matrix / divisors[:, None] / divisors
        eigenvalues, eigenvectors = np.linalg.eigh(normalized)
        # The computed quadratic form and the eigendecomposition each err by under half of η·|z|².
        eta = 8 * (width + 2) * _EPSILON * float(np.abs(normalized).sum(axis=1).max())
        factor = eigenvectors * np.sqrt((eigenvalues - eta).clip(0))
        product_error = 2 * (width + 2) * _EPSILON * float(np.linalg.norm(factor))
        return factor.T.copy(), math.sqrt(max(eta - eigenvalues[0], 0)) + product_error


class MahalanobisRows(NamedTuple):
    values: np.ndarray
    matrix: np.ndarray
    units: np.ndarray
    frame: EmbeddingFrame
    #: `QuadraticForm.factorization`; unused without a frame.
    factor: np.ndarray
    factor_error: float

    def create_point(self, values: np.ndarray, row: int) -> Point:
        """The scale is the L1 norm of z, which is at least |z| and cannot underflow."""
        is_valid, length = True, 0.0
        for column in range(len(self.units)):
            value, unit = get_value(values, row, column), self.units[column]
            is_valid &= abs(value) * unit <= MAX_MAGNITUDE
            if self.frame.radius:
                length += abs(value - self.frame.center[column]) * unit
        return Point(values, row, length if is_valid else np.nan)

    def get_point(self, row: int) -> Point:
        return self.create_point(self.values, row)

    def compute_distance(self, point: Point, row: int) -> float:
        other = Point(self.values, row, 1.0)
        squared = _evaluate_form(self.matrix, point, other)
        if squared >= UNDERFLOW_THRESHOLD:
            return math.sqrt(squared)
        return _compute_tiny_distance(self, point, other)

    def get_coordinate(self, point: Point, axis: int) -> float:
        return _multiply_factor(self, point, axis)

    def to_norm_scale(self, point: Point, distance: Any) -> Any:
        # The constant covers subnormal products.
        return (
            distance * (1 + 1e-9) + self.factor_error * (point.scale + self.frame.radius) + 1e-300
        )


@register_jitable(_nrt=False, fastmath={"reassoc", "contract"})
def _multiply_factor(rows: MahalanobisRows, point: Point, axis: int) -> float:
    """Return one entry of Fz. Its error bound holds for any order of the sum."""
    total = 0.0
    for column in range(len(rows.units)):
        total += get_value(rows.factor, axis, column) * _get_centered_value(rows, point, column)
    return total


@inline_kernel
def _get_centered_value(rows: MahalanobisRows, point: Point, column: int) -> float:
    difference = get_value(point.values, point.row, column) - rows.frame.center[column]
    return difference * rows.units[column]


@register_jitable(_nrt=False, error_model="numpy", fastmath=False)
def _evaluate_form(matrix: np.ndarray, a: Point, b: Point) -> float:
    """Return δᵀAδ. By symmetry, entries left of the diagonal count twice; the rest are unread."""
    width = len(matrix)
    vector_width = width - width % LANE_COUNT
    totals, total = broadcast_scalar(0.0, LANE_COUNT), 0.0
    for i in range(width):
        weight, diagonal_block = _get_difference(a, b, i), i - i % LANE_COUNT
        if vector_width:
            products = broadcast_scalar(0.0, LANE_COUNT)
            for j in range(0, diagonal_block, LANE_COUNT):
                products += _multiply_block(matrix, i, j, a, b)
            products += products
            if i < vector_width:
                products += _multiply_block(matrix, i, diagonal_block, a, b)
            totals += products * weight
        if i >= vector_width:
            product = 0.0
            for j in range(vector_width, i):
                product += get_value(matrix, i, j) * _get_difference(a, b, j)
            total += (2 * product + get_value(matrix, i, i) * weight) * weight
    for lane in range(LANE_COUNT if vector_width else 0):
        total += extract_lane(totals, lane)
    return total


@inline_kernel
def _multiply_block(matrix: np.ndarray, i: int, j: int, a: Point, b: Point) -> Any:
    """Return the products Aᵢⱼ·δⱼ of the 16 columns from j."""
    width = len(matrix)
    x = to_float64(load_vector(a.values, a.row * width + j, LANE_COUNT))
    y = to_float64(load_vector(b.values, b.row * width + j, LANE_COUNT))
    return load_vector(matrix, i * width + j, LANE_COUNT) * (x - y)


@inline_kernel
def _get_difference(a: Point, b: Point, column: int) -> float:
    return get_value(a.values, a.row, column) - get_value(b.values, b.row, column)


@register_jitable(_nrt=False, error_model="numpy", fastmath=False)
def _compute_tiny_distance(rows: MahalanobisRows, a: Point, b: Point) -> float:
    """Evaluate the form on z scaled to at most 1, where nothing that matters underflows."""
    largest = squared = 0.0
    for i in range(len(rows.units)):
        largest = max(largest, abs(_get_scaled_difference(rows, a, b, i)))
    if not 0 < largest < 1e-120:  # Then the form did not underflow: it is 0, or rounded below it.
        return 0.0
    for i in range(len(rows.units)):
        for j in range(len(rows.units)):
            if rows.matrix[i, j]:
                x, y = _get_scaled_difference(rows, a, b, i), _get_scaled_difference(rows, a, b, j)
                entry = rows.matrix[i, j] / rows.units[i] / rows.units[j]
                squared += entry * (x / largest) * (y / largest)
    return largest * math.sqrt(max(squared, 0.0))


@inline_kernel
def _get_scaled_difference(rows: MahalanobisRows, a: Point, b: Point, column: int) -> float:
    return _get_difference(a, b, column) * rows.units[column]


class MahalanobisSpace(EmbeddableSpace):
    metric = "mahalanobis"

    def __init__(self, values: np.ndarray, matrix: np.ndarray | QuadraticForm) -> None:
        super().__init__(values)
        self.form = matrix if isinstance(matrix, QuadraticForm) else QuadraticForm(matrix)

    @classmethod
    def from_items(
        cls,
        items: Any,
        role: str = "item",
        width: int | None = None,
        dtype: Any = None,
        *,
        matrix: Any = None,
    ) -> Self:
        """Validate rows for a `matrix` that is known to be symmetric positive semi-definite."""
        form = matrix if isinstance(matrix, QuadraticForm) else QuadraticForm(matrix)
        values = validate_rows(items, role, len(form.matrix), dtype)
        if len(too_large := np.argwhere(np.abs(values * form.units) > MAX_MAGNITUDE)):
            row, column = too_large[0]
            raise InputError(
                f"{role} row {{row}}, column {column}: {values[row, column]} is too large to "
                f"square under a matrix with the diagonal entry {form.matrix[column, column]:g}",
                row_index=row,
            )
        return cls(values, form)

    @classmethod
    def from_state(cls, state: State) -> Self:
        values, matrix = validate_stored_rows(state["values"]), state["matrix"]
        is_valid = matrix.shape == (values.shape[1],) * 2 and np.isfinite(matrix).all()
        require_valid(is_valid, "the Mahalanobis matrix")
        return cls(values, matrix)

    def to_state(self) -> State:
        return {"values": self.values, "matrix": self.form.matrix}

    @property
    def parameters(self) -> State:
        return {"matrix": self.form}

    @property
    def kernel_rows(self) -> MahalanobisRows:
        form = self.form
        factor, error = form.factorization if self.frame.radius else (form.matrix, 0.0)
        return MahalanobisRows(self.values, form.matrix, form.units, self.frame, factor, error)

    def embed_items(self) -> tuple[EmbeddingFrame, EuclideanSpace]:
        center = np.median(self.values[:: max(len(self) // 255, 1)], axis=0).astype(np.float64)
        scaled = (self.values - center) * self.form.units
        radius = max(float(np.abs(scaled).sum(axis=1).max()), UNDERFLOW_THRESHOLD)
        return EmbeddingFrame(center, radius), EuclideanSpace(scaled @ self.form.factorization[0].T)
