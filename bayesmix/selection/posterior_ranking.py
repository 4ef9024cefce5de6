"""Ranking posteriors: by how they predict rows left out, or by their evidence."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import softmax

from ..data.observations import Observations
from ..effort import FIRST_DRAWS
from ..errors import DataError, FitError
from ..model.mixture import Mixture
from ..parallel import Pool, one_blas_thread
from ..point_methods import fit
from ..results.point import PointFit

if TYPE_CHECKING:
    from ..results.posterior import PosteriorFit

_RATIOS = (
    2000  # importance ratios at each mode. Fewer leave their Pareto k noisy, and more rival NUTS in cost.
)


def best_of_each_size(results: Mapping[Mixture, object]) -> dict[Mixture, PointFit | str]:
    """The best fit by BIC with each number of components or, where there is none, one model's reason."""
    ended = {model: outcome for model, outcome in results.items() if isinstance(outcome, PointFit | str)}
    best: dict[int, Mixture] = {}
    for model in sorted(ended, key=lambda model: getattr(ended[model], "bic", np.inf)):
        best.setdefault(model.n_components, model)
    return {best[k]: ended[best[k]] for k in sorted(best)}


def posterior_for(
    criterion: str, model: Mixture, table: Observations, init: PointFit | None, seed: int
) -> "PosteriorFit":
    """The quickest posterior that gives the criterion: Laplace's if its evidence is sound, or else that of NUTS.

    A model that the user named has no `init`, and its draws must pass their checks as well.
    """
    from ..draws.modes import TRUSTED_R_HAT
    from ..posterior.samplers.laplace import approximate
    from ..posterior.samplers.sampling import sample

    if criterion == "evidence":
        # NUTS takes models that EM or Laplace's approximation refuses, and gives its own reason if it cannot.
        with suppress(DataError, FitError), one_blas_thread():
            named, init = init is None, init or fit(model, table, random_seed=seed)
            quick = approximate(model, table, init, (1, FIRST_DRAWS), seed, Pool(1), _RATIOS)
            # With a spare component the labellings run into each other, so one peak times K! counts mass twice.
            has_spare = (
                quick.diagnostics.trouble.keys() - {"approximation"} or "empty" in quick.diagnostics.notes
            )
            sound = quick.weighing and quick.weighing.has_sound_ratios and not has_spare
            if sound and (quick.diagnostics.ok or not named):
                return quick
    sampled = sample(model, table, init=init, random_seed=seed)
    checks, n_draws = sampled.diagnostics, sampled.idata["posterior"].sizes["draw"]
    # `sample` does not lengthen the chains of a model with a spare component, whose evidence is wanted all the same.
    is_cut_short = n_draws == FIRST_DRAWS and checks.trouble.keys() <= {
        "draws",
        "masses",
        "empty",
        "indistinct",
    }
    if criterion == "evidence" and is_cut_short and checks.r_hat > TRUSTED_R_HAT:
        return sample(model, table, init=init, draws=4 * n_draws, random_seed=seed)
    return sampled


def by_loo[K](fits: Mapping[K, "PosteriorFit"]) -> dict[K, dict[str, object]]:
    """Each posterior's row of ArviZ's ranking, with the rows that it predicts unreliably."""
    import arviz as az

    from ..draws.cases import cases_of

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the rows are named instead
        scores = {str(key): posterior.loo() for key, posterior in fits.items()}
        ranking = az.compare(scores, round_to="none")[["elpd", "se", "elpd_diff", "dse", "p", "weight"]]
    rows = {}
    for key, posterior in fits.items():
        unreliable = np.ravel(scores[str(key)].pareto_k > scores[str(key)].good_k)
        rows[key] = ranking.loc[str(key)].astype(float).to_dict() | {
            "high_pareto_k": list(posterior.table.index[cases_of(posterior.table)][unreliable].unique()),
            "problem": " ".join(posterior.diagnostics.problems),
        }
    return rows


def by_evidence[K](fits: Mapping[K, "PosteriorFit"]) -> dict[K, dict[str, object]]:
    """Each posterior's log evidence and its probability, when all the models are equally likely beforehand."""
    found, rows = {}, {}
    for key, posterior in fits.items():
        try:
            found[key] = posterior.evidence()
        except FitError as error:
            rows[key] = {"log_evidence": np.nan, "problem": str(error)}
    if not found:
        raise FitError(f"No model's evidence can be trusted. {next(iter(rows.values()))['problem']}")
    logs = np.array(
        [
            [evidence.log_evidence, evidence.under_wider_prior, evidence.under_narrower_prior]
            for evidence in found.values()
        ]
    )
    for (key, evidence), shares in zip(found.items(), softmax(logs, axis=0)):
        rows[key] = {"log_evidence": evidence.log_evidence, "standard_error": evidence.standard_error}
        rows[key] |= dict(zip(("probability", "if_wider", "if_narrower"), shares))
        rows[key] |= {"method": "laplace" if fits[key].approximate else "nuts", "problem": ""}
    return rows


def evidence_notes(table: pd.DataFrame) -> tuple[str, ...]:
    """The prior on the models, how much the priors within them matter, and whether the evidence still rises."""
    ranked = table.dropna(subset="log_evidence")
    shift = ranked[["if_wider", "if_narrower"]].sub(ranked["probability"], axis=0).abs().max(axis=None)
    notes = [
        f"Its probability is {ranked['probability'].iloc[0]:.2f}, if each of the {len(ranked)} models ranked, and "
        "so each K, is equally likely beforehand."
    ]
    if np.isnan(shift):
        notes.append(
            "How far the probabilities depend on the priors could not be worked out from these draws."
        )
    else:
        notes.append(f"Under priors about twice and half as wide, a probability moves by up to {shift:.2f}.")
    if ranked["method"].iloc[0] == "laplace":
        notes.append("Its posterior is Laplace's approximation; for draws by NUTS, give its model to sample.")
    by_size = ranked.groupby("n_components")["log_evidence"].max()
    at_the_edge = by_size.index[-1] == table["n_components"].max()
    if at_the_edge and len(by_size) > 1 and by_size.iloc[-1] > by_size.iloc[-2]:
        notes.append(
            f"The evidence is still rising at K = {by_size.index[-1]}. It ranks densities, and on real data "
            "often asks for more components than there are kinds."
        )
    return tuple(notes)
