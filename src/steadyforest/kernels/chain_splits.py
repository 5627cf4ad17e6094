"""Histograms of gradients, and the best split of a boosted tree's node from them.

A histogram bin has 4 or 8 *lanes*: the rows, the sum of their Hessians, and up to 6 sums of
gradients. Bin 0 of each column is for missing values. A split's gain is that of a Newton step
(Chen and Guestrin, 2016).
"""

from typing import Any, NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Records, Words, at, signed
from steadyforest.kernels.binning import N_BINS, NO_BIN
from steadyforest.kernels.compiling import inlined, subroutine
from steadyforest.kernels.draws import below, uniform
from steadyforest.kernels.simd import broadcast, lane, load, store
from steadyforest.kernels.sorting import sort_pairs

ROWS, HESSIAN, GRADIENT = 0, 1, 2
MOST_GRADIENTS = 6
SPARE_BINS = 3 * N_BINS  # at the end of each histogram
_MOST_LEVELS_APART = 32  # on the side of a split that lists its levels


class ChainTable(NamedTuple):
    """One member's rows: first its bag, then any that are only to be scored."""

    n_bag: int
    codes: Bytes  # (n_columns, n_rows)
    n_bins: Ints  # (n_columns,)
    is_category: Bytes  # (n_columns,)
    marks: Floats  # (n_columns, N_BINS) the threshold above each bin, or a category's level
    features: Ints  # (n_columns,) each one's number in the model
    directions: Ints  # (n_columns,) of monotone constraints
    y: Floats  # (n_rows,) a class's slot, a value in SDs, or an amount over the mean
    weights: Floats  # (n_rows,) with a mean of 1


class ChainParams(NamedTuple):
    loss: int
    rate: float
    max_leaves: int
    max_depth: int
    min_leaf: float  # rows
    ridge: float  # added to a leaf's Hessian
    n_columns: int  # drawn for each tree
    node_share: float  # of those columns, which a node tries
    n_cuts: int  # about so many of a column's cuts are tried at a node
    level_prior: float  # the rows by which a level's mean gradient is smoothed
    power: float = 1.0  # of a Tweedie loss


# A node while its tree grows. It has two ranges of rows: of the bag, and of the others.
CHAIN_NODE = np.dtype(
    [
        *[(name, "i8") for name in ("start", "stop", "other_start", "other_stop", "depth")],
        *[(name, "i8") for name in ("histogram", "child", "column", "cut", "missing_right")],
        *[(name, "f8") for name in ("gain", "weight", "lower", "upper", "middle")],
    ]
)


class SparseCells(NamedTuple):
    """Of columns that have most of the bag in one bin: the other cells, row after row."""

    common_bins: Ints  # (n_columns,) NO_BIN for any other column
    starts: Ints  # (n_bag + 1,)
    columns: Indices
    codes: Bytes


class ChainWork(NamedTuple):
    """Memory for growing one chain."""

    scores: Floats  # (n_rows, n_scores) the chain's sum so far
    gradients: Floats  # (n_rows, n_scores)
    hessians: Floats  # (n_rows, n_scores)
    lanes: Floats  # (n_bag, width) what each row adds to a bin
    gathered: Floats  # (n_bag, width) the same, in the order of one node's rows
    sketch: Floats  # (n_scores, MOST_GRADIENTS) random signs, for many classes
    rows: Indices  # (n_rows,)
    spare: Indices  # (n_rows + 1,)
    columns: Indices  # (n_columns,) this tree's come first
    first_bin: Ints  # (n_columns + 1,) of each of this tree's columns, in a histogram
    first_cell: Ints  # (n_columns,) the same times the width, by column
    dense: Indices  # (n_columns,) those of this tree's columns that are not sparse
    sparse: SparseCells
    histograms: Floats  # (max_leaves, bins × width)
    nodes: Records  # (2 × max_leaves,) of CHAIN_NODE
    sides: Bytes  # (2 × max_leaves, N_BINS) by node and bin: 1 for the right
    keys: Floats  # (2 × N_BINS,)
    order: Indices  # (2 × N_BINS,)
    queue: Ints  # (2 × max_leaves,)
    step: Floats  # (2 × n_scores,)


@subroutine
def fill_histogram(table: ChainTable, params: ChainParams, work: ChainWork, node: Any) -> None:
    """Sum the node's rows by bin. What belongs in none goes to the spare bins after the last."""
    width, n_bins, n_dense = work.lanes.shape[1], work.first_bin[params.n_columns], 0
    bins, rows = work.histograms[node.histogram], work.rows[node.start : node.stop]
    for cell in range(0, n_bins * width, 4):
        store(bins, cell, broadcast(0.0))
    for k in range(len(work.columns)):
        column, is_drawn = work.columns[k], k < params.n_columns
        work.first_cell[column] = work.first_bin[min(k, params.n_columns)] * width
        work.dense[n_dense] = column
        n_dense += is_drawn & (work.sparse.common_bins[column] == NO_BIN)
    for part in range(0, width, 4):
        for i in range(len(rows)):
            store(work.gathered, 4 * i, load(work.lanes, signed(rows[i]) * width + part))
        for k in range(0, n_dense, 4):
            _add_dense(table, work, rows, work.dense[k:n_dense], n_bins, bins[part:])
        if n_dense < params.n_columns:
            _add_sparse(table, params, work, rows, bins[part:])


@inlined
def _dense_column(
    table: ChainTable, work: ChainWork, columns: Indices, k: int, spare_bin: int
) -> tuple[Bytes, int]:
    """Return a column's codes and its first cell. Past the last column, that is a spare one."""
    if k < len(columns):
        return table.codes[columns[k]], work.first_cell[columns[k]]
    return table.codes[columns[0]], (spare_bin + (k - 1) * N_BINS) * work.lanes.shape[1]


@inlined
def _add_dense(
    table: ChainTable, work: ChainWork, rows: Indices, columns: Indices, n_bins: int, bins: Floats
) -> None:
    """Add four columns at once. One alone takes as long, since additions to a bin must queue."""
    a, at_a = _dense_column(table, work, columns, 0, n_bins)
    b, at_b = _dense_column(table, work, columns, 1, n_bins)
    c, at_c = _dense_column(table, work, columns, 2, n_bins)
    d, at_d = _dense_column(table, work, columns, 3, n_bins)
    width = work.lanes.shape[1]
    for i in range(len(rows)):
        row, own = rows[i], load(work.gathered, 4 * i)
        _add(bins, at_a + signed(a[row]) * width, own)
        _add(bins, at_b + signed(b[row]) * width, own)
        _add(bins, at_c + signed(c[row]) * width, own)
        _add(bins, at_d + signed(d[row]) * width, own)


@inlined
def _add_sparse(
    table: ChainTable, params: ChainParams, work: ChainWork, rows: Indices, bins: Floats
) -> None:
    """Add the cells outside their column's common bin, which then gets the rest of the total."""
    sparse, width, total = work.sparse, work.lanes.shape[1], broadcast(0.0)
    for i in range(len(rows)):
        own = load(work.gathered, 4 * i)
        total = total + own
        for j in range(sparse.starts[rows[i]], sparse.starts[at(rows[i] + 1)]):
            first = work.first_cell[sparse.columns[at(j)]]
            _add(bins, first + signed(sparse.codes[at(j)]) * width, own)
    for column in work.columns[: params.n_columns]:
        first, rest = work.first_cell[column], total
        if sparse.common_bins[column] != NO_BIN:
            for code in range(table.n_bins[column]):
                rest = rest - load(bins, first + code * width)
            store(bins, first + sparse.common_bins[column] * width, rest)


@inlined
def _add(bins: Floats, cell: int, vector: Any) -> None:
    store(bins, cell, load(bins, cell) + vector)


@inlined
def subtract_histogram(params: ChainParams, work: ChainWork, whole: int, part: int) -> None:
    """Take one child's histogram from its parent's, which then is the other child's."""
    bins, others = work.histograms[whole], work.histograms[part]
    for cell in range(0, work.first_bin[params.n_columns] * work.lanes.shape[1], 4):
        store(bins, cell, load(bins, cell) - load(others, cell))


@inlined
def _bin(bins: Floats, number: int, width: int) -> tuple[Any, Any]:
    """Return a bin's first four lanes and its other four, which are 0 in a narrow histogram."""
    rest = load(bins, number * width + 4) if width > 4 else broadcast(0.0)
    return load(bins, number * width), rest


@inlined
def _score(first: Any, rest: Any, ridge: float) -> float:
    """Return twice the fall in loss from a Newton step for these sums."""
    a, b = first * first, rest * rest
    squares = lane(a, 2) + lane(a, 3) + ((lane(b, 0) + lane(b, 1)) + (lane(b, 2) + lane(b, 3)))
    return float(squares / (lane(first, HESSIAN) + ridge))


@inlined
def _value(sums: Any, ridge: float, node: Any) -> float:
    return min(max(-lane(sums, GRADIENT) / (lane(sums, HESSIAN) + ridge), node.lower), node.upper)


@subroutine
def find_split(
    table: ChainTable, params: ChainParams, work: ChainWork, number: int, stream: Words
) -> None:
    """Set a node's best split and its gain, which is 0 if it has none."""
    node, width = work.nodes[number], work.lanes.shape[1]
    bins, node.gain = work.histograms[node.histogram], 0.0
    total, total_rest = broadcast(0.0), broadcast(0.0)
    for k in range(work.first_bin[1]):
        first, rest = _bin(bins, k, width)
        total, total_rest = total + first, total_rest + rest
    sure = below(stream, params.n_columns)
    for k in range(params.n_columns):
        is_tried = uniform(stream) < params.node_share or k == sure
        column, own = signed(work.columns[k]), bins[work.first_bin[k] * width :]
        if is_tried and table.is_category[column]:
            _split_levels(table, params, work, number, column, own, total, total_rest, stream)
        elif is_tried:
            _split_numbers(table, params, node, column, own, width, total, total_rest, stream)


@inlined
def _split_numbers(
    table: ChainTable, params: ChainParams, node: Any, column: int, bins: Floats, width: int,
    total: Any, total_rest: Any, stream: Words,
) -> None:  # fmt: skip
    """Try evenly spaced cuts from a random start, with missing values on either side."""
    low, high, ridge = 1, table.n_bins[column] - 1, params.ridge
    while low < high and bins[at(low * width)] == 0:
        low += 1
    while low < high and bins[at(high * width)] == 0:
        high -= 1
    stride, direction = max((high - low) // params.n_cuts, 1), table.directions[column]
    first_cut, n_rows = low + below(stream, stride), lane(total, ROWS)
    base, has_gaps = _score(total, total_rest, ridge), bins[ROWS] > 0
    for missing_left in range(1 + has_gaps):
        left, rest = _bin(bins, 0, width) if missing_left else (broadcast(0.0), broadcast(0.0))
        due = first_cut
        for cut in range(low, high + 1):
            more, more_rest = _bin(bins, cut, width)
            left, rest = left + more, rest + more_rest
            if cut != due and cut != high:
                continue
            due, n_left, right = due + stride, lane(left, ROWS), total - left
            if n_left < params.min_leaf or n_rows - n_left < params.min_leaf:
                continue
            gain = _score(left, rest, ridge) + _score(right, total_rest - rest, ridge) - base
            if gain > node.gain:
                below_cut, above_cut = _value(left, ridge, node), _value(right, ridge, node)
                if direction == 0 or (above_cut - below_cut) * direction > 0:
                    node.gain, node.column, node.cut = gain, column, cut
                    node.missing_right = not missing_left if has_gaps else 2 * n_left < n_rows
                    node.middle = (below_cut + above_cut) / 2


@inlined
def _split_levels(
    table: ChainTable, params: ChainParams, work: ChainWork, number: int, column: int,
    bins: Floats, total: Any, total_rest: Any, stream: Words,
) -> None:  # fmt: skip
    """Sort the levels by their smoothed mean gradient, and try to split off either end."""
    node, width, n_rows = work.nodes[number], work.lanes.shape[1], lane(total, ROWS)
    key = GRADIENT + below(stream, min(work.scores.shape[1], MOST_GRADIENTS))
    prior, n_levels, mean = params.level_prior * lane(total, HESSIAN) / n_rows, 0, 0.0
    for level in range(table.n_bins[column]):
        mean += bins[at(level * width + key)] / (lane(total, HESSIAN) + 1e-12)
    for level in range(1, table.n_bins[column]):
        own = bins[level * width :]
        work.keys[n_levels] = (own[key] - mean * own[HESSIAN]) / (own[HESSIAN] + prior + 1e-12)
        work.order[n_levels] = level
        n_levels += own[ROWS] >= params.min_leaf
    sort_pairs(work.keys, work.order, n_levels)
    base, best, best_size, best_end = _score(total, total_rest, params.ridge), node.gain, 0, 0
    for end in range(2):
        right, rest = broadcast(0.0), broadcast(0.0)
        for k in range(min((n_levels + 1) // 2, _MOST_LEVELS_APART)):
            more, more_rest = _bin(bins, work.order[n_levels - 1 - k if end else k], width)
            right, rest = right + more, rest + more_rest
            # Each level that is picked has a chance to fit noise, and so adds to the penalty.
            gain = _score(right, rest, params.ridge + k * prior) - base
            gain += _score(total - right, total_rest - rest, params.ridge + k * prior)
            if gain > best and n_rows - lane(right, ROWS) >= params.min_leaf:
                best, best_size, best_end = gain, k + 1, end
    if best_size:
        node.gain, node.column = best, column
        for level in range(N_BINS):
            work.sides[number, level] = 0
        for k in range(best_size):
            work.sides[number, work.order[n_levels - 1 - k if best_end else k]] = 1
