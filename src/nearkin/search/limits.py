"""Limit the size of a result, and refuse early a stream that is heading past the limit."""

from collections.abc import Callable, Iterable

import numpy as np

from nearkin.errors import TooLargeError
from nearkin.search.collectors import allocate_hits
from nearkin.search.segment import Hits

# The most distances that one result may hold, at 16 to 24 bytes each.
MAX_RESULTS = 200_000_000

# When a result passes this size, its final size is estimated from so many queries.
MIN_ESTIMATED_SIZE, SIZE_SAMPLE_COUNT = 2**22, 100


def check_result_size(
    size: float, advice: str, qualifier: str = "", max_size: int | None = None
) -> None:
    """Raise `TooLargeError` if a result of `size` distances is over the limit."""
    max_size = max_size or MAX_RESULTS
    if size > max_size:
        raise TooLargeError(
            f"the result would hold {qualifier}{size:,.0f} distances, and the limit is "
            f"{max_size:,}; {advice}"
        )


class ResultSizeGuard:
    """Counts a streamed result, and raises `TooLargeError` as soon as it cannot fit.

    `iter_hits(rows)` must give the hits of only those queries. The error recommends
    `streaming_method`.
    """

    def __init__(
        self,
        iter_hits: Callable[[np.ndarray], Iterable[Hits]],
        query_count: int,
        streaming_method: str,
        max_size: int | None = None,
    ) -> None:
        self.iter_hits, self.query_count = iter_hits, query_count
        self.advice = f"use a smaller radius, or read it in batches with {streaming_method}"
        self.max_size = max_size or MAX_RESULTS
        self.size = 0

    def add_results(self, count: int) -> None:
        previous_size, self.size = self.size, self.size + count
        has_become_large = previous_size <= min(MIN_ESTIMATED_SIZE, self.max_size) < self.size
        if has_become_large and self.query_count > SIZE_SAMPLE_COUNT:
            check_result_size(self._estimate_size(), self.advice, "about ", self.max_size)
        check_result_size(self.size, self.advice, "at least ", self.max_size)

    def _estimate_size(self) -> float:
        """Extrapolate the number of hits from evenly spaced queries, to three digits."""
        step = self.query_count / SIZE_SAMPLE_COUNT
        rows = ((np.arange(SIZE_SAMPLE_COUNT) + 0.5) * step).astype(np.int64)
        counts = np.zeros(SIZE_SAMPLE_COUNT)
        for hits in self.iter_hits(rows):
            counts += np.bincount(np.searchsorted(rows, hits[0]), minlength=SIZE_SAMPLE_COUNT)
        # One hub in the sample must not cause the refusal of a result that would fit.
        counts.sort()
        counts[-1] = counts[-2]
        return float(f"{counts.mean() * self.query_count:.3g}")


def concatenate_hits(
    iter_hits: Callable[[np.ndarray | None], Iterable[Hits]],
    query_count: int,
    streaming_method: str,
) -> Hits:
    """Concatenate `iter_hits(None)` under a `ResultSizeGuard` with these arguments."""
    guard, parts = ResultSizeGuard(iter_hits, query_count, streaming_method), [allocate_hits(0)]
    for hits in iter_hits(None):
        guard.add_results(len(hits[0]))
        parts.append(hits)
    queries, ids, distances = map(np.concatenate, zip(*parts, strict=True))
    return queries, ids, distances
