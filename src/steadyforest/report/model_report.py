"""The report on a fitted forest."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadyforest import plots
from steadyforest._words import FEWEST_TO_NAME
from steadyforest.data.examples import Examples
from steadyforest.data.schema import Schema
from steadyforest.evaluation.rows import Evaluation
from steadyforest.explain.curve import curve_in
from steadyforest.explain.importance import importance_in
from steadyforest.report.choices import choices
from steadyforest.report.columns import dependence_section, importance_section, leaders
from steadyforest.report.decisions import decisions
from steadyforest.report.drift_section import drift_section
from steadyforest.report.listings import score_listing
from steadyforest.report.methods import methods_section
from steadyforest.report.page import (
    Block,
    Page,
    data_profile,
    listing,
    picture,
    settings_of,
    to_repeat,
)
from steadyforest.report.performance import performance
from steadyforest.report.verdict import verdict_on
from steadyforest.report.words import Judged, Result
from steadyforest.validation.drift import drift_in


def model_page(
    parameters: dict[str, Any],
    judged: Judged,
    test: Judged | None = None,
    importance: pd.DataFrame | None = None,
) -> Page:
    """The verdict is on the `test` rows if there are any, and all else on those in `judged`."""
    (evaluation, result, X, source, *_), leading = judged, test or judged
    if result.noise is None:
        raise ValueError("A report needs seed noise, which takes two trees or more. Grow more.")
    model = evaluation.model
    importance = importance_in(evaluation) if importance is None else importance
    drift, later = drift_in(leading.evaluation, leading.X), leading.evaluation.later
    out_of_bag = "Interpolation, out of bag" if later else "Out of bag, on the training rows"
    shown_model = replace(model, schema=_hiding_rare_levels(evaluation.examples))
    sections: dict[str, list[Block]] = {
        "How well it predicts": performance(leading),
        **decisions(leading, importance),
        **({out_of_bag: [listing(score_listing(result))]} if test else {}),
        **({} if leading.evaluation.out_of_bag or later else {"Drift": drift_section(drift)}),
        "The data": data_profile(X),
        "Seed noise": _seed_noise(result),
        "Error as trees are added": _curve(evaluation),
        "Which columns matter": importance_section(importance, result.has_skill),
        "How predictions depend on them": dependence_section(
            evaluation, importance, result.has_skill
        ),
        **choices(model),
        "One tree": [
            f"The top of the first of the {model.n_trees:,} trees. The others differ.",
            picture(
                "One tree", (8.6, 5.4), plots.tree, replace(evaluation.fitted, model=shown_model)
            ),
        ],
        "Methods, ready to paste": methods_section(
            evaluation.fitted,
            leading.evaluation,
            parameters,
            "given" in importance.attrs,
            result.has_skill,
        ),
        "To repeat this": to_repeat(_facts(parameters, judged, test), X, evaluation.truth),
    }
    verdict = verdict_on(leading.result)
    lead = result.lead
    if later:
        verdict.insert(
            1,
            f"Neighbours in time share their errors, so that score is on the rows with {later}, by "
            f"a forest fitted to the others. Out of bag its {lead.label} is "
            f"{result.in_brief(lead)}, but that is interpolation between known dates.",
        )
    elif test:
        verdict[0] = f"On {test.source}: {verdict[0]}"
        verdict.insert(
            1, f"Out of bag on the training rows, its {lead.label} is {result.in_brief(lead)}."
        )
    named = leaders(importance, result.has_skill, evaluation.out_of_bag)
    title = f"Predicting {model.target.subject} in {source}"
    return Page(title, [*verdict, named], _figures(leading.result), sections)


def _figures(result: Result) -> dict[str, str]:
    lead, row, churn = result.lead, result.row(result.lead), result.performance.churn
    figures = {result.score_name(lead): result.written(lead, row["value"])}
    if not np.isnan(row["baseline"]):
        figures["with no skill"] = result.written(lead, row["baseline"])
    figures["seed SD of the score"] = result.spread(lead, row["seed_sd"])
    if np.isnan(churn):
        return figures | {"seed SE of a prediction, in SDs": f"{result.relative_se:.2%}"}
    if not np.isnan(result.rare_churn):
        return figures | {"churn at the rare class's rate": f"{result.rare_churn:.2%}"}
    return figures | {"churn between seeds": f"{churn:.2%}"}


def _facts(parameters: dict[str, Any], judged: Judged, test: Judged | None) -> dict[str, Any]:
    fitted, facts = judged.evaluation.fitted, dict[str, Any]()
    if origin := fitted.provenance:
        facts = {
            "Command": origin.command,
            "Training file": origin.file,
            "Its SHA-256": origin.sha256,
            "Training rows": origin.rows and f"{origin.rows:,}",
            "Fitted by": f"steadyforest {origin.version}",
        }
    scored = test or judged
    if test or not origin or (scored.source, scored.sha256) != (origin.file, origin.sha256):
        facts |= {"Scored on": scored.source, "SHA-256 of that": scored.sha256}
    facts = {name: fact for name, fact in facts.items() if fact}
    size = {"Seed": fitted.model.seed, "Trees": fitted.model.n_trees}
    return facts | size | settings_of(fitted.name, parameters)


def _hiding_rare_levels(examples: Examples) -> Schema:
    schema, levels = examples.schema, {}
    for column, own in schema.levels.items():
        cells = examples.matrix[:, column]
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
    said = "Where the curve is level, more trees make the model steadier but no more accurate."
    return [said, picture("Error against trees", (6.4, 2.8), plots.oob_curve, curve_in(evaluation))]
