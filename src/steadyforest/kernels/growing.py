"""Growing trees: draw a bag, split nodes until none can be split, prune, and write the arrays.

Every method and criterion shares this loop. `splitting` searches a node, `screening` shortens that
search, and `criteria` scores a cut.
"""

from typing import Any

import numpy as np

from steadyforest.kernels.absolute_error import median_and_error
from steadyforest.kernels.arrays import Bytes, Indices, Records, Words, at, signed
from steadyforest.kernels.binning import BinnedTable
from steadyforest.kernels.class_segments import (
    Bag,
    fill_records,
    gain_from_scores,
    sampled,
    scale_records,
    sort_by_class,
    weigh_node,
)
from steadyforest.kernels.compiling import inlined, kernel, subroutine
from steadyforest.kernels.criteria import NO_GAIN, gain_unit, load_node, width_of
from steadyforest.kernels.cuts import threshold_of
from steadyforest.kernels.draws import Sampling, draw_bag, shuffle_step
from steadyforest.kernels.layout import BY_LEVEL, Trees
from steadyforest.kernels.leaves import prune, write_tree
from steadyforest.kernels.occupancy import forget_notes
from steadyforest.kernels.placing import place_rows
from steadyforest.kernels.screening import (
    nothing_listed,
    shortlist,
    split_by_winner,
    split_like_sample,
)
from steadyforest.kernels.splitting import best_split, partition, write_level_set
from steadyforest.kernels.workspace import (
    ABSOLUTE_ERROR,
    COUNT,
    NARROW,
    SUM,
    TARGET,
    WEIGHT,
    Node,
    SplitTarget,
    TreeParams,
    Workspace,
)


@inlined
def _balance_classes(task: SplitTarget, work: Workspace, n_bag: int) -> None:
    totals = work.slot_weights
    for output in range(len(task.y)):
        n_draws, n_present = 0.0, 0
        for i in range(n_bag):
            slot = int(task.y[output, work.rows[i]])
            n_present += totals[slot] == 0
            totals[slot] += work.counts[work.rows[i]]
            n_draws += work.counts[work.rows[i]]
        for i in range(n_bag):
            slot = int(task.y[output, work.rows[i]])
            work.sums.records[4 * i + WEIGHT] *= n_draws / (n_present * totals[slot])
        for slot in range(task.n_slots):
            totals[slot] = 0


@subroutine
def init_tree(
    table: BinnedTable, task: SplitTarget, params: TreeParams, sampling: Sampling, work: Workspace,
    stream: Words,
) -> Bag:  # fmt: skip
    """Draw a bag into the workspace, and forget the last tree."""
    draw_bag(stream, sampling, work.counts)
    n_bag, records, y, weights, even = 0, work.sums.records, task.y[0], sampling.weights, True
    for row in range(table.n_rows):
        work.rows[at(n_bag)] = row
        if not params.screened_rows:
            records[at(4 * n_bag + COUNT)] = 1
            records[at(4 * n_bag + WEIGHT)] = work.counts[row] * weights[row]
            records[at(4 * n_bag + TARGET)] = y[row]
        n_bag += work.counts[row] > 0
    if table.wide_sparse:
        for row in range(table.n_rows):
            work.positions[row] = n_bag
        forget_notes(work.notes)
        for i in range(n_bag):
            work.positions[work.rows[i]] = i
    if task.balance_bags:
        _balance_classes(task, work, n_bag)
    if params.screened_rows:
        for i in range(n_bag):
            even &= weights[work.rows[i]] == weights[work.rows[0]]
        if task.classifying:
            sort_by_class(task, work, n_bag)
    for column in range(len(table.columns)):
        work.candidates[column] = column
        work.constant_in[2 * column] = 0
        work.constant_in[2 * column + 1] = n_bag * table.columns[column].constant
    return Bag(n_bag, weights, weights[work.rows[0]] * even)


@inlined
def _centre(task: SplitTarget, work: Workspace, start: int, stop: int) -> float:
    if task.criterion == ABSOLUTE_ERROR:
        return median_and_error(task, work, 0, start, stop)[0]
    records, weight, total = work.sums.records, 0.0, 0.0
    for i in range(start, stop):
        weight += records[4 * i + WEIGHT]
        total += records[4 * i + SUM]
    return total / weight


@inlined
def _add_children(
    task: SplitTarget, work: Workspace, growing_nodes: Records, parent: Any, child: int
) -> None:
    parent.child = child
    left, right = growing_nodes[at(child)], growing_nodes[at(child + 1)]
    left.start, left.stop = parent.start, parent.middle
    right.start, right.stop = parent.middle, parent.stop
    left.depth = right.depth = parent.depth + 1
    left.lower = right.lower = parent.lower
    left.upper = right.upper = parent.upper
    if len(task.directions) and task.directions[parent.feature]:
        # Keep all values below one child under all those below the other.
        border = _centre(task, work, left.start, left.stop) / 2
        border += _centre(task, work, right.start, right.stop) / 2
        border = min(max(border, parent.lower), parent.upper)
        if task.directions[parent.feature] > 0:
            left.upper = right.lower = border
        else:
            left.lower = right.upper = border


@inlined
def _enqueue(
    frontier: Indices, size: int, growing_nodes: Records, index: int, best_first: bool
) -> None:
    """Add a node whose split is known. The last in the frontier gets its children next."""
    while (
        best_first and size and growing_nodes[frontier[size - 1]].gain >= growing_nodes[index].gain
    ):
        frontier[size] = frontier[size - 1]
        size -= 1
    frontier[at(size)] = index


@subroutine
def _grow_nodes(
    table: BinnedTable, task: SplitTarget, params: TreeParams, work: Workspace, bag: Bag,
    stream: Words, level_sets: Indices, halt: Bytes,
) -> tuple[int, int]:  # fmt: skip
    """Return how many nodes and words of `level_sets` it took; 0 if halted or out of words."""
    growing_nodes, total = work.growing_nodes, work.sums.total
    root = growing_nodes[0]
    root.start, root.stop, root.depth, root.lower, root.upper = 0, bag.size, 0, -np.inf, np.inf
    n_nodes, n_searched, n_open, n_words, in_full = 1, 0, 0, 0, -1
    while not halt[0]:
        if n_searched == n_nodes:
            if n_open == 0 or n_nodes == 2 * params.max_leaves - 1:
                return n_nodes, n_words
            n_open -= 1
            _add_children(task, work, growing_nodes, growing_nodes[work.frontier[n_open]], n_nodes)
            n_nodes += 2
        growing = growing_nodes[at(n_searched)]
        n_searched += 1
        start, stop = signed(growing.start), signed(growing.stop)
        growing.child, listed = 0, nothing_listed()
        may_split = stop - start >= params.min_split and growing.depth < params.max_depth
        if params.screened_rows:
            segments = weigh_node(task, work, bag, growing)
            if not (may_split and segments.spread):
                continue
            if n_searched != in_full:
                segments = sampled(task, work, bag, segments, params.screened_rows, stream)
            listed = shortlist(table, task, params, work, bag, segments, stop - start, stream)
            if split_by_winner(table, params, work, listed, growing):
                work.frontier[at(n_open)], n_open = n_searched - 1, n_open + 1
                continue
            if len(segments.rows) < stop - start:
                start, stop = table.n_rows, table.n_rows + len(segments.rows)
            fill_records(task, work, bag, start, stop)
            scale_records(work, segments, start)
        n_sums, offset, varies = load_node(task, work, start, stop)
        weight, is_sample = total[WEIGHT], start != growing.start
        growing.weight = growing.weight if is_sample else weight
        if params.confidence:
            growing.errors = growing.weight
            for k in range(n_sums):
                growing.errors = min(growing.errors, growing.weight - total[NARROW + k])
        if not (may_split and (varies or is_sample)):
            continue
        # A side's weight comes from a subtraction, so a trace of it is rounding error.
        min_weight = max(params.min_leaf_share * root.weight, weight * 1e-14)
        node = Node(
            start, stop, width_of(n_sums), n_sums, weight, min_weight, offset, growing.lower,
            growing.upper,
        )  # fmt: skip
        cut, column = best_split(table, task, params, work, node, listed, stream)
        if is_sample and (cut.gain == NO_GAIN or not varies):
            in_full, n_searched = n_searched, n_searched - 1
            continue
        growing.gain = cut.gain * gain_unit(task, node)
        if cut.gain == NO_GAIN or growing.gain * (1 + 1e-11) < params.min_gain_share * root.weight:
            continue
        growing.feature, growing.split_type = column, cut.split_type
        if cut.split_type != BY_LEVEL:
            growing.threshold = threshold_of(cut, table, column)
        elif n_words + work.chosen[0] + 2 > len(level_sets):
            break
        else:
            growing.threshold = n_words
            n_words += write_level_set(work.chosen, work.keys, work.items, level_sets[n_words:])
        if is_sample:
            split_like_sample(table, work, growing, level_sets)
        else:
            growing.middle = partition(table, work, node, cut, growing, level_sets)
        _enqueue(work.frontier, n_open, growing_nodes, n_searched - 1, params.max_leaves > 0)
        n_open += 1
    return 0, 0


@inlined
def _finish_screened(task: SplitTarget, work: Workspace, bag: Bag, growing_nodes: Records) -> None:
    fill_records(task, work, bag, 0, bag.size)
    for index in range(len(growing_nodes)):
        growing = growing_nodes[index]
        left = growing_nodes[at(growing.child)]
        right = growing_nodes[at(growing.child + (growing.child > 0))]
        growing.gain = gain_from_scores(task, growing, left, right)  # A leaf's is replaced later.


@kernel
def grow_trees(
    table: BinnedTable, task: SplitTarget, params: TreeParams, sampling: Sampling, streams: Words,
    work: Workspace, out: Trees, leaves: Indices, in_bag: Bytes, halt: Bytes,
) -> bool:  # fmt: skip
    """Grow a tree from each stream into `out`, which has room for the largest possible trees.

    `leaves` and `in_bag` get each tree's leaf and bit for every row, unless they have no columns.
    Return False if `halt[0]` was set meanwhile, or if `out.level_sets` proved too small.
    """
    out.roots[0] = out.first_value[0] = out.first_level_set[0] = 0
    for tree in range(len(streams)):
        stream, level_sets = streams[tree], out.level_sets[out.first_level_set[tree] :]
        bag = init_tree(table, task, params, sampling, work, stream)
        if params.n_columns < len(table.columns):
            for k in range(params.n_columns):
                shuffle_step(stream, work.candidates, k, len(table.columns))
        n_nodes, n_words = _grow_nodes(table, task, params, work, bag, stream, level_sets, halt)
        if n_nodes == 0:
            return False
        if params.screened_rows:
            _finish_screened(task, work, bag, work.growing_nodes[:n_nodes])
        prune(work.growing_nodes[:n_nodes], params)
        write_tree(task, work, out, tree)
        out.first_level_set[tree + 1] = out.first_level_set[tree] + n_words
        if leaves.shape[1]:
            place_rows(table, work, out, tree, leaves[tree], in_bag[tree])
    return True
