"""What a report says of the columns. Some column always leads, even in pure noise."""

import pandas as pd

from steadyforest import plots
from steadyforest._utils.text import FEWEST_TO_NAME
from steadyforest.analysis.explain.dependence import dependence_in
from steadyforest.data.schema import column_names
from steadyforest.model.evaluation import Evaluation
from steadyforest.present.changes import drift_listing, drift_verdict
from steadyforest.present.report.page import Block, listing, picture, table
from steadyforest.present.scores import about

_MOST_BARS, _MOST_PLOTS, _MOST_NAMED = 20, 4, 3
NO_TEST = "A ranking is not a significance test. For one, use steadyforest select."
NO_SKILL = "The model is not clearly better than guessing, so this order may be chance."
_MOST_DRIFT_BARS = 15


def leaders(importance: pd.DataFrame, has_skill: bool, out_of_bag: bool) -> str:
    if not has_skill:
        return "No column is named as important: some always lead, even in pure noise."
    clear = _standing_out(importance).head(_MOST_NAMED)
    if clear.empty:
        return f"No one column stands out from noise. {NO_TEST}"
    settled = (clear["rank_low"] == clear["rank_high"]).all()
    order = "Another seed would rank them the same." if settled else "Their ranks hang on the seed."
    rows, names = "Out of bag" if out_of_bag else "On these rows", ", ".join(map(str, clear.index))
    return f"{rows}, it leans most on: {names}. {order} {NO_TEST}"


def importance_section(importance: pd.DataFrame, has_skill: bool) -> list[Block]:
    top_k, needed = importance.attrs["top_k"], importance.attrs["trees_needed"]
    settled = f"About {about(needed)} trees would settle the top {top_k}."
    if needed <= importance.attrs["n_trees"]:
        settled = f"Another seed would most likely find the same top {top_k}."
    elif needed > 1e5:
        settled = f"The top {top_k} are too close to the next to be settled."
    measure = (
        "How much a tree's error rises when a column's values are shuffled. This shows what the "
        "model uses, not what causes the outcome: a mere proxy can outrank a cause."
    )
    if "given" in importance.attrs:
        measure = (
            "How much a tree's error rises when a column's values are shuffled among rows that are "
            "alike in related columns. This shows what each column adds to those."
        )
    headings = ["Importance", "Seed SE", "Rank", "From", "To", f"Chance of top {top_k}", "Impurity"]
    listing = importance.round({"impurity": 4}).set_axis(headings, axis=1)
    height = 1.2 + 0.27 * min(len(importance), _MOST_BARS)
    return [
        *([] if has_skill else [NO_SKILL]),
        f"{measure} The lines and ranks show seed noise only, and another sample of rows would "
        f"move them further. {settled}",
        picture("Importance", (7, height), plots.importance, importance, top=_MOST_BARS),
        table(listing.rename_axis("Column").reset_index(), "The figures"),
        "The table's impurity share favours columns with many values, even if they are noise.",
    ]


def dependence_section(
    evaluation: Evaluation, importance: pd.DataFrame, has_skill: bool
) -> list[Block]:
    model, pictures = evaluation.model, []
    for name in _standing_out(importance).index[: _MOST_PLOTS * has_skill]:
        column = column_names(model.schema).index(name)
        found = dependence_in(
            model,
            evaluation.dataset.matrix,
            evaluation.weights,
            column,
            16,
            300,
            evaluation.n_threads,
        )
        if column in model.schema.levels:
            counts = pd.Series(evaluation.dataset.matrix[:, column]).value_counts()
            common = [
                model.schema.levels[column][int(k)] for k in counts.index[counts >= FEWEST_TO_NAME]
            ]
            found = found[found.index.isin(common)]
        if found.empty:
            continue
        pictures.append(
            picture(f"Dependence on {name}", (4.6, 3.4), plots.partial_dependence, found)
        )
    if not pictures:
        return ["No column stands out from noise, so any shape that was drawn could be chance."]
    said = (
        "The mean prediction if every row had the same value in one column. The bands show seed "
        "noise only. They are no confidence intervals, and cover neither sampling noise nor bias."
    )
    return [said, pictures]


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
