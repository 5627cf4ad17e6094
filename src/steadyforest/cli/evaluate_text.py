"""What `evaluate` prints."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from steadyforest.cli.drift_text import drift_facts, print_drift
from steadyforest.cli.printing import print_json, print_lines, print_listing
from steadyforest.cli.result_text import print_segments, result_facts, time_facts, time_lines
from steadyforest.data.decisions import decision_in_words
from steadyforest.report.listings import score_listing, threshold_listing
from steadyforest.report.words import Judged
from steadyforest.validation.drift import drift_in


def print_evaluation(judged: Judged, report: Path | None, as_json: bool) -> None:
    result, fitted = judged.result, judged.evaluation.fitted
    found, origin = result.performance, fitted.provenance
    drift = drift_in(judged.evaluation, judged.X)
    if as_json:
        facts: dict[str, Any] = {
            "file": judged.source,
            "sha256": judged.sha256,
            "rows": found.n_rows,
        }
        facts |= {"out_of_bag": found.out_of_bag, "report": report and str(report)}
        thresholds = found.thresholds
        more = {
            "positive": found.pos_label,
            "threshold": found.threshold,
            "thresholds": None
            if thresholds is None
            else thresholds.reset_index().to_dict("records"),
            "provenance": origin and asdict(origin),
            "drift": drift_facts(drift),
        }
        print_json(facts | result_facts(result) | time_facts(judged) | more)
        return
    how = "judged out of bag" if found.out_of_bag else "taken as new"
    how = "held out as the latest" if found.later else how
    lines = {"Read": f"{judged.source}: {found.n_rows:,} rows, {how}"}
    lines["Model"] = f"{fitted.name}, {fitted.model.n_trees:,} trees, seed {fitted.model.seed}"
    if origin and origin.file:
        lines["Fitted on"] = f"{origin.file}, {origin.rows:,} rows, by version {origin.version}"
    if fitted.target.is_binary:
        lines["Positive"] = f"predicts {decision_in_words(fitted.target)}"
    if result.steadiness:
        lines["Churn" if fitted.target.classes else "Steadiness"] = result.steadiness
    print_lines(lines | time_lines(judged) | ({"Report": str(report)} if report else {}))
    print_listing(score_listing(result))
    if found.thresholds is not None:
        print_listing(threshold_listing(found))
    print_segments(result)
    if not found.out_of_bag and not found.later:
        print_drift(drift)
