"""The encoded records of one table, or of two tables end to end."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearkin.tables.arrow import (
    arrow_to_numpy,
    pa,
)
from nearkin.teach.linkage.fields import MISSING_CODE, Field, FieldType, join_fields
from nearkin.teach.linkage.tokens import TokenMatrix, TokenType, vectorize_texts

# Characters of each cell in a record's summary, so that a description does not outweigh a title.
SUMMARY_CELL_LENGTH = 100
# Equal records are duplicates if their cells hold this share of the median record's information.
MIN_INFORMATION_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class RecordSet:
    """Records to be matched.

    Attributes
    ----------
    fields : sequence of Field
        A field that only one of two tables has is missing in the other's records.
    first_count : int or None
        The number of records from the first of two tables; only pairs across them are matched.
        None for one table.
    has_text : bool
        Whether records are also compared as wholes, by their `token_matrices`.
    """

    fields: Sequence[Field]
    first_count: int | None
    has_text: bool

    def __len__(self) -> int:
        return len(self.fields[0].codes)

    @property
    def is_linking(self) -> bool:
        return self.first_count is not None

    @property
    def pair_count(self) -> int:
        """The number of pairs that could be matched."""
        if self.first_count is None:
            return len(self) * (len(self) - 1) // 2
        return self.first_count * (len(self) - self.first_count)

    def select_rows(self, rows: np.ndarray) -> RecordSet:
        """Return these records of one table, which must include every distinct value."""
        return replace(self, fields=[replace(f, codes=f.codes[rows]) for f in self.fields])

    def find_representatives(self) -> np.ndarray:
        """Return for each record the first one that is equal to it in every field.

        A record with too little information to identify anything represents itself, and so does
        every record of two tables.
        """
        rows = np.arange(len(self))
        if self.is_linking:
            return rows
        groups, information = np.zeros(len(self), np.int64), np.zeros(len(self), np.float32)
        for field in self.fields:
            if int(groups.max()) * (len(field.keys) + 1) >= 2**62:
                groups = np.unique(groups, return_inverse=True)[1]
            groups = groups * (len(field.keys) + 1) + field.codes + 1
            information += np.float32(field.entropy + 1e-3) * (field.codes != MISSING_CODE)
        _, first_rows, groups = np.unique(groups, return_index=True, return_inverse=True)
        is_informative = information > MIN_INFORMATION_SHARE * np.median(information)
        return np.where(is_informative, first_rows[groups], rows)

    @cached_property
    def token_matrices(self) -> dict[TokenType, TokenMatrix]:
        """TF-IDF vectors of each record's summary, which ignore the column that a value is in."""
        fields = [field for field in self.fields if field.type is not FieldType.NUMBER]
        summaries = join_fields(fields or self.fields, SUMMARY_CELL_LENGTH)
        return {kind: vectorize_texts(summaries, kind) for kind in TokenType}

    @cached_property
    def shared_codes(self) -> np.ndarray:
        """Codes of shape (record_count, field_count) in one dictionary for all string fields."""
        codes = np.full((len(self), len(self.fields)), MISSING_CODE, np.int32)
        indices = [i for i, field in enumerate(self.fields) if field.type is FieldType.STRING]
        if len(indices) > 1:
            keys = pa.concat_arrays([self.fields[index].keys for index in indices])
            shared = arrow_to_numpy(keys.dictionary_encode().indices)
            for index in indices:
                field = self.fields[index]
                own, shared = np.split(shared, [len(field.keys)])
                codes[:, index] = np.append(own, MISSING_CODE)[field.codes]
        return codes


def encode_pairs(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return one int64 key for each unordered pair. Keys sort by (smaller row, larger row)."""
    return np.minimum(left, right).astype(np.int64) << 32 | np.maximum(left, right)


def decode_pairs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the smaller and the larger row of each key, as int32."""
    return (keys >> 32).astype(np.int32), (keys & 0xFFFFFFFF).astype(np.int32)


def sort_unique(keys: np.ndarray) -> np.ndarray:
    """Return `np.unique(keys)` by sorting, which is several times faster than its hash table."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]


def find_keys(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return the index of each of `keys` in `sorted_keys`, or -1."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    indices = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == keys, indices, -1)
