"""The reports on an audit, a comparison, clusters and filled gaps."""

import math
from typing import Any

import pandas as pd

from steadyforest import plots
from steadyforest._utils.text import figure
from steadyforest.analysis.noise.seed_noise import SeedNoise
from steadyforest.analysis.retraining.compare import Comparison
from steadyforest.model.fitted import fitted_forest, get_fitted
from steadyforest.present.changes import (
    change_listing,
    comparison_lines,
    drift_verdict,
    flow_listing,
    moved_listing,
)
from steadyforest.present.report.columns import drift_section
from steadyforest.present.report.page import (
    Block,
    Page,
    data_profile,
    listing,
    picture,
    settings_of,
    table,
    to_repeat,
    without_identifiers,
    without_rare_levels,
)
from steadyforest.tasks.wording import wording

_AUDIT_HEADINGS = {
    "data": "Data",
    "method": "Method",
    "mean": "Mean",
    "sd": "SD",
    "untrimmed_sd": "SD of all",
    "min": "Least",
    "max": "Most",
    "churn": "Churn",
    "prediction_sd": "Prediction SD",
}
_POOLED_HEADINGS = {
    "method": "Method",
    "sd_ratio": "SD ratio",
    "low": "From",
    "high": "To",
    "sd_wins": "Lower SD",
    "sd_losses": "Higher SD",
    "mean_wins": "Better mean",
    "mean_losses": "Worse mean",
}
_CHANCE = 0.6  # Real and shuffled rows that are told apart no better than this are alike.


def audit_page(
    result: Any, baseline: str, methods: dict[str, Any], data: dict[str, tuple[Any, ...]]
) -> Page:
    summary, n_seeds = result.table(baseline), result.runs["run"].nunique()
    own, pooled = summary[summary["method"] == baseline], result.compare(baseline).pooled
    mean, sd, churn = (own[name].mean() for name in ("mean", "untrimmed_sd", "churn"))
    where = f"on average over {len(data)} data sets" if len(data) > 1 else f"on {next(iter(data))}"
    verdict = [
        f"With {baseline}, {result.scoring} is {figure(mean)} {where}, and the seed alone moves it "
        f"by {sd:.2g} (one SD). Sampling error comes on top of that."
    ]
    for said, names in {
        "Clearly steadier than": pooled.index[pooled["high"] < 1],
        "Clearly less steady than": pooled.index[pooled["low"] > 1],
        "Not clearly more or less steady than": pooled.index[
            ~(pooled["high"] < 1) & ~(pooled["low"] > 1)
        ],
    }.items():
        verdict += [f"{said} {baseline}: {', '.join(names)}."] * (len(names) > 0)
    figures = {f"mean {result.scoring}, {baseline}": figure(mean), "its seed SD": f"{sd:.2g}"}
    figures |= {} if pd.isna(churn) else {"of its labels change with the seed": f"{churn:.2%}"}
    trimmed = f"The mean and SD leave out the {result.trim} best and {result.trim} worst. "
    n_lines = len(data) if len(data) > 1 else 2 * len(methods)
    sections: dict[str, list[Block]] = {
        "The data": [table(_sizes(data), "The data sets" * (len(data) > 8))],
        "Scores over seeds": [
            f"Each method ran with {n_seeds} seeds on fixed folds. {trimmed * (result.trim > 0)}"
            "Churn is the share of rows on which two seeds give different labels.",
            picture("Seed noise", (7, 1.5 + 0.24 * n_lines), plots.audit, result),
            table(_headed(summary, _AUDIT_HEADINGS), "The figures" * (len(summary) > 20)),
        ],
    }
    if len(pooled):
        sections[f"Against {baseline}"] = [
            f"Each method's SD over that of {baseline}, with a 95% interval, and the data sets on "
            "which it won or lost. Below 1 is steadier.",
            table(_headed(pooled.reset_index().round(2), _POOLED_HEADINGS)),
        ]
    facts = {"Seeds": f"{n_seeds}, from 0", "Folds": f"{max(result.n_folds.values())}, with seed 0"}
    facts |= {name: ": ".join(_settings(method).values()) for name, method in methods.items()}
    parts = [part for pair in data.values() for part in pair]
    sections["To repeat this"] = to_repeat(facts, *parts)
    return Page("Seed audit", verdict, figures, sections)


def cluster_page(estimator: Any, X: pd.DataFrame, noise: SeedNoise, source: str) -> Page:
    model = fitted_forest(estimator).model
    groups = without_identifiers(X, model.schema).iloc[:, :50].groupby(estimator.labels_)
    typical = groups.agg(_typical).astype(object).T.add_prefix("Cluster ")
    typical = pd.concat([groups.size().to_frame("Rows").T.add_prefix("Cluster "), typical])
    figures = {
        "clusters": str(groups.ngroups),
        "real told from shuffled": f"{estimator.oob_score_:.1%}",
        "of the rows move with another seed": f"{noise.churn:.1%}",
    }
    facts = {"File": source, "Seed": model.seed} | _settings(estimator)
    sections: dict[str, list[Block]] = {
        "The data": data_profile(X, model.schema),
        "The clusters": [
            "Rows lie close if they often share a leaf.",
            picture("Scaling plot", (6.4, 4.4), plots.scaling, estimator),
            "Each column's median or commonest value:",
            table(typical.rename_axis("Column").reset_index()),
        ],
        "To repeat this": to_repeat(facts, X),
    }
    return Page(f"Clusters in {source}", cluster_sentences(estimator, noise), figures, sections)


def cluster_sentences(estimator: Any, noise: SeedNoise) -> list[str]:
    sizes = ", ".join(f"{size:,}" for size in pd.Series(estimator.labels_).value_counts())
    meaning = "so the columns are related"
    if not estimator.oob_score_ > _CHANCE:
        meaning = "so the columns are hardly related, and these clusters mean little"
    return [
        f"The clusters have {sizes} rows. Their number was set, not found.",
        f"Out of bag, {estimator.oob_score_:.1%} of real and shuffled rows are told apart, where "
        f"50% is chance, {meaning}.",
        f"Another seed would move about {noise.churn:.1%} of the rows to another cluster.",
    ]


def imputation_page(imputer: Any, X: pd.DataFrame, filled: pd.DataFrame, source: str) -> Page:
    errors = imputer.oob_errors_.set_axis(["Forest's error", "Median's or mode's"], axis=1)
    errors.insert(0, "Cells filled", (X.isna().sum() - filled.isna().sum()).to_numpy())
    gappy = errors[errors["Cells filled"] > 0]
    n_better = (gappy.iloc[:, 1] < gappy.iloc[:, 2]).sum()
    n_cells = gappy["Cells filled"].sum()
    verdict = [
        f"{n_cells:,} cells were filled, in {len(gappy)} columns. In {n_better} of those, the "
        "forest guesses known cells better than the median or commonest value does.",
        "Filled cells are guesses. They vary less than real ones, so an analysis that takes them "
        "as observed will be too sure of itself.",
    ]
    figures = {"cells filled": f"{n_cells:,}", "left empty": f"{filled.isna().sum().sum():,}"}
    sections: dict[str, list[Block]] = {
        "The data": data_profile(X, get_fitted(imputer).schema),
        "How good the guesses are": [
            "Out of bag: the root mean square error for numbers, or the share of wrong categories.",
            table(gappy.rename_axis("Column").reset_index()),
        ],
        "To repeat this": to_repeat({"File": source} | _settings(imputer), X),
    }
    return Page(f"Gaps filled in {source}", verdict, figures, sections)


def _settings(estimator: Any) -> dict[str, Any]:
    return settings_of(type(estimator).__name__, estimator.get_params(deep=False))


def _typical(column: pd.Series) -> Any:
    if column.dtype.kind in "iufM":
        return column.median()
    column = without_rare_levels(column)
    return column.mode().iloc[0] if column.notna().any() else None


def _sizes(data: dict[str, tuple[Any, ...]]) -> pd.DataFrame:
    lines = [
        (name, *X.shape, round(X.isna().to_numpy().mean(), 3), y.name, y.nunique())
        for name, (X, y, *_) in data.items()
    ]
    headings = ["Data", "Rows", "Columns", "Share missing", "Target", "Its distinct values"]
    return pd.DataFrame(lines, columns=headings)


def _headed(frame: pd.DataFrame, headings: dict[str, str]) -> pd.DataFrame:
    return frame.filter(list(headings)).dropna(axis=1, how="all").rename(columns=headings)


def comparison_page(found: Comparison, title: str, facts: dict[str, Any], *data: Any) -> Page:
    """Return the report. `facts` name the models and the file; `data` are the rows as read."""
    figures = {wording(found.target).change_caption: f"{found.churn:.2%}"}
    if not math.isnan(found.seed_churn):
        figures["from the seed alone"] = f"{found.seed_churn:.2%}"
        figures["rows really moved"] = f"{found.rows['moved'].sum():,}"
    if found.right_to_wrong is not None:
        figures["went from right to wrong"] = f"{found.right_to_wrong:,}"
        figures["went from wrong to right"] = f"{found.wrong_to_right:,}"
    sections = {"What changes": _changes(found)}
    if found.metrics is not None:
        sections["Which is better"] = [
            f"Both are scored on the same {found.n_scored:,} rows, so the interval of a change is "
            "narrower than that of either score. It is for the luck of which rows were scored, and "
            "the seed SD for that of the seeds. Changes in percentages are in points.",
            listing(change_listing(found)),
        ]
    sections["Drift since the old model"] = drift_section(found.drift)
    sections["To repeat this"] = to_repeat(facts, *data)
    verdict = [*comparison_lines(found).values(), drift_verdict(found.drift)]
    return Page(title, verdict, figures, sections)


def _changes(found: Comparison) -> list[Block]:
    blocks: list[Block] = [
        "Two fits differ even on the same data, since their seeds do. A row has really moved if "
        "its prediction changed by more than that explains, at a false-discovery rate of 5%.",
        picture("Old and new predictions", (5.4, 5), plots.comparison, found),
    ]
    if found.flows is not None and found.rows["changed"].any():
        blocks.append(listing(flow_listing(found)))
    if found.rows["moved"].any():
        said = "The rows that moved most, counted from 1 below the header:"
        blocks += [said, listing(moved_listing(found))]
    return blocks
