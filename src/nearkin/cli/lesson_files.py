"""Where a command keeps a lesson, and how it detects that the source file has changed."""

import hashlib
from contextlib import suppress
from pathlib import Path

from nearkin.errors import InputError


def get_default_lesson_path(source_path: Path) -> Path:
    """Return the `.lesson` path beside a file or directory."""
    if source_path == Path("-"):
        raise InputError(
            "standard input has no path to put a lesson beside; give --lesson X.lesson"
        )
    if source_path.is_dir():
        directory = source_path if source_path.name not in ("", "..") else source_path.resolve()
        return directory.with_name(f"{directory.name}.lesson")
    return source_path.with_name(source_path.name.removesuffix(".gz")).with_suffix(".lesson")


def compute_file_digest(path: Path) -> str | None:
    """Return the SHA-256 of a regular file, or None for anything else or if it is unreadable."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()
    return None
