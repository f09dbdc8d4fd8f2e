"""Write results to a file, as a table on a terminal, or as CSV to a pipe."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from nearkin.cli.messages import print_message
from nearkin.errors import FileError, InputError
from nearkin.files.file_types import detect_stored_type
from nearkin.files.formats.parquet import list_parquet_files
from nearkin.files.formats.text_encoding import STANDARD_INPUT
from nearkin.files.writing import is_typed_format, validate_extension, write_batches, write_csv
from nearkin.formatting import format_count
from nearkin.tables.table import Table

if TYPE_CHECKING:
    from nearkin.cli.hits import PayloadLookup
    from nearkin.index import Index


def validate_output_path(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an `output` that would replace an input or a lesson, or has no parent directory."""
    if not output.parent.is_dir():
        raise FileError(f"cannot write {output}: there is no directory {output.parent}")
    if not output.exists():
        return
    if any(path and _is_part_of_source(output, path) for path in inputs):
        raise InputError(f"{output} is an input, and is never overwritten; choose another name")
    if detect_stored_type(output) == "lesson":
        raise InputError(f"{output} is a lesson, and is never overwritten; choose another name")


def _is_part_of_source(output: Path, source: Path) -> bool:
    """Whether reading `source` reads `output`: as itself, as standard input, or as a partition."""
    with suppress(OSError, ValueError):
        if source == STANDARD_INPUT:
            return os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno()))
        return any(
            map(output.samefile, list_parquet_files(source) if source.is_dir() else [source])
        )
    return False


@dataclass(frozen=True)
class Destination:
    """An output file, or standard output if `path` is None."""

    path: Path | None
    #: The inputs. The file is made no more readable than any of them.
    sources: tuple[Path, ...] = ()

    @classmethod
    def from_path(cls, path: Path | None, *inputs: Path | None) -> Self:
        """Validate `path` against `inputs`. Call it first, so that a bad -o fails at once."""
        if path is None or path == Path("-"):
            return cls(None)
        validate_output_path(path, inputs)
        validate_extension(path)
        return cls(path, tuple(source for source in inputs if source))

    @property
    def is_typed(self) -> bool:
        """Whether the output format stores column types."""
        return self.path is not None and is_typed_format(self.path)

    def apply_types(self, table: Table | None) -> Table | None:
        """Convert numeric text columns to numbers, if the output format stores types."""
        return table.infer_types() if table and self.is_typed else table

    def create_payload_lookup(self, index: Index) -> PayloadLookup:
        if not self.is_typed:
            return index.display
        # Types are inferred from whole columns, so that they do not vary with the results.
        all_ids = index.ids
        payload = self.apply_types(index.display(all_ids))
        if payload is None:
            return lambda ids: None
        return lambda ids: payload.take_rows(np.searchsorted(all_ids, ids))

    def write_tables(self, batches: Iterable[Table]) -> None:
        """Write one or more tables that have the same columns."""
        row_count = 0

        def count_rows() -> Iterator[Table]:
            nonlocal row_count
            for batch in batches:
                row_count += len(batch)
                yield batch

        if self.path is not None:
            write_batches(count_rows(), self.path, sources=self.sources)
            print_message(f"Wrote {self.path}: {format_count(row_count, 'row')}.")
        elif sys.stdout.isatty():
            from nearkin.cli.terminal import print_tables

            print_tables(batches)
        else:
            write_csv(batches, sys.stdout)
