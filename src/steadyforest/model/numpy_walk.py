"""Walking a few rows down the trees in NumPy, which spares a short job the loading of Numba.

The results equal those of `kernels/walking.py` to the bit.
"""

import numpy as np
from numpy.typing import NDArray

from steadyforest.data.matrix import Matrix, is_sparse, refuse_infinity
from steadyforest.data.schema import Schema
from steadyforest.kernels.arrays import Floats, Indices, Ints
from steadyforest.kernels.compiling import is_numba_loaded
from steadyforest.kernels.layout import BY_LEVEL, MASKED_LEVELS, MISSING_RIGHT, Trees
from steadyforest.model.projections import basis_values
from steadyforest.model.storage import count_trees

# In rows times trees. Loading the kernel takes about as long as walking this many in NumPy.
_WORK_OF_LOADING = 400_000
_WORK_OF_A_CALL = 1000
_work_done = 0


def is_quicker_in_numpy(forest: Trees, matrix: Matrix) -> bool:
    """Tell whether this process has still walked too little to repay loading the kernel."""
    global _work_done
    if is_numba_loaded() or is_sparse(matrix):
        return False
    _work_done += _WORK_OF_A_CALL + len(matrix) * (count_trees(forest) + len(forest.terms) // 64)
    return _work_done < _WORK_OF_LOADING


def mean_leaves_in_numpy(forest: Trees, matrix: Matrix, schema: Schema, n_slots: int) -> Floats:
    """Return (n_rows, n_slots): the mean of the leaves that each row reaches."""
    leaves = leaves_in_numpy(forest, np.asarray(refuse_infinity(matrix, schema), np.float64))
    starts = forest.first_value[leaves].astype(np.int64).ravel()
    sizes = forest.first_value[leaves + 1].ravel() - starts
    entries = np.arange(sizes.sum()) + np.repeat(starts + sizes - sizes.cumsum(), sizes)
    rows = np.tile(np.arange(len(matrix)), len(leaves)).repeat(sizes)
    # This adds in the order of the trees, as the kernel does.
    cells = rows * n_slots + forest.slots[entries]
    sums = np.bincount(cells, forest.values[entries], len(matrix) * n_slots)
    return sums.reshape(-1, n_slots) / len(leaves)


def leaves_in_numpy(forest: Trees, cells: Floats) -> Ints:
    """Return (n_trees, n_rows): the place of each row's leaf in `forest.nodes`."""
    (n_rows, n_columns), n_trees = cells.shape, count_trees(forest)
    cells = np.hstack([cells, _projections(forest, cells)])
    trees, rows = np.divmod(np.arange(n_trees * n_rows), n_rows)
    places, walking = forest.roots[trees], np.arange(n_trees * n_rows)
    while len(walking):
        nodes, tree = forest.nodes[places[walking]], trees[walking]
        columns = nodes["feature"] + forest.first_projection[tree] * (nodes["feature"] >= n_columns)
        values, split_types = cells[rows[walking], columns], forest.split_types[places[walking]]
        right = (values > nodes["threshold"]) | (np.isnan(values) & (split_types == MISSING_RIGHT))
        if (by_level := split_types == BY_LEVEL).any():
            sets = forest.first_level_set[tree[by_level]] + nodes["threshold"][by_level]
            right[by_level] = _in_sets(forest.level_sets, sets.astype(np.int64), values[by_level])
        children = forest.roots[tree] + nodes["child"] + right
        moved = children != places[walking]
        places[walking] = children
        walking = walking[moved]
    return places.reshape(n_trees, n_rows)


def _projections(forest: Trees, cells: Floats) -> Floats:
    """Return (n_rows, n_projections) for all trees. The sums are exact in any order."""
    if not len(forest.terms):
        return np.zeros((len(cells), len(forest.first_term) - 1))
    terms = basis_values(forest.basis, cells)[:, forest.terms["place"]] * forest.terms["weight"]
    padded = np.pad(terms, [(0, 0), (0, 1)])
    return np.add.reduceat(padded, forest.first_term[:-1], axis=1) * (
        np.diff(forest.first_term) > 0
    )


def _in_sets(level_sets: Indices, starts: Ints, values: Floats) -> NDArray[np.bool_]:
    """Tell whether each value is among the levels of its set. `layout.BY_LEVEL` describes a set."""
    levels = np.nan_to_num(values, nan=-1).astype(np.int64)
    is_masked = (levels >= 0) & (levels < MASKED_LEVELS)
    found = is_masked & (level_sets[starts] >> (levels * is_masked) & 1 == 1)
    low = starts + 2
    high = low + level_sets[starts + 1] * (levels >= MASKED_LEVELS)
    while (searching := low < high).any():  # a binary search among the higher levels
        middle = (low + high) // 2 * searching
        found |= searching & (level_sets[middle] == levels)
        is_above = searching & (level_sets[middle] < levels)
        low, high = np.where(is_above, middle + 1, low), np.where(is_above, high, middle)
    return found
