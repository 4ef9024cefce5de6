"""Row names in the types that netCDF holds, and back."""

import numpy as np
import pandas as pd

from ..arrays import Array


def plain_labels(index: pd.Index) -> np.ndarray:
    """Row names in a type that netCDF holds: numbers and times as they are, anything else as text."""
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM":
        return index.to_numpy()
    return np.array([str(label) for label in index], dtype=str)


def stored_names(index: pd.Index) -> tuple[dict[str, Array], list]:
    """Arrays (n_rows,) by name, and a JSON value, from which `restored_names` makes `index` again."""
    return {f"level{i}": plain_labels(index.get_level_values(i)) for i in range(index.nlevels)}, list(
        index.names
    )


def restored_names(arrays: dict[str, Array], record: list) -> pd.Index:
    """The inverse of `stored_names`."""
    index = pd.MultiIndex.from_arrays([arrays[f"level{i}"] for i in range(len(record))], names=record)
    return index if index.nlevels > 1 else index.get_level_values(0)
