"""The result of sampling."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr

from ..arrays import Array, Params, Seed, frozen, spread_evenly
from ..display import Section, count
from ..em.fitted import Fit
from ..errors import DataError, settle_seed, whole_number
from ..partitions.losses import least_loss_partition
from ..partitions.relabelling import match_components
from . import draws as over
from .diagnostics import Diagnostics
from .tree import (
    MOST_VALUES,
    OBSERVED,
    SAMPLE_DIMS,
    coords_of,
    flat_draws,
    group,
    simulated_group,
    simulated_tables,
)

MOST_SIMILARITY_ROWS = 5000
_SUMMARY_DRAWS = 1000


def central(draws: Params) -> tuple[Array, Params]:
    """Posterior means of the weights and parameters, but the median of nu, which may have no mean."""
    centres = {name: (np.median if name == "nu" else np.mean)(value, axis=0) for name, value in draws.items()}
    return centres.pop("weights"), centres


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorFit(Fit):
    """Relabelled draws from the posterior.

    `weights` and `params` are posterior means (for nu, the median). Memberships, labels and densities are
    averaged over the draws.

    Attributes
    ----------
    idata : xarray.DataTree
        An ordinary ArviZ tree. It has a ``log_likelihood`` group up to 20 million draws times rows;
        beyond that, see `with_log_likelihood`.
    diagnostics : Diagnostics
    """

    idata: xr.DataTree
    diagnostics: Diagnostics
    mean_memberships: Array

    @property
    def _draws(self) -> Params:
        return flat_draws(self.model, self.idata["posterior"])

    @cached_property
    def _own_rows(self) -> tuple[Array, ...]:
        return frozen(self.mean_memberships.argmax(axis=1)), frozen(self.mean_memberships)

    def _assess(self, values: Array) -> tuple[Array, Array, Array]:
        memberships, log_density = over.predictive(self.model.family, values, self._draws)
        return memberships.argmax(axis=1), memberships, log_density

    def _without_rows(self) -> Fit:
        idata = xr.DataTree.from_dict({"posterior": self.idata["posterior"].to_dataset()})
        return replace(self, table=self.table.take(np.arange(1)), idata=idata, mean_memberships=np.empty(0))

    def _components(self, n_rows: int, rng: np.random.Generator) -> tuple[Params, Array]:
        weights = self._draws["weights"].ravel()
        return over.as_components(self._draws), rng.choice(len(weights), n_rows, p=weights / weights.sum())

    def summary(self, **options: Any) -> pd.DataFrame:
        """ArviZ's summary of the weights and parameters, unrounded. `options` go to ``az.summary``.

        What was done to the rows, such as closing them, is in ``attrs["notes"]``.
        """
        with np.errstate(all="ignore"):  # a fixed parameter has no R-hat
            table = pd.DataFrame(az.summary(self.idata, **{"round_to": "none"} | options))
        table.attrs["notes"] = list(self.table.notes)
        return table

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        sizes = self.idata["posterior"].sizes
        how = f"Posterior means from {count(sizes['chain'], 'chain')} of {count(sizes['draw'], 'draw')}"
        return [self._headline(how, len(self.table)), self.diagnostics.verdict, self._estimates()]

    def _thinned(self, n_draws: int) -> xr.DataTree:
        sizes = self.idata["posterior"].sizes
        return self.idata.isel(draw=spread_evenly(sizes["draw"], max(n_draws // sizes["chain"], 1)))

    def with_log_likelihood(self) -> xr.DataTree:
        """`idata` with a ``log_likelihood`` group, thinned to 20 million values if it had none."""
        if "log_likelihood" in self.idata:
            return self.idata
        tree = self._thinned(max(MOST_VALUES // len(self.table), 200))
        posterior, done = tree["posterior"], 0
        pointwise = np.empty((posterior.sizes["chain"], posterior.sizes["draw"], len(self.table)))
        for _, block in over.in_blocks(
            self.model.family, self.table.values, flat_draws(self.model, posterior)
        ):
            pointwise.reshape(-1, len(self.table))[done : (done := done + len(block))] = block
        coords = coords_of(self.model, self.table) | {dim: posterior[dim].values for dim in SAMPLE_DIMS}
        tree["log_likelihood"] = group({OBSERVED: ((*SAMPLE_DIMS, "row"), pointwise)}, coords)
        return tree

    def loo(self) -> Any:
        """ArviZ's leave-one-out estimate, with ``elpd``, ``se`` and each row's ``pareto_k``."""
        tree = self.with_log_likelihood()
        # ArviZ would take the relative efficiency from every parameter, and a fixed one has none.
        totals = tree["sample_stats"]["total_log_likelihood"]
        return az.loo(
            tree, pointwise=True, reff=min(float(az.ess(totals.values, method="mean")) / totals.size, 1.0)
        )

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
        return simulated_tables(self.model, self.table, posterior, self._rng(random_seed))

    def _rng(self, random_seed: Seed = None) -> np.random.Generator:
        return np.random.default_rng(self.random_seed if random_seed is None else settle_seed(random_seed))

    def prior_sensitivity(self, **options: Any) -> pd.DataFrame:
        """``az.psense_summary`` of every component at once. `options` are passed on.

        ArviZ uses the dimension name ``component`` for its own ends, so on `idata` itself that function
        takes one component at a time, with ``coords={"component": k}``.
        """
        if "log_prior" not in self.idata:
            raise DataError(
                "There is no log prior. Add it with pm.stats.compute_log_prior before from_idata."
            )
        tree = self.with_log_likelihood()
        groups = {name: tree[name].to_dataset() for name in ("posterior", "log_prior", "log_likelihood")}
        varying = [name for name, value in groups["posterior"].items() if (value != value[0, 0]).any()]
        groups["posterior"] = groups["posterior"][varying].rename(component="cluster")
        return az.psense_summary(xr.DataTree.from_dict(groups), **options)

    def _summary_blocks(self) -> Any:
        draws = flat_draws(self.model, self._thinned(_SUMMARY_DRAWS)["posterior"])
        return (memberships for memberships, _ in over.in_blocks(self.model.family, self.table.values, draws))

    @cached_property
    def sampled_labels(self) -> Array:
        """A partition drawn from each of up to 1,000 evenly spaced draws, of shape (n_draws, n_rows)."""
        rng = self._rng()
        return frozen(
            np.concatenate([over.pick(block, rng).astype(np.int8) for block in self._summary_blocks()])
        )

    def occupied(self) -> pd.Series:
        """The posterior probability of each number of components that hold at least one row."""
        counts = pd.Series([np.count_nonzero(np.bincount(labels)) for labels in self.sampled_labels])
        shares = counts.value_counts(normalize=True).reindex(
            range(1, self.model.n_components + 1), fill_value=0.0
        )
        return shares.rename("probability").rename_axis("occupied")

    def similarity(self) -> Array:
        """The probability that two rows share a component, of shape (n_rows, n_rows), up to 5,000 rows."""
        if (n_rows := len(self.table)) > MOST_SIMILARITY_ROWS:
            raise DataError(
                f"A similarity matrix of {n_rows:,} rows would take "
                f"{8e-9 * n_rows**2:.1f} GB, and the limit is "
                f"{MOST_SIMILARITY_ROWS:,} rows. partition() and uncertainty work at any size."
            )
        total, n_draws = np.zeros((n_rows, n_rows)), 0
        for block in self._summary_blocks():
            total += (flat := block.reshape(-1, n_rows)).T @ flat
            n_draws += len(block)
        np.fill_diagonal(total, n_draws)
        return np.minimum(total / n_draws, 1)

    def partition(self, loss: str = "vi") -> Array:
        """The partition of least expected loss, with at most `n_components` clusters.

        Parameters
        ----------
        loss : {"vi", "binder"}
            The variation of information, or the share of pairs of rows that are wrongly joined or parted.

        Returns
        -------
        array of shape (n_rows,)
            Each cluster is numbered as the component that it overlaps most.
        """
        labels = least_loss_partition(self.sampled_labels, loss, self._rng())
        return match_components(np.eye(self.model.n_components)[labels], self.memberships)[labels]

    def only_chains(self, chains: Any) -> "PosteriorFit":
        """The fit from these chains alone, such as those of one mode in ``diagnostics.chains``."""
        from .fitting import from_idata

        chosen = [
            whole_number("A chain", c, 0, self.idata["posterior"].sizes["chain"] - 1)
            for c in np.ravel(chains)
        ]
        return from_idata(self.model, self.table, self.idata.isel(chain=chosen), random_seed=self.random_seed)

    def _saved(self) -> tuple[dict[str, Any], dict[str, Any]]:
        groups = {name: node.to_dataset() for name, node in self.idata.children.items()}
        groups["bayesmix_memberships"] = xr.Dataset({"mean": (("row", "component"), self.mean_memberships)})
        return groups, {"type": "posterior", "diagnostics": self.diagnostics.as_dict()}

    @classmethod
    def _restored(cls, model: Any, table: Any, tree: Any, record: dict[str, Any]) -> "PosteriorFit":
        centres = central(flat_draws(model, tree["posterior"]))
        memberships, idata = (
            tree["bayesmix_memberships"]["mean"].values,
            tree.drop_nodes("bayesmix_memberships"),
        )
        return cls(
            model,
            table,
            *centres,
            record["random_seed"],
            idata,
            Diagnostics(**record["diagnostics"]),
            memberships,
        )
