"""The one way from an estimator to what it has learned."""

from dataclasses import replace
from typing import Any

from steadyforest._parallel import count_threads
from steadyforest.forest.fitted import Fit, FittedForest


class HoldsFit:
    """The base of our estimators, as far as it can be known without importing scikit-learn."""

    _fit: Fit

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)


def hold(estimator: HoldsFit, fit: Fit) -> Any:
    """Make `fit` the estimator's fitted state, and return the estimator."""
    estimator._fit = replace(fit, name=type(estimator).__name__)  # noqa: SLF001
    return estimator


def parameters_of(estimator: HoldsFit) -> dict[str, Any]:
    """Return its attributes, with `pos_label` as its number if the classes were renumbered."""
    given = vars(estimator)
    labels, label = given.get("_original_labels", ()), given.get("pos_label")
    return given | {"pos_label": labels.index(label)} if labels and label in labels else given


def fit_of(estimator: HoldsFit) -> Any:
    """Return the fitted state, with the threads and the decision that the parameters now say."""
    if not estimator.__sklearn_is_fitted__():
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(
            f"This {type(estimator).__name__} is not fitted yet. Call 'fit' first."
        )
    fit, n_threads = estimator._fit, count_threads(vars(estimator).get("n_jobs", 1))  # noqa: SLF001
    if isinstance(fit, FittedForest) and fit.target.classes:
        decision = (parameters_of(estimator).get(name) for name in ("threshold", "pos_label"))
        fit = fit.with_target(fit.target.as_asked(*decision))
    return fit if fit.n_threads == n_threads else replace(fit, n_threads=n_threads)


def learner_of(estimator: Any) -> Any:
    """Return the learner that a supervised estimator's parameters stand for."""
    return estimator._recipe().learner  # noqa: SLF001


def fitted_forest(estimator: Any) -> FittedForest:
    """Return the forest in one of our estimators. A fitted forest itself passes through."""
    fit = fit_of(estimator) if isinstance(estimator, HoldsFit) else estimator
    if not isinstance(fit, FittedForest):
        raise ValueError(
            f"This takes a fitted steadyforest tree or forest, not a {type(estimator).__name__}. "
            "For a pipeline, give its last step, and the rows as that step gets them."
        )
    return fit


def exportable(estimator: Any, function: str) -> FittedForest:
    """Return the forest in an estimator that predicts the mean of its trees' leaves."""
    fit = fit_of(estimator) if isinstance(estimator, HoldsFit) else estimator
    kind = type(estimator)
    averages = isinstance(fit, FittedForest) and fit.is_mean_of_leaves
    if not averages or not kind.predict.__module__.startswith("steadyforest."):
        raise ValueError(
            f"{function} takes a tree, bagging, or a forest of "
            f"steadyforest, for classes or numbers. It cannot take "
            f"{kind.__module__.partition('.')[0]}'s {kind.__name__}."
        )
    return fit


def last_step(model: Any, X: Any) -> tuple[Any, Any]:
    """Unwrap scikit-learn's searches and pipelines, and those of other libraries."""
    while True:
        attributes = getattr(model, "__dict__", {})
        if "best_estimator_" in attributes:
            model = model.best_estimator_
        elif "steps" in attributes:
            X = X if X is None or len(model) == 1 else model[:-1].transform(X)
            model = model[-1]
        else:
            return model, X
