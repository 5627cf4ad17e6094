"""Filling gaps with forests."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from steadyforest.data.filling import fill_frame
from steadyforest.data.frames import in_schema_order
from steadyforest.data.limits import MAX_TREES
from steadyforest.data.matrix import as_array, dense_floats, describe, refuse_infinity
from steadyforest.data.schema import Schema
from steadyforest.estimators.base import Fitted
from steadyforest.estimators.parameters import documented
from steadyforest.forest.imputing import Imputation, learn_imputation
from steadyforest.forest.settings import Settings, whole
from steadyforest.forest.streams import resolve_seed


@documented
class ForestImputer(OneToOneFeatureMixin, TransformerMixin, Fitted):
    """Fills missing numbers, dates and categories from a row's other cells, as missForest does.

    Each column gets a forest, so a gap in new rows can be filled in any column. A column stays as
    it is if it had no value in training, or has over 1,000 categories.

    Attributes
    ----------
    oob_errors_ : DataFrame
        By column: the out-of-bag `error` of its forest, and as `baseline` that of its median or
        commonest category. For numbers that is the root mean square; else the share of wrong ones.

    Parameters
    ----------
    n_estimators : int, default=100
        The trees for each column.
    max_iter : int, default=4
        The rounds over the columns with gaps. Each learns from what the one before filled in.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_iter: int = 4,
        max_depth: int | None = None,
        min_samples_leaf: int | float = 3,
        max_features: int | float | str | None = 0.5,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    n_estimators: int
    max_iter: int
    random_state: Any
    verbose: int

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column from the others. `y` is ignored."""
        schema, matrix = describe(X)
        self._imputation, self._errors = learn_imputation(
            schema,
            refuse_infinity(dense_floats(matrix), schema),
            Settings("gini", bootstrap=True, **self._chosen_settings()),
            whole("n_estimators", self.n_estimators, 1, MAX_TREES),
            whole("max_iter", self.max_iter, 1),
            resolve_seed(self.random_state),
            self._n_threads,
            bool(self.verbose),
        )
        self.n_iter_ = self.max_iter
        return self

    def transform(self, X: Any) -> Any:
        """Return a copy with its gaps filled: a pandas frame for any frame, and else an array."""
        schema = self._schema
        matrix = refuse_infinity(dense_floats(self._conform(X)), schema)
        filled = self._imputation.fill(matrix, self._n_threads)
        X = X.to_pandas() if hasattr(X, "to_pandas") else X
        if isinstance(X, pd.DataFrame):
            return fill_frame(in_schema_order(X, schema), filled, schema)
        if schema.levels or schema.dates:
            return fill_frame(pd.DataFrame(as_array(X)), filled, schema).to_numpy()
        return filled

    @property
    def oob_errors_(self) -> pd.DataFrame:
        names = pd.Index(map(self._schema.name, range(self.n_features_in_)), name="column")
        return pd.DataFrame(self._errors, names, ["error", "baseline"])

    @property
    def _schema(self) -> Schema:
        self._require_fit()
        return self._imputation.schema

    def __sklearn_is_fitted__(self) -> bool:
        return "_imputation" in vars(self)

    def _check_loaded(self) -> None:
        if type(self._imputation) is not Imputation or np.shape(self._errors)[1:] != (2,):
            raise ValueError("the imputer is incomplete")
