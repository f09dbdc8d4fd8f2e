"""The rows and the metric of each frozen index, which tests rebuild from the rows' numbers."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import oracle
from PIL import Image
from scipy import sparse

import nearkin as nk
from nearkin.files.reading import read

VERSION_1_DIRECTORY = Path(__file__).parent / "version1"
QUERY_IDS = range(20, 23)
SYLLABLES = ["ab", "ba", "é", "猫", "🙂", "\0", "kin"]


def create_vectors(ids):
    return np.array([[(i * i * step + i) % 31 / 4 - 3 for step in (3, 7, 11)] for i in ids])


def create_bits(ids):
    return np.array([[(i * i + j * (i + 3)) % 17 < 6 for j in range(70)] for i in ids])


def create_sparse_vectors(ids):
    return sparse.csr_array(create_bits(ids)[:, :21] * np.tile(create_vectors(ids), 7))


def create_sparse_bits(ids):
    return sparse.csr_array(create_bits(ids))


def create_words(ids):
    return [SYLLABLES[i % 7] * (i % 3) + SYLLABLES[i * i % 5] for i in ids]


def create_sets(ids):
    words = zip(ids, create_words(ids), strict=True)
    return [{i % 3, word, (i % 2, "x"), b"\xff" * (i % 4)} for i, word in words]


def create_objects(ids):
    return [({"at": i * i / 7}, [None, True, frozenset([b"k"])], np.arange(i % 3)) for i in ids]


def compute_object_distance(a, b):
    return abs(a[0]["at"] - b[0]["at"])


def create_images(ids):
    with TemporaryDirectory() as directory:
        for i in ids:
            Image.new("RGB", (2, 2), (i * 9, i * i % 256, 7)).save(Path(directory, f"{i:03}.png"))
        return read(Path(directory)).table


def create_table(ids):
    return {
        "size": ["" if i == 5 else f"{i * i % 23},5" for i in ids],
        "count": [i * 5 % 9 for i in ids],
        "day": [f"{13 + i % 15}/0{1 + i % 9}/2020" for i in ids],
        "colour": [("red", "Grün", "blue")[i % 3] for i in ids],
        "note": [f"{('red fox', 'old owl')[i % 2]} {'abcde'[i % 5]}" for i in ids],
    }


class Kind(NamedTuple):
    create_rows: Callable
    #: The distance function, which a file does not hold.
    function: Callable | None = None


KINDS = {
    "euclidean": Kind(create_vectors),
    "manhattan": Kind(lambda ids: (create_vectors(ids) * 4 + 12).astype(np.uint8)),
    "chebyshev": Kind(lambda ids: create_vectors(ids).astype(np.float32)),
    "cosine": Kind(create_vectors),
    "haversine": Kind(lambda ids: create_vectors(ids)[:, :2] * 15),
    "levenshtein": Kind(create_words),
    "hamming": Kind(create_bits),
    "jaccard": Kind(create_bits),
    "sets": Kind(create_sets),
    "sparse-euclidean": Kind(create_sparse_vectors),
    "sparse-manhattan": Kind(create_sparse_vectors),
    "sparse-chebyshev": Kind(create_sparse_vectors),
    "sparse-cosine": Kind(create_sparse_vectors),
    "sparse-hamming": Kind(create_sparse_bits),
    "sparse-jaccard": Kind(create_sparse_bits),
    "function": Kind(create_objects, compute_object_distance),
    "function-arrays": Kind(create_vectors, oracle.compute_manhattan),
    "recipe": Kind(lambda ids: dict(zip("xyz", create_vectors(ids).T, strict=True))),
    "mahalanobis": Kind(create_vectors),
    "pixels": Kind(create_images),
    "taught": Kind(create_table),
}
KINDS_WITH_DISPLAY = ("levenshtein", "recipe", "taught")


def load_fixture(kind, path=None):
    """Load the frozen version 1 file of this kind, or another file with the same metric."""
    return nk.Index.load(path or VERSION_1_DIRECTORY / f"{kind}.nk", KINDS[kind].function)


def create_queries(kind):
    return KINDS[kind].create_rows(QUERY_IDS)


def describe_index(index, queries):
    """Return what a user can observe of an index, as JSON."""
    distances, ids = index.nearest(queries, k=max(len(index), 1))
    display = index.display(index.ids)
    return {
        "metric": index.metric,
        "ids": index.ids.tolist(),
        "notes": index.notes,
        "display": display and {name: display.get_strings(name) for name in display.names},
        "distances": np.take_along_axis(distances, ids.argsort(), 1).tolist(),
    }
