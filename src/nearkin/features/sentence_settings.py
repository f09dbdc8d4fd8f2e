"""Read how a sentence model is to be run: its pooling, prefix and maximum length."""

import re
from dataclasses import dataclass
from typing import Self

from nearkin.errors import InputError
from nearkin.features.models import ModelReference, translate_load_errors
from nearkin.storage.archive import State, require_valid

POOLING_MODES = ("mean", "cls", "max", "lasttoken")
# The flags with which sentence-transformers stored the mode before version 5.4. Mean pooling
# divided by √length has the direction of mean pooling, and vectors are normalized.
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_SUPPORTED_MODULES = ("Transformer", "Pooling", "Normalize")
# Prefixes for symmetric comparison that these families require, but state only in their model card.
_PREFIXES = {r"\be5-(small|base|large)": "query: ", r"\bnomic-embed-text": "clustering: "}
# Attention takes memory quadratic in the window, so a model's own limit is followed up to here.
MAX_WINDOW_TOKENS = 8192


@dataclass(frozen=True)
class SentenceSettings:
    """`max_tokens` includes the special tokens."""

    pooling: str
    prefix: str
    max_tokens: int
    is_lowercased: bool = False
    #: Whether tokens past `max_tokens` are dropped, as in format version 1, and not windowed.
    is_truncated: bool = False

    @classmethod
    def from_model(cls, model: ModelReference) -> Self:
        """Read the sentence-transformers settings, or refuse those that cannot be followed."""
        with translate_load_errors(model):
            card = _read_model_card(model)
            source = _find_settings_source(model, card)
            transformer = source.read_settings("sentence_bert_config.json")
            max_tokens = transformer.get("max_seq_length") or _read_tokenizer_limit(model)
            prefix = _read_prefix(source, f"{model.name} {source.name} {_read_title(card)}")
            return cls(
                _read_pooling(source, has_prefix=bool(prefix)),
                prefix,
                min(max_tokens, MAX_WINDOW_TOKENS),
                bool(transformer.get("do_lower_case")),
            )

    @classmethod
    def from_version1_model(cls, model: ModelReference) -> Self:
        """Return the settings with which format version 1 ran `model`."""
        with translate_load_errors(model):
            is_cls = model.read_settings("1_Pooling/config.json").get("pooling_mode_cls_token")
            limit = _read_tokenizer_limit(model)
            limit = min(
                limit, model.read_settings("tokenizer_config.json").get("max_length") or limit
            )
            return cls("cls" if is_cls else "mean", "", limit, is_truncated=True)

    def to_state(self) -> State:
        return {
            "pooling": self.pooling,
            "prefix": self.prefix,
            "max_tokens": self.max_tokens,
            "lowercase": self.is_lowercased,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        pooling, prefix, max_tokens = state["pooling"], state["prefix"], state["max_tokens"]
        require_valid(pooling in POOLING_MODES and isinstance(prefix, str), "model settings")
        require_valid(type(max_tokens) is int and 0 < max_tokens <= MAX_WINDOW_TOKENS, "lengths")
        return cls(pooling, prefix, max_tokens, bool(state["lowercase"]))


def _read_model_card(model: ModelReference) -> str:
    path = model.fetch_files() / "README.md"
    return path.read_text("utf-8", "replace") if path.is_file() else ""


def _read_title(card: str) -> str:
    match = re.search(r"^# .*", card, re.MULTILINE)
    return match[0] if match else ""


def _find_settings_source(model: ModelReference, card: str) -> ModelReference:
    """Return `model`; or, for an ONNX conversion without settings, the model that it came from."""
    has_settings = model.read_settings("modules.json") or model.read_settings(
        "1_Pooling/config.json"
    )
    if has_settings or "library_name: transformers.js" not in card:
        return model
    base_model = re.search(r"^base_model:[\s-]*([\w.-]+/[\w.-]+)", card, re.MULTILINE)
    # A directory must work offline, so its settings have to be in it.
    if base_model and model.revision is not None:
        return ModelReference.from_name(base_model[1])
    return model


def _read_tokenizer_limit(model: ModelReference) -> int:
    limit = model.read_settings("tokenizer_config.json").get("model_max_length") or 10**30
    return min(limit, model.read_settings("config.json").get("max_position_embeddings") or 512)


def _read_prefix(model: ModelReference, names: str) -> str:
    settings = model.read_settings("config_sentence_transformers.json")
    if default_name := settings.get("default_prompt_name"):
        return settings["prompts"][default_name]
    matches = (
        prefix for name, prefix in _PREFIXES.items() if re.search(name, names, re.IGNORECASE)
    )
    return next(matches, "")


def _read_pooling(model: ModelReference, has_prefix: bool) -> str:
    """Return the pooling mode. Without settings it is the mean, as in sentence-transformers."""
    paths = {m["type"].rpartition(".")[2]: m["path"] for m in model.read_settings("modules.json")}
    if unsupported := [module for module in paths if module not in _SUPPORTED_MODULES]:
        raise _create_unsupported_error(model, f"a {unsupported[0]} module")
    settings = model.read_settings(f"{paths.get('Pooling', '1_Pooling')}/config.json")
    stated = settings.get("pooling_mode") or [
        m for f, m in _POOLING_FLAGS.items() if settings.get(f)
    ]
    modes = [stated] if isinstance(stated, str) else stated or ["mean"]
    mode = "mean" if modes == ["mean_sqrt_len_tokens"] else "+".join(modes)
    if mode not in POOLING_MODES:
        raise _create_unsupported_error(model, f"{mode} pooling")
    if has_prefix and settings.get("include_prompt") is False:
        raise _create_unsupported_error(model, "pooling that excludes its prompt")
    return mode


def _create_unsupported_error(model: ModelReference, feature: str) -> InputError:
    return InputError(
        f"the model {model.name} has {feature}, which nearkin does not run; choose another model, "
        "or compute the embeddings yourself and give them as vectors"
    )
