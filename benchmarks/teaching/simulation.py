"""A simulated person, and the scores of the lessons that it teaches."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

import nearkin as nk

SEEDS = (0, 1, 2)
CALIBRATION_BIN_COUNT = 10


class Scenario(NamedTuple):
    """How a lesson is taught. `answer_kind` is "pairs", "groups" or "random pairs"."""

    answer_kind: str = "pairs"
    method: str = "guided"
    error_rate: float = 0.0
    is_count_given: bool = True


def simulate_answers(lesson, truth, checkpoints, seed, scenario):
    """Answer from `truth`, and yield the lesson after each number of answers in `checkpoints`."""
    random = np.random.default_rng([seed, len(truth), *truth[:20]])
    for answer_count in range(max(checkpoints) + 1):
        if answer_count in checkpoints:
            yield lesson
        if answer_count == max(checkpoints):
            return
        if scenario.answer_kind == "groups":
            if (row := lesson.suggest_row()) is not None:
                lesson.assign_group(row, f"class {truth[row]}")
            continue
        is_random = scenario.answer_kind == "random pairs"
        pair = random.choice(len(truth), 2, replace=False) if is_random else lesson.question()
        if pair is not None:
            is_same = (truth[pair[0]] == truth[pair[1]]) != (random.random() < scenario.error_rate)
            lesson.answer(*pair, "same" if is_same else "different")


def compute_calibration_error(lesson, truth):
    """Return the expected calibration error of `confidence`, in equally wide bins.

    A row is right if its group is matched to its true class by the best one-to-one matching.
    """
    columns = np.unique(lesson.labels, return_inverse=True)[1]
    overlaps = contingency_matrix(columns, truth)
    matched_classes = np.full(len(overlaps), -1)
    matched_columns, classes = linear_sum_assignment(overlaps, maximize=True)
    matched_classes[matched_columns] = classes
    errors = lesson.confidence - (matched_classes[columns] == truth)
    bins = (lesson.confidence * CALIBRATION_BIN_COUNT).astype(int)
    return np.abs(np.bincount(bins.clip(max=CALIBRATION_BIN_COUNT - 1), errors)).sum() / len(truth)


def score_lessons(rows, truth, checkpoints, scenario):
    """Return the mean ARI and calibration error over the seeds, of shape (2, checkpoint_count)."""
    scores = []
    for seed in SEEDS:
        count = len(set(truth)) if scenario.is_count_given else None
        lesson = nk.Lesson(rows, count, method=scenario.method, seed=seed)
        scores.append(
            [
                (adjusted_rand_score(truth, each.labels), compute_calibration_error(each, truth))
                for each in simulate_answers(lesson, truth, checkpoints, seed, scenario)
            ]
        )
    return np.mean(scores, axis=0).T
