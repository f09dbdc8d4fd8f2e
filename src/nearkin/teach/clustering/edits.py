"""Builds the event for each edit of the groups, from the outcome that the edit applies to."""

import numpy as np
from msgspec.structs import replace

from nearkin.errors import InputError
from nearkin.numerics.pairwise import compute_squared_distances
from nearkin.runtime.threads import limit_blas_threads
from nearkin.teach.clustering.base import iter_unused_ids
from nearkin.teach.clustering.events import (
    AssignEvent,
    ColumnEvent,
    GroupLayout,
    MergeEvent,
    RenameEvent,
    ResizeEvent,
    SplitEvent,
    UpgradeEvent,
)
from nearkin.teach.clustering.kmeans import fit_kmeans
from nearkin.teach.clustering.layouts import create_fresh_layout, create_layout, match_group_ids
from nearkin.teach.clustering.result import Outcome
from nearkin.teach.dataset import validate_cluster_count

MAX_CLAIM_ROWS = 200  # Rows by which a new name chooses its group.
MAX_SPLIT_ROWS = 2000  # Members on which a split runs 2-means.
SEEDS_PER_HALF = 5  # More hold the boundary of a split more firmly against later answers.


def translate_group_id(group: int | str, shown: Outcome | None, current: Outcome) -> int:
    """Return the id in `current` of a group as the older outcome `shown` has it."""
    if shown is None or shown.input_key == current.input_key:
        return current.find_group(group)
    group_id = shown.find_group(group)
    if shown.resolver is not current.resolver:  # The rows were replaced, and the ids kept.
        return current.find_group(group_id)
    ids, counts = np.unique(current.labels[shown.get_members(group_id)], return_counts=True)
    has_kept_id = 3 * counts[ids == group_id].sum() >= counts.sum()
    return group_id if has_kept_id else int(ids[counts.argmax()])


def create_upgrade_event(outcome: Outcome, has_layout: bool = True) -> UpgradeEvent:
    steps = outcome.snapshot.steps
    return UpgradeEvent(
        steps[-1].revision if steps else 0,
        layout=create_layout(outcome) if has_layout else None,
        names=list(outcome.group_names.items()),
    )


def create_rename_event(outcome: Outcome, group_id: int, name: str) -> RenameEvent | None:
    if outcome.group_names.get(group_id, "") == name:
        return None
    return RenameEvent(layout=create_layout(outcome, [group_id]), names=[(group_id, name)])


def create_resize_event(outcome: Outcome, cluster_count: int | None) -> ResizeEvent:
    """More groups are added beside the present ones. For fewer, unanswered ones are found again."""
    if cluster_count is not None and cluster_count < len(outcome.group_sizes):
        return ResizeEvent(
            layout=create_fresh_layout(outcome, cluster_count, outcome.state.learner)
        )
    # A new group may take most of an old one's rows, and then takes its id too.
    layout = replace(create_layout(outcome), cluster_count=cluster_count)
    trial = outcome.state.with_layout(layout)
    return ResizeEvent(layout=match_group_ids(layout, trial, outcome.labels, layout.fixed_ids))


def create_column_event(
    outcome: Outcome, column: str, is_used: bool, dropped_columns: tuple[str, ...]
) -> ColumnEvent:
    learner = outcome.resolver.get_feature_set(dropped_columns).fit_cache.learner
    layout = create_fresh_layout(outcome, outcome.clusters, learner)
    return ColumnEvent(column, is_used, layout=layout)


def create_assign_event(outcome: Outcome, rows: list[int], group: int | str) -> AssignEvent:
    """`group` is a valid id, or a name. A new name claims an unnamed group, or starts one."""
    row_set = set(rows)
    replaced_ids = [each.id for each in outcome.assignments if each.row in row_set]
    named_ids = [key for key, name in outcome.group_names.items() if name == group]
    if isinstance(group, str) and not named_ids:
        group_id, layout = _claim_group(outcome, rows)
        return AssignEvent(rows, group_id, replaced_ids, layout=layout, names=[(group_id, group)])
    group_id = named_ids[0] if isinstance(group, str) else group
    if group_id in outcome.settings.layout.fixed_ids:
        return AssignEvent(rows, group_id, replaced_ids)
    return AssignEvent(rows, group_id, replaced_ids, layout=create_layout(outcome, [group_id]))


def _claim_group(outcome: Outcome, rows: list[int]) -> tuple[int, GroupLayout]:
    """Return the id for a new name on `rows`, and the layout in which that group is fixed."""
    unnamed_ids = [key for key in outcome.group_sizes if key not in outcome.group_names]
    if not unnamed_ids:
        layout = create_layout(outcome)
        group_id = _get_unused_id(outcome, layout)
        count = validate_cluster_count(max(outcome.clusters or 0, len(outcome.group_sizes) + 1))
        fixed_ids = [*layout.fixed_ids, group_id]
        return group_id, replace(
            layout, cluster_count=outcome.clusters and count, fixed_ids=fixed_ids
        )

    # The rows' present labels decide; then the model, and then the distance to a typical member.
    fit, subset = outcome.state.fit, np.array(rows[:MAX_CLAIM_ROWS])
    votes = np.mean(outcome.labels[rows, None] == unnamed_ids, axis=0)
    group_ids, probabilities = outcome.predict_group_probabilities(subset)
    probability_by_id = dict(zip(group_ids.tolist(), probabilities.mean(axis=0), strict=True))
    model_scores = np.round([probability_by_id.get(key, 0.0) for key in unnamed_ids], 3)
    typical_rows = np.array([outcome.get_members(key)[0] for key in unnamed_ids])
    distances = compute_squared_distances(*map(fit.get_cluster_features, (subset, typical_rows)))
    best = np.lexsort((distances.mean(axis=0), -model_scores, -votes))[0]
    group_id = unnamed_ids[best]
    layout = create_layout(outcome, [group_id])
    if votes[best] or group_id in outcome.settings.layout.fixed_ids:
        return group_id, layout
    # The rows lie elsewhere, so the group moves to them unless answers hold it where it is.
    answered = fit.resolution.graph.root
    seed_rows = [(k, each) for k, each in layout.seed_rows if k != group_id or each[0] in answered]
    return group_id, replace(layout, seed_rows=seed_rows)


def create_merge_event(outcome: Outcome, group_ids: list[int]) -> MergeEvent:
    """The first named group, or else the first one, keeps its id and name."""
    target = next((key for key in group_ids if key in outcome.group_names), group_ids[0])
    sources = [key for key in group_ids if key != target]
    labels, layout = outcome.labels, create_layout(outcome, [target])
    merged_seeds = [row for key, rows in layout.seed_rows if key in group_ids for row in rows]
    seed_rows = {key: rows for key, rows in layout.seed_rows if key not in sources}
    if merged_seeds:
        seed_rows[target] = merged_seeds
    layout = GroupLayout(
        outcome.clusters and max(outcome.clusters - len(sources), 1),
        sorted(seed_rows.items()),
        [(key, rows) for key, rows in layout.backup_rows if key not in sources],
        [key for key in layout.fixed_ids if key not in sources],
    )
    return MergeEvent(
        source_groups=sources,
        target_group=target,
        moved_ids=[each.id for each in outcome.assignments if each.group in sources],
        overruled_ids=[
            answer.id
            for answer in outcome.answers
            if answer.verdict == "different"
            and labels[answer.a] in group_ids
            and labels[answer.b] in group_ids
        ],
        layout=layout,
        names=[(key, "") for key in sources if key in outcome.group_names],
    )


def create_split_event(outcome: Outcome, group_id: int) -> SplitEvent:
    """2-means divides the group. The larger half keeps its id and name."""
    fit, sample, labels = outcome.state.fit, outcome.state.sample, outcome.labels
    members = outcome.get_members(group_id)
    _, first_indices = np.unique(sample.distinct_index[members], return_index=True)
    rows = members[first_indices[:MAX_SPLIT_ROWS]]
    answered = np.array(sorted(row for row in fit.resolution.graph.root if row >= 0), np.int64)
    answered = answered[labels[answered] == group_id]
    with limit_blas_threads():
        features = fit.get_cluster_features(rows)
        centers = fit_kmeans(features, min(2, len(rows)), sample.seed, 5)
        halves = compute_squared_distances(features, centers).argmin(axis=1)
        if len(np.unique(halves)) < 2:
            raise InputError(f"group {group_id} cannot be split: its rows do not differ")
        smaller = int(np.bincount(halves).argmin())
        kept_seeds, moved_seeds = (
            _select_spread_rows(rows[halves == half], features[halves == half], sample.seed)
            for half in (1 - smaller, smaller)
        )
        distances = compute_squared_distances(fit.get_cluster_features(answered), centers)
    moved = set(answered[distances.argmin(axis=1) == smaller].tolist())
    kept = set(answered.tolist()) - moved
    # Seeding the rows of must-links keeps each part of a cut component in its half.
    must_links = [answer for answer in outcome.answers if answer.verdict == "same"]
    linked_rows = {row for answer in must_links for row in answer.rows}

    layout = create_layout(outcome, [group_id])
    new_id = _get_unused_id(outcome, layout)
    seed_rows = dict(layout.seed_rows) | {
        group_id: list(dict.fromkeys([*kept_seeds, *sorted(kept & linked_rows)])),
        new_id: list(dict.fromkeys([*moved_seeds, *sorted(moved & linked_rows)])),
    }
    validate_cluster_count(max(outcome.clusters or 0, len(outcome.group_sizes)) + 1)
    layout = GroupLayout(
        outcome.clusters and max(outcome.clusters, len(outcome.group_sizes)) + 1,
        sorted(seed_rows.items()),
        [(key, each) for key, each in layout.backup_rows if key != group_id],
        sorted([*layout.fixed_ids, new_id]),
    )
    return SplitEvent(
        source_groups=[group_id],
        target_group=new_id,
        moved_ids=[each.id for each in outcome.assignments if each.row in moved],
        overruled_ids=[x.id for x in must_links if moved & set(x.rows) and kept & set(x.rows)],
        layout=layout,
    )


def _select_spread_rows(rows: np.ndarray, features: np.ndarray, seed: int) -> list[int]:
    """Return the row nearest to the mean, and those nearest to the centres of a finer k-means."""
    centers = fit_kmeans(features, min(SEEDS_PER_HALF - 1, len(rows)), seed, 1)
    centers = np.vstack([features.mean(axis=0), centers])
    return rows[compute_squared_distances(centers, features).argmin(axis=1)].tolist()


def _get_unused_id(outcome: Outcome, layout: GroupLayout) -> int:
    return next(iter_unused_ids(dict(layout.seed_rows), layout.fixed_ids, outcome.group_sizes))
