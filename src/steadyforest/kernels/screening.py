"""Splitting a steady tree's node by ranking all its candidates at once.

The ranking is by codes, and in a large node by a sample of the rows. It cannot judge categories,
missing values or the values within a bin. If a candidate has those, the full search compares it
with the winner, on the same sample.
"""

from typing import Any, NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Indices, Words, at, signed
from steadyforest.kernels.bands import (
    BAND,
    LINE,
    difference,
    exceeding,
    filled,
    greater,
    lesser,
    load_line,
    put,
)
from steadyforest.kernels.binning import NO_BIN, BinnedTable, between
from steadyforest.kernels.compiling import inlined
from steadyforest.kernels.cuts import FEW_BINS
from steadyforest.kernels.draws import random_word
from steadyforest.kernels.histograms import codes_by_row, codes_for
from steadyforest.kernels.placing import part_rows
from steadyforest.kernels.random_cuts import NOT_DRAWN, between_bins
from steadyforest.kernels.ranking import best_in_block, fill_block, refined
from steadyforest.kernels.runs import Bag, Runs
from steadyforest.kernels.simd import lowest_bit
from steadyforest.kernels.trees import MISSING_RIGHT
from steadyforest.kernels.workspace import UNDECIDED, Limits, Screen, Task, Workspace

_CROWDED = 16  # rows within a few bins, from which on their exact values may matter
_APART = 1 << 31  # marks a listed column that needs the full search


class Shortlist(NamedTuple):
    """`Screen.shortlist` holds the candidates that could not be ranked, and then the winner."""

    n_apart: int
    winner: int  # a column, or -1
    last_left: int  # of its cut, or NOT_DRAWN if the full search is to find its best
    threshold: float  # of a random cut


@inlined
def nothing_listed() -> Shortlist:
    return Shortlist(0, -1, NOT_DRAWN, 0.0)


@inlined
def _list_varied(table: BinnedTable, screen: Screen, rows: Indices) -> tuple[int, bool]:
    """Find each column's range of codes, and list those that vary. Tell if any is `_APART`."""
    (codes, n_columns), n_varied, any_apart = codes_by_row(table), 0, False
    for first in range(0, n_columns, LINE):
        low = high = load_line(codes, rows[0] * n_columns + first)
        for i in range(1, len(rows)):
            line = load_line(codes, rows[i] * n_columns + first)
            low, high = lesser(low, line), greater(high, line)
        put(screen.lows, first, low)
        put(screen.highs, first, high)
        varied, categories = exceeding(high, low), screen.categories[at(first >> 6)]
        if n_columns - first < LINE:
            varied &= (1 << (n_columns - first)) - 1
        coarse = screen.coarse[at(first >> 6)]
        apart = (varied | coarse) & categories
        apart |= varied & exceeding(high, load_line(screen.last_known, first))
        if len(rows) >= _CROWDED:
            narrow = coarse & ~categories & exceeding(filled(low, FEW_BINS), difference(high, low))
            while narrow:
                column = at(first + lowest_bit(narrow))
                mixed = table.mixed[column]
                if mixed[screen.lows[column]] or mixed[screen.highs[column]]:
                    apart |= narrow & -narrow
                narrow &= narrow - 1
        varied, any_apart = varied | apart, any_apart or apart != 0
        while varied:
            place = lowest_bit(varied)
            screen.varied[at(n_varied)] = first + place + _APART * ((apart >> place) & 1)
            n_varied, varied = n_varied + 1, varied & (varied - 1)
    return n_varied, any_apart


@inlined
def _deal(deck: Indices, n_dealt: int, size: int, stream: Words) -> None:
    word = np.uint64(0)
    for k in range(n_dealt):
        word = word << np.uint64(21) if k % 3 else random_word(stream)
        other = at(k + ((signed(word >> np.uint64(43)) * (size - k)) >> 21))
        deck[k], deck[other] = deck[other], deck[k]


@inlined
def shortlist(
    table: BinnedTable, task: Task, limits: Limits, work: Workspace, bag: Bag, node: Runs,
    n_rows: int, stream: Words,
) -> Shortlist:  # fmt: skip
    """Draw candidates among the columns that vary in the node, and rank those that can be.

    `node` may be a sample of `n_rows` rows.
    """
    screen = work.screen
    n_varied, any_apart = _list_varied(table, screen, node.rows)
    n_ranked, n_apart, ranked = min(limits.n_candidates, n_varied), 0, screen.varied
    if n_ranked < n_varied or n_ranked > BAND or any_apart:  # The order then settles ties.
        _deal(ranked, n_ranked, n_varied, stream)
    if any_apart:
        for k in range(n_ranked):
            column = ranked[k]
            screen.shortlist[at(n_apart)] = ranked[at(k - n_apart)] = column & (_APART - 1)
            n_apart += column >= _APART
        n_ranked -= n_apart
    if n_ranked == 0:
        return Shortlist(n_apart, -1, NOT_DRAWN, 0.0)
    for k in range(BAND):  # Spare lanes are read too.
        ranked[at(n_ranked + k)] = 0

    least = (limits.min_leaf - 0.5) / n_rows if limits.min_leaf > 1 else 0.0
    best, winner, cut, threshold, (codes, step) = -1.0, 0, 0.0, 0.0, codes_by_row(table)
    for first in range(0, n_ranked, BAND):
        n_lanes = min(BAND, n_ranked - first)
        for k in range(n_lanes if limits.random_cuts else 0):
            own = ranked[at(first + k)]
            screen.cuts[k], screen.thresholds[k] = between_bins(
                table.marks[own], table.columns[own].coarse, screen.lows[own], screen.highs[own],
                stream,
            )  # fmt: skip
        fill_block(screen, codes, step, node.rows, ranked[first:])
        gain, lane, found = best_in_block(
            task, screen, bag, node, least, limits.random_cuts, n_lanes, stream
        )
        if gain > best * (1 + 1e-5):
            best, winner, cut, threshold = gain, first + lane, found, screen.thresholds[at(lane)]
    column = screen.shortlist[at(n_apart)] = signed(ranked[at(winner)])
    if best == 0 or (n_apart and not limits.random_cuts):
        return Shortlist(n_apart, column, NOT_DRAWN, 0.0)
    if limits.random_cuts:
        return Shortlist(n_apart, column, int(cut), threshold)
    if winner < (n_ranked - 1) // BAND * BAND:
        fill_block(screen, codes, step, node.rows, ranked[winner // BAND * BAND :])
    cut = refined(task, screen, bag, node, least, winner % BAND, cut, stream)
    return Shortlist(0, column, int(cut), np.nan)


@inlined
def _route_missing(table: BinnedTable, right: Indices, draft: Any) -> None:
    """Missing values that the sample did not show have gone right."""
    missing = table.columns[draft.feature].missing_bin
    if draft.route == UNDECIDED and missing != NO_BIN:
        codes, step = codes_for(table, len(right), draft.feature)
        for i in range(len(right)):
            if codes[at(right[i] * step)] == missing:
                draft.route = MISSING_RIGHT


@inlined
def split_like_sample(table: BinnedTable, work: Workspace, draft: Any, level_sets: Indices) -> None:
    """Make a cut that the full search found in a sample."""
    rows, route = work.rows[draft.start : draft.stop], draft.route
    n_left = part_rows(
        table, rows, work.counts, draft.feature, draft.threshold,
        MISSING_RIGHT if route == UNDECIDED else route, level_sets,
    )  # fmt: skip
    draft.middle = draft.start + n_left
    _route_missing(table, rows[n_left:], draft)


@inlined
def split_by_winner(
    table: BinnedTable, limits: Limits, work: Workspace, listed: Shortlist, draft: Any
) -> bool:
    """Make the winner's cut, unless the full search is needed. Each side keeps its order."""
    if listed.n_apart or listed.last_left == NOT_DRAWN:
        return False
    rows, entry = work.rows[draft.start : draft.stop], table.columns[at(listed.winner)]
    codes, step = codes_for(table, len(rows), listed.winner)
    last_left, n_left, n_right = np.uint8(listed.last_left), 0, 0
    if limits.min_leaf > 1:
        for i in range(len(rows)):
            n_left += codes[at(rows[i] * step)] <= last_left
        if min(n_left, len(rows) - n_left) < limits.min_leaf:
            return False
    # Counted from the cut and around, the right side's codes are the least and the left's follow.
    first_right, n_left, least, most = np.uint8(last_left + 1), 0, np.uint8(255), np.uint8(0)
    for i in range(len(rows)):
        row = rows[i]
        code = codes[at(row * step)]
        rows[at(n_left)] = work.counts[at(n_right)] = row
        n_right += code > last_left
        n_left = i + 1 - n_right
        around = np.uint8(code - first_right)
        least, most = min(least, around), max(most, around)
    draft.feature, draft.route, draft.middle = listed.winner, UNDECIDED, draft.start + n_left
    for i in range(n_right):
        rows[at(n_left + i)] = work.counts[i]
    if len(rows) > limits.screened_rows:
        _route_missing(table, rows[n_left:], draft)
    draft.threshold, marks = listed.threshold, table.marks[listed.winner]
    if not limits.random_cuts:
        below, above = np.uint8(most + first_right), np.uint8(least + first_right)
        draft.threshold = between(marks[below], marks[at(signed(above) - entry.coarse)])
    return True
