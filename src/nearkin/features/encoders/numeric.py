"""Encode a column of numbers or dates as one standardized feature."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from nearkin.errors import InputError
from nearkin.storage.archive import State, require_valid
from nearkin.tables.columns import ValueColumn
from nearkin.tables.notation import Notation
from nearkin.tables.table import Table

# Distance of a missing value from the mean, in standard deviations. It separates the two, and is
# too small for rows to cluster by their missing values.
MISSING_VALUE_DISTANCE = 0.5

type MissingPolicy = Literal["refuse", "mean", "mark"]


@dataclass(frozen=True)
class NumberEncoder:
    """(x − mean) / standard_deviation.

    `missing_policy` is "refuse" (a missing value is an error, and x is not scaled), "mean" (mean
    imputation) or "mark" (mean imputation plus an indicator feature).
    """

    is_date: bool
    notation: Notation
    mean: float = 0.0
    standard_deviation: float = 1.0
    missing_policy: MissingPolicy = "refuse"

    @classmethod
    def fit(cls, table: Table, name: str, is_date: bool, scale: bool) -> Self:
        notation = table.get_notation(name)
        if not scale:
            return cls(is_date, notation)
        values = cls(is_date, notation, missing_policy="mean").read_values(table, name)
        present = values[~np.isnan(values)]
        policy: MissingPolicy = "mark" if len(present) < len(values) else "mean"
        if not len(present) or present.min() == present.max():
            return cls(is_date, notation, float(present[0]) if len(present) else 0.0, 1.0, policy)
        magnitude = np.abs(present).max()  # Dividing first prevents overflow in the moments.
        present = present / magnitude
        mean, deviation = float(present.mean() * magnitude), float(present.std() * magnitude)
        return cls(is_date, notation, mean, deviation, policy)

    @property
    def feature_count(self) -> int:
        return 2 if self.missing_policy == "mark" else 1

    def encode_column(self, table: Table, name: str) -> np.ndarray:
        values = self.read_values(table, name)
        if self.missing_policy == "refuse":
            return values[:, None]
        is_missing = np.isnan(values)
        deviation = self.standard_deviation
        scaled = np.where(is_missing, 0.0, values / deviation - self.mean / deviation)
        if self.missing_policy == "mean":
            return scaled[:, None]
        return np.column_stack([scaled, np.where(is_missing, MISSING_VALUE_DISTANCE, 0.0)])

    def read_values(self, table: Table, name: str) -> np.ndarray:
        """Return the unscaled values, with NaN for a missing one."""
        column = table.get_column(name)
        if (
            isinstance(column, ValueColumn)
            and column.values.dtype.kind != "m"  # A duration is both a number and a time.
            and (column.values.dtype.kind == "M") != self.is_date
            and not column.get_missing_mask().all()
        ):
            expected, actual = ("dates", "numbers") if self.is_date else ("numbers", "dates")
            raise InputError(f"column {name!r} should hold {expected}, but holds {actual}")
        read = table.get_times if self.is_date else table.get_numbers
        values = read(name, self.notation, allow_stray=self.missing_policy != "refuse")
        is_invalid = ~np.isfinite(values) if self.missing_policy == "refuse" else np.isinf(values)
        if is_invalid.any():
            row = int(is_invalid.argmax())
            cause = (
                "is infinite"
                if np.isinf(values[row])
                else "has no value, and this metric needs one"
            )
            raise InputError(f"row {{row}} of column {name!r} {cause}", row_index=row)
        return values

    def to_state(self) -> State:
        return {
            "method": "number",
            "dated": self.is_date,
            "notation": self.notation.to_state(),
            "centre": self.mean,
            "spread": self.standard_deviation,
            "gaps": self.missing_policy,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        mean, deviation = float(state["centre"]), float(state["spread"])
        require_valid(np.isfinite([mean, deviation]).all() and deviation > 0, "scales")
        require_valid(state["gaps"] in ("refuse", "mean", "mark"), "missing-value policies")
        notation = Notation.from_state(state["notation"])
        return cls(bool(state["dated"]), notation, mean, deviation, state["gaps"])
