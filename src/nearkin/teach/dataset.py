"""A grouping lesson's rows, their recipe and features, and its fixed settings."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from nearkin.errors import InputError, TooLargeError
from nearkin.features.encoders.vector import VectorEncoder
from nearkin.features.recipe import Recipe
from nearkin.storage.archive import State, require_valid
from nearkin.tables.table import Table, as_table
from nearkin.validation import validate_count

METHODS = ("guided", "lego")

# The time to learn from an answer grows with the number of groups.
MAX_GROUP_COUNT = 500

# Sums of larger features could overflow.
MAX_FEATURE_MAGNITUDE = 1e300


@dataclass(frozen=True, eq=False)
class Dataset:
    """The part of a lesson that only `update_rows` changes.

    Attributes
    ----------
    table : Table
    recipe : Recipe
        For every column, dropped ones included.
    features : ndarray of shape (row_count, feature_count)
    method, seed, reading
        As for `Lesson`.
    retired_count : int
        The number of rows, at the end, that have left the source and are kept for their answers.
    """

    table: Table
    recipe: Recipe
    features: np.ndarray
    method: str = "guided"
    seed: int = 0
    reading: dict[str, Any] = field(default_factory=dict)
    retired_count: int = 0

    def __post_init__(self) -> None:
        validate_method(self.method)
        validate_count(self.seed, "seed", minimum=0)
        if len(self.table) < 2:
            raise InputError(f"a lesson needs at least 2 rows, but got {len(self.table)}")
        validate_features(self.features)
        # A pretrained model then encodes no stored text or image again.
        recipe = self.recipe.with_cached_features(self.table, self.features)
        object.__setattr__(self, "recipe", recipe)

    def __len__(self) -> int:
        return len(self.table)

    def drop_columns(self, names: Iterable[str]) -> tuple[Recipe, np.ndarray]:
        """Return the recipe and the features without the columns `names`."""
        recipe = self.recipe.drop_columns(names)
        if recipe.feature_count == self.recipe.feature_count:
            return recipe, self.features
        spans = self.recipe.spans
        return recipe, np.hstack([self.features[:, spans[name]] for name in recipe.spans])

    def to_state(self) -> State:
        return {
            "table": self.table.to_state(),
            "recipe": self.recipe.to_state(),
            "features": None if _has_only_vectors(self.recipe) else self.features,
            "method": self.method,
            "seed": self.seed,
            "reading": self.reading,
            "retired": self.retired_count,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        table, recipe = Table.from_state(state["table"]), Recipe.from_state(state["recipe"])
        features, reading, retired_count = state["features"], state["reading"], state["retired"]
        if features is None and _has_only_vectors(recipe):
            features = recipe.transform(table)
        require_valid(isinstance(features, np.ndarray) and features.dtype.kind == "f", "features")
        require_valid(features.shape == (len(table), recipe.feature_count), "features")
        require_valid(isinstance(reading, dict), "settings")
        require_valid(type(retired_count) is int and 0 <= retired_count <= len(table), "rows")
        return cls(table, recipe, features, state["method"], state["seed"], reading, retired_count)


def _has_only_vectors(recipe: Recipe) -> bool:
    """Whether the features are a scaled copy of the table, and so need not be stored."""
    return all(isinstance(encoder, VectorEncoder) for encoder in recipe.encoders.values())


def copy_table(rows: Any) -> Table:
    """Return `rows` as a table that shares no memory with the caller's arrays."""
    table = as_table(rows)
    return table if isinstance(rows, Table) else table.take_rows(slice(None))


def validate_features(features: np.ndarray) -> np.ndarray:
    """Return `features`, or raise InputError with the first row that is not finite or too large."""
    limit = MAX_FEATURE_MAGNITUDE
    # Two passes without a temporary array; NaN fails both comparisons.
    if features.size and not -limit < float(features.min()) <= float(features.max()) < limit:
        row = np.argmin((np.abs(features, dtype=np.float64) < limit).all(axis=1))
        raise InputError(f"row {row} holds NaN, infinity or a value beyond {limit:g}")
    return features


def validate_method(method: str) -> str:
    if method not in METHODS:
        raise InputError(f"method must be 'guided' or 'lego', not {method!r}")
    return method


def validate_cluster_count(clusters: int | None) -> int | None:
    if clusters is None:
        return None
    if validate_count(clusters, "clusters") > MAX_GROUP_COUNT:
        raise TooLargeError(f"{clusters:,} groups are more than the limit of {MAX_GROUP_COUNT}")
    return int(clusters)
