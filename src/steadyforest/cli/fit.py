"""`steadyforest fit`: a table in; a model, its score with its seed noise, and a report out."""

from pathlib import Path
from typing import Annotated

from steadyforest.cli.methods import Forest
from steadyforest.cli.options import Json, Outcome, Reading, Report, Scheduler, TableFile, flag
from steadyforest.cli.scheduler import on_cluster


def fit(
    file: TableFile,
    outcome: Outcome,
    forest: Forest,
    reading: Reading,
    model: Annotated[Path | None, flag("Where to save the model.", "FILE")] = None,
    report: Report = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Fit a forest to a table, and score it out of bag with its seed noise."""
    from steadyforest.cli.fit_text import print_fit
    from steadyforest.cli.inputs import check_writable, read_outcome
    from steadyforest.cli.printing import notice
    from steadyforest.estimators.trial import Trial
    from steadyforest.files.models import save
    from steadyforest.forest.pool import count_threads
    from steadyforest.report.words import Result

    check_writable([model, report], [file])
    data = read_outcome(file, outcome, reading)
    with on_cluster(scheduler):
        fitted, grown, examples = forest.fitted_to(data, light=report is None)
    if model:
        save(fitted, model)
    else:
        notice("The model was not saved. To keep it, add --model FILE.")
    trial, result = Trial(grown, examples, True, count_threads(forest.jobs)), None
    try:
        result = Result.of(trial)
    except ValueError as error:
        said = "There is no out-of-bag score: that takes several trees that leave rows out."
        if report:
            raise ValueError(f"{said} So there is no report either.") from error
        notice(said)
    if report and result:
        from steadyforest.report.model_report import model_page

        model_page(fitted, trial, data.X, file.name, result).write(report)
    files = {"file": file, "model": model, "report": report}
    print_fit(trial, forest.name(data), result, files, as_json)
