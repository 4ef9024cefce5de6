"""Groups that lie plainly apart, and the optima that outscore them only by chance.

In many columns a component can gain hundreds in log-likelihood from the chance shape of its rows. That can
pay for merging two real groups and splitting a third. Where no row is in doubt, the marginal likelihood of a
partition is known, and it settles the matter.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ..arrays import Array
from ..errors import Collapse
from .optima import SAME_OBJECTIVE
from .problem import Problem
from .runs import Run
from .support import STRONG, log_evidence

_ROWS_IN_DOUBT = (
    0.5  # expected wrong labels; with more, the partition and so its marginal likelihood are in doubt
)
_FEWEST_ROWS = 5  # fewer are outliers rather than a group
_REASON = "they mixed groups that lie plainly apart, for a gain that a Bayes factor puts down to chance"


def separated_run(problem: Problem, runs: Sequence[Run]) -> Run | None:
    """The best of the runs from a tree, among those whose groups lie plainly apart."""
    trees = [run for run in runs if run.init == "hierarchical" and not run.collapsed]
    for run in sorted(trees, key=lambda run: -run.objective):
        memberships = problem.block.e_step(run.estimate)[0]
        in_doubt = problem.block.total(1 - memberships.max(axis=0))
        if in_doubt < _ROWS_IN_DOUBT and problem.block.total(memberships).min() > _FEWEST_ROWS - 0.5:
            return run
    return None


def without_chance_winners(
    problem: Problem, runs: Sequence[Run], separated: Run, judged: set[tuple[int, int]]
) -> list[Run]:
    """The runs, with those rejected that beat the `separated` one by chance.

    `judged` holds the pairs of optima that have been compared already, and is added to.
    """

    def pair(run: Run) -> tuple[int, int]:
        return round(run.objective / SAME_OBJECTIVE), round(separated.objective / SAME_OBJECTIVE)

    if not any(
        run.objective > separated.objective + SAME_OBJECTIVE and pair(run) not in judged for run in runs
    ):
        return list(runs)
    evidence, groups = _evidence(problem, separated), _labels(problem, separated)

    def by_chance(run: Run) -> bool:
        if (
            evidence is None
            or not run.objective > separated.objective + SAME_OBJECTIVE
            or pair(run) in judged
        ):
            return False
        n_pairs = len(np.unique([groups, _labels(problem, run)], axis=1).T)
        return n_pairs > len(np.unique(groups)) and (_evidence(problem, run) or -np.inf) < evidence - STRONG

    kept = [
        Run(f"collapsed: {_REASON}", run.trace, run.seconds, init=run.init) if by_chance(run) else run
        for run in runs
    ]
    judged.update(pair(run) for run in kept if not run.collapsed)
    return kept


def _labels(problem: Problem, run: Run) -> Array:
    return problem.block.e_step(run.estimate)[0].argmax(axis=0)


def _evidence(problem: Problem, run: Run) -> float | None:
    with suppress(Collapse, np.linalg.LinAlgError), np.errstate(all="ignore"):
        return log_evidence(problem, run.estimate)
    return None
