"""Validate a matrix as scikit-learn does, and re-raise its errors as nearkin's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from nearkin.errors import InputError, InputTypeError
from nearkin.numerics.containers import to_numpy, unwrap_arrays
from nearkin.tables.table import is_tabular


@contextmanager
def translate_sklearn_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error
    except TypeError as error:
        raise InputTypeError(str(error)) from error


def validate_matrix(estimator: BaseEstimator, X: Any, **options: Any) -> Any:
    """Record or compare the columns of `X`. NaN is left for the library, which names the row."""
    with translate_sklearn_errors():
        # scikit-learn would read the values behind a mask, and refuses a column of lists.
        is_array = hasattr(X, "__array__") and not is_tabular(X)
        X = to_numpy(X) if is_array else unwrap_arrays(X)
        return validate_data(estimator, X, ensure_all_finite=False, **options)
