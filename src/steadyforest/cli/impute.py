"""`steadyforest impute`: a table with its gaps filled."""

import sys
from pathlib import Path
from typing import Annotated, Any

import steadyforest
from steadyforest.cli.options import Ids, Jobs, Out, Reading, Report, Seed, TableFile, flag


def impute(
    file: TableFile,
    reading: Reading,
    out: Out = None,
    ids: Ids = None,
    trees: Annotated[int, flag("Trees for each column.", "N", min=1)] = 100,
    model: Annotated[Path | None, flag("Where to save the imputer.", "FILE")] = None,
    using: Annotated[
        Path | None, flag("Use a saved imputer. Only its columns and --id are written.", "FILE")
    ] = None,
    report: Report = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
) -> None:
    """Fill each missing cell from the rest of its row, and write the table as CSV."""
    from steadyforest.cli.inputs import read_like, read_with_ids, require_rows, typed_as
    from steadyforest.cli.outputs import check_writable, write_rows
    from steadyforest.cli.printing import notice
    from steadyforest.evaluation.access import fit_of
    from steadyforest.report.other_reports import imputation_page

    check_writable([out, model, report], [file, *filter(None, [using])])
    if using:
        imputer = steadyforest.load(using)
        if not isinstance(imputer, steadyforest.ForestImputer) or not fit_of(imputer).schema.names:
            raise ValueError(f"{using} holds no imputer with named columns.")
        schema = fit_of(imputer).schema
        imputer.n_jobs, types = jobs, typed_as(schema, schema.names)
        wanted = dict.fromkeys(ids or (), "text") | types
        table = require_rows(read_like(file, schema, reading, list(wanted), wanted), file)
        passed, X = table.drop(columns=list(types)), table[list(types)]
    else:
        passed, X = read_with_ids(file, reading, ids or [])
        verbose = sys.stderr.isatty()
        imputer = steadyforest.ForestImputer(trees, n_jobs=jobs, random_state=seed, verbose=verbose)
        imputer.fit(X)
    _refuse_long_numbers(X)
    filled = imputer.transform(X)
    page = imputation_page(imputer, X, filled, file.name)
    notice(page.verdict[0])
    if model:
        steadyforest.save(imputer, model)
    if report:
        page.write(report)
    zoned = {name: filled[name].dt.tz_localize("UTC") for name in X.attrs.get("utc", ())}
    write_rows(passed, filled.assign(**zoned).apply(_whole_if_it_was), out)


def _whole_if_it_was(column: Any) -> Any:
    """Gaps had made floats of whole numbers."""
    return column.astype("Int64") if column.dtype.kind == "f" and _all_whole(column) else column


def _refuse_long_numbers(X: Any) -> None:
    for name, column in X.select_dtypes("float").items():
        if column.abs().max() >= 2**53 and column.abs().max() < 1e20:
            raise ValueError(
                f"Column {name!r} has numbers too long to be written back exactly. If they are "
                f"codes, pass them through with --id {name!r}."
            )


def _all_whole(column: Any) -> bool:
    known = column.dropna()
    return bool(((known % 1 == 0) & (known.abs() < 2**53)).all())
