"""Normalise and dictionary-encode the columns that records are compared on."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from nearkin.tables.arrow import (
    arrow_to_numpy,
    arrow_to_strings,
    join_strings,
    numpy_to_arrow,
    pa,
    pc,
    strings_to_arrow,
    take_cells,
)
from nearkin.teach.linkage.tokens import TokenMatrix, TokenType, vectorize_texts

MISSING_CODE = -1
# Spellings of a missing value, after normalisation.
MISSING_VALUES = ("", "na", "nan", "nat", "null", "none", "missing", "unknown")
# Characters of a cell that are compared. Bounds the cost of one pair.
MAX_CELL_LENGTH = 2000


class FieldType(StrEnum):
    STRING = "string"  # Names, codes, dates and phone numbers: compared by edit distance.
    TEXT = "text"  # Titles, addresses and descriptions: compared by TF-IDF.
    NUMBER = "number"  # Prices and measurements: compared by quantile.


@dataclass(frozen=True, eq=False)
class Field:
    """One compared attribute of all records.

    Attributes
    ----------
    codes : int32 array of shape (record_count,)
        Each record's index into the distinct values, which are sorted, or `MISSING_CODE`.
    texts : Arrow string array of shape (value_count,)
        The normalised values.
    keys : Arrow string array of shape (value_count,)
        `texts` without spaces. Two cells are equal when their keys are.
    first_count : int or None
        The number of records from the first of two tables.
    """

    name: str
    type: FieldType
    codes: np.ndarray
    texts: pa.Array
    keys: pa.Array
    first_count: int | None = None

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of records with each value."""
        return np.bincount(self.codes[self.codes != MISSING_CODE], minlength=len(self.keys))

    @cached_property
    def frequencies(self) -> np.ndarray:
        """Each value's share of the non-missing cells; with two tables, the smaller share.

        A customer's name is rare among customers, however many invoices repeat it.
        """
        shares = []
        for codes in np.split(self.codes, [self.first_count] if self.first_count else []):
            counts = np.bincount(codes[codes != MISSING_CODE], minlength=len(self.keys))
            shares.append(counts.clip(min=1) / max(counts.sum(), 1))
        return np.min(shares, axis=0).astype(np.float32)

    @cached_property
    def mean_word_count(self) -> float:
        word_counts = arrow_to_numpy(pc.count_substring(self.texts, " ")) + 1
        return float(word_counts @ self.counts) / max(self.counts.sum(), 1)

    @cached_property
    def quantiles(self) -> np.ndarray:
        """Each value's mid-rank among the non-missing cells, in (0, 1)."""
        return (self.counts.cumsum() - self.counts / 2) / max(self.counts.sum(), 1)

    @cached_property
    def entropy(self) -> float:
        """The mean information of a record's cell in nats, with 0 for a missing one."""
        return float(-(self.counts @ np.log(self.frequencies))) / max(len(self.codes), 1)

    @cached_property
    def key_objects(self) -> np.ndarray:
        """`keys` as Python strings, for RapidFuzz."""
        return np.array(self.keys.to_pylist(), object)

    @cached_property
    def key_lengths(self) -> np.ndarray:
        return arrow_to_numpy(pc.utf8_length(self.keys)).astype(np.int32)

    @cached_property
    def token_matrices(self) -> dict[TokenType, TokenMatrix]:
        """TF-IDF vectors of the distinct values: of words alone, unless the field is a text."""
        kinds = list(TokenType) if self.type is FieldType.TEXT else [TokenType.WORD]
        return {kind: vectorize_texts(self.texts, kind) for kind in kinds}


def normalize_texts(cells: pa.Array) -> pa.Array:
    """Fold case, width and accents, and reduce punctuation to single spaces between words.

    Hyphens, slashes, full stops and apostrophes are deleted, so "DSC-W300" equals "DSCW300".
    """
    is_wide = pc.invert(pc.string_is_ascii(cells))
    if is_wide.true_count:
        folded = [
            # Arrow rejects the lone surrogates that a Python string may hold.
            unicodedata.normalize("NFKD", text.encode(errors="replace").decode()).casefold()
            for text in arrow_to_strings(cells.filter(is_wide))
        ]
        cells = pc.replace_with_mask(cells, is_wide, strings_to_arrow(folded))
    cells = pc.ascii_lower(pc.utf8_slice_codeunits(cells, 0, MAX_CELL_LENGTH))
    cells = pc.replace_substring_regex(cells, r"[-/.'’\x{300}-\x{36f}]+", "")
    return pc.utf8_trim(pc.replace_substring_regex(cells, r"[^\pL\pN\pM]+", " "), " ")


def encode_strings(name: str, cells: pa.Array, field_type: FieldType) -> Field:
    """Encode a `large_string` array of raw cells."""
    encoded = cells.dictionary_encode()
    texts = normalize_texts(encoded.dictionary)
    keys = pc.replace_substring(texts, " ", "")
    # Sorting by text too makes the spelling that represents a key independent of the row order.
    order = arrow_to_numpy(pc.array_sort_indices(join_strings(keys, texts, separator=" ")))
    order = order[~arrow_to_numpy(pc.is_in(keys, strings_to_arrow(MISSING_VALUES)))[order]]
    sorted_codes = arrow_to_numpy(take_cells(keys, order).dictionary_encode().indices)
    value_codes = np.full(len(keys), MISSING_CODE, np.int32)
    value_codes[order] = sorted_codes
    first = order[np.flatnonzero(np.diff(sorted_codes, prepend=-1))]
    codes = value_codes[arrow_to_numpy(encoded.indices)]
    return Field(name, field_type, codes, take_cells(texts, first), take_cells(keys, first))


def encode_numbers(name: str, numbers: np.ndarray) -> Field:
    """Encode float64 values, with NaN for a missing one."""
    is_present = ~np.isnan(numbers)
    codes = np.full(len(numbers), MISSING_CODE, np.int32)
    values, codes[is_present] = np.unique(numbers[is_present], return_inverse=True)
    texts = numpy_to_arrow(values).cast(pa.large_string())
    return Field(name, FieldType.NUMBER, codes, texts, texts)


def join_fields(fields: Sequence[Field], max_length: int) -> pa.Array:
    """Return each record's values, cut to `max_length` characters each, joined by spaces."""
    columns = []
    for field in fields:
        texts = pc.utf8_slice_codeunits(field.texts, 0, max_length)
        columns.append(
            take_cells(pa.concat_arrays([strings_to_arrow([""]), texts]), field.codes + 1)
        )
    return join_strings(*columns, separator=" ")
