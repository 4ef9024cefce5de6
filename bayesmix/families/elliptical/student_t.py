"""Multivariate t components."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from ...arrays import Array, Params
from ...data.observations import Observations
from ...errors import DataError, listing, positive
from ...links import NEARLY_GAUSSIAN
from ...maximising import Held, Loan
from ...parameters import Declared, Degrees, Parameter
from ...tails.density import nu_information
from ...tails.nu_priors import Gamma, LossBased, NuPrior, as_prior
from ..base import Discrete, Margins, Support
from ..outlying import Widening
from .family import Elliptical
from .margins import elliptical_margins
from .nu_kernels import Tails, least_nu, nu_bound, step_nu
from .outlying import elliptical_distances

_NU_LEVELS = (np.arange(16) + 0.5) / 16  # the quantiles of nu's error over which a tail is averaged


@dataclass(frozen=True, repr=False)
class StudentT(Elliptical):
    """Multivariate t components for continuous rows with heavy tails.

    The parameters are ``mean``, ``scale`` (shaped as a `Gaussian`'s covariance) and ``nu``
    (n_components,). A point estimate of ``nu = inf`` means that the component is Gaussian.

    Parameters
    ----------
    nu : float, optional
        Fix the degrees of freedom. By default each component's are estimated.
    shared_nu : bool
        Estimate one nu for all components.
    nu_prior : NuPrior or distribution
        Any prior from `nu_priors`, or a continuous distribution such as ``pm.Gamma.dist(2, 0.1)`` or
        ``scipy.stats.lognorm(1, scale=10)``.
    matrix, rank, powers, origins, ceilings, centre, spread, mean_sd, sd_log_sd, lkj_eta
        As for `Gaussian`.
    """

    name = "student_t"
    kind = "continuous"
    matrix_name = "scale"
    heavy = True

    nu: float | None = None
    shared_nu: bool = False
    nu_prior: NuPrior = Gamma()  # noqa: RUF009

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu is not None:
            positive("nu", self.nu)
        object.__setattr__(self, "nu_prior", as_prior(self.nu_prior))

    def check_components(self, n_components: int) -> None:
        if isinstance(self.nu_prior, LossBased) and n_components > 1 and not self.shared_nu and not self.nu:
            raise DataError(
                "The loss-based prior is discrete, and can be summed out only for one nu. "
                f"Use {type(self).__name__}(shared_nu=True), or a continuous prior."
            )

    @cached_property
    def parameters(self) -> Declared:
        # The median stands for nu, since its posterior may have no mean.
        nu = Parameter(constraint=Degrees(), shared=self.shared_nu, fixed=self.nu, centre="median")
        return {**super().parameters, "nu": nu}

    def summed_out(self, n_columns: int) -> Discrete | None:
        if self.nu or not isinstance(self.nu_prior, LossBased):
            return None
        return Discrete("nu", self.nu_prior.support, self.nu_prior.masses(self.dim(n_columns)))

    def guess(self, values: Array) -> Params:
        return super().guess(values) | {"nu": np.array([float(self.nu or 10)])}

    def reference(self, table: Observations, n_rows: float) -> Params:
        reference = super().reference(table, n_rows)
        if self.nu or not self.structure.one_volume:
            return reference
        return reference | {"commonest": table._once("commonest", partial(_commonest_shares, table))}

    def _floor(self, reference: Params, n_components: int) -> float:
        """The least nu. No loan stops components that share a volume from shrinking together, onto a row each."""
        if "commonest" not in reference:
            return 0.0
        return least_nu(1 / reference["commonest"][:n_components][-1], len(reference["least_variance"]))

    def _nu(self, params: Params) -> Array:
        return np.array(params["nu"], float)

    def _tails(self, dim: int, reference: Params, n_components: int) -> Tails:
        one_volume, own_volume = self.structure.one_volume, self.structure.own_volume
        floor = self._floor(reference, n_components)
        return Tails(dim, not self.nu, bool(self.shared_nu), one_volume, own_volume, floor)

    def conformed(self, params: Params, weights: Array, reference: Params) -> Params:
        params = super().conformed(params, weights, reference)
        return params | {"nu": np.maximum(params["nu"], self._floor(reference, len(weights)))}

    def lend(self, statistics: Params, params: Params, held: Held, reference: Params) -> tuple[Params, Array]:
        sizes, nu = np.array(statistics["size"], float), self._nu(params)
        tails = self._tails(params["scale"].shape[1], reference, len(sizes))
        bounds = np.array([nu_bound(tails, *each) for each in zip(sizes, np.array(held.copies, float))])
        too_heavy = (nu < bounds) & (len(sizes) > 1)
        held = held._replace(loans=np.maximum(held.loans, Loan.ALL * too_heavy))
        result, loans = super().lend(statistics, params, held, reference)
        step_nu(tails, sizes, np.ascontiguousarray(statistics["t_sums"]), loans, False, nu)
        holds = (loans == Loan.ALL) & (not self.shared_nu and not self.nu)
        return result | {"nu": np.where(holds, np.maximum(nu, bounds), nu)}, loans

    def _pooled(self, values: Array) -> Array:
        return np.full_like(values, values.sum()) if self.shared_nu else values

    def _stretches(self, params: Params, labels: Array, rng: np.random.Generator) -> Array:
        nu = np.minimum(params["nu"][labels], 1e30)
        return np.sqrt(nu / np.maximum(rng.chisquare(nu), 1e-200))

    def tail_probability(self, values: Array, params: Params, k: int, support: Support) -> Array:
        tail, plausible = np.ones(len(values)), self._plausible_nu(params, k, support)
        for rows, squared, dim, error in elliptical_distances(self, values, params, k, support):
            tail[rows] = np.mean([error.times(of_nu).tail(squared, dim) for of_nu in plausible], axis=0)
        return tail

    def _plausible_nu(self, params: Params, k: int, support: Support) -> list[Widening]:
        """Equally likely values of nu, given its estimate, each with the scale that would go with it."""
        if self.nu:
            return [Widening(1, self.nu)]
        if support.loans[k]:  # rows that support no shape say nothing of tails either
            k = int(np.argmax(support.sizes * (support.loans == support.loans.min())))
        nu, d = min(params["nu"][k], NEARLY_GAUSSIAN), params["scale"].shape[1]
        spent = d if self.structure.own_axes else 0  # rows that a matrix of its own fits whatever nu is
        sizes = np.maximum(support.sizes - spent, 1)
        size = self._pooled(sizes)[k]
        # Such a matrix also stretches towards the far rows, so that 1 / nu comes out too low by about
        # 1 / rows, as Mardia's kurtosis does.
        shortfall = self._pooled(np.ones(len(sizes)))[k] / size if spent else 0
        centre, sd = 1 / nu + shortfall, float(size * nu**4 * nu_information(np.array([nu]), d)[0]) ** -0.5
        cut_off = ndtr(-centre / sd)  # the error of 1 / nu is normal, as far as 1 / nu stays positive
        inverses = centre + sd * ndtri(cut_off + (1 - cut_off) * _NU_LEVELS)
        scales = np.exp(-2 * nu / (nu + d) * (inverses - 1 / nu))
        return [Widening(scale, 1 / inverse) for scale, inverse in zip(scales, inverses)]

    def margins(self, params: Params, total: float) -> Margins:
        return elliptical_margins(self, params, stdtrit(np.minimum(params["nu"], 1e12), ndtr(1)))

    def remarks(self, params: Params) -> list[str]:
        gaussian = np.flatnonzero(np.isinf(params["nu"])).tolist()
        remarks = super().remarks(params)
        if gaussian:
            remarks.append(f"Gaussian tails (nu = inf) fit best in component {listing(gaussian, 100)}.")
        return remarks


def _commonest_shares(table: Observations) -> Array:
    """The share of the rows that are copies of the commonest one, of the commonest two, and so on."""
    copies = np.unique(table._typical(), axis=0, return_counts=True)[1]
    return np.sort(copies)[::-1].cumsum() / copies.sum()
