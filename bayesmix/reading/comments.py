"""Comments: the lines that begin with ``#`` or ``//``, unless they are a table's own."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from ..arrays import Array
from ..data.cells import BLANK, NUMBER, Cells
from ..data.page import Page
from ..effort import HEAD_ROWS

# Neither a sample such as "#12" nor a spreadsheet's error is marked.
_MARKED = re.compile(r' *"?(?://|#(?! ?\d+"?(?:[,;|\t]|$)|\d|N/A|[A-Z/0_]+[!?]|##+"?[,;\t]))')
# Words follow a space, where a header such as "#OTU ID" has none.
_PROSE = re.compile(r' *"?(?://|#[ #]|#$)')
_LINE, _NUMBER = re.compile(r".*"), re.compile(r"(?<!\w)\d")


def is_marked(line: str) -> bool:
    """Whether a line, or a row's first cell, begins as a comment does."""
    return bool(_MARKED.match(line))


def without_preamble(text: str) -> tuple[str, tuple[str, ...]]:
    """The text with its opening comments made empty, since their quotes and commas mean nothing; and those comments.

    Above numbers, the last is left for `without_comments`, as it may be the header.
    """
    opening = re.match(r'(?: *"?(?:#|//).*\n| *\n)*', text)
    assert opening
    lines = opening[0].split("\n")
    prose = [i for i, line in enumerate(lines) if is_marked(line) and _PROSE.match(line)]
    last, below = lines[prose[-1]] if prose else "", _LINE.match(text, opening.end())
    if last.lstrip('"').startswith("#") and last.count('"') % 2 == 0 and below and _NUMBER.search(below[0]):
        prose.pop()
    comments = tuple(lines[i].lstrip(' "') for i in prose)
    for i in prose:
        lines[i] = ""
    return ("\n".join(lines) + text[opening.end() :] if comments else text), comments


def without_comments(page: Page) -> Page:
    """The page without its rows of comments. A marked row stays if it has the shape of the table."""
    firsts = page.at(page.grid[:, 0])
    begun = pc.indices_nonzero(pc.starts_with(firsts, "#")).to_numpy()
    marked = {int(row): cell for row, cell in zip(begun, firsts.take(begun).to_pylist()) if is_marked(cell)}
    if not marked:
        return page
    unmarked = np.delete(np.arange(len(page.grid)), list(marked))
    unmarked = unmarked[unmarked >= pc.index(pc.not_equal(firsts, ""), True).as_py()][:HEAD_ROWS]
    kind = _kinds(page, unmarked)
    filled = (kind != BLANK).any(axis=1)
    if not filled.any():
        return page
    width = (kind != BLANK).sum(axis=1).max()
    length = (page.grid[unmarked[filled]] >= 0).sum(axis=1).max()
    top, needs_header = unmarked[filled][0], (kind[filled][0] == NUMBER).any()
    header = max((row for row in marked if row < top and needs_header), default=None)
    grid, comments = page.grid.copy("F"), {}
    for (row, first), n_filled in zip(marked.items(), (_kinds(page, list(marked)) != BLANK).sum(axis=1)):
        if row == header and first == "#" and n_filled == width + 1:  # as in "# depth sand silt"
            grid[row] = np.append(grid[row, 1:], -1)
        elif _PROSE.match(first) and not (first == "#" and page.delimiter != " " and n_filled > 1):
            if row != header or n_filled != width:
                comments[row] = first
        elif (n_filled == 1 and width > 1) or n_filled > length + 1:
            comments[row] = first
    page = replace(page, grid=grid, comments=(*page.comments, *comments.values()))
    page = page.with_rows(np.delete(np.arange(len(grid)), list(comments)))
    return replace(page, grid=page.grid[:, : page.grid.shape[1] - (page.grid < 0).all(axis=0).sum()])


def _kinds(page: Page, rows: list[int] | Array) -> Array:
    cells = Cells(page.part(page.grid[rows], page.lines[rows]))
    return cells.kind[cells.page.grid]
