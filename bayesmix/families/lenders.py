"""The M-step of a family that is written in NumPy, from whichever of the optional protocols it defines."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Params
from ..data.kinds import kind_of
from ..errors import Collapse
from ..maximising import Held, Outcome, failure
from .base import Family
from .protocols import Borrows, Leaps, Regularises, Shrinks


@dataclass(frozen=True)
class ByStatistics:
    """The `Borrows` protocol, for a family that defines only `regularised`, or not even that."""

    family: Family

    def rows_needed(self, n_columns: int) -> int:
        """The probabilities of counts cannot spike, so they need none."""
        return 0 if kind_of(self.family).is_discrete else n_columns

    def loans_needed(self, statistics: Params, params: Params, reference: Params) -> Array:
        """The loans that `regularised` asks for."""
        none = np.zeros(len(statistics["size"]), int)
        if not hasattr(self.family, "regularised"):
            return none
        return self.family.regularised(statistics, params, none, reference)[1]

    def lend(self, statistics: Params, params: Params, held: Held, reference: Params) -> tuple[Params, Array]:
        """Take the M-step of the regularised statistics."""
        loans = held.loans
        if isinstance(self.family, Regularises):
            statistics, loans = self.family.regularised(statistics, params, loans, reference)
        elif loans.any():
            raise Collapse(
                f"a component's shape rests on too few rows, and {type(self.family).__name__} does not define "
                "regularised, by which it would borrow one"
            )
        return self.family.maximise(statistics, params), loans

    def maximise_held(self, statistics: Params, params: Params, held: Held, reference: Params) -> Params:
        """Take an M-step in which the borrowers stay as they are."""
        moved = self.lend(statistics, params, held, reference)[0]
        return {name: np.where(held.loans > 0, params[name].T, value.T).T for name, value in moved.items()}


class ByProtocols:
    """The methods of `CompiledFamily` that deal with loans and priors, for any other family."""

    def __init__(self, family: Family) -> None:
        self.family = family
        self.lender: Borrows = family if isinstance(family, Borrows) else ByStatistics(family)
        self._leap = family.leap if isinstance(family, Leaps) else None
        self._with_prior = family.with_prior if isinstance(family, Shrinks) else None

    def rows_needed(self, n_columns: int) -> int:
        """The fewest rows that give a component a shape."""
        return self.lender.rows_needed(n_columns)

    def lend(self, statistics: Params, params: Params, held: Held, reference: Params) -> tuple[Params, Array]:
        """Take an M-step in which the borrowers get what the others have now. Returns the loans too."""
        return self.lender.lend(self._shrunk(statistics, params, reference), params, held, reference)

    def maximise_under(
        self, statistics: Params, params: Params, held: Held, reference: Params, bold: bool = False
    ) -> Params:
        """Take the M-step with what is `held`, and any prior. Raises Collapse."""
        statistics = self._shrunk(statistics, params, reference)
        if (self.lender.loans_needed(statistics, params, reference) > held.loans).any():
            raise failure(Outcome.TOO_FEW_ROWS)
        if held.borrows:
            return self.lender.maximise_held(statistics, params, held, reference)
        leapt = self._leap(statistics, params) if bold and self._leap else None
        return leapt or self.family.maximise(statistics, params)

    def _shrunk(self, statistics: Params, params: Params, reference: Params) -> Params:
        return self._with_prior(statistics, params, reference) if self._with_prior else statistics
