"""Run COBRAS and ITML on one task. They need old libraries, so this imports nothing of nearkin.

Usage: python peers.py TASK.npz METHOD SEED_COUNT ERROR_RATE ANSWERS…
It prints, as JSON, an ARI for each seed and each number of answers.
"""

import json
import sys
import warnings

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

np.int = int  # noqa: NPY001  COBRAS still uses this name.


def run_cobras(rows, truth, error_rate, checkpoints, random):
    from cobras_ts.cobras_kmeans import COBRAS_kmeans

    class Oracle:
        def query_points(self, a, b):
            return (truth[a] == truth[b]) != (random.random() < error_rate)

        def update_clustering(self, clustering):
            pass

        def continue_cluster_process(self):
            return True

    steps = COBRAS_kmeans(rows, Oracle(), max(checkpoints)).cluster()[1]
    return [steps[min(count, len(steps)) - 1] for count in checkpoints]


def run_itml(rows, truth, error_rate, checkpoints, random):
    from metric_learn import ITML

    pairs = np.array([random.choice(len(rows), 2, replace=False) for _ in range(max(checkpoints))])
    same = (truth[pairs[:, 0]] == truth[pairs[:, 1]]) != (random.random(len(pairs)) < error_rate)
    distinct = (rows[pairs[:, 0]] != rows[pairs[:, 1]]).any(axis=1)  # ITML refuses equal rows.
    for count in checkpoints:
        used = np.flatnonzero(distinct[:count])
        learner = ITML().fit(rows[pairs[used]], np.where(same[used], 1, -1))
        yield KMeans(len(set(truth)), n_init=10).fit_predict(learner.transform(rows))


def main(path, method, seed_count, error_rate, *checkpoints):
    warnings.simplefilter("ignore")
    task = np.load(path)
    rows, truth, checkpoints = (
        task["X"].astype(float),
        task["y"],
        [int(count) for count in checkpoints],
    )
    run_peer, scores = {"cobras": run_cobras, "itml": run_itml}[method], []
    for seed in range(int(seed_count)):
        np.random.seed(seed)  # noqa: NPY002  The peers draw from the global generator.
        labellings = run_peer(
            rows, truth, float(error_rate), checkpoints, np.random.default_rng(seed)
        )
        scores.append([adjusted_rand_score(truth, labels) for labels in labellings])
    print(json.dumps(scores))


if __name__ == "__main__":
    main(*sys.argv[1:])
