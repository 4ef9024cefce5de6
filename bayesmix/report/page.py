"""One self-contained page, with the files that go with it."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import jinja2
import pandas as pd

from ..comparison.background import Background
from ..comparison.result import Comparison
from ..data.row_names import in_order_of
from ..data.tally import copies
from ..display import stage, table_html
from ..errors import DataError
from ..io.saved_fits import library_versions
from ..io.writing import check_target, signed, write_bytes
from ..results.base import Fit
from ..selection.words import model_name
from . import sections
from .answers import all_findings
from .choice import other_clusterings
from .exhibits import Exhibit
from .findings import Advice, Finding
from .methods_paragraph import methods_paragraph
from .spreadsheet import beside, write_csv


@dataclass(frozen=True)
class Source:
    """Where a report comes from. `again` gives the command or call that repeats it with some options changed."""

    title: str
    rows: pd.DataFrame | None
    notes: Sequence[str]
    command: str
    again: Callable[[dict[str, object]], str]


def checked_rows(comparison: Comparison, rows: pd.DataFrame | None) -> pd.DataFrame:
    """The rows for ``assignments.csv``: the fitted ones, unless a wider table of them is given."""
    fit = comparison.fits[comparison.reference]
    rows = fit.data if rows is None else rows
    if not isinstance(rows, pd.DataFrame) or len(rows) != len(fit.table):
        raise DataError(f"rows must be a DataFrame of the {len(fit.table):,} fitted rows.")
    return (
        rows
        if fit.table.index.equals(pd.RangeIndex(len(rows)))
        else in_order_of(fit.table.index, rows, "rows")
    )


def prepared_folder(out: Path, fit_names: Iterable[str], overwrite: bool) -> Path:
    """The folder, checked and made."""
    folder = out.expanduser()
    check_folder(folder, fit_names, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def write_page(
    comparison: Comparison,
    context: Background,
    source: Source,
    out: Path,
    overwrite: bool,
    to_save: Mapping[str, Fit] | None = None,
) -> Path:
    """Lay out the results, with their files. `to_save` are the fits of all the rows, if those compared are not."""
    fit, rows = comparison.fits[comparison.reference], checked_rows(comparison, source.rows)
    folder = prepared_folder(out, comparison.fits, overwrite)
    # First, so that nothing later can lose them.
    saved = write_results(comparison, folder, rows, overwrite, to_save, context)
    (folder / "figures").mkdir(exist_ok=True)
    with stage("The report"):
        body = {
            "Along the sequence": list(sections.zones(comparison)),
            "The clusters": list(sections.clusters(comparison, rows)),
            "How many clusters?": list(sections.how_many(comparison, context.selection)),
            "What is in doubt": list(sections.doubts(comparison)),
            "The methods side by side": list(sections.methods(comparison)),
            "The estimates": list(sections.estimates(comparison)),
            "The starts": list(sections.starts(comparison, context.starts)) if context.starts else [],
            "The model against the data": list(sections.fit_quality(context)),
        }
    figures = [exhibit for exhibit in chain.from_iterable(body.values()) if exhibit.name]
    _write_figures(figures, folder / "figures", overwrite)
    pages = jinja2.Environment(loader=jinja2.PackageLoader("bayesmix.report", "."), autoescape=True)
    pages.filters |= {"table": table_html, "base64": lambda image: b64encode(image).decode()}
    page = pages.get_template("page.html").render(
        title=source.title,
        fit=fit,
        reference=comparison.reference,
        model_name=model_name(fit.model.family.label),
        n_rows=int(copies(fit.table).sum()),
        notes=[*source.notes, *fit.table.notes],
        findings=for_saved_fits(all_findings(comparison, context), comparison, folder),
        again=source.again,
        body=body,
        saved=saved,
        command=source.command,
        methods=methods_paragraph(
            comparison, context, not (to_save or comparison.fits)[comparison.reference].all_rows
        ),
        versions=library_versions(),
    )
    write_bytes(folder / "report.html", page.encode(), overwrite=overwrite)
    return folder / "report.html"


def _write_figures(figures: list[Exhibit], folder: Path, overwrite: bool) -> None:
    for figure in figures:
        write_bytes(folder / f"{figure.name}.png", figure.wide, overwrite=overwrite)
        write_bytes(folder / f"{figure.name}.svg", figure.svg, overwrite=overwrite)
    captions = "".join(f"\n**{figure.name}.svg** {figure.words}\n" for figure in figures)
    write_bytes(folder / "captions.md", signed(f"# Captions\n{captions}".encode()), overwrite=overwrite)


def for_saved_fits(findings: list[Finding], comparison: Comparison, folder: Path) -> list[Finding]:
    """The findings, with advice that reads the fits from their files, for a reader who holds no `Analysis`."""
    files = _file_names(comparison.fits)
    loads = {name: f"bm.load({(folder / file).as_posix()!r})" for name, file in zip(comparison.fits, files)}
    compared = ", ".join(f"{name!r}: {load}" for name, load in loads.items())
    parts = {"best": loads[comparison.reference], "comparison": f"bm.compare({{{compared}}})"}

    def rewritten(advice: Advice) -> Advice:
        return replace(
            advice, expression=re.sub(r"analysis\.(\w+)", lambda part: parts[part[1]], advice.expression)
        )

    return [replace(found, advice=found.advice and rewritten(found.advice)) for found in findings]


def check_folder(folder: Path, fit_names: Iterable[str], overwrite: bool) -> None:
    """Refuse, before any work is done, a folder in which the report would replace a file of the user's."""
    for place in (folder, folder / "figures"):
        if place.exists() and not place.is_dir():
            raise DataError(f"{place} exists, and is no folder. Choose another folder for the report.")
    figures = [f"figures/{name}.{suffix}" for name in sections.FIGURES for suffix in ("png", "svg")]
    for name in [
        "report.html",
        "assignments.csv",
        "zones.csv",
        *_file_names(fit_names),
        *figures,
        "figures/captions.md",
    ]:
        if (folder / name).exists():
            check_target(folder / name, overwrite)


def _file_names(fit_names: Iterable[str]) -> list[str]:
    files: list[str] = []
    for name in fit_names:
        stem = re.sub(r"\W+", "_", name).lower()[:60]
        while f"{stem}.nc" in files or not stem:
            stem += "_"
        files.append(f"{stem}.nc")
    return files


def write_results(
    comparison: Comparison,
    folder: Path,
    rows: pd.DataFrame,
    overwrite: bool,
    to_save: Mapping[str, Fit] | None = None,
    context: Background | None = None,
) -> list[str]:
    """Write the fits, ``assignments.csv`` and any ``zones.csv``, and give the names of the fits' files."""
    files = _file_names(comparison.fits)
    for file, (name, fit) in zip(files, comparison.fits.items()):
        if name in comparison.point_fits and name in comparison.comparable:
            fit = comparison._renumbered(name)  # so that predict numbers as the page does
        if to_save and not to_save[name].all_rows:
            fit = replace(fit, all_rows=False)
        fit.save(folder / file, overwrite=overwrite)
    _write_assignments(comparison, folder, rows, overwrite, context)
    if (fit := comparison.fits[comparison.reference]).table.recipe.order:
        write_csv(fit.zones().reset_index(), folder / "zones.csv", overwrite)
    return files


def _write_assignments(
    comparison: Comparison, folder: Path, rows: pd.DataFrame, overwrite: bool, context: Background | None
) -> None:
    ours = pd.concat(
        [
            comparison.named_labels.add_prefix("cluster_"),
            other_clusterings(comparison, context),
            comparison.probabilities,
        ],
        axis=1,
    )
    ours.insert(0, "typicality", comparison.fits[comparison.reference].typicality())
    if comparison.bootstrap is not None:
        ours.insert(1, "stability", comparison.bootstrap.row_stability.to_numpy())
    write_csv(beside(rows, ours), folder / "assignments.csv", overwrite)
