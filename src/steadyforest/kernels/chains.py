"""Growing a chain of boosted trees: each is a Newton step on the loss of those before it.

Trees grow best leaf first (Ke et al., 2017). With more than two classes a leaf has a value for
each, and splits are found on a random sketch of the gradients (Iosipoi and Vakhrushev, 2022).
"""

import math
from typing import Any

import numpy as np

from steadyforest.kernels.arrays import Bytes, Words, aligned, at, signed
from steadyforest.kernels.binning import N_BINS, NO_BIN
from steadyforest.kernels.chain_splits import (
    CHAIN_NODE,
    GRADIENT,
    HESSIAN,
    MOST_GRADIENTS,
    ROWS,
    SPARE_BINS,
    ChainParams,
    ChainTable,
    ChainWork,
    SparseCells,
    fill_histogram,
    find_split,
    subtract_histogram,
)
from steadyforest.kernels.compiling import inlined, kernel, subroutine
from steadyforest.kernels.draws import shuffle_step, uniform
from steadyforest.kernels.layout import BY_LEVEL, MASKED_LEVELS, MISSING_LEFT, Trees

SQUARED, LOGISTIC, SOFTMAX, TWEEDIE = range(4)
WORDS_FOR_A_SPLIT = 36  # of a level set
_LARGEST_STEP, _LARGEST_LOG_STEP = 5.0, 2.0  # in log odds and in a log mean, before the rate
_NEGLIGIBLE_STEP = 0.003  # Of many classes, smaller ones are not stored.
_SPARSE_SHARE, _FEWEST_SPARSE = 0.25, 12  # of the rows outside one bin, and of such columns
_ABOVE_ALL = np.finfo(np.float64).max


def chain_work(table: ChainTable, params: ChainParams, start: np.ndarray) -> ChainWork:
    """Return the memory for a chain whose scores begin at `start`, which is (n_scores,)."""
    (n_columns, n_rows), n_scores, n_nodes = table.codes.shape, len(start), 2 * params.max_leaves
    width = 4 if n_scores <= 2 else 8
    n_cells = int(np.sort(table.n_bins)[-params.n_columns :].sum() + SPARE_BINS) * width
    return ChainWork(
        scores=np.tile(start, (n_rows, 1)),
        gradients=np.empty((table.n_bag, n_scores)),
        hessians=np.empty((table.n_bag, n_scores)),
        lanes=aligned(table.n_bag * width, zeroed=True).reshape(-1, width),
        gathered=aligned(table.n_bag * 4),
        sketch=np.empty((n_scores, MOST_GRADIENTS)),
        rows=np.empty(n_rows, np.uint32),
        spare=np.empty(n_rows + 1, np.uint32),
        columns=np.arange(n_columns, dtype=np.uint32),
        first_bin=np.zeros(n_columns + 1, np.int64),
        first_cell=np.empty(n_columns, np.int64),
        dense=np.empty(n_columns, np.uint32),
        sparse=_sparse_cells(table.codes[:, : table.n_bag]),
        histograms=aligned(params.max_leaves * n_cells, zeroed=True).reshape(-1, n_cells),
        nodes=np.zeros(n_nodes, CHAIN_NODE),
        sides=np.zeros((n_nodes, N_BINS), np.uint8),
        keys=np.empty(2 * N_BINS),
        order=np.empty(2 * N_BINS, np.uint32),
        queue=np.empty(n_nodes, np.int64),
        step=np.empty(2 * n_scores),
    )


def _sparse_cells(codes: Bytes) -> SparseCells:
    sample = codes[:, :: 1 + codes.shape[1] // 256]
    common = np.sort(sample, axis=1)[:, sample.shape[1] // 2]  # A majority includes the median.
    is_sparse = (sample != common[:, None]).mean(axis=1) < _SPARSE_SHARE
    sparse = np.flatnonzero(is_sparse & (is_sparse.sum() >= _FEWEST_SPARSE))
    rows, places = (common[sparse] != codes[sparse].T).nonzero()
    common_bins, columns = np.full(len(codes), NO_BIN), sparse[places]
    common_bins[sparse] = common[sparse]
    starts = rows.searchsorted(np.arange(codes.shape[1] + 1))
    return SparseCells(common_bins, starts, columns.astype(np.uint32), codes[columns, rows])


@subroutine
def _set_gradients(table: ChainTable, params: ChainParams, work: ChainWork, stream: Words) -> None:
    n_scores = work.scores.shape[1]
    for k in range(work.sketch.size if n_scores > MOST_GRADIENTS else 0):
        work.sketch[k // MOST_GRADIENTS, k % MOST_GRADIENTS] = 1 if uniform(stream) < 0.5 else -1
    for row in range(table.n_bag):
        weight, y = table.weights[row], table.y[row]
        if params.loss == SOFTMAX:
            _set_softmax_gradients(work, row, int(y), weight)
            continue
        fitted, curvature = work.scores[row, 0], 1.0
        if params.loss == TWEEDIE:
            mean = math.exp(fitted)
            factor = 1.0 if params.power == 1 else math.exp((1 - params.power) * fitted)
            fitted, y = mean * factor, y * factor
            curvature = (2 - params.power) * fitted + (params.power - 1) * y
        if params.loss == LOGISTIC:
            fitted = 1 / (1 + math.exp(-fitted))
            curvature = fitted * (1 - fitted)
        work.lanes[row, ROWS], work.lanes[row, HESSIAN] = 1, weight * curvature
        work.lanes[row, GRADIENT] = weight * (fitted - y)


@inlined
def _set_softmax_gradients(work: ChainWork, row: int, label: int, weight: float) -> None:
    scores, gradients, lanes = work.scores[at(row)], work.gradients[at(row)], work.lanes[at(row)]
    top, total, curvature = scores[0], 0.0, 0.0
    for k in range(len(scores)):
        top = max(top, scores[k])
    for k in range(len(scores)):
        gradients[k] = math.exp(scores[k] - top) if scores[k] > top - 12 else 0.0
        total += gradients[k]
    for k in range(MOST_GRADIENTS):
        lanes[GRADIENT + k] = 0
    for k in range(len(scores)):
        share = gradients[k] / total
        gradients[k] = weight * (share - (k == label))
        work.hessians[at(row), k] = weight * share * (1 - share)
        curvature += work.hessians[at(row), k]
        if len(scores) <= MOST_GRADIENTS:
            lanes[GRADIENT + k] = gradients[k]
        elif gradients[k]:
            for j in range(MOST_GRADIENTS):
                lanes[GRADIENT + j] += gradients[k] * work.sketch[k, j]
    lanes[ROWS], lanes[HESSIAN] = 1, curvature / 2


@inlined
def _partition(work: ChainWork, codes: Bytes, sides: Bytes, start: int, stop: int) -> int:
    """Move the rows that go left to the front, keeping their order. Return where they end."""
    rows, n_left, n_right = work.rows[start:stop], 0, 0
    for i in range(len(rows)):
        row = rows[i]
        right = signed(sides[codes[row]])
        rows[at(n_left)] = work.spare[at(n_right)] = row
        n_left, n_right = n_left + 1 - right, n_right + right
    for i in range(n_right):
        rows[at(n_left + i)] = work.spare[i]
    return start + n_left


@inlined
def _split(table: ChainTable, work: ChainWork, number: int, child: int) -> None:
    """Give a node its two children, with their rows and the bounds on their values."""
    node, sides = work.nodes[number], work.sides[number]
    if not table.is_category[node.column]:
        for code in range(table.n_bins[node.column]):
            sides[code] = code > node.cut if code else node.missing_right
    codes, direction = table.codes[node.column], table.directions[node.column]
    middle = _partition(work, codes, sides, node.start, node.stop)
    other_middle = _partition(work, codes, sides, node.other_start, node.other_stop)
    node.child, left, right = child, work.nodes[child], work.nodes[child + 1]
    left.start, left.stop, right.start, right.stop = node.start, middle, middle, node.stop
    left.other_start, left.other_stop = node.other_start, other_middle
    right.other_start, right.other_stop = other_middle, node.other_stop
    for side in range(2):
        own = work.nodes[child + side]
        own.child, own.gain, own.depth = 0, 0.0, node.depth + 1
        own.lower = node.middle if direction == 2 * side - 1 else node.lower
        own.upper = node.middle if direction == 1 - 2 * side else node.upper


@subroutine
def _grow_tree(table: ChainTable, params: ChainParams, work: ChainWork, stream: Words) -> None:
    for k in range(params.n_columns):
        shuffle_step(stream, work.columns, k, len(work.columns))
        work.first_bin[k + 1] = work.first_bin[k] + table.n_bins[work.columns[k]]
    for row in range(len(work.rows)):
        work.rows[row] = row
    _set_gradients(table, params, work, stream)
    root = work.nodes[0]
    root.start, root.stop = 0, table.n_bag
    root.other_start, root.other_stop = table.n_bag, len(work.rows)
    root.depth, root.histogram, root.child = 0, 0, 0
    root.upper = _LARGEST_LOG_STEP if params.loss == TWEEDIE else _LARGEST_STEP
    root.upper = np.inf if params.loss == SQUARED else root.upper
    root.lower = -root.upper
    fill_histogram(table, params, work, root)
    find_split(table, params, work, 0, stream)
    for n_leaves in range(1, params.max_leaves):
        best, best_gain, child = 0, 1e-12, 2 * n_leaves - 1
        for number in range(child):
            if work.nodes[number].gain > best_gain and not work.nodes[number].child:
                best, best_gain = number, work.nodes[number].gain
        if best_gain == 1e-12:
            return
        _split(table, work, best, child)
        parent, left = work.nodes[best], work.nodes[child]
        is_left_larger = 2 * (left.stop - left.start) > parent.stop - parent.start
        small, large = work.nodes[child + is_left_larger], work.nodes[child + 1 - is_left_larger]
        is_last = n_leaves + 1 == params.max_leaves or left.depth >= params.max_depth
        if is_last or large.stop - large.start < 2 * params.min_leaf:
            continue
        small.histogram, large.histogram = n_leaves, parent.histogram
        fill_histogram(table, params, work, small)
        subtract_histogram(params, work, large.histogram, small.histogram)
        for number in range(child, child + 2):
            if work.nodes[number].stop - work.nodes[number].start >= 2 * params.min_leaf:
                find_split(table, params, work, number, stream)


@inlined
def _take_step(params: ChainParams, work: ChainWork, node: Any) -> None:
    """Put a leaf's values at the front of `work.step`, and add them to its rows' scores."""
    n_scores, step = work.scores.shape[1], work.step
    for k in range(2 * n_scores):
        step[k] = 0
    if n_scores == 1:
        gradient, hessian = 0.0, 0.0
        for row in work.rows[node.start : node.stop]:
            gradient += work.lanes[row, GRADIENT]
            hessian += work.lanes[row, HESSIAN]
        step[0], step[1] = gradient, hessian
    for row in work.rows[node.start : node.stop if n_scores > 1 else node.start]:
        for k in range(n_scores):
            step[k] += work.gradients[row, k]
            step[at(n_scores + k)] += work.hessians[row, k]
    for k in range(n_scores):
        newton = -step[k] / (step[n_scores + k] + params.ridge)
        value = np.float32(params.rate * min(max(newton, node.lower), node.upper))
        step[k] = value if n_scores == 1 or abs(value) > _NEGLIGIBLE_STEP else 0
    for start, stop in ((node.start, node.stop), (node.other_start, node.other_stop)):
        if n_scores == 1:
            value_of_all = step[0]
            for row in work.rows[start:stop]:
                work.scores[row, 0] += value_of_all
            continue
        for row in work.rows[start:stop]:
            for k in range(n_scores):
                work.scores[row, k] += step[k]


@inlined
def _write_levels(table: ChainTable, column: int, sides: Bytes, out: Trees, first: int) -> int:
    """Write the set of the levels that go right, and return its length in words."""
    mask, n_higher = 0, 0
    for code in range(1, table.n_bins[column]):
        level = int(table.marks[column, code])
        if sides[code] and level < MASKED_LEVELS:
            mask |= 1 << level
        elif sides[code]:
            out.level_sets[first + 2 + n_higher] = level
            n_higher += 1
    out.level_sets[first], out.level_sets[first + 1] = mask, n_higher
    return 2 + n_higher


@subroutine
def _finish_tree(
    table: ChainTable, params: ChainParams, work: ChainWork, out: Trees, tree: int
) -> None:
    """Take each leaf's step, and write the tree level by level."""
    root, n_words, size, place = out.roots[tree], 0, 1, 0
    n_values, work.queue[0] = signed(out.first_value[root]), 0
    while place < size:
        node, own = work.nodes[work.queue[place]], out.nodes[root + place]
        out.weights[root + place] = max(node.stop - node.start, 1)
        out.gains[root + place] = node.gain / table.n_bag if node.child else 0
        out.split_types[root + place] = MISSING_LEFT
        own.threshold, own.feature, own.child = np.inf, 0, place
        if node.child:
            own.feature, own.child = table.features[node.column], size
            work.queue[size], work.queue[size + 1], size = node.child, node.child + 1, size + 2
            if table.is_category[node.column]:
                own.threshold, out.split_types[root + place] = n_words, BY_LEVEL
                first, sides = out.first_level_set[tree] + n_words, work.sides[work.queue[place]]
                n_words += _write_levels(table, node.column, sides, out, first)
            else:
                own.threshold = min(table.marks[node.column, node.cut], _ABOVE_ALL)
                out.split_types[root + place] = MISSING_LEFT + node.missing_right
        else:
            _take_step(params, work, node)
            for k in range(work.scores.shape[1]):
                if k == 0 or work.step[k]:
                    out.slots[n_values] = k + (params.loss == LOGISTIC)
                    out.values[n_values], n_values = work.step[k], n_values + 1
        place += 1
        out.first_value[root + place] = n_values
    out.roots[tree + 1], out.impurities[tree] = root + size, 1
    out.first_level_set[tree + 1] = out.first_level_set[tree] + n_words


@kernel
def extend_chain(
    table: ChainTable, params: ChainParams, work: ChainWork, stream: Words, out: Trees
) -> None:
    """Grow as many more trees as `out` has room for, and add them to `work.scores`."""
    out.roots[0] = out.first_value[0] = out.first_level_set[0] = 0
    for tree in range(len(out.roots) - 1):
        _grow_tree(table, params, work, stream)
        _finish_tree(table, params, work, out, tree)
