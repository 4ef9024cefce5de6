"""Compiled models, kept for reuse, and the chains that nutpie runs on them."""

from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import nutpie
import pyarrow
import pytensor
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph

from ..arrays import Array, Params
from ..display import progress
from ..errors import FitError
from ..families.base import split_like
from .halves.base import Half
from .model import INTERPRETED, assemble, constants_of

_KEPT_MODELS = 32
_MOST_LOW_RANK = 200  # with more coordinates, warm-up has too few draws to learn their correlations
_STATS = ("diverging", "energy", "logp", "step_size", "n_steps", "depth")
_compiled: OrderedDict[Any, Any] = OrderedDict()


class _Compiled:
    """One structure's log density, and the maps between its variables and NUTS's flat coordinates."""

    def __init__(self, half: Half) -> None:
        built = assemble(half)
        # With fast maths, a model loaded from the disk cache rounds differently from a fresh one.
        # A C compiler would be run only to fold constants, which Python does far sooner.
        with pytensor.config.change_flags(numba__fastmath=False, cxx=""):
            self.nutpie = nutpie.compile_pymc_model(built, var_names=[], jitter_rvs=set())
        free, values = built.free_RVs, built.value_vars
        self.free_names = [variable.name for variable in free]
        self.layout = {value.name: np.empty(self.nutpie.shapes[value.name]) for value in values}
        self.names = [name for name in ("weights", *half.family.dims) if name in built.named_vars]
        constants = {built[name]: built[name].type() for name in constants_of(half)}

        def function(inputs: list[Any], outputs: list[Any]) -> Any:
            inputs = [*inputs, *constants.values()]
            return pytensor.function(
                inputs, outputs, givens=constants, mode=INTERPRETED, on_unused_input="ignore"
            )

        given = [variable.type() for variable in free]
        transforms = [built.rvs_to_transforms[variable] for variable in free]
        self.forward = function(
            given, [x if way is None else way.forward(x) for way, x in zip(transforms, given)]
        )
        outputs = built.replace_rvs_by_values([built[name] for name in self.names])
        outputs += [term.sum() for term in built.logp(free, jacobian=False, sum=False)]
        batched = {value: pt.tensor(shape=(None, *value.type.shape), dtype=value.dtype) for value in values}
        self.backward = function(list(batched.values()), vectorize_graph(outputs, batched))


@dataclass(frozen=True)
class Chains:
    """NUTS's flat coordinates (n_chains, n_draws, n_dim), and its statistics (n_chains, n_draws)."""

    points: Array
    stats: Params

    def then(self, more: "Chains") -> "Chains":
        """These chains followed by their continuation."""
        stats = {name: np.hstack([value, more.stats[name]]) for name, value in self.stats.items()}
        return Chains(np.hstack([self.points, more.points]), stats)


class Sampler:
    """A compiled model with one table's rows and priors swapped in."""

    def __init__(self, half: Half) -> None:
        key = (
            type(half),
            type(half.family),
            half.structure(),
            half.model.n_components,
            len(half.table.columns),
        )
        self.compiled = _compiled[key] = _compiled.pop(key, None) or _Compiled(half)
        if len(_compiled) > _KEPT_MODELS:
            _compiled.popitem(last=False)
        self.half, self.constants = half, constants_of(half)
        used = {variable.name for variable in self.compiled.nutpie.shared_var_keys}
        data = self.constants | half.arrays(half.table.values)
        self.nutpie = self.compiled.nutpie.with_data(**{name: data[name] for name in data if name in used})

    def point(self, weights: Array, params: Params) -> Array:
        """The flat coordinates (n_dim,) of these parameters."""
        free = {"weights": weights} | self.half.start(params)
        values = self.compiled.forward(
            *(free[name] for name in self.compiled.free_names), *self.constants.values()
        )
        return np.concatenate([value.ravel() for value in values])

    def expand(self, points: Array) -> tuple[Params, Params]:
        """Parameters (n, n_components, ...) and each prior's log density (n,) at `points` (n, n_dim)."""
        compiled = self.compiled
        places = split_like(np.arange(points.shape[1]), compiled.layout).values()
        with np.errstate(all="ignore"):
            values = compiled.backward(*(points[:, place] for place in places), *self.constants.values())
        dims = {"weights": ()} | self.half.family.dims
        draws = {
            name: np.array(np.broadcast_to(value, (len(points), *value.shape[-1 - len(dims[name]) :])))
            for name, value in zip(compiled.names, values)
        }
        return draws, dict(zip(compiled.free_names, values[len(draws) :]))

    def run(
        self, starts: Array, draws: int, tune: int, target_accept: float, seeds: Array, workers: int
    ) -> Chains:
        """One chain from each of `starts` (n_chains, n_dim), `workers` at a time."""
        # nutpie tells an initial-point function its seed but not its chain, so each chain runs by itself.
        done = np.zeros(len(starts), int)
        running: dict[int, Any] = {}
        traces: dict[int, tuple[Array, Params]] = {}

        def launch(chain: int) -> Any:
            def report(chains: Any) -> None:
                done[chain] = chains[0].finished_draws

            model = replace(self.nutpie, initial_point_func=lambda seed: starts[chain].copy())
            options = {
                "draws": draws,
                "tune": tune,
                "seed": int(seeds[chain]),
                "target_accept": target_accept,
                "adaptation": "low_rank" if starts.shape[1] <= _MOST_LOW_RANK else "diag",
            }
            return nutpie.sample(
                model,
                chains=1,
                blocking=False,
                progress_bar=False,
                progress_callback=report,
                return_raw_trace=True,
                **options,
            )

        try:
            with progress("Sampling", len(starts) * (draws + tune)) as bar:
                while len(traces) < len(starts):
                    while len(running) < workers and (chain := len(running) + len(traces)) < len(starts):
                        running[chain] = launch(chain)
                    for chain in list(running):
                        with suppress(TimeoutError):
                            traces[chain] = self._unpack(running[chain].wait(timeout=0.005), draws)
                            del running[chain]
                    bar.update(done.sum() - bar.n)
        except RuntimeError as error:
            raise FitError(
                f"NUTS could not run: {str(error).splitlines()[0]}. Try fewer components."
            ) from error
        except KeyboardInterrupt:
            for sampler in running.values():
                sampler.cancel()
            raise
        stats = {name: np.array([traces[chain][1][name] for chain in sorted(traces)]) for name in _STATS}
        stats["lp"], stats["tree_depth"] = stats.pop("logp"), stats.pop("depth")
        return Chains(np.array([traces[chain][0] for chain in sorted(traces)]), stats)

    def _unpack(self, trace: Any, draws: int) -> tuple[Array, Params]:
        (values,), (stats,) = trace.get_arrow_trace()
        columns = (pyarrow.array(values.column(name))[-draws:].flatten() for name in self.compiled.layout)
        points = np.hstack([column.to_numpy().reshape(draws, -1) for column in columns])
        return points, {name: pyarrow.array(stats.column(name))[-draws:].to_numpy(False) for name in _STATS}
