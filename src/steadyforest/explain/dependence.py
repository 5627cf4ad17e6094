"""Partial dependence, with its seed noise."""

from typing import Any

import numpy as np
import pandas as pd

from steadyforest._checks import whole
from steadyforest._parallel import in_order, slices
from steadyforest.data.matrix import Matrix, is_sparse
from steadyforest.data.schema import Schema, find_columns, values_as_given
from steadyforest.evaluation.access import fitted_forest
from steadyforest.forest.model import Model
from steadyforest.forest.narrowing import narrowed
from steadyforest.kernels.arrays import Floats
from steadyforest.kernels.dependence import add_over_grid

_TREES_IN_A_TASK = 16
_TAIL = 0.025  # of the rows, beyond each end of the grid


def partial_dependence(
    model: Any, column: Any, X: Any = None, *, n_values: int = 25, max_rows: int = 1000
) -> pd.DataFrame:
    """Return the mean prediction when all rows are given the same value in one column.

    Parameters
    ----------
    model : fitted forest or tree
        The model to explain.
    column : str or int
        A name or a position.
    X : table, optional
        The rows to average over. By default the training rows.
    n_values : int, default=25
        The most values to try: quantiles from 2.5% to 97.5%, or the commonest categories.
    max_rows : int, default=1000
        A larger X is sampled down to this, in the same way for every seed.

    Returns
    -------
    DataFrame
        Indexed by the column's values. `output` is the class or the target; of two classes only
        the second is listed. `dependence` is its mean probability or value, and `seed_se` the SD
        of that between seeds.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestRegressor(random_state=0).fit(X, y)
    >>> table = sf.partial_dependence(model, "bmi", n_values=3)
    >>> list(table.columns)
    ['output', 'dependence', 'seed_se']
    >>> table["dependence"].is_monotonic_increasing
    True
    """
    fitted = fitted_forest(model)
    matrix = fitted.rows(X)
    [position] = find_columns(fitted.schema, [column])
    sizes = whole("n_values", n_values, 2, 1000), whole("max_rows", max_rows, 1)
    return dependence_in(fitted.model, matrix, position, *sizes, fitted.n_threads)


def dependence_in(
    model: Model, matrix: Matrix, column: int, n_values: int, max_rows: int, n_threads: int
) -> pd.DataFrame:
    grid = _grid(matrix, model.schema, column, n_values)
    rows = np.sort(np.random.RandomState(0).permutation(matrix.shape[0])[:max_rows])
    narrow = narrowed(model.forest, matrix.shape[1])
    cells = narrow.cells(matrix.tocsr() if is_sparse(matrix) else matrix, rows, model.schema)
    place = int(np.searchsorted(narrow.columns, column)) if column in narrow.columns else -1

    def by_tree(trees: slice) -> Floats:
        sums = np.zeros((trees.stop - trees.start, len(grid), model.target.n_slots))
        order, stack = np.arange(len(grid)), np.empty((len(grid), 3), np.int64)
        add_over_grid(narrow.forest, trees.start, cells, place, grid, order, stack, sums)
        return sums / len(rows)

    # Measured from the first tree, so that an offset in the target costs no accuracy.
    first = by_tree(slice(0, 1))[0]
    total, squares, n_trees = np.zeros_like(first), np.zeros_like(first), model.n_trees
    for part in in_order(by_tree, slices(n_trees, _TREES_IN_A_TASK), n_threads):
        total += (part - first).sum(axis=0)
        squares += np.square(part - first).sum(axis=0)
    variance = np.maximum(squares - total**2 / n_trees, 0) / (n_trees - 1 or np.nan)

    outputs = model.target.output_names()
    shown = slice(1, 2) if model.target.classes and len(outputs) == 2 else slice(None)
    values = pd.Index(values_as_given(model.schema, column, grid), name=model.schema.name(column))
    figures = {"dependence": first + total / n_trees, "seed_se": np.sqrt(variance / n_trees)}
    table = pd.DataFrame(
        {"output": pd.Series(outputs[shown]).repeat(len(grid)).to_numpy()}
        | {name: figure[:, shown].T.ravel() for name, figure in figures.items()},
        values[np.tile(np.arange(len(grid)), len(outputs[shown]))],
    )
    table.attrs["probability"] = model.target.classes is not None
    return table


def _grid(matrix: Matrix, schema: Schema, column: int, n_values: int) -> Floats:
    cells = matrix.tocsc()[:, [column]].toarray() if is_sparse(matrix) else matrix[:, column]
    cells = cells[np.isfinite(cells)].astype(np.float64)
    if not len(cells):
        raise ValueError(f"Column {schema.name(column)!r} has no values in these rows.")
    distinct, counts = np.unique(cells, return_counts=True)
    if len(distinct) <= n_values:
        return distinct
    if column in schema.levels:
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:n_values]])
    # A value that fills most of a column, often 0, would take up the whole grid.
    ceiling = max(1, (len(cells) - counts.max()) // n_values)
    shares = np.linspace(_TAIL, 1 - _TAIL, n_values)
    weights = np.minimum(counts, max(ceiling, np.sort(counts)[-2]))
    return np.unique(np.quantile(distinct, shares, weights=weights, method="inverted_cdf"))
