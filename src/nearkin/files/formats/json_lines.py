"""Read JSON Lines and JSON documents, keeping the type of every value."""

import json
import re
from typing import Any

import numpy as np

from nearkin.errors import InputError
from nearkin.files import limits
from nearkin.files.formats.json_documents import extract_records, flatten_record, is_geojson
from nearkin.files.options import ReadOptions, ReadResult
from nearkin.tables.arrow import arrow_to_numpy, merge_chunks, pa
from nearkin.tables.arrow_conversion import convert_arrow_column
from nearkin.tables.conversion import deduplicate_names
from nearkin.tables.table import Table, as_table

JSON_LINES_EXTENSIONS = (".jsonl", ".ndjson")
JSON_EXTENSIONS = (".json", ".geojson", *JSON_LINES_EXTENSIONS)
# From this size on, lines with one schema are parsed by Arrow, which makes no Python objects.
MIN_ARROW_BYTES = 200_000

_SCHEMA_SAMPLE_BYTES = 100_000
_ARROW_BLOCK_BYTES = 1 << 22
_SEPARATORS = re.compile(r"[\s,]*")


def read_json(content: bytes, location: str, options: ReadOptions, is_lines: bool) -> ReadResult:
    """Read one value a line or, unless `is_lines`, one document that holds the records."""
    line_count = content.count(b"\n")
    limits.check_limit(line_count, limits.MAX_ROWS, "lines", location)
    notes: list[str] = []
    table = _read_with_arrow(content, line_count) if len(content) >= MIN_ARROW_BYTES else None
    if table is None:
        values = _parse_values(content.decode(), location)
        if len(values) == 1 and (isinstance(values[0], list) or not is_lines):
            values, notes = extract_records(values[0], location, options)
        table = _build_table(values, location)
    if len(table) == line_count + (not content.endswith(b"\n")) > 1 and content.startswith(b"{"):
        table.line_numbers = np.arange(1, len(table) + 1)
    return ReadResult(table, notes)


def _parse_values(text: str, location: str) -> list[Any]:
    """Parse concatenated values, each of which may span lines and be followed by a comma."""
    values, decoder, position = [], json.JSONDecoder(), 0
    try:
        while (separator := _SEPARATORS.match(text, position)) and separator.end() < len(text):
            value, position = decoder.raw_decode(text, separator.end())
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno} of {location} is not JSON: {error.msg}") from None
    return values


def _build_table(values: list[Any], location: str) -> Table:
    rows = [flatten_record(value) if isinstance(value, dict) else value for value in values]
    keys = set().union(*(row for row in rows if isinstance(row, dict)))
    limits.check_shape(len(rows), len(keys), location)
    return as_table(rows)


def _read_with_arrow(content: bytes, line_count: int) -> Table | None:
    """Return the table if every line fits the schema of the first lines exactly; else None.

    Arrow's own inference would turn strings into timestamps and round large integers.
    """
    import pyarrow.json

    lines = content[: content.find(b"\n", _SCHEMA_SAMPLE_BYTES) + 1].splitlines()
    try:
        sample = [json.loads(line) for line in lines if line.strip()]
    except ValueError:
        return None
    record_type = _infer_arrow_type(sample)
    if not isinstance(record_type, pa.StructType) or is_geojson(sample[0]):
        return None
    if line_count * len(flatten_record(sample[0])) > limits.MAX_CELLS:
        return None
    try:
        cells = pyarrow.json.read_json(
            pa.py_buffer(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=_ARROW_BLOCK_BYTES),
            pyarrow.json.ParseOptions(pa.schema(record_type), unexpected_field_behavior="error"),
        )
    except pa.ArrowException:
        return None
    while any(map(pa.types.is_struct, cells.schema.types)):
        cells = cells.flatten()
    arrays = list(map(merge_chunks, cells.columns))
    if any(map(_may_hold_rounded_integers, arrays)):
        return None
    names = deduplicate_names(cells.column_names)
    return Table(dict(zip(names, map(convert_arrow_column, arrays), strict=True)))


def _infer_arrow_type(values: list[Any]) -> pa.DataType | None:
    """Return the one type of all values that are not null, or None if they have none."""
    values = [value for value in values if value is not None]
    python_types = frozenset(map(type, values))
    if python_types == {dict}:
        keys = dict.fromkeys(key for record in values for key in record)
        fields = {key: _infer_arrow_type([record.get(key) for record in values]) for key in keys}
        is_known = fields and all(field_type is not None for field_type in fields.values())
        return pa.struct(fields) if is_known else None
    if python_types == {list}:
        item_type = _infer_arrow_type([item for items in values for item in items])
        return None if item_type is None or item_type.num_fields else pa.list_(item_type)
    if float in python_types and python_types <= {int, float}:
        return pa.float64()
    if len(python_types) > 1:
        return None
    by_type = {int: pa.int64(), bool: pa.bool_(), str: pa.large_string()}
    return by_type[next(iter(python_types), str)]


def _may_hold_rounded_integers(array: pa.Array) -> bool:
    numbers = array.flatten() if pa.types.is_list(array.type) else array
    if numbers.type != pa.float64():
        return False
    return bool((np.abs(arrow_to_numpy(numbers.drop_null())) >= 2**53).any())
