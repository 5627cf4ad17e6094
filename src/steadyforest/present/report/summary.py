"""The report's first screen, for the person who decides whether a model is used."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from steadyforest._utils.text import figure, listed, shown
from steadyforest.present.changes import drift_verdict
from steadyforest.present.scores import Evaluated, Result
from steadyforest.tasks.classification import decision_in_words
from steadyforest.tasks.metrics import Metric
from steadyforest.tasks.wording import MEANINGS
from steadyforest.training.time_order import TREND

_MOST_CAUTIONS = 2
_MANY_DECISIONS, _MUCH_OF_THE_SPREAD = 0.03, 0.15  # that another seed changes
_FEW_CASES = 100
_LEAK = re.compile(r"Column ('.*?'|\".*?\") (?:nearly )?gives the target")


class Summary(NamedTuple):
    headline: str
    is_warning: bool
    figures: dict[str, str]
    findings: dict[str, str]


def summary_of(
    training: Evaluated,
    leading: Evaluated,
    drivers: str,
    drift: pd.DataFrame | None,
    notices: Sequence[str],
) -> Summary:
    """Sum up the `leading` rows. `training` is the same, unless those are test or later rows."""
    result, leaks = leading.result, list(dict.fromkeys(_LEAK.findall(" ".join(notices))))
    judged = _rows_in_words(leading)
    headline = f"The model predicts clearly better than guessing, on {judged}."
    if not result.has_skill:
        headline = (
            f"Do not rely on this model. On {judged}, it is not clearly better than guessing."
        )
    elif leaks:
        headline = (
            f"The score may be too good to be true: {', '.join(leaks)} may give the answer away."
        )
    cautions = _cautions(training, leading, drift, leaks, notices)[:_MOST_CAUTIONS]
    findings = {
        "What it predicts": _subject(training),
        "How good it is": _quality(result),
        "What drives it": drivers,
        "What a decision gains": _gain(leading) * result.has_skill,
        "If it were rebuilt": _seed(result),
        "Beware": " ".join(cautions),
    }
    kept = {heading: said for heading, said in findings.items() if said}
    return Summary(headline, bool(leaks) or not result.has_skill, _figures(result), kept)


def _rows_in_words(leading: Evaluated) -> str:
    evaluation, n_rows = leading.evaluation, leading.result.performance.n_rows
    if evaluation.later:
        return f"the latest {n_rows:,} rows, predicted from the earlier ones"
    if not evaluation.out_of_bag:
        return f"{n_rows:,} test rows that it has never seen"
    unseen = "row" if evaluation.groups is None else "group"
    return f"{n_rows:,} rows, with each {unseen} tested as if it were new"


def _subject(training: Evaluated) -> str:
    model, rows = training.evaluation.model, training.result.performance.predicted
    target, name = model.target, shown(model.target.name) if model.target.name else "the target"
    what = f"The value of {name}"
    rows_are = "training" if training.evaluation.out_of_bag else "test"
    if target.is_binary:
        share = rows.class_shares[target.positive]
        what = f"The chance that {name} is {shown(target.pos_label)}"
        what += f". Of the {rows_are} rows, {share:.1%} are"
    elif target.has_classes:
        what = f"Which of {target.n_slots:,} classes {name} has"
    elif target.scored_in_pairs:
        event = "the first cause" if len(getattr(target, "causes", ())) > 1 else "the event"
        what = f"How soon {event} comes. The rows have {target.summary(rows.truth)}"
    elif target.n_slots == 1:
        unit = f" for one unit of {shown(target.exposure)}" * bool(target.exposure)
        mean = _rounded(float(rows.shares @ rows.truth))
        what = f"The expected {name}{unit}, which is {mean} on average"
    n_columns = model.schema.n_columns - len(model.schema.left_out)
    return f"{what}. It uses {n_columns:,} column{'s' * (n_columns > 1)}."


def _rounded(value: float) -> str:
    return figure(float(f"{value:.3g}"))


def _short(metric: Metric, value: float) -> str:
    if "accuracy" in metric.name or metric.name in ("recall", "precision", "deviance_explained"):
        return f"{value:.1%}"
    return _rounded(value) if metric.is_loss else f"{round(value, 2) + 0.0:.2f}"


def _quality(result: Result) -> str:
    lead, row, found = result.lead, result.row(result.lead), result.performance
    said = f"Its {lead.label} is {_short(lead, row['value'])}"
    if not math.isnan(row["low"]):
        said += f", and likely between {_short(lead, row['low'])} and {_short(lead, row['high'])}"
    said += f". That is {MEANINGS[lead.name]}." if lead.name in MEANINGS else "."
    if row["value"] < row["baseline"] and not lead.is_loss:
        said += " In this test it did worse than guessing."
    if found.lift is not None and len(found.lift) > 1 and result.has_skill:
        low, high = map(_rounded, found.lift["observed"].iloc[[0, -1]])
        return f"The tenth that it rates highest really had {high}, and the lowest {low}. {said}"
    return said


def _figures(result: Result) -> dict[str, str]:
    lead, row, found = result.lead, result.row(result.lead), result.performance
    figures, table = {f"its score ({lead.label})": _short(lead, row["value"])}, found.overall
    if not np.isnan(row["baseline"]):
        figures["the score of guessing"] = _short(lead, row["baseline"])
    if found.lift is not None:
        top = found.lift["lift"].iloc[-1]
        figures["the average, in its riskiest tenth"] = f"{top:.1f} times"
    elif "mean_absolute_error" in table.index:
        error, plain = map(_rounded, table.loc["mean_absolute_error", ["value", "baseline"]])
        figures[f"average error; {plain} for guessing the average"] = error
    elif found.predicted.target.is_binary and result.has_skill and not result.advice:
        recall = table.at["recall", "value"]
        figures |= (
            {} if np.isnan(recall) else {f"of {shown(found.pos_label)} are found": f"{recall:.0%}"}
        )
    return figures


def _gain(leading: Evaluated) -> str:
    result, rows = leading.result, leading.result.performance.predicted
    if leading.decision:
        return " ".join(
            said for name, said in leading.decision.in_words().items() if name != "Seed"
        )
    if not rows.target.is_binary or not rows.class_shares.all():
        return ""
    rule, slot = f"It predicts {decision_in_words(rows.target)}", rows.target.positive
    flagged = rows.choices == slot
    if result.advice:
        slot = int(rows.class_shares.argmin())
        cut, label = rows.class_shares[slot], shown(rows.target.output_names()[slot])
        flagged = rows.outputs[:, slot] >= cut
        rule = f"Suppose that you act when the chance of {label} is {cut:.1%} or more"
    share, hits = rows.shares @ flagged, rows.shares @ (flagged & (rows.slots == slot))
    if not share:
        return f"{rule}, which is so for none of the rows."
    label, rate = shown(rows.target.output_names()[slot]), rows.class_shares[slot]
    return (
        f"{rule}. That picks {share:.0%} of the rows, and catches {hits / rate:.0%} of the {label} "
        f"cases. Of every 100 picked, {100 * hits / share:.0f} are {label} and the rest are false "
        f"alarms; a random pick would find {100 * rate:.2g}."
    )


def _seed(result: Result) -> str:
    churn = result.rare_churn if result.advice else result.performance.churn
    matters = (
        result.relative_se > _MUCH_OF_THE_SPREAD if np.isnan(churn) else churn > _MANY_DECISIONS
    )
    verdict = "Chance matters, so grow more trees" if matters else "Chance hardly matters"
    if not result.has_skill:
        return "It would be no better."
    if result.advice:
        return f"{verdict}: another seed would change about {churn:.1%} of those decisions."
    return f"{verdict}: {result.steadiness}."


def _cautions(
    training: Evaluated,
    leading: Evaluated,
    drift: pd.DataFrame | None,
    leaks: list[str],
    notices: Sequence[str],
) -> list[str]:
    """Return what to beware of, the gravest first."""
    result, rows, said = leading.result, leading.result.performance.predicted, []
    if leaks:
        said.append(
            f"If {' or '.join(leaks)} is only known after the outcome, leave it out and fit again."
        )
    if leading.evaluation.later:
        own = _short(result.lead, training.result.row(training.result.lead)["value"])
        said.append(f"It fills gaps in the past with a score of {own}, but that is no forecast.")
    if any(TREND in notice for notice in notices):
        said.append("The target has left its earlier range, and trees cannot follow a trend.")
    if drift is not None and (drift["drifted"] & drift["matters"]).any():
        said.append(drift_verdict(drift))
    if any("clearly worse on the test rows" in notice for notice in notices):
        said.append("It does clearly worse on the test rows than on the training rows.")
    if not result.has_skill:
        return said or [
            "Either the columns say little about the target, or there are too few rows."
        ]
    if (
        rows.target.is_binary
        and (counts := np.bincount(rows.slots.clip(0), minlength=2)).min() < _FEW_CASES
    ):
        rare = listed([rows.target.output_names()[counts.argmin()]])
        said.append(f"The score rests on only {counts.min():,} rows of {rare}, so it is uncertain.")
    if result.advice:
        said.append("Set the threshold by weighing missed cases against false alarms.")
    if calibration := on_calibration(result):
        said.append(calibration)
    return said or ["The score holds only for rows like these. Check that new ones resemble them."]


def on_calibration(result: Result) -> str:
    table = result.performance.overall
    if "calibration_error" not in table.index or not table.loc["calibration_error", "low"] > 0:
        return ""
    gap = 100 * table.loc["calibration_error", "value"]
    return (
        f"On these rows its probabilities are off by {gap:.1f} points on average: more than chance."
    )
