"""Write tables as CSV, TSV, XLSX, Parquet or JSON Lines, whole or not at all."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import IO

from nearkin.errors import InputError
from nearkin.files.writers.batches import BATCH_ROWS as BATCH_ROWS
from nearkin.files.writers.parquet import write_parquet
from nearkin.files.writers.spreadsheet import (
    write_workbook,
)
from nearkin.files.writers.text import iter_csv_chunks, iter_json_lines_chunks
from nearkin.storage.atomic_write import Source, replace_atomically
from nearkin.storage.paths import PathLike, validate_path
from nearkin.tables.table import Table


def write_table(table: Table, path: PathLike, *, sources: Iterable[Source | None] = ()) -> None:
    """Write a table in the format that the extension of `path` names.

    Parameters
    ----------
    table : Table
    path : str or path
    sources : iterable of paths
        The files that the rows came from. The output is no more readable than any of them.
    """
    write_batches([table.infer_types() if is_typed_format(path) else table], path, sources=sources)


def write_batches(
    batches: Iterable[Table], path: PathLike, *, sources: Iterable[Source | None] = ()
) -> None:
    """Write one or more tables with the same columns and types as one file.

    For a typed format, take the batches from a table that went through `Table.infer_types`.
    """
    write = _WRITERS[validate_extension(path)]
    with replace_atomically(path, sources=tuple(sources)) as temporary_path:
        write(batches, temporary_path)


def write_csv(batches: Iterable[Table], stream: IO[str], separator: str = ",") -> None:
    """Write to a text stream, such as standard output."""
    for chunk in iter_csv_chunks(batches, separator):
        stream.write(str(chunk, "utf-8"))


def validate_extension(path: PathLike) -> str:
    """Return the extension in lower case, or raise `InputError` if no writer has it."""
    extension = validate_path(path).suffix.lower()
    if extension not in _WRITERS:
        raise InputError(
            f"cannot tell how to write {path}; end it with one of {' '.join(_WRITERS)}"
        )
    return extension


def is_typed_format(path: PathLike) -> bool:
    """Whether the format tells numbers from text."""
    return validate_extension(path) not in (".csv", ".tsv")


def _write_chunks(
    iter_chunks: Callable[[Iterable[Table]], Iterable[memoryview]],
    tables: Iterable[Table],
    path: Path,
) -> None:
    with path.open("wb") as stream:
        stream.writelines(iter_chunks(tables))


_WRITERS: dict[str, Callable[[Iterable[Table], Path], None]] = {
    ".csv": partial(_write_chunks, partial(iter_csv_chunks, separator=",")),
    ".tsv": partial(_write_chunks, partial(iter_csv_chunks, separator="\t")),
    ".xlsx": write_workbook,
    ".parquet": write_parquet,
    ".jsonl": partial(_write_chunks, iter_json_lines_chunks),
}
