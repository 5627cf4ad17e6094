"""The report on a fitted forest."""

from typing import Any

import numpy as np
import pandas as pd

from steadyforest import plots
from steadyforest.data.survival import SurvivalTarget
from steadyforest.estimators.trial import Trial, column_names
from steadyforest.explain.curve import curve_in
from steadyforest.explain.dependence import dependence_in
from steadyforest.explain.importance import importance_in
from steadyforest.forest.quantiles import intervals_of
from steadyforest.report.page import (
    Block,
    Page,
    data_profile,
    picture,
    settings_of,
    table,
    to_repeat,
)
from steadyforest.report.words import Result, about

_MOST_BARS, _MOST_PLOTS, _LEAST_STEADY = 20, 4, 10
_USUAL = (6.4, 3.4)


def model_page(
    estimator: Any,
    trial: Trial,
    X: pd.DataFrame,
    source: str,
    result: Result,
    importance: pd.DataFrame | None = None,
) -> Page:
    """`X` holds the trial's rows as they were read, and `source` names their file."""
    model, noise = trial.model, result.noise
    importance = importance_in(trial) if importance is None else importance
    steadiness = {"churn between seeds": f"{noise.churn:.2%}"}
    if np.isnan(noise.churn):
        steadiness = {"seed SE of a prediction, in SDs": f"{noise.relative_se:.2%}"}
    figures = {
        result.score_name: result.score(noise.score),
        "with no skill": result.score(result.baseline),
        "seed SD of the score": result.spread(noise.score_sd),
    } | steadiness
    facts = {"File": source, "Seed": model.seed, "Trees": model.n_trees} | settings_of(estimator)
    sections: dict[str, list[Block]] = {
        "The data": data_profile(X),
        "How well it predicts": _performance(estimator, trial, X, result),
        "Seed noise": _seed_noise(trial, X, result),
        "Error as trees are added": _curve(trial),
        "Which columns matter": _importance(importance),
        "How predictions depend on them": _dependence(trial, importance),
        "One tree": [
            f"The top of the first of the {model.n_trees:,} trees. The others differ.",
            picture("One tree", (8.6, 5.4), plots.tree, estimator),
        ],
        "To repeat this": to_repeat(facts, X, trial.truth),
    }
    what = "survival" if isinstance(model.target, SurvivalTarget) else model.target.name
    verdict = [*result.sentences(), _leaders(importance)]
    return Page(f"Predicting {what or 'the target'} in {source}", verdict, figures, sections)


def _performance(estimator: Any, trial: Trial, X: pd.DataFrame, result: Result) -> list[Block]:
    target, predicted = trial.model.target, result.noise.rows["prediction"]
    judged = predicted.notna().to_numpy()
    truth, predicted = trial.truth[judged], predicted[judged].infer_objects().to_numpy()
    how = "Each row is judged only by the trees that were grown without it."
    how = how if trial.out_of_bag else "These rows are taken to be new, and all trees judge them."
    if isinstance(target, SurvivalTarget):
        ranks = (np.array([0.1, 0.5, 0.9]) * len(predicted)).astype(int)
        rows, labels = X[judged].iloc[np.argsort(predicted)[ranks]], ["low", "middle", "high"]
        return [
            f"{truth['event'].sum():,} of {len(truth):,} rows had the event, and the rest are "
            f"censored. Concordance is the share of pairs whose order the risks get right. {how} "
            "These are the curves of three rows, at the 10th, 50th and 90th percentile of risk.",
            picture("Survival curves", _USUAL, plots.survival, estimator, rows, labels=labels),
        ]
    if target.classes is None:
        scatter = picture("Residuals", _USUAL, plots.residuals, truth, predicted)
        return [how, scatter, *_intervals(estimator, trial)]
    side = min(2.4 + 0.35 * target.n_slots, 7.5)
    right = pd.Series(truth == predicted)
    by_class = {
        "Rows": right.groupby(truth).size(),
        "Share found": right.groupby(truth).mean(),
        "Right if predicted": right.groupby(predicted).mean(),
    }
    classes = pd.DataFrame(by_class).fillna({"Rows": 0}).astype({"Rows": int}).round(3)
    return [
        how,
        picture("Confusion matrix", (side + 0.6, side), plots.confusion, truth, predicted),
        table(classes.rename_axis("Class").reset_index(), "Each class" * (target.n_slots > 10)),
    ]


def _intervals(estimator: Any, trial: Trial) -> list[Block]:
    if not hasattr(estimator, "predict_interval") or len(estimator._calibration.offsides) < 20:
        return []
    in_bag = trial.model.usable_bags().membership() if trial.out_of_bag else None
    parts = trial.model, estimator._members, estimator._calibration, trial.examples.matrix
    lines = []
    for coverage in (0.5, 0.8, 0.9, 0.95):
        low, high = intervals_of(*parts, coverage, trial.n_threads, in_bag).T
        inside = ((low <= trial.truth) & (trial.truth <= high))[~np.isnan(low)]
        lines.append((coverage, inside.mean(), np.nanmedian(high - low)))
    note = " They were calibrated on these very rows, so only new rows can test them."
    return [
        "Prediction intervals." + note * trial.out_of_bag,
        table(pd.DataFrame(lines, columns=["Promised", "Covered", "Median width"])),
    ]


def _seed_noise(trial: Trial, X: pd.DataFrame, result: Result) -> list[Block]:
    noise = result.noise
    rows = noise.rows.assign(row=X.index + 1)
    worst = rows.nlargest(_LEAST_STEADY, "seed_se" if np.isnan(noise.churn) else "flip_probability")
    truth = trial.truth[worst.index]
    columns = {
        "Row": worst["row"],
        "Time" if truth.dtype.names else "True": truth["time"] if truth.dtype.names else truth,
        "Risk" if truth.dtype.names else "Predicted": worst["prediction"].infer_objects(),
        "Seed SE": worst["seed_se"],
        "Chance of another label": worst["flip_probability"].round(2),
    }
    return [
        "Seed noise is what changes when only the seed does. It is measured from how the trees "
        "disagree, and falls as one over the square root of their number. It says nothing of how "
        "the model would change with other training data.",
        picture("Seed noise by row", (6.4, 2.8), plots.seed_noise, noise),
        "The least steady rows, counted from 1 below the header:",
        table(pd.DataFrame(columns).dropna(axis=1, how="all")),
    ]


def _curve(trial: Trial) -> list[Block]:
    said = "Where the curve is level, more trees make the model steadier but no more accurate."
    return [said, picture("Error against trees", (6.4, 2.8), plots.oob_curve, curve_in(trial))]


def _leaders(importance: pd.DataFrame) -> str:
    clear = importance[importance["importance"] > 2 * importance["seed_se"]].head(3)
    if clear.empty:
        return "No column matters clearly more than seed noise."
    settled = (clear["rank_low"] == clear["rank_high"]).all()
    order = "Another seed would rank them the same." if settled else "Their ranks hang on the seed."
    return f"It leans most on: {', '.join(map(str, clear.index))}. {order}"


def _importance(importance: pd.DataFrame) -> list[Block]:
    top_k, needed = importance.attrs["top_k"], importance.attrs["trees_needed"]
    settled = f"About {about(needed)} trees would settle the top {top_k}."
    if needed <= importance.attrs["n_trees"]:
        settled = f"The top {top_k} are settled."
    elif needed > 1e5:
        settled = f"The top {top_k} are too close to the next to be settled."
    headings = ["Importance", "Seed SE", "Rank", "From", "To", f"Chance of top {top_k}", "Impurity"]
    listing = importance.round({"impurity": 4}).set_axis(headings, axis=1)
    height = 1 + 0.27 * min(len(importance), _MOST_BARS)
    return [
        "How much a tree's error rises when a column's values are shuffled. This shows what the "
        f"model uses, not what causes the outcome; related columns share their credit. {settled}",
        picture("Importance", (7, height), plots.importance, importance, top=_MOST_BARS),
        table(listing.rename_axis("Column").reset_index(), "The figures"),
        "The table's impurity share favours columns with many values, even if they are noise.",
    ]


def _dependence(trial: Trial, importance: pd.DataFrame) -> list[Block]:
    names, pictures = column_names(trial.model.schema), []
    for name in importance.index[importance["importance"] > 0][:_MOST_PLOTS]:
        column = names.index(name)
        found = dependence_in(trial.model, trial.examples.matrix, column, 16, 300, trial.n_threads)
        pictures.append(
            picture(f"Dependence on {name}", (4.6, 3.4), plots.partial_dependence, found)
        )
    said = "The mean prediction if every row had the same value in one column, with ±2 seed SE."
    return [said, pictures] if pictures else ["No column matters, so there is nothing to draw."]
