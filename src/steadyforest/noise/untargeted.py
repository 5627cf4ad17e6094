"""The seed noise of clusters and of filled-in cells."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steadyforest.data.matrix import dense_floats
from steadyforest.data.schema import values_as_given
from steadyforest.forest.noise import row_noise
from steadyforest.forest.proximities import Proximities
from steadyforest.forest.storage import pick_trees
from steadyforest.forest.tally import Tally
from steadyforest.forest.votes import votes_on
from steadyforest.learners.clusters import matched, spectral_clusters
from steadyforest.learners.contrast import Clustering
from steadyforest.learners.imputing import FittedImputer

_HALVES = 8


def cluster_rows(fitted: Clustering, X: Any) -> pd.DataFrame:
    """Cluster again with halves of the trees, which stray from the whole as that does from an
    endless forest. Two seeds are √2 times as far apart.
    """
    model, labels = fitted.model, fitted.labels
    matrix = fitted.rows(X)
    if matrix.shape[0] != len(labels) or model.n_trees < 2:
        raise ValueError("The seed noise of clusters takes the training rows, and 2 trees or more.")
    generator, strays = np.random.RandomState(0), np.zeros(len(labels))
    for _ in range(_HALVES // 2):
        for half in np.array_split(generator.permutation(model.n_trees), 2):
            part = replace(model, forest=pick_trees(model.forest, half), bags=None)
            by_leaf = Proximities(part, matrix, fitted.n_threads).by_leaf()
            strays += matched(spectral_clusters(by_leaf, labels.max() + 1), labels) != labels
    flips = np.minimum(math.sqrt(2) * strays / _HALVES, 1)
    return pd.DataFrame({"prediction": labels, "seed_se": np.nan, "flip_probability": flips})


def filled_cells(imputer: FittedImputer, X: Any) -> pd.DataFrame:
    """Return a line for each gap that is filled. Its row's other gaps are taken as filled."""
    if X is None:
        raise ValueError("An imputer does not hold its training rows. Give the rows as X.")
    matrix, imputation = dense_floats(imputer.conform(X)), imputer.imputation
    filled, schema = imputation.fill(matrix, imputer.n_threads), imputation.schema
    parts = []
    for column, model in imputation.models.items():
        rows = np.flatnonzero(np.isnan(matrix[:, column]))
        if len(rows):
            votes = votes_on(
                model, filled[np.ix_(rows, imputation.predictors(column))], imputer.n_threads
            )
            noise = row_noise(Tally(model.target, len(rows)).add(votes))
            values = np.asarray(values_as_given(schema, column, filled[rows, column]), object)
            figures = {"seed_se": noise.seed_se[:, 0], "flip_probability": noise.flips[:, 0]}
            cells = {"column": schema.name(column), "prediction": values} | figures
            parts.append(pd.DataFrame(cells, rows))
    if not parts:
        raise ValueError("These rows have no gap to fill, and so no seed noise.")
    return pd.concat(parts).sort_index(kind="stable")
