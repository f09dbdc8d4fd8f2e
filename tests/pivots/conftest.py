"""A brute-force oracle for pivot selection, and adversarial data distributions."""

import numpy as np
import pytest


@pytest.fixture
def oracle():
    def select_by_brute_force(matrix, count, candidates=None, objects=None):
        """Return the greedy ids and F after each; a tie within 1e-9 goes to the lowest id."""
        all_ids = range(len(matrix))
        remaining = sorted(all_ids if candidates is None else candidates)
        objects = np.array(all_ids if objects is None else objects)
        left, right = (objects[side] for side in np.triu_indices(len(objects), 1))
        bounds, ids, values = np.zeros(len(left)), [], []
        for _ in range(count):
            new_bounds = {
                c: np.maximum(bounds, abs(matrix[c, left] - matrix[c, right])) for c in remaining
            }
            best = max(row.sum() for row in new_bounds.values())
            winner = next(c for c in remaining if new_bounds[c].sum() >= best * (1 - 1e-9))
            remaining.remove(winner)
            bounds = new_bounds[winner]
            ids.append(winner)
            values.append(bounds.sum())
        return ids, values

    return select_by_brute_force


def generate_outliers(rng, n, outliers):
    rows = rng.normal(size=(n, 6)) * 1e-3
    rows[rng.choice(n, outliers, replace=False)] = rng.normal(size=(outliers, 6)) * 100
    return rows


def generate_circle(_, n):
    angles = np.arange(n) * 2 * np.pi / n
    return np.c_[np.cos(angles), np.sin(angles)]


GENERATORS = {
    "gaussian": lambda rng, n: rng.normal(size=(n, 8)),
    "ties": lambda rng, n: rng.integers(3, size=(n, 4)).astype(float),
    "duplicates": lambda rng, n: rng.normal(size=(9, 5))[rng.integers(9, size=n)],
    "mostly equal": lambda rng, n: rng.normal(size=(n, 5)) * (rng.random((n, 1)) < 0.1),
    "all equal": lambda rng, n: np.full((n, 3), 0.1),
    "few outliers": lambda rng, n: generate_outliers(rng, n, 2),
    "many outliers": lambda rng, n: generate_outliers(rng, n, 12),
    "heavy tails": lambda rng, n: rng.standard_cauchy(size=(n, 5)),
    "line": lambda rng, n: rng.normal(size=(n, 1)) * rng.normal(size=7),
    "circle": generate_circle,
    "offset": lambda rng, n: rng.normal(size=(n, 8)) + 1e9,
    "pixels": lambda rng, n: rng.integers(256, size=(n, 20)).astype(np.uint8),
}


@pytest.fixture(params=GENERATORS)
def make_rows(request):
    return lambda n, seed=0: GENERATORS[request.param](np.random.default_rng(seed), n)
