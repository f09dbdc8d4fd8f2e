"""Strings under the Levenshtein distance, counted in code points."""

import reprlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearkin.errors import InputTypeError, TooLargeError
from nearkin.runtime.threads import raise_if_cancelled
from nearkin.spaces.base import Space, require_sequence
from nearkin.spaces.levenshtein import LaneWorkspace, compute_long_distance, compute_pair_slice
from nearkin.spaces.packed_strings import PackedStrings, compute_offsets
from nearkin.storage.archive import State

# Time grows with the product of two lengths: this allows 10¹² table cells for one pair.
MAX_STRING_LENGTH = 1_000_000

# Strings up to this length are always computed in SIMD lanes.
MAX_LANE_LENGTH = 512

# Longer ones are if this many pairs share a query, up to the second length. Otherwise a pair is
# computed alone, in a time that falls with its distance.
MIN_FILLED_LANES, MAX_FILLED_LANE_LENGTH = 12, 8192

# Up to this mean length, computing a candidate's distance costs less than ranking it.
MAX_CHEAP_LENGTH = 128

_UTF8 = ("utf-8", "surrogatepass")


class StringSpace(Space):
    metric = "levenshtein"

    def __init__(self, strings: PackedStrings) -> None:
        self.strings = strings

    @classmethod
    def from_items(cls, items: Any, role: str = "item") -> Self:
        strings = _to_list(items, role)
        try:
            lengths = np.fromiter(map(len, strings), np.int64, len(strings))
            _check_lengths(lengths, role)
            text = "".join(strings)
        except TypeError:
            row = next(row for row, item in enumerate(strings) if not isinstance(item, str))
            raise InputTypeError(
                f"{role} row {{row}} is {reprlib.repr(strings[row])}, not a string", row_index=row
            ) from None
        return cls(PackedStrings.from_text(text, lengths))

    @classmethod
    def from_state(cls, state: State) -> Self:
        utf8, offsets = state["text"], state["offsets"]
        if (utf8.dtype, utf8.ndim, offsets.dtype.kind, offsets.ndim) != (np.uint8, 1, "i", 1):
            raise ValueError("its strings are not bytes with offsets")
        offsets = offsets.astype(np.int64)
        if offsets[:1].tolist() != [0] or offsets[-1] != len(utf8) or (np.diff(offsets) < 0).any():
            raise ValueError("its strings' offsets are out of order")
        text = utf8.tobytes().decode(*_UTF8)
        if len(text) < len(utf8):
            continuations = _find_continuation_bytes(utf8)
            skipped_counts = np.searchsorted(continuations, offsets)
            if (np.append(continuations, -1)[skipped_counts] == offsets).any():
                raise ValueError("a string starts in the middle of a character")
            offsets -= skipped_counts
        lengths = np.diff(offsets)
        _check_lengths(lengths, "item")
        return cls(PackedStrings.from_text(text, lengths))

    def to_state(self) -> State:
        """Return the strings as UTF-8, and the byte offset at which each starts."""
        utf8 = np.frombuffer(self.strings.decode_text().encode(*_UTF8), np.uint8)
        continuations, offsets = (
            _find_continuation_bytes(utf8),
            compute_offsets(self.strings.lengths),
        )
        offsets += np.searchsorted(continuations - np.arange(len(continuations)), offsets, "right")
        return {"text": utf8, "offsets": offsets}

    def __len__(self) -> int:
        return len(self.strings.lengths)

    @property
    def is_cheap(self) -> bool:
        return len(self.strings.text) <= MAX_CHEAP_LENGTH * (len(self) + 1)

    @cached_property
    def max_length(self) -> int:
        return int(self.strings.lengths.max(initial=0))

    def convert_items(self, items: Any, role: str = "query") -> Self:
        return self.from_items(items, role)

    def parse_single_query(self, queries: Any) -> PackedStrings | None:
        if type(queries) is list and len(queries) == 1:
            query = queries[0]
            if type(query) is str and len(query) <= MAX_LANE_LENGTH:
                return PackedStrings.from_string(query)
        return None

    def take_rows(self, rows: np.ndarray) -> Self:
        return type(self)(self.strings.take_rows(rows))

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        return cls(PackedStrings.from_parts([part.strings for part in parts]))

    def compute_hashes(self) -> np.ndarray:
        return self.strings.compute_hashes()

    def compute_pair_distances(
        self,
        rows: np.ndarray,
        other: Self,
        other_rows: np.ndarray,
        thresholds: np.ndarray | None = None,
    ) -> np.ndarray:
        thresholds = np.full(len(self), np.inf) if thresholds is None else thresholds
        thresholds = np.minimum(thresholds, MAX_STRING_LENGTH)
        if self.max_length <= MAX_LANE_LENGTH:
            return self._compute_in_lanes(rows, other, other_rows, thresholds)
        lengths, other_lengths = self.strings.lengths[rows], other.strings.lengths[other_rows]
        run_sizes = np.diff(np.flatnonzero(np.diff(rows, prepend=-1, append=-1)))
        is_filled = run_sizes.repeat(run_sizes) >= MIN_FILLED_LANES
        is_lane = np.minimum(lengths, other_lengths) <= MAX_LANE_LENGTH
        is_lane |= is_filled & (np.maximum(lengths, other_lengths) <= MAX_FILLED_LANE_LENGTH)
        distances = np.empty(len(rows))
        distances[is_lane] = self._compute_in_lanes(
            rows[is_lane], other, other_rows[is_lane], thresholds
        )
        for pair in np.flatnonzero(~is_lane).tolist():
            row, other_row = rows[pair], other_rows[pair]
            distances[pair] = compute_long_distance(
                self.strings, row, other.strings, other_row, int(thresholds[row])
            )
        return distances

    def _compute_in_lanes(
        self, rows: np.ndarray, other: Self, other_rows: np.ndarray, thresholds: np.ndarray
    ) -> np.ndarray:
        workspace = LaneWorkspace.allocate_arrays(self.max_length)
        distances, pair = np.empty(len(rows)), 0
        while pair < len(rows):
            raise_if_cancelled()
            pair = compute_pair_slice(
                self.strings,
                rows,
                other.strings,
                other_rows,
                thresholds,
                workspace,
                pair,
                distances,
            )
        return distances


def _to_list(items: Any, role: str) -> list[Any]:
    if isinstance(items, list):
        return items
    if isinstance(items, np.ndarray):
        items = (items[:, 0] if items.shape[1:] == (1,) else items).tolist()
    require_sequence(items, "string", role)
    return list(items)


def _find_continuation_bytes(utf8: np.ndarray) -> np.ndarray:
    """Return the indices of the bytes that start no character."""
    return np.flatnonzero(utf8 & 0xC0 == 0x80)


def _check_lengths(lengths: np.ndarray, role: str) -> None:
    if lengths.max(initial=0) > MAX_STRING_LENGTH:
        row = np.argmax(lengths > MAX_STRING_LENGTH)
        raise TooLargeError(
            f"{role} row {{row}} has {lengths[row]:,} characters, "
            f"and the limit is {MAX_STRING_LENGTH:,}",
            row_index=row,
        )
