"""Measure an index's memory, and the speed-up from a second thread."""

import argparse
import gc
import tracemalloc
from pathlib import Path

import numpy as np

import nearkin as nk
from benchmarks.common import datasets
from benchmarks.common.timing import (
    describe_hardware,
    format_markdown_table,
    measure_best_time,
)

HEADER = ["items", "data", "further bytes a row", "peak while building", "speed-up on two threads"]


def iter_cases(data_directory):
    """Yield a name, the metric, the items, their size in bytes, and queries."""
    images, queries = datasets.load_fashion_mnist(), datasets.load_fashion_mnist("t10k")
    yield "Fashion-MNIST, Euclidean", "euclidean", images, images.nbytes, queries
    yield "Fashion-MNIST, Manhattan", "manhattan", images, images.nbytes, queries[:4000]
    rows = np.load(data_directory / "clinc150_minilm.npy").astype(np.float32)
    queries = np.load(data_directory / "banking77_minilm.npy").astype(np.float32)
    yield "MiniLM embeddings, cosine", "cosine", rows, rows.nbytes, queries
    rows, queries = np.random.default_rng(0).random((2, 1_000_000, 3))
    yield "uniform, 1,000,000 × 3", "euclidean", rows, rows.nbytes, queries[:400_000]
    words = datasets.load_words()
    queries = [word + "x" for word in words[::100]]
    yield "663,473 words", "levenshtein", words, len("".join(words).encode()), queries
    bits = np.unpackbits(np.load(data_directory / "hiv_morgan2048.npz")["X"], axis=1).astype(bool)
    yield "fingerprints, Jaccard", "jaccard", bits, bits.size // 8, bits[::4]


def measure_case(name, metric, items, data_bytes, queries):
    nk.Index(items[:3000], metric).nearest(queries[:100], 10)  # Load the kernels.
    tracemalloc.start()
    index = nk.Index(items, metric)
    gc.collect()
    retained_bytes, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    seconds = []
    for thread_count in (1, 2):
        index.threads = thread_count
        seconds.append(measure_best_time(lambda: index.nearest(queries, 10), repeats=2)[0])
    return [
        name,
        f"{data_bytes / 1e6:.0f} MB",
        f"{(retained_bytes - data_bytes) / len(items):.0f}",
        f"{peak_bytes / 1e6:.0f} MB",
        f"{seconds[0] / seconds[1]:.2f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of data sets")
    arguments = parser.parse_args()
    table = format_markdown_table(HEADER, [measure_case(*c) for c in iter_cases(arguments.data)])
    print(f"{table}\n\nMeasured on {describe_hardware()}.")


if __name__ == "__main__":
    main()
