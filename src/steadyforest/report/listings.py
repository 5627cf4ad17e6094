"""Scores as tables of text, for the terminal and the report alike."""

import math

import pandas as pd

from steadyforest._words import figure
from steadyforest.report.words import Result
from steadyforest.validation.evaluate import Performance

_BY_SEGMENT = ("recall", "precision", "mean_absolute_error")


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


def threshold_listing(found: Performance) -> pd.DataFrame:
    assert found.thresholds is not None
    table = found.thresholds.map(_percent)
    names = [f"{cut:g}" + " (in use)" * (cut == found.threshold) for cut in table.index]
    table.columns = ["Flagged", "Recall", "Precision", "False positive rate", "Churn"]
    table.insert(0, "Threshold", names)
    return table


def segment_listing(result: Result, found: Performance) -> pd.DataFrame:
    """List the segments with the leading score and the few others that fit on a line."""
    assert found.segments is not None
    lead, facts = result.lead, found.segments
    written = _percent if lead.target.classes else figure
    columns = {"Rows": [f"{size:,}" for size in facts["rows"]]}
    for name in facts.columns.intersection(["observed", "predicted", "flagged"]):
        columns[name.capitalize()] = list(map(written, facts[name]))
    for metric in [lead, *(m for m in result.metrics if m.name in _BY_SEGMENT and m is not lead)]:
        rows = found.metrics.xs(metric.name, level=1)
        heading = metric.label[0].upper() + metric.label[1:]
        columns[heading] = [result.written(metric, value) for value in rows["value"]]
        if metric is lead:
            columns["95% interval"] = [result.range(lead, row) for _, row in rows.iterrows()]
    if facts["churn"].notna().any():
        columns["Churn"] = list(map(_percent, facts["churn"]))
    table = pd.DataFrame(columns)
    table.insert(0, str(facts.index.name), list(map(str, facts.index)), allow_duplicates=True)
    return table


def _percent(share: float) -> str:
    return "" if math.isnan(share) else f"{share:.1%}"
