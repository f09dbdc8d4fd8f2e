"""Infer the role of each column: number, category, date, text, image, vector or id."""

from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from itertools import combinations

from nearkin.errors import InputError
from nearkin.features.identifiers import is_code_column, is_id_column, split_name_words
from nearkin.formatting import format_names
from nearkin.tables.columns import TextColumn, ValueColumn
from nearkin.tables.notation import sample_strings
from nearkin.tables.table import Table
from nearkin.tables.text_normalization import normalize_category

ROLES = ("number", "category", "date", "text", "image", "vector", "id", "ignored")
EXCLUDED_ROLES = ("id", "ignored")

# With more distinct values than this, n-grams take fewer features than one-hot encoding.
MAX_INFERRED_CATEGORIES = 100
# In fewer rows than this, repeated values do not yet show that a column is categorical.
SMALL_TABLE_ROWS = 20
# Two values more similar than this are variant spellings: Jon and John, but not male and female.
MAX_LEVEL_SIMILARITY = 0.8

# A float64 holds every integer of this many digits.
MAX_FLOAT_DIGITS = 15

# Last words of columns that may hold proper names, whose repeated values may be variant spellings.
_PROPER_NAME_WORDS = {"name", "names", "surname", "firstname", "lastname", "forename", "author"}
# A column is a measurement if most of this many first rows are distinct fractions.
MEASUREMENT_ROWS = 16


def assign_roles(
    table: Table,
    columns: Iterable[str] | None,
    ignore: Iterable[str],
    given: Mapping[str, str],
    scale: bool,
) -> dict[str, str]:
    """Return every column's role: the selected columns first, in the order of `columns`.

    `given` overrides the inference. Without `scale`, as under a named metric, every column of
    numbers or booleans is used, whatever its name.
    """
    given = {table.resolve_name(name): role for name, role in given.items()}
    if unknown := [role for role in given.values() if role not in ROLES]:
        raise InputError(f"there is no role {unknown[0]!r}; the roles are {', '.join(ROLES)}")
    ignored = set(map(table.resolve_name, ignore))
    candidates = table.names if columns is None else map(table.resolve_name, columns)
    names = [name for name in candidates if name not in ignored]
    if columns is None:
        names = _exclude_captions(table, names, given)
    roles = {name: given.get(name) or infer_role(table, name, len(names) == 1) for name in names}
    inferred = [name for name in names if name not in given]
    # Measurements are neither ids, codes nor constant, and sampling their text is slow.
    inferred = [n for n in inferred if not (roles[n] == "number" and _is_measurement(table, n))]
    if not scale:  # Booleans count as 0 and 1, as Hamming and Jaccard need.
        roles |= {name: "number" for name in inferred if table.infer_content(name) == "boolean"}
    if columns is None:
        screened = {name: _screen_column(table, name, roles[name], scale) for name in inferred}
        if any(role not in EXCLUDED_ROLES for role in (roles | screened).values()):
            roles |= screened
    if scale:
        numeric = [name for name in inferred if roles[name] == "number"]
        roles |= {name: "text" for name in numeric if _has_codes(table, name, len(roles) == 1)}
    if all(role in EXCLUDED_ROLES for role in roles.values()):
        raise InputError(f"no column is left to compare rows by, of {format_names(table.names)}")
    return roles | {name: "ignored" for name in table.names if name not in roles}


def infer_role(table: Table, name: str, is_only_column: bool = False) -> str:
    """Return the role that a column's cells suggest. The only column of words is always text."""
    match content := table.infer_content(name):
        case "boolean":
            return "category"
        case "text" | "list":
            return "category" if not is_only_column and _is_categorical(table, name) else "text"
    return content


def _is_measurement(table: Table, name: str) -> bool:
    """Whether a column of plain numbers has several distinct fractions in its first rows."""
    column = table.get_column(name)
    numbers = column.parsed_numbers if isinstance(column, TextColumn) else None
    if isinstance(column, ValueColumn) and column.values.dtype.kind == "f":
        numbers = column.values
    head = [] if numbers is None else numbers[:MEASUREMENT_ROWS].tolist()
    return len({number for number in head if number % 1 > 0}) > MEASUREMENT_ROWS // 2


def _is_categorical(table: Table, name: str) -> bool:
    if len(set(sample_strings(table.get_column(name)))) > MAX_INFERRED_CATEGORIES:
        return False
    levels = set(map(normalize_category, set(table.get_strings(name))))
    if len(levels) > min(len(table) // 2, MAX_INFERRED_CATEGORIES):
        return False
    has_proper_names = table.named and split_name_words(name)[-1] in _PROPER_NAME_WORDS
    if len(table) >= SMALL_TABLE_ROWS and not has_proper_names:
        return True
    if len(levels) > SMALL_TABLE_ROWS:
        return False
    # Codes that differ in a digit are distinct labels, and not variant spellings.
    words = [level[:100] for level in sorted(levels) if not any(map(str.isdigit, level))]
    pairs = combinations(words, 2)
    return all(SequenceMatcher(None, a, b).ratio() <= MAX_LEVEL_SIMILARITY for a, b in pairs)


def _exclude_captions(table: Table, names: list[str], given: Mapping[str, str]) -> list[str]:
    """Beside embeddings, or the images of a directory, the other columns only describe a row."""
    for content in ("vector", "image"):
        primary = [name for name in names if table.infer_content(name) == content]
        # An image that a cell names by its path is one attribute of the row among others.
        if content == "image" and any(any(table.get_strings(name)) for name in primary):
            break
        if primary:
            return [name for name in names if name in primary or name in given]
    return names


def _screen_column(table: Table, name: str, role: str, scale: bool) -> str:
    """Return "id" or "ignored" for a column that says nothing about similarity, else `role`."""
    if role in ("vector", "image"):
        return role
    if not scale:
        if role == "number":
            return "id" if is_code_column(table, name) else role
        return "id" if is_id_column(table, name, role) else "ignored"
    if is_id_column(table, name, role):
        return "id"
    if len(set(sample_strings(table.get_column(name)))) > 2:
        return role
    levels = set(map(normalize_category, set(table.get_strings(name))))
    is_constant = len(levels) == 1 or len(set(table.compute_fingerprints([name]))) == 1
    return "ignored" if is_constant else role


def _has_codes(table: Table, name: str, is_only_column: bool) -> bool:
    """Whether digits are compared as text: a list of codes, or ids too long for a float."""
    if not is_code_column(table, name):
        return False
    return (
        is_only_column or max(map(len, sample_strings(table.get_column(name)))) > MAX_FLOAT_DIGITS
    )
