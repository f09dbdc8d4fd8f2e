"""Show a progress bar for long operations, on a terminal only."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

# An operation that ends sooner shows nothing, and does not import Rich.
DISPLAY_DELAY_SECONDS = 2.0


@contextmanager
def track_progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a callback that takes each further amount of completed work, from one thread."""
    start_time = time.monotonic()
    completed = 0.0
    bar: Any = None

    def advance_progress(amount: float) -> None:
        nonlocal completed, bar
        completed += amount
        if bar is None:
            if time.monotonic() - start_time < DISPLAY_DELAY_SECONDS or not _can_display():
                return
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            exit_stack.enter_context(bar)
            bar.add_task(description, total=total)
        bar.update(bar.task_ids[0], completed=completed)

    with ExitStack() as exit_stack:
        yield advance_progress


def _can_display() -> bool:
    # Worker threads share the terminal, and would each draw a bar of their own.
    is_main_thread = threading.current_thread() is threading.main_thread()
    return is_main_thread and sys.stderr is not None and sys.stderr.isatty()
