"""`steadyforest impute`: a table with its gaps filled."""

import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import steadyforest
from steadyforest._habits import Habits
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
    from steadyforest.cli.inputs import (
        read,
        read_like,
        read_with_ids,
        readable_twice,
        require_rows,
        typed_as,
    )
    from steadyforest.cli.outputs import check_writable, write_rows
    from steadyforest.cli.printing import notice
    from steadyforest.evaluation.access import fit_of
    from steadyforest.report.other_reports import imputation_page
    from steadyforest.tables.filled_cells import as_written

    check_writable([out, model, report], [file, *filter(None, [using])])
    source, file = file.name, readable_twice(file)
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
    filled = imputer.transform(X)
    page = imputation_page(imputer, X, filled, source)
    notice(page.verdict[0])
    if model:
        steadyforest.save(imputer, model)
    if report:
        page.write(report)
    as_text = replace(reading, types=None)
    with warnings.catch_warnings(action="ignore"):  # They were given when it was first read.
        usual = fit_of(imputer).schema.habits or Habits()
        how = {"columns": list(X), "keep_empty_rows": True, "usual": usual}
        cells = read(file, as_text, types=dict.fromkeys(X, "text"), **how)
    write_rows(passed, as_written(cells, X, filled), out)
