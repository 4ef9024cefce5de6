"""The methods paragraph of a paper, written from what was done, with the works that it cites."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..data.observations import Observations
from ..data.tally import copies
from ..display import count
from ..em.methods import METHODS
from ..errors import listing
from ..families.dirichlet.family import PRECISION_LOG_SD, AlphaFamily
from ..families.elliptical.family import MEAN_SD, Elliptical
from ..families.elliptical.structures import Eigen
from ..families.elliptical.student_t import StudentT
from ..families.priors import LOG_SD_SCALE, PRIOR_NU
from ..io.saved_fits import library_versions
from ..mixing.base import EFFECT_SD
from ..results.base import Fit
from ..studies.background import Background
from ..studies.comparison import Comparison
from ..studies.selection import Selection
from ..studies.selection_words import linking, model_name
from ..studies.standings import PER_COMPONENT

if TYPE_CHECKING:
    from ..results.posterior import PosteriorFit

# Each work as the text cites it, and in full.
_WORKS = {
    "Aitchison 1986": "Aitchison, J. (1986). The Statistical Analysis of Compositional Data. Chapman and Hall.",
    "Box and Cox 1964": "Box, G. E. P. and Cox, D. R. (1964). An analysis of transformations. Journal of the Royal "
    "Statistical Society B 26, 211-252.",
    "Celeux and Govaert 1992": "Celeux, G. and Govaert, G. (1992). A classification EM algorithm for clustering and "
    "two stochastic versions. Computational Statistics and Data Analysis 14, 315-332.",
    "Celeux and Govaert 1995": "Celeux, G. and Govaert, G. (1995). Gaussian parsimonious clustering models. Pattern "
    "Recognition 28, 781-793.",
    "Dempster et al. 1977": "Dempster, A. P., Laird, N. M. and Rubin, D. B. (1977). Maximum likelihood from "
    "incomplete data via the EM algorithm. Journal of the Royal Statistical Society B 39, 1-38.",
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
_T = f"t ({PRIOR_NU} degrees of freedom)"


class Methods(NamedTuple):
    """The paragraph, and the works that it cites."""

    words: str
    references: list[str]


def methods_paragraph(comparison: Comparison, context: Background, subsampled: bool = False) -> Methods:
    """Describe the reference fit. If `subsampled`, the comparison holds only some of the fitted rows."""
    fit, posterior = comparison.fits[comparison.reference], comparison.posterior
    sentences = [*_model(fit, subsampled), *_what_else_is_known(fit.table)]
    if context.selection is not None:
        sentences += _search(context.selection, fit)
    if context.most_components is not None:
        sentences.append(
            "A larger model was set aside, since its posterior had no use for all its components."
        )
    sentences += _point_fits(comparison)
    if posterior is not None:
        sentences += [*_priors(posterior), *_sampler(posterior)]
    if context.predictive is not None:
        sentences.append("The fit was checked against tables simulated from the posterior.")
    versions = [f"{name} {version}" for name, version in library_versions().items()]
    sentences.append(f"The software was {', '.join(versions)}, and the random seed was {fit.random_seed}.")
    words = " ".join(sentences)
    return Methods(words, [work for cited, work in _WORKS.items() if cited in words])


def _model(fit: Fit, subsampled: bool) -> Iterator[str]:
    family, table, n_components = fit.model.family, fit.table, fit.model.n_components
    n_rows = count(int(copies(table).sum()), "row")
    components = _COMPONENTS.get(family.label.partition("(")[0], f"{model_name(family.label)} components")
    if n_components == 1:
        components = components.replace("components", "component").replace("that are", "that is")
    columns = count(len(table.columns), "part" if family.kind == "compositional" else "column")
    yield (
        f"We modelled {'all the rows' if subsampled else n_rows} of {columns} as a mixture of {n_components} "
        f"{components}."
    )
    if subsampled:
        yield f"The figures and checks are of a subsample of {n_rows}."
    if isinstance(family, Elliptical):
        source = " (Celeux and Govaert 1995)" if family.structure.rank < 0 else ""
        yield f"The {family.matrix_name} structure{source} was {family.matrix} ({family.structure.words})."
    if isinstance(family, Elliptical) and family.transform:
        named = zip(family.transform.distance_words(table.columns), family.transform.powers)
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
    if getattr(family, "shrinkage", False):
        yield "Each component's shares were shrunk towards the pooled shares, by an amount estimated from the data."


def _what_else_is_known(table: Observations) -> Iterator[str]:
    censored = np.zeros(table.values.shape, bool) if table.limits is None else ~np.isnan(table.limits)
    if n_missing := int(copies(table) @ (np.isnan(table.values) & ~censored).sum(axis=1)):
        yield f"Missing values ({count(n_missing, 'cell')}) were taken as missing at random, and integrated out."
    if n_censored := int(copies(table) @ censored.sum(axis=1)):
        yield f"Values under a detection limit ({count(n_censored, 'cell')}) were treated as censored."
    if table.weights is not None:
        yield "Each row's log-likelihood was multiplied by its weight."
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
    place = f"was number {models.index(reported) + 1}" if reported in models else "was not among them"
    label, k = models[0][:2]
    first = f"{model_name(label)} with {count(k, 'component')}{linking(ranked.iloc[0])}"
    yield f"The reported model {place}; the first was {first}."


def _point_fits(comparison: Comparison) -> Iterator[str]:
    sources = {"em": " (Dempster et al. 1977)", "cem": " (Celeux and Govaert 1992)"}
    methods = dict.fromkeys(fit.method for fit in comparison.point_fits.values())
    if methods:
        *others, last = [METHODS[method].title + sources.get(method, "") for method in methods]
        yield f"Point estimates were found by {', '.join(others)}{' and ' if others else ''}{last}."
    if comparison.bootstrap is not None:
        n_refits = len(comparison.bootstrap.replicates["weights"])
        yield f"Each cluster's stability is its mean Jaccard index over {n_refits:,} bootstrap refits (Hennig 2007)."


def _stated(option: float | tuple | None) -> str:
    """A prior's number, or its entries for the components in turn."""
    if isinstance(option, tuple):
        return f"({', '.join(map(_stated, option))})"
    return "the default" if option is None else f"{option:.4g}"


def _dirichlet(concentration: float | tuple) -> str:
    if isinstance(concentration, tuple):
        return f"Dirichlet{_stated(concentration)}"
    return f"symmetric Dirichlet({concentration:g})"


def _priors(fit: Fit) -> Iterator[str]:
    if fit.model.n_components > 1 and fit.table.recipe.covariates:
        yield (
            f"The covariates' effects had normal priors with standard deviation {EFFECT_SD:g} in log odds, for one "
            "standard deviation or one change of category."
        )
    elif fit.table.recipe.transitions == "full":
        yield "The first label's probabilities and each row of the transition matrix had uniform Dirichlet priors."
    elif fit.model.n_components > 1:
        persists = ", and ρ a uniform one" if fit.table.recipe.transitions == "persistent" else ""  # noqa: RUF001
        yield f"The weights had a {_dirichlet(fit.model.weight_concentration)} prior{persists}."
    family = fit.model.family
    if isinstance(family, Elliptical):
        yield from _elliptical_priors(family)
    if isinstance(family, StudentT) and family.nu is None:
        yield f"The prior on the degrees of freedom was {family.nu_prior!r}."
    if isinstance(family, AlphaFamily):
        yield from _alpha_priors(family)


def _elliptical_priors(family: Elliptical) -> Iterator[str]:
    centre = "its robust mean" if family.centre is None else _stated(family.centre)
    spread = "its robust standard deviation" if family.spread is None else family.spread
    means = f"{_T} priors with scale {MEAN_SD:g}"
    if family.mean_sd is not None:
        means = f"normal priors with standard deviation {_stated(family.mean_sd)}"
    sds = f"{_T} priors with scale {LOG_SD_SCALE:g}"
    if family.sd_log_sd is not None:
        sds = f"normal priors with standard deviation {family.sd_log_sd:g}"
    yield (
        f"With each coordinate centred at {centre} and in units of {spread}, the means had {means} about 0, and the "
        f"log standard deviations had {sds} about log 0.5."
    )
    structure = family.structure
    if structure.rank > 0:
        yield "The loadings had standard normal priors."
    if not isinstance(structure, Eigen):
        return
    volume, shape, orientation = structure.volume, structure.shape, structure.orientation
    if shape not in (volume, "I"):
        yield "That prior was on the log volume, and the log shape was normal with a sum of zero."
    if structure.turned:
        yield "The orientation had a uniform prior."
    elif orientation != "I":
        yield f"The correlations had an LKJ({family.lkj_eta:g}) prior (Lewandowski et al. 2009)."


def _alpha_priors(family: AlphaFamily) -> Iterator[str]:
    if family.mean_concentration is not None or not getattr(family, "shrinkage", False):
        yield f"Each component's mean shares had a {_dirichlet(family.mean_concentration or 1)} prior."
    median = (
        "three times the pooled precision"
        if family.precision_median is None
        else _stated(family.precision_median)
    )
    shape = _T if family.precision_median is None and family.precision_log_sd is None else "normal"
    scale = family.precision_log_sd or PRECISION_LOG_SD
    yield f"Each log precision had a {shape} prior about the log of {median}, with scale {_stated(scale)}."


def _sampler(fit: "PosteriorFit") -> Iterator[str]:
    sizes, checks = fit._chains["posterior"].sizes, fit.diagnostics
    if fit.approximate:
        yield "The posterior, with the labels summed out, was approximated at each mode by Laplace's method."
    else:
        yield (
            "The posterior, with the labels summed out, was sampled by the No-U-Turn sampler (Hoffman and Gelman "
            f"2014) as implemented in bayesmix, in {count(sizes['chain'], 'chain')} of {sizes['draw']:,} draws after "
            f"warm-up. R-hat was at most {checks.r_hat:.3f} and the effective sample size at least {checks.ess:,.0f} "
            f"(Vehtari et al. 2021), with {count(checks.divergences, 'divergence')}."
        )
    if fit.sampled is not None:
        yield "The posterior's modes were combined in proportion to their estimated masses."
    if fit.model.n_components > 1:
        yield "The draws were relabelled to undo label switching (Stephens 2000)."
    if not checks.ok:
        yield "The posterior did not pass its checks, and should not be relied on."
