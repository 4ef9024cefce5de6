"""The command line. Nothing heavy is imported until a command runs, so that ``--help`` is quick."""

import atexit
import gc
import multiprocessing
import os
import sys
import warnings
from typing import NoReturn

from .commands import app


def _interrupted() -> NoReturn:
    print("\nInterrupted.", file=sys.stderr, flush=True)
    for worker in multiprocessing.active_children():
        worker.terminate()
    os._exit(130)  # drafts are already removed, and a normal exit would wait for the sampler's threads


def _unraisable(details: "sys.UnraisableHookArgs") -> None:
    if details.exc_type is KeyboardInterrupt:  # Ctrl-C inside one of the compiler's callbacks
        _interrupted()
    sys.__unraisablehook__(details)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    from .output import say

    say(f"Warning: {message}")


def _prepare_streams() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed, and `print` would send messages into the result
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        getattr(sys, name).reconfigure(errors="backslashreplace")
    if not sys.stdout.isatty():  # a file or a pipe must hold any name, whatever the console's code page
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]


def main() -> None:
    """Run a command. A user's mistake is one message and a non-zero exit."""
    warnings.showwarning = _show_warning
    sys.unraisablehook = _unraisable
    # After Ctrl-C a helper process tidies up the workers' resources, and need not say so.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    # Figures only go to files, and a notebook exports a backend that may not be installed here.
    os.environ["MPLBACKEND"] = "agg"
    # Imports make a million objects that last. Searching them for garbage takes a second, and another at the exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    _prepare_streams()
    try:
        app()
    except SystemExit as stop:
        if stop.code == 130:
            _interrupted()
        raise
    except Exception as error:
        from ..errors import DataError, FitError
        from ..interrupts import hides_an_interrupt

        if hides_an_interrupt(error):
            _interrupted()
        if not isinstance(error, DataError | FitError | OSError | MemoryError):
            raise
        sys.exit(f"Error: {error}")
