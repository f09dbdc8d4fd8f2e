"""Store a segment's row layout and filter, so that loading builds nothing.

The caller stores the items and their ids, and verifies a checksum. The checks here only ensure that
no stored value can make a kernel read or write out of bounds.
"""

from typing import Any

import numpy as np

from nearkin.search.filters.base import CandidateFilter, check_array
from nearkin.search.filters.euclidean_embedding import EmbeddingFilter
from nearkin.search.filters.pivot_table import PivotFilter
from nearkin.search.filters.registry import FILTER_TYPES
from nearkin.search.segment import RowLayout, Segment
from nearkin.search.segment_set import SegmentSet
from nearkin.spaces import Space
from nearkin.spaces.dense import VectorSpace
from nearkin.spaces.embeddable import EmbeddableSpace
from nearkin.storage.archive import State


def segment_to_state(segment: Segment) -> State:
    """Return the state of a segment with no removed items; see `SegmentSet.purge_removed`."""
    if segment.is_masked:
        raise ValueError("a segment with removed items must be purged before it is stored")
    positions = np.empty(len(segment.ids), np.int32)
    positions[segment.entries] = np.arange(len(positions), dtype=np.int32)
    return {
        "item_count": len(positions),
        "positions": positions,
        "offsets": segment.id_map.offsets,
        "filter": _filter_to_state(segment.filter),
    }


def get_item_order(state: State) -> np.ndarray:
    """Return, for each row of the stored segment, the position of its item in id order."""
    return _read_layout(state).first_positions.astype(np.int64)


def segment_from_state(
    state: State, space: Space, ids: np.ndarray, segment_set: SegmentSet
) -> Segment:
    """Restore a segment from its items in `get_item_order` and its ascending `ids`.

    A filter that was not stored, or is of another version, is rebuilt with the settings of
    `segment_set`. An invalid state raises `ValueError`, `KeyError` or `TypeError`.
    """
    layout = _read_layout(state)
    if len(ids) != len(layout.positions) or len(space) != len(layout.first_positions):
        raise ValueError("a stored segment does not match its items")
    if (row_filter := _filter_from_state(state["filter"], space, segment_set)) is not None:
        if isinstance(space, EmbeddableSpace) and row_filter.space_type is VectorSpace:
            raise ValueError(f"a stored filter of {space.metric} items has no embedding")
        return Segment.from_layout(space, row_filter, ids, layout)
    rows = np.arange(len(space)).repeat(np.diff(layout.offsets) if len(layout.offsets) else 1)
    return segment_set.build_segment(space.take_rows(rows[layout.positions.argsort()]), ids)


def _filter_to_state(row_filter: CandidateFilter[Any]) -> State | None:
    if (fields := row_filter.to_state()) is None:
        return None
    stored = {"kind": row_filter.kind, "version": row_filter.version, "state": fields}
    if isinstance(row_filter, EmbeddingFilter):
        stored["inner"] = _filter_to_state(row_filter.inner)
    return stored


def _filter_from_state(
    stored: State | None, space: Space, segment_set: SegmentSet
) -> CandidateFilter[Any] | None:
    """Restore a filter, or return None if it must be rebuilt."""
    filter_type = None if stored is None else FILTER_TYPES.get(stored["kind"])
    if stored is None or filter_type is None or stored["version"] != filter_type.version:
        return None
    if not isinstance(space, filter_type.space_type):
        raise ValueError(f"a stored {filter_type.kind} filter does not suit {space.metric} items")
    if issubclass(filter_type, PivotFilter):
        return filter_type.from_state(stored["state"], space, segment_set.pivots)
    if issubclass(filter_type, EmbeddingFilter):
        inner = _filter_from_state(stored["inner"], space, segment_set)
        return inner and filter_type.from_nested_state(stored["state"], space, inner)
    return filter_type.from_state(stored["state"], space)


def _read_layout(state: State) -> RowLayout:
    positions, offsets, item_count = state["positions"], state["offsets"], state["item_count"]
    if type(item_count) is not int or item_count < 1:
        raise ValueError(f"a stored segment has {item_count!r} items")
    check_array(positions, np.int32, (item_count,), range(item_count))
    check_array(offsets, np.int64, (None,), range(item_count + 1))
    is_listed = np.zeros(item_count, np.bool_)
    is_listed[positions] = True
    if not is_listed.all():
        raise ValueError("the stored row order is not a permutation")
    if len(offsets) and (offsets[0] or offsets[-1] != item_count or (np.diff(offsets) < 1).any()):
        raise ValueError("the stored row offsets do not partition the items")
    return RowLayout(positions, offsets)
