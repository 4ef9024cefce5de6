"""`compare`, which checks that fits are of the same rows and numbers their components alike."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..checks.bootstrap import Bootstrap
from ..errors import DataError
from ..interrupts import interruptible
from ..partitions.relabelling import match_components
from ..results.base import Fit, check_ci_prob, require_all_rows
from ..results.point import PointFit
from .matching import classes_of, named_fits, same_rows
from .result import Comparison


@interruptible
def compare(
    fits: Mapping[str, Fit] | Sequence[Fit],
    truth: ArrayLike | None = None,
    *,
    ci_prob: float = 0.89,
    bootstrap: Bootstrap | None = None,
) -> Comparison:
    """Align the components of several fits of the same rows, and compare them.

    Parameters
    ----------
    fits : mapping from name to fit, or sequence of fits
        Point fits and posteriors, of any families and numbers of components.
    truth : array or Series of shape (n_rows,), optional
        Known classes. A Series with the rows' names is matched by name. Missing classes are left out.
    ci_prob : float
        The probability inside each interval.
    bootstrap : Bootstrap, optional
        Of one of the point fits. Its intervals are set beside the posterior's.

    Returns
    -------
    Comparison
    """
    named = named_fits(fits)
    check_ci_prob(ci_prob)
    reference = next(
        (name for name, fit in named.items() if not isinstance(fit, PointFit)), next(iter(named))
    )
    base = named[reference]
    for name, fit in named.items():
        require_all_rows(fit)
        if not same_rows(fit.table, base.table):
            raise DataError(f"{name!r} and {reference!r} were not fitted to the same rows in the same order.")
    shares = base.memberships * base.table.counted[:, None]
    alignment = {name: match_components(fit.memberships, shares) for name, fit in named.items()}
    alignment[reference] = np.arange(base.model.n_components)
    classes = None if truth is None else classes_of(truth, base.table)
    for fit in named.values():  # a label that was given is no test of a fit
        if classes is not None and fit.table.labels is not None:
            classes = classes.mask(fit.table.labels >= 0)
    if classes is not None and classes.isna().all():
        raise DataError(
            "Every row of truth was given as a known label, so none is left to score. Leave truth out."
        )
    result = Comparison(named, reference, alignment, classes, ci_prob, bootstrap)
    resampled = getattr(bootstrap, "fit", None)
    if bootstrap is not None and not any(named[name] is resampled for name in result.comparable):
        raise DataError(
            f"bootstrap must be the result of bootstrap for one of these fits, with the model of {reference!r}."
        )
    return result


def as_comparison(result: Comparison | Mapping[str, Fit] | Sequence[Fit] | Fit) -> Comparison:
    """A comparison, from itself, from one fit or from several."""
    if isinstance(result, Comparison):
        return result
    return compare([result] if isinstance(result, Fit) else result)
