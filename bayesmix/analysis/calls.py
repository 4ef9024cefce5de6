"""Python source that runs as it is printed, after ``import bayesmix as bm``."""

from collections.abc import Mapping
from dataclasses import is_dataclass

import numpy as np

from ..display import changed_options
from ..families.product import Product
from ..tails.nu_priors import NuPrior


def source(value: object) -> str:
    """The source of a plain value, or of a model, a family or a prior with those options that are not its defaults."""
    if isinstance(value, Product):
        terms = (f"{name}=({source(family)}, {list(columns)})" for name, family, columns in value.members)
        return f"bm.Product({', '.join(terms)})"
    if not is_dataclass(value):
        return repr(value.item() if isinstance(value, np.generic) else value)
    module = "bm.nu_priors." if isinstance(value, NuPrior) else "bm."
    is_ours = type(value).__module__.startswith("bayesmix.")  # the user's own classes are in their namespace
    keywords = _keywords(changed_options(value))
    return f"{module if is_ours else ''}{type(value).__name__}({', '.join(keywords)})"


def _keywords(options: Mapping[str, object]) -> list[str]:
    return [
        f"{name}=[{', '.join(map(source, value))}]" if isinstance(value, list) else f"{name}={source(value)}"
        for name, value in options.items()
        if value is not None
    ]


def analyse_call(options: Mapping[str, object]) -> str:
    """The call of `analyse` on ``data`` with these options. Those that are None are left out."""
    return f"bm.analyse({', '.join(['data', *_keywords(options)])})"
