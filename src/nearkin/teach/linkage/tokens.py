"""Hashed TF-IDF vectors of normalised texts, and the overlap of pairs of them."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from nearkin.runtime.jit import fast_kernel
from nearkin.tables.arrow import (
    get_string_buffers,
    pa,
)

SPACE = ord(" ")
DIGIT_ZERO, DIGIT_NINE = ord("0"), ord("9")
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Hash bits. Collisions are rare below a million distinct tokens, and tables stay in the cache.
TOKEN_BITS = 22
CODE_POINT_BITS = np.uint64(21)


class TokenType(IntEnum):
    TRIGRAM = 0  # Character trigrams of each word, padded with a space at both ends.
    WORD = 1
    CODE = 2  # Words that contain a digit: model numbers, versions, house numbers.


class TokenMatrix(NamedTuple):
    """A CSR matrix of unit rows, whose entry for a token is its IDF divided by the row's norm.

    Attributes
    ----------
    offsets : int64 array of shape (row_count + 1,)
    tokens : int32 array of shape (entry_count,)
        Distinct within a row, and numbered from 0 to `token_count` - 1.
    squared_idf : float32 array of shape (token_count,)
    squared_norms : float32 array of shape (row_count,)
    """

    offsets: np.ndarray
    tokens: np.ndarray
    squared_idf: np.ndarray
    squared_norms: np.ndarray


def get_utf8_buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the bytes of a `large_string` array and the int64 offset of each string."""
    offsets, data = get_string_buffers(texts)
    return data.copy(), offsets.copy()  # Writable arrays give each kernel one signature.


def vectorize_texts(texts: pa.Array, token_type: TokenType) -> TokenMatrix:
    """Return the binary TF-IDF vectors of normalised `texts`."""
    data, text_offsets = get_utf8_buffers(texts)
    offsets = np.zeros(len(texts) + 1, np.int64)
    tokens = np.empty(len(data), np.int32)
    token_ids = np.zeros(2**TOKEN_BITS, np.int32)
    last_rows = np.full(min(len(data), 2**TOKEN_BITS) + 1, -1, np.int32)
    _extract_tokens(data, text_offsets, int(token_type), token_ids, last_rows, offsets, tokens)
    tokens = tokens[: offsets[-1]].copy()
    idf = np.log((len(texts) + 1) / (np.bincount(tokens) + 1)) + 1
    squared_idf = np.square(idf, dtype=np.float32)
    squared_norms = np.zeros(len(texts), np.float32)
    is_filled = np.diff(offsets) > 0
    squared_norms[is_filled] = np.add.reduceat(squared_idf[tokens], offsets[:-1][is_filled])
    return TokenMatrix(offsets, tokens, squared_idf, squared_norms)


@fast_kernel
def _extract_tokens(
    data: np.ndarray,
    text_offsets: np.ndarray,
    token_type: int,
    token_ids: np.ndarray,
    last_rows: np.ndarray,
    offsets: np.ndarray,
    tokens: np.ndarray,
) -> None:
    """Fill `offsets` and `tokens`. `token_ids` maps a hash to 1 + its token, or to 0 if unseen."""
    entry_count = token_count = 0
    for row in range(len(text_offsets) - 1):
        index, end = text_offsets[row], text_offsets[row + 1]
        state, word_length, has_digit = np.uint64(SPACE), 0, False
        while index <= end:
            character = np.uint64(data[index] if index < end else SPACE)
            index += 1
            while index < end and data[index] & 0xC0 == 0x80:  # A UTF-8 continuation byte.
                character = (character << np.uint64(6)) ^ np.uint64(data[index])
                index += 1
            is_space = character == SPACE
            has_digit |= bool(DIGIT_ZERO <= character <= DIGIT_NINE)
            if token_type == TokenType.TRIGRAM:
                # Shifting by 21 bits keeps the last three characters in the low 63 bits.
                state = ((state << CODE_POINT_BITS) ^ character) & np.uint64(2**63 - 1)
                is_complete = word_length >= 1
            else:
                state = (state ^ character) * HASH_MULTIPLIER
                is_complete = is_space and word_length >= 1
                is_complete &= has_digit or token_type == TokenType.WORD
            if is_complete:
                mixed = (state ^ (state >> np.uint64(29))) * HASH_MULTIPLIER
                slot = mixed >> np.uint64(64 - TOKEN_BITS)
                if token_ids[slot] == 0:
                    token_count += 1
                    token_ids[slot] = token_count
                token = token_ids[slot] - 1
                if last_rows[token] != row:
                    last_rows[token] = row
                    tokens[entry_count] = token
                    entry_count += 1
            word_length += 1
            if is_space:
                state, word_length, has_digit = np.uint64(SPACE), 0, False
        offsets[row + 1] = entry_count


def compute_overlaps(
    matrix: TokenMatrix, left: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cosine of each pair of rows, and the share of the shorter that is in the longer.

    Both are NaN where a row has no token. Pairs sorted by `left` are the fastest.
    """
    products = np.empty(len(left), np.float32)
    _sum_shared_weights(matrix, left, right, np.zeros_like(matrix.squared_idf), products)
    left_norms, right_norms = matrix.squared_norms[left], matrix.squared_norms[right]
    with np.errstate(invalid="ignore"):
        cosines = products / np.sqrt(left_norms * right_norms)
        return cosines, products / np.minimum(left_norms, right_norms)


@fast_kernel
def _sum_shared_weights(
    matrix: TokenMatrix,
    left: np.ndarray,
    right: np.ndarray,
    dense_row: np.ndarray,
    products: np.ndarray,
) -> None:
    offsets, tokens = matrix.offsets, matrix.tokens
    start = end = 0
    for pair in range(len(left)):
        if pair == 0 or left[pair] != left[pair - 1]:
            for entry in range(start, end):
                dense_row[tokens[entry]] = 0
            start, end = offsets[left[pair]], offsets[left[pair] + 1]
            for entry in range(start, end):
                dense_row[tokens[entry]] = matrix.squared_idf[tokens[entry]]
        total = 0.0
        for entry in range(offsets[right[pair]], offsets[right[pair] + 1]):
            total += dense_row[tokens[entry]]
        products[pair] = total
