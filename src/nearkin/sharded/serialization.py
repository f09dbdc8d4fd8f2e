"""Transfer queries and items between shards, and report their sizes to Dask."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, Self

import cloudpickle
import numpy as np
from dask.sizeof import sizeof

from nearkin.index.item_encoder import ItemEncoder
from nearkin.search.segment_set import SegmentSet
from nearkin.spaces import Space
from nearkin.spaces.sets import SetSpace
from nearkin.tables.table import Table


@dataclass(frozen=True)
class RawSets:
    """Sets are transferred unencoded, since each shard has its own vocabulary of elements."""

    sets: Sequence[Set[Any]]

    def __len__(self) -> int:
        return len(self.sets)

    def take_rows(self, rows: np.ndarray) -> Self:
        return type(self)([self.sets[row] for row in rows.tolist()])


#: Queries in a form that every shard can decode.
type PortableQueries = Space | RawSets


def isolate_vocabulary(encoder: ItemEncoder) -> ItemEncoder:
    """Return an encoder whose vocabulary of set elements one shard may extend."""
    if not isinstance(encoder.prototype, SetSpace):
        return encoder
    return replace(encoder, prototype=SetSpace.from_items([]))


def encode_queries(encoder: ItemEncoder, queries: Any) -> PortableQueries:
    """Validate and convert a user's queries, on the client."""
    queries = list(queries) if isinstance(queries, Iterator) else queries
    space = encoder.encode_rows(queries, "query")
    if isinstance(space, SetSpace):
        return RawSets(list(encoder.preprocessor.transform(queries)))
    return space


def export_items(shard: SegmentSet, ids: np.ndarray | None = None) -> PortableQueries:
    """Return a shard's items, or those with these `ids`, as queries for other shards."""
    space = shard.get_items(shard.ids if ids is None else ids)
    return RawSets(space.to_sets()) if isinstance(space, SetSpace) else space


def decode_queries(queries: PortableQueries, shard: SegmentSet) -> Space:
    """Return `queries` as a space that is comparable with the items of `shard`."""
    return shard.prototype.convert_items(queries.sets) if isinstance(queries, RawSets) else queries


@sizeof.register((SegmentSet, Space, RawSets, Table))
def estimate_size(value: Any) -> int:
    """Return the pickled size in bytes. Dask moves and spills by size, but cannot infer it."""
    buffers: list[Any] = []
    pickled = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return len(pickled) + sum(buffer.raw().nbytes for buffer in buffers)
