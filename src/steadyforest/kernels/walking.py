"""Sending blocks of dense rows down trees, many rows in step and without branches.

With gaps or categories a tree may be *masked*: each cell gets a mark from 0 to 63, and each node a
bit mask. A row goes right if its cell is above the threshold or the mask has the bit of its mark,
so that no step asks for the split type.
"""

from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Records, at, signed
from steadyforest.kernels.compiling import inlined, kernel, subroutine
from steadyforest.kernels.layout import BY_LEVEL, MASKED_LEVELS, MISSING_RIGHT, NODE, Trees
from steadyforest.kernels.simd import (
    as_bits,
    broadcast,
    choose,
    from_bits,
    lane,
    load,
    lowest_bit,
    prefetch,
)
from steadyforest.kernels.sweeping import is_small, sweep
from steadyforest.kernels.trees import in_level_set

_FEWEST_TOGETHER, _MOST_TOGETHER = 32, 256  # rows in step
_CACHED_BYTES = 1 << 14  # of the cells of those rows, so that they stay in the first cache
# A row between these sizes is fetched whole, so many turns ahead. Shorter ones come by themselves.
_LEAST_FETCHED, _MOST_FETCHED, _TURNS_AHEAD = 128, 512, 32
_STEPS = 4  # between looks at which rows have arrived
_OTHER, _MISSING = 62, 63  # Lower marks are levels.
NODES_PER_ROW = 8  # A tree that is larger takes longer to rewrite than its rows would save.
TILE = 16  # rows, as four f64x4


class Projecting(NamedTuple):
    basis_values: Floats  # tiles by the basis by a tile's rows, flat
    cells: Floats  # whole tiles of rows by the columns and one tree's projections, flat
    n_columns: int


NO_PROJECTIONS = Projecting(np.empty(0), np.empty(0), 0)


@inlined
def _store_down(cells: Floats, first: int, width: int, vector: object) -> None:
    for k in range(4):
        cells[at(first + k * width)] = lane(vector, k)


@subroutine
def project(forest: Trees, tree: int, work: Projecting, width: int) -> None:
    """Write the tree's projections after the columns in each row of `width` cells."""
    first_term = forest.first_term[forest.first_projection[tree] :]
    n_projections = forest.first_projection[tree + 1] - forest.first_projection[tree]
    for tile in range(len(work.cells) // (TILE * width)):
        values = work.basis_values[tile * TILE * len(forest.basis) :]
        for projection in range(n_projections):
            a = b = c = d = broadcast(0.0)
            for k in range(first_term[projection], first_term[projection + 1]):
                term = forest.terms[at(k)]
                weight, place = broadcast(np.float64(term.weight)), TILE * signed(term.place)
                a = a + weight * load(values, place)
                b = b + weight * load(values, place + 4)
                c = c + weight * load(values, place + 8)
                d = d + weight * load(values, place + 12)
            first = tile * TILE * width + work.n_columns + projection
            _store_down(work.cells, first, width, a)
            _store_down(work.cells, first + 4 * width, width, b)
            _store_down(work.cells, first + 8 * width, width, c)
            _store_down(work.cells, first + 12 * width, width, d)


class Masked(NamedTuple):
    marks: Bytes  # by cell
    nodes: Records  # of one tree; those that split by level have an infinite threshold
    masks: Ints  # by node


class Walkers(NamedTuple):
    """Memory for walking one block of rows."""

    rows: Indices  # those to send down a tree
    leaves: Indices  # by row of the block: where it arrived, counted from the tree's root
    walking: Indices  # the rows that are on their way
    starts: Indices  # the first cell of each of those
    places: Indices  # and the node that it is at
    masked: Masked  # may be empty, at a cost in speed
    projecting: Projecting  # empty unless the forest is oblique


def walkers(n_rows: int) -> Walkers:
    rows, leaves, walking, starts, places = np.empty((5, n_rows), np.uint32)
    return Walkers(rows, leaves, walking, starts, places, NO_MASKS, NO_PROJECTIONS)


@inlined
def _warm(array: Records, start: int, stop: int, n_visits: int) -> None:
    """Fetch `array[start:stop]` in order, if so many visits would fetch most of it at random."""
    step = 64 // array.itemsize
    if stop - start < n_visits * step:
        for index in range(start, stop, step):
            prefetch(array, index)


@inlined
def _step_numbers(nodes: Records, cells: Floats, work: Walkers, size: int) -> None:
    for k in range(size):
        node = nodes[work.places[k]]
        value = cells[at(work.starts[k] + node.feature)]
        # Without NaN this is `value > threshold`, which x86 takes two more instructions to add.
        work.places[k] = node.child + (not node.threshold >= value)


@inlined
def _step_masked(cells: Floats, work: Walkers, size: int) -> None:
    marks, nodes, masks = work.masked
    for k in range(size):
        node, mask = nodes[work.places[k]], masks[work.places[k]]
        cell = at(work.starts[k] + node.feature)
        work.places[k] = node.child + (cells[cell] > node.threshold) + ((mask >> marks[cell]) & 1)


@inlined
def _step_any(
    nodes: Records, split_types: Bytes, level_sets: Indices, cells: Floats, work: Walkers, size: int
) -> None:
    """Step as `goes_right` says, but without guessing at each node whether it splits by level."""
    for k in range(size):
        node, split_type = nodes[work.places[k]], split_types[work.places[k]]
        value = np.float64(cells[at(work.starts[k] + node.feature)])
        right = signed(
            (value > node.threshold) | ((value != value) & (split_type == MISSING_RIGHT))
        )
        if len(level_sets):
            by_level = split_type == BY_LEVEL
            position = int(from_bits(as_bits(node.threshold) & -signed(by_level)))
            level = int(from_bits(as_bits(value) & -signed(by_level & (value >= 0))))
            if level < MASKED_LEVELS:
                right = choose(by_level, (level_sets[at(position)] >> level) & (value >= 0), right)
            else:
                right = signed(in_level_set(level_sets, position, level))
        work.places[k] = node.child + right


@inlined
def _arrived(nodes: Records, places: Indices, start: int, stop: int) -> int:
    """Return a bit for each of up to 64 places that is a leaf. The lowest is for the last."""
    bits = 0
    for k in range(start, stop):
        bits = 2 * bits + (nodes[places[at(k)]].child <= places[at(k)])
    return bits


@inlined
def _set_off(work: Walkers, k: int, row: int, n_columns: int) -> None:
    work.walking[at(k)], work.starts[at(k)], work.places[at(k)] = row, row * n_columns, 0


@subroutine
def walk(
    forest: Trees, tree: int, cells: Floats, n_columns: int, plain: bool, work: Walkers, size: int
) -> None:
    """Set `work.leaves` for the first `size` of `work.rows`.

    `cells` holds rows of `n_columns` values, with room for an oblique tree's projections.
    `plain` promises no category and no missing value.
    Many rows step together, so that the processor never waits for one row's next node.
    A row that has arrived gives its turn to the next.
    """
    root, end = forest.roots[tree], forest.roots[tree + 1]
    nodes, split_types = forest.nodes[root:], forest.split_types[root:]
    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    if forest.first_projection[tree] < forest.first_projection[tree + 1]:
        project(forest, tree, work.projecting, n_columns)
    is_masked = not plain and mask_tree(forest, tree, size, work.masked)
    if is_masked:
        nodes = work.masked.nodes
    else:
        _warm(forest.nodes, root, end, 6 * size)
    row_bytes, together = n_columns * cells.itemsize, _MOST_TOGETHER
    if row_bytes <= _MOST_FETCHED:
        together = max(_FEWEST_TOGETHER, min(_CACHED_BYTES // row_bytes, together))
    last_fetched = size - _TURNS_AHEAD if _LEAST_FETCHED < row_bytes <= _MOST_FETCHED else 0
    n_walking = n_started = min(together, size)
    for k in range(n_walking):
        _set_off(work, k, work.rows[k], n_columns)
    while n_walking:
        for _ in range(_STEPS):
            if plain:
                _step_numbers(nodes, cells, work, n_walking)
            elif is_masked:
                _step_masked(cells, work, n_walking)
            else:
                _step_any(nodes, split_types, level_sets, cells, work, n_walking)
        for stop in range(n_walking, 0, -64):
            arrived = _arrived(nodes, work.places, max(stop - 64, 0), stop)
            while arrived:
                k = stop - 1 - lowest_bit(arrived)
                arrived &= arrived - 1
                work.leaves[work.walking[at(k)]] = work.places[at(k)]
                if n_started < last_fetched:
                    first = signed(work.rows[at(n_started + _TURNS_AHEAD)]) * n_columns
                    for cell in range(first, first + n_columns, 64 // cells.itemsize):
                        prefetch(cells, cell)
                if n_started < size:
                    _set_off(work, k, work.rows[at(n_started)], n_columns)
                    n_started += 1
                else:
                    n_walking -= 1
                    _set_off(work, k, work.walking[at(n_walking)], n_columns)
                    work.places[at(k)] = work.places[at(n_walking)]


@inlined
def is_out_of_bag(in_bag: Bytes, tree: int, row: int) -> bool:
    return not (in_bag[tree, at(row >> 3)] >> (row & 7)) & 1


@inlined
def _list_out_of_bag(in_bag: Bytes, tree: int, first_row: int, n_rows: int, rows: Indices) -> int:
    size = 0
    for row in range(n_rows):
        rows[at(size)] = row
        size += is_out_of_bag(in_bag, tree, first_row + row)
    return size


@kernel
def add_leaves(
    forest: Trees, cells: Floats, plain: bool, in_bag: Bytes, first_row: int, work: Walkers,
    by_column: Floats, sums: Floats, counts: Ints,
) -> None:  # fmt: skip
    """Add each tree's leaf values to `sums` ((n_rows, n_slots)), and 1 to `counts`, in tree order.

    Given `in_bag`, a tree skips its own rows. The block starts at training row `first_row`.
    Small trees are swept if `by_column` has the cells, as (n_columns, n_rows).
    """
    n_rows, n_trees, size = len(sums), len(forest.roots) - 1, len(sums)
    if len(in_bag) == 0:
        for row in range(n_rows):
            work.rows[row] = row
            counts[row] += n_trees
    for tree in range(n_trees):
        if len(in_bag):
            size = _list_out_of_bag(in_bag, tree, first_row, n_rows, work.rows)
            for k in range(size):
                counts[work.rows[k]] += 1
        root, end = forest.roots[tree], forest.roots[tree + 1]
        if len(by_column) and is_small(forest, tree):
            sweep(forest, tree, by_column, work.leaves)
        else:
            walk(forest, tree, cells, len(cells) // n_rows, plain, work, size)
        _warm(forest.first_value, root, end, size)
        _warm(forest.slots, forest.first_value[root], forest.first_value[end], size)
        _warm(forest.values, forest.first_value[root], forest.first_value[end], size)
        first_value = forest.first_value[root:]
        for k in range(size):
            row = work.rows[k]
            leaf = work.leaves[row]
            j, stop = first_value[leaf], first_value[at(leaf + 1)]
            while j < stop:
                sums[row, forest.slots[j]] += forest.values[j]
                j = np.uint32(j + 1)


@kernel
def find_leaves(
    forest: Trees, cells: Floats, plain: bool, work: Walkers, leaves: Indices, first_row: int
) -> None:
    """Set the (n_trees, n_rows) `leaves`, from `first_row` on, to node numbers within a tree."""
    n_rows = len(work.rows)
    for row in range(n_rows):
        work.rows[row] = row
    for tree in range(len(forest.roots) - 1):
        walk(forest, tree, cells, len(cells) // n_rows, plain, work, n_rows)
        for row in range(n_rows):
            leaves[tree, first_row + row] = work.leaves[row]


NO_MASKS = Masked(np.empty(0, np.uint8), np.empty(0, NODE), np.empty(0, np.int64))


def room_for_masks(cells: Floats, n_nodes: int) -> Masked:
    """Mark the cells, and make room for a tree of so many nodes."""
    marks = np.empty(len(cells), np.uint8)
    _mark(cells, marks)
    return Masked(marks, np.empty(n_nodes, NODE), np.empty(n_nodes, np.int64))


@kernel
def _mark(cells: Floats, marks: Bytes) -> None:
    for k in range(len(cells)):
        value = np.float64(cells[k])
        marks[k] = np.int32(value if (value >= 0) & (value < _OTHER) else _OTHER) + (value != value)


@inlined
def mask_tree(forest: Trees, tree: int, n_rows: int, out: Masked) -> bool:
    """Rewrite the tree, unless that does not pay for so few rows, or a level is past the marks."""
    root, end = forest.roots[tree], forest.roots[tree + 1]
    if end - root > min(len(out.nodes), NODES_PER_ROW * n_rows):
        return False
    nodes, split_types = forest.nodes[root:end], forest.split_types[root:end]
    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    for place in range(len(nodes)):
        node, copy = nodes[place], out.nodes[place]
        copy.threshold, copy.feature, copy.child = node.threshold, node.feature, node.child
        mask = signed(split_types[place] == MISSING_RIGHT) << _MISSING
        if split_types[place] == BY_LEVEL:
            position = int(node.threshold)
            copy.threshold, mask = np.inf, signed(level_sets[at(position)])
            for k in range(position + 2, position + 2 + signed(level_sets[at(position + 1)])):
                if level_sets[at(k)] >= _OTHER:
                    return False
                mask |= 1 << signed(level_sets[at(k)])
        out.masks[place] = mask
    return True
