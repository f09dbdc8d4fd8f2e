"""How strings are accepted, refused and stored."""

import pickle
import subprocess
import sys

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from spaces.generators import ALPHABETS, generate_string_clusters

import nearkin as nk
from nearkin.errors import InputError, InputTypeError, TooLargeError
from nearkin.spaces.strings import MAX_STRING_LENGTH, StringSpace
from nearkin.tables.table import Table

METRIC = "levenshtein"

CONTAINERS = {
    "tuple": tuple,
    "iterator": iter,
    "array": np.array,
    "object array": lambda words: np.array(words, object),
    "StringDType array": lambda words: np.array(words, np.dtypes.StringDType()),
    "column vector": lambda words: np.array(words)[:, None],
    "pandas series": lambda words: pd.Series(words, index=["columns", "to_pylist", 0]),
    "pandas index": pd.Index,
    "pandas categorical": lambda words: pd.Series(words, dtype="category"),
    "pandas frame": lambda words: pd.DataFrame({"texts": words}),
    "polars series": pl.Series,
    "polars frame": lambda words: pl.DataFrame({"name": words}),
    "arrow array": pa.array,
    "arrow chunked array": lambda words: pa.chunked_array([words[:1], words[1:]]),
    "arrow table": lambda words: pa.table({"name": words}),
    "dict": lambda words: {"name": words},
    "records": lambda words: [{"name": word} for word in words],
    "table": lambda words: Table({"name": words}),
}


@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_any_column_of_strings_is_accepted(convert):
    words = ["niño", "007", ""]
    result = nk.Index(convert(words), METRIC).nearest(convert(words), 3)
    distances = oracle.compute_distance_matrix(words, words, METRIC)
    expected = oracle.find_nearest(distances, np.arange(3), 3)
    assert (result.distances.tolist(), result.ids.tolist()) == expected


@pytest.mark.parametrize("scalar", ["word", b"word", np.str_("word"), np.array("word"), {"a"}, 7])
def test_scalar_is_not_read_as_a_list_of_characters(scalar):
    with pytest.raises(InputTypeError, match="put it in a list"):
        nk.Index(["w", "o"], METRIC).nearest(scalar)
    with pytest.raises(InputTypeError, match="put it in a list"):
        nk.Index(scalar, METRIC)


@pytest.mark.parametrize("value", [None, float("nan"), 7, b"ab", ["a"]])
def test_non_string_is_refused_by_row(value):
    with pytest.raises(InputTypeError, match="item row 1 is"):
        nk.Index(["a", value], METRIC)
    with pytest.raises(InputTypeError, match="query row 2 is"):
        nk.Index(["a"], METRIC).within(pd.Series(["a", "b", value]), 1)


def test_several_columns_are_refused_by_name():
    with pytest.raises(InputError, match=r"one column.*first.*last"):
        nk.Index(pd.DataFrame({"first": ["a"], "last": ["b"]}), METRIC)


def test_string_beyond_the_length_limit_is_refused():
    with pytest.raises(TooLargeError, match="item row 1 has 1,000,001 characters"):
        nk.Index(["a", "a" * (MAX_STRING_LENGTH + 1)], METRIC)


@pytest.mark.parametrize("items", [[], [""], [""] * 100, ["\0" * n for n in range(100)]], ids=len)
def test_empty_index_and_empty_strings_are_searchable(items, tmp_path):
    nk.Index(items, METRIC).save(tmp_path / "strings.nk")
    index = nk.Index.load(tmp_path / "strings.nk")
    oracle.check_queries(index, ["", "ab"], items, METRIC, np.random.default_rng(7))
    assert len(index.within([], 1).ids) == 0


def test_updates_saving_and_pickling_preserve_every_code_point(tmp_path):
    rng = np.random.default_rng(8)
    items = [s for a in ALPHABETS.values() for s in generate_string_clusters(rng, a, 50, 0, 6)]
    items += ["\ud83d", "\ude00", "end\0", ""]
    index = nk.Index(items[:100], METRIC)
    index.add(items[100:290])
    index.add(items[290:])
    index.remove(range(0, 300, 7))
    index.save(tmp_path / "mixed.nk")
    remaining = [items[item_id] for item_id in index.ids]
    for copy in (index, nk.Index.load(tmp_path / "mixed.nk"), pickle.loads(pickle.dumps(index))):
        oracle.check_queries(copy, items[::40] + items[-4:], remaining, METRIC, rng)


def test_strings_are_stored_as_utf8_with_offsets():
    state = StringSpace.from_items(["añ", "", "😀", "b"]).to_state()
    assert state["text"].tobytes() == "añ😀b".encode()
    assert state["offsets"].tolist() == [0, 3, 3, 7, 8]


@pytest.mark.parametrize(
    "damage",
    [
        {"offsets": np.array([0, 2, 4])},
        {"offsets": np.array([0, 9, 4])},
        {"offsets": np.array([-1, 3, 4])},
        {"offsets": np.array([0, 3, 99])},
        {"offsets": np.array([0.0, 3, 4])},
        {"offsets": np.array([], np.int64)},
        {"text": np.array([97, 98, 99, 0xF0], np.uint8)},
        {"text": np.array([97, 98, 99, 100])},
        {"text": np.zeros((4, 1), np.uint8)},
    ],
)
def test_damaged_state_is_refused(damage):
    with pytest.raises(ValueError):
        StringSpace.from_state(StringSpace.from_items(["añ", "b"]).to_state() | damage)


def test_loading_and_searching_import_no_slow_library(tmp_path):
    nk.Index([f"name {number}" for number in range(500)], METRIC).save(tmp_path / "names.nk")
    program = (
        "import sys, scipy.linalg; numba_modules = set(sys.modules);"
        "import nearkin; nearkin.Index.load('names.nk').nearest(['name']);"
        "print({'scipy.sparse', 'sklearn', 'pandas'} & set(sys.modules) - numba_modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert output.strip() == b"set()"
