"""Each SIMD intrinsic, compared with NumPy."""

import numba
import numpy as np
import pytest

from nearkin.runtime import simd

LANES, BYTE_LANES = 32, 64


@numba.njit
def apply_float_operations(a, b, results):
    x, y = simd.load_vector(a, 1, LANES), simd.load_vector(b, 0, LANES)
    vectors = x + y, x - y, x * y, x * 2, abs(x), simd.select_max(x, y), simd.select_min(x, 0)
    for row in range(len(vectors)):
        simd.store_vector(results, row * LANES, vectors[row])
    return simd.mask_less_equal(x, b[3]), simd.extract_lane(simd.to_float64(x), 5)


@numba.njit
def apply_integer_operations(a, b, results):
    x, y = simd.load_vector(a, 0, LANES), simd.load_vector(b, 0, LANES)
    lanes = simd.enumerate_lanes(LANES)
    vectors = x + y, x & y, x | y, x ^ y, x << 3, x >> 3, simd.count_lane_bits(x), lanes
    for row in range(len(vectors)):
        simd.store_vector(results, row * LANES, vectors[row])
    return simd.mask_equal(x, a[4]), simd.mask_less_equal(x, 0), simd.reduce_unsigned_min(x)


@numba.njit
def apply_byte_products(values, pair, results):
    products = simd.multiply_add_bytes(simd.load_vector(values, 0, BYTE_LANES), pair)
    simd.store_vector(results, 0, simd.multiply_add(simd.to_float32(products), 2, 1))


@numba.njit
def load_through_stack(values, start, stop):
    stack = simd.allocate_stack_array(8, np.float32)
    simd.store_vector(stack, 0, simd.load_masked(values, start, stop, 8, np.float32(-1)))
    return [value for value in stack], simd.view_as_int32(stack[0])  # noqa: C416


@numba.njit
def count_word_bits(word):
    return simd.count_bits(word), simd.count_trailing_zeros(word)


def to_mask(flags):
    return sum(int(flag) << lane for lane, flag in enumerate(flags))


def test_float_operations_match_numpy():
    a, y = np.split(np.random.default_rng(0).normal(size=2 * LANES + 1).astype("f4"), [LANES + 1])
    a[8], results = y[3], np.empty((7, LANES), np.float32)
    mask, lane = apply_float_operations(a, y, results)
    x = a[1:]
    expected = [x + y, x - y, x * y, x * 2, abs(x), np.maximum(x, y), np.minimum(x, 0)]
    assert np.array_equal(results, expected)
    assert (mask, lane) == (to_mask(x <= y[3]), x[5])


def test_integer_operations_match_numpy():
    x, y = np.random.default_rng(0).integers(-(2**31), 2**31, (2, LANES), np.int32)
    x[31], results = x[4], np.empty((8, LANES), np.int32)
    masks = apply_integer_operations(x, y, results)
    unsigned = x.view(np.uint32)
    expected = [x + y, x & y, x | y, x ^ y, x << 3, unsigned >> 3, np.bitwise_count(unsigned)]
    assert np.array_equal(results, [*expected, np.arange(LANES)])
    assert masks == (to_mask(x == x[4]), to_mask(x <= 0), unsigned.min())


@pytest.mark.parametrize("pair", [(3, -5), (127, 127), (-128, -128)])
@pytest.mark.parametrize("dtype", [np.int16, np.int32])
def test_byte_products_saturate_at_int16(pair, dtype):
    values, results = (
        np.random.default_rng(2).integers(256, size=64, dtype="u1"),
        np.empty(32, "f4"),
    )
    apply_byte_products(values, np.int8(pair * 2).view(dtype)[0], results)
    expected = (values.reshape(-1, 2).astype(int) @ pair).clip(-(2**15), 2**15 - 1)
    assert results.tolist() == (2 * expected + 1).tolist()


@pytest.mark.parametrize(("start", "stop"), [(0, 12), (2, 5), (11, 12), (4, 4)])
def test_masked_load_fills_lanes_past_stop(start, stop):
    values = np.arange(12, dtype=np.float32)
    lanes, first_bits = load_through_stack(values, start, stop)
    assert lanes == [*values[start:stop], *[-1] * 8][:8]
    assert first_bits == np.float32(lanes[0]).view(np.int32)


@pytest.mark.parametrize(("word", "expected"), [(1, (1, 0)), (-1, (64, 0)), (-(2**63), (1, 63))])
def test_word_bit_counts(word, expected):
    assert count_word_bits(word) == expected
