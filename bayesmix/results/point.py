"""The result of a point method."""

from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arrays import Array, Params
from ..data.differences import first_difference
from ..data.observations import Observations
from ..display import Section, count, number
from ..em.methods import METHODS
from ..em.optima import SAME_OBJECTIVE, Optimum
from ..em.remarks import Remark
from ..em.starts import DERIVED
from ..errors import DataError, listing
from ..families.base import Support
from ..io.saved_fits import Record
from ..model.blocks import blocks_of
from ..model.estimate import Estimate
from ..model.exchangeability import prior_conflicts
from ..model.mixture import Mixture, declared, labels_of
from ..parameters import renumbered
from .base import Fit
from .criteria import information_criteria
from .printing import closing_remarks, estimates_by_component, headline
from .refitting import Components, measured_share

_FLATTERY = np.log(2)  # in a row's log density, which doubles the odds on its own cluster
_RECORDED = (
    "method",
    "log_likelihood",
    "n_rows",
    "converged",
    "best_start",
    "assignment_cost",
    "n_parameters",
    "rounding_gain",
    "all_rows",
)

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class PointFit(Fit):
    """A point estimate, and the record of every start that was tried.

    Attributes
    ----------
    method : str
    log_likelihood : float
        Of the observed rows, whatever the method maximises.
    n_rows : float
        The number of rows that the table counts for, with its weights.
    n_parameters : float
        The number of free parameters, or the effective number if they are shrunk.
    converged : bool
        Whether the fit is within 0.001 of an optimum of its method's objective.
    starts : DataFrame
        A row for each start, with the reason that it stopped or collapsed.
    best_start : int
        The row of `starts` that won.
    traces : tuple of arrays
        Each start's objective in its last climb, before the first iteration and after each.
    loans : array of shape (n_components,)
        What each component borrows from the others: 0 for nothing, 1 for its shape, 2 for its whole spread.
    rounding_gain : float
        What `log_likelihood` gains by taking the values of any `rounded_columns` as exact. The criteria leave it out.
    """

    method: str
    log_likelihood: float
    n_rows: float
    n_parameters: float
    converged: bool
    starts: pd.DataFrame
    best_start: int
    traces: tuple[Array, ...]
    assignment_cost: float
    loans: Array
    remark_records: tuple[Remark, ...]
    rounding_gain: float = 0.0
    optima: tuple[Optimum, ...] = ()  # the best that the search found, for a posterior to start from

    @property
    def remarks(self) -> tuple[str, ...]:
        """What should be known of the fit: coarse rounding, borrowed shapes, identical rows and rejected starts."""
        return tuple(remark.words() for remark in self.remark_records)

    @property
    def trace(self) -> Array:
        """The method's own objective along the last climb of the winning start, of shape (n_iter + 1,)."""
        return self.traces[self.best_start]

    @property
    def n_iter(self) -> int:
        """The iterations of that climb."""
        return len(self.trace) - 1

    @property
    def _criteria(self) -> dict[str, float]:
        log_likelihood = self.log_likelihood - self.rounding_gain
        return information_criteria(log_likelihood, self.n_parameters, self.n_rows, self.assignment_cost)

    @property
    def aic(self) -> float:
        """Akaike's criterion; lower is better."""
        return self._criteria["aic"]

    @property
    def bic(self) -> float:
        """Schwarz's criterion; lower is better."""
        return self._criteria["bic"]

    @property
    def icl(self) -> float:
        """BIC less twice the log of each row's largest membership; lower is better."""
        return self._criteria["icl"]

    @property
    def hit_rate(self) -> float:
        """The share of the independent starts that reached the best objective."""
        return float(self._hits.mean())

    @property
    def _hits(self) -> pd.Series:
        """For each independent start, whether it did."""
        starts = self.starts[self.starts["init"] != "continued"]
        hit = starts["objective"] >= starts["objective"].max() - SAME_OBJECTIVE
        return hit[~starts["init"].isin(DERIVED)]

    def _assess(self, table: Observations) -> tuple[Array, Array, Array]:
        method, params, pieces = METHODS[self.method], self._estimate.mixing, []
        for block in blocks_of(self.model.family, table):
            log_density, mixing = block.log_density(self._estimate), block.mixing
            memberships, pointwise = mixing.e_step(log_density.copy(), block.table, params)
            allocated = memberships
            if method.hard:
                allocated = mixing.e_step(log_density, block.table, params, method.allocation)[0]
            pieces.append((allocated.argmax(axis=0), memberships.T, pointwise))
        labels, memberships, pointwise = map(np.concatenate, zip(*pieces))
        return labels, memberships, pointwise

    def _estimated_components(self) -> Components:
        worth = np.average(measured_share(self.table), weights=self.table.counted)
        support = Support(self._shares * self.n_rows * worth, self.loans)
        return Components(self._estimate.components, support, np.arange(len(self.weights)), self._rounded)

    def _overconfidence(self) -> list[str]:
        """A sentence if the memberships are much too sure.

        Fitting p parameters to n rows raises each one's log density by about p / n, as in Akaike's criterion.
        """
        n_components = self.model.n_components
        each = (self.n_parameters - n_components + 1) / n_components
        vague = np.flatnonzero(each > _FLATTERY * self._shares * self.n_rows).tolist()
        if n_components == 1 or not vague:
            return []
        names = listing([self.component_names[k] for k in vague] if self._named else vague)
        subject = f"component {names} has" if len(vague) == 1 else f"components {names} have"
        return [
            f"The memberships take the estimates as exact, and are too sure: {subject} few rows for about "
            f"{each:,.0f} parameters. Use bootstrap or the posterior to learn how sure the labels are."
        ]

    def _renumbered(self, order: Array) -> "PointFit":
        """The fit with its components in this order, also in its remarks."""
        remarks = tuple(remark.renumbered(np.argsort(order).tolist()) for remark in self.remark_records)
        params, loans = renumbered(self.params, order), self.loans[order]
        return replace(self, weights=self.weights[order], params=params, loans=loans, remark_records=remarks)

    def require_rows(self, table: Observations, option: str, n_rows: float | None = None) -> None:
        """Refuse unless this is a fit of `table`, or of the `n_rows` rows of which `table` is a sample."""
        difference = first_difference(self.table, table, samples=n_rows is not None or not self.all_rows)
        if not difference and not np.isclose(self.n_rows, n_rows or table.counted.sum(), rtol=1e-9):
            difference = "number of rows"
        if difference:
            raise DataError(
                f"The fit in {option} is of other rows: they differ from these in their {difference}. "
                f"Fit these rows first, or leave {option} out."
            )

    def _components(self, n_rows: int, rng: np.random.Generator) -> tuple[Params, Array]:
        return self._estimate.components, rng.choice(
            len(self.weights), n_rows, p=self.weights / self.weights.sum()
        )

    def summary(self) -> pd.DataFrame:
        """The estimates: a row for each scalar and a column for each component.

        What was done to the rows, such as closing them, is in ``attrs["notes"]``.
        """
        table = estimates_by_component(self, of_draws=False)
        table.attrs["notes"] = list(self.table.notes)
        return table

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        method, collapsed = METHODS[self.method], int(self.starts["collapsed"].sum())
        ending = (
            "Converged" if self.converged else "Ran" if method.n_draws else "Stopped short of the optimum"
        )
        status = (
            f"Log-likelihood {number(self.log_likelihood)}, BIC {number(self.bic)}. {ending} in "
            f"{count(self.n_iter, 'iteration')}; best of {count(len(self.starts), 'start')}"
            + (f", of which {collapsed} collapsed." if collapsed else ".")
        )
        status = " ".join(
            [
                status,
                *self.model.family.remarks(self.params),
                *self.remarks,
                *self._overconfidence(),
                *prior_conflicts(self.model, self.table, self._estimate),
            ]
        )
        title = method.title[0].upper() + method.title[1:]
        return [
            headline(self, title, len(self.table) if self.all_rows else round(self.n_rows)),
            status,
            self.summary(),
            *closing_remarks(self),
        ]

    def _saved(self) -> tuple[dict[str, "xr.Dataset"], Record]:
        import xarray as xr

        parameters = declared(self.model, self.table)
        estimate = {
            name: (("component", *parameter.dims), self.estimate[name])
            for name, parameter in parameters.items()
        }
        estimate["loans"] = (("component",), self.loans)
        starts = xr.Dataset(
            {name: ("start", np.array(column.tolist())) for name, column in self.starts.items()}
        )
        traces = {
            "objective": ("step", np.concatenate(self.traces)),
            "length": ("start", list(map(len, self.traces))),
        }
        groups = {
            "estimate": xr.Dataset(estimate, labels_of(self.model, self.table)),
            "starts": starts,
            "traces": xr.Dataset(traces),
        }
        groups["optima"] = xr.Dataset(
            {
                name: (
                    ("optimum", "component", *parameter.dims),
                    [each.estimate.params[name] for each in self.optima],
                )
                for name, parameter in parameters.items()
                if self.optima
            }
        )
        record = {name: getattr(self, name) for name in _RECORDED} | {
            "type": "point",
            "remarks": list(map(asdict, self.remark_records)),
            "rounded_at_optima": [optimum.rounded for optimum in self.optima],
        }
        return groups, record

    @classmethod
    def _restored(
        cls, model: Mixture, table: Observations, tree: "xr.DataTree", record: Record
    ) -> "PointFit":
        estimate, traces = tree["estimate"].to_dataset(), tree["traces"].to_dataset()
        starts = pd.DataFrame({name: column.values for name, column in tree["starts"].items()})
        return cls(
            model,
            table,
            estimate["weights"].values,
            {name: estimate[name].values for name in declared(model, table) if name != "weights"},
            record["random_seed"],
            starts=starts.rename_axis("start"),
            traces=tuple(np.split(traces["objective"].values, traces["length"].values.cumsum()[:-1])),
            loans=estimate["loans"].values,
            remark_records=tuple(
                Remark(remark["kind"], tuple(remark["components"]), remark["detail"])
                for remark in record["remarks"]
            ),
            rounded_columns=tuple(record["rounded_columns"]),
            optima=tuple(
                Optimum(
                    Estimate.of(
                        model.family, {name: np.asarray(values)[i] for name, values in tree["optima"].items()}
                    ),
                    tuple(rounded),
                )
                for i, rounded in enumerate(record["rounded_at_optima"])
            ),
            **{name: record[name] for name in _RECORDED},
        )
