"""The five methods. Each is a rule that allocates rows to components, and a rule for when to stop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import kernels
from ..arrays import Array, Params
from ..families.base import Family


@dataclass(frozen=True)
class Method:
    """How rows are allocated.

    A `hard` method gives each row to its likeliest component, counting the weights only if `weighted`.
    A stochastic one averages `n_draws(iteration)` draws of the labels, and runs for a fixed `length`
    of which the first half is burn-in.
    """

    title: str
    hard: bool = False
    weighted: bool = True
    n_draws: Callable[[int], int] | None = None
    length: int | None = None


METHODS = {
    "em": Method("EM"),
    "cem": Method("classification EM", hard=True),
    "dynamic": Method("dynamic clustering", hard=True, weighted=False),
    "sem": Method("stochastic EM", n_draws=lambda iteration: 1, length=300),
    "mcem": Method("Monte Carlo EM", n_draws=lambda iteration: 1 + iteration**2 // 20, length=200),
}


def e_step(family: Family, rows: Any, weights: Array, params: Params) -> tuple[Array, Array]:
    """Memberships (n_components, n_rows) and each row's log-likelihood (n_rows,)."""
    return normalised(family.log_density(rows, params), weights)


def normalised(log_density: Array, weights: Array) -> tuple[Array, Array]:
    """As `e_step`, from log densities (n_components, n_rows), which it may overwrite."""
    memberships = np.ascontiguousarray(log_density, dtype=float)
    pointwise = np.zeros(memberships.shape[1])
    kernels.normalise(memberships, np.log(weights), pointwise)
    return memberships, pointwise


def scores(method: Method, log_density: Array, weights: Array) -> Array:
    """What a row's label maximises under this method, (n_components, n_rows)."""
    return log_density + np.log(weights)[:, None] * method.weighted


def one_hot(labels: Array, n_components: int) -> Array:
    """Memberships (n_components, n_rows) that are all 0 or 1."""
    return (labels == np.arange(n_components)[:, None]).astype(float)


def weighted_sums(family: Family, rows: Any, memberships: Array, params: Params) -> Params:
    """The family's statistics, with each component's size."""
    return family.statistics(rows, memberships, params) | {"size": memberships.sum(axis=1)}


def block_sums(
    family: Family,
    method: Method,
    weights: Array,
    params: Params,
    seed: int,
    iteration: int,
    rows: Any,
    position: tuple[int, int],
) -> Params:
    """Allocate one block, and return its statistics, its objective and its log-likelihood."""
    log_density = family.log_density(rows, params)
    score = scores(method, log_density, weights) if method.hard else None
    memberships, pointwise = normalised(log_density, weights)
    objective = log_likelihood = pointwise.sum()
    if score is not None:
        memberships, objective = one_hot(score.argmax(axis=0), len(weights)), score.max(axis=0).sum()
    elif method.n_draws and np.isfinite(log_likelihood):
        rng, n_draws = np.random.default_rng([seed, iteration, *position]), method.n_draws(iteration)
        memberships = np.ascontiguousarray(rng.multinomial(n_draws, np.minimum(memberships.T, 1)).T) / n_draws
    sums = weighted_sums(family, rows, memberships, params)
    sums["objective"], sums["log_likelihood"] = objective, log_likelihood
    return sums
