"""Lineages and their ranks: taking one rank of a table that has all of them, and adding taxa up."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...data.names import REMAINDER, is_of_the_study
from ...errors import DataError, listing, respelt
from ..numbers import read_numbers
from ..sheet import Sheet

RANKS = (
    "domain",
    "supergroup",
    "kingdom",
    "division",
    "subdivision",
    "phylum",
    "subphylum",
    "class",
    "subclass",
    "order",
    "suborder",
    "family",
    "subfamily",
    "genus",
    "species",
    "strain",
)
_USUAL = ("kingdom", "phylum", "class", "order", "family", "genus", "species")
BY_PREFIX = {rank[0]: rank for rank in ("domain", *_USUAL)} | {
    "t": "strain",
    "sk": "domain",
    "sgb": "strain",
}
# Databases give these the seven usual ranks. They differ on those of the Eukaryota.
_KINGDOMS = r"(D_0__)?(Bacteria|Archaea|Fungi|Animalia|Metazoa|Plantae|Viridiplantae)"
_ENDINGS = {"order": r"[A-Z][a-z]+ales", "family": r"[A-Z][a-z]+aceae"}  # by the codes of nomenclature


class Taxon(NamedTuple):
    """One step of a lineage."""

    name: str
    level: int | None  # its place among the `RANKS`, if a prefix or a header states that

    @property
    def is_named(self) -> bool:
        """Whether it names anything, as ``g__`` does not."""
        return self.name not in ("", "NA") and not self.name.endswith("__")


type Lineage = tuple[Taxon, ...]
type Lineages = Mapping[str, Lineage]  # by the names of a sheet's columns


def lineage_of(text: str, rank: str = "") -> Lineage:
    """The steps of a lineage such as ``k__Bacteria; p__Firmicutes``. A `rank` is given for a lone name."""
    steps = []
    for part in re.split(r"[;|]|,(?=[a-z]:)", text.strip(" ;")):
        name = re.sub(r"\([\d.]+\)$", "", part.strip())  # a classifier's confidence
        prefix = re.match(r"([a-z]{1,2})(?:__|:)", name)
        if name.lower() != "root":
            stated = rank or (prefix and BY_PREFIX.get(prefix[1]))
            steps.append(Taxon(name, RANKS.index(stated) if stated else None))
    return tuple(steps)


def at_one_rank(sheet: Sheet, lineages: Lineages, nested: bool) -> Sheet:
    """The sheet at the rank that was asked for, or the finest. In a `nested` one a clade holds those below it."""
    rank, level = sheet.how.taxon_rank, len(RANKS)
    lineages = {name: lineage for name, lineage in lineages.items() if not _is_no_taxon(name, lineage)}
    if rank is not None:
        lineages, level, rank = _ranked(lineages, str(rank))
    if nested:
        kept = _one_of_each_line(lineages, level)
        sheet = sheet.without_columns(lineages.keys() - kept.keys())
        sheet.notes.append(
            f"Of the table's ranks, {rank or 'the finest'} is taken. For another, give --taxon-rank."
        )
        lineages = {name: lineage for name, lineage in kept.items() if _depth(lineage) > level}
    if rank is None or not lineages:
        return sheet
    groups = {name: _down_to(level, lineage) for name, lineage in lineages.items()}
    sheet.notes.append(f"The taxa are added up by {rank}.")
    return _added_up(sheet, groups)


def is_nested(sheet: Sheet, lineages: Lineages) -> bool:
    """Whether the columns are clades of several ranks, so that most parents are the sums of their children."""
    names = {lineage: name for name, lineage in lineages.items()}
    children: dict[str, list[str]] = {}
    for name, lineage in lineages.items():
        if len(lineage) > 1 and lineage[:-1] in names:
            children.setdefault(names[lineage[:-1]], []).append(name)
    if not children:
        return False
    totals = read_numbers(sheet, list(lineages)).apply(pd.to_numeric, errors="coerce").sum()
    sums = [totals[below].sum() for below in children.values()]
    return bool(np.isclose(totals[list(children)], sums, rtol=0.01).mean() > 0.5)


def _is_no_taxon(name: str, lineage: Lineage) -> bool:
    """Whether a column has no lineage but its own name, or is a study's other column, and so is left as it is."""
    is_bare = lineage == (Taxon(name, None),) and not re.fullmatch(f"{REMAINDER}|{_KINGDOMS}|Eukaryota", name)
    return is_bare or is_of_the_study(name)


def _depth(lineage: Lineage) -> int:
    return max((step.level for step in lineage if step.level is not None), default=-1)


def _down_to(level: int, lineage: Lineage) -> str:
    names = [
        step.name for step in lineage if step.is_named and step.level is not None and step.level <= level
    ]
    return ";".join(names) or "Unassigned"


def _one_of_each_line(lineages: Lineages, level: int) -> Lineages:
    """The first clade of each line of descent to reach this `level`. One that is not divided so far stands too."""
    parents = {lineage[:end] for lineage in lineages.values() for end in range(len(lineage))}
    deep = {lineage for lineage in lineages.values() if _depth(lineage) >= level}
    return {
        name: lineage
        for name, lineage in lineages.items()
        if (lineage in deep or lineage not in parents)
        and not any(lineage[:end] in deep for end in range(len(lineage)))
    }


def _added_up(sheet: Sheet, groups: dict[str, str]) -> Sheet:
    numbers = read_numbers(sheet, list(groups))
    if non_detects := list(numbers.select_dtypes(exclude="number")):
        raise DataError(f"The non-detects of {listing(non_detects)} cannot be added up. Correct them.")
    sums = numbers.T.groupby(groups, sort=False).sum(skipna=False).T
    rest = sheet.without_columns(groups)
    return replace(
        rest,
        frame=pd.concat([sums, rest.frame], axis=1),
        numeric=[*sums, *rest.numeric],
        how=replace(sheet.how, missing=()),  # a sum may equal a code
    )


def _ranked(lineages: Lineages, rank: str) -> tuple[Lineages, int, str]:
    """The lineages with a level for each step that is sure of one, and the level and the name of this `rank`."""
    longest = max(lineages.values(), key=len, default=())
    stated = any(step.level is not None for lineage in lineages.values() for step in lineage)
    if len(longest) < 2 and not stated:
        raise DataError("This file has no lineages of taxa. Leave out --taxon-rank.")
    example = ";".join(step.name for step in longest)
    if rank.isdecimal():
        if not 1 <= int(rank) <= len(longest):
            raise DataError(
                f"The longest lineage, {example!r}, has only {len(longest)} places. Give one of them."
            )
        return _by_place(lineages, range(len(longest))), int(rank) - 1, f"place {rank} of the lineage"
    if not stated and _has_usual_ranks(lineages):
        lineages, stated = _by_place(lineages, [RANKS.index(usual) for usual in _USUAL]), True
    in_order = (
        above < below
        for lineage in lineages.values()
        for above, below in pairwise(step.level for step in lineage if step.level is not None)
    )
    if not stated or not all(in_order):
        raise DataError(
            f"Lineages such as {example!r} do not show which of their names is the {rank}. Give its place in that "
            "lineage, counted from 1, as in --taxon-rank 3."
        )
    levels = {step.level for lineage in lineages.values() for step in lineage if step.is_named}
    known = [name for level, name in enumerate(RANKS) if level in levels]
    name = BY_PREFIX.get(rank.lower(), rank.lower())
    if name not in known:  # most files have only one of these two, and mean the same by it
        name = {"domain": "kingdom", "kingdom": "domain"}.get(name, name)
    if name not in known:
        remedy = {} if name in RANKS else respelt("taxon_rank", rank, known)
        raise DataError(
            f"The file has no rank {rank!r}, only {listing(known, 20)}. Give one of those.", **remedy
        )
    return lineages, RANKS.index(name), name


def _by_place(lineages: Lineages, levels: Sequence[int]) -> Lineages:
    return {
        name: tuple(Taxon(step.name, level) for step, level in zip(lineage, levels))
        for name, lineage in lineages.items()
    }


def _has_usual_ranks(lineages: Lineages) -> bool:
    """Whether lineages that state no rank run from a kingdom through the usual ones, as their names' endings agree."""
    firsts = Counter(lineage[0].name for lineage in lineages.values() if len(lineage) > 1)
    if max(map(len, lineages.values())) > len(_USUAL) or not re.fullmatch(
        _KINGDOMS, firsts.most_common(1)[0][0]
    ):
        return False
    for lineage in set(lineages.values()):
        for rank, ending in _ENDINGS.items():
            places = [place for place, step in enumerate(lineage) if re.fullmatch(ending, step.name)]
            if places and _USUAL.index(rank) not in places:
                return False
    return True
