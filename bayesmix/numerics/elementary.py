"""exp and log as polynomials. A call to the C library would stop a loop from vectorising."""

import math

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .compiling import inlined

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_EXP_TERMS = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_EXPM1_TERMS = _EXP_TERMS[:-1]
_LOG_TERMS = tuple(2 / n for n in range(21, 0, -2))


@intrinsic
def _as_float(_: object, bits: object) -> tuple:
    return types.float64(types.int64), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def _as_bits(_: object, value: object) -> tuple:
    return types.int64(types.float64), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def polynomial(_: object, terms: types.UniTuple, x: object) -> tuple:
    """Horner's rule in x squared, highest term first, on the odd and the even terms side by side.

    One chain of products would keep the processor waiting, and a long loop would not be unrolled.
    """

    def written_out(_c: object, builder: ir.IRBuilder, _s: object, args: tuple) -> ir.Value:
        def times_plus(total: ir.Value, factor: ir.Value, term: ir.Value) -> ir.Value:
            return builder.fadd(builder.fmul(total, factor, flags=["contract"]), term, flags=["contract"])

        square, values = (
            builder.fmul(args[1], args[1]),
            [builder.extract_value(args[0], n) for n in range(len(terms))],
        )
        for place in range(2, len(terms)):
            values[place] = times_plus(values[place - 2], square, values[place])
        return times_plus(values[-2], args[1], values[-1])

    return types.float64(terms, types.float64), written_out


@inlined
def exp(x: float) -> float:
    """exp(x) for x under 700."""
    rest, scale = _reduced(x)
    return 0.0 if x < -700.0 else polynomial(_EXP_TERMS, rest) * scale


@inlined
def expm1(x: float) -> float:
    """exp(x) - 1 for x under 700."""
    rest, scale = _reduced(x)
    return rest * polynomial(_EXPM1_TERMS, rest) * scale + (scale - 1.0)


@inlined
def _reduced(x: float) -> tuple[float, float]:
    """A small r and a power of two, whose product with exp(r) is exp(x)."""
    held = -700.0 if x < -700.0 else x
    shifted = held * 1.4426950408889634 + 6755399441055744.0  # adding 1.5 * 2**52 rounds to an integer
    power = shifted - 6755399441055744.0
    return held - power * _LN2_HIGH - power * _LN2_LOW, _as_float((_as_bits(shifted) + 1023) << 52)


@inlined
def log(y: float) -> float:
    """log(y) for y over 1e-307."""
    return _log(y, y - 1.0)


@inlined
def log1p(x: float) -> float:
    """log(1 + x) for x >= 0."""
    return _log(1.0 + x, x)


@inlined
def _log(y: float, x: float) -> float:
    """Of y = 1 + x, which is the more exact near one."""
    exponent = (_as_bits(y) - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa within sqrt(2) of one
    mantissa = _as_float(_as_bits(y) - (exponent << 52))
    excess = x if exponent == 0 else mantissa - 1.0
    ratio = excess / (2.0 + excess)
    total = polynomial(_LOG_TERMS, ratio * ratio)
    return np.int32(exponent) * 0.6931471805599453 + ratio * total if x < np.inf else x
