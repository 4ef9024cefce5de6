"""Stopping at Ctrl-C, although compiled code cannot be interrupted.

Python handles a signal only in the main thread, and only between its own instructions. So long compiled work runs
in other threads, which look at a flag between their steps, while the main thread waits where it can be interrupted.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial, wraps
from typing import Any

import numpy as np

from .arrays import Array

_NEVER = np.zeros(1, bool)
_abandoned = ContextVar("abandoned", default=_NEVER)


def abandoned_flag() -> Array:
    """An array of one flag, which is set once nobody waits for this thread's task. Kernels can read it."""
    return _abandoned.get()


def stop_if_abandoned() -> None:
    """End this thread's task if nobody waits for it."""
    if abandoned_flag()[0]:
        raise CancelledError


def on_the_main_thread() -> bool:
    """Whether this is the thread that Ctrl-C interrupts."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def threads(n_workers: int) -> Iterator[Callable[..., Future]]:
    """A function that submits a call to worker threads.

    Calls that are unfinished on leaving are abandoned. A worker's own calls are abandoned only with it.
    """
    flag, executor, context = np.zeros(1, bool), ThreadPoolExecutor(n_workers), copy_context()
    if abandoned_flag() is _NEVER:
        context.run(_abandoned.set, flag)

    def submit(function: Callable, *arguments: object) -> Future:
        return executor.submit(context.copy().run, partial(function, *arguments))

    try:
        yield submit
    finally:
        flag[0] = True
        executor.shutdown(wait=False, cancel_futures=True)


def off_the_main_thread[R](function: Callable[..., R], *arguments: object) -> R:
    """Call a function that may stay in compiled code for long."""
    if not on_the_main_thread():
        return function(*arguments)
    with threads(1) as submit:
        return submit(function, *arguments).result()


def hides_an_interrupt(error: BaseException | None) -> bool:
    """Whether this is the SystemError in which Numba wraps a Ctrl-C that arrives as a kernel returns."""
    while isinstance(error, SystemError):
        error = error.__cause__
    return isinstance(error, KeyboardInterrupt)


def interruptible[F: Callable](function: F) -> F:
    """Make Ctrl-C always leave a function as KeyboardInterrupt."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return function(*arguments, **options)
        except SystemError as error:
            if hides_an_interrupt(error):
                raise KeyboardInterrupt from None
            raise

    return call  # type: ignore[return-value]
