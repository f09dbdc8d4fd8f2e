"""Active learning: chooses the pair, or the row, whose answer is expected to help the most."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

import numpy as np

from nearkin.teach.answers.constraints import ConstraintGraph
from nearkin.teach.clustering.guided.group_affinity import GroupAffinity
from nearkin.teach.clustering.guided.posterior import GuidedPosterior

type Pairs = Iterator[tuple[int, int]]

EXEMPLAR_COUNT = 3  # The members through which a row can be compared with a group.
MAX_CANDIDATES = 2000  # The most uncertain rows, whose variance reduction is computed.

# The power of a row's own uncertainty in its score: lower favours rows that inform many others.
UNCERTAINTY_POWER = 0.6

# Checks cost a careful person answers, and keep a careless one's mistake from spreading.
# A row is compared again with its likeliest group after so many rejections.
RETRY_REJECTIONS, RETRY_REJECTIONS_AFTER_CONFLICT = 4, 2
MAX_SUSPECT_SIMILARITY = 0.2  # A merge of two groups through less similar rows is checked.
MIN_SUSPECT_UNCERTAINTY, MAX_SUSPECT_UNCERTAINTY = 0.02, 0.2  # Bounds twice the mean uncertainty.

# With too many groups, two are compared at once if they have this share of the odds of all pairs,
# and otherwise on every third question.
LIKELY_MERGE_SHARE = 0.15
MAX_EXCESS_GROUPS = 8  # With a larger excess, every question compares two groups.
MAX_GROUP_REJECTIONS = 4  # After so many rejections, two groups are not compared again.

# The constants below apply if the tracker `has_many_groups`.
MAX_ROW_REJECTIONS = 3  # Then the row is abandoned: each further answer would tell little.
MIN_NEXT_PROBABILITY = 0.25  # Likewise if its likeliest remaining group is less likely than this.
MIN_BOUNDARY = 0.08  # Groups that share this much boundary are compared on every other question,
# until this many comparisons have failed for each group, and this many more for each merge found.
REJECTIONS_PER_GROUP, REJECTIONS_PER_MERGE = 0.4, 4
COHERENCE_POWER = 2.0  # Higher avoids outliers, whose answers say nothing about other rows.
# Divides a row's score by this power of its neighbours' mean, so that one ambiguous region does not
# take every question.
LOCAL_POWER = 0.5


class QueryStrategy:
    """Groups are identified by their column in the fit's posterior."""

    def __init__(self, fit: GuidedPosterior, affinity: GroupAffinity) -> None:
        self.fit, self.affinity = fit, affinity
        self.graph = fit.tracker.graph
        self.group_ids = list(fit.members)
        self.has_many_groups = fit.tracker.has_many_groups
        self.columns = {row: i for i, rows in enumerate(fit.members.values()) for row in rows}
        links, merges = fit.inputs.links, fit.tracker.merges
        self.unsure_rows = [row for a, b, verdict in links if verdict == "unsure" for row in (a, b)]
        self.uncertainty = 1 - fit.posterior.max(axis=1) + np.float32(1e-6)
        self.has_just_merged = bool(merges) and merges[-1] == links[-1][:2]

    def iter_pairs(self) -> Pairs:
        """Yield pairs, best first. The row under test comes first in each."""
        yield from self._continue_latest_row()
        # Among many groups a surprise is usual, so it is checked only after a conflict.
        if not (self.has_many_groups and self.fit.resolution.is_held.all()):
            yield from self._check_latest_merge()
            yield from self._check_suspect_members()
        yield from self._compare_groups(self._select_group_pairs(), limit=5)
        for row in self._rank_free_rows():
            if not self._is_exhausted(row):
                yield from self._compare_with_groups(row)
        yield from self._compare_groups(np.triu(self.affinity.rejections == 0, 1))

    def iter_rows(self) -> Iterator[int]:
        """Yield a typical row of each group that is not fixed, then the uncertain rows."""
        fit = self.fit
        for column in np.argsort(-fit.posterior.sum(axis=0), kind="stable"):
            if self.group_ids[column] not in fit.fixed_ids:
                yield from self._select_exemplars(column)
        yield from self._rank_free_rows()
        yield from self.columns

    def _get_probabilities(self, row: int) -> np.ndarray:
        return self.fit.posterior[self.fit.get_indices([row])[0]]

    def _select_exemplars(self, column: int | np.integer) -> list[int]:
        """Return a group's most typical members: through an atypical one, a mistake spreads."""
        fit = self.fit
        root = self.graph.root[fit.tracker.anchors[self.group_ids[column]]]
        rows = np.array(self.graph.members[root])
        indices = fit.get_indices(rows)
        is_usable = (indices >= 0) & (rows < fit.sample.active_count)
        rows, indices = rows[is_usable], indices[is_usable]
        features, probabilities = fit.features.kernel_features, fit.posterior[:, column]
        if not len(rows):  # Every member is retired, so the likeliest current row stands in.
            return [int(fit.rows[probabilities[: len(fit.sample.rows)].argmax()])]
        typicality = (features[indices] @ (probabilities @ features)) * probabilities[indices] ** 4
        order = np.lexsort((-typicality, np.isin(rows, self.unsure_rows)))
        return rows[order[:EXEMPLAR_COUNT]].tolist()

    def _compare_with_group(self, row: int, column: int | np.integer) -> Pairs:
        return ((row, exemplar) for exemplar in self._select_exemplars(column))

    def _count_rejections(self, row: int) -> dict[int, int]:
        root = self.graph.root.get(row)
        return {} if root is None else self.fit.tracker.count_rejections(root)

    def _is_exhausted(self, row: int) -> bool:
        rejection_count = len(self._count_rejections(row))
        if not (self.has_many_groups and rejection_count):
            return False
        is_diffuse = self._get_probabilities(row).max() < MIN_NEXT_PROBABILITY
        return bool(rejection_count >= MAX_ROW_REJECTIONS or is_diffuse)

    def _compare_with_groups(self, row: int) -> Pairs:
        """Pair a row with its likeliest groups, retrying the favourite after several rejections."""
        counts = self._count_rejections(row)
        rejections = np.array([counts.get(group_id, 0) for group_id in self.group_ids])
        has_conflict = not self.fit.resolution.is_held.all()
        retry_count = RETRY_REJECTIONS_AFTER_CONFLICT if has_conflict else RETRY_REJECTIONS
        if len(counts) >= retry_count and not self.has_many_groups:
            top_column = self.fit.predict_held_out(np.array([row]))[0].argmax()
            if rejections[top_column] == 1:
                yield from self._compare_with_group(row, top_column)
        for rank, column in enumerate(np.argsort(-self._get_probabilities(row), kind="stable")):
            if rejections[column] <= (rank == 0 and not self.has_many_groups):
                yield from self._compare_with_group(row, column)

    def _continue_latest_row(self) -> Pairs:
        for a, b, verdict in self.fit.inputs.links[-1:]:
            if verdict != "unsure" and b >= 0:
                for row in (a, b):
                    if row not in self.columns and not self._is_exhausted(row):
                        yield from self._compare_with_groups(row)

    def _check_latest_merge(self) -> Pairs:
        """Ask across a surprising merge by another pair, or through a neighbour of one side."""
        fit = self.fit
        if not (self.has_just_merged and fit.inputs.cluster_count):
            return
        a, b = fit.tracker.merges[-1]
        if b < 0 or np.dot(*fit.selector.get_features([a, b])) >= MAX_SUSPECT_SIMILARITY:
            return
        unmerged = ConstraintGraph()
        for edge, is_held in zip(fit.constraints.edges, fit.resolution.is_held, strict=True):
            if is_held and edge[2] and edge[:2] != (a, b):
                unmerged.add_constraint(*edge)
        left, right = (unmerged.members[unmerged.add_node(row)][:-3:-1] for row in (a, b))
        yield from ((x, y) for x in left for y in right)
        nearest = fit.graph.interpolate_rows(np.array([a])).neighbors[0, 0]
        neighbors = fit.sample.rows[fit.graph.neighbors[nearest]].tolist()
        yield from ((row, b) for row in neighbors if row not in self.graph.root)

    def _check_suspect_members(self) -> Pairs:
        """Ask again, by another pair, about a member that the other evidence puts elsewhere."""
        fit, constraints = self.fit, self.fit.constraints
        rows, columns = np.array(list(self.columns.items())).T
        indices = fit.get_indices(rows)
        uncertainty = np.where(indices >= 0, 1 - fit.posterior[indices, columns], 0)
        threshold = np.clip(
            2 * self.uncertainty.mean(), MIN_SUSPECT_UNCERTAINTY, MAX_SUSPECT_UNCERTAINTY
        )
        suspects = np.flatnonzero(uncertainty > threshold)
        is_support = constraints.is_must_link & fit.resolution.is_held
        support = Counter(
            [*constraints.a[is_support].tolist(), *constraints.b[is_support].tolist()]
        )
        support.update(row for pair in fit.linked_duplicates for row in pair)
        for index in suspects[np.argsort(-uncertainty[suspects], kind="stable")][:10]:
            row = int(rows[index])
            if support[row] == 1:
                yield from self._compare_with_group(row, columns[index])
            elif not support[row]:  # It is a member only because the other groups rejected it.
                is_other = np.arange(len(self.group_ids)) != columns[index]
                runner_up = (self._get_probabilities(row) * is_other).argmax()
                yield from self._compare_with_group(row, runner_up)

    def _select_group_pairs(self) -> np.ndarray:
        """Return a mask of the pairs of groups that are due to be compared."""
        fit, affinity = self.fit, self.affinity
        turn, requested, count = (
            len(fit.inputs.links),
            fit.inputs.cluster_count,
            len(self.group_ids),
        )
        is_pair = ~np.tri(count, dtype=bool)
        is_unasked = is_pair & (affinity.rejections == 0)
        is_open = is_pair & (affinity.rejections < MAX_GROUP_REJECTIONS) & (affinity.odds > 0)
        if self.has_many_groups:
            if requested and count > requested + requested // 4 + MAX_EXCESS_GROUPS:
                return is_open
            rejected_count = np.count_nonzero(is_open & ~is_unasked)
            is_within_budget = (
                rejected_count
                < REJECTIONS_PER_MERGE * len(fit.tracker.merges) + REJECTIONS_PER_GROUP * count
            )
            is_due = turn % 2 == 0 and (is_within_budget or requested is None)
            return is_unasked & (affinity.boundary > MIN_BOUNDARY) & is_due
        if requested is None:
            return is_unasked & (self.has_just_merged or turn % 2 == 0)
        if count > requested:
            is_likely = affinity.odds > LIKELY_MERGE_SHARE * affinity.odds[is_pair].sum()
            return is_open & (is_likely | (count > requested + MAX_EXCESS_GROUPS or turn % 3 == 0))
        # Once all the groups are known to differ, each row takes one question less.
        return is_unasked & (is_unasked.sum() <= 3)

    def _compare_groups(self, is_due: np.ndarray, limit: int | None = None) -> Pairs:
        order = np.argsort(-self.affinity.odds[is_due], kind="stable")
        for a, b in islice(np.argwhere(is_due)[order], limit):
            exemplars = self._select_exemplars(a)
            yield from ((y, x) for y in self._select_exemplars(b) for x in exemplars)

    def _rank_free_rows(self) -> list[int]:
        """Return the rows that are in no group yet, the most informative first.

        A row's probability p₂ of being in its second group is the chance that an answer corrects
        it. Among few groups, p₂ is weighted by how much the answer says about other rows. Among
        many, the answers are too few for that, and rows are corrected one by one.
        """
        fit, size = self.fit, len(self.fit.sample.rows)
        free = np.setdiff1d(np.arange(size), fit.get_indices(list(self.columns)))
        free = free[np.argsort(-self.uncertainty[free], kind="stable")]
        runner_up = np.partition(fit.posterior[:size], -min(2, len(self.group_ids)), axis=1)
        runner_up = runner_up[:, -min(2, len(self.group_ids))]
        if self.has_many_groups:
            graph, candidates = fit.graph, free
            local_mean = graph.transition @ (graph.transition @ runner_up) + 1e-6
            scores = (runner_up * graph.coherence**COHERENCE_POWER / local_mean**LOCAL_POWER)[free]
        else:
            candidates = free[:MAX_CANDIDATES]
            reduction = self._compute_variance_reduction(candidates)
            scores = runner_up[candidates] ** UNCERTAINTY_POWER * reduction
        free[: len(candidates)] = candidates[np.argsort(-scores, kind="stable")]
        rows = fit.rows[free]
        return rows[np.argsort(np.isin(rows, self.unsure_rows), kind="stable")].tolist()

    def _compute_variance_reduction(self, indices: np.ndarray) -> np.ndarray:
        """Return the uncertainty that each row's label would remove from all rows.

        With u = 1 − max P for each row, the graph model's covariance C, and g = Cf for a row's
        kernel features f, it is gᵀ(Fᵀ diag(u) F)g / (fᵀg + σ²).
        """
        features = self.fit.features.kernel_features
        weighted, f = features * np.sqrt(self.uncertainty)[:, None], features[indices]
        g = f @ self.fit.ensemble.compute_covariance()
        numerators = np.vecdot(g @ (weighted.T @ weighted), g)
        return numerators / (np.vecdot(f, g) + self.fit.settings.label_noise)
