"""Scoring a forest's outputs. The default scores need no scikit-learn."""

from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

from steadyforest.data.targets import Target
from steadyforest.kernels.arrays import Floats


class Metric(NamedTuple):
    name: str
    of: Callable[[Any, Floats], float]  # true labels or values, and rows by slots


def metric_for(target: Target, metric: Any = None) -> Metric:
    """Read None, a scikit-learn scorer or its name, or a function of `y_true` and `y_pred`."""
    if metric is None:
        return Metric(target.score_name, target.score)
    if isinstance(metric, str) or (
        callable(metric) and "estimator" in signature(metric).parameters
    ):
        return _scorer(target, metric)
    if not callable(metric):
        raise ValueError(
            "metric must be the name of a scikit-learn scorer, a scorer, or a function of y_true "
            f"and y_pred, not {metric!r}."
        )
    name = getattr(metric, "__name__", "score").lstrip("_")
    return Metric(name, lambda truth, outputs: float(metric(truth, target.decide(outputs))))


def _scorer(target: Target, metric: Any) -> Metric:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.metrics import get_scorer

    # A scorer asks a model about X. These take the outputs themselves for X.
    class Values(RegressorMixin, BaseEstimator):
        def predict(self, outputs: Floats) -> Any:
            return target.decide(outputs)

    class Labels(ClassifierMixin, BaseEstimator):
        predict = Values.predict
        classes_ = target.classes and (
            target.classes[0] if target.n_outputs == 1 else [*target.classes]
        )

        def predict_proba(self, outputs: Floats) -> Any:
            return target.by_output(outputs / outputs.sum(axis=1, keepdims=True) * target.n_outputs)

    scorer, model = get_scorer(metric), Labels() if target.classes else Values()
    name = metric if isinstance(metric, str) else "score"

    def score(truth: Any, outputs: Floats) -> float:
        try:
            return float(scorer(model, outputs, truth))
        except (AttributeError, TypeError, ValueError) as error:
            task = f"{target.n_slots} classes" if target.classes else "numbers"
            raise ValueError(f"The metric {name!r} cannot score these {task}: {error}") from error

    return Metric(name, score)


def no_skill(target: Target, y: Floats, metric: Metric) -> float:
    """Score the class shares, or the mean, of encoded targets as everyone's prediction."""
    guess = target.mean_output(y)
    return metric.of(target.restore(y), np.broadcast_to(guess, (y.shape[1], len(guess))))


def score_sds(
    metric: Metric, truth: Any, outputs: Floats, reseeded: Any, n_resamples: int
) -> tuple[float, float]:
    """Return the SD of a score over `reseeded` outputs, and over resampled rows."""
    by_seed = [metric.of(truth, other) for other in reseeded]
    generator, size = np.random.RandomState(0), min(len(truth), 5000)
    by_sample = []
    for _ in range(n_resamples):
        rows = generator.randint(len(truth), size=size)
        try:
            by_sample.append(metric.of(truth[rows], outputs[rows]))
        except ValueError:  # A resample may lack a class that the metric needs.
            continue
    return _sd(by_seed), _sd(by_sample) * float(np.sqrt(size / len(truth)))


def _sd(scores: list[float]) -> float:
    known = np.array(scores)[np.isfinite(scores)]
    return float((known - known[0]).std(ddof=1)) if len(known) > 1 else np.nan
