"""Read image files into a column, skipping those that cannot be decoded."""

import hashlib
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nearkin.errors import InputError, TooLargeError
from nearkin.files import limits
from nearkin.formatting import format_count, format_names
from nearkin.runtime.progress import track_progress
from nearkin.runtime.threads import map_in_threads, resolve_thread_count
from nearkin.tables.images import (
    ImageColumn,
    ReducedImage,
    build_image_column,
    open_image,
    reduce_image,
)

__all__ = ["IMAGE_EXTENSIONS", "build_image_column", "read_image", "read_images", "reduce_image"]

IMAGE_EXTENSIONS = (
    ".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm",
)  # fmt: skip


class ImageBatch(NamedTuple):
    """The images that could be read, their indices among the paths, and notes on the others."""

    column: ImageColumn
    indices: np.ndarray
    notes: list[str]


def read_image(path: Path, white_level: int = 0) -> ReducedImage:
    """Read the first page of an image file, or raise `InputError`."""
    from PIL import Image, UnidentifiedImageError

    try:
        limits.check_limit(path.stat().st_size, limits.MAX_TEXT_BYTES, "bytes", path)
        content = path.read_bytes()
        with open_image(content) as image:
            limits.check_limit(image.width * image.height, limits.MAX_IMAGE_PIXELS, "pixels", path)
            reduced = reduce_image(image, white_level)
            # A camera's JPEG may hold further frames, such as a depth map, that are no pages.
            has_more_pages = image.format != "MPO" and _is_animated(content, image.format)
    except Image.DecompressionBombError:
        raise TooLargeError(
            f"{path} has more pixels than the limit of {limits.MAX_IMAGE_PIXELS:,}"
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many types for damaged bytes.
        cause = "unknown format" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"{path} is not an image that can be read ({cause})") from error
    digest = hashlib.sha256(content).digest()
    return reduced._replace(digest=digest, path=path.absolute(), has_more_pages=has_more_pages)


def read_images(paths: list[Path], labels: list[str]) -> ImageBatch:
    """Read files in threads. `labels` name them in notes. At least one must be readable."""
    from PIL import Image

    # MAX_IMAGE_PIXELS applies in place of Pillow's warning, and odd metadata does not matter.
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        warnings.simplefilter("ignore", UserWarning)
        results = _read_in_threads(paths, 0)
        images = {i: image for i, image in enumerate(results) if isinstance(image, ReducedImage)}
        # Images of more than 8 bits share the scale of the brightest; 1 is that of unit floats.
        white_level = max((image.white_level for image in images.values()), default=0)
        rescaled = [i for i, image in images.items() if 0 < image.white_level < white_level]
        for index, image in zip(
            rescaled, _read_in_threads([paths[i] for i in rescaled], white_level), strict=True
        ):
            if isinstance(image, InputError):
                raise image
            images[index] = image
    errors = {i: error for i, error in enumerate(results) if isinstance(error, InputError)}
    if not images:
        raise next(iter(errors.values()))
    notes = []
    if errors:
        names = format_names([labels[index] for index in errors])
        notes.append(f"skipped {format_count(len(errors), 'image')} that cannot be read: {names}")
    if paged := [labels[index] for index, image in images.items() if image.has_more_pages]:
        count = format_count(len(paged), "file")
        notes.append(f"read only the first page or frame of {count}: {format_names(paged)}")
    return ImageBatch(build_image_column(list(images.values())), np.array(list(images)), notes)


def _is_animated(content: bytes, image_format: str | None) -> bool:
    if image_format in ("JPEG", "BMP", "PPM"):
        return False
    with open_image(content) as image:
        return image.is_animated  # type: ignore[attr-defined]


def _read_in_threads(paths: list[Path], white_level: int) -> list[ReducedImage | InputError]:
    def try_read_image(path: Path) -> ReducedImage | InputError:
        try:
            return read_image(path, white_level)
        except InputError as error:
            return error.with_traceback(None)

    results = []
    with track_progress("Reading images", len(paths)) as advance:
        for result in map_in_threads(try_read_image, paths, resolve_thread_count(None)):
            results.append(result)
            advance(1)
    return results
