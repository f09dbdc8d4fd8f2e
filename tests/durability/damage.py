"""Corrupt the bytes of a file, or the values in the tree of a well-formed one."""

import copy

import numpy as np

INVALID_VALUES = [None, True, -1, 0, 1, 2.5, 10**12, 10**30, np.nan, np.inf]
INVALID_VALUES += ["", "x", [], [[]], [-1], {}]
DTYPES = ["?", "u1", "i1", "i4", ">i4", "i8", "u8", "f2", "f4", "f8", ">f8", "c16", "M8[s]"]


def choose_one(rng, choices):
    return choices[rng.integers(len(choices))]


def corrupt_bytes(content, rng):
    """Flip a bit, or overwrite, delete or repeat a range; most often near either end."""
    size = len(content)
    margin = int(rng.integers(min(size, 600)))
    start = choose_one(rng, [margin, size - 1 - margin, int(rng.integers(size))])
    stop = min(start + choose_one(rng, [1, 4, 64, 512]), size)
    flipped = bytes([content[start] ^ 1 << int(rng.integers(8))]) + content[start + 1 : stop]
    length, repeated = stop - start, content[start:stop] * 2
    replacements = [flipped, flipped, bytes(length), rng.bytes(length), b"", repeated]
    return content[:start] + choose_one(rng, replacements) + content[stop:]


def iter_key_paths(node, prefix=()):
    """Yield the key path of each value, taking only the ends of a long list."""
    if isinstance(node, dict | list):
        keys = list(node) if isinstance(node, dict) else list(range(len(node)))
        for key in keys if isinstance(node, dict) or len(keys) < 7 else (keys[0], keys[-1]):
            yield (*prefix, key)
            yield from iter_key_paths(node[key], (*prefix, key))


def iter_corrupt_arrays(array, rng):
    yield from (array[:0], array[1:], array[::-1], array[..., 1:], array[..., :0], array[None])
    yield from (array.T, array.ravel(), np.asfortranarray(array), np.concatenate([array, array]))
    yield from (np.zeros_like(array), np.zeros(()), np.empty((10**12, 0)), np.empty((0, 10**12)))
    for dtype in DTYPES:
        yield array.astype(dtype)
    extremes = [np.nan, np.inf, 1e300, 1e-320] if array.dtype.kind == "f" else [2**31 - 1, 2**62]
    for value in [-1, 0, 1, 200, *extremes] if array.size else []:
        changed = array.copy()
        changed.flat[rng.integers(array.size)] = np.array(value).astype(array.dtype)
        yield changed


def iter_corrupt_states(tree, rng):
    """Yield (description, copy of `tree`) with one value deleted or replaced, in every way."""
    for key_path in iter_key_paths(tree):
        value = tree
        for key in key_path:
            value = value[key]
        replacements = [..., *INVALID_VALUES, np.arange(3)]
        if isinstance(value, np.ndarray):
            with np.errstate(all="ignore"):
                replacements += iter_corrupt_arrays(np.atleast_1d(value), rng)
        elif type(value) is int:
            replacements += [value - 1, value + 1]
        elif isinstance(value, list):
            replacements += [value[::-1], value * 2]
        for replacement in replacements:
            yield f"{key_path} = {replacement!r:.200}", replace_value(tree, key_path, replacement)


def replace_value(node, key_path, replacement):
    """Return a copy of `node` with the value at `key_path` replaced, or deleted for `...`."""
    node, key = copy.copy(node), key_path[0]
    if key_path[1:]:
        node[key] = replace_value(node[key], key_path[1:], replacement)
    elif replacement is ...:
        del node[key]
    else:
        node[key] = replacement
    return node


def sample_cases(cases, count, rng):
    cases = list(cases)
    return [cases[i] for i in rng.permutation(len(cases))[:count]]
