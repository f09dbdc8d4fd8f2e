"""Cache compiled kernels on disk, and never load one that is stale or has another signature.

Numba's own cache detects changes only in a kernel's own file, although the functions that it calls
and the constants that it reads are compiled in. It also numbers its data files through a shared
index, so two processes that compile concurrently, or one that is killed, can pair a key with the
wrong code. Here Numba still selects the directory and serialises, but each entry is one file with a
digest of its key, its dependencies and its payload.
"""

import hashlib
import pickle
import secrets
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, serialize

from nearkin.runtime import simd

_DIGEST_SIZE = hashlib.sha256().digest_size


class KernelCache(caching.FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _EntryStore(function, Path(self.cache_path), self._impl.filename_base)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # On a full disk the next process compiles again.
            super().save_overload(signature, compiled)


class _EntryStore:
    """The cache files of one kernel. Numba calls `load` and `save`."""

    def __init__(self, function: Any, directory: Path, name: str) -> None:
        self.function, self.directory, self.name = function, directory, name
        # Hash sources at import, in case an upgrade replaces them under a running process.
        _hash_source(function.__code__.co_filename)
        # Every kernel depends on the compiler options and the intrinsics.
        self.runtime_digests = [
            _hash_source(Path(simd.__file__).with_name("jit.py")),
            _hash_source(simd.__file__),
        ]

    def load(self, key: Any) -> Any:
        try:
            content = self._get_path(key).read_bytes()
        except OSError:
            return None
        digest, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
        return pickle.loads(payload) if digest == self._compute_digest(key, payload) else None

    def save(self, key: Any, compiled: Any) -> None:
        path, payload = self._get_path(key), serialize.dumps(compiled)
        temporary_path = path.with_suffix(f".{secrets.token_hex(4)}")
        try:
            temporary_path.write_bytes(self._compute_digest(key, payload) + payload)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def _get_path(self, key: Any) -> Path:
        key_digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return self.directory / f"{self.name}.{key_digest}.nbc"

    def _compute_digest(self, key: Any, payload: bytes) -> bytes:
        visited: set[Any] = set()
        dependencies = [
            key,
            [module.__version__ for module in (numba, llvmlite, np)],
            numba.config.BOUNDSCHECK,  # type: ignore[attr-defined]
            self.runtime_digests,
            *_iter_dependencies(self.function, visited),
            *_iter_tuple_dependencies(key[0], visited),
        ]
        return hashlib.sha256(repr(dependencies).encode() + payload).digest()


@cache
def _hash_source(path: str | Path) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    except OSError as error:  # As in a frozen executable.
        raise RuntimeError(f"no source file to validate compiled code against: {path}") from error


def _iter_dependencies(function: Any, visited: set[Any]) -> Iterator[Any]:
    """Yield source digests of `function` and its callees in the package, and their constants."""

    def is_in_package(module_name: str) -> bool:
        return module_name.partition(".")[0] == function.__module__.partition(".")[0]

    visited.add(function)
    yield _hash_source(function.__code__.co_filename)
    modules = [value for value in function.__globals__.values() if isinstance(value, ModuleType)]
    scopes = [function.__globals__, *(vars(m) for m in modules if is_in_package(m.__name__))]
    for name, scope in product(_iter_global_names(function.__code__), scopes):
        value = getattr(scope.get(name), "py_func", scope.get(name))
        if isinstance(value, FunctionType):
            if is_in_package(value.__module__) and value not in visited:
                yield from _iter_dependencies(value, visited)
        elif isinstance(value, np.ndarray):
            yield value.dtype, value.tolist()
        elif isinstance(value, int | float | str | tuple | np.generic):
            yield value
        elif isinstance(value, type) and issubclass(value, tuple):
            yield getattr(value, "_fields", ())


def _iter_tuple_dependencies(argument_types: Any, visited: set[Any]) -> Iterator[Any]:
    """Yield the field names of named tuple arguments, and the dependencies of their methods."""
    for argument_type in argument_types:
        if isinstance(argument_type, numba.types.BaseNamedTuple):
            tuple_class = argument_type.instance_class  # type: ignore[attr-defined]
            yield tuple_class._fields
            for method in vars(tuple_class).values():
                is_method = isinstance(method, FunctionType) and not method.__name__.startswith("_")
                if is_method and method not in visited:
                    yield from _iter_dependencies(method, visited)
        if isinstance(argument_type, numba.types.BaseTuple):
            yield from _iter_tuple_dependencies(argument_type, visited)


def _iter_global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_global_names(constant)
