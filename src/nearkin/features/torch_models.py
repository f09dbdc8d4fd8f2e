"""Load PyTorch networks from a directory: from safetensors only, and with none of its code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

#: Maps RGB images to their pooled features.
type ImageNetwork = Callable[[Sequence[Image.Image]], np.ndarray]


def load_transformers_model(directory: Path) -> Any:
    from transformers import AutoModel
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()  # Dropping a classifier's head is intended.
    return AutoModel.from_pretrained(
        directory, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
    ).eval()


def load_timm_network(directory: Path, side: int | None) -> ImageNetwork:
    """Load a timm model. `side` overrides the input size of a vision transformer."""
    import timm

    options: dict[str, Any] = {} if side is None else {"img_size": side, "weight_init": "skip"}
    network: Any = timm.create_model(
        f"local-dir:{directory}", pretrained=True, num_classes=0, **options
    )
    network.eval()
    overrides = {} if side is None else {"input_size": (3, side, side)}
    transform = timm.data.create_transform(
        **timm.data.resolve_model_data_config(network, overrides)
    )

    @torch.inference_mode()
    def run_network(images: Sequence[Image.Image]) -> np.ndarray:
        pixels = torch.stack(list(map(transform, images)))
        if "dinov2" not in network.pretrained_cfg["architecture"]:
            return network(pixels).numpy()
        # As in DINOv2's own evaluation: the class token beside the mean of the patches, whose
        # texture tells a copy of an image from a similar image.
        tokens = network.forward_features(pixels)
        parts = tokens[:, 0], tokens[:, network.num_prefix_tokens :].mean(dim=1)
        return torch.hstack([torch.nn.functional.normalize(part) for part in parts]).numpy()

    return run_network


def load_transformers_network(directory: Path) -> ImageNetwork:
    from transformers import AutoImageProcessor

    network = load_transformers_model(directory)
    processor = AutoImageProcessor.from_pretrained(directory, trust_remote_code=False)

    @torch.inference_mode()
    def run_network(images: Sequence[Image.Image]) -> np.ndarray:
        pixels = processor(images=list(images), return_tensors="pt")["pixel_values"]
        if hasattr(network, "get_image_features"):  # An image-text model, such as CLIP.
            return network.get_image_features(pixel_values=pixels).pooler_output.numpy()
        states = network(pixel_values=pixels).last_hidden_state
        # A convolutional network gives (channels, height, width), a transformer (tokens, channels).
        # A pooler is not used: a classifier's checkpoint has none, so its weights would be random.
        return (states.mean(dim=(2, 3)) if states.ndim == 4 else states[:, 0]).numpy()

    return run_network


@contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Run each operation on one thread, so that its bits do not depend on the number of cores."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)
