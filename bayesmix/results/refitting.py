"""Components fitted again to some rows, whose memberships are held."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, Params
from ..data.observations import Observations
from ..data.remainders import missing_cells
from ..data.rounding import Rounding
from ..data.tally import copies
from ..effort import HELD_OUT_STEPS
from ..em.problem import Problem
from ..em.support import stepped
from ..errors import Collapse
from ..families.base import Support
from ..maximising import Held
from ..model.blocks import Sums
from ..model.estimate import Estimate
from ..model.mixture import Mixture
from ..parameters import take

# A gain in log-likelihood that ends a refit. Less wastes steps, and more nears the estimates' own error.
_SETTLED = 0.05
# That keep a component in a refit. With less it is fitted to nothing; with more, a lone row loses its own.
_FEWEST_ROWS = 0.5


@dataclass(frozen=True)
class Components:
    """The parameters of the components that have rows, what they rest on, and their `numbers` in the fit."""

    params: Params
    support: Support
    numbers: Array
    rounded: tuple[int, ...] = ()  # the columns whose rounding a refit must allow for


def bare(table: Observations) -> Observations:
    """The rows without what is known of their clusters."""
    recipe = replace(table.recipe, classes=(), covariates=(), transitions="none")
    return table._with(labels=None, design=None, recipe=recipe)


def measured_share(table: Observations) -> Array:
    """What each row is worth to a spread (n_rows,): the share of its pairs of cells that are not missing."""
    missing = missing_cells(table.values, table.limits)
    return (1 - missing.mean(axis=1)) ** 2


def refitted(
    model: Mixture,
    table: Observations,
    memberships: Array,
    near: Components,
    rounding: Rounding | None = None,
) -> Components:
    """The components that best fit these `memberships` (n_rows, len(near.numbers)). Empty ones are dropped.

    If the rows are some of a table's, `rounding` is the whole table's.
    """
    table = bare(table)
    # By its rows, since small sampling weights do not make a cluster empty.
    kept = (copies(table) * (table.counted > 0)) @ memberships >= _FEWEST_ROWS
    if not kept.any():
        return near
    held = np.ascontiguousarray(memberships.T[kept])
    sizes, loans = held @ (table.counted * measured_share(table)), near.support.loans[kept]
    constraints = Held.nothing(len(held), len(table.columns))._replace(loans=loans)
    estimate = Estimate({"weights": np.full(len(held), 1 / len(held))}, take(near.params, kept), constraints)
    with suppress(Collapse, np.linalg.LinAlgError), np.errstate(all="ignore"):
        estimate = _fitted_to(Problem(model, table, rounding=rounding).averaged(near.rounded), held, estimate)
    return Components(estimate.components, Support(sizes, estimate.loans), near.numbers[kept], near.rounded)


def _fitted_to(problem: Problem, memberships: Array, estimate: Estimate) -> Estimate:
    def evaluated(candidate: Estimate) -> tuple[float, Sums]:
        log_density, statistics = problem.block.evaluate(candidate)
        fitted = problem.block.total(np.where(memberships > 0, memberships * log_density, 0).sum(axis=0))
        prior = problem.log_prior(candidate, weighted=False)
        return float(fitted + prior), statistics(memberships)

    objective, sums = evaluated(estimate)
    for _ in range(HELD_OUT_STEPS):
        before, earlier_sums = objective, sums
        for bold in (True, False):
            candidate = stepped(problem, estimate, earlier_sums, bold)
            objective, sums = evaluated(candidate)
            if objective >= before:
                break
        if not np.isfinite(objective):
            break
        estimate = candidate
        if abs(objective - before) < _SETTLED:
            break
    return estimate
