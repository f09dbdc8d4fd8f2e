"""The type of a single cell, and the canonical text in which a typed cell is held."""

import datetime as dt
import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import IntEnum
from numbers import Real
from typing import Any

import numpy as np


class CellType(IntEnum):
    """What a cell was in its source. The values are stored in files."""

    #: Text from a format without types, such as CSV. It may be exported as a number.
    UNTYPED = 0
    TEXT = 1
    NUMBER = 2
    BOOLEAN = 3
    DATE = 4
    TIME = 5
    DURATION = 6
    JSON = 7


_CELL_TYPES: tuple[tuple[Any, CellType], ...] = (
    (bool | np.bool_, CellType.BOOLEAN),
    (dt.timedelta | np.timedelta64, CellType.DURATION),
    (Real | Decimal, CellType.NUMBER),
    (dt.date | np.datetime64, CellType.DATE),
    (dt.time, CellType.TIME),
    (list | tuple | set | frozenset | Mapping | np.ndarray, CellType.JSON),
)


def get_cell_type(python_type: type) -> CellType:
    matches = (cell_type for base, cell_type in _CELL_TYPES if issubclass(python_type, base))
    return next(matches, CellType.TEXT)


def format_cell(cell: Any, cell_type: CellType) -> str:
    """Return the canonical text of a cell, which does not depend on any locale."""
    if isinstance(cell, np.datetime64):
        cell = cell.astype("M8[us]").item()
    match cell_type:
        case CellType.JSON:
            return json.dumps(_to_json_value(cell), ensure_ascii=False, default=_to_json_value)
        case CellType.DURATION:
            return format_duration(count_microseconds(cell))
        case CellType.NUMBER if isinstance(cell, Decimal):
            return format(cell, "f")
        case CellType.NUMBER if not isinstance(cell, int | float | np.number):
            return repr(float(cell))
    return cell.decode("utf-8", "backslashreplace") if isinstance(cell, bytes) else str(cell)


def count_microseconds(duration: dt.timedelta | np.timedelta64) -> int:
    """Return a Python integer, since int64 holds the microseconds of only 292,000 years."""
    if isinstance(duration, dt.timedelta):
        return duration // dt.timedelta(microseconds=1)
    unit_nanoseconds = np.ones((), duration.dtype).astype("m8[ns]").astype(np.int64)
    return int(duration.astype(np.int64)) * int(unit_nanoseconds) // 1000


def format_duration(microseconds: int) -> str:
    """Return H:MM:SS, as a spreadsheet shows a duration."""
    seconds, fraction = divmod(abs(microseconds), 10**6)
    sign = "-" if microseconds < 0 else ""
    text = f"{sign}{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{fraction:06}" if fraction else text


def restore_cell(text: str, cell_type: int) -> Any:
    """Invert `format_cell`. A number that neither int nor float holds exactly is a Decimal."""
    try:
        return _CELL_PARSERS.get(cell_type, str)(text)
    except ValueError, ArithmeticError:  # For example, a year after 9999.
        return text


def _to_json_value(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    return value if isinstance(value, list | tuple) else str(value)


def _restore_number(text: str) -> int | float | Decimal:
    if text.lstrip("-").isdecimal():
        return int(text)
    number = float(text)
    return number if Decimal(repr(number)) == Decimal(text) else Decimal(text)


def _restore_date(text: str) -> dt.date:
    return dt.datetime.fromisoformat(text) if ":" in text else dt.date.fromisoformat(text)


def _restore_duration(text: str) -> dt.timedelta:
    hours, minutes, seconds = map(float, text.removeprefix("-").split(":"))
    duration = dt.timedelta(hours=hours, minutes=minutes, seconds=seconds)
    return -duration if text.startswith("-") else duration


_CELL_PARSERS: dict[int, Callable[[str], Any]] = {
    CellType.NUMBER: _restore_number,
    CellType.BOOLEAN: lambda text: text == "True",
    CellType.DATE: _restore_date,
    CellType.TIME: dt.time.fromisoformat,
    CellType.DURATION: _restore_duration,
    CellType.JSON: json.loads,
}
