"""The options of a reader, and its result."""

from dataclasses import dataclass, field
from pathlib import Path

from nearkin.tables.table import Table


@dataclass(frozen=True)
class ReadOptions:
    """Settle what a file leaves open. A field that is None is inferred from the file.

    Attributes
    ----------
    encoding : str, optional
        The encoding of text without a byte-order mark. The default is UTF-8.
    separator : str, optional
        One character, "tab", "space" or "none".
    header : bool, optional
        Whether the table's first row holds the column names.
    sheet : str, optional
        A sheet of a workbook, an array of an ``.npz`` file, or a list in a JSON document.
    decimal : {".", ","}, optional
    dates : {"dmy", "mdy"}, optional
    expected : tuple of str
        The columns that the caller will use. A row that holds them all is the header.
    skip_rows : int, optional
        How many lines of text, or rows of a sheet, precede the table.
    image_directory : Path, optional
        The directory that a column of image paths is relative to, and is confined to. The default
        is the table's own directory.
    read_images : bool
        False keeps image paths as text, so that the table causes no other file to be read.
    """

    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    expected: tuple[str, ...] = ()
    skip_rows: int | None = None
    image_directory: Path | None = None
    read_images: bool = True


@dataclass(frozen=True)
class ReadResult:
    """A file's rows.

    Attributes
    ----------
    table : Table
    notes : list of str
        Each guess that the reader made, and everything that it skipped.
    captions : tuple of str
        The columns that only label a row, and are not compared unless chosen.
    """

    table: Table
    notes: list[str] = field(default_factory=list)
    captions: tuple[str, ...] = ()
