"""What happens the first time that kernels are needed: the progress line says why, and a second core helps.

Run as a program, this module compiles the kernels that are named on its input into Numba's cache on disk.
"""

import gc
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from numba.core import event

from .display import aside
from .numerics.compiling import Kernel
from .parallel import cores
from .second_process import ended, started

type Wanted = Callable[[], Iterable[Kernel | str]]  # kernels, or their names as ``module:function``


class _Compiler(event.Listener):
    """Hears Numba begin and end each function that it did not find in its cache. It compiles one at a time."""

    def __init__(self) -> None:
        self.lock, self.while_compiling = threading.RLock(), ExitStack()
        self.depth = 0  # of compilations inside one another
        self.n_open = 0  # calls of `compiling_ahead`
        self.unsent: list[Wanted] = []
        self.helper: subprocess.Popen | None = None

    def on_start(self, compilation: event.Event) -> None:
        if _is_ours(compilation):
            self.depth += 1
            if self.depth == 1:
                self.while_compiling.enter_context(aside("compiling, only this once"))
                # Numba makes many objects, and searching them for garbage would only slow it.
                if gc.isenabled():
                    gc.disable()
                    self.while_compiling.callback(gc.enable)
                self.send()

    def on_end(self, compilation: event.Event) -> None:
        if _is_ours(compilation):
            self.depth -= 1
            if self.depth == 0:
                self.while_compiling.close()

    def send(self) -> None:
        """Give the helper what is wanted, the innermost stage's first. If it cannot run, we only take longer."""
        with self.lock, suppress(OSError):
            while self.unsent:
                names = "".join(f"{kernel}\n" for kernel in self.unsent.pop()())
                self.helper = self.helper or started(__name__)
                assert self.helper.stdin
                self.helper.stdin.write(names.encode())
                self.helper.stdin.flush()

    def stop(self) -> None:
        """End the helper. What it has finished stays in the cache."""
        if self.helper:
            ended(self.helper)
            self.helper = None


def _is_ours(compilation: event.Event) -> bool:
    return str(compilation.data["dispatcher"].py_func.__module__).startswith(f"{__package__}.")


_compiler = _Compiler()
event.register("numba:compile", _compiler)


@contextmanager
def compiling_ahead(wanted: Wanted, workers: int | None = None) -> Iterator[None]:
    """Have a second process compile the `wanted` kernels, in their order, if this one must compile any.

    List first those that will be needed last. With the cache already full, or only one core or worker, nothing is
    done and `wanted` is not called.
    """
    if workers == 1 or cores() == 1:
        yield
        return
    with _compiler.lock:
        _compiler.unsent.append(wanted)
        _compiler.n_open += 1
    try:
        yield
    finally:
        with _compiler.lock:
            _compiler.unsent = [each for each in _compiler.unsent if each is not wanted]
            _compiler.n_open -= 1
            if not _compiler.n_open:
                _compiler.stop()


if __name__ == "__main__":
    for name in sys.stdin:
        pkgutil.resolve_name(name.strip()).address  # noqa: B018
