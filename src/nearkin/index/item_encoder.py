"""Turn a user's raw items and queries into spaces that are comparable with each other."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearkin.errors import InputError, InputTypeError, MetricError
from nearkin.features.metric_selection import fit_preprocessor
from nearkin.features.preprocessing import Preprocessor
from nearkin.formatting import format_names
from nearkin.spaces import Space, create_space
from nearkin.tables.frames import is_frame, unwrap_frame
from nearkin.tables.table import Table

#: Raw items or queries: an array, a sparse matrix, a data frame, a dict of columns or a sequence.
type Rows = ArrayLike | Iterable[Any] | Table

_PLAIN_ITEM_TYPES = frozenset([str, float, int, list, tuple, set, frozenset, np.ndarray])


@dataclass(frozen=True, eq=False)
class ItemEncoder:
    """The conversion that an index applies to its items and its queries alike.

    Attributes
    ----------
    preprocessor : Preprocessor
        The metric, and the conversion from raw rows to its items.
    metric_parameters : dict
        `p` or `packed`, if the metric has them.
    uses_pivots : bool
        Whether the user asked for pivots, and so declared a distance function to be a metric.
    frame_columns : tuple of str or None
        The columns of a frame whose rows a function compares, in the order that it gets them.
    prototype : Space or None
        An empty space with the items' type and dimension; None until there has been an item.
    """

    preprocessor: Preprocessor
    metric_parameters: dict[str, Any] = field(default_factory=dict)
    uses_pivots: bool = False
    frame_columns: tuple[str, ...] | None = None
    prototype: Space | None = None

    @property
    def metric_name(self) -> str:
        """The name of the metric as the user gave it, or "function"."""
        metric = self.preprocessor.metric
        return metric if isinstance(metric, str) else "function"

    def fit_columns(self, items: Rows) -> Self:
        """Return an encoder that knows the columns of `items`, if these are the first."""
        if self.prototype is not None or not self.preprocessor.is_identity:
            return self
        if callable(self.preprocessor.metric):
            return (
                replace(self, frame_columns=_get_column_names(items)) if is_frame(items) else self
            )
        return replace(self, preprocessor=fit_preprocessor(items, self.preprocessor.metric))

    def encode_rows(self, rows: Rows | None, role: str) -> Space:
        """Validate and convert raw `rows`, whose `role` is "item" or "query"."""
        return self.convert_items(self.preprocess_rows(rows), role)

    def preprocess_rows(self, rows: Any) -> Any:
        """Return `rows` as the items that the metric compares, not yet validated."""
        if self._is_identity:  # Telling that these are not a table would cost more than a search.
            if type(rows) is np.ndarray:
                if rows.dtype.names is None:
                    return rows
            elif type(rows) is list and rows and type(rows[0]) in _PLAIN_ITEM_TYPES:
                return rows
        if rows is None:
            raise InputTypeError("expected a list with one entry for each item or query, not None")
        if self.frame_columns is not None and is_frame(rows):
            return _order_columns(rows, self.frame_columns)
        return self.preprocessor.transform(rows)

    @cached_property
    def _is_identity(self) -> bool:
        return self.preprocessor.is_identity

    def convert_items(self, items: Any, role: str) -> Space:
        """Validate and convert rows that the preprocessor has already transformed."""
        if self.prototype is not None:
            return self.prototype.convert_items(items, role)
        metric = self.preprocessor.metric
        if callable(metric):
            return create_space(items, metric, role, is_metric=self.uses_pivots)
        return self.check_pivots(
            self.preprocessor.create_space(items, role, **self.metric_parameters)
        )

    def check_pivots(self, space: Space) -> Space:
        """Return `space`; raise if the index uses pivots, and its distance is not a metric."""
        if self.uses_pivots and not space.is_metric:
            raise MetricError(f"{self.metric_name} is not a metric, so it cannot use pivots")
        return space

    def with_prototype(self, space: Space) -> Self:
        """Return an encoder whose results are comparable with `space`."""
        return replace(self, prototype=create_prototype(space))


def _get_column_names(frame: Any) -> tuple[str, ...]:
    return tuple(str(name) for name, _ in unwrap_frame(frame[:0]))


def _order_columns(frame: Any, expected_names: tuple[str, ...]) -> Any:
    """Return these columns of `frame`; if it has none of them, its own, by position."""
    names = _get_column_names(frame)
    if names == expected_names or set(names).isdisjoint(expected_names):
        return frame
    if missing := [name for name in expected_names if name not in names]:
        raise InputError(f"missing column {missing[0]!r}; these rows have {format_names(names)}")
    return np.asarray(frame)[:, [names.index(name) for name in expected_names]]


def create_prototype(space: Space) -> Space:
    """Return a space like `space`, with no items."""
    return space.take_rows(np.empty(0, np.int64))
