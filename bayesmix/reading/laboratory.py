"""What a laboratory writes above or below its samples: rows of units and of detection limits."""

import re
from collections.abc import Collection

from ..arrays import Array
from ..data.cells import BELOW, TEXT, Cells
from ..data.units import apparent_unit, is_unit
from .layout import LIMITS
from .sheet import Sheet


def read_line(sheet: Sheet, cells: Cells, line: Array) -> None:
    """Give the sheet any units or limits in a `line` (n_columns,) that is no sample."""
    numeric = set(sheet.numeric)
    by_column = {name: at for name, at in zip(sheet.positions, line) if name in numeric}
    typed = dict(zip(sheet.positions, cells.texts(line)))
    worded = [name for name, at in by_column.items() if cells.kind[at] == TEXT]
    units = {name: typed[name].strip("()[]") for name in worded if typed[name] not in ("-", name)}
    known = count_units(units.values())
    if known and (2 * known >= len(units) or cells.match(line, r"units?( symbol)?:?").any()):
        sheet.units |= units
        sheet.notes.append(f"The units were read from {cells.page.name_rows([line])}.")
    labels = cells.texts(line[cells.match(line, LIMITS)])
    stated = {name: at for name, at in by_column.items() if cells.kind[at] >= BELOW}
    if labels and stated and not re.match(r"(?i)upper|ulo", labels[0]):
        sheet.limit_rows[labels[0]] = stated


def count_units(words: Collection[str]) -> int:
    """How many of these words are units, or look like them."""
    return sum(is_unit(word) or bool(apparent_unit(f"({word})")) for word in words)
