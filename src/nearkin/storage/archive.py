"""Store a tree of JSON values and numeric arrays as an uncompressed ZIP, without pickle.

Members, in order:

- ``manifest.json``: the tree, in which ``{"$array": "0.npy"}`` refers to an array member.
- ``0.npy``, ``1.npy``, …: the arrays, in version 2.0 of NumPy's format.
- ``digest.txt`` (optional): the SHA-256 of the manifest and of every array member's CRC-32. The
  CRCs detect corrupt bytes; the digest detects a member that was rewritten with a valid CRC.
"""

import hashlib
import io
import json
import math
import reprlib
import struct
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from deflate import crc32  # Ten times as fast as zlib's, which would dominate the loading time.

from nearkin.errors import FormatError, InputTypeError

#: Dicts and lists of JSON values, with numeric NumPy arrays as further leaves.
type State = dict[str, Any]

MANIFEST_NAME = "manifest.json"
DIGEST_NAME = "digest.txt"

#: The byte at which a ZIP's local header ends and the member's name starts.
LOCAL_HEADER_SIZE = 30

_ARRAY_KEY = "$array"
_NUMERIC_KINDS = "biufcM"

# An empty array occupies no bytes, whatever its shape. No axis of one may be longer than both
# this and the size of the file.
_MAX_EMPTY_AXIS_LENGTH = 2**20

# Bytes read at a time. A chunk must still be in cache when it is checksummed;
# smaller chunks cost more system calls.
_CHUNK_SIZE = 2**20

# Arrays start on a cache line, so that no SIMD load spans two.
_ALIGNMENT = 64


@dataclass(frozen=True)
class GatheredArray:
    """The concatenation of `array[rows]` for each part, which is written without being built."""

    parts: list[tuple[np.ndarray, np.ndarray]]

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(*(array for array, _ in self.parts))

    @property
    def shape(self) -> tuple[int, ...]:
        return sum(len(rows) for _, rows in self.parts), *self.parts[0][0].shape[1:]

    def iter_chunks(self) -> Iterator[np.ndarray]:
        """Yield consecutive rows of the result."""
        dtype = self.dtype
        for array, rows in self.parts:
            step = max(_CHUNK_SIZE // array[:1].nbytes, 1)
            for start in range(0, len(rows), step):
                yield array.take(rows[start : start + step], axis=0).astype(dtype, copy=False)

    def to_array(self) -> np.ndarray:
        """Build the result."""
        result, start = np.empty(self.shape, self.dtype), 0
        for chunk in self.iter_chunks():
            result[start : start + len(chunk)] = chunk
            start += len(chunk)
        return result


def write_archive(file: IO[bytes], state: State, *, add_digest: bool = False) -> None:
    """Write `state` to a seekable `file`; raise `InputTypeError` unless it is JSON and arrays."""
    arrays: dict[str, np.ndarray | GatheredArray] = {}

    def encode_value(value: Any) -> Any:
        if isinstance(value, np.bool_ | np.integer | np.float16 | np.float32):
            return value.item()
        if (
            not isinstance(value, np.ndarray | GatheredArray)
            or value.dtype.kind not in _NUMERIC_KINDS
        ):
            raise TypeError(f"{reprlib.repr(value)} is neither JSON nor an array of numbers")
        name = f"{len(arrays)}.npy"
        arrays[name] = value
        return {_ARRAY_KEY: name}

    try:
        manifest = json.dumps(state, default=encode_value).encode()
        if manifest.count(f'{{"{_ARRAY_KEY}": '.encode()) != len(arrays):
            raise ValueError(f"the key {_ARRAY_KEY!r} is reserved")
    except (TypeError, ValueError, RecursionError) as error:
        raise InputTypeError(f"cannot store this: {error}") from error
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST_NAME), manifest)
        for name, array in arrays.items():
            _write_array(archive, file, name, array)
        if add_digest:
            digest = _compute_digest(manifest, archive.infolist())
            archive.writestr(zipfile.ZipInfo(DIGEST_NAME), digest)


def _write_array(
    archive: zipfile.ZipFile, file: IO[bytes], name: str, array: np.ndarray | GatheredArray
) -> None:
    """Append a `.npy` member. `ZipFile.open` would copy each chunk, and use zlib's CRC."""
    header = io.BytesIO()
    fields = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_2_0(header, fields)
    entry = zipfile.ZipInfo(name)
    entry.file_size = entry.compress_size = (
        header.tell() + math.prod(array.shape) * array.dtype.itemsize
    )
    entry.header_offset, entry.CRC = file.tell(), crc32(header.getvalue())
    file.write(entry.FileHeader(zip64=True) + header.getvalue())
    for chunk in array.iter_chunks() if isinstance(array, GatheredArray) else [array]:
        content: Any = np.ascontiguousarray(chunk).reshape(-1).view(np.uint8)
        entry.CRC = crc32(content, entry.CRC)
        file.write(content)
    archive.start_dir = file.tell()
    file.seek(entry.header_offset)
    file.write(entry.FileHeader(zip64=True))
    file.seek(archive.start_dir)
    archive.filelist.append(entry)


def read_archive(file: IO[bytes], name: str) -> State:
    """Read what `write_archive` wrote. Errors refer to the file as `name`."""
    return ArchiveReader(file, name).read_state()


class ArchiveReader:
    """Reads an archive in two steps, so that its format version can be checked first.

    Attributes
    ----------
    header : dict
        The top-level scalars of the manifest.
    has_digest : bool
        Whether the archive has a digest, which `read_state` verifies.
    """

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._name = name
        self._members: dict[int, ArrayMember] = {}
        with _translate_read_errors(name):
            file_size = file.seek(0, io.SEEK_END)
            with zipfile.ZipFile(file) as archive:
                # Nothing is compressed, so a file cannot demand more memory than its own size.
                entries = archive.infolist()
                is_compressed = any(entry.compress_type for entry in entries)
                if is_compressed or sum(entry.file_size for entry in entries) > file_size:
                    raise ValueError("it unpacks to more than its own size")
                unused_entries = {entry.filename: entry for entry in entries}
                manifest = archive.read(MANIFEST_NAME)
                self.has_digest = DIGEST_NAME in unused_entries
                self._is_modified = self.has_digest and (
                    archive.read(DIGEST_NAME) != _compute_digest(manifest, entries)
                )

            def decode_node(node: State) -> Any:
                if node.keys() != {_ARRAY_KEY}:
                    return node
                member = ArrayMember(file, name, unused_entries.pop(node[_ARRAY_KEY]), file_size)
                self._members[id(member.array)] = member
                return member.array

            self._state = json.loads(manifest, object_hook=decode_node)
            if not isinstance(self._state, dict):
                raise ValueError("its manifest is not an object")
        self.header = {k: v for k, v in self._state.items() if isinstance(v, str | int | float)}

    def read_state(self, deferred_key: tuple[str, str] | None = None) -> State:
        """Read and verify the arrays, and return the tree.

        If `deferred_key` is the path of an array, the tree holds an unread `ArrayMember` there.
        """
        with _translate_read_errors(self._name):
            if self._is_modified:
                raise ValueError("its members do not match their digest")
            if deferred_key is not None:
                parent, key = self._state[deferred_key[0]], deferred_key[1]
                if id(parent.get(key)) in self._members:
                    parent[key] = self._members.pop(id(parent[key]))
        for member in self._members.values():
            member.read_array()
        return self._state


class ArrayMember:
    """A `.npy` member of an open archive. `array` is allocated, but uninitialised until read."""

    def __init__(self, file: IO[bytes], name: str, entry: zipfile.ZipInfo, file_size: int) -> None:
        self._file, self._name, self._entry = file, name, entry
        file.seek(entry.header_offset + LOCAL_HEADER_SIZE - 4)
        self._start = file.seek(sum(struct.unpack("<HH", file.read(4))), io.SEEK_CUR)
        if np.lib.format.read_magic(file) != (2, 0):
            raise ValueError(f"{entry.filename} is not in version 2.0 of the .npy format")
        (header_length,) = struct.unpack("<I", length_field := file.read(4))
        header = io.BytesIO(length_field + file.read(min(header_length, entry.file_size)))
        shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(header)
        self._header_size = file.tell() - self._start
        if dtype.kind not in _NUMERIC_KINDS:
            raise ValueError(f"{entry.filename} does not hold numbers")
        has_size = math.prod(shape) * dtype.itemsize == entry.file_size - self._header_size
        if not has_size or max(shape, default=0) > max(file_size, _MAX_EMPTY_AXIS_LENGTH):
            raise ValueError(f"{entry.filename} is not the size that it claims")
        self._is_native = dtype.isnative
        self.array = allocate_array(shape, dtype.newbyteorder("="), "F" if is_fortran else "C")

    def read_array(self) -> np.ndarray:
        """Read the member into `array`, and return that."""
        buffer = self.array.reshape(-1, order="A").view(np.uint8)
        starts = range(0, len(buffer), _CHUNK_SIZE)
        for _ in self._read_chunks(buffer[start : start + _CHUNK_SIZE] for start in starts):
            pass
        return self.array if self._is_native else self.array.byteswap(inplace=True)

    def iter_row_chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (first row, C-contiguous rows) in one reused buffer, leaving `array` untouched.

        The CRC is verified after the last chunk, so no row may be trusted before the end.
        """
        array = self.array
        if not (self._is_native and array.flags.c_contiguous and array.size):
            yield 0, np.ascontiguousarray(self.read_array())
            return
        step = max(_CHUNK_SIZE // array[:1].nbytes, 1)
        buffer, starts = np.empty((step, *array.shape[1:]), array.dtype), range(0, len(array), step)
        chunks = [buffer[: len(array) - start] for start in starts]
        filled = self._read_chunks(chunk.reshape(-1).view(np.uint8) for chunk in chunks)
        for start, chunk, _ in zip(starts, chunks, filled, strict=True):
            yield start, chunk

    def _read_chunks(self, chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Fill each byte buffer in turn and yield it; after the last, verify the CRC-32."""
        file: Any = self._file
        with _translate_read_errors(self._name):
            file.seek(self._start)
            checksum = crc32(file.read(self._header_size))
            for chunk in chunks:
                if file.readinto(chunk) != len(chunk):
                    raise ValueError(f"{self._entry.filename} is truncated")
                checksum = crc32(chunk, checksum)
                yield chunk
            if checksum != self._entry.CRC:
                raise ValueError(f"bad CRC-32 for {self._entry.filename}")


def allocate_array(shape: tuple[int, ...], dtype: np.dtype, order: Any = "C") -> np.ndarray:
    """Return an uninitialised array that starts on a cache line."""
    buffer = np.empty(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, buffer.data, -buffer.ctypes.data % _ALIGNMENT, order=order)


def is_same_state(first: State, second: State) -> bool:
    """Return whether two states would be stored as the same bytes."""
    first_file, second_file = io.BytesIO(), io.BytesIO()
    write_archive(first_file, first)
    write_archive(second_file, second)
    return first_file.getvalue() == second_file.getvalue()


@contextmanager
def translate_state_errors(subject: str) -> Iterator[None]:
    """Re-raise an error in decoding a stored `subject` as a `FormatError`, chained to its cause.

    A value of the wrong JSON type surfaces as a `TypeError` or an `AttributeError`.
    """
    try:
        yield
    except FormatError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise FormatError(f"the stored {subject} is damaged ({error})") from error


def require_valid(condition: Any, subject: str) -> None:
    """Raise `ValueError` unless `condition`; `translate_state_errors` reports that as damage."""
    if not condition:
        raise ValueError(f"{subject} are not valid")


@contextmanager
def _translate_read_errors(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # zipfile, json and NumPy raise many types for corrupt bytes.
        raise FormatError(f"{name} is cut off or damaged ({error})") from error


def _compute_digest(manifest: bytes, entries: list[zipfile.ZipInfo]) -> bytes:
    checksums = sorted(f"{e.filename} {e.CRC}\n" for e in entries if e.filename.endswith(".npy"))
    return hashlib.sha256(manifest + "".join(checksums).encode()).hexdigest().encode()
