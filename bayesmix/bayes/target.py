"""A PyMC model's log density as a function of one flat vector, compiled once for every shape."""

import math
import warnings
from collections import OrderedDict
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile import SharedVariable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.link.numba.dispatch.basic import numba_njit

from ..arrays import Array, Params
from ..blocks import Block
from ..data.observations import Observations
from ..draws.batches import draw_summed_out
from ..draws.relabelled import sampled_groups
from ..mixing import mixing_for
from .model import GRAPHS, INTERPRETED, Definition

_KEPT_MODELS = 32
_compiled: OrderedDict[object, "_Compiled"] = OrderedDict()


class _Compiled:
    """One graph. Every constant, length and row of the model is an argument, so it holds no state."""

    def __init__(self, definition: Definition) -> None:
        built, recorded = definition.build()
        free, point, layout = built.free_RVs, pt.dvector("point"), pt.lvector("layout")
        self.free_names = [variable.name for variable in free]
        self.names = list(recorded)
        self.dims = {name: built.named_vars_to_dims.get(name) for name in self.free_names}
        pieces, place = {}, 0
        for value in built.value_vars:  # the layout lists each variable's start, its end and its shape
            shape = [layout[place + 2 + axis] for axis in range(value.ndim)]
            pieces[value] = pt.specify_shape(
                point[layout[place] : layout[place + 1]].reshape(shape), value.type.shape
            )
            place += 2 + value.ndim
        priors = [term.sum() for term in built.logp(free, jacobian=False, sum=False)]
        params = built.replace_rvs_by_values(list(recorded.values()))
        with built:
            logp = pm.pytensorf.rewrite_pregrad(built.logp())
            gradient = pt.concatenate([own.ravel() for own in pt.grad(logp, built.value_vars)])
            outputs = graph_replace([logp, gradient, pt.stack(priors), *params], pieces)
            shared = [x for x in graph_inputs(outputs) if isinstance(x, SharedVariable)]
            self.arguments = [(variable.name, variable.dtype) for variable in shared]
            givens = {variable: variable.type() for variable in shared}
            outputs = graph_replace(outputs, givens)
            # With fast maths, a model loaded from the disk cache rounds differently from a fresh one.
            # A C compiler would be run only to fold constants, which Python does far sooner.
            with pytensor.config.change_flags(numba__fastmath=False, cxx=""), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Loop fusion failed")  # it changes no result
                function = pm.compile([point, layout, *givens.values()], outputs, mode="NUMBA")
                # Called directly it has no storage of its own, and without the GIL chains run side by side.
                own = function.vm.jit_fn
                cached = type(own._cache).__name__ != "NullCache"
                self.function = numba_njit(own.py_func, final_function=True, nogil=True, cache=cached)
        given = [variable.type() for variable in free]
        transforms = [built.rvs_to_transforms[variable] for variable in free]
        forward = [
            x if way is None else way.forward(x, *rv.owner.inputs)
            for way, x, rv in zip(transforms, given, free)
        ]
        self.forward = pytensor.function(given, forward, mode=INTERPRETED)


def groups_at(
    target: "Target", points: Array, stats: Params, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """The groups of a tree for `points` (n, n_dim), whose `stats` are (n_chains, n_draws)."""
    definition, (values, log_prior) = target.definition, target.expand(points)
    if definition.discrete:
        name, block = definition.discrete.name, Block(definition.model.family, definition.table)
        values[name], log_prior[name] = draw_summed_out(block, values, definition.discrete, rng)
    return sampled_groups(definition.model, definition.table, values, log_prior, stats)


class Target:
    """The posterior of one definition, in the unconstrained coordinates of its PyMC model."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition

    @cached_property
    def compiled(self) -> _Compiled:
        """The graph, which each process looks up or compiles for itself."""
        key = self.definition.structure()
        with GRAPHS:
            if key not in _compiled:
                _compiled[key] = _Compiled(self.definition)
            _compiled.move_to_end(key)
            if len(_compiled) > _KEPT_MODELS:
                _compiled.popitem(last=False)
            return _compiled[key]

    def __getstate__(self) -> dict[str, object]:
        return {name: vars(self)[name] for name in ("definition", "layout", "shapes")}

    def point(self, estimate: Params) -> Array:
        """The flat coordinates (n_dim,) of an estimate. The first call settles their layout."""
        free = self.definition.start(estimate)
        with GRAPHS:
            values = self.compiled.forward(*(free[name] for name in self.compiled.free_names))
        ends = np.cumsum([value.size for value in values])
        self.layout = np.concatenate([[end - own.size, end, *own.shape] for end, own in zip(ends, values)])
        self.shapes = {name: value.shape for name, value in zip(self.compiled.free_names, values)}
        return np.concatenate([value.ravel() for value in values])

    def split(self, points: Array) -> Params:
        """Each free variable's coordinates (n, ...) in `points` (n, n_dim)."""
        pieces = np.split(
            points, np.cumsum([math.prod(shape) for shape in self.shapes.values()])[:-1], axis=1
        )
        return {
            name: own.reshape(len(points), *shape) for (name, shape), own in zip(self.shapes.items(), pieces)
        }

    def joined(self, free: Params) -> Array:
        """The inverse of `split`."""
        return np.hstack(
            [free[name].reshape(len(free[name]), math.prod(shape)) for name, shape in self.shapes.items()]
        )

    def _arguments(self, table: Observations, constants: Params | None = None) -> tuple[Array, ...]:
        definition = self.definition
        lengths = {dim: np.size(labels) for dim, labels in definition.coords.items()}  # type: ignore[arg-type]
        known = lengths | definition.constants | (constants or {}) | definition.arrays(table)
        return self.layout, *(
            np.asarray(known[name]).astype(dtype, "C", "same_kind") for name, dtype in self.compiled.arguments
        )

    @cached_property
    def _all_rows(self) -> tuple[Array, ...]:
        return self._arguments(self.definition.table)

    @cached_property
    def _no_rows(self) -> Observations:
        """One row that counts for nothing, which leaves the prior."""
        return self.definition.table.take(slice(1))._with(weights=np.full(1, 1e-300))

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The log density at a `point` (n_dim,), and its gradient."""
        found = self.compiled.function(point, *self._all_rows)
        return float(found[0]), found[1]

    def _at(self, points: Array, arguments: tuple[Array, ...]) -> list[tuple[Array, ...]]:
        return [self.compiled.function(point, *arguments) for point in np.array(points, order="C")]

    def many(self, points: Array, table: Observations | None = None) -> tuple[Array, Array]:
        """Log densities (n,) and gradients (n, n_dim) at `points`, given the definition's rows or these."""
        found = self._at(points, self._all_rows if table is None else self._arguments(table))
        return np.array([own[0] for own in found]), np.array([own[1] for own in found])

    def prior(self, points: Array) -> tuple[Array, Array]:
        """The same, given no rows."""
        return self.many(points, self._no_rows)

    def log_prior_ratios(self, points: Array, width: float) -> Array:
        """At each point, the log of a prior `width` times as wide over the model's own."""
        wider = self._arguments(self._no_rows, self.definition.half.widened(width))
        return np.array([own[0] for own in self._at(points, wider)]) - self.prior(points)[0]

    def expand(self, points: Array) -> tuple[Params, Params]:
        """Parameters (n, n_components, ...) and each prior's log density (n,) at `points` (n, n_dim)."""
        half, table = self.definition.half, self.definition.table
        priors, *params = map(
            np.array, zip(*(own[2:] for own in self._at(points, self._arguments(self._no_rows))))
        )
        draws = mixing_for(table).completed(table, half.finished(dict(zip(self.compiled.names, params))))
        return draws, half.stated_log_priors(draws, dict(zip(self.compiled.free_names, priors.T)))
