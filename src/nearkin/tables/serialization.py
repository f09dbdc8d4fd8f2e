"""The stored form of columns. These keys are part of the `.nk` and `.lesson` formats.

``columns`` has an entry for each column, with its ``name``, its ``kind`` and these keys:

========= ==========================================================================================
kind      keys
========= ==========================================================================================
texts     nulls; optional cell_types and source
values    values, nulls; optional duration_unit (values are then int64 counts of it) and source
vectors   values; optional source
images    values, data and offsets (previews, a NUL after each); optional digests, white_levels and
          references
========= ==========================================================================================

``source`` is an Arrow IPC stream. ``texts`` holds the cells of all text columns, column after
column, as ``data`` (UTF-8) and ``offsets``: an archive member for each column would take a wide
table longer to store than to parse.

Version 1 has none of the optional keys and no ``texts``. There, each text column has its own
``data``, with a NUL after each cell, and ``offsets``.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from nearkin.storage.archive import State, require_valid
from nearkin.tables.arrow import get_string_buffers, pa, pc, wrap_string_buffers
from nearkin.tables.cells import CellType
from nearkin.tables.columns import Column, TextColumn, ValueColumn, VectorColumn
from nearkin.tables.images import IMAGE_SIDE, ImageColumn


def serialize_columns(columns: Mapping[str, Column]) -> State:
    entries = [{"name": name, **_serialize_column(column)} for name, column in columns.items()]
    arrays = [column.array for column in columns.values() if isinstance(column, TextColumn)]
    if not arrays:
        return {"columns": entries}
    offsets, data = get_string_buffers(pa.concat_arrays(arrays))
    return {"columns": entries, "texts": {"data": data, "offsets": offsets}}


def restore_columns(state: State) -> dict[str, Column]:
    """Validate and restore the columns. Call it inside `translate_state_errors`."""
    columns: dict[str, Column] = {}
    texts = _iter_text_arrays(state)
    for entry in state["columns"]:
        name = entry["name"]
        require_valid(isinstance(name, str), "column names")
        match entry["kind"]:
            case "texts":
                columns[name] = _restore_texts(entry, next(texts))
            case "values":
                columns[name] = _restore_values(entry)
            case "vectors":
                values = _validate_array(entry["values"], 2, "biuf", "vectors")
                columns[name] = VectorColumn(values, _restore_source(entry, len(values)))
            case "images":
                columns[name] = _restore_images(entry)
            case kind:
                raise ValueError(f"there is no column kind {kind!r}")
    return columns


def _serialize_column(column: Column) -> State:
    if isinstance(column, ImageColumn):
        return {
            "kind": "images",
            "values": column.values,
            **_pack_bytes(column.previews.tolist()),
            "digests": column.digests,
            "white_levels": column.white_levels,
            "references": column.to_strings() if any(column.references) else None,
        }
    state: State
    if isinstance(column, TextColumn):
        cell_types = column.cell_types
        state = {"kind": "texts", "nulls": column.nulls}
        state["cell_types"] = cell_types if isinstance(cell_types, np.ndarray) else int(cell_types)
    elif isinstance(column, ValueColumn):
        state = {"kind": "values", "values": column.values, "nulls": column.nulls}
        if column.values.dtype.kind == "m":
            unit, _ = np.datetime_data(column.values.dtype)
            state |= {"values": column.values.view(np.int64), "duration_unit": unit}
    else:
        state = {"kind": "vectors", "values": column.values}
    if column.source is not None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, column.source.schema) as writer:
            writer.write_table(column.source)
        state["source"] = np.frombuffer(sink.getvalue(), np.uint8)
    return state


def _iter_text_arrays(state: State) -> Iterator[pa.Array]:
    """Yield the cells of each text column."""
    entries = [entry for entry in state["columns"] if entry["kind"] == "texts"]
    if "texts" not in state:
        for entry in entries:
            terminated = wrap_string_buffers(*_validate_text(entry, is_terminated=True))
            yield pc.binary_slice(terminated.view(pa.large_binary()), 0, -1).view(pa.large_string())
        return
    offsets, data = _validate_text(state["texts"], is_terminated=False)
    row_count, remainder = divmod(len(offsets) - 1, len(entries))
    require_valid(remainder == 0, "offsets")
    for index in range(len(entries)):
        # A slice of one Arrow array would be pickled with the buffers of all columns.
        bounds = offsets[index * row_count : (index + 1) * row_count + 1]
        yield wrap_string_buffers(bounds - bounds[0], data[bounds[0] : bounds[-1]])


def _restore_texts(state: State, cells: pa.Array) -> TextColumn:
    cell_types = state.get("cell_types", 0)
    if isinstance(cell_types, np.ndarray):
        require_valid(cell_types.dtype == np.uint8, "cell types")
        require_valid(cell_types.shape == (len(cells),), "cell types")
        require_valid(cell_types.max(initial=0) <= max(CellType), "cell types")
    else:
        cell_types = CellType(cell_types)
    nulls = _validate_nulls(state["nulls"], len(cells))
    return TextColumn(cells, nulls, cell_types, _restore_source(state, len(cells)))


def _restore_values(state: State) -> ValueColumn:
    values = _validate_array(state["values"], 1, "biufM", "values")
    if (unit := state.get("duration_unit")) is not None:
        require_valid(values.dtype == np.int64 and unit in ("s", "ms", "us", "ns"), "durations")
        values = values.view(f"m8[{unit}]")
    nulls = _validate_nulls(state["nulls"], len(values))
    return ValueColumn(values, nulls, _restore_source(state, len(values)))


def _restore_images(state: State) -> ImageColumn:
    offsets, data = _validate_packed(state, is_terminated=True)
    previews = [data[start : end - 1].tobytes() for start, end in pairwise(offsets.tolist())]
    count = len(previews)
    values, digests = state["values"], state.get("digests")
    if digests is None:
        joined = b"".join(hashlib.sha256(preview).digest() for preview in previews)
        digests = np.frombuffer(joined, np.uint8).reshape(count, 32)
    white_levels = state.get("white_levels", np.zeros(count, np.int64))
    for array, shape, dtype in (
        (values, (count, 3 * IMAGE_SIDE**2), np.uint8),
        (digests, (count, 32), np.uint8),
        (white_levels, (count,), np.int64),
    ):
        require_valid(isinstance(array, np.ndarray), "images")
        require_valid(array.shape == shape and array.dtype == dtype, "images")
    references = state.get("references") or [""] * count
    require_valid(isinstance(references, list) and len(references) == count, "image references")
    require_valid(all(isinstance(cell, str) for cell in references), "image references")
    return ImageColumn(
        values,
        np.array(previews, object),
        digests,
        white_levels,
        np.full(count, None, object),
        np.array(references, object),
    )


def _restore_source(state: State, row_count: int) -> pa.Table | None:
    if state.get("source") is None:
        return None
    content = _validate_array(state["source"], 1, "u", "typed cells")
    try:
        source = pa.ipc.open_stream(pa.py_buffer(content)).read_all()
        source.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"typed cells are not valid: {error}") from error
    require_valid(source.shape == (row_count, 1), "typed cells")
    return source


def _pack_bytes(cells: Sequence[bytes]) -> State:
    lengths = np.fromiter(map(len, cells), np.int64, len(cells))
    data = np.frombuffer(b"\0".join([*cells, b""]), np.uint8)
    return {"data": data, "offsets": np.append(0, np.cumsum(lengths + 1))}


def _validate_text(state: State, is_terminated: bool) -> tuple[np.ndarray, np.ndarray]:
    offsets, data = _validate_packed(state, is_terminated)
    if data.max(initial=0) >= 0x80:
        str(data.data, "utf-8", "surrogatepass")  # Raises unless the cells are text.
        first_bytes = data[offsets[offsets < len(data)]]
        require_valid((first_bytes & 0xC0 != 0x80).all(), "offsets")  # None splits a character.
    return offsets, data


def _validate_packed(state: State, is_terminated: bool) -> tuple[np.ndarray, np.ndarray]:
    data = _validate_array(state["data"], 1, "u", "cells")
    offsets = _validate_array(state["offsets"], 1, "i", "offsets")
    require_valid(data.dtype == np.uint8, "cells")
    require_valid(offsets.dtype == np.int64 and len(offsets), "offsets")
    require_valid(offsets[0] == 0 and offsets[-1] == len(data), "offsets")
    require_valid((offsets[1:] >= offsets[:-1]).all(), "offsets")
    if is_terminated:
        require_valid(np.diff(offsets).all() and not data[offsets[1:] - 1].any(), "offsets")
    return offsets, data


def _validate_nulls(nulls: np.ndarray | None, row_count: int) -> np.ndarray | None:
    if nulls is not None:
        require_valid(len(_validate_array(nulls, 1, "b", "nulls")) == row_count, "nulls")
    return nulls


def _validate_array(array: object, ndim: int, dtype_kinds: str, name: str) -> np.ndarray:
    if not (
        isinstance(array, np.ndarray) and array.ndim == ndim and array.dtype.kind in dtype_kinds
    ):
        raise ValueError(f"{name} are not valid")
    return array
