"""Recover the dates of a workbook that Calamine does not convert: unformatted, or before 1900."""

import datetime as dt
import io
import re
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from nearkin.files.formats.spreadsheet_limits import iter_xml_chunks, parse_column_letters

# The serial day numbers of about 1927 to 2119. Smaller numbers under "date" may be years or days.
MIN_DATE_SERIAL, MAX_DATE_SERIAL = 10_000, 80_000

_DATE_NAME = re.compile(
    r"(?<![^\W_])(?:date|datetime|timestamp|dob|birthday|datum|fecha)(?![^\W_])|日付", re.IGNORECASE
)
# How each zipped format says that its days count from 1904. In XLSB it is bit 0 of BrtWbProp.
_DATE_1904_FLAGS = {
    "xl/workbook.xml": rb"""date1904=["'](1|true)""",
    "xl/workbook.bin": rb"(?s)\A.{0,512}?\x99\x01.[%b]" % re.escape(bytes(range(1, 256, 2))),
    "content.xml": rb'<table:null-date [^>]*"1904-01-01',
}
_NEGATIVE_CELL = re.compile(
    rb'\br="([A-Z]+)(\d+)"[^<>]*>(?:<(?:\w+:)?f[^<]*(?:</(?:\w+:)?f>)?)?<(?:\w+:)?v>(-[\d.]+)<'
)
# The serial of 0002-01-01 in the 1900 system; Python has no year before 1.
_MIN_SERIAL = -693_228


def restore_early_dates(grid: list[list[Any]], first_column: int, path: Path, sheet: str) -> None:
    """Correct in place the XLSX dates with a negative serial, which Calamine gives as times of day.

    `grid` starts at the sheet's first row, and at its column `first_column`.
    """
    if not (zipfile.is_zipfile(path) and any(dt.time in map(type, row) for row in grid)):
        return
    with zipfile.ZipFile(path) as archive:
        if (member := _find_sheet_member(archive, sheet)) is None:
            return
        epoch = read_epoch(path)
        for chunk in iter_xml_chunks(archive, member):
            for letters, row_number, serial in _NEGATIVE_CELL.findall(chunk):
                row, column = (
                    grid[int(row_number) - 1],
                    parse_column_letters(letters) - 1 - first_column,
                )
                if type(row[column]) is dt.time and _MIN_SERIAL <= float(serial) <= -1:
                    (row[column],) = convert_date_serials([float(serial)], epoch)


def has_date_serials(heading: str, cells: list[Any]) -> bool:
    """Whether numbers are dates that lost their format, as the heading or other dates show."""
    numbers = [cell for cell in cells if type(cell) in (int, float)]
    if not numbers or min(numbers) < MIN_DATE_SERIAL or max(numbers) > MAX_DATE_SERIAL:
        return False
    is_named = _DATE_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)) is not None
    return is_named or any(isinstance(cell, dt.date) for cell in cells)


def convert_date_serials(cells: list[Any], epoch: dt.datetime) -> list[Any]:
    def convert_serial(days: float) -> dt.date:
        moment = epoch + dt.timedelta(seconds=round(days * 86_400))
        return moment if days % 1 else moment.date()

    return [convert_serial(cell) if type(cell) in (int, float) else cell for cell in cells]


def read_epoch(path: Path) -> dt.datetime:
    """Return day 0 of the workbook, which Calamine does not expose. Old Macs count from 1904."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = _DATE_1904_FLAGS.keys() & set(archive.namelist())
            is_1904 = any(re.search(_DATE_1904_FLAGS[m], archive.read(m)) for m in members)
    else:
        import xlrd

        with xlrd.open_workbook(path, logfile=io.StringIO(), on_demand=True) as workbook:
            is_1904 = workbook.datemode == 1
    return dt.datetime(1904, 1, 1) if is_1904 else dt.datetime(1899, 12, 30)


def _find_sheet_member(archive: zipfile.ZipFile, sheet: str) -> str | None:
    names = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    if not set(names) <= set(archive.namelist()):
        return None
    workbook, relationships = (ElementTree.fromstring(archive.read(name)) for name in names)
    element = next(e for e in workbook.iterfind(".//{*}sheet") if e.get("name") == sheet)
    identifier = next(value for key, value in element.items() if key.endswith("}id"))
    target = next(e.attrib["Target"] for e in relationships if e.get("Id") == identifier)
    return target[1:] if target.startswith("/") else f"xl/{target}"
