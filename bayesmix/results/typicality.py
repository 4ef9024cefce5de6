"""Whether a row could have come from any of the clusters."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import gammaincc

from ..arrays import Array, Params
from ..data.kinds import kind_of
from ..data.observations import Observations
from ..data.rounding import Rounding
from ..data.tally import copies, uninformative
from ..data.totals import told_by_total
from ..effort import CHECKED_NEW_ROWS, TYPICALITY_FOLDS
from ..errors import DataWarning, listing, warn
from ..families.base import Family, Member
from ..families.gaps import gaps_of
from ..families.protocols import HasTails
from ..model.mixture import Mixture
from ..parameters import take
from .refitting import Components, refitted
from .simulated_tails import SimulatedTails

FALSE_ALARM = 0.05  # the chance that any row of a good table is called odd
_ROWS_FOR_EACH_COLUMN = 1000  # in a cluster with more, no row can hide itself, and none is held out
# The typicality at which one new row earns a warning. More warns of good rows, and less misses strange ones.
_ALIEN = 0.001
# The sds of the fitted rows by which a column has moved. Less blames sound columns, and more names none.
_FAR = 3


class Judge:
    """Gives rows their typicality under the `components` of a fit to `table`."""

    def __init__(self, model: Mixture, table: Observations, components: Components, seed: int) -> None:
        self.model, self.table, self.components, self.seed = model, table, components, seed

    @cached_property
    def _simulated(self) -> dict[str, SimulatedTails]:
        """Those of each member of the family."""
        return {
            member.name: SimulatedTails(
                replace(self.model, family=member.family),
                member.part(self.table),
                replace(
                    self.components,
                    params=member.own(self.components.params),
                    rounded=self._rounded_in(member),
                ),
                self.seed,
            )
            for member in self.model.family._members(self.table.columns)
        }

    def _rounded_in(self, member: Member) -> tuple[int, ...]:
        at = self.table._positions(member.columns)
        return tuple(place for place, j in enumerate(at) if j in self.components.rounded)

    def of_new(self, table: Observations) -> Array:
        """The typicality (n_rows,) of rows that had no part in the fit."""
        return self._largest_tail(table, self.components)

    def of_fitted(self, memberships: Array) -> Array:
        """The same for the fitted rows. Each is held out, since an odd row widens its own cluster."""
        table, labels = self.table, memberships.argmax(axis=1)
        sizes = table.counted @ memberships
        pulling = np.flatnonzero(sizes[labels] < _ROWS_FOR_EACH_COLUMN * len(table.columns))
        result = np.empty(len(table)) if len(pulling) == len(table) else self.of_new(table)
        folds = np.full(len(table), -1)
        folds[pulling[np.argsort(labels[pulling], kind="stable")]] = (
            np.arange(len(pulling)) % TYPICALITY_FOLDS
        )
        for fold in np.unique(folds[pulling]):
            held_out = folds == fold
            weights = np.where(held_out, copies(table) - 1, table.counted)
            left = weights > 0
            rest = table._with(weights=weights).take(left)
            held = memberships[np.ix_(left, self.components.numbers)]
            components = refitted(self.model, rest, held, self.components, Rounding.of(table))
            result[held_out] = self._largest_tail(table.take(held_out), components)
        return result

    def _largest_tail(self, table: Observations, components: Components) -> Array:
        """The members of a product are independent in each component, so Fisher's method joins their tails."""
        members = self.model.family._members(table.columns)
        tails = np.array([self._tails(member, member.part(table), components) for member in members])
        if len(members) > 1:
            parts = [member.part(table) for member in members]
            n_measured = np.sum([~uninformative(part, kind_of(part)) for part in parts], axis=0)
            with np.errstate(divide="ignore"):
                tails = gammaincc(
                    np.maximum(n_measured, 1), -np.log(tails.clip(max=1)).sum(axis=0, keepdims=True)
                )
        return np.fmax.reduce(tails[0], axis=0, initial=0)

    def _tails(self, member: Member, table: Observations, components: Components) -> list[Array]:
        """The tail probabilities (n_rows,) of a member's columns, in each component."""
        family, params, tails = member.family, member.own(components.params), []
        for k, values in enumerate(_uncensored(family, table, params, len(components.numbers))):
            with np.errstate(all="ignore"):
                tail = None
                if isinstance(family, HasTails):
                    tail = family.tail_probability(values, params, k, components.support)
                if tail is None:
                    tail = self._simulated[member.name].tail(values, take(params, [k]), components.numbers[k])
            tails.append(tail)
        return tails

    def warn_if_alien(self, table: Observations) -> None:
        """Warn if most of these new rows fit no cluster, and name the columns that have moved."""
        checked = table.take(table._typical_rows(CHECKED_NEW_ROWS))
        share = float((self.of_new(checked) < _ALIEN).mean())
        if share <= 0.5:
            return
        subject = "The new row fits" if len(table) == 1 else f"{share:.0%} of the new rows fit"
        warn(
            f"{subject} no cluster (typicality under {_ALIEN}), so the labels mean little. The furthest from "
            f"the fitted values: {listing(moved_columns(self.table, checked))}. Check the units and the order "
            "of the columns.",
            DataWarning,
        )


def _uncensored(family: Family, table: Observations, params: Params, n_components: int) -> list[Array]:
    """The values for each component, with a censored cell or a lone remainder where it would expect them."""
    cells = told_by_total(table)
    if table.limits is not None:
        cells |= ~np.isnan(table.limits)
    rows = cells.any(axis=1)
    if not rows.any():
        return [table.values] * n_components
    gaps, result = gaps_of(family, table, rows), []
    for k in range(n_components):
        values = table.values.copy()
        expected = gaps.expected(take(params, [k]), np.ones((1, rows.sum())))
        values[rows] = np.where(cells[rows], expected, values[rows])
        result.append(values)
    return result


def odd_rows(typicality: Array, frequencies: Array) -> Array:
    """The positions of the rows that fit no cluster, by Bonferroni's rule, the oddest first."""
    odd = np.flatnonzero((typicality < FALSE_ALARM / frequencies.sum()) & (frequencies > 0))
    return odd[np.argsort(typicality[odd], kind="stable")]


def moved_columns(fitted: Observations, new: Observations) -> list[str]:
    """The columns in which the `new` rows lie far from the `fitted` ones, or else the furthest."""
    measured = ~np.isnan(new.values).all(axis=0)
    old, values = fitted.take(fitted._typical_rows(2000))._filled, new._filled
    kind = kind_of(fitted)
    embed = np.log if kind.is_closed else kind.embed  # logs of parts are centred below
    old, values = embed(old), embed(values)
    offsets = np.array([np.median(old, axis=0)])
    old, values = (old - offsets)[:, measured], (values - offsets)[:, measured]
    if kind.is_closed:  # against the typical part, which one wrong part does not move
        old = old - old.mean(axis=1, keepdims=True)
        values = values - np.median(values, axis=1, keepdims=True)
    spread = old.std(axis=0)
    distance = np.median(abs(values), axis=0) / np.where(spread > 0, spread, spread.max() or 1)
    order = np.argsort(-distance)[: max(int((distance > _FAR).sum()), 1)]
    return np.array(fitted.columns)[measured][order].tolist()
