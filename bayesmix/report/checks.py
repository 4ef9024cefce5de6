"""Whether the sampler converged, and whether the model fits. Either can fail without the other."""

from typing import TYPE_CHECKING

import numpy as np

from ..comparison.background import Background
from ..comparison.result import Comparison
from ..draws.diagnostics import LEAST_ESS, MOST_R_HAT
from ..model.mixture import MAX_COMPONENTS
from .choice import better_model
from .findings import Advice, Finding, fewer_clusters

if TYPE_CHECKING:
    from ..results.posterior import PosteriorFit

# A cluster is misdescribed if its rows' mean is off its centre by so many spreads, and by so many standard errors.
# Lower reports trifles in large tables and chance in small ones; higher misses a cluster that holds two groups.
_MISDESCRIBED, _STANDARD_ERRORS = 0.5, 4
_NEEDLESS = {"empty", "indistinct", "spike"}  # the troubles that lie in a cluster, and not in the sampler


def convergence(comparison: Comparison) -> Finding:
    """Whether the draws describe the model's posterior."""
    question, posterior = "Did the sampler converge?", comparison.posterior
    if posterior is None:
        return Finding(question, "Not checked", ["There is no posterior, so these are point estimates."])
    checks = posterior.diagnostics
    sentences = [*checks.problems, *(words for kind, words in checks.notes.items() if kind != "switching")]
    if "approximate" in checks.notes:
        sound = "It was not run, and the approximation in its place is sound"
        failed = "It was not run, and the approximation in its place is poor"
    else:
        sound, failed = "Yes", "No"
        sentences.append(
            f"R-hat, which compares independent runs, is at most {checks.r_hat:.3f} (under {MOST_R_HAT} is good). "
            f"The draws are worth at least {checks.ess:,.0f} independent ones (over {LEAST_ESS} is enough)."
        )
    if checks.ok:
        return Finding(question, sound, sentences)
    answer = f"{sound}, but not every cluster is real" if checks.trouble.keys() <= _NEEDLESS else failed
    return Finding(question, answer, sentences, True, _remedy(posterior))


def _remedy(posterior: "PosteriorFit") -> Advice:
    """What to do about the trouble that is likeliest to cause the others."""
    kinds = posterior.diagnostics.trouble.keys()
    fewer = fewer_clusters(posterior, "Analyse again with one cluster fewer")
    if fewer and kinds & {*_NEEDLESS, "modes"}:
        return fewer
    if kinds & _NEEDLESS:
        return Advice(
            "Look for repeated rows, and for known classes with too few rows",
            expression="analysis.best.profiles()",
        )
    again = "bm.sample(analysis.best.model, analysis.best.table{})".format
    if "approximation" in kinds:
        return Advice("Sample the posterior instead", expression=again(""))
    if fewer and kinds & {"energy", "tree_depth"}:
        return fewer
    if "divergences" in kinds:
        return Advice("Sample again with smaller steps", expression=again(", target_accept=0.999"))
    draws = 4 * posterior.idata["posterior"].sizes["draw"]
    return Advice("Sample for four times as long", expression=again(f", draws={draws}"))


def model_fit(comparison: Comparison, context: Background) -> Finding:
    """Whether the model could have made this table."""
    question, check, misses = "Does the model fit?", context.predictive, _misdescribed(comparison)
    sentences = misses
    if check:  # the terminal shows only the first, so that must be the bad news
        sentences = [*misses, check.verdict] if check.ok else [check.verdict, *misses]
    if not sentences:
        return Finding(
            question, "Not checked", ["No tables were simulated from a posterior to compare with this one."]
        )
    if check and check.ok and not misses:
        return Finding(question, "Yes", sentences)
    advice = better_model(comparison, context)
    if advice is None and misses and context.most_components is None:
        larger = min(comparison.fits[comparison.reference].model.n_components + 1, MAX_COMPONENTS)
        advice = Advice("See whether one more cluster separates those groups", {"n_components": larger})
    advice = advice or Advice(
        "No model that was tried is clearly better, so take the clusters as a summary and their probabilities as "
        "rough. See where the model misses",
        expression="analysis.best.profiles().table" if misses else "bm.predictive_check(analysis.best)",
    )
    return Finding(question, "Not in every respect", sentences, True, advice)


def _misdescribed(comparison: Comparison) -> list[str]:
    """A sentence on the leading column, if any, in which a cluster's rows lie most clearly off its centre."""
    profiles, fit = comparison.profiles, comparison.fits[comparison.reference]
    table = profiles.table[profiles.table.index.isin(profiles.leading(), "column")]
    sizes = profiles.weights.loc[table.index.get_level_values("cluster")].to_numpy() * fit.table.counted.sum()
    misses = np.minimum(table["misfit"].abs(), (table["observed"] - table["centre"]).abs() / table["spread"])
    errors = misses * np.sqrt(sizes)
    errors = errors[(misses > _MISDESCRIBED) & (errors > _STANDARD_ERRORS)]
    if errors.empty:
        return []
    cluster, column = errors.idxmax()
    observed, centre = profiles.amounts(table.loc[(cluster, column), ["observed", "centre"]].tolist(), column)
    words = (
        f"The rows of cluster {cluster} average {observed} in {column}, where the model has {centre}, so it may "
        "hold several groups or need another family."
    )
    others = errors.index.unique("cluster").drop(cluster)
    if len(others):
        words += f" So may {'cluster' if len(others) == 1 else 'clusters'} {', '.join(map(str, others))}."
    return [words]
