"""`steadyforest cluster`: groups of like rows, without a target."""

import sys
from pathlib import Path
from typing import Annotated

import steadyforest
from steadyforest.cli.options import Ids, Jobs, Out, Reading, Report, Seed, TableFile, flag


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
    from steadyforest.cli.printing import notice
    from steadyforest.report.other_reports import cluster_page, cluster_sentences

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
