"""Bound the inner product of two unit vectors from above, in stages of int8 coordinates.

A stage is up to 64 coordinates x, stored as x = s·(c + δ) with a scale s, integer codes c and
|δ_i| ≤ ½. With ρ the length of all that follows the stages seen so far, Cauchy–Schwarz gives

    q·x ≤ Σ over stages of s_q·s_x·(c_q·c_x + e_q) + ρ_q·ρ_x,   e_q = ½‖c_q‖₁ + 173·‖δ_q‖₂

Each stage tightens the bound, so most blocks of rows are excluded after the first one or two.
"""

import math
from typing import Any

import numpy as np

from nearkin.runtime.jit import fast_kernel, inline_kernel
from nearkin.runtime.simd import load_vector, multiply_add, to_float32
from nearkin.search.filters.box_tree import to_block_layout
from nearkin.search.filters.median_split import BLOCK_SIZE
from nearkin.search.filters.sketch import FLOAT32_EPSILON

MAX_STAGE_WIDTH = 64

# Rounding adds at most √64 / 2 = 4 to this length, so c_q·c_x + e_q ≤ 177² + 4 · 350 + 2 < 2¹⁵.
MAX_CODE_LENGTH = 173

# Item codes are stored unsigned, as c + 90. Two products, 2 · 180 · 90, do not saturate int16.
MAX_CODE = 90

# A smaller scale could give subnormal float32 values, which are slow.
MIN_SCALE = 1e-7

# The columns of a row's `terms`, of which items store the first two.
SCALE, REMAINDER, OFFSET = range(3)
TERM_COUNT, ITEM_TERM_COUNT = 3, 2

#: Bytes of a block for one pair of coordinates.
PAIR_BYTES = 2 * BLOCK_SIZE


def compute_slack(projected_width: int, code_count: int, stage_count: int) -> float:
    """Return the most that float32 rounding can subtract from the bound on q·x, or from ρ².

    `projected_width` is the length of the products that gave the coordinates; 0 without any.
    """
    # Each coordinate is off by half an epsilon for each of its terms, operands and its own cast.
    error = (projected_width + 3) * FLOAT32_EPSILON / 2 * math.sqrt(code_count)
    return 2 * error + error**2 + (MAX_STAGE_WIDTH + 8 * stage_count + 16) * FLOAT32_EPSILON


@fast_kernel
def quantize_rows(
    directions: np.ndarray, lengths: np.ndarray, slack: float, codes: np.ndarray, terms: np.ndarray
) -> None:
    """Fill int8 `codes` (n, stage_count, stage_width) and float32 `terms` (n, stage_count, 3).

    `directions` (n, stage_count · stage_width) are coordinates of unit vectors. The scales and
    remainders are multiplied by `lengths`.
    """
    row_count, stage_count, stage_width = codes.shape
    for row in range(row_count):
        remainder = 1.0 + slack
        for stage in range(stage_count):
            values, stage_codes = directions[row, stage * stage_width :], codes[row, stage]
            square, largest = np.float32(0), np.int32(0)
            for column in range(stage_width):
                square += values[column] * values[column]
                # An integer maximum vectorises, and a floating-point one does not.
                largest = max(largest, np.int32(abs(values[column]) * np.float32(2**24)))
            scale = max(math.sqrt(square) / MAX_CODE_LENGTH, (largest + 1) / 2**24 / MAX_CODE)
            inverse = np.float32(1 / max(scale, MIN_SCALE))
            total = absolute_total = squared_error = np.float32(0)
            for column in range(stage_width):
                code = np.rint(values[column] * inverse)
                stage_codes[column] = np.int32(code)
                total += code
                absolute_total += abs(code)
                difference = values[column] * inverse - code
                squared_error += difference * difference
            remainder -= float(square)
            terms[row, stage, SCALE] = lengths[row] / inverse
            terms[row, stage, REMAINDER] = lengths[row] * math.sqrt(max(remainder, 0.0))
            # The final 1 covers the rounding of this function's own arithmetic.
            error = absolute_total / 2 + MAX_CODE_LENGTH * math.sqrt(squared_error) + 1
            terms[row, stage, OFFSET] = math.ceil(error) - MAX_CODE * total


def to_code_blocks(codes: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return items' int8 `codes` (n, …, width) as uint8 (block_count, …, width / 2, 64).

    `codes` is overwritten.
    """
    unsigned = codes.reshape(len(codes), -1).view(np.uint8)
    unsigned += np.uint8(MAX_CODE)
    blocks = to_block_layout(unsigned.view(np.uint16), order).view(np.uint8)
    return blocks.reshape(len(blocks), *codes.shape[1:-1], -1, PAIR_BYTES)


def to_term_blocks(terms: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return items' `terms` as (block_count, stage_count, 2, 32)."""
    blocks = to_block_layout(terms[..., :ITEM_TERM_COUNT].reshape(len(terms), -1), order)
    return blocks.reshape(len(blocks), -1, ITEM_TERM_COUNT, BLOCK_SIZE)


def to_query_pairs(codes: np.ndarray) -> np.ndarray:
    """Return each two int8 codes twice in an int32, since a 32-bit broadcast is a plain load."""
    return codes.view(np.int16).repeat(2, axis=-1).view(np.int32)


# Below, `terms[row]` are one query's terms for a stage, and `item_terms` is in block layout.


@inline_kernel
def subtract_stage(
    totals: Any,
    products: Any,
    item_terms: np.ndarray,
    block_stage: int,
    terms: np.ndarray,
    row: int,
) -> Any:
    """Return `totals` − 2·s_q·s_x·(c_q·c_x + e_q)."""
    scales = load_vector(
        item_terms, (block_stage * ITEM_TERM_COUNT + SCALE) * BLOCK_SIZE, BLOCK_SIZE
    )
    # The offset adds e_q and cancels the 90 in the items' codes. Both sums wrap modulo 2¹⁶.
    scaled = to_float32(products + np.int32(terms[row, OFFSET])) * scales
    return multiply_add(scaled, np.float32(-2) * terms[row, SCALE], totals)


@inline_kernel
def subtract_remainder(
    totals: Any, item_terms: np.ndarray, block_stage: int, terms: np.ndarray, row: int
) -> Any:
    """Return `totals` − 2·ρ_q·ρ_x."""
    start = (block_stage * ITEM_TERM_COUNT + REMAINDER) * BLOCK_SIZE
    remainders = load_vector(item_terms, start, BLOCK_SIZE)
    return multiply_add(remainders, np.float32(-2) * terms[row, REMAINDER], totals)
