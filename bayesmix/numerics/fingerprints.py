"""A hash of all that decides a function's machine code. Docstrings, comments and line numbers play no part."""

import hashlib
from collections.abc import Iterator
from enum import EnumType
from functools import cache
from types import CodeType, FunctionType, ModuleType

import numpy as np

_PACKAGE = __name__.partition(".")[0]


def fingerprint(function: object) -> str:
    """Hash a function or a kernel, with every function and constant that it refers to, however indirectly."""
    digest, waiting, seen = hashlib.sha256(), [function], set()
    while waiting:
        value = waiting.pop()
        description, references = _described(value)
        digest.update(description.encode())
        if references and id(value) not in seen:
            seen.add(id(value))
            waiting += references
    return digest.hexdigest()[:16]


def _described(value: object) -> tuple[str, list]:
    """Describe a value in the same words in every process, and list the values that it refers to."""
    if isinstance(value, FunctionType) and value.__module__.startswith(_PACKAGE):
        return _described_function(value)
    if isinstance(source := getattr(value, "__wrapped__", None), FunctionType) and not isinstance(
        value, FunctionType
    ):
        description, references = _described_function(source)  # of a kernel or an intrinsic
        return description + repr(getattr(value, "options", "")), references
    if isinstance(value, ModuleType):  # whose own name can depend on how it was first imported
        return "module", []
    if isinstance(value, np.ndarray):
        return hashlib.sha256(value.tobytes()).hexdigest(), []
    if isinstance(value, EnumType):
        return repr(list(value)), []
    if isinstance(value, type) and hasattr(
        value, "_fields"
    ):  # a named tuple, whose fields compile to positions
        return repr(value._fields), list(value.__annotations__.values())
    if hasattr(value, "__name__"):  # another class, or a library's function
        return value.__name__, []
    return repr(value), []


@cache
def _described_function(function: FunctionType) -> tuple[str, list]:
    codes = list(_with_inner_code(function.__code__))
    names = [name for code in codes for name in code.co_names]
    constants = [
        c
        for code in codes
        for c in code.co_consts
        if c is not function.__doc__ and not isinstance(c, CodeType)
    ]
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    modules = [
        value for value in used if isinstance(value, ModuleType) and value.__name__.startswith(_PACKAGE)
    ]
    used += [vars(module)[name] for module in modules for name in names if name in vars(module)]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    used += [*vars(function).values(), *function.__annotations__.values()]
    return repr(([code.co_code for code in codes], names, constants)), used


def _with_inner_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_code(constant)
