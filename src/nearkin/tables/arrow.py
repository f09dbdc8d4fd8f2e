"""Move arrays between NumPy, Python and Arrow.

``pyarrow.array``, ``pyarrow.scalar`` and ``Array.to_numpy`` import pandas wherever it is installed,
which takes longer than most commands do. The functions here work on buffers instead. For the same
reason, pass a compute function ``create_scalar(text)`` in place of a Python value.

``pa`` and ``pc`` are imported on first use, so that searching a plain array never loads Arrow.
"""

from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np


class _LazyModule:
    def __init__(self, module_name: str) -> None:
        self._module_name = module_name

    def __getattr__(self, name: str) -> Any:
        value = getattr(import_module(self._module_name), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.compute as pc
else:
    pa, pc = _LazyModule("pyarrow"), _LazyModule("pyarrow.compute")


def numpy_to_arrow(values: np.ndarray, nulls: np.ndarray | None = None) -> pa.Array:
    """Wrap a 1-D array of numbers, booleans or times. `nulls` is True where a cell is null."""
    arrow_type = pa.from_numpy_dtype(values.dtype)
    if values.dtype == bool:
        data = np.packbits(values, bitorder="little")
    elif values.dtype == "M8[D]":
        data = values.view(np.int64).astype(np.int32)
    else:
        data = np.ascontiguousarray(values).view(np.uint8)
    buffers = [_pack_validity(nulls), pa.py_buffer(data)]
    return pa.Array.from_buffers(arrow_type, len(values), buffers)


def arrow_to_numpy(array: pa.Array) -> np.ndarray:
    """Return the values of an array of numbers, booleans or times; null slots hold anything.

    The result may be a read-only view. A time of day becomes a timedelta since midnight.
    """
    arrow_type, types = array.type, pa.types
    if types.is_boolean(arrow_type):
        bits, count = np.frombuffer(array.buffers()[1] or b"", np.uint8), array.offset + len(array)
        return np.unpackbits(bits, count=count, bitorder="little")[array.offset :].view(bool)
    kind = "u" if types.is_unsigned_integer(arrow_type) else "i"
    if types.is_floating(arrow_type):
        kind = "f"
    size = arrow_type.bit_width // 8
    buffer, start = (array.buffers()[1], size * array.offset) if len(array) else (b"", 0)
    values = np.frombuffer(buffer, f"{kind}{size}", len(array), start)
    if types.is_date(arrow_type):
        return values.astype("M8[D]" if size == 4 else "M8[ms]").astype("M8[D]", copy=False)
    if types.is_temporal(arrow_type):
        kind = "M" if types.is_timestamp(arrow_type) else "m"
        return values.astype(np.int64, copy=False).view(f"{kind}8[{arrow_type.unit}]")
    return values


def get_null_mask(array: pa.Array) -> np.ndarray | None:
    """Return True where a cell is null, or None if no cell is."""
    return arrow_to_numpy(array.is_null()) if array.null_count else None


def with_nulls(strings: pa.Array, nulls: np.ndarray | None) -> pa.Array:
    """Return the same strings, null exactly where `nulls` is True."""
    offsets, data = get_string_buffers(strings)
    return wrap_string_buffers(offsets, data, nulls)


def wrap_string_buffers(
    offsets: np.ndarray, data: Any, nulls: np.ndarray | None = None
) -> pa.Array:
    """Return a large_string array whose cell i is ``data[offsets[i]:offsets[i + 1]]``."""
    buffers = [_pack_validity(nulls), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def get_string_buffers(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return the int64 offsets, starting at 0, and the uint8 data of a large_string array."""
    if not len(strings):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(strings) + 1, 8 * strings.offset)
    data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    return (offsets - offsets[0] if offsets[0] else offsets), data


def get_string_bytes(strings: pa.Array) -> bytes:
    """Return all cells end to end, for a quick test of which characters occur."""
    return get_string_buffers(strings)[1].tobytes()


def strings_to_arrow(strings: Sequence[str]) -> pa.Array:
    """Encode as UTF-8. A lone surrogate, which Python strings may hold, is kept."""
    data = "".join(strings).encode("utf-8", "surrogatepass")
    offsets = np.zeros(len(strings) + 1, np.int64)
    np.fromiter(map(len, strings), np.int64, len(strings)).cumsum(out=offsets[1:])
    if offsets[-1] != len(data):  # Turn character offsets into byte offsets.
        is_first_byte = np.frombuffer(data + b"\0", np.uint8) & 0xC0 != 0x80
        offsets = np.flatnonzero(is_first_byte)[offsets]
    return wrap_string_buffers(offsets, data)


def arrow_to_strings(strings: pa.Array) -> list[str]:
    """Decode a large_string array without nulls, keeping lone surrogates."""
    try:
        return strings.to_pylist()
    except UnicodeDecodeError:
        cells = strings.view(pa.large_binary()).to_pylist()
        return [cell.decode("utf-8", "surrogatepass") for cell in cells]


@lru_cache(maxsize=256)
def create_scalar(text: str) -> pa.Scalar:
    return strings_to_arrow([text])[0]


def join_strings(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    """Concatenate arrays of strings and constants, cell by cell."""
    operands = [create_scalar(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*operands, create_scalar(separator))


def match_strings(strings: pa.Array, pattern: str) -> np.ndarray:
    """Return True for each cell in which the RE2 `pattern` is found."""
    return arrow_to_numpy(pc.match_substring_regex(strings, pattern))


def take_cells(cells: pa.Array | pa.Table, rows: np.ndarray) -> Any:
    return cells.take(numpy_to_arrow(rows))


def merge_chunks(column: pa.ChunkedArray | pa.Array) -> pa.Array:
    """Return one array, without a copy if there is only one chunk."""
    if isinstance(column, pa.Array):
        return column
    chunks = column.chunks or [pa.nulls(0, column.type)]
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def _pack_validity(nulls: np.ndarray | None) -> pa.Buffer | None:
    return None if nulls is None else pa.py_buffer(np.packbits(~nulls, bitorder="little"))
