"""Parts brought to one unit, and new rows to the units of the fitted ones."""

from dataclasses import replace

import numpy as np

from ..arrays import frozen
from ..errors import DataError, listing
from .kinds import Kind, kind_of
from .observations import Observations
from .strays import has_constant_sum
from .units import apparent_unit, common_unit, factor, shifted


def in_one_unit(table: Observations, kind: Kind) -> Observations:
    """Bring parts that will be closed to their largest unit, and any other data to its columns' own units."""
    scales = _to_common(table.column_units) if kind.is_closed else {}
    if scales == (table.scales or {}):
        return table
    return _rescaled(table, scales, recipe=replace(table.recipe, scales=scales))


def _to_common(units: dict[str, str]) -> dict[str, float]:
    target = common_unit(units) if units else ""
    factors = {name: factor(unit, target) or 1.0 for name, unit in units.items()}
    return {name: times for name, times in factors.items() if times != 1}


def _rescaled(table: Observations, scales: dict[str, float], **changes: object) -> Observations:
    """Bring the values to these `scales` from the table's own, and make any other `changes` to its fields."""
    factors = np.array([scales.get(name, 1.0) for name in table.columns]) / table._factors
    if (factors == 1).all():
        return table._with(scales=scales, **changes)
    return table._with(
        values=frozen(shifted(table.values, factors)),
        limits=None if table.limits is None else shifted(table.limits, factors),
        total=table.total and table.total * float(factors.max()),  # it is stated in the rows' largest unit
        kind=None,
        scales=scales,
        **changes,
    )


def on_conversion(table: Observations) -> list[str]:
    """A sentence on the columns that were converted, if any were."""
    if not table.scales:
        return []
    units = table.column_units
    return [
        f"{_with_units(units, list(table.scales))} were brought to {common_unit(units)} before "
        "the rows were closed. Profiles and filled cells are in each column's own unit."
    ]


def _with_units(units: dict[str, str], names: list[str]) -> str:
    shown = ", ".join(f"{name!r} ({units.get(name, 'no unit')})" for name in names[:20])
    return f"{shown} and {len(names) - 20} more" if len(names) > 20 else shown


def check_units(table: Observations) -> list[str]:
    """Refuse parts that cannot be brought to the others' unit or, if the user named them, say so."""
    units = table.column_units or _apparent_units(table.columns)
    if not units:
        return []
    target = common_unit(units)
    odd = [name for name in table.columns if name not in units or factor(units[name], target) is None]
    if not table.column_units:  # none was converted
        odd = [name for name in table.columns if units.get(name) != target]
    if not odd or has_constant_sum(table.values):
        return []
    others = listing(name for name in table.columns if name not in odd)
    shown = {name: apparent_unit(name) or "no unit" for name in odd} | units
    what = f"{_with_units(shown, odd)} cannot be brought to {target}, the unit of {others}"
    if table.chosen:
        return [f"{what}. They were closed with them as they stand."]
    raise DataError(
        f"{what}. Convert them, or give each a unit that is known here, such as (mg/kg), (mg/L) or (%), in its "
        "name or in a row of units. Or leave them out (--exclude), or name the columns to close them as they stand "
        "(--columns, or Observations(columns=)).",
        exclude=odd,
    )


def _apparent_units(names: tuple[str, ...]) -> dict[str, str]:
    """What looks like each name's unit, if those differ. In fewer than half of the names they are just words."""
    units = {name: unit for name in names if (unit := apparent_unit(name))}
    return units if len(set(units.values())) > 1 and 2 * len(units) >= len(names) else {}


def in_units_of(fitted: Observations, table: Observations) -> Observations:
    """New rows in the units of the `fitted` values. A column that states none is in the fitted column's."""
    old, new = fitted.column_units, table.column_units
    if not old:
        return _rescaled(table, _to_common(new) if kind_of(fitted).is_closed else {})
    factors = {name: factor(new[name], old[name]) for name in new if name in old}
    odd = [name for name, times in factors.items() if times is None]
    if odd:
        raise DataError(
            f"{_with_units(new, odd)} cannot be converted to the fitted {_with_units(old, odd)}. "
            "Give them in the fitted units."
        )
    to_common = fitted._factors * np.array([factors.get(name, 1.0) for name in fitted.columns])
    scales = {name: float(times) for name, times in zip(fitted.columns, to_common) if times != 1}
    changed = [name for name, times in factors.items() if times != 1]
    said = [f"{_with_units(new, changed)} were converted to the fitted units."] if changed else []
    return _rescaled(table, scales, column_units=old | new, notes=tuple(said))
