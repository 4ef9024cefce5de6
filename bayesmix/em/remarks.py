"""What a user must be told about how an estimate came about."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..data.kinds import kind_of
from ..data.observations import Observations
from ..data.rounding import Rounding
from ..display import count
from ..errors import listing
from ..maximising import Loan
from ..model.estimate import Estimate
from ..model.identification import n_undetermined
from .problem import Problem

_MANY_COPIES = 5
SENTENCES = {
    "loan": "Component {components} borrows its {detail} from the others, because its rows are too few or too "
    "alike to support its own.",
    "loans": "Components {components} borrow their {detail} from the others, because their rows are too few or "
    "too alike to support their own.",
    "absent": "No row of component {components} has {detail} measured, so it borrows those parameters from the "
    "pooled rows.",
    "copies apart": "Component {components} is {detail}.",
    "copies among others": "There are {detail}, which lie among the others of component {components}.",
    "rejections": "This fit is the best that survived: {detail}.",
    "undetermined": "The patterns of these columns leave {detail} undetermined, so other estimates fit exactly as "
    "well. Use fewer classes, or add columns.",
    "rounding": "A component is about as narrow as the rounding of {detail}, so the fit takes each value there "
    "as an interval.",
    "point mass": "Many rows share one value of {detail}. A component that holds them borrows its spread there from "
    "the other rows.",
}


@dataclass(frozen=True)
class Remark:
    """One of the `SENTENCES`, by its `kind`; the components that it is about; and the text that fills it in."""

    kind: str
    components: tuple[int, ...]
    detail: str

    def renumbered(self, numbers: Sequence[int]) -> "Remark":
        """The same, with `numbers[k]` for component k."""
        return replace(self, components=tuple(numbers[k] for k in self.components))

    def words(self, names: Sequence[int | str] | None = None) -> str:
        """The sentence, with `names[k]` for component k, or else its number."""
        called = [str(k if names is None else names[k]) for k in self.components]
        return SENTENCES[self.kind].format(components=", ".join(called), detail=self.detail)


def on_rounding(table: Observations, columns: Sequence[str]) -> list[Remark]:
    """Remarks on any `columns` whose values a fit had to take as intervals."""
    masses = [table.columns[j] for j in Rounding.of(table).point_masses] if columns else []
    by_kind = {
        "rounding": [name for name in columns if name not in masses],
        "point mass": [name for name in columns if name in masses],
    }
    return [Remark(kind, (), listing(names)) for kind, names in by_kind.items() if names]


def remarks_on(problem: Problem, estimate: Estimate) -> list[Remark]:
    """On components that borrow a shape or are not identified, and on rows that are copies of one another."""
    remarks, loans = [], estimate.loans
    for loan, what in ((Loan.SHAPE, "shape"), (Loan.ALL, "shape and spread")):
        borrowers = tuple(np.flatnonzero(loans == loan).tolist())
        if borrowers:
            remarks.append(Remark("loan" if len(borrowers) == 1 else "loans", borrowers, what))
    for k, absent in enumerate(problem.held_by(estimate).absent):
        if absent.any():
            remarks.append(Remark("absent", (k,), listing(np.array(problem.table.columns)[absent])))
    if n_free := n_undetermined(problem.family, len(loans), problem.table):
        remarks.append(Remark("undetermined", (), count(n_free, "parameter")))
    return remarks + _copies(problem, problem.block.e_step(estimate)[0].argmax(axis=0))


def _copies(problem: Problem, labels: Array) -> list[Remark]:
    """Identical rows, where there are more than rounding accounts for."""
    if kind_of(problem.family).is_discrete:
        return []
    group, remarks = problem.copy_of, []
    copies = np.bincount(group, ~problem.table.incomplete)
    beyond_rounding = copies >= _MANY_COPIES * np.bincount(group, problem.distinct.table.counted).clip(1)
    for first in sorted(np.flatnonzero(beyond_rounding), key=lambda first: -copies[first])[:3]:
        k = int(labels[first])
        rows = f"{count(int(copies[first]), 'identical row')} ({problem.table.name_rows(group == first)})"
        apart = copies[first] >= 0.9 * np.count_nonzero(labels == k)
        remarks.append(Remark("copies apart" if apart else "copies among others", (k,), rows))
    return remarks
