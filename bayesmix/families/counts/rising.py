"""The log rising factorial, log Gamma(alpha + count) / Gamma(alpha), and its derivatives, in loops that vectorise.

The first few factors are multiplied out, and Stirling's series gives the rest. It is taken as a difference term by
term, so no digits are lost at a large alpha. Most functions take one `alpha` for each column, and the `columns`
and `counts` (n_pairs,) of some pairs, which are sorted by count.
"""

import numpy as np

from ...arrays import Array
from ...numerics.compiling import inlined, kernel
from ...numerics.elementary import log1p, polynomial

_SHORT = 8  # factors, after which the series is exact to rounding
_BERNOULLI = {14: 7 / 6, 12: -691 / 2730, 10: 5 / 66, 8: -1 / 30, 6: 1 / 42, 4: -1 / 30, 2: 1 / 6}
_LOG_GAMMA_TERMS = tuple(number / (n * (n - 1)) for n, number in _BERNOULLI.items())
_DIGAMMA_TERMS = tuple(number / n for n, number in _BERNOULLI.items())
_TRIGAMMA_TERMS = tuple(_BERNOULLI.values())


@inlined
def _log(x: float) -> float:
    size = log1p((1.0 / x if x < 1.0 else x) - 1.0)
    return -size if x < 1.0 else size


@inlined
def _later_factors(alpha: float, count: float) -> tuple[float, float]:
    """The log of the product of the short factors after the first, and its derivative."""
    product, derivative = 1.0, 0.0
    for step in range(1, _SHORT):
        factor = alpha + step
        derivative = derivative * factor + product if step < count else derivative
        product = product * factor if step < count else product
    return log1p(product - 1.0), derivative / product


@inlined
def _remainders(inverse: float) -> tuple[float, float]:
    """Log Gamma(x) less Stirling's formula, and psi(x) less log(x), from the `inverse` of x."""
    square = inverse * inverse
    of_digamma = -0.5 * inverse - square * polynomial(_DIGAMMA_TERMS, square)
    return inverse * polynomial(_LOG_GAMMA_TERMS, square), of_digamma


@kernel
def gathered(values: Array, positions: Array) -> Array:
    """``values[positions]``. A loop that looks values up would not vectorise, so this is done before it."""
    result = np.empty(positions.size)
    for i in range(positions.size):
        result[i] = values[positions[i]]
    return result


@kernel
def log_rising(alpha: Array, columns: Array, counts: Array, values: Array, derivatives: Array) -> None:
    """Write each pair's log rising factorial to `values`, and its derivative in alpha to `derivatives`."""
    n_short = np.searchsorted(counts, _SHORT + 0.5)
    logs, inverses = np.empty(alpha.size), np.empty(alpha.size)
    for j in range(alpha.size):
        logs[j], inverses[j] = _log(alpha[j]), 1.0 / alpha[j]
    of_pair, first = gathered(alpha, columns[:n_short]), gathered(logs, columns[:n_short])
    for p in range(n_short):
        value, derivative = _later_factors(of_pair[p], counts[p])
        values[p], derivatives[p] = first[p] + value, 1.0 / of_pair[p] + derivative
    _long_rises(
        alpha, logs, inverses, columns[n_short:], counts[n_short:], values[n_short:], derivatives[n_short:]
    )


@kernel
def _long_rises(
    alpha: Array,
    logs: Array,
    inverses: Array,
    columns: Array,
    counts: Array,
    values: Array,
    derivatives: Array,
) -> None:
    """Those of more than the short factors. It overwrites the `logs` and `inverses` of alpha."""
    per_factor = np.empty(alpha.size)
    for j in range(alpha.size):
        value, derivative = _later_factors(alpha[j], _SHORT)
        of_log_gamma, of_digamma = _remainders(1.0 / (alpha[j] + _SHORT))
        logs[j] += value - of_log_gamma
        inverses[j] += derivative - of_digamma
    for j in range(alpha.size):
        per_factor[j] = log1p(alpha[j] + (_SHORT - 1)) - 1.0
    of_pair, each = np.empty(columns.size), np.empty(columns.size)
    for p in range(columns.size):
        j = columns[p]
        of_pair[p], each[p], values[p], derivatives[p] = alpha[j], per_factor[j], logs[j], inverses[j]
    for p in range(columns.size):
        end, n_factors = of_pair[p] + counts[p], counts[p] - _SHORT
        growth = log1p(n_factors / (of_pair[p] + _SHORT))
        of_log_gamma, of_digamma = _remainders(1.0 / end)
        values[p] += (end - 0.5) * growth + n_factors * each[p] + of_log_gamma
        derivatives[p] += growth + of_digamma


@kernel
def log_rising_each(alpha: Array, counts: Array) -> Array:
    """The log rising factorials when each pair has an `alpha` of its own."""
    result = np.empty(alpha.size)
    for p in range(alpha.size):
        product = alpha[p]
        for step in range(1, _SHORT):
            product = product * (alpha[p] + step) if step < counts[p] else product
        result[p] = _log(product)
    n_short = np.searchsorted(counts, _SHORT + 0.5)
    of_pair, long_counts, values = alpha[n_short:], counts[n_short:], result[n_short:]
    for p in range(values.size):
        start, end, n_factors = of_pair[p] + _SHORT, of_pair[p] + long_counts[p], long_counts[p] - _SHORT
        stirling = (end - 0.5) * log1p(n_factors / start) + n_factors * (log1p(start - 1.0) - 1.0)
        values[p] += stirling + _remainders(1.0 / end)[0] - _remainders(1.0 / start)[0]
    return result


@kernel
def _trigamma(x: Array) -> Array:
    result = np.empty(x.size)
    for i in range(x.size):
        product, derivative, second = x[i], 1.0, 0.0
        for step in range(1, _SHORT):
            factor = x[i] + step
            product, derivative, second = (
                product * factor,
                derivative * factor + product,
                second * factor + 2 * derivative,
            )
        share, inverse = 1.0 / product, 1.0 / (x[i] + _SHORT)
        series = 1.0 + inverse * (0.5 + inverse * polynomial(_TRIGAMMA_TERMS, inverse * inverse))
        result[i] = (derivative * share) * (derivative * share) - second * share + inverse * series
    return result


@kernel
def curvatures(alpha: Array, columns: Array, counts: Array) -> Array:
    """Minus the second derivative in alpha of each pair's log rising factorial."""
    ends = gathered(alpha, columns)
    for p in range(ends.size):
        ends[p] += counts[p]
    result, at_end = gathered(_trigamma(alpha), columns), _trigamma(ends)
    for p in range(ends.size):
        result[p] -= at_end[p]
    return result
