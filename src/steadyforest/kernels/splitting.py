"""Splitting one node: drawing candidate columns, choosing the best cut and moving the rows."""

from typing import Any

import numpy as np

from steadyforest.kernels.absolute_error import absolute_cut, rank_targets
from steadyforest.kernels.arrays import Floats, Indices, Words, at, signed
from steadyforest.kernels.binning import N_BINS, NO_BIN, BinnedTable, exact_value
from steadyforest.kernels.compiling import inlined, subroutine
from steadyforest.kernels.criteria import CLEARLY, NO_GAIN
from steadyforest.kernels.cuts import Cut, best_cut, gain_and_ratio, is_by_value, no_cut
from steadyforest.kernels.draws import shuffle_step
from steadyforest.kernels.histograms import column_codes, fetch_column
from steadyforest.kernels.layout import BY_LEVEL, MASKED_LEVELS, MISSING_RIGHT
from steadyforest.kernels.occupancy import is_occupied, occupied_columns, shuffle_past_empty
from steadyforest.kernels.random_cuts import NOT_DRAWN, random_cut
from steadyforest.kernels.screening import Shortlist
from steadyforest.kernels.simd import load, store
from steadyforest.kernels.sorting import sort_pairs
from steadyforest.kernels.trees import goes_right
from steadyforest.kernels.workspace import (
    ABSOLUTE_ERROR,
    GAIN_RATIO,
    Node,
    SplitTarget,
    TreeParams,
    Workspace,
)

_SHORT_COLUMN, _CACHED_CODES, _AHEAD = 4096, 1 << 19, 2


@inlined
def _best_ratio(gain_ratios: Floats, n_drawn: int) -> int:
    """Return the candidate with the best ratio among those of at least average gain, or -1."""
    total, n_useful = 0.0, 0
    for k in range(n_drawn):
        if gain_ratios[2 * k] > 0:
            total += gain_ratios[2 * k]
            n_useful += 1
    winner, best = -1, 0.0
    for k in range(n_drawn):
        if (
            gain_ratios[2 * k] * n_useful * CLEARLY >= total
            and gain_ratios[2 * k + 1] > best * CLEARLY
        ):
            winner, best = k, gain_ratios[2 * k + 1]
    return winner


@inlined
def best_split(
    table: BinnedTable, task: SplitTarget, params: TreeParams, work: Workspace, node: Node,
    listed: Shortlist, stream: Words,
) -> tuple[Cut, int]:  # fmt: skip
    """Return the best cut among random columns, or in a screened tree those listed, and its column.

    Past `params.most_draws` columns that cannot split count too, but drawing goes on until one can.
    """
    candidates, n_columns = work.candidates, params.n_columns
    best, best_column, n_drawn, n_varied, last_round = no_cut(0), 0, 0, 0, False
    n_listed, drawn_bin = listed.n_apart + (listed.winner >= 0), listed.last_left
    n_candidates = 0 if params.screened_rows else params.n_candidates
    for k in range(n_candidates):
        shuffle_step(stream, candidates, k, n_columns)
    far = table.wide_sparse or (table.n_rows <= _SHORT_COLUMN and len(table.codes) > _CACHED_CODES)
    noted, occupied = False, work.picked
    if len(work.notes) and task.criterion != GAIN_RATIO:  # That keeps a ratio for each draw.
        noted, occupied = occupied_columns(
            table, work.notes, work.rows, node.start, node.stop, params.most_draws
        )
        far = not noted
    if task.criterion == ABSOLUTE_ERROR:
        rank_targets(task, work, node)
    while not last_round:
        k = n_drawn
        too_few = k < params.most_draws and n_varied < n_candidates
        if n_listed:
            n_listed -= 1
            column = signed(work.screen.shortlist[at(n_listed)])
        elif k < n_columns and (too_few or best.gain == NO_GAIN):
            if k >= n_candidates:
                shuffle_step(stream, candidates, k, n_columns)
            elif far and k + _AHEAD < n_candidates:
                fetch_column(table, candidates[at(k + _AHEAD)])
            column, n_drawn = signed(candidates[at(k)]), k + 1
        elif task.criterion == GAIN_RATIO:  # Its winner is known only now, and is searched again.
            best, k, last_round = no_cut(0), _best_ratio(work.gain_ratios, n_drawn), True
            if k < 0:
                break
            column = signed(candidates[at(k)])
        else:
            break
        if task.criterion == GAIN_RATIO:
            work.gain_ratios[2 * k] = work.gain_ratios[2 * k + 1] = 0
        if noted:
            if k >= params.n_candidates:
                stop = n_columns if best.gain == NO_GAIN else min(params.most_draws, n_columns)
                k = shuffle_past_empty(stream, candidates, k, stop, n_columns, occupied)
                column, n_drawn = signed(candidates[at(k)]), k + 1
            if not is_occupied(occupied, column):
                continue
        # Row ranges nest as the nodes do, so what was constant above is constant here.
        constant_in = work.constant_in
        if (
            constant_in[at(2 * column)] <= node.start
            and node.stop <= constant_in[at(2 * column + 1)]
        ):
            continue
        to_beat = max(best.gain * CLEARLY, NO_GAIN)
        if task.criterion == ABSOLUTE_ERROR:
            cut = absolute_cut(table, task, params, work, node, column, to_beat, stream)
        elif params.random_cuts:
            cut = random_cut(
                table,
                task,
                params,
                work,
                node,
                column,
                to_beat,
                stream,
                drawn_bin,
                listed.threshold,
            )
            drawn_bin = NOT_DRAWN
        else:
            cut = best_cut(table, task, params, work, node, column, to_beat)
        n_varied += cut.n_groups > 1
        if cut.n_groups <= 1 and node.start < table.n_rows:  # All samples have one range.
            constant_in[at(2 * column)], constant_in[at(2 * column + 1)] = node.start, node.stop
        if task.criterion == GAIN_RATIO and cut.gain > NO_GAIN:
            work.gain_ratios[2 * k], work.gain_ratios[2 * k + 1] = gain_and_ratio(cut, node)
        if cut.gain > to_beat:
            best, best_column = cut, column
    return best, best_column


@subroutine
def write_level_set(chosen: Indices, keys: Floats, items: Indices, level_set: Indices) -> int:
    """Write the chosen levels as a level set, and return its length."""
    mask, n_high = 0, 0
    for k in range(chosen[0]):
        level = chosen[k + 1]
        if level < MASKED_LEVELS:
            mask |= 1 << level
        else:
            keys[n_high] = items[n_high] = level
            n_high += 1
    sort_pairs(keys, items, n_high)
    level_set[0], level_set[1] = mask, n_high
    for k in range(n_high):
        level_set[k + 2] = items[k]
    return n_high + 2


@inlined
def _mark_sides(
    table: BinnedTable, work: Workspace, node: Node, cut: Cut, growing: Any, level_sets: Indices
) -> None:
    """Set `work.picked` to 1 for each of the node's rows that goes right, else to 0."""
    rows, column = work.rows[node.start : node.stop], growing.feature
    if is_by_value(cut):
        for i in range(len(rows)):
            value = exact_value(table, column, rows[i])
            work.picked[i] = goes_right(value, growing.threshold, cut.split_type, level_sets)
        return
    last_left = np.uint8(N_BINS - 1 if cut.split_type == BY_LEVEL else cut.last_left)
    sides = work.sides
    for code in range(N_BINS):
        sides[code] = np.uint8(code) > last_left
    if cut.split_type == BY_LEVEL:
        for k in range(work.chosen[0]):
            sides[work.chosen[k + 1]] = 1
    elif table.columns[column].missing_bin != NO_BIN:
        sides[table.columns[column].missing_bin] = cut.split_type == MISSING_RIGHT
    codes, step = column_codes(table, work, node, column)
    for i in range(len(rows)):
        work.picked[i] = sides[codes[at(rows[i] * step)]]


@inlined
def partition(
    table: BinnedTable, work: Workspace, node: Node, cut: Cut, growing: Any, level_sets: Indices
) -> int:
    """Move the left rows to the front, keeping each side's order. Return where the right starts."""
    _mark_sides(table, work, node, cut, growing, level_sets)
    rows, records = work.rows[node.start : node.stop], work.sums.records[4 * node.start :]
    n_left, n_right = 0, 0
    for i in range(len(rows)):  # Write to both sides and advance one: no branch to guess.
        row, record = rows[i], load(records, 4 * i)
        rows[at(n_left)] = work.counts[at(n_right)] = row
        store(records, 4 * n_left, record)
        store(work.spare_records, 4 * n_right, record)
        n_right += work.picked[i]
        n_left = i + 1 - n_right
    for i in range(n_right):
        rows[at(n_left + i)] = work.counts[i]
        store(records, 4 * (n_left + i), load(work.spare_records, 4 * i))
    if table.wide_sparse:
        for i in range(len(rows)):
            work.positions[rows[i]] = node.start + i
    return node.start + n_left
