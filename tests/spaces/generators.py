"""Random strings, bit rows and sparse rows, in the shapes that stress their filters."""

import numpy as np

ALPHABETS = {
    "binary": "01",
    "english": "eeettaaoinshrdlu cmfwypvbgkqjxz",
    "latin": "an\0ñÿ\x80",
    "cyrillic": "абвгде 012",  # Their low bytes are those of the digits.
    "all planes": "a\0šĀ\U00010061\U0010ffff\ud83d\ude00😀",
    "chinese": "".join(map(chr, range(0x4E00, 0x6000))),
}


def generate_string(rng, alphabet, length):
    return "".join(alphabet[index] for index in rng.integers(len(alphabet), size=length))


def apply_edits(rng, alphabet, string, edit_count):
    for _ in range(edit_count):
        index, inserted = (
            rng.integers(len(string) + 1),
            generate_string(rng, alphabet, rng.integers(2)),
        )
        string = string[:index] + inserted + string[index + rng.integers(2) :]
    return string


def generate_string_clusters(rng, alphabet, count, min_length, max_length):
    """Return clusters of near-duplicates, so that small radii have results."""
    lengths = rng.integers(min_length, max_length + 1, count // 4 + 1)
    centers = [generate_string(rng, alphabet, length) for length in lengths]
    labels = rng.integers(len(centers), size=count)
    return [apply_edits(rng, alphabet, centers[label], rng.integers(5)) for label in labels]


def generate_uniform_bits(rng, count, width):
    return rng.random((count, width)) < 0.5


def generate_mixed_density_bits(rng, count, width):
    return rng.random((count, width)) < rng.uniform(-0.1, 1.1, (count, 1))


def generate_bit_clusters(rng, count, width):
    centers = rng.random((20, width)) < 0.1
    return centers[rng.integers(20, size=count)] ^ (rng.random((count, width)) < 1 / width)


BIT_GENERATORS = [generate_uniform_bits, generate_mixed_density_bits, generate_bit_clusters]

WEIGHTED_METRICS = ["euclidean", "manhattan", "cosine", "chebyshev"]
SPARSE_METRICS = [*WEIGHTED_METRICS, "hamming", "jaccard"]


def generate_signed(rng, count):
    return rng.normal(size=(count, 150)) * (rng.random((count, 150)) < 0.01)


def generate_ratings(rng, count):
    return rng.integers(1, 4, (count, 60)) * (rng.random((count, 60)) < 0.03) * 1.0


def generate_tfidf(rng, count):
    """A few columns are in most rows, and many rows are small edits of another."""
    frequencies = 1 / np.arange(1, 201) ** 0.8
    rows = (rng.random((count // 3, 200)) < frequencies) * np.log(2 / frequencies)
    return rows[rng.integers(len(rows), size=count)] * (rng.random((count, 200)) < 0.9)


def generate_mixed_density(rng, count):
    return rng.normal(size=(count, 400)) * (rng.random((count, 400)) < rng.random((count, 1)) ** 9)


def generate_duplicates(rng, count):
    return generate_ratings(rng, 90)[rng.integers(90, size=count)]


def generate_near_duplicates(rng, count):
    return generate_duplicates(rng, count) * (1 + 1e-11 * rng.normal(size=(count, 60)))


def generate_large_columns(rng, count):
    years = rng.integers(1990, 2000, count) * (rng.random(count) < 0.6)
    return np.column_stack([generate_ratings(rng, count), 1e9 + rng.integers(4, size=count), years])


def generate_mixed_scales(rng, count):
    exponents = rng.choice([-200, -160, -141, -139, -20, 0, 140], (count, 1))
    return generate_tfidf(rng, count) * 10.0**exponents


def generate_outliers(rng, count):
    exponents = rng.choice([0, -15, 14, 15, 30], (count, 1), p=[0.96, 0.01, 0.01, 0.01, 0.01])
    return generate_signed(rng, count) * 10.0**exponents


SPARSE_GENERATORS = [
    generate_signed,
    generate_ratings,
    generate_tfidf,
    generate_mixed_density,
    generate_duplicates,
    generate_near_duplicates,
    generate_large_columns,
    generate_mixed_scales,
    generate_outliers,
]


def generate_valid_rows(metric, generate_rows, rng, count):
    """Return dense rows that `metric` accepts."""
    rows = generate_rows(rng, count)
    if metric == "cosine":
        empty_rows = np.flatnonzero(~rows.any(axis=1))
        rows[empty_rows, rng.integers(rows.shape[1], size=len(empty_rows))] = 1
    return rows if metric in WEIGHTED_METRICS else rows != 0


def convert_to_sets(rows):
    return [{f"w{j}" if j % 2 else int(j) for j in np.flatnonzero(row)} for row in rows]
