"""Choose the space for a metric and a type of items, and name each space in stored files."""

import math
from numbers import Real
from typing import Any

import numpy as np

from nearkin.errors import InputTypeError, MetricError
from nearkin.spaces import sparse
from nearkin.spaces.base import Space
from nearkin.spaces.binary import HammingSpace, JaccardSpace
from nearkin.spaces.callable_metric import CallableSpace, DistanceFunction
from nearkin.spaces.csr import is_sparse
from nearkin.spaces.dense import ChebyshevSpace, CosineSpace, EuclideanSpace, ManhattanSpace
from nearkin.spaces.haversine import HaversineSpace
from nearkin.spaces.inner_product import InnerProductSpace
from nearkin.spaces.mahalanobis import MahalanobisSpace
from nearkin.spaces.minkowski import MinkowskiSpace
from nearkin.spaces.sets import SetSpace, is_set_sequence
from nearkin.spaces.strings import StringSpace
from nearkin.storage.archive import State

#: Each space under its stored "kind". The keys are part of the file format.
SPACE_TYPES: dict[str, type[Space]] = {
    "euclidean": EuclideanSpace,
    "manhattan": ManhattanSpace,
    "chebyshev": ChebyshevSpace,
    "cosine": CosineSpace,
    "minkowski": MinkowskiSpace,
    "inner_product": InnerProductSpace,
    "mahalanobis": MahalanobisSpace,
    "haversine": HaversineSpace,
    "levenshtein": StringSpace,
    "hamming": HammingSpace,
    "jaccard": JaccardSpace,
    "sets": SetSpace,
    "sparse euclidean": sparse.SparseEuclideanSpace,
    "sparse manhattan": sparse.SparseManhattanSpace,
    "sparse chebyshev": sparse.SparseChebyshevSpace,
    "sparse cosine": sparse.SparseCosineSpace,
    "sparse hamming": sparse.SparseHammingSpace,
    "sparse jaccard": sparse.SparseJaccardSpace,
    "function": CallableSpace,
}
_KINDS = {space_type: kind for kind, space_type in SPACE_TYPES.items()}

#: The names that `metric=` accepts.
METRICS = (
    *("euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "inner_product", "haversine"),
    *("levenshtein", "hamming", "jaccard", "tanimoto"),
)

# The values of `p` for which the Minkowski distance has a space of its own.
_MINKOWSKI_KINDS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}

_BINARY_METRICS = ("tanimoto", "jaccard", "hamming")


def validate_metric_parameters(metric: object, p: Any = None, packed: Any = False) -> State:
    """Return the parameters that `create_space` takes for `metric`; refuse any that it does not."""
    name = metric if isinstance(metric, str) else None
    if not isinstance(packed, bool | np.bool_):
        raise InputTypeError(f"packed must be True or False, not {packed!r}")
    if packed and name not in _BINARY_METRICS:
        raise MetricError(f"packed=True applies only to the metrics {', '.join(_BINARY_METRICS)}")
    if name != "minkowski":
        if p is not None:
            raise MetricError('p applies only to metric="minkowski"')
        return {"packed": True} if packed else {}
    if isinstance(p, bool) or not isinstance(p, Real | None):
        raise InputTypeError(f"p must be a number, not {p!r}")
    exponent = 2.0 if p is None else float(p)
    if not exponent >= 1:
        raise MetricError(f"p must be at least 1, not {p}; below 1, pass a function as the metric")
    return {"p": exponent}


def create_space(
    items: Any, metric: str | DistanceFunction, role: str = "item", **parameters: Any
) -> Space:
    """Validate `items`, and return them as the space that suits them under `metric`.

    Parameters
    ----------
    items : array-like, sparse matrix or sequence
    metric : str or callable
        A name in `METRICS`, or a function, whose metric axioms are tested on a sample of items.
    role : {"item", "query"}, default="item"
        How error messages refer to a row.
    **parameters
        What `validate_metric_parameters` returned; for a function, `is_metric`.
    """
    if callable(metric):
        space = CallableSpace.from_items(items, role, function=metric, **parameters)
        if role == "item":
            space.check_metric()
        return space
    if not isinstance(metric, str):
        raise MetricError(
            f"metric must be a name, a function or a distance, not {type(metric).__name__}; "
            "for a matrix, pass nearkin.mahalanobis(matrix)"
        )
    if metric not in METRICS:
        raise MetricError(
            f"unknown metric {metric!r}; choose from {', '.join(METRICS)}, or pass a function"
        )
    kind = "jaccard" if metric == "tanimoto" else metric
    if kind == "minkowski" and parameters.setdefault("p", 2.0) in _MINKOWSKI_KINDS:
        kind = _MINKOWSKI_KINDS[parameters.pop("p")]
    if is_sparse(items) and kind not in ("haversine", "levenshtein"):
        kind = f"sparse {kind}"
        if parameters or kind not in SPACE_TYPES:
            options = "".join(f" with {name}={value}" for name, value in parameters.items())
            raise InputTypeError(f"{metric}{options} needs dense rows; call .toarray() on them")
    elif kind == "jaccard" and not parameters and is_set_sequence(items):
        kind = "sets"
    return SPACE_TYPES[kind].from_items(items, role, **parameters)


def space_to_state(space: Space) -> State:
    """Return the state of `space`, with its "kind"."""
    return {"kind": _KINDS[type(space)], **space.to_state()}


def space_from_state(state: State) -> Space:
    """Invert `space_to_state`."""
    return SPACE_TYPES[state["kind"]].from_state(state)
