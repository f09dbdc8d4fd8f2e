"""`ShardedIndex` gives the results and the errors of one `Index`."""

import os
from collections import Counter
from itertools import pairwise

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import oracle
import pandas as pd
import pytest
from scipy import sparse

import nearkin as nk
from nearkin.sharded import ShardedIndex, placement, scheduler

rng = np.random.default_rng(0)
# Few different values, so that ties and duplicates span the shards.
GRID = rng.integers(0, 7, (240, 3)).astype(float)
WORDS = ["".join(rng.choice(list("abñ"), rng.integers(6))) for _ in range(240)]
SETS = [set(rng.choice(row // 8 + 5, rng.integers(5)).tolist()) for row in range(240)]
BOUNDARIES = [0, 0, 1, 150, 150, 157, 240, 240]


def split_items(items, boundaries=BOUNDARIES):
    return [items[start:stop] for start, stop in pairwise(boundaries)]


def assert_equal(result, expected):
    assert type(result) is type(expected) and result.shape == expected.shape
    for actual_column, expected_column in zip(result, expected, strict=True):
        np.testing.assert_array_equal(actual_column, expected_column, strict=True)


def assert_matches_single_index(sharded, single, queries, radius):
    assert (len(sharded), sharded.metric) == (len(single), single.metric)
    assert_equal(sharded.nearest(queries, 9), single.nearest(queries, 9))
    assert_equal(sharded.nearest(k=3), single.nearest(k=3))
    assert_equal(sharded.within(queries, radius), single.within(queries, radius))
    assert_equal(*(index.nearest_within(queries, 2, radius) for index in (sharded, single)))
    assert_equal(sharded.pairs(radius), single.pairs(radius))
    assert sharded.groups(radius).tolist() == single.groups(radius).tolist()


@pytest.mark.parametrize(
    "items, metric, radius",
    [
        (GRID, "euclidean", 1),
        (sparse.csr_matrix(GRID), "manhattan", 1),
        (GRID > 3, "hamming", 0),
        (WORDS, "levenshtein", 1),
        (SETS, "jaccard", 0.4),
        (GRID.tolist(), lambda a, b: max(abs(a[0] - b[0]), abs(a[1] - b[1]) / 2), 0.5),
        (GRID, nk.mahalanobis(np.diag([1, 2, 3])), 1.2),
    ],
    ids=["vectors", "sparse", "bits", "strings", "sets", "function", "mahalanobis"],
)
def test_uneven_and_empty_partitions_match_single_index(client, items, metric, radius):
    sharded = ShardedIndex(split_items(items), metric, client=client)
    assert_matches_single_index(sharded, nk.Index(items, metric), items[::3], radius)


@pytest.mark.parametrize(
    ("items", "metric", "options", "radius"),
    [
        (GRID - 3, "inner_product", {}, -12),
        (GRID, "minkowski", {"p": 3}, 1.3),
        (np.packbits(GRID.repeat(5, axis=1) > 3, axis=1), "tanimoto", {"packed": True}, 0.4),
        (GRID.tolist(), oracle.compute_manhattan, {"pivots": "auto"}, 1),
        (GRID[:, 0].tolist(), lambda a, b: a - 2 * b + 9, {}, -2),
    ],
    ids=["inner product", "minkowski", "packed", "function with pivots", "asymmetric function"],
)
def test_metric_options_match_single_index(client, items, metric, options, radius):
    sharded = ShardedIndex(split_items(items[:90], [0, 20, 90]), metric, **options, client=client)
    single = nk.Index(items[:90], metric, **options)
    assert_matches_single_index(sharded, single, items[::20], radius)
    assert sharded.metric_parameters == single.metric_parameters


def test_distance_is_not_fitted_to_the_first_rows_alone(client):
    frame = pd.DataFrame({"x": np.arange(2400.0) ** 2, "kind": list("ab") * 1200})
    parts, single = [frame[:1200], frame[1200:]], nk.Index(frame, "features")
    with pytest.raises(nk.InputError, match="only the first 1,000 of 2,400"):
        ShardedIndex(parts, "features", client=client)
    sharded = ShardedIndex(parts, single.preprocessor, client=client)
    assert_equal(sharded.nearest(frame[::99], 3), single.nearest(frame[::99], 3))


def test_function_with_pivots_is_checked_on_each_shard(client):
    with pytest.raises(nk.MetricError, match=r"item 2 \(None\)"):
        ShardedIndex(
            [[1], [2, None]], lambda a, b: 0 if a is b else abs(a - b), pivots=1, client=client
        )
    with pytest.raises(nk.MetricError, match="triangle inequality"):
        ShardedIndex([[0], [1, 2, 3]], lambda a, b: (a - b) ** 2, pivots="auto", client=client)


def test_violation_in_a_search_makes_the_index_refuse_later_ones(client):
    rows = np.random.default_rng(0).normal(size=(100, 200))
    sharded = ShardedIndex([rows], lambda a, b: ((a - b) ** 2).sum(), pivots=3, client=client)
    with pytest.raises(nk.MetricError, match="triangle"):
        sharded.nearest(rows + 0.05, 1)
    with pytest.raises(nk.MetricError, match="refuses further searches"):
        sharded.within(rows[:1] + 100, 0)


def test_shards_match_the_oracle(client):
    sharded = ShardedIndex(split_items(GRID[:90], [0, 70, 70, 90]), client=client, pivots=2)
    oracle.check_queries(sharded, GRID[200:210] + 0.5, GRID[:90], "euclidean", rng)
    oracle.check_joins(sharded, GRID[:90], "euclidean", rng)


def test_among_restricts_self_search(client):
    sharded, single = ShardedIndex(split_items(GRID), client=client), nk.Index(GRID)
    for among in ([0, 151, 152, 239], np.arange(240) % 7 == 0, []):
        assert_equal(sharded.nearest(k=5, among=among), single.nearest(k=5, among=among))
    with pytest.raises(nk.UnknownIdError, match="id 240"):
        sharded.nearest(GRID, among=[240])
    with pytest.raises(nk.InputError, match="could be a mask"):
        sharded.nearest(GRID, among=np.arange(240) % 2)


def test_dask_collections_and_lazy_batches_keep_row_order(client):
    frame = pd.DataFrame(GRID, columns=list("xyz"))
    with client.as_current():
        for partitions, items, metric in [
            (da.from_array(GRID, chunks=((100, 0, 140), (1, 2))), GRID, "euclidean"),
            (dd.from_pandas(frame, 3).query("x < 9"), frame, "euclidean"),
            (dd.from_pandas(pd.Series(WORDS), 2), WORDS, "levenshtein"),
            (db.from_sequence(WORDS, npartitions=3).map(str), WORDS, "levenshtein"),
            (
                [dask.delayed(np.copy)(GRID[:9]), client.submit(np.copy, GRID[9:])],
                GRID,
                "euclidean",
            ),
        ]:
            result = ShardedIndex(partitions, metric).nearest(items[:20], 5)
            assert_equal(result, nk.Index(items, metric).nearest(items[:20], 5))


def test_all_frame_shards_use_the_same_columns(client):
    # In the first and last parts alone, "number" never repeats and would be taken for an id.
    frame = pd.DataFrame({"name": WORDS, "x": GRID[:, 0], "number": np.arange(240) % 100})
    parts = split_items(frame)
    parts[2] = parts[2][["number", "x", "name"]]
    sharded = ShardedIndex(parts, client=client)
    assert_matches_single_index(sharded, nk.Index(frame), frame[["number", "x"]][:20], 2)


def test_merge_tree_has_several_levels(client):
    sharded, single = (
        ShardedIndex(split_items(GRID, range(0, 241, 10)), client=client),
        nk.Index(GRID),
    )
    assert_equal(sharded.nearest(GRID[:9], 300), single.nearest(GRID[:9], 300))
    assert_equal(sharded.within(GRID[:9], np.arange(9)), single.within(GRID[:9], np.arange(9)))


def test_workers_are_balanced_and_release_partitions(client):
    first_worker = next(iter(client.nthreads()))
    parts = [client.submit(np.add, GRID, shift, workers=first_worker) for shift in range(6)]
    keys = {part.key for part in parts}
    assignment = placement.balance_partitions(client, dict.fromkeys(parts, len(GRID)))
    assert sorted(Counter(worker for (worker,) in assignment.values()).values()) == [3, 3]
    sharded = ShardedIndex(parts, client=client)
    del parts, assignment
    assert len(sharded.pairs(0).left)
    assert keys.isdisjoint(key for worker_keys in client.has_what().values() for key in worker_keys)


def test_empty_index_and_empty_queries_give_empty_results(client):
    for partitions in ([], [GRID[:0], GRID[:0]]):
        empty = ShardedIndex(partitions, client=client)
        assert_matches_single_index(empty, nk.Index(GRID[:0]), GRID[:2], 1)
    assert_matches_single_index(ShardedIndex([GRID], client=client), nk.Index(GRID), GRID[:0], 1)


def test_thresholds_from_one_shard_prune_the_others(client):
    parts = list(np.random.default_rng(1).random((8, 2000, 3)))
    queries, independent_count = parts[0][:20], 0
    for index in map(nk.Index, parts):
        index.nearest(queries, 50)
        independent_count += index.stats.computed
    sharded = ShardedIndex(parts, client=client)
    result = sharded.nearest(queries, 50)
    assert_equal(result, nk.Index(np.vstack(parts)).nearest(queries, 50))
    assert 0 < result.stats.computed == sharded.stats.computed < 0.6 * independent_count


def test_large_results_are_batched_or_refused(client, monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_BATCH_RESULTS", 2000)
    duplicates = np.zeros((120, 2))
    sharded = ShardedIndex(split_items(duplicates, [0, 80, 120]), client=client)
    batches = list(sharded.pair_batches(1))
    assert max(len(batch.left) for batch in batches) <= 2000
    assert [pair for batch in batches for pair in oracle.to_tuples(batch)] == oracle.to_tuples(
        nk.Index(duplicates).pairs(1)
    )
    monkeypatch.setattr("nearkin.search.limits.MAX_RESULTS", 1000)
    with pytest.raises(nk.TooLargeError, match="pair_batches"):
        sharded.pairs(1)


def test_duplicates_are_grouped_without_listing_pairs(client):
    sharded = ShardedIndex(da.zeros((50_000, 2), chunks=(20_000, 2)), client=client)
    assert not sharded.groups(1).any()
    assert sharded.stats.computed < 200_000


def test_dense_clusters_are_grouped_without_listing_pairs(client):
    cloud = np.arange(60_000) % 3
    rows = np.random.default_rng(0).normal(size=(60_000, 2)) + 100 * cloud[:, None]
    sharded = ShardedIndex([rows[:30_000], rows[30_000:]], client=client)
    assert np.array_equal(sharded.groups(3), cloud)
    assert sharded.stats.computed < 20_000_000


def test_worker_loss_during_search_changes_no_result(client, tmp_path):
    def compute_distance(a, b):
        if min(a, b) < 0:  # Only queries are negative, so the search has begun.
            try:
                (tmp_path / "killed").touch(exist_ok=False)
            except FileExistsError:
                pass
            else:
                os._exit(1)
        return abs(a - b)

    items, queries = np.arange(400.0) % 130, -np.arange(1.0, 100)
    before = set(client.run(os.getpid).values())
    for partitions in (da.from_array(items, chunks=70), split_items(items, range(0, 401, 50))):
        (tmp_path / "killed").unlink(missing_ok=True)
        sharded = ShardedIndex(partitions, compute_distance, client=client)
        result = sharded.nearest(queries, 7)
        assert (tmp_path / "killed").exists()
        single = nk.Index(items, compute_distance)
        assert_equal(result, single.nearest(queries, 7))
        assert_equal(sharded.pairs(1), single.pairs(1))
        client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != before


def replace_rows(items, row, value):
    changed = items.copy()
    changed[row] = value
    return changed


@pytest.mark.parametrize(
    "partitions, metric, message",
    [
        (
            split_items(replace_rows(GRID, [155, 200], np.nan)),
            "euclidean",
            "item row 155, column 0: NaN",
        ),
        (split_items(replace_rows(GRID + 1, 200, 0)), "cosine", "item row 200 is a zero vector"),
        (
            split_items(replace_rows(WORDS, 160, ["row 1"])),
            "levenshtein",
            r"row 160 is \['row 1'\]",
        ),
        ([GRID, GRID[:, :2]], "euclidean", "item row 240 has 2 values, but the items have 3"),
        ([{"x": np.ones(2000)}, {"x": [1, None]}], "euclidean", "row 2001 of column 'x'"),
        ([GRID], "nearness", "unknown metric"),
        (WORDS, "levenshtein", "partition 0 is one str"),
        (GRID, "euclidean", "use nearkin.Index"),
    ],
)
def test_errors_name_the_global_row(client, partitions, metric, message):
    with pytest.raises(nk.NearkinError, match=message):
        ShardedIndex(partitions, metric, client=client)


def test_missing_client_error_explains_how_to_start_one():
    with pytest.raises(nk.InputError, match=r"dask\.distributed\.Client\("):
        ShardedIndex([GRID])
    with pytest.raises(nk.InputTypeError, match="must be a cluster's Client"):
        ShardedIndex([GRID], client="a name")
