"""The sentences of a `StartSensitivity`."""

from typing import Any

import pandas as pd


def on_a_method(title: str, row: Any, n_rows: float) -> str:
    """Say whether the start matters to the method with this `row` of `by_method`, which is a named tuple."""
    if not row.optima:
        return f"All {row.starts} starts of {title} collapsed."
    lost = f" ({row.collapsed} collapsed)" if row.collapsed else ""
    if row.optima == 1:
        ended = f"{row.starts - row.collapsed} of {row.starts} starts{lost}"
        return f"The start does not change the answer of {title}: {ended} ended at one optimum."
    doubt = " New optima are still turning up, so a better one may exist." if row.chance_of_new > 0.1 else ""
    if not row.unstable_rows:
        return (
            f"The start does not change the clusters of {title}: {row.starts} starts{lost} ended at "
            f"{row.optima} optima, which label every row alike.{doubt}"
        )
    return (
        f"The start matters to {title}: {row.starts} starts{lost} ended at {row.optima} optima, and "
        f"{row.unstable_rows:,} of {n_rows:,.0f} rows can change cluster. "
        f"{row.hit_rate:.0%} of starts found the best, so {row.starts_needed:.0f} find it with 99% probability.{doubt}"
    )


def on_visits(visits: pd.DataFrame, optima: pd.DataFrame) -> str:
    """Say which of EM's `optima` the chains visit, and what is known of their masses."""
    if "mass" in optima and "em" in optima.index:
        return _on_masses(optima.loc["em"])
    if visits.empty:
        return "EM collapses from every draw that was followed, so the chains visit none of its optima."
    places = f"optim{'um' if len(visits) == 1 else 'a'} {', '.join(map(str, visits.index))}"
    if visits["probability"].notna().all():
        return (
            f"Every chain crosses between EM's optima ({places}), so the shares of draws estimate their mass."
        )
    if len(visits) > 1:
        return (
            f"The chains visit EM's {places} but do not all cross freely between them. Their shares reflect "
            "where they started: each mode's log density is given, and its mass is unknown."
        )
    others = " The mass of the others is unknown." if len(optima.loc["em"]) > 1 else ""
    return f"Every chain stays around EM's {places.replace('optimum 0', 'best optimum')}.{others}"


def _on_masses(optima: pd.DataFrame) -> str:
    """Set the share of EM's starts that end in each mode beside the mass of that mode."""
    optima = optima.dropna(subset="mass")
    modes = optima[optima["mode"] >= 0].groupby("mode").agg({"hit_rate": "sum", "mass": "first"})
    words = [
        f"{row.hit_rate:.0%} of EM's starts end at an optimum that lies in mode {mode:.0f} of the posterior, a "
        f"peak which holds {row.mass:.0%} of the probability."
        for mode, row in modes.iterrows()
    ]
    astray = optima[optima["mode"] < 0]
    if astray["hit_rate"].sum() > 0:
        words.append(
            f"{astray['hit_rate'].sum():.0%} end at peaks that were not sampled, with at most about "
            f"{astray['mass'].max():.1%} of the probability each."
        )
    return " ".join(words)
