"""What `fit`, `evaluate`, `explain` and `drift` print, as lines of text or as JSON."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from steadyforest._utils.text import listed, shown, visible
from steadyforest.analysis.validation.decisions import Decision
from steadyforest.analysis.validation.drift import drift_in
from steadyforest.analysis.validation.evaluate import Performance
from steadyforest.data.dataset import Dataset
from steadyforest.data.schema import column_names
from steadyforest.model.fitted import FittedForest
from steadyforest.present.changes import drift_listing, drift_verdict
from steadyforest.present.scores import (
    Evaluated,
    Result,
    backtest_listing,
    gains_listing,
    interval_listing,
    lift_listing,
    risk_listing,
    score_listing,
    segment_listing,
    threshold_listing,
)
from steadyforest.present.terminal import print_json, print_lines, print_listing
from steadyforest.tasks.amounts import Amounts
from steadyforest.tasks.classification import decision_in_words
from steadyforest.tasks.wording import MEANINGS, loss_in_words

_FIGURES = ("metric", "score", "score_sd", "sampling_se", "churn", "relative_se")
_LABELS = {
    "number": "Numbers",
    "category": "Categories",
    "date": "Dates",
    "text": "Text",
    "identifier": "Left out",
}


def print_segments(result: Result) -> None:
    for segments in result.segments:
        print_listing(segment_listing(result, segments))


def result_facts(result: Result | None) -> dict[str, Any]:
    """Return the JSON. `metric` is accuracy, R² or concordance, unless one was named."""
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
    if lead.name in MEANINGS:
        lines["Meaning"] = MEANINGS[lead.name]
    if not np.isnan(row["baseline"]):
        lines["Baseline"] = f"{result.written(lead, row['baseline'])} for {result.guess(lead)}"
    if not np.isnan(row["seed_sd"]):
        lines["Seed noise"] = (
            f"± {result.spread(lead, row['seed_sd'])} (how far another seed would move the score)"
        )
    if not np.isnan(row["sampling_se"]):
        lines["Sampling"] = (
            f"± {result.spread(lead, row['sampling_se'])} (how far other rows would move it); "
            f"95% interval {result.range(lead)}"
        )
    for metric in result.beside_lead:
        lines[metric.label[0].upper() + metric.label[1:]] = result.in_brief(metric)
    if result.steadiness:
        lines["Steadiness"] = result.steadiness
    return lines | ({"Rare class": result.churn_at_rate} if result.churn_at_rate else {})


def time_lines(evaluated: Evaluated) -> dict[str, str]:
    """Say which rows were the later ones, and set the out-of-bag score beside theirs."""
    if evaluated.interpolation is None:
        return {}
    found, result = evaluated.result.performance, evaluated.interpolation.result
    score = result.written(result.lead, result.row(result.lead)["value"])
    return {
        "Later rows": f"the {found.n_rows:,} with {found.later}, by a forest fitted to the others",
        "Out of bag": f"{score} {result.lead.label}, which is interpolation: neighbours in time "
        "share their errors",
    }


def time_facts(evaluated: Evaluated | None) -> dict[str, Any]:
    if evaluated is None or evaluated.interpolation is None:
        return {"later": None, "interpolation": None}
    return {
        "later": evaluated.evaluation.later,
        "interpolation": result_facts(evaluated.interpolation.result),
    }


def print_decision(decision: Decision | None) -> None:
    if decision:
        print()
        print_lines(decision.in_words())
        print_listing(gains_listing(decision))


def _print_risks(evaluated: Evaluated) -> None:
    if evaluated.risks:
        print_listing(risk_listing(evaluated.risks))


def _risk_facts(evaluated: Evaluated | None) -> dict[str, Any] | None:
    found = evaluated.risks if evaluated else None
    return {"event": found.event, "metrics": found.overall.to_dict("index")} if found else None


def _decision_facts(evaluated: Evaluated | None) -> dict[str, Any] | None:
    decision = evaluated.decision if evaluated else None
    return vars(decision) | {"gains": records(decision.gains)} if decision else None


def _backtest_facts(evaluated: Evaluated | None) -> dict[str, Any] | None:
    if evaluated is None or (table := evaluated.backtest) is None:
        return None
    dated = table if table["start"].dtype.kind != "M" else table.astype({"start": str, "end": str})
    return table.attrs | {"periods": records(dated)}


def print_drift(table: pd.DataFrame | None, most: int | None = 8) -> None:
    print(f"\n{visible(drift_verdict(table))}")
    if table is not None:
        print_listing(drift_listing(table, most))


def records(table: pd.DataFrame | None) -> list[dict[Any, Any]] | None:
    return None if table is None else table.reset_index().to_dict("records")


class Size(NamedTuple):
    """The size of the training table."""

    n_rows: int
    n_missing: int  # cells
    truth: Any  # the targets, or enough of them for their summary

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        n_missing = int(np.isnan(dataset.matrix[:, : dataset.schema.n_columns]).sum())
        n_missing -= dataset.n_rows * len(dataset.schema.left_out)
        y = dataset.y if dataset.exposure is None else dataset.totals[None]
        return cls(dataset.n_rows, n_missing, dataset.target.restore(y))


def print_fit(
    fitted: FittedForest,
    size: Size,
    evaluated: Evaluated | None,
    test: Evaluated | None,
    files: dict[str, Path | None],
    as_json: bool,
) -> None:
    model, dataset, origin = fitted.model, fitted.on_sample().training, fitted.provenance
    assert dataset is not None
    assert origin is not None
    types: dict[str, str] = {
        name: model.schema.kind(j) for j, name in enumerate(column_names(model.schema))
    }
    types |= {model.schema.name(j): "identifier" for j in model.schema.left_out}
    target, result = model.target, evaluated.result if evaluated else None
    derived = column_names(model.schema.flat)[model.schema.n_columns :]
    if as_json:
        facts: dict[str, Any] = {k: v and str(v) for k, v in files.items()}
        facts |= {"rows": size.n_rows, "columns": types, "derived": derived, "target": target.name}
        facts |= {"task": target.task, "classes": target.classes and target.classes[0]}
        facts |= {"positive": target.pos_label, "threshold": target.threshold}
        facts |= {"method": fitted.name, "trees": model.n_members, "seed": model.seed}
        facts |= {"boosting": asdict(model.boosting) if model.boosting else None}
        facts |= {"groups": None if dataset.units is None else dataset.units.max() + 1}
        facts |= {"judged_rows": dataset.n_rows} if result and fitted.sample else {}
        tested = test and {"rows": test.result.performance.n_rows} | result_facts(test.result)
        facts |= {"criterion": target.criterion if isinstance(target, Amounts) else None}
        facts |= {"exposure": target.exposure, "backtest": _backtest_facts(evaluated)}
        facts |= {"decision": _decision_facts(test or evaluated), "test": tested}
        facts |= {"risks": _risk_facts(test or evaluated)}
        print_json(facts | result_facts(result) | time_facts(evaluated))
        return
    read = f"{size.n_rows:,} rows, {len(types):,} columns, {size.n_missing:,} missing cells"
    lines = {"Read": f"{files['file']}: {read}"}
    for kind, label in _LABELS.items():
        names = [name for name in types if types[name] == kind]
        lines |= {label: f"{len(names):,}: {listed(names, 4)}"} if names else {}
    if derived:
        sources = dict.fromkeys(
            model.schema.name(j) for it in model.schema.derived for j in it.columns
        )
        lines["Derived"] = f"{len(derived):,} more columns, from {listed(sources, 4)}"
    if dataset.units is not None:
        by = dataset.found_by or shown(origin.groups)
        lines["Groups"] = f"{dataset.units.max() + 1:,} by {by}, each kept whole"
    if origin.weights:
        lines["Weights"] = f"{shown(origin.weights)}, in fitting and in the scores"
    summary = target.summary(size.truth)
    lines["Target"] = f"{shown(target.name)}, {target.task}: {summary}"
    if target.is_binary:
        lines["Positive"] = f"predicts {decision_in_words(target)}"
    if target.power or target.exposure:
        lines["Loss"] = loss_in_words(target)
    lines["Model"] = f"{fitted.name}, {model.size_in_words}, seed {model.seed}"
    if fitted.name.startswith("Boosted") and not model.boosting:
        lines["Model"] += "; boosting did not help, so it is a steady forest"
    if result and fitted.sample:
        lines["Judged on"] = f"a random {dataset.n_rows:,} of the rows"
    lines |= result_lines(evaluated.result) | time_lines(evaluated) if evaluated else {}
    written = {"Saved": files["model"], "Report": files["report"], "Rows": files["oob"]}
    print_lines(lines | {label: str(path) for label, path in written.items() if path})
    if test:
        print()
        print_lines({"Test": f"{test.source}: {len(test.X):,} rows"} | result_lines(test.result))
    if last := test or evaluated:
        print_segments(last.result)
        _print_risks(last)
        print_decision(last.decision)
    if evaluated and evaluated.backtest is not None:
        print(f"\n{evaluated.backtest.attrs['verdict']}")
        print_listing(backtest_listing(evaluated.backtest))


def print_evaluation(evaluated: Evaluated, report: Path | None, as_json: bool) -> None:
    result, fitted = evaluated.result, evaluated.evaluation.fitted
    found, origin = result.performance, fitted.provenance
    drift = drift_in(evaluated.evaluation, evaluated.X)
    if as_json:
        facts: dict[str, Any] = {
            "file": evaluated.source,
            "sha256": evaluated.sha256,
            "rows": found.n_rows,
        }
        facts |= {"out_of_bag": found.out_of_bag, "report": report and str(report)}
        more = {
            "positive": found.pos_label,
            "threshold": found.threshold,
            "thresholds": records(found.thresholds),
            "lift": records(found.lift),
            "intervals": records(found.intervals),
            "decision": _decision_facts(evaluated),
            "risks": _risk_facts(evaluated),
            "provenance": origin and asdict(origin),
            "drift": records(drift),
        }
        print_json(facts | result_facts(result) | time_facts(evaluated) | more)
        return
    how = "judged out of bag" if found.out_of_bag else "taken as new"
    how = "held out as the latest" if found.later else how
    lines = {"Read": f"{evaluated.source}: {found.n_rows:,} rows, {how}"}
    lines["Model"] = f"{fitted.name}, {fitted.model.size_in_words}, seed {fitted.model.seed}"
    if origin and origin.file:
        lines["Fitted on"] = f"{origin.file}, {origin.rows:,} rows, by version {origin.version}"
    if fitted.target.is_binary:
        lines["Positive"] = f"predicts {decision_in_words(fitted.target)}"
    if result.steadiness:
        lines["Steadiness"] = result.steadiness
    print_lines(lines | time_lines(evaluated) | ({"Report": str(report)} if report else {}))
    print_listing(score_listing(result))
    if found.thresholds is not None and not evaluated.decision:
        print_listing(threshold_listing(found))
    if found.lift is not None:
        print_listing(lift_listing(found.lift))
    if found.intervals is not None:
        print_listing(interval_listing(found.intervals))
    _print_risks(evaluated)
    print_segments(result)
    print_decision(evaluated.decision)
    if not found.out_of_bag and not found.later:
        print_drift(drift)
