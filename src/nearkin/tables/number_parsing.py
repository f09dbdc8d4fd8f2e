"""Parse one number as people write it: decimal commas, digit grouping, currencies and percent."""

import re

MISSING_MARKERS = frozenset(
    {"na", "n/a", "n.a.", "n.a", "nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"}
)
_MISSING_MARKER_SIGNS = "-–—*?.…"

# Full-width digits and signs, as a Japanese keyboard types them; and the invisible marks that
# spreadsheets put around numbers in right-to-left text.
_TO_ASCII: dict[int, int | None] = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TO_ASCII |= dict.fromkeys(map(ord, "\u200b\u200e\u200f\u202a\u202c\u202d\ufeff"))
_MAX_NUMBER_LENGTH = 400
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥￥₹₩₽₺円]|(?:EUR|USD|GBP|CHF|JPY)\b)"
_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−–])?(?:{_CURRENCY}\s?)?(?P<inner_sign>[-−])?"
    r"(?P<digits>[\d.,](?:[\d.,'’\s]*[\d.,])?)(?P<exponent>[eE][-+]?\d+)?"
    rf"\s?(?:(?P<percent>%)|{_CURRENCY})?(?P<trailing_sign>-)?(?(open)\))"
)
_LONG_OR_PADDED_DIGITS = re.compile(r"0\d+|\d{16,}")
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,99}(?:\.[0-9]{1,99})?")


def _compile_digit_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    # Groups of two before the last are the Indian convention: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:[{grouping}'’\s]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    return re.compile(rf"(?P<integer>{grouped}|\d*)(?:[{decimal}](?P<fraction>\d*))?")


_DIGIT_PATTERNS = {".": _compile_digit_pattern(".", ","), ",": _compile_digit_pattern(",", ".")}


def is_missing_marker(cell: str) -> bool:
    """Whether a cell, among numbers or dates, stands for a missing value."""
    cell = cell.strip()
    return not cell.strip(_MISSING_MARKER_SIGNS) or cell.lower() in MISSING_MARKERS


def is_code(cell: str) -> bool:
    """Whether these digits would not survive as a number: 007, or a 20-digit id."""
    return _LONG_OR_PADDED_DIGITS.fullmatch(cell.strip()) is not None


def parse_number(cell: str, decimal: str) -> float | None:
    """Return the value of `cell` under the decimal mark `decimal`, or None if it has none."""
    if len(cell) > _MAX_NUMBER_LENGTH:
        return None
    parts = _NUMBER.fullmatch((cell if cell.isascii() else cell.translate(_TO_ASCII)).strip())
    digits = parts and _DIGIT_PATTERNS[decimal].fullmatch(parts["digits"])
    if not parts or not digits or not (digits["integer"] or digits["fraction"]):
        return None
    integer = "".join(filter(str.isdecimal, digits["integer"]))
    value = float(f"{integer}.{digits['fraction'] or 0}{parts['exponent'] or ''}")
    if parts["percent"]:
        value /= 100
    is_negative = parts["open"] or parts["inner_sign"] or parts["trailing_sign"]
    return -value if is_negative or parts["sign"] not in (None, "+") else value


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    if _PLAIN_NUMBER.fullmatch(cell):
        return True
    return parse_number(cell, ".") is not None or parse_number(cell, ",") is not None


def is_ambiguous_number(cell: str) -> bool:
    """Whether a cell such as 1,234 has a different value under each decimal mark."""
    values = {parse_number(cell, "."), parse_number(cell, ",")}
    return len(values) == 2 and None not in values
