"""Load the public data sets; docs/benchmarks.md says where each comes from."""

import csv
import gzip
from pathlib import Path

import numpy as np
from scipy import sparse

# Where Debian's dataset-fashion-mnist and wamerican-insane put their files.
FASHION_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")
WORDS_PATH = Path("/usr/share/dict/american-english-insane")


def load_fashion_mnist(part="train"):
    """Return Fashion-MNIST's "train" (60,000) or "t10k" (10,000) images as uint8 rows."""
    raw = gzip.decompress((FASHION_DIRECTORY / f"{part}-images-idx3-ubyte.gz").read_bytes())
    return np.frombuffer(raw, np.uint8, offset=16).reshape(-1, 784).copy()


def load_words():
    return WORDS_PATH.read_text(encoding="utf-8").splitlines()


def load_mnist(data_directory):
    return np.load(data_directory / "mnist_test.npz")["X"]


def load_column(path, name, delimiter=","):
    with path.open(encoding="utf-8", newline="") as file:
        return [row[name] for row in csv.DictReader(file, delimiter=delimiter)]


def load_movie_ratings(data_directory):
    """Return MovieTweetings as sparse item-by-user ratings, the most-rated items first."""
    path = data_directory / "movietweetings_100k.csv"
    _, items, counts = np.unique(load_column(path, "item"), return_inverse=True, return_counts=True)
    _, users = np.unique(load_column(path, "user"), return_inverse=True)
    ratings = np.array(load_column(path, "rating"), dtype=float)
    return sparse.csr_array((ratings, (items, users)))[np.argsort(-counts, kind="stable")]
