"""The interface of a space: it holds validated items and computes their exact distances."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, ClassVar, Self

import numpy as np

from nearkin.errors import InputTypeError
from nearkin.storage.archive import State


class Space(ABC):
    """An immutable sequence of validated items under one metric.

    Only a space reports distances; a filter only bounds them. Wherever a method takes `role`, that
    is ``"item"`` or ``"query"``, and error messages name a row by it.
    """

    #: The name of the metric.
    metric: str

    #: Whether the distance is non-negative, symmetric, zero from an item to itself, and obeys the
    #: triangle inequality on the scale of `to_metric_scale`.
    is_metric: bool = True

    #: Whether one distance costs more than any bookkeeping that avoids it.
    is_expensive: ClassVar[bool] = False

    #: The keys of `to_state()` whose arrays have one row for each item, if no other key depends on
    #: the items. Loading then permutes those arrays as it reads them, instead of copying.
    row_keys: ClassVar[tuple[str, ...]] = ()

    @classmethod
    @abstractmethod
    def from_items(cls, items: Any, role: str = "item") -> Self:
        """Validate and copy a user's `items`."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: State) -> Self:
        """Restore what `to_state` returned, checking all that memory safety depends on."""

    @classmethod
    @abstractmethod
    def from_parts(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the items of `parts`."""

    @abstractmethod
    def to_state(self) -> State:
        """Return the items and the metric's parameters as a tree of JSON values and arrays."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    def is_cheap(self) -> bool:
        """Whether computing a candidate's distance costs less than ranking it by its bound."""
        return False

    @abstractmethod
    def convert_items(self, items: Any, role: str = "query") -> Self:
        """Validate a user's `items`, and return them as a space that is comparable with this."""

    def parse_single_query(self, queries: object) -> Any:
        """Return `queries` as a single-query kernel takes it, or None to use the batch path."""
        return None

    @abstractmethod
    def take_rows(self, rows: np.ndarray) -> Self:
        """Return the items at `rows`, in that order."""

    @abstractmethod
    def compute_pair_distances(
        self,
        rows: np.ndarray,
        other: Self,
        other_rows: np.ndarray,
        thresholds: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the float64 distance from `self[rows[i]]` to `other[other_rows[i]]`, for each i.

        Rows are int64. A pair gives the same bits in any batch. A distance above
        `thresholds[rows[i]]` may be returned as any value above that threshold.
        """

    def compute_distance_matrix(self, other: Self) -> np.ndarray:
        """Return all `len(self) × len(other)` distances, on the scale of `to_metric_scale`.

        It serves pivot selection, so an override may trade the last digits for speed.
        """
        rows, other_rows = np.divmod(np.arange(len(self) * len(other)), max(len(other), 1))
        distances = self.compute_pair_distances(rows, other, other_rows)
        return self.to_metric_scale(distances).reshape(len(self), len(other))

    def compute_hashes(self) -> np.ndarray | None:
        """Return a uint64 for each item, equal for equal items; None disables de-duplication."""
        return None

    def to_metric_scale(self, distances: np.ndarray) -> np.ndarray:
        """Map reported distances monotonically to a scale where the triangle inequality holds."""
        return distances

    def with_ids(self, ids: np.ndarray) -> Self:
        """Return the same items, which errors in computing a distance then name by these ids."""
        return self

    def check_metric(self) -> None:
        """Test the metric axioms on a sample of the items, if the user supplied the distance."""
        return

    def check_comparable(self, other: Self) -> None:
        """Raise now if the distance from one of these items to those of `other` would fail."""
        return


def require_sequence(items: Any, noun: str, role: str) -> None:
    """Raise `InputTypeError` if `items` is one item, even an iterable one, and not a sequence."""
    if isinstance(items, str | bytes | Mapping | Set) or not isinstance(items, Iterable):
        raise InputTypeError(
            f"expected a list with one {noun} for each {role}, not one {type(items).__name__}; "
            "put it in a list"
        )
