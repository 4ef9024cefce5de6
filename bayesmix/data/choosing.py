"""The first stage of reading a table: choosing which columns are values, and which cells are censored."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..arrays import Array, frozen
from ..errors import DataError, listing
from .censoring import (
    Limits,
    Read,
    asked_limits,
    censored,
    largest_stated,
    read_cells,
    smallest_positive,
    wants_smallest,
)
from .frames import as_frame, check_shape, with_names
from .levels import Levels
from .recipe import Recipe, Side, Sides, by_column, sides_of
from .units import stated_units


def chosen_fields(
    table: object,
    columns: Sequence[Hashable] | None,
    detection_limits: Limits,
    sides: Mapping[str, Side],
    recipe: Recipe | None,
) -> dict[str, object]:
    """Read the fields of `Observations` from a table. The `recipe` is learnt from the table unless it is given."""
    frame, named = with_names(as_frame(table))
    beside = sides_of(frame, sides, by_name=isinstance(table, pd.DataFrame | pd.Series))
    frame = fitted_columns(frame, columns, named, beside.taken)
    check_shape(frame)
    names, known = list(frame.columns), recipe.levels if recipe else {}
    read = read_cells(frame.assign(**dict.fromkeys(known, np.nan)), skip_categories=recipe is None)
    levels = known or {name: Levels.of(frame[name]) for name in read.categories}
    for name in levels:  # no detection limit may take the first level for a zero
        read.values[:, names.index(name)] = np.nan
    if recipe is None:
        recipe = replace(_learn_recipe(frame, read, detection_limits, beside), levels=levels)
    limits, inferred = _limits_of_cells(frame, read, detection_limits, recipe)
    values = read.values if limits is None else np.where(np.isnan(limits), read.values, np.nan)
    for name, own in levels.items():
        values[:, names.index(name)] = own.codes(frame[name])
    replaced = frame.attrs.get("detection_limit")
    return {
        "values": frozen(values),
        "columns": tuple(names),
        "index": frame.index,
        "limits": limits,
        "inferred": inferred,
        "recipe": recipe,
        "named": named,
        "column_units": stated_units(names, frame.attrs.get("units", {})),
        "chosen": columns is not None,
        "format_kind": frame.attrs.get("kind"),
        "detection_limit": {name: replaced[name] for name in names if name in replaced} if replaced else None,
        **beside.arrays(recipe),
    }


def fitted_columns(
    frame: pd.DataFrame, columns: Sequence[Hashable] | None, named: bool, taken: list[str]
) -> pd.DataFrame:
    """Keep the `columns` that were asked for, or all, less those `taken` for labels, weights and covariates."""
    if columns is None:
        return frame.drop(columns=[name for name in taken if name in frame]) if taken else frame
    listed = [columns] if isinstance(columns, str) else list(columns)
    names = [f"x{name}" if not named and not isinstance(name, str) else str(name) for name in listed]
    lacking = [name for name in names if name not in frame.columns]
    if lacking and not named and len(names) == frame.shape[1]:  # an array is given its names
        return frame.set_axis(names, axis=1)
    if lacking:
        raise DataError(
            f"The data lack the column {listing(lacking)}. They have {listing(frame.columns, 20)}."
        )
    return frame[[name for name in names if name not in taken]]


def _learn_recipe(frame: pd.DataFrame, read: Read, detection_limits: Limits, beside: Sides) -> Recipe:
    names, least = list(frame.columns), smallest_positive(read.values)
    given = asked_limits(detection_limits, frame, least)[0]
    return Recipe(
        by_column(names, np.fmax.reduce(np.atleast_2d(given), axis=0)),
        by_column(names, largest_stated(read)),
        least=by_column(names, least),
        **beside.learnt(),  # type: ignore[arg-type]
    )


def _limits_of_cells(
    frame: pd.DataFrame, read: Read, detection_limits: Limits, recipe: Recipe
) -> tuple[Array | None, Array | None]:
    """Give each censored cell its limit, and mark those whose limit came from other rows."""
    names = list(frame.columns)
    usual = recipe.limits_of(names) / recipe.scales_of(names)
    given, asked = asked_limits(detection_limits, frame, usual)
    limits = censored(read, frame, np.where(asked, given, usual), asked | np.isin(names, list(recipe.limits)))
    if limits is None:
        return None, None
    inferred = ~np.isnan(limits) & (~asked | wants_smallest(detection_limits, frame))
    if read.stated is not None:
        inferred &= np.isnan(read.stated)
    return limits, inferred
