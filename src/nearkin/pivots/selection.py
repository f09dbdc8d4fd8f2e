"""`select_pivots`: validate the arguments, draw the samples, and run the greedy loop."""

import time
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from nearkin.errors import InputError, MetricError, UnknownIdError
from nearkin.pivots.distance_matrix import DistanceMatrix
from nearkin.pivots.greedy import METHODS, iter_greedy_pivots
from nearkin.pivots.objective import Objective
from nearkin.pivots.precomputed import PrecomputedDistanceMatrix, validate_distance_matrix
from nearkin.runtime.threads import limit_blas_threads, resolve_thread_count
from nearkin.spaces import DistanceFunction, create_space
from nearkin.spaces.registry import validate_metric_parameters
from nearkin.validation import to_array, validate_count, validate_ids


@runtime_checkable
class EmbeddedDistance(Protocol):
    """A lesson's distance, which is Euclidean between embedded rows. Its class is a layer above."""

    recipe: Any

    def embed(self, rows: Any) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Pivots:
    """The pivots in the order chosen; the first few are also the choice for a smaller count."""

    #: Each pivot's row in the items.
    ids: np.ndarray
    #: F, over the pairs of the sampled objects, once each pivot had been added.
    objective: np.ndarray
    #: The time that each pivot took. The first includes validation and the distance matrix.
    seconds: np.ndarray
    #: Whether every item was both a candidate and an object.
    saw_all: bool

    def __len__(self) -> int:
        return len(self.ids)


def select_pivots(
    items: Any,
    count: int,
    metric: str | DistanceFunction | EmbeddedDistance = "euclidean",
    *,
    p: float | None = None,
    packed: bool = False,
    method: str = "race",
    candidates: int | ArrayLike | None = None,
    sample: int | ArrayLike | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Pivots:
    """Choose `count` pivots greedily, to maximise the sum of all pairs' lower bounds.

    Parameters
    ----------
    items
        Whatever `Index` accepts under `metric`, or a square matrix of distances.
    count
        The number of pivots.
    metric
        A name, a function of two items, a taught distance, or "precomputed" for a matrix.
    p, packed
        As for `Index`: the Minkowski exponent, and whether rows of bits are packed.
    method
        "race" is the fastest; "naive", "lazy", "proposed1" and "proposed2" are the paper's. All
        select the same pivots.
    candidates
        The items that may be pivots: a number to draw with `seed`, or a list of ids.
    sample
        The items whose pairs are summed, in the same two forms.
    seed
        Fixes both draws, and the order in which the race samples pairs.
    threads
        By default, the number of cores that the process may use.

    Returns
    -------
    Pivots
        The ids in the order of selection, with the objective and the time after each.
    """
    start_time = time.perf_counter()
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    count, threads = validate_count(count, "the number of pivots", 0), resolve_thread_count(threads)
    rng = np.random.default_rng(validate_count(seed, "seed", 0))
    parameters = validate_metric_parameters(metric, p, packed)
    if isinstance(metric, str) and metric == "inner_product":
        raise MetricError("pivots need the triangle inequality, which inner_product does not obey")
    precomputed = isinstance(metric, str) and metric == "precomputed"
    if isinstance(metric, EmbeddedDistance):
        items, metric = metric.embed(items), "euclidean"
    source: Any = (
        validate_distance_matrix(items)
        if precomputed
        else create_space(items, metric, **parameters)
    )

    # One order makes samples of equal size identical, and their distance matrix symmetric.
    order = rng.permutation(len(source))
    candidate_ids, objects = (
        _resolve_ids(order, candidates, "candidates", 1),
        _resolve_ids(order, sample, "sample", 2),
    )
    if count > len(candidate_ids):
        noun = "items" if len(candidate_ids) == len(source) else "candidates"
        raise InputError(f"cannot choose {count} pivots from {len(candidate_ids)} {noun}")
    distances = (PrecomputedDistanceMatrix if precomputed else DistanceMatrix)(
        source, candidate_ids, objects, threads
    )

    objective = Objective(distances, threads)
    ids, times = [], [start_time]
    with limit_blas_threads():
        for row in iter_greedy_pivots(objective, count, method):
            ids.append(candidate_ids[row])
            times.append(time.perf_counter())
        values = objective.compute_prefix_values()
    # One pass gives F after every pivot, so its time is shared equally.
    seconds = np.diff(times) + (time.perf_counter() - times[-1]) / max(count, 1)
    saw_all = len(candidate_ids) == len(objects) == len(source)
    return Pivots(np.array(ids, np.int64), values, seconds, saw_all)


def _resolve_ids(order: np.ndarray, selection: Any, name: str, minimum: int) -> np.ndarray:
    """Return the ids that `selection` names or counts, in the shuffled `order` of all ids."""
    if selection is None:
        return order
    if to_array(selection, name).ndim == 0:
        return order[: validate_count(selection, name, minimum)]
    ids = validate_ids(selection, name)
    if len(unknown := ids[(ids < 0) | (ids >= len(order))]):
        raise UnknownIdError(f"{name} has the id {unknown[0]}, but there are {len(order)} items")
    selected = order[np.isin(order, ids)]
    if len(selected) < minimum:
        raise InputError(f"{name} needs at least {minimum} distinct ids, but has {len(selected)}")
    return selected
