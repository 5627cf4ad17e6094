"""Loading a model, scoring it on a file's rows, and recording how that was done."""

import hashlib
import math
import shlex
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from steadyforest import __version__
from steadyforest._utils.text import shown
from steadyforest.analysis.validation.decisions import Costs, decision_in, threshold_for
from steadyforest.analysis.validation.leaks import warn_of_leaks
from steadyforest.cli.inputs import Labelled, read_to_score
from steadyforest.cli.options import Money, Outcome, Reading, Roles, find_class
from steadyforest.cli.outputs import write_rows
from steadyforest.cli.roles import rows_after, split_column
from steadyforest.data.linkage.ids import left_out_ids
from steadyforest.io.model_file.saving import load
from steadyforest.io.tables.options import IfPresent, find_column
from steadyforest.model.evaluation import Evaluation, evaluation_of
from steadyforest.model.fitted import FittedForest, Provenance, fitted_forest, get_fitted, method_of
from steadyforest.model.forest import Model
from steadyforest.present.scores import Evaluated, Result, without_data
from steadyforest.present.terminal import NOTICES, notice
from steadyforest.training.clustering import Clustering
from steadyforest.training.imputation import FittedImputer

_OPPOSITES = {
    "--day-first": "--month-first",
    "--find-groups": "--no-groups",
    "--calibrate": "--no-calibrate",
    "--derive": "--no-derive",
}


def provenance_of(
    file: Path,
    model: Model,
    n_rows: int,
    roles: Roles,
    test_after: str | None,
    *flags: Any,
    start: tuple[str, ...] = ("fit",),
) -> Provenance:
    """`flags` are the dataclasses of all other flags that shape the model."""
    words = ["steadyforest", *start, file.name]
    words += [word for group in (*flags, roles) for word in _typed(group)]
    words += ["--test-after", test_after] if test_after else []
    command = shlex.join(words)
    known = (file.name, sha256_of(file), command, roles.groups, roles.weights, test_after)
    return Provenance(__version__, n_rows, *known, tuple(notices_to_pass_on(model)))


def notices_to_pass_on(*models: Model) -> list[str]:
    """Return the notices so far for a page or a model file, which must quote no cell of a table."""
    return without_data(NOTICES, models)


def sha256_of(file: Path) -> str | None:
    """Return what `sha256sum` prints, or None for what cannot be read twice."""
    if str(file) == "-" or not file.is_file():
        return None
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _typed(group: Any) -> list[str]:
    words = []
    for field in fields(group):
        flag, value = f"--{field.name.replace('_', '-')}", getattr(group, field.name)
        if field.name == "jobs" or (value == field.default and field.name != "seed"):
            continue
        if isinstance(value, bool):
            words.append(flag if value else _OPPOSITES[flag])
        else:
            for one in value if isinstance(value, list) else [value]:
                words += [flag, str(one)]
    return words


def load_to_predict(path: Path, jobs: int) -> Any:
    estimator: Any = load(path)
    if use := {Clustering: "cluster", FittedImputer: "impute --using"}.get(
        type(get_fitted(estimator))
    ):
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


def score_file(
    estimator: Any,
    file: Path,
    outcome: Outcome,
    reading: Reading,
    roles: Roles,
    by: list[str],
    metric: str | None,
    costs: Costs | None = None,
) -> Evaluated:
    """Read a file as a saved model's was, and judge it out of bag if it holds the training rows."""
    fitted = fitted_forest(estimator)
    origin, digest, split = fitted.provenance, sha256_of(file), None
    roles = with_roles_of(fitted, roles)
    if origin:
        split = origin.test_after if digest and digest == origin.sha256 else None
    data = read_to_score(file, fitted.model, outcome, reading, roles, [*by, *split_column(split)])
    if split:
        notice(f"This is the file that was split at {split}, so only the later rows are judged.")
        later = rows_after(data.aside, split)
        earlier, data = data.take(~later), data.take(later)
        notice_shared_groups(earlier, data, fitted.model)
    if costs:
        fitted = deciding_by(
            costs, evaluation_of(fitted, data.X, data.y, data.weights, data.groups)
        )
        estimator.set_params(threshold=fitted.target.threshold)
    evaluated = score_rows(fitted, data, file.name, digest, by, metric, True)
    warn_of_leaks(evaluated.evaluation.dataset)
    suggest_threshold(evaluated.result)
    return with_decision(
        evaluated.in_time_order(method_of(estimator), segment_columns(data, by), metric, True),
        costs,
    )


def costs_in(money: Money, threshold: float | None) -> Costs | None:
    if money == Money():
        return None
    if threshold is not None:
        raise ValueError("Costs and --capacity choose the threshold. Leave out --threshold.")
    return Costs(money.cost_fp, money.cost_fn, money.capacity)


def deciding_by(costs: Costs, evaluation: Evaluation) -> FittedForest:
    """Return the forest with the threshold that suits the costs on these rows."""
    fitted = evaluation.fitted
    costs.check(fitted.target)
    threshold = threshold_for(costs, fitted.model, evaluation.scored(evaluation.accumulator(1))[1])
    return fitted.with_target(fitted.target.at(threshold))


def with_decision(evaluated: Evaluated, costs: Costs | None) -> Evaluated:
    if costs is None:
        return evaluated
    votes = evaluated.result.accumulator
    return evaluated._replace(decision=decision_in(evaluated.evaluation, votes, costs))


def if_present(usual: Roles, given: Roles) -> Roles:
    """Return the roles that are given, and else the usual ones where a table has their columns."""
    return Roles(
        given.groups or (usual.groups and IfPresent(usual.groups)),
        given.weights or (usual.weights and IfPresent(usual.weights)),
        given.exposure or usual.exposure,  # Without it, the target would be in another unit.
    )


def with_roles_of(fitted: FittedForest, given: Roles) -> Roles:
    """Return the roles that are given, and else those with which the model was fitted."""
    origin = fitted.provenance
    groups, weights = (origin.groups, origin.weights) if origin else (None, None)
    return if_present(Roles(groups, weights, fitted.target.exposure), given)


def score_rows(
    fitted: FittedForest,
    data: Labelled,
    source: str,
    sha256: str | None,
    by: list[str],
    metric: str | None,
    in_full: bool,
) -> Evaluated:
    evaluation = evaluation_of(fitted, data.X, data.y, data.weights, data.groups, data.exposure)
    labels = [evaluation.aligned(column) for column in segment_columns(data, by)]
    X = data.X
    if evaluation.places is not None:
        X = X.set_axis(evaluation.places).reindex(range(evaluation.dataset.n_rows))
    return Evaluated(evaluation, Result.of(evaluation, metric, labels, in_full), X, source, sha256)


def segment_columns(data: Labelled, by: list[str]) -> list[pd.Series]:
    return [data.aside[find_column(data.aside, name)] for name in by]


def suggest_threshold(result: Result) -> None:
    if result.advice:
        notice(result.advice)


def notice_shared_groups(training: Labelled, test: Labelled, model: Model) -> None:
    """Warn of test rows whose group, given or found from an ID, is also in the training rows."""
    pairs = []
    if training.groups is not None and test.groups is not None:
        pairs = [(training.groups, test.groups)]
    elif model.bags and model.bags.found_by:
        ids = dict(left_out_ids(training.X, model.schema))
        pairs = [(training.X.iloc[:, j], test.X.iloc[:, j]) for j in ids]
    for known, new in pairs:
        # A test file's IDs are read as text, even where the training file's were numbers.
        if known.dtype.kind in "iuf":
            shared = pd.to_numeric(new.astype(object), errors="coerce").isin(known.dropna())
        else:
            shared = new.astype(str).str.strip().isin(known.dropna().astype(str).str.strip())
        if shared.any():
            notice(
                f"{shared.mean():.1%} of the test rows have a {shown(new.name)} that is also among "
                "the training rows. The test score then does not tell how the model does on new "
                "groups."
            )


def notice_score_drop(training: Result, test: Result) -> None:
    """Say if the test rows score worse than out of bag by more than their sampling errors."""
    lead = training.lead
    if lead.name not in test.performance.overall.index:
        return
    own, new = training.row(lead), test.row(lead)
    fall = (own["value"] - new["value"]) * (-1 if lead.is_loss else 1)
    if fall > 2.5 * math.hypot(own["sampling_se"], new["sampling_se"]):
        notice(
            f"The {lead.label} is clearly worse on the test rows than out of bag. They may be of "
            "another population: see steadyforest drift."
        )


def write_report(
    path: Path,
    parameters: dict[str, Any],
    evaluated: Evaluated,
    test: Evaluated | None = None,
    **more: Any,
) -> None:
    """Write the report, with the notices of this command and those given when fitting."""
    from steadyforest.present.report.model import model_page

    notices = notices_to_pass_on(evaluated.evaluation.model)
    model_page(parameters, evaluated, test, notices=notices, **more).write(path)


def write_out_of_bag(path: Path, evaluated: Evaluated, data: Labelled) -> None:
    """Write each row's number, group and target, and what the trees that lack it say of it."""
    target, noise = evaluated.evaluation.model.target, evaluated.result.noise
    if noise is None:
        raise ValueError("--oob needs rows that two trees or more left out. Grow more trees.")
    result = noise.rows.drop(columns=[] if target.has_classes else "flip_probability")
    if target.has_classes:
        names = [f"probability_{label}" for label in target.output_names()]
        shares = pd.DataFrame(evaluated.result.outputs, result.index, names)
        labels = pd.Series(target.decide(evaluated.result.outputs), result.index, object)
        result = pd.concat(
            [result.assign(prediction=labels.mask(shares.iloc[:, 0].isna())), shares], axis=1
        )
    rows = pd.Series(data.X.index + 1, data.X.index, name="row")
    write_rows(pd.concat([rows, data.groups, data.exposure, data.y], axis=1), result, path)
