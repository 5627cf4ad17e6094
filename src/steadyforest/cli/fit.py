"""`steadyforest fit`: a table in; a model, its score with its seed noise, and a report out."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from steadyforest.cli.methods import ForestFlags
from steadyforest.cli.options import Json, Outcome, Reading, Report, Scheduler, TableFile, flag
from steadyforest.cli.scheduler import on_cluster


def fit(
    file: TableFile,
    outcome: Outcome,
    forest: ForestFlags,
    reading: Reading,
    model: Annotated[Path | None, flag("Where to save the model.", "FILE")] = None,
    report: Report = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Fit a forest to a table, and score it out of bag with its seed noise."""
    from steadyforest._parallel import count_threads
    from steadyforest.cli.fit_text import print_fit
    from steadyforest.cli.inputs import check_writable, read_outcome
    from steadyforest.cli.printing import notice
    from steadyforest.data.examples import read_examples
    from steadyforest.evaluation.rows import Evaluation
    from steadyforest.model_file.estimators import Parts
    from steadyforest.model_file.saving import save
    from steadyforest.report.words import Result

    check_writable([model, report], [file])
    data = read_outcome(file, outcome, reading)
    name, (learner, parameters) = forest.name(data), forest.recipe(data)
    examples = read_examples(data.X, data.y, data.weights, kind=data.kind)
    with on_cluster(scheduler):
        fitted = replace(
            learner.learn(examples, forest.seed, count_threads(forest.jobs)), name=name
        )
    if model:
        save(Parts(name, parameters, fitted), model)
    else:
        notice("The model was not saved. To keep it, add --model FILE.")
    evaluation, result = Evaluation(fitted, examples, True), None
    try:
        result = Result.of(evaluation)
    except ValueError as error:
        said = "There is no out-of-bag score: that takes several trees that leave rows out."
        if report:
            raise ValueError(f"{said} So there is no report either.") from error
        notice(said)
    if report and result:
        from steadyforest.report.model_report import model_page

        model_page(parameters, evaluation, data.X, file.name, result).write(report)
    files = {"file": file, "model": model, "report": report}
    print_fit(evaluation, name, result, files, as_json)
