"""Type aliases, and the array chores that every layer shares."""

import numpy as np

type Array = np.ndarray
type Params = dict[str, Array]
type Seed = int | np.random.Generator | None


def spread_evenly(total: int, most: int) -> Array:
    """Indices of at most `most` items spaced evenly through `total`."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(int)


def frozen(array: Array) -> Array:
    """The array, made read-only so that a result cannot be changed by accident."""
    array.flags.writeable = False
    return array


def any_in_row(marked: Array) -> Array:
    """Which rows of a mask (n_rows, n_columns) have a mark. NumPy is slow along short rows, and most have none."""
    return marked.any(axis=1) if marked.any() else np.zeros(len(marked), bool)


def recording_steps(values: Array) -> Array:
    """The least gap between two different values in each column of (n_rows, n_columns); 0 if it has none."""
    gaps = np.diff(np.sort(values, axis=0), axis=0)
    least = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf)
    return np.where(least < np.inf, least, 0.0)


def mean_of_copies(values: Array, n_copies: int) -> Array:
    """The mean of each run of `n_copies` along the last axis."""
    return values.reshape(*values.shape[:-1], values.shape[-1] // n_copies, n_copies).mean(axis=-1)


def quantiles_of(draws: Array, levels: list[float]) -> Array:
    """NumPy's quantiles of numbers along the first axis. Its sort is vectorised, and far quicker than its selection."""
    ordered, places = np.array(np.moveaxis(draws, 0, -1), order="C"), np.multiply(levels, len(draws) - 1)
    ordered.sort()
    below, above = ordered[..., np.floor(places).astype(int)], ordered[..., np.ceil(places).astype(int)]
    return np.moveaxis(below + (above - below) * (places % 1), -1, 0)


def log_sum_exp(values: Array, axis: int) -> Array:
    """SciPy's logsumexp of real numbers, which takes five times as long over its checks."""
    top = np.nan_to_num(values.max(axis=axis, keepdims=True), neginf=0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def ranked(series: Array) -> tuple[Array, Array]:
    """Each row of `series` (n_series, n) in rising order, and twice the ranks from 0, which tied values share."""
    n = series.shape[1]
    if not len(series):
        return series, series.astype(int)
    order = (series.argsort(axis=1) + n * np.arange(len(series))[:, None]).ravel()
    ordered = series.ravel()[order]
    is_first = np.append(True, ordered[1:] != ordered[:-1])
    is_first[::n] = True
    firsts = np.flatnonzero(is_first)
    n_tied, doubled = np.diff(firsts, append=series.size), np.empty(series.size, int)
    doubled[order] = (2 * (firsts % n) + n_tied - 1).repeat(n_tied)
    return ordered.reshape(series.shape), doubled.reshape(series.shape)
