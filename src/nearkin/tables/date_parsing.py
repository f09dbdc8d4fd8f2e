"""Parse one date, time or duration as people write it, to seconds (since 1970, for a date)."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

DATE_ORDERS = ("dmy", "mdy")

_MONTH_NAMES = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_MONTHS = tuple(name[:3] for name in _MONTH_NAMES)
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
# Without a day, "Market 2024" must not pass for March.
_EXACT_MONTH = rf"(?=(?:{'|'.join(_MONTH_NAMES + _MONTHS)}|sept)\b){_MONTH}"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
# Without a day, only recent years tell a month from a code such as 1001-02.
_RECENT_YEAR = r"(?P<year>(?:1[7-9]|2[01])\d\d)"
_CLOCK = (
    r"(?:,?[ T]+(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"\s?(?P<half>[ap]m)?(?: UTC)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"


def _compile_date(pattern: str) -> re.Pattern[str]:
    return re.compile(_WEEKDAY + pattern + _CLOCK, re.IGNORECASE)


_SLASHED_DATE = _compile_date(rf"(?P<first>\d{{1,2}})[-/](?P<next>\d{{1,2}})[-/]{_YEAR}")
_DOTTED_DATE = _compile_date(rf"(?P<first>\d\d|\d(?=\.\d+\.\d{{4}}))\.(?P<next>\d{{1,2}})\.{_YEAR}")
_DATE_PATTERNS = [
    _compile_date(r"(?P<year>\d{4})(?:[-/.]|年)(?P<month>\d{1,2})(?:[-/.]|月)(?P<day>\d{1,2})日?"),
    _DOTTED_DATE,
    _SLASHED_DATE,
    _compile_date(rf"{_DAY}[- ]{_MONTH},?[- ]{_YEAR}"),
    _compile_date(rf"{_MONTH} {_DAY},? {_YEAR}"),
    *(
        re.compile(pattern, re.IGNORECASE)
        for pattern in (
            rf"{_RECENT_YEAR}(?:[-/M](?=\d\d)|年)(?P<month>\d{{1,2}})月?",
            rf"(?P<month>\d{{1,2}})[-/]{_RECENT_YEAR}",
            rf"{_EXACT_MONTH},?[- ]{_RECENT_YEAR}",
            rf"{_RECENT_YEAR}[- ]{_EXACT_MONTH}",
            rf"{_RECENT_YEAR}[- ]?Q(?P<quarter>[1-4])",
            rf"Q(?P<quarter>[1-4])[-/ ]{_RECENT_YEAR}",
        )
    ),
]
_TIME = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? \+?)?(?P<sign>-?)"
    r"(?P<first>\d{1,5}|\d{6,16}(?=:\d\d:)):(?P<next>[0-5]\d)"
    r"(?::(?P<last>[0-5]\d))?(?P<fraction>\.\d+)?\s?(?P<half>[ap]m)?",
    re.IGNORECASE,
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_DIGIT = re.compile(r"\d")
# Two-digit years from this one on are 19xx, as in POSIX.
_PIVOT_YEAR = 69
# Beside cells such as 59:30, cells such as 1:02:03 with at most this many hours are durations.
_MAX_DURATION_HOURS = 5


def parse_date(cell: str, order: str, minutes_first: bool = False) -> float | None:
    """Return the time that `cell` stands for in seconds, or None.

    Parameters
    ----------
    cell : str
        A date, a month or quarter (its first day), a time of day or a duration.
    order : {"dmy", "mdy"}
        How to read 01/02/2024 and 01.02.2024.
    minutes_first : bool
        Whether 45:10 is minutes and seconds, not hours and minutes.
    """
    cell = cell.strip()
    if _ISO_DATE.match(cell):
        try:
            moment = datetime.fromisoformat(cell)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            pass
    if time := _TIME.fullmatch(cell):
        return _compute_time_seconds(time, minutes_first)
    if not _DIGIT.search(cell):
        return None
    match = next(filter(None, (pattern.fullmatch(cell) for pattern in _DATE_PATTERNS)), None)
    return None if match is None else _compute_date_seconds(match.groupdict(), order)


def is_date(cell: str) -> bool:
    return any(parse_date(cell, order) is not None for order in DATE_ORDERS)


def is_ambiguous_date(cell: str) -> bool:
    """Whether the order of day and month matters and has no convention, as dotted dates have."""
    is_slashed = _SLASHED_DATE.fullmatch(cell.strip()) is not None
    return is_slashed and parse_date(cell, "dmy") != parse_date(cell, "mdy")


def infer_date_order(cells: Iterable[str]) -> str | None:
    """Return the order of day and month that some cell requires, or None if none does."""
    for cell in map(str.strip, cells):
        if _SLASHED_DATE.fullmatch(cell) or _DOTTED_DATE.fullmatch(cell):
            orders = [order for order in DATE_ORDERS if parse_date(cell, order) is not None]
            if len(orders) == 1:
                return orders[0]
    return None


def infer_minutes_first(cells: Iterable[str]) -> bool | None:
    """Return whether cells such as 59:30 are M:SS, as they are beside 1:00:10; None if unknown."""
    times = list(filter(None, (_TIME.fullmatch(cell.strip()) for cell in cells if ":" in cell)))
    short = [int(time["first"]) for time in times if time["last"] is None]
    hours = [int(time["first"]) for time in times if time["last"] is not None]
    if any(time["half"] for time in times):
        return False
    if not (short and hours):
        return None
    are_hours_omitted = max(short) < 60 and min(hours) > 0
    return are_hours_omitted and (max(short) >= 24 or max(hours) <= _MAX_DURATION_HOURS)


def _compute_time_seconds(time: re.Match[str], minutes_first: bool) -> float:
    seconds = 60 * _convert_hour(time["first"], time["half"]) + int(time["next"])
    # A fraction, as in 1:23.45, belongs to seconds.
    is_short = time["last"] is None and not time["half"] and (minutes_first or time["fraction"])
    if not is_short:
        seconds = 60 * seconds + int(time["last"] or 0)
    total = seconds + float(time["fraction"] or 0)
    return 86_400 * int(time["days"] or 0) + (-total if time["sign"] else total)


def _compute_date_seconds(parts: dict[str, str], order: str) -> float | None:
    if "first" in parts:
        day_key, month_key = ("first", "next") if order == "dmy" else ("next", "first")
        parts |= {"day": parts[day_key], "month": parts[month_key]}
    elif "quarter" in parts:
        parts["month"] = str(3 * int(parts["quarter"]) - 2)
    year, month = int(parts["year"]), parts["month"].lower()
    if len(parts["year"]) == 2:
        year += 1900 if year >= _PIVOT_YEAR else 2000
    try:
        moment = datetime(
            year,
            int(month) if month.isdecimal() else _MONTHS.index(month) + 1,
            int(parts.get("day", 1)),
            _convert_hour(parts.get("hour") or "0", parts.get("half")),
            int(parts.get("minute") or 0),
            tzinfo=UTC,
        )
    except ValueError:
        return None
    return moment.timestamp() + float(parts.get("second") or 0)


def _convert_hour(digits: str, half_of_day: str | None) -> int:
    if half_of_day is None:
        return int(digits)
    return int(digits) % 12 + (12 if half_of_day.lower() == "pm" else 0)
