"""The description of a mixture model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..arrays import Array, Params, Seed
from ..data.checks import check_table
from ..data.observations import Observations, as_observations, evenly_spaced
from ..data.recipe import Recipe
from ..errors import Collapse, DataError, listing, one_of, positive, settle_seed, whole_number
from ..families.base import Family, as_family
from ..families.by_component import check_length, frozen, in_component_order
from ..families.gaps import gaps_of
from ..mixing.choosing import CHAINS, TRANSITIONS, mixing_for
from ..mixing.markov import Markov
from ..parameters import Declared, packed, take
from .identification import refuse_unidentified

MAX_COMPONENTS = 100
OF_CHAINS = ("persistence", "initial", "transitions")  # the parameters that only rows in sequence have
_CONCENTRATION = 4.0


@dataclass(frozen=True, init=False, repr=False)
class Mixture:
    """A finite mixture: an immutable description that holds no data and no fitted values.

    Parameters
    ----------
    family : Family or str
        An object with options and priors, or one of ``"dirichlet"``, ``"dirichlet_multinomial"``,
        ``"gaussian"``, ``"student_t"``, ``"logistic_normal"``, ``"logistic_t"``, ``"categorical"``, ``"poisson"`` and
        ``"negative_binomial"``. A `Product` puts several on their own columns.
    n_components : int
        From 1 to 100.
    weight_concentration : float or sequence of shape (n_components,)
        The weights have a Dirichlet prior with this concentration. The default keeps every
        component in use. A value below 1, such as 0.05, is sparse: it empties the spare components.
        Weights that depend on covariates have no such prior, and refuse any other value.
    names : sequence of str of shape (n_components,), optional
        What the components are called. Those whose priors differ keep their order, and those that share a prior come
        heaviest first. With known labels, the names begin with their classes.
    transitions : {"persistent", "full", "none"}, optional
        How each row's label depends on the one before it, for `Observations` that have an order. By default labels
        are ``"persistent"``: the nearer a row is to the last, the likelier it is to keep that label. ``"full"`` has
        any matrix of transitions from one row to the next, and ``"none"`` takes the rows as independent.
    """

    family: Family
    n_components: int
    weight_concentration: float | tuple[float, ...]
    names: tuple[str, ...] | None
    transitions: str | None

    def __init__(
        self,
        family: Family | str,
        n_components: int,
        weight_concentration: float | Sequence[float] = _CONCENTRATION,
        *,
        names: Iterable[str] | None = None,
        transitions: str | None = None,
    ) -> None:
        if transitions is not None:
            one_of("transitions", transitions, TRANSITIONS)
        n_components = whole_number("n_components", n_components, 1, MAX_COMPONENTS)
        names = None if names is None else _checked_names(names, n_components)
        concentration = frozen("weight_concentration", weight_concentration, 1)
        concentration = in_component_order("weight_concentration", concentration, names)
        for entry in concentration if isinstance(concentration, tuple) else [concentration]:
            positive("weight_concentration", entry)
        if isinstance(concentration, tuple):
            check_length("weight_concentration", concentration, n_components)
        else:
            concentration = float(concentration)
        object.__setattr__(self, "family", as_family(family).for_components(names))
        object.__setattr__(self, "n_components", n_components)
        object.__setattr__(self, "weight_concentration", concentration)
        object.__setattr__(self, "names", names)
        object.__setattr__(self, "transitions", transitions)
        for name, entries in self.family.component_options().items():
            check_length(name, entries, n_components)
        self.family.check_components(n_components)

    def __repr__(self) -> str:
        shown = [field.name for field in fields(self) if getattr(self, field.name) is not None]
        return f"Mixture({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"

    @property
    def sparse(self) -> bool:
        """Whether the prior on the weights empties spare components."""
        return bool(np.min(self.weight_concentration) < 1)

    def simulate(
        self,
        params: Mapping[str, ArrayLike],
        n_rows: int | Sequence[int],
        *,
        totals: ArrayLike = np.nan,
        return_labels: bool = False,
        random_seed: Seed = None,
    ) -> Any:
        """Make data from known parameters.

        Parameters
        ----------
        params : mapping from name to array of shape (n_components, ...)
            The family's parameters, and ``"weights"`` unless they are equal. With a ``"persistence"``, or a matrix of
            ``"transitions"`` and any ``"initial"`` probabilities, the rows are one sequence with equal steps.
        n_rows : int, or sequence of shape (n_components,)
            The number of rows in all, or of each component in turn.
        totals : int or array of shape (n_rows,), optional
            The row totals, for counts.
        return_labels : bool
            Also return each row's component.
        random_seed : int or Generator, optional

        Returns
        -------
        data : DataFrame of shape (n_rows, n_columns)
        labels : array of shape (n_rows,)
            Only with `return_labels`.
        """
        rng = np.random.default_rng(settle_seed(random_seed))
        family, params, columns, levels = self.family._given(params)
        weights, values = checked_params(replace(self, family=family), params, columns, OF_CHAINS)
        if chain := self._chain_of(params):
            rows = evenly_spaced(whole_number("n_rows", n_rows))
            labels = chain.drawn_labels(
                np.zeros((len(weights), len(rows))), rows, chain.given(weights, params), rng
            )
        elif np.ndim(n_rows) == 0:
            labels = rng.choice(self.n_components, whole_number("n_rows", n_rows), p=weights)
        else:
            sizes = [whole_number("A group's size", size, 0) for size in np.asarray(n_rows).tolist()]
            if len(sizes) != self.n_components:
                raise DataError(f"Give one size for each of the {self.n_components} components.")
            labels = np.repeat(np.arange(self.n_components), sizes)
        drawn = family.simulate(values, labels, rng, np.broadcast_to(totals, labels.shape))
        data = pd.DataFrame(drawn, columns=list(columns) or None)
        for name, own in levels.items():
            data[name] = own.decoded(data[name].to_numpy())
        return (data, labels) if return_labels else data

    def _chain_of(self, params: Mapping[str, ArrayLike]) -> Markov | None:
        """The chain that these parameters describe, if they describe one."""
        kinds = {"persistent" if name == "persistence" else "full" for name in params if name in OF_CHAINS}
        kind = self.transitions or min(kinds, default="none")
        needed = {"persistent": "persistence", "full": "transitions"}.get(kind)
        if kinds - {kind} or (needed and needed not in params):
            raise DataError(
                f"With transitions={kind!r}, give {repr(needed) if needed else 'none'} of {listing(OF_CHAINS)}."
            )
        return CHAINS[kind]() if needed else None


def _checked_names(given: Iterable[str], n_components: int) -> tuple[str, ...]:
    names = tuple(given) if np.iterable(given) and not isinstance(given, str) else ("",)
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise DataError(f"names must be a list of words, one for each component, not {given!r}.")
    check_length("names", names, n_components)
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise DataError(f"Two components are both named {listing(repeated)}. Give each a name of its own.")
    return tuple(map(str, names))


def transitions_for(model: Mixture, recipe: Recipe) -> str:
    """How the model links rows that were read by this recipe. One component has no labels to link."""
    if recipe.order is None and model.transitions in CHAINS:
        raise DataError(
            f"transitions={model.transitions!r} needs rows in sequence. Say how they are ordered, with "
            "Observations(table, order=...) (--order or --in-order)."
        )
    return "none" if recipe.order is None or model.n_components == 1 else model.transitions or "persistent"


def checked_table(model: Mixture, data: object) -> Observations:
    """`data` as a Observations that `model` can be fitted to."""
    if not isinstance(model, Mixture):
        raise DataError(f"The first argument must be a Mixture, not a {type(model).__name__}.")
    table = check_table(as_observations(data, model.family.kind), model.family.kind)
    table = table._linked_by(transitions_for(model, table.recipe))
    if model.n_components > len(table):
        raise DataError(f"{model.n_components} components are more than the {len(table)} rows. Use fewer.")
    classes = table.recipe.classes
    if model.n_components < len(classes):
        raise DataError(
            f"The known labels name {len(classes)} classes ({listing(classes)}), so {model.n_components} "
            f"components are too few. Use at least {len(classes)}."
        )
    if model.names and model.names[: len(classes)] != tuple(classes):
        raise DataError(
            f"names must begin with the known classes, in their order: {listing(classes, MAX_COMPONENTS)}."
        )
    if table.recipe.covariates and model.weight_concentration != _CONCENTRATION:
        raise DataError(
            f"weight_concentration={model.weight_concentration} is a prior on constant weights, and these depend "
            f"on {listing(covariate.name for covariate in table.recipe.covariates)}. Leave out one or the other."
        )
    if table.recipe.transitions == "full" and model.weight_concentration != _CONCENTRATION:
        raise DataError(
            "weight_concentration is a prior on the weights, and under transitions='full' those only follow from the "
            "matrix. Leave it out, or use transitions='persistent'."
        )
    for member in model.family._members(table.columns):
        part = member.part(table)
        if part.incomplete.any():  # this refuses a family that cannot take gaps
            gaps_of(member.family, part.take(np.flatnonzero(part.incomplete)[:1]), slice(None))
    model.family.check(table)
    refuse_unidentified(model.family, model.n_components, table, table.recipe.transitions)
    return table


def bound_to(model: Mixture, table: Observations) -> Mixture:
    """The model, with whatever its family takes from the checked rows that it is about to fit."""
    family = model.family.bound_to(table)
    return model if family is model.family else replace(model, family=family)


def checked(model: Mixture, data: object) -> tuple[Mixture, Observations]:
    """The model and `data`, each ready for fitting the one to the other."""
    table = checked_table(model, data)
    return bound_to(model, table), table


def declared(model: Mixture, table: Observations) -> Declared:
    """The declarations of the mixing's parameters and then the family's."""
    return {**mixing_for(table).parameters, **model.family.parameters}


def component_keys(model: Mixture, table: Observations) -> list:
    """The model's names; or the known classes and then ``new 1``, ``new 2``, ...; or else the numbers."""
    classes, n_components = table.recipe.classes, model.n_components
    if model.names or not classes:
        return list(model.names or range(n_components))
    return [*classes, *(f"new {k + 1}" for k in range(n_components - len(classes)))]


def labels_of(model: Mixture, table: Observations) -> dict[str, list[str]]:
    """The labels along each dimension of those parameters. The first entry is the data's columns."""
    return model.family.coords(table.columns) | mixing_for(table).coords(component_keys(model, table))


def parameter_shapes(model: Mixture, columns: tuple[str, ...]) -> dict[str, tuple[int, ...]]:
    """The shape of the weights and of each parameter, for data with these columns."""
    coords, dims = model.family.coords(columns), {"weights": ()} | model.family.dims
    return {name: (model.n_components, *(len(coords[dim]) for dim in rest)) for name, rest in dims.items()}


def gives_density(family: Family, params: Params, n_columns: int) -> bool:
    """Whether every component's parameters are in their range."""
    try:
        with np.errstate(all="ignore"):
            log_density = family.log_density(family.prepare(np.ones((1, n_columns))), params)
            free = packed(family.parameters, params, take(params, slice(1)))
    except Collapse:
        return False
    add_up = all(parameter.constraint.adds_up(params[name]) for name, parameter in family.parameters.items())
    return bool(add_up and np.isfinite(log_density).all() and np.isfinite(free).all())


def _in_order(values: ArrayLike, coords: Mapping[str, list[str]]) -> ArrayLike:
    """A DataFrame whose columns are the labels of one of the `coords`, by those. Anything else goes by position."""
    for labels in coords.values() if isinstance(values, pd.DataFrame) else ():
        if sorted(map(str, values.columns)) == sorted(labels):  # type: ignore[union-attr]
            return values.rename(columns=str)[labels]  # type: ignore[union-attr]
    return values


def checked_params(
    model: Mixture, given: Mapping[str, ArrayLike], columns: Sequence[str] = (), extra: Sequence[str] = ()
) -> tuple[Array, Params]:
    """A user's weights and parameters as arrays, if they describe a density. Any `extra` ones are the caller's."""
    family = model.family
    if set(given) - {"weights", "coefficients", *extra} != set(family.dims):
        raise DataError(f"The {family.name} family takes {listing(family.dims)}, not {listing(given)}.")
    coords = family.coords(tuple(columns)) if columns else {}
    arrays = {name: np.array(_in_order(given[name], coords), dtype=float) for name in family.dims}
    n_columns = len(columns) or np.atleast_2d(next(iter(arrays.values()))).shape[1]
    arrays["weights"] = np.array(given.get("weights", np.ones(model.n_components)), dtype=float)
    for name, shape in parameter_shapes(model, ("",) * n_columns).items():
        if arrays[name].shape != shape:
            raise DataError(f"{name!r} must have shape {shape}, components first, not {arrays[name].shape}.")
    weights = arrays.pop("weights")
    if not ((weights > 0) & np.isfinite(weights)).all():
        raise DataError("'weights' must be positive.")
    if not gives_density(family, arrays, n_columns):
        raise DataError(
            f"These values of {listing(arrays)} give no density. All must be numbers in their range, "
            "matrices must be positive definite, and a column's probabilities must be above 0 and sum to one."
        )
    return weights / weights.sum(), arrays
