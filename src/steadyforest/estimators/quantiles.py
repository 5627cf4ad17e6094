"""Quantile regression forests."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import column_or_1d

from steadyforest.data.examples import Examples
from steadyforest.data.matrix import as_array
from steadyforest.estimators.base import Regressor
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.estimators.parameters import documented
from steadyforest.forest.members import check_members, list_members
from steadyforest.forest.quantiles import (
    Calibration,
    calibrate,
    intervals_of,
    quantiles_of,
    read_levels,
)
from steadyforest.kernels.arrays import Floats
from steadyforest.kernels.binning import Table


@documented
class QuantileForestRegressor(Regressor, Ensemble):
    """A random forest that predicts a whole distribution (Meinshausen, 2006).

    Its trees are those of `RandomForestRegressor`, and each leaf also keeps its rows' targets.
    """

    _takes_partitions = False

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
    ) -> None:
        self._keep(locals())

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
        matrix, levels = self._conform(X), read_levels(quantiles)
        found = quantiles_of(
            self._model, self._members, matrix, levels, self._n_threads, None, return_seed_se
        )
        if np.ndim(quantiles):
            return found
        return tuple(part[:, 0] for part in found) if return_seed_se else found[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Return rows by two: the ends of intervals that hold this share of new targets.

        They are quantiles at the levels that held this share of the training targets out of bag.
        The share is over all rows like the training rows, and need not hold in each group.
        """
        matrix = self._conform(X)
        return intervals_of(
            self._model, self._members, self._calibration, matrix, coverage, self._n_threads
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Examples:
        if y is not None and as_array(y).shape[1:] == (1,):
            y = column_or_1d(as_array(y), warn=True)
        return super()._read(X, y, sample_weight)

    def _fit_examples(self, examples: Examples, table: Table | None = None) -> Self:
        if examples.target.n_outputs > 1:
            raise ValueError(
                f"Quantiles need one target, but y has {examples.target.n_outputs} columns. Fit "
                "a model for each."
            )
        # If this is interrupted, old members beside new trees would be read out of bounds.
        self.__dict__.pop("_members", None)
        super()._fit_examples(examples, table)
        self._members = list_members(self._model, examples, self._n_threads)
        self._calibration = calibrate(self._model, self._members, examples, self._n_threads)
        return self

    def _check_loaded(self) -> None:
        check_members(self._members, self._model)
        if type(self._calibration) is not Calibration:
            raise ValueError("the calibration is missing")
