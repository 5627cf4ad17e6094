"""The share of trees in which two rows have the same leaf."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steadyforest._utils.parallel import in_order, slices
from steadyforest.data.matrix import Matrix
from steadyforest.kernels import proximities as pairs
from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Words
from steadyforest.kernels.proximities import (
    BLOCK_ROWS,
    N_TAGS,
    NO_LEAF,
    LeafIndex,
    Neighbourhood,
    PairCounts,
    Search,
    add_meetings,
    search_nearest,
)
from steadyforest.model.forest import Model
from steadyforest.model.leaf_samples import for_each_leaves, rows_by_leaf
from steadyforest.model.traversal import leaves_of

_ROWS_PER_CALL = 512
_ROWS_PER_BLOCK = 128  # A row in large leaves takes a millisecond, and Ctrl-C waits for the call.
# Searching an index beats visiting a row's leaves once they hold this many rows, and this share.
_LARGE_LEAF, _LARGE_SHARE = 32, 1 / 64


def index_leaves(leaves: Indices, oob_trees: Words) -> LeafIndex:
    """Put rows that share many leaves into the same block. `leaves` is rows by trees."""
    n_rows, n_trees = leaves.shape
    tags = np.full((n_rows, -(-n_trees // 8) * 8), N_TAGS, np.uint8)  # in whole words
    for rows in slices(n_rows, 4096):
        tags[rows, :n_trees] = np.where(leaves[rows] == NO_LEAF, N_TAGS, leaves[rows] % N_TAGS)
    # Out of bag, ties at 1 are common. They go to the earlier row, and so end a search early.
    order = np.arange(n_rows) if len(oob_trees) else _alike_together(tags, np.arange(n_rows))
    blocks, places = np.divmod(np.arange(n_rows), BLOCK_ROWS)
    by_block = np.full((blocks[-1] + 1, n_trees, BLOCK_ROWS), N_TAGS, np.uint8)
    by_block[blocks, :, places] = tags[order, :n_trees]
    held = np.zeros((n_trees, N_TAGS + 1, len(by_block)), np.uint8)
    for tree in range(n_trees):
        held[tree, by_block[:, tree], np.arange(len(by_block))[:, None]] = 1
    return LeafIndex(order, by_block, held, leaves, oob_trees)


def _alike_together(tags: np.ndarray, rows: Ints) -> Ints:
    """Halve the rows again and again, by which of two unlike rows they are the more like."""
    if len(rows) <= BLOCK_ROWS:
        return np.sort(rows)
    own = tags[rows]

    def likeness(place: int | np.intp) -> Ints:
        return np.bitwise_count((own == own[place]).view(np.uint64)).sum(axis=1, dtype=np.int64)

    to_first = likeness(likeness(0).argmin())
    rows = rows[np.argsort(to_first - likeness(to_first.argmin()), kind="stable")]
    half = -(-len(rows) // (2 * BLOCK_ROWS)) * BLOCK_ROWS
    return np.concatenate([_alike_together(tags, rows[:half]), _alike_together(tags, rows[half:])])


def find_nearest(index: LeafIndex, nearest: Ints, out: Floats, n_threads: int = 1) -> int:
    """Fill in each row's closest others and their proximities. Return the blocks searched."""
    n_trees, _, n_blocks = index.held.shape

    def find(part: slice) -> int:
        search = Search(
            np.empty(n_trees, np.uint8),
            np.empty(BLOCK_ROWS, np.uint32),
            np.empty(n_blocks, np.uint32),
            np.empty(n_trees + 1, np.int64),
            np.empty(n_blocks, np.int64),
        )
        return search_nearest(index, index.rows[part], search, nearest, out)

    return sum(in_order(find, slices(len(index.rows), _ROWS_PER_CALL), n_threads))


def squares_by_pairs_of_trees(leaves: Indices, groups: Ints, n_threads: int = 1) -> Floats:
    """Return each row's summed squared proximities to its group. `leaves` is (n_trees, n_rows).

    The square of the leaves that two rows share counts the pairs of trees in which they share both.
    """
    (n_trees, n_rows), n_nodes = leaves.shape, int(leaves.max()) + 1

    def meetings(tree: int) -> Ints:
        cells = groups * n_nodes + leaves[tree]
        order = np.argsort(cells, kind="stable")
        ends = np.append(np.flatnonzero(np.diff(cells[order])) + 1, n_rows)
        counts, (same, later) = np.zeros(n_nodes, np.uint32), np.zeros((2, n_rows), np.int64)
        add_meetings(order, ends, leaves[tree : tree + 1], counts, same)
        add_meetings(order, ends, leaves[tree + 1 :], counts, later)
        return same + 2 * later

    total = sum(in_order(meetings, range(n_trees), n_threads), np.zeros(n_rows, np.int64))
    return (total - n_trees**2) / n_trees**2  # Less each row's meetings with itself.


class Proximities:
    """Proximities to the rows of a matrix. Memory grows as rows times trees.

    Given `in_bag`, those are the training rows, and a pair is scored by the trees that lack both.
    """

    def __init__(
        self, model: Model, matrix: Matrix, n_threads: int = 1, in_bag: Bytes | None = None
    ) -> None:
        model.refuse_boosted("Proximities")
        self.model, self.matrix, self.n_threads, self.in_bag = model, matrix, n_threads, in_bag
        self.n_rows = n_rows = matrix.shape[0]
        listed = np.ones((model.n_trees, n_rows), np.uint8)
        oob_trees = np.empty((0, 0), np.uint64)
        if in_bag is not None:
            listed -= np.unpackbits(in_bag, axis=1, count=n_rows, bitorder="little")
            oob_trees = np.zeros((n_rows, -(-model.n_trees // 64)), np.uint64)
            oob_trees.view(np.uint8)[:, : -(-model.n_trees // 8)] = np.packbits(listed, axis=0).T

        def counts_in(tree: int) -> Indices:
            return listed[tree].astype(np.uint32)

        sizes = listed.sum(axis=1, dtype=np.int64)
        first, rows = rows_by_leaf(model, matrix, np.arange(n_rows), counts_in, sizes, n_threads)
        self.around = Neighbourhood(first, rows, oob_trees)

    def dense(self) -> Floats:
        """Return rows by rows."""
        out = np.zeros((self.n_rows, self.n_rows))

        def fill(rows: slice, leaves: Ints, accumulator: PairCounts) -> None:
            pairs.all_proximities(self.around, leaves, rows.start, accumulator, out[rows])

        self._visit(fill)
        np.fill_diagonal(out, 1)  # Even for a row that was in every bag.
        return out

    def nearest(self, n_neighbors: int) -> Any:
        """Return a sparse array of each row's largest proximities, but for that to itself."""
        from scipy.sparse import csr_array

        shape = (self.n_rows, min(n_neighbors, self.n_rows))
        nearest, out = np.zeros(shape, np.int64), np.zeros(shape)

        def fill(rows: slice, leaves: Ints, accumulator: PairCounts) -> None:
            pairs.nearest_proximities(
                self.around, leaves, rows.start, accumulator, nearest[rows], out[rows]
            )

        if self._company() > max(_LARGE_LEAF, _LARGE_SHARE * self.n_rows):
            index = index_leaves(self._leaves_by_row(), self.around.oob_trees)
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

        def add(rows: slice, leaves: Ints, accumulator: PairCounts) -> None:
            pairs.sum_squared_proximities(
                self.around, leaves, rows.start, groups, accumulator, out[rows]
            )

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
        """Return the mean number of rows that share a row's leaf."""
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
            accumulator = PairCounts(np.zeros(self.n_rows), np.empty(self.n_rows + 1, np.uint32))
            for start in range(0, len(leaves), _ROWS_PER_BLOCK):
                part = leaves[start : start + _ROWS_PER_BLOCK]
                visit(slice(rows.start + start, rows.start + start + len(part)), part, accumulator)

        for_each_leaves(in_parts, self.model, self.matrix, self.n_threads, self.in_bag)
