"""A model's scores as lines of text or as JSON, for `fit`, `evaluate` and `explain`."""

from typing import Any

import numpy as np

from steadyforest.cli.printing import print_listing
from steadyforest.report.listings import segment_listing
from steadyforest.report.words import Judged, Result
from steadyforest.validation.evaluate import Performance

_FIGURES = ("metric", "score", "score_sd", "sampling_se", "churn", "relative_se")


def print_segments(result: Result) -> None:
    for segments in result.segments:
        print_listing(segment_listing(result, segments))


def result_facts(result: Result | None) -> dict[str, Any]:
    """`metric` and the figures beside it are accuracy, R² or concordance, unless one was named."""
    if result is None:
        return dict.fromkeys([*_FIGURES, "baseline", "leading_metric", "metrics", "segments"])
    name, table = result.plain.name, result.performance.overall
    figures = table.loc[name, ["value", "seed_sd", "sampling_se"]]
    noise = (result.performance.churn, result.relative_se)
    return dict(zip(_FIGURES, (name, *figures, *noise), strict=True)) | {
        "baseline": table.loc[name, "baseline"],
        "leading_metric": result.lead.name,
        "metrics": table.to_dict("index"),
        "segments": [line for one in result.segments for line in _segment_facts(one)],
    }


def _segment_facts(found: Performance) -> list[dict[str, Any]]:
    assert found.segments is not None
    size = len(found.overall)
    tables = [found.metrics[k : k + size].droplevel(0) for k in range(0, len(found.metrics), size)]
    names = found.segments.index
    return [
        {"by": names.name, "segment": str(name), **facts, "metrics": table.to_dict("index")}
        for name, facts, table in zip(names, found.segments.to_dict("records"), tables, strict=True)
    ]


def result_lines(result: Result) -> dict[str, str]:
    lead, row = result.lead, result.row(result.lead)
    lines = {"Score": f"{result.written(lead, row['value'])} {result.score_name(lead)}"}
    if not np.isnan(row["baseline"]):
        lines["Baseline"] = f"{result.written(lead, row['baseline'])} for {result.guess(lead)}"
    if not np.isnan(row["seed_sd"]):
        lines["Seed noise"] = (
            f"± {result.spread(lead, row['seed_sd'])} (SD of the score between seeds)"
        )
    if not np.isnan(row["sampling_se"]):
        lines["Sampling"] = (
            f"± {result.spread(lead, row['sampling_se'])} (SE from scoring on these rows only); "
            f"95% interval {result.range(lead)}"
        )
    for metric in result.beside_lead:
        lines[metric.label[0].upper() + metric.label[1:]] = result.in_brief(metric)
    if result.steadiness:
        lines["Churn" if lead.target.classes else "Steadiness"] = result.steadiness
    return lines | ({"Rare class": result.churn_at_rate} if result.churn_at_rate else {})


def time_lines(judged: Judged) -> dict[str, str]:
    """Say which rows were the later ones, and set the out-of-bag score beside theirs."""
    if judged.interpolation is None:
        return {}
    found, result = judged.result.performance, judged.interpolation.result
    score = result.written(result.lead, result.row(result.lead)["value"])
    return {
        "Later rows": f"the {found.n_rows:,} with {found.later}, by a forest fitted to the others",
        "Out of bag": f"{score} {result.lead.label}, which is interpolation: neighbours in time "
        "share their errors",
    }


def time_facts(judged: Judged | None) -> dict[str, Any]:
    if judged is None or judged.interpolation is None:
        return {"later": None, "interpolation": None}
    return {
        "later": judged.evaluation.later,
        "interpolation": result_facts(judged.interpolation.result),
    }
