"""A learned, immutable map from features to the space in which the distance is Euclidean."""

from typing import Self

import numpy as np
from numba.extending import register_jitable

from nearkin.errors import InputError
from nearkin.runtime.jit import strict_kernel
from nearkin.storage.archive import State, translate_state_errors

# Rows embedded per batch. With landmarks, the landmarks × batch kernel matrix must fit the cache.
BATCH_SIZE, LANDMARK_BATCH_SIZE = 512, 128


class Embedding:
    """x ↦ [y, m], with y = (x − centre)·matrix and m = Σ_j k(|y − landmark_j|²)·memberships_j.

    k is `evaluate_kernel`. Without landmarks the map is linear, and the distance is Mahalanobis.

    Parameters
    ----------
    centre : ndarray of shape (feature_count,)
    matrix : ndarray of shape (feature_count, linear_dimension)
    landmarks : ndarray of shape (landmark_count, linear_dimension)
    memberships : ndarray of shape (landmark_count, cluster_count)
        Coefficients of the kernel regression.
    bandwidth : float
        Scale of the kernel, as a squared distance.
    has_row_landmarks : bool
        Whether the landmarks are single training rows, as in format version 1, and not means.
    """

    def __init__(
        self,
        centre: np.ndarray,
        matrix: np.ndarray,
        landmarks: np.ndarray,
        memberships: np.ndarray,
        bandwidth: float = 1.0,
        has_row_landmarks: bool = False,
    ) -> None:
        self.centre = _freeze_array(centre, "centre")
        self.matrix = _freeze_array(matrix, "matrix")
        self.landmarks = _freeze_array(landmarks, "landmarks")
        self.memberships = _freeze_array(memberships, "memberships")
        self.bandwidth = float(bandwidth)
        self.has_row_landmarks = has_row_landmarks and len(self.landmarks) > 0
        if not (
            self.matrix.ndim == self.memberships.ndim == 2
            and self.centre.shape == self.matrix.shape[:1]
            and self.landmarks.shape == (len(self.memberships), self.matrix.shape[1])
            and 0 < self.bandwidth < np.inf
        ):
            raise InputError("the embedding's arrays have inconsistent shapes")
        # Computed once, since a single query would otherwise spend half its time on them.
        self._doubled_landmarks = -2 * self.landmarks
        self._squared_norms = (self.landmarks**2).sum(axis=1)
        self._transposed_memberships = self.memberships.T.copy()

    @classmethod
    def from_matrix(cls, matrix: np.ndarray, centre: np.ndarray | None = None) -> Self:
        """Return the linear map x ↦ (x − centre)·matrix."""
        centre = np.zeros(len(matrix)) if centre is None else centre
        return cls(centre, matrix, np.empty((0, matrix.shape[1])), np.empty((0, 0)))

    @property
    def output_dimension(self) -> int:
        return self.matrix.shape[1] + self.memberships.shape[1]

    def __call__(self, features: np.ndarray, exact: bool = True) -> np.ndarray:
        """Embed rows. If `exact`, a row gets the same bits in any batch, unlike under BLAS."""
        multiply = _multiply_in_order if exact else np.matmul
        if features.shape[1] != len(self.centre):
            raise InputError(
                f"this distance takes rows of {len(self.centre)} numbers, not {features.shape[1]}"
            )
        embedded = np.empty((len(features), self.output_dimension))
        linear_dimension = self.matrix.shape[1]
        batch_size = LANDMARK_BATCH_SIZE if len(self.landmarks) else BATCH_SIZE
        for start in range(0, len(features), batch_size):
            batch = slice(start, start + batch_size)
            linear = multiply(np.subtract(features[batch], self.centre, order="C"), self.matrix)
            embedded[batch, :linear_dimension] = linear
            if len(self.landmarks):
                # Rows lie along the last axis, so inner loops are long for any cluster count.
                kernel = multiply(self._doubled_landmarks, linear.T)
                # `cumsum` adds sequentially for every shape; `sum` does not.
                row_norms = np.cumsum(linear**2, axis=1)[:, -1].copy()
                _apply_kernel(kernel, self._squared_norms, row_norms, self.bandwidth)
                memberships = multiply(self._transposed_memberships, kernel)
                embedded[batch, linear_dimension:] = memberships.T
        return embedded

    def to_state(self) -> State:
        return {
            "centre": self.centre,
            "matrix": self.matrix,
            "landmarks": self.landmarks,
            "memberships": self.memberships,
            "reach": self.bandwidth,
            "row_landmarks": self.has_row_landmarks,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        with translate_state_errors("embedding"):
            arrays = state["centre"], state["matrix"], state["landmarks"], state["memberships"]
            return cls(*arrays, state["reach"], bool(state.get("row_landmarks", True)))


def _freeze_array(values: np.ndarray, description: str) -> np.ndarray:
    """Return a finite, read-only, C-contiguous float64 copy of `values`."""
    array = np.array(values, dtype=np.float64, order="C")
    if not np.isfinite(array).all():
        raise InputError(f"the embedding's {description} holds NaN or infinity")
    array.flags.writeable = False
    return array


@register_jitable(error_model="numpy")
def evaluate_kernel[T: (float, np.ndarray)](squared_distance: T, bandwidth: float) -> T:
    """k(s) = (1 + s / (4·bandwidth))⁻⁴: close to a Gaussian, with platform-independent rounding."""
    value = 1 / (squared_distance * (0.25 / bandwidth) + 1)
    value *= value
    return value * value


@strict_kernel
def _apply_kernel(
    products: np.ndarray, left_norms: np.ndarray, right_norms: np.ndarray, bandwidth: float
) -> None:
    """Replace each −2x·y by k(|x − y|²), given the squared norms |x|² and |y|²."""
    for i in range(len(left_norms)):
        for j in range(len(right_norms)):
            squared_distance = products[i, j] + left_norms[i] + right_norms[j]
            products[i, j] = evaluate_kernel(squared_distance, bandwidth)


def _multiply_in_order(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    matrix = np.ascontiguousarray(matrix).view()
    matrix.flags.writeable = False  # Like the stored matrix, so the kernel has one signature.
    return _multiply_matrices(rows, matrix)


@strict_kernel
def _multiply_matrices(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return rows @ matrix, with each entry summed in one fixed order."""
    inner_size, column_count = matrix.shape
    result = np.zeros((len(rows), column_count))
    unrolled_size = inner_size - inner_size % 4
    for i in range(len(rows)):
        for j in range(0, unrolled_size, 4):
            a, b, c, d = rows[i, j], rows[i, j + 1], rows[i, j + 2], rows[i, j + 3]
            for k in range(column_count):
                result[i, k] += (a * matrix[j, k] + b * matrix[j + 1, k]) + (
                    c * matrix[j + 2, k] + d * matrix[j + 3, k]
                )
        for j in range(unrolled_size, inner_size):
            for k in range(column_count):
                result[i, k] += rows[i, j] * matrix[j, k]
    return result
