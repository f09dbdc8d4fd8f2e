"""Fit the encoder of each role, and restore an encoder from its stored method."""

from nearkin.errors import InputError
from nearkin.features.encoders.base import Encoder
from nearkin.features.encoders.categorical import CategoryEncoder
from nearkin.features.encoders.char_ngram import ReducedNgramEncoder
from nearkin.features.encoders.image_model import ImageModelEncoder
from nearkin.features.encoders.numeric import NumberEncoder
from nearkin.features.encoders.pixels import PixelEncoder
from nearkin.features.encoders.sparse_ngram import SparseNgramEncoder
from nearkin.features.encoders.text_model import TextModelEncoder
from nearkin.features.encoders.vector import VectorEncoder
from nearkin.storage.archive import State
from nearkin.tables.table import Table

# Each encoder under its stored "method". The keys are part of the file formats.
_ENCODER_TYPES: dict[str, type[Encoder]] = {
    "number": NumberEncoder,
    "category": CategoryEncoder,
    "vector": VectorEncoder,
    "pixels": PixelEncoder,
    "spelling": ReducedNgramEncoder,
    "ngrams": SparseNgramEncoder,
    "sentences": TextModelEncoder,
    "image model": ImageModelEncoder,
}


def fit_encoder(
    table: Table, name: str, role: str, *, scale: bool, sparse: bool, is_only_column: bool
) -> Encoder:
    """Fit the encoder that `role` gets without a pretrained model."""
    match role:
        case "vector":
            return VectorEncoder.fit(table, name, scale and not is_only_column)
        case "image":
            return PixelEncoder.fit(table, name)
        case "number":
            return NumberEncoder.fit(table, name, is_date=False, scale=scale)
        case _ if not scale:
            raise InputError(f"this metric needs numbers, but column {name!r} holds {role} values")
        case "date":
            return NumberEncoder.fit(table, name, is_date=True, scale=True)
        case "text":
            return (SparseNgramEncoder if sparse else ReducedNgramEncoder).fit(table, name)
    return CategoryEncoder.fit(table, name)


def encoder_from_state(state: State) -> Encoder:
    return _ENCODER_TYPES[state["method"]].from_state(state)
