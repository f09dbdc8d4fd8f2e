"""How likely two tracked groups are to be one, and which to show as one if there are too many."""

import numpy as np

from nearkin.teach.clustering.guided.ensemble import combine_scores
from nearkin.teach.clustering.guided.posterior import GuidedPosterior

OVERLAP_TEMPERATURE = 1 / 0.7  # Softens the log odds from which groups' overlap is measured.

# Separated groups of this many answered rows each may be shown beyond the requested count.
MIN_CONFIRMED_SIZE = 3


class GroupAffinity:
    """Square arrays over the columns of a fit.

    Attributes
    ----------
    rejections : ndarray
        The number of cannot-links between two groups; at least 1 if both are fixed.
    boundary : ndarray
        The weight of the graph's edges between two groups, relative to that within them.
    odds : ndarray
        The odds, up to a factor, that two groups are one.
    """

    def __init__(self, fit: GuidedPosterior) -> None:
        self._fit = fit
        tracker, columns = fit.tracker, {key: column for column, key in enumerate(fit.members)}
        self.rejections = np.zeros((len(columns), len(columns)), np.int64)
        for root, group_id in tracker.group_ids.items():
            for other_id, count in tracker.count_rejections(root).items():
                self.rejections[columns[group_id], columns[other_id]] = count
        self._is_fixed = np.array([group_id in fit.fixed_ids for group_id in columns])
        both_fixed = np.outer(self._is_fixed, self._is_fixed)
        self.rejections = np.maximum(self.rejections, both_fixed)

        if tracker.has_many_groups:
            posterior = np.ascontiguousarray(fit.posterior[: len(fit.sample.rows)])
            edge_weights = posterior.T @ (fit.graph.transition @ posterior)
            self.boundary = _normalize_products(edge_weights + edge_weights.T)
            likelihood = (self.boundary + 1e-3) ** 3
        else:
            # The overlap ignores the graph, in which one group can be two connected components.
            softened = combine_scores(fit.scores[1:], fit.weights[1:] / OVERLAP_TEMPERATURE)
            overlap = _normalize_products(softened.T @ softened)
            self.boundary = _normalize_products(fit.posterior.T @ fit.posterior)
            likelihood = (overlap + 1e-6) ** 2 * (0.03 + self.boundary)
        self.odds = likelihood * (2 * fit.error_rate) ** self.rejections * ~both_fixed

    def combine_excess_groups(self) -> tuple[list[int], np.ndarray]:
        """Return the visible group ids, and the index among them of each tracked group.

        While there are too many groups, the two for which that risks the least are shown as one.
        Their answered rows may be cannot-linked; graph colouring then moves those rows alone.
        """
        fit = self._fit
        group_ids, count = list(fit.members), len(fit.members)
        targets, is_fixed = np.arange(count), self._is_fixed
        odds, sizes = self.odds.copy(), fit.posterior.sum(axis=0)
        member_counts = [len(rows) for rows in fit.members.values()]
        separation = (self.rejections > 0) * np.minimum.outer(member_counts, member_counts)
        is_candidate = ~np.tri(count, dtype=bool) & ~np.outer(is_fixed, is_fixed)
        for _ in range(count - (fit.inputs.cluster_count or count)):
            if not is_candidate.any():
                break
            scores = np.log(odds + 1e-30) - np.log(np.outer(sizes, sizes) + 1) - 0.2 * separation
            a, b = np.unravel_index(np.where(is_candidate, scores, -np.inf).argmax(), scores.shape)
            if separation[a, b] >= MIN_CONFIRMED_SIZE and separation[is_candidate].all():
                break
            # A fixed group, or else the larger one, gives its id to both.
            if (is_fixed[b], sizes[b]) > (is_fixed[a], sizes[a]):
                a, b = b, a
            targets[targets == b] = a
            sizes[a] += sizes[b]
            odds[a] = odds[:, a] = np.sqrt(odds[a] * odds[b])
            separation[a] = separation[:, a] = np.maximum(separation[a], separation[b])
            is_candidate[b] = is_candidate[:, b] = False
        visible, indices = np.unique(targets, return_inverse=True)
        return [group_ids[column] for column in visible], indices


def _normalize_products(products: np.ndarray) -> np.ndarray:
    """Turn a matrix of inner products into cosines."""
    norms = np.sqrt(products.diagonal().astype(np.float64)) + 1e-30
    return products / np.outer(norms, norms)
