"""The command line. Nothing heavy is imported until a command runs, so that ``--help`` is quick."""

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


def main() -> None:
    """Run a command. A user's mistake is one message and a non-zero exit."""
    warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
    sys.unraisablehook = _unraisable
    # After Ctrl-C a helper process tidies up the workers' resources, and need not say so.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if not sys.stdout.isatty():  # a file or a pipe must hold any name, whatever the console's code page
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except SystemExit as stop:
        if stop.code == 130:
            _interrupted()
        raise
    except Exception as error:
        from ..errors import DataError, FitError

        if not isinstance(error, DataError | FitError | OSError | MemoryError):
            raise
        sys.exit(f"Error: {error}")
