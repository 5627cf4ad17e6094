"""The report's section on how well a forest predicts, for each task."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadyforest import plots
from steadyforest.evaluation.rows import Evaluation
from steadyforest.learners.quantiles import FittedQuantiles
from steadyforest.report.page import Block, picture, table
from steadyforest.report.words import Result

_USUAL = (6.4, 3.4)
_FEWEST_FOR_INTERVALS = 20


class _Judged(NamedTuple):
    """The rows that got a prediction."""

    X: pd.DataFrame
    truth: Any
    predicted: Any


def performance(evaluation: Evaluation, X: pd.DataFrame, result: Result) -> list[Block]:
    predicted = result.noise.rows["prediction"]
    judged = predicted.notna().to_numpy()
    rows = _Judged(
        X[judged], evaluation.truth[judged], predicted[judged].infer_objects().to_numpy()
    )
    how = "Each row is judged only by the trees that were grown without it."
    if not evaluation.out_of_bag:
        how = "These rows are taken to be new, and all trees judge them."
    return [how, *_BY_TASK[evaluation.model.target.task](evaluation, rows)]


def _classification(evaluation: Evaluation, rows: _Judged) -> list[Block]:
    _, truth, predicted = rows
    n_classes = evaluation.model.target.n_slots
    side = min(2.4 + 0.35 * n_classes, 7.5)
    right = pd.Series(truth == predicted)
    by_class = {
        "Rows": right.groupby(truth).size(),
        "Recall": right.groupby(truth).mean(),
        "Precision": right.groupby(predicted).mean(),
    }
    classes = pd.DataFrame(by_class).fillna({"Rows": 0}).astype({"Rows": int}).round(3)
    return [
        picture("Confusion matrix", (side + 0.6, side), plots.confusion, truth, predicted),
        table(classes.rename_axis("Class").reset_index(), "Each class" * (n_classes > 10)),
    ]


def _regression(evaluation: Evaluation, rows: _Judged) -> list[Block]:
    scatter = picture("Residuals", _USUAL, plots.residuals, rows.truth, rows.predicted)
    return [scatter, *_intervals(evaluation)]


def _survival(evaluation: Evaluation, rows: _Judged) -> list[Block]:
    ranks = (np.array([0.1, 0.5, 0.9]) * len(rows.truth)).astype(int)
    shown, labels = rows.X.iloc[np.argsort(rows.predicted)[ranks]], ["low", "middle", "high"]
    return [
        f"{rows.truth['event'].sum():,} of {len(rows.truth):,} rows had the event, and the rest "
        "are censored. Concordance is the share of pairs whose order the risks get right. These "
        "are the curves of three rows, at the 10th, 50th and 90th percentile of risk.",
        picture("Survival curves", _USUAL, plots.survival, evaluation.fitted, shown, labels=labels),
    ]


def _intervals(evaluation: Evaluation) -> list[Block]:
    fitted, truth = evaluation.fitted, evaluation.truth
    if not isinstance(fitted, FittedQuantiles):
        return []
    if len(fitted.conformity.conformity_scores) < _FEWEST_FOR_INTERVALS:
        return []
    in_bag = fitted.model.usable_bags().membership() if evaluation.out_of_bag else None
    lines = []
    for coverage in (0.5, 0.8, 0.9, 0.95):
        low, high = fitted.intervals(evaluation.examples.matrix, coverage, in_bag).T
        inside = ((low <= truth) & (truth <= high))[~np.isnan(low)]
        lines.append((coverage, inside.mean(), np.nanmedian(high - low)))
    note = " They were calibrated on these very rows, so only new rows can test them."
    return [
        "Prediction intervals." + note * evaluation.out_of_bag,
        table(pd.DataFrame(lines, columns=["Promised", "Covered", "Median width"])),
    ]


_BY_TASK: dict[str, Callable[[Evaluation, _Judged], list[Block]]] = {
    "classification": _classification,
    "regression": _regression,
    "survival": _survival,
}
