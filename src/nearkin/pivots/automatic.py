"""Select an index's pivots, and their number, for no more distances than its pivot table costs."""

import math

import numpy as np

from nearkin.pivots.distance_matrix import DistanceMatrix
from nearkin.pivots.greedy import iter_greedy_pivots
from nearkin.pivots.objective import Objective
from nearkin.runtime.threads import limit_blas_threads
from nearkin.spaces import Space

# The minimum pays for the pilot sample. Each pivot costs a distance for every item and query.
MIN_PIVOTS, MAX_PIVOTS = 8, 64

# Larger samples give hardly better pivots, and cost time even where distances are cheap.
MAX_SAMPLE_SIZE = 768

# The number of pivots is optimised for a search with about this k.
TYPICAL_K = 10


def select_index_pivots(
    space: Space, seed: int, thread_count: int, count: int | None = None
) -> np.ndarray:
    """Return the rows of `count` pivots, or of as many as minimise the cost of a search."""
    item_count = len(space)
    order = np.random.default_rng(seed).permutation(item_count)
    if item_count <= (MIN_PIVOTS if count is None else count) or count == 0:
        return order[:count]

    def create_objective(pivot_budget: int) -> Objective:
        """Use a sample whose distance matrix costs as much as `pivot_budget` table columns."""
        size = min(math.isqrt(pivot_budget * item_count), max(MAX_SAMPLE_SIZE, pivot_budget))
        sample = order[:size]
        return Objective(DistanceMatrix(space, sample, sample, thread_count), thread_count)

    with limit_blas_threads():
        if count is None:
            pilot = create_objective(MIN_PIVOTS)
            rows = _select_cheapest_prefix(pilot, item_count)
            if len(rows) <= 2 * MIN_PIVOTS or len(pilot.distances.objects) == MAX_SAMPLE_SIZE:
                return order[rows]
            count, pivot_budget = len(rows), len(rows) - MIN_PIVOTS
        else:
            pivot_budget = count
        return order[list(iter_greedy_pivots(create_objective(pivot_budget), count))]


def _select_cheapest_prefix(objective: Objective, item_count: int) -> list[int]:
    """Return the prefix of the greedy pivots with the lowest cost in simulated searches."""
    matrix = objective.distances.cached_columns
    sample_size = len(matrix)
    # A query's radius covers the same fraction of the sample as its k neighbours do of all items.
    rank = min(sample_size - 1, max(1, round(TYPICAL_K * sample_size / item_count)))
    radii = np.partition(matrix, rank, axis=1)[:, rank]
    # The false positives: pairs outside the radius that no pivot has excluded yet.
    queries, items = np.nonzero(matrix > radii[:, None])
    rows: list[int] = []
    costs = []
    for row in iter_greedy_pivots(objective, MAX_PIVOTS):
        remaining = np.abs(matrix[row, queries] - matrix[row, items]) <= radii[queries]
        queries, items = queries[remaining], items[remaining]
        rows.append(row)
        # False positives are proportional to k, also where `rank` represents more than k items.
        costs.append(len(rows) + len(queries) / sample_size * TYPICAL_K / rank)
        if len(rows) >= MIN_PIVOTS and len(rows) >= min(costs):
            break
    return rows[: max(MIN_PIVOTS, int(np.argmin(costs)) + 1)]
