"""The result of sampling."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ..arrays import Array, Params, Seed, frozen, spread_evenly
from ..data.observations import Observations
from ..display import Section, count
from ..draws import batches as over
from ..draws.cases import with_pointwise
from ..draws.diagnostics import Diagnostics
from ..draws.modes import Evidence, Weighing, modes_table, of_mode, trusted_evidence
from ..draws.relabelled import Posterior, groups_of, relabelled
from ..draws.tree import (
    MOST_VALUES,
    fitted_draws,
    flat_draws,
    simulated_group,
    simulated_tables,
    stated_in,
    variables_but,
    with_stated,
)
from ..effort import IMPUTING_DRAWS
from ..em.remarks import on_rounding
from ..errors import ConvergenceWarning, DataError, settle_seed, warn, whole_number
from ..io.saved_fits import Record
from ..mixing.base import ROW_WEIGHTS
from ..model.blocks import Block
from ..model.estimate import Estimate
from ..model.mixture import Mixture, declared
from ..parameters import centres, take
from .base import Fit, require_all_rows
from .drawn_partitions import DrawnPartitions
from .imputing import as_given, filled
from .pointwise import Pointwise
from .printing import closing_remarks, estimates_by_component, headline

_OF_DRAWS = "posterior", "bayesmix_sampled/posterior"  # groups in its file


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorFit(Pointwise, DrawnPartitions):
    """Relabelled draws from the posterior.

    `weights` and `params` are posterior means (for nu, the median). Memberships, labels and densities are
    averaged over the draws.

    Attributes
    ----------
    idata : xarray.DataTree
        An ordinary ArviZ tree, which PyMC takes together with `build_model`. It has a ``log_likelihood`` group up
        to 20 million draws times rows; beyond that, see `with_log_likelihood`. With several modes, each chain holds
        them all by their masses, so ``az.summary``'s R-hat is near 1 by construction: `diagnostics` has that within
        the modes.
    diagnostics : Diagnostics
    """

    idata: xr.DataTree
    diagnostics: Diagnostics
    mean_memberships: Array
    weighing: Weighing | None = None
    sampled: xr.DataTree | None = None  # the chains as they were run, if `idata` is drawn from them
    # Whether the draws came from `from_idata`, under priors and a sampler of the user's.
    foreign: bool = False

    @property
    def approximate(self) -> bool:
        """Whether the draws are from Laplace's approximation."""
        return "approximate" in self.diagnostics.notes

    @property
    def _chains(self) -> xr.DataTree:
        return self.idata if self.sampled is None else self.sampled

    @property
    def modes(self) -> pd.DataFrame:
        """A row for each mode: its ``mass`` with a standard error, and the draws and chains that were run in it."""
        return modes_table(
            self._chains["sample_stats"].to_dataset(), self.weighing, self.diagnostics.chain_mode
        )

    def mode(self, number: int) -> "PosteriorFit":
        """The fit from the draws of one row of `modes` alone. Its components are numbered as this fit's."""
        table, groups = self.modes, groups_of(self._chains)
        if table["draws"][whole_number("The mode", number, 0, len(table) - 1)] < 16:
            raise DataError(f"Mode {number} has too few draws to be read. Ask for more draws.")
        if "mode" not in groups["sample_stats"]:
            return self.only_chains(table["chains"][number])
        return self._from(of_mode(groups, number))

    def evidence(self) -> Evidence:
        """The log evidence of the model, and its standard error.

        Raises
        ------
        FitError
            If it cannot be trusted.
        """
        return trusted_evidence(self.weighing, self.diagnostics, self._chains["sample_stats"].to_dataset())

    @property
    def _draws(self) -> Params:
        return flat_draws(self.model, self.table, self.idata["posterior"])

    @cached_property
    def _own_rows(self) -> tuple[Array, ...]:
        require_all_rows(self)
        return frozen(self.mean_memberships.argmax(axis=1)), frozen(self.mean_memberships)

    def _assess(self, table: Observations) -> tuple[Array, Array, Array]:
        if ROW_WEIGHTS in self.idata["posterior"]:
            warn(
                "These draws have weights for the fitted rows only, so the rows given here take their average. "
                "For the fitted rows, use labels and memberships.",
                UserWarning,
            )
        memberships, log_density = over.predictive(Block(self.model.family, table), self._draws)
        return memberships.argmax(axis=1), memberships, log_density

    def _without_rows(self) -> Fit:
        idata = xr.DataTree.from_dict({"posterior": self.idata["posterior"].to_dataset()})
        return replace(
            self, table=self.table.take(slice(1)), idata=idata, mean_memberships=np.empty(0), sampled=None
        )

    def _estimates_for(self, most: int) -> list[Estimate]:
        draws = flat_draws(self.model, self.table, self._thinned(most)["posterior"])
        return [
            Estimate.of(self.model.family, take(draws, t))
            for t in spread_evenly(len(draws["weights"]), most).tolist()
        ]

    def impute(
        self, data: object = None, *, draws: int | None = None, random_seed: Seed = None
    ) -> pd.DataFrame | list[pd.DataFrame]:
        """As `Fit.impute` or, with `draws`, a list of so many tables for multiple imputation.

        Each takes its parameters from another posterior draw, and then draws its gaps.
        """
        table, family = self._rows_or(data), self.model.family
        every = fitted_draws(self.model, table, self.idata["posterior"]) if data is None else self._draws

        def filled_by(chosen: ArrayLike, rng: np.random.Generator | None) -> pd.DataFrame:
            estimates = [Estimate.of(family, take(every, t)) for t in np.atleast_1d(chosen).tolist()]
            return as_given(filled(family, table, estimates, rng), table, data)

        if draws is None:
            return filled_by(spread_evenly(len(every["weights"]), IMPUTING_DRAWS), None)
        rng = self._rng(random_seed)
        return [
            filled_by(t, rng) for t in rng.integers(len(every["weights"]), size=whole_number("draws", draws))
        ]

    def _components(self, n_rows: int, rng: np.random.Generator) -> tuple[Params, Array]:
        weights = self._draws["weights"].ravel()
        return over.as_components(self.model.family, self._draws), rng.choice(
            len(weights), n_rows, p=weights / weights.sum()
        )

    def summary(self, **options: object) -> pd.DataFrame:
        """ArviZ's summary of the weights and parameters, unrounded. `options` go to ``az.summary``.

        What was done to the rows, such as closing them, is in ``attrs["notes"]``.
        """
        import arviz as az  # slow to import, and sampling does without

        if "var_names" not in options:
            options["var_names"] = [
                name for name in variables_but(self.idata, "stated", "free") if name != ROW_WEIGHTS
            ]
        with np.errstate(all="ignore"):  # a fixed parameter has no R-hat
            table = pd.DataFrame(az.summary(self.idata, **{"round_to": "none"} | options))
        table.attrs["notes"] = list(self.table.notes)
        return table

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        sizes = self.idata["posterior"].sizes
        how = f"Posterior means from {count(sizes['chain'], 'chain')} of {count(sizes['draw'], 'draw')}"
        if self.approximate:
            how = "Posterior means from Laplace's approximation"
        modes = (
            [self.modes[["mass", "standard_error", "log_density"]]]
            if "modes" in self.diagnostics.notes
            else []
        )
        return [
            headline(self, how, len(self.table)),
            " ".join(
                [
                    self.diagnostics.verdict,
                    *(remark.words() for remark in on_rounding(self.table, self.rounded_columns)),
                ]
            ),
            *modes,
            estimates_by_component(self, of_draws=True),
            *closing_remarks(self),
        ]

    def _thinned(self, n_draws: int) -> xr.DataTree:
        sizes = self.idata["posterior"].sizes
        most = max(n_draws // sizes["chain"], 1)
        if self.sampled is None:
            return self.idata.isel(draw=spread_evenly(sizes["draw"], most))
        # The modes recur at even steps, which even thinning could fall in with.
        by_mode = np.argsort(np.asarray(self.idata["sample_stats/mode"])[0], kind="stable")
        return self.idata.isel(draw=np.sort(by_mode[spread_evenly(sizes["draw"], most)]))

    def posterior_predictive(self, draws: int = 200, random_seed: Seed = None) -> xr.DataTree:
        """A thinned `idata` with a ``posterior_predictive`` group: a new table from each of its draws.

        Parameters
        ----------
        draws : int
            In all chains together. Fewer are taken if the tables would pass 20 million values.
        random_seed : int or Generator, optional
            The fit's own by default.
        """
        tree = self._thinned(min(whole_number("draws", draws), MOST_VALUES // self.table.values.size))
        posterior = tree["posterior"].to_dataset()
        tree["posterior_predictive"] = simulated_group(
            self.model, self.table, posterior, self._rng(random_seed)
        )
        return tree

    def simulated_tables(self, draws: int, random_seed: Seed = None) -> Iterator[Array]:
        """As `posterior_predictive`, but one array of shape (n_rows, n_columns) at a time, with no limit."""
        posterior = self._thinned(whole_number("draws", draws))["posterior"]
        drawn = fitted_draws(self.model, self.table, posterior)
        return (
            values for values, _ in simulated_tables(self.model, self.table, drawn, self._rng(random_seed))
        )

    def _rng(self, random_seed: Seed = None) -> np.random.Generator:
        return np.random.default_rng(self.random_seed if random_seed is None else settle_seed(random_seed))

    def only_chains(self, chains: ArrayLike) -> "PosteriorFit":
        """The fit from these chains alone, as they were run. They are the rows of ``diagnostics.chains``."""
        chosen = [
            whole_number("A chain", c, 0, self._chains["posterior"].sizes["chain"] - 1)
            for c in np.ravel(chains)
        ]
        return self._from(groups_of(self._chains.isel(chain=chosen)))

    def _from(self, groups: dict[str, xr.Dataset]) -> "PosteriorFit":
        require_all_rows(self)
        if self.approximate:
            raise DataError(
                "An approximate posterior has no chains or modes to read apart. Use method='nuts'."
            )
        groups["sample_stats"] = groups["sample_stats"].drop_vars("mode", errors="ignore")
        found = relabelled(self.model, self.table, groups, like=self.memberships)
        fit = posterior_fit(self.model, self.table, found, self.random_seed)
        return replace(fit, rounded_columns=self.rounded_columns, foreign=self.foreign)._with_warning()

    def _with_warning(self) -> "PosteriorFit":
        if not self.diagnostics.ok:
            warn(self.diagnostics.verdict, ConvergenceWarning)
        return self

    def _saved(self) -> tuple[dict[str, xr.Dataset], Record]:
        groups = {name: node.to_dataset() for name, node in self.idata.children.items()}
        has_pointwise = groups.pop("log_likelihood", None) is not None  # which is quick to work out again
        groups["bayesmix_memberships"] = xr.Dataset({"mean": (("row", "component"), self.mean_memberships)})
        for name, node in self.sampled.children.items() if self.sampled else ():
            groups[f"bayesmix_sampled/{name}"] = node.to_dataset()
        # So are the quantities that our priors are stated on.
        shortened = [
            name for name in _OF_DRAWS if name in groups and not self.foreign and stated_in(groups[name])
        ]
        for name in shortened:
            groups[name] = groups[name].drop_vars(stated_in(groups[name]))
        weighing = asdict(self.weighing) if self.weighing else None
        return groups, {
            "type": "posterior",
            "diagnostics": self.diagnostics.as_dict(),
            "weighing": weighing,
            "all_rows": self.all_rows,
            "foreign": self.foreign,
            "has_pointwise": has_pointwise,
            "with_stated": shortened,
        }

    @classmethod
    def _restored(
        cls, model: Mixture, table: Observations, tree: xr.DataTree, record: Record
    ) -> "PosteriorFit":
        for name in record.get("with_stated", ()):
            tree[name] = with_stated(model, table, tree[name].to_dataset())
        idata = tree.drop_nodes(["bayesmix_memberships", "bayesmix_sampled"], errors="ignore")
        if record.get("has_pointwise"):
            idata = with_pointwise(model, table, idata)
        found = Posterior(
            idata, Diagnostics(**record["diagnostics"]), np.asarray(tree["bayesmix_memberships/mean"])
        )
        return replace(
            posterior_fit(model, table, found, record["random_seed"]),
            weighing=Weighing(**record["weighing"]) if record.get("weighing") else None,
            sampled=tree.children["bayesmix_sampled"].copy() if "bayesmix_sampled" in tree.children else None,
            all_rows=record.get("all_rows", True),
            foreign=record["foreign"],
            rounded_columns=tuple(record["rounded_columns"]),
        )


def posterior_fit(model: Mixture, table: Observations, found: Posterior, seed: int) -> PosteriorFit:
    """The result for relabelled draws."""
    params = centres(declared(model, table), flat_draws(model, table, found.idata["posterior"]))
    weights = params.pop("weights")
    return PosteriorFit(
        model, table, weights, params, seed, found.idata, found.diagnostics, found.memberships
    )
