"""The page's wire format: the base classes of its messages, and the encoding of replies.

A message is a JSON object. Its "type" is the tag of one `Query` or `Command` subclass, and its
other keys are that subclass's fields in camel case. Each subclass is declared beside its handler.

A reply is binary, so that arrays reach the page without parsing. static/protocol.js decodes it:

    uint32   header length in bytes, little-endian
    JSON     {"reply": {...}, "arrays": [[key, dtype, byte offset, element count], ...]}
    bytes    the arrays: float32, int32 or uint8, little-endian
"""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

type Reply = dict[str, Any]
type HandlerTable = dict[type[Message], Callable[[Any], Reply | None]]

Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Verdict = Literal["same", "different", "unsure"]

# A JavaScript typed array can view a buffer only at a multiple of its element size.
ALIGNMENT_BYTES = 4


class Message(msgspec.Struct, tag_field="type", rename="camel", forbid_unknown_fields=True):
    """Base of `Query` and `Command`. A subclass gives its `tag` explicitly."""


class Query(Message, kw_only=True):
    """A message that changes nothing.

    `table_version` is the version of the rows that the page has loaded. Row ids of another
    version denote other rows, so such a message is rejected.
    """

    table_version: int | None = None


class Command(Message, kw_only=True):
    """A message that changes the session, provided that `revision` is its current revision."""

    revision: int
    table_version: int | None = None


def encode_reply(reply: Reply) -> bytes:
    """Encode `reply`. Its top-level NumPy arrays are flattened into the binary section."""
    fields, descriptors, blocks, offset = {}, [], [], 0
    for key, value in reply.items():
        if not isinstance(value, np.ndarray):
            fields[key] = value
            continue
        code = "f4" if value.dtype.kind == "f" else "u1" if value.dtype == np.uint8 else "i4"
        blocks.append(_pad_block(value.astype(f"<{code}").tobytes()))
        descriptors.append((key, np.dtype(code).name, offset, value.size))
        offset += len(blocks[-1])
    content = {"reply": fields, "arrays": descriptors}
    header = _pad_block(msgspec.json.encode(content, enc_hook=np.generic.item))
    return b"".join([len(header).to_bytes(4, "little"), header, *blocks])


def decode_reply(frame: bytes) -> Reply:
    """Invert `encode_reply`, for clients in Python."""
    data_offset = 4 + int.from_bytes(frame[:4], "little")
    header = msgspec.json.decode(frame[4:data_offset])
    return header["reply"] | {
        key: np.frombuffer(frame, dtype, count, data_offset + offset)
        for key, dtype, offset, count in header["arrays"]
    }


def _pad_block(block: bytes) -> bytes:
    return block + b" " * (-len(block) % ALIGNMENT_BYTES)
