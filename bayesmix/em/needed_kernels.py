"""The large kernels that fitting will call, so that a second process can compile them ahead."""

from collections.abc import Iterable

from ..data.observations import Observations
from ..families.base import Family
from ..mixing.choosing import mixing_for
from ..model.passes import one_pass
from ..model.term_list import TermList
from ..numerics.compiling import Kernel
from .climbing import climb
from .step import step


def kernels_to_fit(families: Iterable[Family], table: Observations) -> list[Kernel]:
    """The kernels for these families on this table, with the last to be needed first.

    A start needs only statistics and an M-step, and the climbs then need the rest.
    """
    of_climbs, of_starts = [climb, step, mixing_for(table).e_step_kernel, one_pass], []
    for terms in (TermList.of(family, table.columns) for family in families):
        if terms.are_compiled:
            first_row = terms.prepared(table.take(slice(1)), whole=table)
            of_climbs += [reader.log_density for reader in first_row.readers]
            of_climbs += [reader.accumulate for reader in first_row.readers[1:]]
            of_starts += [
                kernel for term in terms if term.compiled for kernel in term.compiled.m_step_kernels
            ]
    return list(dict.fromkeys([*of_climbs, *reversed(dict.fromkeys(of_starts))]))
