"""What `fit` says of the table and the model."""

from pathlib import Path
from typing import Any

import numpy as np

from steadyforest._words import listed, shown
from steadyforest.cli.printing import print_json, print_lines
from steadyforest.data.decisions import decision_in_words
from steadyforest.data.schema import column_names
from steadyforest.evaluation.rows import Evaluation
from steadyforest.report.words import Result

_FIGURES = ("metric", "score", "score_sd", "sampling_se", "churn", "relative_se")


def print_fit(
    evaluation: Evaluation,
    method: str,
    result: Result | None,
    files: dict[str, Path | None],
    as_json: bool,
) -> None:
    model, examples = evaluation.model, evaluation.examples
    types = {name: model.schema.kind(j) for j, name in enumerate(column_names(model.schema))}
    task = model.target.task
    if as_json:
        facts = {"rows": examples.n_rows, "columns": types, "target": model.target.name}
        facts |= {"task": task, "classes": model.target.classes and model.target.classes[0]}
        facts |= {"positive": model.target.pos_label, "threshold": model.target.threshold}
        facts |= {"method": method, "trees": model.n_trees, "seed": model.seed}
        print_json({k: v and str(v) for k, v in files.items()} | facts | result_facts(result))
        return
    n_missing = np.isnan(examples.matrix).sum()
    size = f"{examples.n_rows:,} rows, {len(types):,} columns, {n_missing:,} missing cells"
    lines = {"Read": f"{files['file']}: {size}"}
    for kind, label in {"number": "Numbers", "category": "Categories", "date": "Dates"}.items():
        names = [name for name in types if types[name] == kind]
        lines |= {label: f"{len(names):,}: {listed(names, 4)}"} if names else {}
    lines["Target"] = (
        f"{shown(model.target.name)}, {task}: {model.target.summary(evaluation.truth)}"
    )
    if model.target.is_binary:
        lines["Positive"] = f"predicts {decision_in_words(model.target)}"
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
