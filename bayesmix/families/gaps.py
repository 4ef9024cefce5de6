"""Rows with missing and censored cells, under the built-in families."""

from collections.abc import Callable

import numpy as np
from scipy.special import gammainc, gammaincinv, log_ndtr, ndtri_exp

from ..arrays import Array, Params
from ..kernels import dirichlet_gaps, elliptical_gaps
from ..kernels.elliptical_gaps import CENSORED, MEASURED, MISSING
from ..parameters import variances
from .base import Gaps
from .borrowing import as_matrices, whitening

_CANDIDATES = 200  # from which one draw of a row's censored cells is resampled


class RawGaps(Gaps):
    """Gaps in raw coordinates: the values themselves or, for `parts`, their logs over the measured total."""

    def __init__(self, values: Array, limits: Array, filled: Array, parts: bool) -> None:
        super().__init__(values, limits, filled)
        self.parts = parts
        self.states = np.where(np.isnan(values), np.where(np.isnan(limits), MISSING, CENSORED), MEASURED)
        known = np.where(self.states == CENSORED, limits, np.where(self.states == MEASURED, values, filled))
        self.log_total, self.log_jacobian = np.zeros((len(values), 1)), np.zeros(len(values))
        if parts:  # with no part measured, limits say nothing of the ratios; and one part alone says nothing
            blank = (self.states != MEASURED).all(axis=1)
            self.states[blank], self.states[blank, 0] = MISSING, MEASURED
            self.log_total = np.log(np.where(self.states == MEASURED, known, 0).sum(axis=1, keepdims=True))
        self.raw, self.rough = (np.log(own) - self.log_total if parts else own for own in (known, filled))
        self.cells = np.ascontiguousarray(np.hstack([self.raw, self.states]))

    def gap_sums(self, memberships: Array) -> Params:
        """For each component and column: the rows that lack it, those censored, and the sum of the rough values."""
        return {
            "unmeasured": memberships @ (self.states != MEASURED),
            "censored": memberships @ (self.states == CENSORED),
            "rough": memberships @ self.rough,
        }

    def in_own_units(self, raw: Array) -> Array:
        """The rows, with their gaps taken from raw rows (n_rows, n_columns) of any scale."""
        if self.parts:
            measured = self.states == MEASURED
            level = ((self.raw - raw) * measured).sum(axis=1, keepdims=True) / measured.sum(
                axis=1, keepdims=True
            )
            raw = np.exp(np.clip(raw + level + self.log_total, -700, 700))
        return np.where(np.isnan(self.values), np.fmin(raw, np.nextafter(self.limits, -np.inf)), self.values)

    def expected(self, params: Params, memberships: Array) -> Array:
        return self.in_own_units(np.einsum("ki,kij->ij", memberships, self.completed(params)))

    def completed(self, params: Params) -> Array:
        """The raw rows (K, n_rows, n_columns), with each component's conditional means in their gaps."""
        raise NotImplementedError


class DirichletGaps(RawGaps):
    """The measured parts are a Dirichlet subcomposition."""

    def _expect(self, params: Params) -> tuple[Array, Array]:
        return dirichlet_gaps.expect(self.cells, np.array(params["alpha"], float, order="C"))

    def evaluate(self, params: Params) -> tuple[Array, Callable[[Array], Params]]:
        log_density, log_parts = self._expect(params)

        def statistics(memberships: Array) -> Params:
            return {"log_parts": (memberships[:, None] @ log_parts)[:, 0]} | self.gap_sums(memberships)

        return log_density, statistics

    def completed(self, params: Params) -> Array:
        return self._expect(params)[1]

    def drawn(self, params: Params, labels: Array, rng: np.random.Generator) -> Array:
        alpha, measured, under = params["alpha"][labels], self.states == MEASURED, self.states == CENSORED
        totals = np.maximum(rng.gamma((alpha * measured).sum(axis=1), size=(_CANDIDATES, len(alpha))), 1e-250)
        log_weights = np.zeros(totals.shape)
        for j in np.flatnonzero(under.any(axis=0)):
            log_weights += under[:, j] * np.log(
                np.maximum(gammainc(alpha[:, j], totals * np.exp(self.raw[:, j])), 1e-300)
            )
        total = totals[_resampled(log_weights, rng), np.arange(len(alpha))][:, None]
        mass = np.where(under, gammainc(alpha, total * np.exp(self.raw)), 1)
        parts = np.log(np.maximum(gammaincinv(alpha, mass * rng.random(alpha.shape)), 1e-300) / total)
        return self.in_own_units(np.where(measured | (mass == 0), self.raw, parts))


class EllipticalGaps(RawGaps):
    """`basis` (d, n_columns) takes raw coordinates to the family's; `to_space` does the same for its means."""

    def __init__(
        self,
        arrays: tuple[Array, Array, Array],
        basis: Array,
        to_space: Callable[[Array], Array],
        matrix: str,
    ) -> None:
        super().__init__(*arrays, parts=len(basis) < basis.shape[1])
        self.basis, self.to_space, self.matrix = basis, to_space, matrix
        if self.parts:
            self.log_jacobian = (
                -(self.raw * (self.states == MEASURED)).sum(axis=1) - np.log(basis.shape[1]) / 2
            )

    def _in_raw(self, params: Params) -> tuple[Array, Array, Array, Array]:
        """Means, precisions, log determinants and nu."""
        whiten, log_determinant = whitening(as_matrices(params[self.matrix]))
        root, nu = whiten @ self.basis, params.get("nu", np.full(len(whiten), np.inf))
        return (
            self.to_space(params["mean"]) @ self.basis,
            root.mT @ root,
            log_determinant,
            np.array(nu, float),
        )

    def evaluate(self, params: Params) -> tuple[Array, Callable[[Array], Params]]:
        raw = self._in_raw(params)
        found = elliptical_gaps.expect(self.cells, *raw, len(self.basis))

        def statistics(memberships: Array) -> Params:
            first = np.zeros(raw[0].shape)
            second = np.zeros(raw[1].shape)
            sums = np.zeros((len(memberships), 2))
            elliptical_gaps.add_moments(
                self.cells, found, np.ascontiguousarray(memberships), first, second, sums
            )
            own = self.basis @ second @ self.basis.T
            moments = {
                "first": first @ self.basis.T,
                "second": own if params[self.matrix].ndim == 3 else variances(own),
            }
            if "nu" in params:
                moments |= {
                    "weight": sums[:, 0],
                    "tail": sums[:, 1],
                    "distance": (raw[1] * second).sum(axis=(1, 2)),
                }
            return moments | self.gap_sums(memberships)

        return found[0] + self.log_jacobian, statistics

    def completed(self, params: Params) -> Array:
        raw = self._in_raw(params)
        return raw[0][:, None] + elliptical_gaps.expect(self.cells, *raw, len(self.basis))[3]

    def drawn(self, params: Params, labels: Array, rng: np.random.Generator) -> Array:
        means, precisions, _, nu = self._in_raw(params)
        result = self.raw.copy()
        groups = np.unique(np.column_stack([labels, self.states]), axis=0, return_inverse=True)[1]
        for group in range(groups.max() + 1):
            rows = np.flatnonzero(groups == group)
            k, states = labels[rows[0]], self.states[rows[0]]
            gaps = np.concatenate([np.flatnonzero(states == CENSORED), np.flatnonzero(states == MISSING)])
            offsets = np.where(states == MEASURED, self.raw[rows] - means[k], 0)
            covariance = np.linalg.inv(precisions[k][np.ix_(gaps, gaps)])
            offsets[:, gaps] = -offsets @ precisions[k][:, gaps] @ covariance
            centre = means[k, gaps] + offsets[:, gaps]
            squared = ((offsets @ precisions[k]) * offsets).sum(axis=1)
            room = np.where(states[gaps] == CENSORED, self.raw[np.ix_(rows, gaps)] - centre, np.inf)
            v, n_candidates = min(nu[k], 1e12), _CANDIDATES if (states == CENSORED).any() else 1
            freedom = v + len(self.basis) - len(gaps)
            roots = np.sqrt(rng.chisquare(freedom, (n_candidates, len(rows))) / (v + np.maximum(squared, 0)))
            result[np.ix_(rows, gaps)] = centre + _truncated(np.linalg.cholesky(covariance), room, roots, rng)
        return self.in_own_units(result)


def _truncated(factor: Array, room: Array, roots: Array, rng: np.random.Generator) -> Array:
    """Draws (n_rows, g) of factor z / root that lie under `room`, resampled from `roots` (n_candidates, n_rows)."""
    scores, log_weights = np.zeros((*roots.shape, len(factor))), np.zeros(roots.shape)
    for a, row in enumerate(factor):
        log_mass = log_ndtr((roots * room[:, a] - scores @ row) / row[a])
        scores[:, :, a] = ndtri_exp(log_mass + np.log1p(-rng.random(roots.shape)) - 1e-16)
        log_weights += log_mass
    chosen = _resampled(log_weights, rng), np.arange(len(room))
    return scores[chosen] @ factor.T / roots[chosen][:, None]


def _resampled(log_weights: Array, rng: np.random.Generator) -> Array:
    return (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=0)
