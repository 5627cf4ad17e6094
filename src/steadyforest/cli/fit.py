"""`steadyforest fit`: a table in; a model, its score with its seed noise, and a report out."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from steadyforest._utils.text import visible
from steadyforest.cli.methods import ForestFlags
from steadyforest.cli.options import (
    By,
    Json,
    MetricName,
    Outcome,
    Reading,
    Report,
    Roles,
    Scheduler,
    Seed,
    flag,
    on_cluster,
)

if TYPE_CHECKING:
    from steadyforest.cli.inputs import Labelled
    from steadyforest.data.dataset import Dataset
    from steadyforest.model.fitted import FittedForest
    from steadyforest.present.scores import Evaluated
    from steadyforest.present.summaries import Size
    from steadyforest.training.method import Method

_TABLE = "CSV, Excel, Parquet, ARFF and more, or a folder of Parquet files; - is standard input."


@dataclass(frozen=True)
class Scoring:
    """The flags that say how the model is judged."""

    metric: MetricName = None
    by: By = None
    test: Annotated[Path | None, flag("Also score on this labelled table.", "FILE")] = None
    test_after: Annotated[
        str | None, flag("Hold out the rows after this date or number.", "COLUMN=VALUE")
    ] = None
    oob: Annotated[Path | None, flag("Write the out-of-bag predictions as CSV.", "FILE")] = None


def fit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help=_TABLE)],
    outcome: Outcome,
    forest: ForestFlags,
    roles: Roles,
    scoring: Scoring,
    reading: Reading,
    model: Annotated[Path | None, flag("Where to save the model.", "FILE")] = None,
    share: Annotated[
        bool, flag("Save it without the hashes of its training rows.", None, "--share")
    ] = False,
    report: Report = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Fit a forest to a table, and score it out of bag with its seed noise."""
    from steadyforest.cli import judging
    from steadyforest.cli.judging import provenance_of, sha256_of
    from steadyforest.cli.outputs import check_writable
    from steadyforest.io.model_file.estimators import Parts
    from steadyforest.io.model_file.saving import save
    from steadyforest.present.summaries import print_fit
    from steadyforest.present.terminal import notice

    check_writable([model, report, scoring.oob], filter(None, [file, scoring.test]))
    if report and file.is_dir():
        raise ValueError("--report does not apply to a folder. Use evaluate MODEL FILE --report.")
    learn = _fit_folder if file.is_dir() else _fit_file
    fitted, learner, parameters, size, data, later = learn(
        file, outcome, forest, roles, scoring, reading, scheduler
    )
    flags, name, by = (outcome, forest, reading), forest.name(data), scoring.by or []
    origin = provenance_of(file, fitted.model, size.n_rows, roles, scoring.test_after, *flags)
    fitted = replace(fitted, name=name, provenance=origin)
    if model:
        any_cores = {"n_jobs": -1} if "n_jobs" in parameters else {}
        save(Parts(name, parameters | any_cores, fitted), model, share=share)
    else:
        notice("The model was not saved. To keep it, add --model FILE.")
    judged, test = _out_of_bag(fitted.on_sample(), data, scoring, report), None
    if later:
        judging.notice_shared_groups(data, later)
        source = scoring.test.name if scoring.test else f"{file.name} after {scoring.test_after}"
        digest = sha256_of(scoring.test) if scoring.test else None
        test = judging.judge(fitted, later, source, digest, by, scoring.metric, bool(report))
        if test.evaluation.out_of_bag:
            notice("The test rows are the training rows, so they too are judged out of bag.")
    if judged and test:
        judging.notice_a_fall(judged.result, test.result)
    if judged:
        judging.advise(judged.result)
    if judged and scoring.oob:
        judging.write_out_of_bag(scoring.oob, judged, data)
    if judged and not scoring.test_after:
        judged = judging.in_time_order(judged, learner, data, by, scoring.metric, bool(report))
    if judged and report:
        judging.write_report(report, parameters, judged, test)
    files = {"file": file, "model": model, "report": report, "oob": scoring.oob}
    print_fit(fitted, size, judged, test, files, as_json)


class _Fit(NamedTuple):
    fitted: "FittedForest"
    learner: "Method"
    parameters: dict[str, Any]
    size: "Size"
    data: "Labelled"  # of a folder, only some rows
    later: "Labelled | None"  # the rows to test on


def _fit_file(
    file: Path,
    outcome: Outcome,
    forest: ForestFlags,
    roles: Roles,
    scoring: Scoring,
    reading: Reading,
    scheduler: str | None,
) -> _Fit:
    from steadyforest._utils.parallel import count_threads
    from steadyforest.present.summaries import Size
    from steadyforest.tasks.metrics import check_metric

    data, later = _read(file, outcome, roles, scoring, reading)
    learner, parameters = forest.recipe(data)
    dataset = learner.read(data.X, data.y, data.weights, data.groups_or(roles), data.kind)
    check_metric(dataset, scoring.metric)
    # Now, so that a mistake in it does not cost the fit.
    later = later or _read_test(dataset, outcome, roles, scoring, reading)
    with on_cluster(scheduler):
        fitted = learner.learn(dataset, forest.seed, count_threads(forest.jobs))
    return _Fit(
        replace(fitted, training=dataset), learner, parameters, Size.of(dataset), data, later
    )


def _fit_folder(
    folder: Path,
    outcome: Outcome,
    forest: ForestFlags,
    roles: Roles,
    scoring: Scoring,
    reading: Reading,
    scheduler: str | None,
) -> _Fit:
    import numpy as np

    from steadyforest._utils.parallel import count_threads
    from steadyforest.cli.folders import read_folder, refuse_for_folders
    from steadyforest.data.dataset import read_dataset
    from steadyforest.present.summaries import Size
    from steadyforest.tasks.metrics import check_metric
    from steadyforest.training.dask.fitting import check_for_partitions, fit_partitions

    for flags in (outcome, roles, scoring, reading):
        refuse_for_folders(flags)
    if scoring.test:
        scoring.test.stat()  # A wrong name should not cost the fit.
    with on_cluster(scheduler):
        X, y, weights, data = read_folder(folder, outcome, reading, roles)
        learner, parameters = forest.recipe(data)
        check_for_partitions(learner, forest.name(data), groups=False, warm_start=False)
        check_metric(read_dataset(data.X, data.y, kind=data.kind), scoring.metric)
        # Such a fit takes long, so progress is shown in a log too.
        learner, n_threads = replace(learner, verbose=True), count_threads(forest.jobs)
        fitted, survey = fit_partitions(
            learner, data.kind, X, y, weights, roles.find_groups, forest.seed, n_threads
        )
    dataset = fitted.on_sample().training_data()
    size = Size(survey.n_rows, survey.n_missing, np.array(survey.values))
    return _Fit(
        fitted,
        learner,
        parameters,
        size,
        data,
        _read_test(dataset, outcome, roles, scoring, reading),
    )


def _read_test(
    dataset: "Dataset", outcome: Outcome, roles: Roles, scoring: Scoring, reading: Reading
) -> "Labelled | None":
    from steadyforest.cli.inputs import read_to_judge
    from steadyforest.cli.judging import if_present

    if scoring.test is None:
        return None
    usual, plain = (
        if_present(roles, Roles()),
        replace(reading, drop=None, types=None, encoding=None),
    )
    return read_to_judge(scoring.test, dataset, outcome, plain, usual, scoring.by or [])


def _read(
    file: Path, outcome: Outcome, roles: Roles, scoring: Scoring, reading: Reading
) -> tuple["Labelled", "Labelled | None"]:
    """Return the rows to fit on, and those that --test-after holds out."""
    from steadyforest.cli.inputs import read_outcome
    from steadyforest.cli.roles import rows_after, split_column

    if scoring.test and scoring.test_after:
        raise ValueError("Give either --test or --test-after, not both.")
    also = [*(scoring.by or ()), *split_column(scoring.test_after)]
    data = read_outcome(file, outcome, reading, roles, also)
    if scoring.test_after is None:
        return data, None
    later = rows_after(data.aside, scoring.test_after)
    return data.take(~later), data.take(later)


def _out_of_bag(
    fitted: "FittedForest", data: "Labelled", scoring: Scoring, report: Path | None
) -> "Evaluated | None":
    from steadyforest.cli.judging import segment_columns
    from steadyforest.model.evaluation import Evaluation
    from steadyforest.present.scores import Evaluated, Result
    from steadyforest.present.terminal import notice

    dataset, origin, bags = fitted.training, fitted.provenance, fitted.model.bags
    assert dataset is not None
    assert origin is not None
    said = "There is no out-of-bag score: that takes several trees that leave rows out."
    if bags and bags.leave_rows_out and fitted.model.n_trees > 1 and bags.n_rows > 1:
        said = bags.obstacle
    if said:
        if report or scoring.oob:
            raise ValueError(f"{said} So there is no {'report' if report else '--oob'} either.")
        notice(said)
        return None
    evaluation = Evaluation(fitted, dataset, True)
    result = Result.of(
        evaluation, scoring.metric, segment_columns(data, scoring.by or []), bool(report)
    )
    return Evaluated(evaluation, result, data.X, str(origin.file), origin.sha256)


def demo(
    folder: Annotated[Path, flag("Where its files go.", "DIR")] = Path("steadyforest-demo"),
    seed: Seed = 0,
) -> None:
    """Fit the Wisconsin breast cancer data, and save the table, the model and a report."""
    from sklearn.datasets import load_breast_cancer

    from steadyforest.io.tables.writing import write_csv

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
