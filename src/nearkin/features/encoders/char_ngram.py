"""Encode text for teaching: TF-IDF of character 2- to 4-grams, reduced by a truncated SVD."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from nearkin.features.encoders.base import factorize_texts
from nearkin.features.encoders.ngram_counts import (
    HASH_COUNT,
    compute_idf,
    count_ngrams,
    iter_text_batches,
    sample_texts,
)
from nearkin.runtime.progress import track_progress
from nearkin.storage.archive import State, require_valid
from nearkin.tables.table import Table
from nearkin.tables.text_normalization import fold_text

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# More components distinguish rarer spellings, and slow down every search and lesson.
MAX_COMPONENTS = 128
# Only the most frequent n-grams are kept: each takes 512 bytes in every stored recipe.
MAX_VOCABULARY_SIZE = 16_384
# The SVD is fitted on this many distinct texts, or characters; more barely changes it.
MAX_FIT_TEXTS, MAX_FIT_CHARACTERS = 20_000, 4_000_000

# A recipe is saved with every taught index, so it must not reveal a text. With one component per
# text, or with n-grams that only one text has, the texts could be read back from the weights.
MIN_TEXTS_PER_COMPONENT, MIN_COMPONENTS = 4, 4
MAX_MIN_DOCUMENT_FREQUENCY = 5

# N-grams outside the vocabulary are hashed into this many further features, so that distinct texts
# stay distinct. Their weight is small, since they say nothing about which texts belong together.
SKETCH_SIZE, SKETCH_WEIGHT = 16, 0.25


@dataclass(frozen=True, eq=False)
class ReducedNgramEncoder:
    """x = unit([Σ_g tf_g · weights_g, sketch]), with tf_g = 1 + log count_g.

    weights_g = idf_g · (SVD axes)_g for g in the vocabulary. The sketch is a count sketch of the
    other n-grams, each with the weight `rare_weight`; format version 1 has none.
    """

    #: int32, ascending: the hashes of the vocabulary.
    ngrams: np.ndarray
    #: float32, of shape (vocabulary size, component count).
    weights: np.ndarray
    rare_weight: float | None

    @classmethod
    def fit(cls, table: Table, name: str) -> Self:
        from sklearn.preprocessing import normalize
        from sklearn.utils.extmath import randomized_svd

        folded = list(map(fold_text, set(table.get_strings(name))))
        texts = sample_texts(folded, MAX_FIT_TEXTS, MAX_FIT_CHARACTERS)
        counts = count_ngrams(texts)
        frequencies = np.bincount(counts.indices)
        min_frequency = min(2 + len(texts) // 200, MAX_MIN_DOCUMENT_FREQUENCY)
        ngrams = np.flatnonzero(frequencies >= min_frequency)
        ngrams = np.sort(
            ngrams[np.argsort(-frequencies[ngrams], kind="stable")[:MAX_VOCABULARY_SIZE]]
        )
        weights = np.empty((0, 0))
        if len(ngrams):
            idf = compute_idf(frequencies[ngrams], len(texts)).astype(np.float32)
            tfidf = normalize(counts[:, ngrams].multiply(idf).tocsr())
            max_count = max(len(texts) // MIN_TEXTS_PER_COMPONENT, MIN_COMPONENTS)
            component_count = min(MAX_COMPONENTS, max_count, *tfidf.shape)
            _, singular_values, axes = randomized_svd(
                tfidf, component_count, n_iter=3, random_state=0
            )
            weights = axes[singular_values > 1e-5 * singular_values[0]].T * idf[:, None]
        rare_weight = SKETCH_WEIGHT * float(compute_idf(np.array(len(texts) / 10), len(texts)))
        return cls(ngrams.astype(np.int32), np.ascontiguousarray(weights, np.float32), rare_weight)

    @property
    def feature_count(self) -> int:
        return self.weights.shape[1] + (0 if self.rare_weight is None else SKETCH_SIZE)

    @property
    def contains_training_rows(self) -> bool:
        """Whether this was fitted by format version 1, whose weights can reveal single texts."""
        return self.rare_weight is None

    @cached_property
    def _vocabulary_indices(self) -> np.ndarray:
        """For each hash, 1 + its index in the vocabulary, or 0. Pages of zeros take no memory."""
        indices = np.zeros(HASH_COUNT, np.int32)
        indices[self.ngrams] = np.arange(1, len(self.ngrams) + 1)
        return indices

    @cached_property
    def _projection(self) -> np.ndarray:
        """A row for each signed bucket of the sketch, then one for each n-gram's weights."""
        component_count = self.weights.shape[1]
        projection = np.zeros((2 * SKETCH_SIZE + len(self.ngrams), self.feature_count), np.float32)
        projection[2 * SKETCH_SIZE :, :component_count] = self.weights
        if self.rare_weight is not None:
            buckets = self.rare_weight * np.eye(SKETCH_SIZE)
            projection[: 2 * SKETCH_SIZE, component_count:] = np.vstack([buckets, -buckets])
        return projection

    def encode_column(self, table: Table, name: str) -> np.ndarray:
        texts, inverse = factorize_texts(table, name)
        features = np.empty((len(texts), self.feature_count), np.float32)
        with track_progress(f"Encoding {name}", len(texts)) as advance:
            for batch in iter_text_batches(texts):
                sums = self._project_counts(count_ngrams(list(map(fold_text, texts[batch]))))
                norms = np.sqrt(np.square(sums).sum(axis=1, keepdims=True))
                features[batch] = sums / np.where(norms > 0, norms, 1)
                advance(len(sums))
        return features if len(texts) == len(inverse) else features[inverse]

    def _project_counts(self, counts: csr_array) -> np.ndarray:
        from scipy.sparse import csr_array

        indices = self._vocabulary_indices[counts.indices]
        rows = np.where(indices, 2 * SKETCH_SIZE - 1 + indices, counts.indices % (2 * SKETCH_SIZE))
        shape = counts.shape[0], len(self._projection)
        # A sparse product sums each row by itself, so its bits do not depend on the batch.
        return csr_array((counts.data, rows, counts.indptr), shape) @ self._projection

    def to_state(self) -> State:
        state = {"method": "spelling", "grams": self.ngrams, "weights": self.weights}
        return state if self.rare_weight is None else state | {"rare_weight": self.rare_weight}

    @classmethod
    def from_state(cls, state: State) -> Self:
        ngrams, weights = state["grams"], state["weights"]
        rare_weight = float(state["rare_weight"]) if "rare_weight" in state else None
        require_valid(ngrams.dtype == np.int32 and ngrams.ndim == 1, "n-grams")
        require_valid(((ngrams >= 0) & (ngrams < HASH_COUNT)).all(), "n-grams")
        require_valid(weights.dtype == np.float32 and weights.ndim == 2, "weights")
        require_valid(len(weights) == len(ngrams) and np.isfinite(weights).all(), "weights")
        require_valid(weights.size if rare_weight is None else 0 < rare_weight < 1e4, "weights")
        return cls(ngrams, weights, rare_weight)
