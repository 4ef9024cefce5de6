"""The report of fits that were made one by one."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from ..checks.starts import StartSensitivity
from ..comparison.aligning import as_comparison
from ..comparison.background import Checks
from ..comparison.result import Comparison
from ..display import stage
from ..interrupts import interruptible
from ..report.folder import prepared_folder, write_results
from ..report.page import Source, checked_rows, write_page
from ..results.base import Fit
from ..results.point import PointFit
from ..second_process import SecondProcess
from ..selection.result import Selection
from .calls import analyse_call, source


@interruptible
def write_report(
    result: Comparison | Mapping[str, Fit] | Fit,
    out: str | PathLike[str],
    *,
    title: str = "Mixture analysis",
    rows: pd.DataFrame | None = None,
    starts: StartSensitivity | None = None,
    selection: Selection | None = None,
    notes: Sequence[str] = (),
    command: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
) -> Path:
    """Write ``report.html``, ``assignments.csv``, the figures and the saved fits into a folder.

    Parameters
    ----------
    result : Comparison, mapping from name to fit, or fit
    out : str or path
        The folder, which is made if need be. An earlier report in it is replaced.
    title : str
    rows : DataFrame of shape (n_rows, any), optional
        The rows for ``assignments.csv``, in the fitted order, if they have more columns than were fitted.
        The clusters are tabulated against those.
    starts : StartSensitivity, optional
        By default it is run now, with the fits' methods.
    selection : Selection, optional
        By default it is run now: the default search, from one component fewer to one more.
    notes : sequence of str
        What the reader should know about the data.
    command : str, optional
        How to reproduce the report. By default, the Python calls.
    overwrite : bool
        Also replace files of the same names that bayesmix did not write.
    workers : int, optional
        For the further fits: the starts, the other models and, unless the comparison has one, the bootstrap.

    Returns
    -------
    Path
        Of the page.
    """
    comparison = as_comparison(result)
    rows = checked_rows(comparison, rows)
    folder = prepared_folder(Path(out), comparison.fits, overwrite)
    kind = comparison.fits[comparison.reference].model.family.kind

    def call(changes: dict[str, object]) -> str:
        return analyse_call({"kind": kind} | changes)

    origin = Source(title, rows, tuple(notes), command or _calls(comparison), call)
    with SecondProcess(workers, [__name__]) as helper:
        # First, so that nothing later can lose them.
        write_results(comparison, folder, rows, overwrite, helper)
        with stage("Resampling, and trying other starts and other models"):
            checks = Checks(comparison, helper, workers, starts=starts, selection=selection)
            context = checks.background(comparison)
            comparison = checks.with_bootstrap(comparison)
        return write_page(comparison, context, origin, folder, overwrite, helper)


def _calls(comparison: Comparison) -> str:
    model = None
    lines = [
        "import bayesmix as bm",
        "# data is the fitted table. Add any other options that were given to fit or sample.",
        "fits = {}",
    ]
    for name, fit in comparison.fits.items():
        if fit.model != model:
            model = fit.model
            lines.append(f"model = {source(model)}")
        lines.append(f"fits[{name!r}] = {_call_of(fit)}")
    return "\n".join([*lines, 'bm.write_report(fits, "report")'])


def _call_of(fit: Fit) -> str:
    ending = f"random_seed={fit.random_seed})"
    if isinstance(fit, PointFit):
        return f"bm.fit(model, data, method={fit.method!r}, {ending}"
    if getattr(fit, "foreign", False):
        return f"bm.from_idata(model, data, idata, {ending}  # idata holds your own draws"
    method = "method='laplace', " if getattr(fit, "approximate", False) else ""
    return f"bm.sample(model, data, {method}{ending}"
