"""What else is known of the rows: their classes, their weights and their covariates."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array
from ..errors import DataError, listing

# Of a covariate. Lower refuses real factors; higher gives a coefficient to each ID or mistyped number.
MOST_CATEGORIES = 50
_NOT_AVAILABLE = ("", "NA", "N/A", "n/a", "#N/A", "<NA>")  # as R and spreadsheets write a missing value
MAY_BE_A_LEVEL = ("none", "None", "NONE", "null", "Null")  # though among numbers they are missing values
_SPELLINGS = ("True", "TRUE", "true"), ("False", "FALSE", "false")  # pandas', a spreadsheet's and JSON's
_TRUTHS = {word: spellings for spellings in _SPELLINGS for word in spellings}
_MAY_BE_MISSING = ("-1", "nan", "NaN")


def word_of(value: object) -> str | None:
    """A value as text, with 2.0 as "2"; or None for a blank or "NA"."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    word = str(int(value)) if is_whole else unicodedata.normalize("NFC", str(value))  # type: ignore[call-overload]
    return None if word.strip() in _NOT_AVAILABLE else word


def as_words(column: pd.Series) -> pd.Series:
    """The `word_of` each value."""
    return column.astype(object).map({value: word_of(value) for value in column.dropna().unique()})


def refuse_lookalikes(words: Iterable[str], what: str) -> None:
    """Refuse different `words` that differ only by case or spaces. The message begins with `what` has them."""
    alike: dict[str, list[str]] = {}
    for word in words:
        letters = filter(str.isprintable, "".join(unicodedata.normalize("NFKC", word).split()))
        alike.setdefault("".join(letters).casefold(), []).append(word)
    if spellings := next((each for each in alike.values() if len(each) > 1), None):
        raise DataError(
            f"{what} has {listing(spellings)}, which differ only by case or spaces. Write them alike if they are "
            "one, or rename one if they are not."
        )


def categories_of(distinct: pd.Series, what: str) -> tuple[str, ...]:
    """The different values as text, in sorted order. Those that differ only by case or spaces are queried."""
    words = pd.Series(as_words(distinct).dropna().unique(), dtype=object)
    if doubtful := [word for word in _MAY_BE_MISSING if word in set(words)]:
        raise DataError(
            f"{what} has {listing(doubtful)}, which often means unknown. If so, make those cells blank "
            "(--missing). If it is a class, give it another name.",
            missing=doubtful,
        )
    refuse_lookalikes(words, what)
    numbers = pd.to_numeric(words, errors="coerce")
    return tuple(words[(numbers if numbers.notna().all() else words).sort_values().index])


def coded(column: pd.Series, categories: Sequence[str], what: str) -> Array:
    """Each row's position among the `categories`, (n_rows,); -1 for a blank."""
    which, distinct = pd.factorize(column)
    words, places = (
        list(map(word_of, distinct)),
        {word_of(word): place for place, word in enumerate(categories)},
    )
    places = {
        spelling: places[word] for word in _TRUTHS if word in places for spelling in _TRUTHS[word]
    } | places
    unseen = [at for at, word in enumerate(words) if word is not None and word not in places]
    if unseen:
        raise DataError(
            f"{what} has {listing(words[at] for at in unseen)} in row {listing(column.index[np.isin(which, unseen)])}"
            f", but the fit knows only {listing(categories, 20)}. Correct it, or fit again with such rows."
        )
    return np.array([*(places.get(word or "", -1) for word in words), -1])[which]


def row_weights(column: pd.Series, whole: bool) -> Array:
    """Frequencies or sampling weights (n_rows,), checked."""
    weights = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    faults = {
        "is missing, or no finite number,": ~np.isfinite(weights),
        "is negative": weights < 0,
        "is a fraction": whole & (weights != np.round(weights)),
    }
    for fault, rows in faults.items():
        if rows.any():
            advice = (
                "A frequency counts rows: for a survey's weights, use sampling_weights (--sampling-weights)."
            )
            raise DataError(
                f"The {'frequency' if whole else 'sampling weight'} {column.name!r} {fault} in row "
                f"{listing(column.index[rows])}. "
                + (advice if "fraction" in fault else "Give every row a weight of 0 or more.")
            )
    return weights


@dataclass(frozen=True)
class Covariate:
    """One covariate's terms in the design: itself, or an indicator for each category after the first."""

    name: str
    categories: tuple[str, ...]  # none if it is a number
    centres: tuple[float, ...]  # each term's mean, which the design has taken off
    unit: float  # a typical change: one standard deviation, or a change of category

    @property
    def terms(self) -> list[str]:
        """The names of its columns in the design."""
        return [f"{self.name}: {category}" for category in self.categories[1:]] or [self.name]

    def columns(self, column: pd.Series) -> Array:
        """Its part of the design, (n_rows, n_terms)."""
        return _terms(column, self.name, self.categories) - self.centres


def _terms(column: pd.Series, name: str, categories: tuple[str, ...]) -> Array:
    if categories:
        codes = coded(column, categories, f"The covariate {name!r}")
        terms = pd.get_dummies(pd.Categorical(codes, range(len(categories)))).to_numpy(float)[:, 1:]
        missing = codes < 0
    else:
        terms = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)[:, None]
        missing = ~np.isfinite(terms[:, 0])
    if missing.any():
        raise DataError(
            f"The covariate {name!r} is missing{'' if categories else ', or no number,'} in row "
            f"{listing(column.index[missing])}. Fill it in, or remove those rows."
        )
    return terms


def covariate_of(name: str, values: pd.Series, counts: Array) -> Covariate:
    """From a covariate's `values`, and how many rows each counts for."""
    categories: tuple[str, ...] = ()
    if values.dtype.kind in "mM":
        raise DataError(
            f"The covariate {name!r} holds {values.dtype} values. Give it as a number, such as days."
        )
    if values.infer_objects().dtype.kind not in "fiu":
        categories = categories_of(values, f"The covariate {name!r}")
        are_numbers = pd.Series(categories, dtype="str").str.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?").all()
        if categories and are_numbers and not isinstance(values.dtype, pd.CategoricalDtype):
            raise DataError(
                f"The covariate {name!r} holds numbers as text, such as {categories[0]!r}. For a trend, make them "
                "numbers (pd.to_numeric). For categories, make them a pd.Categorical, or add a letter to each."
            )
        if len(categories) > MOST_CATEGORIES:
            raise DataError(
                f"The covariate {name!r} has {len(categories):,} categories, such as {listing(categories, 3)}, "
                f"and the limit is {MOST_CATEGORIES}. If it is a number, take the text out of it."
            )
    terms = _terms(values, name, categories)
    centres = np.average(terms, axis=0, weights=counts) if terms.size else np.empty(0)
    if not np.ptp(terms[counts > 0], axis=0).any():
        raise DataError(f"The covariate {name!r} is constant, so it can explain nothing. Leave it out.")
    unit = 1.0 if categories else np.sqrt(np.average((terms[:, 0] - centres[0]) ** 2, weights=counts))
    return Covariate(name, categories, tuple(centres.tolist()), float(unit))
