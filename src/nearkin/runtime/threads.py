"""Run tasks on thread pools that last for one call, so that callers and forks are independent."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController, get_cached_controller

from nearkin.validation import validate_count

_CPU_COUNT = os.process_cpu_count() or 1

# In a pool thread, `is_cancelled` is the event of its `map_in_threads` call.
_worker = threading.local()


def resolve_thread_count(threads: int | None) -> int:
    """Return `threads`, or for None the number of CPUs that this process may use."""
    return _CPU_COUNT if threads is None else validate_count(threads, "threads")


def map_in_threads[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task], thread_count: int
) -> Iterator[Result]:
    """Yield `function(task)` in order, running only a few tasks ahead to bound memory."""
    if thread_count == 1:
        yield from map(function, tasks)
        return
    is_cancelled = threading.Event()
    pool = ThreadPoolExecutor(
        thread_count, initializer=setattr, initargs=(_worker, "is_cancelled", is_cancelled)
    )
    try:
        yield from pool.map(function, tasks, buffersize=2 * thread_count)
    finally:
        is_cancelled.set()
        pool.shutdown(cancel_futures=True)


def raise_if_cancelled() -> None:
    """Abort a long task of `map_in_threads` whose caller has stopped, as after Ctrl-C."""
    if hasattr(_worker, "is_cancelled") and _worker.is_cancelled.is_set():
        raise CancelledError


class _BlasLimit:
    """The BLAS thread count is process-wide: the first holder sets it, and the last restores it."""

    def __init__(self) -> None:
        self.reset_state()

    def reset_state(self) -> None:
        self.lock = threading.Lock()
        self.holder_count = 0
        self.limiter: Any = None


_blas_limit = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_blas_limit.reset_state)


def _release_ownership(controller: ThreadpoolController) -> None:
    """threadpoolctl ignores other threads until the last one to set a limit has left a `with`."""
    with controller.select(user_api=[]).limit():
        pass


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Keep matrix products on the calling thread, so that they do not compete with our threads."""
    controller = get_cached_controller().select(user_api="blas")
    with _blas_limit.lock:
        if _blas_limit.holder_count == 0:
            _blas_limit.limiter = controller.limit(limits=1)
            _release_ownership(controller)
        _blas_limit.holder_count += 1
    try:
        yield
    finally:
        with _blas_limit.lock:
            _blas_limit.holder_count -= 1
            if _blas_limit.holder_count == 0:
                _blas_limit.limiter.restore_original_limits()
                _release_ownership(controller)
