"""Read a directory of images or text files, one row a file, in the order of their paths."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

from nearkin.errors import InputError
from nearkin.files import limits
from nearkin.files.formats.images import IMAGE_EXTENSIONS, read_images
from nearkin.files.formats.text_encoding import read_text
from nearkin.files.options import ReadOptions, ReadResult
from nearkin.formatting import format_count
from nearkin.tables.table import Table

TEXT_EXTENSIONS = (".txt", ".md", ".rst", ".text", ".eml")


def read_directory(directory: Path, options: ReadOptions) -> ReadResult:
    """Read the images, or the text files if there are more of those."""
    names = sorted(islice(_iter_file_names(directory), limits.MAX_DIRECTORY_FILES + 1))
    limits.check_limit(len(names), limits.MAX_DIRECTORY_FILES, "or more files", directory)
    image_names = [name for name in names if name.lower().endswith(IMAGE_EXTENSIONS)]
    text_names = [name for name in names if name.lower().endswith(TEXT_EXTENSIONS)]
    chosen = image_names if len(image_names) >= len(text_names) else text_names
    if not chosen:
        extensions = " ".join(IMAGE_EXTENSIONS + TEXT_EXTENSIONS)
        raise InputError(f"{directory} holds no images or text files ({extensions})")
    notes = []
    if others := sorted(set(names) - set(chosen)):
        notes.append(f"skipped {format_count(len(others), 'other file')}, such as {others[0]}")
    paths = [directory / name for name in chosen]
    labels = [os.fsencode(name).decode(errors="replace") for name in chosen]
    content: dict[str, Any]
    if chosen is image_names:
        batch = read_images(paths, labels)
        content, notes = {"image": batch.column}, notes + batch.notes
        labels = [labels[index] for index in batch.indices]
    else:
        content = {"text": _read_texts(paths, directory, options.encoding)}
    captions = {"file": labels}
    if any("/" in label for label in labels):
        captions["folder"] = [label.rpartition("/")[0] for label in labels]
    return ReadResult(Table(captions | content), notes, tuple(captions))


def _read_texts(paths: list[Path], directory: Path, encoding: str | None) -> list[str]:
    sizes = [path.stat().st_size for path in paths]
    for path, size in zip(paths, sizes, strict=True):
        limits.check_limit(size, limits.MAX_CELL_BYTES, "bytes", path)
    limits.check_limit(sum(sizes), limits.MAX_TEXT_BYTES, "bytes of text", directory)
    return [read_text(path, encoding).strip() for path in paths]


def _iter_file_names(directory: Path) -> Iterator[str]:
    def raise_error(error: OSError) -> NoReturn:
        raise error

    for parent, subdirectories, names in os.walk(directory, onerror=raise_error):
        subdirectories[:] = [n for n in subdirectories if not n.startswith((".", "__MACOSX"))]
        prefix = Path(parent).relative_to(directory)
        yield from ((prefix / name).as_posix() for name in names if not name.startswith("."))
