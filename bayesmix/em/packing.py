"""An estimate as the one vector that the step of EM works on, and the M-steps laid out along it."""

from functools import cached_property
from itertools import chain

import numpy as np

from ..arrays import Array, Params
from ..links import LinkFunctions
from ..maximising import Held, no_prior
from ..mixing.base import Mixing
from ..model.estimate import Estimate, Packed
from ..model.term_list import TermList, spans
from ..numerics.signatures import as_records
from ..parameters import size_of
from .step import PLACED_SOLVER, PlacedSolver, Solvers


class Packing:
    """The vector of values of a mixture of `n_components` that has these `terms` and this `mixing`.

    Only one made `with_absent` lets a component borrow a column that its rows lack. It holds kernels' addresses, so
    it serves only the process that made it.
    """

    def __init__(
        self, terms: TermList, mixing: Mixing, reference: Params, n_components: int, with_absent: bool
    ) -> None:
        self.terms, self.mixing, self.reference, self.n_components = terms, mixing, reference, n_components
        k = n_components
        self.n_mixing = sum(segment.size for segment in mixing.segments(k))
        self.n_parameters = self.n_mixing + k * terms.width
        solvers = [*(term.solver(reference, k, with_absent) for term in terms), mixing.solver(k)]
        options = [solver.options for solver in solvers]
        places = zip(
            spans([each.size for each in options]),
            [*spans([k * term.width for term in terms], self.n_mixing), (0, self.n_mixing)],
            spans([*(k * size_of(term.state_shapes) for term in terms), 0], self.n_parameters),
            spans([*(len(term.columns) for term in terms), 0]),
        )
        placed = [PlacedSolver(*solver[:2], *chain(*own)) for solver, own in zip(solvers, places)]
        self.solvers = Solvers(placed, np.concatenate(options))
        self.nothing_held = Held.nothing(k, len(terms.columns))
        self.has_priors = any(solver.log_prior is not no_prior for solver in solvers)

    @cached_property
    def compiled_solvers(self) -> Solvers:
        """The `solvers` as the compiled step takes them."""
        return self.solvers._replace(each=as_records(self.solvers.each, PLACED_SOLVER))

    @cached_property
    def links(self) -> LinkFunctions:
        """The links between the values and a point."""
        k = self.n_components
        of_terms = [segment for term in self.terms for segment in term.segments(self.reference, k)]
        return LinkFunctions.of(self.mixing.segments(k) + of_terms)

    def values(self, estimate: Estimate) -> Array:
        """Pack an estimate into a new vector."""
        of_terms = self.terms.flat(estimate), self.terms.state(estimate)
        return np.concatenate([self.mixing.flat(estimate.mixing), *of_terms])

    def parameters_in(self, values: Array) -> tuple[Array, Array]:
        """View the mixing's parameters and the terms', as a pass takes them."""
        return values[: self.n_mixing], values[self.n_mixing : self.n_parameters]

    def estimate(self, values: Array, held: Held | None) -> Estimate:
        """Unpack a vector into an estimate that has these constraints."""
        packed = Packed(self.terms, self.parameters_in(values)[1], values[self.n_parameters :])
        return Estimate(self.mixing.named(values[: self.n_mixing], self.n_components), packed, held)
