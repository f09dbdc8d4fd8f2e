"""Read delimited text, or text with one item a line, keeping every cell as it was typed."""

import re
from dataclasses import replace

import numpy as np

from nearkin.errors import InputError
from nearkin.files import limits
from nearkin.files.formats.csv_parser import (
    MAX_ROW_BYTES,
    UNIT_SEPARATOR,
    DelimitedText,
    Records,
    check_quoting,
)
from nearkin.files.formats.header_detection import Layout, detect_layout
from nearkin.files.formats.row_selection import build_table, select_data_rows
from nearkin.files.formats.rows import HEAD_ROWS
from nearkin.files.formats.separator_detection import (
    collapse_spaces,
    detect_separator,
    find_line_end,
    parse_separator,
)
from nearkin.files.formats.text_encoding import count_line_breaks
from nearkin.files.options import ReadOptions, ReadResult
from nearkin.formatting import format_count
from nearkin.tables.arrow import (
    arrow_to_numpy,
    create_scalar,
    get_null_mask,
    get_string_buffers,
    match_strings,
    pa,
    pc,
    take_cells,
    with_nulls,
)
from nearkin.tables.columns import TextColumn
from nearkin.tables.notation import Notation
from nearkin.tables.table import Table

# The line with which a file tells Excel its separator.
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n])"?[^\w\r\n]*(?:\r\n?|\n)')
# The header of a wide table is detected on this many cells, but on at least this many rows.
_HEAD_CELLS, _MIN_HEAD_ROWS = 100_000, 16
_HEAD_BYTES = 250_000


def read_delimited(
    content: bytes, location: str, options: ReadOptions, prefer_lines: bool = False
) -> ReadResult:
    """Read UTF-8 text. With `prefer_lines`, it is one item a line unless it is plainly a table."""
    line_count = count_line_breaks(content)
    limits.check_limit(line_count, limits.MAX_ROWS + HEAD_ROWS, "lines", location)
    declared = _SEPARATOR_LINE.match(content)
    line_offset = max(options.skip_rows or 0, 1 if declared else 0)
    content = content[find_line_end(content, line_offset) :]
    if options.separator is not None:
        separator = parse_separator(options.separator)
    elif declared:
        separator = declared[1].decode()
    else:
        separator = detect_separator(content, location, prefer_lines)
        content = collapse_spaces(content) if separator == " " else content
    if prefer_lines and separator == UNIT_SEPARATOR:
        return _read_lines(content, options, line_offset)
    text = check_quoting(content, separator, location, line_offset)
    return _read_table(text, line_count - line_offset, options)


def _read_lines(content: bytes, options: ReadOptions, line_offset: int) -> ReadResult:
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    lines = list(map(str.strip, content.decode().split("\n")))
    items = list(filter(None, lines))
    line_numbers = np.flatnonzero(np.fromiter(map(bool, lines), bool, len(lines))) + line_offset + 1
    name = "text"
    if options.header and items:
        name, line_numbers = items.pop(0), line_numbers[1:]
    table = Table({name: TextColumn(items)}, named=bool(options.header), line_numbers=line_numbers)
    return ReadResult(table, ["one item a line"])


def _read_table(text: DelimitedText, line_break_count: int, options: ReadOptions) -> ReadResult:
    # A first guess at the width, which saves parsing a long text twice.
    head = text.content[: find_line_end(text.content[:_HEAD_BYTES], HEAD_ROWS)]
    width = len(replace(text, content=head).parse_records(1).columns)
    limits.check_limit(line_break_count * width, limits.MAX_CELLS, "cells", text.location)
    records = text.parse_records(width)
    _check_row_sizes(records, text)
    has_open_last_line = not text.content.endswith((b"\n", b"\r"))
    line_numbers = text.line_offset + records.compute_line_numbers(
        line_break_count + has_open_last_line
    )
    head_row_count = min(HEAD_ROWS, max(_HEAD_CELLS // len(records.columns), _MIN_HEAD_ROWS))
    layout = detect_layout(records.get_rows(0, head_row_count), line_numbers, options)
    rows, notes = select_data_rows(
        layout,
        _find_blank_rows(records.columns, np.arange(len(records))),
        _find_header_candidates(records, layout),
        lambda row: records.get_rows(row, row + 1)[0],
        line_numbers,
    )
    rows, comment_notes = _drop_comments(records, rows, layout.width)
    width = _check_field_counts(records, rows, layout, text, line_numbers)
    notes += comment_notes + _describe_short_rows(records.columns[width - 1], rows)
    is_range = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
    selected = (
        column[rows[0] : rows[-1] + 1] if is_range else take_cells(column, rows)
        for column in records.columns[:width]
    )
    columns = [TextColumn(with_nulls(c, None) if c.null_count else c) for c in selected]
    separator = None if text.separator == UNIT_SEPARATOR else text.separator
    notation = Notation(options.decimal, options.dates, separator)
    return build_table(layout, columns, line_numbers[rows], notes, notation)


def _check_row_sizes(records: Records, text: DelimitedText) -> None:
    """Arrow takes a row of up to twice its block size, depending on where the row starts."""
    if len(text.content) > MAX_ROW_BYTES and len(records.columns) > 1:
        offsets = get_string_buffers(records.columns[0])[0].copy()
        for column in records.columns[1:]:
            offsets += get_string_buffers(column)[0]
        size = int(np.diff(offsets).max())
        limits.check_limit(size, MAX_ROW_BYTES, "bytes in a row", text.location)


def _find_blank_rows(columns: list[pa.Array], rows: np.ndarray) -> np.ndarray:
    """Return those of `rows` in which all of `columns` hold only spaces."""
    for column in columns:
        offsets, data = get_string_buffers(column)
        starts, is_filled = offsets[rows], offsets[rows + 1] > offsets[rows]
        # Only a cell that starts with ASCII or no-break space needs the regular expression.
        first_bytes = data[starts[is_filled]]
        candidates = np.flatnonzero(is_filled)[(first_bytes <= 0x20) | (first_bytes == 0xC2)]
        if len(candidates):
            is_filled[candidates] = match_strings(
                take_cells(column, rows[candidates]), r"[^\s\xa0]"
            )
        rows = rows[~is_filled]
        if not len(rows):
            break
    return rows


def _find_header_candidates(records: Records, layout: Layout) -> np.ndarray:
    """Return the rows that share a cell with a header row, and so may repeat it."""
    is_candidate = np.zeros(len(records), bool)
    for index, name in layout.get_key_cells():
        cells = with_nulls(records.columns[index], None)
        is_candidate |= arrow_to_numpy(pc.equal(cells, create_scalar(name)))
    return np.flatnonzero(is_candidate)


def _drop_comments(records: Records, rows: np.ndarray, width: int) -> tuple[np.ndarray, list[str]]:
    """Drop the rows that start with "# " and do not fill the table's columns."""
    if width == 1:
        return rows, []
    is_marked = arrow_to_numpy(pc.starts_with(records.columns[0], "# "))
    marked = rows[is_marked[rows]]
    if not len(marked):
        return rows, []
    is_short = arrow_to_numpy(take_cells(records.columns[width - 1], marked).is_null())
    comments = np.union1d(marked[is_short], _find_blank_rows(records.columns[1:], marked))
    notes = [f"skipped {format_count(len(comments), 'comment line')}"] if len(comments) else []
    return np.setdiff1d(rows, comments, assume_unique=True), notes


def _check_field_counts(
    records: Records, rows: np.ndarray, layout: Layout, text: DelimitedText, lines: np.ndarray
) -> int:
    """Refuse a row with cells beyond the table's last column; return the table's width."""
    width = min(layout.width, len(records.columns))
    if width < len(records.columns):
        valid_rows = _find_blank_rows(records.columns[width:], rows)
        if len(valid_rows) < len(rows):
            row = np.setdiff1d(rows, valid_rows, assume_unique=True)[0]
            raise InputError(
                f"line {lines[row]} of {text.location} has "
                f"{len(records.get_rows(row, row + 1)[0])} cells, but the table has {width}; "
                f"a cell with {text.separator!r} in it needs double quotes around it"
            )
    return width


def _describe_short_rows(last_column: pa.Array, rows: np.ndarray) -> list[str]:
    is_short = get_null_mask(last_column)
    count = 0 if is_short is None else int(is_short[rows].sum())
    return [f"filled {format_count(count, 'short row')} with missing values"] if count else []
