"""Validate the integers and lists of ids that users pass, the same way in every layer."""

import reprlib
from collections.abc import Set
from typing import Any, TypeGuard

import numpy as np

from nearkin.errors import InputError, InputTypeError


def is_integer(value: object) -> TypeGuard[int]:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def validate_count(count: object, name: str, minimum: int = 1) -> int:
    if not is_integer(count):
        raise InputTypeError(f"{name} must be a whole number, not {count!r}")
    if count < minimum:
        raise InputError(f"{name} must be at least {minimum}, not {count}")
    return int(count)


def validate_ids(ids: Any, name: str) -> np.ndarray:
    array = np.atleast_1d(to_array(ids, name))
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputTypeError(
            f"{name} must be a flat list of ids, which are whole numbers, not {array.dtype} of "
            f"shape {array.shape}"
        )
    return array.astype(np.int64)


def to_array(values: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(list(values) if isinstance(values, Set) else values)
    except ValueError:  # Its entries are lists of unequal length.
        raise InputTypeError(f"{name} must be a flat list, not {reprlib.repr(values)}") from None
