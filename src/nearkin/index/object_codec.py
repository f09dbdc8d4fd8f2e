"""Encode the Python objects among an index's items as JSON and arrays, for a file with no pickle.

Two kinds of space hold objects: ``function`` under the key ``objects``, and ``sets`` under
``elements``. A list of objects is stored as ``{"values": array}`` if all are numeric arrays of one
shape and type, and otherwise as ``{"objects": [...]}``, each a JSON scalar or ``[type, content]``.
"""

from typing import Any

import numpy as np

from nearkin.errors import InputTypeError
from nearkin.storage.archive import State

_COLLECTION_TYPES: dict[str, type] = {
    "list": list,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
}
_COLLECTION_TAGS = {collection_type: tag for tag, collection_type in _COLLECTION_TYPES.items()}


def encode_items(items: State) -> State:
    """Return the state of a space in the form that a file holds."""
    if items["kind"] == "function":
        return {"kind": "function", **_encode_list(items["objects"])}
    if items["kind"] == "sets":
        return items | {"elements": _encode_list(items["elements"])}
    return items


def decode_items(items: State) -> State:
    """Invert `encode_items`."""
    if items["kind"] == "function":
        return {"kind": "function", "objects": _decode_list(items)}
    if items["kind"] == "sets":
        return items | {"elements": _decode_list(items["elements"])}
    return items


def _encode_list(objects: list[Any]) -> State:
    is_uniform = objects and all(
        _is_numeric(item) and (item.shape, item.dtype) == (objects[0].shape, objects[0].dtype)
        for item in objects
    )
    if is_uniform:
        return {"values": np.stack(objects)}
    return {"objects": list(map(_encode_object, objects))}


def _decode_list(state: State) -> list[Any]:
    return list(state["values"] if "values" in state else map(_decode_object, state["objects"]))


def _is_numeric(item: Any) -> bool:
    return isinstance(item, np.ndarray | np.generic) and item.dtype.kind in "biufc"


def _encode_object(item: Any) -> Any:
    item_type = type(item)
    if item is None or item_type in (bool, int, float, str, np.str_):
        return item
    if _is_numeric(item):
        return ["array", np.asarray(item)]
    if item_type is bytes:
        return ["bytes", item.hex()]
    if item_type is dict:
        return ["dict", list(map(_encode_object, item.items()))]
    if item_type in _COLLECTION_TAGS:
        return [_COLLECTION_TAGS[item_type], list(map(_encode_object, item))]
    raise InputTypeError(
        "an index file holds numbers, text, bytes, arrays and plain collections of them, but no "
        f"{item_type.__name__}; pickle the index instead"
    )


def _decode_object(stored: Any) -> Any:
    if not isinstance(stored, list):
        return stored
    tag, content = stored
    if tag == "array":
        return content[()]
    if tag == "bytes":
        return bytes.fromhex(content)
    return (dict if tag == "dict" else _COLLECTION_TYPES[tag])(map(_decode_object, content))
