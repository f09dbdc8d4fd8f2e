"""Connected components of edges that arrive in any order, without storing the edges."""

import numpy as np

from nearkin.runtime.jit import fast_kernel


class UnionFind:
    """Disjoint sets of the integers 0 … size − 1. The root of a set is its lowest member."""

    def __init__(self, size: int) -> None:
        self.parents = np.arange(size)

    def union_pairs(self, left: np.ndarray, right: np.ndarray) -> None:
        """Merge the sets of `left[i]` and `right[i]`, for each i."""
        _union_pairs(self.parents, left, right)

    def find_roots(self, members: np.ndarray) -> np.ndarray:
        """Return the root of each member's set."""
        parents, roots = self.parents, self.parents[members]
        while not np.array_equal(roots, ancestors := parents[roots]):
            parents[roots] = ancestors = parents[ancestors]
            roots = ancestors
        return roots

    def compute_labels(self) -> np.ndarray:
        """Return each member's set, numbered from 0 in the order of the sets' lowest members."""
        members = np.arange(len(self.parents))
        roots = self.find_roots(members)
        return (np.cumsum(roots == members) - 1)[roots]


@fast_kernel
def _union_pairs(parents: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for pair in range(len(left)):
        a, b = left[pair], right[pair]
        while parents[a] != parents[b]:  # Rem's algorithm with splicing.
            if parents[a] < parents[b]:
                a, b = b, a
            parents[a], a = parents[b], parents[a]
