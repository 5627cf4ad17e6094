"""The folds of an audit, and one fit on one of them."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from numbers import Integral
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import get_config, model_selection
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable

from steadyforest._utils.checks import notify, whole
from steadyforest._utils.parallel import count_threads
from steadyforest.data.dataset import read_dataset
from steadyforest.data.matrix import Matrix, validate_input
from steadyforest.estimators.base import Supervised, recipe_of
from steadyforest.estimators.sarf import SARF, SARFClassifier, SARFRegressor
from steadyforest.estimators.trees import DecisionTreeClassifier
from steadyforest.model.fitted import FittedForest, fitted_forest, set_fitted
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.regression import Regression
from steadyforest.tasks.survival import Survival, holds_outcomes
from steadyforest.training.method import BinnedDataset, with_groups
from steadyforest.training.sarf import SEED_STEP, fit_together

Rows = NDArray[np.intp]
Places = dict[Any, int]  # each label's place in sorted order
_NEEDED = ("fit", "predict", "get_params")


class Fold(NamedTuple):
    X_train: Any
    y_train: Any
    X_test: Any
    y_test: Any
    groups: Any = None  # of the training rows


class AuditData(NamedTuple):
    name: str
    X: Any
    y: Any
    splits: list[tuple[Rows, Rows]]
    classes: Places | None  # None when predictions are numbers
    groups: Rows | None = None

    def fold(self, index: int) -> Fold:
        split, parts = self.splits[index], (self.X, self.y)
        fold = Fold(*(_safe_indexing(part, rows) for rows in split for part in parts))
        return fold if self.groups is None else fold._replace(groups=self.groups[split[0]])


def split(name: str, X: Any, y: Any, groups: Any, cv: Any, classify: bool) -> AuditData:
    """Draw the folds once, so that even a splitter without a seed gives fixed ones."""
    searches = groups is None or groups is True
    groups = None if isinstance(groups, bool) else groups
    X, y, groups = indexable(X, y, groups)
    target = np.asarray(y)
    if target.dtype.names is None and (n_missing := pd.isna(target).sum()):
        raise ValueError(f"The target is missing in {n_missing} rows. Drop those rows first.")
    if searches:
        groups = _found_groups(X, y, classify)
    classes, strata = None, None
    if classify:
        codes, labels = pd.factorize(target.ravel(), sort=True)
        classes = {label: place for place, label in enumerate(labels.tolist())}
        strata = codes if len(codes) == len(target) else None
    if isinstance(cv, Integral):
        pairs = _default_folds(int(cv), len(target), strata, groups)
    else:
        pairs = model_selection.check_cv(cv).split(X, y, groups)
    positions = np.arange(len(target))
    splits = [(positions[train], positions[test]) for train, test in pairs]
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise ValueError("Every fold needs rows to train on and rows to test. Use fewer folds.")
    if groups is not None:
        groups = pd.factorize(np.asarray(groups))[0]
        _check_groups_whole(splits, groups)
    return AuditData(name, X, y, splits, classes, groups)


def _found_groups(X: Any, y: Any, classify: bool) -> Rows | None:
    kind = Classification if classify else Survival if holds_outcomes(y) else Regression
    try:
        dataset = read_dataset(X, y, task_type=kind, keep=None)
    except (TypeError, ValueError):  # Other estimators take input that is no table, such as texts.
        return None
    return with_groups(dataset, X, None, None).groups


def _default_folds(n_folds: int, n_rows: int, strata: Rows | None, groups: Any) -> Any:
    if groups is not None:
        groups = pd.factorize(np.asarray(groups), sort=True)[0]
        if (groups < 0).any():
            raise ValueError(f"The group is missing in {(groups < 0).sum()} rows. Fill it in.")
    most, unit = (n_rows, "rows") if groups is None else (groups.max() + 1, "groups")
    if not 2 <= n_folds <= most:
        raise ValueError(
            f"There must be from 2 folds to as many as {unit} ({most}), not {n_folds}."
        )
    if strata is not None and np.bincount(strata).max() >= n_folds:
        plain, grouped = model_selection.StratifiedKFold, model_selection.StratifiedGroupKFold
    else:
        plain, grouped = model_selection.KFold, model_selection.GroupKFold
    splitter = (plain if groups is None else grouped)(n_folds, shuffle=True, random_state=0)
    with warnings.catch_warnings():
        # A class with fewer rows than folds is simply absent from some test folds.
        warnings.filterwarnings("ignore", "The least populated class")
        return list(splitter.split(np.empty(n_rows), strata, groups))


def _check_groups_whole(splits: list[tuple[Rows, Rows]], groups: Rows) -> None:
    if any(np.isin(groups[test], groups[train]).any() for train, test in splits):
        raise ValueError(
            "These folds put rows of one group in both training and test. "
            "Give cv a number of folds or a splitter that takes groups, such as GroupKFold. "
            "If the rows are independent, pass groups=False."
        )


class AuditedMethod(NamedTuple):
    name: str
    estimator: Any
    seed_names: list[str]
    scoring: Any

    @classmethod
    def of(cls, name: str, estimator: Any, scoring: Any) -> "AuditedMethod":
        if not all(callable(getattr(estimator, need, None)) for need in _NEEDED):
            raise ValueError(f"{name!r} is not a scikit-learn estimator that can predict.")
        if scoring is None and is_classifier(estimator):
            scoring = "accuracy"
        elif scoring is None and is_regressor(estimator):
            scoring = "r2"
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"An audit takes one scorer, by name or as a function: {scoring!r}.")
        check_scoring(estimator, scoring)
        if scoring == "accuracy" and not is_classifier(estimator):
            raise ValueError(f"Accuracy is a score for classifiers, and {name!r} is not one.")
        estimator = clone(estimator)
        seed_names = sorted(
            p for p in estimator.get_params() if p.split("__")[-1] == "random_state"
        )
        if not seed_names:
            message = f"{name!r} has no random_state parameter, so the audit cannot reseed it."
            notify(message)
        return cls(name, estimator.set_params(**dict.fromkeys(seed_names)), seed_names, scoring)

    @property
    def score_name(self) -> str:
        if isinstance(self.scoring, str):
            return self.scoring
        return getattr(self.scoring, "__name__", "score")

    def seeds(self, n_runs: int) -> list[int]:
        """Return 0, 1, 2 and so on, leaping over seeds that would share a SARF's packs."""
        parts = [self.estimator, *self.estimator.get_params().values()]
        sarfs = [part for part in parts if isinstance(part, SARF)]
        if any(sarf.seeds is not None for sarf in sarfs):
            raise ValueError(
                f"{self.name!r} has a list of seeds, so every run would grow the same forest. "
                "Audit it with seeds=None."
            )
        n_packs = max((whole("n_streams", sarf.n_streams, 1) for sarf in sarfs), default=1)
        return [run // SEED_STEP * SEED_STEP * n_packs + run % SEED_STEP for run in range(n_runs)]

    def seeded(self, seed: int) -> Any:
        """Return a new estimator. Its parts get unlike seeds, or twins would draw alike."""
        if self.takes_binned_folds:  # clone and set_params take as long as a small fit.
            estimator = copy.copy(self.estimator)
            estimator.random_state = seed
            return estimator
        seeds = [seed]
        if len(self.seed_names) > 1:
            words = np.random.SeedSequence(seed).generate_state(len(self.seed_names))
            seeds = (words >> 1).tolist()
        return clone(self.estimator).set_params(**dict(zip(self.seed_names, seeds, strict=False)))

    @property
    def takes_binned_folds(self) -> bool:
        """Tell whether this is an estimator of ours, with no step of its own around the model."""
        kind = type(self.estimator)
        own = any(
            all(getattr(kind, step, None) is getattr(base, step) for step in ("fit", "predict"))
            for base in (Supervised, DecisionTreeClassifier)
        )
        return own and not self.estimator.oob_score

    @property
    def batch(self) -> Any:
        """A key that is equal for methods whose forests can be fitted together."""
        estimator = self.estimator
        if type(estimator) not in (SARFClassifier, SARFRegressor) or estimator.oob_score:
            return (self.name,)
        return joblib.hash(estimator.get_params() | {"n_streams": None})


class BinnedFold(NamedTuple):
    """A fold converted for our estimators, which is the same work for every seed."""

    binned: BinnedDataset
    test: Matrix
    X_test: Any  # only if a scorer needs it
    y_test: Any


def prepare(methods: list[AuditedMethod], fold: Fold, where: str) -> dict[str, Fold | BinnedFold]:
    """Return the fold as each method takes it. Those that bin it alike share the work."""
    folds: dict[str, Fold | BinnedFold] = {method.name: fold for method in methods}
    binned: dict[Any, BinnedFold] = {}
    for method in filter(lambda method: method.takes_binned_folds, methods):
        with _naming_in_errors(method, where):
            recipe, kind = recipe_of(method.estimator)
            settings = recipe.settings
            declared = settings.categorical_features, settings.keep_features
            derived = settings.derived_features and [settings.monotonic_cst]
            key = (kind, recipe.preparation, joblib.hash((declared, derived)))
            if key not in binned:
                dataset = recipe.read(fold.X_train, fold.y_train, None, _groups_of(fold), kind)
                raw = (None, np.asarray(fold.y_test)) if method.scoring == "accuracy" else fold[2:4]
                binned[key] = BinnedFold(
                    recipe.prepare(dataset), validate_input(fold.X_test, dataset.schema), *raw
                )
        folds[method.name] = binned[key]
    return folds


def prediction_type(classes: Places | None) -> np.dtype[Any]:
    """Labels are kept as their place in `classes`, in as few bytes as that takes."""
    return np.dtype(float) if classes is None else np.min_scalar_type(-len(classes))


@contextmanager
def _naming_in_errors(method: AuditedMethod, where: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{method.name!r} failed on {where}: {error}") from error


def fit_batch(
    batch: list[AuditedMethod],
    seed: int,
    fold: Fold | BinnedFold,
    classes: Places | None,
    where: str,
) -> list[tuple[float, bytes]]:
    """Return each method's score on the fold's test rows, and its predictions for them."""
    models = [method.seeded(seed) for method in batch]
    with _naming_in_errors(batch[0], where):
        if isinstance(fold, Fold):
            # Copies, as some estimators (copy=False) change what they are given.
            models[0].fit(_copy(fold.X_train), _copy(fold.y_train), **_passing(models[0], fold))
        else:
            for model, fitted in zip(models, _fit_binned(models, fold.binned, seed), strict=True):
                set_fitted(model, fitted)
    return [_test(*pair, fold, classes, where) for pair in zip(batch, models, strict=True)]


def _fit_binned(models: list[Any], binned: BinnedDataset, seed: int) -> list[FittedForest]:
    recipes: list[Any] = [recipe_of(model).method for model in models]
    n_threads = count_threads(vars(models[0]).get("n_jobs", 1))
    if len(recipes) == 1:
        return [recipes[0].fit(binned, seed, n_threads)]
    return fit_together(recipes, binned, seed, n_threads)


def _groups_of(fold: Fold) -> Any:
    """Return `groups` for a fold's fit. The whole table has been searched already."""
    return False if fold.groups is None else fold.groups


def _passing(model: Any, fold: Fold) -> dict[str, Any]:
    """Return the argument of `fit` that gives one of our estimators the fold's groups."""
    name, last = model.steps[-1] if isinstance(model, Pipeline) else (None, model)
    if not isinstance(last, Supervised) or "groups" not in signature(last.fit).parameters:
        return {}
    if name and (get_config()["enable_metadata_routing"] or type(model) is not Pipeline):
        return {}
    return {f"{name}__groups" if name else "groups": _groups_of(fold)}


def _test(
    method: AuditedMethod, model: Any, fold: Fold | BinnedFold, classes: Places | None, where: str
) -> tuple[float, bytes]:
    with _naming_in_errors(method, where):
        if isinstance(fold, Fold):
            predictions = np.asarray(model.predict(_copy(fold.X_test)))
        else:
            predictions = fitted_forest(model).predictions(fold.test)
        if method.scoring == "accuracy":
            # The scorer would predict again, and check its input for longer than a small fit takes.
            right = predictions == np.asarray(fold.y_test).reshape(predictions.shape)
            score = right.reshape(len(right), -1).all(axis=1).mean()
        else:
            score = check_scoring(model, method.scoring)(model, _copy(fold.X_test), fold.y_test)
    if not np.isfinite(score):
        raise ValueError(
            f"The {method.score_name} of {method.name!r} is {score} on {where}. "
            "Use fewer folds, or a scorer that is defined on each."
        )
    if classes is not None:
        predictions = np.array([classes.get(label, -1) for label in predictions.ravel().tolist()])
        if (predictions < 0).any():
            raise ValueError(f"{method.name!r} predicted a label that is not in y, on {where}.")
    return float(score), predictions.astype(prediction_type(classes)).tobytes()


def _copy(table: Any) -> Any:
    return table.copy() if hasattr(table, "copy") else table
