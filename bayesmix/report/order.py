"""The finding on rows in sequence: whether their order matters, and the zones."""

import pandas as pd

from ..display import count
from ..results.base import Fit
from ..selection.words import LINKINGS
from .findings import CLEARLY, Advice, Finding

DOES_ORDER_MATTER = "Does the order matter?"
_MOST_LISTED = 8  # zones


def order(fit: Fit, bic: pd.Series | None) -> Finding:
    """From the `bic` of the fit's components under each kind of transitions."""
    if fit.model.n_components == 1:
        return Finding(
            DOES_ORDER_MATTER, "Not with one cluster", ["One cluster has no labels that could persist."]
        )
    used, sentences = fit.table.recipe.transitions, [*fit._on_the_chain(), _on_zones(fit)]
    if bic is None:
        return Finding(DOES_ORDER_MATTER, "Not checked", sentences)
    chain = bic.drop("none").idxmin()
    gain = bic["none"] - bic[chain]
    answer = "Yes" if gain > CLEARLY else "Perhaps" if gain > 0 else "No"
    compared = (
        f"With {LINKINGS[chain]}, BIC is {abs(gain):,.1f} {'better' if gain > 0 else 'worse'} than with "
        f"{LINKINGS['none']}, where {CLEARLY} is clear."
    )
    if used == "none":
        sentences = ["This fit takes the rows as independent."]
    if bic[used] - bic.min() <= CLEARLY:
        return Finding(DOES_ORDER_MATTER, answer, [compared, *sentences])
    advice = Advice(f"Analyse again with {LINKINGS[bic.idxmin()]}", {"transitions": bic.idxmin()})
    return Finding(DOES_ORDER_MATTER, answer, [compared, *sentences], True, advice)


def _on_zones(fit: Fit) -> str:
    zones = fit.zones()
    opening = f"The rows fall into {count(len(zones), 'zone')}, or runs of one cluster"
    if "sequence" in zones:
        n_changing = int((zones["sequence"].value_counts() > 1).sum())
        return f"{opening}, and the cluster changes in {n_changing:,} of {zones['sequence'].nunique():,} sequences."
    if len(zones) > _MOST_LISTED:
        return f"{opening}."
    first, last = (zones[end].astype("str") for end in ("first", "last"))
    spans = first.where(zones["rows"] == 1, first + " to " + last)
    return f"{opening}: {'; '.join(f'{span} (cluster {k})' for span, k in zip(spans, zones['cluster']))}."
