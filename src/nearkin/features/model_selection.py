"""Decide which pretrained model, if any, encodes a text or image column, and state why."""

import os
import re
from collections.abc import Mapping
from statistics import mean
from typing import NamedTuple

import numpy as np

from nearkin.errors import FileError, InputError, InputTypeError, MissingExtraError
from nearkin.features.encoders.image_model import DEFAULT_IMAGE_MODEL, ImageModelEncoder
from nearkin.features.encoders.pixels import get_image_column
from nearkin.features.encoders.text_model import TextModelEncoder
from nearkin.features.models import ModelReference, is_extra_installed
from nearkin.formatting import format_names
from nearkin.tables.images import open_image
from nearkin.tables.notation import sample_strings
from nearkin.tables.table import Table

#: "auto", "none", None, a hub name or a directory; or one of those for each column, by name.
type ModelOption = str | os.PathLike[str] | Mapping[str, str | os.PathLike[str] | None] | None

DEFAULT_TEXT_MODEL = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_TEXT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

#: If this environment variable is 0, "auto" never downloads or loads a model.
AUTO_MODELS_VARIABLE = "NEARKIN_AUTO_MODELS"

# Names and codes have fewer words than this on average, and are compared by their spelling.
MIN_PROSE_WORDS = 4
# Function words make up 15% to 40% of English prose, and under 3% of other languages and of lists.
MIN_ENGLISH_SHARE = 0.06
_ENGLISH_WORDS = frozenset(
    {"the", "and", "of", "to", "for", "with", "from", "on", "at", "by", "about", "not", "it"}
    | {"is", "are", "be", "have", "has", "can", "does", "my", "you", "your", "this", "that"}
    | {"how", "what", "why", "when", "which"}
)
# About three minutes of the default model on two cores.
MAX_AUTO_CHARACTERS = 5_000_000

# Smaller images, such as digits and icons, have nothing that a model finds and pixels do not.
MIN_PHOTOGRAPH_SIDE = 64
# The paper of a scan is one narrow band of gray levels that covers at least this share of it.
MIN_PAPER_SHARE = 0.7
IMAGE_SAMPLE_SIZE = 32


class ModelChoice(NamedTuple):
    """A model's encoder, or None to use n-grams or pixels; with one line on the reason."""

    encoder: TextModelEncoder | ImageModelEncoder | None
    note: str | None = None


def select_models(
    table: Table, roles: dict[str, str], model: ModelOption
) -> dict[str, ModelChoice]:
    """Resolve `model` for each text and image column among the used `roles`."""
    choices = {}
    for name, requested in _assign_models(table, roles, model).items():
        is_text = roles[name] == "text"
        if requested == "auto":
            choices[name] = (_select_text_model if is_text else _select_image_model)(table, name)
        elif requested != "none":
            encoder_type = TextModelEncoder if is_text else ImageModelEncoder
            encoder = encoder_type.fit(ModelReference.from_name(requested))
            choices[name] = ModelChoice(encoder, f"{name}: compared with the model {requested}.")
    return choices


def _assign_models(table: Table, roles: dict[str, str], model: ModelOption) -> dict[str, str]:
    """Return the model asked for each column. A named model goes to the columns of its modality."""
    names = [name for name, role in roles.items() if role in ("text", "image")]
    if isinstance(model, Mapping):
        models = {table.resolve_name(name): os.fspath(m or "none") for name, m in model.items()}
        if unsuitable := [name for name in models if name not in names]:
            raise InputError(f"column {unsuitable[0]!r} is not compared as text or as an image")
        return models
    if not isinstance(model, str | os.PathLike | None):
        raise InputTypeError(f"model must be a name, a directory or a dict, not {model!r}")
    if model in (None, "none", "auto"):
        return dict.fromkeys(names, os.fspath(model or "none"))
    model = os.fspath(model)
    modality = "image" if names and ModelReference.from_name(model).is_image_model() else "text"
    if modality not in roles.values():
        raise InputError(
            f"the model {model} needs a column with the role {modality}, but there is none among "
            f"{format_names(list(roles))}"
        )
    return {name: model for name in names if roles[name] == modality}


def _select_text_model(table: Table, name: str) -> ModelChoice:
    texts = sample_strings(table.get_column(name)) or [""]
    words = re.findall(r"[^\W\d_]+", " ".join(text[:2000] for text in texts).lower())
    # Chinese and Japanese put no spaces between words, so their length counts too.
    word_count = mean(len(text.split()) if text.isascii() else len(text) / 6 for text in texts)
    reason: str | None
    if word_count < MIN_PROSE_WORDS or not words:
        reason = "its texts are short names or codes"
    elif mean(word in _ENGLISH_WORDS for word in words) < MIN_ENGLISH_SHARE:
        reason = f"it is not English prose (for other languages: --model {MULTILINGUAL_TEXT_MODEL})"
    elif sum(map(len, set(table.get_strings(name)))) > MAX_AUTO_CHARACTERS:
        reason = (
            f"a model would take more than a few minutes (--model {DEFAULT_TEXT_MODEL} uses one)"
        )
    else:
        encoder, reason = _fit_default_model(TextModelEncoder, DEFAULT_TEXT_MODEL, "models")
        if encoder is not None:
            note = f"{name}: compared by meaning with {DEFAULT_TEXT_MODEL}, as it is English prose."
            return ModelChoice(encoder, note)
    return ModelChoice(None, f"{name}: compared by spelling, as {reason}.")


def _select_image_model(table: Table, name: str) -> ModelChoice:
    reason: str | None = "they look like digits or scans"
    if _has_photographs(table, name):
        encoder, reason = _fit_default_model(ImageModelEncoder, DEFAULT_IMAGE_MODEL, "images")
        if encoder is not None:
            note = (
                f"{name}: compared by content with {DEFAULT_IMAGE_MODEL}, as they are photographs."
            )
            return ModelChoice(encoder, note)
        reason = f"{reason}; pixels do not suit photographs"
    return ModelChoice(None, f"{name}: compared by pixels, as {reason}.")


def _fit_default_model(
    encoder_type: type[TextModelEncoder | ImageModelEncoder], model: str, extra: str
) -> ModelChoice:
    """Return the fitted encoder, or else the reason why the model is unavailable."""
    if os.environ.get(AUTO_MODELS_VARIABLE) == "0":
        return ModelChoice(None, f"{AUTO_MODELS_VARIABLE} is 0")
    if not is_extra_installed(extra):
        return ModelChoice(
            None, f"a pretrained model needs nearkin[{extra}], which is not installed"
        )
    try:
        return ModelChoice(encoder_type.fit(ModelReference.from_name(model)))
    except (FileError, MissingExtraError) as error:
        return ModelChoice(None, str(error))


def _has_photographs(table: Table, name: str) -> bool:
    """Whether at least a quarter of a sample of the images are photographs."""
    column = get_image_column(table, name)
    # Ordered by digest, so that the sample does not depend on the order of the rows.
    rows = np.lexsort(column.digests.T[:8])[:IMAGE_SAMPLE_SIZE]
    previews = [open_image(preview) for preview in column.previews[rows] if preview]
    verdicts = [_is_photograph(np.asarray(preview.convert("RGB"))) for preview in previews]
    return 4 * sum(verdicts) >= len(verdicts) > 0


def _is_photograph(pixels: np.ndarray) -> bool:
    """Whether RGB `pixels` are large enough, and are not colorless marks on uniform paper."""
    if max(pixels.shape[:2]) <= MIN_PHOTOGRAPH_SIDE:
        return False
    gray = pixels.mean(axis=2)
    paper_level = np.median(gray)
    paper_share = np.mean(np.abs(gray - paper_level) < 48)
    is_paper = (paper_level > 176 or paper_level < 24) and paper_share >= MIN_PAPER_SHARE
    chroma = pixels - gray[:, :, None]
    colored_share = np.mean(np.abs(chroma - np.median(chroma, axis=(0, 1))).max(axis=2) > 16)
    return not (is_paper and colored_share < 0.03)
