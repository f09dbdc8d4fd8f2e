"""Suggest a radius for finding duplicates, from nearest-neighbour distances and with no labels.

An item's duplicates are much nearer to it than its other neighbours, so its sorted distances jump
after the last of them. Pairs before such a jump serve as pseudo-labels, and the suggestion is the
one radius that reproduces them with the best F1 score.
"""

from typing import NamedTuple

import numpy as np

# Neighbours per item. The last must be unrelated, so larger groups of duplicates are not seen.
NEIGHBOR_COUNT = 16
# A jump is at least this share of the distance to the last neighbour. Lower values find noisier
# duplicates, and mistake more chance gaps for them.
MIN_RELATIVE_GAP = 0.15


class RadiusSuggestion(NamedTuple):
    radius: float
    #: F1 against the pseudo-labels. It is low if no single radius separates them.
    score: float


def suggest_radius(distances: np.ndarray) -> RadiusSuggestion | None:
    """Return a radius, or None if no item has neighbours that stand out.

    Parameters
    ----------
    distances : ndarray of shape (item_count, neighbor_count)
        Each item's distances to its nearest others, ascending.
    """
    if distances.shape[1] < 2:
        return None
    shifted = distances - min(distances.min(), 0)  # An inner product may be negative.
    # Between counts, such as edits, a step of 1 is the smallest possible and means nothing.
    resolution = float((distances == distances.round()).all())
    gaps = np.diff(shifted, axis=1) - resolution
    has_jump = gaps.max(axis=1) > MIN_RELATIVE_GAP * shifted[:, -1]
    is_before_jump = np.arange(distances.shape[1]) <= gaps.argmax(axis=1)[:, None]
    is_duplicate = (is_before_jump & has_jump[:, None]) | (distances == 0)
    if not is_duplicate.any():
        return None
    radii, inverse = np.unique(distances.ravel(), return_inverse=True)
    pair_counts = np.bincount(inverse).cumsum()
    duplicate_counts = np.bincount(inverse, is_duplicate.ravel()).cumsum()
    scores = 2 * duplicate_counts / (pair_counts + duplicate_counts[-1])
    best = int(scores.argmax())
    return RadiusSuggestion(_round_up(radii[best], radii[best + 1 :]), float(scores[best]))


def _round_up(radius: float, larger_radii: np.ndarray) -> float:
    """Return a short decimal of at least `radius`: with 2 digits if that adds no pair, else 3."""
    if radius == round(radius):
        return float(radius)
    for digit_count in (2, 3):
        step = 10.0 ** (np.floor(np.log10(abs(radius))) + 1 - digit_count)
        rounded = float(f"{np.ceil(radius / step) * step:.{digit_count}g}")
        if rounded < radius:  # The division rounded down.
            rounded = float(f"{rounded + step:.{digit_count}g}")
        if rounded < larger_radii.min(initial=np.inf):
            break
    return rounded
