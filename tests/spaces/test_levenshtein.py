"""The three ways of computing an edit distance, against the reference implementation."""

import itertools
import signal
import subprocess
import sys
import time

import numpy as np
import oracle
import pytest
from spaces.generators import ALPHABETS, apply_edits, generate_string

import nearkin as nk
from nearkin.spaces import levenshtein, strings
from nearkin.spaces.strings import MAX_STRING_LENGTH, StringSpace


def compute_distance(a, b):
    return nk.Index([a], "levenshtein").nearest([b], 1).distances[0, 0]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("niño", "nino", 1),
        ("a" * 256, "", 256),
        ("a\0", "a", 1),
        ("😀", "😁", 1),
        ("\ud83d\ude00", "😀", 2),
        ("é", "e\u0301", 2),
        ("Ab", "ab", 1),
        ("ab", "ba", 2),
        ("", "", 0),
    ],
    ids=range(9),
)
def test_edits_are_counted_in_code_points(a, b, expected):
    assert compute_distance(a, b) == compute_distance(b, a) == expected


@pytest.mark.parametrize("alphabet", ["01", ALPHABETS["all planes"]], ids=["binary", "wide"])
@pytest.mark.parametrize("method", ["lanes", "one pair"])
def test_threshold_changes_no_distance_within_it(alphabet, method, monkeypatch):
    if method == "one pair":
        monkeypatch.setattr(strings, "MAX_LANE_LENGTH", 0)
        monkeypatch.setattr(strings, "MAX_FILLED_LANE_LENGTH", 0)
        monkeypatch.setattr(levenshtein, "FIRST_TRIAL_THRESHOLD", 1)
    base = generate_string(np.random.default_rng(4), alphabet, 130)
    # Shifted copies put the best path on the edge of the band, at each boundary of a word.
    items = [base[:n] for n in (0, 31, 32, 33, 64, 65, 96)] + [base[n:] for n in (1, 31, 32, 33)]
    items += [base[n:] + "x" * n for n in (3, 16, 32)] + ["x" * 33 + base, base]
    expected = oracle.compute_distance_matrix(items, items, "levenshtein").ravel()
    space = StringSpace.from_items(items)
    by_query = np.divmod(np.arange(len(expected)), len(items))
    # Pairs of one query share a band; in the other order, each pair has its own.
    for rows, other_rows in (by_query, by_query[::-1]):
        for threshold in (0, 1, 6.5, 31, 32, 33, 64, 1e300, np.inf):
            thresholds = np.full(len(items), float(threshold))
            actual = space.compute_pair_distances(rows, space, other_rows, thresholds)
            assert np.array_equal(
                actual.clip(0, threshold + 0.25), expected.clip(0, threshold + 0.25)
            )


@pytest.mark.parametrize(("alphabet", "prefix"), [("ab", ""), ("aš", ""), ("a\0", "a" * 13)])
@pytest.mark.parametrize("radius", [0, 1, 2])
def test_small_distances_are_exact_for_every_short_string(alphabet, prefix, radius):
    suffixes = (itertools.product(alphabet, repeat=length) for length in range(7))
    items = [prefix + "".join(suffix) for suffix in itertools.chain(*suffixes)]
    index = nk.Index(items, "levenshtein")
    distances = index.within(items, np.inf).to_sparse().toarray()
    expected = oracle.find_within(distances, index.ids, radius)
    assert oracle.to_tuples(index.within(items, radius)) == expected
    assert oracle.to_tuples(index.pairs(radius)) == oracle.find_pairs(distances, index.ids, radius)


def test_query_with_more_characters_than_the_symbol_cache_is_exact():
    rng = np.random.default_rng(5)
    query = "".join(chr(0x4E00 + 1024 * step) for step in rng.integers(8, size=60))
    items = [apply_edits(rng, query, query, edit_count) for edit_count in range(0, 40, 4)]
    oracle.check_queries(nk.Index(items, "levenshtein"), [query], items, "levenshtein", rng)


def test_longest_strings_have_an_exact_distance():
    longest = "ab" * (MAX_STRING_LENGTH // 2)
    assert compute_distance(longest, longest[1:] + "c") == 2
    assert compute_distance("a" * 20_000, "b" * 3000 + "a" * 16_000) == 4000


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("query_count", [1, 64], ids=["main thread", "worker threads"])
def test_interrupt_stops_a_search_of_very_long_strings(query_count):
    """Uninterrupted, one pair takes about a minute."""
    program = f"""
import nearkin as nk, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
nk.Index(["a" * 9000], "levenshtein").nearest(["b" * 9000] * 2, 1)
index = nk.Index(["a" * 1_000_000], "levenshtein", threads=2)
print("searching", flush=True)
index.nearest(["b" * 1_000_000] * {query_count}, 1)
"""
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"searching\n"
            time.sleep(1.5)
            process.send_signal(signal.SIGINT)
            _, error_output = process.communicate(timeout=15)
        finally:
            process.kill()
    assert b"KeyboardInterrupt" in error_output
