"""Write api.md from the docstrings of the public names."""

import dataclasses
import inspect
import re
from functools import cached_property
from pathlib import Path

import bayesmix as bm
from bayesmix.checks.bootstrap import Bootstrap
from bayesmix.checks.predictive import PredictiveCheck
from bayesmix.checks.starts import StartSensitivity
from bayesmix.checks.tail_priors import NuSensitivity
from bayesmix.draws.diagnostics import Diagnostics
from bayesmix.draws.modes import Evidence
from bayesmix.families import protocols
from bayesmix.point_methods import Step
from bayesmix.results.base import Fit
from bayesmix.results.drawn_partitions import DrawnPartitions
from bayesmix.results.pointwise import Pointwise
from bayesmix.results.predicting import Predicting
from bayesmix.results.profiles import Profiles
from bayesmix.results.sequences import InSequence
from bayesmix.selection.merging import MergeTree
from bayesmix.selection.result import Selection
from bayesmix.teaching.published import Reproduction
from bayesmix.teaching.simulation import SimulationStudy

RESULTS = [
    Fit,
    bm.PointFit,
    bm.PosteriorFit,
    Profiles,
    Bootstrap,
    Diagnostics,
    Evidence,
    Step,
    bm.Comparison,
    Selection,
    MergeTree,
    StartSensitivity,
    SimulationStudy,
    Reproduction,
    NuSensitivity,
    PredictiveCheck,
]
# Their members are listed as those of the class that inherits them.
MIXINS = {Fit: [InSequence, Predicting], bm.PosteriorFit: [Pointwise, DrawnPartitions]}


def signature(thing):
    """The arguments and their defaults. The types are in the docstring."""
    found = inspect.signature(thing).parameters.values()
    public = [p for p in found if p.name != "self" and not p.name.startswith("_")]
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in public]))


def markdown(thing):
    """A numpydoc docstring as paragraphs and lists."""
    opening, *sections = re.split(r"\n\n(\w+)\n-+\n", inspect.getdoc(thing).replace("``", "`"))
    parts = [opening]
    for heading, body in zip(sections[::2], sections[1::2]):
        entries = [entry.partition("\n") for entry in re.split(r"\n(?=\S)", body)]
        items = [f"- `{head}` {' '.join(rest.split())}".strip() for head, _, rest in entries]
        parts += [f"*{heading}*", body if heading == "References" else "\n".join(items)]
    return "\n\n".join(parts)


def entry(thing, prefix=""):
    """A function, or a class with its own documented members."""
    parts = [f"### {prefix}{thing.__name__}", markdown(thing)]
    if inspect.isfunction(thing) or (dataclasses.is_dataclass(thing) and thing not in RESULTS):
        parts.insert(1, f"`{thing.__name__}{signature(thing)}`")
    members = {
        name: member for part in [*MIXINS.get(thing, []), thing] for name, member in vars(part).items()
    }
    for name, member in members.items():
        plain = isinstance(member, property | cached_property)
        if name[0] != "_" and name != "sections" and (plain or inspect.isfunction(member)) and member.__doc__:
            parts.append(f"**`.{name}{'' if plain else signature(member)}`** {markdown(member)}")
    return "\n\n".join(parts)


def page():
    """The whole reference."""
    public = [getattr(bm, name) for name in bm.__all__]
    groups = {
        "Functions": [entry(item) for item in public if inspect.isfunction(item)],
        "Models, families and errors": [
            entry(item) for item in public if inspect.isclass(item) and item not in RESULTS
        ],
        "What else a family may define": [
            entry(member)
            for member in vars(protocols).values()
            if getattr(member, "_is_runtime_protocol", False)
        ],
        "Results": [entry(item) for item in RESULTS],
        "Priors on nu": [entry(getattr(bm.nu_priors, name), "nu_priors.") for name in bm.nu_priors.__all__],
        "Plots": [entry(getattr(bm.plot, name), "plot.") for name in bm.plot.__all__],
    }
    opening = (
        "# API reference\n\nMade from the docstrings by `make docs`. Both kinds of fit "
        "have the members of `Fit`."
    )
    return (
        "\n\n".join([opening, *(f"## {title}\n\n" + "\n\n".join(own) for title, own in groups.items())])
        + "\n"
    )


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
