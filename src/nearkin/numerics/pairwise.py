"""All Euclidean distances between two sets of points, from |x|² + |y|² − 2x·y."""

import math

import numpy as np

from nearkin.runtime.jit import fast_kernel

# Bytes minus 128 have products of at most 2¹⁴, so float32 sums this many of them exactly.
MAX_EXACT_BYTE_COLUMNS = 2**10

# The formula cancels for a close pair. One whose squared distance is below this fraction of
# |x|² + |y|² is recomputed from differences, which leaves every distance about 12 correct digits.
CANCELLATION_RATIO = 1e-4

# Rows whose median is the origin. A mean would follow an outlier, and make every other pair cancel.
CENTER_SAMPLE_SIZE = 15


def compute_squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the squared distance of each row of `left` to each of `right`, in their dtype.

    The absolute error is a few ulps of |x|² + |y|², so the rows should be centred.
    """
    squared = left @ (-2 * right.T)
    squared += np.einsum("ij,ij->i", right, right)
    squared += np.einsum("ij,ij->i", left, left)[:, None]
    return np.maximum(squared, 0, out=squared)


def compute_euclidean_matrix(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the float64 distance of each row of `left` to each of `right`, to about 12 digits."""
    if len(left) == 0 or len(right) == 0:
        return np.empty((len(left), len(right)))
    if left.dtype == right.dtype == np.uint8 and left.shape[1] <= MAX_EXACT_BYTE_COLUMNS:
        return _compute_byte_matrix(left, right)
    left, right = (np.ascontiguousarray(side, np.float64) for side in (left, right))
    sample = np.sort(right[:: -(-len(right) // CENTER_SAMPLE_SIZE)], axis=0)
    center = sample[len(sample) // 2]
    x, y = left - center, right - center
    xx, yy = np.vecdot(x, x), np.vecdot(y, y)
    if max(xx.max(), yy.max()) < 1e-200 and (x.any() or y.any()):  # The squares underflow.
        scales = 2.0**400 * (x.any(axis=0) | y.any(axis=0))  # A constant column could overflow.
        return compute_euclidean_matrix(left * scales, right * scales) / 2.0**400
    distances = x @ y.T
    _convert_products(distances, xx, yy, distances)
    _recompute_close_pairs(distances, xx, yy, left, right)
    return distances


def _compute_byte_matrix(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Bytes need only float32, at twice the speed and with no rounding."""
    x, y = (np.subtract(side, 128, dtype=np.float32) for side in (left, right))
    xx, yy = np.vecdot(x, x).astype(float), np.vecdot(y, y).astype(float)
    distances = np.empty((len(x), len(y)))
    _convert_products(x @ y.T, xx, yy, distances)
    return distances


@fast_kernel
def _convert_products(
    products: np.ndarray, xx: np.ndarray, yy: np.ndarray, distances: np.ndarray
) -> None:
    row = np.empty(len(yy))  # `distances` may alias `products`, which would prevent vectorisation.
    for i in range(len(xx)):
        for j in range(len(yy)):
            squared = xx[i] + yy[j] - 2.0 * products[i, j]
            row[j] = math.sqrt(squared if squared > 0 else 0.0)
        for j in range(len(yy)):
            distances[i, j] = row[j]


@fast_kernel
def _recompute_close_pairs(
    distances: np.ndarray, xx: np.ndarray, yy: np.ndarray, left: np.ndarray, right: np.ndarray
) -> None:
    for i in range(len(xx)):
        for j in range(len(yy)):
            if distances[i, j] ** 2 < CANCELLATION_RATIO * (xx[i] + yy[j]):
                squared = 0.0
                for column in range(left.shape[1]):
                    squared += (left[i, column] - right[j, column]) ** 2
                distances[i, j] = math.sqrt(squared)
