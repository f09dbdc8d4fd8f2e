"""Comparisons under edit distance. Unless stated, each query is an item with one typo."""

import os
import string
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import symscan
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import Matcher

import nearkin as nk
from benchmarks.common import datasets
from benchmarks.common.comparison import Comparison
from benchmarks.common.timing import measure_best_time

K = 5
QUERY_COUNT = 1000
SINGLE_QUERY_COUNT = 100

# What a new process runs to build and then search, for its peak memory.
BUILD_AND_SEARCH_STATEMENTS = {
    "the input alone": "pass",
    "nearkin": "import nearkin; nearkin.Index(items, 'levenshtein', threads=1).within(queries, 2)",
    "symscan": "import symscan; symscan.CachedRef(items, 2).get_neighbors_across(queries, 2)",
}

os.environ["RAYON_NUM_THREADS"] = "1"  # symscan's thread pool.


def generate_typos(items, count=QUERY_COUNT):
    """Return items with one character inserted, deleted or substituted."""
    rng, queries = np.random.default_rng(0), []
    for row, source_row in rng.integers(len(items), size=(count, 2)):
        item, source = items[row], items[source_row]
        index, character = rng.integers(len(item)), source[rng.integers(len(source))]
        inserted, deleted_count = [(character, 0), ("", 1), (character, 1)][rng.integers(3)]
        queries.append(item[:index] + inserted + item[index + deleted_count :])
    return queries


def generate_random_strings(count, min_length, max_length, alphabet):
    rng, characters = np.random.default_rng(0), np.array(list(alphabet))
    lengths = rng.integers(min_length, max_length + 1, count)
    return ["".join(rng.choice(characters, length)) for length in lengths]


def build_index(items):
    return nk.Index(items, "levenshtein", threads=1)


def have_same_nearest(ours, theirs):
    has_same_ids = np.array_equal(ours.ids, theirs.indices)
    return has_same_ids and np.array_equal(ours.distances, theirs.scores)


def have_same_hits(ours, theirs):
    """Compare columns such as (query, id, distance), in any order of rows."""
    ours, theirs = (np.array(list(columns), np.int64) for columns in (ours, theirs))
    return np.array_equal(ours[:, np.lexsort(ours)], theirs[:, np.lexsort(theirs)])


def have_same_pairs(ours, theirs):
    """Like `have_same_hits` for (left, right, distance), but quick for millions of pairs."""
    ours, theirs = (
        np.sort(left.astype(np.int64) << 33 | right.astype(np.int64) << 2 | distances.astype(int))
        for left, right, distances in (ours, theirs)
    )
    return np.array_equal(ours, theirs)


def have_same_within(ours, theirs):
    return have_same_hits(ours, (theirs.query_indices, theirs.indices, theirs.scores))


def compare_each(agree):
    return lambda ours, theirs: all(map(agree, ours, theirs, strict=True))


def compare_with_rapidfuzz(name, items, radii, times_single_queries=False):
    """Yield a comparison for each radius, and for the nearest neighbours."""
    queries = generate_typos(items)
    build_index(items[:200])  # Loading kernels is not part of building.
    our_seconds, index = measure_best_time(lambda: build_index(items), repeats=1)
    their_seconds, matcher = measure_best_time(
        lambda: Matcher(items, Levenshtein.distance), repeats=1
    )
    for radius in radii:
        yield Comparison(
            f"{name}, radius {radius}",
            partial(index.within, queries, radius),
            {"RapidFuzz": partial(matcher.within, queries, score_cutoff=radius)},
            have_same_within,
            {"nearkin": our_seconds, "RapidFuzz": their_seconds},
        )
    yield Comparison(
        f"{name}, {K} nearest",
        lambda: index.nearest(queries, K),
        {"RapidFuzz": lambda: matcher.topk(queries, K)},
        have_same_nearest,
    )
    if times_single_queries:
        single_queries = [[query] for query in queries[:SINGLE_QUERY_COUNT]]
        yield Comparison(
            f"{name}, {K} nearest, one query",
            lambda: [index.nearest(query, K) for query in single_queries],
            {"RapidFuzz": lambda: [matcher.topk(query, K) for query in single_queries]},
            compare_each(have_same_nearest),
            call_count=len(single_queries),
        )


def compare_unrelated_strings(name, strings):
    """The queries are held out, so that no item is near one and a filter excludes little."""
    items, queries = strings[SINGLE_QUERY_COUNT:], strings[:SINGLE_QUERY_COUNT]
    index, matcher = build_index(items), Matcher(items, Levenshtein.distance)
    return Comparison(
        f"{name}, {K} nearest of {len(queries)} queries with no near neighbour",
        lambda: index.nearest(queries, K),
        {"RapidFuzz": lambda: matcher.topk(queries, K)},
        have_same_nearest,
    )


def compare_queries_with_symscan(name, items, note=""):
    queries = generate_typos(items)
    our_seconds, index = measure_best_time(lambda: build_index(items), repeats=2)
    their_seconds, table = measure_best_time(lambda: symscan.CachedRef(items, 2), repeats=1)
    yield Comparison(
        f"{name}, radius 2",
        lambda: index.within(queries, 2),
        {"symscan cached": lambda: table.get_neighbors_across(queries, 2)},
        have_same_hits,
        {"nearkin": our_seconds, "symscan": their_seconds},
        note,
    )
    single_queries = [[query] for query in queries]
    yield Comparison(
        f"{name}, radius 2, one query",
        lambda: [index.within(query, 2) for query in single_queries],
        {"symscan cached": lambda: [table.get_neighbors_across(q, 2) for q in single_queries]},
        compare_each(have_same_hits),
        call_count=len(single_queries),
    )


def compare_pairs_with_symscan(name, items, radii=(1, 2)):
    for radius in radii:
        yield Comparison(
            f"{len(items):,} {name}, building and then all pairs within {radius}",
            lambda radius=radius: build_index(items).pairs(radius),
            {"symscan": partial(symscan.get_neighbors_within, items, radius)},
            have_same_pairs,
        )


def measure_peak_memory(statement, items, queries):
    """Return the peak resident memory, in MB, of a process that runs `statement`."""
    program = (
        "import sys\n"
        "queries, items = (part.split() for part in sys.stdin.read().split('\\t'))\n"
        f"{statement}\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    text = " ".join(queries) + "\t" + " ".join(items)
    return (
        int(subprocess.check_output([sys.executable, "-c", program], input=text, text=True)) / 1e3
    )


def load_ascii_words():
    return list(filter(str.isascii, datasets.load_words()))  # symscan accepts nothing else.


def load_ascii_city_names(data_directory):
    names = datasets.load_column(data_directory / "world_cities.csv", "name")
    return list(filter(str.isascii, names))


def compare_words(_):
    yield from compare_with_rapidfuzz(
        "663,473 words", datasets.load_words(), (1, 2, 3), times_single_queries=True
    )


def compare_word_queries(_):
    items, note = load_ascii_words(), ""
    if Path("/proc/self/status").exists():
        queries = generate_typos(items)
        build_index(items[:200]).within(queries, 2)  # Compiling is not part of building.
        note = "peak memory of the process: " + ", ".join(
            f"{name} {measure_peak_memory(statement, items, queries):,.0f} MB"
            for name, statement in BUILD_AND_SEARCH_STATEMENTS.items()
        )
    yield from compare_queries_with_symscan(f"{len(items):,} ASCII words", items, note)


def compare_word_pairs(_):
    yield from compare_pairs_with_symscan("ASCII words", load_ascii_words())


def compare_titles(data_directory):
    items = datasets.load_column(data_directory / "dblp_acm_titles.csv", "title")
    yield from compare_with_rapidfuzz("Paper titles", items, (5, 10))


def compare_smiles(data_directory):
    items = datasets.load_column(data_directory / "hiv_smiles.csv", "smiles")
    yield from compare_with_rapidfuzz("SMILES", items, (5, 10))


def compare_long_strings(_):
    strings = generate_random_strings(5100, 1, 300, string.ascii_lowercase)
    yield compare_unrelated_strings("5,000 random strings of up to 300 letters", strings)


def compare_city_names(data_directory):
    items = datasets.load_column(data_directory / "world_cities.csv", "name")
    yield from compare_with_rapidfuzz("City names", items, (1, 2, 3))


def compare_other_short_strings(data_directory):
    names = load_ascii_city_names(data_directory)
    yield from compare_queries_with_symscan(f"{len(names):,} ASCII city names", names)
    yield from compare_pairs_with_symscan("ASCII city names", names)
    yield from compare_pairs_with_symscan("ASCII words", load_ascii_words()[::7])


def compare_other_long_strings(data_directory):
    strings = generate_random_strings(5100, 200, 300, "ACGT")
    yield compare_unrelated_strings("5,000 random DNA sequences of 200 to 300 bases", strings)
    texts = datasets.load_column(data_directory / "banking77.csv", "text")
    texts = np.random.default_rng(0).permutation(texts).tolist()
    paragraphs = [" ".join(texts[start : start + 3]) for start in range(0, len(texts), 3)]
    yield compare_unrelated_strings("Banking77 sentences, joined in threes", paragraphs)


def compare_film_titles(data_directory):
    items = datasets.load_column(data_directory / "movietweetings_movies.csv", "title")
    yield from compare_with_rapidfuzz("Film titles", items, (5, 10))


def compare_sentences(data_directory):
    for name, file_name in (("Banking77", "banking77.csv"), ("CLINC150", "clinc150.csv")):
        items = datasets.load_column(data_directory / file_name, "text")
        yield from compare_with_rapidfuzz(f"{name} sentences", items, (5, 10))


CASES = {
    "words": compare_words,
    "word-queries": compare_word_queries,
    "word-pairs": compare_word_pairs,
    "titles": compare_titles,
    "smiles": compare_smiles,
    "long-strings": compare_long_strings,
}
UNTUNED = {
    "city-names": compare_city_names,
    "other-short-strings": compare_other_short_strings,
    "other-long-strings": compare_other_long_strings,
    "film-titles": compare_film_titles,
    "sentences": compare_sentences,
}
