"""Pairwise precision, recall and F1. Also imported by `peers.py`, so it needs only NumPy."""

from typing import NamedTuple

import numpy as np


class PairScores(NamedTuple):
    precision: float
    recall: float
    f1: float


def count_pairs(labels, first_count=None):
    """Count pairs with equal labels; with `first_count`, only those across the two tables."""
    values, codes = np.unique(labels, return_inverse=True)
    if first_count is None:
        sizes = np.bincount(codes)
        return int(sizes @ (sizes - 1)) // 2
    first, second = (
        np.bincount(part, minlength=len(values)) for part in np.split(codes, [first_count])
    )
    return int(first @ second)


def score_counts(correct_count, predicted_count, true_count):
    return PairScores(
        correct_count / predicted_count if predicted_count else 1.0,
        correct_count / true_count if true_count else 1.0,
        2 * correct_count / (predicted_count + true_count) if predicted_count + true_count else 1.0,
    )


def score_entities(predicted, expected, first_count=None):
    """Score one entity id for each record against the true ids."""
    joint = np.unique(predicted, return_inverse=True)[1] * (int(expected.max()) + 1) + expected
    return score_counts(*(count_pairs(ids, first_count) for ids in (joint, predicted, expected)))


def score_pairs(left, right, expected, first_count=None):
    """Score distinct pairs of rows, numbered in the concatenation of the tables."""
    correct_count = int((expected[left] == expected[right]).sum())
    return score_counts(correct_count, len(left), count_pairs(expected, first_count))
