"""What all estimators share: scikit-learn's methods, on top of a method.

`VotingClassifier`, stacking and `cross_val_predict` fit their parts to the classes 0 and 1, and do
not say so. The only trace is the encoder among the caller's variables.
"""

import traceback
from dataclasses import asdict, replace
from types import FrameType
from typing import Any, ClassVar, NamedTuple, Protocol, Self, cast, overload

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.preprocessing import LabelEncoder

from steadyforest._utils.checks import one_of
from steadyforest._utils.parallel import count_threads
from steadyforest.data.schema import column_names
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats
from steadyforest.model.bags import resolve_seed
from steadyforest.model.fitted import (
    HoldsFit,
    fitted_forest,
    get_fitted,
    parameters_of,
    set_fitted,
)
from steadyforest.model.structure import importances_of
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.regression import Regression
from steadyforest.training.dask.client import is_partitioned, predict_partitions
from steadyforest.training.fit import fit, read_training
from steadyforest.training.method import Method

_ENCODING = ("ensemble._voting", "ensemble._stacking", "model_selection._validation")
_IN_A_WORKER = ("_fit_single_estimator", "_fit_and_predict")


class Partitioned(Protocol):
    """A Dask frame, to a type checker that may not have Dask."""

    @property
    def npartitions(self) -> int: ...


class Estimator(HoldsFit, BaseEstimator):
    """Parameters and one fitted field, from which all fitted attributes are read."""

    keep_features: Any = None

    @property
    def n_features_in_(self) -> int:
        return int(get_fitted(self).schema.n_columns)

    @property
    def identifiers_(self) -> list[Any]:
        """The columns that were left out as identifiers: their names, or else their positions."""
        schema = get_fitted(self).schema
        return [schema.names[j] if schema.names else j for j in sorted(schema.left_out)]

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        names = get_fitted(self).schema.names
        if names is None:
            raise AttributeError("There is no feature_names_in_: the columns had no names.")
        return np.array(names, dtype=object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: None) -> None:
        """Forget the names, as shap's KernelExplainer does on a copy before it passes arrays."""
        if names is not None:
            raise AttributeError("feature_names_in_ can only be set to None. Fit with new names.")
        fitted = fitted_forest(self)
        model = replace(fitted.model, schema=replace(fitted.schema, names=None))
        set_fitted(self, replace(fitted, model=model))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()` unchanged, as scikit-learn demands."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)


class Supervised(Estimator):
    """An estimator that learns a target."""

    _kind: type[Task]
    _method: type[Method]
    random_state: Any
    oob_score: Any = False
    warm_start: bool = False
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn from rows X and their targets y.

        Parameters
        ----------
        X : array, sparse matrix, or pandas, polars or Dask frame of shape (n_rows, n_columns)
            Numbers, text, categories, booleans and dates, with or without missing values.
        y : array_like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array_like of shape (n_rows,), optional
            With a bootstrap, each row's chance of being drawn. Otherwise its weight.
        groups : array_like of shape (n_rows,) or bool, optional
            Rows with the same label, such as one customer's, go into a bag together, so that
            out-of-bag results hold for new groups. `max_samples` then counts groups, and
            `sample_weight` is always a weight. A single tree has no bag, and ignores them.
            By default they are found from an ID that repeats, from copies or from near copies.
            A classical forest then still draws rows one by one, and scores each row by the trees
            that saw none of its group; True makes it draw whole groups. False looks for none.
        """
        return self._learn(X, y, sample_weight, groups)

    def _learn(self, X: Any, y: Any, weights: Any, groups: Any, exposure: Any = None) -> Self:
        self.__dict__.pop("_original_labels", None)
        if vars(self).get("pos_label") is not None and (labels := original_labels(y)):
            self._original_labels = labels
        (method, task), seed = recipe_of(self), resolve_seed(self.random_state)
        if not callable(self.oob_score):
            one_of("oob_score", self.oob_score, (True, False))
        warm = one_of("warm_start", self.warm_start, (True, False))
        start = get_fitted(self).model if warm and self.__sklearn_is_fitted__() else None
        n_threads = count_threads(vars(self).get("n_jobs", 1))
        data = read_training(method, task, X, y, weights, groups, start, exposure)
        how: dict[str, Any] = {"n_threads": n_threads, "start": start, "oob_score": self.oob_score}
        return set_fitted(self, fit(data, method, seed=seed, **how))

    @overload
    def predict(self, X: Partitioned) -> Any: ...
    @overload
    def predict(self, X: object) -> NDArray[Any]: ...
    def predict(self, X: Any) -> Any:
        """Return each row's class, the likeliest unless there is a threshold, or its value."""
        fitted = get_fitted(self)
        if is_partitioned(X):
            return predict_partitions(fitted, X, probabilities=False)
        return fitted.predictions(fitted.validate_and_check_drift(X))

    @property
    def n_outputs_(self) -> int:
        return fitted_forest(self).target.n_outputs

    @property
    def is_categorical_(self) -> NDArray[np.bool_] | None:
        """Which columns hold categories, or None if none does."""
        schema = get_fitted(self).schema
        return np.isin(np.arange(schema.n_columns), list(schema.levels)) if schema.levels else None

    @property
    def derived_features_(self) -> list[str]:
        """The names of the columns that were derived from the user's."""
        schema = get_fitted(self).schema
        return column_names(schema.flat)[schema.n_columns :]

    @property
    def provenance_(self) -> dict[str, Any]:
        """The version, the number of rows and, from the command, the file and its SHA-256."""
        provenance = fitted_forest(self).provenance
        if provenance is None:
            raise AttributeError("There is no provenance_: the model is from an older release.")
        return asdict(provenance)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the impurity removed. It favours columns with many values."""
        model = get_fitted(self).model
        return model.schema.by_input(importances_of(model))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _recipe(self) -> "Recipe":
        return Recipe(self._method.of(parameters_of(self)), self._kind)


class Classifier(ClassifierMixin, Supervised):
    _kind = Classification

    @overload
    def predict_proba(self, X: Partitioned) -> Any: ...
    @overload
    def predict_proba(self, X: object) -> Floats: ...
    def predict_proba(self, X: Any) -> Any:
        """Return each row's probabilities in the order of `classes_`; for many outputs, a list."""
        fitted = get_fitted(self)
        if is_partitioned(X):
            return predict_partitions(fitted, X, probabilities=True)
        return fitted.target.by_output(fitted.outputs(fitted.validate_and_check_drift(X)))

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        fitted = get_fitted(self)
        with np.errstate(divide="ignore"):
            return fitted.target.by_output(
                np.log(fitted.outputs(fitted.validate_and_check_drift(X)))
            )

    @property
    def classes_(self) -> NDArray[Any]:
        classes = fitted_forest(self).target.classes
        assert classes is not None
        return classes[0] if len(classes) == 1 else cast(Any, list(classes))

    @property
    def n_classes_(self) -> Any:
        return len(self.classes_) if self.n_outputs_ == 1 else list(map(len, self.classes_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, Supervised):
    _kind = Regression


class Recipe(NamedTuple):
    method: Method
    kind: type[Task]


def recipe_of(estimator: Supervised) -> Recipe:
    """Return the method that the estimator's parameters stand for, and what it reads `y` as."""
    return estimator._recipe()  # noqa: SLF001


def fitted_setting(estimator: Supervised, name: str) -> Any:
    """Return the criterion or `max_features` as at the fit, whatever has been set since."""
    grown_with = fitted_forest(estimator).grown_with or recipe_of(estimator).method.grown_with
    return grown_with[name]


def original_labels(y: Any) -> list[Any] | None:
    """Return the two labels that 0 and 1 stand for, if the caller of `fit` renumbered them."""
    if not isinstance(y, np.ndarray) or y.dtype.kind != "i" or not np.isin(y, (0, 1)).all():
        return None
    frames = [it for it, _ in traceback.walk_stack(None) if _module(it).startswith("sklearn.")]
    callers = [it for it in frames if _module(it).endswith(_ENCODING)]
    for variables in (frame.f_locals for frame in callers):
        for one in [*variables.values(), *getattr(variables.get("self"), "__dict__", {}).values()]:
            if isinstance(one, LabelEncoder) and one.classes_.tolist() != [0, 1]:
                return one.classes_.tolist()
    is_cut_off = not any(it.f_code.co_name in ("fit", "cross_val_predict") for it in callers)
    if is_cut_off and any(frame.f_code.co_name in _IN_A_WORKER for frame in frames):
        raise ValueError(
            "scikit-learn may have renumbered the classes, and with several jobs pos_label cannot "
            "follow that. Give that tool n_jobs=1, or make y True for the positive class and leave "
            "pos_label out."
        )
    return None


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))
