"""Generators of dense rows that stress a filter's rounding margins."""

import numpy as np


def generate_noise(rng, row_count, width):
    return rng.normal(size=(row_count, width))


def generate_low_rank(rng, row_count, width):
    signal = generate_noise(rng, row_count, 3) @ generate_noise(rng, 3, width)
    return signal + 0.01 * generate_noise(rng, row_count, width)


def generate_lattice(rng, row_count, width):
    return rng.integers(1, 4, size=(row_count, width)).astype(float)


def generate_duplicates(rng, row_count, width):
    return generate_noise(rng, 80, width)[rng.integers(80, size=row_count)]


def generate_outliers(rng, row_count, width):
    scales = np.where(rng.random((row_count, 1)) < 0.05, 1e12, 1)
    return generate_noise(rng, row_count, width) * scales


def generate_distant_clusters(rng, row_count, width):
    centers = 1e7 * generate_noise(rng, 3, width)
    return generate_noise(rng, row_count, width) + centers[rng.integers(3, size=row_count)]


def generate_mixed_scales(rng, row_count, width):
    scales = 10.0 ** rng.integers(-200, 140, size=(row_count, 1))
    return generate_noise(rng, row_count, width) * scales


def generate_collinear(rng, row_count, width):
    return rng.integers(1, 900, size=(row_count, 1)) * generate_noise(rng, 1, width)


def generate_coordinates(rng, row_count, spread):
    """Return latitudes and longitudes around the poles, the antimeridian and one ordinary point."""
    centers = np.array([[90, 0], [-90, 30], [10, 180], [10, -180], [48, 2]])
    rows = centers[rng.integers(5, size=row_count)] + spread * rng.uniform(-90, 90, (row_count, 2))
    rows[:, 0] = rows[:, 0].clip(-90, 90)
    return rows


GENERATORS = [
    generate_noise,
    generate_low_rank,
    generate_lattice,
    generate_duplicates,
    generate_outliers,
    generate_distant_clusters,
    generate_mixed_scales,
    generate_collinear,
]
