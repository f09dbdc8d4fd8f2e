"""A two-dimensional neighbour embedding of the taught distance: t-SNE on the exact k-NN graph.

t-SNE runs on a fixed sample of the rows, and every other row is interpolated from its nearest
sampled rows. A later map starts from the previous one and is aligned with it, so points move only
as far as the distance has changed.
"""

from typing import NamedTuple

import numpy as np

from nearkin.index import Index
from nearkin.teach.clustering.tsne_process import run_tsne

# With fewer rows, neighbourhoods cover the whole set and MDS shows as much.
MIN_ROW_COUNT = 12
# t-SNE's time is O(n log n) in this, and more rows show finer structure.
MAX_SAMPLE_SIZE = 5000
# The effective number of neighbours. It is scaled down to 5% of few rows, whose clusters would
# otherwise collapse to points.
MIN_PERPLEXITY, MAX_PERPLEXITY = 3, 20
# scikit-learn runs 250 iterations with early exaggeration, and the remainder without.
INITIAL_ITERATIONS = 500
UPDATE_ITERATIONS = 300
# The Barnes-Hut opening angle: larger is faster and less accurate.
BARNES_HUT_ANGLE = 0.7
# A map is reused while this fraction of its k-NN edges is still in the graph.
MIN_GRAPH_OVERLAP = 0.85
COMPARED_NEIGHBOR_COUNT = 10
INTERPOLATION_NEIGHBOR_COUNT = 5


class NeighborMap(NamedTuple):
    """
    Attributes
    ----------
    coordinates : ndarray of shape (rows, 2)
    sample_neighbors : ndarray of shape (sampled rows, k)
        The k-NN graph that the coordinates were fitted to, as indices into the sample.
    """

    coordinates: np.ndarray
    sample_neighbors: np.ndarray


def compute_neighbor_map(
    vectors: np.ndarray,
    initial: np.ndarray,
    previous: NeighborMap | None = None,
    *,
    niceness: int = 0,
) -> NeighborMap:
    """Embed `vectors` in two dimensions, preserving their Euclidean neighbourhoods.

    Parameters
    ----------
    vectors : ndarray of shape (rows, width)
        At least `MIN_ROW_COUNT` rows.
    initial : ndarray of shape (rows, 2)
        The global arrangement of a first map, such as the leading MDS axes.
    previous : NeighborMap, optional
        A map of the same rows under an earlier distance. It is returned itself if the
        neighbourhoods have hardly changed.
    niceness : int
        The niceness of the process that runs t-SNE.
    """
    rng = np.random.default_rng(0)
    sample = np.sort(rng.permutation(len(vectors))[:MAX_SAMPLE_SIZE])
    perplexity = min(max(len(sample) // 20, MIN_PERPLEXITY), MAX_PERPLEXITY)
    index = Index(vectors[sample], threads=1)  # The other cores are left to the next question.
    # scikit-learn reads 3 * perplexity + 1 neighbours, after the row itself.
    distances, ids = index.nearest(vectors[sample], k=3 * perplexity + 2)
    neighbors = ids[:, 1 : COMPARED_NEIGHBOR_COUNT + 1].copy()
    if (
        previous
        and _compute_graph_overlap(neighbors, previous.sample_neighbors) >= MIN_GRAPH_OVERLAP
    ):
        return previous

    if previous:
        start = previous.coordinates[sample]
    else:  # The noise separates rows that are equal on these axes.
        noise = rng.normal(0, 0.01, (len(sample), 2))
        start = 1e-4 * (initial[sample] / (initial[sample].std() or 1) + noise)
    fitted = run_tsne(
        # The perplexity search is in float32, so the distances must be near 1.
        distances / (np.median(distances[:, -1]) or distances.max() or 1),
        ids,
        niceness,
        perplexity=perplexity,
        early_exaggeration=1 if previous else 12,
        max_iter=UPDATE_ITERATIONS if previous else INITIAL_ITERATIONS,
        init=start.astype(np.float32),
        angle=BARNES_HUT_ANGLE,
    )
    if previous:
        fitted = _align_coordinates(fitted, start)

    coordinates = np.empty((len(vectors), 2), np.float32)
    coordinates[sample] = fitted
    if len(sample) < len(vectors):
        others = np.setdiff1d(np.arange(len(vectors)), sample, assume_unique=True)
        nearest = index.nearest(vectors[others], k=INTERPOLATION_NEIGHBOR_COUNT)
        coordinates[others] = _interpolate_coordinates(fitted[nearest.ids], nearest.distances)
    return NeighborMap(coordinates, neighbors)


def _compute_graph_overlap(first: np.ndarray, second: np.ndarray) -> float:
    return float((first[:, :, None] == second[:, None, :]).any(axis=2).mean())


def _align_coordinates(coordinates: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Rotate, scale and translate `coordinates` onto `target`, without reflection.

    With points as centred complex numbers z and w, the factor is Σ conj(z)·w / Σ |z|². Only its
    argument is used for the rotation; the scale is set to that of `target`.
    """
    z, w = (points @ [1, 1j] for points in (coordinates, target))
    z, center = z - z.mean(), w.mean()
    rotation = np.exp(1j * np.angle(np.vdot(z, w - center)))
    aligned = z * rotation * (w.std() / (z.std() or 1)) + center
    return np.column_stack([aligned.real, aligned.imag])


def _interpolate_coordinates(neighbor_coordinates: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Return an inverse-distance weighted mean of each row's neighbours, shape (rows, k, 2).

    A neighbour far from the nearest one on the map has little weight. Otherwise, a row with
    neighbours in two clusters would lie in the empty space between them.
    """
    offsets = np.linalg.norm(neighbor_coordinates - neighbor_coordinates[:, :1], axis=2)
    ratios = np.divide(
        distances[:, :1], distances, out=np.ones_like(distances), where=distances > 0
    )
    weights = ratios**2 / (1 + (offsets / (np.median(offsets[:, 1:]) * 3 or 1)) ** 4)
    return np.einsum(
        "rk,rkd->rd", weights / weights.sum(axis=1, keepdims=True), neighbor_coordinates
    )
