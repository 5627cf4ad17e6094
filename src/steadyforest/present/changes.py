"""Drift, comparisons and updates in plain words, for the terminal and the report alike."""

import math
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.text import figure, listed, shown
from steadyforest.analysis.retraining.compare import NO_SPREAD, Comparison
from steadyforest.analysis.validation.drift import NO_PROFILE
from steadyforest.model.forest import Model
from steadyforest.present.scores import Result
from steadyforest.tasks.metrics import Metric, all_metrics, metric_for
from steadyforest.tasks.wording import wording

_MOST_FLOWS, _MOST_ROWS = 10, 10


def drift_verdict(table: pd.DataFrame | None) -> str:
    if table is None:
        return NO_PROFILE
    drifted = table[table["drifted"]]
    if drifted.empty:
        return "No column has drifted badly from the training rows."
    mattering = drifted.index[drifted["matters"]]
    if not len(mattering):
        return f"Only columns that hardly matter have drifted: {listed(drifted.index)}."
    return f"Columns that matter have drifted from the training rows: {listed(mattering)}."


def stability_lines(table: pd.DataFrame) -> dict[str, str]:
    """Say what `drift` found of the predictions, of novel rows and of the limit."""
    facts, over = table.attrs, table.index[table["over_limit"] & table["matters"]]
    lines = {"Predictions": "cannot be compared: that takes new rows, and out-of-bag results"}
    named = [f"in {listed(over)}"] * bool(len(over))
    if moved := facts["predictions"]:
        lines["Predictions"] = (
            f"their mean for {shown(moved['output'])} is {figure(moved['mean'])}, and was "
            f"{figure(moved['mean_then'])}; PSI {moved['psi']:.2f}"
        )
        named += ["in the predictions"] * moved["over_limit"]
    if facts["outside"] is not None:
        lines["Outside"] = (
            f"{facts['outside']:.1%} of the rows are unlike the training rows; 2.5% is usual"
        )
    index = "the population stability index (PSI)"
    said = f"{index} is clearly above {facts['limit']:g} {' and '.join(named)}"
    if not named:
        said = f"not passed: {index} is not clearly above {facts['limit']:g} where it matters"
    return lines | {"Limit": said}


def drift_listing(table: pd.DataFrame, most: int | None = None) -> pd.DataFrame:
    """List those that have drifted, and then the most important."""
    rows = table.sort_values("drifted", ascending=False, kind="stable")[:most]
    share = "{:.0%}".format
    columns = {
        "Column": rows.index.to_series(),
        "Status": rows["status"],
        "Split gain": rows["importance"].map(share),
        "Moved": rows["distance"].map(share),
        "PSI": rows["psi"].map("{:.2f}".format),
        "Typical": rows["typical"].str[:24],
        "Was": rows["typical_then"].str[:24],
        "Blank": rows["missing"].map(share),
        "Was blank": rows["missing_then"].map(share),
        "Unknown": rows["unknown"].map(share),
    }
    return pd.DataFrame(columns)


def comparison_lines(found: Comparison) -> dict[str, str]:
    rows, seed = found.rows, f"The seed alone would give {found.seed_churn:.2%}."
    said = f"Predictions change by {found.churn:.2%} of an SD, as a root mean square."
    if found.flows is not None:
        said = f"{rows['changed'].sum():,} of {len(rows):,} decisions change ({found.churn:.2%})."
    if math.isnan(found.churn):
        said = f"Predictions change by up to {figure(rows['change'].abs().max())}; {NO_SPREAD}."
    if math.isnan(found.seed_churn):
        lines = {"Change": said}
    else:
        moved = f"{rows['moved'].sum():,} rows changed by more than the seed explains."
        lines = {"Change": f"{said} {seed}", "Moved": moved}
    if found.right_to_wrong is not None:
        lines["Labels"] = (
            f"Of {found.n_scored:,} rows, {found.right_to_wrong:,} went from right to wrong, and "
            f"{found.wrong_to_right:,} from wrong to right."
        )
    if found.metrics is not None:
        by_verdict: dict[str, list[str]] = {"better": [], "worse": []}
        for metric in all_metrics(found.target):
            by_verdict.get(_verdict(metric, found.metrics.loc[metric.name]), []).append(
                metric.label
            )
        parts = [f"{word} in {', '.join(names)}" for word, names in by_verdict.items() if names]
        lines["Scores"] = "No score changes by more than both sampling noise and seed noise."
        if parts:
            lines["Scores"] = f"The new model is {'; and '.join(parts)}."
    return lines


def _verdict(metric: Metric, row: pd.Series) -> str:
    if not (row["low"] > 0 or row["high"] < 0):
        return ""
    word = "better" if (row["change"] > 0) != metric.is_loss else "worse"
    return f"{word}, within seed noise" if abs(row["change"]) < 2 * row["seed_sd"] else word


def _signed(metric: Metric, change: float) -> str:
    if math.isnan(change):
        return ""
    return ("-" if change < 0 else "+") + Result.written(metric, abs(change)).removesuffix("%")


def _interval(metric: Metric, low: float, high: float) -> str:
    return "" if math.isnan(low) else f"{_signed(metric, low)} to {_signed(metric, high)}"


def change_listing(found: Comparison) -> pd.DataFrame:
    assert found.metrics is not None
    lines = []
    for metric in all_metrics(found.target):
        row = found.metrics.loc[metric.name]
        scores = (Result.written(metric, row[side]) for side in ("old", "new"))
        change = _signed(metric, row["change"]), _interval(metric, row["low"], row["high"])
        seed = _signed(metric, row["seed_sd"])[1:]
        lines.append((metric.label, *scores, *change, seed, _verdict(metric, row)))
    headings = ["Score", "Old", "New", "Change", "95% sampling interval", "Seed SD", "Verdict"]
    return pd.DataFrame(lines, columns=headings)


def flow_listing(found: Comparison) -> pd.DataFrame:
    """List the commonest changes of decision."""
    changed = found.rows[found.rows["changed"]]
    flows = changed.groupby(["old", "new"])["moved"].agg(["size", "sum"])
    lines = [
        (f"{old} to {new}", f"{size:,}", f"{size / len(found.rows):.2%}", f"{moved:,}")
        for (old, new), size, moved in flows.nlargest(_MOST_FLOWS, "size").itertuples()
    ]
    return pd.DataFrame(lines, columns=["Change", "Rows", "Share", "Really moved"])


def moved_listing(found: Comparison) -> pd.DataFrame:
    """List the rows that moved most. The index counts a file's rows from 0."""
    moved = found.rows[found.rows["moved"]]
    moved = moved.iloc[np.argsort(-moved["change"].abs().to_numpy(), kind="stable")[:_MOST_ROWS]]
    table = moved.drop(columns=["changed", "moved"], errors="ignore")
    table.columns = [name.replace("_", " ").capitalize().replace(" se", " SE") for name in table]
    table.insert(0, "Row", [f"{place + 1:,}" for place in table.index])
    return table


def update_lines(record: dict[str, Any], model: Model) -> dict[str, str]:
    target, n_trees = model.target, model.n_members
    what = wording(target).change_unit
    lines = {
        model.units_in_words.capitalize(): f"{record['trees_replaced']:,} of {n_trees:,} replaced",
        "Change": f"about {record['churn']:.2%} {what}, within a budget of "
        f"{record['max_churn']:.2%}; a fresh fit would change {record['fresh_churn']:.2%}",
    }
    if not record["rows_scored"]:
        return lines
    metric = metric_for(target, record["metric"])
    old, new, fresh = (Result.written(metric, record[f"{k}score"]) for k in ("old_", "", "fresh_"))
    interval = _interval(metric, record["fresh_gain_low"], record["fresh_gain_high"])
    points = " points" * fresh.endswith("%")
    lines["Score"] = (
        f"{metric.label} {new}, from {old}, out of bag on {record['rows_scored']:,} rows"
    )
    if record["trees_replaced"] == n_trees:
        return lines | {"Fresh fit": "is within the budget, and is the new model"}
    return lines | {
        "Fresh fit": f"{fresh}, a gain of {_signed(metric, record['fresh_gain'])}{points} "
        f"(95% sampling interval {interval})",
    }
