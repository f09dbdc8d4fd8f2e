"""Encode images by their content, with a pretrained vision model."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import batched
from typing import TYPE_CHECKING, Self

import numpy as np

from nearkin.errors import FileError
from nearkin.features.encoders.pixels import get_image_column
from nearkin.features.models import (
    SAFETENSORS_PATTERNS,
    ModelReference,
    normalize_rows,
    read_probe,
    require_extra,
    translate_load_errors,
)
from nearkin.runtime.progress import track_progress
from nearkin.runtime.threads import map_in_threads, resolve_thread_count
from nearkin.storage.archive import State, require_valid
from nearkin.tables.table import Table

if TYPE_CHECKING:
    from nearkin.features.torch_models import ImageNetwork

DEFAULT_IMAGE_MODEL = "timm/vit_small_patch14_dinov2.lvd142m"
# The default model runs on squares of this side. At its own 518 pixels it takes 30 times as long.
DEFAULT_MODEL_SIDE = 112

# Every batch is padded to this size, since PyTorch may round differently for another.
BATCH_SIZE = 8
# A large JPEG decodes several times faster at a fraction of its size, down to this side.
MIN_DECODED_SIDE = 518


@dataclass(frozen=True, eq=False)
class ImageModelEncoder:
    """The model's pooled features, without its classifier, at unit length."""

    model: ModelReference
    #: The side to which images are resized; None for the model's own.
    side: int | None
    #: The vector of a fixed image, by which a changed model is detected.
    probe: np.ndarray

    @classmethod
    def fit(cls, model: ModelReference) -> Self:
        side = DEFAULT_MODEL_SIDE if model.name == DEFAULT_IMAGE_MODEL else None
        return cls(model, side, _compute_probe(model, side))

    @property
    def feature_count(self) -> int:
        return len(self.probe)

    @cached_property
    def _network(self) -> ImageNetwork:
        self.model.check_probe(self.probe, _compute_probe(self.model, self.side))
        return _load_network(self.model, self.side)

    def get_content_keys(self, table: Table, name: str) -> list[bytes]:
        return [digest.tobytes() for digest in get_image_column(table, name).digests]

    def encode_column(self, table: Table, name: str) -> np.ndarray:
        column, network = get_image_column(table, name), self._network
        from nearkin.features.torch_models import limit_torch_threads

        def encode_batch(batch: tuple[int, ...]) -> np.ndarray:
            images = [column.decode_image(row, MIN_DECODED_SIDE) for row in batch]
            return network(images + images[-1:] * (BATCH_SIZE - len(batch)))[: len(batch)]

        _, rows, inverse = np.unique(column.digests, axis=0, return_index=True, return_inverse=True)
        batches = list(batched(rows.tolist(), BATCH_SIZE, strict=False))
        blocks = []
        with limit_torch_threads(), track_progress(f"Encoding {name}", len(rows)) as advance:
            for block in map_in_threads(encode_batch, batches, resolve_thread_count(None)):
                blocks.append(normalize_rows(block))
                advance(len(block))
        return np.concatenate(blocks)[inverse]

    def to_state(self) -> State:
        return {
            "method": "image model",
            **self.model.to_state(),
            "side": self.side,
            "probe": self.probe,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        side = state["side"]
        require_valid(side is None or (type(side) is int and 0 < side <= 4096), "image sizes")
        return cls(ModelReference.from_state(state), side, read_probe(state))


@lru_cache(maxsize=2)
def _load_network(model: ModelReference, side: int | None) -> ImageNetwork:
    require_extra("images", f"the image model {model.name}")
    from nearkin.features import torch_models

    directory = model.fetch_files(*SAFETENSORS_PATTERNS)
    if not any(directory.glob(SAFETENSORS_PATTERNS[0])):
        raise FileError(f"{model.name} has no model.safetensors, and other weights are not loaded")
    with translate_load_errors(model):
        if "pretrained_cfg" in model.read_settings("config.json"):
            return torch_models.load_timm_network(directory, side)
        return torch_models.load_transformers_network(directory)


@lru_cache(maxsize=2)
def _compute_probe(model: ModelReference, side: int | None) -> np.ndarray:
    from PIL import Image

    network = _load_network(model, side)
    y, x = np.indices((256, 256))
    image = Image.fromarray(np.dstack([x, y, x ^ y]).astype(np.uint8))
    with translate_load_errors(model):
        return normalize_rows(network([image])[0])
