"""The weights along a covariate."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..comparison.aligning import as_comparison
from ..comparison.result import Comparison
from ..data.new_rows import covariates_of
from ..data.tally import members, weighted_median
from ..errors import DataError, one_of
from ..results.base import Fit
from .style import caption, colour, legend, marker, panels, styled, text


@styled
def weights(result: Fit | Comparison, covariate: str | None = None) -> Figure:
    """Each cluster's weight along a covariate, with a posterior's interval as a band.

    Parameters
    ----------
    result : fit or Comparison
    covariate : str, optional
        By default each gets a panel. The others are held at their median, or their commonest category.
    """
    comparison = as_comparison(result)
    fit = comparison.fits[comparison.reference]
    given = {term.name: term for term in fit.table.recipe.covariates}
    rows = covariates_of(fit.table)
    if not given:
        raise DataError("This fit has no covariates. Give them in Observations(table, covariates=...).")
    if covariate is not None:
        one_of("covariate", covariate, given)
    counted = pd.Series(fit.table.counted, rows.index)
    usual = {
        name: counted.groupby(rows[name].to_numpy()).sum().idxmax()
        if term.categories
        else weighted_median(rows[name].to_numpy(float), fit.table.counted)
        for name, term in given.items()
    }
    shown, key = [covariate] if covariate else list(given)[:9], {}
    figure, all_axes = panels(len(shown), (4.2, 3.2) if len(shown) > 1 else (6, 3.6))
    for axes, name in zip(all_axes, shown):
        categories = given[name].categories
        values = list(categories) or np.linspace(rows[name].min(), rows[name].max(), 100)
        drawn = fit._weights_at(pd.DataFrame(usual | {name: values}))
        low, high = np.quantile(drawn, [(1 - comparison.ci_prob) / 2, (1 + comparison.ci_prob) / 2], axis=0)
        for k, mean in enumerate(drawn.mean(axis=0).T):
            if categories:
                x = np.arange(len(values)) + 0.5 * (k + 0.5) / len(fit.weights) - 0.25
                axes.vlines(x, low[:, k], high[:, k], color=colour(k))
                (key[text(comparison.names[k])],) = axes.plot(x, mean, marker(k), color=colour(k))
                axes.set_xticks(range(len(values)), [text(category, 12) for category in categories])
            else:
                axes.fill_between(values, low[:, k], high[:, k], color=colour(k), alpha=0.2, lw=0)
                (key[text(comparison.names[k])],) = axes.plot(values, mean, color=colour(k))
                ticks = rows[name][(fit.labels == k) & (members(fit.table) > 0)] if fit.all_rows else []
                axes.plot(ticks, np.full(len(ticks), -0.04 - 0.035 * k), "|", color=colour(k), ms=5)
        axes.set(xlabel=text(name), ylabel="weight", yticks=np.linspace(0, 1, 5))
    band = f" Bands and bars are {100 * comparison.ci_prob:g}% intervals." if comparison.posterior else ""
    caption(figure, f"The chance of each cluster, before a row's values are seen. Ticks are its rows.{band}")
    legend(figure, key)
    return figure
