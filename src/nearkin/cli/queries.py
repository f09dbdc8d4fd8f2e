"""Parse the queries given as command-line arguments into a table."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from nearkin.cli.options import NEGATIVE_NUMBERS
from nearkin.errors import InputError
from nearkin.features.preprocessing import Preprocessor
from nearkin.files.formats.directory import TEXT_EXTENSIONS
from nearkin.files.formats.text_encoding import read_text
from nearkin.files.reading import read
from nearkin.formatting import format_count
from nearkin.tables.notation import Notation
from nearkin.tables.table import Table


def parse_queries(arguments: list[str], preprocessor: Preprocessor, payload: Table | None) -> Table:
    """Parse each argument: a text, a file's path, or the compared columns' values with commas.

    `payload` has the items' columns, which show whether they came from a directory of files.
    """
    # `run_command` put a space before each negative number.
    queries = [a[1:] if re.fullmatch(f" {NEGATIVE_NUMBERS}", a) else a for a in arguments]
    names = preprocessor.columns
    roles = [preprocessor.roles[name] for name in names]
    if roles == ["image"]:
        return _read_images(queries)
    if names == ["text"] and payload is not None and "file" in payload.names:
        queries = [_read_if_text_file(query) for query in queries]
    if preprocessor.compares_strings:
        return Table({names[0] if len(names) == 1 else "text": queries}, named=False)
    if roles in ([], ["vector"]):
        return Table({"vector": [_parse_vector(query) for query in queries]}, named=False)
    if len(names) == 1:
        return Table({names[0]: queries})
    rows = [next(csv.reader([query], skipinitialspace=True), []) for query in queries]
    for query, row in zip(queries, rows, strict=True):
        if len(row) != len(names):
            raise InputError(
                f"the query {query!r} has {format_count(len(row), 'value')}, but needs "
                f"{len(names)}, separated by commas: {','.join(names)}; "
                "or give --columns or --metric"
            )
    # Commas separate the values, so they cannot also be decimal marks.
    columns: dict[str, Any] = dict(zip(names, zip(*rows, strict=True), strict=True))
    for name in (name for name in names if preprocessor.roles[name] == "image"):
        images = _read_images(columns[name]).columns.values()
        columns[name] = next((c for c in images if c.kind == "images"), columns[name])
    return Table(columns, notation=Notation(decimal="."))


def _read_images(paths: Sequence[str]) -> Table:
    return Table.concat_rows([read(Path(path)).table for path in paths])


def _read_if_text_file(query: str) -> str:
    with suppress(OSError):  # A sentence can exceed the length limit of a file name.
        if query.lower().endswith(TEXT_EXTENSIONS) and Path(query).is_file():
            return read_text(Path(query), None).strip()
    return query


def _parse_vector(query: str) -> np.ndarray:
    try:
        return np.array(query.strip("[] ").replace(",", " ").split(), np.float64)
    except ValueError:
        raise InputError(
            f"the query {query!r:.60} is not numbers such as 0.5,1,2; for a file, use --queries"
        ) from None
