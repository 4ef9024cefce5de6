"""Where tasks run, and what they leave behind."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import threadpoolctl
from tqdm import tqdm

from bayesmix import parallel


def test_tasks_move_to_other_processes_only_once_they_have_taken_long_enough(monkeypatch):
    monkeypatch.setattr(parallel, "_cpu_count", lambda: 2)
    for spent, here in ((-1000, True), (1000, False)):
        found = parallel.Pool(spent=spent).map(lambda n: (n, os.getpid()), range(4), tqdm(disable=True))
        assert [(n, pid == os.getpid()) for n, pid in found] == [(n, here) for n in range(4)]


def in_a_passing_thread(function, *arguments):
    """A thread that has ended keeps no claim on BLAS's count."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


def test_threads_that_end_in_the_order_that_they_began_leave_blas_as_it_was():
    two = in_a_passing_thread(threadpoolctl.threadpool_limits, 2, "blas")
    before, limits = threadpoolctl.threadpool_info(), [ExitStack(), ExitStack()]
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        for thread, limit in zip((first, second), limits):
            thread.submit(lambda limit=limit: limit.enter_context(parallel.one_blas_thread())).result()
        for thread, limit in zip((first, second), limits):
            thread.submit(limit.close).result()
    after = threadpoolctl.threadpool_info()
    in_a_passing_thread(two.restore_original_limits)
    assert after == before
