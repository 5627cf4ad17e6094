"""Sending a thin sparse matrix down a forest, at the cost of its non-zeros."""

from collections.abc import Callable

import numpy as np

from steadyforest._parallel import run_all, slices
from steadyforest.data.matrix import Matrix, infinity_error, is_sparse, is_thin, summed
from steadyforest.data.schema import Schema
from steadyforest.forest.projections import basis_values
from steadyforest.forest.storage import count_trees
from steadyforest.kernels.arrays import Floats, Indices, read_only
from steadyforest.kernels.sparse_walking import SET_ROWS, RowSet, SparseRows, find_sparse_leaves
from steadyforest.kernels.trees import Trees

_BLOCK_ROWS = 1024
_BLOCK_CELLS = 1 << 18  # of leaves, and of an oblique forest's basis


def walks_sparse(matrix: Matrix) -> bool:
    """Tell whether its rows would take longer to make dense than to walk as they are."""
    return is_sparse(matrix) and is_thin(matrix)


def for_sparse_leaves(
    visit: Callable[[slice, Indices], None],
    forest: Trees,
    matrix: Matrix,
    schema: Schema,
    n_threads: int,
) -> None:
    """Call `visit` on threads, with blocks of rows and their leaves (trees by those rows)."""
    matrix, n_trees = summed(matrix.tocsr()), count_trees(forest)
    size = max(SET_ROWS, min(_BLOCK_ROWS, _BLOCK_CELLS // (n_trees + len(forest.basis))))

    def find(part: slice) -> None:
        starts = matrix.indptr[part.start : part.stop + 1].astype(np.int64)
        stored = slice(starts[0], starts[-1])
        columns, values = matrix.indices[stored], matrix.data[stored].astype(np.float64)
        if np.isinf(values).any():
            raise infinity_error(schema, int(columns[np.isinf(values).argmax()]))
        rows = SparseRows(
            starts - starts[0], columns.astype(np.uint32), values, _basis_of(forest, matrix, part)
        )
        own = RowSet(
            np.zeros(matrix.shape[1], np.int64),
            np.zeros(matrix.shape[1] // 64 + 1, np.int64),
            np.empty(matrix.shape[1], np.uint32),
            np.empty(len(values)),
            np.empty(2 * SET_ROWS, np.int64),
        )
        leaves = np.empty((n_trees, len(starts) - 1), np.uint32)
        find_sparse_leaves(forest, rows, own, leaves)
        visit(part, leaves)

    run_all(find, slices(matrix.shape[0], size), n_threads)


def _basis_of(forest: Trees, matrix: Matrix, part: slice) -> Floats:
    if not len(forest.basis):
        return read_only(np.empty((0, 0)))
    basis = forest.basis.copy()
    used, basis["column"] = np.unique(basis["column"], return_inverse=True)
    cells = matrix[part][:, used].toarray().astype(np.float64)
    return read_only(np.ascontiguousarray(basis_values(basis, cells)))
