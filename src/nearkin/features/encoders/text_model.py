"""Encode text by its meaning, with a pretrained sentence model."""

import json
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import batched
from pathlib import Path
from typing import Self

import numpy as np

from nearkin.errors import FileError
from nearkin.features.encoders.base import factorize_texts
from nearkin.features.models import (
    SAFETENSORS_PATTERNS,
    ModelReference,
    normalize_rows,
    read_probe,
    require_extra,
    translate_load_errors,
)
from nearkin.features.sentence_settings import SentenceSettings
from nearkin.runtime.progress import track_progress
from nearkin.runtime.threads import resolve_thread_count
from nearkin.storage.archive import State
from nearkin.tables.table import Table

# Tokens per call of the network: enough to saturate the matrix products, and to fit the cache.
BATCH_TOKENS = 1024
# Texts tokenized at a time. More form fuller batches of equal length, and take more memory.
CHUNK_TEXTS = 8192

_ONNX_FILES = ("onnx/model.onnx", "model.onnx")
_ONNX_PATTERNS = tuple(f"{name}*" for name in _ONNX_FILES)  # With their external data.
_PROBE_TEXT = "A stored sentence shows whether the model is still the same."

#: Maps int64 token ids of shape (texts, tokens) to hidden states (texts, tokens, dimension).
type Network = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class TextModelEncoder:
    """The model's sentence vector, at unit length.

    A text over the model's limit is split into windows, whose vectors are averaged by length.
    """

    model: ModelReference
    #: None in format version 1, which stored none.
    settings: SentenceSettings | None
    #: The vector of `_PROBE_TEXT`, by which a changed model is detected.
    probe: np.ndarray

    @classmethod
    def fit(cls, model: ModelReference) -> Self:
        settings = SentenceSettings.from_model(model)
        return cls(model, settings, _load_embedder(model, settings).embed_texts([_PROBE_TEXT])[0])

    @property
    def feature_count(self) -> int:
        return len(self.probe)

    @cached_property
    def _embedder(self) -> SentenceEmbedder:
        settings = self.settings or SentenceSettings.from_version1_model(self.model)
        embedder = _load_embedder(self.model, settings)
        self.model.check_probe(self.probe, embedder.embed_texts([_PROBE_TEXT])[0])
        return embedder

    def get_content_keys(self, table: Table, name: str) -> list[str]:
        return table.get_strings(name)

    def encode_column(self, table: Table, name: str) -> np.ndarray:
        texts, inverse = factorize_texts(table, name)
        features = np.empty((len(texts), self.feature_count), np.float32)
        with track_progress(f"Encoding {name}", len(texts)) as advance:
            for start in range(0, len(texts), CHUNK_TEXTS):
                chunk = slice(start, start + CHUNK_TEXTS)
                features[chunk] = self._embedder.embed_texts(texts[chunk], advance)
        return features[inverse]

    def to_state(self) -> State:
        state = {"method": "sentences", **self.model.to_state(), "probe": self.probe}
        return state if self.settings is None else state | {"settings": self.settings.to_state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        settings = SentenceSettings.from_state(state["settings"]) if "settings" in state else None
        return cls(ModelReference.from_state(state), settings, read_probe(state))


class SentenceEmbedder:
    """A loaded tokenizer and network."""

    def __init__(self, model: ModelReference, settings: SentenceSettings) -> None:
        require_extra("models", f"the sentence model {model.name}")
        from tokenizers import Tokenizer

        self._model, self._settings = model, settings
        with translate_load_errors(model):
            self._network = _load_network(model)
            definition = model.read_settings("tokenizer.json") | {
                "padding": None,
                "truncation": None,
            }
            tokenizer = Tokenizer.from_str(json.dumps(definition))
            # tokenizers 1 encodes only once compiled; transformers still requires version 0.
            self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
            # The special tokens around a text, such as [CLS] and [SEP].
            wrapped = self._tokenizer.encode("a").ids
            bare = self._tokenizer.encode("a", add_special_tokens=False).ids
            start = wrapped.index(bare[0])
            self._leading_ids, self._trailing_ids = wrapped[:start], wrapped[start + len(bare) :]
            self._prefix_ids = self._tokenize_texts([settings.prefix])[0]

    def embed_texts(
        self, texts: list[str], advance: Callable[[float], None] = lambda amount: None
    ) -> np.ndarray:
        """Return a unit vector for each text. `advance` gets the number of texts done."""
        # A batch holds windows of one length. Padding would change the last bits of a vector.
        windows_by_length: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        window_rows: list[int] = []
        window_weights: list[float] = []
        prefixed = [self._settings.prefix + text for text in texts]
        for row, ids in enumerate(self._tokenize_texts(prefixed)):
            windows = self._split_windows(ids)
            for window in windows:
                windows_by_length[len(window)].append((len(window_rows), window))
                window_rows.append(row)
                window_weights.append(len(window) / sum(map(len, windows)))
        vectors: dict[int, np.ndarray] = {}
        for length, entries in windows_by_length.items():
            for batch in batched(entries, max(BATCH_TOKENS // length, 1), strict=False):
                indices, window_ids = zip(*batch, strict=True)
                with translate_load_errors(self._model):
                    states = self._network(np.array(window_ids, np.int64))
                vectors.update(zip(indices, normalize_rows(self._pool_states(states)), strict=True))
                advance(sum(window_weights[index] for index in indices))
        sums = np.zeros((len(texts), len(vectors[0])))
        for index, (row, weight) in enumerate(zip(window_rows, window_weights, strict=True)):
            sums[row] += weight * vectors[index]
        return normalize_rows(sums)

    def _tokenize_texts(self, texts: list[str]) -> list[list[int]]:
        texts = [text.encode(errors="replace").decode().strip() for text in texts]  # No surrogates.
        if self._settings.is_lowercased:
            texts = [text.lower() for text in texts]
        return [e.ids for e in self._tokenizer.encode_batch(texts, add_special_tokens=False)]

    def _split_windows(self, ids: list[int]) -> list[list[int]]:
        """Split a prefixed text into the fewest windows of equal size, each with the prefix."""
        capacity = self._settings.max_tokens - len(self._leading_ids) - len(self._trailing_ids)
        if len(ids) <= capacity or self._settings.is_truncated:
            # A tokenizer without special tokens gives a blank text no token at all.
            return [[*self._leading_ids, *ids[:capacity], *self._trailing_ids] or [0]]
        body = ids[len(self._prefix_ids) :]
        window_count = -(-len(body) // max(capacity - len(self._prefix_ids), 1))
        parts = batched(body, -(-len(body) // window_count), strict=False)
        return [[*self._leading_ids, *self._prefix_ids, *p, *self._trailing_ids] for p in parts]

    def _pool_states(self, states: np.ndarray) -> np.ndarray:
        match self._settings.pooling:
            case "cls":
                return states[:, 0]
            case "lasttoken":
                return states[:, -1]
            case "max":
                return states.max(axis=1)
        return states.mean(axis=1, dtype=np.float64)


_load_embedder = lru_cache(maxsize=2)(SentenceEmbedder)


def _load_network(model: ModelReference) -> Network:
    """Load the ONNX graph; or, if the model has none, its safetensors with PyTorch."""
    directory = model.fetch_files(*_ONNX_PATTERNS)
    for name in _ONNX_FILES:
        if (directory / name).is_file():
            return _load_onnx_network(directory / name)
    if model.revision is None and not any(directory.glob(SAFETENSORS_PATTERNS[0])):
        raise FileError(f"{model.name} has no {', '.join(_ONNX_FILES)} or model.safetensors")
    require_extra("images", f"{model.name} has no ONNX weights, and running it with PyTorch")
    return _load_torch_network(model.fetch_files(*SAFETENSORS_PATTERNS))


def _load_onnx_network(path: Path) -> Network:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = resolve_thread_count(None)
    # Idle threads that spin would slow down the search or fit that follows.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # ONNX Runtime does not follow the symbolic links of the hub's cache to external weights.
    files = {file.name: np.memmap(file, mode="r") for file in path.parent.glob(f"{path.name}?*")}
    if files:
        sizes = list(map(len, files.values()))
        options.add_external_initializers_from_files_in_memory([*files], [*files.values()], sizes)
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    input_names = [node.name for node in session.get_inputs()]
    output_names = [node.name for node in session.get_outputs() if len(node.shape) == 3][:1]

    def run_network(ids: np.ndarray) -> np.ndarray:
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape, np.int64)[1],
        }
        return session.run(output_names, {name: inputs[name] for name in input_names})[0]

    return run_network


def _load_torch_network(directory: Path) -> Network:
    import torch

    from nearkin.features.torch_models import load_transformers_model

    network = load_transformers_model(directory)

    @torch.inference_mode()
    def run_network(ids: np.ndarray) -> np.ndarray:
        # One text per call: PyTorch's matrix products round differently for each batch size.
        rows = torch.from_numpy(ids).split(1)
        return np.concatenate([network(input_ids=row).last_hidden_state.numpy() for row in rows])

    return run_network
