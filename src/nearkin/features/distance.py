"""A distance between raw rows: a recipe, then an embedding, then the Euclidean norm."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin.errors import InputError, MetricError
from nearkin.features.embedding import Embedding
from nearkin.features.encoders.base import Features
from nearkin.features.recipe import Recipe
from nearkin.formatting import format_names
from nearkin.numerics.containers import to_numpy
from nearkin.spaces import Space, create_space
from nearkin.spaces.registry import SPACE_TYPES
from nearkin.storage.archive import State, require_valid, translate_state_errors
from nearkin.tables.frames import get_row_mapping, unwrap_array
from nearkin.tables.table import is_tabular

# Asymmetry or a negative eigenvalue below this share of the largest entry is rounding error.
MATRIX_TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False, repr=False)
class Distance:
    """d(a, b) = |embed(a) − embed(b)|. Immutable: later answers to its lesson do not change it.

    Attributes
    ----------
    recipe : Recipe
        Converts raw rows to features.
    embedding : Embedding or None
        Maps features to the Euclidean space; None uses the features directly.
    quadratic_form : ndarray or None
        A, for a Mahalanobis distance. It is evaluated on u − v, where the embedding would round
        u and v first.
    """

    recipe: Recipe
    embedding: Embedding | None = None
    quadratic_form: np.ndarray | None = None

    def __post_init__(self) -> None:
        feature_count = self.recipe.feature_count
        if self.embedding is not None and len(self.embedding.centre) != feature_count:
            raise InputError(
                f"the recipe makes {feature_count} features, "
                f"but the embedding takes {len(self.embedding.centre)}"
            )

    @property
    def contains_training_rows(self) -> bool:
        """Whether a lesson's rows could be read back from this distance, as in format version 1."""
        if self.embedding is None:
            return False
        return self.embedding.has_row_landmarks or self.recipe.contains_training_rows

    def embed(self, rows: Any) -> Features:
        """Return one vector for each raw row, the same alone or in any batch."""
        features = self.recipe.transform(rows)
        return features if self.embedding is None else self.embedding(features)

    def prepare_items(self, rows: Any) -> Features:
        """Return raw rows in the form that `create_space` takes."""
        return self.embed(rows) if self.quadratic_form is None else self.recipe.transform(rows)

    def create_space(self, items: Features, role: str = "item") -> Space:
        """Return the space that computes this distance, for an index and for `d(a, b)` alike."""
        if self.quadratic_form is None:
            return create_space(items, "euclidean", role)
        parameters: dict[str, Any] = {"matrix": self.quadratic_form}
        return SPACE_TYPES["mahalanobis"].from_items(items, role, **parameters)

    def __call__(self, a: Any, b: Any) -> float:
        """Return the distance between two rows: vectors, texts, dicts or rows of a frame."""
        u, v = (self.prepare_items(_wrap_row(row))[:1] for row in (a, b))
        return _compute_first_distance(self.create_space(u), v)

    def __repr__(self) -> str:
        if self.recipe.is_sparse:
            return f"Distance(sparse features of {format_names(list(self.recipe.encoders))})"
        suffix = f", embedded in {self.embedding.output_dimension}" if self.embedding else ""
        return f"Distance({self.recipe.feature_count} features{suffix})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Distance.from_state, (self.to_state(),)

    def to_state(self) -> State:
        return {
            "recipe": self.recipe.to_state(),
            "embedding": None if self.embedding is None else self.embedding.to_state(),
            "quadratic_form": self.quadratic_form,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        with translate_state_errors("distance"):
            recipe, stored = Recipe.from_state(state["recipe"]), state["embedding"]
            embedding = None if stored is None else Embedding.from_state(stored)
            form = state.get("quadratic_form")  # Format version 1 has only its factor.
            if form is not None:
                require_valid(form.shape == (recipe.feature_count,) * 2, "matrices")
                require_valid(form.dtype == np.float64 and np.isfinite(form).all(), "matrices")
            return cls(recipe, embedding, form)


def compute_distance(u: np.ndarray, v: np.ndarray) -> float:
    """Return the distance between two embedded rows, with the same bits as an index reports."""
    return _compute_first_distance(create_space(u[None], "euclidean"), v[None])


def _compute_first_distance(space: Space, query: Features) -> float:
    first = np.zeros(1, np.int64)
    return float(space.convert_items(query, "query").compute_pair_distances(first, space, first)[0])


def _wrap_row(row: Any) -> Any:
    if isinstance(row, str | Mapping):
        return [row]
    if is_tabular(row):  # A frame of one row.
        return row
    mapping = get_row_mapping(row)
    return np.asanyarray(unwrap_array(row)).reshape(1, -1) if mapping is None else [mapping]


def mahalanobis(matrix: ArrayLike) -> Distance:
    """Return the Mahalanobis distance √((u − v)ᵀ A (u − v)).

    Parameters
    ----------
    matrix : array-like of shape (feature_count, feature_count)
        A, which must be symmetric and positive semi-definite.
    """
    try:
        form = to_numpy(matrix).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise MetricError(f"a Mahalanobis matrix must hold numbers ({error})") from error
    if form.ndim != 2 or form.shape[0] != form.shape[1] or not form.size:
        raise MetricError(f"a Mahalanobis matrix must be square, not of shape {form.shape}")
    if not np.isfinite(form).all():
        row = np.flatnonzero(~np.isfinite(form).all(axis=1))[0]
        raise MetricError(f"row {row} of the Mahalanobis matrix is masked, NaN or infinite")
    # At a unit diagonal, columns in very different units are factored equally well.
    units = np.sqrt(np.abs(form.diagonal()))
    units[units == 0] = 1
    normalized = form / np.outer(units, units)
    if np.abs(normalized - normalized.T).max() > MATRIX_TOLERANCE:
        i, j = np.unravel_index(np.abs(normalized - normalized.T).argmax(), normalized.shape)
        raise MetricError(f"a Mahalanobis matrix must be symmetric, but [{i}, {j}] ≠ [{j}, {i}]")
    values, vectors = np.linalg.eigh((normalized + normalized.T) / 2)
    if values[0] < -MATRIX_TOLERANCE * abs(values[-1]):
        raise MetricError(
            "a Mahalanobis matrix must be positive semi-definite, "
            "but this one has a negative eigenvalue"
        )
    factor = units[:, None] * vectors * np.sqrt(values.clip(0))
    recipe = Recipe.fit(np.zeros((1, len(form))))
    return Distance(recipe, Embedding.from_matrix(factor), (form + form.T) / 2)
