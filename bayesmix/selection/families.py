"""The families that a kind of data offers, and the one member of each whose structure and powers are searched."""

from collections.abc import Iterable, Sequence
from itertools import product

from ..data.inference import infer_kind
from ..data.kinds import (
    COMPOSITIONAL,
    CONTINUOUS,
    ColumnKinds,
    GivenKind,
    KindName,
    checked_kind,
    groups_of,
)
from ..data.observations import Observations, as_observations
from ..errors import DataError
from ..families.base import Family, Member, as_family, names_for
from ..families.elliptical.family import Elliptical
from ..families.product import Product

type Families = Family | str | Iterable[Family | str] | None


def rows_and_families(
    data: object, families: Families, kind: GivenKind | None
) -> tuple[Observations, list[Family]]:
    """The observations, which are yet to be checked, and the families to rank on them."""
    if families is None and kind is None:
        table = as_observations(data)
        return table, families_for(None, infer_kind(table))
    chosen = families_for(families, kind)
    return as_observations(data, chosen[0].kind), chosen


def families_for(families: Families, kind: GivenKind | None) -> list[Family]:
    """The families that were given, or else all those of the kind.

    A mixed kind has every product of its groups' families. Any plain ones that were given stand for their kind's.
    """
    wanted = None if kind is None else checked_kind(kind)
    given = [
        as_family(each) for each in ([families] if isinstance(families, str | Family) else families or [])
    ]
    if families is not None and not given:
        raise DataError("families is empty. Name at least one.")
    if isinstance(wanted, ColumnKinds) and all(family.kind in dict(wanted) for family in given):
        given = _products(wanted, given)
    elif not given:
        given = list(map(as_family, names_for(str(wanted))))
    kinds = {family.kind for family in given} | ({wanted} if wanted else set())
    if len(kinds) > 1:
        raise DataError(
            f"Families for {' and '.join(sorted(map(str, kinds)))} data cannot be ranked together: their densities "
            "are on different scales. Decide what kind of data this is, and give families of that kind."
        )
    return list({family.label: family for family in given}.values())


def _products(kind: ColumnKinds, given: Sequence[Family]) -> list[Family]:
    """Each term's keyword is its kind, with a number if that has several groups."""
    names, choices = [name for name, _ in kind], []
    for number, (name, columns) in enumerate(kind):
        keyword = f"{name}{names[: number + 1].count(name)}" if names.count(name) > 1 else name
        own = [family for family in given if family.kind == name] or list(map(as_family, names_for(name)))
        choices.append([(keyword, (family, columns)) for family in own])
    return [Product(**dict(terms)) for terms in product(*choices)]


def structured_columns(kind: KindName, columns: Sequence[str]) -> tuple[str, tuple[str, ...]] | None:
    """The group whose structure is searched: the continuous columns, or else the first composition."""
    groups = groups_of(kind, columns)
    return next(
        (group for own in (CONTINUOUS, COMPOSITIONAL) for group in groups if group[0] == own.name), None
    )


def structured(family: Family) -> Member | None:
    """The member on those columns, if it is elliptical. One that is a whole family does not list its columns."""
    if not isinstance(family, Product):
        return Member("", family, ()) if isinstance(family, Elliptical) else None
    _, columns = structured_columns(family.kind, ()) or ("", ())
    members = (member for member in family.members if member.columns == columns)
    return next((member for member in members if isinstance(member.family, Elliptical)), None)


def elliptical_of(family: Family) -> Elliptical | None:
    """The family of the `structured` member."""
    member = structured(family)
    return member.family if member else None  # type: ignore[return-value]


def with_elliptical(family: Family, form: Elliptical) -> Family:
    """The family with this `form` as that member."""
    if not isinstance(family, Product):
        return form
    old = structured(family)
    return family.with_families(form if member is old else member.family for member in family.members)


def classes_of(family: Family) -> tuple[type, ...]:
    """The class of each member, which is all that tells apart the families that a search begins with."""
    return tuple(type(member.family) for member in family._members(()))
