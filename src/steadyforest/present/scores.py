"""A model's scores in plain words and tables, for the terminal and the report alike."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from steadyforest._utils.text import figure, shown, without_cells
from steadyforest.analysis.noise.seed_noise import SeedNoise, summarised
from steadyforest.analysis.validation.decisions import Decision
from steadyforest.analysis.validation.evaluate import (
    Performance,
    metrics_with,
    on_later_rows,
    performance_at,
    performance_in,
)
from steadyforest.analysis.validation.risks import risk_metrics
from steadyforest.analysis.validation.scoring import churn_at, own_rate
from steadyforest.data.schema import column_names
from steadyforest.kernels.arrays import Floats
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.model.evaluation import Evaluation
from steadyforest.model.forest import Model
from steadyforest.tasks.metrics import Metric, metric_for
from steadyforest.tasks.scores import Predicted
from steadyforest.tasks.wording import wording
from steadyforest.training.method import Method

_BY_SEED = "Changed by another seed"
_IN_PERCENT = ("accuracy", "balanced_accuracy", "recall", "precision")
_BY_SEGMENT = ("recall", "precision", "mean_absolute_error")


def about(count: float) -> str:
    """Write a forecast to the two digits that it is good for."""
    return f"{float(f'{count:.2g}'):,.0f}"


@dataclass(frozen=True, eq=False)
class Result:
    """A model's scores on some rows, and the ways of writing them."""

    performance: Performance
    segments: list[Performance]
    metrics: list[Metric]  # those in `performance`
    lead: Metric  # the one that the model is scored by
    plain: Metric  # the one that was named, or else the target's usual one
    beside_lead: list[Metric]
    noise: SeedNoise | None  # None for a single tree
    rare_churn: float  # at a threshold of the rare class's rate; NaN unless that is worth telling
    accumulator: VoteAccumulator

    @classmethod
    def of(
        cls,
        evaluation: Evaluation,
        metric: str | None = None,
        by: Sequence[pd.Series] = (),
        in_full: bool = False,
    ) -> Self:
        """Work out all the scores if `in_full`, and else only those that a summary names."""
        target, accumulator = evaluation.model.target, evaluation.accumulator()
        places, rows = evaluation.scored(accumulator)
        names = [metric] if metric else []
        if lopsided := rows.is_lopsided:
            names += ["roc_auc", "brier_score"]
        if target.threshold is not None:
            names += ["roc_auc", "brier_score", "recall", "precision"]
        if target.power:
            names += [target.score_name, "gini", "actual_over_expected"]
        ours = {one.name: one for one in metrics_with(evaluation, metric)}
        distinct = dict.fromkeys(
            metric_for(target, name).name for name in [*names, target.plain_score_name]
        )
        lead, *others = named = [ours[name] for name in distinct]
        metrics, noise, churn = list(ours.values()) if in_full else named, None, np.nan
        if (accumulator.counts[places] > 1).any():
            known, out_of_bag = evaluation.beside(accumulator), evaluation.out_of_bag
            noise = summarised(
                accumulator, known, None, None, out_of_bag, None, places, with_score=False
            )
        if lopsided and target.is_binary and target.threshold is None and rows.class_shares.all():
            _, label, rate = _rarest(rows)
            churn = churn_at(
                accumulator, places, replace(rows, target=target.deciding(rate, label))
            )
        overall = performance_in(evaluation, accumulator, metrics, in_full=in_full)
        segments = [performance_in(evaluation, accumulator, metrics, one, False) for one in by]
        plain = lead if metric else named[-1]
        return cls(overall, segments, metrics, lead, plain, others, noise, churn, accumulator)

    @property
    def outputs(self) -> Floats:
        return self.accumulator.means

    @property
    def relative_se(self) -> float:
        return self.noise.relative_se if self.noise else np.nan

    def row(self, metric: Metric) -> pd.Series:
        return self.performance.overall.loc[metric.name]

    def score_name(self, metric: Metric) -> str:
        name = metric.label
        if self.performance.later:
            return f"{name} on later rows"
        return f"out-of-bag {name}" if self.performance.out_of_bag else f"{name} on new rows"

    def guess(self, metric: Metric) -> str:
        """Name what the baseline predicts."""
        if metric.target.has_classes and "accuracy" not in metric.name:
            return "a model without skill"
        return wording(metric.target).baseline

    @staticmethod
    def written(metric: Metric, value: float) -> str:
        if math.isnan(value):
            return "undefined"
        if metric.name in _IN_PERCENT:
            return f"{value:.2%}"
        return (
            figure(value)
            if metric.is_loss and not metric.target.has_classes
            else f"{value + 1e-12:.4f}"
        )

    def spread(self, metric: Metric, value: float) -> str:
        if metric.name in _IN_PERCENT:
            return f"{100 * value:.2f} points"
        return (
            f"{value:.5f}"
            if 0 < value < 0.0005 and metric.target.has_classes
            else self.written(metric, value)
        )

    def range(self, metric: Metric, row: pd.Series | None = None) -> str:
        row = self.row(metric) if row is None else row
        if math.isnan(row["low"]):
            return ""
        return " to ".join(self.written(metric, row[end]) for end in ("low", "high"))

    def in_brief(self, metric: Metric) -> str:
        row, ends = self.row(metric), self.range(metric)
        said = self.written(metric, row["value"]) + (f" ({ends})" if ends else "")
        if math.isnan(row["baseline"]):
            return said
        return f"{said}, against {self.written(metric, row['baseline'])} for {self.guess(metric)}"

    @property
    def steadiness(self) -> str:
        churn = self.performance.churn
        if self.noise is None:
            return ""
        if math.isnan(churn):
            whose = wording(self.lead.target).reference
            errors = self.noise.rows.filter(like="seed_se").to_numpy(float)
            size = np.hypot.reduce(errors[~np.isnan(errors)]) / np.sqrt(np.sum(~np.isnan(errors)))
            moved = f"by about {figure(float(f'{size:.2g}'))} ({self.relative_se:.1%} of {whose})"
            return f"another seed would move a prediction {moved}"
        return f"another seed would change about {churn:.2%} of the decisions on new rows"

    @property
    def churn_at_rate(self) -> str:
        if math.isnan(self.rare_churn):
            return ""
        _, label, rate = _rarest(self.performance.predicted)
        return (
            f"with a threshold of {rate:g}, the rate of class {shown(label)}, another seed would "
            f"change about {self.rare_churn:.2%} of the decisions"
        )

    @property
    def advice(self) -> str:
        """Suggest a threshold, if a class is rare and there is none."""
        if math.isnan(self.rare_churn):
            return ""
        rows = self.performance.predicted
        slot, label, rate = _rarest(rows)
        return (
            f"Class {shown(label)} is rare: {rows.class_shares[slot]:.1%} of the rows have it, and "
            f"it is the likelier one in {rows.shares[rows.choices == slot].sum():.1%}. If you "
            "act at a lower probability, say which, so that the scores and the trees grown are "
            f"about that decision: --positive {shlex.quote(str(label))} --threshold {rate:g}"
        )

    @property
    def has_skill(self) -> bool:
        """Whether it clearly beats guessing, by its leading score or at least in ranking rows."""
        ranking = [one for one in self.metrics if one.name == "roc_auc"]
        return any(map(self.beats_guessing, [self.lead, *ranking]))

    def beats_guessing(self, metric: Metric) -> bool:
        row = self.row(metric)
        return bool(
            row["high"] < row["baseline"] if metric.is_loss else row["low"] > row["baseline"]
        )


class Evaluated(NamedTuple):
    """A file's rows, and how a model did on them."""

    evaluation: Evaluation
    result: Result
    X: pd.DataFrame  # as they were read
    source: str
    sha256: str | None
    interpolation: "Evaluated | None" = None  # the out-of-bag result, if these are the later rows
    decision: Decision | None = None  # if costs or a capacity were given
    backtest: pd.DataFrame | None = None
    risks: Performance | None = None  # for survival, at one time

    def in_time_order(
        self, method: Method, by: Sequence[pd.Series], metric: str | None, in_full: bool
    ) -> "Evaluated":
        """Lead with the later rows, if out-of-bag results are interpolation."""
        if (later := on_later_rows(self.evaluation, method)) is None:
            return self
        result = Result.of(later, metric, [*map(later.aligned, by)], in_full)
        return self._replace(evaluation=later, result=result, interpolation=self)

    def with_risks(self, time: float | None = None) -> "Evaluated":
        """Add a survival forest's scores at the given time, or at a usual one if any serves."""
        if time is None and not self.evaluation.model.target.scored_in_pairs:
            return self
        try:
            return self._replace(risks=performance_at(self.evaluation, time))
        except ValueError:
            if time is None:
                return self
            raise


def without_data(notices: Sequence[str], models: Sequence[Model]) -> list[str]:
    """Blank what notices quote, but for the models' columns and classes."""
    names = [name for it in models for name in (*column_names(it.schema), it.target.name)]
    labels = [label for it in models for label in it.target.output_names()]
    return [without_cells(said, [*names, *labels]) for said in notices]


def _rarest(rows: Predicted) -> tuple[int, object, float]:
    """Return the rarest class's slot, its label and its rate."""
    slot = int(rows.class_shares.argmin())
    return slot, rows.target.output_names()[slot], own_rate(rows, slot)


def score_listing(result: Result) -> pd.DataFrame:
    lines = []
    for metric in result.metrics:
        row = result.row(metric)
        seed = "" if math.isnan(row["seed_sd"]) else result.spread(metric, row["seed_sd"])
        guess = "" if math.isnan(row["baseline"]) else result.written(metric, row["baseline"])
        value = result.written(metric, row["value"])
        lines.append((metric.label, value, result.range(metric), seed, guess))
    return pd.DataFrame(
        lines, columns=["Score", "Value", "95% sampling interval", "Seed SD", "No skill"]
    )


def risk_listing(found: Performance) -> pd.DataFrame:
    """List a survival forest's scores at one time."""
    table = found.overall.map(lambda value: "" if math.isnan(value) else f"{value:.3f}")
    columns = {
        f"The risk of {found.event}": [it.label for it in risk_metrics(found.predicted)],
        "Value": table["value"],
        "95% sampling interval": (table["low"] + " to " + table["high"]).replace(" to ", ""),
        "Seed SD": table["seed_sd"],
        "One risk for all": table["baseline"],
    }
    return pd.DataFrame(columns)


def threshold_listing(found: Performance) -> pd.DataFrame:
    assert found.thresholds is not None
    table = found.thresholds.map(_percent)
    names = [f"{cut:g}" + " (in use)" * (cut == found.threshold) for cut in table.index]
    table.columns = ["Flagged", "Recall", "Precision", "False positive rate", _BY_SEED]
    table.insert(0, "Threshold", names)
    return table


def segment_listing(result: Result, found: Performance) -> pd.DataFrame:
    """List the segments with the leading score and the few others that fit on a line."""
    assert found.segments is not None
    facts, by_name = found.segments, {one.name: one for one in result.metrics}
    lead = by_name.get("actual_over_expected", result.lead)
    written = _percent if lead.target.has_classes else figure
    others = ["deviance_explained"] if lead.target.power else _BY_SEGMENT
    columns = {"Rows": [f"{size:,}" for size in facts["rows"]]}
    for name in facts.columns.intersection(["observed", "predicted", "flagged"]):
        columns[name.capitalize()] = list(map(written, facts[name]))
    for metric in [lead, *(m for m in result.metrics if m.name in others and m is not lead)]:
        rows = found.metrics.xs(metric.name, level=1)
        heading = metric.label[0].upper() + metric.label[1:]
        columns[heading] = [result.written(metric, value) for value in rows["value"]]
        if metric is lead:
            columns["95% interval"] = [result.range(lead, row) for _, row in rows.iterrows()]
    if facts["churn"].notna().any():
        columns[_BY_SEED] = list(map(_percent, facts["churn"]))
    table = pd.DataFrame(columns)
    table.insert(0, str(facts.index.name), list(map(str, facts.index)), allow_duplicates=True)
    return table


def lift_listing(lift: pd.DataFrame) -> pd.DataFrame:
    lines = [
        (
            f"{k}",
            f"{n:,}",
            figure(seen),
            figure(said),
            f"{up:.2f}",
            f"{ratio:.2f}",
            _span(low, high),
            f"{sd:.3f}",
        )
        for k, n, seen, said, up, ratio, low, high, sd in lift.itertuples()
    ]
    headings = ["Decile", "Rows", "Observed", "Predicted", "Lift", "Actual / expected"]
    return pd.DataFrame(lines, columns=[*headings, "95% interval", "Seed SD"])


def _span(low: float, high: float) -> str:
    return f"{low:.2f} to {high:.2f}" if math.isfinite(high) else ""


def interval_listing(intervals: pd.DataFrame) -> pd.DataFrame:
    lines = [
        (
            f"{wanted:.0%}",
            _percent(covered),
            f"{_percent(low)} to {_percent(high)}" * math.isfinite(low),
            figure(width),
        )
        for wanted, covered, low, high, width in intervals.itertuples()
    ]
    headings = ["Prediction interval", "Covered", "95% sampling interval", "Mean width"]
    return pd.DataFrame(lines, columns=headings)


def _percent(share: float) -> str:
    return "" if math.isnan(share) else f"{share:.1%}"


def gains_listing(decision: Decision) -> pd.DataFrame:
    gains = decision.gains
    columns = {
        "Flagged": gains.index.map(_percent),
        "Threshold": gains["threshold"].map("{:.3g}".format),
    }
    columns |= {
        "Found": gains["found"].map(_percent),
        "Precision": gains["precision"].map(_percent),
    }
    columns["Lift"] = gains["lift"].map("{:.1f}".format)
    if gains["cost"].notna().any():
        columns["Cost a row"] = gains["cost"].map(figure)
    columns[_BY_SEED] = gains["churn"].map(_percent)
    return pd.DataFrame({name: list(it) for name, it in columns.items()})


def backtest_listing(table: pd.DataFrame) -> pd.DataFrame:
    """List the periods, without the columns that do not apply."""
    label, score = table.attrs["label"], "{:.3f}".format
    columns = {
        "start": ("From", lambda it: str(it).removesuffix(" 00:00:00").removesuffix(":00")),
        "rows": ("Rows", "{:,}".format),
        "score": (label[0].upper() + label[1:], score),
        "seed_sd": ("Seed SD", score),
        "naive": ("Latest value", score),
        "seasonal": ("Seasonal mean", score),
        "constant": ("Past mean", score),
        "bias": ("Bias", figure),
        "coverage": (f"In {table.attrs['coverage']:.0%} interval", _percent),
    }
    known = table.dropna(axis=1, how="all")
    return pd.DataFrame(
        {
            title: known[name].map(written)
            for name, (title, written) in columns.items()
            if name in known
        }
    )
