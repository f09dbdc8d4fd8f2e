"""Check the size of an XLSX workbook from its XML, before Calamine allocates memory for it."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nearkin.files import limits

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
_SHARED_STRING_CELL = re.compile(rb"""\bt=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d+)<""")
_SHARED_STRING_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>")
_MIN_SHARED_CELL_BYTES = len(b'<c t="s"><v>0</v></c>')
CHUNK_BYTES = 1 << 22


def check_workbook_size(path: Path) -> None:
    limits.check_unpacked_size(path)
    with zipfile.ZipFile(path) as archive:
        sheets = [n for n in archive.namelist() if "worksheets/" in n and n.endswith(".xml")]
        for sheet in sheets:
            _check_extent(archive, sheet, path)
        _check_shared_strings(archive, sheets, path)


def parse_column_letters(letters: bytes) -> int:
    """Return 1 for A, and 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))


def _check_extent(archive: zipfile.ZipFile, sheet: str, path: Path) -> None:
    """Calamine allocates the whole rectangle, so one distant cell could take all memory."""
    column_letters, row_count = {b"A"}, 0
    for cells in map(_FILLED_CELL.findall, iter_xml_chunks(archive, sheet)):
        column_letters.update(column for column, _ in cells)
        row_count = max([row_count, *(int(row) for _, row in cells)])
    last = max(column_letters, key=lambda column: (len(column), column))
    width = parse_column_letters(last)
    limits.check_shape(row_count, width, f"{path}, up to cell {last.decode()}{row_count},")


def _check_shared_strings(archive: zipfile.ZipFile, sheets: list[str], path: Path) -> None:
    """A string is stored once, but Calamine copies it into every cell that uses it."""
    ends, offset = [0], 0
    for name in archive.namelist():
        if name.lower().endswith("sharedstrings.xml"):
            for chunk in iter_xml_chunks(archive, name):
                ends += [offset + match.end() for match in _SHARED_STRING_END.finditer(chunk)]
                offset += len(chunk)
    sizes = np.diff(ends)
    for sheet in sheets:
        # Most sheets could not reach the limit even with the longest string in every cell.
        max_cell_count = archive.getinfo(sheet).file_size // _MIN_SHARED_CELL_BYTES
        if max_cell_count * sizes.max(initial=0) <= limits.MAX_TEXT_BYTES:
            continue
        total = 0
        for chunk in iter_xml_chunks(archive, sheet):
            indices = np.array(list(map(int, _SHARED_STRING_CELL.findall(chunk))), np.int64)
            total += int(sizes.take(indices, mode="clip").sum())
            unit = "or more bytes of text once unpacked"
            limits.check_limit(total, limits.MAX_TEXT_BYTES, unit, path)


def iter_xml_chunks(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Yield a member's XML, split before closing tags so that each tag stays with its value."""
    remainder = b""
    with archive.open(name) as member:
        while chunk := member.read(CHUNK_BYTES):
            text = remainder + chunk
            end = text.rfind(b"></", -CHUNK_BYTES // 2) + 1 or len(text)
            yield text[:end]
            remainder = text[end:]
    yield remainder
