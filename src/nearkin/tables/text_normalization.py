"""Normalise text, so that spellings that a reader cannot tell apart are equal."""

import re
import unicodedata

_STRAIGHT_PUNCTUATION = tuple(zip("‘’“”–—", "''\"\"--", strict=True))
# Soft hyphen, zero-width space, word joiner, byte-order mark and the directional marks. The
# zero-width joiner and non-joiner are not here: they change how emoji and Persian are drawn.
_ZERO_WIDTH = "\u00ad\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff"
# The space separators other than U+0020.
_SPACES = "\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000"
_ZERO_WIDTH_PATTERN, _SPACE_PATTERN = re.compile(f"[{_ZERO_WIDTH}]"), re.compile(f"[{_SPACES}]")
_INVISIBLE_PATTERN = re.compile(f"[{_ZERO_WIDTH}{_SPACES}]")


def fold_text(text: str) -> str:
    """Remove differences of case, width, spacing, quote shape and invisible characters."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _ZERO_WIDTH_PATTERN.sub("", text))
        for typographic, straight in _STRAIGHT_PUNCTUATION:  # Far faster than `str.translate`.
            text = text.replace(typographic, straight)
    return " ".join(text.casefold().split())


def strip_invisible(texts: list[str]) -> list[str]:
    """Remove outer spaces and zero-width characters; normalise other spaces, and accents to NFC."""
    joined = "\0".join(texts)
    if not joined.isascii() and (
        _INVISIBLE_PATTERN.search(joined) or not unicodedata.is_normalized("NFC", joined)
    ):
        texts = [text if text.isascii() else _normalize_visible(text) for text in texts]
    return list(map(str.strip, texts))


def normalize_category(cell: str) -> str:
    """Fold a category value. Case counts only in codes of up to two letters, such as Aa and aa."""
    label = fold_text(cell)
    if len(label) <= 2 and label not in ("no", "na"):
        return _ZERO_WIDTH_PATTERN.sub("", cell).strip()
    return label.removesuffix(".")


def normalize_name(name: object) -> str:
    """Return the key under which a column or sheet name is looked up."""
    return fold_text(str(name))


def _normalize_visible(text: str) -> str:
    return unicodedata.normalize("NFC", _SPACE_PATTERN.sub(" ", _ZERO_WIDTH_PATTERN.sub("", text)))
