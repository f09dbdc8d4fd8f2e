"""Write Parquet, giving each column the Arrow type that it was read with."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from nearkin.files.writers.batches import Batch, WritableColumn, iter_batches, replace_surrogates
from nearkin.tables.arrow import merge_chunks, numpy_to_arrow, pa, with_nulls
from nearkin.tables.columns import TextColumn, ValueColumn
from nearkin.tables.table import Table

# Numbers reach Arrow without a copy, and each row group repeats the metadata of every column.
_BATCH_SCALE = 8


def write_parquet(tables: Iterable[Table], path: Path) -> None:
    import pyarrow.parquet

    with ExitStack() as stack:
        stream, writer = stack.enter_context(path.open("wb")), None
        for batch in iter_batches(tables, with_vectors=True, scale=_BATCH_SCALE):
            cells = _convert_batch(batch)
            if writer is None:
                # Dictionaries pay off for repeated text; on floats they only cost time.
                names = [name for name, c in batch.items() if isinstance(c, TextColumn)]
                writer = pyarrow.parquet.ParquetWriter(stream, cells.schema, use_dictionary=names)
                stack.enter_context(writer)
            writer.write_table(
                cells if cells.schema == writer.schema else cells.cast(writer.schema)
            )


def _convert_batch(batch: Batch) -> pa.Table:
    arrays = list(map(_convert_column, batch.values()))
    fields = [
        pa.field(
            name, array.type, metadata=None if c.source is None else c.source.field(0).metadata
        )
        for (name, c), array in zip(batch.items(), arrays, strict=True)
    ]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _convert_column(column: WritableColumn) -> pa.Array:
    if column.source is not None:
        return merge_chunks(column.source.column(0))
    if isinstance(column, TextColumn):
        return with_nulls(replace_surrogates(column.array), column.nulls).cast(pa.string())
    if isinstance(column, ValueColumn):
        return column.to_arrow()
    is_missing, width = column.get_missing_mask(), column.values.shape[1]
    values = column.values[~is_missing] if is_missing.any() else column.values
    offsets = np.append(0, np.cumsum(np.where(is_missing, 0, width))).astype(np.int32)
    return pa.ListArray.from_arrays(
        numpy_to_arrow(offsets), numpy_to_arrow(values.reshape(-1)), mask=numpy_to_arrow(is_missing)
    )
