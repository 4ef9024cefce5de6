"""Cells that are missing, or known only to lie under a detection limit."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from ..arrays import Array
from ..errors import DataError, listing
from .cells import BELOW, BLANK, MISSING, NO_LIMIT, NOT_DETECTED, TEXT, Cells
from .kinds import how_to_declare
from .known import MAY_BE_A_LEVEL, MOST_CATEGORIES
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
    categories: tuple[str, ...] = ()  # the columns that were not read, since they hold categories


def read_cells(frame: pd.DataFrame, skip_categories: bool = False) -> Read:
    """The numbers and the non-detects of a table. Any other text is refused, unless it may `skip_categories`."""
    others = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "fiu"]
    if not others:
        return Read(np.array(frame.to_numpy(dtype=float, na_value=np.nan), order="C"))
    numbers, marked, categories = frame.copy(deep=False), {}, []
    for j in others:
        name, column = str(frame.columns[j]), frame.iloc[:, j]
        if column.dtype.kind in "mMc":
            raise DataError(
                f"Column {name!r} holds {column.dtype} values, not real numbers. Leave it out.",
                exclude=[name],
            )
        which, distinct = _distinct_cells(column)
        if skip_categories and _may_be_categories(column, distinct):
            categories.append(name)
        elif distinct["is_text"].any():
            raise _text_among_numbers(column, distinct["is_text"].to_numpy()[which])
        elif distinct["is_non_detect"].any():
            marked[j] = distinct[["stated", "below", "undetected"]].to_numpy(float)[which].T
        numbers.isetitem(j, distinct["number"].to_numpy()[which])
    values = np.array(numbers.to_numpy(dtype=float, na_value=np.nan), order="C")
    if not marked:
        return Read(values, categories=tuple(categories))
    stated, below, undetected = np.full(frame.shape, np.nan), *np.zeros((2, *frame.shape), bool)
    for j, marks in marked.items():
        stated[:, j], below[:, j], undetected[:, j] = marks
    return Read(values, stated, below, undetected, tuple(categories))


def _distinct_cells(column: pd.Series) -> tuple[Array, pd.DataFrame]:
    """What each different cell of a column says, and last a blank; and which of them (n_rows,) each row has."""
    try:
        which, values = pd.factorize(column)
    except TypeError:  # lists and the like, which are text here
        which, values = pd.factorize(column.map(str))
    typed = np.append(values.astype(object), np.nan)
    numbers = pd.to_numeric(typed, errors="coerce").astype(float)
    worded = np.flatnonzero(np.isnan(numbers[:-1]))
    words = [str(word) for word in typed[worded]]
    cells = Cells(page_of([pa.array(words, STRING)]))
    kind, stated, is_limit = (
        np.full(len(typed), BLANK),
        np.full(len(typed), np.nan),
        np.zeros(len(typed), bool),
    )
    kind[worded], stated[worded] = cells.kind[: len(words)], cells.point[: len(words)]
    # With no file around it, nothing shows what a comma or a percent sign means.
    is_limit[worded] = (kind[worded] == BELOW) & np.array(
        [not {",", "%"} & set(word) for word in words], bool
    )
    is_non_detect = is_limit | (kind == NO_LIMIT) | (kind == NOT_DETECTED)
    facts = {"typed": typed, "number": numbers, "stated": stated, "is_non_detect": is_non_detect}
    facts |= {"below": kind == NO_LIMIT, "undetected": kind == NOT_DETECTED, "is_word": kind == TEXT}
    return which, pd.DataFrame(facts | {"is_text": ~is_non_detect & (kind != BLANK) & (kind != MISSING)})


def _may_be_categories(column: pd.Series, distinct: pd.DataFrame) -> bool:
    """Whether a column has words, booleans, pandas categories, or a level such as "none" or ">5" among few numbers."""
    typed = distinct["typed"].iloc[:-1]
    if distinct["is_word"].any():
        return True
    if distinct["is_text"].any():  # such as ">10000", which among numbers that do not recur is a measurement
        return column.dtype == "category" or 1 < len(typed) <= column.count() / 2
    if distinct["is_non_detect"].any():
        return False
    has_a_level = typed.isin(MAY_BE_A_LEVEL).any() and len(typed) <= MOST_CATEGORIES
    return bool(has_a_level or column.dtype == "category" or pd.api.types.infer_dtype(typed) == "boolean")


def _text_among_numbers(column: pd.Series, is_text: Array) -> DataError:
    name, first = str(column.name), column[is_text].iloc[:1]
    return DataError(
        f"Column {name!r} holds text, such as {str(first.iloc[0]).strip()!r} in row {listing(first.index)}. "
        "Leave the column out, put numbers in those cells, or make them NaN if they are missing. If it holds "
        f"categories, {how_to_declare([name])}.",
        exclude=[name],
    )


def smallest_positive(values: Array) -> Array:
    """Of each column, (n_columns,); NaN if it has none."""
    # Positive floats sort as their bits do, before all the others but zero, which taking 1 sends to the end.
    bits = (np.asarray(values, float).view(np.uint64) - np.uint64(1)).min(axis=0) + np.uint64(1)
    return np.where(bits.view(float) > 0, bits.view(float), np.nan)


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


def with_commonest(values: Array) -> Array:
    """Whole numbers (n_rows, n_columns) with each column's commonest in its gaps, for the uses of `roughly_filled`."""
    commonest = np.zeros(values.shape[1])
    for j, column in enumerate(values.T):
        distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        commonest[j] = distinct[counts.argmax()] if len(distinct) else 0
    return np.where(np.isnan(values), commonest, values)
