"""The greedy loop that all five methods share.

F is submodular, so a candidate's earlier gain is an upper bound on its current one. Lazy
evaluation recomputes only the candidates whose upper bound reaches the best gain found.
"""

from collections.abc import Callable, Iterator

import numpy as np

from nearkin.pivots.gain_bounds import GainBounds
from nearkin.pivots.objective import Objective
from nearkin.pivots.race import Race
from nearkin.runtime.progress import track_progress

# Each method's strategy for the first pivot, the second, and every later one.
METHODS = {
    "naive": ("pairs", "pairs", "pairs"),
    "lazy": ("pairs", "lazy", "lazy"),
    "proposed1": ("sorting", "lazy", "lazy"),
    "proposed2": ("sorting", "sorting", "lazy"),
    "race": ("race", "race", "race"),
}

# Batches double between these sizes: small ones waste no evaluation, large ones share work.
MIN_BATCH_SIZE, MAX_BATCH_SIZE = 16, 512


def iter_greedy_pivots(objective: Objective, count: int, method: str = "race") -> Iterator[int]:
    """Add the best remaining candidate to `objective` and yield its row, up to `count` times."""
    upper_bounds = np.full(len(objective.distances.candidates), np.inf)
    with track_progress("Selecting pivots", count) as advance:
        race = Race(objective, lambda: advance(0))
        for step in range(min(count, len(upper_bounds))):
            strategy = METHODS[method][min(step, 2)]
            if strategy in ("pairs", "sorting"):
                upper_bounds[upper_bounds >= 0] = np.inf
            bounds = GainBounds(objective, upper_bounds)
            winner = _find_best_candidate(bounds, strategy, race, advance)
            objective.add_pivot(winner, bounds.lower[winner], bool(bounds.is_exact[winner]))
            upper_bounds[winner] = -np.inf
            yield winner


def _find_best_candidate(
    bounds: GainBounds, strategy: str, race: Race, advance: Callable[[float], None]
) -> int:
    """Tighten `bounds` until they show which row has the best gain and, in a tie, the lowest id."""
    objective, upper = bounds.objective, bounds.upper
    ids = objective.distances.candidates
    if strategy == "race":
        race.screen_candidates(bounds)
    is_evaluated = bounds.is_exact.copy()
    order = np.lexsort((ids, -upper))
    batch_size, progress = MIN_BATCH_SIZE, 0.0
    while True:
        is_contender = upper >= bounds.threshold
        contenders = np.flatnonzero(is_contender)
        leader = contenders[ids[contenders].argmin()]
        is_tied = bounds.is_exact[leader] and upper[leader] >= objective.get_tie_threshold(
            upper.max()
        )
        if is_tied or (len(contenders) == 1 and is_evaluated[leader]):
            advance(1 - progress)
            return int(leader)
        queue = order[(is_contender & ~is_evaluated)[order]]
        batch = queue[: min(batch_size, objective.distances.max_batch_size)]
        if not is_evaluated[leader] and leader not in batch:
            batch = np.append(batch, leader)
        if strategy == "race":
            undecided = np.flatnonzero(is_contender & is_evaluated & ~bounds.is_exact)
            race.evaluate_batch(bounds, np.append(batch, undecided), force_exact=len(batch) == 0)
        elif strategy == "sorting":
            bounds.set_exact(batch, objective.compute_gains_by_sorting(batch))
        else:
            bounds.set_exact(batch, objective.compute_gains_by_pairs(batch))
        is_evaluated[batch] = True
        batch_size = min(2 * batch_size, MAX_BATCH_SIZE)
        progress += len(batch) / len(ids)
        advance(len(batch) / len(ids))
