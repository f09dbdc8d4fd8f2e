"""Split tables into batches of bounded size, and select the columns that a format can hold."""

from collections.abc import Iterable, Iterator

import numpy as np

from nearkin.tables.arrow import arrow_to_strings, pa, strings_to_arrow
from nearkin.tables.columns import ImageColumn, TextColumn, ValueColumn, VectorColumn
from nearkin.tables.concatenation import to_text_column
from nearkin.tables.table import Table

type WritableColumn = TextColumn | ValueColumn | VectorColumn
type Batch = dict[str, WritableColumn]

BATCH_ROWS = 65_536
# Bounds the memory of a batch. Each column of a batch has a fixed cost, so it is not small.
BATCH_CELLS = 2**24


def iter_batches(tables: Iterable[Table], with_vectors: bool, scale: int = 1) -> Iterator[Batch]:
    """Yield the tables' columns in slices of up to `scale` times `BATCH_CELLS` cells.

    An image is written as its path, if it has one.
    """
    image_path_names: set[str] | None = None
    for table in tables:
        if image_path_names is None:
            images = {n: c for n, c in table.columns.items() if isinstance(c, ImageColumn)}
            image_path_names = {name for name, column in images.items() if any(column.references)}
        columns: Batch = {}
        for name, column in table.columns.items():
            if isinstance(column, ImageColumn):
                columns |= {name: to_text_column(column)} if name in image_path_names else {}
            elif with_vectors or not isinstance(column, VectorColumn):
                columns[name] = column
        widths = (c.values.shape[1] if isinstance(c, VectorColumn) else 1 for c in columns.values())
        step = min(BATCH_ROWS, scale * BATCH_CELLS // max(sum(widths), 1) + 1)
        if len(table) <= step:
            yield columns
            continue
        for start in range(0, len(table), step):
            rows = np.arange(start, min(start + step, len(table)))
            yield {name: column.take_rows(rows) for name, column in columns.items()}


def replace_surrogates(strings: pa.Array) -> pa.Array:
    """Replace lone surrogates, which Python strings may hold and UTF-8 may not, with "?"."""
    try:
        strings.validate(full=True)
    except pa.ArrowInvalid:
        cells = arrow_to_strings(strings)
        return strings_to_arrow([cell.encode(errors="replace").decode() for cell in cells])
    return strings
