"""Count the hashed character n-grams of texts."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Stored recipes identify n-grams by this hash, so it must never change.
HASH_BITS = 22
HASH_COUNT = 1 << HASH_BITS
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

# Characters per batch; each takes about 100 bytes of temporary arrays.
BATCH_CHARACTERS = 500_000
# Chinese, Japanese and Korean start at this code point. Their words are often two characters long.
_FIRST_CJK_CHARACTER = 0x2E80


def iter_text_batches(texts: list[str]) -> Iterator[slice]:
    """Yield consecutive slices of `texts` with about `BATCH_CHARACTERS` characters each."""
    ends = np.cumsum([len(text) + 2 for text in texts])
    start = 0
    while start < len(texts):
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + BATCH_CHARACTERS)))
        yield slice(start, stop)
        start = stop


def count_ngrams(texts: list[str], for_search: bool = False) -> csr_array:
    """Return 1 + log(count) of each text's 2- to 4-grams, in `HASH_COUNT` float32 columns.

    Texts are padded with a space on both sides. With `for_search`, 2-grams count only in CJK text,
    since elsewhere they triple the length of the inverted lists and find no more matches; and the
    lowest bit of a column says whether its n-gram spans two words.
    """
    from scipy.sparse import csr_array

    padded = "".join(f" {text} " for text in texts).encode("utf-32-le", "surrogatepass")
    characters = np.frombuffer(padded, "<u4").astype(np.uint64)
    rows = np.repeat(np.arange(len(texts)), [len(text) + 2 for text in texts])
    is_space = characters == ord(" ")
    spans_words = np.zeros(len(characters), bool)
    hashes, keys = characters * _MULTIPLIER, []
    for offset in (1, 2, 3):  # From an n-gram's first character to its last.
        hashes = (
            (hashes[:-1] ^ (hashes[:-1] >> np.uint64(29))) + characters[offset:]
        ) * _MULTIPLIER
        columns = (hashes >> np.uint64(64 - HASH_BITS)).astype(np.int64)
        is_counted = rows[:-offset] == rows[offset:]
        if for_search:
            if offset == 1:
                is_counted &= characters[:-1] >= _FIRST_CJK_CHARACTER
                spans_words = spans_words[:-1]
            else:
                spans_words = spans_words[:-1] | is_space[offset - 1 : -1]
            columns = columns & ~1 | spans_words
        keys.append((rows[offset:] << HASH_BITS | columns)[is_counted])
    entries, counts = np.unique(np.concatenate(keys), return_counts=True)
    starts = np.searchsorted(entries, np.arange(len(texts) + 1) << HASH_BITS)
    # A lookup table gives equal counts equal bits, wherever they fall in a SIMD register.
    frequencies = (1 + np.log(np.arange(1, counts.max(initial=1) + 1))).astype(np.float32)
    matrix = frequencies[counts - 1], entries & (HASH_COUNT - 1), starts
    return csr_array(matrix, shape=(len(texts), HASH_COUNT))


def sample_texts(texts: list[str], max_count: int, max_characters: int) -> list[str]:
    """Return a sample of the distinct `texts` that does not depend on their order."""
    distinct = sorted(set(texts))
    sample = [distinct[i] for i in np.random.default_rng(0).permutation(len(distinct))[:max_count]]
    if sum(map(len, sample)) <= max_characters:
        return sample
    return [text[: max(max_characters // len(sample), 200)] for text in sample]


def compute_idf(document_frequencies: np.ndarray, text_count: int) -> np.ndarray:
    """Return the smoothed inverse document frequency, 1 + log((1 + n) / (1 + df))."""
    return 1 + np.log((1 + text_count) / (1 + document_frequencies))
