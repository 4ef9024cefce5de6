"""Running independent tasks here, on local workers or on a Dask cluster, with the same results."""

import copyreg
import pkgutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from itertools import batched
from typing import Any

import joblib
import numpy as np
from joblib.parallel import get_active_backend
from scipy import special
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from .errors import whole_number
from .interrupts import on_the_main_thread, threads

# Work done here before processes start. Less makes small jobs wait for them; more leaves cores idle in large ones.
_SERIAL_SECONDS = 2.0
_FOR_EACH_WORKER = 8  # tasks at a time. With fewer, more of the time goes in waiting for the last
# Workers leave Ctrl-C to the main process, which stops them.
_PROCESSES = {"backend": "loky", "initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
_allowed_cores: ContextVar[int | None] = ContextVar("allowed_cores", default=None)
_this_thread = threading.local()

type Client = Any  # a dask.distributed.Client, which is optional

_controller = cache(ThreadpoolController)


def _ufunc_by_name(function: np.ufunc) -> str | tuple:
    """SciPy's ufuncs have no module, so pickle would send workers to the script that imported them."""
    if getattr(special, function.__name__, None) is function:
        return pkgutil.resolve_name, (f"scipy.special:{function.__name__}",)
    return function.__name__


copyreg.pickle(np.ufunc, _ufunc_by_name)


def cores() -> int:
    """How many cores this call may use: one inside a task, ours or joblib's, since its siblings hold the others."""
    return _allowed_cores.get() or (1 if get_active_backend()[0].nesting_level else _cpu_count())


@contextmanager
def using_cores(workers: int | None) -> Iterator[None]:
    """Make `cores` give this number, if there is one."""
    token = _allowed_cores.set(workers or _allowed_cores.get())
    try:
        yield
    finally:
        _allowed_cores.reset(token)


_cpu_count = cache(joblib.cpu_count)


def one_blas_thread() -> AbstractContextManager[object]:
    """Hold BLAS to one thread: the matrices are small, and the cores go to starts and chains."""
    # The count belongs to the whole process, so threads that overlapped would restore each other's limits.
    if not on_the_main_thread():
        return nullcontext()
    return _controller().limit(limits=1)


def side_by_side[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The function of each item, from a thread for each core. It suits brief work that Arrow or NumPy does."""
    if len(items) < 2:
        return list(map(function, items))
    with threads(cores()) as submit:
        futures = [submit(function, item) for item in items]
        return [future.result() for future in futures]


def _task[T, R](function: Callable[[T], R], item: T) -> R:
    with using_cores(1), one_blas_thread():
        return function(item)


def _in_turn[T, R](turn: threading.Lock, function: Callable[[T], R], item: T) -> R:
    with turn:
        earlier, _this_thread.turn = getattr(_this_thread, "turn", None), turn
        try:
            return function(item)
        finally:
            _this_thread.turn = earlier


def out_of_turn[R](function: Callable[..., R], *arguments: object) -> R:
    """Call a long kernel. If this thread's pool takes turns, another of its threads may run Python meanwhile."""
    turn = getattr(_this_thread, "turn", None)
    if turn is None:
        return function(*arguments)
    turn.release()
    try:
        return function(*arguments)
    finally:
        turn.acquire()


def _in_threads[T, R](function: Callable[[T], R], items: list[T], workers: int) -> Iterator[R]:
    """The function's results, in order. The main thread only waits, for Ctrl-C, and any other takes its share."""
    takes_part = not on_the_main_thread()
    with threads(workers - takes_part) as submit:
        futures, own = [submit(_task, function, item) for item in items], []
        while takes_part and futures and futures[-1].cancel():
            futures.pop()
            own.append(_task(function, items[len(futures)]))
        yield from (future.result() for future in futures)
        yield from reversed(own)


@dataclass
class Pool:
    """Where tasks run.

    With `workers` None, tasks run here until the time spent shows that local processes will pay.
    `threads` suits tasks that spend their time in kernels that release the GIL.
    If it `takes_turns`, they run one at a time, except in `out_of_turn`. That suits tasks of many short kernels,
    after each of which they would otherwise wait for the GIL.
    `patient` suits tasks that use all the cores by themselves.
    """

    workers: int | None = None
    client: Client | None = None
    threads: bool = False
    takes_turns: bool = False
    patient: bool = False
    spent: float = 0.0

    def __post_init__(self) -> None:
        if self.workers is not None:
            whole_number("workers", self.workers)

    def map[T, R](self, function: Callable[[T], R], items: Sequence[T], bar: tqdm | None = None) -> list[R]:
        """Return the function's results in the order of `items`, and advance any progress `bar` for each."""
        results = []
        with one_blas_thread():
            for result in self._results(function, list(items)):
                results.append(result)
                if bar is not None:
                    bar.update()
        return results

    def each[T, R](self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """The same, a few at a time, for results that are too large to hold all at once."""
        for some in batched(items, _FOR_EACH_WORKER * (self.workers or cores())):
            yield from self.map(function, some)

    def _results[T, R](self, function: Callable[[T], R], items: list[T]) -> Iterator[R]:
        if self.client is not None:
            # Sent once, as a task: scattering it would need a worker to be there already. Dask would search an
            # argument for collections, and does not search a closure.
            shared = self.client.submit(lambda: function, pure=False)
            futures = [self.client.submit(_task, shared, item, pure=False) for item in items]
            yield from (future.result() for future in futures)
            return
        workers = min(self.workers or cores(), len(items))
        if not self.threads and None in (sys.stdout, sys.stderr, sys.__stderr__):
            workers = 1  # as under pythonw: loky cannot start a process without these streams
        while items and (workers == 1 or not self._worth_workers()):
            began = time.perf_counter()
            yield function(items.pop(0)) if self.workers is None else _task(function, items.pop(0))
            self.spent += time.perf_counter() - began
        if items and self.threads:
            task = partial(_in_turn, threading.Lock(), function) if self.takes_turns else function
            yield from _in_threads(task, items, workers)
        elif items:
            run = joblib.Parallel(workers, return_as="generator", max_nbytes=None, **_PROCESSES)
            yield from run(joblib.delayed(_task)(function, item) for item in items)

    def _worth_workers(self) -> bool:
        overdue = self.spent > _SERIAL_SECONDS and not self.patient
        return self.workers is not None or self.threads or overdue
