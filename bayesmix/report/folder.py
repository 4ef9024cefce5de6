"""The report's folder: the names of its files, and those that need no drawing."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..comparison.background import Background
from ..comparison.result import Comparison
from ..errors import DataError
from ..io.writing import check_target, write_bytes
from ..results.base import Fit
from ..second_process import Job, SecondProcess, results
from .choice import other_clusterings
from .findings import Advice, Finding
from .spreadsheet import beside, write_csv

FIGURES = (
    "stratigraphy",
    "sequences",
    "profiles",
    "answers",
    "patterns",
    "clusters",
    "pairs",
    "splits",
    "merge_tree",
    "weights",
    "methods",
    "forest",
    "density",
    "hit_rates",
    "traces",
    "predictive",
    "selection",
)


def prepared_folder(out: Path, fit_names: Iterable[str], overwrite: bool) -> Path:
    """The folder, checked and made."""
    folder = out.expanduser()
    check_folder(folder, fit_names, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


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
    figures = [f"figures/{name}.{suffix}" for name in FIGURES for suffix in ("png", "svg")]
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
    helper: SecondProcess,
    to_save: Mapping[str, Fit] | None = None,
    context: Background | None = None,
    earlier: Comparison | None = None,
) -> list[str]:
    """Write the fits, ``assignments.csv`` and any ``zones.csv``, and give the names of the fits' files.

    A fit that was written here with an `earlier` comparison, under the same numbers, is left as it is.
    """
    files, contents = _file_names(comparison.fits), {}
    for file, (name, fit) in zip(files, comparison.fits.items()):
        if (
            earlier
            and earlier.fits.get(name) is fit
            and np.array_equal(earlier.alignment[name], comparison.alignment[name])
        ):
            continue
        if name in comparison.point_fits and name in comparison.comparable:
            fit = comparison._renumbered(name)  # so that predict numbers as the page does
        if to_save and not to_save[name].all_rows:
            fit = replace(fit, all_rows=False)
        # A posterior would take as long to send as to encode.
        contents[file] = (
            helper.submit(Fit._encoded, fit) if name in comparison.point_fits else Job(fit._encoded)
        )
    for file, content in zip(contents, results(list(contents.values()))):
        write_bytes(folder / file, content, overwrite=overwrite)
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
    # Without a context the checks are still to come, and this file is only a safeguard.
    ours.insert(0, "typicality", comparison.fits[comparison.reference].typicality() if context else np.nan)
    if comparison.bootstrap is not None:
        ours.insert(1, "stability", comparison.bootstrap.row_stability.to_numpy())
    write_csv(beside(rows, ours), folder / "assignments.csv", overwrite)
