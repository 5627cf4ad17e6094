"""Sending the rows of a wide sparse CSR matrix down trees, without making them dense.

Up to 64 rows walk as one set, a bit each. At most nodes all of them are zero, and go the same way.
"""

from typing import NamedTuple

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, at, signed
from steadyforest.kernels.compiling import inlined, kernel
from steadyforest.kernels.layout import Trees
from steadyforest.kernels.occupancy import is_occupied
from steadyforest.kernels.simd import count_bits, lowest_bit
from steadyforest.kernels.trees import goes_right, projected
from steadyforest.kernels.walking import is_out_of_bag

SET_ROWS = 64
_CACHED_NODES = 1 << 16  # All sets walk trees of so many nodes before any walks the next.


class SparseRows(NamedTuple):
    starts: Ints  # (n_rows + 1,)
    columns: Indices  # none twice in a row
    values: Floats
    basis_values: Floats  # (n_rows, n_basis)


class RowSet(NamedTuple):
    """The non-zeros of the rows that walk together, by column."""

    stored_in: Ints  # (n_columns,) a bit for each row; all zero between sets
    occupied: Ints  # a bit for each column with a non-zero: unlike `stored_in`, it stays cached
    first_value: Indices  # (n_columns,) where a column's `values` start, if it has any
    values: Floats  # with room for those of any set
    waiting: Ints  # (2 * SET_ROWS,) nodes, each with the rows that are yet to go on from it


@inlined
def _place_of(own: RowSet, column: int, bit: int) -> int:
    earlier = own.stored_in[at(column)] & ~(-1 << bit)
    return int(signed(own.first_value[at(column)]) + count_bits(earlier))


@inlined
def _fill_set(rows: SparseRows, first: int, size: int, own: RowSet) -> None:
    for bit in range(size):
        for k in range(rows.starts[first + bit], rows.starts[first + bit + 1]):
            own.stored_in[rows.columns[k]] |= 1 << bit
    n_values = 0
    for bit in range(size):
        for k in range(rows.starts[first + bit], rows.starts[first + bit + 1]):
            column = rows.columns[k]
            if lowest_bit(own.stored_in[column]) == bit:
                own.occupied[at(column >> 6)] |= 1 << (signed(column) & 63)
                own.first_value[column] = n_values
                n_values += count_bits(own.stored_in[column])
            own.values[at(_place_of(own, column, bit))] = rows.values[k]


@inlined
def _walk_set(
    forest: Trees, tree: int, rows: SparseRows, first: int, members: int, own: RowSet,
    leaves: Indices,
) -> None:  # fmt: skip
    nodes = forest.nodes[forest.roots[tree] :]
    split_types = forest.split_types[forest.roots[tree] :]
    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    stored_in, waiting = own.stored_in, own.waiting
    waiting[0], waiting[1], n_waiting = 0, members, 1
    while n_waiting:
        n_waiting -= 1
        place, members = waiting[2 * n_waiting], waiting[2 * n_waiting + 1]
        while nodes[at(place)].child != place:
            node, split_type = nodes[at(place)], split_types[at(place)]
            projection = signed(node.feature) - len(stored_in)
            asked = members if projection >= 0 else 0
            if projection < 0 and is_occupied(own.occupied, node.feature):
                asked = members & stored_in[node.feature]
            right = (
                members & ~asked & -signed(goes_right(0.0, node.threshold, split_type, level_sets))
            )
            while asked:
                bit = lowest_bit(asked)
                if projection >= 0:
                    number = forest.first_projection[tree] + projection
                    value = projected(forest, number, rows.basis_values[first + bit])
                else:
                    value = own.values[at(_place_of(own, node.feature, bit))]
                right |= signed(goes_right(value, node.threshold, split_type, level_sets)) << bit
                asked &= asked - 1
            place = signed(node.child)
            if right == members:
                place += 1
            elif right:
                waiting[2 * n_waiting], waiting[2 * n_waiting + 1] = place + 1, right
                members ^= right
                n_waiting += 1
        while members:
            leaves[at(first + lowest_bit(members))] = place
            members &= members - 1


@kernel
def find_sparse_leaves(forest: Trees, rows: SparseRows, own: RowSet, leaves: Indices) -> None:
    """Set `leaves` ((n_trees, n_rows)) to the node numbers within each tree."""
    n_rows, n_trees, start = len(rows.starts) - 1, len(forest.roots) - 1, 0
    while start < n_trees:
        stop = start + 1 if n_rows > SET_ROWS else n_trees
        while stop < n_trees and forest.roots[stop] - forest.roots[start] < _CACHED_NODES:
            stop += 1
        for first in range(0, n_rows, SET_ROWS):
            size = min(SET_ROWS, n_rows - first)
            _fill_set(rows, first, size, own)
            for tree in range(start, stop):
                _walk_set(forest, tree, rows, first, ~(-2 << (size - 1)), own, leaves[tree])
            for k in range(rows.starts[first], rows.starts[first + size]):
                own.stored_in[rows.columns[k]] = own.occupied[at(rows.columns[k] >> 6)] = 0
        start = stop


@kernel
def add_found_leaves(
    forest: Trees, leaves: Indices, in_bag: Bytes, first_row: int, sums: Floats, counts: Ints
) -> None:
    """Do as `add_leaves` does, for rows whose leaves ((n_trees, n_rows)) are known."""
    for tree in range(len(leaves)):
        first_value = forest.first_value[forest.roots[tree] :]
        for row in range(len(sums)):
            if len(in_bag) == 0 or is_out_of_bag(in_bag, tree, first_row + row):
                counts[row] += 1
                for j in range(first_value[leaves[tree, row]], first_value[leaves[tree, row] + 1]):
                    sums[row, forest.slots[j]] += forest.values[j]
