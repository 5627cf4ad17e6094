"""`steadyforest cluster` and `impute`: the commands that need no target."""

import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import steadyforest
from steadyforest._utils.table_format import TableFormat
from steadyforest.cli.options import Ids, Jobs, Out, Reading, Report, Seed, TableFile, flag

_ON_DRAWS = (
    "The {} completed tables stand one below another. Analyse each value of 'draw' apart, and pool "
    "the results by Rubin's rules: sf.pool does that, and says whether more draws are needed."
)


def cluster(
    file: TableFile,
    reading: Reading,
    clusters: Annotated[int, flag("The number of clusters.", "N", min=1)] = 2,
    trees: Annotated[int, flag("The number of trees.", "N", min=2)] = 500,
    out: Out = None,
    ids: Ids = None,
    model: Annotated[Path | None, flag("Where to save the model.", "FILE")] = None,
    report: Report = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
) -> None:
    """Give each row a cluster, its flip probability, an outlier score and two coordinates."""
    import pandas as pd

    from steadyforest.cli.inputs import read_with_ids
    from steadyforest.cli.outputs import check_writable, write_rows
    from steadyforest.present.report.others import cluster_page, cluster_sentences
    from steadyforest.present.terminal import notice

    check_writable([out, model, report], [file])
    passed, X = read_with_ids(file, reading, ids or [])
    forest = steadyforest.UnsupervisedForest(
        clusters, n_estimators=trees, n_jobs=jobs, random_state=seed, verbose=sys.stderr.isatty()
    ).fit(X)
    noise = steadyforest.seed_noise(forest)
    notice(" ".join(cluster_sentences(forest, noise)))
    if model:
        steadyforest.save(forest, model)
    if report:
        cluster_page(forest, X, noise, file.name).write(report)
    columns = {
        "cluster": forest.labels_,
        "flip_probability": noise.rows["flip_probability"],
        "outlier_score": steadyforest.outlier_scores(forest, y=forest.labels_),
        "scaling_1": forest.embedding_[:, 0],
        "scaling_2": forest.embedding_[:, 1],
    }
    write_rows(passed, pd.DataFrame(columns), out)


def impute(
    file: TableFile,
    reading: Reading,
    out: Out = None,
    ids: Ids = None,
    trees: Annotated[int, flag("Trees for each column.", "N", min=1)] = 100,
    draws: Annotated[
        int | None, flag("Write so many completed tables, for multiple imputation.", "N", min=2)
    ] = None,
    model: Annotated[Path | None, flag("Where to save the imputer.", "FILE")] = None,
    using: Annotated[
        Path | None, flag("Use a saved imputer. Only its columns and --id are written.", "FILE")
    ] = None,
    report: Report = None,
    seed: Seed = 0,
    jobs: Jobs = -1,
) -> None:
    """Fill each missing cell from the rest of its row, and write the table as CSV."""
    import pandas as pd

    from steadyforest.cli.inputs import (
        read,
        read_like,
        read_with_ids,
        readable_twice,
        require_rows,
        typed_as,
    )
    from steadyforest.cli.outputs import check_writable, write_rows
    from steadyforest.io.tables.writing import as_written
    from steadyforest.model.fitted import get_fitted
    from steadyforest.present.report.others import imputation_page
    from steadyforest.present.terminal import notice

    check_writable([out, model, report], [file, *filter(None, [using])])
    source, file = file.name, readable_twice(file)
    if using:
        imputer = steadyforest.load(using)
        if (
            not isinstance(imputer, steadyforest.ForestImputer)
            or not get_fitted(imputer).schema.names
        ):
            raise ValueError(f"{using} holds no imputer with named columns.")
        schema = get_fitted(imputer).schema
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
    drawn = imputer.set_params(random_state=seed).draw(X, draws) if draws else []
    page = imputation_page(imputer, X, filled, source)
    notice(_ON_DRAWS.format(draws) if draws else next(iter(page.verdict)))
    if model:
        steadyforest.save(imputer, model)
    if report:
        page.write(report)
    as_text = replace(reading, types=None)
    with warnings.catch_warnings(action="ignore"):  # They were given when it was first read.
        usual = get_fitted(imputer).schema.table_format or TableFormat()
        how = {"columns": list(X), "keep_empty_rows": True, "usual": usual}
        cells = read(file, as_text, types=dict.fromkeys(X, "text"), **how)
    if not draws:
        write_rows(passed, as_written(cells, X, filled), out)
        return
    tables = pd.concat([as_written(cells, X, table) for table in drawn], ignore_index=True)
    numbers = pd.Series(tables.index // len(X) + 1, name="draw")
    write_rows(
        pd.concat([numbers, pd.concat([passed] * draws, ignore_index=True)], axis=1), tables, out
    )
