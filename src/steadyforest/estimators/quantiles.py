"""Quantile regression forests."""

from typing import Any, Literal, Self, overload

import numpy as np
from sklearn.utils.validation import column_or_1d

from steadyforest.data.matrix import as_array
from steadyforest.estimators.base import Regressor
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.estimators.parameters import documented
from steadyforest.kernels.arrays import Floats
from steadyforest.model.fitted import get_fitted
from steadyforest.training.dask.client import is_partitioned
from steadyforest.training.quantiles import QuantileMethod, read_levels


@documented
class QuantileForestRegressor(Regressor, Ensemble):
    """A random forest that predicts a whole distribution (Meinshausen, 2006).

    It is a random forest with leaves of five rows or more, each of which keeps its rows' targets.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sf.QuantileForestRegressor(random_state=0).fit(X[:300], y[:300])
    >>> model.predict(X[300:], quantiles=[0.1, 0.5, 0.9]).shape
    (142, 3)
    >>> low, high = model.predict_interval(X[300:], coverage=0.9).T
    >>> print(f"{y[300:].between(low, high).mean():.1f}")
    0.9
    """

    _method = QuantileMethod

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 5,
        max_features: int | float | str | None = 1 / 3,
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        max_samples: int | float | None = None,
        max_bins: int | None = 256,
        keep_features: Any = None,
        derived_features: bool = True,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from rows X and their one target y. See `RandomForestRegressor.fit`."""
        if y is not None and not is_partitioned(X) and as_array(y).shape[1:] == (1,):
            y = column_or_1d(as_array(y), warn=True)
        return super().fit(X, y, sample_weight, groups)

    @overload
    def predict(
        self, X: Any, quantiles: Any = None, *, return_seed_se: Literal[False] = False
    ) -> Floats: ...
    @overload
    def predict(
        self, X: Any, quantiles: Any = None, *, return_seed_se: Literal[True]
    ) -> tuple[Floats, Floats]: ...
    @overload
    def predict(self, X: Any, quantiles: Any = None, *, return_seed_se: bool) -> Any: ...
    def predict(self, X: Any, quantiles: Any = None, *, return_seed_se: bool = False) -> Any:
        """Return each row's mean, or its quantiles.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_rows, n_columns)
        quantiles : float or list of float, optional
            Levels from 0 to 1, in any order. Each result is the least training target at which
            the row's distribution reaches the level.
        return_seed_se : bool, default=False
            Whether to return also how much each quantile varies over seeds, as an SD.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_quantiles) for a list; or a pair of those
        """
        if quantiles is None:
            if return_seed_se:
                raise ValueError("return_seed_se needs quantiles. For the mean, use seed_noise.")
            return super().predict(X)
        fitted = get_fitted(self)
        found = fitted.quantiles(
            fitted.validate_and_check_drift(X), read_levels(quantiles), None, return_seed_se
        )
        if np.ndim(quantiles):
            return found
        return tuple(part[:, 0] for part in found) if return_seed_se else found[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Return rows by two: the ends of intervals that hold this share of new targets.

        They are quantiles at the levels that held this share of the training targets out of bag.
        The share is over all rows like the training rows, and need not hold in each group.
        """
        fitted = get_fitted(self)
        return fitted.intervals(fitted.validate_and_check_drift(X), coverage)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
