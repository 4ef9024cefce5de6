"""Screening a partition: how each structure of a family would fit it, from one pass over the rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..effort import CONTENDING
from ..em.problem import Problem
from ..errors import Collapse
from ..families.elliptical import screening
from ..families.elliptical.family import Elliptical
from ..families.elliptical.screening import Screen, widened
from ..model.estimate import Estimate
from .candidates import Candidates, Matrix
from .families import structured
from .standings import Standings


class Screened(NamedTuple):
    """A structure after one M-step. Its `score` is by the least `gain` that the step makes in log-likelihood.

    `estimate` makes the estimate there, which few of them need.
    """

    matrix: Matrix
    estimate: Callable[[], Estimate]
    gain: float
    n_parameters: int
    score: float


def screened(
    candidates: Candidates, standings: Standings, problem: Problem, estimate: Estimate, memberships: Array
) -> list[Screened]:
    """Each structure of the problem's family, best first, for the `memberships` (K, n_rows) at an `estimate`.

    A family without structures has none.
    """
    member = structured(problem.family)
    if member is None:
        return []
    block = candidates.unstructured(problem.family)
    if problem.averaged_columns:
        rounding = problem.rounding.only(problem.averaged_columns)
        if (own := rounding.of_part(problem.table._positions(block.table.columns))).grids:
            block = block.averaged(own)
    assert isinstance(block.family, Elliptical)
    params = widened(member.family, member.own(estimate.components), block.family.structure.diagonal)  # type: ignore[arg-type]
    whole = memberships * standings.n_rows / block.total(memberships).sum()  # a tree may hold only a sample
    statistics = block.statistics(whole, Estimate(estimate.mixing, params)).family
    screen = Screen(block.family, statistics, params, member.own(problem.reference)["least_variance"])
    # Among equals the first stays first, so that one component's matrix is called full, and not VVE.
    return sorted(
        _each(candidates, standings, problem, estimate, screen), key=lambda each: round(each.score, 5)
    )


def _each(
    candidates: Candidates, standings: Standings, problem: Problem, estimate: Estimate, screen: Screen
) -> Iterator[Screened]:
    member, k, dim = structured(problem.family), problem.model.n_components, screen.dim
    assert member is not None
    assert isinstance(member.family, Elliptical)
    n_others = round(problem.n_parameters(estimate)) - member.family.structure.count(k, dim)

    def estimate_at(found: screening.Screened) -> Estimate:
        own = member.prefixed(member.own(estimate.components))
        others = {name: value for name, value in estimate.components.items() if name not in own}
        return Estimate(estimate.mixing, others | member.prefixed(screen.components(found)))

    with_one_noise: dict[int | None, float] = {}
    for series in candidates.series(problem.model):
        last = np.inf
        for (name, rank), structure in series:
            try:
                found = screen.under(structure)
            except Collapse:
                break
            n_parameters = n_others + structure.count(k, dim)
            score = standings.score(found.gain, n_parameters, k)
            yield Screened((name, rank), partial(estimate_at, found), found.gain, n_parameters, score)
            if name == "tied_factor":
                with_one_noise[rank] = score
            # Noise that varies is the slowest to screen. Far behind one noise for all, it will not catch up.
            if not score < min(last, with_one_noise.get(rank, np.inf) + CONTENDING):
                break
            last = score
