"""Compile kernels with Numba, under options that keep them exact and thread-safe.

Every kernel releases the GIL and runs under `runtime.threads`: Numba's `parallel=True` is unsafe
with concurrent callers and after a fork.
"""

import inspect
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, get_protocol_members

import numba
from numba.core import event
from numba.extending import overload_method, register_jitable

from nearkin.runtime.jit_cache import KernelCache

type Kernel = Callable[..., Any]

_logger = logging.getLogger("nearkin")


def _create_decorator(**options: Any) -> Callable[[Kernel], Kernel]:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

    def compile_lazily(function: Kernel) -> Kernel:
        dispatcher = numba.njit(**options)(function)
        try:
            dispatcher._cache = KernelCache(function)
        except RuntimeError as error:  # No cache directory is writable, or there is no source file.
            _logger.info("nearkin: %s is compiled in every process: %s", function.__name__, error)
        return dispatcher

    return compile_lazily


#: Sums may be reassociated so that they vectorise. Full `fastmath` would assume finite values.
fast_kernel = _create_decorator(fastmath={"reassoc", "contract", "nsz"})

#: Arithmetic in the order written, for results that must have the same bits on every path.
strict_kernel = _create_decorator()

#: A strict kernel that allocates no array. Without reference counts, it compiles sooner and each
#: array argument costs a third as much to pass.
nonallocating_kernel = _create_decorator(_nrt=False)

_INLINE_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": False, "forceinline": True}

#: A function that kernels call. Its arithmetic is strict in any caller, and it allocates no array.
inline_kernel: Callable[[Kernel], Kernel] = register_jitable(**_INLINE_OPTIONS)


def register_kernel_methods[Interface: type](protocol: Interface) -> Interface:
    """Let kernels call the methods of `protocol` on any named tuple that implements them.

    A method is selected by the tuple's class at compile time, and compiled like an `inline_kernel`,
    so one generic kernel serves several metrics with no branch at run time.
    """
    options: dict[str, Any] = {"jit_options": _INLINE_OPTIONS, "strict": False}
    for name in get_protocol_members(protocol):
        if inspect.isfunction(stub := getattr(protocol, name)):

            def select_method(self: Any, *_: Any, name: str = name, **__: Any) -> Any:
                return getattr(self.instance_class, name, None)

            select_method.__signature__ = inspect.signature(stub)  # type: ignore[attr-defined]
            overload_method(numba.types.BaseNamedTuple, name, **options)(select_method)
    return protocol


def bind_kernel(
    kernel: Any, constant_args: tuple[Any, ...], example_args: tuple[Any, ...]
) -> Kernel:
    """Return `kernel` with its leading arguments bound, and without type dispatch on each call.

    Dispatch on a named tuple of ten arrays takes over a microsecond. Nothing checks the remaining
    arguments: they must have the dtypes, dimensions and layouts of `example_args`.
    """
    signature = tuple(map(numba.typeof, (*constant_args, *example_args)))
    return partial(kernel.compile(signature), *constant_args)


class _CompilationNotice(event.Listener):
    """Logs once why the first call is slow."""

    is_logged = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.is_logged and compilation.data["dispatcher"].__module__.startswith("nearkin"):
            self.is_logged = True
            _logger.warning("nearkin: compiling for this processor; later runs reuse the result.")

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
