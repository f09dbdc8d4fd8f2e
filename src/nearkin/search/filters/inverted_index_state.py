"""The arrays of the inverted-index filter and of a search in it."""

import threading
from typing import NamedTuple, Self

import numpy as np

from nearkin.spaces.csr import InvertedIndex

# Sums or estimates processed at once.
LANE_COUNT = 32

# Every query reads every large column.
MAX_LARGE_COLUMNS = 16

# Smaller weights are raised to this, so that no product underflows.
MIN_WEIGHT = 2.0**-60

# A row of greater mass is stored with this mass and no weights, so that no sum overflows.
MAX_MASS = 2.0**100

_thread_state = threading.local()


class InvertedIndexState(NamedTuple):
    """Arrays by row are padded to `padded_count`, at least `LANE_COUNT` beyond the last row."""

    metric_code: int
    scale: float
    max_row_length: int
    min_mass: float
    max_mass: float
    #: The posting list of a dense or large column is empty.
    postings: InvertedIndex
    weights: np.ndarray  # float32 (posting_count,)
    #: int32 (slot_count,): the column's row in `large_values` and then `dense_weights`, or −1.
    dense_indices: np.ndarray
    large_values: np.ndarray  # float64 (large_count, padded_count)
    dense_weights: np.ndarray  # float32 (dense_count, padded_count)
    masses: np.ndarray  # float32 (padded_count,)
    #: int32 (row_count,): the end of the run of rows that tie for a query that shares no column.
    run_stops: np.ndarray


class Workspace(NamedTuple):
    """Scratch arrays for one query at a time. A term is one of its columns, unless large."""

    #: int64 (term_count, 2): the unread range of a posting list, or (dense index, −1).
    ranges: np.ndarray
    weights: np.ndarray  # float32 (term_count,)
    sums: np.ndarray  # float32, like `rows`: −0.0 for a row that no posting has touched
    rows: np.ndarray  # int32 (row_count + padding,): the candidates
    estimates: np.ndarray  # float32, like `rows`

    @classmethod
    def allocate_arrays(cls, row_count: int, max_term_count: int) -> Self:
        capacity = row_count + 2 * LANE_COUNT
        # A search leaves the sums reset, so each thread fills its array only once.
        if len(getattr(_thread_state, "sums", ())) < capacity:
            _thread_state.sums = np.full(capacity, -0.0, np.float32)
        return cls(
            np.empty((max_term_count, 2), np.int64),
            np.empty(max_term_count, np.float32),
            _thread_state.sums,
            np.empty(capacity, np.int32),
            np.empty(capacity, np.float32),
        )
