"""Spaces: each holds the items of one metric and computes the exact distances between them."""

from nearkin.spaces.base import Space
from nearkin.spaces.callable_metric import DistanceFunction
from nearkin.spaces.registry import METRICS, create_space, space_from_state, space_to_state

__all__ = [
    "METRICS",
    "DistanceFunction",
    "Space",
    "create_space",
    "space_from_state",
    "space_to_state",
]
