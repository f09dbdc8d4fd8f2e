"""Find the header in the first rows of a grid of cells, below any titles, comments and notes.

The strongest evidence is a *typed* column, which holds mostly numbers or dates: a header has a word
there, and a data row has a value. A table of text alone is classified by its vocabulary and by the
shape of its cells, and is refused if neither decides.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearkin.files.formats.header_vocabulary import (
    contains_heading_word,
    is_heading,
    is_item_heading,
    is_note,
    is_qualified_number,
    is_unit_label,
)
from nearkin.files.formats.rows import (
    HEAD_COLUMNS,
    Row,
    count_censored,
    count_filled,
    find_typed_columns,
    get_column_cells,
    get_extent,
    is_comment,
    is_value,
)
from nearkin.files.formats.text_header import (
    classify_text_header,
    count_headings,
    has_header_vocabulary,
    is_column_name,
    resembles_column,
)
from nearkin.files.options import ReadOptions
from nearkin.formatting import format_count
from nearkin.tables.ambiguity import AmbiguousInputError
from nearkin.tables.date_parsing import is_date
from nearkin.tables.number_parsing import is_missing_marker, is_number, parse_number
from nearkin.tables.text_normalization import normalize_name

# A row is skipped only in favour of a header within this many rows below it.
LOOKAHEAD_ROWS = 12
# A second row with this many distinct words in typed columns is a header, whatever the words.
MIN_SECOND_HEADER_WORDS = 5

_YEAR = re.compile(r"(19|20)\d\d")
_IDENTIFIER = re.compile(r"[a-z_]+")


@dataclass(frozen=True)
class Layout:
    """Where a table starts.

    Attributes
    ----------
    names : list of str, or None
        The column names; None if there is no header.
    start : int
        The index of the first row below the header.
    width : int
    notes : list of str
    header_rows : list of rows
        The header as it stands in the file, to recognise where it is repeated.
    """

    names: Row | None
    start: int
    width: int
    notes: list[str] = field(default_factory=list)
    header_rows: list[Row] = field(default_factory=list)

    def get_key_cells(self) -> list[tuple[int, str]]:
        """Return the column and text of the last filled cell of each header row."""
        return [(get_extent(row) - 1, row[get_extent(row) - 1]) for row in self.header_rows]


class _TypedCells(NamedTuple):
    """The cells that a row has in the typed columns, apart from missing-value markers."""

    values: Row
    words: Row


def detect_layout(rows: list[Row], line_numbers: np.ndarray, options: ReadOptions) -> Layout:
    """Return the layout of a grid's first rows, or raise `AmbiguousInputError`."""
    indices = [index for index, row in enumerate(rows) if any(map(str.strip, row))]
    if not indices:
        return Layout(None, len(rows), 1)
    if options.header is False:
        return Layout(None, 0, max(map(get_extent, rows)))
    grid = _Grid([rows[index] for index in indices], [int(line_numbers[i]) for i in indices])
    top = 0 if options.skip_rows is not None else grid.find_first_table_row(options.expected)
    first, below = grid.rows[top], grid.rows[top + 1 :]
    notes = [f"skipped {format_count(grid.lines[top] - 1, 'line')} above the table"] if top else []
    if not (options.header or _has_names(first, options.expected) or grid.is_header(top)):
        notes.append("found no header, so the first row is data (--header if it is not)")
        return Layout(None, indices[top], max(map(get_extent, [first, *below])), notes)
    is_guess = options.header is None and not (grid.typed or _has_names(first, options.expected))
    if is_guess and below and grid.width > 1 and not has_header_vocabulary(first):
        notes.append(f"took line {grid.lines[top]} for the header (--no-header if it is not)")
    names, header_rows = _clean_names(first), [first]
    while len(header_rows) < 3 and grid.is_header_continuation(top + 1, first):
        top += 1
        header_rows.append(grid.rows[top])
        names = _merge_names(names, _clean_names(grid.rows[top]), grid.width)
    if len(header_rows) > 1:
        notes.append(f"the header has {len(header_rows)} rows, and ends on line {grid.lines[top]}")
    if len(names) == grid.width - 1 and all(len(row) == grid.width for row in below):
        names = ["", *names]  # R writes no heading over its row names.
    if len(names) == 1 and not grid.typed:  # In a list of words, "name" may be an item too.
        header_rows = []
    return Layout(names, indices[top] + 1, len(names), notes, header_rows)


class _Grid:
    """The rows that are not blank, with their line numbers."""

    def __init__(self, rows: list[Row], lines: list[int]) -> None:
        self.rows, self.lines = rows, lines
        plain = [row for row in rows if not is_comment(row)] or rows[-1:]
        while len(plain) > 2 and is_note(plain[-1][0]):
            plain.pop()
        lower_half = plain[len(plain) // 2 :]
        extents = Counter(map(get_extent, lower_half))
        self.width = max(extents, key=lambda extent: (extents[extent], extent))
        self.typed = find_typed_columns(lower_half)

    def find_first_table_row(self, expected: tuple[str, ...]) -> int:
        top = 0
        while top + 1 < len(self.rows) and self._is_preamble(top):
            top += 1
        if self.width == 1:
            return top
        for index, row in enumerate(self.rows[: top + LOOKAHEAD_ROWS]):
            is_plausible = index == top or (self._could_name_columns(index) and not is_comment(row))
            if is_plausible and _has_names(row, expected) and (self.typed or len(expected) > 1):
                return index
        return self._skip_full_width_notes(top)

    def is_header(self, index: int) -> bool:
        row, below = self.rows[index], self._get_rows_below(index)
        values, words = self._get_typed_cells(row)
        if words and not self._has_data_words(index):
            if len(words) >= len(values) or any(map(contains_heading_word, row)):
                return True
            if self._are_column_labels(row, values, below) or not row[0].strip():
                return True
            raise self._create_header_error(index)
        if values:
            return self._are_column_labels(row, values, below)
        if self.typed:  # The row has no plain value where values belong.
            return is_item_heading(row[0])
        if get_extent(row) == 1:
            identifier_count = sum(bool(_IDENTIFIER.fullmatch(other[0])) for other in below)
            stands_out = _IDENTIFIER.fullmatch(row[0]) and not identifier_count and len(below) > 4
            return bool(stands_out) or is_item_heading(row[0])
        if (verdict := classify_text_header(row, below)) is None:
            raise self._create_header_error(index)
        return verdict

    def is_header_continuation(self, index: int, header: Row) -> bool:
        """Whether a row below the header holds units, or the names under headings or codes."""
        if index + 2 > len(self.rows):
            return False
        row = self.rows[index]
        values, words = self._get_typed_cells(row)
        names = header[: self.width]
        is_incomplete = not all(map(str.strip, names[1:])) or len(set(names)) < len(names)
        if values:  # Years, under headings that span them.
            return is_incomplete and self._are_column_labels(row, values, self.rows[index + 1 :])
        if row == header or self._has_data_words(index):
            return False
        other_cells = [cell.strip() for i, cell in enumerate(row) if i not in self.typed]
        if other_cells and set(other_cells) <= {"", "-"}:
            return bool(words) or ("-" in row and not any(other_cells))
        units = list(filter(is_unit_label, words))
        # One unit, or single letters, may be values: the size M, or the grades A and C.
        are_units = len(units) == len(words) > 1 and any(len(unit.strip()) > 1 for unit in units)
        if self._find_data_columns(index) and not are_units:
            return False
        if 2 * len(units) > len(words) or any(len(unit.strip()) > 2 for unit in units):
            return True
        distinct_count = len(set(words))
        if distinct_count >= MIN_SECOND_HEADER_WORDS:
            are_codes = 2 * sum(bool(re.search(r"\d", name)) for name in names) > len(names)
            return is_incomplete or are_codes or count_headings(row) >= count_headings(header) * 2
        return distinct_count > 1 and (is_incomplete or all(map(contains_heading_word, words)))

    def _is_preamble(self, index: int) -> bool:
        """Whether a row is a comment, a title in one cell, or a short row above a header."""
        row, following = self.rows[index : index + 2]
        values, words = self._get_typed_cells(row)
        later = range(index + 1, min(index + LOOKAHEAD_ROWS, len(self.rows)))
        has_header_below = any(map(self._has_only_words, later))
        if is_comment(row):
            is_commented_header = (
                get_extent(row) == self.width and len(words) == len(self.typed) > 0
            )
            return has_header_below or not is_commented_header
        if self.width == 1:
            is_separated = self._precedes_blank(index) and is_item_heading(following[0])
            is_title = is_separated or (has_header_below and bool(words))
            return is_title and not is_item_heading(row[0])
        filled_count = count_filled(row)
        if filled_count == 1 and row[0].strip() and not values:
            if has_header_below or len(row) == 1:
                return True
            is_separated = self.width > 2 or self._precedes_blank(index)
            if self.typed:
                return bool(words) and is_separated and not is_heading(row[0])
            return is_separated or " " in row[0] or count_headings(following) > 0
        numbers = list(filter(is_number, row))
        if len(numbers) > 2 and _compute_steps(numbers) == {1} and self._has_only_words(index + 1):
            return len(self.typed) > 1  # The columns' numbers, above their names.
        if not (2 * filled_count <= self.width or get_extent(row) < self.width):
            return False
        if row[0].strip() and not following[0].strip() and self._has_only_words(index + 1):
            return self._precedes_blank(index)  # The upper row of a header names the first column.
        if self.typed:
            names_typed_columns = len(words) == len(self.typed) or count_headings(row) > 1
            return has_header_below and not (words and names_typed_columns)
        return any(
            count_filled(self.rows[other]) > filled_count
            and count_headings(self.rows[other]) >= count_headings(row)
            and (self._precedes_blank(other - 1) or count_headings(self.rows[other]) > 1)
            and classify_text_header(self.rows[other], self._get_rows_below(other)) is not False
            for other in later
        ) and (count_headings(row) < 2 or filled_count == 2)

    def _skip_full_width_notes(self, top: int) -> int:
        """Return the row that names the columns best, of `top` and the rows just below it."""
        first = self.rows[top]
        later = range(top + 1, min(top + LOOKAHEAD_ROWS, len(self.rows) - 1))
        alternatives = [index for index in later if self._could_replace_header(index, top)]
        if not alternatives or (not self.typed and all(map(is_column_name, first))):
            return top
        best = max(alternatives, key=lambda index: count_headings(self.rows[index]))
        if self._is_prose(top) and not count_headings(first) > count_headings(self.rows[best]):
            return best
        if self._follows_notes(alternatives[-1], top):
            return alternatives[-1]
        if 2 * count_headings(first) >= self.width:
            return top
        # Without typed columns, a row of data such as "name,text" reads like a header too.
        are_notes = all(" " in "".join(map(str.strip, row)) for row in self.rows[top:best])
        if not self.typed and not (are_notes and len(alternatives) == 1):
            raise self._create_skip_rows_error([top, *alternatives])
        # A row of data can have words in its typed columns too, but only below other data.
        is_below_data = any(
            self._get_typed_cells(self.rows[i]).values for i in range(top + 1, best)
        )
        margin = count_headings(self.rows[best]) - count_headings(first)
        if margin > (1 if is_below_data and self._has_only_words(top) else 0):
            return best
        has_more_words = _count_words(first) > _count_words(self.rows[best])
        if (
            (alternatives[-1] > top + 1 or (has_more_words and len(self.typed) > 1))
            and not is_below_data
            and not count_headings(first)
        ):
            raise self._create_skip_rows_error([top, *alternatives])
        return top

    def _follows_notes(self, index: int, top: int) -> bool:
        """Whether a row of short names stands below several rows of longer text, from `top` on."""
        above, word_count = self.rows[top:index], _count_words(self.rows[index])
        if len(above) < 2 or not self.typed or has_header_vocabulary(above[0]):
            return False
        are_notes = all(_count_words(row) > word_count for row in above)
        is_data = (len(values) > len(words) for values, words in map(self._get_typed_cells, above))
        return are_notes and not any(is_data) and not self._find_data_columns(index)

    def _could_replace_header(self, index: int, top: int) -> bool:
        row, first = self.rows[index], self.rows[top]
        if row == first or not self._could_name_columns(index) or self._is_prose(index):
            return False
        if not self.typed:
            return 2 * count_headings(row) > self.width
        # "Ann" between "name" and "Bob" is data, whatever her other cells hold.
        headings = (first[i] for i in self._find_data_columns(index) if i < len(first))
        if index == top + 1 and any(map(is_column_name, headings)) and not self._is_prose(top):
            return False
        return not all(map(is_unit_label, self._get_typed_cells(row).words))

    def _find_data_columns(self, index: int) -> list[int]:
        """Return the text columns in which a row resembles those below; none if it names one."""
        cells = enumerate(map(str.strip, self.rows[index][:HEAD_COLUMNS]))
        texts = {
            i: cell for i, cell in cells if i not in self.typed and not is_missing_marker(cell)
        }
        if any(map(is_heading, texts.values())):
            return []
        below = self.rows[index + 1 :]
        return [
            i for i, cell in texts.items() if resembles_column(cell, get_column_cells(below, i))
        ]

    def _get_typed_cells(self, row: Row) -> _TypedCells:
        cells = [row[i] for i in self.typed if i < len(row) and not is_missing_marker(row[i])]
        return _TypedCells(list(filter(is_value, cells)), [c for c in cells if not is_value(c)])

    def _get_rows_below(self, index: int) -> list[Row]:
        """Return the rows below one, without repeats of it."""
        return [row for row in self.rows[index + 1 :] if row != self.rows[index]]

    def _precedes_blank(self, index: int) -> bool:
        row_line_count = 1 + sum(cell.count("\n") for cell in self.rows[index])
        return self.lines[index + 1] > self.lines[index] + row_line_count

    def _has_only_words(self, index: int) -> bool:
        """Whether a row is of full width, with words and no value in the typed columns."""
        values, words = self._get_typed_cells(self.rows[index])
        is_full = get_extent(self.rows[index]) >= self.width
        return bool(words) and not values and is_full and not self._has_data_words(index)

    def _could_name_columns(self, index: int) -> bool:
        names = [cell for cell in self.rows[index][:HEAD_COLUMNS] if cell.strip()]
        if 2 * len(names) <= min(self.width, HEAD_COLUMNS) or len(set(names)) < len(names):
            return False
        return self._has_only_words(index) or not self.typed

    def _has_data_words(self, index: int) -> bool:
        """Whether a row's words in typed columns are data: "<0.5", or an "unknown" that recurs."""
        row, words = self.rows[index], self._get_typed_cells(self.rows[index]).words
        # A code of the same form as the next rows' starts a row of data: S1, S2, S3.
        forms = {re.sub(r"\d+", "0", other[0]) for other in self.rows[index : index + 4]}
        if words and index > 0 and 0 not in self.typed and len(forms) == 1 and "0" in forms.pop():
            return True
        if not words or 2 * count_headings(row) >= count_filled(row):
            return False
        lower_rows = self._get_rows_below(index)[1:] if index == 0 else self._get_rows_below(index)
        # Age bands such as "<18, 18-65, >65" and "5 km" name columns; they do so in the first row.
        if all(map(is_qualified_number, words)) and not (index == 0 and is_heading(row[0])):
            return index > 0 or count_censored(words) == len(words) or len(words) == 1
        columns = [i for i in self.typed if i < len(row) and row[i] in words]
        recurs = any(row[i] in get_column_cells(lower_rows, i) for i in columns)
        return recurs and not all(map(is_unit_label, words))

    def _is_prose(self, index: int) -> bool:
        """Whether a row reads as a note that happens to contain separators."""
        row, last_row = self.rows[index], self.rows[-1]
        is_spaced = all(cell.startswith(" ") for cell in row[1 : get_extent(row)])
        if is_spaced and get_extent(row) > 1 and not any(cell[:1] == " " for cell in last_row):
            return True
        return is_note(row[0]) or re.search(r"(?<!Unnamed):( |$)", row[0]) is not None

    def _are_column_labels(self, row: Row, values: Row, below: list[Row]) -> bool:
        """Whether values name their columns: years, days, wavelengths, or a frame's 0, 1, 2."""
        later_values = [value for other in below for value in self._get_typed_cells(other).values]
        if any(map(is_date, values)) and later_values and not any(map(is_date, later_values)):
            return True
        is_rising = len(values) > 1 and min(_compute_steps(values)) > 0
        if is_rising and is_item_heading(row[0]):
            return not any(is_item_heading(other[0]) for other in below)
        are_years = len(values) > 1 and all(map(_YEAR.fullmatch, values))
        if are_years and not any(map(_YEAR.fullmatch, later_values[: len(values)])):
            return is_rising or max(_compute_steps(values)) < 0
        is_counting = len(values) > 2 and values[0] == "0" and _compute_steps(values) == {1}
        return is_counting and any("." in value for value in later_values)

    def _create_skip_rows_error(self, candidates: list[int]) -> AmbiguousInputError:
        lines = [self.lines[index] for index in candidates]
        reason = f"any of lines {', '.join(map(str, lines))} may be the header"
        message = f"{reason}; give the number of lines above it with --skip-rows"
        return AmbiguousInputError(message, reason, "skip_rows", [line - 1 for line in lines])

    def _create_header_error(self, index: int) -> AmbiguousInputError:
        cells = ", ".join(cell.strip() for cell in self.rows[index])
        reason = f"line {self.lines[index]} ({cells[:60]!r}) may be a header or a row of data"
        hint = "say which with --header or --no-header"
        return AmbiguousInputError(f"{reason}; {hint}", reason, "header", (True, False))


def _merge_names(upper: Row, lower: Row, width: int) -> Row:
    """Keep the upper names unless they are headings over groups; fill blanks from the other row."""
    size = max(len(upper), len(lower))
    upper, lower = (names + [""] * (size - len(names)) for names in (upper, lower))
    filled = [name for name in lower if name]
    if 2 * sum(map(is_unit_label, filled)) > len(filled) and not {"min", "max"} <= set(filled):
        return upper
    is_incomplete = not all(upper[1:width]) or len(set(upper[:width])) < width
    if is_incomplete and len(filled) >= len(set(filter(None, upper))):
        return [below or above for above, below in zip(upper, lower, strict=True)]
    return upper


def _clean_names(row: Row) -> Row:
    return [" ".join(name.split()) for name in row]


def _count_words(row: Row) -> int:
    return len(" ".join(row).split())


def _has_names(row: Row, expected: tuple[str, ...]) -> bool:
    return bool(expected) and set(map(normalize_name, expected)) <= set(map(normalize_name, row))


def _compute_steps(values: Row) -> set[float]:
    numbers = [parse_number(value, ".") or 0 for value in values]
    return {after - before for before, after in pairwise(numbers)}
