"""Choosing, for each column of a wide table, the few others from which to fill it."""

import numpy as np
import pandas as pd

from steadyforest._parallel import slices
from steadyforest.data.schema import Schema
from steadyforest.kernels.arrays import Floats, Ints, Singles

_PARTS = 4
_MOST_ROWS = 20_000  # Enough to tell any tie that is worth using.
_COLUMNS_AT_ONCE = 256


def choose_predictors(schema: Schema, matrix: Floats, most: int) -> dict[int, Ints]:
    """Return, by column, those most closely tied to it, but for copies of ones already taken."""
    ties = _ties(schema, matrix[:: -(-len(matrix) // _MOST_ROWS)])
    chosen = {}
    for column, own in enumerate(ties):
        taken, repeated = [column], np.zeros_like(own)
        for _ in range(most):
            worth = own * (1 - repeated)
            worth[taken] = -np.inf
            taken.append(int(worth.argmax()))
            repeated = np.maximum(repeated, ties[taken[-1]])
        chosen[column] = np.sort(taken[1:])
    return chosen


def _ties(schema: Schema, matrix: Floats) -> Singles:
    """Return columns by columns: Cramér's V squared, of their parts, in the rows that have both."""
    n_rows, n_columns = matrix.shape
    parts = np.array([_parts(column, j in schema.unordered) for j, column in enumerate(matrix.T)])
    # Counts are whole numbers, which BLAS adds exactly on any number of threads.
    marks = (parts[:, None] == np.arange(_PARTS)[:, None]).astype(np.float32)
    ties = np.empty((n_columns, n_columns), np.float32)
    for some in slices(n_columns, _COLUMNS_AT_ONCE):
        counts = marks[some].reshape(-1, n_rows) @ marks.reshape(-1, n_rows).T
        counts = counts.reshape(-1, _PARTS, n_columns, _PARTS)
        mine, theirs = counts.sum(axis=3, keepdims=True), counts.sum(axis=1, keepdims=True)
        phi_squared = (counts**2 / np.maximum(mine * theirs, 1)).sum(axis=(1, 3)) - 1
        free = [np.maximum((side > 0).sum(axis=(1, 3)) - 1, 1) for side in (mine, theirs)]
        # Chance alone ties columns that share few rows (Bergsma, 2013).
        by_chance = free[0] * free[1] / np.maximum(mine.sum(axis=(1, 3)) - 1, 1)
        ties[some] = np.minimum((phi_squared - by_chance) / np.minimum(*free), 1)
    return ties


def _parts(column: Floats, unordered: bool) -> Floats:
    """Number the quarters of a column, or its three commonest levels and the rest. Gaps stay."""
    values = pd.Series(column)
    if unordered:
        places = values.value_counts().rank(method="first", ascending=False) - 1
        return np.minimum(values.map(places).to_numpy(float), _PARTS - 1)
    return ((values.rank().to_numpy() - 0.5) * _PARTS) // max(values.count(), 1)
