"""k-means whose result depends on its seed alone; scikit-learn's varies with the thread count."""

import numpy as np

from nearkin.numerics.pairwise import compute_squared_distances

# Later iterations move few rows, and each costs a pass over all of them.
MAX_ITERATIONS = 30


def fit_kmeans(rows: np.ndarray, cluster_count: int, seed: int, restart_count: int) -> np.ndarray:
    """Return the centres with the least inertia from `restart_count` k-means++ initialisations."""
    random = np.random.default_rng(seed)
    candidates = [
        run_lloyd(rows, _initialize_centers(rows, cluster_count, random))
        for _ in range(restart_count)
    ]
    return min(candidates, key=lambda each: compute_squared_distances(rows, each).min(axis=1).sum())


def run_lloyd(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return `centers` after Lloyd's iterations. A centre without rows does not move."""
    centers, labels = centers.copy(), np.empty(0, np.int64)
    for _ in range(MAX_ITERATIONS):
        previous_labels = labels
        labels = (rows @ centers.T - (centers**2).sum(axis=1) / 2).argmax(axis=1)
        if np.array_equal(previous_labels, labels):
            break
        one_hot = np.eye(len(centers), dtype=rows.dtype)[labels]
        sizes = np.bincount(labels, minlength=len(centers))
        centers[sizes > 0] = (one_hot.T @ rows)[sizes > 0] / sizes[sizes > 0, None]
    return centers


def find_unmatched_centers(centers: np.ndarray, existing_centers: np.ndarray) -> np.ndarray:
    """Return the indices of the `centers` that remain when each existing one claims a near one."""
    if not len(existing_centers):
        return np.arange(len(centers))
    from scipy.optimize import linear_sum_assignment

    _, claimed = linear_sum_assignment(compute_squared_distances(existing_centers, centers))
    return np.setdiff1d(np.arange(len(centers)), claimed)


def _initialize_centers(
    rows: np.ndarray, cluster_count: int, random: np.random.Generator
) -> np.ndarray:
    """Greedy k-means++."""
    chosen = [int(random.integers(len(rows)))]
    distances = compute_squared_distances(rows, rows[chosen])[:, 0]
    for _ in range(cluster_count - 1):
        cumulative = np.cumsum(distances, dtype=np.float64)
        draws = random.random(2 + int(np.log(cluster_count))) * cumulative[-1]
        candidates = np.searchsorted(cumulative, draws)
        updated = np.minimum(distances[:, None], compute_squared_distances(rows, rows[candidates]))
        best = updated.sum(axis=0).argmin()
        chosen.append(int(candidates[best]))
        distances = updated[:, best]
    return rows[chosen]
