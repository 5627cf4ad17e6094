"""Finding every training row's leaf in the tree just grown, while its rows are still at hand."""

from steadyforest.kernels.arrays import Bytes, Indices, at, signed
from steadyforest.kernels.binning import BinnedTable, bins_of, exact_value
from steadyforest.kernels.compiling import inlined, subroutine
from steadyforest.kernels.histograms import codes_for
from steadyforest.kernels.trees import BY_LEVEL, MISSING_RIGHT, Trees, goes_right, in_level_set
from steadyforest.kernels.workspace import Workspace

_UNPLACED = 2**32 - 1


@inlined
def part_rows(
    table: BinnedTable, rows: Indices, spare: Indices, column: int, threshold: float, route: int,
    level_sets: Indices,
) -> int:  # fmt: skip
    """Move the rows that go left to the front, keeping each side's order. Return how many."""
    entry, marks, n_left, n_right = table.columns[at(column)], bins_of(table, column)[0], 0, 0
    codes, step = (table.value_codes, 0) if table.thin else codes_for(table, len(rows), column)
    coarse, missing = entry.coarse, entry.missing_bin
    by_value = table.thin or (route == BY_LEVEL and coarse)
    for i in range(len(rows)):
        row, right, unsure = rows[i], False, by_value
        if not by_value:
            code = codes[at(row * step)]
            if route == BY_LEVEL:
                right = (code != missing) & in_level_set(level_sets, int(threshold), code)
            elif code == missing:
                right = route == MISSING_RIGHT
            else:  # The threshold may pass through a bin of a coarse column.
                right = marks[code] > threshold
                past_start = (code == 0) | (marks[at(max(signed(code) - 1, 0))] < threshold)
                unsure = coarse & right & past_start
        if unsure:
            right = goes_right(exact_value(table, column, row), threshold, route, level_sets)
        rows[at(n_left)] = spare[at(n_right)] = row
        n_right += right
        n_left = i + 1 - n_right
    for i in range(n_right):
        rows[at(n_left + i)] = spare[i]
    return n_left


@subroutine
def place_rows(
    table: BinnedTable, work: Workspace, forest: Trees, tree: int, leaves: Indices, in_bag: Bytes
) -> None:
    """Set `leaves` and the bits of `in_bag`, right after `write_tree`. This spoils the drafts."""
    root, drafts, queue = forest.roots[tree], work.drafts, work.frontier
    nodes = forest.nodes[root : forest.roots[tree + 1]]
    for row in range(table.n_rows):
        leaves[row] = _UNPLACED
    for index in range(len(nodes)):
        if nodes[index].child == index:
            for i in range(drafts[queue[index]].start, drafts[queue[index]].stop):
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
    while True:  # Depth first, and only where there are rows. The drafts serve as a stack.
        node = nodes[at(index)]
        if node.child != index:
            middle = start + part_rows(
                table, work.rows[start:stop], work.counts, node.feature, node.threshold,
                forest.routes[root + index], level_sets,
            )  # fmt: skip
            waiting = drafts[at(n_open)]
            waiting.child, waiting.start, waiting.stop = node.child + 1, middle, stop
            n_open += (start < middle) & (middle < stop)
            index, stop = signed(node.child) + (start == middle), middle if start < middle else stop
            continue
        for i in range(start, stop):
            leaves[work.rows[at(i)]] = index
        if n_open == 0:
            return
        n_open -= 1
        waiting = drafts[at(n_open)]
        index, start, stop = signed(waiting.child), signed(waiting.start), signed(waiting.stop)
