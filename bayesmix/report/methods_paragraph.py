"""The methods paragraph of a paper, written from what was done, with the works that it cites."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..comparison.background import Background
from ..comparison.result import Comparison
from ..data.censoring import SUBSTITUTE
from ..data.kinds import kind_of
from ..data.observations import Observations
from ..data.tally import copies
from ..data.units import common_unit
from ..display import count, joined_with_and
from ..em.methods import METHODS
from ..em.remarks import on_rounding
from ..errors import listing
from ..families.base import Family
from ..families.discrete.categorical import Categorical
from ..families.elliptical.family import Elliptical
from ..families.elliptical.student_t import StudentT
from ..io.saved_fits import library_versions
from ..mixing.logit_kernels import EFFECT_SD
from ..mixing.markov_kernels import PSEUDO_COUNT
from ..model.exchangeability import exchangeable_sets
from ..results.base import Fit
from ..selection.result import Selection
from ..selection.standings import PER_COMPONENT
from ..selection.words import linking, model_name
from .stated_priors import priors

if TYPE_CHECKING:
    from ..results.posterior import PosteriorFit

# Each work as the text cites it, and in full.
_WORKS = {
    "Aitchison 1986": "Aitchison, J. (1986). The Statistical Analysis of Compositional Data. Chapman and Hall.",
    "Bou-Rabee et al. 2026": "Bou-Rabee, N., Carpenter, B., Kleppe, T. S. and Liu, S. (2026). The within-orbit "
    "adaptive leapfrog no-U-turn sampler. Journal of Machine Learning Research 27(113), 1-64.",
    "Box and Cox 1964": "Box, G. E. P. and Cox, D. R. (1964). An analysis of transformations. Journal of the Royal "
    "Statistical Society B 26, 211-252.",
    "Celeux and Govaert 1992": "Celeux, G. and Govaert, G. (1992). A classification EM algorithm for clustering and "
    "two stochastic versions. Computational Statistics and Data Analysis 14, 315-332.",
    "Celeux and Govaert 1995": "Celeux, G. and Govaert, G. (1995). Gaussian parsimonious clustering models. Pattern "
    "Recognition 28, 781-793.",
    "Dempster et al. 1977": "Dempster, A. P., Laird, N. M. and Rubin, D. B. (1977). Maximum likelihood from "
    "incomplete data via the EM algorithm. Journal of the Royal Statistical Society B 39, 1-38.",
    "Goodman 1974": "Goodman, L. A. (1974). Exploratory latent structure analysis using both identifiable and "
    "unidentifiable models. Biometrika 61, 215-231.",
    "Hennig 2007": "Hennig, C. (2007). Cluster-wise assessment of cluster stability. Computational Statistics and "
    "Data Analysis 52, 258-271.",
    "Hoffman and Gelman 2014": "Hoffman, M. D. and Gelman, A. (2014). The No-U-Turn sampler: adaptively setting path "
    "lengths in Hamiltonian Monte Carlo. Journal of Machine Learning Research 15, 1593-1623.",
    "Holmes et al. 2012": "Holmes, I., Harris, K. and Quince, C. (2012). Dirichlet multinomial mixtures: generative "
    "models for microbial metagenomics. PLoS ONE 7, e30126.",
    "Lewandowski et al. 2009": "Lewandowski, D., Kurowicka, D. and Joe, H. (2009). Generating random correlation "
    "matrices based on vines and extended onion method. Journal of Multivariate Analysis 100, 1989-2001.",
    "Peel and McLachlan 2000": "Peel, D. and McLachlan, G. J. (2000). Robust mixture modelling using the t "
    "distribution. Statistics and Computing 10, 339-348.",
    "Schwarz 1978": "Schwarz, G. (1978). Estimating the dimension of a model. Annals of Statistics 6, 461-464.",
    "Stephens 2000": "Stephens, M. (2000). Dealing with label switching in mixture models. Journal of the Royal "
    "Statistical Society B 62, 795-809.",
    "Vehtari et al. 2021": "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B. and Bürkner, P.-C. (2021). "
    "Rank-normalization, folding, and localization: an improved R-hat for assessing convergence of MCMC. Bayesian "
    "Analysis 16, 667-718.",
}
_COMPONENTS = {
    "gaussian": "Gaussian components",
    "student_t": "multivariate t components (Peel and McLachlan 2000)",
    "dirichlet": "Dirichlet components",
    "dirichlet_multinomial": "Dirichlet-multinomial components (Holmes et al. 2012)",
    "categorical": "latent class components, with independent categorical columns (Goodman 1974)",
    "poisson": "components with independent Poisson counts",
    "negative_binomial": "components with independent negative binomial counts",
    "logistic_normal": "components that are Gaussian in isometric log-ratios (Aitchison 1986)",
    "logistic_t": "components that are multivariate t in isometric log-ratios "
    "(Aitchison 1986; Peel and McLachlan 2000)",
}
_CRITERIA = {
    "score": f"BIC (Schwarz 1978) plus {PER_COMPONENT:g} for each component",
    "bic": "BIC (Schwarz 1978)",
    "aic": "AIC",
    "icl": "the integrated completed likelihood",
    "loo": "leave-one-out cross-validation",
    "evidence": "their marginal likelihood",
}


class Methods(NamedTuple):
    """The paragraph, and the works that it cites."""

    words: str
    references: list[str]


def methods_paragraph(comparison: Comparison, context: Background, subsampled: bool = False) -> Methods:
    """Describe the reference fit. If `subsampled`, the comparison holds only some of the fitted rows."""
    fit, posterior = comparison.fits[comparison.reference], comparison.posterior
    sentences = [*_model(fit, subsampled), *_values(fit), *_what_else_is_known(fit.table)]
    if context.selection is not None:
        sentences += _search(context.selection, fit)
    if context.most_components is not None:
        sentences.append(
            "A larger model was set aside, since its posterior had no use for all its components."
        )
    sentences += _point_fits(comparison)
    if posterior is not None:
        sentences += [*([] if posterior.foreign else priors(posterior)), *_sampler(posterior)]
    if context.predictive is not None:
        sentences.append("The fit was checked against tables simulated from the posterior.")
    versions = [f"{name} {version}" for name, version in library_versions().items()]
    sentences.append(f"The software was {', '.join(versions)}, and the random seed was {fit.random_seed}.")
    words = " ".join(sentences)
    return Methods(words, [work for cited, work in _WORKS.items() if cited in words])


def _model(fit: Fit, subsampled: bool) -> Iterator[str]:
    table, n_components = fit.table, fit.model.n_components
    n_rows, members = count(int(copies(table).sum()), "row"), fit.model.family._members(table.columns)
    components = _components(members[0].family) if len(members) == 1 else "components"
    if n_components == 1:
        components = components.replace("components", "component").replace("that are", "that is")
    columns = count(len(table.columns), kind_of(table).column_noun)
    yield (
        f"We modelled {'all the rows' if subsampled else n_rows} of {columns} as a mixture of {n_components} "
        f"{components}."
    )
    if len(members) > 1:
        each = [f"{listing(member.columns, 30)} had {_components(member.family)}" for member in members]
        yield f"Given the component, these groups of columns were independent: {'; '.join(each)}."
    if subsampled:
        yield f"The figures and checks are of a subsample of {n_rows}."
    for member in members:
        yield from _options(member.family, member.columns)


def _components(family: Family) -> str:
    return _COMPONENTS.get(family.label.partition("(")[0], f"{model_name(family.label)} components")


def _options(family: Family, columns: tuple[str, ...]) -> Iterator[str]:
    if isinstance(family, Elliptical):
        source = " (Celeux and Govaert 1995)" if family.structure.rank < 0 else ""
        yield f"The {family.matrix_name} structure{source} was {family.matrix} ({family.structure.words})."
    if isinstance(family, Elliptical) and family.transform:
        named = zip(family.transform.distance_words(columns), family.transform.powers)
        powers = [f"{power:g} for {name}" for name, power in named if power is not None]
        yield (
            f"The components were fitted after Box-Cox transformations (Box and Cox 1964), with powers of "
            f"{', '.join(powers)}, where 0 is the logarithm. The powers were held fixed in the fit, and those "
            "columns' centres are reported as medians in the original units."
        )
    if isinstance(family, StudentT):
        how = "estimated for each component"
        if family.shared_nu:
            how = "estimated, and shared by the components"
        yield f"The degrees of freedom were {how if family.nu is None else f'fixed at {family.nu:g}'}."
    if isinstance(family, Categorical):
        if family.shrinkage:
            yield (
                "The point estimates were regularised by one pseudo-observation, divided equally among the components "
                "and among each column's levels in their overall proportions."
            )
    elif getattr(family, "shrinkage", False):
        yield "Each component's shares were shrunk towards the pooled shares, by an amount estimated from the data."


def _values(fit: Fit) -> Iterator[str]:
    """What was done to the values before or while they were fitted."""
    table = fit.table
    for part in table._parts:
        if part.scales:
            named = ", ".join(f"{name} (in {part.column_units[name]})" for name in part.scales)
            yield f"The values of {named} were converted to {common_unit(part.column_units)}."
    if table.detection_limit:
        yield f"Zeros were replaced by {SUBSTITUTE:g} of their detection limits."
    if any(kind_of(part).is_closed for part in table._parts):
        yield f"Each row{'' if kind_of(table).is_closed else "'s composition"} was closed to a sum of one."
    for remark in on_rounding(table, fit.rounded_columns):
        what = "the interval to which it was rounded"
        if remark.kind == "point mass":
            what = (
                "an interval, whose width for a value that many rows share was borrowed from the other rows"
            )
        yield f"In {remark.detail}, each value's log density was averaged over {what}."


def _what_else_is_known(table: Observations) -> Iterator[str]:
    censored = np.zeros(table.values.shape, bool) if table.limits is None else ~np.isnan(table.limits)
    if n_missing := int(copies(table) @ (np.isnan(table.values) & ~censored).sum(axis=1)):
        yield f"Missing values ({count(n_missing, 'cell')}) were taken as missing at random, and integrated out."
    if n_censored := int(copies(table) @ censored.sum(axis=1)):
        yield f"Values under a detection limit ({count(n_censored, 'cell')}) were treated as censored."
    if table.recipe.total is not None and n_missing:
        yield "The missing parts of a row added up to what its measured parts left of the total."
    if table.weights is not None:
        is_scaled = table.recipe.weighting != "frequencies"
        scaled = ", scaled to add up to Kish's effective number of rows" if is_scaled else ""
        yield f"Each row's log-likelihood was multiplied by its weight{scaled}."
    if table.labels is not None:
        yield f"The class was known, and held fixed, for {count(int(copies(table) @ (table.labels >= 0)), 'row')}."
    if table.recipe.covariates:
        names = listing([covariate.name for covariate in table.recipe.covariates], 30)
        yield f"The mixing weights depended on {names} through a multinomial logistic regression."
    if (order := table.recipe.order) and table.recipe.transitions != "none":
        within = f" within each {order.sequences}" if order.sequences else ""
        yield f"The labels formed a Markov chain along {order.column or 'the rows'}{within} (a hidden Markov model)."
        if table.recipe.transitions == "full":
            yield "The transition matrix from one row to the next was unconstrained."
        else:
            yield (
                f"Over d median steps (of {order.length(order.step)}), a row kept the last one's label with "
                "probability ρ to the power d, and otherwise drew a label by the weights."  # noqa: RUF001
            )


def _search(selection: Selection, fit: Fit) -> Iterator[str]:
    """The search may have been run after the model was named, so this does not say that it chose the model."""
    ranked = selection.table.dropna(subset=selection.measure)
    models = list(ranked.filter(["family", "n_components", "transitions"]).itertuples(index=False, name=None))
    if len(models) < 2:
        return
    least, most = ranked["n_components"].min(), ranked["n_components"].max()
    sizes = count(int(most), "component") if least == most else f"{least} to {most} components"
    yield f"We ranked {len(models)} models with {sizes} by {_CRITERIA[selection.criterion]}."
    reported = (fit.model.family.label, fit.model.n_components, fit.table.recipe.transitions)[
        : len(models[0])
    ]
    if reported == models[0]:
        yield "The reported model ranked first."
        return
    place = f"had rank {models.index(reported) + 1}" if reported in models else "was not among them"
    label, k = models[0][:2]
    first = f"{model_name(label)} with {count(k, 'component')}{linking(ranked.iloc[0])}"
    yield f"The reported model {place}; the first was {first}."


def _point_fits(comparison: Comparison) -> Iterator[str]:
    sources = {"em": " (Dempster et al. 1977)", "cem": " (Celeux and Govaert 1992)"}
    methods = dict.fromkeys(fit.method for fit in comparison.point_fits.values())
    if methods:
        titles = [METHODS[method].title + sources.get(method, "") for method in methods]
        yield f"Point estimates were found by {joined_with_and(titles)}."
    if any(fit.loans.any() for fit in comparison.point_fits.values()):
        yield "In those, a component whose rows were too few or too alike for a shape of its own borrowed the others'."
    table = comparison.fits[comparison.reference].table
    if methods and table.recipe.covariates:
        yield f"In those, the standardised effects had a normal prior with standard deviation {EFFECT_SD:g}."
    if methods and table.recipe.transitions != "none":
        yield f"In those, each of the chain's expected counts had {PSEUDO_COUNT:g} added."
    if comparison.bootstrap is not None:
        n_refits = len(comparison.bootstrap.replicates["weights"])
        yield f"Each cluster's stability is its mean Jaccard index over {n_refits:,} bootstrap refits (Hennig 2007)."


def _sampler(fit: "PosteriorFit") -> Iterator[str]:
    sizes, checks = fit._chains["posterior"].sizes, fit.diagnostics
    figures = (
        f"R-hat was at most {checks.r_hat:.3f} and the effective sample size at least {checks.ess:,.0f} "
        f"(Vehtari et al. 2021)"
    )
    if "diverging" in fit.idata["sample_stats"]:
        figures += f", with {count(checks.divergences, 'divergence')}"
    chains = f"{count(sizes['chain'], 'chain')} of {sizes['draw']:,} draws"
    if fit.foreign:
        yield f"The posterior's {chains} came from another program. [State its priors and its sampler.] {figures}."
    elif fit.approximate:
        yield "The posterior, with the labels summed out, was approximated at each mode by Laplace's method."
    else:
        yield (
            "The posterior, with the labels summed out, was sampled by the No-U-Turn sampler (Hoffman and Gelman "
            "2014) with adaptive steps (Bou-Rabee et al. 2026) as implemented in bayesmix, in "
            f"{chains} after warm-up. {figures}."
        )
    if fit.sampled is not None:
        yield "The posterior's modes were combined in proportion to their estimated masses."
    can_swap = len(set(exchangeable_sets(fit.model, fit.table))) < fit.model.n_components
    if can_swap and "switched" not in fit.idata["sample_stats"]:
        yield "The draws were relabelled to undo label switching (Stephens 2000)."
    if not checks.ok:
        yield "The posterior did not pass its checks, and should not be relied on."
