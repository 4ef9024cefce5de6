"""How much of the answer is the prior on nu."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arrays import Array, Seed
from ..display import Printable, Section, progress
from ..errors import ConvergenceWarning, DataError, settle_seed, warn
from ..families.elliptical.student_t import StudentT
from ..interrupts import interruptible
from ..model.mixture import Mixture, checked_table
from ..partitions.relabelling import match_components
from ..tails import nu_priors
from ..tails.divergence import kl_student_t
from ..tails.nu_priors import NuPrior, as_prior
from . import tail_prior_words as say

if TYPE_CHECKING:
    from ..results.posterior import PosteriorFit

_QUANTILES = {"5": 0.05, "50": 0.5, "95": 0.95}


@dataclass(frozen=True, eq=False, repr=False)
class NuSensitivity(Printable):
    """One model under several priors on nu. The first prior is the reference.

    Attributes
    ----------
    table : DataFrame
        A row for each prior. ``tail_kl`` is the KL from the reference's t to this one's, each at its
        posterior median of nu and at equal location and scale. With a nu for each component, the row
        shows the ``component`` whose tails move most. The shifts are the largest absolute changes.
        ``high_pareto_k`` counts the rows for which ``elpd_loo`` is unreliable.
        ``method`` is always ``"refit"``: no row is reweighted from another's draws.
    quantiles : DataFrame
        Posterior quantiles of nu, and ``tail_kl``, for every prior and component.
    fits : dict from prior's name to PosteriorFit
    draws : dict from prior's name to array of shape (n_samples, n_nu)
        Draws of nu, with components numbered as the reference's.
    dim : int
    """

    table: pd.DataFrame
    quantiles: pd.DataFrame
    fits: dict[str, "PosteriorFit"]
    draws: dict[str, Array]
    dim: int

    @property
    def _reasons(self) -> list[str]:
        return say.changes_that_matter(self.table, self.quantiles, self.dim)

    @property
    def sensitive(self) -> bool:
        """Whether any prior changes the tails, a weight or a membership by more than a little."""
        return bool(self._reasons)

    @property
    def verdict(self) -> str:
        """The finding, in plain words."""
        return say.on_sensitivity(self._reasons, self.table)

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        nu = [name for name in self.table if name.startswith(("prior_", "posterior_", "component"))]
        against = f"Against {self.table.index[0]}:"
        return ["Quantiles of nu:", self.table[nu], against, self.table.drop(columns=nu), self.verdict]


@interruptible
def nu_sensitivity(
    model: Mixture,
    data: object,
    priors: Sequence[NuPrior] | Mapping[str, NuPrior] | None = None,
    *,
    random_seed: Seed = None,
    **options: Any,
) -> NuSensitivity:
    """Sample one t mixture under several priors on nu, and measure what changes.

    Parameters
    ----------
    model : Mixture
        Of `StudentT` or `LogisticT` components whose nu is estimated.
    data : DataFrame or array of shape (n_rows, n_columns)
    priors : sequence of NuPrior, or mapping from name to NuPrior, optional
        PyMC's and SciPy's continuous distributions serve too. The first is the reference.
        By default the model's own, Gamma, Jeffreys, penalised complexity and,
        if there is only one nu, the loss-based prior.
    random_seed : int or Generator, optional
    **options
        For `sample`.

    Returns
    -------
    NuSensitivity
    """
    from ..posterior.samplers.sampling import sample

    table, family, seed = checked_table(model, data), model.family, settle_seed(random_seed)
    if not isinstance(family, StudentT) or family.nu:
        raise DataError(f"{family!r} has no prior on nu. Use student_t or logistic_t, and do not fix nu.")
    dim, n_nu = family.dim(len(table.columns)), 1 if family.shared_nu else model.n_components
    if priors is None:
        priors = [family.nu_prior, nu_priors.Gamma(), nu_priors.Jeffreys(), nu_priors.PenalisedComplexity()]
        priors += [nu_priors.LossBased()] * (n_nu == 1)
    if isinstance(priors, Mapping):
        named = {name: as_prior(prior) for name, prior in priors.items()}
    else:
        named = {_name(prior): prior for prior in map(as_prior, priors if np.iterable(priors) else [priors])}
    # Every model is built before any is sampled, so that a prior that does not suit it is refused at once.
    models = {name: replace(model, family=replace(family, nu_prior=prior)) for name, prior in named.items()}
    if len(models) < 2:
        raise DataError("Give at least two different priors: the first is the reference.")
    fits = {}
    with (
        progress("Priors", len(models)) as bar,
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        for name, prior_model in models.items():
            fits[name] = sample(prior_model, table, random_seed=seed, **options)
            bar.update()
    reference, rows, quantiles, draws = next(iter(fits.values())), {}, {}, {}
    for name, fit in fits.items():
        numbers = match_components(fit.memberships, reference.memberships)
        order = np.argsort(numbers)
        draws[name] = np.asarray(fit.idata["posterior/nu"]).reshape(-1, model.n_components)[:, order[:n_nu]]
        found = np.quantile(draws[name], list(_QUANTILES.values()), axis=0, method="inverted_cdf")
        quantiles[name] = nu_table = pd.DataFrame(found.T, columns=[f"posterior_{q}" for q in _QUANTILES])
        nu_table["tail_kl"] = kl_student_t(
            next(iter(quantiles.values()))["posterior_50"], nu_table["posterior_50"], dim
        )
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # the verdict says so instead
            loo = fit.loo()
        rows[name] = (
            {f"prior_{label}": named[name].quantile(q, dim) for label, q in _QUANTILES.items()}
            | ({"component": nu_table["tail_kl"].idxmax()} if n_nu > 1 else {})
            | nu_table.loc[nu_table["tail_kl"].idxmax()].to_dict()
            | {
                "weight_shift": abs(fit.weights[order] - reference.weights).max(),
                "membership_shift": abs(fit.memberships[:, order] - reference.memberships).max(),
                "rows_changed": np.count_nonzero(numbers[fit.labels] != reference.labels),
                "elpd_loo": loo.elpd,
                "elpd_se": loo.se,
                "high_pareto_k": int((loo.pareto_k > loo.good_k).sum()),
                "ok": fit.diagnostics.ok,
                "method": "refit",
            }
        )
    summary = pd.DataFrame.from_dict(rows, orient="index").rename_axis("prior")
    result = NuSensitivity(summary, pd.concat(quantiles, names=["prior", "component"]), fits, draws, dim)
    if not summary["ok"].all():
        warn(result.verdict, ConvergenceWarning)
    return result


def _name(prior: NuPrior) -> str:
    has_defaults = all(getattr(prior, option.name) == option.default for option in fields(prior))
    return type(prior).__name__ if has_defaults else repr(prior)
