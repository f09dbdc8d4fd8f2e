"""What one revision of a lesson has learned: the map, the groups, their members and the columns."""

from typing import Literal

import numpy as np

from nearkin.teach.clustering.column_shares import compute_column_shares
from nearkin.web.previews import format_dimension_name
from nearkin.web.protocol import Query, Reply
from nearkin.web.snapshot import Snapshot


class GetView(Query, tag="get_view"):
    """Ask for the current view, and how it differs from that of `previous_view`."""

    previous_view: int | None = None


class GetMembers(Query, tag="get_members"):
    """Ask for the ids of all members of `group`, most typical or least confident first."""

    view: int
    group: int
    order: Literal["typical", "uncertain"] = "typical"


class GetColumnShares(Query, tag="get_column_shares"):
    view: int


class GetNeighborMap(Query, tag="get_neighbor_map"):
    view: int
    known_version: int = 0
    may_start: bool = True


def create_view(snapshot: Snapshot, previous: Snapshot | None) -> Reply:
    outcome, previews = snapshot.outcome, snapshot.previews
    record, rows = np.asarray(outcome.record), slice(previews.row_count)
    typical_count = 6 if previews.has_images else 3 if len(outcome.groups) <= 6 else 2
    typical_ids = [group.typical[:typical_count] for group in outcome.groups]
    typical_items = iter(previews.get_items(row for ids in typical_ids for row in ids))
    return {
        "revision": outcome.revision,
        "isRefitted": previous is None or previous.outcome.input_key != outcome.input_key,
        "coordinates": outcome.projection.coordinates[rows].T,
        "varianceShares": outcome.projection.shares.tolist(),
        "labels": outcome.labels[rows],
        "confidence": outcome.confidence[rows],
        "groups": [
            {
                "id": group.id,
                "description": group.description,
                "size": group.size,
                "typicalItems": [next(typical_items) for _ in ids],
            }
            for group, ids in zip(outcome.groups, typical_ids, strict=True)
        ],
        "columnImportance": [(_format_column(key), x) for key, x in outcome.importance.items()],
        "answerProbabilities": record[np.isfinite(record)],
        "isConverged": outcome.settled,
        "notes": list(outcome.notes),
        "lastPair": previous and _describe_last_pair(snapshot, previous),
    }


def get_members(snapshot: Snapshot, message: GetMembers) -> Reply:
    outcome = snapshot.outcome
    if message.order == "typical":
        ids = outcome.get_members(message.group)
    else:
        ids = np.flatnonzero(outcome.labels[: snapshot.previews.row_count] == message.group)
        ids = ids[np.argsort(outcome.confidence[ids], kind="stable")]
    return {"ids": ids}


def get_column_shares(snapshot: Snapshot, _: GetColumnShares) -> Reply:
    outcome = snapshot.outcome
    recipe, features = outcome.recipe, outcome.features[: snapshot.previews.row_count]
    spans = recipe.spans
    if [recipe.roles[name] for name in spans] == ["vector"]:
        spans = {_format_column(i): slice(i, i + 1) for i in range(features.shape[1])}
    return {"shares": list(compute_column_shares(features, outcome.embedding, spans).items())}


def _format_column(key: str | int) -> str:
    return key if isinstance(key, str) else format_dimension_name(key)


def _describe_last_pair(snapshot: Snapshot, previous: Snapshot) -> Reply | None:
    """Return the newest answer with its distance in both snapshots, if it is a new single pair."""
    answers = snapshot.outcome.answers
    if not answers or answers[-1].step <= previous.outcome.revision:
        return None
    last = answers[-1]
    if len(answers) > 1 and answers[-2].step == last.step:
        return None
    before, after = (each.compute_distance(last.a, last.b) for each in (previous, snapshot))
    return {"a": last.a, "b": last.b, "verdict": last.verdict, "before": before, "after": after}
