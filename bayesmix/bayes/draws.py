"""Memberships and likelihoods under many draws, a block of draws at a time."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from ..arrays import Array, Params
from ..em.methods import normalised
from ..families.base import Family

_BLOCK_VALUES = 250_000


def take(draws: Params, chosen: Array | slice | int) -> Params:
    """Some of the draws."""
    return {name: value[chosen] for name, value in draws.items()}


def as_components(draws: Params) -> Params:
    """The parameters of all draws side by side, as if of one mixture with very many components."""
    return {name: value.reshape(-1, *value.shape[2:]) for name, value in draws.items() if name != "weights"}


def in_blocks(family: Family, values: Array, draws: Params) -> Iterator[tuple[Array, Array]]:
    """Memberships (n_draws_in_block, n_components, n_rows) and log-likelihoods (n_draws_in_block, n_rows)."""
    rows, (n_draws, n_components) = family.prepare(values), draws["weights"].shape
    size = max(_BLOCK_VALUES // (n_components * max(values.shape)), 1)
    for start in range(0, n_draws, size):
        block = take(draws, slice(start, start + size))
        joint = np.ascontiguousarray(family.log_density(rows, as_components(block)), dtype=float)
        joint = joint.reshape(-1, n_components, len(values))
        weights = np.maximum(block["weights"], 1e-300)
        yield joint, np.array([normalised(own, own_weights)[1] for own, own_weights in zip(joint, weights)])


def log_likelihoods(family: Family, values: Array, draws: Params) -> Array:
    """Each draw's total log-likelihood, (n_draws,)."""
    return np.concatenate([pointwise.sum(axis=1) for _, pointwise in in_blocks(family, values, draws)])


def predictive(family: Family, values: Array, draws: Params) -> tuple[Array, Array]:
    """Mean memberships (n_rows, n_components), and the log of the mean density (n_rows,)."""
    n_draws, n_components = draws["weights"].shape
    memberships, log_density = np.zeros((n_components, len(values))), np.full(len(values), -np.inf)
    for block, pointwise in in_blocks(family, values, draws):
        memberships += block.sum(axis=0)
        top = pointwise.max(axis=0)
        log_density = np.logaddexp(log_density, top + np.log(np.exp(pointwise - top).sum(axis=0)))
    return memberships.T / n_draws, log_density - np.log(n_draws)


def pick(probabilities: Array, rng: np.random.Generator) -> Array:
    """An index along axis 1 of `probabilities`, drawn for each position on the other axes."""
    below = probabilities.cumsum(axis=1)[:, :-1]
    return (below < rng.random(probabilities[:, :1].shape)).sum(axis=1)


def draw_summed_out(
    family: Family, values: Array, draws: Params, discrete: tuple[str, Array, Array], rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw a summed-out parameter from its conditional: its values (n, n_components) and log prior (n,)."""
    name, support, masses = discrete
    ones = np.ones(draws["weights"].shape)
    totals = np.array([log_likelihoods(family, values, draws | {name: value * ones}) for value in support])
    chosen = pick(softmax(totals.T + np.log(masses), axis=1), rng)
    return support[chosen, None] * ones, np.log(masses[chosen])
