"""What a user must be told about how an estimate came about."""

import numpy as np

from ..arrays import Array, Params
from ..display import count
from ..errors import listing
from ..families.base import Loan
from .problem import Problem

_MANY_COPIES = 5


def remarks_on(problem: Problem, estimate: Params) -> list[str]:
    """Sentences on the components that borrow a shape, and on rows that are copies of one another."""
    remarks, loans = [], estimate["loans"]
    for loan, what in ((Loan.SHAPE, "shape"), (Loan.ALL, "shape and spread")):
        borrowers = np.flatnonzero(loans == loan).tolist()
        if len(borrowers) == 1:
            remarks.append(
                f"Component {borrowers[0]} borrows its {what} from the others, because its rows are too few "
                "or too alike to support its own."
            )
        elif borrowers:
            remarks.append(
                f"Components {listing(borrowers, 10)} borrow their {what} from the others, because their "
                "rows are too few or too alike to support their own."
            )
    for k, absent in enumerate(estimate.get("absent", ())):
        if absent.any():
            remarks.append(
                f"No row of component {k} has {listing(np.array(problem.table.columns)[absent])} measured, so "
                "it borrows those parameters from the pooled rows."
            )
    return remarks + _copies(problem, problem.block.e_step(estimate)[0].argmax(axis=0))


def _copies(problem: Problem, labels: Array) -> list[str]:
    """Identical rows, where there are more than rounding accounts for."""
    if problem.family.kind == "counts":
        return []
    group, remarks = problem.copy_of, []
    copies = np.bincount(group, ~problem.table.incomplete)
    beyond_rounding = copies >= _MANY_COPIES * np.bincount(group, problem.distinct.table.counted).clip(1)
    for first in sorted(np.flatnonzero(beyond_rounding), key=lambda first: -copies[first])[:3]:
        k, rows = labels[first], f"{count(int(copies[first]), 'identical row')}"
        where = problem.table.name_rows(group == first)
        if copies[first] >= 0.9 * np.count_nonzero(labels == k):
            remarks.append(f"Component {k} is {rows} ({where}).")
        else:
            remarks.append(f"There are {rows} ({where}), which lie among the others of component {k}.")
    return remarks
