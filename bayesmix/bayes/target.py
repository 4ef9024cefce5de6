"""A PyMC model's log density as a function of one flat vector, compiled once for every shape."""

from collections import OrderedDict
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.link.numba.dispatch.basic import numba_njit

from ..arrays import Array, Params
from ..data.observations import Observations
from ..mixing import mixing_for
from .model import GRAPHS, INTERPRETED, Definition

_KEPT_MODELS = 32
_compiled: OrderedDict[object, "_Compiled"] = OrderedDict()


class _Compiled:
    """One graph. Every constant, length and row of the model is an argument, so it holds no state."""

    def __init__(self, definition: Definition) -> None:
        built = definition.build()
        free, point, layout = built.free_RVs, pt.dvector("point"), pt.lvector("layout")
        self.free_names = [variable.name for variable in free]
        self.names = list(definition.recorded)
        pieces, place = {}, 0
        for value in built.value_vars:  # the layout lists each variable's start, its end and its shape
            shape = [layout[place + 2 + axis] for axis in range(value.ndim)]
            pieces[value] = pt.specify_shape(
                point[layout[place] : layout[place + 1]].reshape(shape), value.type.shape
            )
            place += 2 + value.ndim
        priors = [term.sum() for term in built.logp(free, jacobian=False, sum=False)]
        params = built.replace_rvs_by_values(list(definition.recorded.values()))
        logp, *others = graph_replace([built.logp(), pt.stack(priors), *params], pieces)
        with built:
            logp = pm.pytensorf.rewrite_pregrad(logp)
            outputs = [logp, pt.grad(logp, point), *others]
            shared = [x for x in graph_inputs(outputs) if isinstance(x, SharedVariable)]
            self.arguments = [(variable.name, variable.dtype) for variable in shared]
            givens = {variable: variable.type() for variable in shared}
            outputs = graph_replace(outputs, givens)
            # With fast maths, a model loaded from the disk cache rounds differently from a fresh one.
            # A C compiler would be run only to fold constants, which Python does far sooner.
            with pytensor.config.change_flags(numba__fastmath=False, cxx=""):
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


class Target:
    """The posterior of one definition, in the unconstrained coordinates of its PyMC model."""

    def __init__(self, definition: Definition) -> None:
        key = definition.structure()
        with GRAPHS:
            if key not in _compiled:
                _compiled[key] = _Compiled(definition)
            self.compiled = _compiled[key]
            _compiled.move_to_end(key)
            if len(_compiled) > _KEPT_MODELS:
                _compiled.popitem(last=False)
        self.definition = definition

    def point(self, estimate: Params) -> Array:
        """The flat coordinates (n_dim,) of an estimate. The first call settles their layout."""
        free = self.definition.start(estimate)
        with GRAPHS:
            values = self.compiled.forward(*(free[name] for name in self.compiled.free_names))
        ends = np.cumsum([value.size for value in values])
        self.layout = np.concatenate([[end - own.size, end, *own.shape] for end, own in zip(ends, values)])
        return np.concatenate([value.ravel() for value in values])

    def _arguments(self, table: Observations) -> tuple[Array, ...]:
        definition = self.definition
        lengths = {dim: np.size(labels) for dim, labels in definition.coords.items()}  # type: ignore[arg-type]
        known = lengths | definition.constants | definition.arrays(table)
        return self.layout, *(
            np.array(known[name], dtype, order="C") for name, dtype in self.compiled.arguments
        )

    @cached_property
    def _all_rows(self) -> tuple[Array, ...]:
        return self._arguments(self.definition.table)

    @cached_property
    def _one_row(self) -> tuple[Array, ...]:
        return self._arguments(self.definition.table.take(slice(1)))

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The log density at a `point` (n_dim,), and its gradient."""
        found = self.compiled.function(point, *self._all_rows)
        return float(found[0]), found[1]

    def expand(self, points: Array) -> tuple[Params, Params]:
        """Parameters (n, n_components, ...) and each prior's log density (n,) at `points` (n, n_dim)."""
        found = [self.compiled.function(point, *self._one_row)[2:] for point in np.array(points, order="C")]
        priors, *params = map(np.array, zip(*found))
        draws = self.definition.half.finished(dict(zip(self.compiled.names, params)))
        draws = mixing_for(self.definition.table).completed(self.definition.table, draws)
        log_priors = dict(zip(self.compiled.free_names, priors.T))
        return draws, self.definition.half.stated_log_priors(draws, log_priors)
