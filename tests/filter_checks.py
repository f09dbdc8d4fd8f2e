"""The property that every candidate filter must have, checked without the refinement loop."""

import numpy as np

from nearkin.search.filters.base import SearchParameters
from nearkin.search.single_query import IdMap


def check_lower_bounds(row_filter, space, queries, rng):
    """Assert that no bound exceeds its widened distance. `space` is in the filter's order."""
    shape = len(queries), len(space)
    query_rows, rows = np.indices(shape).reshape(2, -1)
    distances = queries.compute_pair_distances(query_rows, space, rows).reshape(shape)
    id_map = IdMap(np.arange(len(space)), np.empty(0, np.int64), np.empty(0, np.bool_))
    sorted_distances = np.sort(distances)
    random_ranks = rng.integers(len(space), size=len(queries))
    # Thresholds that rows lie exactly on also test the bounds of whole blocks.
    for thresholds in (
        np.full(len(queries), np.inf),
        sorted_distances[:, 0].copy(),
        sorted_distances[np.arange(len(queries)), random_ranks],
    ):
        yield_counts = np.zeros(shape, int)
        parameters = SearchParameters(id_map)
        for batch in row_filter.iter_candidates(space, queries, thresholds, parameters):
            found_queries, found_rows, bounds = batch.candidates
            np.add.at(yield_counts, (found_queries, found_rows), 1)
            if batch.distances is None:
                widened = np.stack([batch.widen_thresholds(d.copy()) for d in distances.T], axis=1)
                assert (bounds <= widened[found_queries, found_rows]).all()
        assert yield_counts.max() == 1
        assert yield_counts[distances <= thresholds[:, None]].all()
