"""Grouping the ends of many runs into optima."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..em.methods import METHODS, Settings, labels_by, one_hot
from ..em.optima import same_optimum
from ..em.problem import Problem
from ..em.runs import Run, run
from ..model.exchangeability import assignments
from ..partitions.relabelling import match_components


def finished(problem: Problem, settings: Settings, end: Run) -> Run:
    """The optimum that a run was heading for."""
    if end.collapsed or end.stop == "optimum":
        return end
    return run(problem, settings.to_the_optimum, end.estimate, rounded=end.rounded)


@dataclass
class Optima:
    """The distinct places where one method's runs end, each held by the first run that was added there."""

    problem: Problem
    method: str
    ends: list[Run] = field(default_factory=list)

    def number(self, end: Run) -> int:
        """The number of a finished run's optimum, which is added if it is new; -1 for a collapse."""
        if end.collapsed:
            return -1
        for number, known in enumerate(self.ends):
            if same_optimum(end.densities, known.densities, METHODS[self.method].hard):
                return number
        self.ends.append(end)
        return len(self.ends) - 1

    def labels(self) -> Array:
        """Each optimum's labels (n_optima, n_rows), numbered as `fit` would number the first one's."""
        n_components, best = self.problem.model.n_components, self.ends[0]
        renumber = np.argsort(assignments(self.problem.model, self.problem.table, best.estimate)[0])
        reference = one_hot(
            renumber[labels_by(self.method, self.problem.block, best.estimate)], n_components
        ).T
        found = (labels_by(self.method, self.problem.block, end.estimate) for end in self.ends)
        return np.array(
            [
                match_components(one_hot(labels, n_components).T, reference).astype(np.int8)[labels]
                for labels in found
            ]
        )
