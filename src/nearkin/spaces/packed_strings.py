"""Store a list of strings as byte planes, so that kernels compare any script with byte vectors.

A string has one, two or three planes, as its largest code point needs: first the low byte of every
character, then the next byte of every character.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.runtime.casts import int64, uint64
from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import load_vector, store_vector

MAX_PLANES = 3

# `text` ends with this many zero bytes, so that a vector load at any character stays inside it.
PADDING = 32

_PADDING_BYTES = bytes(PADDING)
_UTF32 = ("utf-32-le", "surrogatepass")


class PackedStrings(NamedTuple):
    """The planes of string i are `text[offsets[i] : offsets[i + 1]]`."""

    text: np.ndarray  # uint8 (offsets[-1] + PADDING,)
    offsets: np.ndarray  # int64 (string_count + 1,)
    lengths: np.ndarray  # int32 (string_count,), in code points

    @classmethod
    def from_text(cls, text: str, lengths: np.ndarray) -> Self:
        """Pack the consecutive substrings of `text` that have these `lengths`."""
        offsets, lengths = compute_offsets(lengths), lengths.astype(np.int32)
        try:
            planes = np.frombuffer(text.encode("latin-1"), np.uint8)
        except UnicodeEncodeError:
            planes = np.empty(MAX_PLANES * len(text), np.uint8)
            _split_planes(np.frombuffer(text.encode(*_UTF32), np.int32), lengths, planes, offsets)
        padding = np.frombuffer(_PADDING_BYTES, np.uint8)
        return cls(np.concatenate((planes[: offsets[-1]], padding)), offsets, lengths)

    @classmethod
    def from_string(cls, string: str) -> Self:
        """Pack one string, with less overhead than `from_text`."""
        length = len(string)
        if not string.isascii():
            return cls.from_text(string, np.array([length]))
        text = np.frombuffer(bytearray(string.encode() + _PADDING_BYTES), np.uint8)
        return cls(text, np.array((0, length)), np.array((length,), np.int32))

    @classmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([*(part.text[:-PADDING] for part in parts), parts[0].text[-PADDING:]]),
            compute_offsets(np.concatenate([np.diff(part.offsets) for part in parts])),
            np.concatenate([part.lengths for part in parts]),
        )

    def take_rows(self, rows: np.ndarray) -> Self:
        source_offsets = self.offsets[:-1].take(rows)
        offsets = compute_offsets(self.offsets[1:].take(rows) - source_offsets)
        text = np.empty(offsets[-1] + PADDING, np.uint8)
        _copy_strings(self.text, source_offsets, text, offsets)
        text[-PADDING:] = 0
        return type(self)(text, offsets, self.lengths.take(rows))

    def decode_text(self) -> str:
        """Return the concatenation of all strings."""
        if self.offsets[-1] == self.lengths.sum():
            return str(self.text[:-PADDING].data, "latin-1")
        code_points = np.empty(self.lengths.sum(), np.int32)
        _merge_planes(self, code_points)
        return str(code_points.data, *_UTF32)

    def compute_hashes(self) -> np.ndarray:
        hashes = np.empty(len(self.lengths), np.int64)
        _hash_strings(self, hashes)
        return hashes.view(np.uint64)


def compute_offsets(sizes: np.ndarray) -> np.ndarray:
    """Return the int64 prefix sums of `sizes`, from 0 to the total."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(dtype=np.int64, out=offsets[1:])
    return offsets


@inline_kernel
def locate_string(strings: PackedStrings, row: Any) -> tuple[Any, Any, Any]:
    """Return the start of a string in `text`, its length, and the end of its last plane."""
    row = uint64(row)
    return strings.offsets[row], int64(strings.lengths[row]), strings.offsets[row + uint64(1)]


@inline_kernel
def read_code_point(text: np.ndarray, index: Any, length: Any, stop: Any) -> Any:
    """Return the code point whose low byte is `text[index]`, in a string that ends at `stop`."""
    code_point = int64(text[uint64(index)])
    if index + length < stop:
        code_point |= text[uint64(index + length)] << 8
        if index + 2 * length < stop:
            code_point |= text[uint64(index + 2 * length)] << 16
    return code_point


@nonallocating_kernel
def _split_planes(
    code_points: np.ndarray, lengths: np.ndarray, text: np.ndarray, offsets: np.ndarray
) -> None:
    start = size = 0
    for row in range(len(lengths)):
        stop, used_bits = start + lengths[row], 1
        for index in range(start, stop):
            used_bits |= code_points[index]
        shift = 0
        while used_bits >> shift:
            for index in range(start, stop):
                text[size] = code_points[index] >> shift
                size += 1
            shift += 8
        start, offsets[row + 1] = stop, size


@nonallocating_kernel
def _merge_planes(strings: PackedStrings, code_points: np.ndarray) -> None:
    count = 0
    for row in range(len(strings.lengths)):
        start, length, stop = locate_string(strings, row)
        for index in range(start, start + length):
            code_points[count] = read_code_point(strings.text, index, length, stop)
            count += 1


@nonallocating_kernel
def _copy_strings(
    source: np.ndarray, source_offsets: np.ndarray, text: np.ndarray, offsets: np.ndarray
) -> None:
    """Copy whole vectors: the next string overwrites the bytes copied past the end of one."""
    for row in range(len(source_offsets)):
        for index in range(0, offsets[row + 1] - offsets[row], PADDING):
            vector = load_vector(source, source_offsets[row] + index, PADDING)
            store_vector(text, offsets[row] + index, vector)


@nonallocating_kernel
def _hash_strings(strings: PackedStrings, hashes: np.ndarray) -> None:
    """Compute FNV-1a."""
    for row in range(len(hashes)):
        value = -0x340D631B7BDDDCDB
        for index in range(strings.offsets[row], strings.offsets[row + 1]):
            value = (value ^ strings.text[uint64(index)]) * 0x100000001B3
        hashes[row] = value
