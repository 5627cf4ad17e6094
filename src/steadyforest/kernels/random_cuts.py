"""One cut of a column at random, as extremely randomised trees make it (Geurts et al., 2006).

A threshold is uniform between the node's least and greatest value, and missing values go to the
better side or stand alone. Levels are assigned to the two sides at random.

Numbers need no histogram. `work.gathered` gets a code for each row, such that the right side's are
above `last_left`, and only that side is added up. Of a sparse column, only the non-zeros are read.
"""

from typing import Any

import numpy as np

from steadyforest.kernels.arrays import Floats, Ints, Words, at, signed
from steadyforest.kernels.binning import NO_BIN, BinnedTable, bins_of, exact_value, is_sparse_column
from steadyforest.kernels.compiling import inlined, subroutine
from steadyforest.kernels.criteria import CLEARLY, NO_GAIN, clear, scan
from steadyforest.kernels.cuts import BY_VALUE, FEW_BINS, Cut, choose_levels, level_of, no_cut
from steadyforest.kernels.draws import below, shuffle_step, uniform
from steadyforest.kernels.histograms import add_row, clear_bins, column_codes, fill_bins, pick_rows
from steadyforest.kernels.layout import BY_LEVEL, MISSING_LEFT, MISSING_RIGHT
from steadyforest.kernels.simd import as_bits, broadcast, choose, from_bits, load, store
from steadyforest.kernels.workspace import (
    NARROW,
    UNDECIDED,
    WEIGHT,
    Histogram,
    Node,
    SplitTarget,
    TreeParams,
    Workspace,
)

_LEFT, _RIGHT, _MISSING = 0, 1, 2  # as codes, and as bins
NOT_DRAWN = -1


@inlined
def _within(stream: Words, low: float, high: float) -> float:
    """Draw from `low` up to, but short of, `high`."""
    share = uniform(stream)
    value = low * (1 - share) + high * share
    return value if low <= value < high else low


@inlined
def _gather_codes(
    table: BinnedTable, work: Workspace, node: Node, column: int
) -> tuple[int, int, int]:
    """Return the least and the greatest code that is not missing, and how many rows are."""
    rows, gathered = work.rows[node.start : node.stop], work.gathered
    codes, step = column_codes(table, work, node, column)
    missing, low, high, n_missing = table.columns[at(column)].missing_bin, 255, 0, 0
    if missing == NO_BIN:
        for i in range(len(rows)):
            code = gathered[i] = codes[at(rows[i] * step)]
            low, high = min(low, signed(code)), max(high, signed(code))
        return low, high, 0
    for i in range(len(rows)):
        code = gathered[i] = codes[at(rows[i] * step)]
        low, high = min(low, signed(code)), max(high, choose(code == missing, 0, code))
        n_missing += code == missing
    return low, high, n_missing


@inlined
def _span_picked(work: Workspace, entry: Any, n_picked: int) -> tuple[int, int, int]:
    """Return as `_gather_codes` does, for the picked rows alone."""
    low, high, n_missing = 255, 0, 0
    for k in range(n_picked):
        code = work.picked[k] & 0xFF
        low, high = min(low, code), max(high, choose(code == entry.missing_bin, 0, code))
        n_missing += code == entry.missing_bin
    return low, high, n_missing


@inlined
def between_bins(
    marks: Floats, coarse: bool, low: int, high: int, stream: Words
) -> tuple[int, float]:
    """Return the last bin on the left, and the threshold."""
    threshold = _within(stream, marks[at(low)], marks[at(high - coarse)])
    last_left = low
    for bit in range(7, -1, -1):  # Always eight steps, so that no branch has to be guessed.
        tried = min(last_left + (1 << bit), high - 1)
        last_left = choose(marks[at(tried)] <= threshold, tried, last_left)
    # In a coarse column it cannot pass through a bin, and takes the nearer edge.
    following = min(last_left + 1, high - 1)
    is_nearer = threshold > marks[at(last_left)] / 2 + marks[at(following)] / 2
    last_left = choose(coarse & is_nearer, following, last_left)
    edge = as_bits(marks[at(last_left)])
    return last_left, from_bits(choose(coarse, edge, as_bits(threshold)))


@inlined
def _between_values(
    table: BinnedTable, work: Workspace, node: Node, column: int, stream: Words
) -> tuple[float, int]:
    """Return the threshold, which is infinite if no two values differ, and the missing rows."""
    size, low, high, n_missing = node.stop - node.start, np.inf, -np.inf, 0
    for i in range(size):
        value = work.keys[i] = exact_value(table, column, work.rows[at(node.start + i)])
        low, high = value if value < low else low, value if value > high else high
        n_missing += value != value
    threshold = _within(stream, low, high) if low < high else np.inf
    for i in range(size):
        work.gathered[i] = (work.keys[i] > threshold) + _MISSING * (work.keys[i] != work.keys[i])
    return threshold, n_missing


@subroutine
def _cut_few_levels(
    table: BinnedTable, task: SplitTarget, params: TreeParams, work: Workspace, node: Node,
    column: int, to_beat: float, stream: Words,
) -> Cut:  # fmt: skip
    """Cut a category that has a bin for each level, in a screened tree.

    A histogram is quicker than `_shuffle_levels`, but gives other cuts from the same seed.
    """
    sums, n_levels = work.sums, fill_bins(table, work, node, len(task.y), column)
    levels, cut = sums.order[1 : n_levels + 1], no_cut(n_levels)
    if n_levels > 1:
        n_left = 1 + below(stream, n_levels - 1)
        for k in range(n_left):
            shuffle_step(stream, levels, k, n_levels)
        for j in range(0, node.width, 4):
            left = broadcast(0.0)
            for k in range(n_left - 1):
                left = left + load(sums.bins, levels[k] * node.width + j)
            store(sums.left, j, left)
        gain, _, _ = scan(task, sums, node, params.min_leaf, 0, levels[n_left - 1 : n_left])
        cut = Cut(gain, BY_LEVEL, 0, 0, 0.0, 0.0, n_levels)
        if gain > to_beat:
            for k in range(n_levels):
                work.level_order[k] = levels[k]
                work.level_sums[2 * levels[k]] = sums.bins[levels[k] * node.width + WEIGHT]
            choose_levels(work, node, n_levels, n_left, table.columns[column].missing_bin)
            for k in range(n_levels):
                work.level_sums[2 * levels[k]] = 0
    clear_bins(sums, node, levels)
    return cut


@subroutine
def _shuffle_levels(
    table: BinnedTable, work: Workspace, node: Node, column: int, stream: Words
) -> tuple[int, int]:
    """Shuffle the levels into `level_order`. Return how many there are, and how many go left."""
    levels, sums, n_levels = work.level_order, work.level_sums, 0
    codes, step = column_codes(table, work, node, column)
    coarse = table.columns[column].coarse
    for i in range(node.stop - node.start):
        row = work.rows[at(node.start + i)]
        level = level_of(table, column, row) if coarse else signed(codes[at(row * step)])
        work.picked[i] = levels[at(n_levels)] = level
        n_levels += sums[at(2 * level)] == 0
        sums[at(2 * level)] += work.sums.records[at(4 * (node.start + i) + WEIGHT)]
    n_left = 1 + below(stream, max(n_levels - 1, 1))
    for k in range(n_left):
        shuffle_step(stream, levels, k, n_levels)
        sums[2 * levels[k] + 1] = 1
    for i in range(node.stop - node.start):
        work.gathered[i] = sums[at(2 * work.picked[i] + 1)] == 0
    return n_levels, n_left


@inlined
def _add_rows(
    task: SplitTarget, work: Workspace, node: Node, above: int, upto: int, into: int
) -> None:
    """Add to a bin the rows whose code is above `above` and at most `upto`."""
    sums, size, n_picked = work.sums, node.stop - node.start, 0
    for i in range(size):
        work.picked[at(n_picked)] = i
        n_picked += (work.gathered[i] > above) & (work.gathered[i] <= upto)
    if node.width > NARROW:
        for k in range(n_picked):
            add_row(sums, node, len(task.y), work.picked[k], into)
        return
    total = broadcast(0.0)
    for k in range(n_picked):
        total = total + load(sums.records, 4 * (node.start + work.picked[k]))
    store(sums.bins, 4 * into, total)


@inlined
def _add_picked(
    task: SplitTarget, sums: Histogram, node: Node, entry: Any, picked: Ints, last_left: int
) -> None:
    """Fill the right and the missing bin, given the rows outside the common bin."""
    common_side = signed(entry.common_bin > last_left)
    for k in range(len(picked)):
        code = picked[k] & 0xFF
        side = choose(code == entry.missing_bin, _MISSING, code > last_left)
        if side != common_side:
            add_row(sums, node, len(task.y), picked[k] >> 8, side)
    if common_side == _RIGHT:
        for j in range(0, node.width, 4):
            others = load(sums.bins, j) + load(sums.bins, _MISSING * node.width + j)
            store(sums.bins, _RIGHT * node.width + j, load(sums.total, j) - others)
        clear(sums.bins, _LEFT, node.width)


@inlined
def random_cut(
    table: BinnedTable, task: SplitTarget, params: TreeParams, work: Workspace, node: Node,
    column: int, to_beat: float, stream: Words, drawn_bin: int, drawn_threshold: float,
) -> Cut:  # fmt: skip
    """Return a cut of the column, whose gain is NO_GAIN if there is none or it is not allowed.

    The cut is drawn here if `drawn_bin`, the last on its left, is NOT_DRAWN.
    """
    sums, entry, size = work.sums, table.columns[at(column)], node.stop - node.start
    if entry.n_levels and params.screened_rows and not entry.coarse:
        return _cut_few_levels(table, task, params, work, node, column, to_beat, stream)
    above, upto, threshold, n_missing, n_levels, n_left = _LEFT, _RIGHT, np.inf, 0, 0, 0
    by_value, n_picked = entry.coarse, 0
    if entry.n_levels:
        n_levels, n_left = _shuffle_levels(table, work, node, column, stream)
    else:
        if is_sparse_column(table, column):
            n_picked = pick_rows(table, work, node, column)
            if n_picked == 0:
                return no_cut(1)
            low, high, n_missing = _span_picked(work, entry, n_picked)
            if n_picked < size:
                low, high = min(low, entry.common_bin), max(high, entry.common_bin)
        else:
            low, high, n_missing = _gather_codes(table, work, node, column)
        marks, mixed = bins_of(table, column)
        by_value &= drawn_bin == NOT_DRAWN and (params.exact or high - low < FEW_BINS)
        if by_value and (low != high or mixed[low]):
            threshold, n_missing = _between_values(table, work, node, column, stream)
        else:
            by_value, above, upto = False, high, high
            if drawn_bin != NOT_DRAWN:
                above, threshold = drawn_bin, drawn_threshold
            elif low < high:
                above, threshold = between_bins(marks, entry.coarse, low, high, stream)

    gain, split_type, last_left = NO_GAIN, UNDECIDED, above
    has_sides = n_levels > 1 or threshold < np.inf
    has_gaps = 0 < n_missing < size
    direction = (
        -task.directions[column] if len(task.directions) else 0
    )  # The right side is scanned.
    sums.order[0], sums.order[1] = _MISSING, _RIGHT
    from_picked = n_picked > 0 and not by_value
    if from_picked:
        _add_picked(task, sums, node, entry, work.picked[:n_picked], above)
    # First the right side alone, then the missing values alone and with it.
    for attempt in range(1 - has_sides, 1 + has_gaps):
        if not from_picked:
            low, high = (upto, 255) if attempt else (above, upto)
            _add_rows(task, work, node, low, high, _RIGHT + attempt)
        clear(sums.left, 0, node.width)
        order = sums.order[1 - attempt : 1 + has_sides]
        found, k, _ = scan(task, sums, node, params.min_leaf, direction, order)
        if found > max(gain * CLEARLY, NO_GAIN):
            gain = found
            split_type = MISSING_LEFT + attempt * MISSING_RIGHT if has_gaps else UNDECIDED
            if attempt and k == 0:
                last_left, threshold = upto, np.inf
    clear(sums.bins, _RIGHT * node.width, node.width)
    clear(sums.bins, _MISSING * node.width, node.width)

    if entry.n_levels:
        split_type = BY_LEVEL
        if gain > to_beat:
            missing = entry.n_levels if by_value else entry.missing_bin
            choose_levels(work, node, n_levels, n_left, missing)
        for k in range(n_levels):
            work.level_sums[2 * work.level_order[k]] = work.level_sums[
                2 * work.level_order[k] + 1
            ] = 0
    last_left = BY_VALUE if by_value else last_left
    return Cut(gain, split_type, last_left, last_left, threshold, 0.0, 1 + (has_sides or has_gaps))
