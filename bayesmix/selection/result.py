"""The result of `select`: the ranked models, and what they say of the number of clusters."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ..data.tally import assigned_weights
from ..display import Printable, Section
from ..em.optima import SAME_OBJECTIVE
from ..results.base import Fit
from . import words as say
from .merging import relative_entropy
from .ranking import SAMPLED, ModelName
from .size_probabilities import resampled_probabilities, supported
from .standings import CLOSE

_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Printable):
    """A grid of models, best first.

    Attributes
    ----------
    table : DataFrame
        A row for each family and number of components. ``search`` says whether a model had the ``"full"`` search,
        was finished from a few ``"cheap"`` starts, or was only ``"screened"``, so that its fit would score at least as
        well. The best model of each size is never that. ``hit_rate`` is the share of a full search's independent starts
        that found the best optimum, and ``problem`` says why a model has no fit or cannot be trusted. For ordered rows
        there is a row for each kind of ``transitions`` too.
    fits : mapping from (family, n_components) to fit
        A model that was only screened gets the full search when it is first asked for. For ordered rows each is the
        best of its transitions, and (family, n_components, transitions) gives the others.
    criterion : str
    notes : tuple of str
        What else the criterion has to say.
    """

    table: pd.DataFrame
    fits: Mapping[ModelName, Fit]
    criterion: str
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> Any:
        """The fit in the first row of `table`."""
        return self.fits[self.table["family"].iloc[0], self.table["n_components"].iloc[0]]

    @property
    def measure(self) -> str:
        """The column of `table` by which the models are ranked."""
        return SAMPLED.get(self.criterion, self.criterion)

    @property
    def _leaders(self) -> pd.DataFrame:
        """The rows of `table` with the best model of each K, best first, and the `log_odds` against each."""
        leaders = self.table.dropna(subset=self.measure).drop_duplicates("n_components")
        behind = (leaders[self.measure] - leaders[self.measure].iloc[0]).abs()
        log_odds = behind if self.criterion in SAMPLED else behind / 2
        return leaders.assign(log_odds=log_odds).set_index("n_components").rename_axis("K")

    @property
    def _is_screened(self) -> pd.Series:
        return self.table.get("search", pd.Series("", self.table.index)) == "screened"

    @cached_property
    def _screened(self) -> set[tuple]:
        """The whole names of the models that were only screened, whose fits would take a search."""
        names = self.table.filter(["family", "n_components", "transitions"])
        return set(names[self._is_screened].itertuples(index=False, name=None))

    @cached_property
    def by_size(self) -> pd.DataFrame:
        """The best model for each number of components that could be ranked, indexed by K.

        It has the ``family``, the `measure`, its ``probability`` among these models, and the relative ``entropy`` of
        the memberships, which is 1 if every label is certain and NaN for one component. The probability is averaged
        over resamplings of the rows, so that it allows for a family that is only roughly right. By the evidence, it is
        the exact one.
        """
        leaders = self._leaders.sort_index()
        fits, log_odds = (
            [self.fits[family, k] for k, family in leaders["family"].items()],
            -leaders["log_odds"],
        )
        exact = self.criterion == "evidence"
        return leaders.filter(["family", "transitions", self.measure]).assign(
            probability=softmax(log_odds) if exact else resampled_probabilities(fits, log_odds.to_numpy()),
            entropy=[relative_entropy(fitted.memberships, assigned_weights(fitted.table)) for fitted in fits],
        )

    def _on_sizes(self) -> list[str]:
        """Sentences on the number of clusters, and the others that the rows support."""
        k, probabilities, others = (
            self.best.model.n_components,
            self.by_size["probability"],
            self._leaders.iloc[1:],
        )
        possible = pd.Series(others.index.isin(supported(probabilities)), others.index)
        tied = probabilities[others.index] * say.NEAR_TIE > probabilities[k]
        if self.criterion == "loo":  # ArviZ's table gives these errors, and the words should agree with it
            possible |= others["log_odds"] < 2 * others["dse"]
            tied |= others["log_odds"] < others["dse"]
        rivals = [self.fits[family, size] for size, family in others["family"][possible | tied].items()]
        words = say.on_sizes(self.best, rivals, list(others.index[tied]))
        if self.criterion not in SAMPLED:
            words.append(say.on_probabilities(probabilities, [k, *others.index[possible | tied]]))
        tried = self.table["n_components"]
        if tried.max() > tried.min():
            words.append(say.on_the_largest(k, [rival.model.n_components for rival in rivals], tried.max()))
        return words

    @property
    def leads(self) -> list[str]:
        """Sentences on how far the winner leads the runner-up, and the best with another number of components."""
        ranked, words = self.table[~self._is_screened].dropna(subset=self.measure), []
        first = ranked.iloc[0]
        other_k = ranked["n_components"] != first.n_components
        # Structures can be one model under two names, as "tied" and "full" are with one component.
        rivals = ranked[other_k | ((ranked[self.measure] - first[self.measure]).abs() > SAME_OBJECTIVE)]
        for _, second in ranked.loc[rivals.index[:1].union(ranked.index[other_k][:1])].iterrows():
            lead, enough = abs(second[self.measure] - first[self.measure]), CLOSE
            if self.criterion == "loo":
                enough = max(4, 2 * second["dse"])
            elif self.criterion == "evidence":
                enough = np.log(say.NEAR_TIE)  # a probability follows, so only a near tie is called one
            words.append(say.on_a_lead(first, second, lead, decisive=lead >= enough))
        return words

    @cached_property
    def verdict(self) -> str:
        """How many clusters there are, what else is possible, and the winning model, in plain words."""
        ranked = self.table.dropna(subset=self.measure)
        first = ranked.iloc[0]
        words = [*self._on_sizes(), say.on_dips(self.best), say.on_the_winner(first, self.criterion)]
        words += [*self.leads, say.on_structure(self.best.model.family)]
        words += [
            first.problem,
            *self.best.model.family.remarks(self.best.params),
            *self.best.model.family.notes(self.best.table.columns),
            *getattr(self.best, "remarks", ()),
        ]
        unfitted = self.table.drop(ranked.index)
        larger = unfitted[
            (unfitted["n_components"] > first.n_components) & (unfitted["family"] == first.family)
        ]
        words += [say.on_an_unranked(row) for _, row in larger.head(1).iterrows()]
        return " ".join(filter(None, [*words, *self.notes]))

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        table, more = self.table, []
        if len(table) > 3 * _SHOWN:
            leading = (table.index < _SHOWN) | ~table["n_components"].duplicated()
            more = [say.on_the_shown(_SHOWN, len(table))]
            table = table[leading]
        table = table.assign(family=table["family"].map(say.short_label))
        table = table.set_index(["family", "n_components"]).rename_axis(["family", "K"])
        shown = table.drop(columns=["problem", "converged", "high_pareto_k"], errors="ignore").dropna(
            how="all"
        )
        by_size = self.by_size.assign(family=self.by_size["family"].map(say.short_label))
        by_size = by_size.round({"probability": 3, "entropy": 3})
        return [
            " ".join([self.verdict, *self.best.table.notes]),
            by_size,
            shown,
            *more,
            *say.footnotes(table),
        ]
