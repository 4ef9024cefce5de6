"""Whether a few rows support the shape of their component.

The likelihood is unbounded, so some of its optima are rows that bunch or line up by chance. A Bayes factor
tells them from real groups, since it charges both for the shape and for the choice of the rows.
"""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import betaln, xlogy

from ..arrays import Array
from ..data.kinds import kind_of
from ..effort import REFIT_STEPS
from ..errors import Collapse, Unbounded
from ..families.protocols import HasOptimism
from ..maximising import Loan, Outcome, failure
from ..model.blocks import Block, Sums
from ..model.estimate import Estimate
from .problem import Problem
from .step import FEWEST_ROWS
from .subsample import with_chosen_rows

STRONG = np.log(20)  # a Bayes factor that counts as strong evidence, on Kass and Raftery's scale
# In any dimension, fewer rows than this can bunch or line up by chance. A larger number only costs more tests.
_FEW_ROWS = 12


def few_rows(problem: Problem) -> int:
    """The number of distinct rows under which a component's shape is questioned."""
    needed = problem.terms.rows_needed()
    return max(_FEW_ROWS, 3 * needed) if needed else 0


def lent(problem: Problem, estimate: Estimate, sums: Sums) -> Estimate:
    """An M-step in which each component borrows afresh what it holds, and anything more that it must."""
    if not sums.sizes.min() > FEWEST_ROWS:
        raise failure(Outcome.EMPTY)
    held = problem.held_by(problem.with_copies(estimate))
    held = held._replace(absent=held.absent | sums.absent)
    params, loans = problem.terms.lend(
        sums.statistics, sums.sizes, estimate.components, held, problem.reference
    )
    mixing = problem.mixing.maximise(sums.of_mixing, sums.sizes, estimate.mixing)
    return Estimate(mixing, params, held._replace(loans=loans))


def stepped(problem: Problem, estimate: Estimate, sums: Sums, bold: bool = False) -> Estimate:
    """An M-step outside any climb, which borrows whatever it must."""
    try:
        return problem.m_step(sums, estimate, bold)
    except Unbounded:
        return lent(problem, estimate, sums)


def supported_loans(problem: Problem, estimate: Estimate, sums: Sums) -> Array:
    """Each component's loan (n_components,), raised where its rows are no strong evidence for its own spread."""
    loans, few = estimate.loans.copy(), few_rows(problem)
    if len(loans) == 1 or not few:
        return loans
    if problem.is_sample:
        problem = _with_small_components(problem, estimate, sums.sizes, few)
    distinct = problem.distinct
    if distinct.blocks.n_rows == problem.blocks.n_rows and sums.measured.min() >= few:
        return loans
    sums = distinct.sums(estimate)
    chose_its_rows = np.arange(len(loans)) >= len(problem.table.recipe.classes)  # unlike a named class
    for k in np.flatnonzero((sums.measured < few) & (loans < Loan.ALL) & chose_its_rows).tolist():
        loans[k] = max(loans[k], _supported_loan(distinct, estimate, sums, k))
    return loans


def _with_small_components(problem: Problem, estimate: Estimate, sizes: Array, few: int) -> Problem:
    """A problem whose sample holds the rows of the components that a random sample would have too few of."""
    small = sizes * len(problem.table) / problem.blocks.n_rows < 2 * few
    if not small.any():
        return problem
    rank = partial(_log_odds_against, small, estimate)
    return problem.with_rows(with_chosen_rows(problem.block, problem.blocks, rank))


def _log_odds_against(components: Array, estimate: Estimate, block: Block) -> Array:
    joint = block.log_density(estimate) + np.log(estimate.weights)[:, None]
    return joint[~components].max(axis=0, initial=-np.inf) - joint[components].max(axis=0)


def _with_optimism(problem: Problem) -> HasOptimism | None:
    """The family, if it has an optimism, and so has each of its terms that could spike."""
    families = [
        problem.family,
        *(term.family for term in problem.terms if not kind_of(term.family).is_discrete),
    ]
    return problem.family if all(isinstance(each, HasOptimism) for each in families) else None  # type: ignore[return-value]


def log_evidence(problem: Problem, estimate: Estimate) -> float | None:
    """The log-likelihood with every component's parameters averaged over their prior, if the family can."""
    family = _with_optimism(problem)
    if family is None:
        return None
    sums, n_components = problem.distinct.sums(estimate), len(estimate.weights)
    optimism = [
        family.optimism(sums.family, estimate.components, k, problem.reference) for k in range(n_components)
    ]
    return sums.log_likelihood - sum(optimism)


def _supported_loan(problem: Problem, estimate: Estimate, sums: Sums, k: int) -> int:
    if _with_optimism(problem) is None:
        return _by_leaving_out(problem, estimate, sums, k)
    evidence, held = _evidence(problem, estimate, sums, k), problem.held_by(estimate)
    if evidence < _without(problem, estimate, k) + STRONG:
        return Loan.ALL
    if held.loans[k] == Loan.NONE:
        # A real group can also gather strays that line up with it. With a borrowed shape it lets them go.
        loans = np.where(np.arange(len(held.loans)) == k, Loan.SHAPE, held.loans)
        with suppress(Collapse):
            borrowing = lent(problem, replace(estimate, held=held._replace(loans=loans)), sums)
            if _evidence(problem, *_refitted(problem, borrowing), k) > evidence + STRONG:
                return Loan.SHAPE
    return Loan.NONE


def _without(problem: Problem, estimate: Estimate, k: int) -> float:
    """The log-likelihood of the components other than k, refitted."""
    others = estimate.take(np.delete(np.arange(len(estimate.weights)), k))
    others = replace(others, mixing=others.mixing | {"weights": others.weights / others.weights.sum()})
    try:
        return _refitted(problem, others)[1].log_likelihood
    except Collapse:
        return -np.inf


def _refitted(problem: Problem, estimate: Estimate) -> tuple[Estimate, Sums]:
    sums = problem.sums(estimate)
    for _ in range(REFIT_STEPS):
        before, estimate = sums.objective, stepped(problem, estimate, sums)
        sums = problem.sums(estimate)
        if abs(sums.objective - before) < 0.1:  # which is nothing beside a strong Bayes factor
            break
    return estimate, sums


def _evidence(problem: Problem, estimate: Estimate, sums: Sums, k: int) -> float:
    """The log-likelihood with component k's weight and parameters averaged over their prior."""
    if not sums.sizes.min() > 0:
        return -np.inf
    optimism = problem.family.optimism(sums.family, estimate.components, k, problem.reference)  # type: ignore[attr-defined]
    inside, total = sums.sizes[k], sums.sizes.sum()
    outside = total - inside
    fitted_weight = xlogy(inside, inside / total) + xlogy(outside, outside / total)
    averaged_weight = betaln(inside + 1, outside + 1) - betaln(1, total + 1)
    return sums.log_likelihood - optimism - fitted_weight + averaged_weight


def _by_leaving_out(problem: Problem, estimate: Estimate, sums: Sums, k: int) -> int:
    """The same question for a family with no marginal likelihood: each row is predicted by the others."""
    block = problem.block
    alone = Estimate(problem.mixing.from_weights(np.ones(1)), estimate.take([k]).components)
    log_density, memberships = block.log_density(estimate), block.e_step(estimate)[0]
    inside, own_density = memberships.argmax(axis=0) == k, (memberships * log_density).sum(axis=0)
    if not inside.any() or inside.all() or own_density[inside].mean() < own_density[~inside].max():
        return Loan.NONE  # it is no narrower than the others, so it has nothing to borrow
    optimism = 0.0
    for row in np.unique(problem.copy_of[inside]):
        try:
            others = block.statistics(memberships[[k]] * (problem.copy_of != row), alone)
            refit = problem.m_step(others, alone)
            optimism += log_density[k, row] - block.log_density(refit)[0, row]
        except (Collapse, np.linalg.LinAlgError):
            return Loan.ALL
    supported = sums.log_likelihood - optimism - STRONG > _without(problem, estimate, k)
    return Loan.NONE if supported else Loan.ALL
