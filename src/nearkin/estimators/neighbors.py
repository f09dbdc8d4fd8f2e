"""`NeighborsTransformer`: an `Index` that gives scikit-learn its neighbour graph."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from nearkin.errors import InputError
from nearkin.estimators.sklearn_metrics import BOOLEAN_METRICS, square_distances, translate_metric
from nearkin.estimators.validation import translate_sklearn_errors, validate_matrix
from nearkin.index import Index, Nearest, Within
from nearkin.index.index import Metric, PivotsArgument
from nearkin.index.item_encoder import Rows
from nearkin.index.validation import validate_pivots, validate_radii, validate_radius
from nearkin.search.collectors import RadiusCollector
from nearkin.tables.table import is_tabular
from nearkin.validation import validate_count

type Mode = Literal["distance", "connectivity"]

DEFAULT_NEIGHBOR_COUNT = 5

# These also take a flat sequence of sets, which is not a matrix.
_SET_METRICS = ("jaccard", "tanimoto")

_ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute")


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Transform items into the sparse graph of their exact neighbours among the fitted items.

    It takes the parameters of `KNeighborsTransformer` and `RadiusNeighborsTransformer`.

    Parameters
    ----------
    n_neighbors : int, optional
        Neighbours in each row of the graph; 5 if there is no `radius` either. In distance mode a
        row holds one more, since a fitted item is its own nearest.
    radius : float, optional
        Keep the neighbours at most this far away. With `n_neighbors` too, both limits apply.
    mode : {"distance", "connectivity"}, default="distance"
        Whether the graph holds distances or ones.
    metric : str, callable or Distance, default="minkowski"
        A metric of `Index` or of scikit-learn. Strings, objects and a lesson's raw rows are taken
        as they are.
    p : float, default=2
        The exponent of ``"minkowski"``.
    metric_params : dict, optional
        Keyword arguments of the metric, as in scikit-learn.
    packed : bool, default=False
    pivots : "auto", int or sequence of int, optional
        As for `Index`.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
    leaf_size : int, default=30
        Accepted and ignored: the index chooses its own filter, and every choice is exact.
    n_jobs : int, optional
        Threads, counted as in joblib. The default is every core that the process may use.

    Attributes
    ----------
    index_ : Index
    n_samples_fit_ : int
    effective_metric_, effective_metric_params_
        The metric of `index_`, and its parameters.
    n_features_in_, feature_names_in_
        As in scikit-learn, where the items are a matrix.
    """

    # A pickle then names the public path, so that internal modules can move.
    __module__ = "nearkin.estimators"

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        radius: float | None = None,
        mode: Mode = "distance",
        metric: Metric = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        packed: bool = False,
        pivots: PivotsArgument = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.mode = mode
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.packed = packed
        self.pivots = pivots
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs

    def fit(self, X: Rows, y: object = None) -> Self:
        """Index the items of `X`; `y` is ignored."""
        _validate_mode(self.mode)
        self._resolve_neighbor_count(None)
        if self.algorithm not in _ALGORITHMS:
            raise InputError(f"algorithm must be one of {_ALGORITHMS}, not {self.algorithm!r}")
        with translate_sklearn_errors():
            threads = None if self.n_jobs is None else effective_n_jobs(self.n_jobs)
        options = translate_metric(self.metric, self.p, self.metric_params)
        options.setdefault("packed", self.packed)
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        items = self._validate_items(X, reset=True)
        self.index_ = Index(items, **options, pivots=self.pivots, threads=threads)
        self.n_samples_fit_ = self._n_features_out = len(self.index_)
        if self.radius is not None:
            validate_radius(self.radius, self._is_metric)
        if self.metric == "haversine" and not is_tabular(items):
            _warn_if_radians(items)
        return self

    def transform(self, X: Rows) -> csr_matrix | csr_array:
        """Return a CSR graph of the items of `X` by the fitted items, each row nearest first."""
        check_is_fitted(self)
        if self.n_neighbors is None and self.radius is not None:
            return _to_graph(self._find_within(X, None), self.mode)
        k = self._resolve_neighbor_count(None) + (self.mode == "distance")
        if self.radius is None:
            return _to_graph(self._find_nearest(X, k), self.mode)
        items, radius = self._validate_items(X), self._to_index_radius(self.radius)
        result = self.index_.nearest_within(items, k, radius)
        return _to_graph(self._convert_hits(result, self.radius), self.mode)

    def fit_transform(self, X: Rows, y: object = None) -> csr_matrix | csr_array:
        """Return `fit(X).transform(X)`. For a radius under a metric, this is one self-join."""
        X = list(X) if isinstance(X, Iterator) else X
        self.fit(X)
        if self.n_neighbors is None and self.radius is not None and self._is_metric:
            return _to_graph(self._join_fitted_items(self.radius, include_self=True), self.mode)
        return self.transform(X)

    def kneighbors(
        self, X: Rows | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """Return 2-D distances and indices; with no `X`, of each fitted item's nearest others."""
        distances, ids = self._find_nearest(X, n_neighbors)
        return (distances, ids) if return_distance else ids

    def radius_neighbors(
        self,
        X: Rows | None = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = True,
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """Return an array of distances and one of indices for each query, always nearest first."""
        result = self._find_within(X, radius)
        ids = _split_by_query(result, result.ids)
        return (_split_by_query(result, result.distances), ids) if return_distance else ids

    def kneighbors_graph(
        self, X: Rows | None = None, n_neighbors: int | None = None, mode: Mode = "connectivity"
    ) -> csr_matrix | csr_array:
        """Return the result of `kneighbors` as a CSR graph."""
        return _to_graph(self._find_nearest(X, n_neighbors), mode)

    def radius_neighbors_graph(
        self,
        X: Rows | None = None,
        radius: float | None = None,
        mode: Mode = "connectivity",
        sort_results: bool = True,
    ) -> csr_matrix | csr_array:
        """Return the result of `radius_neighbors` as a CSR graph."""
        return _to_graph(self._find_within(X, radius), mode)

    @property
    def effective_metric_(self) -> Metric:
        return self.index_.distance or self.index_.preprocessor.metric

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        return self.index_.metric_parameters

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.string = self.metric == "levenshtein"
        return tags

    @property
    def _is_metric(self) -> bool:
        if self.index_.metric == "function":
            return validate_pivots(self.pivots) is not None
        return self.index_.metric != "inner_product"

    def _validate_items(self, X: Any, reset: bool = False) -> Any:
        metric = self.metric
        if not isinstance(metric, str) or metric == "levenshtein":
            return X
        if metric in (*_SET_METRICS, "hamming") and len(getattr(X, "shape", ())) != 2:
            return X
        if metric == "haversine" and is_tabular(X):
            return X  # Its columns may come in either order.
        if isinstance(X, list | tuple) and len(X) and isinstance(X[0], str):
            return X  # The index refuses these, and names the metric for text.
        matrix = validate_matrix(self, X, accept_sparse="csr", reset=reset)
        is_packed = self.packed or "packed" in (self.metric_params or ())
        if metric in ("jaccard", *BOOLEAN_METRICS) and not is_packed and not issparse(matrix):
            # As in scikit-learn, any other value than 0 is true. NaN stays, to be refused.
            return np.abs(np.sign(matrix)) if matrix.dtype != np.bool_ else matrix
        return matrix

    def _resolve_neighbor_count(self, n_neighbors: int | None) -> int:
        candidates = (k for k in (n_neighbors, self.n_neighbors) if k is not None)
        return validate_count(next(candidates, DEFAULT_NEIGHBOR_COUNT), "n_neighbors")

    def _find_nearest(self, X: Rows | None, n_neighbors: int | None) -> Nearest:
        check_is_fitted(self)
        k = self._resolve_neighbor_count(n_neighbors)
        # scikit-learn's consumers rely on full rows, where an index would return shorter ones.
        if k > self.n_samples_fit_ - (X is None):
            others = " other than the item itself" if X is None else ""
            raise InputError(
                f"each row needs {k} neighbours{others}, but the fit had "
                f"n_samples = {self.n_samples_fit_}; lower n_neighbors"
            )
        result = self.index_.nearest(None if X is None else self._validate_items(X), k)
        if self.metric == "sqeuclidean":
            result.distances[:] = square_distances(result.distances)
        return result

    def _find_within(self, X: Rows | None, radius: Any) -> Within:
        check_is_fitted(self)
        radius = self.radius if radius is None else radius
        if radius is None:
            raise InputError("there is no radius: pass radius= here, or to NeighborsTransformer")
        if X is not None:
            result = self.index_.within(self._validate_items(X), self._to_index_radius(radius))
            return self._convert_hits(result, radius)
        if self._is_metric or self.index_.metric != "function":
            return self._join_fitted_items(radius, include_self=False)
        # The function may be asymmetric, so each pair is needed in both orders.
        distances, ids = self.index_.nearest(k=self.n_samples_fit_)
        is_hit = distances <= validate_radius(radius, is_metric=False)
        result = Within(is_hit.nonzero()[0], ids[is_hit], distances[is_hit])
        return _with_shape(result, (len(ids), len(ids)))

    def _join_fitted_items(self, radius: float, include_self: bool) -> Within:
        left, right, distances = self.index_.pairs(self._to_index_radius(radius))
        count, ids = self.n_samples_fit_, np.arange(self.n_samples_fit_)
        collector = RadiusCollector(np.full(count, np.inf))
        collector.add_hits(left, right, distances)
        collector.add_hits(right, left, distances)
        if include_self:
            collector.add_hits(ids, ids, np.zeros(count))
        result = _with_shape(Within(*collector.get_results()), (count, count))
        return self._convert_hits(result, radius)

    def _to_index_radius(self, radius: Any) -> Any:
        if self.metric != "sqeuclidean":
            return radius
        radii = np.sqrt(validate_radii(radius, np.size(radius), is_metric=True))
        return radii.reshape(np.shape(radius))

    def _convert_hits(self, result: Within, radius: Any) -> Within:
        """Return the hits of a search at `_to_index_radius(radius)`, in the units of `metric`."""
        if self.metric != "sqeuclidean":
            return result
        squares = square_distances(result.distances)
        is_hit = squares <= np.broadcast_to(radius, result.shape[0])[result.query]
        hits = Within(result.query[is_hit], result.ids[is_hit], squares[is_hit])
        return _with_shape(hits, result.shape)


def _with_shape(result: Within, shape: tuple[int, int]) -> Within:
    return result.with_summary((*shape, 0, 0))


def _warn_if_radians(coordinates: np.ndarray) -> None:
    if (np.abs(coordinates) <= (math.pi / 2, math.pi)).all():
        warnings.warn(
            "these coordinates could be radians, as scikit-learn takes them, but nearkin's "
            "haversine takes degrees and returns km; convert radians with numpy.degrees",
            stacklevel=3,
        )


def _validate_mode(mode: str) -> None:
    if mode not in ("distance", "connectivity"):
        raise InputError(f'mode must be "distance" or "connectivity", not {mode!r}')


def _to_graph(result: Nearest | Within, mode: str) -> csr_matrix | csr_array:
    _validate_mode(mode)
    graph = result.to_sparse()
    if mode == "connectivity":
        graph.data[:] = 1
    return csr_array(graph) if get_config()["sparse_interface"] == "sparray" else graph


def _split_by_query(result: Within, values: np.ndarray) -> np.ndarray:
    starts = np.searchsorted(result.query, np.arange(1, result.shape[0]))
    return np.fromiter(np.split(values, starts), object, count=result.shape[0])
