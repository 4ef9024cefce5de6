"""The information criteria of a point estimate."""

import numpy as np


def information_criteria(
    log_likelihood: float, n_parameters: float, n_rows: float, assignment_cost: float
) -> dict[str, float]:
    """Return AIC, BIC and ICL by their names in lower case. Lower is better.

    The `log_likelihood` must leave out any gain from taking rounded values as exact. The `assignment_cost` is minus
    the sum of the logs of each row's largest membership.
    """
    bic = n_parameters * float(np.log(n_rows)) - 2 * log_likelihood
    return {"aic": 2 * n_parameters - 2 * log_likelihood, "bic": bic, "icl": bic + 2 * assignment_cost}
