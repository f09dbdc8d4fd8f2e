"""Turn a table's column of image paths into images, reading only inside one directory."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nearkin.errors import InputError
from nearkin.files.formats.images import IMAGE_EXTENSIONS, read_images
from nearkin.files.options import ReadOptions, ReadResult
from nearkin.formatting import format_count
from nearkin.tables.arrow import get_string_buffers
from nearkin.tables.columns import TextColumn
from nearkin.tables.notation import sample_strings
from nearkin.tables.text_normalization import normalize_name

# Unless it was asked for, a column is read as images only if this share of its rows name one.
MIN_FOUND_SHARE = 0.9

_IMAGE_EXTENSION = re.compile("|".join(IMAGE_EXTENSIONS).replace(".", "").encode())
_PROBED_BYTES = 1000


def attach_images(
    result: ReadResult, table_directory: Path | None, options: ReadOptions
) -> ReadResult:
    """Replace each column of image paths by its images, and drop the rows whose image is unusable.

    Paths are relative to ``options.image_directory``, or else to `table_directory`. One that leads
    outside that directory, also through a symbolic link, is never opened.
    """
    directory = options.image_directory or table_directory
    if directory is None or not options.read_images:
        return result
    if options.image_directory is not None and not Path(directory).is_dir():
        raise InputError(f"image_directory {directory} is not a directory")
    expected_keys = set(map(normalize_name, options.expected))
    for name, column in result.table.columns.items():
        is_used = not expected_keys or normalize_name(name) in expected_keys
        if isinstance(column, TextColumn) and _holds_image_paths(column) and is_used:
            is_requested = options.image_directory is not None
            result = _attach_column(result, name, Path(directory), is_requested)
    return result


def _holds_image_paths(column: TextColumn) -> bool:
    # Most columns are ruled out by their first bytes, which is far faster than sampling them.
    head = get_string_buffers(column.array)[1][:_PROBED_BYTES].tobytes()
    if not _IMAGE_EXTENSION.search(head.lower()):
        return False
    cells = sample_strings(column)
    return 2 * sum(map(_is_image_path, cells)) > len(cells)


def _is_image_path(cell: str) -> bool:
    return cell.strip().lower().endswith(IMAGE_EXTENSIONS) and "://" not in cell


def _attach_column(
    result: ReadResult, name: str, directory: Path, is_requested: bool
) -> ReadResult:
    table, root = result.table, directory.resolve()
    cells = table.get_strings(name)
    paths = {cell: _resolve_inside(cell, root) for cell in dict.fromkeys(cells)}
    missing = [row for row, cell in enumerate(cells) if paths[cell] is None]
    if missing and (len(missing) == len(cells) or not is_requested):
        summary = (
            f"{len(missing):,} of the {len(cells):,} paths in column {name!r} name no image inside "
            f"{directory}; {table.locate_row(missing[0])} has {cells[missing[0]][:60]!r}"
        )
        if is_requested:
            raise InputError(summary)
        if len(missing) > max((1 - MIN_FOUND_SHARE) * len(cells), 1 if len(cells) > 3 else 0):
            note = f"{summary}. The column stays text; --image-directory says where the images are"
            return replace(result, notes=[*result.notes, note])
    found = {cell: path for cell, path in paths.items() if path is not None}
    labels = list(found)
    batch = read_images(list(found.values()), labels)
    image_rows = {labels[index]: position for position, index in enumerate(batch.indices)}
    rows = np.flatnonzero([cell in image_rows for cell in cells])
    references = [cells[row] for row in rows]
    images = batch.column.take_rows(np.array([image_rows[cell] for cell in references]))
    notes = [f"read the images that column {name!r} names", *batch.notes]
    if len(rows) < len(table):
        first = next(row for row, cell in enumerate(cells) if cell not in image_rows)
        notes.append(
            f"skipped {format_count(len(table) - len(rows), 'row')} with no readable image inside "
            f"{directory}; {table.locate_row(first)} has {cells[first][:60]!r}"
        )
        table = table.take_rows(rows)
    table = table.with_columns(table.columns | {name: images.with_references(references)})
    return replace(result, table=table, notes=result.notes + notes)


def _resolve_inside(cell: str, root: Path) -> Path | None:
    """Return the image file that a cell names, if it is inside `root`."""
    if _is_image_path(cell):
        # The second spelling is for a table that was written on Windows.
        for spelling in dict.fromkeys((cell.strip(), cell.strip().replace("\\", "/"))):
            with suppress(OSError, ValueError):
                # The lexical test comes first, as resolving a network path would contact its host.
                if (root / spelling).anchor == root.anchor:
                    path = (root / spelling).resolve()
                    if path.is_relative_to(root) and path.is_file():
                        return path
    return None
