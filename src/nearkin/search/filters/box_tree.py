"""A tree of bounding boxes over blocks of 32 sketches.

Median splits order the sketches as the leaves of a complete binary tree, so blocks whose numbers
share their high bits are close. Boxes are stored for every fifth level only, so that one SIMD
operation tests the 32 children of a node.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import (
    allocate_stack_array,
    broadcast_scalar,
    count_bits,
    count_trailing_zeros,
    load_vector,
    mask_less_equal,
    select_max,
)
from nearkin.search.filters.base import MAX_CANDIDATES, SearchParameters, check_array
from nearkin.search.filters.median_split import BLOCK_BITS, BLOCK_SIZE, split_sketches
from nearkin.spaces.norms import accumulate_norm
from nearkin.spaces.validation import split_rows

# Boxes in more dimensions than this exclude little more, and cost more to test.
MAX_BOX_WIDTH = 16

# Each shell covers 2^SHELL_GROWTH times the blocks of the last. Slower growth refines fewer rows,
# and traverses the tree more often.
SHELL_GROWTH = 3

# For fewer queries than this, a further traversal costs more than the refinement that it saves.
MIN_QUERIES_FOR_SHELLS = 4

_MAX_VISITS = MAX_CANDIDATES // BLOCK_SIZE

#: Like `inline_kernel`, with fused multiply-adds. They round less, so every margin covers them.
bound_function = register_jitable(_nrt=False, forceinline=True, fastmath={"contract", "nsz"})


class BoxTree(NamedTuple):
    #: float32 (node_count, width, 2, 32): the lower and upper corners of each node's children.
    #: A node with fewer children repeats its last.
    boxes: np.ndarray
    #: int64 (level_count + 1,): the first node of each level. Level 0 has blocks as children.
    level_offsets: np.ndarray
    #: int32 and float32 (block_count,): the split whose upper side starts at each block.
    split_axes: np.ndarray
    split_values: np.ndarray
    row_count: int
    norm: int

    @property
    def width(self) -> int:
        return self.boxes.shape[1]

    @property
    def height(self) -> int:
        """The height of the binary tree over the blocks."""
        return (len(self.split_axes) - 1).bit_length()


class Visits(NamedTuple):
    """int32 pairs of a query and a node or block that it must search, grouped by node."""

    queries: np.ndarray
    nodes: np.ndarray


class Shell(NamedTuple):
    """The 2^outer blocks around a query's home block, less the inner 2^inner (−1 for none)."""

    outer: int
    inner: int = -1


class TreeQueries(NamedTuple):
    sketches: np.ndarray  # float32 (query_count, width)
    home_blocks: np.ndarray  # int32 (query_count,)
    first_rows: np.ndarray  # See `SearchParameters`.


def to_block_layout(rows: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """Return `rows[order]` as (block, column, lane). The last block repeats the last row."""
    order = np.arange(len(rows)) if order is None else order
    order = np.append(order, order[-1:].repeat(-len(order) % BLOCK_SIZE)).reshape(-1, BLOCK_SIZE)
    blocks = np.empty((len(order), rows.shape[1], BLOCK_SIZE), rows.dtype)
    for chunk in split_rows(len(order), rows.shape[1] * BLOCK_SIZE):
        blocks[chunk] = rows.take(order[chunk], axis=0).transpose(0, 2, 1)
    return blocks


def build_box_tree(sketches: np.ndarray, norm: int) -> tuple[BoxTree, np.ndarray, np.ndarray]:
    """Return the tree of float32 `sketches`, their int32 order, and them in block layout."""
    order, split_axes, split_values = split_sketches(sketches)
    lower = upper = blocks = to_block_layout(sketches, order)
    levels: list[np.ndarray] = []
    while not levels or len(lower) > 1:
        lower, upper = to_block_layout(lower.min(axis=2)), to_block_layout(upper.max(axis=2))
        levels.append(np.stack([lower, upper], axis=2))
    offsets = _compute_level_offsets(len(blocks))
    tree = BoxTree(np.concatenate(levels), offsets, split_axes, split_values, len(order), norm)
    return tree, order, blocks


def _compute_level_offsets(block_count: int) -> np.ndarray:
    node_counts = [-(-block_count // BLOCK_SIZE)]
    while node_counts[-1] > 1:
        node_counts.append(-(-node_counts[-1] // BLOCK_SIZE))
    return np.cumsum([0, *node_counts], dtype=np.int64)


def validate_tree(tree: BoxTree, row_count: int, width: int) -> None:
    """Raise `ValueError` unless `tree` has the layout of one over `row_count` sketches."""
    block_count = -(-row_count // BLOCK_SIZE)
    offsets = _compute_level_offsets(block_count)
    check_array(tree.level_offsets, np.int64, offsets.shape)
    if tree.row_count != row_count or not np.array_equal(tree.level_offsets, offsets):
        raise ValueError(f"the stored box tree is not one of {row_count} rows")
    if not 0 < width <= MAX_BOX_WIDTH:
        raise ValueError(f"the stored box tree has {width} dimensions")
    check_array(tree.boxes, np.float32, (offsets[-1], width, 2, BLOCK_SIZE))
    check_array(tree.split_axes, np.int32, (block_count,), range(width))
    check_array(tree.split_values, np.float32, (block_count,))


def find_home_blocks(tree: BoxTree, sketches: np.ndarray) -> np.ndarray:
    """Return the block that the splits would have assigned to each sketch."""
    home_blocks = np.zeros(len(sketches), np.int32)
    _descend_splits(tree, tree.height, sketches, home_blocks)
    return home_blocks


@nonallocating_kernel
def _descend_splits(
    tree: BoxTree, height: int, sketches: np.ndarray, home_blocks: np.ndarray
) -> None:
    for level in range(height - 1, -1, -1):
        for query in range(len(home_blocks)):
            split = np.uint64(home_blocks[query] + (1 << level))
            if split < np.uint64(len(tree.split_axes)):
                value = sketches[query, np.uint64(tree.split_axes[split])]
                home_blocks[query] += (value >= tree.split_values[split]) << level


def iter_block_visits(
    tree: BoxTree,
    sketches: np.ndarray,
    parameters: SearchParameters,
    get_thresholds: Callable[[], np.ndarray],
) -> Iterator[Visits]:
    """Yield the blocks that each query must search, in growing shells around its home block.

    `get_thresholds` returns the current thresholds on the scale of the boxes.
    """
    queries = TreeQueries(sketches, find_home_blocks(tree, sketches), parameters.first_rows)
    for shell in _iter_shells(tree, len(sketches), parameters.k):
        yield from iter_shell_visits(tree, queries, shell, get_thresholds())


def _iter_shells(tree: BoxTree, query_count: int, k: int | None) -> Iterator[Shell]:
    inner = -1
    if k is not None:
        first, growth = ((2 * k - 1) // BLOCK_SIZE).bit_length(), SHELL_GROWTH
        if tree.width == MAX_BOX_WIDTH:  # In many dimensions one block gives a loose threshold.
            first += 2
        if query_count < MIN_QUERIES_FOR_SHELLS:
            first, growth = first + SHELL_GROWTH, 3 * SHELL_GROWTH
        for outer in range(first, tree.height - 1, growth):
            yield Shell(outer, inner)
            inner = outer
    yield Shell(tree.height, inner)


def iter_shell_visits(
    tree: BoxTree, queries: TreeQueries, shell: Shell, thresholds: np.ndarray
) -> Iterator[Visits]:
    """Yield the blocks of `shell` whose box is within each query's threshold."""
    query_count = len(queries.sketches)
    root_visits = Visits(np.arange(query_count, dtype=np.int32), np.zeros(query_count, np.int32))
    stack = [(len(tree.level_offsets) - 2, root_visits)]
    while stack:
        level, visits = stack.pop()
        if len(visits.queries) > _MAX_VISITS:
            stack.append((level, Visits(*(column[_MAX_VISITS:] for column in visits))))
            visits = Visits(*(column[:_MAX_VISITS] for column in visits))
        if level < 0:
            yield visits
            continue
        masks = np.empty(len(visits.queries), np.int64)
        if count := _mask_children(tree, level, visits, queries, shell, thresholds, masks):
            children = Visits(np.empty(count + 1, np.int32), np.empty(count + 1, np.int32))
            _expand_masks(visits, masks, children)
            stack.append((level - 1, Visits(children.queries[:count], children.nodes[:count])))


@inline_kernel
def mask_children_from(start: int) -> int:
    """Return the bit mask of a node's children from `start` on."""
    return (1 << BLOCK_SIZE) - (1 << min(max(start, 0), BLOCK_SIZE))


@bound_function
def bound_children(tree: BoxTree, level: int, node: int, lower: Any, upper: Any) -> Any:
    """Return the distance from the box (`lower`, `upper`) to the box of each child of a node.

    For a point, both corners are the point. An L2 distance is squared.
    """
    width = tree.boxes.shape[1]
    start = (tree.level_offsets[np.uint64(level)] + node) * width * 2 * BLOCK_SIZE
    bounds = broadcast_scalar(np.float32(0), BLOCK_SIZE)
    for axis in range(width):
        offset = start + axis * 2 * BLOCK_SIZE
        below = load_vector(tree.boxes, offset, BLOCK_SIZE) - upper[axis]
        above = broadcast_scalar(lower[axis], BLOCK_SIZE) - load_vector(
            tree.boxes, offset + BLOCK_SIZE, BLOCK_SIZE
        )
        bounds = accumulate_norm(bounds, select_max(select_max(below, above), 0), tree.norm)
    return bounds


@nonallocating_kernel
def _mask_children(
    tree: BoxTree,
    level: int,
    visits: Visits,
    queries: TreeQueries,
    shell: Shell,
    thresholds: np.ndarray,
    masks: np.ndarray,
) -> int:
    """Mark each visit's children that are in the shell and within the threshold; count them."""
    shift, (outer, inner) = level * BLOCK_BITS, shell  # A child covers 2^shift blocks.
    visit_count = 0
    for visit in range(len(masks)):
        query, node = visits.queries[visit], visits.nodes[visit]
        home, first_child = queries.home_blocks[query], node * BLOCK_SIZE
        first_block = home >> outer << outer
        last_block = min(first_block + (1 << outer), len(tree.split_axes)) - 1
        mask = mask_children_from((first_block >> shift) - first_child)
        mask &= ~mask_children_from((last_block >> shift) + 1 - first_child)
        if len(queries.first_rows):
            start = queries.first_rows[query] >> BLOCK_BITS + shift
            mask &= mask_children_from(start - first_child)
        if inner >= shift:
            start = (home >> inner << inner >> shift) - first_child
            mask &= ~mask_children_from(start) | mask_children_from(start + (1 << inner - shift))
        if mask and thresholds[query] < np.inf:
            sketch = queries.sketches[query]
            bounds = bound_children(tree, level, node, sketch, sketch)
            mask &= mask_less_equal(bounds, thresholds[query])
        masks[visit] = mask
        visit_count += count_bits(mask)
    return visit_count


@nonallocating_kernel
def _expand_masks(visits: Visits, masks: np.ndarray, child_visits: Visits) -> None:
    """List the masked children grouped by child, so that each is read from memory only once.

    `child_visits` needs one entry more than the masks have bits.
    """
    (queries, nodes), (child_queries, children) = visits, child_visits
    cursors = allocate_stack_array(BLOCK_SIZE, np.int64)
    start = count = 0
    is_dense = len(children) > 4 * len(queries)  # Then testing every bit is faster than sorting.
    while is_dense and start < len(queries):
        stop = start
        while stop < len(queries) and nodes[stop] == nodes[start]:
            stop += 1
        for child in range(BLOCK_SIZE):
            first = count
            for visit in range(np.uint64(start), np.uint64(stop)):
                child_queries[np.uint64(count)] = queries[visit]
                count += masks[visit] >> child & 1
            for index in range(np.uint64(first), np.uint64(count)):
                children[index] = nodes[start] * BLOCK_SIZE + child
        start = stop
    while start < len(queries):  # A counting sort of the visits to each node.
        for child in range(BLOCK_SIZE):
            cursors[child] = 0
        stop, union_mask = start, 0
        while stop < len(queries) and nodes[stop] == nodes[start]:
            mask = masks[stop]
            union_mask |= mask
            while mask:
                cursors[count_trailing_zeros(mask)] += 1
                mask &= mask - 1
            stop += 1
        while union_mask:
            child = count_trailing_zeros(union_mask)
            cursors[child], count = count, count + cursors[child]
            union_mask &= union_mask - 1
        for visit in range(start, stop):
            mask = masks[visit]
            while mask:
                child = count_trailing_zeros(mask)
                child_queries[cursors[child]] = queries[visit]
                children[cursors[child]] = nodes[start] * BLOCK_SIZE + child
                cursors[child] += 1
                mask &= mask - 1
        start = stop
