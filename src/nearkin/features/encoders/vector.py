"""Pass a column of vectors through as features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.errors import InputError
from nearkin.storage.archive import State, require_valid
from nearkin.tables.table import Table


@dataclass(frozen=True)
class VectorEncoder:
    """x / divisor. Beside other columns, the divisor gives the column a total variance of 1."""

    feature_count: int
    divisor: float = 1.0

    @classmethod
    def fit(cls, table: Table, name: str, scale: bool) -> Self:
        if table.infer_content(name) != "vector" or not table.get_vectors(name).shape[1]:
            raise InputError(f"column {name!r} does not hold vectors")
        unscaled = cls(table.get_vectors(name).shape[1])
        if not scale:
            return unscaled
        variance = unscaled.encode_column(table, name).var(axis=0, dtype=np.float64).sum()
        return cls(unscaled.feature_count, float(np.sqrt(variance)) or 1.0)

    def encode_column(self, table: Table, name: str) -> np.ndarray:
        values = table.get_vectors(name)
        if values.shape[1] != self.feature_count:
            raise InputError(
                f"expected {self.feature_count} numbers in each row, but got {values.shape[1]}"
            )
        dtype = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
        values = values.astype(dtype, copy=False)
        if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
            row = np.isfinite(values).all(axis=1).argmin()
            raise InputError("row {row} holds NaN or infinity", row_index=row)
        return values if self.divisor == 1 else values / self.divisor

    def to_state(self) -> State:
        return {"method": "vector", "width": self.feature_count, "spread": self.divisor}

    @classmethod
    def from_state(cls, state: State) -> Self:
        feature_count, divisor = int(state["width"]), float(state["spread"])
        require_valid(feature_count > 0 and 0 < divisor < np.inf, "vector sizes")
        return cls(feature_count, divisor)
