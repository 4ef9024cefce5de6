"""Dirichlet rows with missing and censored parts."""

from collections.abc import Iterator

import numpy as np
from scipy.special import betainc, betaincinv, gammainc, gammaincinv

from ...arrays import Array, Params
from ..cell_states import CENSORED, MEASURED
from ..gaps import CANDIDATES, Candidates, RawGaps, gap_order, random_rule, resampled
from ..interface import Evaluator
from . import gap_kernels


class DirichletGaps(RawGaps):
    """The measured parts are a Dirichlet subcomposition."""

    def evaluator(self) -> Evaluator:
        return Evaluator(gap_kernels.log_density, gap_kernels.accumulate, self.flattened(), len(self.values))

    def completed(self, params: Params) -> Array:
        log_density = np.zeros((len(params["alpha"]), len(self.values)))
        _, log_parts = gap_kernels.log_density(self.flattened(), self.family.flat(params), 0, log_density)
        return log_parts.reshape(len(log_density), *self.values.shape)

    def _drawn_freely(self, params: Params, labels: Array, rng: np.random.Generator) -> Array:
        alpha, measured, under = params["alpha"][labels], self.states == MEASURED, self.states == CENSORED
        totals = np.maximum(rng.gamma((alpha * measured).sum(axis=1), size=(CANDIDATES, len(alpha))), 1e-250)
        log_weights = np.zeros(totals.shape)
        for j in np.flatnonzero(under.any(axis=0)):
            log_weights += under[:, j] * np.log(
                np.maximum(gammainc(alpha[:, j], totals * np.exp(self.raw[:, j])), 1e-300)
            )
        total = totals[resampled(log_weights, rng), np.arange(len(alpha))][:, None]
        mass = np.where(under, gammainc(alpha, total * np.exp(self.raw)), 1)
        parts = np.log(np.maximum(gammaincinv(alpha, mass * rng.random(alpha.shape)), 1e-300) / total)
        return np.where(measured | (mass == 0), self.raw, parts)

    def _candidates(self, params: Params, labels: Array, rng: np.random.Generator) -> Iterator[Candidates]:
        for i in np.flatnonzero(self.closed):
            alpha, columns = np.array(params["alpha"][labels[i]], float), gap_order(self.states[i])
            left, log_weights = gap_kernels.closed_sums(self.cells[i], alpha, random_rule(1, rng))
            parts = np.empty((len(columns), CANDIDATES))
            for a, j in enumerate(columns[:-1]):  # each breaks its share off what is left
                others = alpha[columns[a + 1 :]].sum()
                limit = self.raw[i, j] if self.states[i, j] == CENSORED else np.inf
                mass = betainc(alpha[j], others, np.exp(np.minimum(limit - left, 0)))
                share = betaincinv(alpha[j], others, mass * rng.random(CANDIDATES)).clip(1e-300, 1 - 1e-16)
                parts[a], left = left + np.log(share), left + np.log1p(-share)
                log_weights += np.log(np.maximum(mass, 1e-300))
            parts[-1] = left
            yield columns, parts, log_weights
