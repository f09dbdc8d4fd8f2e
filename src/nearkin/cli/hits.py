"""Run a search, and format its hits as tables with the user's columns joined to them."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearkin.files.export import join_results
from nearkin.files.writing import BATCH_ROWS
from nearkin.search.segment import Hits
from nearkin.tables.table import Table

if TYPE_CHECKING:
    from nearkin.index import Index
    from nearkin.sharded import ShardedIndex

#: Returns the user's columns for an array of ids, or None if there are none.
type PayloadLookup = Callable[[np.ndarray], Table | None]


class HitSide(NamedTuple):
    """One of the two id columns of a hit, with the user's columns that go with it."""

    id_column: str
    prefix: str
    lookup: PayloadLookup


def search_hits(
    index: Index | ShardedIndex,
    queries: Any,
    k: int,
    radius: float | None,
    among: np.ndarray | None,
) -> Iterable[Hits]:
    """Run a range query, or else a k-nearest query. Without `queries`, each item is a query."""
    if radius is not None:
        return index.within_batches(queries, radius, among=among)
    distances, ids = index.nearest(queries, k, among=among)
    query_ids = index.ids if queries is None else np.arange(len(ids))
    return [(query_ids.repeat(ids.shape[1]), ids.reshape(-1), distances.reshape(-1))]


def iter_hit_tables(hits: Iterable[Hits], first: HitSide, second: HitSide) -> Iterator[Table]:
    for first_ids, second_ids, distances in _iter_hit_batches(hits):
        results = {first.id_column: first_ids, second.id_column: second_ids, "distance": distances}
        payloads = {first.prefix: first.lookup(first_ids), second.prefix: second.lookup(second_ids)}
        # Sorting puts the neighbour's columns, which have no prefix, before the query's.
        yield join_results(results, dict(sorted(payloads.items())))


def _iter_hit_batches(hits: Iterable[Hits]) -> Iterator[Hits]:
    """Split hits into batches of `BATCH_ROWS`. Yield one empty batch if there is no hit."""
    is_empty = True
    for first_ids, second_ids, distances in hits:
        for start in range(0, len(distances), BATCH_ROWS):
            batch, is_empty = slice(start, start + BATCH_ROWS), False
            yield first_ids[batch], second_ids[batch], distances[batch]
    if is_empty:
        yield np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
