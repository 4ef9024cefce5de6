"""The search on a table of any size: large ones are searched on a sample, and finished on all their rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..arrays import Array
from ..data.observations import Observations, is_lazy
from ..display import progress
from ..effort import KEPT_OPTIMA, PILOT_STARTS, SUBSAMPLE, TREE_ROWS
from ..errors import DataError
from ..mixing.choosing import mixing_for
from ..model.blocks import Block, Blocks, InMemory
from ..model.dask_blocks import for_fitting
from ..model.estimate import Estimate
from ..model.mixture import Mixture, checked
from ..parallel import Pool
from ..partitions.relabelling import match_components
from .methods import Settings
from .optima import Optimum
from .problem import Problem
from .runs import Run, run
from .search import distinct, search
from .starts import Init, is_random
from .subsample import with_chosen_rows

# Gaps in the objective. Smaller ones could lose a mode or the best optimum, and larger ones only cost time.
_FAR_BEHIND = 30  # which a wider mode is unlikely to make up for
_HOPELESS = 10  # on the sample, which will not close on all the rows


@dataclass(frozen=True)
class Exploration:
    """The checked rows (a sample, if Dask holds them), the problem of all the rows, and every run."""

    table: Observations
    problem: Problem
    runs: list[Run]

    @property
    def all_rows(self) -> bool:
        """Whether `table` is the whole table."""
        return getattr(self.problem.blocks, "length", len(self.table)) == len(self.table)

    @property
    def optima(self) -> tuple[Optimum, ...]:
        """Different estimates that the finalists reached, best first. Of very many, the most varied are kept."""
        ends = distinct([self.runs[i] for i in self.finalists])
        close = [end for end in ends if ends[0].objective - end.objective < _FAR_BEHIND]
        kept = _varied(self.problem, close) if len(close) > KEPT_OPTIMA else ends[:KEPT_OPTIMA]
        return tuple(Optimum(end.estimate, end.rounded) for end in kept)

    @property
    def finalists(self) -> list[int]:
        """The runs that may win: those that saw all the rows and did not collapse."""
        continued = [i for i, end in enumerate(self.runs) if end.init == "continued"]
        return [i for i in continued or range(len(self.runs)) if not self.runs[i].collapsed]


def _varied(problem: Problem, ends: list[Run]) -> list[Run]:
    """The best few, and then each time the one that is least like those taken.

    The best optima often differ in a row or two, and all lead to one mode of the posterior.
    """
    rows = Block(problem.family, problem.mixing.subsample(problem.table, TREE_ROWS))
    memberships = [rows.e_step(end.estimate)[0].T for end in ends]
    taken, nearest = [0], np.full(len(ends), np.inf)
    while len(taken) < KEPT_OPTIMA:
        last = memberships[taken[-1]]
        gaps = [abs(other - last[:, match_components(other, last)]).sum() for other in memberships]
        nearest = np.minimum(nearest, gaps)
        nearest[taken] = -1
        taken.append(len(taken) if len(taken) < KEPT_OPTIMA // 4 else int(nearest.argmax()))
    return [ends[i] for i in sorted(taken)]


def explore(
    model: Mixture,
    data: object,
    settings: Settings,
    init: Init,
    n_init: int | None,
    seed: int,
    pool: Pool,
    earlier: Sequence[Run] = (),
) -> Exploration:
    """Search for optima. Any `earlier` runs, which are finished and of all the rows, compete with the new ones."""
    given_labels = not is_random(init) and np.ndim(np.asarray(init)) == 1
    blocks: Blocks | None = None
    if is_lazy(data):
        if given_labels:
            raise DataError("A Dask collection cannot start from labels. Give parameters or a kind of start.")
        blocks, sample = for_fitting(model, data, SUBSAMPLE, seed)
        model, table = checked(model, sample)
        sample, blocks.family = table, model.family
    else:
        model, table = checked(model, data)
        sample = table
        if len(table) > 2 * SUBSAMPLE and not given_labels and not callable(init):
            sample = mixing_for(table).subsample(table, SUBSAMPLE, np.random.default_rng(seed))
            blocks = InMemory(model.family, table)
    whole = Problem(model, sample, blocks)
    if blocks is None or not is_random(init):
        return Exploration(table, whole, search(whole, settings, init, n_init, seed, pool, earlier))
    part = Problem(model, sample, reference=whole.reference)
    if (
        n_init is None
        and init is None
        and model.n_components > 1
        and sample.counted.sum() < blocks.n_rows - 0.5
    ):
        pilots = distinct(search(part, settings, init, PILOT_STARTS, seed, pool))
        if pilots:
            part = part.with_rows(
                with_chosen_rows(part.block, blocks, partial(_fit_by_row, pilots[0].estimate))
            )
            whole = Problem(model, part.table, blocks, whole.reference)
    runs = search(part, settings, init, n_init, seed, pool)
    leaders = distinct(runs)[:3]
    hopeless = _HOPELESS * max(part.blocks.n_rows / len(part.table), 1)
    continued = [
        replace(run(whole, settings, end.estimate, seed, rounded=end.rounded), init="continued")
        for end in distinct(earlier)[:1]
    ]
    with progress("All rows", len(leaders)) as bar:
        for end in leaders:
            if leaders[0].objective - end.objective < hopeless or all(done.collapsed for done in continued):
                continued.append(
                    replace(run(whole, settings, end.estimate, seed, rounded=end.rounded), init="continued")
                )
            bar.update()
    return Exploration(table, whole, runs + continued)


def _fit_by_row(estimate: Estimate, block: Block) -> Array:
    return block.e_step(estimate)[1]
