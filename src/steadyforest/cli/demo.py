"""`steadyforest demo`: the main job, on data that scikit-learn bundles."""

import shlex
from pathlib import Path
from typing import Annotated

from steadyforest._words import visible
from steadyforest.cli.fit import Scoring, fit
from steadyforest.cli.methods import ForestFlags
from steadyforest.cli.options import Outcome, Reading, Roles, Seed, flag


def demo(
    folder: Annotated[Path, flag("Where its files go.", "DIR")] = Path("steadyforest-demo"),
    seed: Seed = 0,
) -> None:
    """Fit the Wisconsin breast cancer data, and save the table, the model and a report."""
    from sklearn.datasets import load_breast_cancer

    from steadyforest.tables.writing import write_csv

    data = load_breast_cancer(as_frame=True)
    folder.mkdir(parents=True, exist_ok=True)
    table, model, report = (folder / name for name in ("cancer.csv", "cancer.sf", "report.html"))
    write_csv(data.data.assign(diagnosis=data.target_names[data.target]), table)
    _show("fit", table, "--target", "diagnosis", "--model", model, "--report", report)
    print()
    fit(
        table,
        Outcome("diagnosis"),
        ForestFlags(seed=seed),
        Roles(),
        Scoring(),
        Reading(),
        model,
        report=report,
    )
    print("\nOpen the report, then try:")
    _show("predict", model, table, "--seed-noise")


def _show(*words: object) -> None:
    print("$ steadyforest", visible(shlex.join(map(str, words))))
