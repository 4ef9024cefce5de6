"""The pieces of which the report's body is made: words, with a table or a figure."""

from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass
from typing import Literal

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure

from ..plot.style import for_files, narrow, take_caption
from ..rendering import Images, images
from ..second_process import Job, SecondProcess

_MOST_ROWS = 24  # of a table on the page
_HEADINGS = {
    "log_likelihood": "log-likelihood",
    "ari": "ARI",
    "truth_ari": "ARI with the classes",
    "ari_median": "ARI, median",
    "ari_lower": "ARI, lower",
    "ari_upper": "ARI, upper",
    "expected_vi": "VI loss",
    "expected_binder": "Binder loss",
    "n_components": "K",
    "bic": "BIC",
    "entropy": "certainty",
    "tpr": "true positive rate",
    "fpr": "false positive rate",
    "hit_rate": "share at best",
    "chance_of_new": "chance of a new one",
}


@dataclass(frozen=True)
class Exhibit:
    """Some words, and then perhaps a table or a named figure, whose `images` may still be on their way."""

    words: str
    table: pd.DataFrame | None = None
    name: str = ""
    images: Job[Images] | None = None


@dataclass(frozen=True)
class Drawing:
    """A figure that is yet to be drawn. On a phone it has its panels stacked, or is drawn again, or is scaled down."""

    name: str
    draw: Callable[[], Figure]
    words: str
    on_phone: Literal["stacked", "redrawn", "scaled"] = "stacked"

    def exhibit(self, helper: SecondProcess) -> Exhibit:
        """Make the figure, whose caption joins the words, and leave its rendering to the `helper`."""
        figure, upright = (
            drawn(self.draw),
            drawn(self.draw, phone=True) if self.on_phone == "redrawn" else None,
        )
        words = f"{self.words} {take_caption(figure)}".strip()
        if upright:
            take_caption(upright)
        settings = {name: mpl.rcParams[name] for name in mpl.rcParams if name != "backend"}
        job = helper.submit(images, figure, upright or self.on_phone == "stacked", settings)
        return Exhibit(words, None, self.name, job)


def drawn(draw: Callable[[], Figure], phone: bool = False) -> Figure:
    """A plot's figure, of which pyplot does not know."""
    context = copy_context()
    context.run(for_files.set, True)
    context.run(narrow.set, phone)
    return context.run(draw)


def table_exhibit(table: pd.DataFrame, words: str, most: int = _MOST_ROWS) -> Exhibit:
    """Up to the first `most` rows of a table, whose headings are shown as they are."""
    if len(table) > most:
        words += f" The first {most} of {len(table):,} rows are shown."
    shown = table.head(most)
    return Exhibit(words, shown.rename_axis(index=[None] * shown.index.nlevels, columns=None))


def spelt_out(table: pd.DataFrame) -> pd.DataFrame:
    """For tables whose headings are all ours."""
    return table.rename(columns=lambda name: _HEADINGS.get(name, name.replace("_", " ")))
