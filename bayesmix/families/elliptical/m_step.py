"""The M-step of Gaussian and t components, under any structure and any loans."""

from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...maximising import Held, Loan, Outcome, call_maximise
from ...numerics.compiling import implements, inlined
from ...numerics.flat import matrix, next_matrix, number, vector
from ...numerics.vectors import add_up, overwrite
from ..absence import absent_and_measured, lost_a_column
from .absent import call_hold_absent
from .layout import Layout, layout_in, parameters_in, statistics_in
from .nu_kernels import Tails, call_step_nu, nu_bound, tails_in
from .structure_kernels import Form, about_means, fitted_under_loans, form_in, loans_needed

_ALL = int(Loan.ALL)


class Options(NamedTuple):
    """What the M-step needs beside the statistics. The address of a kernel that a model does not use is 0."""

    layout: Layout
    form: Form
    tails: Tails
    least_variance: Array
    basis: Array  # from the logs of parts to the family's coordinates; empty for other columns
    fit: int  # the address of the structure's `fit`
    hold_absent: int  # that of `absent.hold_absent`
    step_nu: int  # that of `nu_kernels.step_nu`


@inlined
def _options_in(flat: Array) -> Options:
    parts = layout_in(vector(flat, 0)), form_in(vector(flat, 1)), tails_in(vector(flat, 2))
    addresses = int(number(flat, 5)), int(number(flat, 6)), int(number(flat, 7))
    return Options(*parts, vector(flat, 3), matrix(flat, 4), *addresses)


@implements(call_maximise)
def maximise(
    flat: Array, statistics: Array, sizes: Array, held: Held, bold: bool, params: Array, state: Array
) -> int:
    """Fit the means, the matrices and nu. Only a t without loans has a bolder step."""
    options, n_components = _options_in(flat), sizes.size
    layout, form = options.layout, options.form
    means, matrices, nu = parameters_in(params, layout)
    unmeasured, t_sums, first, second = statistics_in(statistics, n_components, layout)
    absent, measured = absent_and_measured(sizes, unmeasured)
    weights, leaps = np.empty(n_components), bold and layout.heavy and not options.hold_absent
    for k in range(n_components):
        weights[k], leaps = t_sums[k, 0] if layout.heavy else sizes[k], leaps and not held.loans[k]
    new_means, scatter = about_means(first, second, weights)
    for k in range(n_components):
        for j in range(layout.dim):
            new_means[k, j] += means[k, j]

    if n_components > 1 or add_up(unmeasured.ravel()) > 0:  # a whole table's rows were checked on the way in
        needed = loans_needed(form, scatter, sizes, measured, options.least_variance)
        for k in range(n_components):
            too_heavy = n_components > 1 and nu[k] < nu_bound(options.tails, sizes[k], held.copies[k])
            if (_ALL if too_heavy else needed[k]) > held.loans[k]:
                return Outcome.TOO_FEW_ROWS.value
    if lost_a_column(absent, held.absent):
        return Outcome.LOST_COLUMN.value

    if options.hold_absent:
        call_hold_absent(
            options.hold_absent,
            held.absent,
            options.basis,
            form.shared,
            sizes,
            means,
            matrices,
            new_means,
            scatter,
        )
    divisors, stretches = sizes, np.ones(n_components)
    if layout.heavy:
        divisors, stretches = call_step_nu(
            options.step_nu, options.tails, sizes, t_sums, held.loans, leaps, nu
        )
    n_state = state.size // n_components if np.isfinite(add_up(state)) else 0
    fitted, new_state = fitted_under_loans(
        options.fit,
        form,
        scatter,
        divisors,
        matrices,
        next_matrix(state, n_components, n_state)[0],
        held.loans,
        options.least_variance,
    )
    for k in range(n_components):
        for a in range(layout.dim):
            means[k, a] = new_means[k, a]
            for b in range(layout.width):
                matrices[k, a, b] = stretches[k] * fitted[k, a, b]
    overwrite(state[: new_state.size], new_state.ravel())
    return Outcome.SOLVED.value if np.isfinite(add_up(matrices.ravel())) else Outcome.SINGULAR.value
