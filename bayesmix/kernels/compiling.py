"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from numba import njit

# Numba notices a change only in a function's own file, not in those of its callees. So every cache
# entry is named after all the kernels' sources.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
STAMP = hashlib.sha256(_SOURCES).hexdigest()[:12]


def stamped[F: Callable](function: F) -> F:
    """The function, under a name that changes whenever any kernel does."""
    if not function.__qualname__.endswith(STAMP):
        function.__qualname__ += f"_{STAMP}"
    return function


def _compiled[F: Callable](function: F, fastmath: set[str]) -> F:
    kernel = njit(nogil=True, error_model="numpy", fastmath=fastmath)(stamped(function))
    with suppress(RuntimeError):  # no folder can be written, so it is compiled in each process
        kernel.enable_caching()
    return kernel


def kernel[F: Callable](function: F) -> F:
    """Compile a function, keeping its arithmetic in the order written."""
    return _compiled(function, {"contract"})


def summing_kernel[F: Callable](function: F) -> F:
    """Compile a function whose sums may be reordered, so that they vectorise."""
    return _compiled(function, {"contract", "reassoc"})
