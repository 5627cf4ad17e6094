"""The report on a fitted forest."""

from typing import Any

import numpy as np
import pandas as pd

from steadyforest import plots
from steadyforest.data.schema import column_names
from steadyforest.evaluation.rows import Evaluation
from steadyforest.explain.curve import curve_in
from steadyforest.explain.dependence import dependence_in
from steadyforest.explain.importance import importance_in
from steadyforest.report.page import (
    Block,
    Page,
    data_profile,
    picture,
    settings_of,
    table,
    to_repeat,
)
from steadyforest.report.performance import performance
from steadyforest.report.words import Result, about

_MOST_BARS, _MOST_PLOTS, _LEAST_STEADY = 20, 4, 10


def model_page(
    parameters: dict[str, Any],
    evaluation: Evaluation,
    X: pd.DataFrame,
    source: str,
    result: Result,
    importance: pd.DataFrame | None = None,
) -> Page:
    """`X` holds the evaluation's rows as they were read, and `source` names their file."""
    model, noise = evaluation.model, result.noise
    importance = importance_in(evaluation) if importance is None else importance
    steadiness = {"churn between seeds": f"{noise.churn:.2%}"}
    if np.isnan(noise.churn):
        steadiness = {"seed SE of a prediction, in SDs": f"{noise.relative_se:.2%}"}
    figures = {
        result.score_name: result.score(noise.score),
        "with no skill": result.score(result.baseline),
        "seed SD of the score": result.spread(noise.score_sd),
    } | steadiness
    facts = {"File": source, "Seed": model.seed, "Trees": model.n_trees}
    facts |= settings_of(evaluation.fitted.name, parameters)
    sections: dict[str, list[Block]] = {
        "The data": data_profile(X),
        "How well it predicts": performance(evaluation, X, result),
        "Seed noise": _seed_noise(evaluation, X, result),
        "Error as trees are added": _curve(evaluation),
        "Which columns matter": _importance(importance),
        "How predictions depend on them": _dependence(evaluation, importance),
        "One tree": [
            f"The top of the first of the {model.n_trees:,} trees. The others differ.",
            picture("One tree", (8.6, 5.4), plots.tree, evaluation.fitted),
        ],
        "To repeat this": to_repeat(facts, X, evaluation.truth),
    }
    verdict = [*result.sentences(), _leaders(importance)]
    return Page(f"Predicting {model.target.subject} in {source}", verdict, figures, sections)


def _seed_noise(evaluation: Evaluation, X: pd.DataFrame, result: Result) -> list[Block]:
    noise = result.noise
    rows = noise.rows.assign(row=X.index + 1)
    worst = rows.nlargest(_LEAST_STEADY, "seed_se" if np.isnan(noise.churn) else "flip_probability")
    pair = evaluation.truth[worst.index], worst["prediction"].infer_objects()
    columns = {
        "Row": worst["row"],
        **evaluation.model.target.side_by_side(*pair),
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


def _curve(evaluation: Evaluation) -> list[Block]:
    said = "Where the curve is level, more trees make the model steadier but no more accurate."
    return [said, picture("Error against trees", (6.4, 2.8), plots.oob_curve, curve_in(evaluation))]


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


def _dependence(evaluation: Evaluation, importance: pd.DataFrame) -> list[Block]:
    names, pictures = column_names(evaluation.model.schema), []
    for name in importance.index[importance["importance"] > 0][:_MOST_PLOTS]:
        column = names.index(name)
        found = dependence_in(
            evaluation.model, evaluation.examples.matrix, column, 16, 300, evaluation.n_threads
        )
        pictures.append(
            picture(f"Dependence on {name}", (4.6, 3.4), plots.partial_dependence, found)
        )
    said = "The mean prediction if every row had the same value in one column, with ±2 seed SE."
    return [said, pictures] if pictures else ["No column matters, so there is nothing to draw."]
