"""Validate the search arguments that `Index` and `ShardedIndex` share."""

from numbers import Integral
from typing import Any, Literal

import numpy as np

from nearkin.errors import InputError, InputTypeError, UnknownIdError
from nearkin.numerics.containers import unwrap_arrays
from nearkin.search.limits import check_result_size
from nearkin.validation import to_array, validate_count, validate_ids

#: None for the default filter; else a pivot table of an automatic size, this size or these ids.
type Pivots = Literal["auto"] | int | np.ndarray | None


def validate_radius(radius: Any, is_metric: bool) -> float:
    """Return `radius`, which must be one number, and not negative if `is_metric`."""
    radii = _to_radius_array(radius, is_metric)
    if radii.ndim:
        raise InputError(f"radius must be one number, not shape {radii.shape}")
    return float(radii)


def validate_radii(radius: Any, query_count: int, is_metric: bool) -> np.ndarray:
    """Return a float64 radius for each query, from one number or one for each."""
    radii = _to_radius_array(radius, is_metric)
    if radii.shape not in ((), (query_count,)):
        raise InputError(
            f"radius must be one number, or one for each of the {query_count} queries, "
            f"not shape {radii.shape}"
        )
    return np.full(query_count, radii, np.float64)


def _to_radius_array(radius: Any, is_metric: bool) -> np.ndarray:
    radii = to_array(unwrap_arrays(radius), "radius")
    if radii.dtype.kind not in "iuf":
        raise InputTypeError(f"radius must be a number, not {radius!r}")
    if not (is_valid := radii >= (0 if is_metric else -np.inf)).all():
        row = np.argmin(is_valid)
        location = f" for query row {row}" if radii.ndim else ""
        requirement = "zero or more" if is_metric else "a number"
        raise InputError(f"radius must be {requirement}, not {radii.flat[row]}{location}")
    return radii


def clip_neighbor_count(k: int, query_count: int, item_count: int, is_self_search: bool) -> int:
    """Return how many neighbours each query gets; refuse a result that would be too large."""
    k = max(min(k, item_count - is_self_search), 0)
    check_result_size(query_count * k, "ask for fewer neighbours, or for fewer queries at a time")
    return k


def resolve_subset_ids(among: Any, ids: np.ndarray | range, next_id: int) -> np.ndarray:
    """Return the ids that `among` lists, or selects as a mask over `ids` or all ids ever issued."""
    subset = to_array(unwrap_arrays(among), "among")
    if subset.dtype != np.bool_:
        return validate_item_ids(subset, "among", len(ids), next_id)
    if subset.shape not in ((len(ids),), (next_id,)):
        raise InputError(f"a mask needs one entry for each of {len(ids)} items, not {subset.shape}")
    if len(ids) == next_id:
        return np.flatnonzero(subset)
    ids = np.asarray(ids)
    return ids[subset if len(subset) == len(ids) else subset[ids]]


def validate_item_ids(values: Any, name: str, item_count: int, next_id: int) -> np.ndarray:
    """Return the ids in the argument `name`; refuse a 0/1 mask, which would read as two ids."""
    ids = validate_ids(unwrap_arrays(values), name)
    is_full_length = len(ids) in (item_count, next_id)
    if is_full_length and ((ids == 0) | (ids == 1)).all() and len(np.unique(ids)) < len(ids):
        raise InputError(
            f"{name} has a 0 or a 1 for each of the {len(ids)} items, so it could be a mask or "
            "repeated ids; pass the ids to select, each once, such as index.ids[mask != 0]"
        )
    return ids


def validate_pivots(pivots: Any) -> Pivots:
    """Return the `pivots` argument in its normal form."""
    if pivots is None or pivots is False:
        return None
    if isinstance(pivots, str):
        if pivots != "auto":
            raise InputError(f'pivots must be "auto", a count or a list of ids, not {pivots!r}')
        return "auto"
    if isinstance(pivots, Integral):
        return validate_count(pivots, "pivots")
    pivot_ids = validate_ids(unwrap_arrays(pivots), "pivots")
    if not len(pivot_ids):
        raise InputError("pivots must list at least one id")
    return pivot_ids


def find_id_positions(requested_ids: np.ndarray, ids: np.ndarray, noun: str) -> np.ndarray:
    """Return the positions of `requested_ids` in the ascending `ids`, which must have them all."""
    if len(unknown_ids := requested_ids[~np.isin(requested_ids, ids)]):
        raise UnknownIdError(
            f"{noun} {unknown_ids[0]} is out of range or was removed: there are {len(ids)} items"
        )
    return np.searchsorted(ids, requested_ids)
