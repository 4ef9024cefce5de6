"""Running independent tasks here, on local workers or on a Dask cluster, with the same results."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from .errors import whole_number

_PROCESS_START_SECONDS = 4.0  # what starting worker processes must save to be worth it
# Workers leave Ctrl-C to the main process, which stops them.
_PROCESSES = {"backend": "loky", "initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
_inside_task = ContextVar("inside_task", default=False)
_controller = cache(ThreadpoolController)


def cores() -> int:
    """How many cores this call may use: one inside a task, since its siblings hold the others."""
    return 1 if _inside_task.get() else _cpu_count()


_cpu_count = cache(joblib.cpu_count)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread: the matrices are small, and the cores go to starts and chains."""
    with _controller().limit(limits=1):
        yield


def _task(function: Callable[[Any], Any], item: Any) -> Any:
    token = _inside_task.set(True)
    try:
        return function(item)
    finally:
        _inside_task.reset(token)


@dataclass
class Pool:
    """Where tasks run.

    With `workers` None, tasks run here until the time spent shows that local processes will pay.
    `threads` suits tasks that share large arrays and spend their time in kernels that release the GIL.
    `patient` suits tasks that use all the cores by themselves.
    """

    workers: int | None = None
    client: Any = None
    threads: bool = False
    patient: bool = False
    spent: float = 0.0

    def __post_init__(self) -> None:
        if self.workers is not None:
            whole_number("workers", self.workers)

    def map[T, R](self, function: Callable[[T], R], items: Sequence[T], bar: Any) -> list[R]:
        """Results in the order of `items`, advancing the progress `bar` for each."""
        results = []
        with one_blas_thread():
            for result in self._results(function, list(items)):
                results.append(result)
                bar.update()
        return results

    def _results[T, R](self, function: Callable[[T], R], items: list[T]) -> Iterator[R]:
        if self.client is not None:
            shared = self.client.scatter(function, hash=False)
            futures = [self.client.submit(_task, shared, item, pure=False) for item in items]
            yield from (future.result() for future in futures)
            return
        workers = min(self.workers or cores(), len(items))
        while items and (workers == 1 or not self._worth_workers()):
            began = time.perf_counter()
            yield function(items.pop(0)) if self.workers is None else _task(function, items.pop(0))
            self.spent += time.perf_counter() - began
        if items:
            backend: Any = {"backend": "threading"} if self.threads else _PROCESSES
            run = joblib.Parallel(workers, return_as="generator", max_nbytes=None, **backend)
            yield from run(joblib.delayed(_task)(function, item) for item in items)

    def _worth_workers(self) -> bool:
        overdue = self.spent > _PROCESS_START_SECONDS / 2 and not self.patient
        return self.workers is not None or self.threads or overdue
