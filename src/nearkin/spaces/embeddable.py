"""The interface of a dense distance that is filtered through an embedding in Euclidean space."""

from abc import abstractmethod
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.spaces.dense import VectorSpace
from nearkin.spaces.dense_kernels import Point, fill_scales
from nearkin.spaces.norms import L2


class EmbeddingFrame(NamedTuple):
    """What an embedding must know about the items of one segment."""

    center: np.ndarray  # float64 (width,)
    #: The largest length of an item from `center`, as the space defines it; 0 for no frame.
    radius: float


NO_FRAME = EmbeddingFrame(np.empty(0), 0.0)


class EmbeddableSpace(VectorSpace):
    """Rows that have coordinates only relative to the items of a segment.

    `with_frame` gives a view in which the rows are embedded as queries. Its distances are still the
    true ones, and a point's scale is its length, on which `to_norm_scale` depends.
    """

    norm = L2
    frame = NO_FRAME
    _lengths: np.ndarray | None = None

    @abstractmethod
    def embed_items(self) -> tuple[EmbeddingFrame, VectorSpace]:
        """Fit a frame to these items, and return it with a space that has their coordinates."""

    def with_frame(self, frame: EmbeddingFrame) -> Self:
        view = copy(self)
        view.frame, view._lengths = frame, None
        return view

    def compute_lengths(self) -> np.ndarray:
        """Return each row's length in the frame."""
        if self._lengths is None:
            lengths = np.empty(len(self))
            fill_scales(self.kernel_rows, lengths)
            self._lengths = lengths
        return self._lengths

    def to_metric_scale(self, distances: np.ndarray) -> np.ndarray:
        """In a frame, apply `to_norm_scale` to one distance for each row."""
        if not self.frame.radius:
            return distances
        lengths: Any = self.compute_lengths()
        with np.errstate(over="ignore"):
            rows: Any = self.kernel_rows  # Outside a kernel, its arithmetic applies to arrays.
            return rows.to_norm_scale(Point(self.values, 0, lengths), distances)
