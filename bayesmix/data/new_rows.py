"""New rows, read as the fitted ones were."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ..errors import DataError, listing
from .checks import checked_rows
from .frames import as_frame
from .known import coded
from .observations import Observations, observed
from .recipe import Recipe


def like(fitted: Observations, data: object, limits: dict[str, float] | None = None) -> Observations:
    """`data` with the columns, the limits and the covariates of the `fitted` rows, and checked.

    Any `limits` are in the unit of `data`, and take the place of the fitted ones.
    """
    table = _restated(fitted, data) if isinstance(data, Observations) else _read(fitted, data, limits or {})
    return checked_rows(table._with(recipe=in_its_unit(fitted.recipe, table.frame())), fitted.kind or "")


def _read(fitted: Observations, data: object, limits: dict[str, float]) -> Observations:
    if isinstance(data, pd.Series) and len(fitted.columns) > 1:
        data = data.to_frame().T
    frame = as_frame(data).rename(columns=str)
    values = frame[_matched(fitted, list(frame.columns), isinstance(data, pd.DataFrame))]
    values = values.set_axis(list(fitted.columns), axis=1)
    recipe = in_its_unit(fitted.recipe, values)
    sides = {"covariates": frame[[own.name for own in recipe.covariates if own.name in frame]]}
    return observed(values, None, recipe.limits | limits, sides, recipe)


def _matched(fitted: Observations, names: list[str], own_names: bool) -> list[str]:
    """The name of the new column for each fitted one: by name where both sides have names, or else by position."""
    wanted = list(fitted.columns)
    counted = [str(j) for j in range(len(wanted))]
    if own_names and set(wanted) <= set(names):
        return wanted
    if not fitted.named and set(counted) <= set(names) and (own_names or len(names) == len(wanted)):
        return counted
    others = [name for name in names if name not in [own.name for own in fitted.recipe.covariates]]
    if fitted.named and others != [str(j) for j in range(len(others))]:
        lacking = [name for name in wanted if name not in names]
        raise DataError(
            f"The data lack the fitted column {listing(lacking)}. Add it, as NaN if it is unknown."
        )
    if len(others) != len(wanted):
        raise DataError(f"The fit has {len(wanted)} columns ({listing(wanted)}), not {len(others)}.")
    return others


def _restated(fitted: Observations, table: Observations) -> Observations:
    """Observations that have a recipe of their own, in the terms of the fitted one."""
    names = list(table.columns) if table.named else [str(j) for j in range(len(table.columns))]
    order = [names.index(name) for name in _matched(fitted, names, table.named)]
    recipe, own = fitted.recipe, table.recipe
    labels = table.labels
    if labels is not None:
        words = pd.Series(np.array([*own.classes, None], object)[labels], table.index)
        labels = coded(words, recipe.classes, "The known label") if recipe.classes else None
    return table._with(
        values=table.values[:, order],
        limits=None if table.limits is None else table.limits[:, order],
        columns=fitted.columns,
        labels=labels,
        design=recipe.design(covariates_of(table)),
    )


def covariates_of(table: Observations) -> pd.DataFrame:
    """The rows' covariates as they were given, of shape (n_rows, n_covariates)."""
    columns, start = {}, 1
    for own in table.recipe.covariates:
        assert table.design is not None
        terms = table.design[:, start : start + len(own.centres)] + own.centres
        start += len(own.centres)
        codes = (terms @ np.arange(1, terms.shape[1] + 1)).round().astype(int)
        columns[own.name] = np.array(own.categories, object)[codes] if own.categories else terms[:, 0]
    return pd.DataFrame(columns, table.index)


def in_its_unit(recipe: Recipe, values: pd.DataFrame) -> Recipe:
    """One closed table may be in per cent and the other in fractions. The limits and the total follow it."""
    if recipe.total is None:
        return recipe
    numbers = values.apply(pd.to_numeric, errors="coerce").astype(float)
    totals = numbers.sum(axis=1)[numbers.notna().all(axis=1)]
    if totals.empty:  # what is measured is at most the total, so only a far smaller unit can be told
        totals = numbers.sum(axis=1).nlargest(1)
        scale = 10 ** (2 * np.ceil(np.log10(max(totals.iloc[0], 1e-300) / recipe.total / 1.05) / 2))
    else:
        scale = 10 ** np.log10(max(totals.median(), 1e-300) / recipe.total).round()
    return replace(
        recipe,
        limits={name: scale * limit for name, limit in recipe.limits.items()},
        fallback_limits={name: scale * limit for name, limit in recipe.fallback_limits.items()},
        total=scale * recipe.total,
        wobble=scale * recipe.wobble,
    )
