"""Screening a partition: how each structure of a family would fit it, from one pass over the rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..effort import CONTENDING
from ..em.problem import Problem
from ..errors import Collapse
from ..families.elliptical.family import Elliptical
from ..families.elliptical.screening import Screen, widened
from ..model.estimate import Estimate
from ..model.mixture import Mixture
from ..parameters import n_free
from .candidates import Candidates, matrix_series, model_of, transform_of
from .standings import Standings


class Screened(NamedTuple):
    """A model after one M-step. Its log-likelihood is at least `gain` above the one before, by which it has `score`."""

    model: Mixture
    estimate: Estimate
    gain: float
    n_parameters: int
    score: float


def screened(
    candidates: Candidates, standings: Standings, problem: Problem, estimate: Estimate, memberships: Array
) -> list[Screened]:
    """Each structure of the problem's family, best first, for the `memberships` (K, n_rows) at an `estimate`.

    A family without structures has none.
    """
    family = problem.family
    if not isinstance(family, Elliptical):
        return []
    block = candidates.unstructured(family)
    if problem.averaged_columns:
        block = block.averaged(problem.rounding.only(problem.averaged_columns))
    assert isinstance(block.family, Elliptical)
    params = widened(family, estimate.components, block.family.structure.diagonal)
    whole = memberships * standings.n_rows / block.total(memberships).sum()  # a tree may hold only a sample
    statistics = block.statistics(whole, Estimate(estimate.mixing, params)).family
    screen = Screen(block.family, statistics, params, problem.reference["least_variance"])
    # Among equals the first stays first, so that one component's matrix is called full, and not VVE.
    return sorted(
        _each(candidates, standings, problem, estimate, screen), key=lambda each: round(each.score, 5)
    )


def _each(
    candidates: Candidates, standings: Standings, problem: Problem, estimate: Estimate, screen: Screen
) -> Iterator[Screened]:
    family, k = problem.family, problem.model.n_components
    assert isinstance(family, Elliptical)
    of_mixing, transform = n_free(problem.mixing.parameters, estimate.mixing), transform_of(family)
    with_one_noise: dict[int | None, float] = {}
    for series in matrix_series(family, len(problem.table.columns)):
        last = np.inf
        for matrix in series:
            form = candidates.form(family, matrix, transform)
            model = model_of(form, k, problem.model.transitions)
            if candidates.refuses(model):
                break
            try:
                components, gain = screen.under(form)
            except Collapse:
                break
            n_parameters = of_mixing + form.n_parameters(components)
            score = standings.score(gain, n_parameters, k)
            if np.isfinite(score):
                yield Screened(model, Estimate(estimate.mixing, components), gain, n_parameters, score)
            if form.matrix == "tied_factor":
                with_one_noise[form.rank] = score
            # Noise that varies is the slowest to screen. Far behind one noise for all, it will not catch up.
            if not score < min(last, with_one_noise.get(form.rank, np.inf) + CONTENDING):
                break
            last = score
