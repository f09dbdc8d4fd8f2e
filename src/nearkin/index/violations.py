"""Stop an index from searching with pivots once its function is known not to be a metric."""

from collections.abc import Iterator
from contextlib import contextmanager

from nearkin.spaces.callable_metric import MetricViolationError, create_metric_error


class ViolationLatch:
    """Set by the first `MetricViolationError`, and never cleared.

    A later search might trip over no violation and still miss neighbours, so it must not run. The
    first error's text is not kept: it quotes items, which may be removed before a save.
    """

    is_violated = False

    @contextmanager
    def record_violations(self) -> Iterator[None]:
        """Set the latch if the block raises a `MetricViolationError`."""
        try:
            yield
        except MetricViolationError:
            self.is_violated = True
            raise

    @contextmanager
    def guard_search(self) -> Iterator[None]:
        """Refuse to run the block if the latch is set, and record its violations."""
        if self.is_violated:
            raise create_metric_error(
                "this index has seen it violate the triangle inequality or another axiom, and "
                "refuses further searches. Build it again without pivots=, or load it with "
                "pivots=False"
            )
        with self.record_violations():
            yield
