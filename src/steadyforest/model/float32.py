"""Thresholds for a library that rounds its input to float32.

All values that round to the same float32 as a threshold must go one way there, though the threshold
may lie among them. Data in decimals meet this often: 0.2 is halfway between 0.1 and 0.3.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from steadyforest.data.matrix import Matrix, is_sparse
from steadyforest.kernels.arrays import Floats, Ints, Singles
from steadyforest.kernels.layout import Trees
from steadyforest.model.structure import tree_of_nodes

_WHOLE_NUMBERS_UP_TO = 2**24
# With so many float32 values across the middle half of a column, hardly a row lies close enough
# to a threshold for rounding to move it across.
_FINE_STEPS = 100_000
_FEW_STEPS = 1_000  # Thresholds this close together are suspect even if none of them merge.
_SURE_DIGITS = 6  # Decimals of so many digits are several float32 values apart.


def thresholds_for_float32(forest: Trees, matrix: Matrix | None) -> tuple[Floats, Ints]:
    """Return each node's threshold, and the nodes whose splits float32 changes nonetheless.

    Those are known for the rows of `matrix`. Without it, they are suspected from the thresholds.
    """
    thresholds = forest.nodes["threshold"].copy()
    nodes = np.flatnonzero(np.isfinite(thresholds))
    exact, columns = thresholds[nodes], forest.nodes["feature"][nodes]
    rounded = _rounded(exact)
    if matrix is None:
        left = right = np.zeros(len(nodes), bool)
        changed = _suspects(exact, columns, tree_of_nodes(forest)[nodes])
    else:
        left, right = _neighbours(exact, columns, matrix)
        changed = left & right
    if matrix is None or matrix.dtype != np.float32:
        # Follow the rows at hand, or else the value that a person would write.
        goes_left = np.where(left != right, left, _shortest_decimals(rounded) <= exact)
        below = np.nextafter(rounded, np.float32(-np.inf))
        moved = np.where(goes_left, rounded, below)
        thresholds[nodes] = np.where(goes_left == (rounded <= exact), exact, moved)
    return thresholds, nodes[changed]


def blurred_columns(forest: Trees, matrix: Matrix | None) -> Ints:
    """Return the columns that are split on, and whose spread is too small for float32 to resolve.

    Times near 1.7e9 are such a column: float32 keeps every 128th second. The rows of `matrix` tell
    the spread. Without them, the thresholds stand in.
    """
    nodes = np.flatnonzero(np.isfinite(forest.nodes["threshold"]))
    thresholds, columns = forest.nodes["threshold"][nodes], forest.nodes["feature"][nodes]
    blurred = []
    if matrix is None:
        suspects = _suspects(thresholds, columns, tree_of_nodes(forest)[nodes])
        for column, splits in _by_column(columns):
            cuts = np.unique(thresholds[splits])
            needed = _FINE_STEPS if suspects[splits].any() else _FEW_STEPS * (len(cuts) > 2)
            if _is_blurred(cuts, needed):
                blurred.append(column)
    else:
        matrix = matrix.tocsc() if is_sparse(matrix) else matrix
        used = np.unique(columns)
        blurred = [j for j in used if _is_blurred(_distinct(matrix, j), _FINE_STEPS)]
    return np.array(blurred, np.int64)


def _is_blurred(values: Floats, steps_needed: int) -> bool:
    values = values[~np.isnan(values)]
    if not len(values):
        return False
    rounded = _rounded(values)
    if np.isinf(rounded).any():
        return True
    low, middle, high = np.quantile(values, [0.25, 0.5, 0.75])
    if high - low >= steps_needed * float(np.spacing(np.float32(abs(middle)))):
        return False
    if np.abs(values).max() > _WHOLE_NUMBERS_UP_TO:
        return True
    # Years and short decimals lose nothing, however small their spread.
    as_written = np.isclose(_shortest_decimals(rounded), values, rtol=1e-14, atol=0)
    return not (as_written | (rounded == values)).all()


def as_float32(thresholds: Floats) -> Floats:
    """Return float32 thresholds, for a reader that rounds them and only some of its rows.

    Rounding down sends each float32 the same way. But a value such as 0.7 that lies on a threshold
    is then above it in float64, so there it is rounded up, past a float32 that nobody writes.
    """
    rounded = _rounded(thresholds)
    down = np.where(rounded <= thresholds, rounded, np.nextafter(rounded, np.float32(-np.inf)))
    distinct, places = np.unique(down, return_inverse=True)
    written = np.char.mod(f"%.{_SURE_DIGITS}g", distinct).astype(np.float64)[places]
    lies_on = (down < written) & (written <= thresholds) & (_rounded(written) == down)
    lies_on &= np.isclose(written, thresholds, rtol=1e-14, atol=0)
    return np.where(lies_on, np.nextafter(down, np.float32(np.inf)), down).astype(np.float64)


def _rounded(values: Floats) -> Singles:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _shortest_decimals(values: Singles) -> Floats:
    distinct, places = np.unique(values, return_inverse=True)
    return distinct.astype(str).astype(np.float64)[places]


def _neighbours(thresholds: Floats, columns: Ints, matrix: Matrix) -> NDArray[np.bool_]:
    """Tell whether a value on the left rounds as each threshold does, and one on the right."""
    matrix = matrix.tocsc() if is_sparse(matrix) else matrix
    alike = np.zeros((2, len(thresholds)), bool)
    for column, splits in _by_column(columns):
        values = _distinct(matrix, column)
        above = np.searchsorted(values, thresholds[splits], side="right")
        padded = _rounded(np.pad(values, 1, constant_values=np.nan))
        alike[:, splits] = padded[[above, above + 1]] == _rounded(thresholds[splits])
    return alike


def _by_column(columns: Ints) -> Iterator[tuple[int, Ints]]:
    """Yield each column, and the places at which it occurs."""
    order = np.argsort(columns)
    used, starts = np.unique(columns[order], return_index=True)
    return zip(used.tolist(), np.split(order, starts[1:]), strict=False)


def _distinct(matrix: Matrix, column: int) -> Floats:
    cells = matrix[:, [column]].toarray() if is_sparse(matrix) else matrix[:, column]
    return np.unique(cells).astype(np.float64)


def _suspects(thresholds: Floats, columns: Ints, trees: Ints) -> NDArray[np.bool_]:
    """Mark splits where float32 skips whole numbers, or merges two of one tree's thresholds."""
    order = np.lexsort((thresholds, columns, trees))
    low, high = order[:-1], order[1:]
    merged = (trees[low] == trees[high]) & (columns[low] == columns[high])
    merged &= _rounded(thresholds[low]) == _rounded(thresholds[high])
    merged &= ~np.isclose(thresholds[low], thresholds[high], rtol=1e-14, atol=0)
    suspects = np.abs(thresholds) > _WHOLE_NUMBERS_UP_TO
    suspects[high[merged]] = True
    return suspects
