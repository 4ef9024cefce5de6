"""Several fits of the same rows, side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, Params, spread_evenly
from ..data.known import as_words
from ..data.observations import Observations
from ..display import Printable, Section, count
from ..errors import DataError
from ..fits.base import Fit, require_all_rows, scalars
from ..fits.point import PointFit
from ..partitions.agreement import adjusted_rand, class_rates, confusion_matrix
from ..partitions.losses import LOSSES, expected_loss
from ..partitions.relabelling import match_components

_ARI_DRAWS = 400


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Printable):
    """Fits of the same rows, with their components numbered alike.

    Attributes
    ----------
    fits : dict from name to fit
        As they were given.
    reference : str
        The fit whose numbering is used: the first posterior, or else the first fit.
    alignment : dict from name to array of shape (n_components,)
        The common number of each of that fit's components.
    truth : Series of shape (n_rows,) or None
    ci_prob : float
    """

    fits: dict[str, Fit]
    reference: str
    alignment: dict[str, Array]
    truth: pd.Series | None
    ci_prob: float

    @property
    def posterior(self) -> Any:
        """The reference fit if it is a posterior, or else None."""
        return None if isinstance(fit := self.fits[self.reference], PointFit) else fit

    @property
    def names(self) -> list[str]:
        """What each cluster is called in tables and figures."""
        fit, n_clusters = (
            self.fits[self.reference],
            max(int(own.max()) for own in self.alignment.values()) + 1,
        )
        named = fit.component_names if fit.table.recipe.classes else []
        return [*named, *(f"cluster {k}" for k in range(len(named), n_clusters))]

    @cached_property
    def labels(self) -> pd.DataFrame:
        """Each row's cluster under each fit, of shape (n_rows, n_fits)."""
        aligned = {name: self.alignment[name][fit.labels] for name, fit in self.fits.items()}
        return pd.DataFrame(aligned, self.fits[self.reference].table.index)

    @property
    def named_labels(self) -> pd.DataFrame:
        """`labels`, with the classes' names in place of their numbers if any are known."""
        return self.labels.map(self._short_name)

    @property
    def probabilities(self) -> pd.DataFrame:
        """The reference fit's memberships, of shape (n_rows, n_components)."""
        fit = self.fits[self.reference]
        return pd.DataFrame(fit.memberships, self.labels.index, fit.component_names).add_prefix(
            "probability_"
        )

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """The adjusted Rand index of each pair of fits, of shape (n_fits, n_fits)."""
        labels = self.labels
        return pd.DataFrame({a: {b: adjusted_rand(labels[a], labels[b]) for b in labels} for a in labels})

    @property
    def disagreements(self) -> pd.DataFrame:
        """The rows on which the fits differ: each fit's label, and the reference's probability of each."""
        labels = self.labels.to_numpy()
        return pd.concat([self.labels, self.probabilities], axis=1)[labels.min(axis=1) < labels.max(axis=1)]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each fit: its model, its cluster sizes, and how well it fits and agrees."""
        rows, n_clusters = {}, max(fit.model.n_components for fit in self.fits.values())
        for name, fit in self.fits.items():
            rows[name] = {
                "family": fit.model.family.name,
                "sizes": " / ".join(map(str, np.bincount(self.labels[name], minlength=n_clusters))),
                "log_likelihood": getattr(fit, "log_likelihood", np.nan),
                "ari": self.agreement.loc[name, self.reference],
            }
        table = pd.DataFrame.from_dict(rows, orient="index")
        return table if self.truth is None else table.join(self.accuracy)

    @property
    def comparable(self) -> list[str]:
        """The fits, other than the posterior, whose parameters mean what the reference's do."""

        def form(fit: Fit) -> tuple[Any, ...]:
            return (
                fit.model.family.name,
                fit.model.family.dims,
                fit.model.n_components,
                fit.table.columns,
                fit.table.recipe.covariates,
            )

        like = form(self.fits[self.reference])
        return [name for name, fit in self.fits.items() if fit is not self.posterior and form(fit) == like]

    @cached_property
    def _scalars(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        fit = self.fits[self.reference]
        return {
            f"{name}[{', '.join([fit.component_names[k], *where])}]": (name, (k, *at))
            for wanted in ("weights", *fit.params)
            for k in range(fit.model.n_components)
            for name, where, at in scalars(fit)
            if name == wanted
        }

    def aligned(self, name: str) -> Params:
        """One fit's weights and parameters, with its components in the common order."""
        fit, order = self.fits[name], np.argsort(self.alignment[name])
        return {key: value[order] for key, value in ({"weights": fit.weights} | fit.params).items()}

    def _draws(self, parameter: str) -> Array:
        name, at = self._scalars[parameter]
        return self.posterior.idata["posterior"][name].values[:, :, *at]

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """A row for each scalar: ArviZ's equal-tailed interval, each estimate, and whether it is inside."""
        table = pd.DataFrame(index=pd.Index(self._scalars, name="parameter"))
        if self.posterior:
            from arviz_stats.base import array_stats

            # An infinite nu is held at a finite value, between which quantiles can be interpolated.
            held = (np.minimum(self._draws(label).ravel(), 1e300) for label in table.index)
            ends = np.array([[np.median(x), *array_stats.eti(x, self.ci_prob)] for x in held])
            table[["median", "lower", "upper"]] = np.where(ends > 1e290, np.inf, ends)
        for name in self.comparable:
            values = self.aligned(name)
            estimate = np.array([values[key][at] for key, at in self._scalars.values()])
            table.insert(table.shape[1], name, estimate, allow_duplicates=True)
            if self.posterior:
                close = np.isclose(estimate, ends[:, 0], rtol=1e-9, atol=0)  # fixed values, after rounding
                table[f"{name} inside"] = close | (ends[:, 1] <= estimate) & (
                    np.minimum(estimate, 1e300) <= ends[:, 2]
                )
        return table

    @cached_property
    def sampled_ari(self) -> pd.DataFrame:
        """Each fit's ARI with up to 400 partitions drawn from the posterior, of shape (n_draws, n_fits)."""
        drawn = self._need(self.posterior, "a posterior among the fits").sampled_labels
        drawn = drawn[spread_evenly(len(drawn), _ARI_DRAWS)]
        return pd.DataFrame(
            {name: [adjusted_rand(own, x) for x in drawn] for name, own in self.labels.items()}
        )

    @cached_property
    def against_posterior(self) -> pd.DataFrame:
        """A row for each fit: the median and interval of `sampled_ari`, and its expected losses."""
        table = self.sampled_ari.quantile([0.5, (1 - self.ci_prob) / 2, (1 + self.ci_prob) / 2]).T
        table = table.set_axis(["ari_median", "ari_lower", "ari_upper"], axis=1)
        for loss in LOSSES:
            drawn = self.posterior.sampled_labels
            table[f"expected_{loss}"] = [
                expected_loss(own.to_numpy(), drawn, loss) for _, own in self.labels.items()
            ]
        return table

    @cached_property
    def confusion(self) -> dict[str, pd.DataFrame]:
        """For each fit, true classes (rows) against clusters, with each class's match on the diagonal."""
        classes, names = pd.factorize(self._need(self.truth, "truth"), sort=True)
        known, result = classes >= 0, {}
        for name, labels in self.labels.items():
            n_clusters = int(self.alignment[name].max()) + 1
            counts, order = confusion_matrix(classes[known], labels.to_numpy()[known], len(names), n_clusters)
            if set(as_words(pd.Series(names))) <= set(
                self.names[: len(self.fits[name].table.recipe.classes)]
            ):
                # A named class is scored against the component of its own name, not against its best match.
                own = [self.names.index(word) for word in as_words(pd.Series(names))]
                wanted = np.concatenate([own, np.setdiff1d(order, own)]).astype(int)
                counts, order = counts[:, np.argsort(order)[wanted]], wanted
            clusters = pd.Index(
                [self._short_name(k) if k < n_clusters else "none" for k in order.tolist()], name="cluster"
            )
            result[name] = pd.DataFrame(counts, pd.Index(names, name="class"), clusters)
        return result

    @property
    def accuracy(self) -> pd.Series:
        """Each fit's share of the rows of known class that lie in their class's cluster."""
        shares = {name: class_rates(counts.to_numpy())[0] for name, counts in self.confusion.items()}
        return pd.Series(shares, name="accuracy")

    @property
    def rates(self) -> pd.DataFrame:
        """True and false positive rates, with a row for each fit and class."""
        tables = {name: class_rates(c.to_numpy())[1].set_axis(c.index) for name, c in self.confusion.items()}
        return pd.concat(tables, names=["fit"])

    def _short_name(self, k: int) -> int | str:
        return self.names[k] if self.fits[self.reference].table.recipe.classes else k

    @staticmethod
    def _need(value: Any, what: str) -> Any:
        if value is None:
            raise DataError(f"This part of a comparison needs {what}.")
        return value

    @property
    def verdict(self) -> str:
        """Whether the fits agree, in plain words."""
        n_rows, differing = len(self.labels), len(self.disagreements)
        if not differing:
            return f"Every fit gives the same clusters for all {n_rows:,} rows."
        pairs = self.agreement.stack()
        first, second = pairs.idxmin()
        return (
            f"The fits agree on {n_rows - differing:,} of {n_rows:,} rows and differ on {differing:,}. "
            f"The furthest apart are {first} and {second}, with an adjusted Rand index "
            f"(ARI) of {pairs.min():.2f}, "
            "where 1 is the same clustering and 0 is chance."
        )

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        parts: list[Section] = [f"{self.verdict} Below, ari is against {self.reference}.", self.table]
        if len(self.disagreements):
            parts += ["Agreement (ARI):", self.agreement, "Rows on which the fits differ:"]
            parts.append(self.disagreements.head(10))
        estimates = self.estimates
        if self.posterior:
            parts += [self.posterior.diagnostics.verdict, "Against partitions drawn from the posterior:"]
            parts.append(self.against_posterior)
            parts.append(
                f"Estimates beside the posterior's {self.ci_prob:.1%} intervals:".replace(".0%", "%")
            )
        parts.append(estimates)
        if self.truth is not None:
            unknown = int(self.truth.isna().sum())
            left_out = f", without the {count(unknown, 'row')} whose class is unknown or was given" * bool(
                unknown
            )
            parts += [f"Against the true classes{left_out}:", self.rates]
            for name, counts in self.confusion.items():
                parts += [f"Confusion matrix of {name}:", counts]
        return parts


def compare(
    fits: Mapping[str, Fit] | Sequence[Fit], truth: Any = None, *, ci_prob: float = 0.89
) -> Comparison:
    """Align the components of several fits of the same rows, and compare them.

    Parameters
    ----------
    fits : mapping from name to fit, or sequence of fits
        Point fits and posteriors, of any families and numbers of components.
    truth : array or Series of shape (n_rows,), optional
        Known classes. A Series with the rows' names is matched by name. Missing classes are left out.
    ci_prob : float
        The probability inside each posterior interval.

    Returns
    -------
    Comparison
    """
    named = _named(fits)
    if not (isinstance(ci_prob, Real) and 0 < ci_prob < 1):
        raise DataError(f"ci_prob must be between 0 and 1, not {ci_prob!r}.")
    reference = next(
        (name for name, fit in named.items() if not isinstance(fit, PointFit)), next(iter(named))
    )
    base = named[reference]
    for name, fit in named.items():
        require_all_rows(fit)
        if not _same_rows(fit.table, base.table):
            raise DataError(f"{name!r} and {reference!r} were not fitted to the same rows in the same order.")
    alignment = {name: match_components(fit.memberships, base.memberships) for name, fit in named.items()}
    alignment[reference] = np.arange(base.model.n_components)
    classes = None if truth is None else classes_of(truth, base.table)
    for fit in named.values():  # a label that was given is no test of a fit
        if classes is not None and fit.table.labels is not None:
            classes = classes.mask(fit.table.labels >= 0)
    if classes is not None and classes.isna().all():
        raise DataError(
            "Every row of truth was given as a known label, so none is left to score. Leave truth out."
        )
    return Comparison(named, reference, alignment, classes, ci_prob)


def as_comparison(result: Any) -> Comparison:
    """A comparison, from itself, from one fit or from several."""
    if isinstance(result, Comparison):
        return result
    return compare([result] if isinstance(result, Fit) else result)


def _named(fits: Any) -> dict[str, Fit]:
    given = list(fits.values() if isinstance(fits, Mapping) else fits if isinstance(fits, Sequence) else ())
    if not given or not all(isinstance(fit, Fit) for fit in given):
        raise DataError("Give the results of fit or sample, as a dict from name to fit or as a list.")
    names = (
        list(map(str, fits))
        if isinstance(fits, Mapping)
        else [getattr(f, "method", "posterior") for f in given]
    )
    return {
        name if names.count(name) == 1 else f"{name} {i}": fit
        for i, (name, fit) in enumerate(zip(names, given))
    }


def _same_rows(first: Observations, second: Observations) -> bool:
    """Names must agree where both have them. Values may have been rescaled, closed or had zeros replaced."""
    numbered = [table.index.equals(pd.RangeIndex(len(table))) for table in (first, second)]
    if len(first) != len(second) or not (any(numbered) or first.index.equals(second.index)):
        return False
    if first.columns != second.columns or np.array_equal(first.values, second.values, equal_nan=True):
        return True
    a, b = (table.frame().reset_index(drop=True) for table in (first, second))
    pairs = (a, b), (a.div(a.sum(axis=1), axis=0), b.div(b.sum(axis=1), axis=0))
    with np.errstate(all="ignore"):
        return any(x.rank().corrwith(y.rank()).max() > 0.99 for x, y in pairs)


def classes_of(truth: Any, table: Observations) -> pd.Series:
    """Known classes in the order of the table's rows."""
    by_name = isinstance(truth, pd.Series) and truth.index.is_unique and table.index.isin(truth.index).all()
    if by_name and (
        len(truth) != len(table) or not table.index.equals(pd.RangeIndex(len(table))) or table.named
    ):
        truth = truth.loc[table.index]
    if np.shape(truth) != (len(table),):
        raise DataError(
            f"truth must give one class for each of the {len(table)} rows, not shape {np.shape(truth)}."
        )
    classes = pd.Series(np.asarray(truth, dtype=object), table.index).infer_objects()
    if not 0 < classes.nunique() <= 200:
        raise DataError(
            f"truth has {classes.nunique():,} different values. It must name from 1 to 200 classes."
        )
    return classes
