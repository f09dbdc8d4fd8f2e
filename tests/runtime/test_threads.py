"""Thread pools that last for one call, and the BLAS thread count that they share."""

import threading
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor
from importlib import import_module

import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from nearkin.runtime.threads import limit_blas_threads, map_in_threads, raise_if_cancelled


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in ThreadpoolController().select(user_api="blas").info()}


@pytest.fixture
def three_blas_threads():
    import_module("scipy.linalg")
    original = threadpool_limits(3, user_api="blas")
    with threadpool_limits({}):  # Leaving a `with` lets other threads set the count.
        pass
    yield
    with original:
        pass


@pytest.mark.parametrize("is_main_first", [True, False])
def test_last_holder_restores_blas_threads(is_main_first, three_blas_threads):
    assert get_blas_thread_counts() == {3}
    first, second = limit_blas_threads(), limit_blas_threads()
    with ThreadPoolExecutor(1) as pool:
        runners = [lambda call: call(), lambda call: pool.submit(call).result()]
        run_first, run_second = runners if is_main_first else runners[::-1]
        run_first(first.__enter__)
        run_second(second.__enter__)
        run_first(lambda: first.__exit__(None, None, None))
        assert get_blas_thread_counts() == {1}
        run_second(lambda: second.__exit__(None, None, None))
    assert get_blas_thread_counts() == {3}


def test_results_are_ordered_and_few_tasks_run_ahead():
    tasks = iter(range(100))
    results = map_in_threads(lambda task: task * 2, tasks, 2)
    assert [next(results), next(results)] == [0, 2]
    assert next(tasks) < 10


def test_closing_results_cancels_running_task():
    has_started, was_cancelled = threading.Event(), threading.Event()

    def run_task(task):
        if task == 0:
            return has_started.wait(60)
        has_started.set()
        with pytest.raises(CancelledError):
            for _ in range(6000):
                raise_if_cancelled()
                time.sleep(0.01)
        return was_cancelled.set()

    results = map_in_threads(run_task, range(2), 2)
    assert next(results)
    results.close()
    assert was_cancelled.is_set()
