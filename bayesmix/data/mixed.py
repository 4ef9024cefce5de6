"""A table whose columns are of several kinds. Each stage treats its groups as tables, which are then joined again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array, frozen
from ..errors import DataError, listing
from .kinds import KINDS, ColumnKinds, Kind, KindName, kind_of
from .observations import Observations
from .recipe import OF_A_WHOLE, Recipe


def with_columns_of(table: Observations, kind: KindName) -> Observations:
    """The table with only the columns that a mixed `kind` names. Those of an array go by their numbers."""
    if not isinstance(kind, ColumnKinds):
        return table
    if not table.named and not set(kind.columns) <= set(table.columns):
        table = _numbered(table)
    if lacking := [name for name in kind.columns if name not in table.columns]:
        role = "is named" if len(lacking) == 1 else "are named"
        raise DataError(
            f"{listing(lacking)} {role} for the model, but the columns to fit are {listing(table.columns, 20)}. "
            "Correct the name. A label, a weight, a covariate or an order cannot be fitted as well."
        )
    kept = tuple(name for name in table.columns if name in kind.columns)
    return table if kept == table.columns else table._cut_to(kept, None)


def _numbered(table: Observations) -> Observations:
    """An unnamed table with the columns 0, 1, ... in place of x0, x1, ..."""

    def renamed[T](entries: dict[str, T]) -> dict[str, T]:
        return {name.removeprefix("x"): entry for name, entry in entries.items()}

    by_column = ("limits", "fallback_limits", "least", "levels")
    recipe = replace(table.recipe, **{name: renamed(getattr(table.recipe, name)) for name in by_column})  # type: ignore[arg-type]
    return table._with(columns=tuple(renamed(dict.fromkeys(table.columns))), recipe=recipe)


def apart(table: Observations, kind: KindName) -> list[tuple[Observations, Kind]]:
    """Each group of columns as a table that is yet to be checked, with its kind. A plain table is its only group."""
    if not isinstance(kind, ColumnKinds):
        return [(table, KINDS[kind])]
    takes_total = [KINDS[name].is_closed for name, _ in kind]
    takes_total[0] |= not any(takes_total)  # which then refuses it
    return [
        (table._cut_to(columns, None)._with(total=table.total if takes else None, notes=()), KINDS[name])
        for (name, columns), takes in zip(kind, takes_total)
    ]


def together(table: Observations, kind: KindName, parts: Sequence[Observations]) -> Observations:
    """The `table` as this `kind`, from what has become of its groups since they were taken `apart`."""
    if not isinstance(kind, ColumnKinds):
        return parts[0]._with(kind=kind)

    def cells(of_parts: list[Array | None], blank: float | bool) -> Array | None:
        if all(each is None for each in of_parts):
            return None
        joined = np.full(table.values.shape, blank)
        for part, own in zip(parts, of_parts):
            joined[:, table._positions(part.columns)] = blank if own is None else own.reshape(len(table), -1)
        return frozen(joined)

    def merged(of_parts: list[dict]) -> dict:
        return {name: entry for entries in of_parts for name, entry in entries.items()}

    recipes = [part.recipe for part in parts]
    recipe = replace(
        recipes[0],
        **{name: merged([getattr(each, name) for each in recipes]) for name in ("scales", "levels", "least")},  # type: ignore[arg-type]
        **{name: getattr(Recipe, name) for name in OF_A_WHOLE},
        wholes={
            min(part.columns): {name: getattr(part.recipe, name) for name in OF_A_WHOLE}
            for part, (name, _) in zip(parts, kind)
            if KINDS[name].is_closed
        },
    )
    return table._with(
        values=cells([part.values for part in parts], np.nan),
        limits=cells([part.limits for part in parts], np.nan),
        inferred=cells([part.inferred for part in parts], False),
        units=cells([part.units for part in parts], 1.0),
        scales=merged([part.scales or {} for part in parts]),
        column_units=merged([part.column_units for part in parts]),
        notes=(*table.notes, *(note for part in parts for note in part.notes)),
        total=None,
        recipe=recipe,
        kind=kind,
    )


def column_kinds(table: Observations) -> list[Kind]:
    """The kind of each column of a checked table."""
    kinds = {name: kind_of(part) for part in table._parts for name in part.columns}
    return [kinds[name] for name in table.columns]
