"""`steadyforest compare`, `update` and `drift`: what changes between models or tables."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import typer

from steadyforest.cli.options import (
    Ids,
    Jobs,
    Json,
    ModelFile,
    Outcome,
    Reading,
    Report,
    Roles,
    Seed,
    TableFile,
    TargetFlag,
    flag,
)

_OVER_THE_LIMIT = 3


def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The saved model that is in use.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The one that would replace it.")],
    file: TableFile,
    outcome: Outcome,
    roles: Roles,
    reading: Reading,
    out: Annotated[Path | None, flag("Write each row's two predictions as CSV.", "FILE")] = None,
    ids: Ids = None,
    report: Report = None,
    jobs: Jobs = -1,
    as_json: Json = False,
) -> None:
    """Show which decisions change between two models, and how much of that is the seed.

    If the table has the target, also show which model is better. Use rows that neither has seen.
    """
    from steadyforest.cli.comparing import compare_on, print_comparison, write_report
    from steadyforest.cli.outputs import check_writable, write_rows
    from steadyforest.cli.scores import load_to_predict
    from steadyforest.model.fitted import fitted_forest

    check_writable([out, report], [old, new, file])
    models = [fitted_forest(load_to_predict(path, jobs)) for path in (old, new)]
    found, table, passed = compare_on(models, file, outcome, reading, roles, ids or [])
    if out:
        write_rows(passed, found.rows, out)
    if report:
        write_report(report, found, {"Old": old, "New": new}, file, table)
    print_comparison(found, file, report, as_json)


@dataclass(frozen=True)
class Updating:
    max_churn: Annotated[
        float,
        flag("The share of decisions that may change; for numbers, of the SD.", "SHARE", min=0),
    ] = 0.01
    target: TargetFlag = None
    seed: Seed = 0


def update(
    old: ModelFile,
    file: TableFile,
    model: Annotated[Path, flag("Where to save the new model.", "FILE")],
    updating: Updating,
    roles: Roles,
    reading: Reading,
    jobs: Jobs = -1,
    as_json: Json = False,
) -> None:
    """Learn from a table of all today's training rows, changing few of a model's decisions."""
    import steadyforest
    from steadyforest._utils.text import listed
    from steadyforest.analysis.retraining.update import updatable
    from steadyforest.analysis.validation.leaks import warn_of_leaks
    from steadyforest.cli.inputs import read_to_score, typed_like
    from steadyforest.cli.outputs import check_writable
    from steadyforest.cli.scores import load_to_predict, provenance_of
    from steadyforest.model.fitted import fitted_forest, set_fitted
    from steadyforest.present.changes import update_lines
    from steadyforest.present.terminal import notice, print_json, print_lines

    check_writable([model], [old, file])
    estimator = load_to_predict(old, jobs)
    before = updatable(estimator)
    roles = replace(roles, exposure=roles.exposure or before.target.exposure)
    if origin := before.provenance:
        groups, weights = roles.groups or origin.groups, roles.weights or origin.weights
        roles = replace(roles, groups=groups, weights=weights)
        if origin.test_after:
            notice(f"The old model held out the rows after {origin.test_after}. All are used now.")
    outcome = Outcome(updating.target)
    data = read_to_score(file, before.model, outcome, reading, roles, unseen="learned")
    y = typed_like(data.y, before.target.output_names()) if before.target.has_classes else data.y
    more = {
        "sample_weight": data.weights,
        "groups": data.groups_or(roles),
        "exposure": data.exposure,
        "random_state": updating.seed,
    }
    estimator = steadyforest.update(estimator, data.X, y, updating.max_churn, **more)
    fitted = fitted_forest(estimator)
    known = before.target.output_names()
    if fitted.target.n_slots > len(known):
        new = [label for label in fitted.target.output_names() if label not in known]
        notice(f"The target has classes that the old model lacks: {listed(new)}.")
    warn_of_leaks(fitted.training_data())
    origin = provenance_of(
        file, fitted.model, len(y), roles, None, updating, reading, start=("update", old.name)
    )
    estimator.n_jobs = -1
    steadyforest.save(set_fitted(estimator, replace(fitted, provenance=origin)), model)
    record, n_trees = estimator.update_, fitted.model.n_members
    if as_json:
        print_json(
            {"file": file.name, "rows": len(y), "trees": n_trees, "model": str(model)} | record
        )
        return
    added = "" if record["rows_added"] is None else f", of which {record['rows_added']:,} are new"
    lines = {"Read": f"{file.name}: {len(y):,} rows{added}"}
    print_lines(lines | update_lines(record, fitted.model) | {"Model": str(model)})


def drift(
    model: ModelFile,
    file: TableFile,
    reading: Reading,
    limit: Annotated[
        float | None,
        flag(
            "Exit with 3 if the PSI of the predictions, or of a key column, is above this.",
            "PSI",
            min=0,
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show how far the columns and the predictions have moved since training."""
    import steadyforest
    from steadyforest.analysis.validation.stability import USUAL_LIMIT
    from steadyforest.cli.inputs import model_columns, read_for_model, require_rows
    from steadyforest.cli.scores import load_to_predict
    from steadyforest.model.fitted import fitted_forest
    from steadyforest.present.changes import stability_lines
    from steadyforest.present.summaries import print_drift, records
    from steadyforest.present.terminal import print_json, print_lines

    fitted = fitted_forest(load_to_predict(model, -1))
    rows = require_rows(read_for_model(file, fitted.schema, reading, unseen="kept"), file)
    X = model_columns(rows, fitted.schema)
    table = steadyforest.drift(fitted, X, USUAL_LIMIT if limit is None else limit)
    if as_json:
        print_json({"file": file.name, "rows": len(X), **table.attrs, "drift": records(table)})
    else:
        print_lines({"Read": f"{file.name}: {len(X):,} rows"} | stability_lines(table))
        print_drift(table, None)
    if limit is not None and table.attrs["over_limit"]:
        raise typer.Exit(_OVER_THE_LIMIT)
