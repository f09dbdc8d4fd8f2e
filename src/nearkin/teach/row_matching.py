"""Finds each row of a table in a newer version of it: sorted, edited, extended or shortened.

A wrong match would move an answer to another item, whereas a missed one only retires the row. So an
edited row is matched only where it is the sole candidate and no identifier contradicts it.
"""

from collections.abc import Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from nearkin.errors import InputError
from nearkin.features.roles import assign_roles
from nearkin.tables.table import Table, normalize_name

# Columns that must remain to identify a row of which other cells were edited.
MIN_IDENTIFYING_COLUMNS = 3

# Three columns of this many values each distinguish a row from thousands of others.
MIN_IDENTIFYING_VALUES = 20

# An identifier is trusted if it has stayed with this share of the rows matched by content.
MIN_KEY_AGREEMENT = 0.8

# A name or other nearly unique text that is less similar than this was replaced, and not corrected.
MIN_TEXT_SIMILARITY = 0.6
MAX_COMPARED_LENGTH = 300


class RowMatch(NamedTuple):
    """The result of `match_rows`.

    Attributes
    ----------
    new_indices : ndarray of shape (old_row_count,)
        Each old row's index in the new table, or −1.
    edited_count : int
        The number of matched rows in which a cell differs.
    """

    new_indices: np.ndarray
    edited_count: int


def get_shared_columns(old: Table, new: Table) -> list[str]:
    """Return the names in `old` of the columns that both tables have."""
    new_names = set(map(normalize_name, new.names))
    return [name for name in old.names if normalize_name(name) in new_names]


def match_rows(old: Table, new: Table, roles: Mapping[str, str] | None = None) -> RowMatch:
    """Match the rows of `old` to those of `new`, on the columns that they share.

    `roles` has the role of each column of `old`. By default the roles are inferred.
    """
    if roles is None:
        roles = {}
        with suppress(InputError):  # No column may be usable as a feature.
            roles = assign_roles(old, None, [], {}, True)
    matcher = _RowMatcher(old, new, roles)
    matcher.match_columns(matcher.names, allow_repeats=True)
    unchanged_count = np.count_nonzero(matcher.new_indices >= 0)
    if unchanged_count < min(len(old), len(new)):
        matcher.match_edited_rows()
    return RowMatch(
        matcher.new_indices, int(np.count_nonzero(matcher.new_indices >= 0) - unchanged_count)
    )


class _RowMatcher:
    """Compares cells by their 64-bit fingerprints, in which 0 is a blank."""

    def __init__(self, old: Table, new: Table, roles: Mapping[str, str]) -> None:
        self.names = get_shared_columns(old, new)
        self.new_indices = np.full(len(old), -1)
        self._old, self._new, self._roles = old, new, roles
        self._old_cells = {name: old.compute_fingerprints([name]) for name in self.names}
        self._new_cells = {name: new.compute_fingerprints([name]) for name in self.names}
        random = np.random.default_rng(0)
        self._repeat_salt, *salts = (
            random.integers(2**63, size=len(self.names) + 1, dtype=np.uint64) * 2 + 1
        )
        self._salts = dict(zip(self.names, salts, strict=True))
        self._keys: list[str] = []

    def match_edited_rows(self) -> None:
        content = [name for name in self.names if self._roles.get(name) != "id"]
        used = [name for name in content if self._roles.get(name) != "ignored"]
        exact_indices = self.new_indices.copy()
        # Row numbers are often reassigned after sorting, so content decides which ids to trust.
        self.match_columns(content, allow_repeats=True)
        self.match_columns(used)
        self._keys = [
            name for name in self.names if name not in used and self._is_trusted_key(name)
        ]
        if self._keys:
            self.new_indices = exact_indices
            for name in self._keys:
                self._match_key(name)
            self.match_columns(content, allow_repeats=True)
            self.match_columns(used)
        if len(content) <= MIN_IDENTIFYING_COLUMNS:
            return
        for name in content:  # One cell was edited.
            self.match_columns([other for other in content if other != name], edited_name=name)
        # Whole columns were rewritten.
        stable = [
            x for x in content if np.isin(self._old_cells[x], self._new_cells[x]).mean() > 0.5
        ]
        varied = [x for x in stable if len(np.unique(self._old_cells[x])) >= MIN_IDENTIFYING_VALUES]
        if len(stable) < len(content) and len(varied) >= MIN_IDENTIFYING_COLUMNS:
            self.match_columns(stable)

    def match_columns(
        self, names: list[str], allow_repeats: bool = False, edited_name: str | None = None
    ) -> None:
        """Match the remaining rows that are equal in the columns `names`.

        With `allow_repeats`, equal rows are paired in order. Otherwise the values must be unique in
        both whole tables, and not all blank.
        """
        old_rows, new_rows = self._find_equal_rows(names, allow_repeats)
        is_accepted = ~self._has_other_keys(old_rows, new_rows)
        if edited_name is not None and len(old_rows):
            is_accepted &= self._is_plausible_edit(edited_name, old_rows, new_rows)
        self.new_indices[old_rows[is_accepted]] = new_rows[is_accepted]

    def _find_equal_rows(
        self, names: list[str], allow_repeats: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        is_taken = np.zeros(len(self._new), bool)
        is_taken[self.new_indices[self.new_indices >= 0]] = True
        old_rows, new_rows = np.flatnonzero(self.new_indices < 0), np.flatnonzero(~is_taken)
        if not (len(old_rows) and len(new_rows) and names):
            return old_rows[:0], new_rows[:0]
        sides = []
        for cells, rows in ((self._old_cells, old_rows), (self._new_cells, new_rows)):
            hashes = np.add.reduce([cells[name] * self._salts[name] for name in names])
            if allow_repeats:
                sides.append(
                    (rows, hashes[rows] + _count_repeats(hashes[rows])[0] * self._repeat_salt)
                )
            else:
                rows = rows[(_count_repeats(hashes)[1][rows] == 1) & (hashes[rows] != 0)]
                sides.append((rows, hashes[rows]))
        (old_rows, old_hashes), (new_rows, new_hashes) = sides
        _, i, j = np.intersect1d(old_hashes, new_hashes, return_indices=True)
        return old_rows[i], new_rows[j]

    def _is_trusted_key(self, name: str) -> bool:
        """Whether a column identifies its rows in both tables."""
        old_cells, new_cells = self._old_cells[name], self._new_cells[name]
        if not _is_nearly_unique(old_cells):
            return False
        matched = np.flatnonzero(self.new_indices >= 0)
        if not len(matched):  # A file name identifies a picture even if every pixel has changed.
            return "image" in self._roles.values() and self._roles.get(name) != "image"
        is_equal = old_cells[matched] == new_cells[self.new_indices[matched]]
        if is_equal.all():
            return True
        # If a value is now on another row's content, the column was renumbered.
        is_reassigned = np.isin(old_cells[matched[~is_equal]], new_cells[new_cells != 0])
        return (
            not is_reassigned.any()
            and is_equal.mean() >= MIN_KEY_AGREEMENT
            and not (self._is_positional(name))
        )

    def _is_positional(self, name: str) -> bool:
        """Whether a column has the same value at each position, as a row counter does."""
        count = min(len(self._old), len(self._new))
        return np.array_equal(self._old_cells[name][:count], self._new_cells[name][:count])

    def _match_key(self, name: str) -> None:
        old_rows, new_rows = self._find_equal_rows([name], allow_repeats=False)
        is_row_counter = self._is_positional(name) and self._old.get_strings(name, [0])[
            0
        ].strip() in ("0", "1", "0.0", "1.0")
        if is_row_counter and len(self._old) != len(self._new):
            # After the last unchanged row, a counter may have been reused for other rows.
            is_enclosed = old_rows < np.flatnonzero(self.new_indices >= 0).max(initial=-1)
            old_rows, new_rows = old_rows[is_enclosed], new_rows[is_enclosed]
        self.new_indices[old_rows] = new_rows

    def _has_other_keys(self, old_rows: np.ndarray, new_rows: np.ndarray) -> np.ndarray:
        """Whether some trusted identifier of each pair of rows differs, and none is equal."""
        is_different, is_equal = np.zeros((2, len(old_rows)), bool)
        for name in self._keys:
            old_cells, new_cells = self._old_cells[name][old_rows], self._new_cells[name][new_rows]
            is_present = (old_cells != 0) & (new_cells != 0)
            is_different |= is_present & (old_cells != new_cells)
            is_equal |= is_present & (old_cells == new_cells)
        return is_different & ~is_equal

    def _is_plausible_edit(
        self, name: str, old_rows: np.ndarray, new_rows: np.ndarray
    ) -> np.ndarray:
        """A text that identifies its row, such as a name, may be corrected but not replaced."""
        if self._roles.get(name) != "text" or not _is_nearly_unique(self._old_cells[name]):
            return np.ones(len(old_rows), bool)
        pairs = zip(
            self._old.get_strings(name, old_rows),
            self._new.get_strings(name, new_rows),
            strict=True,
        )
        return np.array([_is_similar_text(old, new) for old, new in pairs])


def _is_nearly_unique(cells: np.ndarray) -> bool:
    return len(np.unique(cells[cells != 0])) >= 0.9 * len(cells)


def _is_similar_text(old: str, new: str) -> bool:
    old, new = (text[:MAX_COMPARED_LENGTH].casefold() for text in (old, new))
    if old in new or new in old:
        return True
    return SequenceMatcher(None, old, new, autojunk=False).ratio() >= MIN_TEXT_SIMILARITY


def _count_repeats(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each hash, the number of equal ones before it, and the number in all."""
    _, inverse, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    ranks = np.empty(len(hashes), np.uint64)
    starts = np.repeat(np.cumsum(counts) - counts, counts)
    ranks[np.argsort(inverse, kind="stable")] = np.arange(len(hashes)) - starts
    return ranks, counts[inverse]
