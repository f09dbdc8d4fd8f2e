"""Turns the predicted groups into a distance: Euclidean on [X, Z, λ·M].

X is the reduced features, Z their linear discriminants, and M a kernel regression of the group
probabilities. The kernel's landmarks are stored with the distance, so each is a mean of several
distinct rows, and never a row.
"""

import numpy as np

from nearkin.features.embedding import Embedding, evaluate_kernel
from nearkin.numerics.pairwise import compute_squared_distances
from nearkin.teach.clustering.guided.gaussians import compute_moments, compute_pooled_covariance

MEMBERSHIP_WEIGHT = 2.0  # λ. Larger ranks a row's own group first, and its nearest rows later.
MAX_LANDMARKS = 400  # Embedding a row costs a distance to each.
MIN_ROWS_PER_LANDMARK = 5
BANDWIDTH_SHARE = 1 / 4  # Of the median squared distance between rows.
RIDGE = 0.01  # Of the regression: larger is smoother, and follows each row less closely.
LABELED_WEIGHT = 30.0  # Of an answered row in the regression.
MAX_REGRESSION_ROWS = 3000  # Unanswered rows in the regression.
HALF_STRENGTH_ANSWERS = (
    4  # The distance starts as plain Euclidean; so many answers take it half way.
)


def learn_embedding(
    reduction: Embedding,
    rows: np.ndarray,
    probabilities: np.ndarray,
    is_labeled: np.ndarray,
    answer_count: int,
) -> Embedding:
    """Return the taught embedding, given distinct `rows` as `reduction` maps them."""
    strength = answer_count / (answer_count + HALF_STRENGTH_ANSWERS)
    if not strength or probabilities.shape[1] < 2:
        return reduction
    factor = compute_discriminant_factor(rows, probabilities, strength)
    # Z and M only add length. Dividing out Z's variance and half of M's lets a must-linked pair
    # come closer than it was, and a cannot-linked pair move apart.
    membership_variance = (MEMBERSHIP_WEIGHT * strength) ** 2 * probabilities.var(axis=0).sum()
    scale = np.sqrt(1 + strength**2 + membership_variance / 2)
    matrix = reduction.matrix @ factor / scale
    if len(rows) < 2 * MIN_ROWS_PER_LANDMARK:
        return Embedding.from_matrix(matrix, reduction.centre)

    is_used = is_labeled | (np.arange(len(rows)) < MAX_REGRESSION_ROWS)
    points, targets = rows[is_used] @ factor / scale, probabilities[is_used]
    landmarks = compute_landmarks(points, targets.argmax(axis=1))
    squared = compute_squared_distances(points[:100], points[:1000])
    bandwidth = BANDWIDTH_SHARE * float(np.median(squared)) + 1e-12
    # Nyström regression: minimise Σ w_i |k_iᵀα − t_i|² + RIDGE·αᵀKα.
    root_weights = np.sqrt(np.where(is_labeled[is_used], LABELED_WEIGHT, 1.0))[:, None]
    design = root_weights * evaluate_kernel(compute_squared_distances(points, landmarks), bandwidth)
    gram = design.T @ design
    gram += RIDGE * evaluate_kernel(compute_squared_distances(landmarks, landmarks), bandwidth)
    gram[np.diag_indices(len(gram))] += 1e-6
    centered = root_weights * (targets - probabilities.mean(axis=0))
    memberships = np.linalg.solve(gram, design.T @ centered) * MEMBERSHIP_WEIGHT * strength / scale
    return Embedding(reduction.centre, matrix, landmarks, memberships, bandwidth)


def compute_landmarks(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the means of disjoint, compact sets of at least MIN_ROWS_PER_LANDMARK points.

    Each group is bisected recursively between two distant points. Groups that are too small for a
    set of their own are pooled.
    """
    set_size = max(MIN_ROWS_PER_LANDMARK, -(-len(points) // MAX_LANDMARKS))
    labels = np.where(np.bincount(labels)[labels] >= set_size, labels, -1)
    pending = [points[labels == label] for label in np.unique(labels)]
    landmarks = []
    while pending:
        members = pending.pop()
        set_count, mean = len(members) // set_size, members.mean(axis=0)
        if set_count == 1:
            landmarks.append(mean)
        elif set_count > 1:
            centered = members - mean
            direction = centered[np.vecdot(centered, centered).argmax()]
            direction = (centered @ direction) @ centered  # One power iteration.
            order = np.argsort(centered @ direction, kind="stable")
            split = len(members) * (set_count // 2) // set_count
            pending += [members[order[:split]], members[order[split:]]]
    return np.array(landmarks)


def compute_discriminant_factor(
    rows: np.ndarray, probabilities: np.ndarray, strength: float
) -> np.ndarray:
    """Return a square B for which |xB|² = |x|² + strength²·|Z(x)|².

    Z whitens by the pooled covariance, and projects on U·b^¼, where (b, U) are the eigenpairs of
    the covariance of the whitened group means. It is scaled to total variance 1.
    """
    deviations = rows.std(axis=0)
    deviations[deviations <= 1e-6 * deviations.max()] = np.inf
    standardized = rows / deviations
    covariance = compute_pooled_covariance(standardized, probabilities, 0.002)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    sizes, means = compute_moments(standardized, probabilities)
    means = (means - sizes @ means / sizes.sum()) @ whitening
    b, directions = np.linalg.eigh((means.T * sizes) @ means / sizes.sum())
    z = (whitening @ directions * b.clip(0) ** 0.25) / deviations[:, None]
    z *= strength / (np.sqrt((rows @ z).var(axis=0).sum()) or 1.0)
    values, axes = np.linalg.eigh(z @ z.T)
    return (axes * np.sqrt(1 + values.clip(0))) @ axes.T
