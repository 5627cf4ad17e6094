"""Which columns of a wide sparse table have a non-zero in a node. Others need no search.

Trees on such tables are chains, in which each split takes off a few rows. So a bit set of occupied
columns (a *note*) is made once for each class of node sizes, and reused by the descendants in that
class.
"""

import math

import numpy as np

from steadyforest.kernels.arrays import Indices, Ints, Words, at, signed
from steadyforest.kernels.binning import BinnedTable
from steadyforest.kernels.compiling import inlined, subroutine
from steadyforest.kernels.draws import shuffle_step

_CLASSES_PER_DOUBLING = 2
_DRAW_COST = 100  # of trying a column, in non-zeros that could be noted meanwhile
_START, _STOP, _BITS = 0, 1, 2  # A note is a range of rows, then a bit for each column.


def room_for_notes(table: BinnedTable, n_bag: int) -> Ints:
    n_classes = _CLASSES_PER_DOUBLING * int(n_bag).bit_length() + 1 if len(table.row_start) else 0
    return np.empty((n_classes, _BITS + len(table.columns) // 64 + 1), np.int64)


@inlined
def forget_notes(notes: Ints) -> None:
    for size_class in range(len(notes)):
        notes[size_class, _START] = notes[size_class, _STOP] = 0


@subroutine
def occupied_columns(
    table: BinnedTable, notes: Ints, rows: Indices, start: int, stop: int, n_draws: int
) -> tuple[bool, Ints]:
    """Return whether they were noted, and bits that cover the columns of `rows[start:stop]`.

    They are not if few columns would be ruled out, or if it is quicker to try `n_draws` of them.
    """
    n_columns, n_cells = len(table.columns), (stop - start) * len(table.row_columns) // table.n_rows
    n_tries = max(n_draws, n_columns // (n_cells + 1))
    if n_cells > 2 * n_columns or n_cells + n_columns // 512 > _DRAW_COST * n_tries:
        return False, notes[0]
    note = notes[int(_CLASSES_PER_DOUBLING * math.log2(stop - start))]
    bits = note[_BITS:]
    if note[_START] <= start and stop <= note[_STOP]:
        return True, bits
    note[_START], note[_STOP] = start, stop
    for k in range(len(bits)):
        bits[k] = 0
    for i in range(start, stop):
        columns = table.row_columns[table.row_start[rows[i]] : table.row_start[at(rows[i] + 1)]]
        for k in range(len(columns)):
            bits[at(columns[k] >> 6)] |= 1 << (signed(columns[k]) & 63)
    return True, bits


@inlined
def is_occupied(bits: Ints, column: int) -> bool:
    return bool((bits[at(column >> 6)] >> (column & 63)) & 1)


@subroutine
def shuffle_past_empty(
    stream: Words, items: Indices, position: int, stop: int, size: int, bits: Ints
) -> int:
    """Shuffle on from `position` until an occupied column comes up, before `stop`. Return where."""
    while position + 1 < stop and not is_occupied(bits, items[at(position)]):
        position += 1
        shuffle_step(stream, items, position, size)
    return position
