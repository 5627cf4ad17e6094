"""Walking rows down the trees, a block at a time, from dense or sparse input."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from steadyforest._utils.checks import check_memory
from steadyforest._utils.parallel import run_all, slices
from steadyforest.data.matrix import Matrix, is_sparse, is_wide_sparse, summed
from steadyforest.data.schema import Schema, infinity_error
from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, read_only
from steadyforest.kernels.layout import Trees
from steadyforest.kernels.sparse_walking import (
    SET_ROWS,
    RowSet,
    SparseRows,
    add_found_leaves,
    find_sparse_leaves,
)
from steadyforest.kernels.sweeping import MOST_NODES
from steadyforest.kernels.walking import (
    NODES_PER_ROW,
    TILE,
    Projecting,
    Walkers,
    add_leaves,
    find_leaves,
    room_for_masks,
    walkers,
)
from steadyforest.model.projections import basis_values, with_basis
from steadyforest.model.storage import count_trees, frozen, renumbered, take_trees

# Each type of cell compiles the kernels again, so only blocks that strain the cache are kept small.
_MANY_COLUMNS, _MANY_CELLS = 32, 1 << 17
_COLUMNS_PER_TREE = 32  # Beyond that, reading all cells once more costs more than walking them.
_BLOCK_ROWS = 1024
_BLOCK_CELLS = 1 << 18  # of leaves, and of an oblique forest's basis
EVERY_TREE = np.empty((0, 0), np.uint8)
_BATCH_ROWS = 16384  # Each block fetches the whole forest from memory.
_BATCH_CELLS = 1 << 20
_SWEPT_ROWS, _FEWEST_SWEPT = (16, 1024), 16  # A block's columns must stay in the cache.
_NO_CELLS = np.empty((0, 0))
_LEAVES_AT_ONCE = 1 << 22
_STEPS_WORTH_A_THREAD = 20_000  # rows times trees


class Block(NamedTuple):
    """Some rows as the walking kernel takes them, with its scratch memory."""

    rows: slice
    cells: Floats  # or bytes or float32, if those hold the same values
    plain: bool  # no category and no missing value
    work: Walkers


def block_of(forest: Trees, matrix: Matrix, rows: slice, schema: Schema) -> Block:
    part = matrix[rows].toarray() if is_sparse(matrix) else matrix[rows]
    cells, work = _compact(forest, part), walkers(len(part))
    finite = part.dtype.kind != "f" or bool(np.isfinite(cells).all())
    if not finite and np.isinf(cells).any():
        raise infinity_error(schema, int(np.isinf(cells).argmax()) % cells.shape[1])
    if len(forest.basis):
        cells, projecting = _with_room_for_projections(forest, cells)
        work = work._replace(projecting=projecting)
    cells, plain = read_only(cells.reshape(-1)), finite and not len(forest.level_sets)
    if not plain and len(forest.nodes) <= NODES_PER_ROW * len(part) * count_trees(forest):
        work = work._replace(masked=room_for_masks(cells, np.diff(forest.roots).max()))
    return Block(rows, cells, plain, work)


def _compact(forest: Trees, part: Any) -> Any:
    """Return the cells row by row, in a type that loses nothing."""
    kind: type = np.float64
    if part.shape[1] >= _MANY_COLUMNS and part.size >= _MANY_CELLS and not len(forest.basis):
        if np.can_cast(part.dtype, np.uint8):
            kind = np.uint8
        elif part.shape[1] <= _COLUMNS_PER_TREE * count_trees(forest) and (
            _as_bytes(part[:1]) is not None and (small := _as_bytes(part)) is not None
        ):
            part, kind = small, np.uint8
        elif np.can_cast(part.dtype, np.float32):
            kind = np.float32
    return np.require(part, kind, ["C", "A"])


def _as_bytes(part: Any) -> Any:
    with np.errstate(invalid="ignore"):
        small = part.astype(np.uint8)
    return small if (small == part).all() else None


def _with_room_for_projections(forest: Trees, cells: Floats) -> tuple[Floats, Projecting]:
    n_rows, n_columns = cells.shape
    n_tiles, n_projections = -(-n_rows // TILE), np.diff(forest.first_projection).max()
    wide = np.zeros((n_tiles * TILE, n_columns + n_projections))
    wide[:n_rows, :n_columns] = cells
    tiles = basis_values(forest.basis, wide).reshape(n_tiles, TILE, -1).transpose(0, 2, 1)
    return wide[:n_rows], Projecting(tiles.ravel(), wide.reshape(-1), n_columns)


class Narrowed(NamedTuple):
    """Trees that are renumbered for a table of only the columns that they split on."""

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


def walks_sparse(matrix: Matrix) -> bool:
    """Tell whether its rows would take longer to make dense than to walk as they are."""
    return is_sparse(matrix) and is_wide_sparse(matrix)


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


def _is_swept(forest: Trees, n_rows: int) -> bool:
    """Tell whether enough of the trees are small to repay a copy of the cells by column."""
    if n_rows < _SWEPT_ROWS[0] or len(forest.basis):
        return False
    return bool(np.count_nonzero(np.diff(forest.roots) <= MOST_NODES) >= _FEWEST_SWEPT)


def for_each_block(
    visit: Callable[[Block], None], forest: Trees, matrix: Matrix, schema: Schema, n_threads: int
) -> None:
    """Call `visit` on threads. Results that are computed row by row depend on no thread count."""
    n_rows, n_columns = matrix.shape
    matrix = matrix.tocsr() if is_sparse(matrix) else matrix
    n_threads = min(n_threads, 1 + n_rows * count_trees(forest) // _STEPS_WORTH_A_THREAD)
    largest = max(1, min(_BATCH_ROWS, _BATCH_CELLS // (n_columns + len(forest.basis))))
    largest = min(largest, _SWEPT_ROWS[1]) if _is_swept(forest, n_rows) else largest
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
    """Return (n_rows, n_slots): the mean of the leaves that each row reaches.

    Given `in_bag`, only the trees that left a row out count, and a row without any gets NaN.
    """
    _check_room(matrix, n_slots, "classes or outputs")
    sums = np.zeros((matrix.shape[0], n_slots))

    def add(block: Block) -> None:
        part, counts = sums[block.rows], np.zeros(len(block.work.rows), np.int64)
        cells = block.cells.reshape(len(part), -1).T if _is_swept(forest, len(part)) else _NO_CELLS
        rows = block.cells, block.plain, in_bag, block.rows.start, block.work
        add_leaves(forest, *rows, np.array(cells, np.float64, order="C"), part, counts)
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
    """Return (n_trees, n_rows): the number of each row's leaf within each tree."""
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
