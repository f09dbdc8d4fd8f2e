"""Translate scikit-learn's `metric`, `p` and `metric_params` into the arguments of `Index`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import distance as scipy_distance

from nearkin.errors import MetricError
from nearkin.features.distance import mahalanobis

_ALIASES = {
    "l1": "manhattan",
    "cityblock": "manhattan",
    "l2": "euclidean",
    "sqeuclidean": "euclidean",  # The same order; see `square_distances`.
    "infinity": "chebyshev",
    "p": "minkowski",
}

#: scikit-learn's metrics that are searched by a scan with SciPy's function, on boolean rows.
BOOLEAN_METRICS = ("dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_SCANNED_METRICS = ("braycurtis", "canberra", "correlation", *BOOLEAN_METRICS)


def translate_metric(
    metric: Any, p: Any, metric_params: Mapping[str, Any] | None
) -> dict[str, Any]:
    """Return the keyword arguments of `Index` that select the same distance."""
    parameters = {name: value for name, value in (metric_params or {}).items() if value is not None}
    if not isinstance(metric, str):
        return {"metric": partial(metric, **parameters) if parameters else metric}
    name = _ALIASES.get(metric, metric)
    if name == "minkowski":
        p = parameters.pop("p", p)
        if parameters or (isinstance(p, float) and 0 < p < 1):
            return {"metric": partial(scipy_distance.minkowski, p=p, **parameters)}
        return {"metric": "euclidean"} if p == 2 else {"metric": name, "p": p}
    if name in _SCANNED_METRICS:
        return {"metric": partial(getattr(scipy_distance, name), **parameters)}
    match name, list(parameters):
        case "mahalanobis", ["VI"]:
            return {"metric": mahalanobis(parameters["VI"])}
        case "mahalanobis", ["V"]:
            return {"metric": mahalanobis(np.linalg.inv(parameters["V"]))}
        case "seuclidean", ["V"]:
            return {"metric": mahalanobis(np.diag(1 / np.asarray(parameters["V"], np.float64)))}
        case "mahalanobis" | "seuclidean", _:
            key = "VI" if name == "mahalanobis" else "V"
            raise MetricError(f"metric={metric!r} needs metric_params={{{key!r}: ...}}")
        case _, [] | ["packed"]:
            return {"metric": name, **parameters}
    raise MetricError(f"metric={metric!r} does not take metric_params {list(parameters)}")


def square_distances(distances: np.ndarray) -> np.ndarray:
    """Return the squares of Euclidean distances, exact wherever the sum of squares was a short one.

    √2 squared is 2.0000000000000004, which a radius of 2 would exclude. Every value whose root is
    the distance is an equally good square, so the one with trailing zero bits is preferred.
    """
    squares = distances * distances
    mantissas, exponents = np.frexp(squares)
    rounded = np.ldexp(np.round(np.ldexp(mantissas, 50)), exponents - 50)
    return np.where(np.sqrt(rounded) == distances, rounded, squares)
