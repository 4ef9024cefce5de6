"""A mixture in scikit-learn's form."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from . import point_methods
from .arrays import Array
from .data.kinds import Kind, groups_of, kind_named
from .data.observations import Observations
from .em.methods import METHODS
from .errors import one_of
from .families.base import Family, as_family
from .model.mixture import Mixture
from .results.base import Fit


class MixtureEstimator(DensityMixin, BaseEstimator):
    """A scikit-learn estimator, for pipelines and grid searches. NaN is a missing cell.

    Parameters
    ----------
    family : Family or str
    n_components : int
    method : {"em", "cem", "dynamic", "sem", "mcem", "posterior"}
    random_state : int or RandomState, optional

    Attributes
    ----------
    fit_ : PointFit or PosteriorFit
    labels_ : array of shape (n_rows,)
    weights_ : array of shape (n_components,)
    """

    def __init__(
        self,
        family: Family | str = "gaussian",
        n_components: int = 1,
        method: str = "em",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.family = family
        self.n_components = n_components
        self.method = method
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags, kinds = super().__sklearn_tags__(), self._kinds()
        tags.input_tags.allow_nan = any(kind.allows_gaps for kind in kinds)
        tags.input_tags.positive_only = not any(kind.allows_negatives for kind in kinds)
        tags.input_tags.string = any(kind.has_levels for kind in kinds)
        return tags

    def _kinds(self) -> list[Kind]:
        return [kind_named(name) for name, _ in groups_of(as_family(self.family).kind, ())]

    def _frame(self, X: ArrayLike, fitting: bool = False) -> pd.DataFrame:
        values = validate_data(
            self,
            X,
            reset=fitting,
            skip_check_array=any(kind.has_levels for kind in self._kinds()),  # which would lose their types
            dtype=float,
            ensure_all_finite="allow-nan",
            ensure_min_samples=2 if fitting else 1,
        )
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(self.n_features_in_)])
        return pd.DataFrame(values).set_axis(names, axis=1).reset_index(drop=True)

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to `X` (n_rows, n_columns). `y` is ignored.

        A `sample_weight` (n_rows,) of whole numbers is taken as frequencies, and any other as sampling weights.
        """
        one_of("method", self.method, [*METHODS, "posterior"])
        model, frame = Mixture(self.family, self.n_components), self._frame(X, fitting=True)
        weights = None if sample_weight is None else np.asarray(sample_weight, dtype=float)
        if weights is None or (weights == weights.round()).all():
            table = Observations(frame, columns=list(frame), frequencies=weights)
        else:
            table = Observations(frame, columns=list(frame), sampling_weights=weights)
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.fit_: Fit
        if self.method == "posterior":
            from .posterior.samplers.sampling import sample  # PyMC takes seconds to import

            self.fit_ = sample(model, table, random_seed=seed)
        else:
            self.fit_ = point_methods.fit(model, table, method=self.method, random_seed=seed)
        self.labels_, self.weights_ = self.fit_.labels, self.fit_.weights
        return self

    def fit_predict(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Array:
        """Fit, and give the rows' labels (n_rows,)."""
        return self.fit(X, y, sample_weight).labels_.copy()

    def predict(self, X: ArrayLike) -> Array:
        """The labels (n_rows,) of `X` (n_rows, n_columns)."""
        check_is_fitted(self)
        return self.fit_.predict(self._frame(X))

    def predict_proba(self, X: ArrayLike) -> Array:
        """The memberships (n_rows, n_components)."""
        check_is_fitted(self)
        return self.fit_.predict_proba(self._frame(X))

    def score_samples(self, X: ArrayLike) -> Array:
        """The log densities (n_rows,)."""
        check_is_fitted(self)
        return self.fit_.score_samples(self._frame(X))

    def score(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean log density, which a grid search maximises."""
        weights = None if sample_weight is None else np.asarray(sample_weight, dtype=float)
        return float(np.average(self.score_samples(X), weights=weights))
