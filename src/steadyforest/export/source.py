"""Which estimators can be exported."""

from typing import Any

from steadyforest.estimators.base import Classifier, Regressor, TreeModel
from steadyforest.forest.model import Model


def averaging_model(estimator: Any, function: str) -> Model:
    """Return the fitted state of an estimator that predicts the mean of its trees' leaves."""
    kind = type(estimator)
    if not isinstance(estimator, Classifier | Regressor) or kind.predict is not TreeModel.predict:
        library = kind.__module__.partition(".")[0]
        raise ValueError(
            f"{function} takes a tree, bagging, or a random, SARF or steady forest of "
            f"steadyforest, for classes or numbers. It cannot take {library}'s {kind.__name__}."
        )
    return estimator._fitted
