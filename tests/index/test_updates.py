"""Adding, removing, saving, loading and pickling, in any order and from several threads."""

import multiprocessing
import os
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import oracle
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import nearkin as nk


def compute_difference(a, b):
    return abs(a - b)


ITEM_GENERATORS = {
    "euclidean": lambda rng: rng.integers(6, size=3) * rng.choice([1, 0.5]),
    "cosine": lambda rng: rng.normal(size=20),
    "manhattan": lambda rng: rng.integers(3, size=20),
    "haversine": lambda rng: rng.uniform(-80, 80, size=2),
    "hamming": lambda rng: rng.random(70) < 0.2,
    "jaccard": lambda rng: set(rng.integers(12, size=3).tolist()),
    "levenshtein": lambda rng: "".join(rng.choice(list("abé"), size=rng.integers(6))),
    compute_difference: lambda rng: int(rng.integers(500)),
}


class UpdateMachine(RuleBasedStateMachine):
    @initialize(
        metric=st.sampled_from(list(ITEM_GENERATORS)),
        count=st.sampled_from([1, 30, 330]),
        pivots=st.sampled_from([None, None, "auto", 3, [0]]),
    )
    def build_index(self, metric, count, pivots):
        self.metric, self.rng = metric, np.random.default_rng(count)
        self.items = dict(enumerate(self.generate_items(count)))
        self.next_id = count
        self.index = nk.Index(list(self.items.values()), metric, pivots=pivots)

    def generate_items(self, count):
        return [ITEM_GENERATORS[self.metric](self.rng) for _ in range(count)]

    @rule(count=st.sampled_from([0, 1, 5, 70]))
    def add_items(self, count):
        items = self.generate_items(count)
        ids = self.index.add(items).tolist()
        assert ids == list(range(self.next_id, self.next_id + count))
        self.items.update(zip(ids, items, strict=True))
        self.next_id += count

    @rule(fraction=st.sampled_from([0.02, 0.2, 0.6, 1]))
    def remove_items(self, fraction):
        ids = [item for item in self.items if self.rng.random() < fraction]
        self.index.remove(ids)
        self.items = {item: value for item, value in self.items.items() if item not in ids}

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as directory:
            self.index.save(Path(directory, "x.nk"))
            self.index = nk.Index.load(Path(directory, "x.nk"), self.metric)

    @rule()
    def pickle_and_unpickle(self):
        self.index = pickle.loads(pickle.dumps(self.index))

    @rule()
    def check_searches(self):
        assert self.index.ids.tolist() == list(self.items)
        items = list(self.items.values())
        oracle.check_queries(self.index, self.generate_items(3), items, self.metric, self.rng)
        if len(items) < 100:
            oracle.check_joins(self.index, items, self.metric, self.rng)

    def teardown(self):
        if hasattr(self, "index"):
            self.check_searches()


TestUpdates = UpdateMachine.TestCase
TestUpdates.settings = settings(
    max_examples=30, stateful_step_count=12, deadline=None, derandomize=True, database=None
)


def test_small_additions_do_not_rebuild_the_large_segment():
    rows = np.random.default_rng(0).normal(size=(3000, 2))
    index = nk.Index(rows[:2500])
    first_segment = index._state.segment_set.segments[0]
    for row in rows[2500:]:
        index.add([row])
    assert index._state.segment_set.segments[0] is first_segment
    assert len(index._state.segment_set.segments) <= 4


def test_failed_update_changes_nothing():
    index = nk.Index([[0], [1], [2]])
    index.remove([1])
    with pytest.raises(nk.UnknownIdError, match="id 1 was removed"):
        index.remove([0, 1])
    with pytest.raises(nk.InputError, match="row 1"):
        index.add([[3], [np.nan]])
    assert index.ids.tolist() == [0, 2]
    assert index.add([[3]]).tolist() == [3]


ROWS = np.random.default_rng(1).normal(size=(3000, 24))


def test_searches_run_concurrently_with_additions():
    index = nk.Index(ROWS, threads=2)
    expected = index.nearest(ROWS[:200], 5).ids

    def search_and_add(step):
        return index.nearest(ROWS[:200], 5).ids, index.add(ROWS[:50] + 100 * (step + 1))

    with ThreadPoolExecutor(4) as pool:
        results, new_ids = zip(*pool.map(search_and_add, range(16)), strict=True)
    assert all(np.array_equal(ids, expected) for ids in results)
    assert sorted(np.concatenate(new_ids)) == list(range(3000, 3800))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_child_can_search():
    index = nk.Index(ROWS, threads=2)
    expected = index.nearest(ROWS[:200], 5).ids
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(int((index.nearest(ROWS[:200], 5).ids != expected).any()))
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
