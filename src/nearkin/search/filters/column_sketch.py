"""Sketches that are linear in a vector's own coordinates.

- Up to 16 coordinates are kept as they are, or under L2 rotated to their principal axes.
- Under L1, groups of columns are summed: |Σx − Σy| ≤ Σ|x − y|, with equality where the columns of
  a group move together.
- Under L∞, the columns of largest variance are kept.

A coarse sketch of up to 16 coordinates serves the box tree, and a fine one the rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin.numerics.pairwise import compute_euclidean_matrix
from nearkin.numerics.pca import refine_principal_axes
from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import allocate_stack_array, select_max, select_min
from nearkin.search.filters.base import check_array
from nearkin.search.filters.box_tree import MAX_BOX_WIDTH
from nearkin.search.filters.sketch import FLOAT64_EPSILON, MAX_COORDINATE, Frame, fit_frame
from nearkin.spaces.norms import L1, L2, accumulate_norm

# As float32, this many coordinates keep an index within 600 bytes a row.
MAX_FINE_WIDTH = 128

# Clustering is quadratic, so more columns than this are first summed in adjacent runs.
MAX_CLUSTERED_COLUMNS = 2048

_SUM_COUNT = MAX_FINE_WIDTH + MAX_BOX_WIDTH
_NO_AXES, _NO_GROUPS = np.empty((0, 0)), np.empty(0, np.int32)


class ColumnSketcher(NamedTuple):
    frame: Frame
    #: float64 (width, width): an orthonormal basis in its columns; empty for no rotation.
    axes: np.ndarray
    #: int32 (width,): the fine coordinate that each column adds to, or −1; empty if not grouped.
    fine_groups: np.ndarray
    #: int32 (fine_width,): likewise from fine to coarse coordinates.
    coarse_groups: np.ndarray
    norm: int

    @property
    def fine_width(self) -> int:
        return len(self.coarse_groups) or len(self.frame.center)

    @property
    def coarse_width(self) -> int:
        return min(self.fine_width, MAX_BOX_WIDTH)

    @property
    def relative_error(self) -> float:
        """A sketch coordinate is a sum of at most `width` rounded terms."""
        width = len(self.frame.center)
        return 2 * width * math.sqrt(self.coarse_width) * FLOAT64_EPSILON


class Sketches(NamedTuple):
    coarse: np.ndarray  # float32 (row_count, coarse_width); `fine` itself if not grouped.
    fine: np.ndarray  # float32 (row_count, fine_width)
    magnitudes: np.ndarray  # float64 (row_count,); see `sketch.widen_threshold`.


def fit_column_sketcher(sample: np.ndarray, norm: int) -> ColumnSketcher:
    """Fit a sketcher to the float64 coordinates in `sample`, which is overwritten."""
    frame = fit_frame(sample)
    points = frame.normalize_points(sample).clip(-10, 10)  # Outliers get no extra weight.
    if points.shape[1] > MAX_BOX_WIDTH:
        fine, coarse = _cluster_columns(points) if norm == L1 else _select_columns(points)
        return ColumnSketcher(frame, _NO_AXES, fine.astype(np.int32), coarse.astype(np.int32), norm)
    axes = _NO_AXES
    if norm == L2 and _is_correlated(points):
        axes = refine_principal_axes(points, np.eye(points.shape[1]), 0)
    return ColumnSketcher(frame, np.ascontiguousarray(axes), _NO_GROUPS, _NO_GROUPS, norm)


def validate_sketcher(sketcher: ColumnSketcher, width: int) -> None:
    """Raise `ValueError` unless `sketcher` is one for `width` coordinates."""
    check_array(sketcher.frame.center, np.float64, (width,))
    is_grouped, is_rotated = width > MAX_BOX_WIDTH, width <= MAX_BOX_WIDTH and sketcher.axes.size
    fine_width = min(width, MAX_FINE_WIDTH) if is_grouped else 0
    check_array(sketcher.axes, np.float64, (width, width) if is_rotated else (0, 0))
    check_array(
        sketcher.fine_groups, np.int32, (width if is_grouped else 0,), range(-1, fine_width)
    )
    check_array(sketcher.coarse_groups, np.int32, (fine_width,), range(-1, MAX_BOX_WIDTH))


def _is_correlated(points: np.ndarray) -> bool:
    """Return whether rotating to the principal axes would shrink boxes by a tenth a side."""
    scatter = points.T @ points
    scatter += np.eye(len(scatter)) * (1e-3 * scatter.trace() / len(scatter) + 1e-300)
    log_ratio = np.linalg.slogdet(scatter).logabsdet - np.log(scatter.diagonal()).sum()
    return bool(log_ratio / (2 * len(scatter)) < math.log(0.9))


def _cluster_columns(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group columns that move together, by two cuts of one Ward hierarchy."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    width = points.shape[1]
    runs = np.arange(width) * min(width, MAX_CLUSTERED_COLUMNS) // width
    profiles = np.add.reduceat(points, np.flatnonzero(np.diff(runs, prepend=-1)), axis=1).T.copy()
    distances = compute_euclidean_matrix(profiles, profiles)
    merges = hierarchy.ward(squareform(distances, checks=False))
    merges[:, 2] = np.arange(len(merges))  # Ranks have no ties, so each cut has the exact size.
    fine, coarse = (
        hierarchy.fcluster(merges, count, "maxclust")[runs] - 1
        for count in (MAX_FINE_WIDTH, MAX_BOX_WIDTH)
    )
    coarse_groups = np.zeros(min(width, MAX_FINE_WIDTH), np.int32)
    coarse_groups[fine] = coarse
    return fine, coarse_groups


def _select_columns(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the columns of largest variance a group each."""
    ranks = np.argsort(-points.var(axis=0), kind="stable").argsort()
    fine = np.arange(min(len(ranks), MAX_FINE_WIDTH))
    return np.where(ranks < MAX_FINE_WIDTH, ranks, -1), np.where(fine < MAX_BOX_WIDTH, fine, -1)


def compute_sketches(sketcher: ColumnSketcher, space: Any) -> Sketches:
    """Return the sketches of all rows of a `VectorSpace`."""
    coarse = fine = np.empty((len(space), sketcher.fine_width), np.float32)
    if len(sketcher.coarse_groups):
        coarse = np.empty((len(space), sketcher.coarse_width), np.float32)
    sketches = Sketches(coarse, fine, np.empty(len(space)))
    _fill_sketches(sketcher, space.kernel_rows, sketches)
    return sketches


@nonallocating_kernel
def _fill_sketches(sketcher: ColumnSketcher, rows: Any, sketches: Sketches) -> None:
    for row in range(len(sketches.fine)):
        sketches.magnitudes[row] = fill_sketch(
            sketcher, rows, rows.get_point(row), sketches.coarse[row], sketches.fine[row]
        )


@inline_kernel
def fill_sketch(
    sketcher: ColumnSketcher, rows: Any, point: Any, coarse: np.ndarray, fine: np.ndarray
) -> float:
    """Write the two sketches of `point`, and return its magnitude."""
    (center, scale), axes, fine_groups, coarse_groups, norm = sketcher
    sums = allocate_stack_array(_SUM_COUNT, np.float64)
    is_identity = len(axes) + len(fine_groups) == 0
    if not is_identity:
        for index in range(len(axes) + len(coarse_groups)):
            sums[index] = 0.0
    magnitude = 0.0
    for column in range(len(center)):
        value = (rows.get_coordinate(point, column) - center[column]) * scale
        value = select_max(select_min(value, MAX_COORDINATE), -MAX_COORDINATE)
        magnitude = accumulate_norm(magnitude, value, norm)
        if is_identity:
            coarse[column] = fine[column] = value
        elif len(axes):
            for axis in range(len(axes)):
                sums[axis] += value * axes[column, axis]
        elif fine_groups[column] >= 0:
            sums[fine_groups[column]] += value
    for axis in range(len(axes)):
        coarse[axis] = fine[axis] = sums[axis]
    if len(coarse_groups):
        for index in range(MAX_BOX_WIDTH):
            sums[MAX_FINE_WIDTH + index] = 0.0
        for index in range(len(coarse_groups)):
            fine[index] = sums[index]
            if coarse_groups[index] >= 0:
                sums[MAX_FINE_WIDTH + coarse_groups[index]] += sums[index]
        for index in range(MAX_BOX_WIDTH):
            coarse[index] = sums[MAX_FINE_WIDTH + index]
    return math.sqrt(magnitude) if norm == L2 else magnitude
