"""`PairwiseMetricLearner`: the linear part of a taught distance, as a transformer."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.metrics import roc_auc_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from nearkin.errors import InputError
from nearkin.estimators.pair_targets import decode_pairs, encode_target_labels
from nearkin.estimators.validation import validate_matrix
from nearkin.index import Index
from nearkin.teach.clustering.linear_metric import learn_components
from nearkin.teach.dataset import validate_features
from nearkin.teach.labels import NO_LABEL


class PairwiseMetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learn a linear map under which *same* rows are near and *different* rows are far.

    Parameters
    ----------
    method : "guided" or "lego"
        As for `Lesson`.
    n_clusters : int, optional
        How many groups the rows fall into, if that is known.
    random_state : int, RandomState or None
        Seeds the sampling of a large `X`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The learned distance is the Euclidean one between rows of `X @ components_.T`.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    __module__ = "nearkin.estimators"  # So that a pickle names no internal module.

    def __init__(
        self, method: str = "guided", *, n_clusters: int | None = None, random_state: Any = 0
    ) -> None:
        self.method = method
        self.n_clusters = n_clusters
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, pairs: Any = None) -> Self:
        """Learn the map from partial labels, from pairs, or from both.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), or the result of `mark_pairs`
            Labels, with −1, None, NaN or another value that `Lesson` skips for an unknown one.
        pairs : the result of `mark_pairs`, optional
            Pairs to use beside the labels in `y`.
        """
        rows = self._validate_rows(X, reset=True)
        if y is None and pairs is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None; "
                "give partial labels, or mark_pairs(X, same=…, different=…)"
            )
        if pairs is None and issparse(y):
            y, pairs = None, y
        labels = None if y is None else encode_target_labels(y, len(rows))
        links = []
        if pairs is not None:
            row_pairs, is_must_link = decode_pairs(pairs, len(rows))
            verdicts = np.where(is_must_link, "same", "different").tolist()
            links = [
                (a, b, verdict)
                for (a, b), verdict in zip(row_pairs.tolist(), verdicts, strict=True)
            ]
        if not links and (labels is None or (labels == NO_LABEL).all()):
            raise InputError("there is nothing to learn from: no label or pair is in these rows")
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.components_ = learn_components(
            rows,
            links=links,
            label_codes=labels,
            cluster_count=self.n_clusters,
            method=self.method,
            seed=seed,
        )
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return `X @ components_.T`."""
        check_is_fitted(self)
        return self._validate_rows(X, reset=False) @ self.components_.T

    def score(self, X: Any, y: Any) -> float:
        """Rate the distance from 0 to 1, on answers that it has not seen.

        For labels, it is the share of labelled rows whose nearest labelled other has their label.
        For pairs, it is the chance that a *different* pair is further apart than a *same* pair.
        """
        check_is_fitted(self)
        points = self._validate_rows(X, reset=False) @ self.components_.T
        if issparse(y):
            pairs, is_must_link = decode_pairs(y, len(points))
            if is_must_link.all() or not is_must_link.any():
                raise InputError("a score needs a same and a different pair within these rows")
            distances = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
            return float(roc_auc_score(~is_must_link, distances))
        labels = encode_target_labels(y, len(points))
        points, labels = points[labels != NO_LABEL], labels[labels != NO_LABEL]
        if len(labels) < 2:
            raise InputError(f"a score needs at least 2 labelled rows, not {len(labels)}")
        return float(np.mean(labels[Index(points).nearest(k=1).ids[:, 0]] == labels))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _validate_rows(self, X: Any, reset: bool) -> np.ndarray:
        min_count = 2 if reset else 1
        return validate_features(
            validate_matrix(self, X, reset=reset, ensure_min_samples=min_count)
        )
