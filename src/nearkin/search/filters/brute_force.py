"""The filter that excludes nothing: for very few items, and for distances with no known bound."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from nearkin.runtime.jit import nonallocating_kernel
from nearkin.search.filters.base import (
    MAX_CANDIDATES,
    CandidateBatch,
    CandidateFilter,
    Candidates,
    SearchParameters,
)
from nearkin.search.single_query import (
    IdMap,
    SingleQuerySearch,
    bind_search,
    get_threshold,
    push_row,
    sort_partial_results,
)
from nearkin.spaces import Space
from nearkin.spaces.dense import VectorSpace
from nearkin.spaces.dense_kernels import KernelRows, is_valid_query


class BruteForceState(NamedTuple):
    row_count: int


class BruteForceFilter(CandidateFilter[BruteForceState]):
    kind, state_type = "brute_force", BruteForceState

    @classmethod
    def build_filter(cls, space: Space) -> tuple[Self, np.ndarray]:
        return cls(BruteForceState(len(space))), np.arange(len(space))

    def validate_state(self, space: Space) -> None:
        if self.state.row_count != len(space):
            raise ValueError(f"the stored filter is not one of {len(space)} rows")

    def iter_candidates(
        self, space: Space, queries: Space, thresholds: np.ndarray, parameters: SearchParameters
    ) -> Iterator[CandidateBatch]:
        rows = np.arange(len(space), dtype=np.int32)
        min_distance = 0.0 if space.is_metric else -np.inf
        step = max(MAX_CANDIDATES // max(len(rows), 1), 1)
        for start in range(0, len(queries), step):
            batch = np.arange(start, min(start + step, len(queries)), dtype=np.int32)
            bounds = np.full(len(batch) * len(rows), min_distance, np.float32)
            yield CandidateBatch(
                Candidates(batch.repeat(len(rows)), np.tile(rows, len(batch)), bounds)
            )

    def bind_single_query(self, space: Space, id_map: IdMap) -> SingleQuerySearch | None:
        if not isinstance(space, VectorSpace):
            return None
        query = np.empty((1, space.width))
        return bind_search(_scan_vectors, space.kernel_rows, id_map, example_query=query)


@nonallocating_kernel
def _scan_vectors(
    rows: KernelRows,
    id_map: IdMap,
    query: np.ndarray,
    radius: float,
    distances: np.ndarray,
    ids: np.ndarray,
    count: int,
) -> tuple[int, int]:
    point = rows.create_point(query, 0)
    if not is_valid_query(point):
        return -1, 0
    for row in range(len(rows.values)):
        distance = rows.compute_distance(point, row)
        if distance <= get_threshold(distances, count, radius):
            count = push_row(id_map, row, distance, distances, ids, count)
    sort_partial_results(distances, ids, count)
    return count, len(rows.values)
