"""Locate pretrained models: in a directory, or on the Hugging Face Hub at a pinned revision."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from nearkin.errors import FileError, InputError, MissingExtraError, NearkinError
from nearkin.storage.archive import State, require_valid

# Settings and the tokenizer. Neither a model's Python code nor a pickle is ever downloaded.
SETTINGS_PATTERNS = ("*.json", "README.md")
SAFETENSORS_PATTERNS = ("model*.safetensors",)

# The modules that each extra installs.
_EXTRA_MODULES = {
    "models": ("onnxruntime", "tokenizers", "huggingface_hub"),
    "images": ("torch", "timm", "transformers", "huggingface_hub"),
}
# Processors round differently by about 1e-6; other weights move a unit vector by far more.
_PROBE_TOLERANCE = 1e-3


def is_extra_installed(extra: str) -> bool:
    return all(find_spec(module) for module in _EXTRA_MODULES[extra])


def require_extra(extra: str, purpose: str) -> None:
    if not is_extra_installed(extra):
        raise MissingExtraError(f"{purpose} needs the {extra} extra: install nearkin[{extra}]")


@dataclass(frozen=True)
class ModelReference:
    """An absolute directory with no `revision`, or a hub name with the hash of a commit."""

    name: str
    revision: str | None

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Pin `name` to its cached revision, or else to the hub's latest."""
        if Path(name).is_dir():
            return cls(str(Path(name).resolve()), None)
        return cls(name, _download_snapshot(name, None, SETTINGS_PATTERNS).name)

    def fetch_files(self, *patterns: str) -> Path:
        """Return the model's directory, with its settings and the files that match `patterns`."""
        if self.revision is not None:
            return _download_snapshot(self.name, self.revision, (*SETTINGS_PATTERNS, *patterns))
        if not Path(self.name).is_dir():
            raise FileError(f"the model directory {self.name} does not exist")
        return Path(self.name)

    def read_settings(self, filename: str) -> Any:
        """Return the content of one of the model's JSON files, or {} if it has no such file."""
        path = self.fetch_files() / filename
        with translate_load_errors(self):
            return json.loads(path.read_bytes()) if path.is_file() else {}

    def is_image_model(self) -> bool:
        return bool(
            "pretrained_cfg" in self.read_settings("config.json")
            or self.read_settings("preprocessor_config.json")
        )

    def check_probe(self, stored: np.ndarray, actual: np.ndarray) -> None:
        """Refuse a model whose vector for a fixed input is not the `stored` one."""
        if actual.shape != stored.shape or np.abs(actual - stored).max() > _PROBE_TOLERANCE:
            raise InputError(f"the model {self.name} has changed since this recipe was fitted")

    def to_state(self) -> State:
        return {"model": self.name, "revision": self.revision}

    @classmethod
    def from_state(cls, state: State) -> Self:
        name, revision = state["model"], state["revision"]
        require_valid(isinstance(name, str) and isinstance(revision, str | None), "model names")
        return cls(name, revision)


def read_probe(state: State) -> np.ndarray:
    probe = state["probe"]
    require_valid(probe.ndim == 1 and probe.dtype == np.float32 and len(probe), "model sizes")
    return probe


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` at unit length, as float32. A zero vector stays zero."""
    norms = np.sqrt(np.square(vectors, dtype=np.float64).sum(axis=-1, keepdims=True))
    return (vectors / np.where(norms > 0, norms, 1)).astype(np.float32)


@contextmanager
def translate_load_errors(model: ModelReference) -> Iterator[None]:
    """Raise `FileError` for the errors of the model libraries, which share no base class."""
    try:
        yield
    except NearkinError, MemoryError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise FileError(f"cannot load the model {model.name}: {cause}") from error


def _download_snapshot(name: str, revision: str | None, patterns: tuple[str, ...]) -> Path:
    """Return a directory in the hub's cache. The hub is contacted only if a file is missing."""
    if not find_spec("huggingface_hub"):
        raise MissingExtraError(
            f"the model {name} needs nearkin[models] for text, or nearkin[images] for images"
        )
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    options: dict[str, Any] = {"revision": revision, "allow_patterns": list(patterns)}
    try:
        with suppress(FileNotFoundError):
            return Path(snapshot_download(name, local_files_only=True, **options))
        if patterns == SETTINGS_PATTERNS:
            with disable_progress_bars():
                return Path(snapshot_download(name, **options))
        return Path(snapshot_download(name, **options))
    except Exception as error:  # The hub's client also raises its HTTP library's errors.
        raise FileError(
            f"the model {name} is not a directory, and could not be downloaded "
            f"({type(error).__name__})"
        ) from error
