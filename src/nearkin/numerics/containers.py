"""Convert third-party containers of numbers to NumPy arrays, exposing no masked value."""

import sys
from typing import Any

import numpy as np

_ROW_TYPES = (list, tuple, np.ndarray)


def to_numpy(values: Any) -> np.ndarray:
    """Return `values` as an array, which may share memory with them.

    Beyond what `numpy.asarray` does:

    - A masked entry becomes NaN, also in a list of masked rows; among non-numbers, None.
    - A PyTorch tensor, or a list of them, is detached and copied to the CPU.
    - bfloat16 and the 8-bit floats become float32, which holds them exactly.
    - A pandas, Polars or Arrow column of equal-length lists becomes a 2-D array.

    Raises
    ------
    ValueError
        If the rows have unequal lengths.
    """
    array = np.asarray(unwrap_arrays(values))
    if array.dtype == object and array.ndim == 1 and len(array) and _is_row(array[0]):
        array = np.asarray(unwrap_arrays(array.tolist()))
    # ml_dtypes, which JAX and TensorFlow use, registers its types with casts to the built-in ones.
    if array.dtype.isbuiltin == 2 and np.can_cast(array.dtype, np.float32):
        return array.astype(np.float32)
    return array


def unwrap_arrays(values: Any) -> Any:
    """Replace a masked array or a tensor, or each one in a list, by a plain array."""
    wrapper_types = _get_wrapper_types()
    if isinstance(values, wrapper_types):
        return _fill_masked(values) if isinstance(values, np.ndarray) else _convert_tensor(values)
    if isinstance(values, list | tuple) and any(
        issubclass(row_type, wrapper_types) for row_type in set(map(type, values))
    ):
        return [unwrap_arrays(row) for row in values]
    return values


def _get_wrapper_types() -> tuple[type, ...]:
    """Return the masked-array and tensor types. No instance exists of one that is not imported."""
    names = (("numpy.ma", "MaskedArray"), ("torch", "Tensor"))
    found = (getattr(sys.modules.get(module), name, None) for module, name in names)
    return tuple(filter(None, found))


def _is_row(value: Any) -> bool:
    return isinstance(value, _ROW_TYPES + _get_wrapper_types())


def _fill_masked(values: Any) -> np.ndarray:
    if not np.ma.is_masked(values):
        return values.data
    if values.dtype.kind in "biuf":
        return values.astype(np.result_type(values.dtype, np.float32)).filled(np.nan)
    return np.where(values.mask, np.array(None), values.data)


def _convert_tensor(tensor: Any) -> np.ndarray:
    is_narrow_float = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_narrow_float else tensor).to_dense().numpy(force=True)
