"""What the components borrow. It is settled here, between climbs, so that each climb has one objective."""

from dataclasses import replace

import numpy as np

from ..effort import MOST_REVISIONS
from ..maximising import Outcome, failure
from ..model.blocks import Sums
from ..model.estimate import Estimate
from .methods import Method
from .optima import SAME_OBJECTIVE
from .problem import Problem
from .support import few_rows, lent, supported_loans

# More than lending afresh is likely to add to the objective. Less would leave winners with stale loans, and more
# only costs time.
_LOAN_DRIFT = 5


class Lender:
    """Decides the constraints of each climb of one run, from where the last climb ended.

    A run that cannot pass the objective `to_beat` is spared the tests of its components.
    """

    def __init__(self, problem: Problem, method: Method, seed: int, to_beat: float, start: Estimate) -> None:
        self.problem, self.method, self.seed, self.to_beat = problem, method, seed, to_beat
        self.n_revisions, self.last_objective = 0, -np.inf
        # What has been revised once is never released again, or the run could go on for ever.
        self.revised_loans = np.zeros(len(start.weights), bool)
        self.revised_columns = np.zeros((len(start.weights), len(problem.table.columns)), bool)

    def after_unbounded(self, start: Estimate, end: Estimate, n_iterations: int) -> Estimate:
        """The next start, with more loans, after a climb whose M-step had no solution. Raises Collapse."""
        problem = self.problem
        needed = lent(problem, end, problem.sums(end, self.method, self.seed, n_iterations))
        if same_constraints(problem, needed, end):
            raise failure(Outcome.TOO_FEW_ROWS)
        if not self.revised_loans.any():
            return needed
        # The spike may come from a released loan, and have spoilt the other components. So rewind.
        return lent(problem, replace(start, held=needed.held), problem.sums(start, self.method, self.seed))

    def revised(
        self, end: Estimate, objective: float, n_iterations: int, at_optimum: bool
    ) -> Estimate | None:
        """The next start after any other climb, or None if its constraints stand. Raises Collapse."""
        could_win = objective > self.to_beat + SAME_OBJECTIVE
        if not (could_win or self.problem.held_by(end).borrows) or self.n_revisions == MOST_REVISIONS:
            return None
        # What was lent is out of date until lending it afresh changes nothing.
        is_stale = at_optimum and abs(objective - self.last_objective) >= 0.1 * SAME_OBJECTIVE
        self.n_revisions, self.last_objective = self.n_revisions + 1, objective
        sums = self.problem.sums(end, self.method, self.seed, n_iterations)
        return self._with_new_loans(end, sums, could_win, is_stale and objective > self.to_beat - _LOAN_DRIFT)

    def _with_new_loans(
        self, end: Estimate, sums: Sums, could_win: bool, lend_again: bool
    ) -> Estimate | None:
        """Release loans or make them, and take the M-step under the result. None if that would change nothing.

        A component may try once to do without what a start or an M-step lent it. One whose rows do not support its
        shape is then given a loan, unless the run cannot win anyway. With `lend_again`, what is still borrowed is
        brought up to date.
        """
        problem, held = self.problem, self.problem.held_by(end)
        released = (held.loans > 0) & ~self.revised_loans
        if not could_win:
            released &= sums.sizes >= few_rows(problem)
        if released.any():
            loans = np.where(released, 0, held.loans)
        else:
            loans = supported_loans(problem, end, sums) if could_win else held.loans
        absent = held.absent & (sums.absent | self.revised_columns)
        self.revised_loans |= loans != held.loans
        self.revised_columns |= held.absent & ~absent

        changed = (loans != held.loans).any() or (absent != held.absent).any()
        if not changed and not (lend_again and held.borrows):
            return None
        start = lent(problem, replace(end, held=held._replace(loans=loans, absent=absent)), sums)
        if not held.borrows and not start.loans.any():
            return None  # the structure has no such loan to make
        return start


def same_constraints(problem: Problem, first: Estimate, second: Estimate) -> bool:
    """Whether two estimates borrow the same things."""
    one, other = problem.held_by(first), problem.held_by(second)
    return np.array_equal(one.loans, other.loans) and np.array_equal(one.absent, other.absent)
