"""Rows of bits under the Hamming and Jaccard (Tanimoto) distances, packed into 64-bit words."""

import operator
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from nearkin.errors import InputError
from nearkin.numerics.hashing import hash_rows
from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import count_bits
from nearkin.spaces.base import Space
from nearkin.spaces.csr import is_sparse
from nearkin.spaces.validation import validate_rows
from nearkin.storage.archive import State


class BinarySpace(Space):
    #: Whether the number of differing bits is divided by the size of the union.
    is_normalized: ClassVar[bool]

    row_keys = ("packed",)

    def __init__(self, words: np.ndarray, width: int, is_input_packed: bool) -> None:
        #: uint64 (row_count, ⌈width / 64⌉): the bytes of `np.packbits`, padded with zeros.
        self.words = words
        self.width = width
        #: Whether items and queries are given as `np.packbits` rows.
        self.is_input_packed = is_input_packed

    @classmethod
    def from_items(
        cls, items: Any, role: str = "item", width: int | None = None, *, packed: bool = False
    ) -> Self:
        if packed:
            return cls._from_packed_items(items, role, width)
        if type(items) is np.ndarray and items.dtype == np.bool_ and items.ndim == 2:
            bits = items  # Only the shape can be wrong, so the bits need no copy.
            if bits.shape[1] != width:
                validate_rows(items[:1], role, width)
        else:
            requirement = f"0 or 1, as {cls.metric} needs; for np.packbits rows, pass packed=True"
            bits = _validate_integers(items, role, width, 1, requirement)
        return cls._from_bytes(np.packbits(bits, axis=1), bits.shape[1], False)

    @classmethod
    def _from_packed_items(cls, items: Any, role: str, width: int | None) -> Self:
        requirement = "a byte from 0 to 255, as packed=True needs"
        packed = _validate_integers(items, role, width and width // 8, 255, requirement)
        return cls._from_bytes(packed, 8 * packed.shape[1], True)

    @classmethod
    def _from_bytes(cls, packed: np.ndarray, width: int, is_input_packed: bool) -> Self:
        words = np.zeros((len(packed), -(-width // 64)), np.uint64)
        words.view(np.uint8)[:, : packed.shape[1]] = packed
        return cls(words, width, is_input_packed)

    @classmethod
    def from_state(cls, state: State) -> Self:
        packed, width = state["packed"], operator.index(state["width"])
        is_input_packed, padding_bits = state.get("packed_input", False), -width % 8
        if (
            width <= 0
            or (packed.dtype, packed.shape[1:]) != (np.uint8, (-(-width // 8),))
            or (packed[:, -1] % (1 << padding_bits)).any()
            or is_input_packed not in (False, padding_bits == 0)
        ):
            raise ValueError("its bits do not match their width")
        return cls._from_bytes(packed, width, is_input_packed)

    def to_state(self) -> State:
        packed = self.words.view(np.uint8)[:, : -(-self.width // 8)]
        return {"packed": packed, "width": self.width, "packed_input": self.is_input_packed}

    def __len__(self) -> int:
        return len(self.words)

    def count_set_bits(self) -> np.ndarray:
        """Return the number of set bits in each row."""
        return np.bitwise_count(self.words).sum(axis=1, dtype=np.int64)

    def convert_items(self, items: Any, role: str = "query") -> Self:
        return self.from_items(items, role, self.width, packed=self.is_input_packed)

    def parse_single_query(self, queries: Any) -> np.ndarray | None:
        """Return the query's `words`."""
        width = self.width // 8 if self.is_input_packed else self.width
        if type(queries) is not np.ndarray or queries.shape not in ((1, width), (width,)):
            return None
        if queries.dtype != (np.uint8 if self.is_input_packed else np.bool_):
            return self.convert_items(queries).words
        packed = queries if self.is_input_packed else np.packbits(queries)
        words = np.zeros((1, self.words.shape[1]), np.uint64)
        words.view(np.uint8)[:, : packed.size] = packed
        return words

    def take_rows(self, rows: np.ndarray) -> Self:
        return type(self)(self.words.take(rows, axis=0), self.width, self.is_input_packed)

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        words = np.concatenate([part.words for part in parts])
        return cls(words, parts[0].width, parts[0].is_input_packed)

    def compute_hashes(self) -> np.ndarray:
        return hash_rows(self.words)

    def compute_pair_distances(
        self,
        rows: np.ndarray,
        other: Self,
        other_rows: np.ndarray,
        thresholds: np.ndarray | None = None,
    ) -> np.ndarray:
        distances = np.empty(len(rows))
        _fill_distances(self.words, rows, other.words, other_rows, self.is_normalized, distances)
        return distances


class HammingSpace(BinarySpace):
    """The number of positions in which two rows differ."""

    metric, is_normalized = "hamming", False


class JaccardSpace(BinarySpace):
    """The fraction of the bits set in either row that are not set in both; 0 if there are none."""

    metric, is_normalized = "jaccard", True


def _validate_integers(
    items: Any, role: str, width: int | None, maximum: int, requirement: str
) -> np.ndarray:
    """Return `items` as uint8 rows, or raise `InputError` for a value outside 0 to `maximum`."""
    if is_sparse(items) and not isinstance(items, list | tuple):
        items = items.toarray()
    rows = validate_rows(items, role, width, np.uint8)
    if rows.dtype != np.uint8 or rows.max(initial=0) > maximum:
        is_invalid = (rows < 0) | (rows > maximum) | (rows % 1 != 0)
        row, column = divmod(int(is_invalid.argmax()), rows.shape[1])
        raise InputError(
            f"{role} row {{row}}, column {column}: {rows[row, column]:g} is not {requirement}",
            row_index=row,
        )
    return rows


@inline_kernel
def convert_bit_counts(differing_count: int, union_count: int, is_normalized: bool) -> float:
    """Return the distance between two rows from the sizes of their XOR and of their OR."""
    return differing_count / (union_count if is_normalized and union_count else 1)


@nonallocating_kernel
def _fill_distances(
    left: np.ndarray,
    left_rows: np.ndarray,
    right: np.ndarray,
    right_rows: np.ndarray,
    is_normalized: bool,
    distances: np.ndarray,
) -> None:
    for pair in range(len(distances)):
        a, b = left_rows[pair], right_rows[pair]
        differing_count = union_count = 0
        for word in range(left.shape[1]):
            differing_count += count_bits(left[a, word] ^ right[b, word])
            union_count += count_bits(left[a, word] | right[b, word])
        distances[pair] = convert_bit_counts(differing_count, union_count, is_normalized)
