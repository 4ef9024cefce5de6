"""The public way to a posterior."""

from functools import cache
from numbers import Real
from typing import NamedTuple

import numpy as np

from ...arrays import Seed
from ...data.observations import Observations
from ...effort import FIRST_DRAWS, MOST_DRAWS, WARM_UP_DRAWS
from ...em.problem import Problem
from ...errors import DataError, SpareComponent, one_of, settle_seed, whole_number
from ...interrupts import interruptible
from ...model.estimate import Estimate
from ...model.mixture import Mixture, checked
from ...parallel import Pool, cores, one_blas_thread, using_cores
from ...precompiling import compiling_ahead
from ...results.point import PointFit
from ...results.posterior import PosteriorFit
from .. import sampler_kernels
from ..modes.peaks import (
    starting_points,
)
from ..pymc.halves.base import half_of
from ..pymc.model import Definition
from ..target import Target
from .chain_set import ChainSet
from .laplace import approximate
from .nuts import Nuts
from .rounded import allowing_for_rounding
from .starting import first_points, optima_to_start_from

# Acceptance rates, tried in turn. Lower ones diverge more, and higher ones take longer.
_TARGETS = (0.75, 0.95, 0.99)
# The share of the warm-up's draws with an empty component, over which more draws will not fill it. At a half the
# full posterior would be a toss-up.
_NEARLY_ALWAYS = 0.8


class Schedule(NamedTuple):
    """How long NUTS runs. If it `needs_every_component`, one that the warm-up empties raises SpareComponent."""

    first_draws: int = FIRST_DRAWS
    most_draws: int = MOST_DRAWS
    tune: int = WARM_UP_DRAWS
    chains: int = 4
    targets: tuple[float, ...] = _TARGETS
    needs_every_component: bool = False


@interruptible
def sample(
    model: Mixture,
    data: object,
    *,
    method: str = "nuts",
    draws: int | None = None,
    tune: int = WARM_UP_DRAWS,
    chains: int = 4,
    target_accept: float | None = None,
    init: PointFit | None = None,
    workers: int | None = None,
    random_seed: Seed = None,
) -> PosteriorFit:
    """Sample the posterior, with the labels summed out, and relabel the draws.

    EM's optima lead to the posterior's modes. Those whose mass may matter are sampled and weighed, and the
    draws are returned in the right proportions.

    Parameters
    ----------
    model : Mixture
    data : Observations, DataFrame or array of shape (n_rows, n_columns)
    method : {"nuts", "laplace"}
        ``"laplace"`` is a Gaussian approximation at each mode, for large tables. It also takes a Dask
        collection, and checks itself by importance ratios.
    draws : int, optional
        For each chain. By default 1,000, extended up to 8,000 while more draws are all that is needed.
    tune : int
        Warm-up draws for each chain.
    chains : int
        In the result. More are run if there are several modes.
    target_accept : float, optional
        By default 0.75; when `draws` is not given either, a run that only diverges is repeated at 0.95
        and then at 0.99.
    init : PointFit, optional
        A result of `fit` for this model and these rows, whose search is then not run again.
    workers : int, optional
        The most chains that run at once; as many as there are cores by default. The draws do not depend on it.
    random_seed : int or Generator, optional

    Returns
    -------
    PosteriorFit

    Warns
    -----
    ConvergenceWarning
        If ``diagnostics.ok`` is False.
    """
    first = FIRST_DRAWS if draws is None else whole_number("draws", draws, 8)
    tune, chains = whole_number("tune", tune, 10), whole_number("chains", chains)
    if target_accept is not None and not (isinstance(target_accept, Real) and 0 < target_accept < 1):
        raise DataError(f"target_accept must be between 0 and 1, not {target_accept!r}.")
    targets = (target_accept,) if target_accept else _TARGETS if draws is None else _TARGETS[:1]
    one_of("method", method, ("nuts", "laplace"))
    seed, pool = settle_seed(random_seed), Pool(workers)
    if init is not None and not (isinstance(init, PointFit) and init.model == model):
        raise DataError("init must be the result of fit for this same model.")
    with one_blas_thread(), using_cores(workers):
        if method == "laplace":
            return approximate(model, data, init, (chains, first), seed, pool)._with_warning()
        schedule = Schedule(first, MOST_DRAWS if draws is None else first, tune, chains, targets)
        with compiling_ahead(sampler_kernels, workers):
            return by_nuts(*checked(model, data), init, schedule, seed, pool)._with_warning()


def by_nuts(
    model: Mixture, table: Observations, init: PointFit | None, schedule: Schedule, seed: int, pool: Pool
) -> PosteriorFit:
    """The work of `sample`, on checked rows."""
    half_of(model, table)  # a family that cannot be sampled is refused before any search
    rng = np.random.default_rng(seed)
    optima = optima_to_start_from(model, table, init, seed, pool, rng)
    estimates, problem = starting_points(model, table, optima), Problem(model, table)

    @cache
    def warmed_up(rounded: tuple[int, ...]) -> ChainSet:
        target = Target(Definition(model, table, estimates[0], rounded))
        starts = first_points(target, estimates, schedule.chains)
        nuts = Nuts(target.taped(), schedule.tune, schedule.targets[0], pool.workers or cores())
        run = ChainSet(target, nuts, starts, schedule.chains, seed, rng)
        run.warm_up(
            schedule.first_draws, "Warming up, allowing for rounded columns" if rounded else "Warming up"
        )
        return run

    def sampled(rounded: tuple[int, ...]) -> PosteriorFit:
        if schedule.needs_every_component and warmed_up(rounded).share_with_empty(problem) > _NEARLY_ALWAYS:
            raise SpareComponent("the warm-up left a component empty")
        return warmed_up(rounded).finished(
            schedule.first_draws, schedule.most_draws, list(schedule.targets[1:])
        )

    def pilot(rounded: tuple[int, ...]) -> list[Estimate]:
        return warmed_up(rounded).pilot()

    return allowing_for_rounding(problem, optima, sampled, pilot)
