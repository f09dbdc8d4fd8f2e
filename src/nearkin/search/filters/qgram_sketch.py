"""Sketch a string as a bit set of its q-grams (substrings of q characters).

A feature is "the nth occurrence of a q-gram". A substitution or deletion removes at most q features
from a string, and an insertion at most q − 1. So if a has P features that b lacks, and b is longer
by g, then P + max(g, 0) ≤ q·d(a, b). Features may share a bit or have none, which only lowers P.

A sketch is a row of int32: the string's length, then the words of bits, the most selective first.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.casts import uint64
from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import allocate_stack_array, select_max
from nearkin.spaces.packed_strings import (
    PackedStrings,
    compute_offsets,
    locate_string,
    read_code_point,
)

# Q-grams are hashed to this many buckets. Consecutive code points get different ones if q is 1.
BUCKET_COUNT = 2048

# Bits for each character of a typical string. More exclude more items, and take longer to compare.
BITS_PER_CHARACTER = 3
MIN_WORD_COUNT, MAX_WORD_COUNT = 2, 32

# Longer q-grams separate strings over a small alphabet, such as DNA. Five fill a 64-bit integer.
MAX_GRAM_LENGTH = 5

# Longer q-grams give looser bounding boxes, so they must raise the bounds by this factor.
MIN_BOUND_GAIN = 1.1

# The number of strings, and of characters in all, that a sketcher is fitted to.
MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS, MAX_SAMPLE_CHARACTERS = 1024, 4096, 2**18
ROWS_PER_SAMPLE_ROW = 32

# Longer q-grams are not tried if the alphabet has this many times the mean length of a string.
MIN_ALPHABET_RATIO = 4

# Each bucket has this many features for occurrences beyond those in the sample.
EXTRA_FEATURES = 2

# Fewer strings than this get a fixed sketcher, since fitting would cost more than it saves.
MIN_FITTED_ROWS = 65

# A sketcher is scored on this fraction of a sample's pairs: those with the lowest bounds.
SCORED_PAIR_FRACTION = 0.05

_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


class QgramSketcher(NamedTuple):
    """Occurrence n of a q-gram in bucket b sets bit `feature_bits[feature_offsets[b] + n]`."""

    gram_length: int
    word_count: int
    feature_offsets: np.ndarray  # int32 (BUCKET_COUNT + 1,)
    feature_bits: np.ndarray  # int16 (feature_count,): −1 for a feature without a bit


def fit_sketcher(strings: PackedStrings, seed: int) -> QgramSketcher:
    """Lengthen the q-grams for as long as that raises the bounds of a sample."""
    row_count = len(strings.lengths)
    if row_count < MIN_FITTED_ROWS:
        offsets = np.arange(0, 2 * BUCKET_COUNT + 1, 2, dtype=np.int32)
        return QgramSketcher(1, 2, offsets, np.arange(2 * BUCKET_COUNT, dtype=np.int16) & 63)
    sample_size = min(max(row_count // ROWS_PER_SAMPLE_ROW, MIN_SAMPLE_ROWS), MAX_SAMPLE_ROWS)
    rows = np.random.default_rng(seed).choice(row_count, min(row_count, sample_size), False)
    fitting_count = np.searchsorted(strings.lengths[rows].cumsum(), MAX_SAMPLE_CHARACTERS)
    sample = strings.take_rows(rows[: max(fitting_count, 16)])
    best = _fit_feature_bits(sample, 1)
    alphabet_size = np.count_nonzero(np.diff(best.feature_offsets) > EXTRA_FEATURES)
    if alphabet_size > MIN_ALPHABET_RATIO * sample.lengths.mean():
        return best
    best_score = _score_sketcher(best, sample)
    for gram_length in range(2, MAX_GRAM_LENGTH + 1):
        sketcher = _fit_feature_bits(sample, gram_length)
        score = _score_sketcher(sketcher, sample)
        if score <= MIN_BOUND_GAIN * best_score:
            break
        best, best_score = sketcher, score
    return best


def compute_sketches(sketcher: QgramSketcher, strings: PackedStrings) -> np.ndarray:
    """Return int32 (string_count, 1 + word_count)."""
    sketches = np.zeros((len(strings.lengths), 1 + sketcher.word_count), np.int32)
    _fill_sketches(sketcher, strings, sketches)
    return sketches


def compute_lower_bounds(left: np.ndarray, right: np.ndarray, gram_length: int) -> np.ndarray:
    """Return a lower bound on the distance between the strings of each two sketches."""
    length_differences = right[:, 0] - left[:, 0]
    left, right = left[:, 1:].view(np.uint32), right[:, 1:].view(np.uint32)
    removed = np.bitwise_count(left & ~right).sum(axis=1) + length_differences.clip(0)
    added = np.bitwise_count(right & ~left).sum(axis=1) + (-length_differences).clip(0)
    return np.maximum(np.maximum(removed, added) / gram_length, np.abs(length_differences))


def _score_sketcher(sketcher: QgramSketcher, sample: PackedStrings) -> float:
    """Return the mean of the lowest bounds among random pairs."""
    sketches = compute_sketches(sketcher, sample)
    bounds = compute_lower_bounds(sketches, np.roll(sketches, 1, axis=0), sketcher.gram_length)
    return float(np.sort(bounds)[: int(SCORED_PAIR_FRACTION * len(bounds)) + 1].mean())


def _fit_feature_bits(sample: PackedStrings, gram_length: int) -> QgramSketcher:
    lengths = sample.lengths
    buckets = np.empty(lengths.sum(), np.int32)
    _hash_grams(sample, gram_length, buckets)
    rows = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
    keys, counts = np.unique(rows * BUCKET_COUNT + buckets, return_counts=True)
    buckets = keys % BUCKET_COUNT
    max_counts = np.zeros(BUCKET_COUNT, np.int64)
    np.maximum.at(max_counts, buckets, counts)
    offsets = compute_offsets(max_counts + EXTRA_FEATURES)
    steps = np.bincount(offsets[buckets], minlength=offsets[-1])
    steps -= np.bincount(offsets[buckets] + counts, minlength=offsets[-1])
    median_length = int(np.sort(lengths)[len(lengths) // 2])
    word_count = -(-BITS_PER_CHARACTER * median_length // 32)
    word_count = min(max(word_count, MIN_WORD_COUNT), MAX_WORD_COUNT)
    bits = _assign_bits(steps.cumsum() / len(lengths), 32 * word_count)
    return QgramSketcher(gram_length, word_count, offsets.astype(np.int32), bits)


def _assign_bits(frequencies: np.ndarray, bit_count: int) -> np.ndarray:
    """Give each feature, the most selective first, the least loaded of `bit_count` bits, or −1."""
    bits = (np.arange(len(frequencies)) % bit_count).astype(np.int16)
    bits[frequencies == 1] = -1
    features = np.flatnonzero((frequencies > 0) & (frequencies < 1))
    features = features[np.argsort(np.abs(frequencies[features] - 0.5), kind="stable")]
    loads, assigned_bits = [(0.0, bit) for bit in range(bit_count)], []
    for frequency in frequencies[features].tolist():
        load, bit = loads[0]
        if load and load + frequency > 0.5:  # A bit that most strings set excludes few.
            bit = -1
        else:
            heapq.heapreplace(loads, (load + frequency, bit))
        assigned_bits.append(bit)
    bits[features] = assigned_bits
    return bits


@inline_kernel
def _advance_gram(gram: Any, code_point: Any, gram_length: Any) -> tuple[Any, Any]:
    """Return the q-gram that ends with `code_point`, and its bucket."""
    character = (code_point ^ code_point >> 11) & BUCKET_COUNT - 1
    gram = (gram << 12 | character) & (1 << 12 * gram_length) - 1
    return gram, character if gram_length == 1 else gram * _HASH_MULTIPLIER >> 40 & BUCKET_COUNT - 1


@nonallocating_kernel
def _hash_grams(strings: PackedStrings, gram_length: int, buckets: np.ndarray) -> None:
    count = 0
    for row in range(len(strings.lengths)):
        start, length, stop = locate_string(strings, row)
        gram = 0
        for index in range(start, start + length):
            code_point = read_code_point(strings.text, index, length, stop)
            gram, buckets[count] = _advance_gram(gram, code_point, gram_length)
            count += 1


@nonallocating_kernel
def _fill_sketches(sketcher: QgramSketcher, strings: PackedStrings, sketches: np.ndarray) -> None:
    # Counts start at the string's offset, which exceeds all earlier counts and so resets them.
    counts = allocate_stack_array(BUCKET_COUNT, np.int64)
    for bucket in range(BUCKET_COUNT):
        counts[bucket] = 0
    for row in range(len(sketches)):
        start, length, stop = locate_string(strings, row)
        sketches[row, 0], gram, both_words = length, 0, 0
        for index in range(start, start + length):
            code_point = read_code_point(strings.text, index, length, stop)
            gram, bucket = _advance_gram(gram, code_point, sketcher.gram_length)
            count = select_max(counts[uint64(bucket)], start)
            counts[uint64(bucket)] = count + 1
            feature = sketcher.feature_offsets[uint64(bucket)] + count - start
            if feature < sketcher.feature_offsets[uint64(bucket + 1)]:
                bit = sketcher.feature_bits[uint64(feature)]
                if sketcher.word_count == 2:  # A register is three times as fast as the array.
                    both_words |= (bit >= 0) << 63 - (bit & 63)
                else:
                    sketches[row, uint64(1 + (bit >> 5))] |= (bit >= 0) << 31 - (bit & 31)
        if sketcher.word_count == 2:
            sketches[row, 1], sketches[row, 2] = both_words >> 32, both_words
