"""Which rows a forest treats alike, and which stand apart."""

from typing import Any

import numpy as np
import pandas as pd

from steadyforest.data.examples import sampled_checksums
from steadyforest.data.limits import check_memory
from steadyforest.data.matrix import Matrix
from steadyforest.estimators.trial import fitted_model, training_examples, training_matrix
from steadyforest.forest.proximities import Proximities
from steadyforest.forest.settings import whole
from steadyforest.kernels.arrays import Floats

_MOST_DENSE_ROWS = 30_000


def proximity(
    model: Any, X: Any = None, *, n_neighbors: int | None = None, out_of_bag: bool = False
) -> Any:
    """Return, for each pair of rows, the share of trees in which they share a leaf.

    Parameters
    ----------
    model : fitted forest
    X : table, optional
        By default the training rows.
    n_neighbors : int, optional
        Keep only each row's closest other rows, in a sparse array. Past 30,000 rows it is needed.
    out_of_bag : bool, default=False
        Judge each pair only by the trees that were grown on neither. X must then be the training
        rows, in their order.

    Returns
    -------
    ndarray or scipy.sparse.csr_array of shape (n_rows, n_rows)
    """
    matrix = _rows(model, X)
    n_rows = matrix.shape[0]
    if n_neighbors is not None:
        n_neighbors = whole("n_neighbors", n_neighbors, 1)
        check_memory(32 * n_rows * min(n_neighbors, n_rows), "So many neighbours", "Ask for fewer")
        return proximities_of(model, matrix, out_of_bag).nearest(n_neighbors)
    if n_rows > _MOST_DENSE_ROWS:
        raise ValueError(
            f"All proximities of {n_rows:,} rows would take {8e-9 * n_rows**2:,.0f} GB, and the "
            f"limit is {_MOST_DENSE_ROWS:,} rows. Pass n_neighbors for each row's closest."
        )
    check_memory(8 * n_rows**2, f"All proximities of {n_rows:,} rows", "Pass n_neighbors")
    return proximities_of(model, matrix, out_of_bag).dense()


def outlier_scores(model: Any, X: Any = None, y: Any = None) -> Floats:
    """Return how far each row stands from the others of its class (Breiman and Cutler).

    The raw measure is 1 over the row's summed squared proximities to them. It is then given in
    median absolute deviations from the class's median. Scores above about 10 deserve a look.

    Parameters
    ----------
    model : fitted forest
    X : table, optional
        By default the training rows.
    y : array-like, optional
        The classes. By default those of the training rows; with X alone, all rows are one class.
    """
    matrix = _rows(model, X)
    if X is None and y is None and hasattr(model, "classes_"):
        y = training_examples(model).y[0]
    groups = np.zeros(matrix.shape[0], np.int64)
    if y is not None:
        if np.shape(y) != groups.shape:
            raise ValueError(f"y has shape {np.shape(y)}, but there are {len(groups)} rows.")
        groups = pd.factorize(np.asarray(y))[0].astype(np.int64)
    around = proximities_of(model, matrix)
    # A row that never met its class counts as having half a meeting, not as infinitely far.
    raw = pd.Series(
        1 / np.maximum(around.sums_of_squares(groups), (2 * around.model.n_trees) ** -2)
    )
    apart = raw - raw.groupby(groups).transform("median")
    sizes = apart.abs().groupby(groups)
    scale = sizes.transform("median").where(lambda mad: mad > 0, sizes.transform("mean"))
    return (apart / scale.where(scale > 0, 1)).to_numpy()


def proximities_of(model: Any, matrix: Matrix, out_of_bag: bool = False) -> Proximities:
    fitted, in_bag = fitted_model(model), None
    if out_of_bag:
        bags = fitted.usable_bags()
        # An unsupervised forest's bags go on to the shuffled copy of the rows.
        n_rows = len(model.labels_) if hasattr(model, "labels_") else bags.n_rows
        if matrix.shape[0] != n_rows or sampled_checksums(matrix) != list(bags.fingerprint[1:]):
            raise ValueError(f"out_of_bag=True needs the {n_rows:,} training rows, in their order.")
        in_bag = bags.membership(n_threads=model._n_threads)
    return Proximities(fitted, matrix, model._n_threads, in_bag)


def _rows(model: Any, X: Any) -> Matrix:
    fitted_model(model)
    return training_matrix(model) if X is None else model._conform(X)
