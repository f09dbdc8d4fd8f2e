"""Pair answers as a target with one row for each of `X`, so that cross-validation can split it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array, csr_array, issparse

from nearkin.errors import InputError, InputTypeError, UnknownIdError
from nearkin.teach.labels import encode_labels, to_label_list


def mark_pairs(X: Any, same: ArrayLike = (), different: ArrayLike = ()) -> csr_array:
    """Turn must-link and cannot-link pairs into a target for `PairwiseMetricLearner`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    same, different : array-like of shape (n_pairs, 2)
        Pairs of row indices of `X`.

    Returns
    -------
    csr_array of shape (n_samples, n_pairs)
        Each column has 1 (same) or −1 (different) in both rows of its pair. Unlike row indices,
        this stays valid when the rows are shuffled or split into folds.
    """
    row_count = X.shape[0] if hasattr(X, "shape") else len(X)
    must_links = _validate_pairs(same, "same", row_count)
    cannot_links = _validate_pairs(different, "different", row_count)
    pairs = np.concatenate([must_links, cannot_links])
    signs = np.repeat([1, -1], [must_links.size, cannot_links.size])
    indices = pairs.ravel(), np.arange(len(pairs)).repeat(2)
    return csr_array((signs, indices), shape=(row_count, len(pairs)))


def _validate_pairs(values: ArrayLike, name: str, row_count: int) -> np.ndarray:
    if np.ma.is_masked(values):
        raise InputError(f"{name} has a masked value, but a pair needs two row numbers")
    pairs = np.asarray(values)
    if pairs.size and (pairs.dtype.kind not in "iu" or pairs.shape[1:] != (2,)):
        raise InputTypeError(f"{name} must list pairs of row numbers, such as [(0, 1), (4, 7)]")
    pairs = pairs.reshape(-1, 2).astype(np.int64)
    if (is_outside := ((pairs < 0) | (pairs >= row_count)).any(axis=1)).any():
        a, b = pairs[is_outside.argmax()]
        raise UnknownIdError(
            f"the {name} pair ({a}, {b}) is out of range: there are {row_count} rows"
        )
    if (is_repeat := pairs[:, 0] == pairs[:, 1]).any():
        row = pairs[is_repeat.argmax(), 0]
        raise InputError(f"the {name} pair ({row}, {row}) has the same row twice")
    return pairs


def decode_pairs(target: Any, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of which `target` still has both rows, and whether each is a must-link."""
    if not issparse(target):
        raise InputTypeError("give pairs as nearkin.estimators.mark_pairs(X, same=…, different=…)")
    if target.shape[0] != row_count:
        raise InputError(f"the pairs were marked on {target.shape[0]} rows, but X has {row_count}")
    columns = csc_array(target)
    entry_counts = np.diff(columns.indptr)
    if (entry_counts > 2).any():
        raise InputError("a sparse y must come from mark_pairs, with two rows in each column")
    starts = columns.indptr[:-1][entry_counts == 2]
    return columns.indices[starts[:, None] + [0, 1]], columns.data[starts] > 0


def encode_target_labels(y: Any, row_count: int) -> np.ndarray:
    """Return each row's label as an index from 0, or `NO_LABEL`, by the rule of `Lesson`."""
    shape = np.asarray(y, object).shape
    if shape not in ((row_count,), (row_count, 1)):
        raise InputError(
            f"y needs a label for each of the {row_count} rows, not shape {shape}; "
            "for pairs, use mark_pairs(X, same=…, different=…)"
        )
    is_sequence = isinstance(y, np.ndarray) or (len(shape) == 1 and isinstance(y, Iterable))
    return encode_labels(to_label_list(y if is_sequence else np.asarray(y, object)))[1]
