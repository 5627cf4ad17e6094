"""The sentences that open the report on a fitted forest."""

import math

from steadyforest._words import shown
from steadyforest.data.decisions import decision_in_words
from steadyforest.forest.noise import trees_needed
from steadyforest.report.words import Result, about


def verdict_on(result: Result) -> list[str]:
    """This needs a result in full."""
    lead, row = result.lead, result.row(result.lead)
    said = [_on_skill(result), _on_decision(result), _on_calibration(result)]
    if not math.isnan(row["seed_sd"]):
        said.append(
            f"The seed moves the {lead.label} by about {result.spread(lead, row['seed_sd'])} "
            "(one SD). Having only these rows to score on adds a sampling error of "
            f"{result.spread(lead, row['sampling_se'])}, which more trees cannot remove."
        )
    if result.steadiness:
        n_trees, churn = result.tally.n_trees, result.performance.churn
        needed = trees_needed(n_trees, result.relative_se if math.isnan(churn) else churn, 0.01)
        more = f" About {about(needed)} trees would bring that down to 1%."
        more = (
            f" But {result.churn_at_rate}."
            if result.churn_at_rate
            else more * (needed > 1.1 * n_trees)
        )
        said.append(f"With {n_trees:,} trees, {result.steadiness}.{more}")
    return [sentence for sentence in said if sentence]


def _on_skill(result: Result) -> str:
    auc = next((one for one in result.metrics if one.name == "roc_auc"), result.lead)
    judge = auc if math.isnan(result.row(result.lead)["baseline"]) else result.lead
    figures = f"its {result.score_name(judge)} is {result.in_brief(judge)}."
    if math.isnan(result.row(judge)["low"]):
        return f"These rows cannot show whether the model is better than guessing: {figures}"
    if result.beats_guessing(judge):
        return f"The model is clearly better than guessing: {figures}"
    if result.beats_guessing(auc):
        return (
            f"The model ranks rows clearly better than chance, with a ROC AUC of "
            f"{result.written(auc, result.row(auc)['value'])}, but {figures}"
        )
    return f"The model is not clearly better than guessing: {figures}"


def _on_decision(result: Result) -> str:
    rows = result.performance.predicted
    target, values = rows.target, result.performance.overall["value"]
    if not target.is_binary:
        return ""
    flagged = rows.shares[rows.choices == target.positive].sum()
    said = f"It predicts {decision_in_words(target)}, which is so for {flagged:.1%} of the rows."
    if values[["recall", "precision"]].isna().any():
        return said
    return (
        f"{said} Those hold {values['recall']:.1%} of all that are {shown(target.pos_label)} "
        f"(recall), and {values['precision']:.1%} of them are (precision)."
    )


def _on_calibration(result: Result) -> str:
    table = result.performance.overall
    if "calibration_error" not in table.index or not table.loc["calibration_error", "low"] > 0:
        return ""
    gap = 100 * table.loc["calibration_error", "value"]
    return (
        f"On these rows its probabilities are off by {gap:.1f} points on average: more than chance."
    )
