"""Any metric that the user names or gives. Those in `scores` need no scikit-learn."""

from collections.abc import Callable
from dataclasses import replace
from inspect import Parameter, signature
from typing import Any, NamedTuple

import numpy as np

from steadyforest._utils.checks import notify
from steadyforest._utils.text import listed
from steadyforest.data.dataset import Dataset
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats
from steadyforest.tasks.intervals import resampled_error, standard_error
from steadyforest.tasks.scores import Estimate, Predicted, Score, over_pairs, scores_for

RESAMPLES = 200
_OF_ONE_CLASS = ("recall", "precision", "average_precision")
_SCALES = {"accuracy": "share", "concordance": "share", "f1": "share", "r2": "skill"}
_BOUNDS = {"share": (0, 1), "loss": (0, np.inf), "skill": (-np.inf, 1)}
_BOUNDS |= {"signed": (-1, 1), "ratio": (0, np.inf)}
_SHORT_NAMES = {
    "auc": "roc_auc",
    "brier": "brier_score",
    "rmse": "root_mean_squared_error",
    "mae": "mean_absolute_error",
}


class Metric(NamedTuple):
    name: str
    target: Task
    estimate: Callable[[Predicted], Estimate]
    score: Score | None = None  # if it is one of ours

    @property
    def label(self) -> str:
        return self.score.label if self.score else self.name

    @property
    def scale(self) -> str | None:
        """What values it can take, as for a `Score`, if that is known."""
        return self.score.scale if self.score else _SCALES.get(self.name)

    @property
    def is_loss(self) -> bool:
        return self.scale == "loss"

    @property
    def bounds(self) -> tuple[float, float]:
        return _BOUNDS.get(self.scale or "", (-np.inf, np.inf))

    def on(self, rows: Predicted) -> float:
        return float(self.estimate(rows).value)

    def of(self, truth: Any, outputs: Floats, weights: Floats | None = None) -> float:
        """Score true labels or values against (n_rows, n_slots) outputs."""
        return self.on(Predicted(self.target, truth, outputs, weights))

    def sampling_se(self, rows: Predicted, n_resamples: int = RESAMPLES) -> float:
        influence = self.estimate(rows).influence
        if influence is not None:
            return standard_error(rows, influence)
        return np.nan if self.score else resampled_error(rows, self.on, n_resamples)

    def negated(self) -> "Metric":
        def estimate(rows: Predicted) -> Estimate:
            value, influence, *_ = self.estimate(rows)
            return Estimate(-value, None if influence is None else -influence)

        return Metric(f"neg_{self.name}", self.target, estimate)


def metric_for(target: Task, metric: Any = None) -> Metric:
    """Read None, a score's or a scorer's name, a scorer, or a function of `y_true` and `y_pred`."""
    ours = _ours(target)
    if metric is None or metric == target.score_name:
        name = target.score_name
        own = ours[name] if name in ours else _plain(name, target, target.score)
        return own._replace(estimate=over_pairs(own.estimate)) if target.scored_in_pairs else own
    if isinstance(metric, str):
        name = _SHORT_NAMES.get(metric.lower(), metric.lower())
        if name in ours and not (name in _OF_ONE_CLASS and _looks_for_one(target)):
            return ours[name]
        if name.startswith("neg_") and name[4:] in ours:
            return metric_for(target, name[4:]).negated()
        return _scorer(target, metric)
    if not callable(metric):
        raise ValueError(
            "metric must be the name of a scikit-learn scorer, a scorer, or a function of y_true "
            f"and y_pred, not {metric!r}."
        )
    if "estimator" in signature(metric).parameters:
        return _scorer(target, metric)
    name = getattr(metric, "__name__", "score").lstrip("_")
    weighed = _with_weights(metric, name)
    return _plain(name, target, lambda y, outputs, w: weighed(y, target.decide(outputs), weights=w))


def all_metrics(target: Task) -> list[Metric]:
    """Return our scores for the target, or else its usual one."""
    return list(_ours(target).values()) or [metric_for(target)]


def check_metric(dataset: Dataset, metric: Any) -> None:
    """Refuse, before the work of fitting, a metric that cannot score this target."""
    if metric is not None:
        rows = Predicted.perfectly(dataset.target, dataset.y)
        # Nearly perfect, since a deviance is not defined for a prediction of 0.
        outputs = rows.outputs + 0.01 * (dataset.target.mean_output(dataset.y) - rows.outputs)
        metric_for(dataset.target, metric).on(rows.with_outputs(outputs))


def no_skill(rows: Predicted, metric: Metric) -> float:
    """Score the class shares, or the mean, of these very rows as everyone's prediction."""
    own, y = type(rows.target).encode(rows.truth, len(rows))
    guess = own.mean_output(y, rows.shares)
    if rows.target.has_classes:
        by_name = dict(zip(own.output_names(), guess, strict=True))
        guess = np.array([by_name.get(name, 0.0) for name in rows.target.output_names()])
    outputs = np.broadcast_to(guess, (len(rows), len(guess)))
    return metric.on(replace(rows, target=replace(rows.target, threshold=None), outputs=outputs))


def without_vote_noise(metric: Metric, value: float, by_seed: Floats, noise: float) -> float:
    """Return a score as it would be if every member had voted on each row.

    `by_seed` are the scores with more noise added, of which `noise` times as much is to be taken
    away (simulation-extrapolation; Cook and Stefanski, 1994).
    """
    if not noise or not np.isfinite(by_seed).any():
        return value
    return float(np.clip(value + noise * (value - np.nanmean(by_seed)), *metric.bounds))


def count_resamples(n_cells: int) -> int:
    """Return how many other seeds to imitate: on many rows, the fewest that give a useful SD."""
    return int(np.clip(4_000_000 // n_cells, 30, RESAMPLES))


def _ours(target: Task) -> dict[str, Metric]:
    return {name: Metric(name, target, it.estimate, it) for name, it in scores_for(target).items()}


def _plain(name: str, target: Task, score: Callable[..., float]) -> Metric:
    return Metric(name, target, lambda r: Estimate(float(score(r.truth, r.outputs, r.weights))))


def _with_weights(function: Callable[..., float], name: str) -> Callable[..., float]:
    """Pass weights on as `sample_weight`, or say once that the function takes none."""
    parameters = signature(function).parameters
    takes = "sample_weight" in parameters or any(
        one.kind is Parameter.VAR_KEYWORD for one in parameters.values()
    )
    told = False

    def weighed(*arguments: Any, weights: Floats | None) -> float:
        nonlocal told
        if weights is not None and takes:
            return function(*arguments, sample_weight=weights)
        if weights is not None and not told:
            told = True
            notify(f"The metric {name!r} takes no sample_weight, so each row counts once in it.")
        return function(*arguments)

    return weighed


def _looks_for_one(target: Task) -> bool:
    """Tell whether scikit-learn's scorers would take the first class, 1, as the positive one."""
    undecided = target.chosen is None and target.threshold is None
    return target.is_binary and undecided and target.output_names()[0] == 1


def _scorer(target: Task, metric: Any) -> Metric:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.metrics import get_scorer, get_scorer_names

    name = metric if isinstance(metric, str) else "score"
    if isinstance(metric, str) and metric not in get_scorer_names():
        raise ValueError(
            f"There is no metric {metric!r} for this target. Name one of "
            f"{listed((one.name for one in all_metrics(target)), 12)}, or a scikit-learn scorer."
        )
    # A named scorer cannot be told the positive class, so it is shown that one as True.
    as_flags = isinstance(metric, str) and target.is_binary and not _looks_for_one(target)
    order = [1 - target.positive, target.positive] if as_flags else slice(None)

    def shown(labels: Any) -> Any:
        return labels == target.pos_label if as_flags else labels

    # A scorer asks a model about X. These take the outputs themselves for X.
    class Values(RegressorMixin, BaseEstimator):
        def predict(self, outputs: Floats) -> Any:
            return shown(target.decide(outputs))

    class Labels(ClassifierMixin, BaseEstimator):
        predict = Values.predict
        classes_ = target.classes and (
            shown(target.classes[0][order]) if target.n_outputs == 1 else [*target.classes]
        )

        def predict_proba(self, outputs: Floats) -> Any:
            totals = outputs.sum(axis=1, keepdims=True) / target.n_outputs
            return target.by_output(outputs[:, order] / totals)

    scorer = _with_weights(get_scorer(metric), name)
    model = Labels() if target.has_classes else Values()

    def score(truth: Any, outputs: Floats, weights: Floats | None) -> float:
        try:
            return scorer(model, outputs, shown(truth), weights=weights)
        except (AttributeError, TypeError, ValueError) as error:
            task = f"{target.n_slots} classes" if target.has_classes else "numbers"
            raise ValueError(f"The metric {name!r} cannot score these {task}: {error}") from error

    return _plain(name, target, score)
