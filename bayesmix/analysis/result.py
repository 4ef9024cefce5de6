"""The value that a whole analysis gives."""

import html
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path

import pandas as pd

from ..comparison.background import Background
from ..comparison.result import Comparison
from ..display import Printable, Section
from ..errors import DataError
from ..report.answers import all_findings
from ..report.findings import Finding
from ..results.base import Fit
from ..second_process import SecondProcess
from ..selection.result import Selection
from .calls import analyse_call


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Printable):
    """The choice of a model, its fits by each method, and what they show.

    Attributes
    ----------
    selection : Selection
        The models that were tried.
    comparison : Comparison
        The fits side by side. For a Dask collection it describes a subsample of the rows.
    fits : dict from name to fit
        ``"em"``, ``"cem"``, ``"dynamic"`` and ``"posterior"``, where they could be made.
    notes : tuple of str
        What happened on the way.
    finished : bool
        False if it was interrupted. It then holds the stages that had ended.
    workers : int or None
        The cores that its report may use.
    """

    selection: Selection
    comparison: Comparison
    fits: dict[str, Fit]
    background: Background
    # The call's options, for advice that can be pasted.
    options: dict[str, object] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    finished: bool = False
    workers: int | None = None

    @property
    def best(self) -> Fit:
        """The fit that the findings describe: the posterior if there is one, or else EM's."""
        return self.fits[self.comparison.reference]

    @cached_property
    def _answers(self) -> list[Finding]:
        return all_findings(self.comparison, self.background)

    def _call(self, changes: dict[str, object]) -> str:
        """The call that repeats this analysis with some options changed."""
        return analyse_call(self.options | changes)

    @property
    def findings(self) -> pd.DataFrame:
        """A row for each ``question``, with its ``answer`` and ``explanation``. Bad news ends with what to do."""
        rows = [(found.question, found.answer, found.explanation(self._call)) for found in self._answers]
        return pd.DataFrame(rows, columns=["question", "answer", "explanation"])

    def sections(self) -> list[Section]:
        """The sentences and tables that are printed, in order."""
        return [
            *self.notes,
            *(f"{row.question} {row.answer}. {row.explanation}" for row in self.findings.itertuples()),
        ]

    def _repr_html_(self) -> str:
        from ..report.sections import leading_figure  # it brings in Matplotlib

        notes = [f"<p>{html.escape(note)}</p>" for note in self.notes]
        answers = [
            f"<p><b>{html.escape(f'{row.question} {row.answer}.')}</b> {html.escape(row.explanation)}</p>"
            for row in self.findings.itertuples()
        ]
        picture = b64encode(leading_figure(self.comparison)).decode()
        image = f'<img alt="The rows, coloured by cluster" src="data:image/png;base64,{picture}">'
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join([*notes, *answers])}{image}</div>'

    def write_report(
        self,
        folder: str | PathLike[str],
        *,
        title: str = "Mixture analysis",
        rows: pd.DataFrame | None = None,
        notes: Sequence[str] = (),
        overwrite: bool = False,
    ) -> Path:
        """Write ``report.html``, ``assignments.csv``, the figures and the saved fits. It fits nothing.

        The options are those of `write_report`. Returns the path of the page.
        """
        from ..report.page import Source, write_page  # it brings in Matplotlib

        if not self.best.all_rows and rows is not None:
            raise DataError(
                "The report of a Dask collection describes a subsample of its rows. Leave out rows."
            )
        source = Source(
            title, rows, (*notes, *self.notes), f'{self._call({})}.write_report("report")', self._call
        )
        with SecondProcess(self.workers, ["bayesmix.rendering"]) as helper:
            return write_page(
                self.comparison, self.background, source, Path(folder), overwrite, helper, self.fits
            )
