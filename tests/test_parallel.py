"""Where tasks run, and what they leave behind."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import joblib
import pytest
import threadpoolctl

from bayesmix import parallel
from bayesmix.display import progress


def test_tasks_move_to_other_processes_only_once_they_have_taken_long_enough(monkeypatch):
    monkeypatch.setattr(parallel, "_cpu_count", lambda: 2)
    for spent, here in ((-1000, True), (1000, False)):
        found = parallel.Pool(spent=spent).map(lambda n: (n, os.getpid()), range(4))
        assert [(n, pid == os.getpid()) for n, pid in found] == [(n, here) for n in range(4)]


@pytest.mark.parametrize(("n_jobs", "stays"), [(1, False), (2, True)])
def test_a_worker_of_a_grid_search_starts_no_pool_of_its_own(n_jobs, stays):
    def stays_in_its_process():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(parallel, "_cpu_count", lambda: 2)
            found = parallel.Pool(spent=1000).map(lambda _: os.getpid(), range(2))
        return found == [os.getpid()] * 2

    assert joblib.Parallel(n_jobs)([joblib.delayed(stays_in_its_process)()]) == [stays]


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_tasks_run_without_a_standard_stream(stream, monkeypatch):
    monkeypatch.setattr(sys, stream, None)
    with progress("Squaring", 3) as bar:
        found = parallel.Pool(2).map(lambda n: (n * n, os.getpid()), range(3), bar)
    assert found == [(square, os.getpid()) for square in (0, 1, 4)]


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


def test_threads_that_take_turns_overlap_only_out_of_turn():
    both_outside, in_turn = threading.Barrier(2, timeout=30), []

    def task(number):
        company = []
        for _ in range(2):
            in_turn.append(number)
            time.sleep(0.002)  # which lets go of the GIL
            company += in_turn
            in_turn.remove(number)
            parallel.out_of_turn(both_outside.wait)
        return company

    assert parallel.Pool(2, threads=True, takes_turns=True).map(task, range(2)) == [[0, 0], [1, 1]]


def test_an_error_out_of_turn_reaches_the_caller():
    pool = parallel.Pool(2, threads=True, takes_turns=True)
    with pytest.raises(ZeroDivisionError):
        pool.map(lambda n: parallel.out_of_turn(divmod, 1, n), [1, 0, 1, 1])
