"""Every layout of the PCA filter gives valid bounds, and the oracle's results."""

import numpy as np
import oracle
import pytest
from filter_checks import check_lower_bounds
from vector_data import GENERATORS, generate_noise

import nearkin as nk
from nearkin.search.filters import pca_filter, pca_sketch
from nearkin.search.filters.pca_filter import PcaFilter
from nearkin.spaces import create_space


@pytest.fixture(params=[(0, True), (15, True), (0, False), (15, False)], ids=str)
def layout(request, monkeypatch):
    """Force a head width and a screen, which small data would not select."""
    head_width, has_screen = request.param
    monkeypatch.setattr(pca_sketch, "_choose_head_width", lambda *_: head_width)
    monkeypatch.setattr(pca_sketch, "_is_screen_useful", lambda *_: has_screen)
    monkeypatch.setattr(pca_sketch, "MIN_SCREEN_ROWS_PER_COLUMN", {head_width: 0})
    monkeypatch.setattr(pca_filter, "MAX_LOOPED_VALUES", 0)
    return request.param


def build_and_check(items, queries, rng):
    space = create_space(items, "euclidean")
    row_filter, order = PcaFilter.build_filter(space, seed=0, thread_count=1)
    row_filter.validate_state(space)
    ordered = space.take_rows(order.astype(np.int64))
    check_lower_bounds(row_filter, ordered, space.convert_items(queries), rng)
    return row_filter.state.sketcher


@pytest.mark.parametrize("generate", GENERATORS)
@pytest.mark.parametrize("width", [17, 23, 140])
def test_bound_never_exceeds_distance(layout, generate, width):
    rng = np.random.default_rng(width)
    rows = generate(rng, 200, width)
    sketcher = build_and_check(rows[6:], np.vstack([rows[:12], -rows[:3], 3 * rows[:3]]), rng)
    assert (sketcher.head_width, sketcher.screen_width > 0) == layout


def test_unrotated_stages_bound_sparse_spikes_and_noise(layout):
    rng = np.random.default_rng(0)
    rows = generate_noise(rng, 300, 901)
    rows[::7, 5] = 200  # One coordinate then limits its stage's scale.
    assert len(build_and_check(rows[6:], rows[:12], rng).stage_axes) == 0


def test_largest_products_do_not_overflow(layout):
    rng = np.random.default_rng(1)
    signs = rng.choice([-1.0, 1.0], (150, 640))
    rows = np.vstack([signs, -signs, np.ones((1, 640)), -np.ones((1, 640))])
    build_and_check(rows, rows[-20:], rng)


def test_search_matches_oracle(layout):
    rng = np.random.default_rng(2)
    rows = generate_noise(rng, 320, 80) / np.arange(1, 81) ** 0.5
    index = nk.Index(rows[8:], threads=1)
    oracle.check_queries(index, rows[:16], rows[8:], "euclidean", rng)
    oracle.check_joins(index, rows[8:], "euclidean", rng)


def test_long_queries_refine_few_unit_vectors():
    rng = np.random.default_rng(3)
    rows = generate_noise(rng, 4040, 96)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    index = nk.Index(rows[40:])
    index.nearest(1.5 * rows[:40], 5)
    assert index.stats.computed < 0.02 * 40 * len(index)
