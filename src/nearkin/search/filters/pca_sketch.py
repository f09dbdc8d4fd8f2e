"""Sketches of Euclidean vectors with more than 16 coordinates, and fitting them to a sample.

In an orthonormal basis, write x = (h, R·u): a head h, and a residual of length R and direction u.

    |x − y|² = |h_x − h_y|² + (R_x − R_y)² + 2·R_x·R_y·(1 − u_x·u_y)

The box tree indexes (h, R) for the 15 leading principal coordinates. A row's own bound uses (h, R)
in float32, and `quantization` for u. Where the leading coordinates hold little of the variance,
that head is empty, since a float32 coordinate costs four times as much as an int8 one.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from nearkin.numerics.pairwise import compute_squared_distances
from nearkin.numerics.pca import compute_principal_axes, refine_principal_axes
from nearkin.runtime.jit import fast_kernel, inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import select_max, select_min
from nearkin.search.filters.box_tree import MAX_BOX_WIDTH
from nearkin.search.filters.pca_screen import LATTICE_RADIUS, MAX_SCREEN_AXES
from nearkin.search.filters.quantization import (
    MAX_STAGE_WIDTH,
    TERM_COUNT,
    compute_slack,
    quantize_rows,
)
from nearkin.search.filters.sketch import MAX_COORDINATE, Frame, fit_frame, sample_coordinates
from nearkin.spaces.dense import VectorSpace
from nearkin.spaces.dense_kernels import KernelRows, Point

HEAD_WIDTH = MAX_BOX_WIDTH - 1

# Axes that `_split_vector` subtracts in one pass. Their number is a multiple of this.
AXIS_GROUP = 3

# The head is kept in float32 if it, or its first axis, holds this fraction of the variance.
MIN_HEAD_VARIANCE, MIN_FIRST_AXIS_VARIANCE = 0.5, 0.12

# Principal axes are fitted for the first number of stages, and for the second if those are too few
# or it covers every column. Seven stages keep the filter within 600 bytes a row.
STAGE_LIMITS = (4, 7)

# Sample rows that act as queries when the stages are chosen.
TRIAL_QUERY_COUNT = 64

# Costs for each (query, row) pair, in int8 coordinates. Few pairs reach a stage after the first.
LATER_STAGE_COST = 6
REFINEMENT_COST, REFINEMENT_COST_PER_BYTE = 20_000, 40

# The screen is used if it passes at most this fraction of the pairs, and its rounding is at most
# this fraction of a near neighbour's distance.
MAX_SCREEN_FALSE_POSITIVES, MAX_SCREEN_ERROR = 0.4, 0.15

# By head width: with fewer rows, projecting a query for the screen costs more than it saves.
MIN_SCREEN_ROWS_PER_COLUMN = {0: 32, HEAD_WIDTH: 256}

# A shorter residual counts as zero, which moves a point by less than the margin's constant term.
MIN_RESIDUAL_LENGTH = 1e-19


class Sketches(NamedTuple):
    """The sketches of n rows."""

    coarse: np.ndarray  # float32 (n, 16): (h, R) for the box tree
    heads: np.ndarray  # float32 (n, head_width + 1): (h, R) for a row's own bound
    codes: np.ndarray  # int8 (n, stage_count, stage_width)
    terms: np.ndarray  # float32 (n, stage_count, 3)
    screen: np.ndarray  # float32 (n, screen_width): (h, R) for `pca_screen`
    magnitudes: np.ndarray  # float64 (n,): |x|, to which rounding is relative


class Buffers(NamedTuple):
    """Intermediate results for n rows."""

    values: np.ndarray  # float64 (width,): the current row
    lengths: np.ndarray  # float64 (n,): R
    directions: np.ndarray  # float32 (n, width): u; the same array as `projections` if unrotated
    projections: np.ndarray  # float32 (n, stage_count · stage_width): u on the stages' axes


class PcaSketcher(NamedTuple):
    frame: Frame
    #: float64 (15, width): the leading principal axes; up to 30 if there is a screen.
    head_axes: np.ndarray
    #: How many of them a row's own bound keeps in float32: 15 or 0.
    head_width: int
    #: One more than the number of `head_axes`, or 0 if there is no screen.
    screen_width: int
    #: float32 (stage_count · stage_width, width): the following axes, padded with zero rows. If it
    #: has no rows, the stages hold every coordinate of the residual, unrotated.
    stage_axes: np.ndarray
    stage_count: int
    stage_width: int
    #: See `compute_slack`.
    slack: float

    def compute_sketches(self, space: Any, rows: slice = slice(None)) -> Sketches:
        start, stop, _ = rows.indices(len(space))
        sketches, buffers = allocate_sketches(self, stop - start)
        _split_rows(self, space.kernel_rows, start, sketches, buffers)
        if len(self.stage_axes):
            np.matmul(buffers.directions, self.stage_axes.T, out=buffers.projections)
        quantize_rows(
            buffers.projections, buffers.lengths, self.slack, sketches.codes, sketches.terms
        )
        return sketches


@register_jitable
def allocate_sketches(sketcher: PcaSketcher, count: int) -> tuple[Sketches, Buffers]:
    """Return uninitialised sketches of `count` rows, and the buffers to compute them in."""
    stage_count, stage_width = sketcher.stage_count, sketcher.stage_width
    width = sketcher.head_axes.shape[1]
    sketches = Sketches(
        np.empty((count, MAX_BOX_WIDTH), np.float32),
        np.empty((count, sketcher.head_width + 1), np.float32),
        np.empty((count, stage_count, stage_width), np.int8),
        np.empty((count, stage_count, TERM_COUNT), np.float32),
        np.empty((count, sketcher.screen_width), np.float32),
        np.empty(count),
    )
    projections = np.empty((count, stage_count * stage_width), np.float32)
    directions = np.empty((count, width), np.float32) if len(sketcher.stage_axes) else projections
    return sketches, Buffers(np.empty(width), np.empty(count), directions, projections)


@nonallocating_kernel
def _split_rows(
    sketcher: PcaSketcher, rows: KernelRows, start: int, sketches: Sketches, buffers: Buffers
) -> None:
    for index in range(len(buffers.lengths)):
        split_point(sketcher, rows, rows.get_point(start + index), sketches, buffers, index)


@inline_kernel
def split_point(
    sketcher: PcaSketcher,
    rows: KernelRows,
    point: Point,
    sketches: Sketches,
    buffers: Buffers,
    index: int,
) -> None:
    """Write the head, length and direction of `point` to row `index`."""
    center, scale = sketcher.frame
    values, limit = buffers.values, MAX_COORDINATE / scale
    for axis in range(len(values)):
        offset = rows.get_coordinate(point, axis) - center[axis]
        values[axis] = select_min(select_max(offset, -limit), limit) * scale
    buffers.lengths[index] = _split_vector(
        sketcher, values, sketches, index, buffers.directions[index]
    )


@fast_kernel
def _split_vector(
    sketcher: PcaSketcher, values: np.ndarray, sketches: Sketches, index: int, direction: np.ndarray
) -> float:
    """Write (h, R) to row `index` and u to `direction`, and return R. Overwrites `values`."""
    width, square = len(values), 0.0
    for column in range(width):
        square += values[column] * values[column]
    length = sketches.magnitudes[index] = math.sqrt(square)
    if sketcher.head_width == 0:
        _fill_direction(values, length, direction)
    # Subtracting each projection gives R all its digits; |x|² − |h|² would lose half of them.
    for first in range(0, len(sketcher.head_axes), AXIS_GROUP):
        axes = sketcher.head_axes[first:]
        a = b = c = 0.0
        for column in range(width):
            a += values[column] * axes[0, column]
            b += values[column] * axes[1, column]
            c += values[column] * axes[2, column]
        square = 0.0
        for column in range(width):
            value = values[column] - a * axes[0, column] - b * axes[1, column] - c * axes[2, column]
            values[column] = value
            square += value * value
        # The residual's length follows the coordinates, until the next three overwrite it.
        for sketch in (sketches.coarse[index, first:], sketches.screen[index, first:]):
            if len(sketch) > AXIS_GROUP:
                sketch[0], sketch[1], sketch[2], sketch[3] = a, b, c, math.sqrt(square)
        if first + AXIS_GROUP == sketcher.head_width:
            length = math.sqrt(square)
            _fill_direction(values, length, direction)
    for axis in range(sketcher.head_width):
        sketches.heads[index, axis] = sketches.coarse[index, axis]
    length = length if length > MIN_RESIDUAL_LENGTH else 0.0
    sketches.heads[index, sketcher.head_width] = length
    return length


@inline_kernel
def _fill_direction(values: np.ndarray, length: float, direction: np.ndarray) -> None:
    inverse = 1 / length if length > MIN_RESIDUAL_LENGTH else 0.0
    for column in range(len(values)):
        direction[column] = values[column] * inverse
    for column in range(len(values), len(direction)):
        direction[column] = 0


def fit_pca_sketcher(space: VectorSpace, seed: int) -> PcaSketcher:
    """Return the sketcher with the lowest estimated cost on a sample of `space`."""
    points = sample_coordinates(space, seed)
    frame = fit_frame(points)
    points = frame.normalize_points(points)
    lengths, width = np.sqrt(np.vecdot(points, points)), points.shape[1]
    radius = 3 * np.sort(lengths)[len(lengths) * 98 // 100] or 1.0
    points *= (radius / np.maximum(lengths, radius))[:, None]  # Outliers get no extra weight.
    refinement_cost = REFINEMENT_COST + REFINEMENT_COST_PER_BYTE * space.values[0].nbytes
    is_covered = width <= HEAD_WIDTH + STAGE_LIMITS[-1] * MAX_STAGE_WIDTH
    for stage_limit in STAGE_LIMITS[-1:] if is_covered else STAGE_LIMITS:
        axes = _fit_axes(points, HEAD_WIDTH + stage_limit * MAX_STAGE_WIDTH)
        projected = points @ axes
        head_width = _choose_head_width(points, projected)
        axis_counts = np.arange(1, stage_limit + 1) * MAX_STAGE_WIDTH + head_width
        axis_counts = np.unique(np.minimum(axis_counts, axes.shape[1]))
        # Each stage also costs a projection of the query, in float32.
        stage_cost = LATER_STAGE_COST + 4 * MAX_STAGE_WIDTH * width / len(space)
        trial = _Trial(points, projected)
        costs = refinement_cost * np.array(
            [trial.estimate_false_positives(int(n)) for n in axis_counts]
        )
        costs += stage_cost * np.arange(len(costs))
        if (
            costs.argmin() < stage_limit - 1
            or costs.min() < 2 * stage_limit * stage_cost + 4 * MAX_STAGE_WIDTH
        ):
            break
    stage_axes = axes[:, head_width : axis_counts[costs.argmin()]].T
    # Unrotated stages need no projection, but every pair reaches nearly all of them.
    is_rotated = costs.min() < width
    code_count = len(stage_axes) if is_rotated else width
    stage_count = -(-code_count // MAX_STAGE_WIDTH)
    stage_width = 2 * -(-code_count // (2 * stage_count))
    padded_axes = np.zeros((stage_count * stage_width * int(is_rotated), width), np.float32)
    padded_axes[:code_count] = stage_axes[: len(padded_axes)]
    slack = compute_slack(width if is_rotated else 0, code_count, stage_count)
    screen_axis_count = min(MAX_SCREEN_AXES, axes.shape[1] // AXIS_GROUP * AXIS_GROUP)
    is_large = len(space) >= MIN_SCREEN_ROWS_PER_COLUMN[head_width] * width
    has_screen = is_large and _is_screen_useful(trial, screen_axis_count)
    screen_width = screen_axis_count + 1 if has_screen else 0
    head_axes = np.ascontiguousarray(axes[:, : max(screen_width - 1, HEAD_WIDTH)].T)
    return PcaSketcher(
        frame, head_axes, head_width, screen_width, padded_axes, stage_count, stage_width, slack
    )


def _fit_axes(points: np.ndarray, axis_count: int) -> np.ndarray:
    """Return orthonormal columns. Approximate axes cost speed, never exactness."""
    axis_count = min(axis_count, len(points))
    if points.shape[1] <= axis_count:
        return refine_principal_axes(points, np.eye(points.shape[1]), 0)
    return compute_principal_axes(points, axis_count, 2, seed=0)


def _choose_head_width(points: np.ndarray, projected: np.ndarray) -> int:
    variances, total = np.square(projected[:, :HEAD_WIDTH]).sum(axis=0), np.vdot(points, points)
    is_dominant = (
        variances.sum() >= MIN_HEAD_VARIANCE * total
        or variances[0] >= MIN_FIRST_AXIS_VARIANCE * total
    )
    return HEAD_WIDTH if is_dominant else 0


class _Trial:
    """Searches for the nearest neighbour within a sample, with the first rows as queries."""

    def __init__(self, points: np.ndarray, projected: np.ndarray) -> None:
        self.projected, self.squares = projected, np.vecdot(points, points)
        count = self.query_count = min(TRIAL_QUERY_COUNT, len(points) // 2)
        distances = compute_squared_distances(points[:count], points[count:])
        distances[distances <= 1e-12 * self.squares[:count, None]] = np.inf  # Ignore duplicates.
        self.thresholds = distances.min(axis=1, keepdims=True)
        self.is_far = (self.thresholds < distances) & (distances < np.inf)

    def estimate_false_positives(self, axis_count: int) -> float:
        """Return the fraction of pairs that are refined in vain with this many axes."""
        heads, count = self.projected[:, :axis_count], self.query_count
        remainders = np.sqrt(np.maximum(self.squares - np.vecdot(heads, heads), 0))
        bounds = compute_squared_distances(heads[:count], heads[count:])
        bounds += np.square(remainders[:count, None] - remainders[count:])
        return float(np.mean(self.is_far & (bounds <= self.thresholds)))


def _is_screen_useful(trial: _Trial, axis_count: int) -> bool:
    radius = np.quantile(np.linalg.norm(trial.projected[:, :axis_count], axis=1), 0.99)
    error = math.sqrt(axis_count) / LATTICE_RADIUS * radius
    is_precise = error <= MAX_SCREEN_ERROR * math.sqrt(
        np.sort(trial.thresholds, None)[trial.query_count // 2]
    )
    return (
        bool(is_precise)
        and trial.estimate_false_positives(axis_count) <= MAX_SCREEN_FALSE_POSITIVES
    )
