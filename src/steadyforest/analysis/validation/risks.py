"""How well a survival forest predicts who has had an event by a given time."""

from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import number
from steadyforest.analysis.validation.scoring import score_tables
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.evaluation import Evaluation
from steadyforest.model.leaf_samples import summarise
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.event_times import FollowUp
from steadyforest.tasks.metrics import Metric, metric_for
from steadyforest.tasks.scores import Estimate, Predicted, Score
from steadyforest.training.survival import FittedSurvival

_RESEEDINGS, _NEWTON_ROUNDS = 16, 25
_NEAR_0 = 1e-6


def usual_horizon(rows: FollowUp) -> float:
    """Return a round time by which about three quarters of the events have come."""
    late = min(np.quantile(rows.exit[rows.cause > 0], 0.75), rows.end)
    step = 10 ** np.floor(np.log10(max(late - max(rows.start, 0), 1e-300) / 3))
    return float(f"{(np.ceil(late / step) - 1) * step:.12g}")


def risks_at(
    evaluation: Evaluation, time: float | None, cause: Any = None
) -> tuple[Predicted, pd.DataFrame]:
    """Return the rows whose state at a time is known, as two classes, and their table of scores.

    Each row is weighted for those that were censored or had not entered, so the baseline is the
    Kaplan-Meier or Aalen-Johansen estimate. The intervals take those weights as given.
    """
    fitted = evaluation.fitted
    if not isinstance(fitted, FittedSurvival):
        raise ValueError(f"time and cause are for a SurvivalForest, not a {fitted.name}.")
    which, rows = fitted.target.number_of(cause), evaluation.rows
    followed = fitted.target.follow_up(evaluation.truth, evaluation.weights)
    time = usual_horizon(followed.take(rows)) if time is None else number("time", time, 0)
    fitted.notice_follow_up(times := np.array([time]))
    curves, n_trees = fitted.curves_by(which, times), fitted.model.n_trees
    draws = np.random.RandomState(0).randint(n_trees, size=(_RESEEDINGS, n_trees))

    def with_other_seeds(leaves: Ints) -> Floats:
        return np.hstack([curves(leaves), *(curves(leaves.take(trees, 1)) for trees in draws)])

    model, matrix, in_bag = fitted.model, evaluation.dataset.matrix, fitted.in_bag_for(evaluation)
    risks = summarise(with_other_seeds, 1 + _RESEEDINGS, model, matrix, fitted.n_threads, in_bag)
    rows = rows[~np.isnan(risks[rows, 0])]
    followed = followed.take(rows).from_start()
    weights = followed.weights_at(times)[:, 0]
    had = (followed.cause == which) & (followed.exit <= time)
    rows, had, weights = rows[weights > 0], had[weights > 0], weights[weights > 0]
    if had.all() or not had.any():
        raise ValueError(f"By {time:g}, {'every' if had.any() else 'no'} row has had the event.")
    by_seed = np.where(np.isnan(risks[rows]), risks[rows, :1], risks[rows]).T
    own, *others = (np.column_stack([1 - risk, risk]) for risk in by_seed)
    name = (
        "an event" if len(fitted.target.causes) == 1 else f"cause {fitted.target.causes[which - 1]}"
    )
    labels = np.array(["none", f"{name} by {time:g}"])
    target = Classification(1, (labels,), chosen=1)
    groups, cells = (
        None if it is None else it[rows] for it in (evaluation.groups, evaluation.cells)
    )
    known = Predicted(target, labels[had.astype(int)], own, weights, groups, cells)
    return known, score_tables(known, risk_metrics(known), others)[0]


def risk_metrics(rows: Predicted) -> list[Metric]:
    ours = {
        "calibration_slope": Score("calibration slope", _calibration_slope, "ratio"),
        "actual_over_expected": Score("actual / expected", _actual_over_expected, "ratio"),
    }
    usual = [metric_for(rows.target, name) for name in ("roc_auc", "brier_score")]
    return usual + [Metric(name, rows.target, it.estimate, it) for name, it in ours.items()]


def _actual_over_expected(rows: Predicted) -> Estimate:
    expected = float(rows.shares @ rows.outputs[:, 1])
    value = float(rows.shares @ rows.slots) / expected
    return Estimate(value, rows.shares * (rows.slots - value * rows.outputs[:, 1]) / expected)


def _calibration_slope(rows: Predicted) -> Estimate:
    """Regress the outcome on the logit of the risk. Below 1, the risks are too far apart."""
    risks = rows.outputs[:, 1].clip(_NEAR_0, 1 - _NEAR_0)
    logits = np.log(risks / (1 - risks))
    if np.ptp(logits) < _NEAR_0:
        return Estimate(np.nan)
    design, line = np.array([np.ones(len(risks)), logits]), np.array([0.0, 1.0])
    for _ in range(_NEWTON_ROUNDS):
        fitted = (1 + np.tanh(line @ design / 2)) / 2
        information = (design * rows.shares * fitted * (1 - fitted)) @ design.T
        influence = np.linalg.pinv(information) @ (design * rows.shares * (rows.slots - fitted))
        step = influence.sum(axis=1)
        line += step / max(np.abs(step).max(), 1)
    return Estimate(line[1], influence[1])
