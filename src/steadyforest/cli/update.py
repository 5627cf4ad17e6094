"""`steadyforest update`: a model and today's table in; a model that decides much the same out."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from steadyforest.cli.options import (
    Jobs,
    Json,
    ModelFile,
    Outcome,
    Reading,
    Roles,
    Seed,
    TableFile,
    Target,
    flag,
)


@dataclass(frozen=True)
class Updating:
    max_churn: Annotated[
        float,
        flag("The share of decisions that may change; for numbers, of the SD.", "SHARE", min=0),
    ] = 0.01
    target: Target = None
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
    from steadyforest._words import listed
    from steadyforest.cli.inputs import read_to_judge, typed_like
    from steadyforest.cli.loading import load_to_predict
    from steadyforest.cli.outputs import check_writable
    from steadyforest.cli.printing import notice, print_json, print_lines
    from steadyforest.cli.recording import provenance_of
    from steadyforest.evaluation.access import fitted_forest, hold
    from steadyforest.report.change_words import update_lines
    from steadyforest.retraining.update import updatable
    from steadyforest.validation.leaks import warn_of_leaks

    check_writable([model], [old, file])
    estimator = load_to_predict(old, jobs)
    before = updatable(estimator)
    if origin := before.provenance:
        groups, weights = roles.groups or origin.groups, roles.weights or origin.weights
        roles = replace(roles, groups=groups, weights=weights)
        if origin.test_after:
            notice(f"The old model held out the rows after {origin.test_after}. All are used now.")
    outcome = Outcome(updating.target)
    data = read_to_judge(file, before.model, outcome, reading, roles, unseen="learned")
    y = typed_like(data.y, before.target.output_names()) if before.target.classes else data.y
    more = {
        "sample_weight": data.weights,
        "groups": data.groups_or(roles),
        "random_state": updating.seed,
    }
    estimator = steadyforest.update(estimator, data.X, y, updating.max_churn, **more)
    fitted = fitted_forest(estimator)
    known = before.target.output_names()
    if fitted.target.n_slots > len(known):
        new = [label for label in fitted.target.output_names() if label not in known]
        notice(f"The target has classes that the old model lacks: {listed(new)}.")
    warn_of_leaks(fitted.training_examples())
    origin = provenance_of(
        file, fitted.model, len(y), roles, None, updating, reading, start=("update", old.name)
    )
    estimator.n_jobs = -1
    steadyforest.save(hold(estimator, replace(fitted, provenance=origin)), model)
    record, n_trees = estimator.update_, fitted.model.n_trees
    if as_json:
        print_json(
            {"file": file.name, "rows": len(y), "trees": n_trees, "model": str(model)} | record
        )
        return
    added = "" if record["rows_added"] is None else f", of which {record['rows_added']:,} are new"
    lines = {"Read": f"{file.name}: {len(y):,} rows{added}"}
    print_lines(lines | update_lines(record, fitted.target, n_trees) | {"Model": str(model)})
