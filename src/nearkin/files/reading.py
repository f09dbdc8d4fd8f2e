"""Read any supported file or directory into a table."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nearkin.errors import FileError, InputError, NearkinError
from nearkin.files import limits
from nearkin.files.file_types import detect_stored_type
from nearkin.files.formats.delimited import read_delimited
from nearkin.files.formats.directory import read_directory
from nearkin.files.formats.images import IMAGE_EXTENSIONS, read_images
from nearkin.files.formats.json_lines import JSON_EXTENSIONS, JSON_LINES_EXTENSIONS, read_json
from nearkin.files.formats.npy import ARRAY_EXTENSIONS, read_array
from nearkin.files.formats.parquet import (
    PARQUET_EXTENSIONS,
    list_parquet_files,
    read_parquet,
    read_parquet_directory,
)
from nearkin.files.formats.spreadsheet import WORKBOOK_EXTENSIONS, read_workbook
from nearkin.files.formats.text_encoding import STANDARD_INPUT, describe_path, read_utf8
from nearkin.files.image_paths import attach_images
from nearkin.files.options import ReadOptions, ReadResult
from nearkin.formatting import format_count
from nearkin.storage.paths import validate_path
from nearkin.tables.columns import TextColumn, VectorColumn
from nearkin.tables.notation import Notation
from nearkin.tables.table import Table
from nearkin.validation import validate_count

_LIST_EXTENSIONS = (".txt", ".text", ".lst")
# A table copied from a chat or a README, as a Markdown code block.
_MARKDOWN_CODE_BLOCK = re.compile(rb"```\w*(\r?\n.*\n)```\s*", re.DOTALL)
_JSON_START = re.compile(rb'\s*(?:\[\s*)?\{\s*"')


def read(source: str | os.PathLike[str], options: ReadOptions | None = None) -> ReadResult:
    """Read a file by its extension, a directory, or standard input.

    Parameters
    ----------
    source : str or path
        "-" is standard input.
    options : ReadOptions, optional

    Returns
    -------
    ReadResult
        The `table`, and `notes` that state each guess and everything that was skipped.

    Raises
    ------
    InputError
        If the content is damaged, empty or ambiguous. An `AmbiguousInputError` names the option
        that settles it; for a decimal mark or a date order it is raised when the column is used.
    FileError
        If the file cannot be opened.
    TooLargeError
        If it is past a limit.
    """
    path, options = validate_path(source), options or ReadOptions()
    declared, location = Notation(options.decimal, options.dates), describe_path(path)
    if options.skip_rows is not None:
        validate_count(options.skip_rows, "skip_rows", minimum=0)
    with translate_read_errors(path):
        result = _read_by_type(path, options)
    table = result.table
    if not len(table):
        reason = "has a header but no rows" if table.named and table.names else "is empty"
        raise InputError(f"{location} {reason}")
    limits.check_shape(len(table), len(table.columns), location)
    for name, column in table.columns.items():
        if isinstance(column, TextColumn):
            limits.check_cell_sizes(column, name, location)
    table.notation = declared.with_defaults(table.notation)
    if result.captions:  # Its paths name the files that have just been read.
        return result
    return attach_images(result, None if path == STANDARD_INPUT else path.parent, options)


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise `FileError` for a failure of the system, and `InputError` for damaged content."""
    try:
        yield
    except NearkinError, MemoryError:
        raise
    except Exception as error:  # Each library has its own errors for damaged bytes.
        if isinstance(error, OSError) and error.errno is not None:
            raise FileError(f"cannot read {error.filename or path}: {error.strerror}") from error
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{describe_path(path)} is damaged, or not what its extension says ({cause})"
        ) from error


def attach_previews(embeddings: ReadResult, previews: ReadResult) -> ReadResult:
    """Put rows that show each item beside its embedding; only the embedding is compared."""
    table = embeddings.table
    if len(table) != len(previews.table):
        skipped = "".join(f" ({note})" for note in previews.notes if note.startswith("skipped"))
        raise InputError(
            f"there are {format_count(len(table), 'embedding')} but "
            f"{format_count(len(previews.table), 'preview')}{skipped}; they must match row for row"
        )
    captions = {
        f"preview_{name}" if name in table.columns else name: column
        for name, column in previews.table.columns.items()
        if not isinstance(column, VectorColumn)
    }
    return ReadResult(
        Table(captions | table.columns, named=table.named, notation=table.notation),
        embeddings.notes + previews.notes,
        (*embeddings.captions, *captions),
    )


def _read_by_type(path: Path, options: ReadOptions) -> ReadResult:
    if path != STANDARD_INPUT:
        if path.is_dir():
            files = list_parquet_files(path)
            return read_parquet_directory(path, files) if files else read_directory(path, options)
        if not path.stat().st_size and path.is_file():
            raise InputError(f"{path} is empty")
    if stored_type := detect_stored_type(path):
        raise InputError(f"{path} is a nearkin {stored_type}, but a data file is needed here")
    extension = Path(path.name.lower().removesuffix(".gz")).suffix
    if extension in WORKBOOK_EXTENSIONS:
        return read_workbook(path, options)
    if extension in PARQUET_EXTENSIONS:
        return read_parquet(path)
    if extension in ARRAY_EXTENSIONS:
        return read_array(path, options)
    if extension in IMAGE_EXTENSIONS:
        batch = read_images([path], [path.name])
        table = Table({"file": [path.name], "image": batch.column})
        return ReadResult(table, batch.notes, ("file",))
    content, location = read_utf8(path, options.encoding), describe_path(path)
    if code_block := _MARKDOWN_CODE_BLOCK.fullmatch(content):
        content = code_block[1]  # Its first line break keeps the line numbers.
    if extension in JSON_EXTENSIONS or (not extension and _JSON_START.match(content)):
        return read_json(content, location, options, extension in JSON_LINES_EXTENSIONS)
    prefer_lines = extension in _LIST_EXTENSIONS or (not extension and path.is_file())
    return read_delimited(content, location, options, prefer_lines)
