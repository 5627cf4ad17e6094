"""Which rows a forest treats alike, and which stand apart."""

from typing import Any, overload

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from steadyforest._utils.checks import check_memory, notify, whole
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.data.matrix import Matrix
from steadyforest.kernels.arrays import Floats
from steadyforest.model.fitted import FittedForest, fitted_forest
from steadyforest.model.proximities import Proximities
from steadyforest.training.clustering import Clustering, scaling

_MOST_DENSE_ROWS = 30_000
_POINTS_FOR_TEN = 5


@overload
def proximity(
    model: Any, X: Any = None, *, n_neighbors: None = None, out_of_bag: bool = False
) -> Floats: ...
@overload
def proximity(
    model: Any, X: Any = None, *, n_neighbors: int, out_of_bag: bool = False
) -> csr_array: ...
def proximity(
    model: Any, X: Any = None, *, n_neighbors: int | None = None, out_of_bag: bool = False
) -> Any:
    """Return, for each pair of rows, the share of trees in which they share a leaf.

    Parameters
    ----------
    model : fitted forest
        The forest whose trees are asked.
    X : table, optional
        By default the training rows.
    n_neighbors : int, optional
        Keep only each row's closest other rows, in a sparse array. Past 30,000 rows it is needed.
    out_of_bag : bool, default=False
        Score each pair only by the trees that were grown on neither. X must then be the training
        rows, in their order.

    Returns
    -------
    ndarray or scipy.sparse.csr_array of shape (n_rows, n_rows)
        Sparse if `n_neighbors` is given.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestClassifier(random_state=0).fit(X, y)
    >>> sf.proximity(model)[0, [0, 1, 149]].round(1)  # Itself, its own species and another.
    array([1., 1., 0.])
    >>> sf.proximity(model, n_neighbors=5).nnz
    750
    """
    fitted = fitted_forest(model).on_sample()
    matrix = fitted.rows(X)
    n_rows = matrix.shape[0]
    if n_neighbors is not None:
        n_neighbors = whole("n_neighbors", n_neighbors, 1)
        check_memory(32 * n_rows * min(n_neighbors, n_rows), "So many neighbours", "Ask for fewer")
        return _proximities_of(fitted, matrix, out_of_bag).nearest(n_neighbors)
    if n_rows > _MOST_DENSE_ROWS:
        raise ValueError(
            f"All proximities of {n_rows:,} rows would take {8e-9 * n_rows**2:,.0f} GB, and the "
            f"limit is {_MOST_DENSE_ROWS:,} rows. Pass n_neighbors for each row's closest."
        )
    check_memory(8 * n_rows**2, f"All proximities of {n_rows:,} rows", "Pass n_neighbors")
    return _proximities_of(fitted, matrix, out_of_bag).dense()


def outlier_scores(model: Any, X: Any = None, y: Any = None) -> Floats:
    """Return how far each row stands from the others of its class (Breiman and Cutler).

    A row's closeness is the sum of its squared proximities to them. It scores 0 if that is its
    class's median, and 5 more for each factor of ten below. Scores above 10 deserve a look: about
    one row in a hundred of clean classes has one, and most wrong labels do if classes are distinct.

    Parameters
    ----------
    model : fitted forest
        The forest whose trees are asked.
    X : table, optional
        By default the training rows.
    y : array_like, optional
        The classes. By default those of the training rows; with X alone, all rows are one class.

    Returns
    -------
    ndarray of shape (n_rows,)
        The greater, the further apart.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> y[7] = 2  # A wrong label.
    >>> model = sf.RandomForestClassifier(random_state=0).fit(X, y)
    >>> print(sf.outlier_scores(model).argmax())
    7
    """
    fitted = fitted_forest(model).on_sample()
    matrix = fitted.rows(X)
    if X is None and y is None and fitted.target.has_classes and not isinstance(fitted, Clustering):
        y = fitted.training_data().y[0]
    groups = np.zeros(matrix.shape[0], np.int64)
    if y is not None:
        if np.shape(y) != groups.shape:
            raise ValueError(f"y has shape {np.shape(y)}, but there are {len(groups)} rows.")
        groups = pd.factorize(np.asarray(y))[0].astype(np.int64)
    around = _proximities_of(fitted, matrix)
    # A row that never met its class counts as having half a meeting, not as infinitely far.
    closeness = np.maximum(around.sums_of_squares(groups), (2 * around.model.n_trees) ** -2)
    # Distances in median absolute deviations, as Breiman had them, are long-tailed in any class.
    apart = pd.Series(-_POINTS_FOR_TEN * np.log10(closeness))
    return (apart - apart.groupby(groups).transform("median")).to_numpy()


def coordinates_of(fitted: FittedForest, matrix: Matrix) -> Floats:
    """Return rows by two, close where proximity is high. Training rows are placed out of bag."""
    fitted = fitted.on_sample()
    bags, out_of_bag = fitted.model.bags, False
    if bags is not None and not isinstance(fitted, Clustering):
        out_of_bag = bags.leave_rows_out and bags.fingerprint.same_cells(Fingerprint.of(matrix))
        if not out_of_bag and bags.training_rows(matrix).any():
            notify(
                "These rows hold training rows that cannot be placed out of bag. Trees part those "
                "by their labels, so even random labels would form clouds."
            )
    return scaling(_proximities_of(fitted, matrix, out_of_bag).by_leaf(), 2)


def _proximities_of(fitted: FittedForest, matrix: Matrix, out_of_bag: bool = False) -> Proximities:
    in_bag = None
    if out_of_bag:
        bags, n_rows = fitted.model.usable_bags(), fitted.n_training_rows
        if matrix.shape[0] != n_rows or not bags.fingerprint.same_cells(Fingerprint.of(matrix)):
            raise ValueError(f"out_of_bag=True needs the {n_rows:,} training rows, in their order.")
        in_bag = bags.membership(n_threads=fitted.n_threads)
    return Proximities(fitted.model, matrix, fitted.n_threads, in_bag)
