"""The training rows of a model, which a saved one has to be given again."""

from typing import Any

from steadyforest.evaluation.access import fitted_forest
from steadyforest.evaluation.rows import Evaluation, evaluation_of


def training_evaluation(estimator: Any, X: Any, y: Any, names: str) -> Evaluation:
    """`names` are those of the arguments, if any, in which the user can give the rows."""
    fitted = fitted_forest(estimator)
    if X is None or y is None:
        if X is not None or y is not None:
            raise ValueError(f"Give both {names}, or neither.")
        remedy = f"Give them as {names}." if names else "Fit it again."
        return Evaluation(fitted, fitted.training_examples(remedy), True)
    evaluation = evaluation_of(estimator, X, y)
    if not evaluation.out_of_bag:
        raise ValueError(f"{names} must be the training rows, exactly as they were fitted.")
    return evaluation
