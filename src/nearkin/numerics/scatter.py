"""Copy rows to scattered positions in a large array, at the speed of a sequential copy."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from nearkin.runtime.jit import nonallocating_kernel
from nearkin.runtime.simd import intrinsic

_LINE_SIZE = 64

# A smaller destination stays in cache, where ordinary stores are faster. A shorter row consists
# mostly of partial cache lines.
MIN_STREAMED_ARRAY_BYTES = 2**25
MIN_STREAMED_ROW_BYTES = 4 * _LINE_SIZE


def scatter_rows(destination: np.ndarray, positions: np.ndarray, rows: np.ndarray) -> None:
    """Do `destination[positions] = rows`, for C-contiguous arrays and valid int64 `positions`."""
    row_size = destination[:1].nbytes
    destination_bytes, source_bytes = (a.reshape(-1).view(np.uint8) for a in (destination, rows))
    if destination.nbytes >= MIN_STREAMED_ARRAY_BYTES and row_size >= MIN_STREAMED_ROW_BYTES:
        _stream_rows(destination_bytes, positions, source_bytes, row_size)
    else:
        row_type = np.dtype((np.void, row_size))  # NumPy then copies each row with one memcpy.
        destination_bytes.view(row_type)[positions] = source_bytes.view(row_type)


@nonallocating_kernel
def _stream_rows(
    destination: np.ndarray, positions: np.ndarray, source: np.ndarray, row_size: int
) -> None:
    """Write whole cache lines past the cache: an ordinary store would first fetch each line."""
    address = np.int64(destination.ctypes.data)
    for row in range(len(positions)):
        target, origin = positions[row] * row_size, row * row_size
        lines_start = -(address + target) % _LINE_SIZE
        lines_stop = row_size - (row_size - lines_start) % _LINE_SIZE
        for offset in range(lines_start):
            destination[target + offset] = source[origin + offset]
        for offset in range(lines_start, lines_stop, _LINE_SIZE):
            _stream_line(destination, target + offset, source, origin + offset)
        for offset in range(lines_stop, row_size):
            destination[target + offset] = source[origin + offset]
    _fence_stores()


@intrinsic
def _stream_line(_: Any, destination: Any, target: Any, source: Any, origin: Any) -> Any:
    """Copy 64 bytes to the aligned `destination[target]`, with a non-temporal store."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        def emit_address(array_type: Any, array: Any, index: Any) -> Any:
            data = context.make_array(array_type)(context, builder, array).data
            line_type = ir.VectorType(ir.IntType(8), _LINE_SIZE)
            return builder.bitcast(builder.gep(data, [index]), line_type.as_pointer())

        line = builder.load(emit_address(source, *args[2:]), align=1)
        store = builder.store(line, emit_address(destination, *args[:2]), align=_LINE_SIZE)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    return types.void(destination, types.intp, source, types.intp), generate


@intrinsic
def _fence_stores(_: Any) -> Any:
    """Make earlier non-temporal stores visible to other threads."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate
