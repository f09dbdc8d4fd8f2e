"""Convert an `IndexState` to and from the tree that `.nk` files and pickles hold.

Every key is written out here, so no Python identifier is part of the format. The keys are
documented in docs/formats-and-limits.md.

Items are stored in id order, which other programs can read. Each segment stores its filter and the
permutation into its own row order, so that loading builds nothing. A tree without "segments", as
in version 1, is indexed afresh.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from nearkin.features.preprocessing import Preprocessor
from nearkin.index.item_encoder import ItemEncoder
from nearkin.index.payload import PayloadStore
from nearkin.index.state import IndexState, create_segment_set
from nearkin.index.validation import Pivots, find_id_positions, validate_pivots
from nearkin.numerics.scatter import scatter_rows
from nearkin.search.segment_set import SegmentSet
from nearkin.search.serialization import get_item_order, segment_from_state, segment_to_state
from nearkin.spaces import DistanceFunction, Space, create_space, space_from_state, space_to_state
from nearkin.spaces.registry import METRICS, SPACE_TYPES, validate_metric_parameters
from nearkin.storage.archive import (
    ArrayMember,
    GatheredArray,
    State,
    allocate_array,
    require_valid,
    translate_state_errors,
)
from nearkin.tables.table import Table
from nearkin.validation import is_integer, validate_ids

VERSION = 2

# Ids are int64, with room to add items.
_MAX_NEXT_ID = 2**62

# The distances of this many pairs show whether a file is loaded with the function that saved it.
_PROBE_PAIR_COUNT = 32


def serialize_state(state: IndexState) -> State:
    """Return the tree of `state`, on which `purge_removed_items` must have been called.

    Dense rows are a `GatheredArray`; see `build_item_arrays`.
    """
    encoder, segment_set = state.encoder, state.segment_set
    ids = segment_set.ids
    display = state.get_display_rows(ids)
    return {
        "version": VERSION,
        "metric": encoder.metric_name,
        "metric_parameters": encoder.metric_parameters,
        "frame_columns": encoder.frame_columns and list(encoder.frame_columns),
        "items": _serialize_items(segment_set),
        "ids": ids,
        "next_id": segment_set.next_id,
        "seed": segment_set.seed,
        "pivots": _encode_pivots(state.pivots),
        "segments": [segment_to_state(segment) for segment in segment_set.segments],
        **encoder.preprocessor.to_state(),
        "display": None if display is None else display.to_state(),
    }


def deserialize_state(tree: State, thread_count: int, subject: str) -> IndexState:
    """Invert `serialize_state`. Errors refer to the tree as the stored `subject`."""
    with translate_state_errors(subject):
        require_valid(isinstance(tree["notes"], dict), "its notes")
        ids, next_id = _read_ids(tree)
        pivots, payload = validate_pivots(tree["pivots"]), _read_payload(tree, ids)
        # Whether a function is a metric follows from the pivots, which `load` can replace.
        items = tree["items"] | {"is_metric": pivots is not None}
        segment_states = tree.get("segments") if tree["version"] > 1 else None
        if segment_states and has_row_arrays(tree) and not isinstance(pivots, np.ndarray):
            segment_spaces = _read_permuted_spaces(items, segment_states, len(ids))
            space = segment_spaces[0]
        else:
            space = _read_space(items, tree["version"]).with_ids(ids)
            require_valid(len(space) == len(ids), "its ids")
            orders = [] if segment_states is None else _get_item_orders(segment_states, len(ids))
            segment_spaces = [space.take_rows(order) for order in orders]
        encoder = _read_encoder(tree, space, pivots is not None)
        segment_set = create_segment_set(space, ids, pivots, abs(int(tree["seed"])), thread_count)
        if segment_states is not None:
            segment_set = _restore_segments(segment_set, segment_states, segment_spaces, ids)
    if segment_states is None:  # Outside the block, since these errors do not indicate damage.
        encoder.check_pivots(space).check_metric()
        segment_set = segment_set.add_items(space, ids)
    return IndexState(encoder, replace(segment_set, next_id=next_id), payload, pivots)


def has_row_arrays(tree: State) -> bool:
    """Return whether the items are plain arrays of rows, which can be permuted while reading."""
    return bool(SPACE_TYPES[tree["items"]["kind"]].row_keys)


def replace_pivots(tree: State, pivots: Pivots) -> None:
    """Change the pivot setting of a stored index, and drop the filters that it invalidates."""
    if isinstance(pivots, np.ndarray):
        find_id_positions(pivots, tree["ids"], "pivot id")
    if _encode_pivots(pivots) != tree.get("pivots"):
        tree.update(pivots=_encode_pivots(pivots), segments=None)
    if pivots is None:
        tree["metric_violated"] = False


def compute_function_probe(tree: State) -> list[float] | None:
    """Return the distances of a fixed sample of pairs, if `tree` has a function's pivot table."""
    if tree["items"]["kind"] != "function" or tree.get("pivots") is None:
        return None
    space = space_from_state(tree["items"] | {"is_metric": False})
    rows = np.unique(np.linspace(0, len(space) - 1, _PROBE_PAIR_COUNT + 1).astype(np.int64))
    rows = rows[: len(space)]
    return space.compute_pair_distances(rows[:-1], space, rows[1:]).tolist()


def bind_function(tree: State, function: DistanceFunction) -> None:
    """Give a stored index its function, and drop the pivot tables if that gives other distances."""
    tree["items"]["function"] = function
    if tree.get("segments") and compute_function_probe(tree) != tree.get("function_probe"):
        tree.update(segments=None, metric_violated=False)


def build_item_arrays(items: State) -> State:
    """Return the "items" of a tree with plain arrays, as a pickle needs them."""
    return {k: v.to_array() if isinstance(v, GatheredArray) else v for k, v in items.items()}


def align_arrays(node: Any) -> Any:
    """Copy the arrays in a tree into writable, aligned memory. joblib may map them read-only."""
    if isinstance(node, np.ndarray):
        copy = allocate_array(node.shape, node.dtype)
        copy[...] = node
        return copy
    if isinstance(node, dict):
        return {key: align_arrays(value) for key, value in node.items()}
    return [align_arrays(value) for value in node] if isinstance(node, list) else node


def _serialize_items(segment_set: SegmentSet) -> State:
    segments, row_keys = segment_set.segments, segment_set.prototype.row_keys
    if not (segments and row_keys):
        return space_to_state(segment_set.get_items(segment_set.ids))
    parts = [(space_to_state(segment.space), segment.rows) for segment in segments]
    return parts[0][0] | {
        key: GatheredArray([(state[key], rows) for state, rows in parts]) for key in row_keys
    }


def _encode_pivots(pivots: Pivots) -> Any:
    return pivots.tolist() if isinstance(pivots, np.ndarray) else pivots


def _read_ids(tree: State) -> tuple[np.ndarray, int]:
    ids, next_id = validate_ids(tree["ids"], "ids"), tree["next_id"]
    require_valid(is_integer(next_id) and next_id < _MAX_NEXT_ID, "its ids")
    require_valid((np.append(-1, ids) < np.append(ids, next_id)).all(), "its ids")
    return ids, next_id


def _read_payload(tree: State, ids: np.ndarray) -> PayloadStore | None:
    if tree["display"] is None:
        return None
    table = Table.from_state(tree["display"])
    require_valid(len(table) == len(ids), "its display rows")
    return PayloadStore().add_rows(ids, table)


def _read_encoder(tree: State, space: Space, uses_pivots: bool) -> ItemEncoder:
    name = tree["metric"] if tree["version"] > 1 else space.metric
    metric = tree["items"]["function"] if space.is_expensive else name
    require_valid(space.is_expensive or name in METRICS, "its metric settings")
    parameters = validate_metric_parameters(metric, **tree.get("metric_parameters", {}))
    names = tree.get("frame_columns")
    frame_columns = None if names is None else tuple(map(str, names))
    preprocessor = Preprocessor.from_state(tree, metric)
    encoder = ItemEncoder(preprocessor, parameters, uses_pivots, frame_columns)
    return encoder.with_prototype(space) if tree["next_id"] else encoder


def _read_space(items: State, version: int) -> Space:
    """Return all the items, in id order."""
    if "values" not in SPACE_TYPES[items["kind"]].row_keys:
        return space_from_state(items)
    values = items["values"]
    values = values.read_array() if isinstance(values, ArrayMember) else values
    if version == 1:  # It has no digest, so its values are checked like a user's.
        require_valid(items["kind"] in METRICS, "its items")
        return create_space(values, items["kind"])
    return space_from_state(items | {"values": values})


def _get_item_orders(segment_states: list[State], item_count: int) -> list[np.ndarray]:
    """Return, for each segment, the position in id order of the item in each of its rows."""
    orders, start = [], 0
    for segment_state in segment_states:
        orders.append(start + get_item_order(segment_state))
        start += segment_state["item_count"]
    require_valid(start == item_count, "its segments")
    return orders


def _read_permuted_spaces(
    items: State, segment_states: list[State], item_count: int
) -> list[Space]:
    """Return each segment's items in its row order, with one pass over their bytes."""
    orders = _get_item_orders(segment_states, item_count)
    order, arrays = np.concatenate(orders), {}
    for key in SPACE_TYPES[items["kind"]].row_keys:
        stored = items[key]
        is_unread = isinstance(stored, ArrayMember)
        require_valid(len(stored.array if is_unread else stored) == item_count, "its ids")
        arrays[key] = _read_rows(stored, order) if is_unread else np.asarray(stored).take(order, 0)
    return [
        space_from_state(items | {key: array[start:stop] for key, array in arrays.items()})
        for start, stop in pairwise(np.cumsum([0, *map(len, orders)]))
    ]


def _read_rows(member: ArrayMember, order: np.ndarray) -> np.ndarray:
    """Return the stored rows at the distinct positions `order`, without a second copy of them."""
    array = member.array
    if len(order) == len(array) and (order[1:] > order[:-1]).all():
        return member.read_array()
    destinations = np.full(len(array), len(order))  # Duplicates go to one spare row.
    destinations[order] = np.arange(len(order))
    result = allocate_array((len(order) + 1, *array.shape[1:]), array.dtype)
    for start, rows in member.iter_row_chunks():
        scatter_rows(result, destinations[start : start + len(rows)], rows)
    return result[:-1]


def _restore_segments(
    empty: SegmentSet, segment_states: list[State], spaces: list[Space], ids: np.ndarray
) -> SegmentSet:
    bounds = pairwise(np.cumsum([0, *(state["item_count"] for state in segment_states)]))
    segments = (
        segment_from_state(state, space, ids[start:stop], empty)
        for state, space, (start, stop) in zip(segment_states, spaces, bounds, strict=True)
    )
    return replace(empty, segments=tuple(segments))
