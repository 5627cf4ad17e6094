"""Sending training rows down splits that were found without them, by their codes if possible."""

from typing import Any

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Indices, at, signed
from steadyforest.kernels.binning import BinnedTable, bins_of, exact_value
from steadyforest.kernels.compiling import inlined, subroutine
from steadyforest.kernels.histograms import codes_for
from steadyforest.kernels.layout import BY_LEVEL, MISSING_RIGHT, Trees
from steadyforest.kernels.simd import as_bits, choose, from_bits
from steadyforest.kernels.trees import goes_right, in_level_set
from steadyforest.kernels.workspace import Workspace

_UNPLACED = 2**32 - 1
_UNSURE = 2  # Beside 0 for left and 1 for right: it takes the row's exact value to tell.


@inlined
def _side_of(
    entry: Any, marks: Floats, code: int, threshold: float, split_type: int, level_sets: Indices
) -> int:
    """Return the side to which the rows with this code go."""
    if split_type == BY_LEVEL:
        return int((code != entry.missing_bin) & in_level_set(level_sets, int(threshold), code))
    if code == entry.missing_bin:
        return int(split_type == MISSING_RIGHT)
    # The threshold may pass through a bin of a coarse column.
    start = choose(code == 0, as_bits(-np.inf), as_bits(marks[at(max(code - 1, 0))]))
    is_cut = entry.coarse & (from_bits(start) < threshold)
    return choose(marks[at(code)] > threshold, choose(is_cut, _UNSURE, 1), 0)


@inlined
def part_rows(
    table: BinnedTable, work: Workspace, rows: Indices, column: int, threshold: float,
    split_type: int, level_sets: Indices,
) -> int:  # fmt: skip
    """Move the rows that go left to the front, keeping each side's order. Return how many."""
    entry, marks, n_left, n_right = table.columns[at(column)], bins_of(table, column)[0], 0, 0
    codes, step = (
        (table.value_codes, 0) if table.wide_sparse else codes_for(table, len(rows), column)
    )
    by_value = table.wide_sparse or (split_type == BY_LEVEL and entry.coarse)
    by_lookup = len(rows) > entry.n_bins and not by_value
    for code in range(entry.n_bins * by_lookup):
        work.sides[code] = _side_of(entry, marks, code, threshold, split_type, level_sets)
    for i in range(len(rows)):
        row, side = rows[i], _UNSURE
        if by_lookup:
            side = signed(work.sides[codes[at(row * step)]])
        elif not by_value:
            side = _side_of(entry, marks, codes[at(row * step)], threshold, split_type, level_sets)
        if side == _UNSURE:
            value = exact_value(table, column, row)
            side = signed(goes_right(value, threshold, split_type, level_sets))
        rows[at(n_left)] = work.counts[at(n_right)] = row
        n_right += side
        n_left = i + 1 - n_right
    for i in range(n_right):
        rows[at(n_left + i)] = work.counts[i]
    return n_left


@subroutine
def place_rows(
    table: BinnedTable, work: Workspace, forest: Trees, tree: int, leaves: Indices, in_bag: Bytes
) -> None:
    """Set `leaves` and the bits of `in_bag`, after `write_tree`. This spoils the workspace."""
    root, growing_nodes, queue = forest.roots[tree], work.growing_nodes, work.frontier
    nodes = forest.nodes[root : forest.roots[tree + 1]]
    for row in range(table.n_rows):
        leaves[row] = _UNPLACED
    for index in range(len(nodes)):
        if nodes[index].child == index:
            for i in range(growing_nodes[queue[index]].start, growing_nodes[queue[index]].stop):
                leaves[work.rows[at(i)]] = index
    n_out = 0
    for first in range(0, table.n_rows, 8):
        bits = 0
        for row in range(first, min(first + 8, table.n_rows)):
            work.rows[at(n_out)], inside = row, signed(leaves[at(row)] != _UNPLACED)
            n_out, bits = n_out + 1 - inside, bits | inside << (row - first)
        in_bag[at(first >> 3)] = bits

    level_sets = forest.level_sets[forest.first_level_set[tree] :]
    n_open, index, start, stop = 0, 0, 0, n_out
    while True:  # Depth first, and only where there are rows. The old nodes serve as a stack.
        node = nodes[at(index)]
        if node.child != index:
            middle = start + part_rows(
                table, work, work.rows[start:stop], node.feature, node.threshold,
                forest.split_types[root + index], level_sets,
            )  # fmt: skip
            waiting = growing_nodes[at(n_open)]
            waiting.child, waiting.start, waiting.stop = node.child + 1, middle, stop
            n_open += (start < middle) & (middle < stop)
            index, stop = signed(node.child) + (start == middle), middle if start < middle else stop
            continue
        for i in range(start, stop):
            leaves[work.rows[at(i)]] = index
        if n_open == 0:
            return
        n_open -= 1
        waiting = growing_nodes[at(n_open)]
        index, start, stop = signed(waiting.child), signed(waiting.start), signed(waiting.stop)
