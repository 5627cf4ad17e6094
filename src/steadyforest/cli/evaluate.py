"""`steadyforest evaluate` and `explain`: a saved model's scores, and the columns that it uses."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from steadyforest.cli.options import (
    At,
    By,
    Jobs,
    Json,
    MetricName,
    ModelFile,
    Money,
    Outcome,
    Positive,
    Reading,
    Report,
    Roles,
    TableFile,
    Threshold,
    flag,
)

_MOST_PRINTED = 20


def evaluate(
    model: ModelFile,
    file: TableFile,
    outcome: Outcome,
    roles: Roles,
    money: Money,
    reading: Reading,
    by: By = None,
    at: At = None,
    metric: MetricName = None,
    positive: Positive = None,
    threshold: Threshold = None,
    report: Report = None,
    jobs: Jobs = -1,
    as_json: Json = False,
) -> None:
    """Score a model on a labelled file, with each score's seed noise and sampling interval.

    The file that it was fitted on is judged out of bag, and any other as new rows.
    """
    from steadyforest.cli.outputs import check_writable
    from steadyforest.cli.scores import (
        costs_in,
        decide_as,
        load_to_predict,
        score_file,
        write_report,
    )
    from steadyforest.present.summaries import print_evaluation

    check_writable([report], [model, file])
    estimator = load_to_predict(model, jobs)
    decide_as(estimator, positive, threshold)
    costs = costs_in(money, threshold)
    evaluated = score_file(estimator, file, outcome, reading, roles, by or [], metric, costs)
    evaluated = evaluated.with_risks(at)
    if report:
        write_report(report, estimator.get_params(deep=False), evaluated)
    print_evaluation(evaluated, report, as_json)


def explain(
    model: ModelFile,
    file: TableFile,
    outcome: Outcome,
    roles: Roles,
    reading: Reading,
    report: Annotated[
        Path | None,
        flag("The report. By default the model's name, with .html.", "FILE"),
    ] = None,
    top: Annotated[int, flag("The k of the chance to be in the top k.", "K", min=1)] = 5,
    conditional: Annotated[
        bool, flag("Measure what each column adds to related ones.", None, "--conditional")
    ] = False,
    tree: Annotated[int | None, flag("Also print the top of this tree, from 0.", "N")] = None,
    jobs: Jobs = -1,
    as_json: Json = False,
) -> None:
    """Rank a model's columns and write its report.

    The file that it was fitted on is judged out of bag, and any other as new rows.
    """
    from steadyforest._utils.text import visible
    from steadyforest.analysis.explain.outline import tree_text
    from steadyforest.analysis.importance.importance import importance_in
    from steadyforest.cli.outputs import check_writable, keeping_a_copy
    from steadyforest.cli.scores import load_to_predict, score_file, write_report
    from steadyforest.present.report.columns import NO_SKILL, NO_TEST
    from steadyforest.present.summaries import result_facts, result_lines
    from steadyforest.present.terminal import print_json, print_lines, print_table

    is_named, report = report is not None, report or model.with_suffix(".html")
    check_writable([report], [model, file])
    estimator = load_to_predict(model, jobs)
    drawn = "" if tree is None else tree_text(estimator, tree)
    evaluated = score_file(estimator, file, outcome, reading, roles, [], None).with_risks()
    result, evaluation = evaluated.result, (evaluated.interpolation or evaluated).evaluation
    importance = importance_in(evaluation, None, top, conditional)
    with nullcontext() if is_named else keeping_a_copy(report):
        write_report(report, estimator.get_params(deep=False), evaluated, importance=importance)
    if as_json:
        columns = importance.reset_index().to_dict("records")
        facts = {"report": str(report), "tree": drawn or None, "importance": columns}
        print_json(result_facts(result) | importance.attrs | facts)
        return
    print_lines(result_lines(result) | {"Report": str(report)})
    print()
    rows = [
        [f"{name}", f"{mean:.4g}", f"{se:.2g}", f"{rank}", f"{low} to {high}", f"{chance:.0%}"]
        for name, mean, se, rank, low, high, chance, _ in importance[:_MOST_PRINTED].itertuples()
    ]
    print_table(["column", "importance", "seed SE", "rank", "other seeds", f"in top {top}"], rows)
    print("", NO_TEST if result.has_skill else NO_SKILL, sep="\n")
    if drawn:
        print("", *map(visible, drawn.split("\n")), sep="\n")
