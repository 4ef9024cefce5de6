"""Choosing a model for a Dask collection: on a subsample, and then among the contenders on all the rows."""

from collections.abc import Iterable
from dataclasses import replace

from ..data.kinds import GivenKind, kind_of
from ..effort import CHOOSING_ROWS, SETTLED_MODELS
from ..errors import DataError, FitError
from ..families.base import Family
from ..families.product import Product
from ..model.dask_blocks import for_fitting, holds_only_levels
from ..model.mixture import Mixture
from ..point_methods import fit
from ..results.base import Fit
from .choosing import select
from .families import Families, families_for
from .ranking import Outcomes, named_fits, ranked_table
from .result import Selection


def selected_on_all_rows(
    data: object,
    families: Families,
    n_components: int | Iterable[int] | None,
    *,
    kind: GivenKind | None,
    transitions: str | None,
    workers: int | None,
    random_seed: int,
) -> Selection:
    """As `select`, of the contenders: the subsample's best models, and its best of each K.

    The estimates are of all the rows, and each fit's memberships are of the subsample that it holds.
    """
    sample = for_fitting(Mixture(_reader(data, families, kind), 1), data, CHOOSING_ROWS, random_seed)[1]
    rough = select(
        sample,
        families,
        n_components,
        kind=kind,
        transitions=transitions,
        workers=workers,
        random_seed=random_seed,
    )
    table = rough.table.dropna(subset="score")
    # More rows can only favour larger models, so no smaller K contends.
    table = table[table["n_components"] >= table["n_components"].iloc[0]]
    chosen = table.index[:SETTLED_MODELS].union(table.drop_duplicates("n_components").index[:SETTLED_MODELS])
    found: Outcomes = {}
    names = table.loc[chosen].filter(["family", "n_components", "transitions"])
    for name in names.itertuples(index=False, name=None):
        start = rough.fits[name]
        try:
            found[start.model] = on_its_subsample(fit(start.model, data, init=start, random_seed=random_seed))
        except (DataError, FitError) as error:
            found[start.model] = str(error)
    grid = ranked_table(found, "score")
    note = f"The contenders were chosen on {len(sample):,} of the rows, and ranked on all of them."
    return Selection(grid, named_fits(found, grid), "score", (note,))


def _reader(data: object, families: Families, kind: GivenKind | None) -> Family | str:
    """A family that reads the rows as they are meant. For a table of numbers, any continuous one does."""
    if families is None and kind is None:
        return "categorical" if holds_only_levels(data) else "gaussian"
    family = families_for(families, kind)[0]
    return family if isinstance(family, Product) or kind_of(family).has_levels else "gaussian"


def on_its_subsample[F: Fit](result: F) -> F:
    """A fit of a collection, as a description of the subsample that it holds. Any other fit is returned as it is."""
    return result if result.all_rows else replace(result, all_rows=True)
