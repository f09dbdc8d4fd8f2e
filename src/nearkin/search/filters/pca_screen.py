"""Drop most visits to blocks before their stages.

Up to 30 principal coordinates and the residual's length are rounded to one int8 lattice, on
which half a squared distance is exact in 16 bits. That test costs under half as much as a stage.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import nonallocating_kernel
from nearkin.runtime.simd import load_vector, mask_less_equal, multiply_add_bytes
from nearkin.search.filters.base import check_array
from nearkin.search.filters.box_tree import Visits, to_block_layout
from nearkin.search.filters.median_split import BLOCK_SIZE
from nearkin.search.filters.quantization import MAX_CODE, PAIR_BYTES, to_code_blocks, to_query_pairs
from nearkin.search.filters.sketch import Margin
from nearkin.spaces.validation import split_rows

MAX_SCREEN_AXES = 30

# Rounding adds under 3 to this length, and (2 · 180)² / 2 < 2¹⁶.
LATTICE_RADIUS = 177

# Subtracted from every bound, so that a signed comparison covers the unsigned range.
_BIAS = 2**15 - 1


class Screen(NamedTuple):
    """The lattice points of the items. Without a screen, the arrays have no blocks."""

    #: uint8 (block_count, pair_count, 64): two codes of each row side by side.
    codes: np.ndarray
    #: int16 (block_count, 1, 32): half of each point's squared length.
    half_squares: np.ndarray
    #: The residual length at the lattice's origin, and the distance from it to the lattice's edge.
    center: float
    radius: float
    margin: Margin


class ScreenQueries(NamedTuple):
    pairs: np.ndarray  # int32 (n, pair_count): the negated codes
    offsets: np.ndarray  # int16 (n,): the terms of a bound that depend on the query alone


def build_screen(sketches: np.ndarray, order: np.ndarray, margin: Margin) -> Screen:
    """Return the screen of float32 `sketches`, whose errors `margin` covers."""
    if sketches.size == 0:
        codes = np.empty((0, 0, PAIR_BYTES), np.uint8)
        return Screen(codes, np.empty((0, 1, BLOCK_SIZE), np.int16), 0.0, 1.0, margin)
    sample = sketches[:: max(len(sketches) // 1024, 1)].astype(np.float64)
    center = float(np.median(sample[:, -1]))
    sample[:, -1] -= center
    radii = np.maximum(
        np.linalg.norm(sample, axis=1), abs(sample).max(axis=1) * LATTICE_RADIUS / MAX_CODE
    )
    radius = max(float(np.quantile(radii, 0.95)), 1e-9 * center, 1e-30)
    parts = (sketches[rows] for rows in split_rows(*sketches.shape))
    codes = np.concatenate([_round_to_lattice(part, center, radius) for part in parts])
    half_squares = to_block_layout(_compute_half_squares(codes).astype(np.int16)[:, None], order)
    # Rounding moves each coordinate of both points by at most ½.
    margin = margin._replace(gain=LATTICE_RADIUS / radius, bias=math.sqrt(sketches.shape[1]))
    return Screen(to_code_blocks(codes, order), half_squares, center, radius, margin)


def validate_screen(screen: Screen, block_count: int, width: int) -> None:
    block_count *= width > 0
    check_array(screen.codes, np.uint8, (block_count, (width + 1) // 2, PAIR_BYTES))
    check_array(screen.half_squares, np.int16, (block_count, 1, BLOCK_SIZE))


def prepare_queries(screen: Screen, sketches: np.ndarray) -> ScreenQueries:
    codes = _round_to_lattice(sketches, screen.center, screen.radius)
    offsets = _compute_half_squares(codes) + MAX_CODE * codes.sum(axis=1, dtype=np.int32) - _BIAS
    return ScreenQueries(to_query_pairs(-codes), offsets.astype(np.int16))


def _round_to_lattice(sketches: np.ndarray, center: float, radius: float) -> np.ndarray:
    """Return int8 codes. The projections onto a ball and a box increase no distance."""
    count, width = sketches.shape
    points = np.zeros((count, width + width % 2))
    points[:, :width] = sketches
    points[:, width - 1] -= center
    points *= (LATTICE_RADIUS / np.maximum(np.sqrt(np.vecdot(points, points)), radius))[:, None]
    return np.rint(points.clip(-MAX_CODE, MAX_CODE)).astype(np.int8)


def _compute_half_squares(codes: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", codes, codes, dtype=np.int32) // 2


def screen_visits(
    screen: Screen, queries: ScreenQueries, visits: Visits, thresholds: np.ndarray
) -> Visits:
    """Return the visits with a row within `thresholds`, which `screen.margin` has widened."""
    limits = (np.minimum(thresholds / 2, 2**16 - 2).astype(np.int32) - _BIAS).astype(np.int16)
    kept = Visits(*np.empty((2, len(visits.queries) + 1), np.int32))
    count = _screen_visits(screen, queries, visits, limits, kept)
    return Visits(kept.queries[:count], kept.nodes[:count])


@nonallocating_kernel
def _screen_visits(
    screen: Screen, queries: ScreenQueries, visits: Visits, limits: np.ndarray, kept: Visits
) -> int:
    pairs, count, visit, last = queries.pairs, np.uint64(0), 0, len(visits.queries) - 1
    while visit <= last:  # Four visits to one block share each load; the rest go alone.
        block = np.int64(visits.nodes[np.uint64(visit)])
        step = int(visit + 3 <= last and visits.nodes[np.uint64(visit + 3)] == block)
        a = np.uint64(visits.queries[np.uint64(visit)])
        b = np.uint64(visits.queries[np.uint64(visit + step)])
        c = np.uint64(visits.queries[np.uint64(visit + 2 * step)])
        d = np.uint64(visits.queries[np.uint64(visit + 3 * step)])
        with_a = with_b = with_c = with_d = load_vector(
            screen.half_squares, block * BLOCK_SIZE, BLOCK_SIZE
        )
        for pair in range(pairs.shape[1]):
            codes = load_vector(
                screen.codes, (block * pairs.shape[1] + pair) * PAIR_BYTES, PAIR_BYTES
            )
            with_a += multiply_add_bytes(codes, pairs[a, pair])
            with_b += multiply_add_bytes(codes, pairs[b, pair])
            with_c += multiply_add_bytes(codes, pairs[c, pair])
            with_d += multiply_add_bytes(codes, pairs[d, pair])
        for index in range(4):
            if index == 0 or step:
                kept.queries[count], kept.nodes[count] = a, block
                count += np.uint64(mask_less_equal(with_a + queries.offsets[a], limits[a]) != 0)
            a, b, c, with_a, with_b, with_c = b, c, d, with_b, with_c, with_d
        visit += 1 + 3 * step
    return np.int64(count)  # type: ignore[return-value]
