"""The absolute error about the weighted median, which no histogram of sums can score.

A node's targets are ranked once. For each candidate column its rows are sorted, and added one by
one to a Fenwick tree over those ranks, which finds the median of the rows so far and their error
in logarithmic time. One pass from each end scores every cut.

`sums.lanes` holds each row's rank and `sums.amounts` the sorted targets, output after output.
"""

from typing import Any

import numpy as np

from steadyforest.kernels.arrays import Floats, Words, signed
from steadyforest.kernels.binning import (
    BinnedTable,
    between,
    bins_of,
    exact_value,
    is_sparse_column,
)
from steadyforest.kernels.compiling import inlined, subroutine
from steadyforest.kernels.criteria import CLEARLY, NO_GAIN
from steadyforest.kernels.cuts import BY_VALUE, Cut, choose_levels, no_cut
from steadyforest.kernels.draws import uniform
from steadyforest.kernels.histograms import column_codes, pick_rows
from steadyforest.kernels.layout import BY_LEVEL, MISSING_LEFT, MISSING_RIGHT
from steadyforest.kernels.sorting import sort_pairs
from steadyforest.kernels.workspace import (
    UNDECIDED,
    WEIGHT,
    Node,
    SplitTarget,
    TreeParams,
    Workspace,
)

_ROUNDING = 1e-12  # Sums that differ by a smaller share are equal.


@subroutine
def median_and_error(
    task: SplitTarget, work: Workspace, output: int, start: int, stop: int
) -> tuple[float, float]:
    """Return the rows' weighted median, midway between two if they tie, and their summed error.

    This leaves their targets sorted in `work.keys`, and their positions in `work.items`.
    """
    size, records, half = stop - start, work.sums.records[4 * start :], 0.0
    for i in range(size):
        work.keys[i], work.items[i] = task.y[output, work.rows[start + i]], i
        half += records[4 * i + WEIGHT] / 2
    sort_pairs(work.keys, work.items, size)
    low, high, below, error = 0.0, 0.0, 0.0, 0.0
    for k in range(size):
        low = work.keys[k] if below < half * (1 - _ROUNDING) else low
        high = work.keys[k] if below < half * (1 + _ROUNDING) else high
        below += records[4 * work.items[k] + WEIGHT]
    for k in range(size):
        error += records[4 * work.items[k] + WEIGHT] * abs(work.keys[k] - low)
    return low + (high - low) / 2, error


@subroutine
def rank_targets(task: SplitTarget, work: Workspace, node: Node) -> None:
    size = node.stop - node.start
    for output in range(len(task.y)):
        median_and_error(task, work, output, node.start, node.stop)
        for rank in range(size):
            work.sums.lanes[output * size + work.items[rank]] = rank
            work.sums.amounts[output * size + rank] = work.keys[rank]


@subroutine
def _rank_at(tree: Floats, size: int, wanted: float) -> tuple[int, float, float]:
    """Return the rank at which the weight reaches `wanted`, and the weight and the sum below it."""
    rank, weight, total, step = 0, 0.0, 0.0, 1
    while 2 * step < size:
        step *= 2
    while step:
        entry = 2 * (rank + step - 1)
        if rank + step < size and weight + tree[entry] < wanted:
            rank, weight, total = rank + step, weight + tree[entry], total + tree[entry + 1]
        step >>= 1
    return rank, weight, total


@subroutine
def _add_errors(
    work: Workspace, node: Node, output: int, first: int, direction: int, errors: Floats
) -> None:
    """Add to `errors[k]` those of both sides of the cut after row k, unless it is infinite.

    Rows count from `first` on and around. A cut that breaks a constraint becomes infinite.
    """
    size, sums = node.stop - node.start, work.sums
    tree, medians = work.spare_records[size : 3 * size], work.spare_records[3 * size : 4 * size]
    ranks, targets = sums.lanes[output * size :], sums.amounts[output * size :]
    centre = targets[size >> 1]  # So that an offset in the target costs no precision.
    for backward in range(2):
        for j in range(2 * size):
            tree[j] = 0
        weight, total = 0.0, 0.0
        for done in range(size - backward):
            place = size - 1 - done if backward else done
            i = signed(work.items[place + first - size * (place + first >= size)])
            own, j = sums.records[4 * (node.start + i) + WEIGHT], signed(ranks[i])
            amount = own * (targets[j] - centre)
            weight, total = weight + own, total + amount
            while j < size:
                tree[2 * j] += own
                tree[2 * j + 1] += amount
                j |= j + 1
            k = place - backward
            if errors[k] == np.inf:
                continue
            rank, lighter, smaller = _rank_at(tree, size, weight / 2 * (1 - _ROUNDING))
            errors[k] += (targets[rank] - centre) * (2 * lighter - weight) + total - 2 * smaller
            allowed = weight >= node.min_weight
            if direction:
                upper = _rank_at(tree, size, weight / 2 * (1 + _ROUNDING))[0]
                median = targets[rank] + (targets[upper] - targets[rank]) / 2
                allowed &= node.lower <= median <= node.upper
                allowed &= not backward or (median - medians[k]) * direction >= 0
                medians[k] = median
            if not allowed and k < size - 1:
                errors[k] = np.inf


@subroutine
def _best_place(
    task: SplitTarget,
    work: Workspace,
    node: Node,
    min_leaf: int,
    direction: int,
    first: int,
    drawn: float,
) -> tuple[float, int]:
    """Return the best gain, and the position of the first sorted row on that cut's right.

    Unless `drawn` is NaN, only the cut through it and that before the missing values are tried.
    Many cuts gain the same here, and the most even of them wins, which keeps the tree shallow.
    """
    size, keys = node.stop - node.start, work.keys
    errors = work.spare_records[:size]
    for k in range(size - 1):
        low, high = keys[(first + k) % size], keys[(first + k + 1) % size]
        tried = low < high and (drawn != drawn or low <= drawn < high or high == np.inf)
        errors[k] = 0.0 if tried and min_leaf <= k + 1 <= size - min_leaf else np.inf
    errors[size - 1] = 0  # With every row on the left, this is the node's own.
    for output in range(len(task.y)):
        _add_errors(work, node, output, first, direction, errors)
    least, slack, n_left = np.inf, errors[size - 1] * _ROUNDING, 0
    for k in range(size - 1):
        least = min(least, errors[k])
    if least == np.inf:
        return NO_GAIN, 0
    for k in range(size - 1):
        if errors[k] <= least + slack and abs(2 * (k + 1) - size) < abs(2 * n_left - size):
            n_left = k + 1
    gain = errors[size - 1] - least
    return (gain if gain > slack else 0.0), (first + n_left) % size


@inlined
def _read_column(table: BinnedTable, work: Workspace, node: Node, column: int) -> int:
    """Put each row's value in `keys`, and its level or code in `picked`. Count the missing."""
    entry, n_missing = table.columns[column], 0
    codes, step = column_codes(table, work, node, column)
    for i in range(node.stop - node.start):
        row = work.rows[node.start + i]
        if entry.coarse:
            value = exact_value(table, column, row)
            code = int(value) if entry.n_levels and value == value else signed(entry.n_levels)
        else:
            code = signed(codes[row * step])
            value = np.nan if code == entry.missing_bin else bins_of(table, column)[0][code]
        work.keys[i], work.picked[i] = (value if value == value else np.inf), code
        n_missing += value != value
    return n_missing


@inlined
def _rank_levels(work: Workspace, node: Node, at_random: bool, stream: Words) -> int:
    """Order the levels by their mean rank in the first output, or at random. Return how many.

    `level_order` gets the levels, `level_sums` their weights, and `keys` each row's level's place.
    """
    size, sums, n_levels = node.stop - node.start, work.level_sums, 0
    for i in range(size):
        level, weight = work.picked[i], work.sums.records[4 * (node.start + i) + WEIGHT]
        work.items[n_levels] = level
        n_levels += sums[2 * level] == 0
        sums[2 * level] += weight
        sums[2 * level + 1] += weight * _middle_rank(work.sums.amounts, size, work.sums.lanes[i])
    for k in range(n_levels):
        level = work.items[k]
        work.keys[k] = uniform(stream) if at_random else sums[2 * level + 1] / sums[2 * level]
    sort_pairs(work.keys, work.items, n_levels)
    for k in range(n_levels):
        work.level_order[k], sums[2 * work.items[k] + 1] = work.items[k], k
    for i in range(size):
        work.keys[i] = sums[2 * work.picked[i] + 1]
    return n_levels


@subroutine
def _middle_rank(targets: Floats, size: int, rank: int) -> int:
    """Return twice the mean rank of the targets that equal this one."""
    total = 0
    for past_ties in range(2):
        low, high = 0, size
        while low < high:
            middle = (low + high) >> 1
            if targets[middle] < targets[rank] or (past_ties and targets[middle] == targets[rank]):
                low = middle + 1
            else:
                high = middle
        total += low
    return total


@inlined
def _cut_at(
    work: Workspace, entry: Any, gain: float, split_type: int, right: int, drawn: float
) -> Cut:
    low, high = work.keys[right - 1], work.keys[right]
    threshold = np.inf if high == np.inf else between(low, high) if drawn != drawn else drawn
    last_left = BY_VALUE if entry.coarse else work.picked[work.items[right - 1]]
    return Cut(gain, split_type, last_left, last_left, threshold, 0.0, 2)


@subroutine
def absolute_cut(
    table: BinnedTable, task: SplitTarget, params: TreeParams, work: Workspace, node: Node,
    column: int, to_beat: float, stream: Words,
) -> Cut:  # fmt: skip
    """Return the column's best cut among exact values, or one at random, after `rank_targets`."""
    if is_sparse_column(table, column) and pick_rows(table, work, node, column) == 0:
        return no_cut(1)
    entry, size, keys = table.columns[column], node.stop - node.start, work.keys
    n_missing, n_levels = _read_column(table, work, node, column), 0
    if entry.n_levels:
        n_missing, n_levels = 0, _rank_levels(work, node, params.random_cuts, stream)
    for i in range(size):
        work.items[i] = i
    sort_pairs(keys, work.items, size)
    varies, drawn = keys[0] < keys[size - 1], np.nan
    if varies and params.random_cuts:
        share, top = uniform(stream), keys[size - 1 - n_missing]
        drawn = keys[0] * (1 - share) + top * share
        drawn = drawn if keys[0] <= drawn < top else keys[0]
    direction = task.directions[column] if len(task.directions) else 0
    best = no_cut(1 + varies)
    for missing_first in range(varies * (1 + (n_missing > 0))):
        first = missing_first * (size - n_missing)
        gain, right = _best_place(task, work, node, params.min_leaf, direction, first, drawn)
        if gain > max(best.gain * CLEARLY, NO_GAIN):
            side = MISSING_LEFT if missing_first else MISSING_RIGHT
            split_type = BY_LEVEL if n_levels else side if n_missing else UNDECIDED
            best = _cut_at(work, entry, gain, split_type, right, drawn)
            if n_levels and gain > to_beat:
                missing = entry.n_levels if entry.coarse else entry.missing_bin
                choose_levels(work, node, n_levels, int(keys[right]), missing)
    for k in range(n_levels):
        work.level_sums[2 * work.level_order[k]] = work.level_sums[2 * work.level_order[k] + 1] = 0
    return best
