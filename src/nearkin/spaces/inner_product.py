"""Dense rows under the negated inner product −⟨q, x⟩, for maximum inner product search.

It is no metric, but reduces to one. With R the largest length of an item, an item maps to the unit
vector x′ = (x/R, √(1 − |x/R|²)) and a query to q′ = (q/|q|, 0). Then
|q′ − x′|² = 2 − 2⟨q, x⟩ / (|q|·R).
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.runtime.simd import broadcast_scalar, extract_lane, load_vector, to_float64
from nearkin.spaces.dense_kernels import (
    LANE_COUNT,
    UNDERFLOW_THRESHOLD,
    Point,
    compute_length,
    get_value,
)
from nearkin.spaces.embeddable import EmbeddableSpace, EmbeddingFrame

_EPSILON = float(np.finfo(np.float64).eps)
_SMALLEST_SUBNORMAL = float(np.finfo(np.float64).smallest_subnormal)


class InnerProductRows(NamedTuple):
    values: np.ndarray
    #: R; 0 without a frame.
    radius: float
    #: Whether coordinates are those of items, and not of queries.
    is_item: bool

    def create_point(self, values: np.ndarray, row: int) -> Point:
        # A shorter query stays inside the unit sphere, which only lowers its Euclidean distances.
        min_length = 0.0 if self.is_item else UNDERFLOW_THRESHOLD
        length = compute_length(Point(values, row, 1.0)) if self.radius else 1.0
        return Point(values, row, max(length, min_length))

    def get_point(self, row: int) -> Point:
        return self.create_point(self.values, row)

    def compute_distance(self, point: Point, row: int) -> float:
        width = self.values.shape[1]
        vector_width = width - width % LANE_COUNT
        total = 0.0
        if vector_width:
            totals = broadcast_scalar(0.0, LANE_COUNT)
            for column in range(0, vector_width, LANE_COUNT):
                x = to_float64(load_vector(point.values, point.row * width + column, LANE_COUNT))
                totals += x * to_float64(load_vector(self.values, row * width + column, LANE_COUNT))
            for lane in range(LANE_COUNT):
                total += extract_lane(totals, lane)
        for column in range(vector_width, width):
            u, v = get_value(point.values, point.row, column), get_value(self.values, row, column)
            total += u * v
        return 0.0 - total  # Never −0.0.

    def get_coordinate(self, point: Point, axis: int) -> float:
        if axis == self.values.shape[1]:
            return math.sqrt(1 - (point.scale / self.radius) ** 2) if self.is_item else 0.0
        divisor = self.radius if self.is_item else point.scale
        return get_value(point.values, point.row, axis) * (1 / divisor)

    def to_norm_scale(self, point: Point, distance: Any) -> Any:
        """The product and both squared lengths sum `width` terms, which round or underflow."""
        width = self.values.shape[1]
        shorter, longer = np.minimum(point.scale, self.radius), np.maximum(point.scale, self.radius)
        # Dividing by the longer first could underflow.
        negated_cosine = (distance + 2 * width * _SMALLEST_SUBNORMAL) / shorter / longer
        return np.sqrt(np.maximum(2 + 2 * negated_cosine, 0.0) + 8 * (width + 4) * _EPSILON)


class InnerProductSpace(EmbeddableSpace):
    metric, is_metric = "inner_product", False

    #: Whether this is the view that `embed_items` returns.
    is_item_view = False

    @property
    def kernel_rows(self) -> InnerProductRows:
        return InnerProductRows(self.values, self.frame.radius, self.is_item_view)

    @property
    def coordinate_count(self) -> int:
        return self.width + 1

    def take_rows(self, rows: np.ndarray) -> Self:
        space = super().take_rows(rows)
        space.frame, space.is_item_view = self.frame, self.is_item_view
        return space

    def compute_hashes(self) -> None:
        """Duplicates are not merged: the engine takes the distance between them to be 0."""
        return None

    def embed_items(self) -> tuple[EmbeddingFrame, Self]:
        frame = EmbeddingFrame(np.zeros(self.width), 1.0)
        frame = frame._replace(radius=float(self.with_frame(frame).compute_lengths().max()))
        view = self.with_frame(frame)
        view.is_item_view = True
        return frame, view
