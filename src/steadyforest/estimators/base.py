"""What all estimators share: fitting a `Model`, and scikit-learn's methods on top of it."""

from dataclasses import fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from steadyforest.data.examples import Examples, read_examples
from steadyforest.data.matrix import Matrix, conform
from steadyforest.data.schema import Schema
from steadyforest.estimators.partitioned import fit_partitions, is_partitioned, predict_partitions
from steadyforest.forest.anatomy import impurity_importances
from steadyforest.forest.model import Model
from steadyforest.forest.pool import count_threads
from steadyforest.forest.settings import Settings
from steadyforest.forest.traversal import leaves_of
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.binning import Table


class Fitted(BaseEstimator):
    """An estimator whose fitted state is `_model`. Fitted attributes are read from that."""

    _model: Model

    @property
    def n_features_in_(self) -> int:
        return self._schema.n_columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        if self._schema.names is None:
            raise AttributeError("There is no feature_names_in_: the columns had no names.")
        return np.array(self._schema.names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchanged, as scikit-learn demands."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    def _chosen_settings(self) -> dict[str, Any]:
        names = (field.name for field in fields(Settings))
        return {name: vars(self)[name] for name in names if name in vars(self)}

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")

    @property
    def _fitted(self) -> Model:
        self._require_fit()
        return self._model

    @property
    def _schema(self) -> Schema:
        return self._fitted.schema

    @property
    def _n_threads(self) -> int:
        return count_threads(getattr(self, "n_jobs", 1))

    def _conform(self, X: Any) -> Matrix:
        return conform(X, self._schema, type(self).__name__)

    def _leaves(self, X: Any) -> Ints:
        model = self._fitted
        leaves = leaves_of(model.forest, self._conform(X), model.schema, self._n_threads)
        return np.ascontiguousarray(leaves.T, np.int64)


class TreeModel(Fitted):
    """An estimator that learns a target."""

    _classifying: bool

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows X and their targets y.

        Parameters
        ----------
        X : array, sparse matrix, or pandas, polars or Dask frame of shape (n_rows, n_columns)
            Numbers, text, categories, booleans and dates, with or without missing values.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array-like of shape (n_rows,), optional
            With a bootstrap, each row's chance of being drawn. Otherwise its weight.
        """
        if is_partitioned(X):
            return self._adopt(fit_partitions(self, X, y, sample_weight))
        return self._fit_examples(self._read(X, y, sample_weight))

    def predict(self, X: Any) -> Any:
        """Return each row's likeliest class, or its predicted value."""
        if is_partitioned(X):
            return predict_partitions(self, X, "predict")
        return self._fitted.predictions(self._conform(X), self._n_threads)

    @property
    def n_outputs_(self) -> int:
        return self._fitted.target.n_outputs

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the impurity removed. It favours columns with many values."""
        return impurity_importances(self._fitted.forest, self.n_features_in_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Examples:
        return read_examples(X, y, sample_weight, classifying=self._classifying)

    def _fit_examples(self, examples: Examples, table: Table | None = None) -> Self:
        """Fit to converted data. `table` is their coding, if the caller has it already."""
        raise NotImplementedError

    def _adopt(self, model: Model) -> Self:
        """Take trees that were grown elsewhere."""
        raise NotImplementedError

    def _settings(self) -> Settings:
        return Settings(**self._chosen_settings())

    def _outputs(self, X: Any) -> Floats:
        return self._fitted.outputs(self._conform(X), self._n_threads)


class Classifier(ClassifierMixin, TreeModel):
    _classifying = True

    def predict_proba(self, X: Any) -> Any:
        """Return rows by classes, in the order of `classes_`; a list of those for many outputs."""
        if is_partitioned(X):
            return predict_partitions(self, X, "predict_proba")
        outputs = self._outputs(X)
        return self._model.target.by_output(outputs)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            outputs = np.log(self._outputs(X))
        return self._model.target.by_output(outputs)

    @property
    def classes_(self) -> Any:
        classes = self._fitted.target.classes
        assert classes is not None
        return classes[0] if len(classes) == 1 else list(classes)

    @property
    def n_classes_(self) -> Any:
        return len(self.classes_) if self.n_outputs_ == 1 else list(map(len, self.classes_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, TreeModel):
    _classifying = False
