"""Time DBSCAN on Fashion-MNIST, alone and behind NeighborsTransformer, on one thread."""

import time

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import nearkin as nk
from benchmarks.common import datasets
from benchmarks.common.comparison import format_seconds
from benchmarks.common.timing import (
    create_parser,
    describe_hardware,
    format_markdown_table,
    publish_block,
)
from nearkin.estimators import NeighborsTransformer

HEADER = ["images", "eps", "clusters", "noise", "plain DBSCAN", "with nearkin", "times faster"]


def choose_eps(images):
    """Return the median distance to the 4th neighbour, at which half the images are core points."""
    distances = nk.Index(images).nearest(images[:1000], 5).distances[:, -1]
    return round(np.median(distances)) + 0.5  # No pair lies on it, so rounding decides nothing.


def measure_cpu_time(call):
    """Return (seconds, result) of one call. The slowest takes minutes, so none is repeated."""
    start_time = time.process_time()
    result = call()
    return time.process_time() - start_time, result


def compare_dbscan(part):
    images = datasets.load_fashion_mnist(part).astype(np.float32)
    eps = choose_eps(images)
    pipeline = make_pipeline(
        NeighborsTransformer(radius=eps, n_jobs=1), DBSCAN(eps, metric="precomputed")
    )
    pipeline.fit_predict(images[:10_000])  # Compiles.
    seconds, labels = measure_cpu_time(lambda: pipeline.fit_predict(images))
    plain_seconds, expected = measure_cpu_time(lambda: DBSCAN(eps).fit_predict(images))
    if not np.array_equal(labels, expected):
        raise SystemExit(f"{part}: the labels differ")
    ratio = f"**{plain_seconds / seconds:.1f}**"
    noise = f"{np.mean(labels < 0):.0%}"
    return [
        f"{len(images):,}",
        eps,
        labels.max() + 1,
        noise,
        format_seconds(plain_seconds),
        format_seconds(seconds),
        ratio,
    ]


def main():
    arguments = create_parser(__doc__, ["t10k", "train"]).parse_args()
    with threadpool_limits(1):
        table = format_markdown_table(HEADER, [compare_dbscan(part) for part in arguments.only])
    report = f"{table}\n\nCPU time on one thread; {describe_hardware()}."
    print(report)
    if arguments.publish:
        publish_block("integrations.md", "dbscan", report)


if __name__ == "__main__":
    main()
