"""Decides which must-link components are groups, and gives each a stable id.

A group is the component of its *anchor*: a seed row, or the group node if the group is fixed. The
tracker starts from the latest layout and replays the later constraints in order, so one more answer
never renumbers a group.
"""

from collections import Counter

import numpy as np

from nearkin.teach.answers.constraints import ConstraintGraph, get_group_node
from nearkin.teach.clustering.base import Fit, iter_unused_ids
from nearkin.teach.clustering.guided.seed_selection import SeedSelector
from nearkin.teach.dataset import MAX_GROUP_COUNT

# Up to this many groups, a row is compared with each, and starts a new group if all reject it.
MAX_EXHAUSTIVE_GROUPS = 12

# Among more groups, a core row starts one after this many rejections, its nearest group's included.
# An outlier does not: a group of its own would attract the unrelated rows around it.
MIN_CORE_REJECTIONS = 2

# That rule adds at most one group beyond the requested count for this many requested.
GROUPS_PER_EXCESS = 12

# A lasso must-links its rows to the first. With this many such links, rows that join no group are
# one. Chains of single answers are not: a few wrong links make those mix several groups.
MIN_LASSO_LINKS = 5


class ClusterTracker:
    """The groups after the constraints that hold in `fit`.

    Attributes
    ----------
    graph : ConstraintGraph
        The held constraints, and a must-link from each fixed group's seeds to its node.
    anchors : dict
        The anchor of each group id.
    group_ids : dict
        The id of each root that is a group.
    merges : list of (a, b)
        The must-links that merged two groups.
    """

    def __init__(self, fit: Fit, selector: SeedSelector) -> None:
        self.cluster_count = fit.inputs.cluster_count
        self.graph = ConstraintGraph()
        self.anchors: dict[int, int] = {}
        self.group_ids: dict[int, int] = {}
        self.merges: list[tuple[int, int]] = []
        self._link_counts: Counter[int] = Counter()
        self._fit, self._selector, self._final_graph = fit, selector, fit.resolution.graph

        held = np.flatnonzero(fit.resolution.is_held)
        edges = [fit.constraints.edges[index] for index in held.tolist()]
        edges += [(a, b, True) for a, b in fit.linked_duplicates]
        link_count = fit.inputs.seeding.link_count
        layout_position = np.searchsorted(fit.constraints.record_ids[held], link_count)
        for edge in edges[:layout_position]:
            self.graph.add_constraint(*edge)
        self._apply_layout()
        for edge in edges[layout_position:]:
            self._replay_constraint(*edge)

    @property
    def has_many_groups(self) -> bool:
        """Whether there are too many groups to compare a row with each.

        A few more may be tracked than exist, since some have not been compared yet.
        """
        if self.cluster_count is None:
            return len(self.group_ids) > MAX_EXHAUSTIVE_GROUPS + MAX_EXHAUSTIVE_GROUPS // 3
        return max(self.cluster_count, len(self.group_ids) // 2) > MAX_EXHAUSTIVE_GROUPS

    def count_rejections(self, root: int) -> dict[int, int]:
        """Return the number of cannot-links between a component and each group that has any."""
        links, group_ids = self.graph.cannot_links[root], self.group_ids
        if len(links) > len(group_ids):
            return {
                group_id: links[other] for other, group_id in group_ids.items() if other in links
            }
        return {group_ids[other]: count for other, count in links.items() if other in group_ids}

    def get_members(self) -> dict[int, list[int]]:
        """Return each group's rows, by increasing id.

        When all the requested groups are known to differ, a component that all but one reject is in
        the remaining one.
        """
        graph, group_ids = self.graph, self.group_ids
        members = {group_id: list(graph.members[root]) for root, group_id in group_ids.items()}
        if len(members) == self.cluster_count and all(
            graph.get_implied_link(a, b) is False for a in group_ids for b in group_ids if a < b
        ):
            for root in sorted(graph.members.keys() - group_ids.keys()):
                if len(graph.cannot_links[root]) >= len(members) - 1 and root >= 0:
                    remaining = members.keys() - self.count_rejections(root)
                    if len(remaining) == 1:
                        members[remaining.pop()] += graph.members[root]
        return dict(sorted(members.items()))

    def _apply_layout(self) -> None:
        fit, seeding = self._fit, self._fit.inputs.seeding
        group_rows = {}
        for group_id in sorted(fit.fixed_ids):
            node, seeds = get_group_node(group_id), fit.seed_rows.get(group_id, [])
            if rows := seeds + self._final_graph.members.get(node, []):
                self._add_group(node, group_id)
                group_rows[group_id] = rows
            for row in seeds:
                self.graph.add_constraint(row, node, True)
        for group_id, (row, *_) in sorted(fit.seed_rows.items()):
            if group_id not in fit.fixed_ids and self.graph.add_node(row) not in self.group_ids:
                self._add_group(row, group_id)
                group_rows[group_id] = self.graph.members[self.graph.root[row]]

        is_complete = self.cluster_count is None and seeding.has_all_groups and group_rows
        if not is_complete and len(group_rows) < len(self._selector.initial_rows):
            for row in self._selector.select_missing_rows(list(group_rows.values())):
                if self.graph.add_node(row) not in self.group_ids:
                    self._add_group(row)
        self._covered_rows = [row for root in self.group_ids for row in self.graph.members[root]]
        self._reserve_gains: np.ndarray | None = None
        self._add_reserve_groups()

    def _add_group(self, anchor: int, group_id: int | None = None) -> None:
        if group_id is None:
            group_id = next(iter_unused_ids(self.anchors, self._fit.fixed_ids))
        self.anchors[group_id] = anchor
        self.group_ids[self.graph.add_node(anchor)] = group_id

    def _replay_constraint(self, a: int, b: int, is_must_link: bool) -> None:
        graph, group_ids = self.graph, self.group_ids
        roots = {graph.add_node(a), graph.add_node(b)}
        graph.add_constraint(a, b, is_must_link)
        self._link_counts[b] += is_must_link
        is_lasso = is_must_link and self._link_counts[b] >= MIN_LASSO_LINKS
        if is_must_link and len(roots) == 2:
            # A fixed group keeps its id in a merge, and otherwise the smaller id survives.
            merged = sorted((root >= 0, group_ids.pop(root)) for root in roots if root in group_ids)
            root = graph.root[a]
            roots = {root}
            if merged:
                group_ids[root] = merged[0][1]
            if len(merged) == 2:
                del self.anchors[merged[1][1]]
                self.merges.append((a, b))
                roots = set(graph.cannot_links[root])
                self._add_reserve_groups()
        for root in sorted(roots):
            if root in group_ids or len(group_ids) >= MAX_GROUP_COUNT:
                continue
            if is_lasso and root == graph.root[b] and not self._joins_group_later(root):
                self._promote_component(root)
            elif self._is_new_group(root):
                self._add_group(root)
                self._covered_rows.append(root)

    def _is_new_group(self, root: int) -> bool:
        group_count, link_count = len(self.group_ids), len(self.graph.cannot_links[root])
        if link_count >= group_count and len(self.count_rejections(root)) == group_count:
            return True
        if not self.has_many_groups or link_count < MIN_CORE_REJECTIONS:
            return False
        requested = self.cluster_count or MAX_GROUP_COUNT
        if group_count >= requested + requested // GROUPS_PER_EXCESS:
            return False
        if not self._selector.is_core_row(root):
            return False
        rejections = self.count_rejections(root)
        if len(rejections) < MIN_CORE_REJECTIONS:
            return False
        first_rows = {
            group_id: rows[0]
            for other, group_id in self.group_ids.items()
            if (rows := self.graph.members[other])
        }
        features = self._selector.get_features([root, *first_rows.values()])
        return list(first_rows)[(features[1:] @ features[0]).argmax()] in rejections

    def _joins_group_later(self, root: int) -> bool:
        final_roots = self._final_graph.root
        final_root = final_roots.get(root, root)
        anchors = (
            self._fit.seed_rows.get(key, [anchor])[0] if anchor < 0 else anchor
            for key, anchor in self.anchors.items()
        )
        return final_root < 0 or any(final_roots.get(row, row) == final_root for row in anchors)

    def _add_reserve_groups(self) -> None:
        """Restore the requested count with the reserve rows farthest from all groups so far."""
        while len(self.group_ids) < (self.cluster_count or 0):
            gains = self._selector.compute_reserve_gains(self._covered_rows)
            self._covered_rows = []
            if self._reserve_gains is not None:
                gains = np.minimum(gains, self._reserve_gains)
            self._reserve_gains = gains
            best = gains.argmax()
            if gains[best] < 0:
                return
            gains[best] = -1
            row = int(self._selector.reserve_rows[best])
            if self.graph.add_node(row) not in self.group_ids:
                self._add_group(row)
                self._covered_rows.append(row)

    def _promote_component(self, root: int) -> None:
        """Make a group of a component. It replaces the nearest group if that has no answers."""
        final_graph = self._final_graph
        unanswered = [
            (anchor, group_id)
            for group_id, anchor in self.anchors.items()
            if anchor >= 0 and anchor not in final_graph.root
        ]
        group_id = None
        if unanswered:
            rows = final_graph.members[final_graph.root.get(root, root)]
            votes = self._selector.count_nearest_centers(rows)
            scores = [votes @ self._selector.count_nearest_centers([row]) for row, _ in unanswered]
            if max(scores):
                anchor, group_id = unanswered[int(np.argmax(scores))]
                del self.group_ids[anchor]
        self._add_group(root, group_id)
        self._covered_rows.append(root)
