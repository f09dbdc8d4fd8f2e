"""Time loading a `.nk` file and answering one query, beside `numpy.load` and a scan."""

import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import nearkin as nk
from benchmarks.common.comparison import format_seconds
from benchmarks.common.timing import (
    create_parser,
    describe_hardware,
    format_markdown_table,
    measure_best_time,
    publish_block,
)

K = 10
ROUND_COUNT = 5
EMBEDDING_SETS = ("banking77", "clinc150", "stackoverflow")
HEADER = ["metric", "load and one query", "`numpy.load` and a scan", "ratio", "building", "file"]


def generate_rows(data_directory, row_count):
    """Return unit vectors: the real embeddings repeated, with noise so that none is a duplicate."""
    real = np.vstack([np.load(data_directory / f"{name}_minilm.npy") for name in EMBEDDING_SETS])
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((row_count, real.shape[1]), np.float32)
    rows *= 0.01
    rows += real[rng.integers(len(real), size=row_count)]
    rows /= np.sqrt(np.vecdot(rows, rows))[:, None]
    return rows


def scan_file(path, query):
    """For unit vectors, the largest products are the nearest under each of the metrics."""
    return np.argpartition(np.load(path) @ -query, K)[:K]


def compare_loading(metric, rows, query, directory):
    build_seconds, index = measure_best_time(lambda: nk.Index(rows, metric, threads=1), repeats=1)
    index.save(directory / "rows.nk")
    index.nearest(query, K)  # Compiles.
    del index
    times, scan_times = [], []
    for _ in range(ROUND_COUNT):  # Turns alternate, so that load affects both sides alike.
        seconds, result = measure_best_time(
            lambda: nk.Index.load(directory / "rows.nk", threads=1).nearest(query, K), repeats=1
        )
        scan_seconds, ids = measure_best_time(
            lambda: scan_file(directory / "rows.npy", query), repeats=1
        )
        if set(ids) != set(result.ids[0]):
            raise SystemExit(f"{metric}: the index and the scan give different neighbours")
        times.append(seconds)
        scan_times.append(scan_seconds)
    return [
        metric,
        *map(format_seconds, (min(times), min(scan_times))),
        f"**{min(times) / min(scan_times):.2f}**",
        format_seconds(build_seconds),
        f"{(directory / 'rows.nk').stat().st_size / 1e6:.0f} MB",
    ]


def main():
    parser = create_parser(__doc__, ["euclidean", "cosine"])
    parser.add_argument("--items", type=int, default=300_000)
    arguments = parser.parse_args()
    rows = generate_rows(arguments.data, arguments.items + 1)
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        np.save(Path(name, "rows.npy"), rows[1:])
        lines = [compare_loading(m, rows[1:], rows[0], Path(name)) for m in arguments.only]
    report = f"{format_markdown_table(HEADER, lines)}\n\nOne thread; {describe_hardware()}."
    print(report)
    if arguments.publish:
        publish_block("formats-and-limits.md", "loading", report)


if __name__ == "__main__":
    main()
