"""The best cut of one column: between bins, between exact values, or between sets of levels."""

import math
from typing import NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Floats, Indices, at, signed
from steadyforest.kernels.binning import (
    N_BINS,
    BinnedTable,
    between,
    bins_of,
    exact_value,
)
from steadyforest.kernels.compiling import inlined, subroutine
from steadyforest.kernels.criteria import CLEARLY, NO_GAIN, clear, scan
from steadyforest.kernels.histograms import add_row, clear_bins, fill_bins
from steadyforest.kernels.layout import BY_LEVEL, MISSING_LEFT, MISSING_RIGHT
from steadyforest.kernels.sorting import sort_pairs
from steadyforest.kernels.workspace import (
    COUNT,
    NARROW,
    SUM,
    UNDECIDED,
    WEIGHT,
    Histogram,
    Node,
    SplitTarget,
    TreeParams,
    Workspace,
)

# A node that spans no more bins of a coarse column than this looks at the exact values.
FEW_BINS = 4
# Levels sorted by their mean hold the best of all subsets, for one output or two classes
# (Fisher, 1958). With more, the order by each of the first few lanes is tried.
_MAX_ORDERS = 8
BY_VALUE = -1


class Cut(NamedTuple):
    gain: float
    split_type: int
    last_left: int  # the bins in use on either side, or BY_VALUE
    first_right: int
    threshold: float  # NaN if it is midway between those bins
    left_weight: float
    n_groups: int  # bins, values or levels that the node's rows fall in


@inlined
def no_cut(n_groups: int) -> Cut:
    return Cut(NO_GAIN, UNDECIDED, BY_VALUE, BY_VALUE, 0.0, 0.0, n_groups)


@inlined
def is_by_value(cut: Cut) -> bool:
    return cut.last_left == BY_VALUE


@inlined
def threshold_of(cut: Cut, table: BinnedTable, column: int) -> float:
    entry = table.columns[column]
    if not np.isnan(cut.threshold):
        return cut.threshold
    if cut.first_right == entry.missing_bin:
        return np.inf
    marks, _ = bins_of(table, column)
    return between(marks[cut.last_left], marks[cut.first_right - entry.coarse])


@inlined
def _cut_bins(
    task: SplitTarget,
    sums: Histogram,
    node: Node,
    min_leaf: int,
    direction: int,
    n_used: int,
    missing: bool,
) -> Cut:
    """Scan the listed bins. If the last holds the missing values, try it in front as well."""
    best, first = no_cut(n_used), 1
    while True:
        clear(sums.left, 0, node.width)
        order = sums.order[first : first + n_used]
        gain, k, weight = scan(task, sums, node, min_leaf, direction, order[: n_used - 1])
        if gain > max(best.gain * CLEARLY, NO_GAIN) and (first or k):
            split_type = (MISSING_RIGHT if first else MISSING_LEFT) if missing else UNDECIDED
            best = Cut(gain, split_type, order[at(k)], order[at(k + 1)], np.nan, weight, n_used)
        if not (missing and first):
            return best
        sums.order[0], first = sums.order[n_used], 0


@subroutine
def _scan_sorted(
    task: SplitTarget, sums: Histogram, node: Node, min_leaf: int, direction: int, keys: Floats,
    items: Indices, first: int,
) -> tuple[float, int, float, int]:  # fmt: skip
    """Scan rows sorted by key, from `first` on and around, with one bin for each distinct key.

    Return the gain, the position of the first row on the right, the left weight and the number of
    distinct keys.
    """
    size = node.stop - node.start
    best, n_left, left_weight, n_groups = NO_GAIN, 0, 0.0, 0
    clear(sums.left, 0, node.width)
    done, i = 0, first
    while done < size:
        n_before, n_bins = done, 0
        while done < size and n_bins < N_BINS:
            add_row(sums, node, len(task.y), items[at(i)], n_bins)
            sums.order[at(n_bins)] = n_bins
            following = i + 1 if i + 1 < size else 0
            done += 1
            n_bins += (done == size) | (keys[at(following)] != keys[at(i)])
            i = following
        order = sums.order[:n_bins]
        gain, k, weight = scan(task, sums, node, min_leaf, direction, order)
        if gain > max(best * CLEARLY, NO_GAIN):
            best, n_left, left_weight = gain, n_before, weight
            for code in range(k + 1):
                n_left += int(sums.bins[at(code * node.width + COUNT)])
        clear_bins(sums, node, order)
        n_groups += n_bins
    return best, (first + n_left) % size, left_weight, n_groups


@subroutine
def _cut_values(
    table: BinnedTable,
    task: SplitTarget,
    work: Workspace,
    node: Node,
    min_leaf: int,
    direction: int,
    column: int,
) -> Cut:
    """Try every cut between distinct values. Missing ones sort last, as infinity."""
    size, keys, n_missing = node.stop - node.start, work.keys, 0
    for i in range(size):
        value = exact_value(table, column, work.rows[at(node.start + i)])
        keys[i], work.items[i] = (value if value == value else np.inf), i
        n_missing += value != value
    sort_pairs(keys, work.items, size)
    best, first = no_cut(1), signed(0)
    while keys[0] < keys[size - 1]:
        gain, right, weight, n_groups = _scan_sorted(
            task, work.sums, node, min_leaf, direction, keys, work.items, first
        )
        if gain > max(best.gain * CLEARLY, NO_GAIN) and right:
            split_type = (MISSING_LEFT if first else MISSING_RIGHT) if n_missing else UNDECIDED
            threshold = between(keys[right - 1], keys[right]) if keys[right] < np.inf else np.inf
            best = Cut(gain, split_type, BY_VALUE, BY_VALUE, threshold, weight, n_groups)
        if first or not n_missing:
            return best if best.gain > NO_GAIN else no_cut(n_groups)
        first = size - n_missing
    return best


@inlined
def level_of(table: BinnedTable, column: int, row: int) -> int:
    value = exact_value(table, column, row)
    return int(value) if value == value else table.columns[column].n_levels


@inlined
def _sort_by_mean(work: Workspace, node: Node, n_levels: int, prior: float) -> None:
    """Sort the levels in `work.items`, whose sums are in `work.keys`, by their smoothed means.

    Each level gets `prior` more rows at the node's mean, so a rare one sorts near the middle.
    """
    total, weight = 0.0, prior * node.weight / (node.stop - node.start)
    for k in range(n_levels):
        total += work.keys[k]
    for k in range(n_levels):
        smoothed = work.keys[k] + weight * total / node.weight
        work.keys[k] = smoothed / (work.level_sums[at(2 * work.items[k])] + weight)
    sort_pairs(work.keys, work.items, n_levels)


@subroutine
def _order_many_levels(
    table: BinnedTable, task: SplitTarget, work: Workspace, node: Node, column: int, key_lane: int,
    prior: float,
) -> int:  # fmt: skip
    """Sort the node's levels by a lane's mean, and its rows by their level. Return how many.

    `level_order` gets the levels, and `level_sums` each one's weight and rank.
    """
    sums, size, n_levels = work.sums, node.stop - node.start, 0
    for i in range(size):
        level = work.picked[i] = level_of(table, column, work.rows[node.start + i])
        if work.level_sums[2 * level] == 0:
            work.items[n_levels] = level
            n_levels += 1
        work.level_sums[2 * level] += sums.records[4 * (node.start + i) + WEIGHT]
        if key_lane == SUM:
            work.level_sums[2 * level + 1] += sums.records[4 * (node.start + i) + SUM]
        else:
            for j in range(i, len(task.y) * size, size):
                work.level_sums[2 * level + 1] += sums.amounts[j] * (sums.lanes[j] == key_lane)
    for k in range(n_levels):
        work.keys[k] = work.level_sums[2 * work.items[k] + 1]
    _sort_by_mean(work, node, n_levels, prior)
    for k in range(n_levels):
        work.level_order[k] = work.items[k]
        work.level_sums[2 * work.items[k] + 1] = k
    for i in range(size):
        work.keys[i], work.items[i] = work.level_sums[2 * work.picked[i] + 1], i
    sort_pairs(work.keys, work.items, size)
    return n_levels


@inlined
def _order_few_levels(
    work: Workspace, node: Node, n_levels: int, key_lane: int, prior: float
) -> None:
    """Sort the filled bins by a lane's mean, and describe them as `_order_many_levels` does."""
    sums = work.sums
    for k in range(n_levels):
        level = sums.order[k + 1]
        weight = sums.bins[at(level * node.width + WEIGHT)]
        work.keys[k], work.items[k] = sums.bins[at(level * node.width + key_lane)], level
        work.level_sums[at(2 * level)] = weight
    _sort_by_mean(work, node, n_levels, prior)
    for k in range(n_levels):
        sums.order[k + 1] = work.level_order[k] = work.items[k]


@inlined
def choose_levels(work: Workspace, node: Node, n_levels: int, n_left: int, missing: int) -> None:
    """Send right the side without the missing values or, if there are none, the lighter."""
    left_weight, missing_at = 0.0, -1
    for k in range(n_levels):
        level = work.level_order[k]
        left_weight += work.level_sums[at(2 * level)] * (k < n_left)
        missing_at = k if level == missing else missing_at
    swap = missing_at >= n_left or (missing_at < 0 and 2 * left_weight < node.weight)
    first, count = (0, n_left) if swap else (n_left, n_levels - n_left)
    work.chosen[0] = count
    for k in range(count):
        work.chosen[k + 1] = work.level_order[at(first + k)]


@inlined
def _cut_levels(
    table: BinnedTable, task: SplitTarget, work: Workspace, node: Node, min_leaf: int, column: int,
    n_levels: int, to_beat: float, prior: float,
) -> Cut:  # fmt: skip
    """Split the levels in two. If that gains more than `to_beat`, set `work.chosen`."""
    sums, entry = work.sums, table.columns[at(column)]
    one_order = n_levels == 2 or node.n_sums <= 1 + (task.classifying and len(task.y) == 1)
    best = no_cut(n_levels)
    for attempt in range(1 if one_order else min(node.n_sums, _MAX_ORDERS)):
        key_lane = SUM if node.width == NARROW else NARROW + attempt
        if entry.coarse:
            n_levels = _order_many_levels(table, task, work, node, column, key_lane, prior)
            gain, right, weight, _ = _scan_sorted(
                task, sums, node, min_leaf, signed(0), work.keys, work.items, signed(0)
            )
            n_left = int(work.keys[right])
        else:
            _order_few_levels(work, node, n_levels, key_lane, prior)
            clear(sums.left, 0, node.width)
            gain, last, weight = scan(task, sums, node, min_leaf, 0, sums.order[1:n_levels])
            n_left = last + 1
        if gain > max(best.gain * CLEARLY, NO_GAIN):
            best = Cut(gain, BY_LEVEL, BY_VALUE if entry.coarse else 0, 0, 0.0, weight, n_levels)
            if gain > to_beat:
                missing = entry.n_levels if entry.coarse else entry.missing_bin
                choose_levels(work, node, n_levels, n_left, missing)
        for k in range(n_levels):
            level = work.level_order[k]
            work.level_sums[at(2 * level)] = work.level_sums[at(2 * level + 1)] = 0
    return best if best.gain > NO_GAIN else no_cut(n_levels)


@inlined
def _hides_values(
    table: BinnedTable, sums: Histogram, node: Node, column: int, n_used: int
) -> bool:
    """Tell whether the node spans few bins, and one of them may hold several of its values."""
    hidden = False
    if n_used <= FEW_BINS:
        _, mixed = bins_of(table, column)
        for k in range(n_used):
            code = sums.order[k + 1]
            hidden |= sums.bins[at(code * node.width + COUNT)] > 1 and mixed[code] > 0
    return hidden


@inlined
def best_cut(
    table: BinnedTable, task: SplitTarget, params: TreeParams, work: Workspace, node: Node,
    column: int, to_beat: float,
) -> Cut:  # fmt: skip
    """Return the column's best cut, whose gain is NO_GAIN if it has none."""
    sums, entry = work.sums, table.columns[at(column)]
    direction = task.directions[column] if len(task.directions) else 0
    by_value = entry.coarse and (params.exact or entry.n_levels > 0)
    n_used = 0 if by_value else fill_bins(table, work, node, len(task.y), column)
    cut = no_cut(n_used)
    if entry.n_levels:
        if by_value or n_used > 1:
            cut = _cut_levels(
                table,
                task,
                work,
                node,
                params.min_leaf,
                column,
                n_used,
                to_beat,
                params.level_prior,
            )
    elif entry.coarse and (by_value or _hides_values(table, sums, node, column, n_used)):
        clear_bins(sums, node, sums.order[1 : n_used + 1])
        return _cut_values(table, task, work, node, params.min_leaf, direction, column)
    elif n_used > 1:
        missing = sums.order[at(n_used)] == entry.missing_bin
        cut = _cut_bins(task, sums, node, params.min_leaf, direction, n_used, missing)
    clear_bins(sums, node, sums.order[1 : n_used + 1])
    return cut


@inlined
def gain_and_ratio(cut: Cut, node: Node) -> tuple[float, float]:
    """Return C4.5's information gain and gain ratio.

    The gain is less what it costs to name the cut among those on offer (Quinlan, 1996).
    """
    choices = cut.n_groups - 1
    cost = (choices - 1) * math.log(2) if cut.split_type == BY_LEVEL else math.log(choices)
    share = cut.left_weight / node.weight
    information = -node.weight * (share * math.log(share) + (1 - share) * math.log(1 - share))
    return cut.gain - cost, (cut.gain - cost) / information
