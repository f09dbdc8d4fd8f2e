"""The brute-force reference implementation against which every search path is tested."""

import math

import numpy as np

EARTH_RADIUS_KM = 6371.0088


def to_dense(row):
    return np.asarray(row.toarray() if hasattr(row, "toarray") else row, dtype=float).ravel()


def compute_manhattan(a, b):
    return np.abs(to_dense(a) - to_dense(b)).sum()


def compute_minkowski(a, b, p):
    differences = np.abs(to_dense(a) - to_dense(b))
    largest = differences.max()
    return largest and largest * math.fsum((differences / largest) ** p) ** (1 / p)


def compute_cosine(a, b):
    a, b = to_dense(a), to_dense(b)
    return math.dist(a / math.hypot(*a), b / math.hypot(*b)) ** 2 / 2


def compute_haversine(a, b):
    latitude_difference, longitude_difference = np.radians(to_dense(a) - to_dense(b))
    cosines = math.cos(math.radians(a[0])) * math.cos(math.radians(b[0]))
    squared = (
        math.sin(latitude_difference / 2) ** 2 + cosines * math.sin(longitude_difference / 2) ** 2
    )
    return 2 * EARTH_RADIUS_KM * math.asin(min(math.sqrt(squared), 1))


def compute_jaccard(a, b):
    a, b = (
        row if isinstance(row, set | frozenset) else set(np.flatnonzero(to_dense(row)))
        for row in (a, b)
    )
    return len(a ^ b) / len(a | b) if a | b else 0.0


def compute_levenshtein(a, b):
    row = list(range(len(b) + 1))
    for i, character in enumerate(a, 1):
        previous, row = row, [i]
        for j, other in enumerate(b, 1):
            row.append(min(previous[j] + 1, row[-1] + 1, previous[j - 1] + (character != other)))
    return row[-1]


DISTANCES = {
    "euclidean": lambda a, b: math.hypot(*(to_dense(a) - to_dense(b)).tolist()),
    "manhattan": compute_manhattan,
    "chebyshev": lambda a, b: np.abs(to_dense(a) - to_dense(b)).max(),
    "hamming": lambda a, b: np.sum(to_dense(a) != to_dense(b)),
    "inner_product": lambda a, b: -math.fsum(to_dense(a) * to_dense(b)),
    "cosine": compute_cosine,
    "haversine": compute_haversine,
    "jaccard": compute_jaccard,
    "tanimoto": compute_jaccard,
    "levenshtein": compute_levenshtein,
}

# Two correct float64 computations of one distance differ by less than this.
RELATIVE_TOLERANCE = 1e-12
ABSOLUTE_TOLERANCES = {"cosine": 1e-14, "haversine": 1e-9, "inner_product": 1e-12}


def compute_distance_matrix(queries, items, metric):
    """Return the distance from every query to every item; `metric` is a name or a function."""
    distance, queries, items = DISTANCES.get(metric, metric), list(queries), list(items)
    rows = [[distance(query, item) for item in items] for query in queries]
    return np.array(rows, dtype=float).reshape(len(queries), len(items))


def get_reported_distances(index, queries, items, metric):
    """Return the distance matrix in the index's own rounding, checked against the reference.

    The last bit decides ties and the boundary of a radius. An infinite radius prunes nothing, so
    that search supplies the bits, and every other search must then agree exactly.
    """
    expected = compute_distance_matrix(queries, items, metric)
    query, ids, distances = index.within(queries, math.inf)
    reported = np.full(expected.shape, np.nan)
    reported[query, np.searchsorted(index.ids, ids)] = distances
    np.testing.assert_allclose(
        reported, expected, rtol=RELATIVE_TOLERANCE, atol=ABSOLUTE_TOLERANCES.get(metric, 0)
    )
    return reported


def sort_results(distances, ids):
    return sorted(zip(distances.tolist(), ids.tolist(), strict=True))


def find_nearest(distances, ids, k, own_ids=None):
    """Return (distances, ids) as lists. `own_ids` are excluded from their queries' neighbours."""
    k = max(min(k, len(ids) - (own_ids is not None)), 0)
    rows = [
        [hit for hit in sort_results(row, ids) if own_ids is None or hit[1] != own_ids[query]][:k]
        for query, row in enumerate(distances)
    ]
    return [[d for d, _ in row] for row in rows], [[i for _, i in row] for row in rows]


def find_within(distances, ids, radius):
    """Return (query, id, distance) for each hit."""
    radii = np.broadcast_to(radius, len(distances))
    return [
        (query, item_id, distance)
        for query, row in enumerate(distances)
        for distance, item_id in sort_results(row, ids)
        if distance <= radii[query]
    ]


def find_pairs(distances, ids, radius):
    """Return (left, right, distance from left to right) for each pair with left < right."""
    hits = find_within(distances, ids, radius)
    return [(ids[query], right, distance) for query, right, distance in hits if ids[query] < right]


def find_components(distances, radius):
    """Label the connected components of `find_pairs`, in order of first appearance."""
    is_pair = np.triu(distances <= radius, 1)
    adjacency, labels = is_pair | is_pair.T, [None] * len(distances)
    for start in range(len(labels)):
        if labels[start] is None:
            label, frontier = len(set(labels) - {None}), [start]
            while frontier:
                row = frontier.pop()
                if labels[row] is None:
                    labels[row] = label
                    frontier.extend(np.flatnonzero(adjacency[row]))
    return labels


def to_tuples(result):
    """Convert a flat result to the form that `find_within` and `find_pairs` return."""
    return list(zip(*(column.tolist() for column in result), strict=True))


def check_queries(index, queries, items, metric, rng):
    """Compare `nearest` and `within` with the reference; `items` are those of `index.ids`."""
    distances, ids = get_reported_distances(index, queries, items, metric), index.ids
    subset = rng.random(len(ids)) < rng.choice([0.03, 0.5])
    for among, mask in ((None, np.ones(len(ids), bool)), (ids[subset], subset)):
        for k in (1, int(rng.integers(2, 12)), int(rng.integers(12, 90))):
            result = index.nearest(queries, k, among=among)
            expected = find_nearest(distances[:, mask], ids[mask], k)
            assert (result.distances.tolist(), result.ids.tolist()) == expected
        if distances.size:  # Radii that items lie exactly on.
            radii = np.sort(distances)[:, int(rng.integers(min(len(ids), 20)))]
            for radius in (0, radii[0], radii):
                expected = find_within(distances[:, mask], ids[mask], radius)
                assert to_tuples(index.within(queries, radius, among=among)) == expected


def check_joins(index, items, metric, rng):
    """Compare the searches of the items among themselves with the reference."""
    distances, ids = get_reported_distances(index, items, items, metric), index.ids
    k = int(rng.integers(1, 8))
    result = index.nearest(k=k)
    assert (result.distances.tolist(), result.ids.tolist()) == find_nearest(distances, ids, k, ids)
    radii = np.sort(distances, axis=None)[min(3 * len(ids), distances.size - 1) :][:1]
    for radius in (0, *radii):
        assert to_tuples(index.pairs(radius)) == find_pairs(distances, ids, radius)
        assert index.groups(radius).tolist() == find_components(distances, radius)
