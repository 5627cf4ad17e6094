"""Pipelines whose earlier steps learned from the target, which out-of-bag results cannot undo."""

from collections.abc import Iterator
from typing import Any

from steadyforest.evaluation.access import HoldsFit, fitted_forest, last_step
from steadyforest.evaluation.training import evaluation_of


def check_out_of_bag(model: Any, X: Any = None, y: Any = None) -> None:
    """Refuse a pipeline that is to be judged on training rows whose targets an earlier step saw."""
    step = next(_supervised_steps(model), None)
    if step is not None and (X is None or (y is not None and _are_training_rows(model, X, y))):
        raise ValueError(
            f"The pipeline's {type(step).__name__} may have learned from the targets of the "
            "training rows, so a score on those would flatter the model, even out of bag. Give new "
            "rows, or refit the whole pipeline in folds with sf.audit or cross_val_score. If the "
            "step ignores the target, pass the pipeline's last step alone."
        )


def _supervised_steps(model: Any) -> Iterator[Any]:
    attributes = getattr(model, "__dict__", {})
    if "best_estimator_" in attributes:
        yield from _supervised_steps(model.best_estimator_)
    elif "steps" in attributes:
        for _, step in model.steps[:-1]:
            parts = step.get_params().values() if hasattr(step, "get_params") else ()
            yield from filter(_may_use_target, [step, *parts])
        yield from _supervised_steps(model[-1])


def _may_use_target(step: Any) -> bool:
    """scikit-learn's steps and ours say whether they do. Any other may."""
    if not hasattr(step, "fit") or isinstance(step, type):
        return False
    if type(step).__module__.startswith(("sklearn.", "steadyforest.")):
        selects = hasattr(step, "get_support") and type(step).__name__ != "VarianceThreshold"
        return selects or bool(step.__sklearn_tags__().target_tags.required)
    return True


def _are_training_rows(model: Any, X: Any, y: Any) -> bool:
    """A step may transform them otherwise than it did in training, so their targets tell too."""
    last, X = last_step(model, X)
    if not isinstance(last, HoldsFit):
        return False
    fitted = fitted_forest(last)
    if (bags := fitted.model.bags) is None:
        return False
    evaluation = evaluation_of(fitted, X, y)
    return evaluation.out_of_bag or bags.fingerprint.same_target(evaluation.examples.fingerprint())
