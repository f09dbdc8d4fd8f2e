"""Generate items with realistic structure: uneven clusters, skewed counts and near duplicates.

Each generator returns `count` items. Every `seed` samples the same population.
"""

import math

import numpy as np


def _create_generators(seed):
    """Return one random generator for the population and one for this sample of it."""
    return np.random.default_rng(2027), np.random.default_rng([2027, seed + 1])


def _sample_zipf(rng, value_count, shape):
    """Draw integers below `value_count` by Zipf's law."""
    uniform = rng.random(shape)
    return ((value_count + 10) ** uniform * 10 ** (1 - uniform) - 10).astype(np.int64)


def generate_coordinates(count, seed=0):
    """Latitude and longitude, in 2,000 clusters of very different sizes."""
    population, rng = _create_generators(seed)
    centres = population.uniform([-50, -170], [65, 170], (2000, 2))
    deviations = population.uniform(0.05, 1, 2000)
    cluster = _sample_zipf(rng, 2000, count)
    return (centres[cluster] + rng.standard_normal((count, 2)) * deviations[cluster, None]).round(6)


def generate_labelled_rows(count, seed=0):
    """Six correlated numbers in five clusters, and each row's cluster."""
    population, rng = _create_generators(seed)
    centres, mixing = population.normal(0, 2, (5, 6)), population.standard_normal((3, 6))
    labels = rng.choice(5, count, p=[0.35, 0.25, 0.2, 0.15, 0.05])
    rows = rng.standard_normal((count, 3)) @ mixing + rng.normal(0, 0.1, (count, 6))
    return (rows + centres[labels]).round(4), labels


def generate_measurements(count, seed=0):
    return generate_labelled_rows(count, seed)[0]


def generate_embeddings(count, seed=0):
    """96 float32 numbers with a decaying spectrum, around 1,000 topics."""
    population, rng = _create_generators(seed)
    topics = population.standard_normal((1000, 96), np.float32)
    rotation = np.linalg.qr(population.standard_normal((96, 96))).Q
    mixing = (rotation / np.arange(1, 97)[:, None] ** 0.5).astype(np.float32)
    rows = rng.standard_normal((count, 96), np.float32)
    for start in range(0, count, 10_000):
        chunk = rows[start : start + 10_000]
        chunk[:] = (chunk + topics[_sample_zipf(rng, 1000, len(chunk))]) @ mixing
    return rows


def generate_histograms(count, seed=0):
    """32 uint8 counts, around 300 prototypes."""
    population, rng = _create_generators(seed)
    prototypes = population.gamma(1.5, 20, (300, 32)).clip(max=120).astype(np.uint8)
    rows = prototypes[_sample_zipf(rng, 300, count)]
    return rows + rng.integers(0, 256, rows.shape, np.uint8) % (rows // 2 + 2)


def generate_names(count, seed=0):
    """A given name and a surname, both made of syllables, with Zipf frequencies."""
    population, rng = _create_generators(seed)
    syllables = [a + b + c for a in "bcdfghjklmnprstvwz" for b in "aeiou" for c in ["", *"nrls"]]

    def sample_words(word_count, max_syllables):
        parts = population.choice(syllables, (word_count, max_syllables)).tolist()
        lengths = population.integers(2, max_syllables + 1, word_count)
        words = ["".join(p[:n]).title() for p, n in zip(parts, lengths, strict=True)]
        return np.array(words, object)[_sample_zipf(rng, word_count, count)]

    return (sample_words(3000, 2) + " " + sample_words(30_000, 3)).tolist()


def generate_fingerprints(count, seed=0):
    """256 bits, each row differing from one of 20,000 prototypes in one bit of 16."""
    population, rng = _create_generators(seed)
    prototypes = population.integers(0, 256, (20_000, 32), np.uint8)
    flips = np.bitwise_and.reduce(rng.integers(0, 256, (4, count, 32), np.uint8))
    return np.unpackbits(prototypes[_sample_zipf(rng, 20_000, count)] ^ flips, axis=1).view(bool)


def generate_documents(count, seed=0):
    """Sparse rows of about 12 weighted terms out of 100,000, half of them specific to a topic."""
    from scipy import sparse

    _, rng = _create_generators(seed)
    terms = _sample_zipf(rng, 100_000, (count, 12))
    terms[:, 6:] = (rng.integers(2000, size=(count, 1)) * 50 + terms[:, 6:] % 50) % 100_000
    weights = np.log(terms + 2.0, dtype=np.float32).ravel()
    offsets = np.arange(count + 1, dtype=np.int32) * 12
    rows = sparse.csr_array((weights, terms.ravel().astype(np.int32), offsets), (count, 100_000))
    rows.sum_duplicates()
    return rows


def generate_tuples(count, seed=0):
    """Coordinates as Python objects, for a callable metric."""
    return list(map(tuple, generate_coordinates(count, seed).tolist()))


def generate_customers(count, seed=0):
    """Return the columns of a table of a name, a category and six numbers, and the labels."""
    rows, labels = generate_labelled_rows(count, seed)
    plans = np.array(["basic", "plus", "family", "business"], object)
    offsets = _sample_zipf(_create_generators(seed)[1], 4, count)
    columns = {
        "name": np.array(generate_names(count, seed), object),
        "plan": plans[(labels + offsets) % 4],
    }
    return columns | dict(zip("abcdef", rows.T, strict=True)), labels


#: For each type of item: its generator, and the keyword arguments of `Index`.
ITEM_TYPES = {
    "coordinates": (generate_coordinates, {"metric": "haversine"}),
    "measurements": (generate_measurements, {"metric": "euclidean"}),
    "embeddings": (generate_embeddings, {"metric": "cosine"}),
    "histograms": (generate_histograms, {"metric": "manhattan"}),
    "names": (generate_names, {"metric": "levenshtein"}),
    "fingerprints": (generate_fingerprints, {"metric": "hamming"}),
    "documents": (generate_documents, {"metric": "cosine"}),
    "function": (generate_tuples, {"metric": math.dist, "pivots": "auto"}),
}
