"""Infer the field separator of delimited text from its first lines."""

import re
from collections import Counter
from itertools import islice

from nearkin.errors import InputError, TooLargeError
from nearkin.files import limits
from nearkin.files.formats.csv_parser import UNIT_SEPARATOR, DelimitedText, check_quoting
from nearkin.files.formats.header_vocabulary import is_item_heading
from nearkin.files.formats.rows import HEAD_ROWS, Row, find_typed_columns, is_comment
from nearkin.tables.number_parsing import is_number

# In order of preference when two fit equally well: a comma may be a decimal mark.
SEPARATORS = ("\t", ";", "|", ",")
MAX_HEAD_CHARACTERS = 2 * limits.MAX_CELL_BYTES

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "none": UNIT_SEPARATOR}
# Separators are compared on this many bytes, unless that is under a few lines.
_SCORED_BYTES, _MIN_SCORED_LINES = 100_000, 4
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)")


def parse_separator(option: str) -> str:
    separator = _SEPARATOR_NAMES.get(option, option)
    if len(separator) != 1 or separator in '"\n\r\0':
        raise InputError(f"separator must be one character, tab, space or none, not {option!r}")
    return separator


def find_line_end(content: bytes, line_count: int) -> int:
    """Return the offset at which the first `line_count` lines end."""
    return max((line.end() for line in islice(_LINE.finditer(content), line_count)), default=0)


def detect_separator(content: bytes, location: str, prefer_lines: bool) -> str:
    """Return the separator that best splits the text, or `UNIT_SEPARATOR` for one column.

    With `prefer_lines`, as for a .txt file, the text must be plainly a table to be split.
    """
    head = content[:MAX_HEAD_CHARACTERS]
    if len(head) < len(content):
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
        if not head:
            raise TooLargeError(
                f"{location} has a first line of over {MAX_HEAD_CHARACTERS:,} characters"
            )
    scored_lines = max(head.count(b"\n", 0, _SCORED_BYTES), _MIN_SCORED_LINES)
    head = head[: find_line_end(head, min(scored_lines + 1, 4 * HEAD_ROWS))]
    scores = {
        separator: _score_separator(head, separator, prefer_lines)
        for separator in (*SEPARATORS, " ")
        if separator.encode() in head
    }
    best = max(scores, key=scores.__getitem__, default=UNIT_SEPARATOR)
    return best if scores.get(best) else UNIT_SEPARATOR


def collapse_spaces(content: bytes) -> bytes:
    """Turn columns that are aligned with spaces into fields with one space between them."""
    return re.sub(rb"(?<![^\r\n]) +| +(?![^ \r\n])", b"", content)


def _parse_head(head: bytes, separator: str) -> list[Row]:
    try:
        text = check_quoting(collapse_spaces(head) if separator == " " else head, separator, "")
    except InputError:  # The head may end inside a quoted field.
        text = DelimitedText(head, separator, True, "")
    return text.parse_records(width=8).get_rows(0, HEAD_ROWS)


def _score_separator(head: bytes, separator: str, prefer_lines: bool) -> float:
    """Score how regular a table the separator gives; 0 if it is only a character in the cells."""
    if separator == " " and re.search(rb"(?m)^[^#/\r\n]*[a-df-z]{4}", head):
        return 0  # Only numbers are split at spaces, and splitting prose is slow.
    try:
        rows = _parse_head(head, separator)
    except TooLargeError:  # If nothing else fits, parsing the whole text reports the limit.
        return 0 if prefer_lines else 1e-9
    rows = [row for row in rows if any(map(str.strip, row)) and not is_comment(row)]
    start = next((index for index, row in enumerate(rows) if len(row) > 1), None)
    if start is None:
        return 0
    table_rows = rows[start:]
    split_rows = [row for row in table_rows if len(row) > 1]
    split_share = len(split_rows) / len(table_rows)
    width, regular_count = Counter(map(len, table_rows)).most_common(1)[0]
    if separator == " ":
        are_numbers = all(is_number(cell) for row in table_rows for cell in row[:20])
        is_digit_grouping = all(is_number(" ".join(row)) for row in table_rows)
        return float(are_numbers and not is_digit_grouping and regular_count == len(rows))
    typed = find_typed_columns(split_rows[1:] if len(table_rows) > 1 else split_rows)
    first = table_rows[0]
    has_header = any(map(is_item_heading, first)) or all(cell.strip().islower() for cell in first)
    is_regular = regular_count == len(table_rows) > start
    if prefer_lines and not (is_regular and (separator == "\t" or typed)):
        return 0
    if split_share <= 0.5 and (start or not has_header):
        return 0
    if start and (len(table_rows) < 2 or all(is_number(separator.join(r)) for r in table_rows)):
        return 0  # A heading over one column of numbers with commas in them.
    is_punctuation = separator == "," and head.count(b", ") > 0.8 * head.count(b",")
    is_headed_table = has_header and regular_count > 0.8 * len(table_rows)
    if is_punctuation and not is_headed_table and len(typed) < min(2, width):
        return 0  # Commas as in "Smith, John".
    is_list = start and (split_share < 1 or is_item_heading(rows[start - 1][0]))
    if is_list and not typed and not has_header:
        return 0
    return (len(split_rows) + regular_count) / len(rows)
