"""What the filters on short vector sketches share: their frame, margin and float32 block kernel.

A sketch maps each item to a few coordinates, such that a norm of the difference of two sketches
never exceeds the true distance. Sketches are rounded, so each threshold is first widened by the
most that rounding can add to a bound.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import (
    broadcast_scalar,
    count_trailing_zeros,
    extract_lane,
    load_vector,
    mask_less_equal,
)
from nearkin.search.filters.base import Candidates
from nearkin.search.filters.box_tree import BoxTree, Visits, bound_function
from nearkin.search.filters.median_split import BLOCK_SIZE
from nearkin.spaces import Space
from nearkin.spaces.norms import L2, accumulate_norm

FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
FLOAT64_EPSILON = float(np.finfo(np.float64).eps)

# Coordinates are clipped at this many typical radii, which keeps their squares within float32.
MAX_COORDINATE = 1e15

# Columns between checks that a whole block is already beyond the threshold.
EARLY_EXIT_INTERVAL = 16

# The most rows, and values in all, that a sketch is fitted to.
MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES = 4096, 2**23


class Frame(NamedTuple):
    """A translation and scaling under which float32 loses no digits to an offset or a unit."""

    center: np.ndarray  # float64 (width,)
    scale: float

    def normalize_points(self, points: np.ndarray) -> np.ndarray:
        """Transform float64 `points` in place. Clipping increases no distance."""
        points -= self.center
        limit = MAX_COORDINATE / self.scale
        np.maximum(np.minimum(points, limit, out=points), -limit, out=points)
        points *= self.scale
        return points


def fit_frame(points: np.ndarray) -> Frame:
    """Return the frame that centres `points` and scales them to about 1, ignoring outliers."""
    sample = points[:: max(len(points) // 255, 1)]
    median = np.sort(sample, axis=0)[len(sample) // 2]
    radii = np.abs(sample - median).max(axis=1)
    typical = np.sort(radii[radii > 0])[np.count_nonzero(radii) // 2] if radii.any() else 0.0
    center = median + (sample[radii <= 10 * typical] - median).mean(axis=0)
    return Frame(center, 1 / max(float(typical) or 1.0, 1e-290))


def sample_coordinates(space: Any, seed: int) -> np.ndarray:
    """Return the coordinates of a random sample of a `VectorSpace`, to fit a sketch to."""
    size = min(len(space), MAX_SAMPLE_ROWS, max(MAX_SAMPLE_VALUES // space.width, 64))
    rows = np.random.default_rng(seed).choice(len(space), size, replace=False)
    return space.take_rows(rows).compute_coordinates()


class Margin(NamedTuple):
    """The rounding errors between a distance and its lower bound."""

    #: How far a true distance can fall short of the norm between exact sketches.
    roundoff: float
    #: The frame's scale.
    scale: float
    #: The most that computing and storing a sketch moves it, as a fraction of its magnitude.
    relative_error: float
    #: Stored sketches r apart get a bound, before squaring, of at most `gain`·r + `bias`.
    gain: float
    bias: float
    is_squared: bool


def create_float32_margin(
    roundoff: float, frame: Frame, sketch_error: float, width: int, norm: int
) -> Margin:
    """Return the margin of a norm over `width` float32 differences."""
    # A difference, a square and each addition round once: width + 2 half-epsilons in all.
    gain = 1 + (width + 2) * FLOAT32_EPSILON
    return Margin(roundoff, frame.scale, sketch_error + FLOAT32_EPSILON, gain, 0.0, norm == L2)


@inline_kernel
def widen_threshold(margin: Margin, threshold: Any, magnitude: Any) -> Any:
    """Return the largest bound that an item within `threshold` of a query can be given.

    `threshold` is on the scale of the norm. `magnitude` is what the rounding of the query's sketch
    is relative to; that of such an item is at most the query's plus the threshold. The constant
    covers underflow in float32.
    """
    length = (threshold + margin.roundoff) * margin.scale
    length += 2 * margin.relative_error * (magnitude + length) + 1e-18
    bound = length * margin.gain + margin.bias
    return bound * bound if margin.is_squared else bound


def widen_thresholds(
    margin: Margin, queries: Space, magnitudes: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """Apply `widen_threshold` to the distance threshold of each query."""
    with np.errstate(over="ignore"):
        return widen_threshold(margin, queries.to_metric_scale(thresholds), magnitudes)


def compute_batch_size(blocks: np.ndarray) -> int:
    """Return how many query sketches stay in the L2 cache while `blocks` stream past."""
    return min(2**19 // (blocks.shape[1] * blocks.itemsize), 8192)


def bound_blocks(
    tree: BoxTree, blocks: np.ndarray, sketches: np.ndarray, visits: Visits, thresholds: np.ndarray
) -> Candidates:
    """Return the rows of the visited float32 blocks whose bound is within the threshold."""
    candidates = Candidates.allocate_buffer(len(visits.queries) * BLOCK_SIZE)
    count = _bound_blocks(
        blocks, tree.row_count, tree.norm, sketches, visits, thresholds, candidates
    )
    return candidates.take_first(count)


@bound_function
def bound_block(blocks: np.ndarray, block: int, sketch: Any, norm: int, threshold: Any) -> Any:
    """Return the bound from `sketch` to each row of a block, or any bounds above `threshold`."""
    width = blocks.shape[1]
    bounds = broadcast_scalar(np.float32(0), BLOCK_SIZE)
    start = 0
    while True:
        stop = min(start + EARLY_EXIT_INTERVAL, width)
        for column in range(start, stop):
            values = load_vector(blocks, (block * width + column) * BLOCK_SIZE, BLOCK_SIZE)
            bounds = accumulate_norm(bounds, values - sketch[np.uint64(column)], norm)
        if stop == width or not mask_less_equal(bounds, threshold):
            return bounds
        start = stop


@inline_kernel
def append_candidates(
    candidates: Candidates, count: int, query: int, rows: Any, bounds: Any, threshold: Any
) -> int:
    """Append the rows of one block whose bound is within `threshold`; return the new count.

    `rows` is the block's first row and the segment's row count.
    """
    first_row, row_count = rows
    mask = mask_less_equal(bounds, threshold)
    if mask:
        mask &= (1 << min(row_count - first_row, BLOCK_SIZE)) - 1
    while mask:
        lane, slot = count_trailing_zeros(mask), np.uint64(count)
        candidates.queries[slot], candidates.rows[slot] = query, first_row + lane
        candidates.lower_bounds[slot] = extract_lane(bounds, lane)
        count += 1
        mask &= mask - 1
    return count


@nonallocating_kernel
def _bound_blocks(
    blocks: np.ndarray,
    row_count: int,
    norm: int,
    sketches: np.ndarray,
    visits: Visits,
    thresholds: np.ndarray,
    candidates: Candidates,
) -> int:
    count = 0
    for visit in range(len(visits.queries)):
        query, block = visits.queries[visit], visits.nodes[visit]
        bounds = bound_block(blocks, block, sketches[query], norm, thresholds[query])
        rows = block * BLOCK_SIZE, row_count
        count = append_candidates(candidates, count, query, rows, bounds, thresholds[query])
    return count
