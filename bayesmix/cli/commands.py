"""The commands and their options. The work is in `actions` and `analysing`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from .options import (
    AnyComponents,
    Approximate,
    Choice,
    Components,
    FamilyName,
    Force,
    Json,
    Kind,
    Matrix,
    Plan,
    Rank,
    Seed,
    Source,
    Transitions,
    reads_a_file,
)

if TYPE_CHECKING:
    from ..second_process import SecondProcess

app = Typer(
    help="Mixture models: the posterior beside EM, classification EM and dynamic clustering.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
Folder = Annotated[Path, Option(help="The folder for the report, the assignments and the saved fits.")]


@app.command()
def demo(
    out: Folder = Path("bayesmix-demo"), force: Force = False, seed: Seed = 0, json: Json = False
) -> None:
    """Cluster the Arctic lake sediments in four ways, and write a report."""
    with _helper(None) as helper:
        from . import analysing

        analysing.demo(Plan(out, force, seed), helper).show(json)


@app.command()
@reads_a_file
def compare(
    source: Source,
    out: Folder,
    k: AnyComponents = None,
    family: FamilyName = None,
    kind: Kind = None,
    matrix: Matrix = None,
    rank: Rank = None,
    transitions: Transitions = None,
    truth: Annotated[str | None, Option(help="A column of known classes.")] = None,
    posterior: Annotated[bool, Option(help="Without it, the bootstrap says how sure the rows are.")] = True,
    approximate: Approximate = False,
    workers: Annotated[int | None, Option(help="The cores to use.", show_default="all")] = None,
    force: Force = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Fit by posterior, EM, classification EM and dynamic clustering, and write a report."""
    plan, choice = (
        Plan(out, force, seed, posterior, workers, approximate),
        Choice(family, kind, matrix, rank, transitions),
    )
    with _helper(workers) as helper:
        from . import analysing

        analysing.compare(source, choice, k, truth, plan, helper).show(json)


def _helper(workers: int | None) -> "SecondProcess":
    """The second process of a whole analysis, which is started first so that both import at once."""
    from ..second_process import SecondProcess

    return SecondProcess(workers, ["bayesmix.report.folder", "h5netcdf", "bayesmix.rendering"])


@app.command()
@reads_a_file
def fit(
    source: Source,
    k: AnyComponents = None,
    method: Annotated[str, Option(help="em, cem, dynamic, sem, mcem or posterior.")] = "em",
    family: FamilyName = None,
    kind: Kind = None,
    matrix: Matrix = None,
    rank: Rank = None,
    transitions: Transitions = None,
    approximate: Approximate = False,
    out: Annotated[Path | None, Option(help="Save the fit here, such as fit.nc, for predict.")] = None,
    force: Force = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Fit one mixture by one method."""
    from . import actions

    actions.fit(
        source, Choice(family, kind, matrix, rank, transitions), k, method, approximate, out, force, seed
    ).show(json)


@app.command()
@reads_a_file
def predict(
    saved: Annotated[Path, Argument(help="A fit saved by fit or compare.", show_default=False)],
    source: Source,
    out: Annotated[Path | None, Option(help="Write a .csv or .tsv file instead of printing.")] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Give the rows of a file their clusters and typicality under a saved fit, as CSV."""
    from . import actions

    actions.predict(saved, source, out, force).show(json)


@app.command()
@reads_a_file
def select(
    source: Source,
    k: Annotated[
        str | None,
        Option(
            "--components",
            "-k",
            help="The numbers to try, as 1-5 or 2,4,8.",
            show_default="1-5, and on if need be",
        ),
    ] = None,
    family: Annotated[str | None, Option(help="Families, as a,b.", show_default="all of the kind")] = None,
    kind: Kind = None,
    matrix: Matrix = None,
    rank: Rank = None,
    transitions: Transitions = None,
    criterion: Annotated[str, Option(help="score (BIC + 6 K), bic, aic, icl, loo or evidence.")] = "score",
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Rank families and numbers of components."""
    from . import actions

    actions.select(source, Choice(family, kind, matrix, rank, transitions), k, criterion, seed).show(json)


@app.command()
@reads_a_file
def starts(
    source: Source,
    k: Components,
    family: FamilyName = None,
    kind: Kind = None,
    matrix: Matrix = None,
    rank: Rank = None,
    transitions: Transitions = None,
    methods: Annotated[str, Option(help="Any of em, cem, dynamic, sem and mcem.")] = "em,cem,dynamic",
    n_init: Annotated[int, Option(help="The number of starts.")] = 100,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Find out whether the answer depends on the start."""
    from . import actions

    actions.starts(source, Choice(family, kind, matrix, rank, transitions), k, methods, n_init, seed).show(
        json
    )


@app.command()
def kl(
    dim: Annotated[int, Option(help="The dimension.")] = 1,
    nu_max: Annotated[int, Option(help="The last nu.")] = 30,
    json: Json = False,
) -> None:
    """Print the KL divergence from each t density to its neighbours."""
    from . import actions

    actions.kl(dim, nu_max).show(json)


@app.command()
def reproduce(
    replicates: Annotated[int, Option(help="The number of samples.")] = 100,
    posterior: Annotated[bool, Option(help="The posterior takes nearly all of the time.")] = True,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Run the published comparison of EM and dynamic clustering again."""
    from . import actions

    actions.reproduce(replicates, posterior, seed).show(json)
