"""Evaluate `--where` conditions on the user's columns."""

import operator
import re

import numpy as np

from nearkin.cli.messages import print_message
from nearkin.errors import InputError
from nearkin.features.encoders.base import factorize_texts
from nearkin.formatting import format_count
from nearkin.tables.ambiguity import AmbiguousInputError
from nearkin.tables.columns import ValueColumn
from nearkin.tables.table import Table, normalize_name
from nearkin.tables.text_normalization import fold_text

_OPERATOR = re.compile(r"!=|<=|>=|==|[=<>]")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def select_matching_ids(
    conditions: list[str], ids: np.ndarray, payload: Table | None
) -> np.ndarray:
    """Return the `ids` whose rows of `payload` satisfy every condition, and print their count.

    Several `=` conditions on one column are alternatives.
    """
    if payload is None:
        raise InputError("--where needs columns, and these items have none; give --previews FILE")
    alternatives: dict[str, np.ndarray] = {}
    masks = []
    for condition in conditions:
        name, symbol, value = _parse_condition(condition, payload)
        mask = _evaluate_condition(payload, name, symbol, value)
        if symbol == "=":
            alternatives[name] = alternatives.get(name, False) | mask
        else:
            masks.append(mask)
    selected = ids[np.logical_and.reduce([*masks, *alternatives.values()])]
    print_message(f"--where keeps {len(selected):,} of {format_count(len(ids), 'item')}.")
    return selected


def _parse_condition(condition: str, table: Table) -> tuple[str, str, str]:
    """Split `condition` at the first operator that follows a column's name."""
    matches = list(_OPERATOR.finditer(condition))
    if not matches or not matches[-1].start():
        raise InputError(
            f"--where takes a condition such as country=France or 'price<20', not {condition!r}"
        )
    names = set(map(normalize_name, table.names))
    match = next(
        (m for m in matches if normalize_name(condition[: m.start()]) in names), matches[0]
    )
    name = table.resolve_name(condition[: match.start()].strip())
    return name, match[0].replace("==", "="), condition[match.end() :].strip()


def _evaluate_condition(table: Table, name: str, symbol: str, value: str) -> np.ndarray:
    """Compare numbers and dates by value, and text without regard to case or spacing."""
    content = table.infer_content(name)
    if symbol in _ORDERINGS:
        if content not in ("number", "date"):
            raise InputError(
                f"{symbol} needs numbers or dates, but column {name!r} holds {content}"
            )
        return _ORDERINGS[symbol](*_read_operands(table, name, value))
    cells, inverse = factorize_texts(table, name)
    is_equal = np.array([fold_text(cell) == fold_text(value) for cell in cells], bool)[inverse]
    # A code such as 007 or a 20-digit id has no exact value as a float, so its text must match.
    is_code = re.fullmatch(r"0\d+|\d{16,}", value)
    if content in ("number", "date", "boolean") and value and not is_code:
        try:
            is_equal |= operator.eq(*_read_operands(table, name, value))
        except InputError:
            if not is_equal.any():
                raise
    return is_equal if symbol == "=" else ~is_equal


def _read_operands(table: Table, name: str, value: str) -> tuple[np.ndarray, float]:
    """Return a column and `value` as numbers, both read in the column's notation."""
    is_date = table.infer_content(name) == "date"
    read = Table.get_times if is_date else Table.get_numbers
    error = InputError(
        f"column {name!r} holds {'dates' if is_date else 'numbers'}, unlike {value!r}"
    )
    try:
        operand = read(Table({name: [value]}), name, table.get_notation(name))[0]
    except AmbiguousInputError:
        raise
    except InputError:
        raise error from None
    if np.isnan(operand):
        raise error
    column = table.get_column(name)
    if isinstance(column, ValueColumn) and column.values.dtype.kind == "f":
        operand = column.values.dtype.type(operand)  # 0.1 as a float32 is not 0.1 as a float64.
    return read(table, name, allow_stray=True), float(operand)
