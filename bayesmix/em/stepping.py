"""Setting up a climb, and running it compiled or from its Python source."""

from functools import partial

from ..arrays import Array
from ..families.interface import Need
from ..interrupts import abandoned_flag, off_the_main_thread
from ..model.estimate import Estimate
from ..model.passes import one_pass
from .climbing import Ascent, Rule, climb
from .links import to_point, to_values
from .methods import Method
from .problem import Problem
from .step import Fixed, step

# Values times components, up to which the longest climb takes under a second and a thread would only cost time.
_QUICK_VALUES = 10_000


def is_compiled(problem: Problem, method: Method) -> bool:
    """Whether a problem's climbs need no Python.

    They do for a family written in NumPy, for rows in several blocks, and for labels that NumPy draws.
    """
    return problem.terms.are_compiled and problem.blocks.only is not None and not method.n_draws


class Stepper:
    """The steps of one climb from the estimate `start`, whose constraints hold throughout."""

    def __init__(self, problem: Problem, method: Method, start: Estimate, seed: int) -> None:
        self.problem, self.method, self.seed, self.held = problem, method, seed, start.held
        self.packing = packing = problem.packing(start)
        values, held = packing.values(start), packing.constraints(problem.held_by(start))
        self.start = to_point(packing.links, values)
        # This is for the Python source. The compiled step gets the first four fields in `_compiled_climb`.
        self.fixed = Fixed(None, None, (0, 0), packing.solvers, held, method.weighted, packing.links, values)  # type: ignore[arg-type]

    def estimate(self, point: Array) -> Estimate:
        """The estimate at a point of the climb."""
        return self.packing.estimate(to_values(self.fixed.links, point, self.fixed.start), self.held)

    def climb(self, rule: Rule, path: Array) -> Ascent:
        """Step from the start until the `rule` says to stop, and write each point to `path` if that has rows."""
        if is_compiled(self.problem, self.method):
            return self._compiled_climb(rule, path)
        return climb.source(self._python_step, self.fixed, self.start, rule, path)

    def _python_step(
        self, fixed: Fixed, point: Array, iteration: int, bold: bool
    ) -> tuple[float, float, Array]:
        """Run the step's source, with a pass that adds up all the problem's blocks."""

        def over_blocks(_: object, of_mixing: Array, of_terms: Array, __: object) -> object:
            return self.problem.add_up(of_mixing, of_terms, self.method, Need.M_STEP, self.seed, iteration)[
                :-1
            ]

        return step.source(fixed._replace(one_pass=over_blocks), point, iteration, bold)

    def _compiled_climb(self, rule: Rule, path: Array) -> Ascent:
        block, terms, n_components = self.problem.blocks.only, self.problem.terms, self.packing.n_components
        assert block is not None
        fixed = self.fixed._replace(
            one_pass=one_pass.address,
            task=block.task(n_components, self.method.allocation, Need.M_STEP, compiled=True),
            statistics_shape=(len(terms.terms), n_components * terms.most_statistics),
            solvers=self.packing.compiled_solvers,
        )
        run, rows = partial(climb, step.address, fixed, self.start), block.prepared.rows
        n_values = block.table.values.size * rows.n_copies * n_components
        if n_values <= _QUICK_VALUES and not rows.ranks.size:  # rows with gaps, which have ranks, are slow
            return run(rule, path)
        # On another thread, so that Ctrl-C need not wait for it.
        return off_the_main_thread(lambda: run(rule._replace(abandoned=abandoned_flag()), path))
