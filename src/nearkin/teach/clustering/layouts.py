"""Derives the `GroupLayout` that an edit stores from the groups that the user sees."""

from collections.abc import Collection, Iterable

import numpy as np
from msgspec.structs import replace

from nearkin.teach.answers.constraints import get_group_node
from nearkin.teach.clustering.base import Learner
from nearkin.teach.clustering.events import GroupLayout
from nearkin.teach.clustering.fit_cache import FitState
from nearkin.teach.clustering.result import Outcome
from nearkin.teach.clustering.settings import FitInputs, Seeding

# Of the members in order of typicality. They are spread out, since a user may move the first few.
BACKUP_QUANTILES = (0.0, 0.1, 0.3)


def create_layout(
    outcome: Outcome, fixed_ids: Iterable[int] = (), is_kept: np.ndarray | None = None
) -> GroupLayout:
    """Return a layout that reproduces the groups of `outcome`.

    Parameters
    ----------
    outcome : Outcome
    fixed_ids : iterable of int
        Groups to fix, besides those that are fixed or named already.
    is_kept : ndarray of bool, optional
        The rows that the layout may refer to; by default all.
    """
    state, labels = outcome.state, outcome.labels
    fit, graph = state.fit, state.fit.resolution.graph
    is_kept = np.ones(len(labels), bool) if is_kept is None else is_kept
    fixed = {*fixed_ids, *fit.fixed_ids, *outcome.settings.layout.fixed_ids, *outcome.group_names}
    seed_rows = {}
    for group_id, rows in fit.get_current_seeds().items():
        if state.is_restored:  # The labels may be another learner's.
            rows = [row for row in rows if labels[row] == fit.get_visible_id(group_id)]
        seed_rows[group_id] = [row for row in rows if is_kept[row]]
    backup_rows = {}
    for group_id in outcome.group_sizes:
        needs_seed = not (seed_rows.get(group_id) or graph.members.get(get_group_node(group_id)))
        if not (needs_seed or group_id in fixed):
            continue
        members = outcome.get_members(group_id)
        if not len(members := members[is_kept[members]]):
            continue
        if needs_seed:
            # The largest must-link component is the group's best evidence.
            sizes = [len(graph.members.get(row, [row])) for row in members.tolist()]
            seed_rows[group_id] = [int(members[np.argmax(sizes)])]
        if group_id in fixed:
            ranks = np.unique(np.multiply(BACKUP_QUANTILES, len(members)).astype(int))
            backup_rows[group_id] = members[ranks].tolist()
    seeds = sorted((group_id, rows) for group_id, rows in seed_rows.items() if rows)
    return GroupLayout(outcome.clusters, seeds, list(backup_rows.items()), sorted(fixed))


def create_fresh_layout(
    outcome: Outcome, cluster_count: int | None, learner: Learner
) -> GroupLayout:
    """Return a layout in which `learner` finds again every group that has no answers or name.

    Each of those takes the id of the old group that it overlaps most.
    """
    layout, answered = create_layout(outcome), outcome.state.fit.resolution.graph.root
    kept = {
        group_id: rows
        for group_id, rows in layout.seed_rows
        if group_id in layout.fixed_ids or rows[0] in answered
    }
    reserved_ids = {*kept, *layout.fixed_ids}
    trial_count = cluster_count or len(outcome.group_sizes)
    layout = replace(layout, cluster_count=trial_count, seed_rows=list(kept.items()))
    trial = outcome.state.with_layout(layout, learner)
    layout = match_group_ids(layout, trial, outcome.labels, reserved_ids)
    return replace(layout, cluster_count=cluster_count)


def match_group_ids(
    layout: GroupLayout, trial: FitState, old_labels: np.ndarray, reserved_ids: Collection[int]
) -> GroupLayout:
    """Return `layout` with the seeds of `trial`, numbered so that the most rows keep their ids.

    Parameters
    ----------
    layout : GroupLayout
    trial : FitState
        The state that follows `layout`.
    old_labels : ndarray of shape (row_count,)
        The previous id of each row of `trial`, or −1 for a new row.
    reserved_ids : collection of int
        Groups that keep their ids regardless.
    """
    from scipy.optimize import linear_sum_assignment

    sample, seeds = trial.sample, trial.fit.get_current_seeds()
    if len(sample.rows) == len(sample.distinct_rows):
        new_labels = trial.grouping.labels
    else:
        new_labels, old_labels = trial.sample_labels, old_labels[sample.rows]
    new_ids = [group_id for group_id in seeds if group_id not in reserved_ids]
    ids = sorted({*new_ids, *np.unique(old_labels).tolist()} - {-1, *reserved_ids})
    is_new, is_old = new_labels[:, None] == np.array(new_ids), old_labels[:, None] == np.array(ids)
    overlaps = is_new.T.astype(np.float32) @ is_old.astype(np.float32)
    overlaps += 1e-3 * np.equal.outer(new_ids, ids)  # In a tie, a group keeps its id.
    columns = linear_sum_assignment(overlaps, maximize=True)[1]
    seed_rows = {group_id: rows for group_id, rows in layout.seed_rows if group_id in reserved_ids}
    seed_rows |= {ids[column]: seeds[key] for key, column in zip(new_ids, columns, strict=True)}
    return replace(layout, seed_rows=sorted(seed_rows.items()))


def create_updated_layout(
    outcome: Outcome, new_indices: np.ndarray, learner: Learner
) -> GroupLayout:
    """Return the layout for the new rows of `learner`, given each old row's new index or −1."""
    old_rows = np.flatnonzero(new_indices >= 0)
    layout = create_layout(outcome, is_kept=new_indices >= 0)
    seed_rows = (row for _, rows in layout.seed_rows + layout.backup_rows for row in rows)
    layout = layout.remap_rows({row: int(new_indices[row]) for row in seed_rows})
    links = tuple(
        (int(new_indices[a]), int(new_indices[b]) if b >= 0 else b, verdict)
        for a, b, verdict in outcome.state.inputs.links
    )
    trial = FitState(learner, FitInputs(links, Seeding(-1, len(links), layout)))
    old_labels = np.full(len(learner.sample.features), -1)
    old_labels[new_indices[old_rows]] = outcome.labels[old_rows]
    return match_group_ids(layout, trial, old_labels, layout.fixed_ids)
