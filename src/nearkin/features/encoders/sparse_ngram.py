"""Encode text for search and de-duplication: sparse TF-IDF of character n-grams, unreduced."""

import re
from dataclasses import dataclass, replace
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

# Document frequencies are estimated from this many distinct texts, or characters.
MAX_FIT_TEXTS, MAX_FIT_CHARACTERS = 50_000, 5_000_000
# Above 1, rare n-grams such as those of a model number outweigh the common words around them.
IDF_EXPONENT = 1.5
# Weight of an n-gram that spans two words: at 0 word order is ignored, and at 1 it counts fully.
CROSS_WORD_WEIGHT = 0.7

# Stored recipes depend on these rules. "KX-TS108" equals "KXTS108", but "1.5" is not "15".
_OUTSIDE_NUMBER = r"(?!(?<=\d[.,:/])\d)"
_JOINERS = re.compile(r"[-./'_`·]" + _OUTSIDE_NUMBER)
_SEPARATORS = re.compile(r'[,;:!?"()\[\]{}|*\\、。「」・«»¿¡]' + _OUTSIDE_NUMBER)
# Stands for a blank text, which is then as far from all others as an unrelated text is.
_BLANK = "\0"


@dataclass(frozen=True, eq=False)
class SparseNgramEncoder:
    """x_g = (1 + log count_g) · idf_g^1.5 for each hashed n-gram g, scaled to unit length.

    Only n-grams that several texts share are stored. Every other one, seen or not, has
    `rare_weight`, so nothing of a text's own n-grams is kept, and a query's new n-grams count.
    """

    #: int32, ascending: the hashes of the stored n-grams.
    ngrams: np.ndarray
    #: float16: idf^1.5 of each.
    weights: np.ndarray
    rare_weight: float

    feature_count = HASH_COUNT

    @classmethod
    def fit(cls, table: Table, name: str) -> Self:
        sample = sample_texts(table.get_strings(name), MAX_FIT_TEXTS, MAX_FIT_CHARACTERS)
        texts = list(set(map(_normalize_text, sample)))
        batches = (count_ngrams(texts[batch], True) for batch in iter_text_batches(texts))
        hashes = np.concatenate([counts.indices for counts in batches])
        ngrams, frequencies = np.unique(hashes, return_counts=True)
        is_shared = frequencies > 1
        weights = compute_idf(np.append(frequencies[is_shared], 1), len(texts)) ** IDF_EXPONENT
        weights = weights.astype(np.float16)
        return cls(ngrams[is_shared].astype(np.int32), weights[:-1], float(weights[-1]))

    @cached_property
    def _weight_table(self) -> np.ndarray:
        """The stored weight of each hash, or 0. Pages of zeros take no memory."""
        table = np.zeros(HASH_COUNT, np.float16)
        table[self.ngrams] = self.weights
        return table

    def encode_column(self, table: Table, name: str) -> csr_array:
        from scipy.sparse import vstack

        texts, inverse = factorize_texts(table, name)
        blocks = []
        with track_progress(f"Encoding {name}", len(texts)) as advance:
            for batch in iter_text_batches(texts):
                blocks.append(self._encode_texts(texts[batch]))
                advance(blocks[-1].shape[0])
        features = blocks[0] if len(blocks) == 1 else vstack(blocks, format="csr")
        return features if len(texts) == len(inverse) else features[inverse]

    def _encode_texts(self, texts: list[str]) -> csr_array:
        features = count_ngrams(list(map(_normalize_text, texts)), for_search=True)
        weights = self._weight_table[features.indices].astype(np.float64)
        weights[weights == 0] = self.rare_weight
        weights *= np.where(features.indices & 1, CROSS_WORD_WEIGHT, 1.0) * features.data
        lengths = np.diff(features.indptr)
        # `bincount` adds sequentially, so a row's norm has the same bits in any batch.
        norms = np.sqrt(np.bincount(np.arange(len(texts)).repeat(lengths), weights**2))
        features.data = (weights / norms.repeat(lengths)).astype(np.float32)
        return features

    @property
    def vocabulary_features(self) -> np.ndarray:
        return self.ngrams

    def retain_features(self, is_used: np.ndarray) -> Self:
        """Return this encoder without the n-grams for which `is_used` is false."""
        is_kept = is_used[self.ngrams]
        return replace(self, ngrams=self.ngrams[is_kept], weights=self.weights[is_kept])

    def to_state(self) -> State:
        return {
            "method": "ngrams",
            "ngrams": self.ngrams,
            "weights": self.weights,
            "rare_weight": self.rare_weight,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        ngrams, weights, rare_weight = (
            state["ngrams"],
            state["weights"],
            float(state["rare_weight"]),
        )
        require_valid(ngrams.dtype == np.int32 and ngrams.ndim == 1, "n-grams")
        require_valid(((ngrams >= 0) & (ngrams < HASH_COUNT)).all(), "n-grams")
        require_valid(weights.dtype == np.float16 and weights.shape == ngrams.shape, "weights")
        all_weights = np.append(weights.astype(np.float64), rare_weight)
        require_valid(((all_weights >= 1) & (all_weights < 1e4)).all(), "weights")
        return cls(ngrams, weights, rare_weight)


def _normalize_text(text: str) -> str:
    text = _SEPARATORS.sub(" ", _JOINERS.sub("", fold_text(text)))
    return " ".join(text.split()) or _BLANK
