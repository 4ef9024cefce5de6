"""Cells that are missing, or known only to lie under a detection limit."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import DataError, listing
from .cells import BELOW, BLANK, MISSING, NO_LIMIT, NOT_DETECTED, Cells
from .page import STRING, page_of
from .row_names import in_order_of

SMALLEST = "smallest"
SUBSTITUTE = 0.65  # of the limit: near the mean of a positive value that lies under it

type Limits = bool | str | Mapping[str, float | str] | ArrayLike | pd.DataFrame | None


class Read(NamedTuple):
    """Arrays (n_rows, n_columns): the numbers, the limits that cells state, and the cells with none."""

    values: Array
    stated: Array | None = None
    below: Array | None = None  # such as "<LOD"
    undetected: Array | None = None  # "n.d.", which may also mean "not determined"


def read_cells(frame: pd.DataFrame) -> Read:
    """The numbers and the non-detects of a table. Any other text is refused."""
    worded = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "fiub"]
    if not worded:
        return Read(np.array(frame.to_numpy(dtype=float, na_value=np.nan), order="C"))
    frame, stated = frame.copy(), np.full(frame.shape, np.nan)
    below, undetected = np.zeros(frame.shape, bool), np.zeros(frame.shape, bool)
    for j in worded:
        name, column = frame.columns[j], frame.iloc[:, j]
        if column.dtype.kind in "mMc":
            raise DataError(
                f"Column {name!r} holds {column.dtype} values, not real numbers. Leave it out.",
                exclude=[str(name)],
            )
        numbers = pd.to_numeric(column.astype(object), errors="coerce").astype(float)
        rows = np.flatnonzero(numbers.isna() & column.notna())
        at, words = pd.factorize(column.iloc[rows].map(str))
        cells = Cells(page_of([pa.array(words.tolist(), STRING)]))
        kind = cells.kind[at]
        # With no file around it, nothing shows what a comma or a percent sign means.
        is_limit = (kind == BELOW) & ~cells.text.str.contains("[,%]").to_numpy()[at]
        is_text = ~is_limit & ~np.isin(kind, (BLANK, MISSING, NO_LIMIT, NOT_DETECTED))
        if is_text.any():
            raise DataError(
                f"Column {name!r} holds text, such as {cells.texts(at[is_text])[0]!r} in row "
                f"{listing(column.index[rows[is_text][:1]])}. "
                "Leave the column out, put numbers in those cells, or make them NaN if they are missing.",
                exclude=[str(name)],
            )
        stated[rows, j] = cells.point[at]
        below[rows, j], undetected[rows, j] = kind == NO_LIMIT, kind == NOT_DETECTED
        frame.isetitem(j, numbers)
    return Read(np.array(frame.to_numpy(dtype=float, na_value=np.nan), order="C"), stated, below, undetected)


def smallest_positive(values: Array) -> Array:
    """Of each column, (n_columns,); NaN if it has none."""
    return np.fmin.reduce(np.where(values > 0, values, np.nan), axis=0)


def largest_stated(read: Read) -> Array:
    """The largest limit that each column's cells state, (n_columns,); NaN if they state none."""
    return (
        np.full(read.values.shape[1], np.nan) if read.stated is None else np.fmax.reduce(read.stated, axis=0)
    )


def asked_limits(given: Limits, frame: pd.DataFrame, smallest: Array) -> tuple[Array, Array]:
    """The user's limits, (n_columns,) or (n_rows, n_columns), and the columns for which any was asked."""
    names, everywhere = list(frame.columns), np.ones(frame.shape[1], bool)
    if given is None or given is False:
        return np.full(len(names), np.nan), ~everywhere
    if given is True or isinstance(given, str):
        given = dict.fromkeys(names, given)
    if isinstance(given, Mapping):  # columns that are only numbered have been named x0, x1 and so on
        given = {
            f"x{key}" if str(key) not in names and f"x{key}" in names else key: limit
            for key, limit in given.items()
        }
    if isinstance(given, Mapping | pd.Series | pd.DataFrame):
        unknown = [name for name in map(str, given.keys()) if name not in names]
        if unknown:
            raise DataError(
                f"detection_limits names {listing(unknown)}, which is not among the fitted columns."
            )
    if isinstance(given, Mapping | pd.Series):
        by_name = {str(name): limit for name, limit in given.items()}
        chosen = [by_name.get(name, np.nan) for name in names]
        limits = _numbers(
            [least if limit is True or limit == SMALLEST else limit for limit, least in zip(chosen, smallest)]
        )
        return limits, np.isin(names, list(by_name))
    if isinstance(given, pd.DataFrame):
        given = in_order_of(frame.index, given, "detection_limits").rename(columns=str).reindex(columns=names)
    limits = _numbers(given)
    if limits.shape not in ((), (len(names),), frame.shape):
        raise DataError(
            f"detection_limits must be one number, one for each of {len(names)} columns, or one for each cell; "
            f"not of shape {limits.shape}."
        )
    limits = limits * np.ones(len(names))
    return limits, ~np.isnan(np.atleast_2d(limits)).all(axis=0)


def _numbers(given: object) -> Array:
    try:
        limits = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise DataError(f"detection_limits must be numbers or {SMALLEST!r}, not {given!r}.") from None
    if np.isinf(limits).any():
        raise DataError("detection_limits must be finite. Leave out a column that has no limit.")
    return limits


def wants_smallest(given: Limits, frame: pd.DataFrame) -> Array:
    """The columns (n_columns,) whose limit the user left to their smallest value."""
    marker = np.finfo(float).max
    limits, _ = asked_limits(given, frame, np.full(frame.shape[1], marker))
    return np.atleast_2d(limits)[0] == marker


def censored(read: Read, frame: pd.DataFrame, limits: Array, asked: Array) -> Array | None:
    """The limit of each censored cell (n_rows, n_columns), and NaN elsewhere; None if there is none.

    The `limits`, for each column or cell, serve cells such as "<LOD", and zeros in the columns that are `asked`.
    """
    if read.stated is None and not asked.any():
        return None
    hidden = (read.values == 0) & asked
    found = np.full(frame.shape, np.nan) if read.stated is None else read.stated.copy()
    if read.undetected is not None and read.below is not None:
        unclear = read.undetected & ~asked
        if unclear.any():
            name = frame.columns[unclear.any(axis=0).argmax()]
            raise DataError(
                f"Column {name!r} has 'n.d.' in row {listing(frame.index[unclear.any(axis=1)])}. If that means "
                "not detected, give the column a limit (detection_limits=, --detection-limits). If it means "
                "not determined, make it NaN (--missing n.d.).",
                detection_limits=[f"{column}={SMALLEST}" for column in frame.columns[unclear.any(axis=0)]],
            )
        hidden |= read.undetected | read.below
    found = np.where(hidden, limits, found)
    require_limits(hidden & np.isnan(found), frame.columns)
    return None if np.isnan(found).all() else found


def require_limits(lacking: Array, columns: pd.Index) -> None:
    """Refuse the non-detects (n_rows, n_columns) that are `lacking` a limit."""
    if lacking.any():
        raise DataError(
            f"There is no limit for some non-detects of {listing(columns[lacking.any(axis=0)])}. Give one "
            "(detection_limits=, --detection-limits), or leave out a column in which nothing was detected."
        )


def roughly_filled(values: Array, limits: Array | None, parts: bool) -> Array:
    """The values with plausible numbers in their gaps. It serves starts, scales and plots, and no likelihood."""
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    if limits is not None:
        under = np.where(limits > 0, SUBSTITUTE * limits, limits)
        if not parts:  # a limit may be far from zero
            spread = pd.DataFrame(values).std().fillna(0).to_numpy()
            under = np.maximum(np.where(limits > 0, under, -np.inf), limits - spread / 2)
        values = np.where(np.isnan(limits), values, under)
    scaled, missing = np.log(values) if parts else values, np.isnan(values)
    if not missing.any():
        return values
    frame = pd.DataFrame(scaled)
    centre, spread = frame.median().fillna(0).to_numpy(), frame.std().replace(0, 1).fillna(1).to_numpy()
    points = np.where(missing, 0, (scaled - centre) / spread)
    can_regress = 1 < values.shape[1] <= min(len(values), 200)
    for _ in range(10 if can_regress else 0):  # each column on the others
        mean = points.mean(axis=0)
        precision = np.linalg.inv(np.cov(points.T) + 0.01 * np.eye(len(mean)))
        for j in np.flatnonzero(missing.any(axis=0)):
            rows = missing[:, j]
            points[rows, j] -= (points[rows] - mean) @ precision[j] / precision[j, j]
    filled = points * spread + centre
    least = np.where(missing, np.inf, values).min(axis=0)
    floor = np.where((least > 0) & (least < np.inf), least / 2, -np.inf)  # a positive column stays so
    return np.where(missing, np.exp(filled) if parts else np.maximum(filled, floor), values)
