"""The interfaces that column encoders implement."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

import numpy as np

from nearkin.storage.archive import State
from nearkin.tables.columns import TextColumn
from nearkin.tables.table import Table

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: An array of shape (rows, features).
type Features = np.ndarray | csr_array


class Encoder(Protocol):
    """A fitted, immutable transform of one column."""

    @property
    def feature_count(self) -> int: ...

    def encode_column(self, table: Table, name: str) -> Features:
        """Return `feature_count` features for each row. No row's bits depend on another row."""

    def to_state(self) -> State:
        """Return the stored form, whose key "method" names the encoder."""

    @classmethod
    def from_state(cls, state: State) -> Self: ...


@runtime_checkable
class ModelEncoder(Protocol):
    """An encoder that runs a pretrained model, so that its features are worth caching."""

    def get_content_keys(self, table: Table, name: str) -> Sequence[Hashable]:
        """Return a key for each row. Rows with equal keys have equal features."""


@runtime_checkable
class VocabularyEncoder(Protocol):
    """An encoder that stores something of the values that it was fitted on."""

    @property
    def vocabulary_features(self) -> np.ndarray:
        """The indices of the features for which a value is stored."""

    def retain_features(self, is_used: np.ndarray) -> Encoder:
        """Return an encoder that treats the values of unused features as unseen."""


def factorize_texts(table: Table, name: str) -> tuple[list[str], np.ndarray]:
    """Return a column's distinct strings, and each row's index among them."""
    column = table.get_column(name)
    if not isinstance(column, TextColumn):
        column = TextColumn(column.to_strings())
    return column.factorize_strings()
