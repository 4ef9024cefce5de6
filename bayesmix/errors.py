"""Errors, warnings and checks of arguments."""

import os
import secrets
import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral, Real

import numpy as np


class DataError(ValueError):
    """The data or an option cannot be used as given. The message names the cause and the remedy.

    `options` holds that remedy as the commands' options, if one would do, such as ``exclude=["year"]``. A list adds to
    an option. A remedy never changes the analysis that was asked for, so some errors have none.
    """

    def __init__(self, message: str, **options: bool | str | list[str]) -> None:
        super().__init__(message)
        self.options = options


class FitError(RuntimeError):
    """The model has no usable fit to these data."""


class Collapse(FitError):
    """A component has shrunk onto too few rows. This ends one start, not the fit."""


class Unbounded(Collapse):
    """The likelihood has no maximum until a component borrows something. This ends one climb, not the start."""


class SpareComponent(FitError):
    """A posterior has no use for one of its components. This ends its sampling, where a smaller model is at hand."""


class DataWarning(UserWarning):
    """The data were fitted as given, but some rows look like mistakes."""


class ConvergenceWarning(UserWarning):
    """The result should not be trusted as it stands."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    warnings.warn(message, category, stacklevel=2, skip_file_prefixes=(os.path.dirname(__file__),))


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items for a message, and how many more there are."""
    names = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def whole_number(name: str, value: object, least: int = 1, most: float = np.inf) -> int:
    """Return `value` as an int, or raise unless it is a whole number in range."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    bounds = f"of at least {least}" if most == np.inf else f"from {least} to {most}"
    raise DataError(f"{name} must be a whole number {bounds}, not {value!r}.")


def positive(name: str, value: object) -> None:
    """Raise unless `value` is a finite number above zero."""
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise DataError(f"{name} must be a positive number, not {value!r}.")


def one_of(name: str, value: object, choices: Collection[str]) -> None:
    """Raise unless `value` is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise DataError(f"{name} must be one of {listing(choices, 20)}, not {value!r}.")


def respelt(option: str, given: str, choices: Collection[str]) -> dict[str, str]:
    """The remedy for a misspelt option, for a `DataError`: the nearest of the `choices`, if any is near."""
    return dict(zip([option], get_close_matches(given, choices, 1)))


def settle_seed(random_seed: object) -> int:
    """An integer seed that a result can record, drawn afresh when none is given."""
    if random_seed is None:
        return secrets.randbits(32)
    if isinstance(random_seed, np.random.Generator):
        return int(random_seed.integers(2**32))
    return whole_number("random_seed", random_seed, least=0)
