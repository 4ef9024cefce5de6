"""How kernels are compiled, cached and called.

A kernel that calls another by name gets its own copy of it, which is optimised again. That suits small helpers.
A large kernel has a fixed signature instead (see `signatures`), and is called by its address: then it is compiled
once, when its address is first asked for, however many kernels call it.

A helper that Python calls too, or that is slow to compile, is given a signature all the same. It then has its own
place in the cache, from which every caller in every process takes its copy.
"""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, update_wrapper
from pathlib import Path
from types import FunctionType
from typing import Any

from numba import njit, types
from numba.extending import models, register_model, typeof_impl

from .fingerprints import fingerprint
from .signatures import signature_of

type Signature = Any  # Numba's, such as ``types.void(VECTOR)``

_ANCHOR = Path(__file__).with_name("cache_anchor.txt")
_CACHE_ERRORS = OSError, EOFError, pickle.UnpicklingError


class Kernel:
    """A function that Numba compiles on first use. It can be called from Python and from other kernels.

    `source` is the plain Python function. With a `signature`, the kernel also has an `address`.
    """

    def __init__(self, source: Callable, signature: Signature = None, reorders_sums: bool = False) -> None:
        update_wrapper(self, source)
        self.source, self.signature = source, signature
        fastmath = ("contract", "reassoc") if reorders_sums else ("contract",)
        self.options: dict[str, Any] = {"error_model": "numpy", "nogil": True, "fastmath": fastmath}

    def __repr__(self) -> str:
        return f"{self.source.__module__}:{self.source.__name__}"

    def __reduce__(self) -> str:
        return self.source.__name__

    def __call__(self, *arguments: Any) -> Any:
        """Run the compiled code."""
        try:
            return self._dispatcher(*arguments)
        except _CACHE_ERRORS:
            return self._without_cache()(*arguments)

    @cached_property
    def address(self) -> int:
        """Where the compiled code is. It holds only in this process, so it must never be pickled."""
        return types.CompileResultWAP(self._dispatcher.overloads[self.signature.args]).__wrapper_address__()

    @cached_property
    def linked(self) -> Any:
        """The form that other kernels link in. Without a signature it is cached only as a part of them."""
        return self._dispatcher if self.signature else self._jit(self.source, no_cpython_wrapper=True)

    @cached_property
    def _dispatcher(self) -> Any:
        """The form that Python calls, and that has the address."""
        try:
            return self._for_signature(self._cached())
        except _CACHE_ERRORS:
            return self._without_cache()

    def _cached(self) -> Any:
        function = self._filed_by_fingerprint()
        try:
            return self._jit(function, cache=True)
        except RuntimeError:  # no folder can be written
            return self._jit(self.source)

    def _without_cache(self) -> Any:
        """Compile for this process alone. Emptying the cache mends a damaged file for the next."""
        with suppress(*_CACHE_ERRORS):
            self._cached().recompile()
        self._dispatcher = self._for_signature(self._jit(self.source))
        return self._dispatcher

    def _for_signature(self, dispatcher: Any) -> Any:
        if self.signature:
            dispatcher.compile(self.signature)
        return dispatcher

    def _jit(self, function: Callable, **options: Any) -> Any:
        options |= {"fastmath": set(self.options["fastmath"]), "no_cfunc_wrapper": self.signature is None}
        return njit(**self.options | options)(function)

    def _filed_by_fingerprint(self) -> Callable:
        """A copy of the source that Numba caches under its fingerprint.

        Left alone, Numba would compile again after any edit to the kernel's file, and after none to its callees'.
        """
        code = self.source.__code__.replace(co_filename=str(_ANCHOR), co_firstlineno=1)
        copy = FunctionType(code, self.source.__globals__, closure=self.source.__closure__)
        copy.__qualname__ = f"{self.source.__module__}.{self.source.__name__}_{fingerprint(self)}"
        return copy


class _KernelType(types.Dispatcher):
    """Numba's type for a kernel that another calls. Its own would compile it anew for each constant argument."""

    def get_call_type(self, context: object, args: tuple, kws: dict) -> Signature:
        return super().get_call_type(context, tuple(map(types.unliteral, args)), kws)


register_model(_KernelType)(models.OpaqueModel)


@typeof_impl.register(Kernel)
def _typeof_kernel(value: Kernel, context: object) -> types.Type:
    return _KernelType(value.linked)


def kernel[F: Callable](source: F) -> F:
    """Compile a function, keeping its arithmetic in the order written."""
    return Kernel(source)  # type: ignore[return-value]


def summing_kernel[F: Callable](source: F) -> F:
    """Compile a function whose sums may be reordered, so that they vectorise."""
    return Kernel(source, reorders_sums=True)  # type: ignore[return-value]


def inlined[F: Callable](source: F) -> F:
    """Write a function out in each kernel that calls it: so that a loop vectorises, or to compile it only there."""
    return njit(inline="always", error_model="numpy")(source)


def typed_kernel(source: Callable) -> Kernel:
    """Compile a function for the one signature that its annotations give."""
    return Kernel(source, signature_of(source))


def implements(interface: Callable) -> Callable[[Callable], Kernel]:
    """Compile a function for the signature of a `signatures.interface`, so that it can be called through that."""
    return lambda source: Kernel(source, vars(interface)["signature"])


class PerProcess(dict):
    """A cache of things that hold kernels' addresses. It arrives empty in any other process."""

    def __reduce__(self) -> tuple:
        return PerProcess, ()
