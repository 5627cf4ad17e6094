"""`steadyforest evaluate`: a saved model's scores on a labelled file."""

from steadyforest.cli.options import (
    By,
    Jobs,
    Json,
    MetricName,
    ModelFile,
    Outcome,
    Positive,
    Reading,
    Report,
    Roles,
    TableFile,
    Threshold,
)


def evaluate(
    model: ModelFile,
    file: TableFile,
    outcome: Outcome,
    roles: Roles,
    reading: Reading,
    by: By = None,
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
    from steadyforest.cli.evaluate_text import print_evaluation
    from steadyforest.cli.judging import judge_file, write_report
    from steadyforest.cli.loading import decide_as, load_to_predict
    from steadyforest.cli.outputs import check_writable

    check_writable([report], [model, file])
    estimator = load_to_predict(model, jobs)
    decide_as(estimator, positive, threshold)
    judged = judge_file(estimator, file, outcome, reading, roles, by or [], metric)
    if report:
        write_report(report, estimator.get_params(deep=False), judged)
    print_evaluation(judged, report, as_json)
