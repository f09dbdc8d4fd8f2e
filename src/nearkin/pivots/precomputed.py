"""A square matrix of distances that the user computed, read in place of a space."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.errors import InputError, InputTypeError, MetricError
from nearkin.numerics.containers import to_numpy
from nearkin.pivots.distance_matrix import DistanceMatrix
from nearkin.runtime.threads import map_in_threads
from nearkin.spaces.callable_metric import METRIC_TOLERANCE, CallableSpace

# Rows processed together: few enough that a second pass finds them in the CPU cache.
CHUNK_ROWS = 32


class PrecomputedDistanceMatrix(DistanceMatrix):
    def __init__(
        self, matrix: np.ndarray, candidates: np.ndarray, objects: np.ndarray, thread_count: int
    ) -> None:
        super().__init__(_create_space(matrix), candidates, objects, thread_count)
        self.matrix = matrix
        self.thread_count = thread_count

    def _fill_block(
        self, block: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> Iterator[int]:
        def copy_rows(start: int) -> int:
            chunk = block[start : start + CHUNK_ROWS]
            for target, row in zip(chunk, rows[start : start + CHUNK_ROWS], strict=True):
                target[:] = self.matrix[row].take(columns)
            return chunk.size

        return map_in_threads(copy_rows, range(0, len(rows), CHUNK_ROWS), self.thread_count)


def validate_distance_matrix(items: Any) -> np.ndarray:
    """Return `items` as a square array of distances, without copying an array."""
    if hasattr(items, "toarray"):
        raise InputTypeError(
            "a precomputed matrix must hold every distance, so it cannot be sparse"
        )
    try:
        matrix = to_numpy(items)
    except ValueError as error:
        raise InputError("the rows of the precomputed matrix differ in length") from error
    if matrix.dtype.kind not in "biuf":
        raise InputTypeError(f"a precomputed matrix must hold real numbers, not {matrix.dtype}")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"a precomputed matrix must be square, not of shape {matrix.shape}")
    max_distance = 0.0
    for start in range(0, len(matrix), CHUNK_ROWS):
        chunk = matrix[start : start + CHUNK_ROWS]
        max_distance = np.maximum(max_distance, chunk.max())
        if not (chunk.min() >= 0 and max_distance < np.inf):
            row, column = np.argwhere(~(np.isfinite(chunk) & (chunk >= 0)))[0]
            raise InputError(
                f"the precomputed matrix has {chunk[row, column]} at row {start + row}, "
                f"column {column}; a distance is finite and not negative"
            )
    if len(invalid_rows := np.flatnonzero(matrix.diagonal() > METRIC_TOLERANCE * max_distance)):
        row = invalid_rows[0]
        raise MetricError(
            f"the precomputed matrix puts item {row} at {matrix[row, row]:g} from itself; "
            "it must hold distances, not similarities"
        )
    try:
        _create_space(matrix).check_metric()
    except MetricError as error:
        message = str(error).replace("distance function", "precomputed matrix")
        message = message.partition(". Without pivots")[0]  # That advice is for an index.
        raise MetricError(message) from None
    return matrix


def _create_space(matrix: np.ndarray) -> CallableSpace:
    return CallableSpace.from_items(range(len(matrix)), function=matrix.item)
