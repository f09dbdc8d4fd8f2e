"""Run scikit-learn's t-SNE in a child process, whose priority can be lowered.

On a thread it would compete with the next question for the GIL and for a core. This file is also
the child's script, so it imports nothing of nearkin. Arguments and result are pickled on pipes.
"""

import os
import pickle
import subprocess
import sys
from typing import Any

import numpy as np


def run_tsne(
    distances: np.ndarray, ids: np.ndarray, niceness: int, **parameters: Any
) -> np.ndarray:
    """Return the coordinates, shape (rows, 2), for a k-NN graph.

    Parameters
    ----------
    distances, ids : ndarray of shape (rows, k)
        Each row's neighbours by increasing distance, itself included.
    niceness : int
        The least niceness of the child process. It has no effect on Windows.
    **parameters
        Passed to `sklearn.manifold.TSNE`.
    """
    process = subprocess.run(
        [sys.executable, "-P", __file__],
        input=pickle.dumps((distances, ids, niceness, parameters)),
        capture_output=True,
        env=os.environ
        | {"OMP_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        process_group=0,  # Otherwise Ctrl-C would be reported as a failure of t-SNE.
    )
    if process.returncode:
        last_line = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RuntimeError(f"t-SNE exited with status {process.returncode}: {last_line}")
    return pickle.loads(process.stdout)


def main() -> None:
    distances, ids, niceness, parameters = pickle.load(sys.stdin.buffer)
    if sys.platform != "win32":
        os.nice(max(niceness - os.nice(0), 0))
    from scipy.sparse import csr_array
    from sklearn.manifold import TSNE

    row_count, k = ids.shape
    offsets = np.arange(row_count + 1) * k
    graph = csr_array((distances.ravel(), ids.ravel(), offsets), shape=(row_count, row_count))
    pickle.dump(TSNE(metric="precomputed", **parameters).fit_transform(graph), sys.stdout.buffer)


if __name__ == "__main__":
    main()
