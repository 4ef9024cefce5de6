"""The saved-file format, and writing any file so that a failure leaves the old one whole."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .arrays import frozen
from .data.table import Table
from .errors import DataError
from .families.base import FAMILIES
from .mixture import Mixture
from .tails import nu_priors

FORMAT_VERSION = 1
_LIBRARIES = ("bayesmix", "numpy", "scipy", "numba", "pymc", "pytensor", "nutpie", "arviz")


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """A draft beside `path` that takes its place only if the block ends without an error."""
    target = Path(path).expanduser().resolve()
    if target.is_dir() or not target.parent.is_dir():
        reason = "it is a folder" if target.is_dir() else "its folder does not exist"
        raise DataError(f"Cannot write {path}: {reason}.")
    draft = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def library_versions() -> dict[str, str]:
    """The versions on which a result depends."""
    return {name: version(name) for name in _LIBRARIES}


def describe(model: Mixture) -> dict[str, Any]:
    """The model and its priors, as plain JSON values."""
    options = _options(model.family)
    if "nu_prior" in options:
        options["nu_prior"] = {
            "name": type(options["nu_prior"]).__name__,
            "options": _options(options["nu_prior"]),
        }
    return _options(model) | {"family": model.family.name, "options": options}


def _options(instance: Any) -> dict[str, Any]:
    values = {field.name: getattr(instance, field.name) for field in fields(instance)}
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}


def _rebuild(record: dict[str, Any]) -> Mixture:
    options = record["options"]
    if record["family"] not in FAMILIES:
        raise DataError(
            f"The file uses the family {record['family']!r}. Import the code that defines it first."
        )
    if prior := options.get("nu_prior"):
        if prior["name"] not in nu_priors.PRIORS:
            raise DataError(
                f"The file uses the prior {prior['name']!r}. Import the code that defines it first."
            )
        options["nu_prior"] = nu_priors.PRIORS[prior["name"]](**prior["options"])
    return Mixture(
        FAMILIES[record["family"]](**options), record["n_components"], record["weight_concentration"]
    )


def plain_labels(index: pd.Index) -> np.ndarray:
    """Row names in a type that netCDF holds: numbers and times as they are, anything else as text."""
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM":
        return index.to_numpy()
    return np.array([str(label) for label in index], dtype=str)


def write(
    path: str | PathLike[str], model: Mixture, table: Table, groups: dict[str, Any], record: dict[str, Any]
) -> None:
    """Write a fit's `groups` and `record`, with the model and the rows, as one netCDF file."""
    import xarray as xr

    levels = {
        f"level{i}": ("row", plain_labels(table.index.get_level_values(i)))
        for i in range(table.index.nlevels)
    }
    rows = xr.Dataset({"values": (("row", "column"), table.values)} | levels)
    about_rows = {
        "columns": table.columns,
        "named": table.named,
        "notes": table.notes,
        "index": table.index.names,
    }
    about_rows["detection_limit"] = table.detection_limit
    record = record | {"model": describe(model), "table": about_rows, "versions": library_versions()}
    tree = xr.DataTree.from_dict(groups | {"bayesmix_rows": rows})
    tree.attrs = {"bayesmix_format": FORMAT_VERSION, "bayesmix": json.dumps(record, default=str)}
    with replacing(path) as draft:
        tree.to_netcdf(draft, engine="h5netcdf")


def read(path: str | PathLike[str]) -> tuple[Mixture, Table, Any, dict[str, Any]]:
    """The model, the rows, the groups and the record of a saved fit. The file is closed on return."""
    import xarray as xr

    if not (file := Path(path).expanduser()).is_file():
        raise DataError(f"There is no file {path}.")
    try:
        tree = xr.load_datatree(file, engine="h5netcdf")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise DataError(f"{path} is not a saved fit, or is truncated or damaged ({error}).") from None
    if "bayesmix_format" not in tree.attrs:
        raise DataError(
            f"{path} is netCDF, but was not saved by bayesmix. For your own draws, use from_idata."
        )
    if (saved := tree.attrs["bayesmix_format"]) > FORMAT_VERSION:
        raise DataError(
            f"{path} has the newer format {saved}, and this is format {FORMAT_VERSION}. Upgrade bayesmix."
        )
    record, rows = json.loads(tree.attrs["bayesmix"]), tree["bayesmix_rows"]
    about, model = record["table"], _rebuild(record["model"])
    index = pd.MultiIndex.from_arrays(
        [rows[f"level{i}"].values for i in range(len(about["index"]))], names=about["index"]
    )
    table = Table(
        frozen(np.asarray(rows["values"])),
        tuple(about["columns"]),
        index if index.nlevels > 1 else index.get_level_values(0),
        about["named"],
        model.family.kind,
        tuple(about["notes"]),
        about["detection_limit"],
    )
    tree.attrs = {}
    return model, table, tree.drop_nodes("bayesmix_rows"), record
