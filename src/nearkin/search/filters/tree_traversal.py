"""Traverse a box tree inside a kernel, for one query, nearest child first.

The 32 bounds of a node become int32 keys: the bits of the float32 bound, with the child's number in
the lowest five. Keys are distinct and order like the bounds, so the next child is the least key
above the last one, which takes one SIMD subtraction and one reduction.

A kernel uses it in this form::

    stack = allocate_stack_array(STACK_SIZE, np.int32)
    level = len(tree.level_offsets)
    while True:
        block, level = find_next_block(tree, sketch, stack, level, to_key_limit(threshold))
        if block < 0:
            break
"""

from typing import Any

import numpy as np

from nearkin.runtime.jit import inline_kernel
from nearkin.runtime.simd import (
    enumerate_lanes,
    load_vector,
    reduce_unsigned_min,
    store_vector,
    view_as_int32,
)
from nearkin.search.filters.box_tree import BoxTree, bound_children
from nearkin.search.filters.median_split import BLOCK_BITS, BLOCK_SIZE

LANE_MASK = BLOCK_SIZE - 1

# A frame holds the keys of a node's children, the least key not yet visited, and the node.
_NEXT_KEY, _NODE, _FRAME_SIZE = BLOCK_SIZE, BLOCK_SIZE + 1, BLOCK_SIZE + 16

# Six levels of nodes cover more rows than an int32 can number.
STACK_SIZE = 6 * _FRAME_SIZE


@inline_kernel
def to_keys(bounds: Any) -> Any:
    """Return the keys of 32 non-negative float32 bounds."""
    return (view_as_int32(bounds) & ~LANE_MASK) | enumerate_lanes(BLOCK_SIZE)


@inline_kernel
def to_key_limit(threshold: float) -> Any:
    """Return the largest key that a bound of at most `threshold` can have."""
    return np.int64(view_as_int32(np.float32(threshold))) | LANE_MASK


@inline_kernel
def find_least_key(keys: Any, min_key: int) -> int:
    """Return the least of `keys` from `min_key` on; above every limit if there is none."""
    return reduce_unsigned_min(keys - min_key) + min_key  # Lower keys wrap round to 2³¹ or more.


@inline_kernel
def find_next_block(
    tree: BoxTree, sketch: np.ndarray, stack: np.ndarray, level: int, key_limit: int
) -> tuple[int, int]:
    """Return the next block whose box is within `key_limit`, or −1, and the new `level`."""
    level_count = len(tree.level_offsets) - 1
    is_entering, node = level > level_count, 0
    level = min(level, level_count - 1)
    while level < level_count:
        frame = level * _FRAME_SIZE
        if is_entering:
            keys = to_keys(bound_children(tree, level, node, sketch, sketch))
            store_vector(stack, frame, keys)
            stack[np.uint64(frame + _NODE)], min_key = node, 0
        else:
            keys = load_vector(stack, frame, BLOCK_SIZE)
            node, min_key = stack[np.uint64(frame + _NODE)], stack[np.uint64(frame + _NEXT_KEY)]
        key = find_least_key(keys, min_key)
        if key > key_limit:
            level, is_entering = level + 1, False
            continue
        stack[np.uint64(frame + _NEXT_KEY)] = key + 1
        node = node * BLOCK_SIZE + (key & LANE_MASK)
        is_entering = node << BLOCK_BITS * (level + 1) < tree.row_count  # Else it is padding.
        if is_entering and level == 0:
            return node, level
        level -= is_entering
    return -1, level
