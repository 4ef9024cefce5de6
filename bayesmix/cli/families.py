"""From a command's options to the families that they mean."""

from collections.abc import Collection
from dataclasses import replace

from ..data.inference import infer_kind
from ..data.kinds import CATEGORICAL, EVENTS, KINDS, ColumnKinds, KindName
from ..data.observations import Observations
from ..data.refusals import check_few_valued
from ..errors import DataError, one_of, respelt
from ..families.base import FAMILIES, Family, as_family
from ..mixing.choosing import TRANSITIONS
from ..model.mixture import Mixture, transitions_for
from ..selection.families import elliptical_of, families_for, with_elliptical
from .inputs import LoadedRows, split
from .options import Choice, Source


def _spelt(option: str, value: str, choices: Collection[str]) -> None:
    """Refuse a value that is not among the `choices`, with the nearest as the remedy."""
    try:
        one_of(f"--{option}", value, choices)
    except DataError as error:
        raise DataError(str(error), **respelt(option, value, choices)) from None


def chosen_families(source: Source, choice: Choice, rows: LoadedRows) -> list[Family]:
    """Those named, or else all for this kind of data, the simplest first."""
    if choice.kind is not None:
        _spelt("kind", choice.kind, KINDS)
    if choice.transitions is not None:
        _spelt("transitions", choice.transitions, TRANSITIONS)
        # This refuses transitions for rows that have no order.
        transitions_for(Mixture("gaussian", 2, transitions=choice.transitions), rows.table.recipe)
    for name in split(choice.family):
        _spelt("family", name, FAMILIES)
    named = list(map(as_family, split(choice.family)))
    declared = [
        (kind.name, columns)
        for kind, option in ((CATEGORICAL, source.categorical), (EVENTS, source.events))
        if (columns := rows.sheet.find(split(option)))
    ]
    kind = _kind(declared, choice.kind, named, rows.table)
    kinds = list(dict(kind)) if isinstance(kind, ColumnKinds) else [kind]
    if (choice.kind or declared) and (other := [family for family in named if family.kind not in kinds]):
        raise DataError(
            f"{other[0].name} is for {other[0].kind} data, not {' or '.join(kinds)}. Leave out --family or --kind."
        )
    return _with_matrix(families_for(named or None, kind), choice)


def _kind(
    declared: list[tuple[str, list[str]]], stated: str | None, named: list[Family], table: Observations
) -> KindName:
    """The kind of the whole table. The columns that are not `declared` have the `stated` one, or a family's."""
    others = tuple(name for name in table.columns if not any(name in columns for _, columns in declared))
    if others:
        implied = [str(family.kind) for family in named if family.kind not in dict(declared)]
        rest = table._cut_to(others, None) if declared else table
        kind = stated or next(iter(implied), None) or infer_kind(rest)
        if declared:  # the user has not named these, as one who writes a product does
            check_few_valued(rest, KINDS[kind], rest.chosen)
        declared = [(kind, list(others)), *declared]
    groups = ColumnKinds.of(declared)
    return groups[0][0] if len(groups) == 1 and len(groups.columns) == len(table.columns) else groups


def _with_matrix(families: list[Family], choice: Choice) -> list[Family]:
    if choice.matrix is None and choice.rank is not None:
        raise DataError("--rank needs --matrix factor, tied_factor or spherical_factor.")
    if choice.matrix is None:
        return families
    shaped = [
        with_elliptical(family, replace(own, matrix=choice.matrix, rank=choice.rank))
        for family in families
        if (own := elliptical_of(family))
    ]
    if not shaped:
        raise DataError(f"--matrix does not apply to {families[0].label}, which has no matrix. Leave it out.")
    return shaped + [family for family in families if not elliptical_of(family)]
