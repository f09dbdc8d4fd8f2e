"""Read a file, a gzip file or standard input as text."""

import codecs
import gzip
import sys
from contextlib import suppress
from pathlib import Path

import webencodings

from nearkin.errors import InputError
from nearkin.files import limits
from nearkin.tables.ambiguity import AmbiguousInputError

STANDARD_INPUT = Path("-")
# Offered when bytes are not UTF-8: the code pages in which Windows spreadsheets save CSV.
COMMON_ENCODINGS = ("cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949", "cp950")

_PIPE_CHUNK_BYTES = 1 << 24


def read_utf8(path: Path, encoding: str | None) -> bytes:
    """Decode by the byte-order mark, else by `encoding`, else as UTF-8; return UTF-8."""
    content = _read_bytes(path)
    try:
        codec = webencodings.Encoding(encoding or "utf-8", codecs.lookup(encoding or "utf-8"))
        if encoding or not content.isascii():
            content = webencodings.decode(content, codec, errors="strict")[0].encode()
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}; try cp1252 or cp932") from None
    except UnicodeDecodeError as error:
        line = count_line_breaks(error.object[: error.start]) + 1
        raise AmbiguousInputError(
            f"line {line} of {describe_path(path)} is not {error.encoding} text; name its encoding "
            "with --encoding, such as cp1252 (Western Windows) or cp932 (Japanese Windows)",
            f"line {line} is not {error.encoding} text",
            "encoding",
            COMMON_ENCODINGS,
        ) from None
    if content.count(b"\0", 0, 4096) > min(len(content), 4096) // 10:
        raise AmbiguousInputError(
            f"{describe_path(path)} is not text; if it is UTF-16, say so with --encoding utf-16-le",
            "the file is not text, or is UTF-16 without a byte-order mark",
            "encoding",
            ("utf-16-le", "utf-16-be"),
        )
    return content


def read_text(path: Path, encoding: str | None) -> str:
    """Return a whole document, decoded as by `read_utf8`, with \\n for each line break."""
    return read_utf8(path, encoding).decode().replace("\r\n", "\n").replace("\r", "\n")


def count_line_breaks(content: bytes) -> int:
    """Count LF, CRLF and CR."""
    count = content.count(b"\n")
    return count + content.count(b"\r") - content.count(b"\r\n") if b"\r" in content else count


def get_inherited_encoding(encoding: str | None, path: Path) -> str | None:
    """Return the encoding for a file that `encoding` was not named for: UTF-8 stays UTF-8."""
    if encoding and path.is_file():
        with suppress(InputError):
            if not read_utf8(path, None).isascii():
                return None
    return encoding


def describe_path(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def _read_bytes(path: Path) -> bytes:
    if path.suffix.lower() == ".gz":
        # The size is measured first and the bytes discarded, so that a refusal needs no memory.
        with gzip.open(path) as stream:
            size = stream.seek(limits.MAX_TEXT_BYTES + 1)
            limits.check_limit(size, limits.MAX_TEXT_BYTES, "or more bytes once unpacked", path)
            stream.seek(0)
            return stream.read()
    if path != STANDARD_INPUT and path.is_file():
        limits.check_limit(path.stat().st_size, limits.MAX_TEXT_BYTES, "bytes", path)
        return path.read_bytes()
    chunks = []
    with sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb") as pipe:
        while chunk := pipe.read(_PIPE_CHUNK_BYTES):
            chunks.append(chunk)
            size = sum(map(len, chunks))
            limits.check_limit(size, limits.MAX_TEXT_BYTES, "or more bytes", describe_path(path))
    return b"".join(chunks)
