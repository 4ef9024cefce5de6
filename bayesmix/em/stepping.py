"""Setting up a climb, and running it compiled or from its Python source."""

from collections.abc import Callable
from functools import partial

from ..arrays import Array
from ..families.interface import Need
from ..interrupts import abandoned_flag, off_the_main_thread, on_the_main_thread
from ..links import to_point, to_values
from ..model.estimate import Estimate
from ..model.passes import Totals, one_pass
from ..parallel import out_of_turn
from .climbing import Ascent, Rule, climb
from .methods import Method
from .problem import Problem
from .step import Fixed, step

# Values times components, up to which the longest climb takes under a second and a thread would only cost time.
_QUICK_VALUES = 10_000


def is_compiled(problem: Problem, method: Method) -> bool:
    """Whether a problem's climbs run without Python.

    They need Python if a family is written in NumPy, if the rows are in several blocks, or if labels are drawn.
    """
    return problem.terms.are_compiled and problem.blocks.only is not None and not method.n_draws


class Stepper:
    """The steps of one climb from the estimate `start`, whose constraints hold throughout."""

    def __init__(self, problem: Problem, method: Method, start: Estimate, seed: int) -> None:
        self.problem, self.method, self.seed, self.held = problem, method, seed, start.held
        self.packing = problem.packing(start)
        self.first_values = self.packing.values(start)
        self.first_point = to_point(self.packing.links, self.first_values)
        held = problem.held_for_kernels(start)
        self._fixed: Callable[..., Fixed] = partial(
            Fixed, held=held, weighted=method.weighted, links=self.packing.links, start=self.first_values
        )

    def estimate(self, point: Array) -> Estimate:
        """The estimate at a point of the climb."""
        return self.packing.estimate(to_values(self.packing.links, point, self.first_values), self.held)

    def climb(self, rule: Rule, path: Array) -> Ascent:
        """Step from the start until the `rule` says to stop, and write each point to `path` if that has rows."""
        if is_compiled(self.problem, self.method):
            return self._compiled_climb(rule, path)
        return climb.source(self._python_step, None, self.first_point, rule, path)

    def _python_step(self, _: None, point: Array, iteration: int, bold: bool) -> tuple[float, float, Array]:
        """Run the step's Python source, with a function in place of its pass that adds up a pass over each block."""

        def over_blocks(task: None, mixing_params: Array, term_params: Array, statistics: Array) -> Totals:
            sums = self.problem.add_up(
                mixing_params, term_params, self.method, Need.M_STEP, self.seed, iteration
            )
            return sums.objective, sums.log_likelihood, sums.sizes, sums.statistics

        return step.source(
            self._fixed(over_blocks, None, (0, 0), self.packing.solvers), point, iteration, bold
        )

    def _compiled_climb(self, rule: Rule, path: Array) -> Ascent:
        block, n_components = self.problem.blocks.only, self.packing.n_components
        assert block is not None
        task = block.task(n_components, self.method.allocation, Need.M_STEP, compiled=True)
        fixed = self._fixed(
            one_pass.address, task, block.statistics_shape(n_components), self.packing.compiled_solvers
        )
        run, rows = partial(climb, step.address, fixed, self.first_point), block.prepared
        n_values = block.table.values.size * rows.n_copies * n_components
        has_gaps = len(rows.readers) > len(self.problem.terms)  # such rows are slow
        if (n_values <= _QUICK_VALUES and not has_gaps) or not on_the_main_thread():
            return out_of_turn(run, rule, path)
        # On another thread, so that Ctrl-C need not wait for it.
        return off_the_main_thread(lambda: run(rule._replace(abandoned=abandoned_flag()), path))
