"""A second process, which takes jobs off this one. Threads would not help with work that is mostly Python.

Nothing depends on it. A job that it has not begun when the result is wanted, or that fails there, is done here.
Run as a program, this module is that process.
"""

import gc
import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from importlib import import_module
from typing import Any, Self

import cloudpickle

from .errors import warn
from .parallel import cores


def started(module: str) -> subprocess.Popen:
    """Run one of our modules as a program, with this process's imports, and pipes for its input and output."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )


def ended(process: subprocess.Popen) -> None:
    """End a process at once, and close its pipes."""
    with suppress(OSError), process:
        process.kill()


class Job[R]:
    """A call that may be made in the second process."""

    def __init__(self, call: Callable[[], R], sent: Future | None = None) -> None:
        self._call, self._sent = call, sent

    @cached_property
    def result(self) -> R:
        """What the call returns. Any warning that it gives is given here."""
        if self._sent is None or self._sent.cancel() or self._sent.exception():
            return self._call()
        value, caught = self._sent.result()
        for message, category in caught:
            warn(message, category)
        return value


def results[R](jobs: Sequence[Job[R]]) -> list[R]:
    """Those of the jobs. This process works through them from the last, to meet the other half way."""
    return [job.result for job in reversed(jobs)][::-1]


class SecondProcess:
    """Runs while it is open as a context, unless there is only one core or worker. It begins with these `imports`."""

    def __init__(self, workers: int | None, imports: Sequence[str]) -> None:
        self._is_wanted, self._imports = (workers or cores()) > 1, imports
        self._process: subprocess.Popen | None = None

    def __enter__(self) -> Self:
        with suppress(OSError):
            self._process = started(__name__) if self._is_wanted else None
        self._sender = ThreadPoolExecutor(1)
        self.submit(_import_all, self._imports)
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self._process.kill()  # which frees the sender
            self._sender.shutdown(cancel_futures=True)
            ended(self._process)
            self._process = None

    def submit[R](self, function: Callable[..., R], *arguments: object) -> Job[R]:
        """Queue a call. Its arguments are copied now, so this process may go on using them."""
        call, sent = partial(function, *arguments), None
        if self._process:
            with suppress(pickle.PicklingError, TypeError):
                sent = self._sender.submit(_exchange, self._process, cloudpickle.dumps(call))
        return Job(call, sent)

    def begin[R](self, function: Callable[..., R], *arguments: object) -> Job[R]:
        """The same for a call that should not wait until its result is wanted. With no process, it is made now."""
        job = self.submit(function, *arguments)
        if not job._sent:
            job.result  # noqa: B018
        return job

    def drop_jobs(self) -> None:
        """Stop work whose results are no longer wanted."""
        self.__exit__()
        self.__enter__()


def _exchange(process: Any, call: bytes) -> tuple[object, list[tuple[str, type[Warning]]]]:
    pickle.dump(call, process.stdin)
    process.stdin.flush()
    return pickle.loads(pickle.load(process.stdout))


def _import_all(modules: Sequence[str]) -> None:
    gc.disable()  # imports make many objects, and none is garbage
    for module in modules:
        import_module(module)
    gc.freeze()
    gc.enable()


def _serve() -> None:
    """Answer each call on the input, until that closes. One that fails gets an answer that cannot be read."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # or what a call prints would be taken for its answer
    if hasattr(os, "nice"):
        os.nice(10)  # it is there to use a core that would be idle
    while True:
        call, answer = pickle.load(sys.stdin.buffer), b""
        with suppress(Exception), warnings.catch_warnings(record=True, action="default") as caught:
            value = pickle.loads(call)()
            answer = cloudpickle.dumps((value, [(str(each.message), each.category) for each in caught]))
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
