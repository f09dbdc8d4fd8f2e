"""Look up a pretrained model's features by content, so that no text or image is encoded twice."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.features.encoders.base import ModelEncoder
from nearkin.tables.table import Table


@dataclass(frozen=True, eq=False)
class FeatureCache:
    """The `features` that `encoder` gave for the column `name` of `table`. Never stored."""

    encoder: ModelEncoder
    table: Table
    name: str
    features: np.ndarray

    @cached_property
    def _rows_by_key(self) -> dict[Hashable, int]:
        keys = self.encoder.get_content_keys(self.table, self.name)
        return {key: row for row, key in enumerate(keys)}

    def get_features(self, table: Table, encode_rows: Callable[[Table], np.ndarray]) -> np.ndarray:
        """Return the features of `table`, calling `encode_rows` only for those not cached."""
        keys = self.encoder.get_content_keys(table, self.name)
        rows = np.array([self._rows_by_key.get(key, -1) for key in keys], np.int64)
        features = self.features[rows].astype(np.float32, copy=False)
        if len(missing := np.flatnonzero(rows < 0)):
            features[missing] = encode_rows(table.select_columns([self.name]).take_rows(missing))
        return features
