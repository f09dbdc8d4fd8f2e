"""Compare pairs of records field by field: a discrete agreement level, and similarities."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import OSA, JaroWinkler
from rapidfuzz.process import cpdist

from nearkin.runtime.threads import map_in_threads, resolve_thread_count
from nearkin.teach.linkage.fields import MISSING_CODE, Field, FieldType
from nearkin.teach.linkage.records import RecordSet, decode_pairs
from nearkin.teach.linkage.tokens import TokenMatrix, TokenType, compute_overlaps

# Agreement levels. Those between `DIFFERENT` and `EQUAL` are increasing degrees of similarity.
MISSING, DIFFERENT, EQUAL = 0, 1, 8
LEVEL_COUNT = EQUAL + 1
STRING_HALF_EQUAL, STRING_SIMILAR, STRING_SWAPPED, STRING_TWO_EDITS = 2, 3, 4, 5
STRING_CLOSE, STRING_ONE_EDIT = 6, 7
TEXT_LEVEL_EDGES = (0.1, 0.25, 0.4, 0.55, 0.7, 0.85)
# Differences of quantile, so that a level is equally rare at every scale.
NUMBER_LEVEL_EDGES = (0.3, 0.15, 0.06, 0.02, 0.005, 0.001)

# Above this mean word count, the words of a string field may be reordered or left out.
MIN_MULTIWORD_COUNT = 1.25

TEXT_SIMILARITY_COUNT = 5
WHOLE_RECORD = -1
BATCH_SIZE = 2**16


class Comparisons(NamedTuple):
    """The comparison vectors of some pairs. The last axis of each array is the pair.

    Attributes
    ----------
    levels : uint8 array of shape (field_count, pair_count)
    log_frequencies : float16 array of shape (field_count, pair_count)
        The log frequency of the more common of the two values.
    similarities : float16 array of shape (similarity_count, pair_count)
        In [0, 1], or NaN where a value is missing; see `list_similarity_fields`.
    """

    levels: np.ndarray
    log_frequencies: np.ndarray
    similarities: np.ndarray

    def select_pairs(self, indices: np.ndarray | slice) -> Comparisons:
        if isinstance(indices, slice):
            return Comparisons(*(array[:, indices] for array in self))
        return Comparisons(*(array.take(indices, axis=1) for array in self))


def map_batches(
    function: Callable[[Comparisons], np.ndarray], comparisons: Comparisons
) -> np.ndarray:
    """Apply `function` to batches that fit the cache, in threads, and concatenate its results."""
    starts = range(0, max(comparisons.levels.shape[1], 1), BATCH_SIZE)
    batches = [comparisons.select_pairs(slice(start, start + BATCH_SIZE)) for start in starts]
    thread_count = min(resolve_thread_count(None), len(batches))
    return np.concatenate(list(map_in_threads(function, batches, thread_count)))


def concatenate_comparisons(parts: list[Comparisons]) -> Comparisons:
    return Comparisons(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))


def list_similarity_fields(records: RecordSet) -> np.ndarray:
    """Return the field index of each similarity, with `WHOLE_RECORD` for those of summaries."""
    counts = [TEXT_SIMILARITY_COUNT if f.type is FieldType.TEXT else 1 for f in records.fields]
    record_count = TEXT_SIMILARITY_COUNT if records.has_text else 0
    return np.arange(WHOLE_RECORD, len(counts)).repeat([record_count, *counts])


def compare_pairs(records: RecordSet, keys: np.ndarray) -> Comparisons:
    """Compare the pairs with these keys (see `encode_pairs`)."""
    # The first batch is empty, and fills the records' caches before the threads start.
    batches = [keys[start : start + BATCH_SIZE] for start in range(0, len(keys), BATCH_SIZE)]
    parts = [_compare_batch(records, keys[:0])]
    threads = resolve_thread_count(None) if len(batches) > 1 else 1
    parts += map_in_threads(lambda batch: _compare_batch(records, batch), batches, threads)
    return concatenate_comparisons(parts)


def _compare_batch(records: RecordSet, keys: np.ndarray) -> Comparisons:
    left, right = decode_pairs(keys)
    levels = np.full((len(records.fields), len(keys)), MISSING, np.uint8)
    log_frequencies = np.zeros(levels.shape, np.float16)
    similarities = _compare_tokens(records.token_matrices, left, right) if records.has_text else []
    shared_left, shared_right = (records.shared_codes.take(rows, axis=0) for rows in (left, right))
    for index, field in enumerate(records.fields):
        a, b = field.codes[left], field.codes[right]
        present = np.flatnonzero(np.minimum(a, b) != MISSING_CODE)
        a, b = a[present], b[present]
        field_levels, field_similarities = COMPARATORS[field.type](field, a, b)
        field_levels[a == b] = EQUAL
        levels[index, present] = field_levels
        log_frequencies[index, present] = np.log(
            np.maximum(field.frequencies[a], field.frequencies[b])
        )
        for values in field_similarities:
            similarities.append(np.full(len(keys), np.nan, np.float32))
            similarities[-1][present] = values
        if field.type is FieldType.STRING:
            pairs = present[field_levels < STRING_SWAPPED]
            is_swapped = _find_swaps(
                shared_left.take(pairs, axis=0), shared_right.take(pairs, axis=0), index
            )
            levels[index, pairs[is_swapped]] = STRING_SWAPPED
    return Comparisons(levels, log_frequencies, np.array(similarities, np.float16))


def _find_swaps(left_codes: np.ndarray, right_codes: np.ndarray, index: int) -> np.ndarray:
    """Return whether either record's value of field `index` is in another field of the other."""
    is_swapped = np.zeros(len(left_codes), bool)
    for own, other in ((left_codes, right_codes), (right_codes, left_codes)):
        values = own[:, index]
        for field in range(own.shape[1]):
            is_swapped |= (other[:, field] == values) & (own[:, field] != values)
    return is_swapped


def _compare_tokens(
    matrices: dict[TokenType, TokenMatrix], a: np.ndarray, b: np.ndarray
) -> list[np.ndarray]:
    """Return cosine and containment of trigrams and of words, and containment of codes."""
    return [
        *compute_overlaps(matrices[TokenType.TRIGRAM], a, b),
        *compute_overlaps(matrices[TokenType.WORD], a, b),
        compute_overlaps(matrices[TokenType.CODE], a, b)[1],
    ]


def _compare_texts(
    field: Field, a: np.ndarray, b: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    similarities = _compare_tokens(field.token_matrices, a, b)
    overlap = (similarities[0] + similarities[1]) / 2
    return DIFFERENT + np.digitize(overlap, TEXT_LEVEL_EDGES), similarities


def _compare_strings(
    field: Field, a: np.ndarray, b: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    levels, similarities = np.full(len(a), EQUAL), np.ones(len(a), np.float32)
    unequal = np.flatnonzero(a != b)
    a, b = a[unequal], b[unequal]
    first, second = field.key_objects[a], field.key_objects[b]
    edit_counts = cpdist(first.tolist(), second.tolist(), scorer=OSA.distance, dtype=np.int32)
    edit_similarity = 1 - edit_counts / np.maximum(field.key_lengths[a], field.key_lengths[b])
    # The shorter value is a subsequence of the longer: an initial, abbreviation or added word.
    is_abbreviation = edit_counts == abs(field.key_lengths[a] - field.key_lengths[b])
    # Jaro-Winkler decides the level only between these edit similarities.
    is_undecided = is_abbreviation | ((edit_similarity > 0.3) & (edit_similarity < 0.7))
    jaro_winkler = edit_similarity.copy()
    jaro_winkler[is_undecided] = cpdist(
        first[is_undecided].tolist(), second[is_undecided].tolist(), scorer=JaroWinkler.similarity
    )
    conditions = {
        STRING_ONE_EDIT: (edit_counts == 1) & (edit_similarity > 0.5),
        STRING_CLOSE: is_abbreviation & (jaro_winkler >= 0.7),
        STRING_TWO_EDITS: (edit_counts == 2) & (edit_similarity > 0.6),
        STRING_SIMILAR: (jaro_winkler >= 0.85) | (edit_similarity >= 0.7),
        STRING_HALF_EQUAL: (jaro_winkler >= 0.75) | (edit_similarity >= 0.5),
    }
    levels[unequal] = np.select(list(conditions.values()), list(conditions), DIFFERENT)
    similarities[unequal] = edit_similarity
    if field.mean_word_count >= MIN_MULTIWORD_COUNT:
        cosines, containments = compute_overlaps(field.token_matrices[TokenType.WORD], a, b)
        word_levels = np.select(
            [containments > 0.99, cosines >= 0.6, cosines >= 0.3],
            [STRING_CLOSE, STRING_SIMILAR, STRING_HALF_EQUAL],
        )
        levels[unequal] = np.maximum(levels[unequal], word_levels)
        similarities[unequal] = np.maximum(edit_similarity, cosines)
    return levels, [similarities]


def _compare_numbers(
    field: Field, a: np.ndarray, b: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    differences = abs(field.quantiles[a] - field.quantiles[b])
    return DIFFERENT + np.digitize(differences, NUMBER_LEVEL_EDGES), [1 - np.sqrt(differences)]


COMPARATORS = {
    FieldType.STRING: _compare_strings,
    FieldType.TEXT: _compare_texts,
    FieldType.NUMBER: _compare_numbers,
}
