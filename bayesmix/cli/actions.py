"""What each command that writes no report does."""

import re
import textwrap
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayesmix as bm

from ..display import stage
from ..em.methods import METHODS
from ..errors import DataError, listing, one_of, whole_number
from ..families.base import Family
from ..io.writing import check_fit_name, check_target
from ..model.mixture import MAX_COMPONENTS, Mixture
from ..report.spreadsheet import as_csv, beside, delimiter_for, write_csv
from ..results.base import Fit
from ..results.profiles import Profiles
from ..selection.choosing import CRITERIA
from ..selection.result import Selection
from . import inputs
from .inputs import LoadedRows
from .options import Choice, Source
from .output import Output, say
from .preparing import rows_and_families
from .records import fit_record, reading_record, run_record
from .refusal import Checks, accepted


def _selected(
    rows: LoadedRows, choice: Choice, families: list[Family], sizes: list[int] | None, **options: Any
) -> Selection:
    options |= {"kind": families[0].kind, "transitions": choice.transitions}
    return bm.select(rows.table, None if choice.open else families, sizes, **options)


def _reading(result: Fit, profiles: Profiles) -> str:
    """A sentence on each cluster, and one on the rows that fit none."""
    odd = result.table.index[result._odd_rows]
    oddities = f"Rows that fit no cluster: {listing(odd, 20) or 'none'}."
    return "\n".join(textwrap.fill(line, 100) for line in [*profiles.sentences, oddities])


def fit(
    source: Source,
    choice: Choice,
    k: int | None,
    method: str,
    approximate: bool,
    out: Path | None,
    force: bool,
    seed: int,
) -> Output:
    """Fit one mixture by one method, and save it if asked."""

    def check_method() -> None:
        one_of("--method", method, [*METHODS, "posterior"])
        if approximate and method != "posterior":
            raise DataError("--approximate is for the posterior. Add --method posterior, or leave it out.")

    def check_out() -> None:
        if out is not None:
            inputs.refuse_overwriting(out, source.file)
            check_fit_name(out)
            check_target(out, force)

    rows, families = rows_and_families(source, choice, k, checks=[check_method, check_out])
    selection, by_em = None, None
    if k is None or choice.open or len(families) > 1:
        with stage("Choosing the model"):
            selection = _selected(rows, choice, families, None if k is None else [k], random_seed=seed)
        say(selection.verdict)
        by_em = selection.best
    model = by_em.model if by_em else Mixture(families[0], k or 1, transitions=choice.transitions)
    if method == "posterior":
        sampler = "laplace" if approximate else "nuts"
        result: Fit = bm.sample(model, rows.table, method=sampler, init=by_em, random_seed=seed)
    else:
        result = (
            by_em if by_em and method == "em" else bm.fit(model, rows.table, method=method, random_seed=seed)
        )
    if out is not None:
        result.save(out, overwrite=force)
    profiles = result.profiles()
    record = (
        run_record(rows, seed)
        | {"method": method, "selection": selection.verdict if selection else None}
        | fit_record(result)
        | reading_record(result, profiles)
    )
    zones = (
        [result.zones().to_string(max_rows=30, float_format="{:.2f}".format)]
        if result.table.recipe.order
        else []
    )
    return Output(
        "\n\n".join([repr(result), _reading(result, profiles), *zones]),
        record,
        f"Saved the fit as {out}." if out else "",
    )


def predict(saved: Path, source: Source, out: Path | None, force: bool) -> Output:
    """Give the file's rows their clusters under a saved fit."""
    if out is not None:
        inputs.refuse_overwriting(out, source.file, saved)
        delimiter_for(out)
        check_target(out, force)
    result = bm.load(saved)

    def attempt(source: Source, _: Choice) -> LoadedRows:
        return inputs.new_rows(source, inputs.open_sheet(source), result.table)

    rows = accepted(attempt, source, Choice(None, None, None, None))
    labels, names = result.predict(rows.table), result.component_names
    ours = pd.DataFrame(result.predict_proba(rows.table), columns=names).add_prefix("probability_")
    ours.insert(0, "cluster", np.array(names)[labels] if result._named else labels)
    ours.insert(0, "typicality", result.typicality(rows.table))
    table = beside(rows.whole, ours)
    if isinstance(result, bm.PointFit):
        for sentence in result._overconfidence():
            say(sentence)
    if out is None:
        return Output(as_csv(table).rstrip(), {"rows": table})
    write_csv(table, out, force)
    return Output("", {"rows": table}, f"Wrote {out}.")


def _sizes(k: str) -> list[int]:
    k = k.replace(" ", "")
    if not re.fullmatch(r"\d+(-\d+)?(,\d+(-\d+)?)*", k):
        raise DataError(f"-k must be numbers or ranges, such as 1-5 or 2,4,8, not {k!r}.")
    spans = [
        [whole_number("-k", int(end), 1, MAX_COMPONENTS) for end in item.split("-")] for item in k.split(",")
    ]
    return [size for span in spans for size in range(min(span), max(span) + 1)]


def select(source: Source, choice: Choice, k: str | None, criterion: str, seed: int) -> Output:
    """Rank families and numbers of components."""
    checks: Checks = [partial(one_of, "--criterion", criterion, CRITERIA), partial(_sizes, k or "1")]
    rows, families = rows_and_families(source, choice, checks=checks)
    sizes = None if k is None else _sizes(k)
    result = _selected(rows, choice, families, sizes, criterion=criterion, random_seed=seed)
    return Output(result, run_record(rows, seed) | {"verdict": result.verdict, "table": result.table})


def starts(source: Source, choice: Choice, k: int, methods: str, n_init: int, seed: int) -> Output:
    """Map the optima that many starts reach."""
    rows, families = rows_and_families(source, choice, k)
    model = Mixture(families[0], k, transitions=choice.transitions)
    result = bm.start_sensitivity(model, rows.table, inputs.split(methods), n_init, random_seed=seed)
    tables = {name: getattr(result, name) for name in ("verdict", "by_method", "optima", "table")}
    return Output(result, run_record(rows, seed) | tables)


def kl(dim: int, nu_max: int) -> Output:
    """Tabulate the KL divergence from each t to its neighbours."""
    nu = np.arange(1, whole_number("--nu-max", nu_max, 2, 10_000) + 1)
    below = np.append(np.nan, bm.kl_student_t(nu[1:], nu[:-1], dim))
    table = pd.DataFrame({"nu": nu, "to_previous": below, "to_next": bm.kl_student_t(nu, nu + 1, dim)})
    heading = f"KL from the t with nu degrees of freedom to those with nu - 1 and nu + 1, in dimension {dim}:"
    text = table.to_string(index=False, float_format="{:.6e}".format, na_rep="")
    return Output(f"{heading}\n\n{text}", {"dim": dim, "table": table})


def reproduce(replicates: int, posterior: bool, seed: int) -> Output:
    """Set the paper's figures beside ours."""
    result = bm.reproduce(replicates, posterior=posterior, random_seed=seed)
    record = {
        "one_sample": result.one_sample.rename_axis(["method", "source"]),
        "table": result.table,
        "start_effect": result.start_effect.rename_axis("method"),
        "ceiling": 100 * result.study.ceiling,
        "caveats": result.study.caveats,
        "seed": seed,
    }
    return Output(result, record)
