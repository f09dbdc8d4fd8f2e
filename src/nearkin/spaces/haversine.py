"""Latitude and longitude in degrees, under the great-circle distance in kilometres."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin.errors import InputError
from nearkin.runtime.jit import inline_kernel
from nearkin.spaces.dense import VectorSpace
from nearkin.spaces.dense_kernels import Point, get_value
from nearkin.spaces.norms import L2
from nearkin.spaces.validation import validate_rows
from nearkin.storage.archive import State

EARTH_RADIUS_KM = 6371.0088  # The mean radius.

MAX_LATITUDE, MAX_LONGITUDE = 90, 360


class HaversineRows(NamedTuple):
    """Rows of (latitude φ, longitude λ). A point's scale is cos φ."""

    values: np.ndarray

    def create_point(self, values: np.ndarray, row: int) -> Point:
        latitude, longitude = get_value(values, row, 0), get_value(values, row, 1)
        is_valid = abs(latitude) <= MAX_LATITUDE and abs(longitude) <= MAX_LONGITUDE
        return Point(values, row, _compute_cosine(latitude) if is_valid else np.nan)

    def get_point(self, row: int) -> Point:
        return Point(self.values, row, _compute_cosine(get_value(self.values, row, 0)))

    def compute_distance(self, point: Point, row: int) -> float:
        """d = 2R·asin √(sin²(Δφ/2) + cos φ₁ cos φ₂ sin²(Δλ/2))."""
        latitude = get_value(self.values, row, 0)
        delta_latitude = abs(get_value(point.values, point.row, 0) - latitude)
        delta_longitude = abs(
            get_value(point.values, point.row, 1) - get_value(self.values, row, 1)
        )
        if delta_longitude >= 360:
            delta_longitude %= 360
        north = math.sin(math.radians(delta_latitude / 2))
        east = math.sin(math.radians(min(delta_longitude, 360 - delta_longitude) / 2))
        haversine = north * north + point.scale * _compute_cosine(latitude) * (east * east)
        return 2 * EARTH_RADIUS_KM * math.asin(min(math.sqrt(haversine), 1.0))

    def get_coordinate(self, point: Point, axis: int) -> float:
        if axis == 2:
            return EARTH_RADIUS_KM * math.sin(math.radians(get_value(point.values, point.row, 0)))
        longitude = math.radians(get_value(point.values, point.row, 1))
        direction = math.sin(longitude) if axis else math.cos(longitude)
        return EARTH_RADIUS_KM * point.scale * direction

    def to_norm_scale(self, point: Point, distance: float) -> float:
        return distance


@inline_kernel
def _compute_cosine(latitude: float) -> float:
    """As the sine of the colatitude, the cosine is exactly 0 at a pole."""
    return math.sin(math.radians(90 - abs(latitude)))


class HaversineSpace(VectorSpace):
    """Its coordinates lie on a sphere, where a chord is never longer than its arc."""

    metric, norm = "haversine", L2
    roundoff = 1e-10  # A few ulps of the radius.

    @classmethod
    def from_items(
        cls, items: Any, role: str = "item", width: int | None = None, dtype: Any = None
    ) -> Self:
        values = validate_rows(items, role, width, np.float64).astype(np.float64, copy=False)
        if not len(values):
            return cls(np.empty((0, 2)))
        if values.shape[1] != 2:
            raise InputError(
                f"haversine needs two columns, latitude then longitude, not {values.shape[1]}"
            )
        if len(invalid := np.argwhere(np.abs(values) > (MAX_LATITUDE, MAX_LONGITUDE))):
            row, column = invalid[0]
            raise InputError(
                f"{role} row {{row}}: {values[row, column]:g} is not a "
                f"{('latitude', 'longitude')[column]} in degrees; latitude comes first",
                row_index=row,
            )
        return cls(values)

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls.from_items(state["values"])

    @property
    def coordinate_count(self) -> int:
        return 3

    @property
    def kernel_rows(self) -> HaversineRows:
        return HaversineRows(self.values)

    @property
    def is_cheap(self) -> bool:
        return False
