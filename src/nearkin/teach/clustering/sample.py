"""The rows as a learner sees them: deduplicated, sampled, and reduced by PCA."""

from collections.abc import Iterable

import numpy as np

from nearkin.features.embedding import Embedding
from nearkin.numerics.hashing import hash_rows
from nearkin.numerics.pca import compute_principal_axes
from nearkin.teach.caching import single_threaded_property

# Distinct rows to learn from, besides the answered ones. An answer's time is proportional to it.
MAX_SAMPLE_SIZE = 6000

# Up to this many features are not rotated, which lets a learner discount single columns.
MAX_UNREDUCED_FEATURES = 64

# Principal axes kept of more features: more keep finer detail in the distance, but slow it.
PRINCIPAL_AXIS_COUNT = 128

# A distance stores one principal axis for at least this many rows. With about as many axes as
# rows, the axes would span the rows and reveal them.
MIN_ROWS_PER_STORED_AXIS = 4


class TrainingSample:
    """Orders the distinct rows by a hash of their content, so sorting a file changes no result.

    Attributes
    ----------
    features : ndarray of shape (row_count, feature_count)
    active_count : int
        The rows from this index on are retired, and are not sampled.
    distinct_rows : ndarray of shape (distinct_count,)
        The first of each set of equal rows, in hash order, retired ones last.
    copy_counts : ndarray of shape (distinct_count,)
    distinct_index : ndarray of shape (row_count,)
        Each row's index in `distinct_rows`.
    first_equal_row : ndarray of shape (row_count,)
    drawn_rows : ndarray
        The prefix of `distinct_rows` from which the map's axes are computed.
    rows : ndarray of shape (sample_size,)
        The sample: those of `drawn_rows` that are not retired.
    """

    def __init__(self, features: np.ndarray, seed: int, retired_count: int = 0) -> None:
        self.features = features
        self.seed = seed
        self.active_count = len(features) - retired_count
        self._sorted_hashes, self._rows_by_hash, hash_index, copy_counts = np.unique(
            hash_rows(features, seed, by_value=True),
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        is_retired = self._rows_by_hash >= self.active_count
        order = np.argsort(is_retired, kind="stable")
        self.distinct_rows, self.copy_counts = self._rows_by_hash[order], copy_counts[order]
        self.distinct_index = np.argsort(order, kind="stable")[hash_index]
        self.first_equal_row = self.distinct_rows[self.distinct_index]
        self.drawn_rows = self.distinct_rows[:MAX_SAMPLE_SIZE]
        self.rows = self.drawn_rows[: np.count_nonzero(~is_retired)]

    @property
    def is_high_dimensional(self) -> bool:
        return self.features.shape[1] > MAX_UNREDUCED_FEATURES

    def find_duplicates(self, rows: Iterable[int] | np.ndarray) -> list[tuple[int, int]]:
        """Pair each of `rows` that repeats an earlier row with that row."""
        rows = np.unique(np.fromiter(rows, np.int64))
        rows = rows[self.first_equal_row[rows] != rows]
        return list(zip(rows.tolist(), self.first_equal_row[rows].tolist(), strict=True))

    def find_equal_rows(self, features: np.ndarray) -> np.ndarray:
        """Return the first stored row that equals each row of `features`, or −1."""
        hashes = hash_rows(features, self.seed, by_value=True)
        indices = np.searchsorted(self._sorted_hashes, hashes).clip(max=len(self.distinct_rows) - 1)
        return np.where(self._sorted_hashes[indices] == hashes, self._rows_by_hash[indices], -1)

    @single_threaded_property
    def reduction(self) -> Embedding:
        """The map to at most PRINCIPAL_AXIS_COUNT centred coordinates of total variance 1."""
        return self._fit_reduction(is_storable=False)

    @single_threaded_property
    def storable_reduction(self) -> Embedding:
        """Like `reduction`, but its axes reveal no row, however few rows there are."""
        min_size = MIN_ROWS_PER_STORED_AXIS * PRINCIPAL_AXIS_COUNT
        if self.is_high_dimensional and len(self.rows) < min_size:
            return self._fit_reduction(is_storable=True)
        return self.reduction

    def reduce_features(self, features: np.ndarray, is_storable: bool = False) -> np.ndarray:
        reduction = self.storable_reduction if is_storable else self.reduction
        # A far outlier that the sample missed must not overflow when it is squared.
        return reduction(features).clip(-1e6, 1e6).astype(np.float32)

    def _fit_reduction(self, is_storable: bool) -> Embedding:
        mean, rows, scale = center_rows(self.features[self.rows])
        if self.is_high_dimensional:
            fit_axes = fit_storable_axes if is_storable else fit_principal_axes
            axes = fit_axes(rows, PRINCIPAL_AXIS_COUNT, self.seed)
        else:
            axes = np.eye(rows.shape[1])
        total_deviation = np.sqrt((rows @ axes).var(axis=0).sum()) or 1.0
        return Embedding.from_matrix(axes / (scale * total_deviation), mean)


def center_rows(features: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the mean, the centred rows divided by their largest magnitude, and that magnitude."""
    rows = features.astype(np.float64)
    origin = rows[0].copy()
    rows -= origin  # First, so that a constant column becomes exactly zero.
    mean = (rows / len(rows)).sum(axis=0)
    rows -= mean
    scale = float(np.abs(rows).max()) or 1.0
    return origin + mean, rows / scale, scale


def fit_principal_axes(rows: np.ndarray, axis_count: int, seed: int) -> np.ndarray:
    """Return at most `axis_count` leading axes of centred `rows`, as columns."""
    oversampled_count = min(axis_count + 16, *rows.shape)
    axes = compute_principal_axes(rows.astype(np.float32), oversampled_count, 3, seed)
    return np.ascontiguousarray(axes[:, :axis_count])


def fit_storable_axes(rows: np.ndarray, axis_count: int, seed: int) -> np.ndarray:
    """Return few enough principal axes to reveal no row, then a random projection of the rest.

    The random axes are orthogonal, and scaled to preserve the residual's expected squared norm.
    """
    row_count, feature_count = rows.shape
    principal_count = min(row_count // MIN_ROWS_PER_STORED_AXIS, axis_count)
    principal = fit_principal_axes(rows, principal_count, seed)
    principal_count = principal.shape[1]
    random_count = min(axis_count, feature_count) - principal_count
    if not random_count:
        return principal
    noise = np.random.default_rng([seed, 1]).standard_normal((feature_count, random_count))
    complement = np.linalg.qr(np.hstack([principal, noise])).Q[:, principal_count:]
    gain = np.sqrt((feature_count - principal_count) / random_count)
    return np.hstack([principal, gain * complement])
