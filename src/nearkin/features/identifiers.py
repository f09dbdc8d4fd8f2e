"""Detect columns that identify a row and say nothing about it. A name alone never decides."""

import re

import numpy as np

from nearkin.tables.notation import sample_strings
from nearkin.tables.table import Table

# In fewer rows than this, 1, 2, 3 … may be a measurement.
MIN_COUNTER_ROWS = 20
# Integers of one length, from this many digits up, are serial numbers and not amounts.
MIN_SERIAL_DIGITS = 5

# Last words of a name under which integers are labels, whatever their values.
_ID_WORDS = {"id", "ids", "uuid", "guid", "rowid", "isbn", "doi", "sku", "code", "コード"}
_ID_WORDS |= {"zip", "zipcode", "postcode"}
# Last words that also name measurements (uv_index), so the values must look like a numbering.
_NUMBERING_WORDS = {
    "no",
    "nr",
    "num",
    "number",
    "index",
    "idx",
    "row",
    "key",
    "serial",
    "#",
    "番号",
}
_LOCATION_WORDS = {"url", "uri", "link", "file", "filename", "path"}
_PHONE_WORDS = {"phone", "telephone", "tel", "mobile", "fax", "telefon", "telefono"}

# Invoice and house numbers may have a letter in them.
_INTEGER = re.compile(r"^([A-Za-z]*)(\d+)(?:\.0|([A-Za-z]?))$", re.MULTILINE)
_DIGIT_CODE = re.compile(r"^ *(0\d\d+|\d{16,}) *$", re.MULTILINE)
_CODE = re.compile(r"[\w.:/#@-]*\d[\w.:/#@-]*")
_URL = re.compile(r"(https?|ftp|s3)://\S+")
_PATH = re.compile(r".*([/\\].*|\.\w{1,5})")
_PHONE = re.compile(r"(?=(?:\D*\d){7})\+?[\d\s()./-]{7,22}((x|ext\.?)\s*\d+)?", re.IGNORECASE)
# Forms that no measurement has: +44 20 7946 9952, (555) 123-4567 and 555-123-4567.
_FORMATTED_PHONE = re.compile(r"\+\d{1,3}[ (-].*|\(\d{2,5}\).*|\d{2,5}([ .-])\d{2,4}\1\d{4}.*")


def split_name_words(name: str) -> list[str]:
    """Return the lowercase words of a name in snake_case, camelCase or with spaces."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(r"#|コード|番号|[^\W_]+?(?=コード|番号|[\W_]|$)", spaced) or [""]


def is_id_column(table: Table, name: str, role: str, for_named_metric: bool = False) -> bool:
    """Whether a column whose cells suggest `role` is an id.

    With `for_named_metric`, a counter is an id only if its name says so, since it may be an axis.
    """
    words = split_name_words(name) if table.named else ["column"]
    has_id_name = words[-1] in _ID_WORDS or words[0] == "id"
    if role == "date":
        return False
    cells = list(map(str.strip, sample_strings(table.get_column(name))))
    if not cells:
        return has_id_name
    if _has_phone_numbers(cells, role, not _PHONE_WORDS.isdisjoint(words[-2:])):
        return True
    if role == "number":
        return _is_numeric_id(table, name, words, cells, for_named_metric)
    if has_id_name:  # "Area code" may be categorical, and "source code" is text.
        is_long = 2 * sum(len(cell.split()) > 3 for cell in cells) > len(cells)
        return words[-1] != "code" or (role == "text" and not is_long)
    if role != "text":
        return False
    if _matches_most(_URL, cells) or (words[-1] in _LOCATION_WORDS and _matches_most(_PATH, cells)):
        return True
    if words[-1] in _NUMBERING_WORDS and _matches_most(_CODE, cells):
        return True
    is_unique = len(set(cells)) == len(cells) >= min(len(table), MIN_COUNTER_ROWS)
    return is_unique and all(map(_CODE.fullmatch, cells))


def is_code_column(table: Table, name: str) -> bool:
    """Whether a column of digit strings has values that a number would change, such as 007."""
    column = table.get_column(name)
    if column.kind != "texts":
        return False
    # Two digits, as in the months 01 to 12, are a padded number.
    lines = "\n".join(sample_strings(column))
    return bool(_DIGIT_CODE.search(lines)) and "." not in lines and "," not in lines


def _is_numeric_id(
    table: Table, name: str, words: list[str], cells: list[str], for_named_metric: bool
) -> bool:
    integers = _INTEGER.findall("\n".join(cells))
    if 10 * len(integers) < 9 * len(cells):
        return False
    if words[-1] in _ID_WORDS or words[0] == "id" or is_code_column(table, name):
        return True
    is_unique = len(set(cells)) == len(cells)
    if words[0] == "unnamed" or words in ([""], ["index"], ["index", "level", "0"]):
        return is_unique  # The index of a data frame that was saved with it.
    has_numbering_name = words[-1] in _NUMBERING_WORDS
    lengths = {len(digits) for _, digits, _ in integers} if has_numbering_name else set()
    if len(lengths) == 1 and min(lengths) >= MIN_SERIAL_DIGITS:
        return words[-1] != "index"
    if len(integers) < len(cells) or any(prefix or suffix for prefix, _, suffix in integers):
        return has_numbering_name and words[-1] != "index"
    if "year" in words:
        return False
    is_long = len(table) >= MIN_COUNTER_ROWS
    is_counter_name = has_numbering_name and words[-1] != "index"
    if for_named_metric and not (is_long and has_numbering_name and is_unique):
        return False
    if not (is_counter_name or (is_long and is_unique)) or len(table) < 2:
        return False
    values = table.get_numbers(name, allow_stray=True)
    # A counter is still one after its rows are sorted, or a few are deleted. Under a name such as
    # "Sample Number" it may also restart in each batch.
    is_counter = np.mean(np.diff(np.sort(values)) == 1) > 0.9
    return bool(is_counter or (is_counter_name and np.mean(np.diff(values) == 1) > 0.8))


def _has_phone_numbers(cells: list[str], role: str, has_phone_name: bool) -> bool:
    if not has_phone_name and (role == "number" or not _matches_most(_FORMATTED_PHONE, cells)):
        return False
    has_decimals = role == "number" and 2 * sum(c.count(".") == 1 for c in cells) > len(cells)
    return not has_decimals and _matches_most(_PHONE, cells)


def _matches_most(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell[:300])) for cell in cells) > len(cells)
