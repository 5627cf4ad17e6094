"""Leaving out the columns that no tree uses, so that wide or sparse rows can be made dense."""

from typing import NamedTuple

import numpy as np

from steadyforest.data.matrix import Matrix, infinity_error, is_sparse
from steadyforest.data.schema import Schema
from steadyforest.forest.projections import with_basis
from steadyforest.forest.storage import frozen, renumbered
from steadyforest.kernels.arrays import Floats, Ints, read_only
from steadyforest.kernels.trees import Trees


class Narrowed(NamedTuple):
    forest: Trees  # whose features are positions in `columns`
    columns: Ints

    def cells(self, matrix: Matrix, rows: Ints, schema: Schema) -> Floats:
        """Return those rows of a dense or CSR matrix, by the columns in use and any basis."""
        if is_sparse(matrix):
            part = matrix[rows][:, self.columns].toarray()
        else:
            whole = len(self.columns) == matrix.shape[1]
            part = matrix[rows] if whole else matrix[np.ix_(rows, self.columns)]
        infinite = np.isinf(part).any(axis=0)
        if infinite.any():
            raise infinity_error(schema, int(self.columns[infinite.argmax()]))
        return read_only(with_basis(self.forest, np.require(part, np.float64, ["C", "A"])))


def narrowed(forest: Trees, n_columns: int) -> Narrowed:
    used = np.zeros(n_columns, bool)
    features = forest.nodes["feature"]
    used[features[features < n_columns]] = used[forest.basis["column"]] = True
    if not used.all():
        forest = frozen(renumbered(forest, np.cumsum(used) - 1, int(used.sum())))
    return Narrowed(forest, np.flatnonzero(used))
