"""Read a Parquet file, or a directory of them that holds one table."""

import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from nearkin.files import limits
from nearkin.files.options import ReadResult
from nearkin.tables.arrow import pa, pc
from nearkin.tables.arrow_conversion import convert_arrow_column
from nearkin.tables.columns import Column, TextColumn
from nearkin.tables.conversion import deduplicate_names
from nearkin.tables.table import Table

PARQUET_EXTENSIONS = (".parquet", ".pq")

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def list_parquet_files(directory: Path) -> list[Path]:
    """Return the files in the order of their rows: part.2 comes before part.10."""
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    # Names that start with _ or a dot hold metadata, checksums or unfinished output.
    parts = [
        path
        for path in paths
        if path.suffix.lower() in PARQUET_EXTENSIONS
        and not any(name.startswith(("_", ".")) and "=" not in name for name in path.parts)
    ]
    return [directory / path for path in sorted(parts, key=_get_natural_sort_key)]


def read_parquet(path: Path, root: Path | None = None) -> ReadResult:
    """Read one file, which may have no rows.

    Parameters
    ----------
    path : Path
    root : Path, optional
        The directory of the whole table. Each subdirectory ``name=value`` between it and `path`
        is a partition column, which the file itself lacks.
    """
    import pyarrow.parquet

    with path.open("rb") as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        limits.check_shape(file.metadata.num_rows, len(file.schema_arrow), path)
        if encoded_columns := _check_unpacked_size(file, path):
            file = pyarrow.parquet.ParquetFile(stream, read_dictionary=encoded_columns)
        cells = file.read(use_threads=False)
    text_size = sum(map(_compute_text_size, cells.columns))
    limits.check_limit(text_size, limits.MAX_TEXT_BYTES, "bytes of text once unpacked", path)
    names = deduplicate_names(cells.column_names)
    columns: dict[str, Column] = dict(
        zip(names, map(convert_arrow_column, cells.columns, cells.schema, strict=True), strict=True)
    )
    for directory_name in () if root in (None, path) else path.relative_to(root).parts[:-1]:
        name, is_partition, value = map(unquote, directory_name.partition("="))
        if is_partition and name not in columns:
            is_null = value == _NULL_PARTITION
            prototype = TextColumn(["" if is_null else value], np.array([is_null]))
            columns[name] = prototype.take_rows(np.zeros(len(cells), np.int64))
    return ReadResult(Table(columns))


def read_parquet_directory(directory: Path, files: list[Path]) -> ReadResult:
    tables, row_count = [], 0
    for file in files:
        tables.append(read_parquet(file, directory).table)
        row_count += len(tables[-1])
        limits.check_shape(row_count, len(tables[-1].columns), directory)
    # A file with no rows may not know its columns' types.
    return ReadResult(Table.concat_rows([table for table in tables if len(table)]))


def _check_unpacked_size(file: pa.parquet.ParquetFile, path: Path) -> list[str]:
    """Check the sizes in the metadata; return the text columns whose size that does not tell.

    Those store a repeated string once. They are read as dictionaries, to be measured first.
    """
    metadata, value_count, byte_count, encoded_columns = file.metadata, 0, 0, set()
    top_level_names = set(file.schema_arrow.names)
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            value_count += chunk.num_values
            if chunk.physical_type == "BYTE_ARRAY":
                byte_count += chunk.total_uncompressed_size
                if chunk.has_dictionary_page:
                    encoded_columns.add(chunk.path_in_schema)
    limits.check_limit(8 * value_count, limits.MAX_ARRAY_BYTES, "bytes once unpacked", path)
    limits.check_limit(byte_count, limits.MAX_TEXT_BYTES, "bytes of text once unpacked", path)
    return list(encoded_columns & top_level_names)


def _compute_text_size(column: pa.ChunkedArray) -> int:
    """Return the bytes that a dictionary of strings takes once decoded; 0 for other types."""
    if not re.match(r"dictionary<values=(large_)?(string|binary),", str(column.type)):
        return 0
    lengths = (pc.binary_length(chunk.dictionary).take(chunk.indices) for chunk in column.chunks)
    return sum(pc.sum(chunk, min_count=0).as_py() for chunk in lengths)


def _get_natural_sort_key(path: Path) -> tuple[list[str | int], str]:
    pieces = re.split(r"(\d+)", path.as_posix())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], str(path)
