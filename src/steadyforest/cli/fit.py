"""`steadyforest fit`: a table in; a model, its score with its seed noise, and a report out."""

import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import steadyforest
from steadyforest._utils.text import visible
from steadyforest.cli.methods import ForestFlags
from steadyforest.cli.options import (
    At,
    By,
    Json,
    MetricName,
    Money,
    Outcome,
    Reading,
    Report,
    Roles,
    Scheduler,
    Seed,
    TaskName,
    find_class,
    flag,
    number_or_word,
    on_cluster,
)

if TYPE_CHECKING:
    from steadyforest.analysis.validation.decisions import Costs
    from steadyforest.cli.inputs import Labelled
    from steadyforest.data.dataset import Dataset
    from steadyforest.model.fitted import FittedForest
    from steadyforest.present.scores import Evaluated
    from steadyforest.training.dask.fitting import PartitionedDataset

_TABLE = "CSV, Excel, Parquet, Stata and more, or a folder of Parquet files; - is standard input."


@dataclass(frozen=True)
class Scoring:
    """The flags that say how the model is judged."""

    metric: MetricName = None
    by: By = None
    at: At = None
    test: Annotated[Path | None, flag("Also score on this labelled table.", "FILE")] = None
    test_after: Annotated[
        str | None, flag("Hold out the rows after this date or number.", "COLUMN=VALUE")
    ] = None
    oob: Annotated[Path | None, flag("Write the out-of-bag predictions as CSV.", "FILE")] = None
    backtest: Annotated[
        int | None, flag("Also predict each of so many later periods from its past.", "N", min=1)
    ] = None
    gap: Annotated[
        str | None, flag("Leave out this span before each period: days, or as in 12h.", "SPAN")
    ] = None


def fit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help=_TABLE)],
    outcome: Outcome,
    forest: ForestFlags,
    roles: Roles,
    scoring: Scoring,
    money: Money,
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
    import numpy as np

    from steadyforest._utils.parallel import count_threads
    from steadyforest.cli import scores
    from steadyforest.cli.outputs import check_writable
    from steadyforest.cli.scores import provenance_of, sha256_of
    from steadyforest.data.dataset import Dataset
    from steadyforest.io.model_file.estimators import Parts
    from steadyforest.io.model_file.saving import save
    from steadyforest.model.evaluation import evaluation_of
    from steadyforest.present.summaries import Size, print_fit
    from steadyforest.present.terminal import notice
    from steadyforest.tasks.amounts import DEVIANCES
    from steadyforest.tasks.metrics import check_metric
    from steadyforest.training.fit import fit as fit_forest
    from steadyforest.training.fit import read_training

    check_writable([model, report, scoring.oob], filter(None, [file, scoring.test]))
    if report and file.is_dir():
        raise ValueError("--report does not apply to a folder. Use evaluate MODEL FILE --report.")
    if scoring.at is not None and outcome.event is None:
        raise ValueError("--at is for survival, with --time and --event.")
    costs, time = scores.costs_in(money, forest.threshold), None
    if scoring.backtest and outcome.event is None:
        time, outcome = outcome.time, replace(outcome, time=None)
    if forest.criterion in DEVIANCES and outcome.time is None:
        outcome = replace(outcome, task=outcome.task or TaskName.regression)
    with on_cluster(scheduler):
        data, later, rows = _read(file, outcome, roles, scoring, reading, time)
        backtest = _planned_backtest(data, scoring, time)
        # On a folder each boosted member would see one part, where a steady tree sees all rows.
        forest = forest.unboosted(data) if file.is_dir() else forest
        method, parameters = _for_scoring(forest, data, scoring.metric, costs).recipe(data)
        # A fit to a folder takes long, so its progress is shown in a log too.
        method = replace(method, verbose=method.verbose or file.is_dir())
        training = read_training(
            method, data.kind, *rows, data.groups_or(roles), exposure=data.exposure
        )
        # These two now, so that a mistake in either does not cost the fit.
        known = training if isinstance(training, Dataset) else _preview(training, data)
        check_metric(known, scoring.metric)
        _suggest_loss(known, forest, parameters)
        later = later or _read_test(known, outcome, roles, scoring, reading)
        fitted = fit_forest(
            training, method, seed=forest.seed, n_threads=count_threads(forest.jobs)
        )
    if isinstance(training, Dataset):
        fitted, size = replace(fitted, training=training), Size.of(training)
    else:
        size = Size(training.n_rows, training.survey.n_missing, np.array(training.survey.values))
    if costs:
        target = scores.deciding_by(costs, evaluation_of(fitted)).target
        fitted = fitted.with_target(target)
        parameters = parameters | {"threshold": target.threshold}
    flags, name, by = (outcome, forest, money, reading), forest.name(data), scoring.by or []
    origin = provenance_of(file, fitted.model, size.n_rows, roles, scoring.test_after, *flags)
    fitted = replace(fitted, name=name, provenance=origin)
    if model:
        any_cores = {"n_jobs": -1} if "n_jobs" in parameters else {}
        save(Parts(name, parameters | any_cores, fitted), model, share=share)
    else:
        notice("The model was not saved. To keep it, add --model FILE.")
    scored, test = _out_of_bag(fitted.on_sample(), data, scoring, report), None
    if later:
        scores.notice_shared_groups(data, later, fitted.model)
        source = scoring.test.name if scoring.test else f"{file.name} after {scoring.test_after}"
        digest = sha256_of(scoring.test) if scoring.test else None
        test = scores.score_rows(fitted, later, source, digest, by, scoring.metric, bool(report))
        if test.evaluation.out_of_bag:
            notice("The test rows are the training rows, so they too are judged out of bag.")
    if scored and test:
        scores.notice_score_drop(scored.result, test.result)
    if scored:
        scores.suggest_threshold(scored.result)
    if scored and scoring.oob:
        scores.write_out_of_bag(scoring.oob, scored, data)
    if scored and not scoring.test_after:
        scored = scored.in_time_order(
            method, scores.segment_columns(data, by), scoring.metric, bool(report)
        )
    if scored and scoring.backtest:
        scored = scored._replace(backtest=backtest(getattr(steadyforest, name)(**parameters)))
    if test:
        test = scores.with_decision(test, costs).with_risks(scoring.at)
    elif scored:
        scored = scores.with_decision(scored, costs).with_risks(scoring.at)
    if scored and report:
        scores.write_report(report, parameters, scored, test)
    files = {"file": file, "model": model, "report": report, "oob": scoring.oob}
    print_fit(fitted, size, scored, test, files, as_json)


def _for_scoring(
    forest: ForestFlags, data: "Labelled", metric: str | None, costs: "Costs | None"
) -> ForestFlags:
    """Return the flags with the loss or the threshold that the model will be judged by."""
    if costs:
        target = data.kind.encode(data.y, len(data.y))[0]
        costs.check(target.deciding(None, forest.positive and find_class(data.y, forest.positive)))
        return replace(forest, threshold=costs.break_even)
    loss = re.search("poisson|gamma", (metric or "").lower())
    if loss and forest.criterion is None and data.kind.task == "regression":
        return replace(forest, criterion="poisson" if forest.method else loss[0])
    return forest


def _suggest_loss(dataset: "Dataset", forest: ForestFlags, parameters: dict[str, Any]) -> None:
    from steadyforest.present.terminal import notice
    from steadyforest.tasks.amounts import Amounts, suits_gamma

    target = dataset.target
    if forest.criterion or "tweedie_power" not in parameters:
        return
    if isinstance(target, Amounts):
        notice(
            f"The loss is the {target.criterion.capitalize()} deviance, which suits this target's "
            "shape. For another, use --criterion, as in --criterion squared_error."
        )
    elif suits_gamma(dataset.y[0]):
        notice(
            "The target is positive, with a long tail. If an error of 10% matters as much for "
            "small values as for large ones, use --criterion gamma."
        )


def _planned_backtest(data: "Labelled", scoring: Scoring, time: str | None) -> Callable[..., Any]:
    """Check the periods now, and return what backtests an estimator on them."""
    from steadyforest.analysis.validation.backtest import backtest
    from steadyforest.analysis.validation.periods import periods_in, read_times
    from steadyforest.data.exposure import FROM_FILE
    from steadyforest.io.tables.options import find_column

    if scoring.backtest is None:
        if scoring.gap:
            raise ValueError("--gap goes with --backtest N.")
        return backtest
    if data.kind.scored_in_pairs:
        raise ValueError("--backtest takes a target of classes or numbers.")
    X, gap = data.X.copy(deep=False), number_or_word(scoring.gap or "0")
    X.attrs[FROM_FILE] = data.aside.attrs[FROM_FILE] = True
    times = read_times(X, time and data.aside[find_column(data.aside, time)], len(X))
    list(periods_in(times, scoring.backtest, gap))
    more: dict[str, Any] = {
        "metric": scoring.metric,
        "sample_weight": data.weights,
        "exposure": data.exposure,
    }
    n_splits, verbose = scoring.backtest, sys.stderr.isatty()
    return lambda estimator: backtest(
        estimator, data.X, data.y, times, n_splits, gap=gap, verbose=verbose, **more
    )


def _preview(training: "PartitionedDataset", data: "Labelled") -> "Dataset":
    from steadyforest.data.dataset import read_dataset

    return read_dataset(data.X, data.y, task_type=data.kind, schema=training.survey.schema)


def _read_test(
    dataset: "Dataset", outcome: Outcome, roles: Roles, scoring: Scoring, reading: Reading
) -> "Labelled | None":
    from steadyforest.cli.inputs import read_to_score
    from steadyforest.cli.scores import if_present

    if scoring.test is None:
        return None
    usual = if_present(roles, Roles())
    plain = replace(reading, drop=None, types=None, encoding=None)
    return read_to_score(scoring.test, dataset, outcome, plain, usual, scoring.by or [])


def _read(
    file: Path, outcome: Outcome, roles: Roles, scoring: Scoring, reading: Reading, time: str | None
) -> tuple["Labelled", "Labelled | None", tuple[Any, Any, Any]]:
    """Return the rows to fit on, those that --test-after holds out, and X, y and the weights.

    Of a folder, the last three are lazy, and the first is only a few of their rows.
    """
    from steadyforest.cli.inputs import read_outcome
    from steadyforest.cli.roles import rows_after, split_column

    if file.is_dir():
        from steadyforest.cli.folders import read_folder, refuse_for_folders

        for flags in (outcome, roles, scoring, reading):
            refuse_for_folders(flags)
        X, y, weights, data = read_folder(file, outcome, reading, roles)
        return data, None, (X, y, weights)
    if scoring.test and scoring.test_after:
        raise ValueError("Give either --test or --test-after, not both.")
    also = [*(scoring.by or ()), *split_column(scoring.test_after), *filter(None, [time])]
    data = read_outcome(file, outcome, reading, roles, also)
    later = None
    if scoring.test_after is not None:
        is_later = rows_after(data.aside, scoring.test_after)
        data, later = data.take(~is_later), data.take(is_later)
    return data, later, (data.X, data.y, data.weights)


def _out_of_bag(
    fitted: "FittedForest", data: "Labelled", scoring: Scoring, report: Path | None
) -> "Evaluated | None":
    from steadyforest.cli.scores import segment_columns
    from steadyforest.model.evaluation import Evaluation
    from steadyforest.present.scores import Evaluated, Result
    from steadyforest.present.terminal import notice

    dataset, origin, bags = fitted.training, fitted.provenance, fitted.model.bags
    assert dataset is not None
    assert origin is not None
    said = "There is no out-of-bag score: that takes several trees that leave rows out."
    if bags and bags.leave_rows_out and fitted.model.n_members > 1 and bags.n_rows > 1:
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
        Money(),
        Reading(),
        model,
        report=report,
    )
    print("\nOpen the report, then try:")
    _show("predict", model, table, "--seed-noise")


def _show(*words: object) -> None:
    print("$ steadyforest", visible(shlex.join(map(str, words))))
