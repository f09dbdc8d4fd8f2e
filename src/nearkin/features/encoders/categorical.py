"""One-hot encode a categorical column."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nearkin.errors import TooLargeError
from nearkin.features.encoders.base import factorize_texts
from nearkin.storage.archive import State, require_valid
from nearkin.tables.table import Table
from nearkin.tables.text_normalization import normalize_category

# Each level adds a feature to every row, so memory grows with rows × levels.
MAX_CATEGORY_LEVELS = 2_000


@dataclass(frozen=True)
class CategoryEncoder:
    """One feature per level. An unseen value is the zero vector, equidistant from all levels.

    Levels are kept as digests, since a recipe is saved with indexes that lack the fitted rows.
    """

    #: The digest of each level; "" for a level that was removed.
    digests: tuple[str, ...]

    @classmethod
    def fit(cls, table: Table, name: str) -> Self:
        levels = sorted(set(_factorize_levels(table, name)[0]))
        if len(levels) > MAX_CATEGORY_LEVELS:
            raise TooLargeError(
                f"column {name!r} has {len(levels):,} distinct values, and the limit for a "
                f"category is {MAX_CATEGORY_LEVELS:,}; give it the role text"
            )
        return cls(tuple(map(_hash_level, levels)))

    @property
    def feature_count(self) -> int:
        return len(self.digests)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {digest: index for index, digest in enumerate(self.digests)}

    def encode_column(self, table: Table, name: str) -> np.ndarray:
        levels, inverse = _factorize_levels(table, name)
        codes = np.array([self._indices.get(_hash_level(level), -1) for level in levels], np.int64)
        return (codes[inverse, None] == np.arange(self.feature_count)).astype(np.float32)

    @property
    def vocabulary_features(self) -> np.ndarray:
        return np.flatnonzero(list(map(bool, self.digests)))

    def retain_features(self, is_used: np.ndarray) -> Self:
        pairs = zip(self.digests, is_used, strict=True)
        return type(self)(tuple(digest if is_kept else "" for digest, is_kept in pairs))

    def to_state(self) -> State:
        return {"method": "category", "digests": list(self.digests)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        is_version1 = "levels" in state  # It stored the levels themselves.
        entries = state["levels" if is_version1 else "digests"]
        require_valid(all(isinstance(entry, str) for entry in entries), "categories")
        return cls(tuple(map(_hash_level, entries) if is_version1 else entries))


def _hash_level(level: str) -> str:
    content = level.encode("utf-8", "surrogatepass")
    return hashlib.blake2b(content, digest_size=8, person=b"nearkin level").hexdigest()


def _factorize_levels(table: Table, name: str) -> tuple[list[str], np.ndarray]:
    """Return the normalized form of each distinct cell, and each row's index among them."""
    cells, inverse = factorize_texts(table, name)
    # One missing value converts a frame's integers to 1.0 and 2.0, and its CSV keeps that form.
    cells = [cell[:-2] if re.fullmatch(r"-?\d+\.0", cell) else cell for cell in cells]
    return list(map(normalize_category, cells)), inverse
