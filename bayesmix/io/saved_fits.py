"""The saved-file format."""

import json
import math
from dataclasses import asdict, fields
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import frozen
from ..data.observations import Observations
from ..data.recipe import Recipe
from ..data.row_names import restored_names, stored_names
from ..effort import BATCH_VALUES
from ..errors import DataError
from ..families.base import FAMILIES, Family
from ..families.product import Product
from ..model.mixture import Mixture, bound_to
from ..tails import nu_priors
from . import older_formats

if TYPE_CHECKING:
    import xarray as xr

type Record = dict[str, Any]  # plain JSON values

FORMAT_VERSION = 4
_BESIDE = {"limits": ("row", "column"), "labels": ("row",), "weights": ("row",), "design": ("row", "term")}
_BESIDE |= {"positions": ("row",), "sequences": ("row",)}
_LIBRARIES = ("bayesmix", "numpy", "scipy", "numba", "pymc", "pytensor", "arviz")


def library_versions() -> dict[str, str]:
    """The versions on which a result depends."""
    return {name: version(name) for name in _LIBRARIES}


def describe(model: Mixture) -> Record:
    """The model and its priors, as plain JSON values."""
    return _options(model) | _described(model.family)


def _described(family: Family) -> Record:
    if "name" not in vars(type(family)):
        raise DataError(
            f"{type(family).__name__} would be loaded as {family.name}, whose name it inherits. "
            'Give the class its own, as in name = "my_family", and save again.'
        )
    if isinstance(family, Product):
        terms = {name: _described(own) | {"columns": columns} for name, own, columns in family.members}
        return {"family": family.name, "options": terms}
    options = _options(family)
    if "nu_prior" in options:
        options["nu_prior"] = {
            "name": type(options["nu_prior"]).__name__,
            "options": _options(options["nu_prior"]),
        }
    return {"family": family.name, "options": options}


def _options(instance: Any) -> Record:
    saved = [field.name for field in fields(instance) if field.metadata.get("saved", True)]
    values = {name: getattr(instance, name) for name in saved}
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}


def _family_of(record: Record) -> Family:
    options = dict(record["options"])
    if record["family"] not in FAMILIES:
        raise DataError(
            f"The file uses the family {record['family']!r}. Import the code that defines it first."
        )
    if FAMILIES[record["family"]] is Product:
        return Product(**{name: (_family_of(term), term["columns"]) for name, term in options.items()})
    if prior := options.get("nu_prior"):
        if prior["name"] not in nu_priors.PRIORS:
            raise DataError(
                f"The file uses the prior {prior['name']!r}. Import the code that defines it first."
            )
        options["nu_prior"] = nu_priors.PRIORS[prior["name"]](**prior["options"])
    return FAMILIES[record["family"]](**options)


def _rebuild(record: Record) -> Mixture:
    return Mixture(
        _family_of(record),
        record["n_components"],
        record["weight_concentration"],
        names=record.get("names"),
        transitions=record.get("transitions"),
    )


def encoded(model: Mixture, table: Observations, groups: dict[str, "xr.Dataset"], record: Record) -> bytes:
    """A fit's `groups` and `record`, with the model and the rows, as the content of a netCDF file."""
    import xarray as xr

    names, about_names = stored_names(table.index)
    levels = {name: ("row", array) for name, array in names.items()}
    rows = xr.Dataset({"values": (("row", "column"), table.values)} | levels)
    for name, dims in _BESIDE.items():
        if getattr(table, name) is not None:
            rows[name] = (dims, getattr(table, name))
    about_rows = {
        "columns": table.columns,
        "named": table.named,
        "notes": table.notes,
        "index": about_names,
    }
    about_rows |= {
        "detection_limit": table.detection_limit,
        "recipe": asdict(table.recipe),
        "chosen": table.chosen,
        "units": table.column_units,
    }
    record = record | {"model": describe(model), "table": about_rows, "versions": library_versions()}
    tree = xr.DataTree.from_dict(groups | {"bayesmix_rows": rows})
    tree.attrs = {"bayesmix_format": FORMAT_VERSION, "bayesmix": json.dumps(record, default=str)}
    encoding = {
        node.path: {
            str(name): _compressed(value.shape) for name, value in node.data_vars.items() if value.ndim > 4
        }
        for node in tree.subtree
    }
    # Made in memory, because HDF5 crashes when a write to its own file fails. The view of that memory is copied,
    # because one that is left in an error's traceback can crash Python's garbage collector.
    return bytes(tree.to_netcdf(engine="h5netcdf", encoding=encoding))


def _compressed(shape: tuple[int, ...]) -> Record:
    """The encoding for draws of matrices, whose entries repeat: by symmetry, and wherever components share them."""
    n_draws = min(max(BATCH_VALUES // max(math.prod(shape[2:]), 1), 1), shape[1])
    return (
        {"zlib": True, "complevel": 1, "shuffle": False, "chunksizes": (1, n_draws, *shape[2:])}
        if all(shape)
        else {}
    )


def read(path: str | PathLike[str]) -> tuple[Mixture, Observations, "xr.DataTree", Record]:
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
    older_formats.update_record(saved, record, tree)
    about, model = record["table"], _rebuild(record["model"])
    table = Observations._of(
        values=frozen(np.asarray(rows["values"])),
        columns=tuple(about["columns"]),
        index=restored_names({str(name): np.asarray(array) for name, array in rows.items()}, about["index"]),
        named=about["named"],
        kind=model.family.kind,
        notes=tuple(about["notes"]),
        detection_limit=about["detection_limit"],
        recipe=Recipe.from_record(about.get("recipe", {})),
        column_units=about["units"],
        scales=about.get("recipe", {}).get("scales", {}),
        chosen=about.get("chosen", False),
        **{name: np.asarray(rows[name]) for name in _BESIDE if name in rows},
    )
    if table.recipe.levels or isinstance(model.family, Product):  # whose shapes follow from the table
        model = bound_to(model, table)
    if saved < FORMAT_VERSION:
        model, table = older_formats.updated_fit(saved, model, table, tree, record)
    tree.attrs = {}
    return model, table, tree.drop_nodes("bayesmix_rows"), record
