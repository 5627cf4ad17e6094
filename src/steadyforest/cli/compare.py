"""`steadyforest compare`: what changes when one saved model takes another's place."""

from pathlib import Path
from typing import Annotated

import typer

from steadyforest.cli.options import (
    Ids,
    Jobs,
    Json,
    Outcome,
    Reading,
    Report,
    Roles,
    TableFile,
    flag,
)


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
    from steadyforest.cli.loading import load_to_predict
    from steadyforest.cli.outputs import check_writable, write_rows
    from steadyforest.evaluation.access import fitted_forest

    check_writable([out, report], [old, new, file])
    models = [fitted_forest(load_to_predict(path, jobs)) for path in (old, new)]
    found, table, passed = compare_on(models, file, outcome, reading, roles, ids or [])
    if out:
        write_rows(passed, found.rows, out)
    if report:
        write_report(report, found, {"Old": old, "New": new}, file, table)
    print_comparison(found, file, report, as_json)
