"""Classical multidimensional scaling, which for a Euclidean embedding is its PCA."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Projection:
    """The map.

    Attributes
    ----------
    coordinates : ndarray of shape (row_count, axis_count)
    shares : ndarray of shape (axis_count,)
        The fraction of the variance on each axis.
    """

    coordinates: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True)
class MapAxes:
    mean: np.ndarray
    directions: np.ndarray
    shares: np.ndarray
    coordinates: np.ndarray  # Of the rows that the axes were computed from.

    def project_rows(self, embedded: np.ndarray) -> np.ndarray:
        return (embedded - self.mean) @ self.directions

    def flip_axes(self, agreement: np.ndarray) -> Self:
        """Reverse each axis whose `agreement` is negative."""
        signs = np.where(agreement < 0, -1.0, 1.0)
        return replace(
            self, directions=self.directions * signs, coordinates=self.coordinates * signs
        )


def compute_axes(
    embedded: np.ndarray, copy_counts: np.ndarray, axis_count: int, previous: MapAxes | None
) -> MapAxes:
    """Return the `axis_count` leading axes of rows that each represent `copy_counts` equal rows.

    An eigenvector has no sign of its own. Each axis is oriented as in `previous`, or else so that
    its skewness is positive.
    """
    weights = copy_counts / copy_counts.sum()
    mean = weights @ embedded
    rows = embedded - mean
    variances, directions = np.linalg.eigh((rows.T * weights) @ rows)
    padding = max(0, axis_count - len(variances))
    directions = np.pad(directions[:, ::-1][:, :axis_count], ((0, 0), (0, padding)))
    shares = np.pad(variances[::-1][:axis_count].clip(0), (0, padding)) / (variances.sum() or 1.0)
    coordinates = rows @ directions
    agreement = weights @ (coordinates / (np.abs(coordinates).max() or 1.0)) ** 3
    if previous is not None:
        shared = min(axis_count, len(previous.shares))
        agreement[:shared] = weights @ (coordinates[:, :shared] * previous.coordinates[:, :shared])
    return MapAxes(mean, directions, shares, coordinates).flip_axes(agreement)
