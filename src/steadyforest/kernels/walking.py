"""Sending rows down trees."""

from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, at
from steadyforest.kernels.compiling import inlined, kernel, subroutine
from steadyforest.kernels.trees import Forest, goes_right

_STEPS = 4  # between looks at which rows have arrived


class Walkers(NamedTuple):
    """Memory for walking one block of rows."""

    rows: Indices  # those still walking
    places: Indices  # the node that each of them is at
    leaves: Indices  # by row of the block: where it arrived, counted from the tree's root


def walkers(n_rows: int) -> Walkers:
    return Walkers(*np.empty((3, n_rows), np.uint32))


@subroutine
def walk(
    forest: Forest, tree: int, cells: Floats, n_columns: int, plain: bool, work: Walkers, size: int
) -> None:
    """Set `work.leaves` for the first `size` of `work.rows`, which get overwritten.

    `cells` holds rows of `n_columns` values. `plain` promises no category and no missing value.
    Many rows step together, so that the processor never waits for one row's next node.
    """
    nodes, routes = forest.nodes[forest.roots[tree] :], forest.routes[forest.roots[tree] :]
    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    rows, places = work.rows, work.places
    for k in range(size):
        places[k] = 0
    while size:
        for _ in range(_STEPS):
            if plain:
                for k in range(size):
                    node = nodes[places[k]]
                    value = cells[at(rows[k] * n_columns + node.feature)]
                    places[k] = node.child + (value > node.threshold)
            else:
                for k in range(size):
                    node = nodes[places[k]]
                    value = cells[at(rows[k] * n_columns + node.feature)]
                    right = goes_right(value, node.threshold, routes[places[k]], level_sets)
                    places[k] = node.child + right
        n_walking = 0
        for k in range(size):
            row, place = rows[k], places[k]
            work.leaves[row] = place
            rows[at(n_walking)], places[at(n_walking)] = row, place
            n_walking += nodes[place].child != place
        size = n_walking


@inlined
def is_out_of_bag(in_bag: Bytes, tree: int, row: int) -> bool:
    return not (in_bag[tree, at(row >> 3)] >> (row & 7)) & 1


@inlined
def list_rows(in_bag: Bytes, tree: int, first_row: int, n_rows: int, rows: Indices) -> int:
    """List the block's rows that are out of the tree's bag, or all if `in_bag` is empty."""
    size = 0
    if len(in_bag):
        for row in range(n_rows):
            rows[at(size)] = row
            size += is_out_of_bag(in_bag, tree, first_row + row)
        return size
    for row in range(n_rows):
        rows[row] = row
    return n_rows


@kernel
def add_leaves(
    forest: Forest, cells: Floats, plain: bool, in_bag: Bytes, first_row: int, work: Walkers,
    sums: Floats, counts: Ints,
) -> None:  # fmt: skip
    """Add each tree's leaf values to `sums` (rows by slots), and 1 to `counts`, in tree order.

    Given `in_bag`, a tree skips its own rows. The block starts at training row `first_row`.
    """
    n_rows = len(sums)
    for tree in range(len(forest.roots) - 1):
        size = list_rows(in_bag, tree, first_row, n_rows, work.rows)
        walk(forest, tree, cells, len(cells) // n_rows, plain, work, size)
        first_value = forest.first_value[forest.roots[tree] :]
        for k in range(list_rows(in_bag, tree, first_row, n_rows, work.rows)):
            row = work.rows[k]
            leaf = work.leaves[row]
            j, stop = first_value[leaf], first_value[at(leaf + 1)]
            counts[row] += 1
            while j < stop:
                sums[row, forest.slots[j]] += forest.values[j]
                j = np.uint32(j + 1)


@kernel
def find_leaves(forest: Forest, cells: Floats, plain: bool, work: Walkers, leaves: Ints) -> None:
    """Set `leaves` (rows by trees) to the node numbers within each tree."""
    n_rows = len(leaves)
    for tree in range(len(forest.roots) - 1):
        for row in range(n_rows):
            work.rows[row] = row
        walk(forest, tree, cells, len(cells) // n_rows, plain, work, n_rows)
        for row in range(n_rows):
            leaves[row, tree] = work.leaves[row]
