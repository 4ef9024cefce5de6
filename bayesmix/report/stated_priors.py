"""A posterior's priors, in the words of a methods paragraph."""

from collections.abc import Iterator

from ..families.base import Family
from ..families.by_component import ByName
from ..families.dirichlet.family import PRECISION_LOG_SD, AlphaFamily
from ..families.discrete.categorical import Categorical
from ..families.discrete.events import Events, NegativeBinomial
from ..families.elliptical.family import Elliptical
from ..families.elliptical.options import MEAN_SD
from ..families.elliptical.structures import Eigen
from ..families.elliptical.student_t import StudentT
from ..families.priors import LOG_SD_SCALE, PRIOR_NU
from ..mixing.logit_kernels import EFFECT_SD
from ..results.base import Fit

_T = f"t ({PRIOR_NU} degrees of freedom)"


def _stated(option: float | tuple | ByName | None) -> str:
    """A prior's number, or its entries for the components in turn."""
    if isinstance(option, ByName):
        return f"({', '.join(f'{name} {_stated(entry)}' for name, entry in option.items())})"
    if isinstance(option, tuple):
        return f"({', '.join(map(_stated, option))})"
    return "the default" if option is None else f"{option:.4g}"


def _dirichlet(concentration: float | tuple | ByName) -> str:
    if isinstance(concentration, tuple | ByName):
        return f"Dirichlet{_stated(concentration)}"
    return f"symmetric Dirichlet({concentration:g})"


def priors(fit: Fit) -> Iterator[str]:
    """A sentence for each of the priors that `sample` used."""
    if fit.model.n_components > 1 and fit.table.recipe.covariates:
        yield (
            f"The covariates' effects had normal priors with standard deviation {EFFECT_SD:g} in log odds, for one "
            "standard deviation or one change of category."
        )
    elif fit.table.recipe.transitions == "full":
        yield "The first label's probabilities and each row of the transition matrix had uniform Dirichlet priors."
    elif fit.model.n_components > 1:
        yield f"The weights had a {_dirichlet(fit.model.weight_concentration)} prior."
    if (order := fit.table.recipe.order) and fit.table.recipe.transitions == "persistent":
        *others, last = [f"{scale:g}" for scale in order.time_scales]
        steps = (
            f"{', '.join(others)} or {last} median steps, each as likely," if others else "one median step"
        )
        yield f"The chance of keeping a label over {steps} had a uniform prior."
    for member in fit.model.family._members(fit.table.columns):
        yield from _family_priors(member.family)


def _family_priors(family: Family) -> Iterator[str]:
    if isinstance(family, Categorical):
        yield f"Each column's probabilities had a {_dirichlet(family.concentration)} prior in each component."
    if isinstance(family, Events):
        median = "its column's mean" if family.mean_median is None else f"{family.mean_median:g}"
        yield f"Each mean count was log-normal about {median}, with {family.mean_log_sd:g} as the sd of its log."
    if isinstance(family, NegativeBinomial):
        yield (
            f"Each dispersion was log-normal about {family.dispersion_median:g}, with {family.dispersion_log_sd:g} as "
            "the sd of its log."
        )
    if isinstance(family, Elliptical):
        yield from _elliptical_priors(family)
    if isinstance(family, StudentT) and family.nu is None:
        yield f"The prior on the degrees of freedom was {family.nu_prior!r}."
    if isinstance(family, AlphaFamily):
        yield from _alpha_priors(family)


def _elliptical_priors(family: Elliptical) -> Iterator[str]:
    centre = "its robust mean" if family.centre is None else _stated(family.centre)
    spread = "its robust standard deviation" if family.spread is None else _stated(family.spread)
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
    if family.typical:
        yield (
            f"The components' mean shares had Dirichlet priors about {_stated(family.typical)}, in which the largest "
            f"part's share had standard deviation {_stated(family.within)}. The default is uniform."
        )
    elif family.mean_concentration is not None or not getattr(family, "shrinkage", False):
        yield f"Each component's mean shares had a {_dirichlet(family.mean_concentration or 1)} prior."
    median = (
        "three times the pooled precision"
        if family.precision_median is None
        else _stated(family.precision_median)
    )
    shape = _T if family.precision_median is None and family.precision_log_sd is None else "normal"
    scale = family.precision_log_sd or PRECISION_LOG_SD
    yield f"Each log precision had a {shape} prior about the log of {median}, with scale {_stated(scale)}."
