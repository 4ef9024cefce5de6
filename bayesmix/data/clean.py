"""A long CSV file that leaves nothing to judge, read without classifying each cell."""

import csv

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from .cells import CODE, TEXT, Cells
from .summaries import LIMITS, MOST_ROWS, SUMMARIES

_HEAD = 100


def clean_table(text: str) -> tuple[pd.DataFrame, list[str]] | None:
    """The table as typed and its columns of numbers, or None unless it is a header over plain, full rows."""
    n_rows = text.count("\n") - int(text.endswith("\n"))
    if n_rows <= MOST_ROWS:
        return None
    try:
        head = list(csv.reader(text[:100_000].split("\n")[:_HEAD]))
        cells = Cells(pa.array(head), np.arange(len(head)), ())
        is_text, names = cells.kind[cells.grid] == TEXT, [" ".join(name.split()) for name in head[0]]
        if len(set(names)) < is_text.shape[1] or not is_text[0].all() or len(names) < 2:
            return None
        table = arrow_csv.read_csv(
            pa.py_buffer(text.encode()),
            arrow_csv.ReadOptions(column_names=names, skip_rows=1),
            convert_options=arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
        frame = table.to_pandas()
        numeric = [name for name, words in zip(names, is_text.T) if not words.all()]
        for name in numeric:
            values = table[name].cast("float64").to_numpy()
            whole = (values == np.round(values)).all()
            if not np.isfinite(values).all() or (whole and frame[name].str.fullmatch(CODE).any()):
                return None
    except (pa.ArrowInvalid, csv.Error):
        return None
    for name in frame.columns.difference(numeric):
        frame[name] = frame[name].str.strip().replace("", np.nan)
        if frame[name].str.fullmatch(f"(?i)(?:{LIMITS}|{SUMMARIES})").any():
            return None
    return (frame, numeric) if numeric and len(frame) == n_rows else None
