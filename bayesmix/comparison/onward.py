"""The hard methods, begun where EM's search ended."""

from ..effort import STARTS_BESIDE_EM
from ..em.exploring import explore
from ..em.methods import Settings
from ..em.problem import Problem
from ..em.runs import Run, run
from ..parallel import Pool, one_blas_thread, using_cores
from ..point_methods import point_fit
from ..results.point import PointFit


def fit_after_em(by_em: PointFit, method: str, workers: int | None, seed: int) -> PointFit:
    """The best fit by `method` from each of EM's optima and from a few fresh starts.

    The fresh ones are for overlapping components, where a hard method's best optimum can lie far from EM's.
    """
    model, table, settings = by_em.model, by_em.table, Settings(method)
    with one_blas_thread(), using_cores(workers):
        problem = Problem(model, table)
        onward: list[Run] = []
        for optimum in by_em.optima:
            best = max((end.objective for end in onward if not end.collapsed), default=-float("inf"))
            onward.append(run(problem, settings, optimum.estimate, seed, best, optimum.rounded))
        n_init = min(STARTS_BESIDE_EM, len(by_em.starts))  # no more than EM's search turned out to need
        found = explore(model, table, settings, None, n_init, seed, Pool(workers), onward)
        return point_fit(found, settings, seed)
