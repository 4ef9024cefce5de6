"""The models among which the default `select` chooses, each bound to the table once."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import takewhile

import numpy as np

from ..data.kinds import kind_of
from ..data.observations import Observations
from ..display import count
from ..effort import PREPARED_CELLS
from ..em.needed_kernels import kernels_to_fit
from ..em.problem import Problem
from ..errors import DataError
from ..families.base import Family
from ..families.elliptical.family import Elliptical
from ..families.elliptical.options import FACTOR_MATRICES
from ..families.elliptical.powers import Spans
from ..families.elliptical.structures import ALIASES, CODES, Structure
from ..model.blocks import Block
from ..model.identification import refuse_unidentified
from ..model.mixture import Mixture, checked, transitions_for
from ..numerics.compiling import Kernel
from .families import classes_of, elliptical_of, structured, structured_columns, with_elliptical
from .skew import Transform

_MOST_RANK, _MOST_COLUMNS = 6, 200  # of factor matrices, whose M-step costs the cube of both
_NAMES = {code: name for name, code in ALIASES.items()}

type Matrix = tuple[str, int | None]  # a structure's name, and any rank


def model_of(family: Family, k: int, transitions: str | None) -> Mixture:
    """A candidate. One component is the same model under any transitions, and is listed as having none."""
    return Mixture(family, k, transitions="none" if transitions and k == 1 else transitions)


def transform_of(family: Family) -> Transform:
    """The family's options for skew."""
    own = elliptical_of(family)
    return Transform(own.powers, own.origins, own.ceilings) if own else Transform()


def matrix_of(family: Family) -> Matrix | None:
    """The family's structure, if it has one."""
    own = elliptical_of(family)
    return (own.matrix, own.rank) if own else None


def matrix_series(family: Elliptical, n_columns: int) -> list[list[Matrix]]:
    """The structures to try. Each series of ever more factors is followed for as long as it gains."""
    dim = family.dim(n_columns)
    if dim == 1:
        return [[("full", None)], [("tied", None)]]
    # A diagonal matrix of log-ratios depends on the order of the parts. Noise in each log part does not.
    of_parts = kind_of(family).is_closed
    codes = [
        code for code in dict.fromkeys([*_NAMES, *CODES]) if not of_parts or code[1] == "I" or code[2] != "I"
    ]
    series: list[list[Matrix]] = [[(_NAMES.get(code, code), None)] for code in codes]
    if of_parts and n_columns > 3:
        series += [[("tied_factor", 0)], [("factor", 0)]]
    # Beyond Ledermann's bound, factors and noise have as many numbers as a full matrix.
    ranks = [rank for rank in range(1, _MOST_RANK + 1) if rank < dim and (dim - rank) ** 2 > dim + rank]
    if ranks and n_columns <= _MOST_COLUMNS:
        series += [[(matrix, rank) for rank in ranks] for matrix in FACTOR_MATRICES]
    return series


class Candidates:
    """The forms of some families, and their problems on one checked table. `of` gives an allowed model's.

    `part` has the columns whose structure and powers are searched, or is None if there are none.
    """

    def __init__(self, table: Observations, families: list[Family]) -> None:
        self.table, self.families = table, [family.bound_to(table) for family in families]
        group = structured_columns(families[0].kind, table.columns)
        self.part = table._part(group[1], group[0]) if group else None
        self.refused: dict[Mixture, str] = {}
        self._forms: dict[tuple[Hashable, Matrix, Transform], Family] = {}
        self._spans: dict[Transform, Spans | None] = {}
        self._series: dict[tuple[Hashable, int, str | None], list] = {}
        self._refusals: dict[Matrix | None, str] = {}
        self.model = cache(model_of)
        # Each of these holds its own copy of the rows.
        kept = lru_cache(max(PREPARED_CELLS // table.values.size, 2))
        self._block = kept(partial(_block, self.part))
        self.of = kept(partial(_of_model, table, kept(partial(_problem, table))))

    def form(self, like: Family, matrix: Matrix, transform: Transform) -> Family:
        """The family of the same classes with this structure and this transform."""
        key = classes_of(like), matrix, transform
        if key not in self._forms:
            own, spans = _elliptical(like), self._spans.get(transform)
            own = replace(own, matrix=matrix[0], rank=matrix[1], _spans=spans, **transform._asdict())
            self._forms[key] = form = with_elliptical(like, own).bound_to(self.table)
            self._spans[transform] = _elliptical(form)._spans
        return self._forms[key]

    def restructured(self, model: Mixture, matrix: Matrix) -> Mixture:
        """The model with this structure."""
        form = self.form(model.family, matrix, transform_of(model.family))
        return self.model(form, model.n_components, model.transitions)

    def _matrix_series(self, family: Family) -> list[list[Matrix]]:
        assert self.part is not None
        return matrix_series(_elliptical(family), len(self.part.columns))

    def series(self, model: Mixture) -> list[list[tuple[Matrix, Structure]]]:
        """The `matrix_series` of a model's family, each up to the first that the table refuses at the model's size."""
        family, k, transitions = model.family, model.n_components, model.transitions
        if (key := (classes_of(family), k, transitions)) not in self._series:
            self._series[key] = []
            for matrices in self._matrix_series(family):
                forms = (self.form(family, matrix, Transform()) for matrix in matrices)
                allowed = takewhile(lambda form: not self.refuses(self.model(form, k, transitions)), forms)
                self._series[key].append(
                    [(matrix, _elliptical(form).structure) for matrix, form in zip(matrices, allowed)]
                )
        return self._series[key]

    def kernels(self) -> list[Kernel]:
        """The large kernels that searching these families will call, with the last to be needed first."""
        forms: list[Family] = []
        for family in self.families:
            if structured(family):
                forms += [
                    self.form(family, matrices[0], Transform()) for matrices in self._matrix_series(family)
                ]
            else:
                forms.append(family)
        return kernels_to_fit(forms, self.table)

    def nearest(self, base: Family, other: Family | None, transform: Transform) -> Family:
        """The form of a `base` family with this transform, and with the `other` family's structure if it has one."""
        if not structured(base):
            return base
        if other and (matrix := matrix_of(other)):
            return self.form(base, matrix, transform)
        tied = self.form(base, ("tied", None), transform)
        uncorrelated = "VII" if _elliptical(base).of_parts else "diagonal"
        return self.form(base, (uncorrelated, None), transform) if self.refusal(tied) else tied

    def refusal(self, family: Family) -> str:
        """Why the table cannot have this family's structure, under any transform; empty if it can."""
        matrix = matrix_of(family)
        if matrix and matrix not in self._refusals:
            try:
                self.form(family, matrix, Transform()).check(self.table)
                self._refusals[matrix] = ""
            except DataError as error:
                self._refusals[matrix] = str(error)
        return self._refusals.get(matrix, "")

    def refuses(self, model: Mixture) -> bool:
        """Whether the model is among the `refused`. It joins them if the table cannot have its structure."""
        own = elliptical_of(model.family)
        if (
            own
            and self.part is not None
            and (reason := self.refusal(model.family) or _too_few_rows(own, model.n_components, self.part))
        ):
            self.refused.setdefault(model, reason)
        return model in self.refused

    def unstructured(self, family: Family) -> Block:
        """The `part` under the form whose moments serve all of the family's structures that the table allows."""
        assert self.part is not None
        form = self.form(family, ("full", None), transform_of(family))
        if len(self.part.columns) > _MOST_COLUMNS and self.refusal(form):
            form = self.form(family, ("diagonal", None), transform_of(family))
        return self._block(_elliptical(form))

    def problem(self, model: Mixture) -> Problem | None:
        """The model on the table, or None if it is `refused`."""
        try:
            if model.n_components > len(self.table):
                checked(model, self.table)  # which says why not
            if self.part is None:
                transitions = transitions_for(model, self.table.recipe)
                refuse_unidentified(model.family, model.n_components, self.table, transitions)
            return None if self.refuses(model) else self.of(model)
        except DataError as error:
            self.refused[model] = str(error)
            return None


def _elliptical(family: Family) -> Elliptical:
    own = elliptical_of(family)
    assert own is not None
    return own


def _too_few_rows(family: Elliptical, k: int, table: Observations) -> str:
    """The reason, if the rows left over by the means lie in a subspace that the matrices can take up."""
    structure, n_rows = family.structure, np.count_nonzero(table.counted)
    needed = family.dim(len(table.columns)) if structure.needs_full_rank else structure.rank + 1
    if n_rows - k >= needed:
        return ""
    return f"With {count(k, 'component')} this structure needs {k + needed} rows, and there are {n_rows}."


def _of_model(table: Observations, shared: Callable[[Family, str], Problem], model: Mixture) -> Problem:
    return shared(model.family, transitions_for(model, table.recipe)).with_model(model)


def _problem(table: Observations, family: Family, transitions: str) -> Problem:
    """That of the fewest components which these transitions and the known classes allow."""
    k = max(len(table.recipe.classes), 1 if transitions == "none" else 2)
    return Problem(*checked(Mixture(family, k, transitions=transitions), table))


def _block(table: Observations | None, family: Family) -> Block:
    assert table is not None
    return Block(family, table._linked_by("none"))
