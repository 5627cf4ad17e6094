"""What a report says of the columns. Some column always leads, even in pure noise."""

import numpy as np
import pandas as pd

from steadyforest import plots
from steadyforest._utils.text import FEWEST_TO_NAME
from steadyforest.analysis.explain.dependence import dependence_in
from steadyforest.analysis.importance.importance import importance_in
from steadyforest.data.features.dates import HOUR, WEEKDAY, DateParts
from steadyforest.data.features.text import OTHER_TEXT
from steadyforest.data.schema import column_names
from steadyforest.model.evaluation import Evaluation
from steadyforest.present.changes import drift_listing, drift_verdict
from steadyforest.present.report.page import Block, listing, picture, table
from steadyforest.present.scores import about

_MOST_BARS, _MOST_PLOTS, _MOST_NAMED = 20, 4, 3
NO_TEST = "A ranking is not a significance test. For one, use steadyforest select."
NO_SKILL = "The model is not clearly better than guessing, so this order may be chance."
_OF_THE_LEADER = 0.1  # Far weaker columns are often chance, even if every seed agrees on them.
_MOST_DRIFT_BARS, _MOST_PARTS = 15, 10
_MOST_WALKS, _ROWS_AVERAGED = 1_000_000, (100, 300)  # for one point of a dependence plot


def leaders(importance: pd.DataFrame, has_skill: bool) -> str:
    if not has_skill:
        return "No column is named as important: the model is too weak to say what matters."
    clear = _standing_out(importance).head(_MOST_NAMED)
    clear = clear[clear["importance"] >= _OF_THE_LEADER * clear["importance"].max()]
    if clear.empty:
        return "No one column stands out from noise."
    settled = (clear["rank_low"] == clear["rank_high"]).all()
    order = "" if settled else " Their order is not certain."
    names = ", ".join(map(str, clear.index))
    return f"It leans most on: {names}.{order} These are links, not proven causes."


def importance_section(
    importance: pd.DataFrame, has_skill: bool, units: str = "trees"
) -> list[Block]:
    top_k, needed = importance.attrs["top_k"], importance.attrs["trees_needed"]
    settled = f"About {about(needed)} {units} would settle the top {top_k}."
    if needed <= importance.attrs["n_trees"]:
        settled = f"Another seed would most likely find the same top {top_k}."
    elif needed > 1e5:
        settled = f"The top {top_k} are too close to the next to be settled."
    measure = (
        "How much the error rises when a column's values are shuffled. This shows what the "
        "model uses, not what causes the outcome: a mere proxy can outrank a cause."
    )
    if "given" in importance.attrs:
        measure = (
            "How much the error rises when a column's values are shuffled among rows that are "
            "alike in related columns. This shows what each column adds to those."
        )
    headings = ["Importance", "Seed SE", "Rank", "From", "To", f"Chance of top {top_k}", "Impurity"]
    listing = importance.round({"impurity": 4}).set_axis(headings, axis=1)
    height = 1.2 + 0.27 * min(len(importance), _MOST_BARS)
    return [
        *([] if has_skill else [NO_SKILL]),
        f"{measure} The lines and ranks show seed noise only, and another sample of rows would "
        f"move them further. {settled} {NO_TEST}",
        picture("Importance", (7, height), plots.importance, importance, top=_MOST_BARS),
        table(listing.rename_axis("Column").reset_index(), "The figures"),
        "The table's impurity share favours columns with many values, even if they are noise.",
    ]


def parts_section(evaluation: Evaluation, has_skill: bool) -> dict[str, list[Block]]:
    """Return the section under its heading, or nothing for a model without derived columns."""
    schema = evaluation.model.schema
    if not (schema.derived and has_skill):
        return {}
    clear = _standing_out(importance_in(evaluation, parts=True))
    clear = clear[clear.index.isin(column_names(schema.flat)[schema.n_columns :])][:_MOST_PARTS]
    if clear.empty:
        return {}
    said = (
        "The model also learns from columns that it derives from yours, such as a date's weekday "
        "or the words of a text. Above, each counts with the column that it comes from. These are "
        "the ones that matter most when they are shuffled alone."
    )
    figures = clear[["importance", "seed_se"]].set_axis(["Importance", "Seed SE"], axis=1)
    return {
        "Which parts of columns matter": [said, table(figures.rename_axis("Part").reset_index())]
    }


def dependence_section(
    evaluation: Evaluation, importance: pd.DataFrame, has_skill: bool
) -> list[Block]:
    schema, pictures = evaluation.model.schema, []
    names = column_names(schema.flat)
    for name in _standing_out(importance).index[: _MOST_PLOTS * has_skill]:
        cycles = [it for it in (f"{name}: its {HOUR}", f"{name}: its {WEEKDAY}") if it in names]
        for shown in (name, *cycles):
            if (found := _dependence(evaluation, names.index(shown))) is not None:
                caption = f"Dependence on {shown}"
                pictures.append(picture(caption, (4.6, 3.4), plots.partial_dependence, found))
    if not pictures:
        return ["No column stands out from noise, so any shape that was drawn could be chance."]
    said = (
        "The mean prediction if every row had the same value in one column. The bands show seed "
        "noise only. They are no confidence intervals, and cover neither sampling noise nor bias."
    )
    if any(isinstance(feature, DateParts) for feature in schema.derived):
        said += " A date's own plot leaves each row its hour, weekday and season."
    return [said, pictures]


def _dependence(evaluation: Evaluation, column: int) -> pd.DataFrame | None:
    """Return the table for one of the matrix's columns, without levels too rare to be named."""
    model = evaluation.model
    matrix = evaluation.dataset.matrix
    schema = evaluation.model.schema.flat
    common = None
    if column in schema.levels:
        counts = pd.Series(matrix[:, column]).value_counts()
        common = {schema.levels[column][int(k)] for k in counts.index[counts >= FEWEST_TO_NAME]}
        if not common - {OTHER_TEXT}:
            return None
    n_values = 16 if column < model.schema.n_columns else 24
    n_rows = int(np.clip(_MOST_WALKS // model.n_trees, *_ROWS_AVERAGED))
    how = n_values, n_rows, evaluation.n_threads
    found = dependence_in(model, matrix, evaluation.weights, column, *how)
    return found if common is None else found[found.index.isin(common)]


def _standing_out(importance: pd.DataFrame) -> pd.DataFrame:
    """Keep the columns above the noise, which falls below zero about as far as it rises."""
    values = importance["importance"]
    return importance[(values > 2 * importance["seed_se"]) & (values > -2 * values.min())]


def drift_section(table: pd.DataFrame | None) -> list[Block]:
    if table is None:
        return [drift_verdict(table)]
    height = 1.3 + 0.3 * min(len(table), _MOST_DRIFT_BARS)
    return [
        f"{drift_verdict(table)} A column has drifted when over a quarter of the rows have moved, "
        "gone blank or taken unknown levels, and that is more than chance. In a leading column, "
        "fewer lost cells are enough. Typical is the commonest level, or the median of the values "
        "other than 0. Split gain is the column's share of what the trees' splits gained. It "
        "decides which columns are watched, and is no measure of importance.",
        picture("Drift", (6.4, height), plots.drift, table, top=_MOST_DRIFT_BARS),
        listing(drift_listing(table), "Each column" * (len(table) > _MOST_DRIFT_BARS)),
    ]
