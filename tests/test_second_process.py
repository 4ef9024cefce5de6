"""Jobs give the same result wherever they run, and the second process never outlives its work."""

import os
import threading
import time
import warnings

import pytest

from bayesmix.errors import ConvergenceWarning
from bayesmix.second_process import SecondProcess, results


def done_there(helper, function, *arguments):
    """The result of a job that this process was in no hurry for."""
    job = helper.submit(function, *arguments)
    job._sent.exception(timeout=120)
    return job.result


@pytest.fixture(scope="module")
def helper():
    with SecondProcess(2, []) as running:
        yield running


def test_a_job_runs_there_and_what_it_prints_does_no_harm(helper):
    assert done_there(helper, lambda: print("words", flush=True) or os.getpid()) == helper._process.pid


def test_its_warnings_are_given_here(helper):
    with pytest.warns(ConvergenceWarning, match="too narrow"):
        done_there(helper, warnings.warn, "too narrow", ConvergenceWarning)


def test_its_errors_are_raised_here_and_later_jobs_still_run_there(helper):
    with pytest.raises(ZeroDivisionError):
        done_there(helper, divmod, 1, 0)
    assert done_there(helper, os.getpid) == helper._process.pid


def test_what_cannot_be_sent_either_way_is_done_here(helper):
    assert helper.submit(lambda lock: os.getpid(), threading.Lock()).result == os.getpid()
    assert done_there(helper, lambda: (os.getpid(), threading.Lock()))[0] == os.getpid()


def test_waiting_jobs_are_taken_back_and_leaving_ends_the_process():
    with SecondProcess(2, []) as busy:
        process = busy._process
        busy.submit(time.sleep, 3600)
        assert results([busy.submit(pow, 2, n) for n in range(3)]) == [1, 2, 4]
    assert process.poll() is not None


def test_a_process_that_dies_loses_no_job():
    with SecondProcess(2, []) as dying:
        dying._process.kill()
        assert done_there(dying, os.getpid) == os.getpid()
        dying.drop_jobs()
        assert done_there(dying, os.getpid) == dying._process.pid


def test_one_worker_starts_no_process():
    with SecondProcess(1, []) as alone:
        assert (alone._process, alone.submit(os.getpid).result) == (None, os.getpid())
