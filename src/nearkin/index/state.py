"""The immutable state of an index: its encoder, its segments and its display rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearkin.errors import InputError, TooLargeError
from nearkin.index.item_encoder import ItemEncoder, create_prototype
from nearkin.index.payload import PayloadStore
from nearkin.index.validation import Pivots, find_id_positions
from nearkin.search.segment_set import SegmentSet
from nearkin.spaces import Space
from nearkin.spaces.sets import SetSpace
from nearkin.tables.table import Table, as_table

# A search numbers rows and queries in int32.
MAX_ITEMS = 2**30
# Items are copied in batches of this size, until each value of a removed item has been found.
PRUNING_BATCH_SIZE = 8192


@dataclass(frozen=True, eq=False)
class IndexState:
    """Everything that a search reads. A change returns a new state, so searches need no lock.

    Attributes
    ----------
    encoder : ItemEncoder
    segment_set : SegmentSet
    payload : PayloadStore or None
        The display rows, if the index has any.
    pivots : "auto", int, ndarray of ids, or None
        The `pivots` argument.
    needs_purge : bool
        Whether an item was removed since `purge_removed_items`.
    """

    encoder: ItemEncoder
    segment_set: SegmentSet
    payload: PayloadStore | None = None
    pivots: Pivots = None
    needs_purge: bool = False

    @classmethod
    def from_items(
        cls,
        items: Any,
        display: Any,
        encoder: ItemEncoder,
        pivots: Pivots,
        seed: int,
        thread_count: int,
    ) -> Self:
        """Index raw `items`."""
        encoder = encoder.fit_columns(items)
        space = encoder.encode_rows(items, "item")
        segment_set = create_segment_set(space, np.arange(len(space)), pivots, seed, thread_count)
        return cls(encoder, segment_set, None, pivots)._add_space(space, display)

    def add_items(self, items: Any, display: Any) -> Self:
        """Return a state that also has these raw `items`, under the next ids."""
        encoder, segment_set = self.encoder.fit_columns(items), self.segment_set
        space = encoder.encode_rows(items, "item")
        if segment_set.item_count and space.is_expensive:
            # An item on which the distance fails would make every later search fail.
            new_ids = segment_set.next_id + np.arange(len(space))
            space.with_ids(new_ids).check_comparable(segment_set.get_items(segment_set.ids[:1]))
        return replace(self, encoder=encoder)._add_space(space, display)

    def remove_ids(self, ids: np.ndarray) -> Self:
        """Return a state without the items that have these `ids`."""
        segment_set = self.segment_set.remove_ids(ids)
        state = replace(self, segment_set=segment_set, needs_purge=self.needs_purge or len(ids) > 0)
        if not (len(ids) and self.encoder.preprocessor.can_prune_vocabulary):
            return state
        # Pruning changes the features of later queries, so it cannot be deferred until a save.
        return state.prune_vocabulary(self.segment_set.get_items(np.unique(ids)))

    def prune_vocabulary(self, removed: Space | None = None) -> Self:
        """Return a state whose recipe has no category value or n-gram that the items lack.

        With `removed`, only the values of those items are dropped.
        """
        preprocessor, segment_set = self.encoder.preprocessor, self.segment_set
        if not preprocessor.can_prune_vocabulary:
            return self
        ids = segment_set.ids
        starts = range(0, len(ids), PRUNING_BATCH_SIZE)
        batches = (segment_set.get_items(ids[i : i + PRUNING_BATCH_SIZE]) for i in starts)
        pruned = preprocessor.prune_vocabulary(batches, removed)
        return replace(self, encoder=replace(self.encoder, preprocessor=pruned))

    def purge_removed_items(self) -> Self:
        """Return a state whose segments, filters and pivots hold nothing of a removed item.

        Only the segments that lost an item are rebuilt, unless all segments share something that
        depends on it: the listed pivots, or the vocabulary of sets.
        """
        if not self.needs_purge:
            return self
        old, pivots = self.segment_set, self.pivots
        if isinstance(pivots, np.ndarray) and not (is_present := np.isin(pivots, old.ids)).all():
            pivots = pivots[is_present] if is_present.any() else len(pivots)
        elif not isinstance(old.prototype, SetSpace):
            return replace(self, segment_set=old.purge_removed(), needs_purge=False)
        space = old.get_items(old.ids)
        space = space.reset_vocabulary() if isinstance(space, SetSpace) else space
        empty = create_segment_set(space, old.ids, pivots, old.seed, old.thread_count)
        return replace(
            self,
            encoder=self.encoder.with_prototype(space),
            segment_set=replace(empty.add_items(space, old.ids), next_id=old.next_id),
            pivots=pivots,
            needs_purge=False,
        )

    def get_display_rows(self, ids: np.ndarray) -> Table | None:
        """Return the display rows of `ids`, or None if the index has none."""
        self.segment_set.check_ids(ids)
        return None if self.payload is None else self.payload.get_rows(ids)

    def _add_space(self, space: Space, display: Any) -> Self:
        encoder, segment_set, payload = self.encoder, self.segment_set, None
        check_item_count(segment_set.item_count + len(space))
        ids = segment_set.next_id + np.arange(len(space))
        if display is not None:
            table = as_table(display)
            if len(table) != len(space):
                raise InputError(f"display has {len(table)} rows, for {len(space)} items")
            payload = (self.payload or PayloadStore()).add_rows(ids, table)
        if segment_set.next_id == 0:
            segment_set = replace(segment_set, prototype=create_prototype(space))
            encoder = encoder.with_prototype(space) if len(space) else encoder
        elif self.payload is None and payload is not None:
            raise InputError("this index has no display rows")
        elif self.payload is not None and payload is None:
            raise InputError("this index has display rows: pass display=")
        segment_set = segment_set.add_items(space, ids)
        return replace(self, encoder=encoder, segment_set=segment_set, payload=payload)


def create_segment_set(
    space: Space, ids: np.ndarray, pivots: Pivots, seed: int, thread_count: int
) -> SegmentSet:
    """Return an empty segment set for items like `space`, whose `ids` may be among `pivots`."""
    prototype = create_prototype(space)
    if not isinstance(pivots, np.ndarray):
        return SegmentSet(prototype, seed, thread_count, pivots)
    pivot_space = space.take_rows(find_id_positions(pivots, ids, "pivot id")).with_ids(pivots)
    return SegmentSet(prototype, seed, thread_count, pivot_space)


def check_item_count(item_count: Any = 0) -> None:
    """Refuse more than `MAX_ITEMS` items. A lazy array's count may be NaN."""
    if isinstance(item_count, int) and item_count > MAX_ITEMS:
        raise TooLargeError(f"one index holds at most {MAX_ITEMS:,} items; use ShardedIndex")
