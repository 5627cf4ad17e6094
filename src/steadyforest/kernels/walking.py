"""Sending rows down trees."""

from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Records, at, signed
from steadyforest.kernels.compiling import inlined, kernel, subroutine
from steadyforest.kernels.simd import as_bits, choose, from_bits, prefetch
from steadyforest.kernels.trees import (
    BY_LEVEL,
    MASKED_LEVELS,
    MISSING_RIGHT,
    Trees,
    goes_right,
    in_level_set,
    projected,
)

_TOGETHER = 64  # rows in step: few enough that their cells stay in the first cache
_FETCHED_COLUMNS = 64  # A row this short is fetched whole, ahead of its turn.
_STEPS = 4  # between looks at which rows have arrived


class Walkers(NamedTuple):
    """Memory for walking one block of rows."""

    rows: Indices  # those still walking
    places: Indices  # the node that each of them is at
    leaves: Indices  # by row of the block: where it arrived, counted from the tree's root


def walkers(n_rows: int) -> Walkers:
    return Walkers(*np.empty((3, n_rows), np.uint32))


@inlined
def _warm(array: Records, start: int, stop: int, n_visits: int) -> None:
    """Fetch `array[start:stop]` in order, if so many visits would fetch most of it at random."""
    step = 64 // array.itemsize
    if stop - start < n_visits * step:
        for index in range(start, stop, step):
            prefetch(array, index)


@inlined
def _step_numbers(nodes: Records, cells: Floats, n_columns: int, work: Walkers, size: int) -> None:
    for k in range(size):
        node = nodes[work.places[k]]
        value = cells[at(work.rows[k] * n_columns + node.feature)]
        work.places[k] = node.child + (value > node.threshold)


@inlined
def _step_any(
    nodes: Records, routes: Bytes, level_sets: Indices, cells: Floats, n_columns: int,
    work: Walkers, size: int,
) -> None:  # fmt: skip
    """Step as `goes_right` says, but without guessing at each node whether it splits by level."""
    for k in range(size):
        node, route = nodes[work.places[k]], routes[work.places[k]]
        value = cells[at(work.rows[k] * n_columns + node.feature)]
        right = signed((value > node.threshold) | ((value != value) & (route == MISSING_RIGHT)))
        if len(level_sets):
            by_level = route == BY_LEVEL
            position = int(from_bits(as_bits(node.threshold) & -signed(by_level)))
            level = int(from_bits(as_bits(value) & -signed(by_level & (value >= 0))))
            if level < MASKED_LEVELS:
                right = choose(by_level, (level_sets[at(position)] >> level) & (value >= 0), right)
            else:
                right = signed(in_level_set(level_sets, position, level))
        work.places[k] = node.child + right


@inlined
def _step_oblique(
    forest: Trees, tree: int, cells: Floats, width: int, work: Walkers, size: int
) -> None:
    nodes, routes = forest.nodes[forest.roots[tree] :], forest.routes[forest.roots[tree] :]
    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    n_columns = width - len(forest.basis)
    for k in range(size):
        node, row = nodes[work.places[k]], cells[work.rows[k] * width :]
        if node.feature < n_columns:
            value = row[node.feature]
        else:
            projection = forest.first_projection[tree] + node.feature - n_columns
            value = projected(forest, projection, row[n_columns:])
        work.places[k] = node.child + goes_right(
            value, node.threshold, routes[work.places[k]], level_sets
        )


@subroutine
def walk(
    forest: Trees, tree: int, cells: Floats, n_columns: int, plain: bool, work: Walkers, size: int
) -> None:
    """Set `work.leaves` for the first `size` of `work.rows`, which get overwritten.

    `cells` holds rows of `n_columns` values, the basis included.
    `plain` promises no category and no missing value.
    Many rows step together, so that the processor never waits for one row's next node.
    """
    root, end = forest.roots[tree], forest.roots[tree + 1]
    nodes, routes = forest.nodes[root:], forest.routes[root:]
    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    _warm(forest.nodes, root, end, 6 * size)
    n_walking, n_started = 0, 0
    while n_walking or n_started < size:
        while n_walking < _TOGETHER and n_started < size:
            work.rows[at(n_walking)], work.places[at(n_walking)] = work.rows[at(n_started)], 0
            n_walking, n_started = n_walking + 1, n_started + 1
            if n_columns <= _FETCHED_COLUMNS and n_started + _TOGETHER < size:
                first = work.rows[at(n_started + _TOGETHER)] * n_columns
                for cell in range(first, first + n_columns, 8):
                    prefetch(cells, cell)
        for _ in range(_STEPS):
            if forest.first_projection[tree] < forest.first_projection[tree + 1]:
                _step_oblique(forest, tree, cells, n_columns, work, n_walking)
            elif plain:
                _step_numbers(nodes, cells, n_columns, work, n_walking)
            else:
                _step_any(nodes, routes, level_sets, cells, n_columns, work, n_walking)
        n_left = 0
        for k in range(n_walking):
            row, place = work.rows[k], work.places[k]
            work.leaves[row] = place
            work.rows[at(n_left)], work.places[at(n_left)] = row, place
            n_left += nodes[place].child != place
        n_walking = n_left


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
    forest: Trees, cells: Floats, plain: bool, in_bag: Bytes, first_row: int, work: Walkers,
    sums: Floats, counts: Ints,
) -> None:  # fmt: skip
    """Add each tree's leaf values to `sums` (rows by slots), and 1 to `counts`, in tree order.

    Given `in_bag`, a tree skips its own rows. The block starts at training row `first_row`.
    """
    n_rows = len(sums)
    for tree in range(len(forest.roots) - 1):
        size = list_rows(in_bag, tree, first_row, n_rows, work.rows)
        walk(forest, tree, cells, len(cells) // n_rows, plain, work, size)
        root, end = forest.roots[tree], forest.roots[tree + 1]
        _warm(forest.first_value, root, end, size)
        _warm(forest.slots, forest.first_value[root], forest.first_value[end], size)
        _warm(forest.values, forest.first_value[root], forest.first_value[end], size)
        first_value = forest.first_value[root:]
        for k in range(list_rows(in_bag, tree, first_row, n_rows, work.rows)):
            row = work.rows[k]
            leaf = work.leaves[row]
            j, stop = first_value[leaf], first_value[at(leaf + 1)]
            counts[row] += 1
            while j < stop:
                sums[row, forest.slots[j]] += forest.values[j]
                j = np.uint32(j + 1)


@kernel
def find_leaves(
    forest: Trees, cells: Floats, plain: bool, work: Walkers, leaves: Indices, first_row: int
) -> None:
    """Set `leaves` (trees by rows), from `first_row` on, to the node numbers within each tree."""
    n_rows = len(work.rows)
    for tree in range(len(forest.roots) - 1):
        for row in range(n_rows):
            work.rows[row] = row
        walk(forest, tree, cells, len(cells) // n_rows, plain, work, n_rows)
        for row in range(n_rows):
            leaves[tree, first_row + row] = work.leaves[row]
