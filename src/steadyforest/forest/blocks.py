"""Laying out consecutive rows of a matrix as the walking kernels take them."""

from typing import Any, NamedTuple

import numpy as np

from steadyforest.data.matrix import Matrix, infinity_error, is_sparse
from steadyforest.data.schema import Schema
from steadyforest.forest.projections import basis_values
from steadyforest.forest.storage import count_trees
from steadyforest.kernels.arrays import Floats, read_only
from steadyforest.kernels.masking import NODES_PER_ROW, room_for_masks
from steadyforest.kernels.projecting import TILE, Projecting
from steadyforest.kernels.trees import Trees
from steadyforest.kernels.walking import Walkers, walkers

# Each type of cell compiles the kernels again, so only blocks that strain the cache are kept small.
_MANY_COLUMNS, _MANY_CELLS = 32, 1 << 17
_COLUMNS_PER_TREE = 32  # Beyond that, reading all cells once more costs more than walking them.


class Block(NamedTuple):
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
