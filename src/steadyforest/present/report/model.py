"""The report on a fitted forest."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadyforest import plots
from steadyforest._utils.text import FEWEST_TO_NAME, shown
from steadyforest.analysis.importance.importance import importance_in
from steadyforest.analysis.tuning.curves import curve_in
from steadyforest.analysis.validation.drift import drift_in
from steadyforest.data.dataset import Dataset
from steadyforest.data.schema import Schema
from steadyforest.model.evaluation import Evaluation
from steadyforest.model.forest import Model
from steadyforest.model.noise import trees_needed
from steadyforest.present.report.columns import (
    dependence_section,
    drift_section,
    importance_section,
    leaders,
    parts_section,
)
from steadyforest.present.report.methods import methods_section
from steadyforest.present.report.page import (
    Block,
    Page,
    data_profile,
    listing,
    picture,
    settings_of,
    table,
    to_repeat,
)
from steadyforest.present.report.performance import backtest_section, decisions, performance
from steadyforest.present.report.summary import on_calibration, summary_of
from steadyforest.present.scores import Evaluated, Result, about, score_listing
from steadyforest.tasks.classification import decision_in_words

_KINDS = {
    "best_few": "The best cuts of a few columns",
    "best_many": "The best cuts of many columns",
    "random_few": "Random cuts of a few columns",
    "random_many": "Random cuts of many columns",
    "rotated": "Also rotated columns, and a linear fit",
    "local": "Also linear fits around single rows",
    "additive": "Also a fit that bends in each column",
}


def choices(model: Model) -> dict[str, list[Block]]:
    """Return the section under its heading, or nothing for a model that has no such choices."""
    if model.mixture is None:
        return {}
    if plan := model.boosting:
        chosen = {
            "Chain": f"{plan.n_rounds:,} trees of up to {plan.n_leaves} leaves",
            "Learning rate": f"{plan.rate:g}",
            "Plain trees": f"{plan.n_plain}, with {plan.plain_share:.0%} of the vote",
        }
        said = (
            "Each member is a chain of boosted trees and some plain ones, on its own sample of the "
            "rows. These settings were chosen on held-out rows, and do not depend on the seed."
        )
        return {"What the forest chose": [said, chosen]}
    total, smoothing = sum(model.mixture.values()), model.smoothing
    lines = [
        (kind, _KINDS[kind], round(weight / total, 3)) for kind, weight in model.mixture.items()
    ]
    strength, sharpness = (smoothing.strength, smoothing.sharpness) if smoothing else (0, 0)
    facts = {
        "Strength": f"{strength:.3g}: leaves are pulled towards their parents, strongly where "
        "fewer rows than that support a split",
        "Sharpness": f"{sharpness:g}: how far the leaves are then pushed back toward the extremes",
        "Calibrated": "yes, out of bag" if model.calibration else "no",
        "To fit with these": f"mixture={model.mixture}, strength={strength}, sharpness={sharpness}",
    }
    return {
        "What the forest chose": [
            "Each tree draws its kind from these shares. Unless they were given, they were chosen "
            "out of bag, as were the strength and sharpness, and they do not depend on the seed.",
            table(pd.DataFrame(lines, columns=["Kind", "A node tries", "Share"])),
            facts,
        ]
    }


def verdict_on(result: Result) -> list[str]:
    """Return the sentences that open the detail. The result must have all its scores."""
    lead, row = result.lead, result.row(result.lead)
    said = [_on_skill(result), _on_decision(result), on_calibration(result)]
    if not math.isnan(row["seed_sd"]):
        said.append(
            f"The seed moves the {lead.label} by about {result.spread(lead, row['seed_sd'])} "
            "(one SD). Having only these rows to score on adds a sampling error of "
            f"{result.spread(lead, row['sampling_se'])}, which more trees cannot remove."
        )
    if result.steadiness:
        n_trees, churn = result.accumulator.n_members, result.performance.churn
        needed = trees_needed(n_trees, result.relative_se if math.isnan(churn) else churn, 0.01)
        units = result.accumulator.units_in_words
        more = f" About {about(needed)} {units} would bring that down to 1%."
        more = (
            f" But {result.churn_at_rate}."
            if result.churn_at_rate
            else more * (needed > 1.1 * n_trees)
        )
        said.append(f"With {n_trees:,} {units}, {result.steadiness}.{more}")
    return [sentence for sentence in said if sentence]


def _on_skill(result: Result) -> str:
    auc = next((one for one in result.metrics if one.name == "roc_auc"), result.lead)
    metric = auc if math.isnan(result.row(result.lead)["baseline"]) else result.lead
    figures = f"its {result.score_name(metric)} is {result.in_brief(metric)}."
    if math.isnan(result.row(metric)["low"]):
        return f"These rows cannot show whether the model is better than guessing: {figures}"
    if result.beats_guessing(metric):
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


def model_page(
    parameters: dict[str, Any],
    evaluated: Evaluated,
    test: Evaluated | None = None,
    importance: pd.DataFrame | None = None,
    notices: Sequence[str] = (),
) -> Page:
    """Return the report. Its verdict is on the test rows or the later ones, if there are any."""
    if evaluated.interpolation:
        test = test or evaluated
        evaluated = evaluated.interpolation._replace(backtest=evaluated.backtest)
    origin = evaluated.evaluation.fitted.provenance
    earlier = [said for said in (origin.notices if origin else ()) if said not in notices]
    notices = [*notices, *(f"When it was fitted: {said}" for said in earlier)]
    (evaluation, result, X, source, *_), leading = evaluated, test or evaluated
    if result.noise is None:
        raise ValueError("A report needs seed noise, which takes two trees or more. Grow more.")
    model = evaluation.model
    importance = importance_in(evaluation) if importance is None else importance
    drift, later = drift_in(leading.evaluation, leading.X), leading.evaluation.later
    out_of_bag = "Interpolation, out of bag" if later else "Out of bag, on the training rows"
    shown_model = replace(model, schema=_hiding_rare_levels(evaluation.dataset))
    verdict = verdict_on(leading.result)
    if test and not later:
        verdict[0] = f"On {test.source}: {verdict[0]}"
    sections: dict[str, list[Block]] = {
        "How well it predicts": [*verdict, *performance(leading)],
        **backtest_section(evaluated.backtest),
        **decisions(leading, importance),
        **({out_of_bag: [listing(score_listing(result))]} if test else {}),
        **({} if leading.evaluation.out_of_bag or later else {"Drift": drift_section(drift)}),
        "The data": data_profile(X, model.schema),
        "Seed noise": _seed_noise(result),
        f"Error as {model.units_in_words} are added": _curve(evaluation),
        "Which columns matter": importance_section(
            importance, result.has_skill, model.units_in_words
        ),
        **parts_section(evaluation, result.has_skill),
        "How predictions depend on them": dependence_section(
            evaluation, importance, result.has_skill
        ),
        **choices(model),
        "One tree": [
            f"The top of the first of the {model.n_trees:,} trees. The others differ."
            + " Each leaf shows what it adds to the sum of its chain." * bool(model.boosting),
            picture(
                "One tree", (8.6, 5.4), plots.tree, replace(evaluation.fitted, model=shown_model)
            ),
        ],
        "Methods, ready to paste": methods_section(
            evaluation,
            leading.evaluation,
            parameters,
            "given" in importance.attrs,
            result.has_skill,
        ),
        "To repeat this": to_repeat(_facts(parameters, evaluated, test), X, evaluation.truth),
    }
    named = leaders(importance, result.has_skill and leading.result.has_skill)
    top = summary_of(evaluated, leading, named, drift, notices)
    title = f"Predicting {model.target.subject}" + f" in {source}" * bool(source)
    return Page(title, top.findings, top.figures, sections, notices, top.headline, top.is_warning)


def _facts(
    parameters: dict[str, Any], evaluated: Evaluated, test: Evaluated | None
) -> dict[str, Any]:
    fitted, facts = evaluated.evaluation.fitted, dict[str, Any]()
    if origin := fitted.provenance:
        facts = {
            "Command": origin.command,
            "Training file": origin.file,
            "Its SHA-256": origin.sha256,
            "Training rows": origin.rows and f"{origin.rows:,}",
            "Fitted by": f"steadyforest {origin.version}",
        }
    scored = test or evaluated
    if test or not origin or (scored.source, scored.sha256) != (origin.file, origin.sha256):
        facts |= {"Scored on": scored.source, "SHA-256 of that": scored.sha256}
    facts = {name: fact for name, fact in facts.items() if fact}
    size = {
        "Seed": fitted.model.seed,
        fitted.model.units_in_words.capitalize(): fitted.model.n_members,
    }
    return facts | size | settings_of(fitted.name, parameters)


def _hiding_rare_levels(dataset: Dataset) -> Schema:
    schema, levels = dataset.schema, {}
    for column, own in schema.levels.items():
        cells = dataset.matrix[:, column]
        counts = np.bincount(cells[~np.isnan(cells)].astype(np.intp), minlength=len(own))
        levels[column] = tuple(
            level if count >= FEWEST_TO_NAME else "(rare)"
            for level, count in zip(own, counts, strict=True)
        )
    return replace(schema, levels=levels)


def _seed_noise(result: Result) -> list[Block]:
    return [
        "Seed noise is what changes when only the seed does. It is measured from how the trees "
        "disagree, and falls as one over the square root of their number. It says nothing of how "
        "the model would change with other training data.",
        picture("Seed noise by row", (6.4, 2.8), plots.seed_noise, result.noise),
        "For each row's own figures, use fit --oob FILE or predict --seed-noise.",
    ]


def _curve(evaluation: Evaluation) -> list[Block]:
    units = evaluation.model.units_in_words
    said = f"Where the curve is level, more {units} make the model steadier but no more accurate."
    return [
        said,
        picture(f"Error against {units}", (6.4, 2.8), plots.oob_curve, curve_in(evaluation)),
    ]
