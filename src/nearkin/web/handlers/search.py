"""Searches under a lesson's taught distance. `view` is the revision that the page displays.

A reply has the id of every hit, and the page fetches the previews of one page at a time.
"""

import numpy as np

from nearkin.errors import InputError
from nearkin.web.protocol import Index, Query, Reply
from nearkin.web.snapshot import Snapshot

NEIGHBOR_COUNT = 10


class SearchNeighbors(Query, tag="search_neighbors"):
    """Ask for the nearest neighbours of `item` or `text`, or for all within `radius`."""

    view: int
    item: Index | None = None
    text: str = ""
    radius: float | None = None


class SearchDuplicates(Query, tag="search_duplicates"):
    """Ask for each row's pair with its nearest neighbour, by increasing distance.

    Listing every pair within a radius would be quadratic in the number of copies of a row.
    """

    view: int


class GetDistance(Query, tag="get_distance"):
    view: int
    a: Index
    b: Index


def search_neighbors(snapshot: Snapshot, message: SearchNeighbors) -> Reply:
    item, radius = message.item, message.radius
    if item is not None:
        if item >= snapshot.previews.row_count:
            raise InputError(f"item {item} is not among the rows of the file")
        index, query = snapshot.index, snapshot.vectors[[item]]
    elif snapshot.text_column is not None:
        index, query = snapshot.text_index, snapshot.embed_text(message.text)
    else:
        raise InputError("these items are not compared by any text; search by keyword")

    k = min(NEIGHBOR_COUNT + 1, len(index))
    result = index.nearest(query, k=k) if radius is None else index.within(query, radius)
    ids, distances = result.ids.ravel(), result.distances.ravel()
    others = np.flatnonzero(ids != item)[: NEIGHBOR_COUNT if radius is None else None]
    reply = {
        "ids": ids[others],
        "distances": distances[others],
        "radius": distances[others].max(initial=0.0) if radius is None else radius,
        "computedCount": result.stats.computed,
        "skippedCount": result.stats.skipped,
    }
    if radius is None:  # The end of the radius slider.
        reply["maxRadius"] = index.within(query, np.inf).distances.max()
    if item is None and len(snapshot.outcome.recipe.encoders) > 1:
        reply["comparedColumn"] = snapshot.text_column
    return reply


def search_duplicates(snapshot: Snapshot, _: SearchDuplicates) -> Reply:
    if snapshot.previews.row_count < 2:
        raise InputError("a search for duplicates needs at least 2 rows")
    distances, neighbors = snapshot.nearest_neighbors
    ids = np.argsort(distances, kind="stable")
    is_reversed_pair = (neighbors[neighbors[ids]] == ids) & (neighbors[ids] < ids)
    ids = ids[~is_reversed_pair]
    return {"ids": ids, "duplicateIds": neighbors[ids], "distances": distances[ids]}


def get_distance(snapshot: Snapshot, message: GetDistance) -> Reply:
    a, b = snapshot.previews.validate_ids([message.a, message.b])
    return {"distance": snapshot.compute_distance(a, b)}
