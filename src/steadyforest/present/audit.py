"""An audit's result as text for a terminal."""

import math
from typing import Any

from steadyforest.analysis.auditing.result import AuditResult
from steadyforest.present.terminal import print_table

_N_LEAST_STEADY = 5


def print_audit(result: AuditResult, baseline: str) -> None:
    table = result.table(baseline)
    several_sets, several_methods = len(result.n_folds) > 1, table["method"].nunique() > 1
    percent = result.scoring.endswith("accuracy")
    print(
        f"{result.scoring}{' in percent' if percent else ''} over {result.runs['run'].nunique()} "
        f"seeds, on {max(result.n_folds.values())} fixed folds. The mean and SD leave out the "
        f"{result.trim} best and {result.trim} worst seeds.\n"
    )
    noise = "prediction SD" if "prediction_sd" in table else "% of labels changed"
    headings = ["data", "method", "mean", "SD", "SD of all", "min", "max", noise]
    rows = [[row.data, row.method, *_figures(row, percent)] for row in table.itertuples()]
    if several_sets and several_methods:
        headings.append(f"SD / {baseline} (95%)")
        for cells, row in zip(rows, table.itertuples(), strict=True):
            cells.append(_interval(row.sd_ratio, row.sd_ratio_low, row.sd_ratio_high))
    first = 0 if several_sets else 1
    print_table(headings[first:], [row[first:] for row in rows], n_left=2 - first)
    if several_methods:
        _print_comparison(result, baseline)
    if not several_sets:
        _print_least_steady(result, baseline)
    print("\nAll of this is seed noise, with the data fixed. Sampling error comes on top of it.")


def _figures(row: Any, percent: bool) -> list[str]:
    scores = (row.mean, row.sd, row.untrimmed_sd, row.min, row.max)
    if percent:
        cells = [f"{100 * x:.{digits}f}" for x, digits in zip(scores, (2, 3, 3, 2, 2), strict=True)]
    else:
        cells = [f"{x:.{digits}g}" for x, digits in zip(scores, (5, 3, 3, 5, 5), strict=True)]
    return [
        *cells,
        f"{row.prediction_sd:.3g}" if math.isnan(row.churn) else f"{100 * row.churn:.2f}",
    ]


def _interval(ratio: float, low: float, high: float) -> str:
    return "" if math.isnan(ratio) else f"{ratio:.2f} ({low:.2f} to {high:.2f})"


def _print_comparison(result: AuditResult, baseline: str) -> None:
    headings = ["method", "its SD is", f"SD / {baseline} (95%)"]
    if len(result.n_folds) == 1:
        print(f"\nAgainst {baseline}:\n")
    else:
        print(f"\nAgainst {baseline}, pooled over the data sets where neither SD is 0:\n")
        headings += ["sets", "SD won-lost", "mean won-lost"]
    rows = [
        [
            row.Index,
            "lower" if row.high < 1 else "higher" if row.low > 1 else "not clearly different",
            _interval(row.sd_ratio, row.low, row.high),
            f"{row.n_sets}",
            f"{row.sd_wins}-{row.sd_losses}",
            f"{row.mean_wins}-{row.mean_losses}",
        ][: len(headings)]
        for row in result.compare(baseline).pooled.itertuples()
    ]
    print_table(headings, rows, n_left=2)


def _print_least_steady(result: AuditResult, method: str) -> None:
    rows = result.least_steady(_N_LEAST_STEADY)
    rows = rows[(rows["method"] == method) & (rows.iloc[:, -1] > 0)].iloc[:, -3:]
    if rows.empty:
        return
    print(f"\nThe least steady rows under {method}, counted from 0:\n")
    numeric = "seed_sd" in rows
    cells = [
        [f"{row}", f"{prediction:.5g}" if numeric else f"{prediction}", f"{noise:.3g}"]
        for row, prediction, noise in rows.itertuples(index=False)
    ]
    print_table(["row", "prediction", "seed SD" if numeric else "flip probability"], cells, 0)
