"""One fit of an audit: seed an estimator, train it on a fold and score it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline

from steadyforest._checks import notify, whole
from steadyforest._parallel import count_threads
from steadyforest.auditing.data import Fold, Places
from steadyforest.data.matrix import Matrix, conform
from steadyforest.estimators.base import Supervised, recipe_of
from steadyforest.estimators.sarf import SARF, SARFClassifier, SARFRegressor
from steadyforest.estimators.trees import DecisionTreeClassifier
from steadyforest.evaluation.access import fitted_forest, hold
from steadyforest.forest.fitted import FittedForest
from steadyforest.learners.learner import Prepared
from steadyforest.learners.sarf import SEED_STEP, fit_together

_NEEDED = ("fit", "predict", "get_params")


class Method(NamedTuple):
    name: str
    estimator: Any
    seed_names: list[str]
    scoring: Any

    @classmethod
    def of(cls, name: str, estimator: Any, scoring: Any) -> "Method":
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
        if self.takes_coded_folds:  # clone and set_params take as long as a small fit.
            estimator = copy.copy(self.estimator)
            estimator.random_state = seed
            return estimator
        seeds = [seed]
        if len(self.seed_names) > 1:
            words = np.random.SeedSequence(seed).generate_state(len(self.seed_names))
            seeds = (words >> 1).tolist()
        return clone(self.estimator).set_params(**dict(zip(self.seed_names, seeds, strict=False)))

    @property
    def takes_coded_folds(self) -> bool:
        """Tell whether this is an estimator of ours, with no step of its own around the model."""
        kind = type(self.estimator)
        own = any(
            all(getattr(kind, step, None) is getattr(base, step) for step in ("fit", "predict"))
            for base in (Supervised, DecisionTreeClassifier)
        )
        return own and not self.estimator.oob_score

    @property
    def team(self) -> Any:
        """A value that is equal for methods whose forests can be fitted together."""
        estimator = self.estimator
        if type(estimator) not in (SARFClassifier, SARFRegressor) or estimator.oob_score:
            return (self.name,)
        return joblib.hash(estimator.get_params() | {"n_streams": None})


class CodedFold(NamedTuple):
    """A fold converted for our estimators, which is the same work for every seed."""

    prepared: Prepared
    test: Matrix
    X_test: Any  # only if a scorer needs it
    y_test: Any


def prepare(methods: list[Method], fold: Fold, where: str) -> dict[str, Fold | CodedFold]:
    """Return the fold as each method takes it. Those that code it alike share one coding."""
    folds: dict[str, Fold | CodedFold] = {method.name: fold for method in methods}
    codings: dict[Any, CodedFold] = {}
    for method in filter(lambda method: method.takes_coded_folds, methods):
        with _blaming(method, where):
            learner, kind = recipe_of(method.estimator)
            declared = learner.settings.categorical_features, learner.settings.keep_features
            key = (kind, learner.preparation, joblib.hash(declared))
            if key not in codings:
                examples = learner.read(fold.X_train, fold.y_train, None, _groups_of(fold), kind)
                raw = (None, np.asarray(fold.y_test)) if method.scoring == "accuracy" else fold[2:4]
                codings[key] = CodedFold(
                    learner.prepare(examples), conform(fold.X_test, examples.schema), *raw
                )
        folds[method.name] = codings[key]
    return folds


def prediction_type(classes: Places | None) -> np.dtype[Any]:
    """Labels are kept as their place in `classes`, in as few bytes as that takes."""
    return np.dtype(float) if classes is None else np.min_scalar_type(-len(classes))


@contextmanager
def _blaming(method: Method, where: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{method.name!r} failed on {where}: {error}") from error


def fit_team(
    team: list[Method], seed: int, fold: Fold | CodedFold, classes: Places | None, where: str
) -> list[tuple[float, bytes]]:
    """Return each method's score on the fold's test rows, and its predictions for them."""
    models = [method.seeded(seed) for method in team]
    with _blaming(team[0], where):
        if isinstance(fold, Fold):
            # Copies, as some estimators (copy=False) change what they are given.
            models[0].fit(_copy(fold.X_train), _copy(fold.y_train), **_passing(models[0], fold))
        else:
            for model, fitted in zip(models, _fit_coded(models, fold.prepared, seed), strict=True):
                hold(model, fitted)
    return [_test(*pair, fold, classes, where) for pair in zip(team, models, strict=True)]


def _fit_coded(models: list[Any], prepared: Prepared, seed: int) -> list[FittedForest]:
    learners: list[Any] = [recipe_of(model).learner for model in models]
    n_threads = count_threads(vars(models[0]).get("n_jobs", 1))
    if len(learners) == 1:
        return [learners[0].fit(prepared, seed, n_threads)]
    return fit_together(learners, prepared, seed, n_threads)


def _groups_of(fold: Fold) -> Any:
    """The whole table has been searched, so a fold need not be."""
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
    method: Method, model: Any, fold: Fold | CodedFold, classes: Places | None, where: str
) -> tuple[float, bytes]:
    with _blaming(method, where):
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
