"""The questions that an analysis answers, in the order in which they are read."""

from ..comparison.background import Background
from ..comparison.result import Comparison
from . import checks, choice, findings, order, reading
from .findings import Finding


def all_findings(comparison: Comparison, context: Background) -> list[Finding]:
    """Each question that applies, with its answer."""
    # The checks are short and bear on everything else, so no long list of clusters may push them off the screen.
    answers = [
        choice.how_many(comparison, context),
        checks.convergence(comparison),
        checks.model_fit(comparison, context),
        reading.clusters(comparison),
        reading.sureness(comparison),
        reading.oddities(comparison),
    ]
    if (fit := comparison.fits[comparison.reference]).table.recipe.order:
        answers.insert(4, order.order(fit, context.transitions))
    rivals = choice.rivals(comparison, context)
    # A better model puts these clusters in doubt, so it comes before them.
    answers.insert(3 if rivals.caution else len(answers), rivals)
    if context.covariates is not None:
        answers.append(reading.covariates(context.covariates))
    return [
        *answers,
        *reading.cautions(comparison),
        findings.agreement(comparison),
        findings.start(comparison, context.starts),
    ]
