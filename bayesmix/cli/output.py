"""What a command prints: its result on standard output, and all else on standard error."""

import json
import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..display import progress_erased


def say(message: str) -> None:
    """Tell the user what is being done."""
    with progress_erased():
        print(message, file=sys.stderr)


@dataclass(frozen=True)
class Output:
    """A command's result, for people and for programs, and a last word on where files were written."""

    text: object
    record: Mapping[str, object]
    closing: str = ""

    def show(self, as_json: bool) -> None:
        """Print one or the other."""
        if as_json:
            print(json.dumps(_plain(self.record), indent=1, allow_nan=False), flush=True)
        elif self.text:
            print(self.text, flush=True)
        if self.closing:
            say(self.closing)


def _plain(value: object) -> object:
    """JSON has no NaN, which becomes null, and no infinity, which becomes the text "inf"."""
    if isinstance(value, pd.DataFrame):
        named = value.reset_index(allow_duplicates=True) if any(value.index.names) else value
        return _plain(named.to_dict("records"))
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value is pd.NA or value is pd.NaT:
        return None
    if value is None or isinstance(value, str | int | float):
        return value
    return str(value)  # such as the dates and decimals of a Parquet file
