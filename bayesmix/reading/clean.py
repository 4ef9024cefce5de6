"""A long CSV file that leaves nothing to judge, read without classifying each cell."""

import numpy as np
import pyarrow as pa

from ..data.cells import TEXT, Cells, are_codes
from ..data.page import Page
from ..effort import HEAD_ROWS
from .options import Reading
from .sheet import Sheet, with_row_names
from .summaries import LIMITS, MOST_ROWS, SUMMARIES


def clean_sheet(page: Page, how: Reading) -> Sheet | None:
    """The table as typed, or None unless it is a header over plain, full rows that are read as they stand."""
    as_it_stands = not (how.transpose or how.taxon_rank) and how.header is not False and how.decimal != ","
    if not as_it_stands or page.delimiter != "," or len(page.grid) <= MOST_ROWS + 1 or page.grid.min() < 0:
        return None
    head = Cells(page.part(page.grid[:HEAD_ROWS], page.lines[:HEAD_ROWS]))
    is_text = head.kind[head.page.grid] == TEXT
    names = [" ".join(name.split()) for name in page.column(page.grid[0])]
    if len(set(names)) < len(names) or not is_text[0].all() or len(names) < 2:
        return None
    table = pa.table({name: page.at(at[1:]) for name, at in zip(names, page.grid.T)})
    frame = table.to_pandas()
    numeric = [name for name, words in zip(names, is_text.T) if not words.all()]
    try:
        for name in numeric:
            values = table[name].cast("float64").to_numpy()
            whole = (values == np.round(values)).all()
            if not np.isfinite(values).all() or (whole and are_codes(frame[name]).any()):
                return None
    except pa.ArrowInvalid:
        return None
    for name in frame.columns.difference(numeric):
        frame[name] = frame[name].str.strip().replace("", np.nan)
        if frame[name].str.fullmatch(f"(?i)(?:{LIMITS}|{SUMMARIES})").any():
            return None
    return Sheet(with_row_names(frame, numeric, unnamed=False), numeric, how) if numeric else None
