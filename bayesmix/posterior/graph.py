"""A PyMC model's log density and gradient as a graph of one flat vector, built once for every shape."""

import warnings
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import rewrite_graph
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.link.numba.dispatch.basic import numba_njit

from ..arrays import Array, Params
from ..draws.tree import OBSERVED
from .pymc.model import INTERPRETED, Definition, graph_work
from .replay import Program, record

type Function = Callable[[Array], Sequence[Array]]

# Among the outputs: the log density and its gradient; each prior's log density, the parameters and the free variables.
DENSITY, VALUES = slice(2), slice(2, None)
_KEPT_GRAPHS = 32  # more would hold memory, and with fewer a long comparison would build them again
_graphs: OrderedDict[object, "Graph"] = OrderedDict()


class Graph:
    """Every constant, length and row of the model is an argument, so it holds no state."""

    def __init__(self, definition: Definition) -> None:
        built, params, recorded = definition.build()
        with built:
            pm.Potential(OBSERVED, definition.log_likelihood(params))
        free, self.point, layout = built.free_RVs, pt.dvector("point"), pt.lvector("layout")
        self.free_names = [variable.name for variable in free]
        self.names = list(recorded)
        self.dims = {name: built.named_vars_to_dims.get(name) for name in self.free_names}
        pieces, place = {}, 0
        for value in built.value_vars:  # the layout lists each variable's start, its end and its shape
            shape = [layout[place + 2 + axis] for axis in range(value.ndim)]
            pieces[value] = pt.specify_shape(
                self.point[layout[place] : layout[place + 1]].reshape(shape), value.type.shape
            )
            place += 2 + value.ndim
        priors = [term.sum() for term in built.logp(free, jacobian=False, sum=False)]
        values = built.replace_rvs_by_values([*recorded.values(), *free])
        logp = pm.pytensorf.rewrite_pregrad(built.logp())
        gradient = pt.concatenate([part.ravel() for part in pt.grad(logp, built.value_vars)])
        outputs = graph_replace([logp, gradient, pt.stack(priors), *values], pieces)
        givens = {x: x.type(x.name) for x in graph_inputs(outputs) if isinstance(x, SharedVariable)}
        self.arguments = [layout, *givens.values()]
        rewrites = "canonicalize", "stabilize", "local_remove_check_parameter"
        self.outputs = rewrite_graph(graph_replace(outputs, givens), include=rewrites)
        given = [variable.type() for variable in free]
        transforms = [built.rvs_to_transforms[variable] for variable in free]
        forward = [
            x if way is None else way.forward(x, *rv.owner.inputs)
            for way, x, rv in zip(transforms, given, free)
        ]
        self.forward = pytensor.function(given, forward, mode=INTERPRETED)

    def program(self, part: slice, n_dim: int, known: Params, rows: Params) -> Program:
        """Some outputs as a program whose inputs are the point, and arrays of the same shapes as `rows`."""
        by_name = {x.name: x for x in self.arguments}
        # An array of the rows that the graph does not use is still an input, so that callers can pass them all.
        shapes = {by_name.get(name, pt.dscalar(name)): array.shape for name, array in rows.items()}
        constants = {x: np.asarray(known[x.name], x.dtype) for x in self.arguments if x.name not in rows}
        with graph_work():
            return record({self.point: (n_dim,), **shapes}, constants, self.outputs[part])

    def compiled(self, part: slice, arrays: Params) -> Function:
        """Some outputs as a function of the point, by PyTensor's compiler."""
        arguments = [np.asarray(arrays[x.name]).astype(x.dtype, "C", "same_kind") for x in self.arguments]
        with graph_work():
            function = self._compiled
        return lambda point: function(point, *arguments)[part]

    @cached_property
    def _compiled(self) -> Callable[..., tuple[Array, ...]]:
        # With fast maths, a model loaded from the disk cache rounds differently from a fresh one.
        with pytensor.config.change_flags(numba__fastmath=False), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Loop fusion failed")  # it changes no result
            inputs = [self.point, *self.arguments]
            jitted = pytensor.function(inputs, self.outputs, mode="NUMBA", on_unused_input="ignore").vm.jit_fn
            # Called directly it has no storage of its own, and without the GIL chains run side by side.
            cached = type(jitted._cache).__name__ != "NullCache"
            return numba_njit(jitted.py_func, final_function=True, nogil=True, cache=cached)


def graph_of(definition: Definition) -> Graph:
    """The definition's graph, which it shares with all others of its structure."""
    key = definition.structure()
    with graph_work():
        if key not in _graphs:
            _graphs[key] = Graph(definition)
        _graphs.move_to_end(key)
        if len(_graphs) > _KEPT_GRAPHS:
            _graphs.popitem(last=False)
        return _graphs[key]
