"""Judging a model on a file's rows, for `fit`, `evaluate` and `explain`."""

import math
from pathlib import Path
from typing import Any

import pandas as pd

from steadyforest._words import shown
from steadyforest.cli.inputs import Labelled, read_to_judge
from steadyforest.cli.options import Outcome, Reading, Roles
from steadyforest.cli.outputs import write_rows
from steadyforest.cli.printing import notice
from steadyforest.cli.recording import notices_to_pass_on, sha256_of
from steadyforest.cli.roles import rows_after, split_column
from steadyforest.evaluation.access import fitted_forest, learner_of
from steadyforest.evaluation.training import evaluation_of
from steadyforest.forest.fitted import FittedForest
from steadyforest.learners.learner import Learner
from steadyforest.report.words import Judged, Result
from steadyforest.tables.names import IfPresent, find_column
from steadyforest.validation.later_rows import on_later_rows
from steadyforest.validation.leaks import warn_of_leaks


def judge_file(
    estimator: Any,
    file: Path,
    outcome: Outcome,
    reading: Reading,
    roles: Roles,
    by: list[str],
    metric: str | None,
) -> Judged:
    """Read a file as a saved model's was, and judge it out of bag if it holds the training rows."""
    fitted = fitted_forest(estimator)
    origin, digest, split = fitted.provenance, sha256_of(file), None
    if origin:
        roles = if_present(Roles(origin.groups, origin.weights), roles)
        split = origin.test_after if digest and digest == origin.sha256 else None
    data = read_to_judge(file, fitted.model, outcome, reading, roles, [*by, *split_column(split)])
    if split:
        notice(f"This is the file that was split at {split}, so only the later rows are judged.")
        later = rows_after(data.aside, split)
        earlier, data = data.take(~later), data.take(later)
        notice_shared_groups(earlier, data)
    judged = judge(fitted, data, file.name, digest, by, metric, True)
    warn_of_leaks(judged.evaluation.examples)
    advise(judged.result)
    return in_time_order(judged, learner_of(estimator), data, by, metric, True)


def if_present(usual: Roles, given: Roles) -> Roles:
    """Return the roles that are given, and else the usual ones where a table has their columns."""
    return Roles(
        given.groups or (usual.groups and IfPresent(usual.groups)),
        given.weights or (usual.weights and IfPresent(usual.weights)),
    )


def judge(
    fitted: FittedForest,
    data: Labelled,
    source: str,
    sha256: str | None,
    by: list[str],
    metric: str | None,
    in_full: bool,
) -> Judged:
    evaluation = evaluation_of(fitted, data.X, data.y, data.weights, data.groups)
    labels = [evaluation.aligned(column) for column in segment_columns(data, by)]
    X = data.X
    if evaluation.places is not None:
        X = X.set_axis(evaluation.places).reindex(range(evaluation.examples.n_rows))
    return Judged(evaluation, Result.of(evaluation, metric, labels, in_full), X, source, sha256)


def in_time_order(
    judged: Judged,
    learner: Learner,
    data: Labelled,
    by: list[str],
    metric: str | None,
    in_full: bool,
) -> Judged:
    """Lead with the later rows, if out-of-bag results are interpolation."""
    later = on_later_rows(judged.evaluation, learner)
    if later is None:
        return judged
    labels = [later.aligned(column) for column in segment_columns(data, by)]
    result = Result.of(later, metric, labels, in_full)
    return judged._replace(evaluation=later, result=result, interpolation=judged)


def segment_columns(data: Labelled, by: list[str]) -> list[pd.Series]:
    return [data.aside[find_column(data.aside, name)] for name in by]


def advise(result: Result) -> None:
    if result.advice:
        notice(result.advice)


def notice_shared_groups(training: Labelled, test: Labelled) -> None:
    if training.groups is None or test.groups is None:
        return
    share = test.groups.astype(str).isin(training.groups.astype(str)).mean()
    if share:
        notice(
            f"{share:.1%} of the test rows have a {shown(test.groups.name)} that is also among the "
            "training rows. The test score then does not tell how the model does on new groups."
        )


def notice_a_fall(training: Result, test: Result) -> None:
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
    path: Path, parameters: dict[str, Any], judged: Judged, test: Judged | None = None, **more: Any
) -> None:
    """Write the report, with the notices of this command and those given when fitting."""
    from steadyforest.report.model_report import model_page

    if judged.interpolation:
        judged, test = judged.interpolation, test or judged
    page, origin = model_page(parameters, judged, test, **more), judged.evaluation.fitted.provenance
    notices = notices_to_pass_on(judged.evaluation.model)
    earlier = [said for said in (origin.notices if origin else ()) if said not in notices]
    page._replace(notices=[*notices, *(f"When it was fitted: {x}" for x in earlier)]).write(path)


def write_out_of_bag(path: Path, judged: Judged, data: Labelled) -> None:
    """Write each row's number, group and target, and what the trees that lack it say of it."""
    target, noise = judged.evaluation.model.target, judged.result.noise
    if noise is None:
        raise ValueError("--oob needs rows that two trees or more left out. Grow more trees.")
    result = noise.rows.drop(columns=[] if target.classes else "flip_probability")
    if target.classes:
        names = [f"probability_{label}" for label in target.output_names()]
        shares = pd.DataFrame(judged.result.outputs, result.index, names)
        labels = pd.Series(target.decide(judged.result.outputs), result.index, object)
        result = pd.concat(
            [result.assign(prediction=labels.mask(shares.iloc[:, 0].isna())), shares], axis=1
        )
    rows = pd.Series(data.X.index + 1, data.X.index, name="row")
    write_rows(pd.concat([rows, data.groups, data.y], axis=1), result, path)
