"""Teach a distance with a few answers, then search it exactly."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearkin.errors import (
    FileError,
    FormatError,
    InputError,
    InputTypeError,
    MetricError,
    MissingExtraError,
    NearkinError,
    TooLargeError,
    UnknownIdError,
)

if TYPE_CHECKING:
    from nearkin.features.distance import mahalanobis
    from nearkin.index import Index
    from nearkin.index.pickles import load_pickle
    from nearkin.pivots import select_pivots
    from nearkin.teach import Lesson
    from nearkin.teach.matcher import Matcher

__all__ = [
    "FileError",
    "FormatError",
    "Index",
    "InputError",
    "InputTypeError",
    "Lesson",
    "Matcher",
    "MetricError",
    "MissingExtraError",
    "NearkinError",
    "TooLargeError",
    "UnknownIdError",
    "load_pickle",
    "mahalanobis",
    "select_pivots",
]

# Loaded on first use, so that importing nearkin and `nearkin --help` do not import Numba.
_LAZY_EXPORTS = {
    "Index": "nearkin.index",
    "Lesson": "nearkin.teach",
    "Matcher": "nearkin.teach.matcher",
    "load_pickle": "nearkin.index.pickles",
    "mahalanobis": "nearkin.features.distance",
    "select_pivots": "nearkin.pivots",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("nearkin")
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
    return getattr(import_module(_LAZY_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return __all__
