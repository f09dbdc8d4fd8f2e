"""The interface between a candidate filter and the refinement loop.

A filter proves, with a lower bound, that most (query, row) pairs cannot be results. It may round;
only a space reports distances. Every filter implements `iter_candidates`. The other search
methods are optional specialisations, which must give the same bits.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self, get_type_hints

import numpy as np

from nearkin.search.single_query import IdMap, ResultBatch, SingleQuerySearch
from nearkin.spaces import Space
from nearkin.storage.archive import State

# The maximum number of candidates in one batch, which bounds the memory of a search.
MAX_CANDIDATES = 2**20


class Candidates(NamedTuple):
    """(query, row) pairs that a filter could not exclude. Kernels fill a preallocated one."""

    queries: np.ndarray  # int32 (n,)
    rows: np.ndarray  # int32 (n,)
    lower_bounds: np.ndarray  # float32 (n,), on the filter's own scale

    @classmethod
    def allocate_buffer(cls, capacity: int) -> Self:
        return cls(*(np.empty(capacity, dtype) for dtype in (np.int32, np.int32, np.float32)))

    def take_first(self, count: int) -> Self:
        return type(self)(self.queries[:count], self.rows[:count], self.lower_bounds[:count])


class CandidateBatch(NamedTuple):
    """What `CandidateFilter.iter_candidates` yields. The consumer overwrites `candidates`."""

    candidates: Candidates
    #: Maps each query's distance threshold to the scale of `lower_bounds`, as float64, with the
    #: margin for rounding. A bound above the result implies a distance above the threshold, and a
    #: bound equal to it a distance no less than the threshold. The default is the identity.
    widen_thresholds: Callable[[np.ndarray], np.ndarray] = np.asarray
    #: Receives (queries, rows, distances) of the refined pairs, and raises if they contradict an
    #: assumption of the filter.
    verify_distances: Callable[[np.ndarray, np.ndarray, np.ndarray], None] | None = None
    #: float64 (n,): the true distances, if the filter called the space's distance function itself.
    #: The lower bounds are then unused.
    distances: np.ndarray | None = None
    #: The number of true distances that the filter computed for this batch.
    distance_count: int = 0


class SearchParameters(NamedTuple):
    """What a search needs. A filter may use these to save work, or ignore them."""

    id_map: IdMap
    #: The number of neighbours for each query; None for a range query.
    k: int | None = None
    #: bool (row_count,): the rows that may be results; None for all.
    allowed_rows: np.ndarray | None = None
    #: int64 (query_count,): in a self-join, the first row that can be a result; otherwise empty.
    first_rows: np.ndarray = np.empty(0, np.int64)


class RowPairs(NamedTuple):
    """Pairs of distinct rows of one segment, with their true distances."""

    left_rows: np.ndarray  # int32 (n,)
    right_rows: np.ndarray  # int32 (n,)
    distances: np.ndarray  # float64 (n,)
    #: The number of true distances computed to find them, if more than n.
    distance_count: int = 0

    @classmethod
    def allocate_buffer(cls, capacity: int) -> Self:
        return cls(np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity))


class CandidateFilter[StateT: tuple[Any, ...]](ABC):
    """A lower-bound index over the rows of one segment.

    A subclass has a class method `build_filter(space, ...) -> (filter, order)`. The segment then
    stores `space.take_rows(order)`, and "row" always means a position in that order.
    """

    #: The name of the filter in a stored index.
    kind: ClassVar[str]
    #: Increment this when the state's fields or their meaning change: a stored filter is then
    #: rebuilt from the items.
    version: ClassVar[int] = 1
    #: A `NamedTuple` class whose fields are `np.ndarray`, `int`, `float`, `bool` or named tuples.
    state_type: ClassVar[type[Any]]
    #: The spaces that it serves. A stored filter is refused for any other.
    space_type: ClassVar[type] = Space

    def __init__(self, state: StateT) -> None:
        #: Everything that the filter knows. It is immutable, and is what an index file stores.
        self.state = state

    def to_state(self) -> State | None:
        """Return `state` as JSON values and arrays, or None if the filter must be rebuilt."""
        return _tuple_to_state(self.state)

    @classmethod
    def from_state(cls, state: State, space: Space) -> Self:
        """Restore and validate the filter of `space`."""
        restored = cls(tuple_from_state(cls.state_type, state))
        restored.validate_state(space)
        return restored

    @property
    def batch_size(self) -> int:
        """The number of queries that are best searched together."""
        return 1024

    @property
    def distances_per_query(self) -> int:
        """The number of true distances that the filter itself computes for each query."""
        return 0

    @abstractmethod
    def validate_state(self, space: Space) -> None:
        """Raise `ValueError` unless kernels can read `state` beside `space` without a fault.

        It is called on a state read from a file. Use `check_array` for every dtype and shape, and
        for the range of every value that serves as an index.
        """

    @abstractmethod
    def iter_candidates(
        self, space: Space, queries: Space, thresholds: np.ndarray, parameters: SearchParameters
    ) -> Iterator[CandidateBatch]:
        """Yield candidates among the rows of `space`, the most promising first.

        Each (query, row) pair must be yielded exactly once, unless it is certain to lie beyond the
        query's threshold, beyond `k` allowed rows that were yielded, or before its first row.
        `thresholds` is the collector's own float64 array, and decreases between batches.
        """

    def order_queries(self, queries: Space) -> np.ndarray | None:
        """Return a permutation in which `queries` are searched faster, if there is one."""
        return None

    def bind_single_query(self, space: Space, id_map: IdMap) -> SingleQuerySearch | None:
        """Return a function that searches `space` for one query in one compiled call."""
        return None

    def find_nearest(
        self, space: Space, id_map: IdMap, queries: Space, results: ResultBatch
    ) -> int | None:
        """Add each query's nearest rows to `results`, and return the number of distances computed.

        This is the single-query kernel in a compiled loop, for data on which that is faster than
        refining batches of candidates. None, with `results` unchanged, selects `iter_candidates`.
        """
        return None

    def iter_pairs(self, space: Space, radius: float) -> Iterator[RowPairs] | None:
        """Return each unordered pair of rows within `radius` once, in bounded batches.

        Pairs come in any order and orientation. The caller drops removed rows, expands duplicates,
        joins across segments and sorts. None selects the general self-join.
        """
        return None


def _tuple_to_state(fields: Any) -> State:
    state = fields._asdict()
    for name, value in state.items():
        if isinstance(value, tuple):
            state[name] = _tuple_to_state(value)
        elif isinstance(value, np.generic):
            state[name] = value.item()
    return state


def tuple_from_state(tuple_type: Any, state: State) -> Any:
    """Build a named tuple from a stored state, and check each field against its annotation."""
    values = []
    for name, field_type in get_type_hints(tuple_type).items():
        value = state[name]
        if issubclass(field_type, tuple):
            value = tuple_from_state(field_type, value)
        elif field_type is float and type(value) is int:
            value = float(value)
        elif type(value) is not field_type or (field_type is int and abs(value) >= 2**63):
            raise ValueError(f"the stored {name} is not a valid {field_type.__name__}")
        values.append(value)
    return tuple_type(*values)


def check_array(
    array: Any, dtype: type, shape: tuple[int | None, ...], value_range: range | None = None
) -> None:
    """Raise `ValueError` unless `array` is C-contiguous with this dtype, shape and value range.

    None in `shape` accepts any length.
    """
    if not (
        isinstance(array, np.ndarray)
        and array.dtype == dtype
        and array.flags.c_contiguous
        and array.ndim == len(shape)
        and all(length in (None, actual) for length, actual in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"a stored array is not {np.dtype(dtype)} of shape {shape}")
    if value_range is None or array.size == 0:
        return
    if array.min() < value_range.start or array.max() >= value_range.stop:
        raise ValueError(f"a stored array has a value outside {value_range}")
