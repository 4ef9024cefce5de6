"""A posterior's log density as a function of one flat vector."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pytensor
import xarray as xr

from ..arrays import Array, Params
from ..data.observations import Observations
from ..draws.batches import draw_summed_out
from ..draws.tree import SAMPLE_DIMS, group
from ..errors import warn
from ..mixing.choosing import mixing_for
from ..model.blocks import Block
from .graph import DENSITY, VALUES, Function, Graph, graph_of
from .pymc.halves.base import KernelHalf
from .pymc.model import Definition, graph_work
from .pymc.public import constants_group, full_group
from .replay import Callback, NoRule, Program, Replay

# Values times components, for a likelihood that is no kernel. A tape keeps every array on the way, so beyond this it
# is slower than compiled code, and the sampling is long enough to repay compiling.
_MOST_TAPED_VALUES = 200_000


def drawn_at(target: "Target", points: Array, rng: np.random.Generator) -> "Expanded":
    """As `Target.expand`, with a draw of any parameter that was summed out."""
    definition, found = target.definition, target.expand(points)
    if definition.discrete:
        name, block = definition.discrete.name, Block(definition.model.family, definition.table)
        found.params[name], found.log_priors[name] = draw_summed_out(
            block, found.params, definition.discrete, rng
        )
    return found


def groups_at(
    target: "Target", points: Array, stats: Params, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """The groups of a tree for `points` (n, n_dim), whose `stats` are (n_chains, n_draws)."""
    (params, log_priors, free), shape = drawn_at(target, points, rng), stats["lp"].shape
    # Angles only map the rotations, whose prior is uniform. Their density differs between copies of one mixture,
    # and would pass for a prior and for slow mixing.
    angles = [name for name in target.definition.half.unmatched if name.endswith("angles")]
    of_angles = sum(np.reshape(log_priors.pop(name), shape) for name in angles)
    stats = stats | {"lp": stats["lp"] - of_angles}
    if "energy" in stats:
        stats["energy"] = stats["energy"] + of_angles
    return {
        "posterior": full_group(target.definition, params, free, target.graph.dims, shape),
        "constant_data": constants_group(target.definition),
        "sample_stats": group({name: (SAMPLE_DIMS, value) for name, value in stats.items()}, {}),
        "log_prior": group(
            {name: (SAMPLE_DIMS, value.reshape(shape)) for name, value in log_priors.items()}, {}
        ),
    }


class Expanded(NamedTuple):
    """At some points: the parameters (n, n_components, ...), each prior's log density (n,), and the free variables."""

    params: Params
    log_priors: Params
    free: Params


class Target:
    """The posterior of one definition, in the unconstrained coordinates of its PyMC model."""

    _warned = False  # of the slow route

    def __init__(self, definition: Definition) -> None:
        self.definition = definition

    @cached_property
    def graph(self) -> Graph:
        """The graph, which each process looks up or builds for itself."""
        return graph_of(self.definition)

    def __getstate__(self) -> dict[str, object]:
        return {name: vars(self)[name] for name in ("definition", "layout", "shapes")}

    def point(self, estimate: Params) -> Array:
        """The flat coordinates (n_dim,) of an estimate. The first call settles their layout."""
        free = self.definition.start(estimate)
        with graph_work():
            values = self.graph.forward(*(free[name] for name in self.graph.free_names))
        ends = np.cumsum([value.size for value in values])
        self.layout = np.concatenate(
            [[end - value.size, end, *value.shape] for end, value in zip(ends, values)]
        )
        self.shapes = {name: value.shape for name, value in zip(self.graph.free_names, values)}
        return np.concatenate([value.ravel() for value in values])

    @property
    def n_dim(self) -> int:
        """The number of coordinates."""
        return sum(map(math.prod, self.shapes.values()))

    def split(self, points: Array) -> Params:
        """Each free variable's coordinates (n, ...) in `points` (n, n_dim)."""
        pieces = np.split(
            points, np.cumsum([math.prod(shape) for shape in self.shapes.values()])[:-1], axis=1
        )
        return {
            name: piece.reshape(len(points), *shape)
            for (name, shape), piece in zip(self.shapes.items(), pieces)
        }

    def joined(self, free: Params) -> Array:
        """The inverse of `split`."""
        return np.hstack(
            [free[name].reshape(len(free[name]), math.prod(shape)) for name, shape in self.shapes.items()]
        )

    @cached_property
    def _programs(self) -> dict[tuple, Program]:
        return {}

    def _function(self, part: slice, table: Observations, width: float | None = None) -> Function:
        """Part of the graph's outputs as a function of the point, for these rows and a prior of this `width`."""
        definition, rows = self.definition, self.definition.arrays(table)
        lengths = {dim: np.array(np.size(labels)) for dim, labels in definition.coords.items()}  # type: ignore[arg-type]
        wider = definition.half.widened(width) if width else {}
        known = lengths | definition.constants | wider | {"layout": self.layout}
        is_kernel = isinstance(definition.half, KernelHalf)
        if not is_kernel and table is definition.table:
            known, rows = known | rows, {}  # so that what depends only on them is worked out once
        if is_kernel or definition.table.values.size * definition.model.n_components <= _MOST_TAPED_VALUES:
            try:
                key = part, width, *(array.shape for array in rows.values())
                if key not in self._programs:
                    self._programs[key] = self.graph.program(part, self.n_dim, known, rows)
                return self._programs[key].given(*rows.values())
            except NoRule as lacking:
                self._warn_of_compiling(lacking)
        return self.graph.compiled(part, known | rows)

    def _warn_of_compiling(self, lacking: NoRule) -> None:
        if not self._warned:
            self._warned = True
            warn(
                f"PyTensor must compile this model, which can take a minute, since bayesmix has no quick rule for "
                f"{lacking.args[0].op} in PyTensor {pytensor.__version__}. The results are not affected.",
                UserWarning,
            )

    @cached_property
    def _no_rows(self) -> Observations:
        """One row that counts for nothing, which leaves the prior."""
        return self.definition.table.take(slice(1))._with(weights=np.full(1, 1e-300))

    @cached_property
    def _density(self) -> Function:
        return self._function(DENSITY, self.definition.table)

    def taped(self) -> Replay:
        """The log density and its gradient, in the form that the compiled sampler takes."""
        return self._density if isinstance(self._density, Replay) else Callback(self, self.n_dim)

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The log density at a `point` (n_dim,), and its gradient."""
        value, gradient = self._density(point)
        return float(value), gradient

    def many(self, points: Array, table: Observations | None = None) -> tuple[Array, Array]:
        """Log densities (n,) and gradients (n, n_dim) at `points`, given the definition's rows or these."""
        values, gradients = _at(points, self._density if table is None else self._function(DENSITY, table))
        return values, gradients

    def prior(self, points: Array) -> tuple[Array, Array]:
        """The same, given no rows."""
        return self.many(points, self._no_rows)

    def log_prior_ratios(self, points: Array, width: float) -> Array:
        """At each point, the log of a prior `width` times as wide over the model's own."""
        return _at(points, self._function(DENSITY, self._no_rows, width))[0] - self.prior(points)[0]

    def expand(self, points: Array) -> Expanded:
        """What the `points` (n, n_dim) stand for."""
        half, table, graph = self.definition.half, self.definition.table, self.graph
        priors, *values = _at(points, self._function(VALUES, self._no_rows))
        draws = mixing_for(table).completed(table, half.finished(dict(zip(graph.names, values))))
        log_priors = half.stated_log_priors(draws, dict(zip(graph.free_names, priors.T)))
        return Expanded(draws, log_priors, dict(zip(graph.free_names, values[len(graph.names) :])))


def _at(points: Array, function: Function) -> list[Array]:
    """Each of the function's outputs (n, ...) at `points` (n, n_dim)."""
    if isinstance(function, Replay) and len(points) > 1:
        return function.at_each(points)
    return [np.array(output) for output in zip(*map(function, np.array(points, order="C")))]
