"""How often two rows share a leaf."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steadyforest.data.matrix import Matrix
from steadyforest.forest.leaf_index import find_nearest, index_leaves, squares_by_pairs_of_trees
from steadyforest.forest.members import for_each_leaves, rows_by_leaf
from steadyforest.forest.model import Model
from steadyforest.forest.traversal import leaves_of
from steadyforest.kernels import pairs
from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints
from steadyforest.kernels.neighbours import NO_LEAF
from steadyforest.kernels.pairs import Neighbourhood, PairCounts

_ROWS_PER_CALL = 128  # A row in large leaves takes a millisecond, and Ctrl-C waits for the call.
# Searching an index beats visiting a row's leaves once they hold this many rows, and this share.
_LARGE_LEAF, _LARGE_SHARE = 32, 1 / 64


class Proximities:
    """Proximities to the rows of a matrix. Memory grows as rows times trees.

    Given `in_bag`, those are the training rows, and a pair is judged by the trees that lack both.
    """

    def __init__(
        self, model: Model, matrix: Matrix, n_threads: int = 1, in_bag: Bytes | None = None
    ) -> None:
        self.model, self.matrix, self.n_threads, self.in_bag = model, matrix, n_threads, in_bag
        self.n_rows = n_rows = matrix.shape[0]
        listed = np.ones((model.n_trees, n_rows), np.uint8)
        judges = np.empty((0, 0), np.uint64)
        if in_bag is not None:
            listed -= np.unpackbits(in_bag, axis=1, count=n_rows, bitorder="little")
            judges = np.zeros((n_rows, -(-model.n_trees // 64)), np.uint64)
            judges.view(np.uint8)[:, : -(-model.n_trees // 8)] = np.packbits(listed, axis=0).T

        def counts_in(tree: int) -> Indices:
            return listed[tree].astype(np.uint32)

        sizes = listed.sum(axis=1, dtype=np.int64)
        first, rows = rows_by_leaf(model, matrix, np.arange(n_rows), counts_in, sizes, n_threads)
        self.around = Neighbourhood(first, rows, judges)

    def dense(self) -> Floats:
        """Return rows by rows."""
        out = np.zeros((self.n_rows, self.n_rows))

        def fill(rows: slice, leaves: Ints, tally: PairCounts) -> None:
            pairs.all_proximities(self.around, leaves, rows.start, tally, out[rows])

        self._visit(fill)
        np.fill_diagonal(out, 1)  # Even for a row that was in every bag.
        return out

    def nearest(self, n_neighbors: int) -> Any:
        """Return a sparse array of each row's largest proximities, but for that to itself."""
        from scipy.sparse import csr_array

        shape = (self.n_rows, min(n_neighbors, self.n_rows))
        nearest, out = np.zeros(shape, np.int64), np.zeros(shape)

        def fill(rows: slice, leaves: Ints, tally: PairCounts) -> None:
            pairs.nearest_proximities(
                self.around, leaves, rows.start, tally, nearest[rows], out[rows]
            )

        if self._company() > max(_LARGE_LEAF, _LARGE_SHARE * self.n_rows):
            index = index_leaves(self._leaves_by_row(), self.around.judges)
            find_nearest(index, nearest, out, self.n_threads)
        else:
            self._visit(fill)
        met = out > 0
        starts = np.append(0, np.cumsum(met.sum(axis=1)))
        kind = np.int32 if max(starts[-1], self.n_rows) < 2**31 else np.int64  # as sklearn wants
        parts = (out[met], nearest[met].astype(kind), starts.astype(kind))
        return csr_array(parts, shape=(shape[0], self.n_rows)).sorted_indices()

    def sums_of_squares(self, groups: Ints) -> Floats:
        """Return each row's summed squared proximities to the other rows of its group."""
        if self.in_bag is None and self._company() > self.model.n_trees:
            leaves = leaves_of(self.model.forest, self.matrix, self.model.schema, self.n_threads)
            return squares_by_pairs_of_trees(leaves, groups, self.n_threads)
        out = np.zeros(self.n_rows)

        def add(rows: slice, leaves: Ints, tally: PairCounts) -> None:
            pairs.sum_squared_proximities(self.around, leaves, rows.start, groups, tally, out[rows])

        self._visit(add)
        return out

    def by_leaf(self) -> Any:
        """Return sparse rows by nodes, whose product with its transpose is the plain proximity."""
        from scipy.sparse import csc_array

        first, rows, _ = self.around
        entries = np.full(len(rows), self.model.n_trees**-0.5)
        starts = np.unique(first)  # Nodes that hold no row are left out.
        return csc_array((entries, rows, starts), shape=(self.n_rows, len(starts) - 1))

    def _company(self) -> float:
        """Return how many rows a row meets in a tree, on average."""
        sizes = np.diff(self.around.first)
        squares = np.einsum("i,i", sizes, sizes, dtype=np.float64)
        return float(squares) / (self.n_rows * self.model.n_trees)

    def _leaves_by_row(self) -> Indices:
        out = np.empty((self.n_rows, self.model.n_trees), np.uint32)

        def fill(rows: slice, leaves: Ints) -> None:
            out[rows] = np.where(leaves < 0, NO_LEAF, leaves)

        for_each_leaves(fill, self.model, self.matrix, self.n_threads, self.in_bag)
        return out

    def _visit(self, visit: Callable[[slice, Ints, PairCounts], None]) -> None:
        def in_parts(rows: slice, leaves: Ints) -> None:
            tally = PairCounts(np.zeros(self.n_rows), np.empty(self.n_rows + 1, np.uint32))
            for start in range(0, len(leaves), _ROWS_PER_CALL):
                part = leaves[start : start + _ROWS_PER_CALL]
                visit(slice(rows.start + start, rows.start + start + len(part)), part, tally)

        for_each_leaves(in_parts, self.model, self.matrix, self.n_threads, self.in_bag)
