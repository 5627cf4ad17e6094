"""The report's section on how well a forest predicts, for each task."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadyforest import plots
from steadyforest._utils.text import shown
from steadyforest.analysis.validation.evaluate import Performance, performance_in
from steadyforest.data.matrix import take_rows
from steadyforest.data.schema import column_names
from steadyforest.kernels.arrays import Ints
from steadyforest.model.evaluation import Evaluation
from steadyforest.present.plots.rows import draw_curves
from steadyforest.present.report.page import (
    Block,
    listing,
    picture,
    table,
    without_identifiers,
    without_rare_levels,
)
from steadyforest.present.scores import (
    Evaluated,
    backtest_listing,
    gains_listing,
    interval_listing,
    lift_listing,
    risk_listing,
    score_listing,
    segment_listing,
    threshold_listing,
)
from steadyforest.training.survival import FittedSurvival

_USUAL = (6.4, 3.4)
_MOST_LEVELS = 12


class _Rows(NamedTuple):
    """The rows that were scored."""

    places: Ints
    truth: Any
    predicted: Any
    scores: Performance


def performance(evaluated: Evaluated) -> list[Block]:
    evaluation, result, *_ = evaluated
    places, known = evaluation.scored(result.accumulator)
    rows = _Rows(places, known.truth, known.target.decide(known.outputs), result.performance)
    how = "Each row is judged only by the trees that were grown without it."
    if evaluation.later:
        how = (
            f"A forest was fitted to the earlier rows, and judged on the {len(places):,} with "
            f"{evaluation.later}. The saved model has learned from those too."
        )
    elif not evaluation.out_of_bag:
        how = f"These {len(places):,} rows are taken to be new, and all trees judge them."
    elif known.groups is not None:
        how = "Each row is judged only by the trees that were grown without its whole group."
    if evaluation.out_of_bag and evaluation.model.boosting:
        how += " Scores allow for how few members judge a row, so may differ a little from counts."
    if known.weights is not None:
        how += " Scores follow the rows' weights."
    if known.target.is_binary:
        how += f" The positive class is {shown(known.target.pos_label)}."
    units = "rows" if known.groups is None else "groups"
    units = "periods" if evaluation.later else units
    how += (
        f" The interval is for the luck of which {units} were scored, and the seed SD for that of "
        "the seed. Neither covers a change in the population."
    )
    scores = listing(score_listing(result))
    return [how, scores, *_BY_TASK[known.target.task](evaluation, rows)]


def _classification(evaluation: Evaluation, rows: _Rows) -> list[Block]:
    _, truth, predicted, scores = rows
    known, n_classes = scores.predicted, evaluation.model.target.n_slots
    side = min(2.4 + 0.35 * n_classes, 7.5)
    weights = pd.Series(known.counts)
    right = weights * (truth == predicted)
    by_class = {
        "Rows": right.groupby(truth).size(),
        "Recall": right.groupby(truth).sum() / weights.groupby(truth).sum(),
        "Precision": right.groupby(predicted).sum() / weights.groupby(predicted).sum(),
    }
    classes = pd.DataFrame(by_class).fillna({"Rows": 0}).astype({"Rows": int}).round(3)
    curves = {"Calibration": plots.calibration}
    if known.target.is_binary and known.class_shares.all():
        curves = {"ROC curve": plots.roc, "Precision and recall": plots.precision_recall} | curves
    pictures = [picture(name, (3.6, 3.3), draw, scores) for name, draw in curves.items()]
    return [
        pictures if len(pictures) > 1 else pictures[0],
        "In the calibration plot each dot is a tenth of the rows, with its 95% sampling interval. "
        "Where the probabilities can be taken at their word, the dots follow the dashes.",
        picture("Confusion matrix", (side + 0.6, side), plots.confusion, truth, predicted),
        *["The matrix counts each row once, whatever its weight."] * (known.weights is not None),
        table(classes.rename_axis("Class").reset_index(), "Each class" * (n_classes > 10)),
    ]


def _regression(evaluation: Evaluation, rows: _Rows) -> list[Block]:
    found = rows.scores
    blocks: list[Block] = (
        [picture("Residuals", _USUAL, plots.residuals, rows.truth, rows.predicted)]
        if found.lift is None
        else [
            "The rows are sorted by their prediction, and cut into tenths. Lift is a tenth's "
            "observed mean over that of all rows. Where the model is right, actual / expected is "
            "near 1.",
            picture("Lift", _USUAL, plots.lift, found),
            listing(lift_listing(found.lift)),
        ]
    )
    if found.intervals is not None:
        note = " They were calibrated on these very rows, so only new rows can test them."
        note = (
            note * evaluation.out_of_bag
            + " Counts are whole numbers, so their intervals may cover more than was asked."
            * (found.lift is not None and not (evaluation.dataset.totals % 1).any())
        )
        blocks += [
            "This is how often the prediction intervals held the true value." + note,
            listing(interval_listing(found.intervals)),
        ]
    return blocks


def _survival(evaluation: Evaluation, rows: _Rows) -> list[Block]:
    ranks = (np.array([0.1, 0.5, 0.9]) * len(rows.truth)).astype(int)
    picked, fitted = rows.places[np.argsort(rows.predicted)[ranks]], evaluation.fitted
    assert isinstance(fitted, FittedSurvival)
    # A tree that was grown on a row would draw a cliff at that row's own time.
    if (in_bag := fitted.in_bag_for(evaluation)) is not None:
        inside = np.unpackbits(in_bag, axis=1, bitorder="little")[:, picked]
        in_bag = np.packbits(inside, axis=1, bitorder="little")
    curves = fitted, take_rows(evaluation.dataset.matrix, picked), ["low", "middle", "high"]
    return [
        f"The rows have {fitted.target.summary(rows.truth)}. Concordance is the share of pairs "
        "whose order the risks get right. These "
        "are the curves of three rows, at the 10th, 50th and 90th percentile of risk."
        + " They count every cause as an event."
        * (len(fitted.target.causes) > 1),
        picture("Survival curves", _USUAL, draw_curves, *curves, in_bag=in_bag),
        *_brier_score(fitted, evaluation),
    ]


def _brier_score(fitted: FittedSurvival, evaluation: Evaluation) -> list[Block]:
    try:
        score, baseline = (fitted.brier_score(evaluation, None, it) for it in (False, True))
    except ValueError:  # Too few rows were followed for long enough.
        return []
    return [
        f"The curves' integrated Brier score, over the middle 80% of the times, is {score:.3f}. It "
        "is their mean squared error: 0 is perfect, and one Kaplan–Meier curve for all rows "
        f"gives {baseline:.3f}."
    ]


_BY_TASK: dict[str, Callable[[Evaluation, _Rows], list[Block]]] = {
    "classification": _classification,
    "regression": _regression,
    "survival": _survival,
}


def decisions(evaluated: Evaluated, importance: pd.DataFrame) -> dict[str, list[Block]]:
    found, sections = evaluated.result.performance, dict[str, list[Block]]()
    if risks := evaluated.risks:
        sections["Risks at one time"] = [
            f"These scores are for the risk of {risks.event}. A calibration slope below 1 means "
            "that the risks are too far apart, and above 1 too close together. Each dot is a tenth "
            "of the rows. For another time, use --at TIME.",
            listing(risk_listing(risks)),
            picture("Calibration", (4.4, 3.6), plots.calibration, risks),
        ]
    if decision := evaluated.decision:
        sections["The decision"] = [*decision.in_words().values(), listing(gains_listing(decision))]
    if found.thresholds is not None:
        said = (
            f"What predicting {shown(found.pos_label)} from each probability on would do: the "
            "share of rows flagged, the share of that class found (recall), the share of the "
            "flagged that are of it (precision), the share of the others flagged, and the share of "
            "decisions that another seed would change."
        )
        sections["Thresholds"] = [said, listing(threshold_listing(found))]
    segments = _segments(evaluated, importance)
    return sections | {"Segments": segments} if segments else sections


def _segments(evaluated: Evaluated, importance: pd.DataFrame) -> list[Block]:
    evaluation, result, X, *_ = evaluated
    said, segments = "The scores within each segment.", result.segments
    if not segments:
        schema = evaluation.model.schema
        columns = without_identifiers(X.set_axis(column_names(schema), axis=1), schema)
        leading = [columns[name] for name in importance.index if name in columns][:20]
        plain = [
            c for c in leading if c.dtype.kind not in "iufM" and 1 < c.nunique() <= _MOST_LEVELS
        ]
        if not leading:
            return []
        by = [*plain, *leading][0]
        if by.dtype.kind not in "iufMm":
            by = by.astype(object).mask(by.notna() & without_rare_levels(by).isna(), "(rare)")
        segments = [performance_in(evaluation, result.accumulator, result.metrics, by, False)]
        said = f"The scores within each segment of {shown(by.name)}. For others, use --by COLUMN."
    if result.lead.target.is_binary:
        said += (
            f" Observed is the share that is {shown(result.performance.pos_label)}, and predicted "
            "its mean probability."
        )
    said += " Rows within a segment are more alike than all rows, so ranking them is often harder."
    return [said, *(listing(segment_listing(result, one)) for one in segments)]


def backtest_section(found: pd.DataFrame | None) -> dict[str, list[Block]]:
    if found is None:
        return {}
    season = f" The seasonal mean goes by the {found.attrs['season']}." * bool(
        found.attrs["season"]
    )
    said = (
        "For each period, a model was fitted to the rows before it. Three simple rules stand "
        f"beside it.{season} Bias is the mean prediction less the mean outcome."
    )
    plot = picture("Backtest", _USUAL, plots.backtest, found)
    return {
        "Backtest": [f"{found.attrs['verdict']} {said}", plot, listing(backtest_listing(found))]
    }
