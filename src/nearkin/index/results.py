"""Search results: named tuples of arrays, which convert to sparse matrices and data frames."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from nearkin.tables.table import import_pandas

if TYPE_CHECKING:
    from pandas import DataFrame
    from scipy.sparse import csr_matrix

#: (row count, column count, distances computed, distances that a scan computes). It is a plain
#: tuple because a named one would cost a tenth of a single query's time.
type SearchSummary = tuple[int, int, int, int]

EMPTY_SUMMARY: SearchSummary = (0, 0, 0, 0)


class Stats(NamedTuple):
    """How many distances a search computed, and how many more a brute-force scan would have."""

    computed: int = 0
    skipped: int = 0


def compute_stats(summary: SearchSummary) -> Stats:
    """Return the statistics of a search."""
    _, _, computed_count, scan_count = summary
    return Stats(computed_count, max(scan_count - computed_count, 0))


class _Result:
    _summary = EMPTY_SUMMARY

    def with_summary(self, summary: SearchSummary) -> Self:
        """Attach the shape and the statistics of the search, and return this result."""
        self._summary = summary
        return self

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The shape of `to_sparse()`: queries by ids."""
        return self._summary[:2]

    @property
    def stats(self) -> Stats:
        """The statistics of the search that gave this result; for a batch, of the search so far."""
        return compute_stats(self._summary)

    def _get_columns(self) -> dict[str, np.ndarray]:
        raise NotImplementedError

    def to_sparse(self) -> csr_matrix:
        """Return the distances as CSR in scikit-learn's form: rows sorted, zeros explicit."""
        from scipy.sparse import csr_matrix

        rows, ids, distances = self._get_columns().values()
        row_starts = np.searchsorted(rows, np.arange(self.shape[0] + 1))
        return csr_matrix((distances, ids, row_starts), shape=self.shape, copy=True)

    def to_frame(self) -> DataFrame:
        """Return a pandas frame with one row for each distance."""
        return import_pandas().DataFrame(self._get_columns())

    def __repr__(self: Any) -> str:
        fields = self._asdict().items()
        with np.printoptions(threshold=12, edgeitems=2, precision=4):
            texts = (f"{name}={' '.join(str(array).split())}" for name, array in fields)
            size = " × ".join(f"{length:,}" for length in np.shape(self[0]))
            return f"{type(self).__name__}({size}: {', '.join(texts)})"


class _NearestFields(NamedTuple):
    distances: np.ndarray
    ids: np.ndarray


class Nearest(_Result, _NearestFields):
    """The k nearest neighbours of each query, in (distance, id) order.

    Attributes
    ----------
    distances : ndarray of float64, shape (query_count, k)
    ids : ndarray of int64, shape (query_count, k)
    queries : ndarray of int64, shape (query_count,), or None
        The id of each row's item, if the items were the queries.
    stats : Stats
    """

    queries: np.ndarray | None = None

    def _get_columns(self) -> dict[str, np.ndarray]:
        query_count, k = self.ids.shape
        queries = np.arange(query_count) if self.queries is None else self.queries
        return {
            "query": queries.repeat(k),
            "id": self.ids.ravel(),
            "distance": self.distances.ravel(),
        }


class _WithinFields(NamedTuple):
    query: np.ndarray
    ids: np.ndarray
    distances: np.ndarray


class Within(_Result, _WithinFields):
    """The hits of range queries, in (query, distance, id) order.

    Attributes
    ----------
    query, ids : ndarray of int64, shape (hit_count,)
    distances : ndarray of float64, shape (hit_count,)
    stats : Stats
    """

    def _get_columns(self) -> dict[str, np.ndarray]:
        return {"query": self.query, "id": self.ids, "distance": self.distances}


class _PairsFields(NamedTuple):
    left: np.ndarray
    right: np.ndarray
    distances: np.ndarray


class Pairs(_Result, _PairsFields):
    """The pairs of a self-join, each with left < right, in (left, distance, right) order.

    Attributes
    ----------
    left, right : ndarray of int64, shape (pair_count,)
    distances : ndarray of float64, shape (pair_count,)
    stats : Stats
    """

    def _get_columns(self) -> dict[str, np.ndarray]:
        return {"left": self.left, "right": self.right, "distance": self.distances}
