"""Recognise units of measurement, and remove one that every number of a column carries."""

import re
from collections import Counter

from nearkin.tables.arrow import pc
from nearkin.tables.columns import TextColumn
from nearkin.tables.notation import sample_strings
from nearkin.tables.number_parsing import is_number

# A column has a unit if this share of its cells are a number followed by that unit.
MIN_UNIT_SHARE = 0.9

_UNIT = re.compile(
    r"\S*°\S*|[℃℉‰]|deg ?\w*|[a-zµμ]{1,4}\d?(?:/[\wµμ]{1,4})+"
    r"|[kcmnµμu]?(?:g|m[23²³]?|l|s|w|wh|hz|pa|v|a|j|mol)|hpa|m?bar|knots?|psi|ppm|ppb|rpm|mph|mpg|db|k|c|f"
    r"|h|hrs?|min|secs?|lbs?|oz|ft|in|ha|t|k?cal|[kmgt]b|eur|usd|gbp|chf|jpy|pcs|percent|pct"
    r"|(?:year|month|day|hour|minute|second|met(?:er|re)|(?:kilo)?gram|dollar|euro|unit)s?",
    re.IGNORECASE,
)
# A single letter directly after a number is more often part of a code, as in 12a.
_NUMBER_AND_SUFFIX = re.compile(r"(.{0,30}?\d)(?:\s+|(?=[gm℃℉°‰]|[^\d\s.,]{2}))([^\d\s.,]\S{0,11})")


def is_unit(text: str) -> bool:
    return _UNIT.fullmatch(text) is not None


def split_unit(column: TextColumn) -> tuple[TextColumn, str | None]:
    """Return a column of cells such as "34.6 mm" without its unit, and that unit.

    Any other column is returned unchanged, with None.
    """
    if column.parsed_numbers is not None:
        return column, None
    if "unit" not in column.parse_cache:
        cells = sample_strings(column)
        matches = filter(None, (_NUMBER_AND_SUFFIX.fullmatch(cell.strip()) for cell in cells))
        suffixes = Counter(match[2] for match in matches if is_number(match[1]))
        unit, count = suffixes.most_common(1)[0] if suffixes else ("", 0)
        column.parse_cache["unit"] = None
        if is_unit(unit) and count >= MIN_UNIT_SHARE * len(cells):
            pattern = rf"[\s\pZ]*\Q{unit}\E\s*$"
            numbers = pc.replace_substring_regex(column.array, pattern, "")
            column.parse_cache["unit"] = TextColumn(numbers, column.nulls, column.cell_types), unit
    return column.parse_cache["unit"] or (column, None)
