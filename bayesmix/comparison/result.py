"""The result of `compare`: how far several fits agree with each other, a posterior and any true classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from ..arrays import Array, Params, spread_evenly
from ..checks.bootstrap import Bootstrap
from ..data.compositions import closed
from ..data.tally import UNASSIGNED, copies, members, unassigned
from ..display import Printable, Section
from ..effort import ARI_DRAWS
from ..errors import DataError
from ..parameters import renumbered
from ..partitions.agreement import adjusted_rand, adjusted_rand_of, class_rates, cross_table
from ..partitions.losses import LOSSES, mean_loss
from ..results.base import Fit
from ..results.point import PointFit
from ..results.printing import closing_remarks
from ..results.profiles import Profiles
from . import words as say
from .estimates import estimates_table
from .matching import against_classes

if TYPE_CHECKING:
    from ..results.posterior import PosteriorFit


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
    bootstrap : Bootstrap or None
    """

    fits: dict[str, Fit]
    reference: str
    alignment: dict[str, Array]
    truth: pd.Series | None
    ci_prob: float
    bootstrap: Bootstrap | None = None

    @property
    def posterior(self) -> "PosteriorFit | None":
        """The reference fit if it is a posterior, or else None."""
        fit = self.fits[self.reference]
        return None if isinstance(fit, PointFit) else cast("PosteriorFit", fit)

    @property
    def names(self) -> list[str]:
        """What each cluster is called in tables and figures."""
        fit = self.fits[self.reference]
        n_clusters = max(int(numbering.max()) for numbering in self.alignment.values()) + 1
        named = fit.component_names if fit._named else []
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
    def _frequencies(self) -> Array:
        """What each row counts for (n_rows,) where fits are compared: nothing, if one leaves it unassigned."""
        left = np.any([unassigned(fit.table) for fit in self.fits.values()], axis=0)
        return copies(self.fits[self.reference].table) * ~left

    @property
    def _differing(self) -> Array:
        """How many copies of each row the fits differ on, (n_rows,)."""
        return self._frequencies * (np.ptp(self.labels.to_numpy(), axis=1) > 0)

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """The adjusted Rand index of each pair of fits, of shape (n_fits, n_fits)."""
        labels, frequencies = self.labels, self._frequencies
        return pd.DataFrame(
            {a: {b: adjusted_rand(labels[a], labels[b], frequencies) for b in labels} for a in labels}
        )

    @property
    def disagreements(self) -> pd.DataFrame:
        """The rows on which the fits differ: each fit's label, and the reference's probability of each."""
        return pd.concat([self.named_labels, self.probabilities], axis=1)[self._differing > 0]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each fit: its model, its cluster sizes, and how well it fits and agrees."""
        rows, n_clusters = {}, max(fit.model.n_components for fit in self.fits.values())
        for name, fit in self.fits.items():
            sizes = np.bincount(self.labels[name], members(fit.table), n_clusters)
            rows[name] = {
                "family": fit.model.family.name,
                "sizes": " / ".join(f"{size:.0f}" for size in sizes),
                UNASSIGNED: int(copies(fit.table) @ unassigned(fit.table)),
                "log_likelihood": getattr(fit, "log_likelihood", np.nan),
                "ari": self.agreement.loc[name, self.reference],
            }
        table = pd.DataFrame.from_dict(rows, orient="index")
        if not table[UNASSIGNED].any():
            del table[UNASSIGNED]
        return table if self.truth is None else table.join([self.truth_ari, self.accuracy])

    @property
    def comparable(self) -> list[str]:
        """The fits, other than the posterior, whose parameters mean what the reference's do."""

        def form(fit: Fit) -> tuple[object, ...]:
            return (
                fit.model.family.name,
                fit.model.family.dims,
                fit.model.n_components,
                fit.table.columns,
                fit.table.recipe.covariates,
                fit.table.recipe.transitions,
            )

        like = form(self.fits[self.reference])
        return [name for name, fit in self.fits.items() if fit is not self.posterior and form(fit) == like]

    @property
    def point_fits(self) -> dict[str, PointFit]:
        """The fits that are no posteriors."""
        return {name: fit for name, fit in self.fits.items() if isinstance(fit, PointFit)}

    @property
    def leading_point_fit(self) -> str | None:
        """The name of the first point fit that is `comparable`, if there is one."""
        return next((name for name in self.comparable if name in self.point_fits), None)

    def _renumbered(self, name: str) -> PointFit:
        """A point fit, with its components in the common order."""
        return self.point_fits[name]._renumbered(np.argsort(self.alignment[name]))

    @cached_property
    def profiles(self) -> Profiles:
        """What sets each of the reference fit's clusters apart."""
        return self.fits[self.reference].profiles(ci_prob=self.ci_prob)

    @property
    def remarks(self) -> list[str]:
        """The point fits' remarks, each after the names of the fits that make it."""
        makers: dict[str, list[str]] = {}
        for name, fit in self.point_fits.items():
            clusters = [self._short_name(k) for k in self.alignment[name].tolist()]
            for remark in fit.remark_records:
                makers.setdefault(remark.words(clusters), []).append(name)
        return [f"{', '.join(names)}: {remark}" for remark, names in makers.items()]

    @property
    def _aligned_bootstrap(self) -> Bootstrap | None:
        if self.bootstrap is None:
            return None
        name = next(name for name, fit in self.fits.items() if fit is self.bootstrap.fit)
        return self.bootstrap._renumbered(np.argsort(self.alignment[name]))

    def aligned(self, name: str) -> Params:
        """One fit's weights and parameters, with its components in the common order."""
        fit, order = self.fits[name], np.argsort(self.alignment[name])
        return renumbered(fit.estimate, order)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """A row for each scalar: the equal-tailed intervals, each estimate, and whether the posterior's holds it."""
        refits = self._aligned_bootstrap
        points = {name: self.aligned(name) for name in self.comparable}
        ends = refits.intervals(self.ci_prob) if refits else None
        return estimates_table(self.fits[self.reference], self.posterior, points, ends, self.ci_prob)

    @cached_property
    def _against_draws(self) -> dict[str, Array]:
        """For each fit, the posterior's partitions against its clusters, (n_draws, n_components, n_clusters)."""
        posterior = self._need(self.posterior, "a posterior among the fits")
        n_components, n_clusters = posterior.model.n_components, len(self.names)
        labels = {name: column.to_numpy() for name, column in self.labels.items()}
        if posterior.table.recipe.weighting == "frequencies":  # each copy of a row draws its own cluster
            rng, trials = posterior._rng(), self._frequencies.astype(int)
            memberships = (draw.T for block in posterior._summary_blocks() for draw in block)
            drawn = (rng.multinomial(trials, closed(chances)).T for chances in memberships)
            cells = {name: np.eye(n_clusters)[column] for name, column in labels.items()}
            tables = [[counts @ cells[name] for name in labels] for counts in drawn]
        else:
            shape = (n_components, n_clusters)
            tables = [
                [cross_table(draw, labels[name], shape, self._frequencies) for name in labels]
                for draw in posterior.sampled_labels
            ]
        return dict(zip(labels, np.swapaxes(tables, 0, 1)))

    @cached_property
    def sampled_ari(self) -> pd.DataFrame:
        """Each fit's ARI with up to 400 partitions drawn from the posterior, of shape (n_draws, n_fits)."""
        return pd.DataFrame(
            {
                name: [adjusted_rand_of(counts) for counts in tables[spread_evenly(len(tables), ARI_DRAWS)]]
                for name, tables in self._against_draws.items()
            }
        )

    @cached_property
    def against_posterior(self) -> pd.DataFrame:
        """A row for each fit: the median and interval of `sampled_ari`, and its expected losses."""
        table = self.sampled_ari.quantile([0.5, (1 - self.ci_prob) / 2, (1 + self.ci_prob) / 2]).T
        table = table.set_axis(["ari_median", "ari_lower", "ari_upper"], axis=1)
        for loss in LOSSES:
            table[f"expected_{loss}"] = [mean_loss(tables, loss) for tables in self._against_draws.values()]
        return table

    @cached_property
    def confusion(self) -> dict[str, pd.DataFrame]:
        """For each fit, true classes (rows) against clusters, with each class's match on the diagonal."""
        truth, result = self._need(self.truth, "truth"), {}
        for name, labels in self.labels.items():
            n_clusters = int(self.alignment[name].max()) + 1
            table, clusters = self.fits[name].table, [self._short_name(k) for k in range(n_clusters)]
            named = self.names[: len(table.recipe.classes)]
            assigned = np.where(unassigned(table), -1, labels)
            result[name] = against_classes(truth, assigned, copies(table), clusters, named)
        return result

    @property
    def accuracy(self) -> pd.Series:
        """Each fit's share of the rows of known class that lie in their class's cluster."""
        shares = {name: class_rates(counts.to_numpy())[0] for name, counts in self.confusion.items()}
        return pd.Series(shares, name="accuracy")

    @property
    def truth_ari(self) -> pd.Series:
        """Each fit's ARI with the known classes. Unlike `accuracy`, it suits any number of clusters."""
        classes = pd.factorize(self._need(self.truth, "truth"))[0]
        known = self._frequencies * (classes >= 0)
        indices = {name: adjusted_rand(classes, labels, known) for name, labels in self.labels.items()}
        return pd.Series(indices, name="truth_ari")

    @property
    def rates(self) -> pd.DataFrame:
        """True and false positive rates, with a row for each fit and class."""
        tables = {name: class_rates(c.to_numpy())[1].set_axis(c.index) for name, c in self.confusion.items()}
        return pd.concat(tables, names=["fit"])

    def _short_name(self, k: int) -> int | str:
        return self.names[k] if self.fits[self.reference]._named else k

    @staticmethod
    def _need[T](value: T | None, what: str) -> T:
        if value is None:
            raise DataError(f"This part of a comparison needs {what}.")
        return value

    @property
    def verdict(self) -> str:
        """Whether the fits agree, in plain words."""
        return say.on_agreement(self.agreement, int(self._frequencies.sum()), int(self._differing.sum()))

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        parts: list[Section] = [f"{self.verdict} Below, ari is against {self.reference}.", self.table]
        if len(self.disagreements):
            parts += ["Agreement (ARI):", self.agreement, "Rows on which the fits differ:"]
            parts.append(self.disagreements.head(10).round(3))
        parts += [*self.remarks, *closing_remarks(self.fits[self.reference])]
        refits = self._aligned_bootstrap
        if self.posterior:
            parts += [self.posterior.diagnostics.verdict, "Against partitions drawn from the posterior:"]
            parts.append(self.against_posterior)
        if refits:
            parts.append(refits.verdict)
        parts += say.on_intervals(self.ci_prob, self.posterior is not None, refits is not None)
        parts += say.on_estimates(self.estimates)
        if self.truth is not None:
            n_unknown = int(copies(self.fits[self.reference].table)[self.truth.isna()].sum())
            some_given = any(fit.table.labels is not None for fit in self.fits.values())
            parts += [say.on_the_classes(n_unknown, some_given), self.rates]
            for name, counts in self.confusion.items():
                parts += [f"Confusion matrix of {name}:", counts]
        return parts
