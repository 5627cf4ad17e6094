"""Each column's contribution to the mean of a forest's leaves: its exact Shapley value."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from steadyforest._utils.parallel import in_order, slices
from steadyforest.data.matrix import Matrix, is_sparse
from steadyforest.kernels.arrays import Floats, read_only
from steadyforest.kernels.shapley import ROWS_AT_ONCE, add_shapley_values, empty_path
from steadyforest.model.forest import Model
from steadyforest.model.projections import refuse_oblique
from steadyforest.model.structure import Tree
from steadyforest.model.traversal import narrowed

Result = TypeVar("Result")
_VALUES_AT_ONCE = 1 << 18


class Contributions:
    """Works them out for the `columns` that the trees use. Any other contributes nothing."""

    def __init__(self, model: Model) -> None:
        refuse_oblique(model.forest, "Exact Shapley values")
        self._model, self._narrow = model, narrowed(model.forest, model.schema.n_columns)
        self.columns = self._narrow.columns
        self.bases = np.empty((model.n_trees, model.target.n_slots))  # means over training rows
        self._depth = 0
        for index in range(model.n_trees):
            tree = Tree(model, index)
            self.bases[index], self._depth = tree.slot_values[0], max(self._depth, tree.max_depth)

    def by_block(
        self, visit: Callable[[slice, Floats], Result], matrix: Matrix, n_threads: int
    ) -> Iterator[Result]:
        """Yield `visit(rows, cells)` for a few rows at a time, in order, on threads."""
        matrix = matrix.tocsr() if is_sparse(matrix) else matrix
        width = len(self.columns) * self._model.target.n_slots
        step = max(1, min(ROWS_AT_ONCE, _VALUES_AT_ONCE // width))

        def convert_and_visit(rows: slice) -> Result:
            cells = self._narrow.cells(matrix, np.arange(rows.start, rows.stop), self._model.schema)
            return visit(rows, cells)

        return in_order(convert_and_visit, slices(matrix.shape[0], step), n_threads)

    def summed(self, cells: Floats, trees: range) -> Floats:
        """Return rows by columns by slots: the sum of these trees' contributions."""
        n_rows, n_columns = cells.shape
        path = empty_path(self._depth, n_columns, n_rows)
        sums = np.zeros((n_columns, self._model.target.n_slots, n_rows))
        by_column = read_only(cells.T.copy())
        for tree in trees:
            add_shapley_values(self._narrow.forest, tree, by_column, path, sums)
        return sums.transpose(2, 0, 1)
