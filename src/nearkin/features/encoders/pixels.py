"""Encode an image column by its downsampled pixels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.errors import InputError
from nearkin.storage.archive import State, require_valid
from nearkin.tables.images import IMAGE_SIDE, ImageColumn
from nearkin.tables.table import Table


@dataclass(frozen=True)
class PixelEncoder:
    """Pixels, scaled so that a black and a white image are at distance 1."""

    #: Whether all fitted images were grayscale, so that one channel is enough.
    is_grayscale: bool
    #: The sample value that is white in images of more than 8 bits; 0 if there were none.
    white_level: int

    @classmethod
    def fit(cls, table: Table, name: str) -> Self:
        white_level = get_image_column(table, name).white_level
        pixels = _get_pixels(table, name, white_level)
        return cls(bool((pixels == pixels[:, :, :1]).all()), white_level)

    @property
    def feature_count(self) -> int:
        return IMAGE_SIDE**2 * (1 if self.is_grayscale else 3)

    def encode_column(self, table: Table, name: str) -> np.ndarray:
        pixels = _get_pixels(table, name, self.white_level).astype(np.float32)
        if self.is_grayscale:
            pixels = pixels.sum(axis=2) / np.float32(3)
        divisor = np.float32(255 * np.sqrt(self.feature_count))
        return pixels.reshape(len(table), self.feature_count) / divisor

    def to_state(self) -> State:
        return {"method": "pixels", "grey": self.is_grayscale, "white_level": self.white_level}

    @classmethod
    def from_state(cls, state: State) -> Self:
        white_level = state.get("white_level", 65535)  # Format version 1 had one scale.
        require_valid(type(white_level) is int and 0 <= white_level < 2**32, "white levels")
        return cls(bool(state["grey"]), white_level)


def get_image_column(table: Table, name: str) -> ImageColumn:
    column = table.get_column(name)
    if not isinstance(column, ImageColumn):
        raise InputError(f"expected images in column {name!r}, but got {column.kind}")
    return column


def _get_pixels(table: Table, name: str, white_level: int) -> np.ndarray:
    pixels = get_image_column(table, name).get_pixels(white_level)
    return pixels.reshape(len(table), IMAGE_SIDE**2, 3)
