"""The options that several commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_FILE, _KNOWN = "Reading the file", "What else is known"

Components = Annotated[int, Option("--components", "-k", help="The number of components.")]
AnyComponents = Annotated[
    int | None,
    Option("--components", "-k", help="The number of components.", show_default="select chooses the model"),
]
FamilyName = Annotated[
    str | None,
    Option(
        "--family",
        help="dirichlet, logistic_normal, logistic_t, gaussian, student_t, dirichlet_multinomial, categorical, poisson "
        "or negative_binomial.",
        show_default="with -k, the simplest of the kind",
    ),
]
Kind = Annotated[
    str | None,
    Option(
        help="compositional, continuous, counts, categorical or events: that of all the columns that --categorical and "
        "--events do not name."
    ),
]
Matrix = Annotated[
    str | None,
    Option(help="full, tied, diagonal, factor, tied_factor, spherical_factor or a code such as VVE."),
]
Rank = Annotated[int | None, Option(help="The number of factors in a factor matrix.", show_default="1")]
Transitions = Annotated[
    str | None,
    Option(
        help="For ordered rows: persistent, full or none.", show_default="the best, if the model is searched"
    ),
]
Approximate = Annotated[bool, Option("--approximate", help="Laplace's posterior, for large tables.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Force = Annotated[bool, Option("--force", help="Also replace files that bayesmix did not write.")]


@dataclass(frozen=True)
class Choice:
    """What the user said about the model."""

    family: str | None
    kind: str | None
    matrix: str | None
    rank: int | None
    transitions: str | None = None

    @property
    def open(self) -> bool:
        """Whether it is left to `select` to search the families and their structures."""
        return self.family is None and self.matrix is None


@dataclass(frozen=True)
class Plan:
    """Where a comparison is written, and how it is run."""

    out: Path
    force: bool
    seed: int
    posterior: bool = True
    workers: int | None = None
    approximate: bool = False


@dataclass(frozen=True)
class Source:
    """A file, and how to read it."""

    file: Annotated[Path, Argument(help="CSV, TSV, Excel, Parquet, Stata or SPSS.", show_default=False)]
    columns: Annotated[str | None, Option(help="Fit exactly these, as a,b,c.", rich_help_panel=_FILE)] = None
    exclude: Annotated[str | None, Option(help="Leave these out, as a,b.", rich_help_panel=_FILE)] = None
    categorical: Annotated[
        str | None, Option(help="Fit these as categories, as a,b.", rich_help_panel=_FILE)
    ] = None
    events: Annotated[
        str | None, Option(help="Fit these as counts of events, as a,b.", rich_help_panel=_FILE)
    ] = None
    exclude_rows: Annotated[
        str | None,
        Option(help="Leave out these rows, as S3,S7, or valid=0, or 'depth>30'.", rich_help_panel=_FILE),
    ] = None
    long: Annotated[
        str | None,
        Option(
            help="The columns sample,analyte,value of a table with a line for each. Join several as site+date.",
            rich_help_panel=_FILE,
        ),
    ] = None
    detection_limits: Annotated[
        str | None,
        Option(
            help="Zeros and n.d. lie under these: 0.01, or Ni=2,Cu=smallest, or smallest.",
            rich_help_panel=_KNOWN,
        ),
    ] = None
    negatives_are_limits: Annotated[
        bool,
        Option("--negatives-are-limits", help="-7 means under a limit of 7.", rich_help_panel=_KNOWN),
    ] = False
    known_labels: Annotated[
        str | None, Option(help="A column of classes; blank is unknown.", rich_help_panel=_KNOWN)
    ] = None
    frequencies: Annotated[
        str | None, Option(help="A column of how many rows each stands for.", rich_help_panel=_KNOWN)
    ] = None
    sampling_weights: Annotated[
        str | None, Option(help="A column of a survey's weights.", rich_help_panel=_KNOWN)
    ] = None
    covariates: Annotated[
        str | None, Option(help="Columns that set the clusters' weights, as a,b.", rich_help_panel=_KNOWN)
    ] = None
    order: Annotated[
        str | None,
        Option(
            help="A column of depths, times or dates, along which clusters persist.", rich_help_panel=_KNOWN
        ),
    ] = None
    in_order: Annotated[
        bool, Option("--in-order", help="The rows are in sequence, with equal steps.", rich_help_panel=_KNOWN)
    ] = False
    sequences: Annotated[
        str | None,
        Option(help="A column that names each row's core, site or subject.", rich_help_panel=_KNOWN),
    ] = None
    total: Annotated[
        float | None,
        Option(help="What a complete row adds up to, if new rows do not show it.", rich_help_panel=_KNOWN),
    ] = None
    transpose: Annotated[
        bool | None, Option(help="Whether the samples are in columns.", rich_help_panel=_FILE)
    ] = None
    taxon_rank: Annotated[
        str | None,
        Option(
            help="Such as genus, a place in the lineages, or a label of a mothur file.",
            show_default="the finest",
            rich_help_panel=_FILE,
        ),
    ] = None
    blanks_are_zeros: Annotated[
        bool, Option("--blanks-are-zeros", help="The table leaves its zeros out.", rich_help_panel=_FILE)
    ] = False
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.", rich_help_panel=_FILE)] = None
    header: Annotated[bool | None, Option(help="Whether the first row is names.", rich_help_panel=_FILE)] = (
        None
    )
    decimal: Annotated[str | None, Option(help="The decimal mark: '.' or ','.", rich_help_panel=_FILE)] = None
    encoding: Annotated[str | None, Option(help="Such as cp1252 or gbk.", rich_help_panel=_FILE)] = None
    missing: Annotated[
        str | None, Option(help="Cells to take as missing, as '-999,#DIV/0!'.", rich_help_panel=_FILE)
    ] = None


def reads_a_file(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Source` in place of a command's ``source`` parameter."""

    @wraps(command)
    def wrapper(**given: object) -> None:
        reading = {field.name: given.pop(field.name) for field in fields(Source)}
        command(source=Source(**reading), **given)  # type: ignore[arg-type]  # Typer has checked the types

    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        parameters += inspect.signature(Source).parameters.values() if name == "source" else [parameter]
    spread = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    wrapper.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return wrapper
