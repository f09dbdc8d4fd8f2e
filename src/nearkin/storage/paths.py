"""Validate and resolve file paths, and name the path in write errors."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nearkin.errors import FileError, InputTypeError, NearkinError

type PathLike = str | os.PathLike[str]

# With a prefix and a suffix added, this many characters fit a 255-byte file name in any script.
_MAX_STEM_LENGTH = 50


def validate_path(path: PathLike) -> Path:
    """Return `path` as a `Path`; raise `InputTypeError` if it cannot name a file."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputTypeError(f"expected the path of a file, not {path!r:.60}")
    return Path(path)


def resolve_path(path: PathLike) -> Path:
    """Return the absolute path of `path`, with symbolic links resolved."""
    return validate_path(path).resolve()


def get_sibling_path(target: Path, suffix: str) -> Path:
    """Return the hidden path `.NAME.suffix` in the directory of `target`."""
    stem = target.name
    if len(stem) > _MAX_STEM_LENGTH:
        stem = f"{stem[:_MAX_STEM_LENGTH]}{zlib.crc32(os.fsencode(stem)):08x}"
    return target.with_name(f".{stem}.{suffix}")


@contextmanager
def translate_write_errors(path: PathLike) -> Iterator[None]:
    """Re-raise an `OSError` as a `FileError` that names `path`."""
    try:
        yield
    except NearkinError:
        raise
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error
