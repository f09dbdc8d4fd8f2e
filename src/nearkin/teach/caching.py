"""A cached property that is safe to read from several threads."""

import threading
from collections.abc import Callable
from typing import Any

from nearkin.runtime.threads import limit_blas_threads


class locked_cached_property[Value]:
    """Like `functools.cached_property`, with one lock for each property of each instance.

    A thread therefore waits only for the value that it reads, and no value is computed twice.
    """

    def __init__(self, compute_value: Callable[[Any], Value]) -> None:
        self.compute_value = compute_value
        self.name = compute_value.__name__
        self.__doc__ = compute_value.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        attributes = vars(instance)
        with attributes.setdefault(f"_{self.name}_lock", threading.RLock()):
            if self.name not in attributes:
                attributes[self.name] = self._call_function(instance)
        return attributes[self.name]

    def _call_function(self, instance: Any) -> Value:
        return self.compute_value(instance)


class single_threaded_property[Value](locked_cached_property[Value]):
    """A `locked_cached_property` that is computed with BLAS limited to one thread.

    The rounding of a matrix product depends on the thread count, and a lesson's state must not.
    """

    def _call_function(self, instance: Any) -> Value:
        with limit_blas_threads():
            return self.compute_value(instance)
