"""The median splits and the boxes above them."""

import numpy as np
import pytest
from vector_data import GENERATORS

from nearkin.search.filters.box_tree import build_box_tree, find_home_blocks, validate_tree
from nearkin.search.filters.median_split import BLOCK_SIZE, ROWS_PER_MISPLACED_ROW, split_sketches
from nearkin.spaces.norms import L2


@pytest.mark.parametrize("generate", GENERATORS)
@pytest.mark.parametrize("row_count", [1, 32, 33, 1025, 5000])
def test_boxes_contain_their_rows(generate, row_count):
    sketches = generate(np.random.default_rng(0), row_count, 3).clip(-1e15, 1e15).astype(np.float32)
    tree, order, _ = build_box_tree(sketches, L2)
    validate_tree(tree, row_count, 3)
    assert sorted(order) == list(range(row_count))
    children = np.arange(row_count)
    for offset in tree.level_offsets[:-1]:
        children //= BLOCK_SIZE
        boxes = tree.boxes[offset + children // BLOCK_SIZE, :, :, children % BLOCK_SIZE]
        assert ((boxes[..., 0] <= sketches[order]) & (sketches[order] <= boxes[..., 1])).all()


@pytest.mark.parametrize("distribution", ["uniform", "standard_cauchy", "poisson"])
def test_first_split_is_near_median(distribution):
    keys = getattr(np.random.default_rng(0), distribution)(size=(8192, 1)).astype(np.float32)
    order, _, _ = split_sketches(keys)
    misplaced_count = np.count_nonzero(keys[order[:4096]] > np.sort(keys, axis=0)[4095])
    assert misplaced_count <= len(keys) // ROWS_PER_MISPLACED_ROW


def test_home_block_of_row_is_usually_its_own():
    sketches = np.random.default_rng(0).random((5000, 2), np.float32)
    tree, order, _ = build_box_tree(sketches, L2)
    assert (find_home_blocks(tree, sketches[order]) == np.arange(5000) // BLOCK_SIZE).mean() > 0.95
