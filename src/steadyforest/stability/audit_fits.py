"""One fit of an audit: seed an estimator, train it on a fold and score it."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import check_scoring

from steadyforest.stability.audit_data import Fold


class Method(NamedTuple):
    name: str
    estimator: Any
    seed_names: list[str]
    scoring: Any

    @classmethod
    def of(cls, name: str, estimator: Any, scoring: Any) -> "Method":
        if not all(hasattr(estimator, need) for need in ("fit", "predict", "get_params")):
            raise ValueError(f"{name!r} is not a scikit-learn estimator that can predict.")
        if scoring is None and is_classifier(estimator):
            scoring = "accuracy"
        elif scoring is None and is_regressor(estimator):
            scoring = "r2"
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"An audit takes one scorer, by name or as a function: {scoring!r}.")
        check_scoring(estimator, scoring)
        estimator = clone(estimator)
        seed_names = sorted(p for p in estimator.get_params() if _is(p, "random_state"))
        if not seed_names:
            message = f"{name!r} has no random_state parameter, so the audit cannot reseed it."
            warnings.warn(message, stacklevel=4)
        return cls(name, estimator.set_params(**dict.fromkeys(seed_names)), seed_names, scoring)

    @property
    def score_name(self) -> str:
        if isinstance(self.scoring, str):
            return self.scoring
        return getattr(self.scoring, "__name__", "score")

    def seeded(self, seed: int) -> Any:
        """Return a new estimator. Its parts get unlike seeds, or twins would draw alike."""
        seeds = [seed]
        if len(self.seed_names) > 1:
            seeds = (
                np.random.SeedSequence(seed).generate_state(len(self.seed_names)) >> 1
            ).tolist()
        return clone(self.estimator).set_params(**dict(zip(self.seed_names, seeds, strict=False)))


def _is(parameter: str, name: str) -> bool:
    return parameter.rpartition("__")[2] == name


def prediction_type(classes: pd.Index | None) -> np.dtype[Any]:
    """Labels are kept as their place in `classes`, in as few bytes as that takes."""
    return np.dtype(float) if classes is None else np.min_scalar_type(-len(classes))


def fit_once(
    method: Method, seed: int, fold: Fold, classes: pd.Index | None, where: str
) -> tuple[float, bytes]:
    """Return the score on the fold's test rows and the predictions for them."""
    try:
        # Copies, as some estimators (copy=False) change what they are given.
        model = method.seeded(seed).fit(_copy(fold.X_train), _copy(fold.y_train))
        predictions = np.asarray(model.predict(_copy(fold.X_test)))
        if classes is not None and method.scoring == "accuracy":
            # The scorer would predict again, and check its input for longer than a small fit takes.
            right = predictions == np.asarray(fold.y_test).reshape(predictions.shape)
            score = right.reshape(len(right), -1).all(axis=1).mean()
        else:
            score = check_scoring(model, method.scoring)(model, _copy(fold.X_test), fold.y_test)
    except ValueError as error:
        raise ValueError(f"{method.name!r} failed on {where}: {error}") from error
    if not np.isfinite(score):
        raise ValueError(
            f"The {method.score_name} of {method.name!r} is {score} on {where}. "
            "Use fewer folds, or a scorer that is defined on each."
        )
    if classes is not None:
        predictions = classes.get_indexer(predictions.ravel())
        if (predictions < 0).any():
            raise ValueError(f"{method.name!r} predicted a label that is not in y, on {where}.")
    return float(score), predictions.astype(prediction_type(classes)).tobytes()


def _copy(table: Any) -> Any:
    return table.copy() if hasattr(table, "copy") else table
