"""Read and write `.nk` files, without overwriting another kind of file or a concurrent change."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from nearkin.errors import FileError, FormatError
from nearkin.index import serialization
from nearkin.index.object_codec import decode_items, encode_items
from nearkin.storage.archive import (
    LOCAL_HEADER_SIZE,
    MANIFEST_NAME,
    ArchiveReader,
    ArrayMember,
    State,
    require_valid,
    translate_state_errors,
    write_archive,
)
from nearkin.storage.atomic_write import Source, replace_atomically
from nearkin.storage.file_lock import lock_file
from nearkin.storage.paths import PathLike, resolve_path, translate_write_errors, validate_path

FORMAT = "nearkin index"

# A file is recognised as an index by this many leading bytes, which hold the "format" key.
_HEAD_SIZE = 256


class IndexFiles:
    """The files that one index was read from and written to."""

    def __init__(self) -> None:
        #: The status of each file when this index last read or wrote it.
        self._statuses: dict[Path, os.stat_result] = {}
        self._origin: Path | None = None

    @contextmanager
    def open_tree(self, path: PathLike) -> Iterator[State]:
        """Yield the tree in the file at `path`. Dense rows are an unread `ArrayMember`."""
        try:
            file = validate_path(path).open("rb")
        except OSError as error:
            raise FileError(f"cannot read {path}: {error.strerror or error}") from error
        with file:
            self._origin = resolve_path(path)
            self._statuses[self._origin] = os.fstat(file.fileno())
            reader = _open_archive(file, path)
            tree = reader.read_state(deferred_key=("items", "values"))
            with translate_state_errors(f"index {path}"):
                require_valid(reader.has_digest or tree["version"] == 1, "its checksums")
                items = tree["items"]
                if isinstance(
                    items.get("values"), ArrayMember
                ) and not serialization.has_row_arrays(tree):
                    items["values"] = items["values"].read_array()
                tree["items"] = decode_items(items)
            yield tree

    def write_tree(self, path: PathLike, tree: State, sources: Iterable[Source | None]) -> None:
        """Write `tree` to `path`, no more readable than `sources` or the file it was read from."""
        target = resolve_path(path)
        if self._origin not in (None, target):
            sources = [*sources, self._statuses[self._origin]]
        tree = {"format": FORMAT, **tree, "items": encode_items(tree["items"])}
        with lock_file(path):
            with translate_write_errors(path):
                if target.exists():
                    self._check_replaceable(target, path)
            with (
                replace_atomically(path, sources=sources) as temporary,
                temporary.open("wb") as file,
            ):
                write_archive(file, tree, add_digest=True)
            self._statuses[target] = target.stat()

    def _check_replaceable(self, target: Path, path: PathLike) -> None:
        with target.open("rb") as file:
            head, status = file.read(_HEAD_SIZE), os.fstat(file.fileno())
        # An empty file holds nothing to lose, and is what `tempfile` hands out.
        if head and not (_is_archive(head) and f'"{FORMAT}"'.encode() in head):
            raise FileError(
                f"{path} exists and is not a nearkin index, so it is not replaced; save under "
                "another name, or delete it first"
            )
        if _get_signature(status) != _get_signature(self._statuses.get(target, status)):
            raise FileError(
                f"{path} has changed since this index was loaded from it; load it again, or save "
                "under another name"
            )


def _is_archive(head: bytes) -> bool:
    """Return whether `head` could be the start of an archive, however early it is cut off."""
    name = head[LOCAL_HEADER_SIZE : LOCAL_HEADER_SIZE + len(MANIFEST_NAME)]
    return b"PK".startswith(head[:2]) and MANIFEST_NAME.encode().startswith(name)


def _open_archive(file: IO[bytes], path: PathLike) -> ArchiveReader:
    """Check the format and the version, so that each kind of wrong file gets its own message."""
    head = file.read(_HEAD_SIZE)
    if head.startswith(b"SQLite format"):
        raise FormatError(f"{path} is not an index; if it is a lesson, use Lesson.open")
    if _is_archive(head):
        reader = ArchiveReader(file, str(path))
        version = reader.header.get("version")
        if reader.header.get("format") == FORMAT and type(version) is int:
            check_version(version, str(path))
            return reader
    raise FormatError(f"{path} is not a nearkin index")


def check_version(version: int, name: str) -> None:
    """Refuse the file or pickle `name` if a newer release wrote it."""
    if version > serialization.VERSION:
        raise FormatError(
            f"{name} is from a newer nearkin (format {version}; this one reads up to "
            f"{serialization.VERSION}); upgrade to open it"
        )


def _get_signature(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
