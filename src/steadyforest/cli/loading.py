"""Loading a saved model, and setting it as the flags say. Import this inside a command."""

from pathlib import Path
from typing import Any

from steadyforest._words import shown
from steadyforest.cli.flag_values import find_class
from steadyforest.evaluation.access import fit_of, fitted_forest
from steadyforest.learners.contrast import Clustering
from steadyforest.learners.imputing import FittedImputer
from steadyforest.model_file.saving import load


def load_to_predict(path: Path, jobs: int) -> Any:
    estimator: Any = load(path)
    if use := {Clustering: "cluster", FittedImputer: "impute --using"}.get(type(fit_of(estimator))):
        raise ValueError(f"{path} holds a {type(estimator).__name__}. See `steadyforest {use}`.")
    estimator.n_jobs = jobs
    return estimator


def decide_as(estimator: Any, positive: str | None, threshold: float | None) -> None:
    """Let --positive and --threshold replace a loaded model's own decision."""
    if positive is None and threshold is None:
        return
    own = fitted_forest(estimator).target
    label = own.named_label
    if positive is not None:
        label = find_class(own.classes[0], positive) if own.classes else positive
    target = own.as_asked(threshold, label)
    if threshold is None and own.threshold is not None and target.positive != own.positive:
        raise ValueError(
            f"The model's threshold is for {shown(own.pos_label)}. With another --positive, give "
            "--threshold too."
        )
    estimator.set_params(
        pos_label=label, threshold=own.threshold if threshold is None else threshold
    )
