"""An estimate as the one vector that the step of EM works on, and the M-steps laid out along it."""

from functools import cached_property

import numpy as np

from ..arrays import Array, Params
from ..families.protocols import Held
from ..mixing.base import Mixing
from ..model.estimate import Estimate
from ..model.term_list import TermList, spans
from ..numerics.signatures import as_records
from .links import Links
from .step import TERM_SOLVER, Solvers, TermSolver


class Packing:
    """The vector of values of a mixture of `n_components` that has these `terms` and this `mixing`.

    Its M-steps can hold absent columns only if it is made `with_absent`. It holds kernels' addresses, so it serves
    only the process that made it.
    """

    def __init__(
        self, terms: TermList, mixing: Mixing, reference: Params, n_components: int, with_absent: bool
    ) -> None:
        self.terms, self.mixing, self.reference, self.n_components = terms, mixing, reference, n_components
        k = self.n_components
        self.n_mixing = sum(segment.size for segment in mixing.segments(k))
        self.n_parameters = self.n_mixing + k * terms.params_spans[-1][1]
        solvers = [term.solver(term.own(reference), k, with_absent) for term in terms.terms]
        places = np.hstack(
            [
                spans([solver.options.size for solver in solvers]),
                self.n_mixing + k * np.array(terms.params_spans),
                self.n_parameters + k * np.array(terms.state_spans),
                spans([k * len(term.columns) for term in terms.terms]),
            ]
        )
        self.solvers = Solvers(
            [TermSolver(each.maximise, each.log_prior, *own) for each, own in zip(solvers, places.tolist())],
            np.concatenate([solver.options for solver in solvers]),
            mixing.maximise_kernel,
            mixing.log_prior_kernel,
            mixing.kernel_options(),
            k,
            self.n_mixing,
        )

    @cached_property
    def compiled_solvers(self) -> Solvers:
        """The `solvers` as the compiled step takes them."""
        return self.solvers._replace(
            terms=as_records(self.solvers.terms, TERM_SOLVER),
            mixing_maximise=self.mixing.maximise_kernel.address,
            mixing_log_prior=self.mixing.log_prior_kernel.address,
        )

    @cached_property
    def links(self) -> Links:
        """The links between the values and a point."""
        k = self.n_components
        return Links.of(self.mixing.segments(k) + self.terms.segments(self.reference, k))

    def values(self, estimate: Estimate) -> Array:
        """Pack an estimate into a new vector."""
        term_params = self.terms.flat(estimate.components)
        state = self.terms.state(estimate.components, self.n_components)
        return np.concatenate([self.mixing.flat(estimate.mixing), term_params, state])

    def parameters_in(self, values: Array) -> tuple[Array, Array]:
        """View the mixing's parameters and the terms', as a pass takes them."""
        return values[: self.n_mixing], values[self.n_mixing : self.n_parameters]

    def estimate(self, values: Array, held: Held | None) -> Estimate:
        """Unpack a vector into an estimate that has these constraints."""
        (mixing_params, term_params), k = self.parameters_in(values), self.n_components
        return Estimate(
            self.mixing.named(mixing_params, k),
            self.terms.named(term_params, values[self.n_parameters :], k),
            held,
        )
