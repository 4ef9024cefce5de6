"""Which family, and how many components."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Seed
from ..data.checks import KINDS, check_table, infer_kind
from ..data.observations import Observations, as_observations
from ..display import Printable, Section, count, progress
from ..errors import ConvergenceWarning, DataError, FitError, listing, one_of, settle_seed, warn, whole_number
from ..families.base import Family, names_for
from ..fitting import fit
from ..mixture import MAX_COMPONENTS, Mixture, as_family
from ..parallel import Pool

CRITERIA = ("bic", "aic", "icl", "loo")
_MEASURES = ("log_likelihood", "n_parameters", "aic", "bic", "icl", "hit_rate", "converged")


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Printable):
    """A grid of models, best first.

    Attributes
    ----------
    table : DataFrame
        A row for each family and number of components. ``hit_rate`` is the share of independent starts
        that found the best optimum, and ``problem`` says why a cell has no fit or cannot be trusted.
    fits : dict from (family, n_components) to fit
    criterion : str
    """

    table: pd.DataFrame
    fits: dict[tuple[str, int], Any]
    criterion: str

    @property
    def best(self) -> Any:
        """The fit in the first row of `table`."""
        return self.fits[self.table["family"].iloc[0], self.table["n_components"].iloc[0]]

    @property
    def verdict(self) -> str:
        """The winner and its lead, in plain words."""
        ranked = self.table.dropna(subset="elpd" if self.criterion == "loo" else self.criterion)
        first, name = ranked.iloc[0], self.criterion.upper()
        words = [f"By {name} the best model is {first.family} with {count(first.n_components, 'component')}."]
        if len(ranked) > 1:
            second = ranked.iloc[1]
            loo = self.criterion == "loo"
            lead = abs(second.elpd_diff if loo else second[self.criterion] - first[self.criterion])
            close = lead < (max(4, 2 * second.dse) if loo else 6)
            words.append(
                f"It leads {second.family} with {second.n_components} by {lead:,.1f}"
                + (", which is too little to decide between them." if close else ".")
            )
        tried = self.table["n_components"]
        if first.n_components == tried.max() > tried.min():
            words.append("That is the most components tried, so more may fit better.")
        if first.problem:
            words.append(first.problem)
        words += getattr(self.best, "remarks", ())
        unfitted = self.table.drop(ranked.index)
        larger = unfitted[unfitted["n_components"] > first.n_components]
        if len(larger):
            cell = larger.iloc[0]
            words.append(
                f"A larger model could not be ranked: {cell.family}, K = {cell.n_components}. {cell.problem}"
            )
        return " ".join(words)

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        table = self.table.set_index(["family", "n_components"]).rename_axis(["family", "K"])
        problems = [
            f"{family}, K = {k}: {why}" for (family, k), why in table["problem"].iloc[1:].items() if why
        ]
        if "high_pareto_k" in table:
            high = [(cell, rows) for cell, rows in table.pop("high_pareto_k").dropna().items() if rows]
            problems += [
                f"{f}, K = {k}: LOO is unreliable (high Pareto k) in rows {listing(r)}." for (f, k), r in high
            ]
        shown = table.drop(columns=["problem", "converged"], errors="ignore").dropna(how="all")
        return [" ".join([self.verdict, *self.best.table.notes]), shown, *problems]


def select(
    data: Any,
    families: Family | str | Iterable[Family | str] | None = None,
    n_components: int | Iterable[int] = range(1, 6),
    *,
    kind: str | None = None,
    criterion: str = "bic",
    n_init: int | None = None,
    workers: int | None = None,
    client: Any = None,
    random_seed: Seed = None,
) -> Selection:
    """Fit every family with every number of components, and rank them.

    Parameters
    ----------
    data : DataFrame or array of shape (n_rows, n_columns)
    families : Family, str or sequence of them, optional
        All for one kind of data. By default, every family of `kind`.
    n_components : int or sequence of int
        The numbers to try.
    kind : {"compositional", "continuous", "counts"}, optional
        Needed if `families` is not given, unless the rows have a near-constant sum.
    criterion : {"bic", "aic", "icl", "loo"}
        ``"loo"`` samples every model and ranks them with ``az.compare``; the others use EM.
    n_init, workers, client, random_seed
        As for `fit`. Workers and the client share out the cells.

    Returns
    -------
    Selection
    """
    one_of("criterion", criterion, CRITERIA)
    table, seed = as_observations(data), settle_seed(random_seed)
    chosen = _families(table, families, kind)
    given = n_components if isinstance(n_components, Iterable) else [n_components]
    sizes = sorted({whole_number("n_components", k, 1, MAX_COMPONENTS) for k in given})
    if not sizes:
        raise DataError("n_components is empty. Give the numbers of components to try.")
    if n_init is not None:
        whole_number("n_init", n_init)
    table = check_table(table, next(iter(chosen.values())).kind)
    cells = [(name, k) for k in sizes for name in chosen]
    # A posterior's chains already use the cores, and each new process would compile again.
    pool = Pool(workers, client, patient=criterion == "loo")
    with progress("Models", len(cells)) as bar:
        work = partial(_fit_cell, table, criterion, n_init, seed)
        found = dict(zip(cells, pool.map(work, [(chosen[name], k) for name, k in cells], bar)))
    fits = {cell: result for cell, result in found.items() if not isinstance(result, str)}
    if not fits:
        raise FitError(f"No model could be fitted. {found[cells[0]]}")
    rows = _by_loo(fits) if criterion == "loo" else {cell: _measures(result) for cell, result in fits.items()}
    grid = pd.DataFrame(
        {"family": name, "n_components": k} | rows.get((name, k), {"problem": found[name, k]})
        for name, k in cells
    )
    grid["problem"] = grid.pop("problem")
    key = -grid["elpd"] if criterion == "loo" else grid[criterion]
    result = Selection(grid.loc[key.sort_values(kind="stable").index].reset_index(drop=True), fits, criterion)
    if problem := result.table["problem"].iloc[0]:
        warn(f"The best model has a problem. {problem}", ConvergenceWarning)
    return result


def _families(table: Observations, families: Any, kind: str | None) -> dict[str, Family]:
    if kind is not None:
        one_of("kind", kind, KINDS)
    if families is None:
        kind = kind or infer_kind(table)
        families = names_for(kind)
    given = [as_family(f) for f in ([families] if isinstance(families, str | Family) else families)]
    if not given:
        raise DataError("families is empty. Name at least one.")
    if len(kinds := {family.kind for family in given} | ({kind} if kind else set())) > 1:
        raise DataError(
            f"Families for {' and '.join(sorted(kinds))} data cannot be ranked together: their densities are "
            "on different scales. Decide what kind of data this is, and give families of that kind."
        )
    return {family.label: family for family in given}


def _fit_cell(
    table: Observations, criterion: str, n_init: int | None, seed: int, cell: tuple[Family, int]
) -> Any:
    """The cell's fit, or why it has none."""
    try:
        with warnings.catch_warnings(
            action="ignore", category=ConvergenceWarning
        ):  # the table says so instead
            if criterion != "loo":
                return fit(Mixture(*cell), table, n_init=n_init, random_seed=seed)
            from ..bayes.sampling import sample

            return sample(Mixture(*cell), table, random_seed=seed)
    except (DataError, FitError) as error:
        return str(error)


def _measures(result: Any) -> dict[str, Any]:
    problem = "" if result.converged else "EM stopped short of the optimum."
    return {name: getattr(result, name) for name in _MEASURES} | {"problem": problem}


def _by_loo(fits: dict[tuple[str, int], Any]) -> dict[tuple[str, int], dict[str, Any]]:
    import arviz as az

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the rows are named instead
        scores = {str(cell): posterior.loo() for cell, posterior in fits.items()}
        ranking = az.compare(scores, round_to="none")
    return {
        cell: ranking.loc[str(cell), ["elpd", "se", "elpd_diff", "dse", "p", "weight"]]
        .astype(float)
        .to_dict()
        | {
            "high_pareto_k": list(
                posterior.table.index[posterior._left_out()][
                    np.ravel(scores[str(cell)].pareto_k > scores[str(cell)].good_k)
                ].unique()
            ),
            "problem": " ".join(posterior.diagnostics.problems),
        }
        for cell, posterior in fits.items()
    }
