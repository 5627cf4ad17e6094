"""Cross-validate any estimators over many seeds, on folds that stay fixed."""

import os
import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from sklearn.base import is_classifier

from steadyforest.analysis.auditing.fits import AuditData, AuditedMethod, split
from steadyforest.analysis.auditing.result import AuditResult, summarise
from steadyforest.analysis.auditing.schedule import run_all
from steadyforest.estimators.bagging import BaggingClassifier, BaggingRegressor
from steadyforest.estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from steadyforest.estimators.sarf import SARFClassifier, SARFRegressor
from steadyforest.estimators.steady import (
    ObliqueForestClassifier,
    ObliqueForestRegressor,
    SteadyForestClassifier,
    SteadyForestRegressor,
)

_NAME = re.compile(r"bagging|forest|breiman|extra|steady|oblique|sarf([1-9][0-9]*)?")


def audit(
    estimators: Any,
    X: Any,
    y: Any = None,
    *,
    n_seeds: int = 100,
    cv: Any = 10,
    trim: int | None = None,
    scoring: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    cache: str | os.PathLike[str] | None = None,
    verbose: bool = False,
) -> AuditResult:
    """Measure how much cross-validated results change with the random seed.

    Run r, from 0, sets `random_state` to r and fits on each fold. The folds are the same for
    every run and method, so all of the spread is seed noise and none is sampling error.

    Parameters
    ----------
    estimators : dict of str to estimator, or one estimator
        scikit-learn estimators or pipelines, which are left unchanged. Where one has several
        nested `random_state` parameters, each gets its own seed, derived from r.
    X : table, or dict of str to tuple
        The features, as the estimators take them. For several data sets, give
        ``{name: (X, y)}`` or ``{name: (X, y, groups)}`` and no `y`.
    y : array_like
        The target.
    n_seeds : int, default=100
        The runs of each estimator.
    cv : int, splitter or iterable of (train, test), default=10
        A number gives shuffled folds, which are stratified for classifiers and keep groups whole.
    trim : int, optional
        How many of the best runs, and of the worst, to leave out of `mean` and `sd`.
        By default one in twenty: 5 of 100.
    scoring : str or callable, optional
        A scikit-learn scorer. By default accuracy for classifiers and R² for regressors.
        A run's score is the mean over folds, weighted by their test rows.
    groups : array_like or False, optional
        Rows of one group are never in both training and test, and our forests are fitted with the
        groups. By default they are found as in `fit`. False takes the rows to be independent.
    n_jobs : int, optional
        Fits to run at once, through joblib. The result does not depend on it.
    cache : path, optional
        A folder for finished fits. A later audit reuses those whose data, folds, scorer,
        parameters and library versions are all the same.
    verbose : bool, default=False
        Show progress and the time left on standard error.

    Returns
    -------
    AuditResult
        With the frames `summary`, `runs` and `rows`, and `compare()` for the ratios of the SDs.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forests = {"few": sf.RandomForestRegressor(2), "many": sf.RandomForestRegressor(50)}
    >>> result = sf.audit(forests, X, y, n_seeds=5, cv=2)
    >>> result.summary["prediction_sd"].idxmin()
    'many'
    """
    trim = _check_runs(n_seeds, trim)
    if callable(getattr(estimators, "fit", None)):
        estimators = {type(estimators).__name__: estimators}
    if not isinstance(estimators, Mapping) or not estimators:
        raise ValueError('Give the estimators by name, as in {"forest": RandomForestClassifier()}.')
    methods = [AuditedMethod.of(name, estimator, scoring) for name, estimator in estimators.items()]
    kinds = {is_classifier(method.estimator) for method in methods}
    if len(kinds) > 1:
        raise ValueError("Classifiers and regressors cannot be compared. Audit them apart.")
    data = _data_sets(X, y, groups, cv, classify=kinds.pop())
    fits = run_all(data, methods, n_seeds, n_jobs, cache, verbose)
    return summarise(fits, trim, methods[0].score_name)


def _check_runs(n_seeds: int, trim: int | None) -> int:
    """Refuse numbers of runs that give no SD, and return the number to trim."""
    if not isinstance(n_seeds, Integral) or n_seeds < 2:
        raise ValueError(f"An SD takes at least 2 seeds, but the number of seeds is {n_seeds!r}.")
    if trim is None:
        return n_seeds // 20
    if not isinstance(trim, Integral) or trim < 0:
        raise ValueError(f"trim is a number of runs to drop at each end, 0 or more, not {trim!r}.")
    if n_seeds - 2 * trim < 2:
        raise ValueError(
            f"A trim of {trim} at each end leaves fewer than 2 of {n_seeds} seeds. "
            f"Use at least {2 * trim + 2} seeds, or a trim of at most {(n_seeds - 2) // 2}."
        )
    return int(trim)


def _data_sets(X: Any, y: Any, groups: Any, cv: Any, classify: bool) -> list[AuditData]:
    if y is not None:
        return [split("data", X, y, groups, cv, classify)]
    parts = list(X.values()) if isinstance(X, Mapping) else []
    if not parts or not all(isinstance(part, tuple) and len(part) in (2, 3) for part in parts):
        raise ValueError("Give X and y, or several data sets as {name: (X, y)}.")
    if not isinstance(groups, bool | None):
        raise ValueError("With several data sets, give each its groups: {name: (X, y, groups)}.")
    data = []
    for name, part in X.items():
        features, target, own_groups = (*part, groups)[:3]
        try:
            data.append(split(name, features, target, own_groups, cv, classify))
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from error
    return data


def paper_methods(n_trees: int = 30) -> list[str]:
    """Return the SARF paper's seven methods, less those that have more streams than trees."""
    return ["bagging", "forest", *(f"sarf{n}" for n in (2, 6, 10, 15, 30) if n <= n_trees)]


def is_method(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def named_method(name: str, n_trees: int, generator: str, classifying: bool) -> Any:
    """Return the estimator that `name` stands for. Those of the paper have its settings."""
    if not is_method(name):
        raise ValueError(
            f"There is no method {name!r}. Choose from bagging, forest, breiman, extra, steady, "
            "oblique, sarf (a stream for each tree) and sarf with a number of streams, "
            "such as sarf6."
        )
    if name == "steady":
        return (SteadyForestClassifier if classifying else SteadyForestRegressor)(n_trees)
    if name == "oblique":
        return (ObliqueForestClassifier if classifying else ObliqueForestRegressor)(n_trees)
    if name == "extra":
        return (ExtraTreesClassifier if classifying else ExtraTreesRegressor)(n_trees)
    if name == "breiman":
        return (RandomForestClassifier if classifying else RandomForestRegressor)(n_trees)
    if name == "bagging" and classifying:
        c45: dict[str, Any] = {"criterion": "gain_ratio", "confidence_factor": 0.25}
        return BaggingClassifier(n_estimators=n_trees, min_samples_leaf=2, **c45)
    if name == "bagging":
        return BaggingRegressor(n_estimators=n_trees, min_samples_leaf=2)
    n_streams = 1 if name == "forest" else int(name.removeprefix("sarf") or n_trees)
    if n_streams > n_trees:
        raise ValueError(f"{name} needs at least {n_streams} trees, but there are {n_trees}.")
    sarf = SARFClassifier if classifying else SARFRegressor
    return sarf(n_trees, n_streams=n_streams, generator=generator)
