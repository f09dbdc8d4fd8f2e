"""The column of images, and the decoding of an image file to 8-bit RGB."""

import hashlib
import io
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from nearkin.errors import FileError, InputError

if TYPE_CHECKING:
    from PIL.Image import Image

# Pixels are compared as RGB squares of this side: enough for digits and scans, and quick to search.
IMAGE_SIDE = 16
# Enough for the page's cards, at about 6 kB a photograph.
PREVIEW_SIDE = 192
# Previews up to this side are PNG, as JPEG would blur them.
MAX_LOSSLESS_SIDE = 64
# Pillow picks a decoder by content; only these may run, whatever a file's name.
DECODERS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM")
# Opaque content with a higher mean luminance would vanish on white, and is put on black.
MAX_LUMINANCE_ON_WHITE = 216

_SENSOR_BIT_DEPTHS = (8, 10, 12, 14, 16, 24, 32)
_PHOTOMETRIC_TAG, _WHITE_IS_ZERO = 262, 0


class ReducedImage(NamedTuple):
    """One row of an `ImageColumn`."""

    pixels: np.ndarray
    preview: bytes
    digest: bytes
    white_level: int
    path: Path | None = None
    has_more_pages: bool = False


@dataclass(frozen=True, eq=False)
class ImageColumn:
    """Images, each as a thumbnail to compare, a preview to show and a digest of its content.

    Attributes
    ----------
    values : ndarray of shape (row_count, 3 * IMAGE_SIDE**2), uint8
    previews : ndarray of shape (row_count,), object
        The bytes of a PNG or JPEG.
    digests : ndarray of shape (row_count, 32), uint8
        SHA-256 of the file, or of the preview for an image that came from no file.
    white_levels : ndarray of shape (row_count,), int64
        The sample value that is white in an image of more than 8 bits; 0 for other images.
    paths : ndarray of shape (row_count,), object
        The file, or None. Paths are not stored, so a loaded column has none.
    references : ndarray of shape (row_count,), object
        The cell that named the file in the user's table, or "".
    """

    values: np.ndarray
    previews: np.ndarray = field(repr=False)
    digests: np.ndarray
    white_levels: np.ndarray
    paths: np.ndarray
    references: np.ndarray
    kind: ClassVar[str] = "images"

    def __len__(self) -> int:
        return len(self.values)

    @property
    def white_level(self) -> int:
        """The scale shared by the images of more than 8 bits; 0 if there are none."""
        return int(self.white_levels.max(initial=0))

    def get_arrays(self) -> tuple[np.ndarray, ...]:
        """Return the constructor's arguments."""
        return (
            self.values, self.previews, self.digests, self.white_levels, self.paths, self.references
        )  # fmt: skip

    def take_rows(self, rows: np.ndarray) -> ImageColumn:
        return ImageColumn(*(array[rows] for array in self.get_arrays()))

    def with_references(self, references: Sequence[str]) -> ImageColumn:
        return replace(self, references=np.array(references, object))

    def to_strings(self) -> list[str]:
        return self.references.tolist()

    def has_file(self, row: int) -> bool:
        """Whether `decode_image` has the full image, and not only its preview."""
        return self.paths[row] is not None

    def decode_image(self, row: int, min_side: int | None = None, white_level: int = 0) -> Image:
        """Return an image upright, as RGB: from its file if that is known, else from its preview.

        Parameters
        ----------
        row : int
        min_side : int, optional
            Lets a JPEG be decoded faster at a fraction of its size, down to this many pixels.
        white_level : int, optional
            Overrides the scale of an image of more than 8 bits.
        """
        path, content = self.paths[row], self.previews[row]
        if path is not None:
            try:
                content = path.read_bytes()
            except OSError as error:
                raise FileError(f"cannot read {path}: {error.strerror}") from error
            if hashlib.sha256(content).digest() != self.digests[row].tobytes():
                raise InputError(f"{path} has changed since it was read")
        if not content:
            raise InputError(f"row {row} has no image")
        with open_image(content) as image:
            level = white_level or int(self.white_levels[row])
            return normalize_image(image, min_side, level)[0].convert("RGB")

    def get_pixels(self, white_level: int = 0) -> np.ndarray:
        """Return `values`, with the images of more than 8 bits on the scale of `white_level`.

        A query is read apart from the items, so that it may have been given another scale.
        """
        rows = np.flatnonzero((self.white_levels != 0) & (self.white_levels != white_level))
        if not white_level or not len(rows):
            return self.values
        pixels = self.values.copy()
        for row in rows.tolist():
            if self.has_file(row):
                pixels[row] = reduce_image(self.decode_image(row, None, white_level)).pixels
            else:
                factor = self.white_levels[row] / white_level
                pixels[row] = (pixels[row] * factor).round().clip(0, 255)
        return pixels


def build_image_column(images: Sequence[ReducedImage]) -> ImageColumn:
    images = list(images)
    return ImageColumn(
        np.array([image.pixels for image in images], np.uint8).reshape(-1, 3 * IMAGE_SIDE**2),
        np.array([image.preview for image in images], object),
        np.frombuffer(b"".join(image.digest for image in images), np.uint8).reshape(-1, 32),
        np.array([image.white_level for image in images], np.int64),
        np.array([image.path for image in images], object),
        np.full(len(images), "", object),
    )


def open_image(content: bytes) -> Image:
    """Parse an image's header; its pixels are decoded on first use."""
    from PIL import Image

    return Image.open(io.BytesIO(content), formats=DECODERS)


def reduce_image(image: Image, white_level: int = 0) -> ReducedImage:
    """Return the thumbnail and the preview of an image, which may be changed in place."""
    from PIL.Image import Resampling

    image, white_level = normalize_image(image, 2 * PREVIEW_SIDE, white_level)
    image.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    image.info.clear()  # A preview carries none of the original's metadata.
    stream = io.BytesIO()
    image.save(stream, "PNG" if max(image.size) <= MAX_LOSSLESS_SIDE else "JPEG", quality=80)
    preview = stream.getvalue()
    thumbnail = image.resize((IMAGE_SIDE, IMAGE_SIDE), Resampling.BILINEAR).convert("RGB")
    pixels = np.asarray(thumbnail).reshape(-1)
    return ReducedImage(pixels, preview, hashlib.sha256(preview).digest(), white_level)


def normalize_image(image: Image, min_side: int | None, white_level: int) -> tuple[Image, int]:
    """Return the image upright and opaque in mode L or RGB, and the white level that was used.

    With `white_level` 0, an image of more than 8 bits gets the smallest usual bit depth that
    holds its values.
    """
    from PIL import ImageOps

    if min_side is not None:
        image.draft(None, (min_side, min_side))
    image.load()
    # Malformed EXIF raises errors of many types, none of which concerns the pixels.
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(("I", "F")):
        return _scale_to_8_bits(image, white_level)
    if image.has_transparency_data:
        return _remove_transparency(image.convert("RGBA")), 0
    return image if image.mode in ("L", "RGB") else image.convert("RGB"), 0


def _scale_to_8_bits(image: Image, white_level: int) -> tuple[Image, int]:
    from PIL import Image

    samples = np.nan_to_num(np.asarray(image, np.float32))
    is_inverted = image.format == "TIFF" and image.getexif().get(_PHOTOMETRIC_TAG) == _WHITE_IS_ZERO
    if is_inverted and image.mode.startswith("I;16"):  # Pillow inverts only 8-bit images.
        samples = 65535 - samples
    if not white_level:
        depths = (1, *_SENSOR_BIT_DEPTHS) if image.mode == "F" else _SENSOR_BIT_DEPTHS
        levels = [2**depth - 1 for depth in depths]
        white_level = next((level for level in levels if level >= samples.max()), levels[-1])
    scaled = (samples * (255 / white_level)).clip(0, 255).round().astype(np.uint8)
    return Image.fromarray(scaled), white_level


def _remove_transparency(image: Image) -> Image:
    from PIL import Image

    small = image.reduce(max(1, max(image.size) // PREVIEW_SIDE)).convert("LA")
    luminance, alpha = np.asarray(small, np.float32).reshape(-1, 2).T
    is_light = (luminance * alpha).sum() > MAX_LUMINANCE_ON_WHITE * alpha.sum()
    # A scan or screenshot with transparent corners is light too, but has its own background.
    has_dark_content = ((luminance < 128) * alpha).sum() > 0.002 * alpha.sum()
    needs_black = is_light and not (has_dark_content and alpha.mean() > 0.75 * 255)
    background = Image.new("RGBA", image.size, "black" if needs_black else "white")
    return Image.alpha_composite(background, image).convert("RGB")
