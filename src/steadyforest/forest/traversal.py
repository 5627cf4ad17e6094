"""Sending a matrix down a forest, a block of rows at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from steadyforest._limits import check_memory
from steadyforest._parallel import run_all, slices
from steadyforest.data.matrix import Matrix, is_sparse
from steadyforest.data.schema import Schema
from steadyforest.forest.blocks import Block, block_of
from steadyforest.forest.sparse_traversal import for_sparse_leaves, walks_sparse
from steadyforest.forest.storage import count_trees, take_trees
from steadyforest.kernels.arrays import Bytes, Floats, Indices
from steadyforest.kernels.sparse_walking import add_found_leaves
from steadyforest.kernels.trees import Trees
from steadyforest.kernels.walking import add_leaves, find_leaves

EVERY_TREE = np.empty((0, 0), np.uint8)
_BLOCK_ROWS = 16384  # Each block fetches the whole forest from memory.
_BLOCK_CELLS = 1 << 20
_LEAVES_AT_ONCE = 1 << 22
_STEPS_WORTH_A_THREAD = 20_000  # rows times trees


def for_each_block(
    visit: Callable[[Block], None], forest: Trees, matrix: Matrix, schema: Schema, n_threads: int
) -> None:
    """Call `visit` on threads. Results that are computed row by row depend on no thread count."""
    n_rows, n_columns = matrix.shape
    matrix = matrix.tocsr() if is_sparse(matrix) else matrix
    n_threads = min(n_threads, 1 + n_rows * count_trees(forest) // _STEPS_WORTH_A_THREAD)
    largest = max(1, min(_BLOCK_ROWS, _BLOCK_CELLS // (n_columns + len(forest.basis))))
    n_blocks = n_threads * -(-n_rows // (largest * n_threads))

    def convert_and_visit(rows: slice) -> None:
        visit(block_of(forest, matrix, rows, schema))

    run_all(convert_and_visit, slices(n_rows, -(-n_rows // n_blocks)), n_threads)


def mean_outputs(
    forest: Trees,
    matrix: Matrix,
    schema: Schema,
    n_slots: int,
    n_threads: int = 1,
    in_bag: Bytes = EVERY_TREE,
) -> Floats:
    """Return rows by slots: the mean over trees, or given `in_bag` over those that left a row out.

    A row that was in every bag gets NaN.
    """
    _check_room(matrix, n_slots, "classes or outputs")
    sums = np.zeros((matrix.shape[0], n_slots))

    def add(block: Block) -> None:
        part, counts = sums[block.rows], np.zeros(len(block.work.rows), np.int64)
        add_leaves(
            forest, block.cells, block.plain, in_bag, block.rows.start, block.work, part, counts
        )
        part /= np.where(counts, counts, np.nan)[:, None]

    def add_found(rows: slice, leaves: Indices) -> None:
        counts = np.zeros(leaves.shape[1], np.int64)
        add_found_leaves(forest, leaves, in_bag, rows.start, sums[rows], counts)
        sums[rows] /= np.where(counts, counts, np.nan)[:, None]

    if walks_sparse(matrix):
        for_sparse_leaves(add_found, forest, matrix, schema, n_threads)
    else:
        for_each_block(add, forest, matrix, schema, n_threads)
    return sums


def leaves_of(forest: Trees, matrix: Matrix, schema: Schema, n_threads: int = 1) -> Indices:
    """Return trees by rows: the number of each row's leaf within each tree."""
    _check_room(matrix, count_trees(forest), "trees")
    leaves = np.empty((count_trees(forest), matrix.shape[0]), np.uint32)

    def find(block: Block) -> None:
        find_leaves(forest, block.cells, block.plain, block.work, leaves, block.rows.start)

    def keep(rows: slice, found: Indices) -> None:
        leaves[:, rows] = found

    if walks_sparse(matrix):
        for_sparse_leaves(keep, forest, matrix, schema, n_threads)
    else:
        for_each_block(find, forest, matrix, schema, n_threads)
    return leaves


def leaves_in_batches(
    forest: Trees, matrix: Matrix, schema: Schema, n_threads: int = 1
) -> Iterator[tuple[slice, Trees, Indices]]:
    """Yield some trees at a time, with their numbers and `leaves_of` them."""
    matrix = matrix.tocsr() if is_sparse(matrix) else matrix
    # Each batch converts the matrix again, so a wide one gets more trees at a time.
    step = max(_LEAVES_AT_ONCE // matrix.shape[0], 8, min(matrix.shape[1] // 8, 128))
    for part in slices(count_trees(forest), step):
        trees = take_trees(forest, part.start, part.stop)
        yield part, trees, leaves_of(trees, matrix, schema, n_threads)


def _check_room(matrix: Matrix, width: int, what: str) -> None:
    result = f"A result of {matrix.shape[0]:,} rows by {width:,} {what}"
    check_memory(8 * matrix.shape[0] * width, result, "Pass fewer rows at a time")
