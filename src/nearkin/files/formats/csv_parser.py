"""Split delimited text into records, with Arrow's CSV parser.

Arrow accepts any use of quotes, and would merge or change rows without an error. So the quotes are
checked first, and only text in which they are well formed is parsed with quoting on.
"""

import re
from dataclasses import dataclass

import numpy as np

from nearkin.errors import InputError, TooLargeError
from nearkin.files import limits
from nearkin.files.formats.text_encoding import count_line_breaks
from nearkin.tables.arrow import (
    arrow_to_numpy,
    get_string_bytes,
    merge_chunks,
    pa,
    pc,
    with_nulls,
)

# Stands for "one column", and for a separator that is not ASCII, which Arrow does not take.
UNIT_SEPARATOR = "\x1f"
MAX_ROW_BYTES = 8 * limits.MAX_CELL_BYTES
# Files with these separators are often written with no quoting at all.
_OFTEN_UNQUOTED = ("\t", "|", UNIT_SEPARATOR)
_QUOTED_FIELD = rb'"(?:[^"]++|"")*+"'
_MAX_TITLE_OFFSET = 10_000


@dataclass(frozen=True)
class Records:
    """Every record of a text, blank lines included.

    Attributes
    ----------
    columns : list of pyarrow large_string arrays
        As many as the longest record has fields, or more. A field that a record lacks is null.
    """

    columns: list[pa.Array]

    def __len__(self) -> int:
        return len(self.columns[0])

    def get_rows(self, start: int, stop: int) -> list[list[str]]:
        """Return the fields of a range of records; an empty line has one empty field."""
        columns = (column[start:stop].to_pylist() for column in self.columns)
        return [[cell for cell in row if cell is not None] for row in zip(*columns, strict=True)]

    def compute_line_numbers(self, line_count: int) -> np.ndarray:
        """Return the line, from 1, on which each record starts."""
        line_numbers = np.arange(1, len(self) + 1)
        for column in self.columns if line_count > len(self) else ():
            content = get_string_bytes(column)
            if b"\n" in content or b"\r" in content:
                breaks = pc.count_substring_regex(with_nulls(column, None), r"\r\n?|\n")
                line_numbers[1:] += arrow_to_numpy(breaks)[:-1].cumsum()
        return line_numbers


@dataclass(frozen=True)
class DelimitedText:
    """UTF-8 text with a separator, and whether double quotes enclose fields in it."""

    content: bytes
    separator: str
    is_quoted: bool
    location: str
    #: The number of lines of the file that precede `content`.
    line_offset: int = 0

    def parse_records(self, width: int) -> Records:
        """Parse with `width` columns, and again with more if a record is longer."""
        import pyarrow.csv

        content, delimiter = self.content, self.separator
        if not delimiter.isascii():
            content, delimiter = content.replace(delimiter.encode(), b"\x1f"), UNIT_SEPARATOR
        long_rows: list[pyarrow.csv.InvalidRow] = []

        def stop_at_long_row(row: pyarrow.csv.InvalidRow) -> str:
            long_rows.append(row)
            return "error"

        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(content or b"\n"),
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(width))),
                    block_size=MAX_ROW_BYTES,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char='"' if self.is_quoted else False,
                    newlines_in_values=self.is_quoted,
                    ignore_empty_lines=False,
                    pad_short_rows=True,
                    invalid_row_handler=stop_at_long_row,
                ),
                pyarrow.csv.ConvertOptions(check_utf8=False, default_column_type=pa.large_string()),
            )
        except pa.ArrowInvalid:
            if long_rows:
                return self.parse_records(self._increase_width(width, long_rows[0].actual_columns))
            raise TooLargeError(
                f"{self.location} has a row of over {MAX_ROW_BYTES:,} bytes, which is the limit"
            ) from None
        columns = list(map(merge_chunks, table.columns))
        if delimiter != self.separator:
            columns = [pc.replace_substring(c, delimiter, self.separator) for c in columns]
        return Records(columns)

    def _increase_width(self, width: int, field_count: int) -> int:
        """Return a greater width; it grows by an eighth at least, which bounds the passes."""
        limits.check_limit(field_count, limits.MAX_COLUMNS, "columns", self.location)
        line_count = count_line_breaks(self.content)
        limits.check_limit(line_count * field_count, limits.MAX_CELLS, "cells", self.location)
        return max(field_count, min(width + width // 8, limits.MAX_COLUMNS))


def check_quoting(
    content: bytes, separator: str, location: str, line_offset: int = 0
) -> DelimitedText:
    """Decide whether quotes enclose fields; raise `InputError` if they must, and do not close."""
    if b'"' not in content:
        return DelimitedText(content, separator, False, location, line_offset)
    original, error_offset = content, None
    if not _has_only_enclosing_quotes(content, separator):
        error_offset = _find_quoting_error(content, separator, allow_padding=False)
    if error_offset is not None:
        content = _remove_quote_padding(content, separator)
        error_offset = _find_quoting_error(content, separator, allow_padding=True)
    if separator in _OFTEN_UNQUOTED and (
        error_offset is not None or _merges_rows(content, separator)
    ):
        return DelimitedText(original, separator, False, location, line_offset)
    if error_offset is not None and error_offset < _MAX_TITLE_OFFSET:
        content = _quote_titles(content, separator)
        error_offset = _find_quoting_error(content, separator, allow_padding=True)
    if error_offset is not None:
        line = line_offset + count_line_breaks(content[:error_offset]) + 1
        raise InputError(
            f"line {line} of {location} has a double quote that is not closed properly"
        )
    return DelimitedText(content, separator, True, location, line_offset)


def _has_only_enclosing_quotes(content: bytes, separator: str) -> bool:
    """The usual case, tested without a step of `re` for each field.

    Quotes then alternate: each odd one follows a separator, a line break or a quote, and each even
    one precedes one.
    """
    if not separator.isascii():
        return False
    data = np.frombuffer(b"\n%b\n" % content, np.uint8)
    is_boundary = np.isin(np.arange(256), list(f'{separator}\r\n"'.encode()))
    quotes = np.flatnonzero(data == ord('"'))
    neighbors = (data[quotes[::2] - 1], data[quotes[1::2] + 1])
    return len(quotes) % 2 == 0 and all(is_boundary[side].all() for side in neighbors)


def _build_boundary_patterns(separator: str) -> tuple[bytes, bytes]:
    """Return zero-width patterns for the start and the end of a field."""
    escaped = re.escape(separator.encode())
    return rb"(?:(?<![^\r\n])|(?<=%b))" % escaped, rb"(?=[\r\n]|%b|\Z)" % escaped


def _find_quoting_error(content: bytes, separator: str, allow_padding: bool) -> int | None:
    """Return the offset of the first quote that opens a field and is not closed at its end."""
    start, end = _build_boundary_patterns(separator)
    # A quote inside a field, as in 5" pin, is an ordinary character.
    inner_quote = rb'(?!%b)%b"' % (start, b"" if allow_padding else rb"(?<! )")
    pattern = rb'(?:[^"]++|%b%b%b|%b)*+' % (start, _QUOTED_FIELD, end, inner_quote)
    match = re.match(pattern, content)
    return match.end() if match and match.end() < len(content) else None


def _remove_quote_padding(content: bytes, separator: str) -> bytes:
    """Remove the spaces around quoted fields, as in: a, "b, c"."""
    if separator == " ":
        return content
    start, end = _build_boundary_patterns(separator)
    return re.sub(rb"%b *+(%b) *+%b" % (start, _QUOTED_FIELD, end), rb"\1", content)


def _quote_titles(content: bytes, separator: str) -> bytes:
    """Quote the first lines, up to one with a separator, that start with a quoted word."""
    titles = content[: max(content.find(separator.encode(), 0, _MAX_TITLE_OFFSET), 0)]
    quoted = re.sub(
        rb'(?m)^"[^"\r\n]+"[^"\r\n]+(?=[\r\n])',
        lambda title: b'"%b"' % title[0].replace(b'"', b'""'),
        titles,
    )
    return quoted + content[len(titles) :]


def _merges_rows(content: bytes, separator: str) -> bool:
    """Whether a quoted field spans lines that are each a full row without it.

    That happens when one cell starts with a quote, and a later one ends in 5".
    """
    mark = separator.encode()
    full_count = max(line.count(mark) for line in content[: 1 << 16].splitlines())
    start, end = _build_boundary_patterns(separator)
    # Skips to the next quoted field that holds a line break; captures it and the rest of its line.
    multiline = re.compile(
        rb'(?:[^"]++|%b"(?:[^"\r\n]++|"")*+"%b|(?!%b)")*+(%b)(?=([^\r\n]*))'
        % (start, end, start, _QUOTED_FIELD)
    )
    position = 0
    while full_count and (match := multiline.match(content, position)):
        previous_break = max(content.rfind(c, position, match.start(1)) for c in (b"\n", b"\r"))
        lines = content[max(previous_break + 1, position) : match.end(2)].splitlines()
        if all(line.count(mark) == full_count for line in lines if line):
            return True
        position = match.end(1)
    return False
