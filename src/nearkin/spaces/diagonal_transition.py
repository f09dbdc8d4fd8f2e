"""Compute a Levenshtein distance of at most 2 by diagonal transition (Ukkonen, 1985).

Diagonal d pairs character i of the query with character i + d of the item. For each number of
edits, the method finds the furthest i that is reachable on each diagonal. That takes at most five
vector comparisons for short strings, and needs no preparation of the query.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from nearkin.runtime.casts import int64
from nearkin.runtime.jit import inline_kernel
from nearkin.runtime.simd import (
    count_trailing_zeros,
    load_vector,
    mask_equal,
    select_max,
    select_min,
)
from nearkin.spaces.packed_strings import PackedStrings, locate_string, read_code_point

MAX_SMALL_DISTANCE = 2

# Characters compared at once.
_WINDOW = 16

_UNREACHABLE = -2


class StringPair(NamedTuple):
    """Two strings, each as its `text` and what `locate_string` returns."""

    query_text: np.ndarray
    query_start: int
    query_length: int
    query_stop: int
    item_text: np.ndarray
    item_start: int
    item_length: int
    item_stop: int


@inline_kernel
def locate_pair(queries: PackedStrings, query: Any, items: PackedStrings, row: Any) -> StringPair:
    start, length, stop = locate_string(queries, query)
    item_start, item_length, item_stop = locate_string(items, row)
    return StringPair(
        queries.text, start, length, stop, items.text, item_start, item_length, item_stop
    )


@inline_kernel
def compute_small_distance(pair: StringPair, threshold: Any) -> Any:
    """Return the distance if it is at most `threshold` (0, 1 or 2), or else a larger value."""
    length, target = pair.query_length, pair.item_length - pair.query_length
    prefix_length = extend_match(pair, 0, 0)
    furthest = _extend_after_edit(pair, prefix_length, target)
    distance = 2 - (furthest == length) - ((prefix_length == length) & (target == 0))
    if threshold < 2 or distance < 2:
        return distance
    if abs(target) > 2:
        return 3
    furthest = select_max(furthest, _extend_after_edit(pair, prefix_length, target + 1)) + 1
    furthest = select_max(furthest, _extend_after_edit(pair, prefix_length, target - 1))
    return 3 - (extend_match(pair, furthest, target) == length)


@inline_kernel
def _extend_after_edit(pair: StringPair, prefix_length: Any, diagonal: Any) -> Any:
    if abs(diagonal) > 1:
        return _UNREACHABLE
    return extend_match(pair, prefix_length + (diagonal <= 0), diagonal)


@inline_kernel
def extend_match(pair: StringPair, start: Any, diagonal: Any) -> Any:
    """Return the first query position from `start` at which `diagonal` mismatches or ends."""
    limit = select_min(pair.query_length, pair.item_length - diagonal)
    position = int64(start)
    while True:
        characters = load_vector(pair.query_text, pair.query_start + position, _WINDOW)
        others = load_vector(pair.item_text, pair.item_start + position + diagonal, _WINDOW)
        match_count = count_trailing_zeros(~mask_equal(characters, others))
        position = select_min(position + match_count, limit)
        if (match_count < _WINDOW) | (position == limit):
            break
    byte_count = pair.query_stop - pair.query_start + pair.item_stop - pair.item_start
    if byte_count > pair.query_length + pair.item_length:
        return _compare_high_planes(pair, int64(start), position, int64(diagonal))
    return position


@register_jitable(_nrt=False)
def _compare_high_planes(pair: StringPair, start: Any, stop: Any, diagonal: Any) -> Any:
    """Return the first position in [start, stop) whose code points differ, or `stop`."""
    for position in range(start, stop):
        index, item_index = pair.query_start + position, pair.item_start + position + diagonal
        code_point = read_code_point(pair.query_text, index, pair.query_length, pair.query_stop)
        other = read_code_point(pair.item_text, item_index, pair.item_length, pair.item_stop)
        if code_point != other:
            return position
    return stop
