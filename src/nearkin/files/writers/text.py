"""Write CSV and JSON Lines a column at a time: Arrow joins the formatted columns into lines."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nearkin.files.writers.batches import WritableColumn, iter_batches, replace_surrogates
from nearkin.tables.arrow import (
    arrow_to_strings,
    create_scalar,
    get_string_buffers,
    get_string_bytes,
    join_strings,
    match_strings,
    numpy_to_arrow,
    pa,
    pc,
    strings_to_arrow,
    take_cells,
    wrap_string_buffers,
)
from nearkin.tables.cells import CellType
from nearkin.tables.columns import TextColumn, ValueColumn, VectorColumn
from nearkin.tables.number_parsing import is_number
from nearkin.tables.table import Table

# What a spreadsheet takes for the start of a formula.
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
# The first UTF-8 byte of everything that `_FORMULA` matches.
_IS_FORMULA_BYTE = np.isin(np.arange(256), [*range(33), *b"-=+@", 0xC2, 0xE1, 0xE2, 0xE3, 0xEF])
_JSON_ESCAPED_BYTES = bytes([*range(32), *b'"\\'])
_JSON_LITERAL = r"^(-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?|\[.*|\{.*)$"
# Vectors are turned into Python lists this many numbers at a time.
_VECTOR_CHUNK_SIZE = 2**18


def iter_csv_chunks(tables: Iterable[Table], separator: str) -> Iterator[memoryview]:
    """Yield a header and all rows as UTF-8."""
    for number, batch in enumerate(iter_batches(tables, with_vectors=False)):
        if number == 0:
            names = _format_csv_text(strings_to_arrow(list(batch)), separator)
            yield memoryview((separator.join(arrow_to_strings(names)) + "\n").encode())
        fields = [_format_csv_column(column, separator) for column in batch.values()]
        if len(fields) == 1:  # An empty line would be no row.
            fields = [pc.replace_substring_regex(fields[0], "^$", '""')]
        if fields:
            fields[-1] = join_strings(fields[-1], "\n")
            yield get_string_buffers(join_strings(*fields, separator=separator))[1].data


def iter_json_lines_chunks(tables: Iterable[Table]) -> Iterator[memoryview]:
    """Yield one JSON object a row as UTF-8."""
    for batch in iter_batches(tables, with_vectors=True):
        parts: list[pa.Array | str] = []
        for name, column in batch.items():
            key = json.dumps(name.encode(errors="replace").decode(), ensure_ascii=False)
            parts += [f"{', ' if parts else '{'}{key}: ", _format_json_column(column)]
        if parts:
            yield get_string_buffers(join_strings(*parts, "}\n"))[1].data


def _format_csv_column(column: WritableColumn, separator: str) -> pa.Array:
    if isinstance(column, TextColumn):
        if isinstance(column.cell_types, CellType) and column.cell_types > CellType.TEXT:
            return _quote_csv_cells(replace_surrogates(column.array), separator)
        return _format_csv_text(column.array, separator)
    dtype = column.values.dtype
    if not isinstance(column, ValueColumn) or dtype.kind not in "iuf" or dtype == np.float16:
        return strings_to_arrow(column.to_strings())
    if dtype == np.float32:  # Its shortest digits are not those of a float64.
        cells = column.to_arrow().cast(pa.large_string()).fill_null(create_scalar(""))
        is_integral = column.values == np.floor(column.values)
        return (
            pc.replace_substring_regex(cells, r"^(-?\d+)$", r"\1.0") if is_integral.any() else cells
        )
    return _format_numbers(column, missing="", infinity_template="{}")


def _format_csv_text(cells: pa.Array, separator: str) -> pa.Array:
    return _quote_csv_cells(_escape_formulas(replace_surrogates(cells)), separator)


def _escape_formulas(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run. Numbers stay as they are."""
    offsets, data = get_string_buffers(cells)
    rows = np.flatnonzero(offsets[1:] > offsets[:-1])
    rows = rows[_IS_FORMULA_BYTE[data[offsets[rows]]]]
    # Digits and points after one minus sign can be no formula.
    if len(rows) and len(data.tobytes().translate(None, b"0123456789.")) == len(rows):
        rows = rows[data[offsets[rows]] != ord("-")]
    if len(rows):
        rows = rows[~match_strings(take_cells(cells, rows), r"^-\d*\.?\d+([eE][-+]?\d+)?$")]
    if not len(rows):
        return cells
    candidates = arrow_to_strings(take_cells(cells, rows))
    return _replace_cells(cells, rows, [f"'{s}" if _is_formula(s) else s for s in candidates])


def _is_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and cell.strip() != "-" and not is_number(cell)


def _quote_csv_cells(cells: pa.Array, separator: str) -> pa.Array:
    content = get_string_bytes(cells)
    specials = [c for c in ('"', "\n", "\r", separator) if c.encode() in content]
    if not specials:
        return cells
    escaped = pc.replace_substring(cells, '"', '""') if '"' in specials else cells
    is_special = np.zeros(256, bool)
    is_special[list(map(ord, specials))] = True
    offsets, data = get_string_buffers(cells)
    needs_quotes = np.zeros(len(cells), bool)
    needs_quotes[np.searchsorted(offsets, np.flatnonzero(is_special[data]), "right") - 1] = True
    return pc.if_else(numpy_to_arrow(needs_quotes), join_strings('"', escaped, '"'), cells)


def _format_json_column(column: WritableColumn) -> pa.Array:
    if isinstance(column, VectorColumn):
        step = _VECTOR_CHUNK_SIZE // max(column.values.shape[1], 1) + 1
        chunks = np.split(np.arange(len(column)), range(step, len(column), step))
        return pa.concat_arrays([_encode_json(column.take_rows(r).to_objects()) for r in chunks])
    if isinstance(column, ValueColumn):
        if column.values.dtype.kind in "biuf":
            return _format_numbers(column, missing="null", infinity_template='"{}"')
        column = column.to_text_column()
    cells = replace_surrogates(column.array)
    content = get_string_bytes(cells)
    if len(content.translate(None, _JSON_ESCAPED_BYTES)) == len(content):
        encoded = join_strings('"', cells, '"')
    else:
        encoded = _encode_json(arrow_to_strings(cells))
    cell_types = column.get_cell_types()
    if (is_boolean := cell_types == CellType.BOOLEAN).any():
        encoded = pc.if_else(numpy_to_arrow(is_boolean), pc.ascii_lower(cells), encoded)
    if (is_literal := (cell_types == CellType.NUMBER) | (cell_types == CellType.JSON)).any():
        is_literal &= match_strings(cells, _JSON_LITERAL)
        encoded = pc.if_else(numpy_to_arrow(is_literal), cells, encoded)
    return _fill_cells(encoded, column.nulls, "null")


def _format_numbers(column: ValueColumn, missing: str, infinity_template: str) -> pa.Array:
    """Format with the fewest digits that give the same value; a float keeps its ".0"."""
    if column.values.dtype.kind != "f":
        return column.to_arrow().cast(pa.large_string()).fill_null(create_scalar(missing))
    cells = _encode_json(column.values.tolist())
    if len(rows := np.flatnonzero(np.isinf(column.values))):
        cells = _replace_cells(
            cells, rows, list(map(infinity_template.format, column.values[rows]))
        )
    return _fill_cells(cells, column.get_missing_mask(), missing)


def _encode_json(values: list[Any]) -> pa.Array:
    """Return the JSON text of each value."""
    import msgspec

    content = msgspec.json.Encoder().encode_lines(values)
    line_ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
    offsets = np.append(0, line_ends - np.arange(len(line_ends)))
    return wrap_string_buffers(offsets, content.replace(b"\n", b""))


def _fill_cells(cells: pa.Array, mask: np.ndarray | None, text: str) -> pa.Array:
    if mask is None or not mask.any():
        return cells
    return pc.if_else(numpy_to_arrow(mask), create_scalar(text), cells)


def _replace_cells(cells: pa.Array, rows: np.ndarray, replacements: list[str]) -> pa.Array:
    mask = np.zeros(len(cells), bool)
    mask[rows] = True
    return pc.replace_with_mask(cells, numpy_to_arrow(mask), strings_to_arrow(replacements))
