"""What `fit` says of the table and the model."""

from pathlib import Path
from typing import Any

import numpy as np

from steadyforest.cli.printing import print_json, print_lines
from steadyforest.data.survival import SurvivalTarget
from steadyforest.estimators.trial import Trial, column_names
from steadyforest.files.options import listed, shown
from steadyforest.report.words import Result, figure

_FIGURES = ("metric", "score", "score_sd", "sampling_se", "churn", "relative_se")


def print_fit(
    trial: Trial, method: str, result: Result | None, files: dict[str, Path | None], as_json: bool
) -> None:
    model, examples = trial.model, trial.examples
    types = {name: model.schema.kind(j) for j, name in enumerate(column_names(model.schema))}
    task = "classification" if model.target.classes else "regression"
    task = "survival" if isinstance(model.target, SurvivalTarget) else task
    if as_json:
        facts = {"rows": examples.n_rows, "columns": types, "target": model.target.name}
        facts |= {"task": task, "classes": model.target.classes and model.target.classes[0]}
        facts |= {"method": method, "trees": model.n_trees, "seed": model.seed}
        print_json({k: v and str(v) for k, v in files.items()} | facts | result_facts(result))
        return
    n_missing = np.isnan(examples.matrix).sum()
    size = f"{examples.n_rows:,} rows, {len(types):,} columns, {n_missing:,} missing cells"
    lines = {"Read": f"{files['file']}: {size}"}
    for kind, label in {"number": "Numbers", "category": "Categories", "date": "Dates"}.items():
        names = [name for name in types if types[name] == kind]
        lines |= {label: f"{len(names):,}: {listed(names, 4)}"} if names else {}
    lines["Target"] = f"{shown(model.target.name)}, {task}: {_outcomes(trial)}"
    lines["Model"] = f"{method}, {model.n_trees:,} trees, seed {model.seed}"
    lines |= result_lines(result) if result else {}
    lines |= {"Saved": str(files["model"])} if files["model"] else {}
    print_lines(lines | ({"Report": str(files["report"])} if files["report"] else {}))


def result_facts(result: Result | None) -> dict[str, Any]:
    facts = {name: result and getattr(result.noise, name) for name in _FIGURES}
    return facts | {"baseline": result and result.baseline}


def result_lines(result: Result) -> dict[str, str]:
    noise = result.noise
    return {
        "Score": f"{result.score(noise.score)} {result.score_name}",
        "Baseline": f"{result.score(result.baseline)} for {result.baseline_name}",
        "Seed noise": f"± {result.spread(noise.score_sd)} (SD of the score between seeds)",
        "Sampling": f"± {result.spread(noise.sampling_se)} (SE from scoring on these rows only)",
        "Steadiness" if np.isnan(noise.churn) else "Churn": result.steadiness,
    }


def _outcomes(trial: Trial) -> str:
    target, truth = trial.model.target, trial.truth
    if isinstance(target, SurvivalTarget):
        return f"{truth['event'].sum():,} events, {(~truth['event']).sum():,} censored"
    if target.classes is None:
        return f"from {figure(truth.min())} to {figure(truth.max())}"
    return f"{target.n_slots:,} classes, {listed(target.classes[0].tolist(), 4)}"
