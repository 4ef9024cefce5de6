"""New rows, read as the fitted ones were."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from ..errors import DataError, listing, positive
from .categories import in_levels
from .censoring import Limits, require_limits
from .checks import checked_rows
from .codes import FILL, LARGEST_SURE, coded_cells, refuse_codes
from .conversion import in_units_of
from .frames import as_frame, refuse_repeated
from .kinds import CONTINUOUS, kind_of
from .known import coded
from .mixed import apart, together
from .observations import Observations, observed
from .recipe import Recipe, Side, sides_of
from .totals import units_of
from .units import namesakes, stated_units


def like(
    fitted: Observations,
    data: object,
    limits: Limits = None,
    total: float | None = None,
    sides: Mapping[str, Side] | None = None,
) -> Observations:
    """`data` with the columns, the limits, the covariates and the kind of order of the `fitted` rows, and checked.

    Any `limits` are in the unit of `data`, and take the place of the fitted ones. `total`, and the known labels, order
    and sequences among the `sides`, are as in `Observations`.
    """
    if isinstance(data, Observations):
        table = _restated(fitted, data)
    else:
        table = _read(fitted, data, limits, total, sides or {})
        if total is not None:
            positive("total", total)
    kind = fitted.kind or CONTINUOUS.name
    parts = [_as_fitted(old, new) for old, (new, _) in zip(fitted._parts, apart(table, kind))]
    return checked_rows(together(table, kind, parts), kind)


def _as_fitted(fitted: Observations, table: Observations) -> Observations:
    """New columns of one kind in the units, the total and the limits of the `fitted` ones."""
    table, kind = in_units_of(fitted, table), kind_of(fitted)
    if kind.allows_gaps and not kind.has_levels:  # a code stands for a missing cell
        typed = table._in_own_units(table.values)
        if (sure := (typed <= LARGEST_SURE) | (typed >= FILL)).any():
            missing = coded_cells(typed, table._in_own_units(fitted.values)) & sure
            refuse_codes(typed, missing, table.columns)
    return _in_terms_of(fitted, table)


def _read(
    fitted: Observations, data: object, limits: Limits, total: float | None, given: Mapping[str, Side]
) -> Observations:
    """The fitted columns, covariates and order of a table, and any known labels."""
    if isinstance(data, pd.Series) and len(fitted.columns) > 1:
        data = data.to_frame().T.infer_objects()
    frame, recipe = as_frame(data).rename(columns=str), fitted.recipe
    values = frame[list(dict.fromkeys(_matched(fitted, list(frame.columns), hasattr(data, "columns"))))]
    covariates = frame[[covariate.name for covariate in recipe.covariates if covariate.name in frame]]
    refuse_repeated(values.columns.append(covariates.columns))
    beside = sides_of(frame, {"known_labels": given.get("known_labels")} | _order_of(recipe, frame, given))
    sides: dict[str, Side] = {"known_labels": beside.labels, "sequences": beside.sequences}
    sides |= {"order": beside.ordered if beside.order is None else beside.order}
    sides |= {"covariates": covariates} if recipe.covariates else {}
    units = stated_units(values.columns, frame.attrs.get("units", {}))
    table = observed(values.set_axis(list(fitted.columns), axis=1), None, limits, sides, recipe)
    return table._with(column_units=_renamed(units, list(values.columns), fitted), total=total)


def _order_of(recipe: Recipe, frame: pd.DataFrame, given: Mapping[str, Side]) -> dict[str, Side]:
    """The order and sequences of new rows: as they are given, or else by the fitted columns' names."""
    if recipe.order is None or recipe.transitions == "none":
        return {}
    if given.get("order") is not None or given.get("sequences") is not None:
        return {"order": given.get("order"), "sequences": given.get("sequences")}
    names = [name for name in (recipe.order.column, recipe.order.sequences) if name]
    if lacking := [name for name in names if name not in [*frame.columns, *frame.index.names]]:
        raise DataError(
            f"The rows lack {listing(lacking)}, and under this fit a row's cluster depends on its neighbours. Add that "
            "column, or give Observations(table, order=..., sequences=...)."
        )
    return {"order": recipe.order.column or True, "sequences": recipe.order.sequences}


def _renamed[T](by_column: dict[str, T], names: list[str], fitted: Observations) -> dict[str, T]:
    """The same under the fitted columns' names, for which these `names` stand."""
    return {new: by_column[old] for old, new in zip(names, fitted.columns) if old in by_column}


def _in_terms_of(fitted: Observations, table: Observations) -> Observations:
    """The rows with their units, and with the fitted limits wherever they state none."""
    recipe = fitted.recipe
    units = None if recipe.total is None else units_of(table, fitted)
    table = table._with(recipe=recipe, units=units, total=None)
    if kind_of(fitted).has_levels:  # whose first is no zero
        return table
    unstated = (table.values == 0) & np.isin(table.columns, list(recipe.limits))
    if table.inferred is not None:
        unstated |= table.inferred
    if not unstated.any():
        return table
    limits = table._unit[:, None] * recipe.limits_of(table.columns)
    require_limits(unstated & np.isnan(limits), pd.Index(table.columns))
    return table._with(
        values=np.where(unstated, np.nan, table.values),
        limits=np.where(unstated, limits, np.nan if table.limits is None else table.limits),
        inferred=unstated,
    )


def _matched(fitted: Observations, names: list[str], named: bool) -> list[str]:
    """The name of the new column for each fitted one: by name where both sides have names, or else by position."""
    wanted = list(fitted.columns)
    counted = [str(j) for j in range(len(wanted))]
    if named and set(wanted) <= set(names):
        return wanted
    if not fitted.named and set(counted) <= set(names) and (named or len(names) == len(wanted)):
        return counted
    others = [name for name in names if name not in fitted.recipe.beside]
    if fitted.named and others != [str(j) for j in range(len(others))]:
        alike = [[name] if name in names else namesakes(name, others) for name in wanted]
        lacking = [name for name, found in zip(wanted, alike) if len(found) != 1 or alike.count(found) > 1]
        if not lacking:
            return [found[0] for found in alike]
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
    recipe, labels = fitted.recipe, table.labels
    if recipe.order and recipe.transitions != "none":
        if table.recipe.order is None:
            raise DataError(
                "Under this fit a row's cluster depends on its neighbours. Give these Observations their order too."
            )
        recipe.order.require_like(table.recipe.order)
    if labels is not None:
        words = pd.Series(np.array([*table.recipe.classes, None], object)[labels], table.index)
        labels = coded(words, recipe.classes, "The known label") if recipe.classes else None
    old_names = [table.columns[j] for j in order]
    restated = table._with(
        recipe=replace(table.recipe, levels=_renamed(table.recipe.levels, old_names, fitted)),
        values=table.values[:, order],
        limits=None if table.limits is None else table.limits[:, order],
        inferred=None if table.inferred is None else table.inferred[:, order],
        columns=fitted.columns,
        column_units=_renamed(table.column_units, old_names, fitted),
        scales=_renamed(table.scales or {}, old_names, fitted),
        labels=labels,
        design=recipe.design(table.frame().assign(**covariates_of(table))) if recipe.covariates else None,
    )
    return in_levels(restated, recipe.levels)


def covariates_of(table: Observations) -> pd.DataFrame:
    """The rows' covariates as they were given, of shape (n_rows, n_covariates)."""
    columns, start = {}, 1
    for covariate in table.recipe.covariates:
        assert table.design is not None
        terms = table.design[:, start : start + len(covariate.centres)] + covariate.centres
        start += len(covariate.centres)
        codes = (terms @ np.arange(1, terms.shape[1] + 1)).round().astype(int)
        columns[covariate.name] = (
            np.array(covariate.categories, object)[codes] if covariate.categories else terms[:, 0]
        )
    return pd.DataFrame(columns, table.index)
