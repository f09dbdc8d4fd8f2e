"""Find rows by the words in their cells, ignoring case and accents, and locate the matches."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nearkin.tables.table import Table
from nearkin.tables.text_normalization import fold_text

# Characters of context before a cell's first match, and in all.
LEADING_CONTEXT_LENGTH = 30
MAX_EXCERPT_LENGTH = 200

_COMBINING_ACCENTS = re.compile("[\u0300-\u036f]")
# Letters whose diacritic is not a combining character.
_STROKED_LETTERS = tuple(zip("øłđı", "oldi", strict=True))
# The Latin, Greek, Cyrillic and Armenian blocks end here. Later scripts join prefixes to a word,
# or have no spaces between words.
_END_OF_SPACED_SCRIPTS = "\u0590"


class KeywordQuery:
    """The terms of `text`. Each must start a word, unless `matches_inside_words` is true."""

    def __init__(self, text: str, matches_inside_words: bool = False) -> None:
        self.terms = sorted(set(fold_accents(text).split()), key=len, reverse=True)
        self.patterns = [_compile_term(term, matches_inside_words) for term in self.terms]
        id_match = re.fullmatch(r"#([0-9]{1,12})", text.strip())
        self.row_id = int(id_match[1]) if id_match else None

    def create_excerpt(self, cell: str) -> list[str] | None:
        """Return the text round the first match in `cell`, or None if there is no match.

        The parts at odd indices are matches, and the others are the text between them.
        """
        folded = fold_accents(cell)
        if not any(pattern.search(folded) for pattern in self.patterns):
            return None
        pieces = [fold_accents(character) or " " * character.isspace() for character in cell]
        offsets = [offset for offset, piece in enumerate(pieces) for _ in piece] + [len(cell)]
        any_term = re.compile("|".join(pattern.pattern for pattern in self.patterns))
        boundaries = [
            offsets[i] for match in any_term.finditer("".join(pieces)) for i in match.span()
        ]
        if not boundaries:
            return None
        start = cell.rfind(" ", 0, max(0, boundaries[0] - LEADING_CONTEXT_LENGTH)) + 1
        start = max(start, boundaries[0] - 2 * LEADING_CONTEXT_LENGTH)
        end = max(start + MAX_EXCERPT_LENGTH, boundaries[1])
        boundaries = [start, *(min(boundary, end) for boundary in boundaries), end]
        parts = [cell[left:right] for left, right in pairwise(boundaries)]
        while len(parts) > 3 and not parts[-2] and not parts[-1]:  # Matches beyond the excerpt.
            del parts[-2:]
        parts[0] = ("…" if start else "") + parts[0]
        parts[-1] += "…" if end < len(cell) else ""
        return parts


class KeywordIndex:
    """The folded text of each row of `table`, which has `row_count` rows even without columns."""

    def __init__(self, table: Table, row_count: int) -> None:
        columns = [table.get_strings(name) for name in table.names]
        self._row_count = row_count
        self._documents = [fold_accents(" ".join(cells)) for cells in zip(*columns, strict=True)]

    def find_rows(self, query: KeywordQuery) -> np.ndarray:
        """Return the rows that match every term. The query "#12" also finds row 12, first."""
        documents = self._documents
        rows: Sequence[int] = range(len(documents))
        for term, pattern in zip(query.terms, query.patterns, strict=True):
            rows = [
                row for row in rows if term in documents[row] and pattern.search(documents[row])
            ]
        if query.row_id is not None and query.row_id < self._row_count:
            rows = list(dict.fromkeys([query.row_id, *rows]))
        return np.array(rows, np.int64)


def fold_accents(text: str) -> str:
    """Return `fold_text(text)` without diacritics."""
    text = fold_text(text)
    if not text.isascii():
        text = _COMBINING_ACCENTS.sub("", unicodedata.normalize("NFD", text))
        for stroked, plain in _STROKED_LETTERS:
            text = text.replace(stroked, plain)
    return text


def _compile_term(term: str, matches_inside_words: bool) -> re.Pattern[str]:
    if matches_inside_words or not term[0].isalnum() or term[0] >= _END_OF_SPACED_SCRIPTS:
        return re.compile(re.escape(term))
    return re.compile((r"(?<!\d)" if term[0].isdigit() else r"(?<![^\W\d_])") + re.escape(term))
