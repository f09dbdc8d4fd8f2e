"""Immutable revisions of a lesson, with the search indexes of each."""

import threading

import numpy as np

from nearkin.features.distance import compute_distance
from nearkin.index import Index
from nearkin.teach import Lesson, Outcome
from nearkin.teach.caching import locked_cached_property
from nearkin.web.previews import RowPreviews

# A tab with Auto-update off, or one that lags, still searches under the distance that it displays.
MAX_CACHED_SNAPSHOTS = 3
# Rows copied at a time for the text index; more use more memory.
MASKING_BATCH_SIZE = 8192


class Snapshot:
    """One revision, which any thread may read while the lesson stores further answers.

    It reads the lesson's stored features, so no stored row is encoded again. Its arrays and indexes
    exclude the rows that have left the user's file.
    """

    def __init__(self, outcome: Outcome, previews: RowPreviews) -> None:
        self.outcome = outcome
        self.previews = previews

    @locked_cached_property
    def vectors(self) -> np.ndarray:
        """The rows in the space where the taught distance is Euclidean, shape (rows, width)."""
        return self.outcome.embedded[: self.previews.row_count]

    @locked_cached_property
    def index(self) -> Index:
        return Index(self.vectors)

    @locked_cached_property
    def nearest_neighbors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's distance to its nearest other row, and that row's id."""
        distances, ids = self.index.nearest(k=1)
        return distances[:, 0], ids[:, 0]

    @property
    def text_column(self) -> str | None:
        """The column that a typed query is compared with, if this revision uses any text."""
        recipe = self.outcome.recipe
        names = [name for name in recipe.encoders if recipe.roles[name] == "text"]
        return min(names, key=lambda name: name != self.previews.main_text_column, default=None)

    @locked_cached_property
    def text_index(self) -> Index:
        """An index of the rows by `text_column` alone, since a typed query has no other column."""
        spans = self.outcome.recipe.spans
        if len(spans) == 1:
            return self.index
        texts = self.outcome.features[: self.previews.row_count, spans[str(self.text_column)]]
        starts = range(0, len(texts), MASKING_BATCH_SIZE)
        batches = [self._embed_text_features(texts[i : i + MASKING_BATCH_SIZE]) for i in starts]
        return Index(np.concatenate(batches))

    def embed_text(self, text: str) -> np.ndarray:
        """Return the query of `text_index` for a typed text, shape (1, width)."""
        recipe, column = self.outcome.recipe, str(self.text_column)
        text_recipe = recipe.drop_columns(name for name in recipe.encoders if name != column)
        return self._embed_text_features(text_recipe.transform({column: [text]}))

    def compute_distance(self, a: int, b: int) -> float:
        """Return the taught distance between two rows, with the same bits as `index` reports."""
        return compute_distance(*self.outcome.embedding(self.outcome.features[[a, b]]))

    def _embed_text_features(self, text_features: np.ndarray) -> np.ndarray:
        """Embed rows that have these features in `text_column`, and the mean in all others."""
        embedding = self.outcome.embedding
        features = np.tile(embedding.centre, (len(text_features), 1))
        features[:, self.outcome.recipe.spans[str(self.text_column)]] = text_features
        return embedding(features)


class SnapshotCache:
    """The most recently used snapshots of `lesson`, by revision."""

    def __init__(self, lesson: Lesson, previews: RowPreviews) -> None:
        self._lesson = lesson
        self._previews = previews
        self._snapshots: dict[int, Snapshot] = {}
        self._lock = threading.Lock()

    def find_snapshot(self, revision: int | None) -> Snapshot | None:
        """Return the snapshot of `revision` if it is cached."""
        return None if revision is None else self._snapshots.get(revision)

    def get_snapshot(self, revision: int | None = None) -> Snapshot:
        """Return the snapshot of `revision` if it is cached, or else of the current revision."""
        with self._lock:
            snapshot = self.find_snapshot(revision)
            if snapshot is None:
                outcome = self._lesson.outcome
                snapshot = self.find_snapshot(outcome.revision) or Snapshot(outcome, self._previews)
            self._snapshots.pop(snapshot.outcome.revision, None)
            self._snapshots[snapshot.outcome.revision] = snapshot
            if len(self._snapshots) > MAX_CACHED_SNAPSHOTS:
                del self._snapshots[next(iter(self._snapshots))]
            return snapshot
