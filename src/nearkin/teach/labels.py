"""The one rule for which values are labels, shared by `Lesson`, the command and the estimators."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from nearkin.errors import InputError, InputTypeError, TooLargeError
from nearkin.tables.number_parsing import is_missing_marker
from nearkin.tables.table import Table
from nearkin.teach.dataset import MAX_GROUP_COUNT

NO_LABEL = -1

# Markers of a missing number that are also plausible names for a group.
_LABEL_WORDS = ("none", "nil", "missing")


def parse_label(value: object) -> str:
    """Return a label's name, or "" for no label.

    None, NaN, a masked value, an empty string, −1 as a number or as text, and markers such as NA
    and ? are no label. 2, 2.0 and "2.0" are the same label.
    """
    if value is None or value is np.ma.masked:
        return ""
    name = str(value).strip()
    integer_part, point, fraction = name.partition(".")
    if point and fraction == "0" and integer_part.removeprefix("-").isdecimal():
        name = integer_part
    word = name.lower()
    is_missing = word in ("-1", "nan", "<na>", "nat") or is_missing_marker(word)
    return "" if is_missing and word not in _LABEL_WORDS else name


def to_label_list(labels: Iterable[Any]) -> list[Any]:
    """Return the values of a list, array, series or Arrow column, with None where one is masked."""
    import narwhals as nw

    series = nw.from_native(labels, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return series.to_list()
    if isinstance(labels, np.ndarray):
        return labels.ravel().tolist() if labels.shape[1:] == (1,) else labels.tolist()
    return list(labels)


def encode_labels(values: Iterable[object]) -> tuple[list[str], np.ndarray]:
    """Return the distinct names in order of appearance, and each value's index or NO_LABEL."""
    codes = {"": NO_LABEL}
    indices = [codes.setdefault(parse_label(value), len(codes) - 1) for value in values]
    return list(codes)[1:], np.array(indices, np.int64)


def group_rows_by_label(labels: Any, table: Table) -> dict[str, list[int]]:
    """Return the rows of each label.

    Parameters
    ----------
    labels : str, sequence or mapping
        A column's name, one label for each row, or labels by row index.
    table : Table
    """
    rows: Iterable[int] = range(len(table))
    if isinstance(labels, str):
        values = table.get_strings(labels)
    elif isinstance(labels, Mapping):
        if unknown := [row for row in labels if row not in range(len(table))]:
            raise InputError(f"labels names row {unknown[0]!r}, but there are {len(table)} rows")
        rows, values = map(int, labels), list(labels.values())
    elif not isinstance(labels, Iterable):
        raise InputTypeError("labels must be a column's name, one label a row, or a dict by row")
    elif len(values := to_label_list(labels)) != len(table):
        raise InputError(f"there are {len(values)} labels for {len(table)} rows")
    names, codes = encode_labels(values)
    if len(names) > MAX_GROUP_COUNT:
        raise TooLargeError(
            f"there are {len(names):,} different labels, more than the limit of {MAX_GROUP_COUNT}"
        )
    groups: dict[str, list[int]] = {name: [] for name in names}
    for row, code in zip(rows, codes.tolist(), strict=True):
        if code != NO_LABEL:
            groups[names[code]].append(row)
    return groups
