"""Hash cells by their meaning, so that a row is recognised however its file was saved."""

import hashlib
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from nearkin.tables.ambiguity import AmbiguousInputError
from nearkin.tables.arrow import match_strings
from nearkin.tables.columns import Column, TextColumn, ValueColumn, VectorColumn
from nearkin.tables.date_parsing import infer_date_order, infer_minutes_first
from nearkin.tables.images import ImageColumn
from nearkin.tables.notation import Notation, resolve_decimal_mark
from nearkin.tables.number_parsing import is_code, is_missing_marker
from nearkin.tables.parsing import list_non_iso_cells, parse_dates, parse_numbers

# Integers from this size on are hashed by their digits, which a float may not hold.
_MIN_CODE_MAGNITUDE = 10**15
_BOOLEAN_SPELLINGS = {"true": "True", "TRUE": "True", "false": "False", "FALSE": "False"}


def hash_cells(column: Column, declared: Notation, inferred: Notation) -> np.ndarray:
    """Return a uint64 for each cell; 0 for a missing value."""
    if isinstance(column, VectorColumn):
        return _hash_bytes((row.astype(np.float64) + 0.0).tobytes() for row in column.values)
    if isinstance(column, ImageColumn):
        return _hash_bytes(row.tobytes() for row in column.values)
    if isinstance(column, ValueColumn):
        numbers, kind = column.to_numbers(), column.values.dtype.kind
        if kind in "fMm" or (kind in "iu" and not (np.abs(numbers) >= _MIN_CODE_MAGNITUDE).any()):
            return _hash_numbers(numbers)
        column = column.to_text_column()
    numbers = _parse_leniently(column, declared, inferred)
    hashes = _hash_numbers(numbers)
    rows = np.flatnonzero(np.isnan(numbers) | match_strings(column.array, r"^\s*(0\d|\d{16})"))
    cells, codes = column.take_rows(rows).factorize_strings()
    normalized = (unicodedata.normalize("NFC", " ".join(cell.split())) for cell in cells)
    normalized = (_BOOLEAN_SPELLINGS.get(text, text) for text in normalized)
    text_hashes = _hash_bytes(text.encode("utf-8", "surrogatepass") for text in normalized).copy()
    text_hashes[np.array(list(map(is_missing_marker, cells)), bool)] = 0
    is_text = np.isnan(numbers[rows]) | np.array(list(map(is_code, cells)), bool)[codes]
    hashes[rows[is_text]] = text_hashes[codes[is_text]]
    return hashes


def _parse_leniently(column: TextColumn, declared: Notation, inferred: Notation) -> np.ndarray:
    """Return the cells as numbers, or as dates if none is a number; NaN for all other cells."""
    decimal = inferred.decimal or "."
    with suppress(AmbiguousInputError):
        decimal = resolve_decimal_mark(column, "", declared, inferred, Notation())
    numbers = parse_numbers(column, decimal).values
    if not np.isnan(numbers).all():
        return numbers
    cells = list_non_iso_cells(column)
    order = declared.dates or infer_date_order(cells) or inferred.dates or "dmy"
    return parse_dates(column, order, bool(infer_minutes_first(cells))).values


def _hash_numbers(numbers: np.ndarray) -> np.ndarray:
    # Adding 0.0 turns −0.0 into 0.0.
    return np.where(np.isnan(numbers), np.uint64(0), ~(numbers + 0.0).view(np.uint64))


def _hash_bytes(cells: Iterable[bytes]) -> np.ndarray:
    digests = b"".join(hashlib.blake2b(cell, digest_size=8).digest() for cell in cells)
    return np.frombuffer(digests, "<u8")
