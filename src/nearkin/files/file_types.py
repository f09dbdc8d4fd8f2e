"""Tell nearkin's own stored files from users' data files."""

from pathlib import Path
from typing import Literal

from nearkin.storage.archive import MANIFEST_NAME

type StoredType = Literal["index", "lesson"]

_STORED_TYPES: dict[str, StoredType] = {".nk": "index", ".lesson": "lesson"}
# The first member's name follows a ZIP file's local header of this size.
_ZIP_HEADER_BYTES = 30


def detect_stored_type(path: Path) -> StoredType | None:
    """Return "index" or "lesson" by a file's first bytes, else by its extension; otherwise None."""
    head = b""
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(64)
    if head.startswith(b"SQLite format"):
        return "lesson"
    if head.startswith(b"PK") and head.startswith(MANIFEST_NAME.encode(), _ZIP_HEADER_BYTES):
        return "index"
    return _STORED_TYPES.get(path.suffix.lower())
